"""A factor of many levels is eliminated, and gives the fit that its indicators would."""

import pickle

import lmfast
import numpy as np
import pandas as pd
import pytest
from glms import EVERY_MODEL
from numpy.testing import assert_allclose
from panels import indicators, panel


@pytest.fixture
def table(rng):
    return panel(rng, 3000, (150, 400, 3)).astype({"a": "category", "c": "category"})


def spelled_out(table, intercept, others):
    return np.c_[table.x, indicators(table, "a")[:, intercept:], others]


@pytest.mark.parametrize("intercept", [1, 0])
@pytest.mark.parametrize("model", [lmfast.ols, EVERY_MODEL["poisson"], EVERY_MODEL["gamma"]])
@pytest.mark.parametrize("errors", ["classical", "HC0", "HC1", "b", "few", "nested"])
def test_it_equals_the_fit_with_indicators(rng, table, intercept, model, errors):
    table["y"] = 1 + rng.poisson(np.exp(table.score))
    table["few"], table["nested"] = table.b % 9, table.a.cat.codes // 2
    options = {"cluster": table[errors]} if errors in table else {"cov": errors}
    options["sample_weight"] = table.w
    fit = model(f"y ~ {intercept} + x + a + c + z", table, **options)
    assert fit._covariance[12] is not None
    Z = spelled_out(table, intercept, np.c_[indicators(table, "c")[:, 1:], table.z])
    full = model(Z, table.y, fit_intercept=bool(intercept), **options)
    assert_allclose(fit.params, full.params, atol=1e-7)
    assert_allclose(fit.stderr, full.stderr, 1e-6)
    assert_allclose(fit.covariance, full.covariance, 1e-6, 1e-9)
    assert_allclose(fit.predict_interval(table), full.predict_interval(Z), 1e-6)
    for name in ("rank", "loglik", "r2", "f_statistic", "null_deviance", "df_resid", "dispersion"):
        assert_allclose(getattr(fit, name, 0), getattr(full, name, 0), 1e-6, err_msg=name)
    R = rng.normal(size=(3, len(fit.params)))
    R[:, np.isnan(fit.stderr)] = 0
    assert fit.wald_test(R).statistic == pytest.approx(full.wald_test(R).statistic, 1e-6)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


@pytest.mark.parametrize("cov", ["auto", None])
def test_a_column_that_the_levels_explain(table, cov):
    table["big"] = table.a.cat.codes > 120
    table["twice"] = 2 * table.x
    fit = lmfast.ols("y ~ x + a + big + twice + z", table, cov=cov)
    full = lmfast.ols(spelled_out(table, 1, table[["big", "twice", "z"]]).astype(float), table.y)
    assert_allclose(fit.params, full.params, atol=1e-9)
    assert (fit.rank, fit._aliased) == (full.rank, full._aliased)
    if cov:
        assert_allclose(fit.stderr, full.stderr, 1e-9)


def test_influence(table):
    table.loc[0, "a"] = table.a[1]
    fit = lmfast.ols("y ~ x + a + z", table, sample_weight="w")
    Z = spelled_out(table, 1, table.z)
    full = lmfast.ols(Z, table.y, sample_weight=table.w)
    assert_allclose(fit.influence(table), full.influence(Z, table.y, sample_weight=table.w), 1e-8)


def test_more_levels_than_a_gram_matrix_could_hold(rng):
    table = panel(rng, 60_000, (15_000, 300))
    fit = lmfast.ols("y ~ x + C(a)", table, cluster="b")
    absorbed = lmfast.ols("y ~ x | a", table, cluster="b")
    assert_allclose([fit.coef[0], fit.stderr[1]], [absorbed.coef[0], absorbed.stderr[0]], 1e-10)
    effects = pd.Series(absorbed.effects["a"]).to_numpy()
    assert_allclose(fit.coef[1:], effects[1:] - effects[0], atol=1e-10)
    assert "C(a)[T.14999]" in fit.summary()


def test_a_level_of_zeros_is_named(rng, table):
    table["y"] = (1 + rng.poisson(2, len(table))) * ~table.a.isin([7, 9])
    with pytest.raises(lmfast.SeparationError) as caught:
        lmfast.glm("y ~ x + a", table, family="poisson")
    assert caught.value.columns == ["a[T.7]", "a[T.9]"]
