import lmfast
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import exact_ols, messy, with_ones


def test_textbook_line():
    x, y = [1, 2, 3], [2, 3, 5]
    fit = lmfast.ols(x, y)
    assert_allclose(fit.params, [1 / 3, 3 / 2], rtol=1e-15)
    assert_allclose(fit.residuals(x, y), [1 / 6, -1 / 3, 1 / 6], rtol=1e-14)
    assert_allclose(with_ones(x).T @ fit.residuals(x, y), 0, atol=1e-14)
    assert fit.sse == pytest.approx(1 / 6, rel=1e-15)
    assert (fit.solver, fit.rank, fit.aliased, fit.n_obs) == ("cholesky", 2, [], 3)


def test_textbook_basis_expansion():
    x, y = np.arange(4), [1, 0, 1, 4]
    line, parabola = lmfast.ols(x, y), lmfast.ols(np.c_[x, x**2], y)
    assert_allclose([*line.params, line.sse], [0, 1, 4], atol=1e-15)
    assert_allclose([*parabola.params, parabola.sse], [1, -2, 1, 0], atol=1e-15)


@pytest.mark.parametrize("cols", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 70, 130])
@pytest.mark.parametrize("rows", [257, 3001])
def test_every_width_matches_numpy(rng, rows, cols):
    X, Y = rng.standard_normal((rows, cols)), rng.standard_normal((rows, 3))
    right, sse, *_ = np.linalg.lstsq(with_ones(X), Y, rcond=None)
    fit = lmfast.ols(X, Y)
    assert_allclose(fit.params, right.T, atol=1e-13)
    assert_allclose(fit.sse, sse, rtol=1e-12)
    assert_allclose(fit.r2, 1 - sse / (rows * Y.var(axis=0)), atol=1e-12)
    assert_allclose(fit.predict(X), with_ones(X) @ right, atol=1e-12)
    assert_allclose(lmfast.ols(X, Y[:, 0]).predict(X), with_ones(X) @ right[:, 0], atol=1e-12)
    assert (fit.coef.shape, fit.intercept.shape) == ((3, cols), (3,))


@pytest.mark.parametrize("rows", [40, 9000])
@pytest.mark.parametrize("l2", [0, 1e-3, 1e7])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_and_ridge_match_exact_arithmetic(rng, rows, l2, intercept):
    X, scores = messy(rng, rows, 4)
    y, w = scores + rng.standard_normal(rows), rng.exponential(size=rows)
    fit = lmfast.ols(X, y, sample_weight=w, l2=l2, fit_intercept=intercept)
    assert_allclose(fit.params, exact_ols(X, y, w, l2, intercept), rtol=1e-9)
    assert fit.sse == pytest.approx(w @ fit.residuals(X, y) ** 2, rel=1e-10)


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6, 1e-8, 1e-10])
@pytest.mark.parametrize("rows", [50, 20_000])
def test_nearly_dependent_columns_keep_nine_digits(rng, rows, gap):
    X = rng.standard_normal((rows, 3))
    X[:, 2] = X[:, 0] - X[:, 1] + gap * X[:, 2]
    y = 1 + X @ [1, 2, 3] + gap * rng.standard_normal(rows)
    fit = lmfast.ols(X, y)
    assert fit.rank == 4
    assert_allclose(fit.params, exact_ols(X, y), rtol=1e-9)


def test_intercept_that_cancels_keeps_its_digits(rng):
    t = 1.75e9 + np.arange(50_000.0)
    y = 0.25 + 3 * t
    assert_allclose(lmfast.ols(t, y).params, [0.25, 3], rtol=1e-9)
    y += 1e-4 * rng.standard_normal(len(t))
    assert_allclose(lmfast.ols(t, y).params, exact_ols(t, y), rtol=1e-9)


def test_sse_of_a_nearly_perfect_fit_does_not_cancel(rng):
    X = rng.integers(-1000, 1000, (30_000, 3)).astype(float)
    noise = rng.integers(-8, 9, len(X)) * 2.0**-30
    fit = lmfast.ols(X, X @ [1, 2, 3] + noise)
    assert fit.sse == pytest.approx(lmfast.ols(X, noise).sse, rel=1e-9, abs=0)


def test_well_conditioned_large_data_needs_one_pass(rng):
    X, scores = messy(rng, 50_000, 20)
    assert lmfast.ols(X, scores + rng.standard_normal(len(X))).n_refinements == 0


def test_few_heavy_rows_far_from_the_rest(rng):
    x, w = rng.standard_normal(5000), np.full(5000, 1e-30)
    x[100:110] += 1e9
    w[100:110] = 1
    y = x + rng.standard_normal(5000)
    assert_allclose(lmfast.ols(x, y, sample_weight=w).params, exact_ols(x, y, w), rtol=1e-9)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_rare_column_in_extreme_units(rng, size):
    X, y = np.c_[rng.standard_normal(5000), np.zeros(5000)], rng.standard_normal(5000)
    X[[7, 4000], 1] = 1
    assert_allclose(lmfast.ols(X * [1, size], y).params * [1, 1, size], exact_ols(X, y), rtol=1e-9)


def test_degenerate_shapes():
    assert_allclose(lmfast.ols(np.empty((3, 0)), [1, 2, 6]).params, [3])
    assert_allclose(lmfast.ols([[1, 2]], [5]).params, [5, 0, 0])
    assert_allclose(lmfast.ols([[3, 4]], [25], fit_intercept=False).params, [3, 4])
    constant = lmfast.ols([1, 2, 4], [0.1, 0.1, 0.1])
    assert (*constant.params, constant.sse) == (0.1, 0, 0)
    nothing = lmfast.ols(np.zeros((3, 2)), [1, 2, 3], fit_intercept=False)
    assert (*nothing.params, nothing.rank, nothing.intercept) == (0, 0, 0, 0)


@pytest.mark.parametrize("seed", range(20))
def test_one_row_far_larger_than_the_rest(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((20, 3))
    X[0] *= 1e11
    y = X @ rng.standard_normal(3) + 1e-4 * rng.standard_normal(20)
    assert_allclose(lmfast.ols(X, y).params, exact_ols(X, y), rtol=1e-9)
