"""Least squares, with any penalty."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from lmfast import _inputs
from lmfast._errors import ConvergenceWarning, InferenceError
from lmfast._inference import Covariance, InferenceFit, plain
from lmfast._influence import Influence, measure_influence
from lmfast._inputs import Floats, Names, as_matrix, optional_vector
from lmfast._model import Cov, Factors, specify
from lmfast._runtime import native, threads


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(InferenceFit):
    """The result of `ols`. With several targets, each statistic has one entry for each.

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
    _targets: Names | None

    @property
    def sigma(self) -> float | Floats:
        """The residual standard deviation, of a row of weight 1."""
        self._require_freedom()
        return self._sigma

    @property
    def adj_r2(self) -> float | Floats:
        """`r2`, adjusted for the number of parameters."""
        self._require_freedom()
        return 1 - (1 - self.r2) * (self.n_obs - self.fit_intercept) / self.df_resid

    @property
    def f_statistic(self) -> float | Floats:
        """The test that every coefficient but the intercept is 0, with the fit's kind of errors."""
        self._require_freedom()
        return self._f_statistic if self.rank > self.fit_intercept else self._sigma * np.nan

    @property
    def f_pvalue(self) -> float | Floats:
        """The p-value of `f_statistic`."""
        from scipy.special import fdtrc

        return plain(fdtrc(self.rank - self.fit_intercept, self._df_tests, self.f_statistic))

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted values for the rows of X: (n,), or (n, targets)."""
        return self._predict(X, "score")

    def residuals(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """y less the fitted values."""
        _inputs.require_same_index(X, y=y)
        fitted, observed = self.predict(X), as_matrix(y, "y")
        if observed.shape != fitted.shape:
            raise ValueError(f"y has shape {observed.shape}, but X predicts {fitted.shape}")
        _inputs.require_finite(observed, "y")
        np.subtract(observed, fitted, out=fitted)
        return fitted

    def predict_interval(
        self,
        X: ArrayLike,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Floats:
        """Bounds on the mean of each row ("confidence"), or on a new y there ("prediction").

        The shape is (n, 2), or (n, targets, 2). A row that breaks a dependency among the fit's
        columns has NaN. To predict from a weighted fit, pass the new rows' `sample_weight`.
        """
        _inputs.require_choice(kind, "kind", ("confidence", "prediction"))
        factors, rows = self._factors(), self._matrix(X)
        fitted = self.predict(rows)
        errors = native.score_errors(factors, rows, threads()).reshape(fitted.T.shape).T
        if kind == "prediction":
            roots = np.sqrt(self._weights(X, sample_weight, len(rows)))
            sigma = native.spreads(factors).reshape(fitted.shape[1:])
            with np.errstate(divide="ignore"):
                errors = np.hypot(errors, np.multiply.outer(1 / roots, sigma))
        return self._around(fitted, errors, level)

    def influence(
        self, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> Influence:
        """The leverage, scaled residuals and Cook's distance of all the rows that were fitted.

        A row of weight 0 or of leverage 1 has no residual to scale, and gets NaN.
        """
        _inputs.require_same_index(X, y=y)
        rows, observed = self._matrix(X), as_matrix(y, "y")

        def refit(weights: Floats) -> LinearFit:
            return ols(
                rows,
                observed,
                fit_intercept=self.fit_intercept,
                sample_weight=weights,
                cov="classical",
            )

        weights = self._weights(X, sample_weight, len(rows))
        return measure_influence(self, rows, observed, weights, refit)

    def _weights(self, X: ArrayLike, sample_weight: ArrayLike | None, rows: int) -> Floats:
        if sample_weight is None and self._weighted:
            raise ValueError("this model was fitted with weights; pass the rows' sample_weight")
        _inputs.require_same_index(X, sample_weight=sample_weight)
        return _inputs.row_weights(sample_weight, rows)

    @property
    def _df_tests(self) -> int:
        if self._method == "penalized":
            return self.n_obs - self.fit_intercept
        return self.n_clusters - 1 if self.n_clusters else self.df_resid

    def _require_freedom(self) -> None:
        if self.df_resid <= 0:
            raise InferenceError(
                f"there are as many parameters as rows ({self.n_obs}), which leaves no "
                "residual degrees of freedom to estimate the error from"
            )

    def _factors(self) -> Covariance:
        if self._method == "plain":
            self._require_freedom()
        return super()._factors()

    def _criterion(self, price: float) -> float | Floats:
        self._require_freedom()
        return super()._criterion(price) + price

    def _groups(self) -> list[Any]:
        return list(self._targets or range(len(self.params)))

    def _facts(self) -> dict[str, str]:
        uncentred = "" if self.fit_intercept else "uncentred "
        return {
            "rows": "n_obs",
            "residual df": "df_resid",
            "sigma": "sigma",
            f"{uncentred}R-squared": "r2",
            "adjusted": "adj_r2",
            "F": "f_statistic",
            "p-value of F": "f_pvalue",
            "log-likelihood": "loglik",
            "AIC": "aic",
            "BIC": "bic",
        }

    def _notes(self) -> list[str]:
        if self.n_obs > self.rank and np.any(self.r2 == 1):
            return ["The fit is essentially perfect, so errors may reflect only rounding."]
        return []


def ols(
    X: ArrayLike,
    y: ArrayLike,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
    cov: Cov = "auto",
    cluster: ArrayLike | None = None,
    n_threads: int | None = None,
) -> LinearFit:
    """Minimise ½·Σ wᵢ·(yᵢ − intercept − xᵢ·coef)² + ½·l2·‖coef‖² + l1·‖coef‖₁.

    If columns depend on each other, `coef` is the minimiser of least norm.

    Args:
        X: (n, p) numbers, or (n,) for one column.
        y: (n,) numbers, or (n, targets).
        fit_intercept: Whether to fit an intercept. It is never penalised.
        sample_weight: (n,) weights. For the estimates, a weight of k counts as k copies of the
            row; for their errors, it says that the row has 1/k of the variance.
        l2: The ridge penalty.
        l1: The lasso penalty, which sets some coefficients to exactly 0.
        penalty_factor: Scales both penalties for each column, and 0 leaves one unpenalised. A dict
            gives the factors of some columns by name, and the rest have 1.
        standardize: Penalise each coefficient times its column's standard deviation, as if the
            columns were standardised. `coef` stays in the units given.
        cov: "classical", "HC0" to "HC3" for errors that allow unequal variances, or None for none.
            "auto" is "classical" for an unpenalised fit of up to 2,000 parameters.
        cluster: (n,) labels of groups of rows whose errors may be correlated.
        n_threads: Overrides `get_num_threads()`. The result does not depend on it.

    >>> ols([1, 2, 3], [2, 3, 5]).params.round(4)
    array([0.3333, 1.5   ])
    """
    matrix, response = as_matrix(X, "X"), as_matrix(y, "y")
    weights = optional_vector(sample_weight, "sample_weight")
    known = {
        "_names": _inputs.check_common(X, y, sample_weight, cluster),
        "_targets": _inputs.column_names(y) if response.ndim == 2 else None,
        "_weighted": weights is not None,
    }
    shape = (1, _inputs.width(matrix))
    model = specify(known, shape, fit_intercept, l2, l1, penalty_factor, standardize, cov, cluster)
    fields = native.ols(matrix, response, weights, model, threads(n_threads))
    if not fields.pop("converged"):
        warnings.warn("stopped without reaching an optimum", ConvergenceWarning, stacklevel=2)
    fields |= known
    return LinearFit._of(fields)
