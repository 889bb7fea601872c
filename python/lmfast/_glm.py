"""Generalised linear models."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.exceptions import InferenceError
from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Cov, Covariance, Data, Fields, Floats, Missing
from lmfast._data.columns import spread
from lmfast._data.model_data import ModelData
from lmfast._families import (
    FAMILIES,
    RATE_LINKS,
    Dispersion,
    Family,
    FamilyName,
    Link,
    offset_roles,
)
from lmfast._logistic import event_classes
from lmfast._prologue import Bounds, Factors, complete, prepare, run_fit, specify
from lmfast._results.base import TakesOffset, lazy_on_sources
from lmfast._results.likelihood import LikelihoodFit, OnSeparation, Solver, check_outcome, settings
from lmfast._results.storage import expect, expect_shape


@dataclass(frozen=True, eq=False, repr=False)
class GlmFit(LikelihoodFit, TakesOffset):
    """The result of `glm`.

    A model that was fitted with an offset or an exposure needs one to predict. Pass `offset=0` for
    none, and `exposure=1` for a rate. Tweedie and quasi-families have no likelihood, so their
    `loglik` is NaN. Absorbed effects are as in `LinearFit.predict`.

    Attributes:
        family, link: As they were given, with the default link filled in.
        classes: For the binomial family, the two labels, of which the second is the event.
    """

    _shown: ClassVar = ("family", "link", "intercept", "coef", "n_obs", "converged")
    _title: ClassVar = "Generalised linear model"

    family: FamilyName
    link: Link
    classes: Array | None
    _shape: float  # Tweedie's power or θ; otherwise NaN
    _shape_error: float
    _estimates_shape: bool
    _dispersion: float
    _estimates_dispersion: bool
    _has_offset: bool
    _has_exposure: bool

    @property
    def dispersion(self) -> float:
        """The factor on the variance: as it was fixed, or Pearson's χ² over `df_resid`."""
        if math.isnan(self._dispersion):
            self._require_optimum()
            self._require_freedom()
        return self._dispersion

    @property
    def power(self) -> float | None:
        """Tweedie's power, or None for another family."""
        return self._shape if self.family == "tweedie" else None

    @property
    def theta(self) -> float | None:
        """The negative binomial's θ, which is infinite at the Poisson limit; or None."""
        return self._shape if self.family == "negative_binomial" else None

    @property
    def theta_stderr(self) -> float | None:
        """The standard error of an estimated θ, which is NaN at the Poisson limit; or None."""
        if not self._estimates_shape:
            return None
        self._require_unpenalized()
        return self._shape_error

    @lazy_on_sources
    def decision_function(
        self,
        X: Data,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        absorb: Data = None,
    ) -> Floats:
        """The linear predictor, with any offset and the logarithm of any exposure: (n,)."""
        if offset is exposure is absorb is self._effects is None and not (
            self._has_offset or self._has_exposure
        ):
            return self._predict(X, "score")
        with self._rows(X, offset, exposure, absorb) as data:
            return spread(self._scores(data, "score"), data.keep)

    @lazy_on_sources
    def predict(
        self,
        X: Data,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        absorb: Data = None,
    ) -> Floats:
        """The mean of y, or the probability of the event: (n,).

        Under the inverse link, a row whose linear predictor is not positive has no mean, and gets
        NaN.
        """
        return self._means(
            self.decision_function(X, offset=offset, exposure=exposure, absorb=absorb)
        )

    @lazy_on_sources
    def predict_interval(
        self,
        X: Data,
        level: float = 0.95,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Floats:
        """Confidence bounds on the mean, from those on the linear predictor: (n, 2)."""
        factors = self._row_factors()
        with self._rows(X, offset, exposure) as data:
            errors = native.score_errors(factors, data.X, threads())[0]
            scores = self._around(self._scores(data, "score"), errors, level)
        means = self._means(scores.ravel()).reshape(-1, 2)
        if self.link == "inverse":  # The mean falls as the score rises, and has no limit at 0.
            means[(scores[:, 0] <= 0) & (scores[:, 1] > 0), 0] = np.inf
            means = means[:, ::-1]
        return spread(means, data.keep)

    def rate_ratios(self, level: float = 0.95) -> Floats:
        """Under the log or cloglog link, exp(`params`) and its two bounds along a last axis."""
        if self.link not in RATE_LINKS:
            raise ValueError(f"under the {self.link} link, exp(params) are not ratios of rates")
        return self._exponentiated(level)

    def odds_ratios(self, level: float = 0.95) -> Floats:
        """Under the logit link, exp(`params`) and its two bounds along a last axis."""
        if self.link != "logit":
            raise ValueError(f"under the {self.link} link, exp(params) are not ratios of odds")
        return self._exponentiated(level)

    def _rows(self, X: Data, offset: Data, exposure: Data, absorb: Data = None) -> ModelData:
        roles = offset_roles(self.link, offset, exposure)
        return self._with_offset(self._read(X, None, None, absorb=absorb, **roles))

    def _with_offset(self, data: ModelData) -> ModelData:
        if self._has_exposure and "exposure" not in data.offsets:
            raise ValueError("this model was fitted with exposure; pass exposure=, or 1 for rates")
        return super()._with_offset(data)

    def _means(self, scores: Floats) -> Floats:
        return native.inverse_link(FAMILIES[self.family][self.link], scores, threads())

    @property
    def _df_tests(self) -> int | None:
        return self._df_of_variance if self._estimates_dispersion else None

    def _factors(self) -> Covariance:
        if self._estimates_dispersion and self._method == "plain":
            self._require_freedom()
        return super()._factors()

    def _criterion(self, price: float) -> float | Floats:
        criterion = super()._criterion(price)
        if math.isnan(criterion):
            raise InferenceError("Tweedie and quasi-families have no likelihood")
        return criterion + price * (self.family == "gamma" or self._estimates_shape)

    def _facts(self) -> dict[str, str]:
        facts = {name: name for name in ("family", "link", "power", "theta")}
        facts |= super()._facts() | {"dispersion": "dispersion"}
        if math.isnan(self.loglik):
            del facts["log-likelihood"]
        return facts

    def _notes(self) -> list[str]:
        notes = []
        if self.classes is not None:
            first, event = self.classes.tolist()
            notes.append(f"Estimates are for the probability of {event!r} against {first!r}.")
        if self._estimates_shape and self._shape == math.inf:
            notes.append("The counts are no more dispersed than Poisson's, so this is that model.")
        elif self._estimates_shape and self._method == "plain":
            notes.append(
                f"Theta has the standard error {self._shape_error:.4g}; the others hold it fixed."
            )
        return notes

    def _check_shapes(self) -> None:
        expect(self.link in FAMILIES.get(self.family, ()), "link")
        expect(np.ndim(self.params) == 1, "params")
        expect(self.classes is None or self.classes.shape == (2,), "classes")
        for name in ("_shape", "_shape_error", "_dispersion"):
            expect_shape(name, getattr(self, name), ())
        super()._check_shapes()


def describe_family(fields: Fields, family: Family, data: ModelData) -> None:
    """Adds to the fields that the core found those that only a `GlmFit` has."""
    fields["family"], fields["link"] = family.name, family.link
    fields["classes"] = event_classes(data) if family.name == "binomial" else None
    fields.setdefault("_shape", math.nan)
    fields.setdefault("_shape_error", math.nan)
    fields.setdefault("_dispersion", family.dispersion or math.nan)
    fields["_estimates_shape"] = family.name == "negative_binomial" and family.shape is None
    if fields["_estimates_shape"] and not fields["converged"]:
        fields["_shape"] = fields["loglik"] = math.nan
    fields["_estimates_dispersion"] = family.dispersion is None
    fields["_has_offset"] = "offset" in data.offsets
    fields["_has_exposure"] = "exposure" in data.offsets
    if family.name == "tweedie" or (family.name != "gamma" and family.dispersion != 1):
        fields["loglik"] = math.nan


def glm(
    X: Data,
    y: Data = None,
    *,
    family: FamilyName,
    link: Link | None = None,
    power: float | None = None,
    theta: float | None = None,
    dispersion: Dispersion = None,
    offset: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
    bounds: Bounds = None,
    cov: Cov = "auto",
    cluster: ArrayLike | None = None,
    missing: Missing = None,
    n_threads: int | None = None,
    on_separation: OnSeparation = "raise",
    solver: Solver = "auto",
    start: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int | None = None,
    learning_rate: float | None = None,
    absorb: Data = None,
    lags: int | None = None,
) -> GlmFit:
    """Minimise Σ wᵢ·(half the deviance of row i) + ½·l2·‖coef‖² + l1·‖coef‖₁.

    Args:
        y: (n,) counts or amounts. For "binomial": shares from 0 to 1, two labels that are not
            numbers, or counts of successes with `trials`.
        family: "poisson", "negative_binomial", "gamma", "tweedie" or "binomial".
        link: "log" by default, or "inverse" for "gamma". For "binomial", "logit" by default,
            "probit" or "cloglog".
        power: For "tweedie", the variance grows as the mean to this power, which is at least 1.
        theta: For "negative_binomial", the variance is μ + μ²/θ. By default θ is estimated.
        dispersion: The factor on the variance, or "pearson" to estimate it. The default is
            "pearson" for "gamma" and "tweedie", and otherwise 1. It changes only the errors.
        offset: (n,) numbers, or one, added to the linear predictor.
        exposure: (n,) positive numbers, or one, whose logarithm is added to it.
        trials: (n,) numbers of trials, or one for all rows.

    The other arguments are as in `logistic`.

    >>> fit = glm([0, 0, 1, 1], [1, 3, 9, 3], family="poisson", exposure=[1, 1, 2, 1])
    >>> fit.predict([0, 1], exposure=1).round(4)
    array([2., 4.])
    """
    chosen = Family.of(family, link, power, theta, dispersion)
    by_row = {"sample_weight": sample_weight, "cluster": cluster, "absorb": absorb}
    by_row |= chosen.roles(offset, exposure, trials)
    data = prepare(chosen.task, X, y, fit_intercept, missing, n_threads, by_row)
    data, options = chosen.applied_to(
        data, specify(data, l2, l1, penalty_factor, standardize, cov, bounds, False, lags)
    )
    how = settings(data, None, on_separation, solver, start, tol, max_iter, learning_rate)
    fields = run_fit(chosen.core, data, True, options, how, n_threads)
    describe_family(complete(fields, data, cov), chosen, data)
    check_outcome(fields, on_separation)
    return GlmFit._of(fields)
