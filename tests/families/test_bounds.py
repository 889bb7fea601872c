"""Bounds on coefficients, with every penalty and family."""

import lmfast
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from chunking import Counted
from glms import MODELS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin, exact_ols, messy, regression
from scipy.optimize import lsq_linear, nnls

seeds = st.integers(0, 2**32)
penalties = st.sampled_from([{}, {"l2": 5.0}, {"l1": 3.0}, {"l1": 1.0, "l2": 2.0}])


def random_bounds(rng, sizes):
    """Open, one-sided, at zero, away from zero, and closed to a point."""
    lower = rng.choice([-np.inf, 0, -0.13, 0.07], len(sizes))
    upper = np.maximum(lower, rng.choice([np.inf, np.inf, 0, 0.11, -0.05], len(sizes)))
    return lower * sizes, upper * sizes


def breach(fit, slopes, spread, lower, upper):
    """The steepest fall of the objective along any one coefficient, for each unit of a column."""
    coef = fit.coef
    assert ((lower <= coef) & (coef <= upper)).all()
    smooth = slopes + fit.l2 * coef
    rising = np.where(coef < upper, smooth + fit.l1 * np.where(coef < 0, -1, 1), 0)
    falling = np.where(coef > lower, fit.l1 * np.where(coef > 0, -1, 1) - smooth, 0)
    return (-np.minimum(rising, falling) / spread).max()


@pytest.mark.parametrize("shape", [(40, 5), (300, 30), (20, 60), (60, 300), (2000, 200)])
@given(seeds, penalties)
def test_least_squares_is_optimal(shape, seed, penalty):
    rng = np.random.default_rng(seed)
    X, y = regression("ols", rng, *shape)
    bounds = random_bounds(rng, 1 / X.std(axis=0))
    fit = lmfast.ols(X, y, bounds=bounds, **penalty)
    errors = fit.predict(X) - y
    assert abs(errors.mean()) < 1e-9
    assert breach(fit, errors @ (X - X.mean(axis=0)), X.std(axis=0), *bounds) < 1e-8 * len(y)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@given(seeds, penalties)
def test_every_family_is_optimal(model, seed, penalty):
    rng = np.random.default_rng(seed)
    X, scores = messy(rng, 300, 6)
    y, bounds = (
        model.sample(rng, (scores - scores.mean()) / 4),
        random_bounds(rng, 0.3 / X.std(axis=0)),
    )
    fit = model(X, y, bounds=bounds, **penalty)
    slopes = model.row_terms(y, fit.decision_function(X))[0] @ (X - X.mean(axis=0))
    assert breach(fit, slopes, X.std(axis=0), *bounds) < 1e-7 * len(y)


@given(seeds, penalties)
def test_softmax_bounds_the_coefficient_of_every_class(seed, penalty):
    rng = np.random.default_rng(seed)
    X, y = regression("multinomial", rng, 300, 5)
    bounds = random_bounds(rng, 1 / X.std(axis=0))
    fit = lmfast.multinomial(X, y, bounds=bounds, **penalty)
    slopes = (fit.predict_proba(X) - (y[:, None] == fit.classes)).T @ (X - X.mean(axis=0))
    assert breach(fit, slopes, X.std(axis=0), *bounds) < 1e-7 * len(y)


@pytest.mark.parametrize("shape", [(200, 40), (50, 1500)])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_non_negative_least_squares(rng, shape, container):
    X, y = rng.random(shape) * (rng.random(shape) < 0.3), rng.standard_normal(shape[0])
    fit, (right, norm) = (
        lmfast.ols(container(X), y, fit_intercept=False, bounds=(0, None)),
        nnls(X, y),
    )
    assert_allclose(fit.coef, right, atol=1e-9)
    assert_array_equal(fit.coef == 0, right == 0)
    assert fit.sse == pytest.approx(norm**2)


@pytest.mark.parametrize("correlation", [0, 0.9, 0.999])
def test_single_precision_is_refined_to_the_same_digits(rng, correlation):
    X = np.sqrt(1 - correlation) * rng.standard_normal((3000, 170))
    X += np.sqrt(correlation) * rng.standard_normal((3000, 1)) + 5
    y = X @ rng.standard_normal(170) + rng.standard_normal(3000)
    fit, (right, norm) = lmfast.ols(X, y, bounds=(0, None)), nnls(X - X.mean(axis=0), y - y.mean())
    assert_allclose(fit.coef, right, atol=1e-10)
    assert_allclose([fit.sse, fit.r2], [norm**2, 1 - norm**2 / 3000 / y.var()], rtol=1e-11)


def test_many_sparse_columns(rng):
    X = sp.random_array((6000, 2500), density=0.004, rng=rng, format="csr")
    y = X @ rng.standard_normal(2500) + rng.standard_normal(6000)
    fit = lmfast.ols(X, y, bounds=(0, 1))
    assert breach(fit, (fit.predict(X) - y) @ X, 1, 0, 1) < 1e-6


def test_exact_data_give_exact_zeros(rng):
    X, truth = rng.random((100, 8)), np.array([1, 0, 2, 0, 0, 3, 0, 0.5])
    assert_array_equal(lmfast.ols(X, X @ truth, bounds=(0, None)).coef == 0, truth == 0)


def test_bounds_that_are_not_reached_keep_the_digits_on_timestamps(rng):
    start = 1.7e9 + rng.uniform(0, 3e7, 500)
    X = np.c_[start, start + rng.uniform(0, 20, 500), rng.standard_normal(500)]
    y = 0.5 * (X[:, 1] - X[:, 0]) - X[:, 2] + rng.standard_normal(500)
    fit = lmfast.ols(X, y, bounds=([None, None, 0], 10))
    assert_allclose(fit.coef, [*exact_ols(X[:, :2], y)[1:], 0], rtol=1e-7)


def test_dependent_and_constant_columns(rng):
    x = rng.standard_normal(50)
    X, y = np.c_[x, x, np.full(50, 3.0)], 4 * x + 1
    fit = lmfast.ols(X, y, bounds=(0, None))
    assert_allclose(fit.params, [1, 2, 2, 0], atol=1e-9)
    assert fit.aliased == [0, 1]
    fit = lmfast.ols(X, y, bounds=([0, 0, 2], [0.7, None, 5]))
    assert_allclose(fit.params, [-5, 0.7, 3.3, 2], atol=1e-9)
    assert fit.coef[0] == 0.7


@pytest.mark.parametrize("shape", [(10, 30), (25, 60), (30, 31)])
def test_many_free_columns_that_depend_on_each_other(shape):
    for seed in range(300):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
        assert abs(lmfast.ols(X, y, bounds=({0: 5}, None)).residuals(X, y)).max() < 1e-7


def test_a_dummy_for_every_level_beside_the_intercept(rng):
    levels = np.arange(20_000) % 1500
    X, y = sp.eye_array(1500, format="csr")[levels], rng.poisson(5, 20_000)
    fit = lmfast.glm(X, y, family="poisson", bounds=(0, None))
    assert_allclose(fit.predict(X[:1500]), np.bincount(levels, y) / np.bincount(levels), rtol=1e-6)


def test_every_way_in_agrees(rng):
    X, Y = rng.standard_normal((1000, 4)), rng.standard_normal((1000, 10))
    y, bounds = Y[:, 0], ([-0.01, 0, -1, 0.02], [0.01, 1, 0, 1])
    right = lsq_linear(X - X.mean(axis=0), y - y.mean(), bounds, "bvls").x
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    named = tuple(dict(zip("dcba", side[::-1], strict=True)) for side in bounds)
    for coef in (
        lmfast.ols(X, Y, bounds=bounds).coef[0],
        lmfast.ols("y ~ .", frame, bounds=named).coef,
        lmfast.ols(Counted(X, y), bounds=bounds).coef,
        lmfast.OLSAccumulator().update(X, y).fit(bounds=bounds).coef,
        lmfast.ols_by(np.r_[X, X], np.r_[y, -y], np.arange(2000) // 1000, bounds=bounds).coef[0],
    ):
        assert_allclose(coef, right, atol=1e-10)
        assert coef[3] == 0.02 or right[3] > 0.021
    labels = coin(rng, X[:, 0])
    grouped = lmfast.logistic_by(X, labels, 0 * labels, bounds=bounds)
    assert_allclose(grouped.coef[0], lmfast.logistic(X, labels, bounds=bounds).coef, atol=1e-8)


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_paths(rng, model, l1_ratio):
    X = rng.standard_normal((400, 5))
    y = coin(rng, X @ [1, -2, 0.5, 0, 0.3])
    bounds, folds = ([0, 0, 0, 0.05, None], [0.15, None, None, None, 0]), np.arange(400) % 2
    found = lmfast.path(X, y, model=model, l1_ratio=l1_ratio, penalties=20, bounds=bounds, cv=folds)
    if l1_ratio:  # The strongest column cannot move, so it does not set the start.
        assert_array_equal(found.coefs[0], [0, 0, 0, 0.05, 0])
        assert found.coefs[1, 0] > 0
    for fit in found.fits:
        alone = getattr(lmfast, model)(X, y, l1=fit.l1, l2=fit.l2, bounds=bounds)
        assert_allclose(fit.params, alone.params, atol=1e-7)


def test_separation_only_in_a_direction_that_the_bounds_allow(rng):
    X = np.c_[np.arange(60) < 5, rng.standard_normal(60)]
    y = np.where(X[:, 0], 1, coin(rng, X[:, 1]))
    with pytest.raises(lmfast.SeparationError, match="column 0:"):
        lmfast.logistic(X, y, bounds=(0, None))
    for limit in (0, 3, 500):
        fit = lmfast.logistic(X, y, bounds=(None, {0: limit}))
        assert fit.coef[0] == limit
    assert_allclose(fit.params[[0, 2]], lmfast.logistic(X[5:, 1], y[5:]).params, atol=1e-7)
    with pytest.raises(lmfast.SeparationError):
        lmfast.glm(X, 1 - y, family="poisson", bounds=(None, 0))
    with pytest.raises(lmfast.SeparationError):
        lmfast.logistic(X, X[:, 1] > 0, bounds=(0, None))
    assert lmfast.logistic(X[:, 1], X[:, 1] > 0, bounds=(0, 1e4)).coef[0] == 1e4


def test_a_bounded_fit_has_no_errors_and_is_stored(rng):
    X, y = regression("ols", rng, 50, 3)
    fit = lmfast.from_dict(lmfast.ols(X, y, bounds=(0, None)).to_dict())
    for name in ("stderr", "pvalues", "aic"):
        with pytest.raises(lmfast.InferenceError, match="on a bound"):
            getattr(fit, name)
    assert "on a bound" in str(fit.summary())
    assert hasattr(lmfast.ols(X, y, bounds=(None, np.inf)), "stderr")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 0)}, "no value for column 0"),
        ({"bounds": (np.nan, 0)}, "no value for column 0"),
        ({"bounds": ([0, 0, 0], None)}, "each of 2 columns"),
        ({"bounds": ({"z": 0}, None)}, r"bounds names \['z'\]"),
        ({"bounds": ((0, 1), (2, 3))}, "two pairs"),
        ({"bounds": [[0, None], [0, None]]}, "two pairs"),
        ({"bounds": 0}, "must be a pair"),
        ({"bounds": (0, 1), "cov": "HC1"}, "cannot be combined with cov"),
        ({"bounds": (0, 1), "firth": True}, "cannot be combined with bounds"),
        ({"bounds": (0, 1), "solver": "lbfgs"}, "cannot take l1 or bounds"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lmfast.logistic(*regression("logistic", rng, 30, 2), **options)
