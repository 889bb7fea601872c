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
from lmfast._inputs import Floats, Rows, as_matrix, optional_vector, present
from lmfast._missing import Mask, blanked, filled, missing_rows
from lmfast._model import Cov, Factors, specify
from lmfast._reading import Missing, read
from lmfast._results import expect_shape, lazy_on_sources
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

    @lazy_on_sources
    def predict(self, X: Rows) -> Floats:
        """The fitted values for the rows of X: (n,), or (n, targets)."""
        return self._predict(X, "score")

    @lazy_on_sources
    def residuals(self, X: Rows, y: ArrayLike) -> Floats:
        """y less the fitted values."""
        rows, observed, missing = self._observed(X, y)
        fitted = self._apply(rows, "score")
        return blanked(np.subtract(observed, fitted, out=fitted), missing)

    @lazy_on_sources
    def predict_interval(
        self,
        X: Rows,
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
        factors, (rows, missing) = self._factors(), self._rows(X)
        fitted = blanked(self._apply(rows, "score"), missing)
        errors = native.score_errors(factors, rows, threads()).reshape(fitted.T.shape).T
        if kind == "prediction":
            roots = np.sqrt(self._weights(X, sample_weight, len(rows)))
            sigma = native.spreads(factors).reshape(fitted.shape[1:])
            with np.errstate(divide="ignore"):
                errors = np.hypot(errors, np.multiply.outer(1 / roots, sigma))
        return self._around(fitted, errors, level)

    def influence(
        self, X: Rows, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> Influence:
        """The leverage, scaled residuals and Cook's distance of all the rows that were fitted.

        A row of weight 0 or of leverage 1 has no residual to scale, and gets NaN.
        """
        rows, observed, missing = self._observed(X, y)

        def refit(weights: Floats) -> LinearFit:
            return ols(
                rows,
                observed,
                fit_intercept=self.fit_intercept,
                sample_weight=weights,
                cov="classical",
            )

        weights = self._weights(X, sample_weight, len(rows))
        weights = weights if missing is None else np.where(missing, 0, weights)
        return measure_influence(self, rows, observed, weights, refit)

    def _observed(self, X: Rows, y: ArrayLike) -> tuple[Any, Any, Mask | None]:
        """The rows and their responses, with zeros in those that are missing."""
        _inputs.require_same_index(X, y=y)
        rows, missing = self._rows(X)
        if (shape := np.shape(y)) != (expected := (len(rows), *self.params.shape[:-1])):
            raise ValueError(f"y has shape {shape}, but X predicts {expected}")
        if self._drops_missing and (gone := missing_rows(y, "y")).any():
            y, missing = filled(y, gone), gone if missing is None else missing | gone
        _inputs.require_finite(observed := as_matrix(y, "y"), "y")
        return rows, observed, missing

    def _check_shapes(self) -> None:
        for name in ("sse", "r2"):
            expect_shape(name, getattr(self, name), np.shape(self.params)[:-1])
        for name in ("loglik", "_sigma", "_f_statistic") if self._method != "derived" else ():
            expect_shape(name, getattr(self, name), np.shape(self.params)[:-1])
        super()._check_shapes()

    def _weights(self, X: Rows, sample_weight: Any, rows: int) -> Floats:
        if sample_weight is None and self._weighted:
            raise ValueError("this model was fitted with weights; pass the rows' sample_weight")
        _inputs.require_same_index(X, sample_weight=sample_weight)
        if self._drops_missing and np.ndim(sample_weight):
            sample_weight = filled(sample_weight, missing_rows(sample_weight, "sample_weight"))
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
    X: Rows,
    y: Any = None,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
    cov: Cov = "auto",
    cluster: ArrayLike | None = None,
    missing: Missing = None,
    n_threads: int | None = None,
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
        cov: "classical", "HC0" to "HC3" for errors that allow unequal variances, or None for none.
            "auto" is "classical" for an unpenalised fit of up to 2,000 parameters.
        cluster: (n,) labels of groups of rows whose errors may be correlated.
        missing: "drop" leaves out rows with a missing value. The default is "raise", or "drop" for
            a formula.
        n_threads: Overrides `get_num_threads()`. The result does not depend on it.

    >>> ols([1, 2, 3], [2, 3, 5]).params.round(4)
    array([0.3333, 1.5   ])
    """
    by_row = present(sample_weight=sample_weight, cluster=cluster)
    matrix, y, fit_intercept, known = read(
        X, y, missing, fit_intercept, by_row, ("ols", ("cluster",), n_threads)
    )
    response = as_matrix(y, "y")
    weights = optional_vector(by_row.get("sample_weight"), "sample_weight")
    known["_weighted"] = weights is not None
    if response.ndim == 2 and (targets := _inputs.column_names(y)):
        known["_targets"] = targets
    shape, cluster = (1, _inputs.width(matrix)), by_row.get("cluster")
    model = specify(known, shape, fit_intercept, l2, l1, penalty_factor, standardize, cov, cluster)
    fields = native.ols(matrix, response, response.ndim == 1, weights, model, threads(n_threads))
    return as_linear_fit(fields, known)


def as_linear_fit(fields: dict[str, Any], known: dict[str, Any]) -> LinearFit:
    """From the fields that the core found, and the others."""
    if not fields.pop("converged"):
        warnings.warn("stopped without reaching an optimum", ConvergenceWarning, stacklevel=3)
    fields |= known
    return LinearFit._of(fields)
