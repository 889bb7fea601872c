"""Ridge fits on one X, and the error of each row when it is left out."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Data, Floats
from lmfast._data.arrays import View, as_matrix, require_finite
from lmfast._data.containers import is_sparse
from lmfast._data.model_data import ModelData
from lmfast._data.table import numeric_matrix
from lmfast._linear import LinearFit, as_linear_fit, ols

_MOST_HELD_ERRORS = 2**24


def _require_finite(X: Data, y: Array) -> None:
    """Names any such value by its row among all the rows."""
    native.predict_linear(numeric_matrix(X), np.zeros(X.shape[1]), None, False, "score", threads())
    require_finite(y, "y")


class LeaveOneOut:
    """The core takes all the alphas from one factorisation. Any that it leaves get a full fit."""

    def __init__(self, X: Data, y: Array, weights: Floats | None, intercept: bool) -> None:
        y = as_matrix(y, "y").reshape(len(y), -1)
        # A row of weight 0 is left out of every fit, so its error is its plain residual.
        self._given, self._live = (
            (X, y),
            slice(None) if weights is None or weights.all() else weights > 0,
        )
        if not isinstance(self._live, slice):
            _require_finite(X, y)
            X, y, weights = X[self._live], y[self._live], np.asarray(weights)[self._live]
        self._X, self._y, self._weights = X, y, weights
        self._data = ModelData(numeric_matrix(X), self._y, intercept=intercept, weights=weights)
        self._search = native.RidgeSearch(self._data, intercept, threads())

    def fit(self, y: Array, l2: float) -> LinearFit:
        fields = self._search.fit(as_matrix(y[self._live], "y"), y.ndim == 1, l2, threads())
        return as_linear_fit(fields, self._data, "auto", self._weights is not None)

    def mean_squares(self, alphas: Floats) -> Floats:
        """(alphas, targets) means of weight·error²."""
        squares, _ = self._search.leave_one_out(alphas.tolist(), False, threads())
        for k in np.flatnonzero(np.isnan(squares).any(axis=1)):
            squares[k] = self._weighted(np.square(self._by_full_fit(alphas[k]))).sum(axis=0)
        return squares / len(self._given[1])

    def errors(self, alphas: Floats) -> Iterator[Floats]:
        """(rows, targets) for each alpha."""
        for some in np.array_split(
            alphas, min(1 + len(alphas) * self._y.size // _MOST_HELD_ERRORS, len(alphas))
        ):
            _, errors = self._search.leave_one_out(some.tolist(), True, threads())
            for alpha, own in zip(some, np.split(errors, len(some)), strict=True):
                found = self._by_full_fit(alpha) if np.isnan(own).any() else own.T
                if isinstance(self._live, slice):
                    yield found
                else:
                    every = self.fit(self._given[1], alpha).residuals(*self._given)
                    every[self._live] = found
                    yield every

    def _weighted(self, values: Floats) -> Floats:
        return values if self._weights is None else self._weights[:, None] * values

    @cached_property
    def _narrow_rows(self) -> View:
        """The rows' span gives the same fits as X."""
        X = self._X
        if X.shape[1] <= X.shape[0] or is_sparse(X):
            return self._data.X
        return np.transpose(
            np.linalg.qr((X - self._data.intercept * X[0].astype(float)).T, mode="r")
        )

    def _by_full_fit(self, alpha: float) -> Floats:
        """A row's residual without it is its residual over 1 − leverage."""
        rows, intercept = self._narrow_rows, self._data.intercept
        fit = ols(
            rows,
            self._y,
            fit_intercept=intercept,
            sample_weight=self._weights,
            l2=alpha,
            cov="classical",
        )
        leverages = self._weighted(native.unit_leverages(fit._factors(), rows, threads())[:, None])
        with np.errstate(divide="ignore", invalid="ignore"):  # One row alone has leverage 1.
            return fit.residuals(rows, self._y) / (1 - leverages)
