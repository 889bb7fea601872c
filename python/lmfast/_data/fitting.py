"""The data of a fit, from rows that are at hand: all of them, or one chunk."""

from collections.abc import Container, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from lmfast._core.checks import require_choice, require_flag
from lmfast._core.exceptions import RowError
from lmfast._core.types import Array, Names
from lmfast._data.absorbed import LargestFactor, code_factors, effect_columns
from lmfast._data.arrays import View
from lmfast._data.coding import FactorOptions, Observed, learn
from lmfast._data.columns import Column, Factor, Matrix, Numbers
from lmfast._data.containers import is_column, is_frame, require_eager, unwrapped
from lmfast._data.frames import as_frame, labels_of, require_same_index
from lmfast._data.labels import encode_classes, sorted_labels
from lmfast._data.model_data import ModelData, UserRows
from lmfast._data.model_frame import ModelFrame, Request, model_frame
from lmfast._data.reader import as_numeric
from lmfast._data.recipe import OF_AN_ARRAY, Recipe
from lmfast._data.roles import NUMERIC_ROLES, OFFSET_ROLES, takes_classes
from lmfast._data.several import CLUSTER_ROLES, one_column_each
from lmfast._data.table import as_view, cells_in, conform, to_table, with_cells


class FitFrame(NamedTuple):
    """A model frame, and what else its coding depends on."""

    frame: ModelFrame
    intercept: bool  # Absorbed effects count as one, since they span it.
    options: Mapping[Hashable, FactorOptions]  # of each C()

    def observe(self) -> tuple[Observed, ...]:
        frame = self.frame
        if not frame.recipe.variables:
            return tuple(Observed.of(column, None, from_numbers=False) for column in frame.columns)
        return tuple(
            Observed.of(
                column,
                self.options.get(variable.name),
                from_numbers=all(isinstance(frame.sources[s], Numbers) for s in variable.sources),
            )
            for column, variable in zip(frame.columns, frame.recipe.variables, strict=True)
        )

    def learn(self) -> Recipe:
        recipe, _, columns, *_ = self.frame
        if not recipe.terms and Factor not in map(type, columns):
            return recipe
        return learn(recipe, self.observe(), self.intercept)


def read_fit(request: Request, *, chunk: bool = False, order: Names | None = None) -> FitFrame:
    """With `order`, a frame that has just those columns is read in that order."""
    X, y, response, intercept, missing, by_row, n_threads = request
    require_choice(missing, "missing", (None, "raise", "drop"))
    require_flag(intercept, "fit_intercept")
    X, y = unwrapped(X), unwrapped(y)
    by_row, effects = one_column_each(by_row, y if isinstance(X, str) else None)
    if isinstance(X, str):
        from lmfast._data.formula_frame import formula_frame

        checked = Request(X, y, response, bool(intercept), missing, by_row, n_threads)
        frame, intercept, options = formula_frame(checked, effects, chunk=chunk)
        return FitFrame(_with_numbers(frame), intercept, options)

    require_eager(X, "X")
    if y is None:
        raise TypeError("y is needed")
    for role, values in by_row.items():
        if isinstance(values, str):
            raise TypeError(f"{role} can name a column only with a formula; pass the values")
    if is_column(X):
        require_same_index(X, {"y": y} | by_row)
        X = as_frame(X)
    labels = labels_of(X) if is_frame(X) else None
    names = order if order and labels and set(order) == set(labels) else labels
    drop = missing == "drop"
    outline = (
        Recipe(names, drop, effects=effects)
        if drop or effects or names is not None
        else OF_AN_ARRAY
    )
    frame = model_frame(outline, X, labels, y, response, by_row, n_threads)
    return FitFrame(_with_numbers(frame), bool(intercept or effects), {})


def _with_numbers(frame: ModelFrame) -> ModelFrame:
    """Numbers that are too long for a float are read as labels, which only C() would want."""
    if Factor not in map(type, frame.columns):
        return frame
    columns = [
        as_numeric(c) if isinstance(c, Factor) and not c.declared and c.holds_numbers else c
        for c in frame.columns
    ]
    return frame._replace(columns=columns)


def code(frame: ModelFrame, recipe: Recipe, n_threads: int) -> tuple[View, list[Array]]:
    """X for the core, and the numbers or codes of each of its variables."""
    if frame.matrix is not None and frame.recipe.names and recipe.terms and not frame.recipe.terms:
        # This chunk has only numbers where others have levels.
        columns = zip(frame.recipe.names, frame.matrix.T, strict=True)
        frame = frame._replace(
            matrix=None, columns=[Numbers(f"column {k!r}", v) for k, v in columns]
        )
    if frame.matrix is not None:
        named = frame.matrix.ndim == 2 and frame.matrix.shape[1] == len(recipe.names or ())
        return as_view(frame.matrix, recipe.names if named else None), []
    values = conform(frame.columns, recipe)
    return to_table(values, recipe, frame.rows, frame.coarse(), n_threads), values


def numbers_of(roles: Mapping[str, Column], role: str) -> Array | None:
    column = roles.get(role)
    return None if column is None or isinstance(column, Factor) else column.values


def row_numbers(roles: Mapping[str, Column]) -> tuple[Array | None, Array | None, Array | None]:
    """The weights, the offset and the trials. An exposure adds its logarithm to the offset."""
    weights, offset, exposure, trials = (numbers_of(roles, role) for role in NUMERIC_ROLES)
    if exposure is None:
        return weights, offset, trials
    if weights is not None and not exposure.all():
        exposure = np.where((weights == 0) & (exposure == 0), 1, exposure)
    if exposure.size and not 0 < exposure.min() <= exposure.max() < np.inf:
        row = int(np.argmin((exposure > 0) & (exposure < np.inf)))
        rule = "; it must be positive and finite, so leave such rows out"
        raise RowError(f"exposure has {exposure[row]:g} at row ", row, rule)
    logs = np.log(exposure, dtype=float)
    return weights, logs if offset is None else np.add(logs, offset, out=logs), trials


def offsets_in(roles: Container[str]) -> tuple[str, ...]:
    return tuple(role for role in OFFSET_ROLES if role in roles)


def labels_in(roles: Mapping[str, Column], role: str) -> Numbers | Factor:
    column = roles[role]
    assert not isinstance(column, Matrix)
    return column


def fit_data(request: Request) -> ModelData:
    read = read_fit(request)
    frame, n_threads = read.frame, request.n_threads
    if frame.emptied_by:
        raise ValueError(frame.emptied_by)
    roles, classes, absorbed, n_folds = frame.roles, None, None, 0
    groups: View | None = None
    with UserRows(frame.keep):
        weights, offset, trials = row_numbers(roles) if len(roles) > 1 else (None, None, None)
        recipe = read.learn()
        X, values = code(frame, recipe, n_threads)
        if takes_classes(request.response, roles):
            classes, y = encode_classes(labels_in(roles, "y"), weights, n_threads)
        else:
            y = np.asarray(numbers_of(roles, "y"))
        if recipe.effects or "cluster" in roles:
            ways = [labels_in(roles, role) for role in CLUSTER_ROLES if role in roles]
            absorbed, groups = code_factors(effect_columns(recipe, roles), ways, weights)
        if "cv" in roles:
            folds, groups = sorted_labels(labels_in(roles, "cv"), weights)
            n_folds = len(folds)
    return ModelData(
        X,
        y,
        with_cells(recipe, cells_in(values, recipe)) if recipe.terms else recipe,
        read.intercept and not absorbed,
        classes,
        weights,
        offset,
        trials,
        groups,
        n_folds,
        frame.keys,
        frame.keep,
        frame.n_dropped,
        () if offset is None else offsets_in(roles),
        absorbed=absorbed,
        largest_factor=None if absorbed else LargestFactor.of(recipe, values, read.intercept),
    )
