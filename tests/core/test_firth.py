"""Firth's penalised likelihood."""

import lmfast
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import coin, messy, with_ones
from scipy.special import expit


def remaining_step(fit, X, y, weights=1.0, offset=0.0):
    """The scoring step that Firth's modified equations still ask for, in standard errors."""
    scores = fit.decision_function(X, offset=offset)
    p, roots = expit(scores), np.sqrt(weights * expit(scores) * expit(-scores))
    Z = with_ones(X - np.average(X, axis=0, weights=roots**2))
    q, r = np.linalg.qr(Z * roots[:, None])
    score = Z.T @ (weights * (y - p) + (q**2).sum(axis=1) * (0.5 - p))
    return np.linalg.norm(np.linalg.solve(r.T, score))


@pytest.mark.parametrize("events", [(0, 7), (3, 7), (0, 1), (2, 5)])
def test_saturated_model_adds_half_to_each_cell(events):
    fit = lmfast.logistic([0, 1], events, trials=7, firth=True)
    odds = np.log((np.array(events) + 0.5) / (7.5 - np.array(events)))
    assert_allclose(fit.params, [odds[0], odds[1] - odds[0]], atol=1e-8)


@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([12, 40, 300, 20_000]),
    cols=st.integers(1, 9),
    strength=st.sampled_from([0.5, 3, 1e6]),
    solver=st.sampled_from(["auto", "newton", "lbfgs"]),
)
def test_solves_the_modified_score_equations(seed, rows, cols, strength, solver):
    rng = np.random.default_rng(seed)
    X, scores = messy(rng, rows, cols)
    y = coin(rng, strength * (scores - np.quantile(scores, 0.7)))
    y[[scores.argmin(), scores.argmax()]] = 0, 1
    fit = lmfast.logistic(X, y, firth=True, solver=solver)
    assert fit.converged
    assert remaining_step(fit, X, y) < 1e-5


@pytest.mark.parametrize("sentinel", [26, 999, 99999, 99999999])
def test_a_far_row_does_not_trap_it_in_a_local_minimum(rng, sentinel):
    x = rng.standard_normal(200)
    y = coin(rng, x)
    right = lmfast.logistic(x, y, firth=True).params
    fit = lmfast.logistic(np.r_[x, sentinel], np.r_[y, 1], firth=True)
    assert_allclose(fit.params, right, atol=1e-6)


def test_weights_are_copies_and_offsets_count(rng):
    X, scores = messy(rng, 30, 3)
    y, w, offset = coin(rng, scores), rng.integers(0, 9, 30), rng.standard_normal(30)
    fit = lmfast.logistic(X, y, sample_weight=w, offset=offset, firth=True)
    rows = np.repeat(np.arange(30), w)
    copies = lmfast.logistic(X[rows], y[rows], offset=offset[rows], firth=True)
    assert remaining_step(fit, X, y, w, offset) < 1e-6
    assert_allclose([fit.params, fit.stderr], [copies.params, copies.stderr], rtol=1e-6)


@pytest.mark.parametrize("copies", [2, 60])
def test_dependent_columns_change_no_prediction(rng, copies):
    X = rng.standard_normal((25, 3))
    y, repeated = X[:, 0] > 0, np.tile(X, copies)
    right = lmfast.logistic(X, y, firth=True).predict_proba(X)
    fit = lmfast.logistic(repeated, y, firth=True)
    assert_allclose(fit.predict_proba(repeated), right, rtol=1e-6)


def test_separation_points_to_firth():
    with pytest.raises(lmfast.SeparationError, match="firth=True"):
        lmfast.logistic([1, 2, 3, 4], [0, 0, 1, 1])


@pytest.mark.parametrize(
    "options", [{"l2": 1}, {"solver": "gd"}, {"cov": "HC3"}, {"cluster": [1, 2, 1, 2]}]
)
def test_refuses_what_it_cannot_join(options):
    with pytest.raises(ValueError, match="firth=True cannot"):
        lmfast.logistic([1, 2, 3, 4], [0, 0, 1, 1], firth=True, **options)


@pytest.mark.parametrize("trials", [1, 2, 7, 40, 1000])
def test_no_far_start_wins_by_a_wild_step(trials):
    for cells in range(2, 6):
        for first in range(1, cells):
            events = np.where(np.arange(cells) < first, 0, trials)
            fit = lmfast.logistic(
                np.eye(cells), events, trials=trials, firth=True, fit_intercept=False
            )
            assert_allclose(fit.params, np.log((events + 0.5) / (trials + 0.5 - events)), atol=1e-6)
            fit = lmfast.logistic(np.eye(cells)[:, 1:], events, trials=trials, firth=True)
            assert fit.intercept == pytest.approx(np.log(0.5 / (trials + 0.5)), abs=1e-6)


@pytest.mark.parametrize("seed", [13, 25, 92, 141, 142, 271, 321, 378, 388, 402, 403])
def test_no_other_start_finds_a_lower_minimum(seed):
    """Each of these heavy-tailed samples has several minima."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([15, 25, 40]), rng.integers(1, 4)
    X = [rng.normal(size=(n, p)), rng.lognormal(0, 1.5, (n, p)), rng.standard_t(2, (n, p))][1]
    y = X @ rng.normal(size=p) * 2 + rng.logistic(size=n) > 0
    best = lmfast.logistic(X, y, firth=True)
    starts = rng.standard_normal((100, p + 1)) * rng.uniform(0, 2, (100, 1)) / [1, *X.std(axis=0)]
    others = [lmfast.logistic(X, y, firth=True, start=start).loss_history[-1] for start in starts]
    assert best.loss_history[-1] < min(others) + 1e-7 < max(others)
