"""Two-way clusters, and the errors of Newey and West."""

import lmfast
import numpy as np
import pytest
from numpy.testing import assert_allclose
from panels import panel


def parts(name, table):
    """A model, its y, and a function that gives its bread and its rows' gradients."""
    Z, w = np.c_[np.ones(len(table)), table.x, table.z], table.w.to_numpy()
    y = table.y.to_numpy() if name == "ols" else (table.y > 0).to_numpy(float)
    model = getattr(lmfast, name)
    fit = model(Z[:, 1:], y, sample_weight=w)
    mean = fit.predict(Z[:, 1:]) if name == "ols" else fit.predict_proba(Z[:, 1:])[:, 1]
    curvature = w if name == "ols" else w * mean * (1 - mean)
    bread = np.linalg.inv(Z.T * curvature @ Z)
    return lambda **options: model(Z[:, 1:], y, sample_weight=w, **options), (
        (Z * (w * (y - mean))[:, None]) @ bread
    )


@pytest.mark.parametrize("name", ["ols", "logistic"])
@pytest.mark.parametrize("lags", [0, 1, 7, 700, 1499, None])
def test_newey_west(rng, name, lags):
    model, influence = parts(name, panel(rng, 1500))
    fit = model(cov="HAC", lags=lags)
    assert fit.lags == (7 if lags is None else lags)
    kernel = np.maximum(1 - abs(np.subtract.outer(*[np.arange(1500)] * 2)) / (fit.lags + 1), 0)
    assert_allclose(fit.covariance, influence.T @ kernel @ influence * 1500 / 1497, 1e-6, 1e-12)
    assert f"Newey-West errors ({fit.lags:,} lags)" in fit.summary()


def test_rows_that_do_not_count_leave_no_gap(rng):
    table = panel(rng, 2000)
    table.loc[rng.random(2000) < 0.3, "w"] = 0
    fits = (
        lmfast.ols("y ~ x", t, sample_weight="w", cov="HAC") for t in (table, table[table.w > 0])
    )
    assert_allclose(*(fit.stderr for fit in fits), 1e-12)


@pytest.mark.parametrize("name", ["ols", "logistic"])
def test_two_way_clusters(rng, name):
    table = panel(rng, 1500, (60, 25))
    model, influence = parts(name, table)
    expected = 0
    for codes, sign in ((table.a, 1), (table.b, 1), (100 * table.a + table.b, -1)):
        sums = np.array([influence[codes == code].sum(axis=0) for code in set(codes)])
        expected += sign * sums.T @ sums * len(sums) / (len(sums) - 1)
    fit = model(cov="HC0", cluster=table[["a", "b"]])
    assert fit.n_clusters == 25
    assert_allclose(fit.covariance, expected, 1e-6)
    wald = fit.coef @ np.linalg.solve(expected[1:, 1:], fit.coef)
    test = fit.wald_test(["x0", "x1"]).statistic
    assert test == pytest.approx(wald / 2 if name == "ols" else wald, 1e-6)
    assert getattr(fit, "f_statistic", test) == pytest.approx(test)
    pairs = model(cluster=list(zip(table.a, table.b, strict=True)))
    assert_allclose(pairs.stderr, model(cluster=100 * table.a + table.b).stderr)


def test_a_two_way_variance_that_is_not_positive_is_nan(rng):
    """Like a chessboard, the errors cancel within each cluster but not within each pair."""
    a, b, _ = np.indices((6, 6, 4)).reshape(3, -1)
    y = (-1.0) ** (a + b) + 0.01 * rng.normal(size=len(a))
    x = rng.normal(size=len(a))
    fit = lmfast.ols(x, y, cluster=np.c_[a, b])
    assert np.isnan([fit.stderr[0], fit.pvalues[0], fit.wald_test("intercept").statistic]).all()
    assert np.isnan(fit.predict_interval([0.0])).all()
    assert not (fit.covariance.diagonal() < 0).any()
    assert "not positive" in fit.summary()


@pytest.mark.parametrize("options", [{"cov": "HAC", "lags": 3}, {"cluster": ["a", "b"]}])
def test_each_group_and_each_class_has_them(rng, options):
    table = panel(rng, 1500, (60, 25, 3))
    fits = lmfast.ols_by("y ~ x", table, "c", **options)
    assert_allclose(fits.stderr[1], lmfast.ols("y ~ x", table[table.c == 1], **options).stderr)
    two = (
        model("I(y > 0) ~ x", table, **options) for model in (lmfast.logistic, lmfast.multinomial)
    )
    assert_allclose(*(fit.stderr.ravel() for fit in two), 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 2}, "only to cov='HAC'"),
        ({"cov": "HAC", "lags": -1}, "at least 0"),
        ({"cov": "HAC", "lags": 600}, "less than the number of rows"),
        ({"cov": "HAC", "cluster": "a"}, "with cluster"),
        ({"cluster": ["a", "b", "c"]}, "one or two columns"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises(ValueError, match=message):
        lmfast.ols("y ~ x", panel(rng), **options)
