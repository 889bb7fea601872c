"""Formulas, through formulaic."""

import re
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


_UNSEEN = "X has a level that the fit never saw"
_ODD = "a column with no usable name"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_JUST_A_COLUMN = re.compile(r"""C\(`?[\w. ]+`?\)|Q\(['"][^'"]*['"]\)""")


class Formula:
    """The two sides of a formula, and the columns that each uses. "." leaves out the `reserved`."""

    def __init__(self, text: str, columns: Names, reserved: tuple[str, ...]) -> None:
        usable = [name for name in columns if isinstance(name, str)]
        self.response_columns = _variables(_sides(text, usable)[0], usable) if "." in text else []
        rest = [name for name in columns if name not in (*reserved, *self.response_columns)]
        # formulaic would take the name "1" for the intercept.
        odd = [name for name in rest if not isinstance(name, str) or name == "1"]
        self.response, self.terms = _sides(text, [_ODD if name in odd else name for name in rest])
        if _ODD in _variables(self.terms, usable):
            raise ValueError(f"the '.' of a formula cannot take the column {odd[0]!r}; rename it")
        self.plain = is_plain(self.terms)
        self.intercept = any(term.degree == 0 for term in self.terms)
        self.response_columns = _variables(self.response, usable)
        self.columns = _variables(self.terms, usable)
        self.raw_response = len(self.response_columns) == 1 and (
            is_plain(self.response) or bool(_JUST_A_COLUMN.fullmatch(str(self.response)))
        )


def _sides(text: str, dotted: list[Any]) -> tuple[Any, Any]:
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError

    try:
        parsed: Any = Parsed.from_spec(text, context={"__formulaic_variables_available__": dotted})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"the formula cannot be read: {_COLOUR.sub('', str(error))}") from None
    two_sided = hasattr(parsed, "lhs") and hasattr(parsed, "rhs")
    if not two_sided or "|" in re.sub(r"\(.*\)|`.*`", "", text):
        raise ValueError(f"a formula must have the form 'response ~ terms', not {text!r}")
    return parsed.lhs, parsed.rhs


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
    if values.dtype.kind in "iu":  # whose powers and products could wrap around
        exact = values.min(initial=0) > -(2**53) and values.max(initial=0) < 2**53
        return values.astype(float if exact else np.longdouble)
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
        if values.dtype.kind == "f" and (abs(values) >= 2 / np.finfo(values.dtype).eps).any():
            raise ValueError(
                "C() was given numbers so large that rounding may have merged them; use text, or "
                "a categorical dtype"
            )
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
    from formulaic import ModelSpec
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
    spec: Any = ModelSpec.from_spec(terms, **options)
    materializer = spec.get_materializer(frame, {"C": _factor})
    try:
        built = materializer.get_model_matrix(spec)
    except DataMismatchWarning as warning:  # if warnings are errors
        raise ValueError(f"{_UNSEEN}. {str(warning).split('. ')[0]}") from None
    except FormulaicError as error:
        raise ValueError(f"the formula cannot be evaluated: {error}") from None
    spec = built.model_spec
    # formulaic only warns, and a filter that made it raise would not be safe among threads.
    for term, (_, state) in spec.encoder_state.items():
        if "categories" in state and term not in table:
            found = pandas.Series(materializer.factor_cache[term].values.__wrapped__).unique()
            if unseen := set(found).difference(state["categories"]):
                raise ValueError(f"{_UNSEEN}: {term} is {unseen.pop()}")
    first = int(any(term.degree == 0 for term in spec.formula))
    matrix = built.__wrapped__[:, first:]
    return matrix, spec, tuple(spec.column_names[first:])
