"""A coefficient that the other clusters cannot identify has no robust error."""

import pickle

import lmfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def lost_without_some_cluster(X, cluster):
    Z = np.c_[np.ones(len(X)), X]
    Z = Z / np.linalg.norm(Z, axis=0)
    lost = np.zeros(Z.shape[1], bool)
    for label in np.unique(cluster):
        _, sizes, directions = np.linalg.svd(Z[cluster != label], full_matrices=False)
        lost |= (abs(directions[sizes < 1e-12]) > 1e-6).any(axis=0)
    return lost


@pytest.mark.parametrize("model", [lmfast.ols, lmfast.logistic])
@pytest.mark.parametrize("clusters", [4, 30])
@pytest.mark.parametrize("rows", [1200, 12_000])
@pytest.mark.parametrize("kind", ["none", "one treated", "two treated", "own slope", "effects"])
def test_against_leaving_out_each_cluster(rng, model, clusters, rows, kind):
    cluster = np.arange(rows) % clusters
    x = rng.standard_normal((rows, 6)) + 300 * np.eye(6)[5]
    extra = {
        "none": np.empty((rows, 0)),
        "one treated": cluster == 2,
        "two treated": cluster < 2,
        "own slope": (cluster == 1) * x[:, 0],
        "effects": cluster[:, None] == np.arange(1, clusters),
    }[kind]
    X, y, weights = np.c_[x, extra], rng.random(rows) < 0.5, rng.uniform(1, 9, rows)
    lost = lost_without_some_cluster(X, cluster)
    assert lost.any() == (kind not in ("none", "two treated"))
    fit = model(X, y, cluster=cluster, sample_weight=weights)
    assert_array_equal(np.isnan(fit.stderr), lost)
    assert_array_equal(np.isnan(np.diag(pickle.loads(pickle.dumps(fit)).covariance)), lost)
    assert ("rests on a single cluster" in str(fit.summary())) == lost.any()


@pytest.mark.parametrize("cov", ["HC0", "HC1"])
def test_a_dummy_for_one_row(rng, cov):
    x, y = rng.standard_normal((2, 200))
    X = np.c_[x, np.arange(200) == 7, np.arange(200) < 2]
    fit = lmfast.ols(X, y, cov=cov)
    assert np.isnan(fit.stderr).tolist() == [False, False, True, False]
    assert "rests on a single row" in str(fit.summary())
    assert np.isnan(fit.predict_interval(X[6:8])).any(axis=1).tolist() == [False, True]
    assert fit.wald_test([0, 1, 0, 0]).pvalue == pytest.approx(fit.pvalues[1])
    with pytest.raises(ValueError, match="rests on a single cluster or row"):
        fit.wald_test([0, 0, 1, 0])


def test_fixed_effects_leave_the_slope_its_error_in_chunks_too(rng):
    frame = pd.DataFrame(rng.standard_normal((600, 2)), columns=["x", "y"])
    frame["id"] = np.arange(600) // 10
    within = frame - frame.groupby("id").transform("mean")
    right = lmfast.ols(within.x, within.y, cluster=frame.id, cov="HC0").stderr[1]
    for data in (frame, lmfast.Chunks(lambda: [frame[:255], frame[255:]])):
        errors = lmfast.ols("y ~ x + C(id)", data, cluster="id", cov="HC0").stderr
        assert_allclose(errors, [np.nan, right, *[np.nan] * 59])


def test_a_single_treated_cluster_gets_no_f_test(rng):
    cluster = np.arange(160) // 8
    assert np.isnan(lmfast.ols(cluster == 3, rng.standard_normal(160), cluster=cluster).f_pvalue)


def test_rows_at_the_same_place_in_different_chunks_are_no_cluster(rng):
    X = np.c_[np.tile(np.eye(8)[:, 1:], (20, 1)), np.arange(160) == 50]
    y = rng.standard_normal(160)
    chunks = lmfast.Chunks(lambda: zip(np.split(X, 20), np.split(y, 20), strict=True))
    errors = lmfast.ols(chunks, cov="HC1").stderr
    assert np.isnan(errors).sum() == 1
    assert_allclose(errors, lmfast.ols(X, y, cov="HC1").stderr)
