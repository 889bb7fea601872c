"""Every hardship at once, against exact arithmetic; and the limits of time and memory."""

import os
import signal
import sys
import threading

import lmfast
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin, exact_newton_step, exact_ols, separated, with_ones
from processes import run_python

seeds, powers = st.integers(0, 2**32), st.lists(st.integers(-150, 150), min_size=3, max_size=3)


def stored(rng, U, powers, offset):
    """Columns of size 1, moved by up to 10^offset and put in units of 10^powers."""
    return (U + 10.0**offset * rng.uniform(-1, 1, 3) * rng.integers(0, 2, 3)) * 10.0 ** np.array(
        powers
    )


def in_chunks(X, y):
    return [lmfast.Chunks(lambda: zip(np.array_split(X, 3), np.array_split(y, 3), strict=True))]


@pytest.mark.parametrize("source", [lambda X, y: (X, y), in_chunks], ids=["array", "chunks"])
@given(
    seeds,
    st.sampled_from([6, 40, 5000]),
    powers,
    st.integers(-100, 100),
    st.integers(0, 11),
    st.floats(0, 1),
    st.integers(0, 12),
)
def test_least_squares(source, seed, rows, powers, y_power, digits, share, closeness):
    """An offset and a near-dependence share `digits`, so that the stored values keep full rank."""
    rng = np.random.default_rng(seed)
    U = rng.standard_normal((rows, 3))
    U[:, 2] = U[:, 0] - U[:, 1] + 10.0 ** -(digits * share) * U[:, 2]
    X = stored(rng, U, powers, digits * (1 - share))
    y = (U @ rng.standard_normal(3) + 10.0**-closeness * rng.standard_normal(rows)) * 10.0**y_power
    fit, right = lmfast.ols(*source(X, y)), exact_ols(X, y)
    assert fit.rank == 4
    assert (abs(fit.params - right) <= 1e-9 * np.maximum(abs(right), fit.stderr)).all()


@pytest.mark.parametrize("source", [lambda X, y: (X, y), in_chunks], ids=["array", "chunks"])
@given(
    seeds,
    st.sampled_from([12, 150]),
    powers,
    st.integers(0, 6),
    st.floats(0, 1),
    st.sampled_from([0.5, 3, 30]),
)
def test_logistic(source, seed, rows, powers, digits, share, strength):
    """Strong effects bring the classes near to separation, and often past it."""
    rng = np.random.default_rng(seed)
    plain = rng.standard_normal((rows, 3))
    y = np.r_[0, 1, coin(rng, plain[2:] @ rng.normal(0, strength, 3))]
    U = np.c_[plain[:, :2], plain[:, 0] - plain[:, 1] + 10.0 ** -(digits * share) * plain[:, 2]]
    X = stored(rng, U, powers, digits * (1 - share))
    if separated(with_ones(plain) * (2 * y - 1)[:, None]):
        with pytest.raises(lmfast.SeparationError):
            lmfast.logistic(*source(X, y))
        return
    fit = lmfast.logistic(*source(X, y))
    step, errors = exact_newton_step(X, y, fit.params)
    assert (abs(step) <= 1e-7 * np.maximum(abs(fit.params), errors)).all()
    assert_allclose(fit.stderr, errors, 1e-6)


@pytest.mark.parametrize("model", [lmfast.ols, lmfast.logistic])
def test_results_past_the_range_of_float64_are_refused(rng, model):
    x, y = rng.standard_normal(50), rng.integers(0, 2, 50)
    with pytest.raises(ValueError, match="overflow"):
        model(x * 1e-320, y)


@pytest.mark.parametrize("model", ["ols", "logistic", "gaussian_nb"])
def test_a_fit_of_more_than_two_billion_values(rng, model):
    """Rows overlap in memory and repeat, so the fit is that of one period."""
    period, cols = 4096, 16
    base = np.tile(rng.integers(0, 99, period, np.uint8), 2**15 + 3)
    X = np.lib.stride_tricks.sliding_window_view(base, cols)[: period * (2**15 + 2)]
    y, fit = np.tile(rng.random(period) < 0.4, 2**15 + 2), getattr(lmfast, model)
    assert X.size > 2**31
    got, expected = fit(X, y), fit(X[:period], y[:period])
    assert_allclose(got.predict(X[:99]) * 1.0, expected.predict(X[:99]) * 1.0, 1e-9)
    name = "means" if model == "gaussian_nb" else "params"
    assert_allclose(getattr(got, name), getattr(expected, name), 1e-6)
    assert got.n_obs == len(X)


@pytest.mark.no_asan
@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize(
    "call",
    [
        "ols(X, y)",
        "ols(X, y, l2=1)",
        "ols(X.T, X[0])",
        "logistic(X, y)",
        "multinomial(X[:, :400], np.arange(len(X)) % 40, l2=1, solver='newton')",
        "lda(X, y)",
        "qda(X[:, :2000], np.arange(len(X)) % 50)",
        "OLSAccumulator().update(X, y)",
        "rolling_ols(X[:3000, :1500], y[:3000], None)",
    ],
)
def test_a_workspace_that_cannot_fit_is_refused(call):
    code = f"""import resource, numpy as np, lmfast
base, y = np.random.default_rng(0).random(50_000), np.arange(40_000) % 2
X = np.lib.stride_tricks.sliding_window_view(base, 9000)[:40_000]
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
try:
    lmfast.{call}
except MemoryError as error:
    print(error)
print(lmfast.ols([1, 2], [3, 5]).coef)"""
    refusal, afterwards = run_python(
        code, OPENBLAS_NUM_THREADS="1", LMFAST_NUM_THREADS="2"
    ).stdout.splitlines()
    assert refusal.startswith("this fit needs about")
    assert int(refusal.split()[4]) > 1024
    assert afterwards == "[2.]"


@pytest.mark.no_asan
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_other_threads_fit(rng):
    X, y = rng.standard_normal((30_000, 8)), rng.integers(0, 2, 30_000)
    right, done = lmfast.logistic(X, y).params, threading.Event()

    def keep_fitting():
        while not done.is_set():
            assert_array_equal(lmfast.logistic(X, y, n_threads=3).params, right)

    (thread := threading.Thread(target=keep_fitting)).start()
    statuses = []
    for _ in range(10):
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(int((lmfast.logistic(X, y, n_threads=3).params != right).any()))
        statuses.append(os.waitpid(child, 0)[1])
    done.set()
    thread.join()
    assert not any(statuses)
