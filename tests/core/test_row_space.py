"""Unpenalised least squares on sparse data, by conjugate gradients."""

import lmfast
import numpy as np
import pytest
import scipy.sparse as sp
import spine
from numpy.testing import assert_allclose


def documents(rng, trouble):
    X = rng.poisson(0.04, (80, 400)) * 1.0
    if "repeated" in trouble:
        X[10:14] = X[3]
    if "empty" in trouble:
        X[20:23] = 0
    if "combined" in trouble:
        X[30] = (X[31] + X[32]) / 2
        X[40] = X[41] + X[42] - X[43]
    if "own column" in trouble:
        X[50] = 0
        X[51] = np.arange(400) == 7
    return X


@pytest.mark.parametrize(
    "trouble", ["none", "repeated", "empty", "combined", "own column", "repeated, empty, combined"]
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_conjugate_gradients_give_the_fit_of_a_factorisation(rng, trouble, intercept, weighted):
    X, y = documents(rng, trouble), 50 + rng.standard_normal(80)
    w = rng.integers(0, 5, 80) ** 4 if weighted else None
    fit = spine.fit(
        "gaussian", sp.csr_array(X), y, method="row_space", intercept=intercept, sample_weight=w
    )
    right = lmfast.ols(X, y, fit_intercept=intercept, sample_weight=w)
    assert_allclose(fit["params"], right.params, atol=1e-9 * np.linalg.norm(right.params))
    assert (fit["rank"], list(fit["_aliased"])) == (right.rank, right.aliased)
    assert fit["sse"] == pytest.approx(right.sse, rel=1e-13, abs=1e-9)
    assert fit["r2"] == pytest.approx(right.r2)


@pytest.mark.parametrize("shape", [(600, 3000), (500, 700), (2000, 400)])
@pytest.mark.parametrize("length", [1, 2, 3, 6])
@pytest.mark.parametrize("normalised", [True, False])
def test_the_rank_of_very_short_documents(rng, shape, length, normalised):
    X = np.zeros(shape)
    np.add.at(X, (np.arange(len(X))[:, None], rng.zipf(1.2, (len(X), length)) % shape[1]), 1)
    X /= np.linalg.norm(X, axis=1, keepdims=True) if normalised else 1
    y = rng.standard_normal(len(X))
    fit, right = spine.fit("gaussian", sp.csr_array(X), y, method="row_space"), lmfast.ols(X, y)
    assert (fit["rank"], list(fit["_aliased"])) == (right.rank, right.aliased)
    assert_allclose(fit["params"], right.params, atol=1e-9 * np.linalg.norm(right.params))
    assert fit["sse"] == pytest.approx(right.sse, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("size", [1e-14, 1e-170])
@pytest.mark.parametrize("columns", [7, slice(None)])
def test_tiny_columns_are_not_taken_for_zero(rng, size, columns):
    X = sp.random_array((6000, 1500), density=0.003, rng=rng).toarray()
    y = X[:, 7] + rng.standard_normal(6000)
    X[:, columns] *= size
    assert_allclose(lmfast.ols(sp.csr_array(X), y, cov=None).params, lmfast.ols(X, y).params, 1e-7)


def test_a_fit_too_large_to_factor_is_solved(rng):
    X = sp.random_array((12_000, 60_000), density=3e-4, format="csr", rng=rng)
    X, Y = sp.vstack([X, X[:500]], "csr"), rng.standard_normal((12_500, 5))
    fit = lmfast.ols(X, Y)
    assert (fit.solver, fit.rank) == ("cg", 12_000)
    assert abs(X.T @ fit.residuals(X, Y)).max() < 1e-8
    means = np.r_[(Y[:500] + Y[12_000:]) / 2, Y[500:12_000]]
    assert_allclose(fit.predict(X[:12_000]), means, atol=1e-8)


def test_columns_in_large_units_go_to_a_factorisation(rng):
    X = sp.random_array((400, 3000), density=0.005, rng=rng).toarray()
    X[:, 0], y = 1.7e9 + 1e5 * rng.standard_normal(400), rng.standard_normal(400)
    assert_allclose(lmfast.ols(sp.csr_array(X), y).params, lmfast.ols(X, y).params, atol=1e-7)


def test_a_missing_value_is_named(rng):
    X = sp.random_array((900, 9000), density=0.002, format="csr", rng=rng)
    X.data[X.indptr[7]] = np.nan
    with pytest.raises(ValueError, match="X has NaN at row 7"):
        lmfast.ols(X, np.arange(900))
