"""The first three steps: read each column, evaluate each term on all the rows, and drop rows by one
mask. A fit, a prediction and each chunk of either all take them here."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Data, Mask, Names
from lmfast._data.arrays import as_array, as_matrix, require_rows
from lmfast._data.columns import (
    Column,
    Factor,
    Matrix,
    Numbers,
    missing_in,
    require_complete,
    union,
)
from lmfast._data.containers import is_sparse
from lmfast._data.formulas.variables import Variables
from lmfast._data.frames import (
    as_one_array,
    count_rows,
    named_column,
    read_columns,
    require_same_index,
)
from lmfast._data.recipe import Recipe, Variable, sources_of
from lmfast._data.roles import (
    Response,
    as_response,
    none_as_nan,
    read_response,
    read_role,
    stacked,
    takes_classes,
)
from lmfast._data.sparse import as_csr


class ModelFrame(NamedTuple):
    """The rows that remain. X is either one `matrix`, or a column for each of its variables."""

    recipe: Recipe  # with the state that its variables have learned
    matrix: Data  # an array, a CSR matrix or a table; or None
    columns: list[Column]
    roles: dict[str, Column]  # y and the other arguments that have a value for each row
    sources: Mapping[Hashable, Numbers | Factor]  # of a formula, with all the rows as given
    rows: int
    keep: Mask | None = None  # which of the given rows remain, unless all do
    n_dropped: int = 0  # for missing values, and not for a weight of 0
    emptied_by: str | None = None  # why no row remains

    def coarse(self) -> set[int]:
        """The variables that carry the rounding of a float32 column."""
        if not self.sources:
            return {j for j, column in enumerate(self.columns) if _is_coarse(column)}
        names = {name for name, column in self.sources.items() if _is_coarse(column)}
        variables = self.recipe.variables if names else ()
        return {j for j, variable in enumerate(variables) if names.intersection(variable.sources)}


def _is_coarse(column: Column) -> bool:
    return not isinstance(column, Factor) and column.values.dtype.char in "ef"


def model_frame(
    recipe: Recipe,
    X: Data,
    y: Data,
    response: Response | None,
    by_row: Mapping[str, Data],
    n_threads: int,
    labels: Names | None,
) -> ModelFrame:
    """Without a `response` there is no y; with one, a formula finds its own if `y` is None.

    `labels` are the columns of X, if it is a frame. Variables that have no state yet learn one.
    """
    drop = recipe.drops_missing
    given = {
        role: named_column(X, value, role) if isinstance(value, str) else value
        for role, value in by_row.items()
    }
    require_same_index(X, given if y is None else {"y": y} | given)
    outcomes = recipe.response if response and y is None else ()
    variables = recipe.variables + outcomes

    # Read.
    matrix = None
    columns: list[Column] = []
    sources: dict[Hashable, Numbers | Factor] = {}
    if labels is None:
        matrix = _read_matrix(X, drop=drop)
        rows = matrix.shape[0]
    else:
        wanted = sources_of(variables) if outcomes else recipe.sources
        if not variables and wanted == labels and (matrix := as_one_array(X)) is not None:
            rows = len(matrix)
        else:
            read = read_columns(X, wanted, labels)
            rows = read[0].rows if read else count_rows(X)
            if variables:
                sources = dict(zip(wanted, read, strict=True))
            else:
                columns += read
    roles: dict[str, Column] = {}
    if response and y is not None:
        roles["y"] = read_response(y, response, drop=drop, targets=recipe.targets)
        require_rows(range(roles["y"].rows), "y", rows)
    roles |= {role: read_role(role, values, rows, drop=drop) for role, values in given.items()}
    weightless = _weightless(roles) if response else None

    # Evaluate, and find the rows to drop.
    others = [*roles.values(), *_as_column(matrix)]
    if matrix is None and variables:
        evaluated = Variables(recipe, variables, sources, rows)
        missing = missing_in(others, n_threads) if drop and others else None
        columns, missing = evaluated.evaluate(missing, weightless, n_threads, drop=drop)
        recipe = evaluated.learned(recipe)
    elif drop:
        missing = missing_in([*columns, *others], n_threads)
    else:
        missing = None
        require_complete([column for column in columns if isinstance(column, Factor)])
    emptied_by = None
    if missing is not None and missing.all():
        emptied_by = _emptied_by([*columns, *roles.values(), *_apart(matrix, labels)], rows)
    if outcomes:
        columns, found = columns[: -len(outcomes)], columns[-len(outcomes) :]
        roles["y"] = _formula_response(found, outcomes)
    if response:
        roles["y"] = as_response(roles["y"], response, classes=takes_classes(response, roles))
        if isinstance(roles["y"], Matrix) and recipe.targets is None and roles["y"].labels:
            recipe = replace(recipe, targets=roles["y"].labels)

    # Drop.
    n_dropped = 0 if missing is None else int(np.count_nonzero(missing))
    if weightless is not None and _would_leave_a_trace(weightless, missing, recipe, columns):
        missing = union([missing, weightless])
    if missing is None:
        return ModelFrame(recipe, matrix, columns, roles, sources, rows)
    keep = ~missing
    return ModelFrame(
        recipe,
        None if matrix is None else matrix[keep],
        [column.take(keep) for column in columns],
        {role: column.take(keep) for role, column in roles.items()},
        sources,
        int(np.count_nonzero(keep)),
        keep,
        n_dropped,
        emptied_by,
    )


def _read_matrix(X: Data, *, drop: bool) -> Data:
    if isinstance(X, native.Table):
        return X
    if is_sparse(X):
        return as_csr(X)
    return as_matrix(none_as_nan(as_array(X, "X")) if drop else X, "X")


def _as_column(matrix: Data) -> list[Column]:
    if matrix is None or isinstance(matrix, native.Table):
        return []
    return [Numbers("X", matrix) if matrix.ndim == 1 else Matrix("X", matrix)]


def _apart(matrix: Data, labels: Names | None) -> list[Column]:
    if not isinstance(matrix, np.ndarray) or matrix.ndim == 1:
        return _as_column(matrix)
    names = labels or range(matrix.shape[1])
    return [Numbers(f"column {name!r}", own) for name, own in zip(names, matrix.T, strict=True)]


def _formula_response(columns: list[Column], variables: tuple[Variable, ...]) -> Column:
    if len(columns) == 1 and not isinstance(columns[0], Matrix):
        return columns[0]._replace(name=f"y ({columns[0].name})")
    labels: list[Hashable] = []
    for column, variable in zip(columns, variables, strict=True):
        if isinstance(column, Matrix):
            own = column.labels or range(column.values.shape[1])
            labels += [f"{variable.name}[{label}]" for label in own]
        else:
            labels.append(variable.name)
    return stacked(columns, tuple(labels))


def _weightless(roles: dict[str, Column]) -> Mask | None:
    weights = roles.get("sample_weight")
    return None if not isinstance(weights, Numbers) or weights.values.all() else weights.values == 0


def _would_leave_a_trace(
    weightless: Mask, missing: Mask | None, recipe: Recipe, columns: list[Column]
) -> bool:
    """The core ignores rows of weight 0, so they are copied out only if the coding would not."""
    live = ~weightless if missing is None else ~(weightless | missing)
    if not live.any():
        return False
    # Any variable that is more than a column, C(x) included, has a name of its own.
    written = any(v.sources != (v.name,) for v in recipe.variables + recipe.response)
    if written or any(len(term.variables) > 1 for term in recipe.terms):
        return True
    factors = [column.codes for column in columns if isinstance(column, Factor)]
    return any(not np.isin(codes[weightless], codes[live]).all() for codes in factors)


def _emptied_by(columns: list[Column], rows: int) -> str:
    counts = [np.count_nonzero(False if (m := c.missing()) is None else m) for c in columns]
    worst = columns[int(np.argmax(counts))].name
    if max(counts) == rows:
        return f"no row remains, since {worst} is missing in every one"
    return f"every row has a missing value; {worst} has the most, in {max(counts)} of {rows} rows"
