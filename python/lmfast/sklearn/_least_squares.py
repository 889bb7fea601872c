"""Least squares with a fixed penalty."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from lmfast._linear import LinearFit, ols
from lmfast.sklearn._base import NativeRegressor, total_weight


class LeastSquares(NativeRegressor):
    def _adopt(self: Any, fits: list[LinearFit], *, squeeze: bool = False) -> None:
        """One fit, or one for each target. With `squeeze`, a lone column of y is a vector."""
        fits = [self._named(fit) for fit in fits]
        self.result_ = fits[0] if len(fits) == 1 else tuple(fits)
        coef = fits[0].coef if len(fits) == 1 else [fit.coef for fit in fits]
        intercept = fits[0].intercept if len(fits) == 1 else [fit.intercept for fit in fits]
        self.coef_ = np.array(coef)
        self.intercept_ = np.array(intercept, float)[()] if self.fit_intercept else 0.0
        if squeeze and self.coef_.shape[:-1] == (1,):
            self.coef_ = self.coef_[0]

    def _ridge(self: Any, X: Any, y: Any, weights: Any, alpha: Any) -> None:
        alphas, targets = np.ravel(alpha), y.reshape(len(y), -1).T
        if len(alphas) not in (1, len(targets)):
            raise ValueError(f"alpha has {len(alphas)} penalties, but y has {len(targets)} targets")
        options = {"fit_intercept": self.fit_intercept, "sample_weight": weights}
        pairs = [(y, alphas[0])] if len(alphas) == 1 else zip(targets, alphas, strict=True)
        self._adopt([ols(X, target, l2=l2, **options) for target, l2 in pairs], squeeze=True)


class LinearRegression(LeastSquares, linear_model.LinearRegression):
    """`sklearn.linear_model.LinearRegression`, by `lmfast.ols`."""

    _honoured = frozenset({"fit_intercept"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X, y, weights = self._begin(X, y, sample_weight)
        fit = ols(X, y, fit_intercept=self.fit_intercept, sample_weight=weights)
        self._adopt([fit])
        self.rank_ = fit.rank - fit.fit_intercept
        return self


class Ridge(LeastSquares, linear_model.Ridge):
    """`sklearn.linear_model.Ridge`, by `lmfast.ols`."""

    _honoured = frozenset({"alpha", "fit_intercept"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        self._ridge(*self._begin(X, y, sample_weight), self.alpha)
        fits = self.result_ if isinstance(self.result_, tuple) else (self.result_,)
        self.solver_ = fits[0].solver
        self.n_iter_ = np.array([1 + fit.n_refinements for fit in fits])
        return self


class _ElasticNet(LeastSquares):
    _honoured = frozenset({"alpha", "l1_ratio", "fit_intercept"})

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Fit the model. Input is always checked, since that costs nothing."""
        X, y, weights = self._begin(X, y, sample_weight)
        strength = self.alpha * total_weight(weights, len(y))
        l1, l2 = strength * self.l1_ratio, strength * (1 - self.l1_ratio)
        fit = ols(X, y, fit_intercept=self.fit_intercept, sample_weight=weights, l1=l1, l2=l2)
        self._adopt([fit], squeeze=True)
        self.n_iter_ = 1 + fit.n_refinements
        return self


class ElasticNet(_ElasticNet, linear_model.ElasticNet):
    """`sklearn.linear_model.ElasticNet`, by `lmfast.ols`."""


class Lasso(_ElasticNet, linear_model.Lasso):
    """`sklearn.linear_model.Lasso`, by `lmfast.ols`."""
