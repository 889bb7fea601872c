"""Thousands of small fits at once: one for each group, or for each trailing window."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast._core.checks import as_count
from lmfast._core.options import RegressionOptions
from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Cov, Data, Floats, Missing, Names
from lmfast._data.arrays import row_weights, width
from lmfast._data.columns import spread
from lmfast._data.grouping import group_rows, key_columns
from lmfast._data.model_data import ModelData, in_memory
from lmfast._logistic import event_classes
from lmfast._prologue import Bounds, Factors, Task, prepare, specify
from lmfast._results.storage import Result, expect, expect_shape

_LEAST_SQUARES = Task("a number", takes_sources=False)
_LOGISTIC = Task("two classes", takes_sources=False)

_STATUSES = (
    "ok",
    "too_few_rows",
    "saturated",
    "collinear",
    "separated",
    "one_class",
    "not_converged",
    "out_of_range",
)
MOST_PARAMETERS = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class ManyFits(Result):
    """The result of `ols_by`, `logistic_by` or `rolling_ols`. Each array has a row for each fit.

    Attributes:
        params: The intercept, if one was fitted, and then the coefficients; NaN if there is no fit.
        stderr: Their standard errors; NaN where there is none.
        n_obs: The number of rows of positive weight in each fit.
        names: The columns' names.
        classes: For `logistic_by`, the labels of y; the second is the event.
        n_dropped: The number of rows left out for missing values.
    """

    _shown: ClassVar = ("params", "n_obs")

    params: Floats
    stderr: Floats
    n_obs: NDArray[np.int64]
    _status: NDArray[np.uint8]
    _groups: Array | None
    names: Names
    fit_intercept: bool
    classes: Array | None
    n_dropped: int

    @property
    def groups(self) -> Array:
        """The key of each group, in order; or the position of the row that ends each window."""
        return np.arange(len(self.params)) if self._groups is None else self._groups

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """For each fit, "ok", or why something is missing.

        "saturated" and "collinear" fits have `params` but lack some errors. "too_few_rows",
        "separated", "one_class", "not_converged" and "out_of_range" have neither.
        """
        words = np.array(_STATUSES[: self._status.max(initial=0) + 1])[self._status]
        words.flags.writeable = False
        return words

    @property
    def coef(self) -> Floats:
        """(fits, p)"""
        return self.params[:, int(self.fit_intercept) :]

    @property
    def intercept(self) -> Floats:
        """(fits,); 0 if none was fitted."""
        return self.params[:, 0] if self.fit_intercept else np.zeros(len(self.params))

    @property
    def terms(self) -> Names:
        """The names of the columns of `params`."""
        return ("intercept",) * self.fit_intercept + self.names

    def _check_shapes(self) -> None:
        for name in ("params", "stderr"):
            expect_shape(name, getattr(self, name), (len(self._status), len(self.terms)))
        expect(self.n_obs.shape == self.groups.shape == self._status.shape, "groups")


def ols_by(
    X: Data,
    y: Data,
    groups: ArrayLike,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    cov: Cov = "auto",
    missing: Missing = None,
    n_threads: int | None = None,
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
    bounds: Bounds = None,
    cluster: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    lags: int | None = None,
) -> ManyFits:
    """`ols` for each group of rows. A group that has no fit gets a `status`, and spoils no other.

    Args:
        groups: (n,) keys of any type, in any order. After a formula, one or more columns' names.
        X, y, fit_intercept, sample_weight, l2, cov, missing, n_threads, l1, penalty_factor,
            standardize, bounds, cluster, offset, lags: As in `ols`, within each group. y is a
            vector.

    >>> fits = ols_by([1, 2, 3, 1, 2, 3, 9], [2, 3, 5, 6, 4, 1, 0], list("aaabbbc"))
    >>> fits.coef.round(4).tolist(), fits.status.tolist()
    ([[1.5], [-2.5], [nan]], ['ok', 'ok', 'too_few_rows'])
    """
    by_row = {"sample_weight": sample_weight, "cluster": cluster, "offset": offset}
    by_row |= key_columns(groups, X, y)
    data = prepare(_LEAST_SQUARES, X, y, fit_intercept, missing, n_threads, by_row)
    options = specify(data, l2, l1, penalty_factor, standardize, cov, bounds, False, lags)
    return _fit_groups("gaussian", data, options, threads(n_threads))


def logistic_by(
    X: Data,
    y: Data,
    groups: ArrayLike,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    cov: Cov = "auto",
    firth: bool = False,
    missing: Missing = None,
    n_threads: int | None = None,
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
    bounds: Bounds = None,
    cluster: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    lags: int | None = None,
) -> ManyFits:
    """`logistic` for each group, as `ols_by`. `l2` or `firth` gives separated groups a fit."""
    by_row = {
        "sample_weight": sample_weight,
        "cluster": cluster,
        "offset": offset,
        "trials": trials,
    }
    by_row |= key_columns(groups, X, y)
    data = prepare(_LOGISTIC, X, y, fit_intercept, missing, n_threads, by_row)
    options = specify(data, l2, l1, penalty_factor, standardize, cov, bounds, firth, lags)
    labelled = data._replace(classes=event_classes(data))
    return _fit_groups("binomial", labelled, options, threads(n_threads))


def rolling_ols(
    X: Data,
    y: Data,
    window: int | None,
    *,
    min_obs: int | None = None,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    missing: Missing = None,
    n_threads: int | None = None,
) -> ManyFits:
    """`ols` on the `window` rows that end at each row, at a cost that does not grow with `window`.

    Args:
        window: The number of rows, or None for all of them so far.
        min_obs: A window with fewer rows of positive weight gets no fit. By default it is `window`,
            and it is never less than the number of parameters.
        missing: With "drop", a row with a missing value keeps its place but has no weight.
        X, y, fit_intercept, sample_weight, n_threads: As in `ols`, for one target.

    >>> rolling_ols([1, 2, 3, 4], [2, 3, 5, 9], 3).coef.round(4).tolist()
    [[nan], [nan], [1.5], [3.0]]
    """
    length = None if window is None else as_count(window, "window", least=1)
    least = length or 1 if min_obs is None else as_count(min_obs, "min_obs", least=1)
    if length is not None and least > length:
        raise ValueError(f"min_obs is {min_obs}, which a window of {window} rows cannot have")
    by_row = {"sample_weight": sample_weight}
    data = prepare(_LEAST_SQUARES, X, y, fit_intercept, missing, n_threads, by_row)
    if (size := _size(data)) > (length or size):
        raise ValueError(f"a window of {length} rows cannot fit {size} parameters")
    rows = data
    if data.keep is not None:  # A dropped row keeps its place, as a row of zeros with no weight.
        with data:
            kept = (
                native.dense_rows(data.X, None),
                in_memory(data.y),
                row_weights(data.weights, len(data.X)),
            )
        matrix, response, weights = (spread(values, data.keep, 0) for values in kept)
        rows = ModelData(matrix, response, weights=weights)
    options = RegressionOptions(data.intercept)
    found = native.rolling(rows, options, length or 2**62, least, threads(n_threads))
    return _result(found, None, data)


def _fit_groups(
    family: str, data: ModelData, options: RegressionOptions | None, n_threads: int
) -> ManyFits:
    _size(data)
    keys, rows, starts = group_rows(data)
    with data:
        return _result(
            native.fit_groups(family, data, options, rows, starts, n_threads), keys, data
        )


def _size(data: ModelData) -> int:
    if (size := data.intercept + width(data.X)) > MOST_PARAMETERS:
        raise ValueError(f"each fit is limited to {MOST_PARAMETERS:,} parameters, not {size:,}")
    return size


def _result(found: native.Many, keys: Array | None, data: ModelData) -> ManyFits:
    names = data.recipe.names or tuple(f"x{j}" for j in range(width(data.X)))
    return ManyFits(*found, keys, names, data.intercept, data.classes, data.n_dropped)
