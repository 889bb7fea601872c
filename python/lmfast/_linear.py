"""Least squares and ridge regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmfast import _inputs
from lmfast._inputs import Floats, as_matrix, as_nonnegative, optional_vector
from lmfast._results import RegressionFit
from lmfast._runtime import native, threads


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(RegressionFit):
    """The result of `ols`. With several targets, `sse` and `r2` have one entry for each.

    Attributes:
        sse: The weighted sum of squared residuals.
        r2: The share of variation explained; uncentred if there is no intercept.
        n_refinements: How many passes of iterative refinement followed the solve.
    """

    _shown: ClassVar = ("intercept", "coef", "n_obs", "rank", "solver")

    sse: float | Floats
    r2: float | Floats
    n_refinements: int

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted values for the rows of X: (n,), or (n, targets)."""
        return self._predict(X, "score")

    def residuals(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """y less the fitted values."""
        _inputs.require_same_index(X, y=y)
        fitted, observed = self.predict(X), as_matrix(y, "y")
        if observed.shape != fitted.shape:
            raise ValueError(f"y has shape {observed.shape}, but X predicts {fitted.shape}")
        if not (finite := np.isfinite(observed)).all():
            row = np.argwhere(~finite)[0, 0]
            raise ValueError(f"y has {observed[row]} at row {row}; every value must be finite")
        np.subtract(observed, fitted, out=fitted)
        return fitted


def ols(
    X: ArrayLike,
    y: ArrayLike,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    cov: None = None,
    n_threads: int | None = None,
) -> LinearFit:
    """Minimise ½·Σ wᵢ·(yᵢ − intercept − xᵢ·coef)² + ½·l2·‖coef‖².

    If columns depend on each other, `coef` is the minimiser of least norm.

    Args:
        X: (n, p) numbers, or (n,) for one column.
        y: (n,) numbers, or (n, targets).
        fit_intercept: Whether to fit an intercept. It is never penalised.
        sample_weight: (n,) weights. A weight of k counts as k copies of the row.
        l2: The ridge penalty, on the columns as given.
        cov: Only None: no covariance is computed.
        n_threads: Overrides `get_num_threads()`. The result does not depend on it.

    >>> ols([1, 2, 3], [2, 3, 5]).params.round(4)
    array([0.3333, 1.5   ])
    """
    names = _inputs.check_common(X, y, sample_weight, fit_intercept, cov)
    params, rank, aliased, solver, n_obs, sse, r2, n_refinements = native.ols(
        as_matrix(X, "X"),
        as_matrix(y, "y"),
        optional_vector(sample_weight, "sample_weight"),
        fit_intercept,
        as_nonnegative(l2, "l2"),
        threads(n_threads),
    )
    return LinearFit._of(
        _names=names,
        params=params,
        fit_intercept=bool(fit_intercept),
        rank=rank,
        _aliased=aliased,
        solver=solver,
        n_obs=n_obs,
        sse=sse,
        r2=r2,
        n_refinements=n_refinements,
    )
