"""L1 penalties, penalty factors and standardising, judged by the optimality conditions."""

from functools import partial

import lmfast
import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import deviations, exact_ols, regression, violation

MODELS = ["ols", "logistic", "multinomial"]
SHAPES = [(12, 1), (40, 7), (30, 60), (25, 400), (700, 25), (500, 300), (6000, 9)]


@settings(max_examples=400)
@given(
    seed=st.integers(0, 10**6),
    model=st.sampled_from(MODELS),
    shape=st.sampled_from(SHAPES),
    depth=st.floats(0, 4),
    l1_ratio=st.sampled_from([1, 1, 0.5, 0.01, 0]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_optimality_conditions(seed, model, shape, depth, l1_ratio, flags):
    rng = np.random.default_rng(seed)
    intercept, standardize, weighted, factored, dependent = flags
    X, y = regression(model, rng, *shape)
    if dependent and shape[1] > 3:
        X[:, 1], X[:, 2], X[:, -1] = X[:, 0], 5, X[:, 0] - 2 * X[:, 3]
    options = {
        "fit_intercept": intercept,
        "standardize": standardize,
        "sample_weight": rng.uniform(0.1, 30, len(y)) if weighted else None,
        "penalty_factor": rng.uniform(0.1, 5, shape[1]) if factored else None,
    }
    strength = lmfast.path(X, y, model=model, penalties=1, **options).penalties[0] / 10**depth
    fit = getattr(lmfast, model)(
        X, y, l1=strength * l1_ratio, l2=strength * (1 - l1_ratio), **options
    )
    assert violation(fit, X, y, **options) < 1e-7


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(200, 8), (60, 300)])
@pytest.mark.parametrize("penalty", [{"l1": 3}, {"l2": 3}, {"l1": 1, "l2": 2}])
def test_a_factor_of_zero_frees_a_column(rng, model, shape, penalty):
    X, y = regression(model, rng, *shape)
    options = {"penalty_factor": np.r_[0, 2, 0, np.ones(shape[1] - 3)], "standardize": True}
    fit = getattr(lmfast, model)(X, y, **penalty, **options)
    assert violation(fit, X, y, **options) < 1e-7


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(200, 8), (30, 200)])
@pytest.mark.parametrize("penalty", [{"l1": 2}, {"l2": 3}, {"l1": 1, "l2": 2}])
def test_standardize_is_fitting_standardised_columns(rng, model, shape, penalty):
    X, y = regression(model, rng, *shape)
    X[:, 0] = np.round(100 * X[:, 0] / X[:, 0].std())
    w = rng.integers(0, 4, len(y))
    plain = X / deviations(X, w)
    X[:, 0] += 1.75e9
    X[:, 1:3] *= [1e-100, 1e100]
    fit = getattr(lmfast, model)(X, y, sample_weight=w, standardize=True, **penalty)
    right = getattr(lmfast, model)(plain.repeat(w, axis=0), y.repeat(w), **penalty)
    assert_allclose(fit.coef * deviations(X, w), right.coef, atol=1e-7)
    assert_array_equal(fit.coef == 0, right.coef == 0)


def test_orthogonal_columns_are_soft_thresholded():
    X, y = [[1, 0], [0, 1], [-1, 0], [0, -1]], [3, 1, -3, -1]
    fit = lmfast.ols(X, y, l1=3, l2=1)
    assert fit.params.tolist() == pytest.approx([0, 1, 0], abs=1e-15)
    assert (fit.coef[1], fit.rank, fit.solver) == (0, 2, "cd")
    assert [fit.sse, fit.r2] == pytest.approx([10, 0.5])


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-5])
def test_strongly_correlated_columns_keep_their_digits(rng, gap):
    a, b, noise = rng.standard_normal((3, 300))
    X, y = np.c_[a, a + gap * b], b + 0.1 * noise
    fit = lmfast.ols(X, y, l1=gap)
    # With the signs known, the lasso is least squares with the right-hand side moved.
    Z = mpmath.matrix(np.c_[np.ones(300), X])
    right = mpmath.lu_solve(Z.T * Z, Z.T * mpmath.matrix(y) - gap * mpmath.matrix([0, -1, 1]))
    assert_allclose(fit.coef, [float(v) for v in right[1:]], rtol=1e-9)


def objective(fit, X, y, l1, w=1.0):
    linear = isinstance(fit, lmfast.LinearFit)
    loss = fit.residuals(X, y) ** 2 / 2 if linear else -fit.predict_log_proba(X)[range(len(y)), y]
    return np.sum(w * loss) + l1 * abs(fit.coef).sum()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("code", [9999999, 99999999, 1e10])
def test_a_code_for_missing_values_in_two_columns(rng, model, code):
    X = rng.standard_normal((200, 3))
    y = X[:, 0] - X[:, 1] + rng.logistic(size=200)
    y = y if model == "ols" else np.digitize(y, [0] if model == "logistic" else [-1, 1])
    fits = []
    for value in (code, 1e5):  # Any large code just holds the two coefficients opposite.
        X[:20, :2] = value
        fits.append(getattr(lmfast, model)(X, y, l1=0.1))
    assert_allclose(fits[0].coef, fits[1].coef, atol=1e-4)


@pytest.mark.parametrize("seed", range(20, 26))
def test_columns_that_agree_to_six_digits(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, 1)) + 1e-6 * rng.standard_normal((300, 20))
    y = X[:, 0] + rng.standard_normal(300)
    fit = lmfast.ols(X, y, l1=1e-6)
    assert fit.sse == pytest.approx(np.sum(fit.residuals(X, y) ** 2))
    assert violation(fit, X, y) < 1e-3 * fit.l1 / 30


@pytest.mark.parametrize("model", ["logistic", "multinomial"])
def test_weights_over_twelve_orders_of_magnitude(rng, model):
    for _ in range(100):
        X, w = rng.standard_normal((24, 8)), 10 ** rng.uniform(-6, 6, 24)
        y = np.arange(24) % (2 if model == "logistic" else 3)
        fit = getattr(lmfast, model)(X, y, sample_weight=w, l1=0.3)
        gently = lmfast.path(
            X, y, model=model, sample_weight=w, penalties=np.geomspace(1e6, 0.3, 30)
        )
        assert objective(fit, X, y, 0.3, w) == pytest.approx(
            objective(gently.fits[-1], X, y, 0.3, w)
        )


def test_a_model_too_flat_to_solve_is_damped(rng):
    """About one draw in 400 leads the first steps to where nearly every row has saturated."""
    for _ in range(2000):
        X, w = rng.standard_normal((24, 8)), 10 ** rng.uniform(-6, 6, 24)
        assert lmfast.multinomial(X, np.arange(24) % 3, sample_weight=w, l1=0.3).converged


def test_ties_are_the_limit_of_a_vanishing_ridge(rng):
    for _ in range(200):
        X, y = 1.0 * (rng.random((12, 30)) < 0.3), np.arange(12) % 2
        fit = lmfast.ols(X, y, l1=0.2)
        assert_allclose(fit.coef, lmfast.ols(X, y, l1=0.2, l2=1e-7).coef, atol=1e-4)
        assert abs(fit.coef[fit.coef != 0]).min() > 1e-12


def test_softmax_zeros_where_the_penalty_is_tiny_beside_the_columns(rng):
    X, y = np.vander(rng.uniform(1, 100, 60), 7)[:, :-1], np.arange(60) % 3
    assert (np.median(lmfast.multinomial(X, y, l1=1e-4).coef, axis=0) == 0).all()


def test_residual_sum_of_a_nearly_perfect_fit(rng):
    X = rng.standard_normal((100, 3))
    y = X @ [1, 2, 3] + 1e-7 * rng.standard_normal(100)
    fit = lmfast.ols(X, y, l1=1e-6)
    assert fit.sse == pytest.approx(np.sum(fit.residuals(X, y) ** 2), rel=1e-6, abs=0)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("others", [3, 400])
def test_duplicate_columns_share_equally(rng, model, others):
    X, y = regression(model, rng, 100, 1)
    noise = 1e-3 * X.std() * rng.standard_normal((100, others))
    single = getattr(lmfast, model)(np.c_[X, noise], y, l1=X.std())
    triple = getattr(lmfast, model)(np.c_[X, -X, X, noise], y, l1=X.std())
    assert_allclose(triple.coef[..., :3], single.coef[..., :1] * [1, -1, 1] / 3, rtol=1e-6)
    assert (single.aliased, triple.aliased) == ([], [0, 1, 2])


def test_ridge_factors_split_dependent_columns_by_their_price(rng):
    x, z, y = rng.standard_normal((3, 50))
    for l2 in (1e-30, 1e-9, 1.0):
        fit = lmfast.ols(np.c_[x, x, z], y, l2=l2, penalty_factor=[1, 3, 1])
        binary = lmfast.logistic(np.c_[x, x, z], y > 0, l2=l2, penalty_factor=[1, 3, 1])
        assert_allclose([fit.coef[0], binary.coef[0]], [3 * fit.coef[1], 3 * binary.coef[1]])


def test_ridge_factors_against_exact_arithmetic(rng):
    X, y = regression("ols", rng, 50, 4)
    roots = np.array([1, 4, 0.5, 2])
    right = exact_ols(X / roots, y, l2=7) / np.r_[1, roots]
    assert_allclose(lmfast.ols(X, y, l2=7, penalty_factor=roots**2).params, right, rtol=1e-12)


def test_two_class_softmax_is_logistic(rng):
    X, y = regression("logistic", rng, 200, 6)
    fit, right = lmfast.multinomial(X, y, l1=9), lmfast.logistic(X, y, l1=9)
    assert_allclose(fit.coef, np.outer([-0.5, 0.5], right.coef), rtol=1e-6)
    assert_allclose(fit.predict_proba(X), right.predict_proba(X), atol=1e-8)


def test_softmax_scores_match_its_sparse_coefficients(rng):
    X, y = regression("multinomial", rng, 200, 6)
    fit = lmfast.multinomial(X, y, l1=5, standardize=True)
    assert (fit.coef == 0).any(axis=0).all()
    assert fit.intercept.sum() == pytest.approx(0, abs=1e-12)
    assert_allclose(fit.decision_function(X), X @ fit.coef.T + fit.intercept, atol=1e-12)


@pytest.mark.parametrize("model", ["logistic", "multinomial"])
@pytest.mark.parametrize("l1", [1, 1e-3, 1e-8])
def test_separated_data_have_a_lasso_estimate(rng, model, l1):
    X = rng.standard_normal((80, 4))
    y = np.digitize(X[:, 0], [0] if model == "logistic" else [-0.5, 0.5])
    fit = getattr(lmfast, model)(X, y, l1=l1)
    assert violation(fit, X, y) < 1e-6 * l1


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_an_unpenalised_column_can_still_separate(rng, penalty):
    X = pd.DataFrame(rng.standard_normal((60, 2)), columns=["a", "b"]).assign(
        flag=np.arange(60) < 5
    )
    X, y = X.astype(float), (np.arange(60) < 5) | (np.arange(60) % 2 == 0)
    options = {penalty: 1, "penalty_factor": {"flag": 0}}
    with pytest.raises(lmfast.SeparationError, match="column 'flag'"):
        lmfast.logistic(X, y, **options)
    assert not lmfast.logistic(X, y, on_separation="stop", **options).converged
    with pytest.raises(lmfast.SeparationError, match="column 'flag'"):
        lmfast.path(X, y, model="logistic", penalty_factor={"flag": 0})


@pytest.mark.parametrize("sentinel", [999, 1e9, 1e30])
def test_a_far_out_row_on_the_right_side_changes_nothing(rng, sentinel):
    X = rng.standard_normal((300, 3))
    y = X[:, 0] + rng.logistic(size=300) > 0
    fit = lmfast.logistic(np.r_[X, [[sentinel, 0, 0]]], np.r_[y, True], l1=2)
    assert_allclose(fit.params, lmfast.logistic(X, y, l1=2).params, atol=1e-7)


def test_offsets_trials_and_history(rng):
    X, offset, trials = (
        rng.standard_normal((50, 4)),
        rng.standard_normal(50),
        rng.integers(1, 9, 50),
    )
    events = rng.binomial(trials, 0.4)
    fit = lmfast.logistic(X, events, trials=trials, offset=offset, l1=2)
    rows, labels = np.tile(np.arange(50), 2), np.repeat([1, 0], 50)
    w = np.r_[events, trials - events]
    right = lmfast.logistic(X[rows], labels, sample_weight=w, offset=offset[rows], l1=2)
    assert_allclose(fit.params, right.params, atol=1e-8)
    assert right.loss_history[-1] == pytest.approx(2 * abs(right.coef).sum() - right.loglik)
    assert (np.diff(fit.loss_history) < 1e-12).all()


@pytest.mark.parametrize("model", ["logistic", "multinomial"])
def test_start_and_early_stopping(rng, model):
    X, y = regression(model, rng, 300, 5)
    fit_with = getattr(lmfast, model)
    fit = fit_with(X, y, l1=1)
    assert fit_with(X, y, l1=1, start=fit.params).n_iter < fit.n_iter
    assert_allclose(fit_with(X, y, l1=1, start=fit.params + 1e6).params, fit.params, rtol=1e-6)
    with pytest.warns(lmfast.ConvergenceWarning):
        assert fit_with(X, y, l1=1, max_iter=1).n_iter == 1


@pytest.mark.parametrize("model", MODELS)
def test_elastic_net_with_far_more_coefficients_than_rows(rng, model):
    X, y = regression(model, rng, 40, 3000)
    fit = getattr(lmfast, model)(X, y, l1=0.01, l2=30, standardize=True)
    assert np.count_nonzero(fit.coef) > 1500
    assert violation(fit, X, y, standardize=True) < 1e-7


def test_several_targets_are_separate_lassos(rng):
    X, Y = rng.standard_normal((50, 6)), rng.standard_normal((50, 2))
    assert_array_equal(lmfast.ols(X, Y, l1=4).params, [lmfast.ols(X, y, l1=4).params for y in Y.T])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(9000, 30), (100, 3000)])
def test_same_fit_for_any_threads_and_layout(rng, model, shape):
    X, y = regression(model, rng, *shape)
    X = X.astype(np.float32)
    fits = [
        getattr(lmfast, model)(values, y, l1=5, standardize=True, n_threads=count)
        for values, count in [(X, 1), (X, 3), (np.asfortranarray(X, float), 2)]
    ]
    assert_array_equal(fits[0].params, fits[1].params)
    assert_allclose(fits[0].coef * X.std(axis=0), fits[2].coef * X.std(axis=0), atol=1e-7)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("cols", [3, 500])
def test_values_that_are_not_finite_are_named(rng, model, cols):
    X, y = regression(model, rng, 40, cols)
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="X has NaN at row 7, column 2"):
        getattr(lmfast, model)(X, y, l1=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": -1}, "l1 must be finite and not negative"),
        ({"l1": 1, "penalty_factor": [1]}, "for each of 2 columns"),
        ({"l1": 1, "penalty_factor": [1, -1]}, "not negative"),
        ({"l1": 1, "penalty_factor": {"age": 0}}, "names \\['age'\\]"),
        ({"l1": 1, "cov": "classical"}, "penalty biases"),
        ({"l1": 1, "solver": "lbfgs"}, "cannot take l1"),
        ({"l1": 1, "firth": True}, "cannot be combined"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        lmfast.logistic([[1, 2], [2, 1], [3, 5], [4, 4]], [0, 1, 1, 0], **options)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.02])
@pytest.mark.parametrize("correlation", [0, 0.99])
def test_a_long_path_has_the_fits_that_each_penalty_has_alone(rng, l1_ratio, correlation):
    X = rng.standard_normal((600, 220)) + 10 * correlation * rng.standard_normal((600, 1))
    y = X @ rng.standard_normal(220) + 5 * rng.standard_normal(600)
    for fit in lmfast.path(X, y, l1_ratio=l1_ratio, penalties=61).fits[3::7]:
        alone = lmfast.ols(X, y, l1=fit.l1, l2=fit.l2)
        assert_allclose(fit.params, alone.params, atol=1e-9 * abs(alone.params).max())


def test_r2_of_a_float32_target_that_spans_few_steps(rng):
    X = rng.standard_normal((3000, 3))
    y = (1.7e9 + 100 * X[:, 0] + 100 * rng.standard_normal(3000)).astype("f4")
    assert lmfast.ols(X, y, l1=1).r2 == pytest.approx(lmfast.ols(X, y.astype(float), l1=1).r2)


def assert_optimal(X, y, fit, l1, l2):
    residuals = y - fit.intercept - X @ fit.coef
    slopes, scale = X.T @ residuals - l2 * fit.coef, np.linalg.norm(X, axis=0) * np.linalg.norm(y)
    gaps = np.where(fit.coef != 0, slopes - l1 * np.sign(fit.coef), np.maximum(abs(slopes) - l1, 0))
    assert abs(gaps / scale).max() < 1e-11
    assert fit.sse == pytest.approx(residuals @ residuals, rel=1e-9)


@pytest.mark.parametrize("shared", [0, 0.1, 0.6])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("count", [12, 100])
def test_an_elastic_net_path_is_optimal_however_its_columns_correlate(
    rng, shared, intercept, count
):
    """Descent in lanes serves nearly uncorrelated columns, and must hand over the others."""
    X = (rng.standard_normal((900, 70)) + shared * rng.standard_normal((900, 1))) * rng.uniform(
        1, 5, 70
    )
    y = X @ rng.standard_normal(70) + 10 * rng.standard_normal(900)
    found = lmfast.path(X, y, l1_ratio=0.5, penalties=count, fit_intercept=intercept)
    for strength, fit in zip(found.penalties, found.fits, strict=True):
        assert_optimal(X, y, fit, strength / 2, strength / 2)
        assert fit.rank == intercept + np.count_nonzero(fit.coef)


@pytest.mark.parametrize("targets", [9, 40])
@pytest.mark.parametrize("options", [{}, {"l2": 30, "fit_intercept": False}, {"standardize": True}])
@pytest.mark.parametrize("noise", [1, 1e-7])
def test_many_targets_equal_one_at_a_time(rng, targets, options, noise):
    X, w = rng.standard_normal((400, 25)) * rng.uniform(0.1, 9, 25), rng.uniform(0.5, 2, 400)
    Y = X @ rng.standard_normal((25, targets)) + noise * rng.standard_normal((400, targets))
    Y = (Y + 5) * 10 ** rng.uniform(-2, 4, targets)
    fit = partial(lmfast.ols, X, l1=40 * noise, sample_weight=w, **options)
    together = fit(Y)
    for t, alone in enumerate(map(fit, Y.T)):
        assert_allclose(together.params[t], alone.params, atol=1e-10 * abs(alone.params).max())
        assert ((together.coef[t] == 0) == (alone.coef == 0)).all()
        assert together.r2[t] == pytest.approx(alone.r2, rel=1e-7)
        # A lasso's sse moves in proportion to its coefficients, so each fit is held to its own.
        errors = X.astype(np.longdouble) @ together.coef[t] + together.intercept[t] - Y[:, t]
        assert_allclose(together.sse[t], float(w @ errors**2), rtol=1e-7)


def test_a_path_keeps_its_digits_where_the_ridge_dominates(rng):
    X = rng.standard_normal((300, 30))
    y = 1e12 * (X @ rng.standard_normal(30) + rng.standard_normal(300))
    for fit in lmfast.path(X, y, l1_ratio=0.5).fits[1::9]:
        alone = lmfast.ols(X, y, l1=fit.l1, l2=fit.l2).coef
        assert_allclose(fit.coef, alone, atol=1e-9 * abs(alone).max())


@pytest.mark.parametrize("l1", [1e-3, 1, 20])
@pytest.mark.parametrize("others", [0, 20, 400])
@pytest.mark.parametrize("targets", [1, 9])
def test_two_close_timestamps_are_not_duplicates(rng, l1, others, targets):
    start, gap = 1.7e9 + rng.uniform(0, 1e8, 300), rng.standard_normal(300)
    X = np.c_[start, start + gap, 1e-6 * rng.standard_normal((300, others))]
    y = start + 10 * gap + rng.standard_normal(300)
    fit = lmfast.ols(X, np.tile(y, (targets, 1)).T, l1=l1)
    # With opposite signs, the penalty is on twice the coefficient of the difference.
    basis = np.c_[np.ones(300), (start - start.mean()) / 1e7]
    rest = np.c_[X[:, 1] - start, y - start]
    rest -= basis @ np.linalg.lstsq(basis, rest)[0]
    right = (rest[:, 0] @ rest[:, 1] - 2 * l1) / (rest[:, 0] @ rest[:, 0])
    assert_allclose(fit.coef[:, 1], right, rtol=1e-6)
    assert fit.aliased == []
