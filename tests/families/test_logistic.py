import lmfast
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin, messy, numpy_logistic, standardized_error, with_ones
from scipy.special import expit

SOLVERS = ["auto", "newton", "lbfgs"]
CLOSE = 3e-8


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("rows", "cols"), [(100, 2), (1500, 9), (30_000, 19), (20_000, 130)])
@pytest.mark.parametrize("l2", [0, 3])
@pytest.mark.parametrize("correlated", [True, False])
def test_solvers_reach_the_optimum(rng, solver, rows, cols, l2, correlated):
    X, scores = messy(rng, rows, cols)
    if not correlated:
        X = rng.standard_normal((rows, cols))
        scores = X[:, 0] + X[:, 1]
    y = coin(rng, scores)
    fit = lmfast.logistic(X, y, l2=l2, solver=solver)
    assert fit.converged
    assert standardized_error(fit.params, numpy_logistic(X, y, l2=l2), X) < CLOSE
    z = fit.decision_function(X)
    loss = np.sum(np.logaddexp(0, z) - y * z)
    assert fit.deviance == pytest.approx(2 * loss, rel=1e-9)
    assert fit.loss_history[-1] == pytest.approx(loss + l2 / 2 * fit.coef @ fit.coef, rel=1e-12)
    assert (np.diff(fit.loss_history) <= 1e-12 * loss).all()


@pytest.mark.parametrize(
    "kind", ["sorted", "rare events", "rare levels", "heavy tails", "clustered"]
)
def test_rows_that_defeat_a_sample(rng, kind):
    X, scores = messy(rng, 60_000, 10)
    if kind == "rare levels":
        X[:, :3] = 0
        for j in range(3):
            X[5000 * j : 5000 * j + 12, j] = 10.0 ** (6 * j - 6)
    if kind == "heavy tails":
        X[:, 0] = rng.standard_t(2, len(X))
        scores += X[:, 0]
    y = coin(rng, scores - 8 * (kind == "rare events"))
    if kind == "clustered":
        y[:50_000] = 0
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    assert standardized_error(lmfast.logistic(X, y).params, numpy_logistic(X, y), X) < 10 * CLOSE


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1e-25, 1e-6, 1e6, 1e25])
@pytest.mark.parametrize(("rows", "flagged"), [(300, 12), (40_000, 12), (40_000, 2000)])
def test_units_of_a_column_that_is_mostly_zero(rng, solver, unit, rows, flagged):
    X = np.c_[rng.standard_normal(rows), np.arange(rows) >= rows - flagged]
    y = coin(rng, X.sum(axis=1))
    fit = lmfast.logistic(X * [1, unit], y, solver=solver)
    assert standardized_error(fit.params * [1, 1, unit], numpy_logistic(X, y), X) < CLOSE


@pytest.mark.parametrize("rows", [300, 30_000])
def test_weights_and_offset(rng, rows):
    X, scores = messy(rng, rows, 4)
    offset, w = rng.normal(3, 1, rows), rng.exponential(size=rows)
    y = coin(rng, scores + offset - 3)
    fit = lmfast.logistic(X, y, sample_weight=w, offset=offset)
    assert standardized_error(fit.params, numpy_logistic(X, y, w, offset=offset), X) < CLOSE
    right = expit(with_ones(X) @ fit.params + offset)
    assert_allclose(fit.predict_proba(X, offset=offset)[:, 1], right, rtol=1e-12)
    with pytest.raises(ValueError, match="fitted with an offset"):
        fit.predict(X)
    null = lmfast.logistic(np.empty((rows, 0)), y, sample_weight=w, offset=offset)
    assert fit.null_deviance == pytest.approx(null.deviance, rel=1e-12)


def test_trials_equal_one_row_for_each(rng):
    X, trials = rng.standard_normal((40, 2)), rng.integers(0, 6, 40)
    successes = rng.binomial(trials, expit(X[:, 0]))
    long_y = np.concatenate([np.arange(n) < k for k, n in zip(successes, trials, strict=True)])
    grouped, long = (
        lmfast.logistic(X, successes, trials=trials),
        lmfast.logistic(X.repeat(trials, 0), long_y),
    )
    assert_allclose(grouped.params, long.params, atol=CLOSE)
    assert grouped.n_obs == np.count_nonzero(trials)
    assert grouped.null_deviance - grouped.deviance == pytest.approx(
        long.null_deviance - long.deviance
    )


def test_without_an_intercept(rng):
    X, scores = messy(rng, 500, 3)
    y = coin(rng, scores)
    fit = lmfast.logistic(with_ones(X), y, fit_intercept=False)
    assert standardized_error(fit.coef, numpy_logistic(X, y), X) < CLOSE
    assert (fit.intercept, fit.null_deviance) == (0, pytest.approx(1000 * np.log(2)))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rows", [200, 20_000])
def test_collinear_columns_get_the_least_norm(rng, solver, rows):
    a, b = rng.standard_normal((2, rows))
    y = coin(rng, a - b)
    X = np.c_[a, np.full(rows, 7), b, 2 * a]
    fit = lmfast.logistic(X, y, solver=solver)
    intercept, slope_a, slope_b = numpy_logistic(np.c_[a, b], y)
    assert_allclose(fit.params, [intercept, slope_a / 5, 0, slope_b, 2 * slope_a / 5], atol=CLOSE)
    assert (fit.rank, fit.aliased) == (3, [0, 1, 3])
    again = lmfast.logistic(X, y, solver=solver, start=fit.params + np.array([-7, 2, 1, 0, -1]))
    assert_allclose(again.params, fit.params, atol=CLOSE)
    assert again.loss_history[0] == pytest.approx(fit.loss_history[-1])


def test_textbook_duplicated_feature():
    on, y, counts = [1, 0, 1, 0], [1, 1, 0, 0], [6, 4, 2, 8]
    fit = lmfast.logistic(np.c_[on, on], y, sample_weight=counts)
    assert fit.predict_proba([[1, 1]])[0, 1] == pytest.approx(0.75)
    assert fit.coef[0] == pytest.approx(fit.coef[1], rel=1e-14)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("l2", [0, 1e-12])
def test_raw_powers_of_a_year(rng, solver, l2):
    year = rng.integers(1990, 2025, 5000).astype(float)
    u = (year - 2007) / 10
    y = coin(rng, u - u**2 + u**3 / 3)
    raw, tame = (np.vander(v, 5)[:, :-1] for v in (year, u))
    fit = lmfast.logistic(raw, y, solver=solver, l2=l2)
    assert (fit.rank, fit.converged) == (5, True)
    if l2 == 0:
        assert_allclose(
            fit.decision_function(raw), with_ones(tame) @ numpy_logistic(tame, y), atol=1e-4
        )
    else:
        assert fit.loss_history[-1] > lmfast.logistic(raw, y).loss_history[-1]
        assert fit.deviance < lmfast.logistic(raw, y, l2=1e-6).deviance


@pytest.mark.parametrize("solver", SOLVERS)
def test_more_columns_than_rows(rng, solver):
    X, scores = messy(rng, 50, 300)
    y = coin(rng, scores)
    fit = lmfast.logistic(X, y, l2=2, solver=solver)
    assert standardized_error(fit.params, numpy_logistic(X, y, l2=2), X) < 10 * CLOSE
    warm = lmfast.logistic(X, y, l2=2, solver=solver, start=fit.params)
    assert warm.loss_history[0] == pytest.approx(fit.loss_history[-1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("distance", [0, 1, 1e3, 1e300])
def test_any_start_leads_to_the_optimum(rng, solver, distance):
    X, scores = messy(rng, 400, 3)
    y = coin(rng, scores)
    right = numpy_logistic(X, y)
    fit = lmfast.logistic(X, y, solver=solver, start=right + distance)
    assert standardized_error(fit.params, right, X) < CLOSE
    assert distance > 0 or fit.n_iter == 1


def test_rare_level_that_sends_newton_far_past_the_optimum():
    x, y, counts = [0, 0, 1, 1], [0, 1, 0, 1], [1e9, 1e3, 1, 9]
    fit = lmfast.logistic(x, y, sample_weight=counts)
    assert_allclose(fit.params, [np.log(1e-6), np.log(9e6)], rtol=1e-8)


def test_textbook_gradient_step():
    with pytest.warns(lmfast.ConvergenceWarning):
        fit = lmfast.logistic(
            [0, 1, 2, 3], [0, 0, 1, 1], solver="gd", learning_rate=0.1, max_iter=1
        )
    assert_allclose(fit.params, [0, 0.2], atol=1e-15)
    assert_allclose(fit.loss_history, [2.7726, 2.4418], atol=5e-5)
    assert (fit.converged, fit.n_iter, fit.solver) == (False, 1, "gd")


def test_gradient_descent_is_the_plain_loop(rng):
    X, w = rng.normal(1, 3, (100, 2)), rng.exponential(5, 100)
    y, Z, beta = coin(rng, X[:, 0]), with_ones(X), np.zeros(3)
    for _ in range(20):
        beta -= 1e-4 * (Z.T @ (w * (expit(Z @ beta) - y)) + 2 * beta * [0, 1, 1])
    with pytest.warns(lmfast.ConvergenceWarning):
        fit = lmfast.logistic(
            X, y, sample_weight=w, l2=2, solver="gd", learning_rate=1e-4, max_iter=20
        )
    assert_allclose(fit.params, beta, rtol=1e-12)


def test_gradient_descent_converges_only_when_it_has(rng):
    X = rng.standard_normal((200, 2))
    y = coin(rng, X[:, 0])
    assert_allclose(lmfast.logistic(X, y, solver="gd").params, numpy_logistic(X, y), atol=1e-7)
    with pytest.warns(lmfast.ConvergenceWarning):
        assert not lmfast.logistic(X + 1e9, y, solver="gd").converged


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("max_iter", [0, 2])
def test_max_iter_is_early_stopping(rng, solver, max_iter):
    X, scores = messy(rng, 20_000, 3)
    with pytest.warns(lmfast.ConvergenceWarning):
        fit = lmfast.logistic(X, coin(rng, scores), solver=solver, max_iter=max_iter)
    assert (fit.converged, fit.n_iter) == (False, max_iter)
    assert fit.loss_history[0] == pytest.approx(fit.null_deviance / 2)


def test_predictions_are_exact_in_the_tails():
    fit = lmfast.logistic([0, 0, 0, 1, 1, 1], list("aababb"))
    x = np.array([-1e300, -2000, -100, 0, 1, 100, 2000, 1e300])
    z = fit.decision_function(x)
    assert_allclose(fit.predict_log_proba(x), -np.logaddexp(0, np.c_[z, -z]), rtol=1e-15)
    assert_allclose(fit.predict_proba(x), expit(np.c_[-z, z]), rtol=1e-15)
    assert_array_equal(fit.predict(x), list("aaaabbbb"))


@pytest.mark.parametrize("unit", [1, 1e6, 1e9, 1e15])
@pytest.mark.parametrize("l2", [1e-3, 1])
def test_ridge_on_dependent_columns_in_large_units(rng, unit, l2):
    a, b = rng.standard_normal((2, 300))
    y = coin(rng, a - b)
    intercept, slope_a, slope_b = numpy_logistic(np.c_[5 * unit * a, b], y, l2=l2)
    fit = lmfast.logistic(np.c_[3 * unit * a, b, 4 * unit * a], y, l2=l2)
    assert_allclose(fit.params, [intercept, 0.6 * slope_a, slope_b, 0.8 * slope_a], rtol=1e-7)


@pytest.mark.parametrize("l2", [1e-6, 1e-10])
def test_level_that_only_a_tiny_ridge_holds(rng, l2):
    X = np.c_[rng.standard_normal(200), np.arange(200) == 0]
    y = coin(rng, X[:, 0])
    assert (
        standardized_error(lmfast.logistic(X, y, l2=l2).params, numpy_logistic(X, y, l2=l2), X)
        < 1e-7
    )


@pytest.mark.parametrize("twins", [1, 9])
def test_nearly_equal_columns_give_the_fit_of_their_differences(rng, twins):
    """The twins differ by multiples of 2⁻²⁶, so both designs are exact and span the same space."""
    plain = rng.integers(-64, 64, (3000, 10 + twins)) / 32
    y = rng.random(3000) < expit(plain.sum(axis=1) / 4)
    mix = np.eye(10 + twins)
    mix[0, 10:], mix[10:] = 1, mix[10:] * 2.0**-21
    expected, fit = lmfast.logistic(plain, y), lmfast.logistic(plain @ mix, y)
    assert_allclose(mix @ fit.coef, expected.coef, atol=1e-7)
    assert_allclose(fit.pvalues[2:], expected.pvalues[2:], rtol=1e-5)
    assert lmfast.logistic(plain @ mix, y, start=fit.params).n_iter <= 2


def test_a_timestamp_does_not_blind_the_default_ridge_grid(rng):
    X = np.c_[rng.standard_normal((300, 2)), 1.7e9 + rng.uniform(0, 3e7, 300)]
    y = X[:, 0] + X[:, 1] + rng.logistic(size=300) > 0
    assert lmfast.path(X, y, model="logistic", l1_ratio=0, cv=3).best.coef[:2].min() > 0.5
