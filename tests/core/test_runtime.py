"""Threads, processes, memory, and the result objects."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import lmfast
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import coin, messy
from processes import run_python


@pytest.fixture
def data(rng):
    X, scores = messy(rng, 40_000, 8)
    return X, coin(rng, scores)


def test_fits_from_many_threads_at_once(data):
    with ThreadPoolExecutor(6) as pool:
        fits = list(pool.map(lambda _: lmfast.logistic(*data, n_threads=3), range(24)))
    assert len({fit.params.tobytes() for fit in fits}) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_after_fork(data):
    before = lmfast.logistic(*data, n_threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        after = pool.apply_async(lmfast.logistic, data, {"n_threads": 2}).get(timeout=60)
    assert_array_equal(after.params, before.params)


@pytest.fixture
def ctrl_c():
    """A background job starts with SIGINT ignored, and Python then installs no handler."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def test_ctrl_c_ends_a_fit(data, ctrl_c):
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        lmfast.logistic(*data, solver="gd", max_iter=10**9, tol=0)
    assert lmfast.logistic(*data).converged


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("3", "5", "3"), ("", "5,2", "5"), ("", "", "1")]
)
@pytest.mark.skipif(sys.platform != "linux", reason="sets the CPU affinity")
def test_default_thread_count(ours, openmp, expected):
    code = """import os, lmfast
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(lmfast.get_num_threads()); lmfast.set_num_threads(7); print(lmfast.get_num_threads())"""
    assert run_python(code, LMFAST_NUM_THREADS=ours, OMP_NUM_THREADS=openmp).stdout.split() == [
        expected,
        "7",
    ]


@pytest.mark.parametrize("data", ["X, y", "lmfast.Chunks(lambda: [(X, y)])"])
@pytest.mark.parametrize("rows", [100, 100_000])
def test_exit_while_a_daemon_thread_fits(data, rows):
    code = f"""import threading, time, numpy as np, lmfast
X, y = np.random.default_rng(0).random(({rows}, 5)), np.arange({rows}) % 3
def fit():
    while True: lmfast.multinomial({data})
for _ in range(3): threading.Thread(target=fit, daemon=True).start()
time.sleep(0.3)"""
    ended = run_python(code)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_long_fit_in_a_finaliser_at_exit():
    code = """import os, numpy as np, lmfast
class Late:
    def __init__(self):
        self.fit, self.write = lmfast.multinomial, os.write
        self.data = np.random.default_rng(0).random((200_000, 40)), np.arange(200_000) % 8
        self.fit(*self.data, max_iter=9, tol=1.0)
    def __del__(self):
        self.write(1, b"%d" % self.fit(*self.data, solver="newton").converged)
late = Late()"""
    ended = run_python(code)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "1", "")


def test_choice_of_instruction_set():
    code = "import lmfast; print(lmfast.build_info()['isa'])"
    assert run_python(code).stdout.strip() == (
        os.environ.get("LMFAST_ISA") or lmfast._core._cpu.supported[0]
    )
    assert "LMFAST_ISA is 'mmx'" in run_python(code, LMFAST_ISA="mmx").stderr


def test_only_numpy_is_imported():
    code = (
        "import lmfast, sys; print(sorted({'numpy', 'numpy.random', 'scipy'} & set(sys.modules)))"
    )
    assert run_python(code).stdout.strip() == "['numpy']"


def test_more_than_two_billion_values_in_a_view(rng):
    base = rng.integers(-3, 4, 2**19 + 2**8 + 2**12).astype(float)
    X = np.lib.stride_tricks.sliding_window_view(base, 2**12)
    coef = np.eye(1, 2**12, 2**12 - 1)[0]
    loss, _ = lmfast.kernels.logistic_loss_grad(X, np.zeros(len(X)), coef)
    assert X.size > 2**31
    assert loss == pytest.approx(np.logaddexp(0, X[:, -1]).sum(), rel=1e-12)


@pytest.mark.parametrize("model", [lmfast.ols, lmfast.logistic])
def test_results_are_small_and_immutable(model, data):
    X = data[0].astype(np.float32)[::2, ::2]
    tracemalloc.start()
    fit = model(X, data[1][::2])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 10
    alive = weakref.ref(X)
    del X
    assert alive() is None
    for result in (fit, pickle.loads(pickle.dumps(fit))):
        assert_array_equal(result.params, fit.params)
        assert repr(result).startswith(f"{type(fit).__name__}(intercept=")
        with pytest.raises(AttributeError):
            result.rank = 0
        with pytest.raises(ValueError, match="read-only"):
            result.coef[0] = 0
