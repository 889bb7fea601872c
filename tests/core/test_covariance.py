"""Every kind of covariance, against NumPy and mpmath, and what must leave it unchanged."""

import pickle

import lmfast
import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin, numpy_sandwich, regression, with_ones
from scipy import stats
from scipy.special import expit

MODELS = ["ols", "logistic", "multinomial"]
KINDS = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]


def problem(model, rng, rows=300, cols=4):
    return regression(model, rng, rows, cols)


def fit_with(model, kind, X, y, cluster=None, **options):
    if kind == "cluster":
        options["cluster"] = np.arange(len(y)) % 23 if cluster is None else cluster
    return getattr(lmfast, model)(X, y, cov="auto" if kind == "cluster" else kind, **options)


def reference(fit, X, y, w, cov, cluster=None):
    Z = with_ones(X) if fit.fit_intercept else X
    if linear := isinstance(fit, lmfast.LinearFit):
        derivatives, curvatures = (fit.predict(X) - y)[:, None], np.ones((len(y), 1, 1))
    else:
        p = fit.predict_proba(X)[:, 1:]
        derivatives = p - (y[:, None] == fit.classes[1:])
        curvatures = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
    return numpy_sandwich(
        Z, w[:, None] * derivatives, w[:, None, None] * curvatures, cov, cluster, linear
    )


def assert_same_covariance(fit, right, tolerance=1e-9):
    errors = np.sqrt(np.diag(right))
    assert_allclose(fit.stderr.ravel(), errors, rtol=tolerance)
    units = np.outer(errors, errors)
    assert_allclose(fit.covariance / units, right / units, atol=tolerance)
    assert_array_equal(fit.covariance, fit.covariance.T)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("rows", "cols", "weighted", "intercept"),
    [(97, 1, False, True), (300, 4, True, False), (6001, 13, True, True)],
)
def test_against_numpy(rng, model, kind, rows, cols, weighted, intercept):
    X, y = problem(model, rng, rows, cols)
    w = rng.uniform(1, 900, rows) if weighted else np.ones(rows)
    cluster = rng.integers(0, 30, rows) if kind == "cluster" else None
    options = {"sample_weight": w if weighted else None, "fit_intercept": intercept}
    fit = fit_with(model, kind, X, y, cluster, **options)
    cov = {"ols": "HC1"}.get(model, "HC0") if kind == "cluster" else kind
    assert fit.cov_type == kind
    assert_same_covariance(fit, reference(fit, X, y, w, cov, cluster))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("cov", ["HC0", "HC1"])
@pytest.mark.parametrize("layout", ["sorted", "shuffled", "ill-conditioned"])
def test_very_many_clusters(rng, model, cov, layout):
    X, y = problem(model, rng, 60_000, 19)
    cluster = np.arange(len(y)) // 2
    if layout != "sorted":
        X, cluster = np.asfortranarray(X), rng.permutation(cluster)
    given = X.copy(order="K")
    if layout == "ill-conditioned":
        given[:, 1] += 1e4 * X[:, 1].std() / X[:, 0].std() * X[:, 0]
    fit = getattr(lmfast, model)(given, y, cov=cov, cluster=cluster)
    plain = getattr(lmfast, model)(X, y, cov=None)
    right = np.sqrt(np.diag(reference(plain, X, y, np.ones(len(y)), cov, cluster)))
    assert fit.n_clusters == 30_000
    assert_allclose(fit.stderr[..., 2:], right.reshape(fit.params.shape)[..., 2:], rtol=1e-7)


@pytest.mark.parametrize("rows", [60, 9000])
@pytest.mark.parametrize("gap", [1e-2, 3e-4, 2e-5, 1e-6])
@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_nearly_dependent_columns_keep_nine_digits(rng, rows, gap, cov):
    a, b, noise = rng.standard_normal((3, rows))
    X = np.c_[a, a + gap * b]
    fit = lmfast.ols(X, a + noise, cov=cov)
    # The difference of the columns is exact and well conditioned, and has the same coefficient.
    difference = np.c_[a, (X[:, 1] - a) / gap]
    right = reference(lmfast.ols(difference, a + noise), difference, a + noise, np.ones(rows), cov)
    assert fit.stderr[2] == pytest.approx(right[2, 2] ** 0.5 / gap, rel=1e-9)


@pytest.mark.parametrize("outlier", [1e3, 1e7, 1e9])
@pytest.mark.parametrize("cluster", [None, np.arange(6)])
def test_an_outlier_does_not_drown_the_errors_of_other_groups(outlier, cluster):
    fit = lmfast.ols([0, 0, 0, 1, 1, 1], [1, 2, 4, 1, 2, outlier], cov="HC1", cluster=cluster)
    assert fit.stderr[0] == pytest.approx(np.sqrt(7) / 3, rel=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_hessian_that_rests_on_a_narrow_band_of_rows(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.uniform(0, 1e7, 400), 9e6 + rng.uniform(-3, 3, 100)]
    fit = lmfast.logistic(x, coin(rng, x - 9e6))
    hessian = mpmath.zeros(2)
    for value, score in zip(x, fit.decision_function(x), strict=True):
        z = mpmath.matrix([1, value])
        hessian += z * z.T * expit(score) * expit(-score)
    assert_allclose(fit.stderr, [float((hessian**-1)[j, j] ** 0.5) for j in (0, 1)], rtol=1e-7)


@given(
    model=st.sampled_from(MODELS),
    kind=st.sampled_from(KINDS),
    exponents=st.lists(st.integers(-150, 150), min_size=3, max_size=3),
    shift=st.sampled_from([0, 1.75e9]),
)
def test_units_and_origin_do_not_matter(model, kind, exponents, shift):
    X, y = problem(model, np.random.default_rng(1))
    X[:, 3] = np.round(X[:, 3] / X[:, 3].std() * 64)
    units = np.r_[10.0 ** np.array(exponents), 1]
    moved = X * units + [0, 0, 0, shift]
    fit, other = fit_with(model, kind, X, y), fit_with(model, kind, moved, y)
    assert_allclose(other.stderr[..., 1:] * units, fit.stderr[..., 1:], rtol=1e-7)
    slopes = fit.names[1:]
    assert other.wald_test(slopes).statistic == pytest.approx(fit.wald_test(slopes).statistic)
    if model != "multinomial":
        assert_allclose(other.predict_interval(moved), fit.predict_interval(X), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("factor", [1e-200, 3.0, 1e200])
def test_size_of_weights_and_response(rng, kind, factor):
    X, y = problem("ols", rng)
    w = rng.uniform(0.1, 1, len(y))
    fit = fit_with("ols", kind, X, y, sample_weight=w)
    heavy = fit_with("ols", kind, X, y, sample_weight=factor * w)
    large = fit_with("ols", kind, X, factor * y, sample_weight=w)
    assert_allclose([heavy.stderr, large.stderr / factor], [fit.stderr] * 2, rtol=1e-11)
    assert_allclose([heavy.f_statistic, large.f_statistic], fit.f_statistic)
    assert heavy.aic == pytest.approx(fit.aic)
    assert large.sigma / factor == pytest.approx(fit.sigma)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", MODELS)
def test_rows_without_weight_are_no_rows(rng, model, kind):
    X, y = problem(model, rng)
    cluster = np.arange(len(y)) % 23
    live = (rng.random(len(y)) < 0.7) & (cluster != 0)
    X[~live] *= 1e200
    fit = fit_with(model, kind, X, y, cluster, sample_weight=live)
    right = fit_with(model, kind, X[live], y[live], cluster[live])
    assert (fit.df_resid, fit.n_clusters) == (right.df_resid, right.n_clusters)
    assert_allclose(fit.conf_int(), right.conf_int(), rtol=1e-6)
    assert_allclose([fit.loglik, fit.aic, fit.bic], [right.loglik, right.aic, right.bic])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", MODELS)
def test_same_bits_on_any_threads_and_after_pickling(rng, model, kind):
    X, y = problem(model, rng, 20_000, 9)
    one, three = (fit_with(model, kind, X, y, n_threads=count) for count in (1, 3))
    assert_array_equal(one.covariance, pickle.loads(pickle.dumps(three)).covariance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_columns_spoil_only_themselves(rng, model, kind, dtype):
    X, y = problem(model, rng)
    X = X.astype(dtype)
    full = fit_with(model, kind, X, y)
    fit = fit_with(model, kind, np.c_[X, X[:, 1] * dtype(2.54), 0 * X[:, 0]], y)
    assert_array_equal(np.isnan(np.atleast_2d(fit.stderr))[0], [0, 0, 1, 0, 0, 1, 1])
    assert_allclose(fit.stderr[..., [0, 1, 3, 4]], full.stderr[..., [0, 1, 3, 4]], rtol=1e-5)
    assert fit.df_resid == full.df_resid
    assert np.isnan(fit.covariance[2]).all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("extra", "identified"),
    [
        (lambda t: 0 * t + 5, False),
        (lambda t: t + 1, False),
        (lambda t: t / 60, True),
        (lambda t: 0 * t, True),
    ],
)
def test_whether_the_intercept_is_identified(rng, model, extra, identified):
    X, y = problem(model, rng, cols=1)
    t = 1.75e9 + rng.integers(0, 10**5, len(y))
    fit = getattr(lmfast, model)(np.c_[X, t, extra(t)], y)
    assert (np.isfinite(fit.stderr[..., 0]) == identified).all()
    assert np.isfinite(fit.stderr[..., 1]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_each_target_has_its_own_errors(rng, kind):
    X, y = problem("ols", rng)
    Y = np.c_[y, 1e6 * rng.standard_normal(len(y))]
    both = fit_with("ols", kind, X, Y)
    for t in range(2):
        alone = fit_with("ols", kind, X, Y[:, t])
        for name in ["covariance", "pvalues", "f_pvalue", "aic", "adj_r2"]:
            assert_allclose(getattr(both, name)[t], getattr(alone, name), rtol=1e-9)
        assert both.wald_test("x1").pvalue[t] == pytest.approx(alone.pvalues[2])
        bounds = both.predict_interval(X, "prediction")[:, t]
        assert_allclose(bounds, alone.predict_interval(X, "prediction"))
        assert_allclose(
            both.influence(X, Y).studentized[:, t], alone.influence(X, Y[:, t]).studentized
        )


@pytest.mark.parametrize(
    "spell",
    [
        lambda g: g - 100,
        lambda g: (g * 9 - 110).astype(np.int8),
        lambda g: g * 10**15,
        lambda g: g.astype(np.uint64) + 2**63,
        lambda g: [2**63 + k if k else 5 for k in g.tolist()],
        lambda g: g / 7,
        lambda g: g + 0.0,
        lambda g: g + 0.5,
        lambda g: g.astype(str),
        lambda g: g.astype("datetime64[D]"),
        lambda g: [k if k % 2 else str(k) for k in g.tolist()],
        lambda g: [(k // 5, str(k % 5)) for k in g.tolist()],
        lambda g: pd.Series(g.astype(str), dtype="category"),
        lambda g: pd.Categorical(g, categories=range(99, -1, -1)),
        lambda g: pd.Series(g, dtype="Int64"),
        lambda g: pd.DataFrame({"firm": g.astype(str)}),
    ],
)
def test_cluster_labels_of_any_type(rng, spell):
    X, y = problem("ols", rng)
    groups = rng.integers(0, 25, len(y))
    right = lmfast.ols(X, y, cluster=groups)
    assert_array_equal(lmfast.ols(X, y, cluster=spell(groups)).stderr, right.stderr)


@pytest.mark.parametrize("model", ["logistic", "multinomial"])
def test_ridge_gives_the_laplace_posterior(rng, model):
    X, y = problem(model, rng)
    fit = getattr(lmfast, model)(X, y, l2=30, cov="classical")
    coupling = np.eye(2) - 1 / 3 if model == "multinomial" else np.eye(1)
    hessian = np.linalg.inv(reference(fit, X, y, np.ones(len(y)), "classical"))
    right = np.linalg.inv(hessian + np.kron(coupling, np.diag([0, 30, 30, 30, 30])))
    assert fit.cov_type == "posterior"
    assert_same_covariance(fit, right, 1e-8)


@pytest.mark.parametrize("cols", [4, 150])
def test_ridge_least_squares_gives_the_conjugate_posterior(rng, cols):
    X, y = rng.standard_normal((40, cols)), rng.standard_normal(40)
    fit = lmfast.ols(X, y, l2=3, cov="classical")
    precision = with_ones(X).T @ with_ones(X) + np.diag([0] + [3] * cols)
    variance = (fit.sse + 3 * fit.coef @ fit.coef) / 39
    assert_same_covariance(fit, variance * np.linalg.inv(precision))
    narrow, wide = (
        np.ptp(fit.predict_interval(X, kind), axis=1) for kind in ("confidence", "prediction")
    )
    assert_allclose(wide**2 - narrow**2, variance * (2 * stats.t.ppf(0.975, 39)) ** 2)


def test_more_columns_than_rows_on_request(rng):
    x, y = rng.standard_normal((2, 30))
    hidden = rng.standard_normal((30, 3))
    fit = lmfast.ols(np.c_[x, hidden @ rng.standard_normal((3, 140))], y, cov="classical")
    assert fit.stderr[1] == pytest.approx(lmfast.ols(np.c_[x, hidden], y).stderr[1])
    assert np.isnan(fit.stderr[2:]).all()


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "gd"])
def test_every_solver_gives_the_same_errors(rng, solver):
    X = rng.standard_normal((200, 2))
    y = coin(rng, X[:, 0])
    right = lmfast.logistic(X, y).stderr
    assert_allclose(lmfast.logistic(X, y, solver=solver).stderr, right, rtol=1e-7)
