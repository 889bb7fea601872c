"""Fits by group and by window. lmfast gives standard errors too, and the peers do not."""

import lmfast
import machine
import numpy as np
import peers
import polars as pl
import polars_ols  # noqa: F401 (it adds `least_squares` to expressions)
import pytest
import workloads
from scipy.special import expit


def stacked_solve(Z, y):
    transposed = Z.transpose(0, 2, 1)
    return np.linalg.solve(transposed @ Z, transposed @ y[..., None])[..., 0]


def stacked_newton(Z, y, steps):
    beta, transposed = np.zeros((len(Z), Z.shape[2], 1)), Z.transpose(0, 2, 1)
    for _ in range(steps):
        p = expit(Z @ beta)
        beta -= np.linalg.solve(transposed @ (Z * (p * (1 - p))), transposed @ (p - y[..., None]))
    return beta[..., 0]


@pytest.mark.parametrize(
    ("model", "shape", "size", "target"),
    [
        ("ols", "iid 1,000,000×5", 100, 2),
        ("ols", "messy 1,000,000×5 shuffled", 100, None),
        ("ols", "messy 600,000×2 F", 12, None),
        ("ols", "messy 500,000×23", 2_500, None),
        ("logistic", "iid 1,000,000×5", 250, None),
    ],
)
def test_groups(race, model, shape, size, target):
    """The peer checks nothing, and needs groups of one size."""
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng)
    y = scores + rng.logistic(size=len(X))
    y = y if model == "ols" else 1.0 * (y > 0)
    groups = np.arange(len(X)) // size
    groups = rng.permutation(groups) if "shuffled" in shape else groups

    def stacks():
        rows = np.argsort(groups) if "shuffled" in shape else slice(None)
        return peers.with_ones(X[rows]).reshape(-1, size, X.shape[1] + 1), y[rows].reshape(-1, size)

    def objective(params):
        z = params[groups, 0] + np.einsum("ij,ij->i", X, params[groups, 1:])
        return np.sum((y - z) ** 2 if model == "ols" else np.logaddexp(0, (1 - 2 * y) * z))

    calls = [lambda: stacked_solve(*stacks())]
    if model == "logistic":
        calls = [lambda steps=steps: stacked_newton(*stacks(), steps) for steps in range(5, 12)]
    race(
        f"{model}_by, groups of {size:,}, {shape}",
        lambda: getattr(lmfast, f"{model}_by")(X, y, groups).params,
        {"stacked NumPy": calls},
        objective,
        target=target,
        limit=machine.least_seconds(X.size, X.nbytes + y.nbytes + groups.nbytes, X.shape[1] + 3),
    )


@pytest.mark.parametrize(
    ("shape", "window", "target"),
    [
        ("iid 1,000,000×5 F", 252, 5),
        ("messy 1,000,000×5", 100_000, None),
        ("messy 1,000,000×5 F", None, None),
        ("iid 2,000,000×1", 20, None),
        ("messy 100,000×17 F", 500, None),
        ("messy 300,000×5 F dummy", 60, None),
        ("collinear 100,000×5 F", 252, None),
    ],
)
def test_rolling(race, shape, window, target):
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng)
    if "dummy" in shape:  # which most windows lack
        X[:, -1] = rng.random(len(X)) < 0.005
    y = scores + rng.standard_normal(len(X))
    frame = pl.from_numpy(X).with_columns(y=y)
    length, ends = window or len(X), np.linspace(window or 1000, len(X) - 1, 20).astype(int)
    fitted = pl.col("y").least_squares.rolling_ols(
        *frame.columns[:-1],
        window_size=length,
        min_periods=window or 20,
        add_intercept=True,
        mode="coefficients",
    )

    def objective(found):
        theirs = isinstance(found, pl.DataFrame)  # whose intercept is last
        params = (
            np.roll(found[ends].to_series().struct.unnest().to_numpy(), 1, axis=1)
            if theirs
            else found[ends]
        )
        windows = (slice(max(end + 1 - length, 0), end + 1) for end in ends)
        return sum(
            np.sum((y[rows] - own[0] - X[rows] @ own[1:]) ** 2)
            for rows, own in zip(windows, params, strict=True)
        )

    race(
        f"rolling_ols, window {window or 'expanding'}, {shape}",
        lambda: lmfast.rolling_ols(X, y, window).params,
        {"polars-ols": [lambda: frame.select(fitted)]},
        objective,
        target=target,
        limit=machine.least_seconds(X.size, 3 * (X.nbytes + y.nbytes), 0),
    )
