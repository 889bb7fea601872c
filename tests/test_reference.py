"""Outside truth: NIST's certified values, fits by R, and inputs that break other libraries."""

import re

import lmfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

NIST_SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]


@pytest.mark.parametrize("name", NIST_SETS + [f"Wampler{k}" for k in range(1, 6)])
def test_nist(reference, name):
    lines = (reference / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        [line.split()[1] for line in lines if re.match(r"\s*B\d+\s+\S+\s+\S+\s*$", line)], float
    )
    y, X = np.hsplit(np.loadtxt(lines[60:]), [1])
    intercept = not name.startswith("NoInt")
    if X.shape[1] < len(certified) - intercept:
        X = np.vander(X[:, 0], len(certified), increasing=True)[:, 1:]
    fit = lmfast.ols(X, y[:, 0], fit_intercept=intercept)
    assert fit.rank == len(certified)
    assert_allclose(fit.params, certified, rtol=10**-7.5 if name == "Filip" else 1e-13)


@pytest.mark.parametrize("name", ["lm_plain_swiss", "lm_weighted_cars93"])
def test_r_linear(r_case, name):
    case, table, expected = r_case(name)
    X, weights = table[case["columns"]], table.get(case["weights"])
    fit = lmfast.ols(X, table[case["response"]], sample_weight=weights)
    assert_allclose([*fit.params, fit.r2], [*expected["coef"], expected["r2"]], rtol=1e-11)
    assert_allclose(fit.predict(X[:3]), expected["predict"], rtol=1e-12)


@pytest.mark.parametrize("name", ["glm_plain_birthwt", "glm_grouped_menarche", "glm_offset_pima"])
def test_r_logistic(r_case, name):
    case, table, expected = r_case(name)
    X, offset = table[case["columns"]], table.get(case["offset"])
    fit = lmfast.logistic(
        X, table[case["response"]], trials=table.get(case["trials"]), offset=offset
    )
    assert_allclose(fit.params, expected["coef"], rtol=1e-7)
    assert_allclose(
        [fit.deviance, fit.null_deviance],
        [expected["deviance"], expected["null_deviance"]],
        rtol=1e-11,
    )
    assert_allclose(fit.predict_proba(X, offset=offset)[:3, 1], expected["predict"], rtol=1e-7)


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
    assert_allclose(
        [fit.rank, fit.n_obs - fit.rank, *fit.predict(np.eye(3))], case["right"], rtol=1e-14
    )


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
    assert_allclose(fit.predict(pd.DataFrame(case["query"])), case["right"])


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
