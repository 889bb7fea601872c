"""Frames, dates and labels that scikit-learn's estimators take."""

import tracemalloc
import warnings

import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from lmfast import sklearn as ours
from numpy.testing import assert_allclose
from sklearn import linear_model, naive_bayes

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture
def X(rng):
    return rng.standard_normal((60, 3))


@pytest.fixture
def y(rng, X):
    return (X[:, 0] + rng.standard_normal(60) > 0).astype(int)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("name", ours.__all__)
def test_indexes_that_differ_pair_by_position(rng, X, y, name):
    kind, y = getattr(ours, name), y + 1
    found = kind().fit(pd.DataFrame(X), pd.Series(y, rng.permutation(90)[:60]))
    assert_allclose(answers(found, X), answers(kind().fit(X, y), X), atol=1e-7)
    with pytest.raises(ValueError, match="index of y differs from that of X"):
        kind().fit(pd.DataFrame(X), pd.Series(y)[::-1])


def test_only_a_reordering_of_an_index_is_refused(X, y):
    with pytest.raises(ValueError, match="index of sample_weight differs from that of y"):
        ours.Ridge().fit(X, pd.Series(y), pd.Series(y + 1)[::-1])
    table = pd.DataFrame(X, [0] * 20 + [1] * 40)
    right = linear_model.Ridge().fit(X, y).coef_
    for index in ([1] * 20 + [0] * 40, pd.MultiIndex.from_arrays([y, y]), list("ab") * 30):
        assert_allclose(ours.Ridge().fit(table, pd.Series(y, index)).coef_, right)


@pytest.mark.parametrize("make", [pd.DataFrame, lambda d: pd.DataFrame(d).to_numpy()])
@pytest.mark.parametrize("name", ["LinearRegression", "RidgeCV"])
@pytest.mark.parametrize("kind", ["M8", "m8"])
def test_dates_are_counted_in_the_unit_of_the_fit(rng, y, make, name, kind):
    seconds = rng.integers(10**6, size=60)
    dates = seconds.astype(f"{kind}[s]")
    found = getattr(ours, name)().fit(make({"t": dates}), y)
    right = linear_model.LinearRegression().fit(make({"t": dates}), y)
    assert_allclose(found.coef_, right.coef_)
    finer = make({"t": dates.astype(f"{kind}[ns]")})
    assert_allclose(found.predict(finer), right.intercept_ + seconds * right.coef_)
    dates[3] = "NaT"
    with pytest.raises(ValueError, match="row 3"):
        getattr(ours, name)().fit(make({"t": dates}), y)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_dates_beside_numbers_and_numbers_held_as_text(rng, X, y, make):
    ticks = rng.integers(100, size=60)
    table = make({"t": ticks.astype("M8[ms]"), "x": X[:, 0], "text": [str(v) for v in X[:, 1]]})
    numbers = np.c_[ticks, X[:, :2]]
    right = naive_bayes.GaussianNB().fit(numbers, y).predict_proba(numbers)
    assert_allclose(ours.GaussianNB().fit(table, y).predict_proba(table), right)
    with pytest.raises(TypeError, match="column 'w' holds text, such as 'many'"):
        ours.Ridge().fit(make({"w": ["1", "many"]}), [0, 1])


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (ours.LinearRegression(), "predict"),
        (ours.LinearDiscriminantAnalysis(), "transform"),
        (ours.LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"), "predict_proba"),
        (ours.GaussianNB(), "predict_joint_log_proba"),
    ],
)
def test_every_method_counts_dates_in_the_unit_of_the_fit(rng, X, y, model, method):
    numbers = pd.DataFrame({"t": rng.integers(100, size=60), "x": X[:, 0]})
    right = getattr(model.fit(numbers, y), method)(numbers)
    dates = numbers.assign(t=numbers.t.astype("M8[s]"))
    finer = dates.assign(t=dates.t.astype("M8[ns]").astype("category"))
    assert_allclose(getattr(model.fit(dates, y), method)(finer), right)


def test_durations_as_the_target(rng, X):
    y = pd.Series(rng.integers(1000, size=60).astype("m8[s]"))
    found, right = (m.LinearRegression().fit(X, y) for m in (ours, linear_model))
    assert_allclose(found.coef_, right.coef_)


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "LogisticRegression", "BernoulliNB"])
@pytest.mark.parametrize("with_dense", [False, True])
def test_a_sparse_frame_stays_sparse(rng, name, with_dense):
    rows, levels = 20_000, 400
    table = pd.get_dummies(rng.integers(levels, size=rows), sparse=True, prefix="level")
    matrix, y = table.sparse.to_coo().astype(float), rng.integers(2, size=rows)
    if with_dense:
        table = pd.concat([table, pd.Series(rng.normal(size=rows), name="x")], axis=1)
        matrix = sp.hstack([matrix, table[["x"]].to_numpy()])
    tracemalloc.start()
    model = getattr(ours, name)().fit(table, y)
    found, peak = answers(model, table), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * levels / 2
    assert list(model.feature_names_in_) == list(table)
    assert_allclose(found, answers(getattr(ours, name)().fit(matrix, y), matrix), atol=1e-7)


def test_a_sparse_frame_may_leave_out_another_value(X, y):
    X = X.round()
    table = pd.DataFrame(X).astype(pd.SparseDtype(float, 1.0))
    assert_allclose(ours.Ridge().fit(table, y).coef_, linear_model.Ridge().fit(X, y).coef_)


@pytest.mark.parametrize("labels", [np.arange(30), np.arange(30).astype(str)])
@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [
        ("LogisticRegression", linear_model, {"solver": "newton-cg", "tol": 1e-12}),
        ("GaussianNB", naive_bayes, {"var_smoothing": 0.5}),
        ("BernoulliNB", naive_bayes, {}),
    ],
)
def test_one_row_for_each_class(X, labels, name, theirs, options):
    with pytest.warns(UserWarning, match="classes"):
        found = getattr(ours, name)(**options).fit(X[:30], labels)
    with warnings.catch_warnings(action="ignore"):
        right = getattr(theirs, name)(**options).fit(X[:30], labels)
    assert_allclose(found.predict_proba(X), right.predict_proba(X), atol=1e-7)
    with pytest.raises(ValueError, match="too many to be classes"):
        lmfast.multinomial(X[:30], labels, l2=1)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("make", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_float32_stays_float32_through_a_transform(X, y, make, output):
    narrow = (X + 1e4).astype(np.float32)
    narrow, wide = make(narrow), make(narrow.astype(float))
    model = ours.LinearDiscriminantAnalysis().set_output(transform=output)
    right = model.fit(wide, y).transform(narrow)
    found = model.fit_transform(narrow, y)
    assert type(found) is type(right)
    assert np.asarray(found).dtype == np.float32
    assert_allclose(found, right, atol=1e-6)
    for values in (right, model.transform(wide), model.coef_, model.predict_proba(narrow)):
        assert np.asarray(values).dtype == np.float64
