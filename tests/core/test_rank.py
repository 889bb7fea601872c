"""One rank, and the least norm in the units given."""

import lmfast
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import exact_ols, messy, with_ones

VANISHING = 1e-120


def test_textbook_collinear():
    x = np.array([1, 2, 3])
    fit = lmfast.ols(np.c_[x, 2 * x], [2, 3, 5])
    assert (fit.solver, fit.rank, fit.aliased) == ("cod", 2, [0, 1])
    assert_allclose(fit.params, [1 / 3, 0.3, 0.6], rtol=1e-14)
    assert_allclose(fit.predict(np.c_[x, 2 * x]), lmfast.ols(x, [2, 3, 5]).predict(x))


@pytest.mark.parametrize("rows", [30, 3000, 300_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rank_does_not_depend_on_the_number_of_rows(rng, rows, dtype):
    celsius, other = rng.normal(15, 8, (2, rows))
    X = np.c_[
        celsius, other, 1.8 * celsius + 32, np.full(rows, 0.1), np.eye(3)[np.arange(rows) % 3]
    ]
    fit = lmfast.ols(X.astype(dtype), celsius + rng.standard_normal(rows))
    assert (fit.rank, fit.aliased) == (5, [0, 2, 3, 4, 5, 6])
    assert fit.coef[2] == pytest.approx(1.8 * fit.coef[0], rel=1e-5)
    assert fit.coef[3] == 0


def test_column_that_varies_only_by_rounding_is_constant(rng):
    x, y = rng.standard_normal((2, 500))
    fit = lmfast.ols(np.c_[x, (x * 0.3 + 7) / (x * 0.3 + 7) * 0.1 + (x > 0) * 2e-17], y)
    assert (fit.rank, fit.aliased) == (2, [1])
    assert_allclose(fit.params, [*lmfast.ols(x, y).params, 0], atol=1e-14)


def test_column_of_ones_gives_the_pseudo_inverse(rng):
    Z, y = with_ones(np.eye(4)[rng.integers(0, 4, 50)]), rng.standard_normal(50)
    assert_allclose(lmfast.ols(Z, y, fit_intercept=False).params, np.linalg.pinv(Z) @ y)


@given(
    st.integers(0, 2**32), st.integers(2, 60), st.integers(1, 5), st.integers(1, 4), st.booleans()
)
def test_least_norm_in_mixed_units(seed, rows, free, dependent, intercept):
    rng = np.random.default_rng(seed)
    base = rng.integers(-50, 50, (rows, free)).astype(float)
    X = rng.permutation(np.c_[base, base @ rng.integers(-1, 2, (free, dependent))], axis=1)
    rank = np.linalg.matrix_rank(with_ones(X) if intercept else X)
    X *= 2.0 ** rng.integers(-30, 30, X.shape[1])
    y = rng.standard_normal(rows)
    fit = lmfast.ols(X, y, fit_intercept=intercept)
    right = exact_ols(X, y, l2=VANISHING, intercept=intercept)
    assert fit.rank == rank
    assert_allclose(fit.params, right, rtol=1e-8, atol=1e-60)


def test_duplicate_among_ill_conditioned_columns(rng):
    x = rng.uniform(3, 9, 80)
    X, y = x[:, None] ** np.array([1, 2, 3, 4, 5, 6, 7, 8, 3]), np.sin(x)
    fit = lmfast.ols(X, y)
    assert (fit.rank, fit.aliased) == (9, [2, 8])
    assert_allclose(fit.params, exact_ols(X, y, l2=VANISHING), rtol=1e-7)


@pytest.mark.parametrize("l2", [1e-30, 1e-12, 1e-6, 1])
def test_ridge_on_dependent_columns(rng, l2):
    base = rng.integers(0, 100, (6000, 2)).astype(float)
    X, y = np.c_[base, base.sum(axis=1)], rng.standard_normal(6000)
    assert_allclose(lmfast.ols(X, y, l2=l2).params, exact_ols(X, y, l2=l2), rtol=1e-9)


def dual_solution(X, y, w, l2, intercept):
    x_mean, y_mean = (intercept * np.average(a, axis=0, weights=w) for a in (X, y))
    u, s, vt = np.linalg.svd(np.sqrt(w)[:, None] * (X - x_mean), full_matrices=False)
    gains = np.where(s > 1e-11 * s[0], s / (s**2 + l2 + 1e-300), 0)
    coef = vt.T @ (gains * (u.T @ (np.sqrt(w) * (y - y_mean))))
    return np.r_[[y_mean - x_mean @ coef] * intercept, coef]


@pytest.mark.parametrize("cols", [60, 1000])
@pytest.mark.parametrize("l2", [0, 50])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("repeats", [False, True])
def test_more_columns_than_rows(rng, cols, l2, intercept, repeats):
    X, y, w = messy(rng, 40, cols)[0], rng.standard_normal(40), rng.exponential(size=40)
    if repeats:
        X[5], X[9], w[3] = X[6], (X[0] + X[1]) / 2, 0
    fit = lmfast.ols(X, y, sample_weight=w, l2=l2, fit_intercept=intercept)
    right = dual_solution(X, y, w, l2, intercept)
    assert_allclose(fit.coef, right[intercept:], atol=1e-9 * np.abs(right[intercept:]).max())
    assert_allclose(fit.params[0], right[0], rtol=1e-7)
    assert fit.rank == (cols + intercept if l2 else 37 if repeats else 40)
    assert fit.aliased == ([] if l2 else list(range(cols)))


def test_wide_data_with_a_timestamp_in_nanoseconds(rng):
    X, y = rng.standard_normal((12, 130)), rng.standard_normal(12)
    X[:, 77] = 1.7e18 + 1e16 * rng.random(12)
    fit = lmfast.ols(X, y)
    assert fit.rank == 12
    assert_allclose(fit.predict(X), y, atol=1e-11)
    contrasts = X[1:] - X[0]
    slope = contrasts[:, 77]  # costs no norm, so the rest fit only what it cannot
    leave = np.linalg.svd(slope[None] / 1e16)[2][1:]
    rest = np.linalg.pinv(leave @ np.delete(contrasts, 77, 1)) @ leave @ (y[1:] - y[0])
    assert_allclose(np.delete(fit.coef, 77), rest, atol=1e-12)


def test_wide_column_outside_every_dependency_is_not_aliased(rng):
    X = np.outer(rng.standard_normal(10), rng.standard_normal(200))
    X[:, 50] = rng.standard_normal(10)
    fit = lmfast.ols(X, rng.standard_normal(10))
    assert (fit.rank, fit.aliased) == (3, [j for j in range(200) if j != 50])


def test_wide_degenerate_data():
    assert_allclose(lmfast.ols(np.ones((1, 200)), [4]).params, [4] + [0] * 200)
    assert_allclose(lmfast.ols(np.ones((3, 200)), [1, 2, 6]).params, [3] + [0] * 200)
    assert not lmfast.ols(np.zeros((3, 200)), [1, 2, 6], fit_intercept=False).params.any()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_many_dense_dependencies(seed, dtype, unit):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((40, 100)).astype(dtype), rng.standard_normal(40)
    X[:, 0] *= unit
    fit = lmfast.ols(X, y)
    assert_allclose(fit.predict(X), y, atol=1e-9)
    assert_allclose(fit.params, dual_solution(X.astype(float), y, np.ones(40), 0, True), atol=1e-9)


@pytest.mark.parametrize("model", [lmfast.ols, lmfast.logistic])
def test_each_column_of_a_frame_keeps_its_own_precision(rng, model):
    celsius, other = rng.standard_normal((2, 200))
    narrow = celsius.astype(np.float32)
    frame = pd.DataFrame(
        {"c": narrow, "f": narrow * 1.8 + 32, "a": other, "b": other + 1e-8 * celsius**2}
    )
    fit = model(frame, rng.random(200) < 0.5)
    assert (fit.rank, fit.aliased) == (4, ["c", "f"])


def test_far_row_does_not_hide_the_others(rng):
    X, y = rng.standard_normal((200, 2)).astype(np.float32), rng.standard_normal(200)
    X[0] = 99_999_999
    assert_allclose(lmfast.ols(X, y).params, exact_ols(X, y), rtol=1e-9)
    X[0] = 9.97e36
    with pytest.raises(ValueError, match="a row so far from the others"):
        lmfast.ols(X, y)


@pytest.mark.parametrize("columns", [11, 30, 400])
def test_a_fit_through_every_row_has_no_residual(rng, columns):
    fit = lmfast.ols(rng.normal(size=(12, columns)), rng.normal(size=12))
    assert (fit.sse, fit.r2, fit.loglik) == (0, 1, np.inf)
