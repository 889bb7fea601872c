"""Each family's loss and derivatives against mpmath, far into the tails."""

import math

import lmfast
import mpmath as mp
import numpy as np
import pytest
from glms import MODELS
from lmfast._core.runtime import native
from lmfast._data.model_data import ModelData
from lmfast._families import Family
from numpy.testing import assert_allclose

SHARES = [0.0, 0.25, 1.0]
AMOUNTS = [1e-7, 0.3, 1.0, 17.0, 1e9]
LOGARITHMS = [-200, -30, -2.5, 1e-3, 0.4, 2.8333, 20.7233, 45, 200]
POINTS = {
    "logit": (SHARES, [-300, -30, -1.3, 0, 1e-5, 2, 40, 300]),
    "probit": (SHARES, [-36, -8, -1.3, 0, 1e-5, 0.6, 2, 5, 9, 36]),
    "cloglog": (SHARES, [-300, -30, -1.3, 0, 0.6, 2, 4, 6]),
    "inverse gamma": (AMOUNTS, [1e-20, 1.001e-9, 0.06, 3.0, 1e12]),
    "gamma": (AMOUNTS, LOGARITHMS),
    "tweedie 3": (AMOUNTS, LOGARITHMS),
}


def terms_of(options, y, z):
    """The loss, slope, curvature and expected curvature of a single row."""
    arguments = (options.get(name) for name in ("family", "link", "power", "theta", "dispersion"))
    family = Family.of(*arguments)
    data = ModelData(np.empty((1, 0)), np.array([y]), shape=family.shape)
    return [
        np.ravel(v)[0] for v in native.family_derivatives(family.core, data, np.array([z], float))
    ]


@pytest.mark.parametrize("name", MODELS)
def test_loss_slope_and_curvatures(name):
    model, (outcomes, scores) = MODELS[name], POINTS.get(name, ([0.0, *AMOUNTS], LOGARITHMS))
    with mp.workdps(700):
        for y, z in ((y, z) for y in outcomes for z in scores):
            loss, slope, bend = mp.diffs(
                lambda t, y=y: model.loss(mp.mpf(y), model.exact_mean(t)), z, 2, h=mp.mpf(10) ** -60
            )
            mean, rise = mp.diffs(model.exact_mean, z, 1, h=mp.mpf(10) ** -60)
            variance = mean * (1 - mean) if outcomes is SHARES else model.variance(mean)
            expected = rise**2 / variance
            right = [loss, slope, expected if name == "tweedie 3" else bend, expected]
            got = terms_of(model.options, y, z)
            assert_allclose(got[2:], np.array(right[2:], float), 1e-12, err_msg=f"{y} {z}")
            # The rounding of the score itself moves each term by the next one.
            for k in (0, 1):
                allowed = 1e-13 * abs(right[k]) + 1e-15 * abs(z * [slope, bend][k])
                assert abs(got[k] - right[k]) <= allowed, (y, z, k)


@pytest.mark.parametrize("z", [-1e3, -1e8])
def test_probit_far_on_the_wrong_side(z):
    loss, slope, curvature, _ = terms_of(MODELS["probit"].options, 1.0, z)
    assert loss == pytest.approx(float(-mp.log(mp.ncdf(z))), rel=1e-15)
    assert slope == pytest.approx(float(-mp.npdf(z) / mp.ncdf(z)), rel=1e-15)
    assert curvature == pytest.approx(1 - 1 / z**2, rel=1e-8)


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"family": "tweedie", "power": 1 + 1e-12}, "poisson"),
        ({"family": "tweedie", "power": 2 - 1e-12}, "gamma"),
        ({"family": "negative_binomial", "theta": 1e15}, "poisson"),
    ],
)
def test_families_meet_at_their_limits(options, limit):
    assert_allclose(terms_of(options, 7.0, 1.1), terms_of({"family": limit}, 7.0, 1.1), 1e-11)


@pytest.mark.parametrize("name", MODELS)
def test_means(name):
    model = MODELS[name]
    fit = model([0, 1, 0, 1], [0.2, 0.4, 0.3, 0.9])
    scores = np.array(POINTS.get(name, (None, [-740.0, *LOGARITHMS, 709.5]))[1], float)
    offset = scores - fit.intercept
    right = [
        float(model.exact_mean(mp.mpf(z)))
        for z in fit.decision_function(0 * scores, offset=offset)
        if z
    ]
    got = fit.predict(0 * scores, offset=offset)[
        fit.decision_function(0 * scores, offset=offset) != 0
    ]
    assert_allclose(got, right, rtol=2e-13, atol=1e-322)


@pytest.mark.parametrize("theta", [1e-3, 0.7, 9.5, 40.0, 1e10, math.inf])
@pytest.mark.parametrize("size", [1, 12, 1e9])
def test_likelihoods_of_small_and_huge_counts(rng, theta, size):
    y = rng.poisson(size, 9)
    fit = lmfast.glm(np.empty((9, 0)), y, family="negative_binomial", theta=theta)
    mean, t = mp.exp(fit.intercept), mp.mpf(min(theta, 1e40))
    right = sum(
        mp.log(mp.binomial(k + t - 1, k))
        + t * mp.log(t / (t + mean))
        + k * mp.log(mean / (t + mean))
        for k in y.tolist()
    )
    assert fit.loglik == pytest.approx(float(right), rel=1e-11)
