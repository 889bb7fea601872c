"""Every family gives the same fit from every kind of container."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from chunking import Counted, assert_same
from glms import EVERY_MODEL
from numpy.testing import assert_allclose

pytestmark = pytest.mark.parametrize("model", EVERY_MODEL.values(), ids=EVERY_MODEL)


@pytest.fixture
def table(rng, model):
    frame = pd.DataFrame({"x": rng.standard_normal(1200), "g": rng.choice(list("abcd"), 1200)})
    frame["y"] = model.sample(rng, 0.5 * frame.x.to_numpy() + 0.3 * (frame.g == "c").to_numpy())
    return frame.assign(w=rng.integers(0, 3, 1200), t=rng.uniform(1, 1.3, 1200))


def arrays(table):
    return np.c_[table.x, pd.get_dummies(table.g, drop_first=True)], table.y.to_numpy()


def rate(model):
    return "exposure" if model.link in ("log", "cloglog") else "offset"


def test_frames_formulas_and_sparse_matrices(model, table):
    X, y = arrays(table)
    right = model(X, y, sample_weight=table.w.to_numpy(), **{rate(model): table.t.to_numpy()})
    means = right.predict(X, **{rate(model): table.t.to_numpy()})
    columns = table.to_dict("list")
    for frame in (table, table.convert_dtypes(), pl.DataFrame(columns), pa.table(columns), columns):
        fit = model("y ~ x + g", frame, sample_weight="w", **{rate(model): "t"})
        assert_allclose([fit.params, fit.stderr], [right.params, right.stderr], atol=1e-7)
        assert_allclose(fit.predict(frame), means, rtol=1e-6)
    for other in (table[["x", "g"]], sp.csr_array(X), sp.csc_matrix(X)):
        fit = model(other, table.y, sample_weight=table.w, **{rate(model): table.t})
        assert_allclose([fit.params, fit.stderr], [right.params, right.stderr], atol=1e-7)


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC3"}, {"l2": 5.0}, {"l1": 10.0}, {"bounds": (0, 0.2)}], ids=str
)
def test_chunks(model, table, options):
    X, y = arrays(table)
    by_row = {"sample_weight": table.w.to_numpy(), rate(model): table.t.to_numpy()}
    whole, parts = model(X, y, **by_row, **options), model(Counted(X, y, **by_row), **options)
    assert_same(parts, whole, 1.0)
    assert parts.theta == pytest.approx(whole.theta)
    lazy = np.concatenate(list(parts.predict(Counted(X, y, **by_row))))
    assert_allclose(lazy, whole.predict(X, **{rate(model): by_row[rate(model)]}), rtol=1e-6)


def test_dask(model, table):
    X, y = arrays(table)
    assert_same(model(da.from_array(X, (500, -1)), da.from_array(y, 500)), model(X, y))
    frame, named = dd.from_pandas(table, 2), {rate(model): "t"}
    fit, right = (model("y ~ x + g", rows, **named) for rows in (frame, table))
    assert_same(fit, right)
    assert_allclose(fit.predict(frame).compute(), right.predict(table), rtol=1e-6)


def test_paths_on_chunks(model, table):
    X, y = arrays(table)
    found, right = model.path(Counted(X, y, [0, 700]), penalties=3), model.path(X, y, penalties=3)
    assert_allclose(found.coefs, right.coefs, atol=1e-7)


@pytest.mark.parametrize("penalty", [{"l2": 3.0}, {"l1": 1.0}], ids=str)
def test_more_columns_than_rows(rng, model, penalty):
    X = sp.random_array((150, 2500), density=0.02, rng=rng, format="csr")
    y = model.sample(rng, X @ rng.normal(0, 0.1, 2500))
    fit = model(X, y, **penalty)
    assert_allclose(fit.params, model(X.toarray(), y, **penalty).params, atol=2e-6)
