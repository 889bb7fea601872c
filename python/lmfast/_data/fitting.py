"""The data of a fit, from rows that are at hand: all of them, or one chunk."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from lmfast._core.checks import require_choice, require_flag
from lmfast._core.types import Array, Data, Missing, Names
from lmfast._data.arrays import View
from lmfast._data.coding import Observed, learn
from lmfast._data.columns import Column, Factor, Matrix, Numbers
from lmfast._data.containers import is_column, is_frame, require_eager, unwrapped
from lmfast._data.formulas.evaluation import Evaluation
from lmfast._data.formulas.factors import declare
from lmfast._data.formulas.functions import FactorOptions
from lmfast._data.formulas.grammar import Formula, parse
from lmfast._data.formulas.syntax import require_row_by_row
from lmfast._data.frames import as_frame, labels_of, read_columns, require_same_index
from lmfast._data.labels import cluster_codes, encode_classes, sorted_labels
from lmfast._data.model_data import ModelData, UserRows
from lmfast._data.model_frame import ModelFrame, model_frame
from lmfast._data.reader import as_numeric
from lmfast._data.recipe import OF_AN_ARRAY, Recipe
from lmfast._data.roles import NUMERIC_ROLES, Response, takes_classes
from lmfast._data.table import as_view, cells_in, conform, to_table, with_cells


class Request(NamedTuple):
    """The arguments of a fit that say what its data are."""

    X: Data  # or a formula
    y: Data  # or its frame
    response: Response
    intercept: bool
    missing: Missing
    by_row: Mapping[str, Data]
    n_threads: int


class FitFrame(NamedTuple):
    """A model frame, and what else its coding depends on."""

    frame: ModelFrame
    intercept: bool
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
        if not recipe.terms and not any(isinstance(column, Factor) for column in columns):
            return recipe
        return learn(recipe, self.observe(), self.intercept)


def read_fit(request: Request, *, chunk: bool = False, order: Names | None = None) -> FitFrame:
    """With `order`, a frame that has just those columns is read in that order."""
    X, y, response, intercept, missing, by_row, n_threads = request
    require_choice(missing, "missing", (None, "raise", "drop"))
    require_flag(intercept, "fit_intercept")
    X, y = unwrapped(X), unwrapped(y)
    by_row = {role: unwrapped(values) for role, values in by_row.items()}
    named = tuple((role, name) for role, name in by_row.items() if isinstance(name, str))
    if isinstance(X, str):
        require_eager(y, "the formula's frame")
        if not is_frame(y):
            raise TypeError(f"a formula needs a data frame after it, not {type(y).__name__}")
        labels = labels_of(y)
        formula = parse(X, labels, tuple(name for _, name in named))
        if chunk:
            for variable in (
                *formula.response,
                *formula.variables,
                *formula.factor_options.values(),
            ):
                require_row_by_row(variable, fitted=False)
        outline = Recipe(
            (),
            missing != "raise",
            None,
            X,
            formula.variables,
            formula.terms,
            formula.response,
            named,
        )
        frame = model_frame(outline, y, None, response, by_row, n_threads, labels)
        options = _factor_options(formula, y)
        return FitFrame(_declared(frame, options), bool(intercept) and formula.intercept, options)

    if type(X) is not np.ndarray:
        require_eager(X, "X")
    if y is None:
        raise TypeError("y is needed")
    if named:
        raise TypeError(f"{named[0][0]} can name a column only with a formula; pass the values")
    if is_column(X):
        require_same_index(X, {"y": y} | by_row)
        X = as_frame(X)
    given = labels_of(X) if is_frame(X) else None
    names = order if order and given and set(order) == set(given) else given
    outline = (
        OF_AN_ARRAY if names is None and missing != "drop" else Recipe(names, missing == "drop")
    )
    frame = model_frame(outline, X, y, response, by_row, n_threads, given)
    return FitFrame(_declared(frame, {}), bool(intercept), {})


def _factor_options(formula: Formula, frame: Data) -> dict[Hashable, FactorOptions]:
    options = {}
    for name, variable in formula.factor_options.items():
        columns = (
            read_columns(frame, variable.sources, labels_of(frame)) if variable.sources else []
        )
        sources = dict(zip(variable.sources, columns, strict=True))
        options[name] = Evaluation(variable, sources, columns[0].rows if columns else 0).value()
    return options


def _declared(frame: ModelFrame, options: Mapping[Hashable, FactorOptions]) -> ModelFrame:
    """With each variable that C() encloses as a factor, and with other numbers as numbers."""
    if not options:
        plain = not any(map(_numbers_as_labels, frame.columns))
        return frame if plain else frame._replace(columns=list(map(_undeclared, frame.columns)))
    recipe, roles = frame.recipe, dict(frame.roles)
    with UserRows(frame.keep):
        columns = [
            declare(column, options[variable.name])
            if variable.name in options
            else _undeclared(column)
            for column, variable in zip(frame.columns, recipe.variables, strict=True)
        ]
        if (own := options.get(recipe.response[0].name)) is not None:
            roles["y"] = declare(roles["y"], own, response=True)
    return frame._replace(columns=columns, roles=roles)


def _numbers_as_labels(column: Column) -> bool:
    """Decimals and integers that are too long for a float are read so, to keep them apart."""
    return isinstance(column, Factor) and not column.declared and column.holds_numbers


def _undeclared(column: Column) -> Column:
    return (
        as_numeric(column) if isinstance(column, Factor) and _numbers_as_labels(column) else column
    )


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


def labels_in(roles: Mapping[str, Column], role: str) -> Numbers | Factor:
    column = roles[role]
    assert not isinstance(column, Matrix)
    return column


def fit_data(request: Request) -> ModelData:
    read = read_fit(request)
    frame, n_threads = read.frame, request.n_threads
    if frame.emptied_by:
        raise ValueError(frame.emptied_by)
    roles, classes, groups, n_folds = frame.roles, None, None, 0
    weights, offset, trials = (numbers_of(roles, role) for role in NUMERIC_ROLES)
    with UserRows(frame.keep):
        recipe = read.learn()
        X, values = code(frame, recipe, n_threads)
        if takes_classes(request.response, roles):
            classes, y = encode_classes(labels_in(roles, "y"), weights, n_threads)
        else:
            y = np.asarray(numbers_of(roles, "y"))
        if "cluster" in roles:
            groups = cluster_codes(labels_in(roles, "cluster"), weights)
        if "cv" in roles:
            folds, groups = sorted_labels(labels_in(roles, "cv"), weights)
            n_folds = len(folds)
    return ModelData(
        X,
        y,
        with_cells(recipe, cells_in(values, recipe)) if recipe.terms else recipe,
        read.intercept,
        classes,
        weights,
        offset,
        trials,
        groups,
        n_folds,
        tuple(labels_in(roles, role) for role in roles if role.startswith("groups")),
        frame.keep,
        frame.n_dropped,
    )
