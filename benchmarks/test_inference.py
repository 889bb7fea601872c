"""Fits with standard errors, beside statsmodels. A peer counts if its errors agree to 1e-6."""

import lmfast
import machine
import numpy as np
import pytest
import statsmodels.api as sm
import workloads
from peers import with_ones
from scipy.special import expit


@pytest.mark.parametrize(
    ("model", "errors", "shape", "target"),
    [
        ("ols", "HC1", "messy 200,000×100", 30),
        ("ols", "classical", "messy 100×5", None),
        ("ols", "HC3", "messy 150,000×23 F", None),
        ("ols", "50 clusters", "messy 500,000×17", None),
        ("ols", "250,000 clusters", "messy 1,000,000×10 F", None),
        ("logistic", "classical", "messy 200×5", None),
        ("logistic", "classical", "messy 200,000×100", None),
        ("logistic", "HC0", "messy 300,000×13 F", None),
    ],
)
def test_errors(race, model, errors, shape, target):
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng)
    linear = model == "ols"
    y = (
        scores + rng.standard_normal(len(X))
        if linear
        else 1.0 * (rng.random(len(X)) < expit(scores))
    )
    ours, theirs = {"cov": errors}, {"cov_type": errors.replace("classical", "nonrobust")}
    if "clusters" in errors:
        groups = rng.integers(0, int(errors.split()[0].replace(",", "")), len(X))
        groups = np.unique(groups, return_inverse=True)[1]
        ours, theirs = {"cluster": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}

    def fit():
        return getattr(lmfast, model)(X, y, **ours).stderr

    def peer():
        return (sm.OLS if linear else sm.Logit)(y, with_ones(X)).fit(disp=False, **theirs).bse

    right = fit()
    race(
        f"{model}, {errors}, {shape}",
        fit,
        {"statsmodels": [peer]},
        lambda found: np.abs(found / right - 1).max(),
        scale=100,
        target=target,
        limit=(1 + (linear and errors != "classical"))
        * machine.least_seconds(X.size, X.nbytes, X.shape[1] + 3),
    )
