"""Least squares, with any penalty."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import require_choice
from lmfast._core.exceptions import ConvergenceWarning
from lmfast._core.runtime import native, threads
from lmfast._core.types import Cov, Covariance, Data, Fields, Floats, Missing
from lmfast._data.arrays import require_finite, row_weights
from lmfast._data.columns import spread
from lmfast._data.containers import is_frame, unwrapped
from lmfast._data.frames import labels_of
from lmfast._data.model_data import ModelData, in_memory
from lmfast._data.several import CLUSTER_ROLES
from lmfast._prologue import Bounds, Factors, Task, complete, prepare, run_fit, specify
from lmfast._results.base import TakesOffset, lazy_on_sources
from lmfast._results.inference import MOST_AUTOMATIC, InferenceFit, plain
from lmfast._results.influence import Influence, measure_influence
from lmfast._results.storage import expect_shape

_TASK = Task("numbers")


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(InferenceFit, TakesOffset):
    """The result of `ols`. With several targets, each statistic has one entry for each.

    A model that was fitted with an offset needs one to predict; pass 0 for none.

    Attributes:
        sse: The weighted sum of squared residuals.
        r2: The share of variation explained; uncentred if there is no intercept.
        n_refinements: How many passes of iterative refinement followed the solve.
    """

    _shown: ClassVar = ("intercept", "coef", "r2", "n_obs", "rank")
    _title: ClassVar = "Least squares"
    _group: ClassVar = "target"

    sse: float | Floats
    r2: float | Floats
    n_refinements: int
    _sigma: float | Floats
    _f_statistic: float | Floats
    _weighted: bool
    _has_offset: bool

    @property
    def sigma(self) -> float | Floats:
        """The residual standard deviation, of a row of weight 1."""
        self._require_freedom()
        return self._sigma

    @property
    def adj_r2(self) -> float | Floats:
        """`r2`, adjusted for the number of parameters."""
        self._require_freedom()
        return 1 - (1 - self.r2) * (self.n_obs - self._centred) / self.df_resid

    @property
    def r2_within(self) -> float | Floats:
        """The share that X explains of what the absorbed effects leave; without any, `r2`."""
        within = self._level_effects.r2_within if self._effects else None
        return self.r2 if within is None else within

    @property
    def _centred(self) -> bool:
        return self.fit_intercept or bool(self._effects)

    @property
    def f_statistic(self) -> float | Floats:
        """The test that every coefficient but the intercept is 0, with the fit's kind of errors."""
        self._require_freedom()
        if self._covariance and self._covariance[12] and self.cov_type != "classical":
            return self._robust_f
        return self._f_statistic if self.rank > self.fit_intercept else self._sigma * np.nan

    @cached_property
    def _robust_f(self) -> float | Floats:
        """The core leaves this out if it eliminated a factor, as it takes all pairs of levels."""
        size, first = len(self.params), int(self.fit_intercept)
        if size > min(MOST_AUTOMATIC, self.n_clusters or size) or np.isnan(self.stderr).any():
            return np.nan
        try:
            return self.wald_test(np.eye(size)[first:]).statistic
        except ValueError:
            return np.nan

    @property
    def f_pvalue(self) -> float | Floats:
        """The p-value of `f_statistic`."""
        from scipy.special import fdtrc

        return plain(fdtrc(self.rank - self.fit_intercept, self._df_tests, self.f_statistic))

    @lazy_on_sources
    def predict(self, X: Data, *, offset: ArrayLike | None = None, absorb: Data = None) -> Floats:
        """The fitted values for the rows of X: (n,), or (n, targets).

        The levels of any absorbed effects are found in the frame, or are passed as `absorb`, where
        0 leaves the effects out. A row with a level that was removed gets NaN.
        """
        return self._predict_with(X, "score", offset, absorb)

    @lazy_on_sources
    def residuals(
        self,
        X: Data,
        y: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        absorb: Data = None,
    ) -> Floats:
        """y less the fitted values. A formula finds its own y in the frame."""
        with self._observed(X, y, offset=offset, absorb=absorb) as data:
            fitted = self._scores(data, "score")
        return spread(np.subtract(in_memory(data.y), fitted, out=fitted), data.keep)

    @lazy_on_sources
    def predict_interval(
        self,
        X: Data,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Floats:
        """Bounds on the mean of each row ("confidence"), or on a new y there ("prediction").

        The shape is (n, 2), or (n, targets, 2). A row that breaks a dependency among the fit's
        columns has NaN. To predict from a weighted fit, pass the new rows' `sample_weight`.
        """
        require_choice(kind, "kind", ("confidence", "prediction"))
        factors = self._row_factors()
        by_row = {"sample_weight": sample_weight} if kind == "prediction" else {}
        with self._with_offset(self._read(X, None, None, offset=offset, **by_row)) as data:
            fitted = self._scores(data, "score")
            errors = native.score_errors(factors, data.X, threads()).reshape(fitted.T.shape).T
            if kind == "prediction":
                roots = np.sqrt(self._weights(data))
                sigma = native.sigmas(factors).reshape(fitted.shape[1:])
                with np.errstate(divide="ignore"):
                    errors = np.hypot(errors, np.multiply.outer(1 / roots, sigma))
        return spread(self._around(fitted, errors, level), data.keep)

    def influence(
        self,
        X: Data,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Influence:
        """The leverage, scaled residuals and Cook's distance of all the rows that were fitted.

        A row of weight 0 or of leverage 1 has no residual to scale, and gets NaN. A formula finds
        its own y in the frame, and the weights if it named them.
        """
        by_row: Fields = {"sample_weight": sample_weight, "offset": offset}
        self._row_factors()
        # The fit also left out the rows that lack a cluster.
        frame = unwrapped(X)
        for role, name in self._recipe.named_arguments if self.n_dropped else ():
            if role in CLUSTER_ROLES and is_frame(frame) and name in labels_of(frame):
                by_row[role] = name
        data = self._observed(X, y, **by_row)
        response = in_memory(data.y)
        if data.offset is not None:
            response = np.subtract(response.T, in_memory(data.offset), dtype=float).T

        def refit(weights: Floats) -> LinearFit:
            options: Fields = {"fit_intercept": self.fit_intercept, "cov": "classical"}
            return ols(data.X, response, sample_weight=weights, **options)

        with data:
            leverage, *rest = measure_influence(self, data.X, response, self._weights(data), refit)
        return Influence(spread(leverage, data.keep, 0), *(spread(v, data.keep) for v in rest))

    def _observed(self, X: Data, y: Data, **by_row: Data) -> ModelData:
        with self._with_offset(self._read(X, "numbers", y, **by_row)) as data:
            require_finite(in_memory(data.y), "y")
        if data.y.shape[1:] != self.params.shape[:-1]:
            expected = (len(data.X), *self.params.shape[:-1])
            raise ValueError(f"y has shape {data.y.shape}, but X predicts {expected}")
        return data

    def _check_shapes(self) -> None:
        for name in ("sse", "r2"):
            expect_shape(name, getattr(self, name), np.shape(self.params)[:-1])
        for name in ("loglik", "_sigma", "_f_statistic") if self._method != "derived" else ():
            expect_shape(name, getattr(self, name), np.shape(self.params)[:-1])
        super()._check_shapes()

    def _weights(self, data: ModelData) -> Floats:
        if data.weights is None and self._weighted:
            raise ValueError("this model was fitted with weights; pass the rows' sample_weight")
        return row_weights(data.weights, len(data.X))

    @property
    def _df_tests(self) -> int:
        return self._df_of_variance

    def _factors(self) -> Covariance:
        if self._method == "plain":
            self._require_freedom()
        return super()._factors()

    def _criterion(self, price: float) -> float | Floats:
        self._require_freedom()
        return super()._criterion(price) + price

    def _groups(self) -> list[Hashable]:
        return list(self._recipe.targets or range(len(self.params)))

    def _facts(self) -> dict[str, str]:
        uncentred = "" if self._centred else "uncentred "
        return {
            "rows": "n_obs",
            "residual df": "df_resid",
            "sigma": "sigma",
            f"{uncentred}R-squared": "r2",
            "adjusted": "adj_r2",
            **({"within": "r2_within"} if self._effects else {}),
            "F": "f_statistic",
            "p-value of F": "f_pvalue",
            "log-likelihood": "loglik",
            "AIC": "aic",
            "BIC": "bic",
        }

    def _notes(self) -> list[str]:
        if self.n_obs > self._n_estimated and np.any(self.r2 == 1):
            return ["The fit is essentially perfect, so errors may reflect only rounding."]
        return []


def ols(
    X: Data,
    y: Data = None,
    *,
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
    offset: ArrayLike | None = None,
    absorb: Data = None,
    lags: int | None = None,
) -> LinearFit:
    """Minimise ½·Σ wᵢ·(yᵢ − intercept − xᵢ·coef)² + ½·l2·‖coef‖² + l1·‖coef‖₁.

    If columns depend on each other, `coef` is the minimiser of least norm.

    Args:
        X: (n, p) numbers, (n,) for one column, a sparse matrix or a data frame. Or a formula such
            as "y ~ a * b", and then other arguments can name columns of its frame. Data that do
            not fit in memory come as `Chunks`, with no y, or as Dask collections.
        y: (n,) numbers, or (n, targets). After a formula, the data frame.
        fit_intercept: Whether to fit an intercept. It is never penalised.
        sample_weight: (n,) weights. For the estimates, a weight of k counts as k copies of the
            row; for their errors, it says that the row has 1/k of the variance.
        l2: The ridge penalty.
        l1: The lasso penalty, which sets some coefficients to exactly 0.
        penalty_factor: Scales both penalties for each column, and 0 leaves one unpenalised. A dict
            gives the factors of some columns by name, and the rest have 1.
        standardize: Penalise each coefficient times its column's standard deviation, as if the
            columns were standardised. `coef` stays in the units given.
        bounds: (lower, upper) limits on `coef`. Each is None, a number, (p,) numbers, or a dict by
            name. `(0, None)` is non-negative least squares. A bounded fit has no errors.
        cov: "classical", "HC0" to "HC3" for errors that allow unequal variances, "HAC" for Newey
            and West's, or None for none. "auto" is "classical" for an unpenalised fit of up to
            2,000 parameters.
        cluster: (n,) labels of groups of rows whose errors may be correlated. Two columns, or two
            names, are two-way clusters.
        absorb: One or more columns of labels. Each level gets a fixed effect, as do those of the
            factors after the bar of "y ~ x | firm + year". They take the place of the intercept.
        lags: For "HAC", how many rows apart errors may be correlated. The default is
            ⌊4·(n / 100)^(2/9)⌋.
        missing: "drop" leaves out rows with a missing value. The default is "raise", or "drop" for
            a formula.
        n_threads: Overrides `get_num_threads()`. The result does not depend on it.
        offset: (n,) numbers, or one, added to the fitted values of each target. `r2` and the F
            test are those of y less the offset.

    >>> ols([1, 2, 3], [2, 3, 5]).params.round(4)
    array([0.3333, 1.5   ])
    """
    by_row = {
        "sample_weight": sample_weight,
        "cluster": cluster,
        "offset": offset,
        "absorb": absorb,
    }
    data = prepare(_TASK, X, y, fit_intercept, missing, n_threads, by_row)
    options = specify(data, l2, l1, penalty_factor, standardize, cov, bounds, False, lags)
    fields = run_fit("gaussian", data, data.y.ndim == 1, options, None, n_threads)
    return as_linear_fit(fields, data, cov, data.weights is not None)


def as_linear_fit(fields: Fields, data: ModelData, cov: Cov, weighted: bool) -> LinearFit:
    if not fields.pop("converged"):
        warnings.warn("stopped without reaching an optimum", ConvergenceWarning, stacklevel=3)
    fields["_weighted"] = weighted
    fields["_has_offset"] = data.offset is not None
    return LinearFit._of(complete(fields, data, cov))
