"""Generalised linear models and bounded fits, against R."""

import importlib.util
import json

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
