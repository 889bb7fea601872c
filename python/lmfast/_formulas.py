"""Formulas, through formulaic."""

import re
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from lmfast._frames import Coding, Column, conform
from lmfast._inputs import Names

# A name in backticks or in Q(""); other text in quotes; or a name that is no function or keyword.
_VARIABLE = re.compile(
    r"""`([^`]*)`|\bQ\(\s*['"](.*?)['"]|'[^']*'|"[^"]*"|([^\W\d][\w.]*+)(?!\s*=[^=])(\s*\()?"""
)


class Formula:
    """The two sides of a formula, and the columns that each uses."""

    def __init__(self, text: str, columns: Names) -> None:
        from formulaic import Formula as Parsed
        from formulaic.errors import FormulaicError

        usable = [name for name in columns if isinstance(name, str)]
        try:
            parsed: Any = Parsed.from_spec(
                text, context={"__formulaic_variables_available__": usable}
            )
        except (FormulaicError, SyntaxError) as error:
            raise ValueError(f"the formula cannot be read: {error}") from None
        if not (hasattr(parsed, "lhs") and hasattr(parsed, "rhs")) or "|" in re.sub(
            r"\(.*\)|`.*`", "", text
        ):
            raise ValueError(f"a formula must have the form 'response ~ terms', not {text!r}")
        self.response, self.terms = parsed.lhs, parsed.rhs
        self.intercept = any(term.degree == 0 for term in self.terms)
        self.response_columns = _variables(self.response, usable)
        self.columns = _variables(self.terms, usable)


def is_plain(terms: Iterable[Any]) -> bool:
    """Whether each term is just a column, or the intercept."""
    return all(
        term.degree == 0 or (len(term.factors) == 1 and _is_column(term.factors[0]))
        for term in terms
    )


def _is_column(factor: Any) -> bool:
    return bool(factor.eval_method.value == "lookup")


def _variables(terms: Iterable[Any], columns: list[str]) -> list[Hashable]:
    found: list[Hashable] = []
    for factor in (factor for term in terms for factor in term.factors):
        if _is_column(factor):
            found.append(factor.expr)
            continue
        for ticked, quoted, bare, called in _VARIABLE.findall(factor.expr):
            owner = bare.partition(".")[0] if "." in bare or not called else ""
            found += [name for name in (ticked, quoted, owner) if name in columns]
    return list(dict.fromkeys(found))


def evaluate(
    terms: Any, columns: list[Column], coding: Coding, rows: int
) -> tuple[Any, Any, Names]:
    """The matrix of the terms without the intercept, what repeats it on new rows, and its names.

    `terms` are one side of a formula, or what an earlier call returned.
    """
    import pandas
    from formulaic.errors import DataMismatchWarning, FormulaicError

    table, text = {}, str(getattr(terms, "formula", terms))
    for given, (name, levels, _) in zip(columns, coding, strict=True):
        column, indices = conform(given, levels)
        values: Any = column.values
        if levels is not None:
            values = pandas.Categorical.from_codes(indices[values], pandas.Index(levels))
        elif values.dtype.kind in "iu" and not re.search(
            rf"\bC\(\W*{re.escape(str(name))}\b", text
        ):
            values = values.astype(float)  # or powers and products could wrap around
        elif (infinite := np.isinf(values)).any():  # which a product could turn into "missing"
            raise ValueError(
                f"X has {values[infinite][0]} at row {infinite.argmax()}, column {name!r}"
            )
        table[name] = values
    frame = pandas.DataFrame(table, index=pandas.RangeIndex(rows), copy=False)
    options = {}
    if not hasattr(terms, "column_names"):
        factors = any(levels for _, levels, _ in coding) or "C(" in text
        options = {"output": "sparse" if factors else "numpy", "na_action": "ignore"}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            built = terms.get_model_matrix(frame, context={}, **options)
    except DataMismatchWarning as warning:
        raise ValueError(
            f"X has a level that the fit never saw. {str(warning).split('. ')[0]}"
        ) from None
    except FormulaicError as error:
        raise ValueError(f"the formula cannot be evaluated: {error}") from None
    spec = built.model_spec
    first = int(any(term.degree == 0 for term in spec.formula))
    matrix = built.__wrapped__[:, first:]
    return matrix, spec, tuple(spec.column_names[first:])
