"""A table of coefficients, for terminals, notebooks and data frames."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Self

import numpy as np

from lmfast._core.types import Floats, Names

# Labels are lists, and numbers are arrays.
type Columns = dict[str, list[Hashable] | Floats]

_HEADINGS = {"stderr": "std error", "pvalue": "p-value"}
_FORMATS = {"t": ".2f", "z": ".2f", "pvalue": ".3g"}
_WIDTH = 88


class Summary(str):
    """The text of a summary. A notebook shows it as HTML, and `to_dict()` gives its numbers."""

    _columns: Columns
    _html: str

    @classmethod
    def of(
        cls,
        title: str,
        facts: Mapping[str, str | float | Floats],
        columns: Columns,
        notes: list[str],
    ) -> Self:
        cells = [[_HEADINGS.get(name, name), *_cells(name, columns[name])] for name in columns]
        numeric = [isinstance(values, np.ndarray) for values in columns.values()]
        stated = [f"{_printable(label)}: {_fact(label, value)}" for label, value in facts.items()]
        title, notes = _printable(title), [_printable(note) for note in notes]
        summary = cls(_as_text(title, stated, cells, numeric, notes))
        summary._columns = columns
        summary._html = _as_html(title, stated, cells, numeric, notes)
        return summary

    def to_dict(self) -> Columns:
        """The table as plain columns, unrounded: `pandas.DataFrame(summary.to_dict())`."""
        return {name: values.copy() for name, values in self._columns.items()}

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def describe_errors(kind: str | None, df: int | None, level: float) -> str:
    """A `kind` of None is a posterior."""
    bounds = f"{100 * level:g}%"
    if kind is None:
        return f"Posterior deviations and {bounds} credible intervals, with the ridge as prior."
    law = "the normal distribution" if df is None else f"t({df:,})"
    return f"{kind}; tests and {bounds} intervals use {law}."


def describe_gaps(
    terms: Names,
    stderr: Floats,
    dependencies: Sequence[Sequence[int]],
    ways: int,
    *,
    no_f_test: bool,
    absorbed: bool,
) -> list[str]:
    """Why some standard errors or tests are NaN, with clusters in so many `ways`."""
    notes = []
    for group in dependencies[:10]:
        how = "depend on each other" if len(group) > 1 else "is 0 in every row"
        if absorbed:
            how = f"{how}, given the effects" if len(group) > 1 else "is explained by the effects"
        notes.append(f"Not identified: {listed([terms[j] for j in group])} {how}.")
    if len(dependencies) > 10:
        notes.append(f"There are {len(dependencies) - 10} more dependencies.")
    vanishing = np.isnan(np.atleast_2d(stderr).sum(axis=0))
    vanishing[[j for group in dependencies for j in group]] = False
    if vanishing.any():
        names = listed([terms[j] for j in np.flatnonzero(vanishing)])
        unit = "cluster" if ways else "row"
        notes.append(
            f"No robust error for {names}: each rests on a single {unit}, or on residuals that "
            "vanish, so nothing shows how much it varies."
        )
        notes += ["Or its two-way variance is not positive, as few clusters can make it."] * (
            ways > 1
        )
    if no_f_test and ways and len(terms) > 0:
        notes.append("There is no F test: the clusters are too few for all the slopes.")
    return notes


def listed(names: Sequence[Hashable], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _cells(name: str, values: list[Hashable] | Floats) -> list[str]:
    if isinstance(values, list):
        return [_printable(str(value)) for value in values]
    return [_number(value, _FORMATS.get(name, "#.5g"), name == "pvalue") for value in values]


def _number(value: float, style: str, probability: bool) -> str:
    if probability and value < 1e-300:
        return "<1e-300"
    return format(value, ".3g" if style == ".2f" and abs(value) >= 1e6 else style).rstrip(".")


def _fact(label: str, value: str | float | Floats) -> str:
    if label.startswith("p-value"):
        return ", ".join(_number(v, ".4g", probability=True) for v in np.ravel(value))
    if isinstance(value, int | str):
        return value if isinstance(value, str) else f"{value:,}"
    return ", ".join(f"{v:,.2f}" if 100 <= abs(v) < 1e12 else f"{v:.4g}" for v in np.ravel(value))


def _as_text(
    title: str, facts: list[str], cells: list[list[str]], numeric: list[bool], notes: list[str]
) -> str:
    import textwrap

    head = [title, ""]
    for fact in facts:
        if head[-1] and len(head[-1]) + len(fact) + 3 > _WIDTH:
            head.append("")
        head[-1] += f"   {fact}" if head[-1] else fact
    aligned = []
    for column, right in zip(cells, numeric, strict=True):
        width = max(map(len, column))
        aligned.append([cell.rjust(width) if right else cell.ljust(width) for cell in column])
    heading, *rows = map("  ".join, zip(*aligned, strict=True))
    rule = "-" * len(heading)
    foot = [line for note in notes for line in textwrap.wrap(note, _WIDTH)]
    return "\n".join([*head, rule, heading, rule, *rows, rule, *foot])


def _as_html(
    title: str, facts: list[str], cells: list[list[str]], numeric: list[bool], notes: list[str]
) -> str:
    import html

    def row(tag: str, values: tuple[str, ...]) -> str:
        items = (
            f'<{tag} style="text-align:{"right" if right else "left"}">{html.escape(value)}</{tag}>'
            for value, right in zip(values, numeric, strict=True)
        )
        return f"<tr>{''.join(items)}</tr>"

    heading, *rows = zip(*cells, strict=True)
    body = "".join(row("td", values) for values in rows)
    # The classes keep a notebook from typesetting names that hold dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{html.escape(title)}</b><br>{' &middot; '.join(map(html.escape, facts))}</p>"
        f"<table><thead>{row('th', heading)}</thead><tbody>{body}</tbody></table>"
        f"<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
    )
