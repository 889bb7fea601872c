"""How every fit begins: it reads its data, from memory or a source, and specifies its model."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import as_count, as_nonnegative, require_choice, require_flag
from lmfast._core.options import RegressionOptions, SolverOptions
from lmfast._core.runtime import native, threads
from lmfast._core.types import Cov, Data, Fields, Floats, Missing
from lmfast._data.arrays import as_matrix, as_numbers, one_column, width
from lmfast._data.columns import Factor
from lmfast._data.containers import is_dask, unwrapped
from lmfast._data.fitting import fit_data
from lmfast._data.frames import nearest_hint
from lmfast._data.labels import encode_classes, require_classes, two_classes
from lmfast._data.model_data import ModelData
from lmfast._data.model_frame import Request
from lmfast._data.reader import read_column
from lmfast._data.recipe import OF_AN_ARRAY
from lmfast._data.roles import Response
from lmfast._data.table import as_plain_frame
from lmfast._streaming.chunks import is_source, require_in_memory

type Factors = ArrayLike | Mapping[Hashable, float] | None
type Bounds = tuple[Factors, Factors] | None

_ERRORS = {
    None if name == "none" else name: kind for name, kind in native.Errors.__members__.items()
}

_ESTIMATES_ONLY = [RegressionOptions(flag, errors=native.Errors.none) for flag in (False, True)]


class Task(NamedTuple):
    """What a kind of fit needs of its data."""

    response: Response
    takes_sources: bool = True
    with_gram: bool = True  # The first pass over a source should bring the Gram matrix along.


def prepare(
    task: Task,
    X: Data,
    y: Data,
    fit_intercept: bool,
    missing: Missing,
    n_threads: int | None,
    by_row: Mapping[str, Data],
) -> ModelData:
    """`by_row` has each other argument that takes a value for each row, even if it is None."""
    response, given = task.response, {}
    plain = missing is None and fit_intercept is True and type(y) is np.ndarray
    for role, values in by_row.items():
        if values is not None:
            given[role] = values
            plain = (
                plain
                and role == "sample_weight"
                and type(values) is np.ndarray
                and values.shape == y.shape[:1]
            )
    # Plain numbers have nothing to match, evaluate or drop, and a small fit would feel the detour.
    if plain and (response == "numbers" or (response != "a number" and y.dtype.kind in "biuf")):
        found = (as_matrix(X, "X"), OF_AN_ARRAY) if type(X) is np.ndarray else as_plain_frame(X)
        if found:
            weights = as_numbers(given["sample_weight"], "sample_weight") if given else None
            if response == "numbers":
                return ModelData.of_numbers(*found, as_matrix(y, "y"), None, weights)
            if response in ("an amount", "a share"):
                outcomes = one_column(as_matrix(y, "y"), "y")
                return ModelData.of_numbers(*found, outcomes, None, weights)
            if response == "two classes" and (two := two_classes(y, threads(n_threads))):
                return ModelData.of_numbers(*found, *two, weights)
            classes, codes = encode_classes(read_column(y, "y"), weights, threads(n_threads))
            require_classes(classes, len(codes), binary=response == "two classes")
            return ModelData.of_numbers(*found, codes, classes, weights)

    request = Request(X, y, response, fit_intercept, missing, given, threads(n_threads))
    rows = y if isinstance(X, str) else X
    if task.takes_sources and is_source(rows):
        from lmfast._streaming.source import source_data

        if is_dask(unwrapped(rows)):  # which runs its own tasks side by side
            request = request._replace(n_threads=n_threads or 1)
        data = source_data(request, tuple(by_row), with_gram=task.with_gram)
    else:
        require_in_memory(rows)
        data = fit_data(request)
    if data.absorbed is not None and "absorb" not in by_row:
        raise ValueError(
            "only ols, logistic and glm absorb the factors after a formula's |; here, write them "
            "as terms"
        )
    if data.classes is not None:
        binary, declared = response != "classes", isinstance(y, Factor) and y.declared
        require_classes(data.classes, len(data.X), binary=binary, declared=declared)
    return data


def specify(
    data: ModelData,
    l2: float,
    l1: float,
    penalty_factor: Factors,
    standardize: bool,
    cov: Cov,
    bounds: Bounds,
    firth: bool = False,
    lags: int | None = None,
) -> RegressionOptions | None:
    """Checks each option alone; the core checks them against each other. None is the defaults."""
    plain = type(l2) is type(l1) is float and l2 == l1 == 0 and standardize is firth is False
    if plain and penalty_factor is data.groups is None and bounds is None and lags is None:
        if cov is None:
            return _ESTIMATES_ONLY[data.intercept]
        if type(cov) is str and cov == "auto":
            return None if data.intercept else RegressionOptions(intercept=False)
    if not plain:
        require_flag(standardize, "standardize")
        require_flag(firth, "firth")
        l2, l1 = as_nonnegative(l2, "l2"), as_nonnegative(l1, "l1")
    if type(cov) is not str or cov not in _ERRORS:
        require_choice(cov, "cov", tuple(_ERRORS))
    factors = None
    if penalty_factor is not None:
        factors = _by_column(penalty_factor, "penalty_factor", 1.0, data)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError("penalty_factor must be finite and not negative")
    cluster = None if data.n_folds else data.groups
    lower, upper = _sides(bounds, data)
    return RegressionOptions(
        data.intercept,
        l2,
        l1,
        factors,
        standardize,
        _ERRORS[cov],
        cluster,
        firth,
        lower,
        upper,
        None if lags is None else as_count(lags, "lags", least=0),
    )


def run_fit(
    family: str,
    data: ModelData,
    one: bool,
    options: RegressionOptions | None,
    how: SolverOptions | None,
    n_threads: int | None,
) -> Fields:
    """The fields that the core finds. With `one` target or score, `params` is a vector."""
    count = threads(n_threads)
    with data:
        if (factor := data.largest_factor) is not None:
            fields = native.fit_factor(
                family, data, one, options, how, factor.codes, factor.levels, factor.first, count
            )
        elif (absorbed := data.absorbed) is None:
            fields = native.fit(family, data, one, options, how, count)
        else:
            fields = native.fit_effects(
                family, data, one, options, how, absorbed.codes, absorbed.starts, count
            )
            fields["_effects"] = (
                absorbed.levels,
                *fields["_effects"],
                fields.pop("_r2_within", None),
            )
    if options is not None and options.lags is not None:
        fields["_lags"] = options.lags
    return fields


def complete(fields: Fields, data: ModelData, cov: Cov) -> Fields:
    """Adds to the fields that the core found those that describe the data and the model."""
    fields["_recipe"] = data.recipe
    fields["n_dropped"] = data.n_dropped
    fields["fit_intercept"] = data.intercept
    # The core says whether any bound is finite, and which robust errors "auto" stood for.
    fields.setdefault("_method", "penalized" if fields["l1"] or fields["l2"] else "plain")
    fields.setdefault("_cov", cov)
    return fields


def _sides(bounds: Data, data: ModelData) -> tuple[Floats, Floats] | tuple[None, None]:
    if bounds is None:
        return None, None
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(
            "bounds must be a pair (lower, upper), each None, a number, an array or a dict by name"
        )
    if all(isinstance(side, (tuple, type(bounds))) and len(side) == 2 for side in bounds):
        raise ValueError(
            "two pairs could be the bounds of each column or of each side; pass a tuple of two "
            "lists, ([lower, lower], [upper, upper])"
        )
    sides = []
    for side, default in zip(bounds, (-np.inf, np.inf), strict=True):
        if side is None or (not hasattr(side, "keys") and np.ndim(side) == 0):
            side = [side] * width(data.X)
        sides.append(_by_column(side, "bounds", default, data))
    lower, upper = sides
    if not (sound := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        j = int(sound.argmin())
        column = data.recipe.names[j] if data.recipe.names else j
        raise ValueError(
            f"bounds of {lower[j]} and {upper[j]} leave no value for column {column!r}"
        )
    return lower, upper


def _by_column(given: Data, name: str, default: float, data: ModelData) -> Floats:
    """A number for each column, from a list or from a dict by name. None stands for the default."""
    recipe, columns = data.recipe, width(data.X)
    if hasattr(given, "keys"):  # a dict or a pandas Series
        labels, value_of = recipe.names or range(columns), dict(given)
        for term in recipe.terms:  # A term stands for all its columns.
            if term.name in value_of and term.name not in (own := labels[term.start : term.stop]):
                value_of = dict.fromkeys(own, value_of.pop(term.name)) | value_of
        if unknown := list(value_of.keys() - labels):
            hint = nearest_hint(unknown[0], labels)
            raise ValueError(f"{name} names {unknown}, which are not columns of X{hint}")
        given = [value_of.get(label) for label in labels]
    if isinstance(given, tuple | list):
        given = [default if value is None else value for value in given]
    values = np.asarray(as_numbers(given, name), float)
    if values.shape != (columns,):
        raise ValueError(f"{name} must have a number for each of {columns} columns")
    return values
