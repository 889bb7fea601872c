"""New rows, in the columns that a fit was made on."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lmfast._core.types import Array, Data
from lmfast._data.absorbed import effect_columns
from lmfast._data.arrays import View, width
from lmfast._data.columns import Factor, Matrix, Numbers, spread
from lmfast._data.containers import (
    has_index,
    is_column,
    is_dict,
    is_frame,
    require_eager,
    unwrapped,
)
from lmfast._data.fitting import code, labels_in, numbers_of, offsets_in, row_numbers
from lmfast._data.frames import labels_of, require_same_index
from lmfast._data.labels import as_factor, class_indices, level_places
from lmfast._data.model_data import ModelData, UserRows
from lmfast._data.model_frame import ModelFrame, model_frame, without
from lmfast._data.reader import as_numeric, read_column, recode
from lmfast._data.recipe import Recipe
from lmfast._data.roles import Response, takes_classes
from lmfast._data.several import effects_of_new_rows
from lmfast._data.table import require_seen_cells

_NO_Y = np.empty(0)


def as_new_frame(X: Data, recipe: Recipe) -> Data:
    """The frame that a Series stands for: one row, or one column."""
    sources, label = recipe.sources, getattr(X, "name", None)
    if has_index(X) and sources:
        # An index of 0, 1, … has the names of columns that are numbered, but only by chance.
        could_be_row = isinstance(sources[0], str) or 1 < len(sources) == len(X)
        if could_be_row and all(name in X.index for name in sources):
            return X.to_dict()
    # A fit of format 2 took a Series for its one term's values, whatever its name.
    named = label is not None and label != "" and not recipe.format_2
    # If the fit uses its one column as it is, the Series can only be that column.
    if len(sources) == 1 and not any(variable.code for variable in recipe.variables):
        own = read_column(X, "X")
        is_factor = bool(recipe.terms) and recipe.variables[0].levels is not None
        if named or isinstance(own, Factor) or not is_factor:
            return {sources[0]: X}
    return {label: X} if named and sources else as_numeric(read_column(X, "X")).values


def new_data(
    recipe: Recipe,
    n_columns: int,
    X: Data,
    by_row: Mapping[str, Data],
    n_threads: int,
    response: Response | None = None,
    y: Data = None,
    classes: Array | None = None,
) -> ModelData:
    """A role in `by_row` that is None is read from the column that the fit named for it, if any."""
    plain = not (response or recipe.effects or (by_row and _has_roles(recipe, by_row)))
    if type(X) is dict and plain:
        from lmfast._data.one_row import one_row

        if (row := one_row(X, recipe)) is not None:
            return ModelData(row, _NO_Y, recipe)
    X, y = unwrapped(X), unwrapped(y)
    require_eager(X, "X")
    roles = {role: unwrapped(values) for role, values in by_row.items() if values is not None}
    if is_column(X):
        if not is_dict(frame_of_x := as_new_frame(X, recipe)):
            require_same_index(X, {"y": y} | roles)
        X = frame_of_x
    labels = labels_of(X) if is_frame(X) else None
    if labels is not None and by_row:
        roles = {role: name for role, name in recipe.named_arguments if role in by_row} | roles
    if recipe.effects or "absorb" in roles:
        recipe, roles = _with_effects(recipe, roles, X)
    if labels is not None and recipe.names is None:
        names = tuple(f"x{j}" for j in range(n_columns)) if is_dict(X) else labels
        recipe = Recipe(names, recipe.drops_missing, recipe.targets, effects=recipe.effects)
    if response and y is None and (labels is None or not recipe.response):
        raise TypeError(
            "y is needed, unless the fit has a formula and X is a frame with its response"
        )

    frame = model_frame(recipe, X, labels, y, response, roles, n_threads)
    if response and y is not None and labels is not None:
        _require_transformed(frame, X, response, roles, n_threads)
    if response and (name := dict(recipe.named_arguments).get("sample_weight")) in (labels or ()):
        frame = _without_weightless_levels(frame, read_column(X[name], "sample_weight"))
    with UserRows(frame.keep):
        if frame.rows or frame.matrix is not None:
            matrix, values = code(frame, recipe, n_threads)
            if values:
                require_seen_cells(values, recipe)
        else:
            matrix = np.empty((0, len(recipe.names or ())))
        observed = numbers_of(frame.roles, "y")
        if classes is not None and takes_classes(response, frame.roles):
            observed = class_indices(labels_in(frame.roles, "y"), classes, n_threads)
    require_width(matrix, n_columns)
    if not frame.roles:
        return ModelData(matrix, _NO_Y, recipe, keep=frame.keep)
    with UserRows(frame.keep):
        weights, offset, trials = row_numbers(frame.roles)
    observed = _NO_Y if observed is None else observed
    return ModelData(
        matrix,
        observed,
        recipe,
        True,
        classes,
        weights,
        offset,
        trials,
        keep=frame.keep,
        offsets=offsets_in(frame.roles),
        effect_labels=tuple(effect_columns(recipe, frame.roles)),
    )


def _with_effects(
    recipe: Recipe, roles: dict[str, Data], X: Data
) -> tuple[Recipe, dict[str, Data]]:
    """The recipe computes only those effects that `absorb` neither gives nor leaves out."""
    absorb = roles.pop("absorb", None)
    if not recipe.effects:
        raise ValueError("this model has no absorbed effects, so it takes no absorb")
    if type(absorb) is int and absorb == 0:
        return replace(recipe, effects=(), effect_variables=()), roles
    given = effects_of_new_rows(recipe.effects, absorb, X)
    if given and recipe.effect_variables:
        recipe = replace(recipe, effect_variables=())
    return recipe, roles | given


def _has_roles(recipe: Recipe, by_row: Mapping[str, Data]) -> bool:
    named = dict(recipe.named_arguments)
    return any(values is not None or role in named for role, values in by_row.items())


def require_width(matrix: View, n_columns: int) -> None:
    if width(matrix) != n_columns:
        hint = "; pass one row as [row]" if matrix.ndim == 1 else ""
        raise ValueError(f"X has {width(matrix)} columns, but the fit has {n_columns}{hint}")


def _without_weightless_levels(frame: ModelFrame, weights: Numbers | Factor) -> ModelFrame:
    """A level or a cell that only rows of weight 0 have got no estimate, so those rows get NaN."""
    weights = weights if frame.keep is None else weights.take(frame.keep)
    if isinstance(weights, Factor) or weights.values.all():
        return frame
    recipe, unseen, codes = frame.recipe, np.zeros(frame.rows, bool), {}
    for j, column in enumerate(frame.columns):
        if recipe.variables[j].levels is not None and not isinstance(column, Matrix):
            own = as_factor(column)
            codes[j] = recode(own.codes, np.array(level_places(own.levels, recipe.level_places[j])))
            unseen |= codes[j] < 0
    for term in (term for term in recipe.terms if term.cells is not None):
        factors = [j for j in term.variables if j in codes]
        counts = [len(recipe.level_places[j]) for j in factors]
        cells = np.ravel_multi_index([codes[j] for j in factors], counts, "clip")
        unseen |= ~np.isin(cells, np.asarray(term.cells))
    if not (gone := unseen & (weights.values == 0)).any():
        return frame
    return without(frame, None, gone)._replace(keep=spread(~gone, frame.keep, False))


def _require_transformed(
    frame: ModelFrame, X: Data, response: Response, roles: Mapping[str, Data], n_threads: int
) -> None:
    """Refuses the raw column for y where the formula's response is made from it."""
    outcomes, y = frame.recipe.response, numbers_of(frame.roles, "y")
    if len(outcomes) != 1 or not outcomes[0].code or y is None:
        return
    if not set(outcomes[0].sources) <= set(labels_of(X)):
        return
    raw = read_column(X[outcomes[0].sources[0]], "y")
    raw = raw if frame.keep is None else raw.take(frame.keep)
    if isinstance(raw, Factor) or not np.array_equal(raw.values, y):
        return
    own = model_frame(frame.recipe, X, labels_of(X), None, response, roles, n_threads)
    if not np.array_equal(np.asarray(numbers_of(own.roles, "y")), y):
        raise ValueError(
            f"y is the column {outcomes[0].sources[0]!r}, but the fit's response is "
            f"{outcomes[0].name}; leave y out, and it is computed from the frame"
        )
