"""How much each row matters to a least-squares fit."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Covariance, Floats, Indices, Mask, Output
from lmfast._data.arrays import View


class LeastSquares(Protocol):
    @property
    def n_obs(self) -> int: ...
    @property
    def n_dropped(self) -> int: ...
    @property
    def n_clusters(self) -> int | None: ...
    @property
    def rank(self) -> int: ...
    @property
    def df_resid(self) -> int: ...
    @property
    def sigma(self) -> float | Floats: ...
    @property
    def sse(self) -> float | Floats: ...
    def _factors(self) -> Covariance: ...
    def _apply(self, rows: View, output: Output) -> Floats: ...


class Influence(NamedTuple):
    """All but `leverage` have a column for each of several targets.

    Attributes:
        leverage: The diagonal of the hat matrix.
        standardized: The residual over its standard error.
        studentized: The same, with σ estimated from the other rows.
        cooks_distance: How far the fit would move without the row.
    """

    leverage: Floats
    standardized: Floats
    studentized: Floats
    cooks_distance: Floats


def measure_influence(
    fit: LeastSquares,
    X: View,
    y: Array,
    weights: Floats,
    refit: Callable[[Floats], LeastSquares],
) -> Influence:
    """`refit` fits the same rows with other weights."""
    df, live = fit.df_resid, weights > 0
    leverage = weights * np.where(live, native.unit_leverages(fit._factors(), X, threads()), 0)
    if fit.n_clusters and fit.n_obs < live.sum() <= fit.n_obs + fit.n_dropped:
        raise ValueError(
            f"influence needs just the {fit.n_obs} rows that were fitted, but got {live.sum()}; "
            "leave out those that were dropped for a missing cluster"
        )
    if live.sum() != fit.n_obs or not abs(leverage.sum() - fit.rank) < 1e-5 * fit.rank + 1e-300:
        raise ValueError("influence needs all the rows that were fitted, with their sample_weight")
    residuals = y - fit._apply(X, "score")
    if np.any(
        abs(weights @ residuals**2 - fit.sse)
        > 1e-2 * fit.sse + 1e-10 * (weights @ np.square(y, dtype=float))
    ):
        raise ValueError("influence needs the y that was fitted, but this one has other residuals")
    rest = np.where(live & (leverage < 1 - 1e-6), 1 - leverage, np.nan)
    sigma = np.expand_dims(fit.sigma, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no σ
        scaled = residuals.T * np.sqrt(weights / rest) / sigma
        left = df - scaled**2
        studentized = scaled * np.sqrt((df - 1 or np.nan) / np.maximum(left, 0))
        odds = leverage / rest

        # Those formulas cancel for a row that dominates the fit, so it is really left out.
        dominant = np.asarray(np.atleast_2d(left < 1e-6 * df).any(axis=0))
        for row in (
            _replaceable(X, weights, live & np.isnan(rest), dominant, refit) if df > 1 else ()
        ):
            others = refit(np.where(np.arange(len(X)) == row, 0, weights))
            if others.rank == fit.rank:
                one = native.dense_rows(X, [row])
                odds[row] = weights[row] * native.unit_leverages(others._factors(), one, 1)[0]
                gap = (y[row] - others._apply(one, "score")[0]) * np.sqrt(
                    weights[row] / (1 + odds[row])
                )
                scaled[..., row], studentized[..., row] = gap / fit.sigma, gap / others.sigma
        cooks = scaled**2 * odds / fit.rank
    return Influence(np.minimum(leverage, 1), scaled.T, studentized.T, cooks.T)


def _replaceable(
    X: View,
    weights: Floats,
    decisive: Mask,
    dominant: Mask,
    refit: Callable[[Floats], LeastSquares],
) -> Indices:
    """The dominant rows, and those of leverage near 1 that the other rows can still predict."""
    if decisive.any():
        others = refit(np.where(decisive, 0, weights))
        dominant = dominant | (
            decisive & np.isfinite(native.score_errors(others._factors(), X, threads())[0])
        )
    return np.flatnonzero(dominant)
