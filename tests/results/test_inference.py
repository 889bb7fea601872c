"""Tests, intervals and influence; and what a fit refuses to say."""

import lmfast
import numpy as np
import pandas as pd
import pytest
from lmfast import InferenceError
from numpy.testing import assert_allclose
from oracles import coin, draw_classes, with_ones
from scipy import stats
from scipy.special import expit


@pytest.fixture
def data(rng):
    X = rng.standard_normal((60, 3))
    return X, 1 + X @ [0.5, 0, -0.2] + rng.standard_normal(60)


def simulate(kind, rng):
    """A fit, and the parameters behind its data."""
    truth = np.array([0.3, 0.8, -0.5])
    rows = {"classical": 8, "weighted": 8, "HC3": 150, "firth": 120}.get(kind, 480)
    X, noise, groups = (
        rng.standard_normal((rows, 2)),
        rng.standard_normal(rows),
        np.arange(rows) % 60,
    )
    if kind == "cluster":
        X, noise = X + rng.standard_normal((60, 2))[groups], noise + rng.standard_normal(60)[groups]
    mean = with_ones(X) @ truth
    if kind == "classical":
        return lmfast.ols(X, mean + noise), truth
    if kind == "weighted":
        w = rng.uniform(0.01, 5, rows)
        return lmfast.ols(X, mean + noise / np.sqrt(w), sample_weight=w), truth
    if kind == "HC3":
        return lmfast.ols(X, mean + noise * X[:, 0], cov="HC3"), truth
    if kind == "cluster":
        return lmfast.ols(X, mean + noise, cluster=groups), truth
    if kind == "multinomial":
        y = draw_classes(rng, np.outer(mean, [0, 1, -1]))
        return lmfast.multinomial(X, y), np.array([truth, -truth])
    return lmfast.logistic(X, coin(rng, mean), firth=kind == "firth"), truth


@pytest.mark.parametrize(
    "kind", ["classical", "weighted", "HC3", "cluster", "logistic", "firth", "multinomial"]
)
def test_intervals_cover(rng, kind):
    covered = []
    for _ in range(3000):
        fit, truth = simulate(kind, rng)
        lower, upper = np.moveaxis(fit.conf_int(), -1, 0)
        covered.append((lower < truth) & (truth < upper))
    # Sampling alone moves a share by 0.004.
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.017)


def test_prediction_intervals_cover(rng):
    covered = []
    for _ in range(3000):
        x = rng.standard_normal(8)
        y = x + rng.standard_normal(8)
        lower, upper = lmfast.ols(x[1:], y[1:]).predict_interval(x[:1], "prediction", 0.9)[0]
        covered.append(lower < y[0] < upper)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.017)


def test_wald_is_the_f_test_of_nested_models(data):
    X, y = data
    fit, small = lmfast.ols(X, y), lmfast.ols(X[:, 0], y)
    f = (small.sse - fit.sse) / 2 / fit.sigma**2
    for R in (["x1", "x2"], np.eye(4)[2:], [[0, 0, 1, 1], [0, 0, 1e9, -1e9]]):
        assert_allclose(fit.wald_test(R), [f, stats.f.sf(f, 2, 56), 2, 56])
    assert fit.wald_test([0, 1, 0, 0], fit.coef[0]).pvalue == 1


@pytest.mark.parametrize("options", [{}, {"cov": "HC2"}, {"cluster": np.arange(60) % 9}])
@pytest.mark.parametrize("intercept", [True, False])
def test_f_statistic_uses_the_errors_of_the_fit(data, options, intercept):
    fit = lmfast.ols(*data, fit_intercept=intercept, **options)
    block = fit.covariance[-3:, -3:]
    f = fit.coef @ np.linalg.solve(block, fit.coef) / 3
    df = 8 if "cluster" in options else 57 - intercept
    assert_allclose([fit.f_statistic, fit.f_pvalue], [f, stats.f.sf(f, 3, df)])
    assert_allclose(fit.wald_test(fit.names), [f, fit.f_pvalue, 3, df])
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), df))


def test_wald_names_a_column_in_every_class(data):
    X, y = data
    fit = lmfast.multinomial(X, np.digitize(y, [0.5, 1.5]))
    estimates = fit.params[:, 1]
    statistic = estimates @ np.linalg.solve(fit.covariance[1::4, 1::4], estimates)
    test = fit.wald_test("x0")
    assert_allclose(test[:3], [statistic, stats.chi2.sf(statistic, 2), 2])
    assert test.df_denominator is None


def test_differences_are_identified_in_a_dummy_trap(rng):
    groups, y = np.arange(30) % 3, rng.standard_normal(30)
    X = np.eye(3)[groups]
    fit, coded = lmfast.ols(X, y), lmfast.ols(X[:, 1:], y)
    assert np.isnan(fit.stderr).all()
    assert fit.wald_test([0, -1, 1, 0]).pvalue == pytest.approx(coded.pvalues[1])
    assert_allclose(fit.predict_interval(X), coded.predict_interval(X[:, 1:]))
    assert np.isnan(fit.predict_interval([[1, 1, 0], [0, 0, 0]])).all()
    assert_allclose(fit.influence(X, y), coded.influence(X[:, 1:], y))
    with pytest.raises(ValueError, match="cannot tell apart"):
        fit.wald_test("x0")


def test_influence_is_leaving_each_row_out(data, rng):
    X, y = data
    X[:, 0], w = 1.75e9 + np.round(1000 * X[:, 0]), rng.uniform(1, 9, 60)
    fit = lmfast.ols(X, y, sample_weight=w)
    found = fit.influence(X, y, sample_weight=w)
    for i in range(60):
        rest = lmfast.ols(X, y, sample_weight=w * (np.arange(60) != i))
        gap, residual = rest.residuals(X, y)[i], fit.residuals(X, y)[i]
        moved = w @ (fit.predict(X) - rest.predict(X)) ** 2
        kept = residual / gap
        scaled = residual * np.sqrt(w[i] / kept)
        right = [1 - kept, scaled / fit.sigma, scaled / rest.sigma, moved / 4 / fit.sigma**2]
        assert_allclose([column[i] for column in found], right, rtol=1e-5)


@pytest.mark.parametrize(("x4", "y4"), [(4, 999999999), (9999999, 4), (1e11, 4)])
def test_influence_of_a_sentinel(x4, y4):
    x, y = np.array([0, 1, 2, 3, x4, 5, 6, 7, 8, 9.0]), np.array([1, 3, 2, 5, y4, 7, 6, 9, 8, 10.0])
    fit, others = lmfast.ols(x, y), lmfast.ols(np.delete(x, 4), np.delete(y, 4))
    gap = y4 - others.predict([x4])[0]
    odds = 1 / 9 + (x4 - 41 / 9) ** 2 / (9 * np.delete(x, 4).var())
    found = fit.influence(x, y)
    assert found.studentized[4] == pytest.approx(gap / others.sigma / np.sqrt(1 + odds))
    assert found.cooks_distance[4] == pytest.approx(gap**2 * odds / (1 + odds) / 2 / fit.sigma**2)


def test_wald_takes_numbers_that_name_columns(data):
    fit = lmfast.ols(pd.DataFrame(data[0], columns=[2019, 2020, 2021]), data[1])
    assert fit.wald_test([2020, 2021]) == fit.wald_test(np.eye(4)[2:])


def test_influence_of_rows_without_a_residual(data):
    X, y = data
    X, w = np.c_[X, np.arange(60) == 7], np.arange(60) != 9
    found = lmfast.ols(X, y, sample_weight=w).influence(X, y, sample_weight=w)
    assert_allclose([*found.leverage[[7, 9]], found.leverage.sum()], [1, 0, 5])
    assert list(np.flatnonzero(np.isnan(found.cooks_distance))) == [7, 9]


def test_two_by_two_table():
    fit = lmfast.logistic([0, 1], [10, 30], trials=[40, 50])
    error = np.sqrt(1 / 10 + 1 / 30 + 1 / 30 + 1 / 20)
    reach = stats.norm.ppf(0.95) * np.array([0, -1, 1])
    assert_allclose(fit.odds_ratios(0.9)[1], 4.5 * np.exp(reach * error))
    bounds = expit(np.log(1 / 3) + reach[1:] * np.sqrt(1 / 10 + 1 / 30))
    assert_allclose(fit.predict_interval([0], level=0.9), [bounds])
    assert fit.loglik == pytest.approx(stats.binom.logpmf([10, 30], [40, 50], [0.25, 0.6]).sum())
    assert fit.df_resid == 0


def test_likelihood_with_many_trials_and_weights():
    events, trials, w = np.array([900, 4000, 7000]), np.array([5000, 9000, 9000]), [1, 2, 3]
    fit = lmfast.logistic([0, 1, 2], events, trials=trials, sample_weight=w)
    right = w @ stats.binom.logpmf(events, trials, fit.predict_proba([0, 1, 2])[:, 1])
    assert fit.loglik == pytest.approx(right, rel=1e-10)


@pytest.mark.parametrize("model", ["ols", "logistic", "multinomial"])
@pytest.mark.parametrize("cov", ["auto", "classical"])
def test_a_penalised_fit_refuses_tests(data, model, cov):
    fit = getattr(lmfast, model)(data[0], data[1] > 1, l2=1, cov=cov)
    for name in ["pvalues", "tvalues", "aic", "bic", "df_resid"]:
        with pytest.raises(InferenceError, match="penalty biases"):
            getattr(fit, name)
    with pytest.raises(InferenceError, match="penalty biases"):
        fit.wald_test("x0")
    assert hasattr(fit, "stderr") == (cov == "classical")
    assert "pvalue" not in fit.summary().to_dict()


@pytest.mark.filterwarnings("ignore::lmfast.ConvergenceWarning")
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda X, y: lmfast.ols(X, y, cov=None), "cov=None"),
        (lambda X, y: lmfast.ols(X[:4], y[:4]), "no residual degrees of freedom"),
        (lambda X, y: lmfast.ols(np.tile(X, 50), y), "more columns than rows"),
        (lambda X, y: lmfast.logistic(X, y > 1, max_iter=1), "stopped early"),
        (lambda X, y: lmfast.logistic(X, X[:, 0] > 0, on_separation="stop"), "separated"),
        (lambda X, y: lmfast.lda(X, y > 1).to_logistic(), "converted"),
    ],
)
def test_missing_errors_are_explained(data, make, reason):
    fit = make(*data)
    with pytest.raises(InferenceError, match=reason):
        fit.conf_int()
    assert reason in " ".join(fit.summary().split())


def test_robust_variance_that_vanishes_by_construction_is_nan(rng):
    groups = np.arange(40) % 4
    fit = lmfast.ols(np.eye(4)[groups][:, 1:], rng.standard_normal(40), cluster=groups)
    assert np.isnan([*fit.stderr, fit.f_statistic]).all()
    assert "rests on a single cluster" in " ".join(fit.summary().split())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: lmfast.ols(X, y, cluster=np.zeros(60)), "single cluster"),
        (lambda X, y: lmfast.ols(X, y, cluster=y > 1, sample_weight=y > 1), "single cluster"),
        (lambda X, y: lmfast.ols(X, y, cluster=[1, 2]), "cluster has 2 rows"),
        (lambda X, y: lmfast.ols(X, y, cluster=np.c_[X, X, X]), "one or two columns"),
        (
            lambda X, y: lmfast.ols(X, y, cluster=np.r_[1, np.nan, y[2:]]),
            "cluster has nan at row 1",
        ),
        (lambda X, y: lmfast.ols(X, y, cluster=["a", "b", None] * 20), "None at row 2"),
        (lambda X, y: lmfast.ols(X, y, cluster=pd.Categorical(["a", None] * 30)), "at row 1"),
        (lambda X, y: lmfast.ols(X, pd.Series(y), cluster=pd.Series(y)[::-1]), "index of cluster"),
        (lambda X, y: lmfast.ols(X, y, cluster=y, cov="HC3"), "with cluster, cov must be"),
        (lambda X, y: lmfast.ols(X, y, cluster=y, cov=None), "with cluster, cov must be"),
        (lambda X, y: lmfast.ols(X, y, l2=1, cov="HC1"), "penalty biases"),
        (lambda X, y: lmfast.ols(X[:4], y[:4], cov="HC0"), "residual degrees of freedom"),
        (lambda X, y: lmfast.ols(np.c_[X, y == y[7]], y, cov="HC3"), "row 7 has leverage 1"),
        (lambda X, y: lmfast.ols(np.tile(X, 4000), y, cov="HC0"), "limited to 10,000"),
        (lambda X, y: lmfast.ols(X, y, cluster=y > 1).wald_test(["x0", "x1"]), "G − 1"),
        (lambda X, y: lmfast.ols(X, y).wald_test(["x0", "x0"]), "depend on each other"),
        (lambda X, y: lmfast.ols(X, y).wald_test([1, 0, 0]), "each of the 4 parameters"),
        (lambda X, y: lmfast.ols(X, y).wald_test("age"), "R names"),
        (lambda X, y: lmfast.ols(X, y).wald_test("x0", [1, 2]), "value must be"),
        (lambda X, y: lmfast.ols(X, y).conf_int(95), "level must lie between"),
        (lambda X, y: lmfast.ols(X, y).predict_interval(X, "both"), "kind must be"),
        (lambda X, y: lmfast.ols(X, y).influence(99 * X, y), "needs all the rows"),
        (lambda X, y: lmfast.ols(X, y).influence(X[1:], y[1:]), "needs all the rows"),
        (lambda X, y: lmfast.ols(X, y, cluster=[("a", 1), ("b", np.nan)] * 30), "at row 1"),
        (
            lambda X, y: lmfast.ols(pd.DataFrame(X), y, fit_intercept=False).wald_test([0, 1, 2]),
            "could be column names",
        ),
        (lambda X, y: lmfast.ols(X, y, sample_weight=y**2).influence(X, y), "fitted with weights"),
    ],
)
def test_refusals(data, call, message):
    with pytest.raises(ValueError, match=message):
        call(*data)
