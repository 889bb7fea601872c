"""Absorbed effects, two-way clusters and lags, on chunks and on Dask."""

import dask.dataframe
import lmfast
import numpy as np
import pytest
from chunking import Counted, assert_same
from glms import EVERY_MODEL
from numpy.testing import assert_allclose
from panels import careers, panel


@pytest.fixture
def table(rng):
    table = panel(rng, 1200)
    table["y"] = rng.poisson(np.exp(table.score)) * (table.a != 3)
    table.loc[0, "a"] = 77  # The first chunk holds only a singleton.
    return table.assign(b=table.b.map("year {}".format))


@pytest.mark.parametrize(
    "model", [lmfast.ols, *map(EVERY_MODEL.get, ["poisson", "estimated theta"])]
)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z | a", {}),
        ("y ~ x + C(c) | a + b", {"cluster": ["a", "b"], "sample_weight": "w"}),
        ("y ~ x + I(2 * a) | a + b:c", {"cov": "HC1"}),
        ("y ~ x", {"absorb": ["b", "a"], "cluster": "c"}),
        ("y ~ x", {"cluster": ["a", "b"]}),
        ("y ~ x", {"cov": "HAC", "lags": 50}),
    ],
)
def test_chunks_give_the_fit_in_memory(table, model, formula, options):
    fit, expected = (model(formula, rows, **options) for rows in (Counted(table), table))
    assert_same(fit, expected)
    assert (fit.n_removed, fit.df_resid) == (expected.n_removed, expected.df_resid)
    assert_allclose(
        np.concatenate(list(fit.predict(Counted(table)))), expected.predict(table), 1e-6
    )


def test_arrays_in_chunks(table):
    X, y, codes = table[["x", "z"]].to_numpy(), table.y.to_numpy(), table[["a", "c"]].to_numpy()
    fit = lmfast.ols(Counted(X, y, absorb=codes, cluster=codes))
    assert_same(fit, lmfast.ols(X, y, absorb=codes, cluster=codes))


def test_a_hard_graph_takes_no_more_passes(rng):
    passes = []
    for table in (careers(rng, 2000, 300), panel(rng, 12_000, (2000, 300))):
        table["x"], table["y"] = rng.normal(size=(2, len(table)))
        chunks = Counted(table)
        assert_same(lmfast.ols("y ~ x | a + b", chunks), lmfast.ols("y ~ x | a + b", table))
        passes.append(chunks.passes)
    assert passes[0] == passes[1] <= 10


def test_dask(table):
    lazy = dask.dataframe.from_pandas(table, npartitions=11)
    for options in ({"cluster": ["a", "b"]}, {"cov": "HAC", "lags": 150}):
        fit, expected = (lmfast.ols("y ~ x | a + b", rows, **options) for rows in (lazy, table))
        assert_same(fit, expected)
    assert_allclose(fit.predict(lazy).compute(), expected.predict(table), 1e-8)
    factors = lazy[["a", "b"]]
    apart = lmfast.ols(lazy[["x"]], lazy.y, absorb=factors, cluster=factors)
    assert_allclose(apart.coef, expected.coef, 1e-10)
    assert_allclose(
        apart.predict(lazy[["x"]], absorb=factors).compute(), expected.predict(table), 1e-8
    )
