"""One suite over every kind of input: each must give what the dense array gives."""

import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression

ROWS = 1500
NAMES = [f"c{j}" for j in range(12)]


def columns_of(X):
    return {name: column.copy() for name, column in zip(NAMES, X.T, strict=True)}


def with_duplicates(X):
    """Each entry as two halves, in falling order of column."""
    rows = sp.csr_array(X[:, ::-1])
    parts = (np.repeat(rows.data / 2, 2), np.repeat(11 - rows.indices, 2), 2 * rows.indptr)
    return sp.csr_array(parts, X.shape)


def with_long_indices(X):
    columns = sp.csc_array(X)
    columns.indices, columns.indptr = (
        columns.indices.astype(np.int64),
        columns.indptr.astype(np.int64),
    )
    return columns


KINDS = {
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas mixed": lambda X: pd.DataFrame(columns_of(X)).astype(
        {
            "c0": int,
            "c1": bool,
            "c2": "Int16",
            "c3": "Float64",
            "c4": object,
            "c5": "double[pyarrow]",
        }
    ),
    "polars": lambda X: pl.DataFrame(columns_of(X)).cast({"c1": pl.Boolean, "c2": pl.Int32}),
    "arrow": lambda X: pa.concat_tables([pa.table(columns_of(part)) for part in np.split(X, [2])]),
    "dict": columns_of,
    "csr": sp.csr_array,
    "csr matrix": sp.csr_matrix,
    "csr duplicates": with_duplicates,
    "csc int64": with_long_indices,
    "coo": sp.coo_array,
    "lil": sp.lil_array,
}

FITS = {
    "ols": ("ols", {}),
    "ols HC1": ("ols", {"cov": "HC1", "fit_intercept": False}),
    "ols HC3": ("ols", {"cov": "HC3", "sample_weight": np.arange(ROWS) % 3}),
    "ridge": ("ols", {"l2": 9, "standardize": True}),
    "lasso": ("ols", {"l1": 40, "standardize": True}),
    "logistic": ("logistic", {"sample_weight": np.arange(ROWS) % 3}),
    "logistic clusters": ("logistic", {"cluster": np.arange(ROWS) % 40}),
    "firth": ("logistic", {"firth": True}),
    "logistic l1": ("logistic", {"l1": 3, "penalty_factor": np.arange(12) % 5 > 0}),
    "multinomial": ("multinomial", {}),
    "multinomial net": ("multinomial", {"l1": 1, "l2": 1}),
    **{name: (name, {}) for name in ["lda", "qda", "gaussian_nb", "bernoulli_nb"]},
}


def data(model):
    """A timestamp, a flag, counts, and columns that are mostly zero."""
    rng = np.random.default_rng(0)
    X, y = regression(model if model in ("ols", "logistic") else "multinomial", rng, ROWS, 12)
    X[:, 3:] *= rng.random((ROWS, 9)) < 0.08
    X[:, :3] = np.c_[
        1.75e9 + rng.integers(0, 9999, ROWS), rng.random(ROWS) < 0.1, rng.poisson(0.1, ROWS)
    ]
    return X, y


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FITS)
def test_same_answers(kind, name):
    model, options = FITS[name]
    X, y = data(model)
    given = KINDS[kind](X)
    fit, right = (
        getattr(lmfast, model)(given, y, **options),
        getattr(lmfast, model)(X, y, **options),
    )
    method = "predict" if model == "ols" else "predict_proba"
    assert_allclose(getattr(fit, method)(given), getattr(right, method)(X), atol=1e-7)
    if hasattr(right, "stderr"):
        assert_allclose([fit.params, fit.stderr], [right.params, right.stderr], rtol=1e-6)
    if name == "ols":
        assert_allclose(fit.influence(given, y), right.influence(X, y), rtol=1e-6)
        assert_allclose(fit.predict_interval(given), right.predict_interval(X), rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("model", "l1_ratio"), [("ols", 1), ("ols", 0), ("logistic", 0.5)])
def test_same_paths(kind, model, l1_ratio):
    X, y = data(model)
    options = {"model": model, "l1_ratio": l1_ratio, "penalties": 5, "cv": 3, "standardize": True}
    right = lmfast.path(X, y, **options).cv_loss
    assert_allclose(lmfast.path(KINDS[kind](X), y, **options).cv_loss, right, rtol=1e-7)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "pandas mixed"])
def test_missing_values_are_named_or_dropped(kind):
    X, y = data("ols")
    X[7, 5], y[9] = np.nan, np.nan
    given, keep = KINDS[kind](X), ~np.isin(np.arange(ROWS), [7, 9])
    with pytest.raises(ValueError, match=r"X has NaN at row 7, column ('c5'|5);"):
        lmfast.ols(given, y)
    fit, right = lmfast.ols(given, y, missing="drop"), lmfast.ols(X[keep], y[keep])
    assert (fit.n_obs, fit.n_dropped) == (ROWS - 2, 2)
    assert_allclose(fit.params, right.params, rtol=1e-9)
    assert list(np.flatnonzero(np.isnan(fit.predict(given)))) == [7]
    assert_allclose(
        np.array(fit.influence(given, y))[:, keep], right.influence(X[keep], y[keep]), rtol=1e-6
    )


@pytest.mark.parametrize("kind", KINDS)
def test_rank_and_separation(kind):
    X, y = data("logistic")
    X[:, 7] = 2.54 * X[:, 6]
    assert lmfast.ols(KINDS[kind](X), y).aliased in ([6, 7], ["c6", "c7"])
    with pytest.raises(lmfast.SeparationError, match=r"column ('c1'|1):"):
        lmfast.logistic(KINDS[kind](X), np.maximum(y, X[:, 1]))


@pytest.mark.parametrize("kind", KINDS)
def test_columns_so_close_that_they_need_qr(kind):
    X, y = data("ols")
    X[:, 7] = X[:, 6] + 1e-7 * X[:, 7] * X[:, 6].std() / X[:, 7].std()
    right, given = lmfast.ols(X, y), KINDS[kind](X)
    for fit in (lmfast.ols(given, y), lmfast.OLSAccumulator().update(given, y).fit()):
        assert fit.rank == 13
        assert_allclose([fit.params, fit.stderr], [right.params, right.stderr], rtol=1e-5)


@pytest.mark.parametrize("kind", ["pandas mixed", "polars", "csr"])
def test_same_bits_on_any_threads(kind):
    X, y = data("logistic")
    given = KINDS[kind](np.tile(X, (30, 1)))
    one, three = (lmfast.logistic(given, np.tile(y, 30), n_threads=count) for count in (1, 3))
    assert_array_equal(one.covariance, three.covariance)


@pytest.mark.parametrize("make", [sp.csr_array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("l2", [0, 2])
def test_more_columns_than_rows(rng, make, l2):
    X, y = rng.standard_normal((20, 300)) * (rng.random((20, 300)) < 0.1), rng.standard_normal(20)
    assert_allclose(
        lmfast.ols(make(X), y, l2=l2).params, lmfast.ols(X, y, l2=l2).params, atol=1e-12
    )
