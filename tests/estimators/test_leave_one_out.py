"""RidgeCV's errors are those of fitting again without each row."""

import lmfast
import numpy as np
import pytest
import scipy.sparse as sp
from lmfast.sklearn import Ridge, RidgeCV
from numpy.testing import assert_allclose

ALPHAS = [1e-3, 0.5, 40]


def refitted_squares(X, Y, w, intercept):
    squares = np.empty((*Y.shape, len(ALPHAS)))
    for i, k in np.ndindex(len(X), len(ALPHAS)):
        rest = np.where(np.arange(len(X)) == i, 0, w)
        fit = lmfast.ols(X, Y, l2=ALPHAS[k], sample_weight=rest, fit_intercept=intercept)
        squares[i, :, k] = w[i] * fit.residuals(X[[i]], Y[[i]])[0] ** 2
    return squares


@pytest.mark.parametrize("shape", [(40, 1), (40, 9), (30, 29), (25, 60), (25, 200)])
@pytest.mark.parametrize("kind", ["plain", "timestamp", "constant", "repeated", "sparse", "large"])
@pytest.mark.parametrize("intercept", [True, False])
def test_errors_equal_refitting(rng, shape, kind, intercept):
    X, Y = rng.standard_normal(shape), 5 + rng.standard_normal((shape[0], 3))
    w = rng.uniform(0.5, 4, len(X))
    if kind == "timestamp":
        X[:, 0] = 1.7e9 + 3600 * np.arange(len(X))
    elif kind == "constant":
        X[:, 0] = 3
    elif kind == "repeated":
        X[1] = X[0]
    elif kind == "sparse":
        X *= rng.random(shape) < 0.3
    elif kind == "large":
        X *= 1e4
    given = sp.csr_array(X) if kind == "sparse" else X
    options = {"alphas": ALPHAS, "fit_intercept": intercept, "alpha_per_target": True}
    stored = RidgeCV(store_cv_results=True, **options).fit(given, Y, w)
    right = refitted_squares(X, Y, w, intercept)
    assert_allclose(stored.cv_results_, right, rtol=1e-6, atol=1e-9)
    search = RidgeCV(**options).fit(given, Y, w)
    assert_allclose(search.best_score_, -right.mean(axis=0).min(axis=1), rtol=1e-6)
    for t, alpha in enumerate(search.alpha_):
        alone = Ridge(alpha, fit_intercept=intercept).fit(X, Y[:, t], w)
        assert_allclose(search.coef_[t], alone.coef_, atol=1e-9 * abs(alone.coef_).max())
        assert search.result_[t].sse == pytest.approx(alone.result_.sse, abs=1e-9)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_a_row_of_weight_zero_is_no_row(rng, scoring):
    X, y = 1e5 * rng.standard_normal((12, 300)), rng.standard_normal(12)
    search = RidgeCV(store_cv_results=True, scoring=scoring)
    right = search.fit(X[:11], y[:11]).cv_results_
    assert_allclose(search.fit(X, y, np.arange(12) < 11).cv_results_[:11], right, 1e-9)
    assert_allclose(search.cv_results_[11], search.predict(X[11:])[0] if scoring else 0, 1e-6)


def test_sparse_columns_that_are_all_constant(rng):
    X, y = sp.csr_array(np.ones((50, 6))), rng.standard_normal(50)
    X.data[X.indices > 0] = 0
    assert_allclose(RidgeCV().fit(X, y).predict(X), y.mean())
