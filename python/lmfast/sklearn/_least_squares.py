"""Least squares with a fixed penalty."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lmfast._accumulator import OLSAccumulator
from lmfast._core.types import Array, Floats
from lmfast._linear import LinearFit, ols
from lmfast._prologue import Bounds
from lmfast.sklearn._base import NativeRegressor, total_weight

# Targets that are fitted together, and the penalty on them.
type Parts = list[tuple[Any, dict[str, float]]]


class LeastSquares(NativeRegressor):
    result_: LinearFit | tuple[LinearFit, ...]
    n_iter_: int | list[int] | Array

    @property
    def _bounds(self: Any) -> Bounds:
        return (0, None) if self.positive else None

    def _adopt(self: Any, fits: list[LinearFit], *, squeeze: bool = False) -> None:
        """One fit, or one for each target. With `squeeze`, a lone column of y is a vector."""
        fits = [self._named(fit) for fit in fits]
        self.result_ = fits[0] if len(fits) == 1 else tuple(fits)
        params = fits[0].params if len(fits) == 1 else np.array([fit.params for fit in fits])
        self.coef_ = params[..., int(fits[0].fit_intercept) :].copy()
        self.intercept_ = params[..., 0].copy()[()] if self.fit_intercept else 0.0
        if squeeze and self.coef_.shape[:-1] == (1,):
            self.coef_ = self.coef_[0]

    def _report_descent(self: Any, fit: LinearFit) -> None:
        """The attributes of coordinate descent, for each target. An optimum has no duality gap."""
        solves, targets = 1 + fit.n_refinements, self.coef_.shape[:-1]
        self.n_iter_ = [solves] * targets[0] if targets else solves
        self.dual_gap_ = np.zeros(targets)[()]


def ridges_by_target(
    fit: Callable[[Array, float], LinearFit], y: Array, alpha: Any
) -> list[LinearFit]:
    """One fit to all of y, or one for each target. Those of one alpha are fitted together."""
    alphas = _alphas_for(y, alpha)
    if len(alphas) == 1:
        return [fit(y, alphas[0])]
    fits: dict[int, LinearFit] = {}
    for l2 in np.unique(alphas):
        targets = np.flatnonzero(alphas == l2)
        fits |= zip(targets.tolist(), _apart(fit(y[:, targets], l2)), strict=True)
    return [fits[target] for target in range(len(alphas))]


def _apart(fit: LinearFit) -> Iterator[LinearFit]:
    """A fit for each target of one that has no errors."""
    names, shared = ("params", "sse", "r2", "loglik", "_sigma", "_f_statistic"), vars(fit)
    for own in zip(fit.params, *(shared[name].tolist() for name in names[1:]), strict=True):
        fields = shared.copy()
        fields.update(zip(names, own, strict=False))
        yield LinearFit._of(fields)


def _alphas_for(y: Any, alpha: Any) -> Array:
    """One penalty for all of y, or one for each target."""
    alphas, targets = np.ravel(alpha), y.size // len(y)
    if len(alphas) not in (1, targets):
        raise ValueError(f"alpha has {len(alphas)} penalties, but y has {targets} targets")
    return alphas


def _by_target(y: Any, alpha: Any) -> list[tuple[Any, float]]:
    """All of y with one penalty, or each target with its own."""
    alphas = _alphas_for(y, alpha)
    return [(y, alphas[0])] if len(alphas) == 1 else list(zip(y.T, alphas, strict=True))


def _can_go_on(estimator: Any) -> bool:
    if hasattr(estimator, "result_") and not estimator._accumulators:
        raise AttributeError("fit keeps no summary of its rows; use partial_fit from the start")
    return True


class _FixedPenalty(LeastSquares):
    _accumulators: tuple[OLSAccumulator, ...] = ()
    _total_weight = 0.0

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit the model."""
        rows, y, weights = self._begin(X, y, sample_weight)
        fit = partial(
            ols, rows, fit_intercept=self.fit_intercept, sample_weight=weights, bounds=self._bounds
        )
        self._report(self._fits(fit, y, total_weight(weights, len(y))))
        self._accumulators = ()
        return self

    def _fits(self: Any, fit: Callable[..., LinearFit], y: Array, total: float) -> list[LinearFit]:
        return [fit(part, **penalty) for part, penalty in self._parts(y, total)]

    @available_if(_can_go_on)
    def partial_fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Add rows. The model is then the one that `fit` would give on all the rows so far."""
        first = not self._accumulators
        X, y, weights = self._begin(X, y, sample_weight, reset=first, by_index=True)
        total = (0 if first else self._total_weight) + total_weight(weights, len(y))
        parts = self._parts(y, total)
        earlier = self._accumulators or [OLSAccumulator(self.fit_intercept)] * len(parts)
        if len(earlier) != len(parts) or earlier[0].fit_intercept != self.fit_intercept:
            raise ValueError(
                "fit_intercept or the number of alphas has changed since partial_fit began"
            )
        later = tuple(
            copy(own).update(X, part, weights)
            for own, (part, _) in zip(earlier, parts, strict=True)
        )
        self._report(
            [
                own.fit(bounds=self._bounds, **penalty)
                for own, (_, penalty) in zip(later, parts, strict=True)
            ]
        )
        self._accumulators, self._total_weight = later, total
        return self


class LinearRegression(_FixedPenalty, linear_model.LinearRegression):
    """`sklearn.linear_model.LinearRegression`, by `lmfast.ols`."""

    _honoured = frozenset({"fit_intercept", "positive"})

    @property
    def singular_(self: Any) -> Floats:
        """Those of the weighted X, centred if there is an intercept, from the fit's covariance."""
        if (factors := getattr(self.result_, "_covariance", None)) is None:
            raise AttributeError("singular_ needs a fit that has standard errors")
        _, intercept, _, scale, root, _, _, _, null, *_ = factors
        slopes = root[:, int(intercept) :].T
        if null is not None:  # Of all the generalised inverses, this leaves the pseudo-inverse.
            basis = np.linalg.qr(null[:, int(intercept) :].T).Q
            slopes = slopes - basis @ (basis.T @ slopes)
        axes, lengths, _ = np.linalg.svd(slopes, full_matrices=False)
        factor = axes[:, : self.rank_].T / lengths[: self.rank_, None] / scale
        return np.pad(np.linalg.svd(factor, compute_uv=False), (0, len(scale) - self.rank_))

    def _parts(self, y: Any, total: float) -> Parts:
        return [(y, {})]

    def _report(self, fits: list[LinearFit]) -> None:
        self._adopt(fits)
        self.rank_ = fits[0].rank - fits[0].fit_intercept


class Ridge(_FixedPenalty, linear_model.Ridge):
    """`sklearn.linear_model.Ridge`, by `lmfast.ols`."""

    _honoured = frozenset({"alpha", "fit_intercept", "positive"})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # under any `solver`
        return tags

    def _parts(self, y: Any, total: float) -> Parts:
        return [(part, {"l2": l2}) for part, l2 in _by_target(y, self.alpha)]

    def _fits(self, fit: Callable[..., LinearFit], y: Array, total: float) -> list[LinearFit]:
        if not np.all(self.alpha):  # A target without a penalty has errors.
            return super()._fits(fit, y, total)
        return ridges_by_target(lambda part, l2: fit(part, l2=l2), y, self.alpha)

    def _report(self, fits: list[LinearFit]) -> None:
        self._adopt(fits, squeeze=True)
        self.solver_ = fits[0].solver
        solves = [1 + fit.n_refinements for fit in fits]
        self.n_iter_ = np.full(len(np.atleast_2d(self.coef_)), solves)


class _ElasticNet(_FixedPenalty):
    _honoured = frozenset({"alpha", "l1_ratio", "fit_intercept", "positive"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Fit the model. Input is always checked, since that costs nothing."""
        return super().fit(X, y, sample_weight)

    def _parts(self: Any, y: Any, total: float) -> Parts:
        strength = self.alpha * total
        return [(y, {"l1": strength * self.l1_ratio, "l2": strength * (1 - self.l1_ratio)})]

    def _report(self, fits: list[LinearFit]) -> None:
        self._adopt(fits, squeeze=True)
        self._report_descent(fits[0])


class ElasticNet(_ElasticNet, linear_model.ElasticNet):
    """`sklearn.linear_model.ElasticNet`, by `lmfast.ols`."""


class Lasso(_ElasticNet, linear_model.Lasso):
    """`sklearn.linear_model.Lasso`, by `lmfast.ols`."""
