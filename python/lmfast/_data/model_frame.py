"""The first three steps: read each column, evaluate each term on all the rows, and drop rows by one
mask. A fit, a prediction and each chunk of either all take them here."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Data, Mask, Missing, Names
from lmfast._data.absorbed import crossed, effect_role
from lmfast._data.arrays import FLOAT64_EPSILON, as_array, as_matrix, epsilon_of, require_rows
from lmfast._data.columns import (
    Column,
    Factor,
    Matrix,
    Numbers,
    missing_in,
    require_complete,
)
from lmfast._data.containers import is_dict, is_sparse
from lmfast._data.frames import (
    as_one_array,
    count_rows,
    named_column,
    read_columns,
    require_same_index,
)
from lmfast._data.model_data import NO_KEYS, Keys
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


class Request(NamedTuple):
    """The arguments of a fit that say what its data are."""

    X: Data  # or a formula
    y: Data  # or its frame
    response: Response
    intercept: bool
    missing: Missing
    by_row: Mapping[str, Data]
    n_threads: int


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
    keys: Keys = NO_KEYS

    def coarse(self) -> dict[int, float]:
        """The epsilon of each variable that carries the rounding of a float32 or float16 column.

        A column that feeds several, as in x + I(x**2), gives them all the same rounding, which
        cannot explain how they differ. The core judges those from their values alone.
        """
        if not self.sources:
            return _coarse(enumerate(self.columns))
        if not (by_name := _coarse(self.sources.items())):
            return {}
        variables, uses = self.recipe.variables, Counter[Hashable]()
        for term in self.recipe.terms:
            for j in term.variables:
                uses.update(
                    variables[j].sources * (2 if isinstance(self.columns[j], Matrix) else 1)
                )
        return {
            j: max(epsilons)
            for j, variable in enumerate(variables)
            if (epsilons := [by_name[n] for n in variable.sources if n in by_name and uses[n] < 2])
        }


def _coarse[Key](columns: Iterable[tuple[Key, Column]]) -> dict[Key, float]:
    return {
        key: epsilon
        for key, column in columns
        if not isinstance(column, Factor)
        and (epsilon := epsilon_of(column.values)) > FLOAT64_EPSILON
    }


def model_frame(
    recipe: Recipe,
    X: Data,
    labels: Names | None,
    y: Data,
    response: Response | None,
    by_row: Mapping[str, Data],
    n_threads: int,
) -> ModelFrame:
    """`labels` are the columns of X, if it is a frame. Variables that have no state yet learn one.

    Without a `response` there is no y; with one, a formula finds its own if `y` is None.
    """
    drop = recipe.drops_missing
    outcomes = recipe.response if response and y is None else ()
    variables = recipe.variables + recipe.effect_variables + outcomes
    matrix, read, rows = _read_x(X, labels, recipe, variables)
    roles = _read_roles(X, y, response, by_row, recipe, rows) if by_row or y is not None else {}
    weightless = _weightless(roles) if response else None

    columns: list[Column] = list(read.values())
    missing = None
    if matrix is None and variables:
        from lmfast._data.formulas.variables import Variables

        evaluated = Variables(recipe, variables, read, rows)
        missing = missing_in(roles.values(), n_threads) if drop and roles else None
        columns, missing = evaluated.evaluate(missing, weightless, n_threads, drop=drop)
        recipe = evaluated.learned(recipe)
    elif drop:
        missing = missing_in([*columns, *roles.values(), *_as_column(matrix)], n_threads)
    elif columns:
        require_complete([column for column in columns if isinstance(column, Factor)])
    if outcomes:
        columns, found = columns[: -len(outcomes)], columns[-len(outcomes) :]
        roles["y"] = _formula_response(found, outcomes)
    if recipe.effect_variables:
        columns, found = columns[: len(recipe.variables)], columns[len(recipe.variables) :]
        roles |= {effect_role(effect): crossed(effect, found) for effect in recipe.effects}
    if response:
        roles["y"] = y = as_response(roles["y"], response, classes=takes_classes(response, roles))
        if isinstance(y, Matrix) and y.labels and recipe.targets is None:
            recipe = replace(recipe, targets=y.labels)

    frame = ModelFrame(recipe, matrix, columns, roles, read if variables else {}, rows)
    if by_row and (keys := [c for role, c in roles.items() if role.startswith("groups")]):
        frame = frame._replace(keys=Keys.of(keys, missing))
    if weightless is not None and _would_leave_a_trace(weightless, missing, recipe, columns):
        return without(frame, missing, weightless)
    return frame if missing is None else without(frame, missing, missing)


def _read_x(
    X: Data, labels: Names | None, recipe: Recipe, variables: tuple[Variable, ...]
) -> tuple[Data, dict[Hashable, Numbers | Factor], int]:
    """One matrix, or else the columns by name; and the number of rows."""
    if labels is None:
        matrix = _read_matrix(X, drop=recipe.drops_missing)
        return matrix, {}, matrix.shape[0]
    wanted = recipe.sources if len(variables) == len(recipe.variables) else sources_of(variables)
    whole = not variables and wanted == labels
    if whole and (matrix := as_one_array(X)) is not None:
        return matrix, {}, len(matrix)
    read = read_columns(X, wanted, labels, apart=whole)
    if is_dict(X):
        require_same_index(X, {})
    return None, dict(zip(wanted, read, strict=True)), read[0].rows if read else count_rows(X)


def _read_roles(
    X: Data,
    y: Data,
    response: Response | None,
    by_row: Mapping[str, Data],
    recipe: Recipe,
    rows: int,
) -> dict[str, Column]:
    given = {
        role: named_column(X, value, role) if isinstance(value, str) else value
        for role, value in by_row.items()
    }
    require_same_index(X, {"y": y} | given)
    roles: dict[str, Column] = {}
    if response and y is not None:
        roles["y"] = read_response(y, response, drop=recipe.drops_missing, targets=recipe.targets)
        require_rows(range(roles["y"].rows), "y", rows)
    for role, values in given.items():
        roles[role] = read_role(role, values, rows, drop=recipe.drops_missing)
    return roles


def without(frame: ModelFrame, missing: Mask | None, others: Mask) -> ModelFrame:
    """Drops the rows that are missing, and the others."""
    keep = ~(others if missing is None else missing | others)
    rows = int(np.count_nonzero(keep))
    return frame._replace(
        matrix=None if frame.matrix is None else frame.matrix[keep],
        columns=[column.take(keep) for column in frame.columns],
        roles={role: column.take(keep) for role, column in frame.roles.items()},
        rows=rows,
        keep=keep,
        n_dropped=0 if missing is None else int(np.count_nonzero(missing)),
        emptied_by=None if rows or not frame.rows else _emptied_by(frame),
    )


def _read_matrix(X: Data, *, drop: bool) -> Data:
    if isinstance(X, native.Table):
        return X
    if is_sparse(X):
        return as_csr(X)
    return as_matrix(none_as_nan(as_array(X, "X"), "X") if drop else X, "X")


def _as_column(matrix: Data) -> list[Column]:
    if matrix is None or isinstance(matrix, native.Table):
        return []
    return [Numbers("X", matrix) if matrix.ndim == 1 else Matrix("X", matrix)]


def _apart(matrix: Data, labels: Names | None) -> list[Column]:
    if not isinstance(matrix, np.ndarray) or matrix.ndim == 1:
        return _as_column(matrix)
    names = labels if labels and len(labels) == matrix.shape[1] else range(matrix.shape[1])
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
    """Whether rows of weight 0 might add a level or a cell, or hold a term's invalid value.

    Only then are they dropped, which takes a copy. Otherwise they stay, and the core skips them.
    """
    live = ~weightless if missing is None else ~(weightless | missing)
    if not live.any():
        return False
    # A bare column is named after its one source; an expression, even C(x), is not.
    computed = any(v.sources != (v.name,) for v in recipe.variables + recipe.response)
    if computed or any(len(term.variables) > 1 for term in recipe.terms):
        return True
    factors = [column.codes for column in columns if isinstance(column, Factor)]
    return any(not np.isin(codes[weightless], codes[live]).all() for codes in factors)


def _emptied_by(frame: ModelFrame) -> str:
    rows = frame.rows
    columns = [*frame.columns, *frame.roles.values(), *_apart(frame.matrix, frame.recipe.names)]
    counts = [np.count_nonzero(False if (m := c.missing()) is None else m) for c in columns]
    worst = columns[int(np.argmax(counts))].name
    if max(counts) == rows:
        return f"no row remains, since {worst} is missing in every one"
    return f"every row has a missing value; {worst} has the most, in {max(counts)} of {rows} rows"
