"""Generalised linear models and bounded fits, against R."""

import importlib.util
import json
from functools import partial

import lmfast
import numpy as np
import pytest
from numpy.testing import assert_allclose

FAMILIES = {"Gamma": "gamma", "negbin": "negative_binomial"}


@pytest.fixture(scope="module")
def cases(reference):
    """Gives the cases of one kind, each with its frame."""
    spec = importlib.util.spec_from_file_location("r_glm_frames", reference / "r_glm_frames.py")
    frames = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(frames)
    listed = json.loads((reference / "r_glm_values.json").read_text())["cases"]

    def of_kind(kind):
        found = [(case, frames.frame(case)) for case in listed if case["kind"] == kind]
        assert found
        return found

    return of_kind


def in_order(case, fit, values):
    places = [fit.terms.index(term.replace("Intercept", "intercept")) for term in case["terms"]]
    return np.asarray(values)[places]


def test_glm(cases, subtests):
    for case, frame in cases("glm"):
        given, right = case["options"], case["values"]
        family = given["family"].removeprefix("quasi")
        options = {name: given.get(name) for name in ("link", "power", "exposure")} | {
            "family": FAMILIES.get(family, family),
            "dispersion": "pearson" if family != given["family"] else None,
            "sample_weight": given.get("weights"),
        }
        with subtests.test(case["name"]):
            fit = lmfast.glm(case["formula"], frame, **options)
            assert_allclose(in_order(case, fit, fit.params), right["coef"], rtol=1e-6)
            assert_allclose(in_order(case, fit, fit.pvalues), right["p_value"], 1e-6, 1e-20)
            for name in (
                "deviance",
                "null_deviance",
                "dispersion",
                "loglik",
                "aic",
                "df_resid",
                "theta",
            ):
                if right.get(name) is not None:
                    assert getattr(fit, name) == pytest.approx(right[name], rel=1e-6), name
            if "theta_se" in right:
                assert fit.theta_stderr == pytest.approx(right["theta_se"], rel=1e-6)
            for kind, errors in right["se"].items():
                cov = kind.removeprefix("cluster_").replace("model", "classical")
                cluster = given["cluster"][0] if kind.startswith("cluster") else None
                other = lmfast.glm(case["formula"], frame, cov=cov, cluster=cluster, **options)
                assert_allclose(in_order(case, fit, other.stderr), errors, rtol=1e-6, err_msg=kind)


def test_non_negative_least_squares(cases):
    for case, frame in cases("nnls"):
        fit = lmfast.ols(case["formula"], frame, bounds=(0, None))
        assert_allclose(in_order(case, fit, fit.params), case["values"]["coef"], rtol=1e-6)
        assert fit.sse == pytest.approx(case["values"]["deviance"], rel=1e-9)


def test_glmnet(cases):
    for case, frame in cases("glmnet"):
        given = case["options"]
        found = lmfast.path(
            case["formula"],
            frame,
            model=given["family"].replace("gaussian", "ols"),
            l1_ratio=given["alpha"],
            penalties=len(frame) * np.array(given["lambdas"]),
            standardize=given["standardize"],
            bounds=(given.get("lower"), None),
        )
        for fit, right in zip(found.fits, case["values"]["coef"], strict=True):
            assert_allclose(in_order(case, fit, fit.params), right, rtol=1e-6)


def test_absorbed_effects(cases, subtests):
    for case, frame in cases("fixest"):
        given, right = case["options"], case["values"]
        model = (
            partial(lmfast.glm, family=given["family"])
            if "family" in given
            else partial(lmfast.ols)
        )
        model = partial(model, case["formula"], frame, sample_weight=given.get("weights"))
        kinds = {
            "iid": {},
            "hetero": {"cov": "HC1"},
            "cluster": {"cluster": given["cluster"][0]},
            "two_way": {"cluster": given["cluster"]},
        }
        for kind in right["se"]:
            with subtests.test(f"{case['name']}, {kind}"):
                fit = model(**kinds[kind])
                assert_allclose(in_order(case, fit, fit.params), right["coef"], 1e-6)
                # fixest inflates a GLM's classical errors, which R's glm() with dummies does not.
                inflated = kind == "iid" and "family" in given
                errors = right["se_unadjusted" if inflated else "se"][kind]
                assert_allclose(in_order(case, fit, fit.stderr), errors, 1e-6)
                if not inflated:
                    assert_allclose(in_order(case, fit, fit.pvalues), right["p_value"][kind], 1e-5)
                assert (fit.n_obs, fit.n_removed) == (right["n_obs"], right["n_dropped"])
                assert fit.n_obs - fit.df_resid == right["K_exact"]
                assert {k: len(v) for k, v in fit.effects.items()} == right["levels"]
                deviance = fit.deviance if "family" in given else fit.sse
                assert deviance == pytest.approx(right["deviance"], 1e-8)
                for name in right.keys() & {"r2", "r2_within"}:
                    assert getattr(fit, name) == pytest.approx(right[name], 1e-8)
                if "weights" not in given:
                    assert fit.loglik == pytest.approx(right["loglik"], 1e-8)


def test_two_way_clusters_and_newey_west(cases):
    named = {case["name"]: (case, frame) for case, frame in cases("lm")}
    for name, errors, options in [
        ("lm_two_way", "cluster_HC1", {"cluster": ["firm", "year"]}),
        ("lm_two_way", "cluster_HC0", {"cluster": ["firm", "year"], "cov": "HC0"}),
        ("lm_newey_west", "newey_west_adjust", {"cov": "HAC", "lags": 4}),
    ]:
        case, frame = named[name]
        fit = lmfast.ols(case["formula"], frame, **options)
        assert_allclose(in_order(case, fit, fit.stderr), case["values"]["se"][errors], 1e-9)
