"""Outside truth: NIST's certified values, fits by R, and inputs that break other libraries."""

from functools import partial

import lmfast
import nist
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("name", nist.SETS)
def test_nist(reference, name):
    X, y, intercept, certified, errors = nist.read(reference, name)
    fit = lmfast.ols(X, y, fit_intercept=intercept)
    assert fit.rank == len(certified)
    assert_allclose(fit.params, certified, rtol=10**-7.5 if name == "Filip" else 1e-13)
    # Two sets are fitted exactly, and their certified errors are 0.
    tolerance = 10**-6.5 if name == "Filip" else 1e-10
    assert_allclose(fit.stderr, errors, rtol=tolerance, atol=0 if errors.any() else 1e-13)


def assert_agrees(fit, expected, tolerance):
    ours = {"coef": "params", "se": "stderr", "t": "tvalues", "z": "tvalues", "p": "pvalues"}
    ours |= {"f": "f_statistic", "f_p": "f_pvalue"}
    same = ["rank", "df_resid", "sigma", "r2", "adj_r2", "loglik", "aic", "bic", "deviance"]
    for key, name in (ours | {name: name for name in same}).items():
        if key in expected:
            assert_allclose(getattr(fit, name), expected[key], rtol=tolerance, err_msg=key)


@pytest.mark.parametrize("name", ["lm_plain_swiss", "lm_weighted_cars93"])
def test_r_linear(r_case, name):
    case, table, expected = r_case(name)
    X, weights = table[case["columns"]], table.get(case["weights"])
    fit = lmfast.ols(X, table[case["response"]], sample_weight=weights)
    assert_allclose([*fit.params, fit.r2], [*expected["coef"], expected["r2"]], rtol=1e-11)
    assert_allclose(fit.predict(X[:3]), expected["predict"], rtol=1e-12)


@pytest.mark.parametrize("name", ["lm_plain_swiss", "lm_weighted_cars93", "lm_factors_chickweight"])
def test_r_linear_inference(r_case, name):
    case, table, expected = r_case(name)
    if case["formula"]:
        diets = pd.get_dummies(table["Diet"], drop_first=True).to_numpy(float)
        X = np.c_[table["Time"], diets, diets * table[["Time"]].to_numpy()]
    else:
        X = table[case["columns"]]
    weights = table.get(case["weights"])
    fit_with = partial(lmfast.ols, X, table[case["response"]], sample_weight=weights)
    fit = fit_with()
    assert_agrees(fit, expected, 1e-8)
    assert_allclose(fit.conf_int(), expected["conf_int"], rtol=1e-8)
    assert_allclose(fit.predict_interval(X[:3]), expected["predict_conf_int"], rtol=1e-8)
    bounds = fit.predict_interval(X, "prediction", sample_weight=weights)
    assert_allclose(bounds[:3], expected["predict_pred_int"], rtol=1e-8)
    for k in range(4):
        assert_allclose(fit_with(cov=f"HC{k}").stderr, expected[f"se_hc{k}"], rtol=1e-8)
    if case["cluster"]:
        clustered = fit_with(cluster=table[case["cluster"]])
        assert_allclose(clustered.stderr, expected["se_cluster"], rtol=1e-8)
        assert clustered.n_clusters == expected["n_clusters"]


def test_r_formulas(r_case):
    case, table, expected = r_case("lm_factors_chickweight")
    table = table.astype({"Diet": "category"})
    fit = lmfast.ols(case["formula"], table)
    assert_agrees(fit, expected, 1e-8)
    assert_allclose(fit.predict_interval(table[:3]), expected["predict_conf_int"], rtol=1e-8)
    clustered = lmfast.ols(case["formula"], table, cluster=case["cluster"])
    assert_allclose(clustered.stderr, expected["se_cluster"], rtol=1e-8)

    case, table, expected = r_case("lm_rankdef_npk")
    table = table.astype(dict.fromkeys(case["options"]["levels"], "category"))
    fit = lmfast.ols(case["formula"], table)
    assert_agrees(fit, {key: expected[key] for key in expected.keys() - {"coef", "se"}}, 1e-8)
    assert_allclose(fit.predict(table), expected["fitted"], rtol=1e-8)


def test_r_confounded_design(r_case):
    _, table, expected = r_case("lm_rankdef_npk")
    n, p, k = table[["N", "P", "K"]].to_numpy(float).T
    X = np.c_[
        pd.get_dummies(table["block"], drop_first=True), n, p, k, n * p, n * k, p * k, n * p * k
    ]
    fit = lmfast.ols(X, table["yield"])
    assert_agrees(fit, {key: expected[key] for key in expected.keys() - {"coef", "se"}}, 1e-8)
    assert list(np.flatnonzero(np.isnan(fit.stderr[1:]))) == fit.aliased
    known = np.isfinite(fit.stderr)
    assert known.any()
    assert_allclose(fit.stderr[known], np.array(expected["se"], float)[known], rtol=1e-8)


@pytest.mark.parametrize("name", ["glm_plain_birthwt", "glm_grouped_menarche", "glm_offset_pima"])
def test_r_logistic(r_case, name):
    case, table, expected = r_case(name)
    X, offset = table[case["columns"]], table.get(case["offset"])
    fit_with = partial(
        lmfast.logistic, X, table[case["response"]], trials=table.get(case["trials"]), offset=offset
    )
    fit = fit_with()
    assert_agrees(fit, expected, 1e-6)
    assert_allclose(fit_with(cov="HC0").stderr, expected["se_hc0"], rtol=1e-6)
    assert_allclose(fit.params, expected["coef"], rtol=1e-7)
    assert_allclose(
        [fit.deviance, fit.null_deviance],
        [expected["deviance"], expected["null_deviance"]],
        rtol=1e-11,
    )
    assert_allclose(fit.predict_proba(X, offset=offset)[:3, 1], expected["predict"], rtol=1e-7)


def test_r_multinomial_inference(r_case):
    case, table, expected = r_case("multinom_anorexia")
    assert_agrees(
        lmfast.multinomial(table[case["columns"]], table[case["response"]]), expected, 1e-6
    )


def test_r_firth(r_case):
    case, table, expected = r_case("separated_endometrial")
    fit = lmfast.logistic(table[case["columns"]], table[case["response"]], firth=True)
    assert_agrees(fit, {key: expected[f"firth_{key}"] for key in ("coef", "se", "deviance")}, 1e-6)


@pytest.mark.parametrize("name", ["lasso_boston", "enet_boston", "enet_logistic_pima"])
def test_glmnet(r_case, name):
    case, table, expected = r_case(name)
    model = lmfast.ols if case["options"]["family"] == "gaussian" else lmfast.logistic
    l1, l2 = len(table) * expected["l1"], len(table) * expected["l2"]
    fit = model(table[case["columns"]], table[case["response"]], l1=l1, l2=l2)
    assert_allclose(fit.params, expected["coef_polished"], rtol=1e-6)  # zeros must be exact


def test_r_endometrial(r_case):
    case, table, expected = r_case("separated_endometrial")
    X, y = table[case["columns"]], table[case["response"]]
    with pytest.raises(lmfast.SeparationError) as caught:
        lmfast.logistic(X, y)
    assert caught.value.columns == expected["diverging"]
    limit = lmfast.logistic(X, y, on_separation="stop")
    assert limit.deviance == pytest.approx(expected["deviance_limit"], rel=1e-10)
    assert_allclose(np.delete(limit.params, 1), [c for c in expected["coef_limit"] if c], rtol=1e-7)


@pytest.mark.parametrize("name", ["column_units", "timestamp", "float32_sums"])
def test_hard_least_squares(hard, name):
    case = getattr(hard, name)()
    assert_allclose(lmfast.ols(case["X"], case["y"]).params, case["right"], rtol=1e-14)


def test_hard_dummy_trap(hard):
    case = hard.dummy_trap()
    fit = lmfast.ols(case["X"], case["y"])
    assert_allclose([fit.rank, fit.df_resid, *fit.predict(np.eye(3))], case["right"], rtol=1e-14)


def test_hard_zero_weights(hard):
    case = hard.zero_weights()
    fit = lmfast.ols(case["X"], case["y"], sample_weight=case["w"])
    assert fit.df_resid == 6
    assert_allclose(fit.stderr, case["right"], rtol=1e-13)


def test_hard_r2_without_intercept(hard):
    case = hard.r2_no_intercept()
    assert_allclose(
        lmfast.ols(case["X"], case["y"], fit_intercept=False).r2, case["right"], rtol=1e-14
    )


def test_hard_layouts(hard):
    case = hard.array_layouts()
    for X in case["views"].values():
        assert_allclose(lmfast.ols(X, case["y"]).params, case["right"], rtol=1e-14)


def test_hard_column_order(hard):
    case = hard.column_order()
    fit = lmfast.ols(pd.DataFrame(case["X"], columns=case["names"]), case["y"])
    assert_allclose(fit.predict(case["query"]), case["right"])


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs"])
@pytest.mark.parametrize(
    ("name", "l2", "key"),
    [
        ("newton_overshoot", 0, "right"),
        ("newton_overshoot", 1, "right_l2"),
        ("label_coding", 0, "right"),
        ("penalised_intercept", 5, "right"),
    ],
)
def test_hard_logistic(hard, solver, name, l2, key):
    case = getattr(hard, name)()
    assert_allclose(
        lmfast.logistic(case["X"], case["y"], l2=l2, solver=solver).params, case[key], atol=1e-8
    )


def test_hard_balanced_weights(hard):
    case = hard.balanced_weights()
    w = case["w"] * np.where(case["y"], 10, 1)
    assert_allclose(
        lmfast.logistic(case["X"], case["y"], sample_weight=w).params, case["right"], atol=1e-8
    )


@pytest.mark.parametrize("name", ["complete_separation", "quasi_separation"])
def test_hard_separation(hard, name):
    case = getattr(hard, name)()
    with pytest.raises(lmfast.SeparationError, match="column 0"):
        lmfast.logistic(case["X"], case["y"])
