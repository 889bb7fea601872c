"""Rows that are seen once: OLSAccumulator and partial_fit."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import lmfast
import lmfast.sklearn as ours
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from chunking import assert_same
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import exact_ols, regression
from sklearn import naive_bayes


def accumulate(X, y, size, weights=None, **options):
    total = lmfast.OLSAccumulator(**options)
    for first in range(0, len(y), size):
        rows = slice(first, first + size)
        total.update(X[rows], y[rows], None if weights is None else weights[rows])
    return total


@pytest.mark.parametrize("size", [1, 3, 7, 100, 600])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2": 5.0, "cov": "classical"},
        {"l1": 30.0, "l2": 1.0, "standardize": True},
        {"l2": 9.0, "standardize": True, "penalty_factor": [0, 1, 2, 1, 1]},
    ],
    ids=str,
)
def test_equals_the_fit_in_memory(rng, size, intercept, options):
    X, y = regression("ols", rng, 600, 5)
    Y, weights = np.c_[y, rng.normal(size=600)], rng.integers(0, 4, 600) * 0.7
    got = accumulate(X, Y, size, weights, fit_intercept=intercept).fit(**options)
    assert_same(got, lmfast.ols(X, Y, sample_weight=weights, fit_intercept=intercept, **options))


@given(st.integers(0, 2**32), st.integers(1, 80), st.integers(-140, 140), st.integers(-250, 250))
def test_units_and_origins(seed, size, digits, weight_digits):
    rng = np.random.default_rng(seed)
    X, y = regression("ols", rng, 80, 2)
    X = np.c_[X * 10.0**digits, 1.75e9 + np.arange(80.0), np.arange(80) > 70]
    weights = rng.random(80) * 10.0**weight_digits
    assert_same(accumulate(X, y, size, weights).fit(), lmfast.ols(X, y, sample_weight=weights))


@pytest.mark.parametrize("size", [1, 50, 400])
@pytest.mark.parametrize(("degree", "tolerance"), [(4, 1e-10), (8, 1e-6)])
def test_ill_conditioned_columns_keep_the_digits_of_qr(rng, size, degree, tolerance):
    X = rng.uniform(1, 2, (400, 1)) ** np.arange(1, degree + 1)
    y = X.sum(axis=1) + 1e-3 * rng.normal(size=400)
    fit = accumulate(X, y, size).fit()
    assert fit.rank == degree + 1
    assert_allclose(fit.params, exact_ols(X, y), 0, tolerance * abs(fit.params).max())


@pytest.mark.parametrize("size", [1, 64, 3000])
def test_dependent_columns(rng, size):
    X, y = regression("ols", rng, 3000, 2)
    X = np.c_[X, 2.54 * X[:, 0], np.eye(3)[np.arange(3000) // 1000], np.full(3000, 0.1)]
    assert_same(accumulate(X, y, size).fit(), lmfast.ols(X, y))


def test_a_lasso_shares_among_equal_columns(rng):
    x, y = rng.normal(size=(2, 300))
    assert_allclose(
        accumulate(np.c_[x, x], x + y, 300).fit(l1=1.0).coef,
        lmfast.ols(x, x + y, l1=1.0).coef[0] / 2,
    )
    tiny = lmfast.ols([[1, 1], [0, 1e-16], [0, 0]], [1, 0.5, 0.5], l1=0.1, fit_intercept=False)
    assert_allclose(tiny.coef, 0.45)


def test_a_far_first_row_of_little_weight(rng):
    X, y = regression("ols", rng, 100, 2)
    weights = np.ones(100)
    X[0], weights[0] = 1e15, 1e-40
    assert_same(accumulate(X, y, 1, weights).fit(), lmfast.ols(X, y, sample_weight=weights))


def test_merge_and_pickle(rng):
    X, y = regression("ols", rng, 4000, 3)
    first, second = accumulate(X[:3000], y[:3000], 1), accumulate(X[3000:], y[3000:], 1000)
    before = pickle.dumps(second)
    total = lmfast.OLSAccumulator().merge(pickle.loads(pickle.dumps(first))).merge(second)
    assert_same(total.merge(lmfast.OLSAccumulator()).fit(), lmfast.ols(X, y))
    assert pickle.dumps(second) == before
    assert len(pickle.dumps(first)) < 2000


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        (([[1, np.nan]], [1]), "X has NaN at row 0, column 1"),
        (([[1, 2]], [np.inf]), "y has inf"),
        (([[1, 2]], [1], [-1]), "negative"),
        (([[1, 2]], [1, 2]), "y has 2 rows"),
        (([[1, 2, 3]], [1]), "number of columns of X: 3, not 2"),
        (([[1, 2]], [[1, 2]]), "shape of a row of y"),
        (([[1, 2], [1, 2]], [1, 1], [1e308, 1e308]), "overflows"),
    ],
)
def test_a_refused_chunk_changes_nothing(rng, chunk, message):
    total = accumulate(*regression("ols", rng, 20, 2), 5)
    before = pickle.dumps(total)
    with pytest.raises(ValueError, match=message):
        total.update(*chunk)
    assert pickle.dumps(total) == before


def test_frames_sparse_rows_and_empty_chunks(rng):
    X = pd.DataFrame({"a": rng.normal(size=90), "kind": pd.Categorical(np.repeat(list("xyz"), 30))})
    y = rng.normal(size=90)
    X.loc[3, "a"] = np.nan
    total = lmfast.OLSAccumulator(missing="drop").update(X[:0], y[:0]).update(X[:3], y[:3])
    total.update(X[3:4], y[3:4]).update(X[["kind", "a"]][4:], y[4:])
    assert_same(total.fit(), lmfast.ols(X, y, missing="drop"))
    sparse = scipy.sparse.random_array((90, 6), density=0.3, rng=rng, format="csr")
    assert_same(accumulate(sparse, y, 40).fit(), lmfast.ols(sparse, y))
    with pytest.raises(ValueError, match="no rows"):
        lmfast.OLSAccumulator().update([1], [1], [0]).fit()


@pytest.mark.parametrize(
    "estimator",
    [ours.LinearRegression(), ours.Ridge([1, 50]), ours.Lasso(0.1), ours.ElasticNet(0.1)],
    ids=str,
)
def test_partial_fit_of_least_squares(rng, estimator):
    X, y = regression("ols", rng, 200, 3)
    Y, weights = np.c_[y, -y], rng.random(200) + 0.1
    for rows in np.split(np.arange(200), [1, 2, 90]):
        estimator.partial_fit(X[rows], Y[rows], weights[rows])
        with pytest.raises(ValueError, match="NaN"):
            estimator.partial_fit(X[:2], Y[:2] * np.nan)
    got = estimator.predict(X)
    assert_allclose(got, estimator.fit(X, Y, weights).predict(X), 1e-8)
    assert not hasattr(estimator, "partial_fit")


@pytest.mark.parametrize(
    "name",
    ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis", "GaussianNB", "BernoulliNB"],
)
@pytest.mark.parametrize("singular", [False, True])
def test_partial_fit_of_generative_estimators(rng, name, singular):
    X, y = regression("multinomial", rng, 400, 3)
    X, y = X[np.argsort(y)], np.array(list("abcd"))[np.sort(y)]
    X = np.c_[X, X[:, 0] + X[:, 1], np.full(400, 0.1)] if singular else X + np.array([1e6, 0, 0])
    estimator, whole = getattr(ours, name)(), getattr(ours, name)().fit(X, y)
    for rows in np.split(np.arange(400), [1, 2, 90, 250, 251]):
        estimator.partial_fit(X[rows], y[rows], classes=list("cadb"))
    assert_array_equal(estimator.classes_, whole.classes_)
    assert_allclose(estimator.predict_proba(X), whole.predict_proba(X), atol=1e-7)
    resumed = getattr(ours, name)().fit(X[::2], y[::2]).partial_fit(X[1::2], y[1::2])
    assert_allclose(resumed.predict_proba(X), whole.predict_proba(X), atol=1e-7)
    with pytest.raises(ValueError, match="not among"):
        resumed.partial_fit(X[:1], ["e"])


@pytest.mark.parametrize("name", ["GaussianNB", "BernoulliNB"])
@pytest.mark.parametrize("seen", [[1], [0, 2]])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_naive_bayes_lists_classes_not_yet_seen(rng, name, seen):
    X, y = rng.normal(size=(50, 3)), rng.choice(seen, 50)
    got, expected = (
        getattr(module, name)().partial_fit(X, y, [0, 1, 2]) for module in (ours, naive_bayes)
    )
    assert_allclose(got.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    assert_array_equal(got.predict(X), expected.predict(X))
    assert_array_equal(got.class_count_, expected.class_count_)


def test_threads_can_share_one(rng):
    rows, total = rng.standard_normal((20_000, 60)), lmfast.OLSAccumulator()

    def add(part):
        total.update(part[::2, 1:], part[::2, 0])
        total.merge(lmfast.OLSAccumulator().update(part[1::2, 1:], part[1::2, 0]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, np.split(rows, 80)))
    fit = total.fit()
    assert total.n_obs == fit.n_obs == len(rows)
    assert_allclose(fit.params, lmfast.ols(rows[:, 1:], rows[:, 0]).params, atol=1e-12)


@pytest.mark.parametrize(
    "model", [ours.LinearDiscriminantAnalysis, ours.QuadraticDiscriminantAnalysis]
)
@pytest.mark.parametrize("parts", [3, 100])
@pytest.mark.parametrize("in_time_order", [False, True])
def test_discriminants_in_parts_keep_the_digits_of_two_timestamps(rng, model, parts, in_time_order):
    y, start = np.arange(300) % 3, 1.75e9 + rng.uniform(0, 3e7, 300)
    start = np.sort(start) if in_time_order else start
    X = np.c_[start, start + 6 * y + 2 * rng.standard_normal(300)]
    fit = model()
    for rows in np.split(np.arange(300), parts):
        fit.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    right = model().fit(X, y)
    assert right.score(X, y) > 0.8
    assert_allclose(fit.predict_proba(X), right.predict_proba(X), atol=1e-5)


def test_a_lone_column_may_come_with_its_name_or_without(rng):
    x, y = pd.Series(rng.normal(size=30), name="a"), rng.normal(size=30)
    for first, later, names in [(x.values[:9], x[9:], ("x0",)), (x[:9], x.values[9:], ("a",))]:
        total = lmfast.OLSAccumulator().update(first, y[:9])
        other = lmfast.OLSAccumulator().update(later, y[9:])
        for fit in (copy(total).update(later, y[9:]).fit(), total.merge(other).fit()):
            assert_allclose(fit.params, lmfast.ols(x, y).params)
            assert fit.names == names
    with pytest.raises(ValueError, match="names of X"):
        lmfast.OLSAccumulator().update(x, y).update(x.rename("b"), y)


@pytest.mark.parametrize("columns", [["a", "b", "c"], ["a", "kind", "b"]])
def test_a_merge_matches_columns_by_name(rng, columns):
    table, y = (
        pd.DataFrame(rng.normal([0, 5, 90], size=(60, 3)), columns=list("abc")),
        rng.normal(size=60),
    )
    table["kind"] = pd.Categorical(list("uv" * 15 + "uw" * 15), list("uvwz"))
    total = lmfast.OLSAccumulator().update(table[columns][:30], y[:30])
    other = lmfast.OLSAccumulator().update(table[columns[1:] + columns[:1]][30:], y[30:])
    got, expected = total.merge(other).fit(), lmfast.ols(table[columns], y)
    assert got.names == expected.names
    assert_allclose([got.params, got.stderr], [expected.params, expected.stderr], rtol=1e-9)


@pytest.mark.parametrize("wrap", [np.asarray, np.ndarray.tolist])
def test_later_arrays_are_counted_weighted_and_dropped_as_the_first(rng, wrap):
    X, y, weights = rng.normal(size=(60, 2)), rng.normal(size=60), np.arange(60) % 3 / 2
    X[35, 0] = y[45] = weights[55] = np.nan
    weights[:10] = 1
    total = lmfast.OLSAccumulator(missing="drop").update(X[:10], y[:10])
    for start in range(10, 60, 10):
        total.update(*(wrap(values[start : start + 10]) for values in (X, y, weights)))
    got, right = total.fit(), lmfast.ols(X, y, sample_weight=weights, missing="drop")
    assert (got.n_obs, got.n_dropped) == (right.n_obs, 3)
    assert_allclose(got.stderr, right.stderr)
    with pytest.raises(ValueError, match="fitted with weights"):
        got.predict_interval(X, "prediction")
