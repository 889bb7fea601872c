"""Poisson, Gamma and Tweedie regression."""

import warnings
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from lmfast._core import exceptions
from lmfast._core.types import Array, Data, Fields, Floats
from lmfast._glm import GlmFit, glm
from lmfast._linear import LinearFit, ols
from lmfast.sklearn._base import NativeRegressor, iteration_limit, total_weight


class _Glm(NativeRegressor):
    _honoured = frozenset({"alpha", "l1_ratio", "fit_intercept", "power", "link"})
    result_: GlmFit | LinearFit | None
    coef_: Floats
    intercept_: float

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        return tags

    def _family(self) -> Fields | None:
        """The arguments of `glm`; empty for least squares, and None if there is no such model."""
        raise NotImplementedError

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit the model."""
        rows, y, weights = self._begin(X, y, sample_weight)
        if (family := self._family()) is None:
            return self._hand_over("fit", self._without_dates(X), y, weights)
        self._base_loss = self._get_loss()  # `score` reads it
        counted = y if weights is None else y[weights > 0]
        if (
            family
            and self.fit_intercept
            and self._base_loss.in_y_true_range(0.0)
            and not counted.any()
        ):
            warnings.warn(
                "y is always 0, so the intercept has no optimum", ConvergenceWarning, stacklevel=2
            )
            self.coef_, self.intercept_ = np.zeros(rows.shape[1]), np.log(np.finfo(float).tiny)
            self.result_, self.solver_, self.n_iter_ = None, self.solver, 0
            return self
        strength = self.alpha * total_weight(weights, len(y))
        options = {
            "fit_intercept": self.fit_intercept,
            "sample_weight": weights,
            "l1": strength * self.l1_ratio,
            "l2": strength * (1 - self.l1_ratio),
        }
        fit = self._iterate(rows, y, family | options) if family else ols(rows, y, **options)
        self.result_, self.solver_ = self._named(fit), fit.solver
        self.coef_, self.intercept_ = fit.coef.copy(), np.float64(fit.intercept)
        self.n_iter_ = fit.n_iter if isinstance(fit, GlmFit) else 1
        return self

    def _iterate(self: Any, X: Data, y: Array, options: Fields) -> GlmFit:
        start = None
        if self.warm_start and np.shape(getattr(self, "coef_", ())) == X.shape[1:]:
            start = np.append(self.intercept_, self.coef_)[int(not self.fit_intercept) :]
        limit, tol = iteration_limit(self), min(self.tol, 1e-8)
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            fit = glm(X, y, **options, on_separation="stop", start=start, tol=tol, max_iter=limit)
        if not fit.converged:
            cause = "a column may separate the zeros of y"
            cause = cause if limit is None else f"max_iter={limit} stopped it"
            warnings.warn(f"the fit reached no optimum: {cause}", ConvergenceWarning, stacklevel=3)
        return fit

    def _linear_predictor(self, X: Any) -> Floats:
        return self._linear(X, "score")

    def predict(self: Any, X: Any) -> Floats:
        """The mean of y for the rows of X."""
        scores: Floats = self._linear_predictor(X)
        if isinstance(fit := getattr(self, "result_", None), GlmFit):
            return fit._means(scores)
        return np.asarray(self._base_loss.link.inverse(scores))


class PoissonRegressor(_Glm, linear_model.PoissonRegressor):
    """`sklearn.linear_model.PoissonRegressor`, by `lmfast.glm`."""

    def _family(self) -> Fields:
        return {"family": "poisson"}


class GammaRegressor(_Glm, linear_model.GammaRegressor):
    """`sklearn.linear_model.GammaRegressor`, by `lmfast.glm`."""

    def _family(self) -> Fields:
        return {"family": "gamma"}


class TweedieRegressor(_Glm, linear_model.TweedieRegressor):
    """`sklearn.linear_model.TweedieRegressor`, by `lmfast.glm`, or by `lmfast.ols` for power 0."""

    def _family(self) -> Fields | None:
        if self.power >= 1 and self.link != "identity":
            return {"family": "tweedie", "power": self.power}
        return {} if self.power == 0 and self.link != "log" else None
