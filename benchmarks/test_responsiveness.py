"""How long Ctrl-C can go unheard, and how time and memory grow with the rows."""

import signal
import time
from contextlib import suppress
from functools import partial

import lmfast
import machine
import numpy as np
import pytest
import racing
import workloads


def problem(shape):
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng)
    return X, scores + rng.logistic(size=len(X))


CALLS = {
    "ols": lmfast.ols,
    "ols HC3": partial(lmfast.ols, cov="HC3"),
    "lasso CV": partial(lmfast.path, cv=5, penalties=30, standardize=True),
    "ridge CV": partial(lmfast.path, cv=5, l1_ratio=0, standardize=True),
    "logistic": lambda X, y: lmfast.logistic(X, y > 0, on_separation="stop"),
    "logistic l1": lambda X, y: lmfast.logistic(X, y > 0, l1=10.0, standardize=True),
    "multinomial": lambda X, y: lmfast.multinomial(X, np.digitize(y, [-2, 0, 2]), l2=1),
    "qda": lambda X, y: lmfast.qda(X, y > 0),
    "accumulator": lambda X, y: lmfast.OLSAccumulator().update(X, y).fit(),
    "rolling_ols": partial(lmfast.rolling_ols, window=5000),
    "ols_by": lambda X, y: lmfast.ols_by(X, y, np.arange(len(y)) // 5000),
}


class EnoughError(Exception):
    pass


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("shape", ["messy 12,000×1,999", "messy 10,000,000×10"])
@pytest.mark.filterwarnings("ignore")
def test_longest_deafness(capsys, call, shape):
    """Python runs a signal's handler only when the fit lets it. Two columns nearly coincide."""
    X, y = problem(shape)
    X[:, -1] = X[:, 0] * (1 + 1e-7 * np.sin(np.arange(len(X))))
    heard = [time.perf_counter()]

    def note(*_):
        heard.append(time.perf_counter())
        if heard[-1] > heard[0] + 6:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise EnoughError

    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with suppress(EnoughError):
        CALLS[call](X, y)
    signal.setitimer(signal.ITIMER_REAL, 0)
    with capsys.disabled():
        print(
            f"\n| deaf | {call} | {shape} | {np.diff([*heard, time.perf_counter()]).max():.2f} s |"
        )


@pytest.mark.parametrize("call", CALLS)
def test_ten_times_the_rows(capsys, call):
    X, y = problem("messy 3,000,000×12")
    runs = [partial(CALLS[call], X[:rows], y[:rows]) for rows in (len(X) // 10, len(X))]
    small, large = map(racing.settled_seconds, runs)
    less, more = (machine.peak_bytes(run) / 1e6 for run in runs)
    with capsys.disabled():
        print(
            f"\n| growth | {call} | {large / small:.1f}× the time | {less:.1f} to {more:.1f} MB |"
        )
