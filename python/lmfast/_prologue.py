"""How every fit begins: it reads its data, from memory or a source, and specifies its model."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import as_nonnegative, require_choice, require_flag
from lmfast._core.runtime import native, threads
from lmfast._core.types import Cov, Data, Fields, Floats, Missing
from lmfast._data.arrays import View, as_matrix, as_numbers, width
from lmfast._data.columns import Factor
from lmfast._data.containers import is_dask, unwrapped
from lmfast._data.fitting import fit_data
from lmfast._data.frames import nearest_hint
from lmfast._data.labels import encode_classes, require_classes
from lmfast._data.model_data import ModelData
from lmfast._data.model_frame import Request
from lmfast._data.reader import read_column
from lmfast._data.recipe import OF_AN_ARRAY, Recipe
from lmfast._data.roles import Response
from lmfast._results.inference import MOST_AUTOMATIC
from lmfast._streaming.chunks import is_source, require_in_memory

Factors: TypeAlias = ArrayLike | Mapping[Hashable, float] | None

MOST_PARAMETERS = 10_000  # for any covariance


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
    plain = type(X) is type(y) is np.ndarray and missing is None and fit_intercept is True
    for role, values in by_row.items():
        if values is not None:
            given[role] = values
            plain = (
                plain
                and role == "sample_weight"
                and type(values) is np.ndarray
                and values.shape == y.shape[:1]
            )
    # Plain arrays have nothing to match, evaluate or drop, and a small fit would notice the detour.
    if plain:
        weights = as_numbers(given["sample_weight"], "sample_weight") if given else None
        if response == "numbers":
            return ModelData(as_matrix(X, "X"), as_matrix(y, "y"), OF_AN_ARRAY, True, None, weights)
        if response != "a number" and y.dtype.kind in "biuf":
            classes, codes = encode_classes(read_column(y, "y"), weights, threads(n_threads))
            require_classes(classes, len(codes), binary=response == "two classes")
            return ModelData(as_matrix(X, "X"), codes, OF_AN_ARRAY, True, classes, weights)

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
    if data.classes is not None:
        binary, declared = response == "two classes", isinstance(y, Factor) and y.declared
        require_classes(data.classes, len(data.X), binary=binary, declared=declared)
    return data


class Model(NamedTuple):
    """The penalties and the errors. The core takes all but the last field."""

    intercept: bool
    l2: float
    l1: float
    factors: Floats | None
    standardize: bool
    errors: str  # the kind that is to be computed
    clusters: View | None
    cov: Cov  # the kind that was asked for

    def for_core(self) -> "native.Model":
        return self[:7]

    def complete(self, fields: Fields, data: ModelData) -> Fields:
        """Adds to the fields that the core found those that describe the data and the model."""
        fields["_recipe"] = data.recipe
        fields["n_dropped"] = data.n_dropped
        fields["fit_intercept"], fields["l2"], fields["l1"], _, _, _, _, fields["_cov"] = self
        fields["_method"] = "penalized" if self.l1 or self.l2 else "plain"
        return fields


_DEFAULT_MODELS = [Model(own, 0.0, 0.0, None, False, "auto", None, "auto") for own in (False, True)]


def specify(
    data: ModelData,
    l2: float,
    l1: float,
    penalty_factor: Factors,
    standardize: bool,
    cov: Cov,
    scores: int = 1,
) -> Model:
    """`scores` is the number of rows of `params` that share one covariance."""
    columns, factors = width(data.X), None
    size = scores * (data.intercept + columns)
    if not (unpenalized := type(l2) is type(l1) is float and l2 == l1 == 0):
        l2, l1 = as_nonnegative(l2, "l2"), as_nonnegative(l1, "l1")
    if standardize is not False:
        require_flag(standardize, "standardize")
    elif (
        unpenalized
        and type(cov) is str
        and cov == "auto"
        and penalty_factor is data.groups is None
        and size <= MOST_AUTOMATIC
    ):
        return _DEFAULT_MODELS[data.intercept]
    if penalty_factor is not None:
        factors = _factors(penalty_factor, data.recipe, columns)
        if not (factors.any() and (l1 or l2)):
            factors, l1, l2 = None, 0.0, 0.0

    clusters = None if data.n_folds else data.groups
    errors: str
    if clusters is None and (cov is None or (type(cov) is str and cov == "auto")):
        errors = "auto" if cov and not (l1 or l2) and size <= MOST_AUTOMATIC else "none"
    else:
        classifier = data.classes is not None or data.trials is not None
        cov = _named_errors(cov, clusters, classifier, l1, l2, size)
        errors = str(cov)
    return Model(data.intercept, l2, l1, factors, standardize, errors, clusters, cov)


def _factors(given: Data, recipe: Recipe, columns: int) -> Floats:
    if hasattr(given, "keys"):  # a dict or a pandas Series
        labels, factor_of = recipe.names or range(columns), dict(given)
        for term in recipe.terms:  # A term stands for all its columns.
            if term.name in factor_of and term.name not in (own := labels[term.start : term.stop]):
                factor_of = dict.fromkeys(own, factor_of.pop(term.name)) | factor_of
        if unknown := list(factor_of.keys() - labels):
            hint = nearest_hint(unknown[0], labels)
            raise ValueError(f"penalty_factor names {unknown}, which are not columns of X{hint}")
        given = [factor_of.get(label, 1.0) for label in labels]
    factors = np.asarray(as_numbers(given, "penalty_factor"), float)
    if factors.shape != (columns,) or not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(
            f"penalty_factor must have a finite number, not negative, for each of {columns} columns"
        )
    return factors


def _named_errors(
    cov: Cov, cluster: View | None, classifier: bool, l1: float, l2: float, size: int
) -> Cov:
    require_choice(cov, "cov", ("auto", None, "classical", "HC0", "HC1", "HC2", "HC3"))
    if cluster is not None:
        require_choice(cov, "with cluster, cov", ("auto", "HC0", "HC1"))
        if cov == "auto":
            cov = "HC0" if classifier else "HC1"
    if l1 or (l2 and cov != "classical"):
        raise ValueError(
            "a penalty biases the estimates, so intervals from these errors would not cover; "
            "remove it, or with only l2 pass cov='classical' for the posterior covariance"
        )
    if size > MOST_PARAMETERS:
        raise ValueError(
            f"cov={cov!r} is limited to {MOST_PARAMETERS:,} parameters, but there are {size:,}"
        )
    return cov
