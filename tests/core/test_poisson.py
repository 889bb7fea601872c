"""A family brings only its loss. Errors, penalties, paths and chunks come from the core."""

import numpy as np
import pytest
import spine
from chunking import Counted
from numpy.testing import assert_allclose
from oracles import messy, numpy_sandwich, with_ones
from scipy import stats
from scipy.special import xlogy


@pytest.fixture
def counts(rng):
    X, offset = rng.standard_normal((1200, 3)), rng.normal(1, 0.5, 1200)
    return X, rng.poisson(np.exp(X @ [0.5, -0.3, 0] + offset)), offset


def means(fit, X, offset=0):
    return np.exp(with_ones(X) @ fit["params"] + offset)


def half_deviances(y, mean):
    return xlogy(y, y / mean) - (y - mean)


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC3", "cluster"])
def test_estimates_errors_and_likelihoods(rng, counts, cov):
    X, y, offset = counts
    w, cluster = rng.integers(1, 4, len(y)), np.arange(len(y)) % 40 if cov == "cluster" else None
    cov = "HC0" if cov == "cluster" else cov
    fit = spine.fit("poisson", X, y, offset=offset, sample_weight=w, cov=cov, cluster=cluster)
    mean, Z = means(fit, X, offset), with_ones(X)
    assert abs(Z.T @ (w * (y - mean))).max() < 1e-8 * (w @ y)
    right = numpy_sandwich(Z, (w * (mean - y))[:, None], (w * mean)[:, None, None], cov, cluster)
    assert_allclose(fit["stderr"], np.sqrt(right.diagonal()), rtol=1e-7)
    assert fit["loglik"] == pytest.approx(w @ stats.poisson.logpmf(y, mean))
    assert fit["deviance"] == pytest.approx(2 * w @ half_deviances(y, mean))
    null = np.exp(offset) * (w @ y) / (w @ np.exp(offset))
    assert fit["null_deviance"] == pytest.approx(2 * w @ half_deviances(y, null))


@pytest.mark.parametrize("rows", [200, 60_000])
def test_timestamps_and_mixed_units(rng, rows):
    X, _ = messy(rng, rows, 5)
    plain = (X - X.mean(axis=0)) / X.std(axis=0)
    y = rng.poisson(np.exp(2 + plain @ rng.normal(0, 0.3, 5)))
    given, standard = spine.fit("poisson", X, y), spine.fit("poisson", plain, y)
    assert_allclose(given["params"][1:] * X.std(axis=0), standard["params"][1:], atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_paths_meet_their_optimality_conditions_and_validate(counts, l1_ratio):
    (X, y, offset), folds = counts, np.arange(1200) % 3
    fits, losses = spine.path("poisson", X, y, l1_ratio, 6, folds, offset=offset)
    assert abs(fits[0]["params"][1:]).max() < 0.01 < abs(fits[-1]["params"][1])
    for k, fit in enumerate(fits):
        coef, penalty = fit["params"][1:], {"l1": fit["l1"], "l2": fit["l2"]}
        slope = X.T @ (means(fit, X, offset) - y) + fit["l2"] * coef
        breach = np.where(coef, abs(slope + fit["l1"] * np.sign(coef)), abs(slope) - fit["l1"])
        assert breach.max() < 1e-7 * y.sum()
        seen = folds > 0
        part = spine.fit("poisson", X[seen], y[seen], offset=offset[seen], **penalty)
        held_out = half_deviances(y[~seen], means(part, X[~seen], offset[~seen]))
        assert losses[0, k] == pytest.approx(held_out.mean())


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"l2": 5.0}, {"l1": 30.0}], ids=str)
def test_chunks(counts, options):
    X, y, offset = counts
    whole = spine.fit("poisson", X, y, offset=offset, **options)
    parts = spine.fit("poisson", Counted(X, y, offset=offset), **options)
    for name in {"params", "stderr", "loglik", "null_deviance"} & whole.keys():
        assert_allclose(parts[name], whole[name], rtol=1e-6, atol=1e-8)


def test_counts_out_of_range():
    with pytest.raises(ValueError, match="y has -1 at row 2"):
        spine.fit("poisson", [1, 2, 3], [0, 4, -1])
    with pytest.raises(ValueError, match="y is 0 in every row"):
        spine.fit("poisson", [1, 2, 3], [0, 0, 0])
