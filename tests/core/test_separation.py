import pickle

import lmfast
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin, messy, numpy_logistic, separated, standardized_error, with_ones

SOLVERS = ["auto", "newton", "lbfgs"]


def blamed(X, y, **options):
    with pytest.raises(lmfast.SeparationError) as caught:
        lmfast.logistic(X, y, **options)
    return caught.value.columns


def test_textbook_pair_has_no_minimiser():
    assert blamed([-1, 1], [0, 1], fit_intercept=False) == [0]
    losses = [lmfast.kernels.logistic_loss_grad([-1, 1], [0, 1], [b])[0] for b in (1, 3, 5)]
    assert_allclose(losses, [0.6265, 0.0972, 0.0134], atol=5e-5)


@settings(max_examples=400)
@given(st.integers(0, 2**32), st.integers(4, 40), st.integers(1, 5), st.sampled_from(SOLVERS))
def test_verdict_agrees_with_a_linear_program(seed, rows, cols, solver):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (rows, cols)) * (rng.random((rows, cols)) < rng.uniform(0.1, 1, cols))
    y = np.r_[0, 1, coin(rng, X[2:] @ rng.normal(0, 2, cols))]
    stored = (X + rng.integers(0, 1000, cols)) * 10 ** rng.uniform(-6, 6, cols)
    fit = lmfast.logistic(stored, y, solver=solver, on_separation="stop")
    assert fit.converged != separated(with_ones(X) * (2 * y - 1)[:, None])
    assert np.isfinite(fit.params).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("rows", "cols"), [(300, 4), (40_000, 10), (5000, 120)])
@pytest.mark.parametrize("base_rate", [0, -5])
def test_quasi_separation_names_the_columns(rng, solver, rows, cols, base_rate):
    X = rng.standard_normal((rows, cols))
    y = coin(rng, X[:, 0] + base_rate * (rows > 5000))
    y[17] = 1
    flagged = X.copy()
    flagged[:, 2] = np.arange(rows) == 17
    assert blamed(flagged, y, solver=solver) == [2]
    X[:, 3] = X[:, 1] + (np.arange(rows) == 17)
    assert blamed(X, y, solver=solver) == [1, 3]


@pytest.mark.parametrize("solver", SOLVERS)
def test_complete_separation(rng, solver):
    X, scores = messy(rng, 3000, 3)
    assert blamed(X, scores > 0, solver=solver) == [0, 1, 2]
    assert blamed(X, X[:, 1] > X[0, 1], solver=solver) == [1]
    assert blamed(X, scores > 0, solver=solver, offset=-scores)
    assert blamed(rng.standard_normal((20, 200)), np.arange(20) % 2, solver=solver)


def test_separated_row_that_other_columns_already_explain(rng):
    x = np.r_[80, rng.standard_normal(500)]
    assert blamed(np.c_[x, x == 80], coin(rng, x)) == [1]


def test_weights_decide_which_rows_count():
    x, y = [1, 2, 3, 4, 0], [0, 0, 1, 1, 1]
    assert blamed(x, y, sample_weight=[1, 1, 1, 1, 0]) == [0]
    assert lmfast.logistic(x, y, sample_weight=[1, 1, 1, 1, 1e-12]).converged
    assert blamed([0, 0, 0, 1], [0, 1, 0, 1], sample_weight=[1, 1, 1, 1e-20]) == [0]


def test_grouped_rows():
    assert blamed([1, 2, 3], [0, 2, 5], trials=5) == [0]
    assert lmfast.logistic([1, 2, 3, 4], [0, 2, 3, 5], trials=5).converged


@pytest.mark.parametrize("solver", SOLVERS)
def test_strong_effect_is_no_false_alarm(rng, solver):
    X = rng.standard_normal((20_000, 2))
    y = coin(rng, 300 * X[:, 0])
    fit = lmfast.logistic(X, y, solver=solver)
    assert standardized_error(fit.params, numpy_logistic(X, y), X) < 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("distance", [1e3, 1e8, 1e13, 1e18])
@pytest.mark.parametrize("rows", [8, 3000])
def test_far_row_is_no_false_alarm(rng, solver, distance, rows):
    x = np.arange(rows) / rows
    y = np.r_[0, 1, 0, coin(rng, 4 * x[3:-3] - 2), 1, 0, 1]
    fit = lmfast.logistic(np.r_[x, distance], np.r_[y, 1], solver=solver)
    assert_allclose(fit.params, numpy_logistic(x[:, None], y), atol=1e-7)


def test_cures(rng):
    X = pd.DataFrame({"noise": rng.standard_normal(12), "dose": np.arange(12)})
    y = np.where(X["dose"] > 5, "dead", "alive")
    with pytest.raises(lmfast.SeparationError, match=r"column 'dose'.*l2=") as caught:
        lmfast.logistic(X, y)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.columns, error.classes) == (["dose"], ["alive", "dead"])
    stopped = lmfast.logistic(X, y, on_separation="stop")
    assert not stopped.converged
    assert_array_equal(stopped.predict(X), y)
    for l2 in (1, 1e-6):
        right = numpy_logistic(X, y == "dead", l2=l2)
        assert_allclose(lmfast.logistic(X, y, l2=l2).params, right, atol=1e-6)


@pytest.mark.parametrize("sentinel", [-1e7, -999_999_999, 1e10, -1e30, 9.97e36])
@pytest.mark.parametrize("rows", [200, 30_000])
@pytest.mark.parametrize("cells", [1, 2])
@pytest.mark.parametrize("l2", [0, 1])
def test_sentinel_row_on_its_own_side_is_no_row(rng, sentinel, rows, cells, l2):
    X = rng.standard_normal((rows, 2))
    y = coin(rng, X @ [2, -1])
    X[0, :cells], y[0] = sentinel, sentinel > 0
    fit = lmfast.logistic(X, y, l2=l2)
    assert_allclose(fit.params, numpy_logistic(X[1:], y[1:], l2=l2), atol=1e-7)
    assert fit.n_iter < 500


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("sentinel", [9.97e36, 1e100])
def test_sentinel_whose_pull_is_below_the_rounding_of_the_rest(seed, sentinel):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, 2))
    y = coin(rng, X @ [2, -1])
    X[0, 0], y[0] = sentinel, 1
    assert_allclose(lmfast.logistic(X, y).params, numpy_logistic(X[1:], y[1:]), atol=1e-7)


@pytest.mark.parametrize("sentinel", [1e7, 999_999_999, 1e30])
@pytest.mark.parametrize("rows", [200, 30_000])
def test_sentinel_cell_on_the_wrong_side_pins_its_coefficient(rng, sentinel, rows):
    X = rng.standard_normal((rows, 2))
    y = coin(rng, X @ [2, -1])
    X[0, 0], y[0] = sentinel, 0
    fit = lmfast.logistic(X, y)
    assert_allclose(fit.params, np.insert(numpy_logistic(X[1:, 1:], y[1:]), 1, 0), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("gap", [2.0**-17, 2.0**-24, 2.0**-30, 2.0**-36])
def test_twins_that_differ_only_in_rows_of_one_class(rng, classes, gap):
    fit = lmfast.logistic if classes == 2 else lmfast.multinomial
    for _ in range(25):
        x, y = rng.integers(-512, 512, 1000) / 256, rng.integers(classes, size=1000)
        X, y[:6] = np.c_[x, x + gap * (np.arange(1000) < 6)], 1
        with pytest.raises(lmfast.SeparationError):
            fit(X, y)
        y[:3] = 0, 0, classes - 1
        assert fit(X, y).converged
