"""Least squares and logistic regression. Rows without a target check for cliffs."""

from functools import partial

import lmfast
import machine
import numpy as np
import peers
import pytest
import workloads
from scipy.special import expit


def scores_of(params, X):
    return params[0] + X @ params[1:].astype(float)


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ("iid 100×5", 3),
        ("messy 10,000×20", 4),
        ("messy 1,000,000×10 F", 6),
        ("messy 1,000,000×50", 5),
        ("messy 200,000×200", 3),
        ("iid 20,000×1,000", 1.8),
        ("collinear 200,000×50", 8),
        ("iid 200×50,000", None),
        ("messy 3,000,000×3", None),
        ("messy 70,001×37 F", None),
        ("messy 400,000×29 float32", None),
    ],
)
def test_ols(race, shape, target):
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng)
    y = scores + rng.standard_normal(len(X))

    def widened(fit):
        return fit(np.asarray(X, float), y)

    race(
        f"ols {shape}",
        lambda: lmfast.ols(X, y).params,
        {
            name: [partial(fit, X, y), partial(widened, fit)]
            for name, fit in peers.least_squares_peers(X).items()
        },
        lambda params: np.sum((y - scores_of(params, X)) ** 2),
        target=target,
        limit=machine.least_seconds(X.size, X.nbytes + y.nbytes, min(X.shape) + 3),
        scale=y @ y if X.shape[1] > len(X) else None,
    )


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ("iid 200×5", 5),
        ("messy 10,000×20", 13),
        ("iid 1,000,000×50", 13),
        ("messy 1,000,000×20 F", 20),
        ("messy 200,000×200", 16),
        ("iid 50,000×1,000", 2.5),
        ("flights", 12),
        ("messy 2,500×33", None),
        ("messy 300,000×13 sorted", None),
        ("messy 500,000×27 F rare", None),
        ("messy 150,000×75 float32", None),
    ],
)
def test_logistic(race, shape, target):
    rng = np.random.default_rng(0)
    if shape == "flights":
        X, _, delays = workloads.flights()
        y = (delays > 15).astype(float)
    else:
        X, scores = workloads.parse(shape, rng)
        y = (rng.random(len(X)) < expit(scores - 8 * ("rare" in shape))).astype(float)
    if "sorted" in shape:
        X, y = X[np.argsort(y)], np.sort(y)
    passes = lmfast.logistic(X, y, cov=None).n_iter
    race(
        f"logistic {shape}",
        lambda: lmfast.logistic(X, y, cov=None).params,
        {
            name: [partial(fit, X, y, tol) for tol in peers.TOLERANCES]
            for name, fit in peers.logistic_peers().items()
        },
        lambda params: np.logaddexp(0, (1 - 2 * y) * scores_of(params, X)).sum(),
        target=target,
        limit=passes * machine.least_seconds(X.size, X.nbytes + y.nbytes, 4),
    )
