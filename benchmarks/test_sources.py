"""Rows in chunks and on Dask, beside dask-ml and Dask's own least squares."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import lmfast
import machine
import numpy as np
import peers
import pytest
import workloads
from dask_ml import linear_model
from distributed import Client, LocalCluster, wait
from scipy.special import expit

CHUNK_ROWS = 100_000


@pytest.fixture(params=["threads", "2 workers"])
def scheduler(request):
    with ExitStack() as stack:
        if request.param != "threads":
            options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
            cluster = stack.enter_context(
                LocalCluster(n_workers=2, threads_per_worker=1, **options)
            )
            stack.enter_context(Client(cluster))
        yield request.param


def problem(model, shape):
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng)
    if model == "ols":
        y = scores + rng.standard_normal(len(X))
        return X, y, lambda params: np.sum((y - params[0] - X @ params[1:]) ** 2)
    y = 1.0 * (rng.random(len(X)) < expit(scores))
    return X, y, lambda params: np.logaddexp(0, (1 - 2 * y) * (params[0] + X @ params[1:])).sum()


def dask_lstsq(X, y):
    ones = da.ones((len(X), 1), chunks=(X.chunks[0], 1))
    return da.linalg.lstsq(da.hstack([ones, X]).rechunk({1: -1}), y)[0].compute()


def dask_ml_fit(kind, solver, X, y, tol):
    return peers.params_of(kind(solver=solver, C=1e15, tol=tol, max_iter=50), X, y)


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize("shape", ["iid 4,000,000×20", "messy 1,000,000×50"])
@pytest.mark.filterwarnings("ignore")
def test_dask(race, scheduler, model, shape):
    X, y, objective = problem(model, shape)
    data = dask.persist(da.from_array(X, (CHUNK_ROWS, -1)), da.from_array(y, CHUNK_ROWS))
    if scheduler != "threads":
        wait(data)
    kind = linear_model.LinearRegression if model == "ols" else linear_model.LogisticRegression
    others = {"dask lstsq": [partial(dask_lstsq, *data)]} if model == "ols" else {}
    for solver in ("newton", "lbfgs"):
        others[f"dask-ml {solver}"] = [
            partial(dask_ml_fit, kind, solver, *data, tol) for tol in (1e-2, 1e-4, 1e-6)
        ]
    race(
        f"{model} {shape}, Dask on {scheduler}",
        lambda: getattr(lmfast, model)(*data, cov=None).params,
        others,
        objective,
        target=3,
        limit=machine.least_seconds(X.size, X.nbytes, X.shape[1] + 3),
    )


@pytest.mark.parametrize(
    ("way", "shape", "rows"),
    [
        ("ols", "messy 2,000,000×20", CHUNK_ROWS),
        ("ols", "messy 2,000,000×20", 2_000),
        ("logistic", "messy 2,000,000×20", CHUNK_ROWS),
        ("accumulator", "messy 2,000,000×20", CHUNK_ROWS),
        ("accumulator", "collinear 2,000,000×20", CHUNK_ROWS),
        ("accumulator", "messy 2,000,000×20", 2_000),
    ],
)
def test_chunks(race, way, shape, rows):
    """The peer is lmfast itself, with all the rows at once."""
    model = "ols" if way == "accumulator" else way
    X, y, objective = problem(model, shape)
    chunks = [(X[k : k + rows], y[k : k + rows]) for k in range(0, len(X), rows)]

    def ours():
        if way != "accumulator":
            return getattr(lmfast, model)(lmfast.Chunks(lambda: chunks)).params
        total = lmfast.OLSAccumulator()
        for chunk in chunks:
            total.update(*chunk)
        return total.fit().params

    race(
        f"{way} {shape}, chunks of {rows:,}",
        ours,
        {"lmfast on the array": [lambda: getattr(lmfast, model)(X, y).params]},
        objective,
        target=None,
        limit=machine.least_seconds(X.size, X.nbytes, X.shape[1] + 3),
    )


def test_beyond_memory(capsys):
    with capsys.disabled():
        subprocess.run([sys.executable, Path(__file__).with_name("beyond_memory.py")], check=True)
