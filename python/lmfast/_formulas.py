"""Formulas, through formulaic."""

import re
import warnings
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from lmfast._frames import Coding, Column, conform
from lmfast._inputs import Names

# A name in backticks or in Q(""); other text in quotes; or a name that is no function or keyword.
_VARIABLE = re.compile(
    r"""`([^`]*)`|\bQ\(\s*['"](.*?)['"]|'[^']*'|"[^"]*"|([^\W\d][\w.]*+)(?!\s*=[^=])(\s*\()?"""
)


_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_JUST_A_COLUMN = re.compile(r"""C\(`?[\w. ]+`?\)|Q\(['"][^'"]*['"]\)""")


class Formula:
    """The two sides of a formula, and the columns that each uses. "." leaves out the `reserved`."""

    def __init__(self, text: str, columns: Names, reserved: tuple[str, ...]) -> None:
        from formulaic import Formula as Parsed
        from formulaic.errors import FormulaicError

        usable = [name for name in columns if isinstance(name, str)]
        try:
            parsed: Any = Parsed.from_spec(
                text,
                context={
                    "__formulaic_variables_available__": [
                        name for name in usable if name not in reserved
                    ]
                },
            )
        except (FormulaicError, SyntaxError) as error:
            raise ValueError(f"the formula cannot be read: {_COLOUR.sub('', str(error))}") from None
        if not (hasattr(parsed, "lhs") and hasattr(parsed, "rhs")) or "|" in re.sub(
            r"\(.*\)|`.*`", "", text
        ):
            raise ValueError(f"a formula must have the form 'response ~ terms', not {text!r}")
        self.response, self.terms = parsed.lhs, parsed.rhs
        self.plain = is_plain(self.terms)
        self.intercept = any(term.degree == 0 for term in self.terms)
        self.response_columns = _variables(self.response, usable)
        self.columns = _variables(self.terms, usable)
        self.raw_response = len(self.response_columns) == 1 and (
            is_plain(self.response) or bool(_JUST_A_COLUMN.fullmatch(str(self.response)))
        )


parse = lru_cache(64)(Formula)  # which takes longer than a small fit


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


def uses_any(spec: Any, names: list[str]) -> list[bool]:
    """For each column that `evaluate` gave, whether it is made from any of the named ones."""
    return [
        bool(set(_variables([term], names)).intersection(names))
        for term, places in spec.term_indices.items()
        if term.degree > 0
        for _ in places
    ]


def _for_arithmetic(column: Column) -> Any:
    values = column.values
    if column.boolean:
        return values.astype(bool)
    if values.dtype.kind in "iu" and np.abs(values).max(initial=0) < 2**53:
        return values.astype(float)  # or powers and products could wrap around
    if (infinite := np.isinf(values)).any():  # which a product could turn into "missing"
        row = infinite.argmax()
        raise ValueError(f"X has {values[row]} at row {row}, column {column.name!r}")
    return values


def _factor(data: Any, *arguments: Any, **options: Any) -> Any:
    """formulaic's C, with whole numbers and booleans as the same levels whatever their dtype."""
    from formulaic.transforms import C

    values = np.asarray(data) if not hasattr(data, "cat") else np.array([""])
    if values.dtype.kind in "bf":
        if not np.isfinite(values).all():
            raise ValueError("C() was given a value that is not finite")
        if (values % 1 == 0).all():
            data = data.astype(np.int64)
    return C(data, *arguments, **options)


def evaluate(
    terms: Any, columns: list[Column], coding: Coding, rows: int
) -> tuple[Any, Any, Names]:
    """The matrix of the terms without the intercept, what repeats it on new rows, and its names.

    `terms` are one side of a formula, or what an earlier call returned.
    """
    import pandas
    from formulaic.errors import DataMismatchWarning, FormulaicError

    table: dict[Hashable, Any] = {}
    for given, (name, levels, _) in zip(columns, coding, strict=True):
        column, indices = conform(given, levels)
        if levels is None:
            table[name] = _for_arithmetic(column)
        else:
            table[name] = pandas.Categorical.from_codes(
                indices[column.values], pandas.Index(levels)
            )
    frame = pandas.DataFrame(table, index=pandas.RangeIndex(rows), copy=False)
    options = {}
    if not hasattr(terms, "column_names"):
        factors = any(levels for _, levels, _ in coding) or "C(" in str(terms)
        options = {"output": "sparse" if factors else "numpy", "na_action": "ignore"}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            built = terms.get_model_matrix(frame, context={"C": _factor}, **options)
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
