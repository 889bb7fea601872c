"""One complete row of plain values, as a service predicts it.

It has no container to read, no index to match and nothing to drop, which is most of the time that
the four steps take for it. Any other row, and any row that is to be refused, is left to them.
"""

from collections.abc import Hashable, Mapping

import numpy as np

from lmfast._core.types import Array, Data
from lmfast._data.arrays import View
from lmfast._data.columns import Factor, Matrix
from lmfast._data.formulas.evaluation import Evaluation
from lmfast._data.reader import EXACT_IN_FLOAT64, read_column
from lmfast._data.recipe import Level, Recipe, Variable, plain_levels
from lmfast._data.table import require_seen_cells, to_table

_NUMBERS = (float, int, np.float64, np.int64)


def one_row(row: Mapping[Hashable, Data], recipe: Recipe) -> View | None:
    """The row in the fit's columns, or None if it needs the four steps."""
    if recipe.format_2 or not recipe.sources:
        return None
    given = list(map(row.get, recipe.sources))
    if not all(map(_is_plain, given)):
        return None
    if not recipe.terms:
        return None if str in map(type, given) else np.array([given], float)
    values = []
    for variable, place_of in zip(recipe.variables, recipe.level_places, strict=True):
        value: Data = _computed(variable, row) if variable.code else row[variable.sources[0]]
        if variable.levels is not None:
            value = place_of.get(value)
        if value is None or type(value) is str:
            return None
        values.append(value if type(value) is np.ndarray else np.array([value]))
    require_seen_cells(values, recipe)
    return to_table(values, recipe, 1, {}, 1)


def _is_plain(value: Data) -> bool:
    """NaN and infinity fail the comparison."""
    return type(value) is str or (type(value) in _NUMBERS and abs(value) < EXACT_IN_FLOAT64)


def _computed(variable: Variable, row: Mapping[Hashable, object]) -> Level | Array | None:
    """A plain value, the row of a matrix, or else None."""
    sources = {name: read_column(row[name], f"column {name!r}") for name in variable.sources}
    evaluation = Evaluation(variable, sources, 1)
    column = evaluation.column()
    if evaluation.has_transform:
        try:
            evaluation.require_in_domain(None)
        except ValueError:  # Another term may yet make the row missing.
            return None
    if isinstance(column, Matrix):
        return column.values if variable.levels is None and column.missing() is None else None
    if isinstance(column, Factor):
        coded = variable.levels is not None and column.codes[0] >= 0
        return plain_levels(column.levels)[column.codes[0]] if coded else None
    value = column.values[0].item() if column.values.dtype.char in "?ld" else None
    return value if column.nulls is None and value == value else None
