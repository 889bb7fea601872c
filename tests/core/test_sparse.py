"""What is particular to sparse matrices: very wide ones, and broken ones."""

import lmfast
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import draw_classes, violation


def text_like(rng, model, rows=600, cols=2500):
    """Counts whose columns range from common to empty, beside a timestamp."""
    X = rng.poisson(3 / np.arange(1, cols + 1), (rows, cols)).astype(float)
    scores = (X[:, :40] - X[:, :40].mean(axis=0)) @ rng.standard_normal(40) / 2
    X[:, 5] = 1.75e9 + rng.integers(0, 30, rows)
    if model == "ols":
        return X, scores + rng.standard_normal(rows)
    return X, draw_classes(rng, np.outer(scores, [0, 1] if model == "logistic" else [0, 1, -1]))


@pytest.mark.parametrize("model", ["ols", "logistic", "multinomial"])
@pytest.mark.parametrize("penalty", [{"l2": 1}, {"l2": 0.01}, {"l1": 0.5}, {"l1": 0.1, "l2": 1}])
@pytest.mark.parametrize("standardize", [False, True])
def test_very_wide_fits_match_dense_ones(rng, model, penalty, standardize):
    X, y = text_like(rng, model, 300)
    options = {"sample_weight": rng.integers(0, 3, len(y)), "standardize": standardize}
    fit = getattr(lmfast, model)(sp.csr_array(X), y, **penalty, **options)
    right = getattr(lmfast, model)(X, y, **penalty, **options)
    assert (fit.solver == "cd") == ("l1" in penalty)
    assert violation(fit, X, y, **options) < 1e-6
    if "l2" in penalty:
        assert_allclose(fit.coef * X.std(axis=0), right.coef * X.std(axis=0), atol=1e-6)
    assert fit.loglik == pytest.approx(right.loglik, rel=1e-4)


@pytest.mark.parametrize(("model", "l1_ratio"), [("ols", 0), ("logistic", 0), ("logistic", 0.9)])
def test_very_wide_paths(rng, model, l1_ratio):
    X, y = text_like(rng, model, 200)
    options = {"model": model, "l1_ratio": l1_ratio, "penalties": [9, 3, 1], "cv": 2}
    right = lmfast.path(X, y, **options).cv_loss
    assert_allclose(lmfast.path(sp.csr_array(X), y, **options).cv_loss, right, rtol=1e-6)


def error_on_two_timestamps(rng, model, intercept, gap, l2):
    """Of the sparse fit's worst coefficient, beside the largest of the dense fit."""
    t, (y, lag) = 1.75e9 + 60 * np.arange(200.0), rng.standard_normal((2, 200))
    X = sp.hstack([sp.random_array((200, 2500), density=0.01, rng=rng), np.c_[t, t + gap * lag]])
    y = y + lag if model == "ols" else y + lag > 0
    fit, right = (
        getattr(lmfast, model)(rows, y, l2=l2, fit_intercept=intercept) for rows in (X, X.toarray())
    )
    return abs(fit.coef - right.coef).max() / abs(right.coef).max()


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize(
    ("intercept", "gap", "l2"), [(False, 1, 1), (False, 60, 1), (True, 60, 1), (True, 1e-3, 1e-3)]
)
def test_two_timestamps_among_very_many_columns(rng, model, intercept, gap, l2):
    assert error_on_two_timestamps(rng, model, intercept, gap, l2) < 1e-5


def test_rounding_in_the_objective_does_not_end_a_wide_fit_early():
    for rng in map(np.random.default_rng, range(150)):
        assert error_on_two_timestamps(rng, "ols", False, 1, 1) < 1e-5


@pytest.mark.parametrize("model", ["ols", "logistic", "multinomial"])
@pytest.mark.parametrize(("share", "pairs"), [(0.5, 1), (0.05, 1), (0.3, 50)])
def test_partly_filled_timestamps_among_very_many_columns(rng, model, share, pairs):
    has = rng.random((600, pairs)) < share
    start, took = 1.75e9 + rng.uniform(0, 3e7, has.shape), rng.exponential(6, has.shape)
    words = sp.random_array((600, 2500), density=0.01, rng=rng)
    X = sp.hstack([words, np.c_[start * has, (start + took) * has]], format="csr")
    y = (took * has)[:, 0] + rng.standard_normal(600)
    y = {"ols": y, "logistic": y > 1, "multinomial": np.digitize(y, [0, 1])}[model]
    # Sums and differences of each pair are a rotation, which changes no ridge fit's scores.
    first, second = np.split(X[:, 2500:].toarray(), 2, axis=1)
    rotated = np.c_[words.toarray(), (first + second) / 2**0.5, (second - first) / 2**0.5]
    fit, right = (getattr(lmfast, model)(rows, y, l2=1) for rows in (X, rotated))
    assert_allclose(fit.coef[..., :2500], right.coef[..., :2500], atol=1e-6)
    gaps = (fit.coef[..., -pairs:] - fit.coef[..., 2500:-pairs]) / 2**0.5
    assert_allclose(gaps, right.coef[..., -pairs:], atol=1e-6)


@pytest.mark.parametrize(("pairs", "l2"), [(1, 1e-8), (40, 1e-4), (290, 1)])
@pytest.mark.parametrize("layout", [sp.csr_array, np.asarray])
def test_timestamps_with_a_faint_ridge_and_uneven_weights(rng, pairs, l2, layout):
    has = rng.random((320, pairs)) < 0.5
    start, took = 1.75e9 + rng.uniform(0, 3e7, has.shape), rng.exponential(6, has.shape)
    words = sp.random_array((320, 2100), density=0.02, rng=rng).toarray()
    first, second = start * has, (start + took) * has
    y, weights = (took * has)[:, 0] + rng.standard_normal(320), rng.lognormal(0, 2, 320)
    rotated = np.c_[words, (first + second) / 2**0.5, (second - first) / 2**0.5]
    right = lmfast.ols(rotated, y, l2=l2, sample_weight=weights).coef[:2100]
    fit = lmfast.ols(layout(np.c_[words, first, second]), y, l2=l2, sample_weight=weights)
    assert_allclose(fit.coef[:2100], right, atol=1e-6 * abs(right).max())


def test_a_faint_ridge_on_more_columns_than_rows(rng):
    X, y = sp.random_array((300, 3000), density=0.02, rng=rng), rng.standard_normal(300)
    right = lmfast.ols(X.toarray(), y, l2=1e-6).coef
    assert_allclose(lmfast.ols(X, y, l2=1e-6).coef, right, atol=1e-6 * abs(right).max())


def test_a_shape_that_no_dense_matrix_could_hold(rng):
    X = sp.random_array((30_000, 1_000_000), density=3e-6, format="csr", rng=rng)
    y = np.arange(30_000) % 2
    fit = lmfast.logistic(X, y, l2=1)
    assert abs(X.T @ (fit.predict_proba(X)[:, 1] - y) + fit.coef).max() < 1e-6
    assert np.mean(lmfast.bernoulli_nb(X, y).predict(X) == y) > 0.9
    for model in (lmfast.logistic, lmfast.lda):
        with pytest.raises(ValueError, match="over 10,000"):
            model(X, y)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32])
def test_dtypes_and_untouched_input(rng, dtype):
    X, y = sp.csr_array(rng.integers(0, 2, (50, 4)).astype(dtype)), rng.standard_normal(50)
    X.indices[:2] = X.indices[1::-1].copy()
    X.has_sorted_indices = True  # a lie
    before = X.indices.copy()
    assert_allclose(lmfast.ols(X, y).params, lmfast.ols(X.toarray(), y).params)
    assert_array_equal(X.indices, before)


def test_duplicates_do_not_wrap_around():
    X = sp.coo_array((np.int8([100, 100, 1]), ([0, 0, 1], [0, 0, 0])), (3, 1))
    assert lmfast.ols(X, [200, 1, 0]).coef == pytest.approx(1)


def test_float32_keeps_its_precision(rng):
    x = rng.standard_normal(99).astype(np.float32)
    assert lmfast.ols(sp.csr_array(np.c_[x, x * np.float32(2.54)]), x > 0).rank == 2


@pytest.mark.parametrize("make", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    ("part", "values"),
    [
        ("indices", [0, 1, 3]),
        ("indices", [0, -1, 2]),
        ("indices", [0, 1, 2**32]),
        ("indices", [0, 1]),
        ("indices", [0, 1.5, 2]),
        ("indptr", [0, 2, 1, 3]),
        ("indptr", [0, 9, 0, 0]),
        ("indptr", [0, 1, 2, 9]),
        ("indptr", [0, 1, 3]),
        ("indptr", [1, 1, 2, 3]),
        ("data", [1.0]),
    ],
)
def test_malformed_structure(make, part, values):
    X = make(np.eye(3))
    setattr(X, part, np.array(values))
    with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
        lmfast.ols(X, [1, 2, 3])


def test_malformed_coordinates():
    X = sp.coo_array(np.eye(3))
    X.col[1] = 7
    with pytest.raises(ValueError, match="malformed"):
        lmfast.ols(X, [1, 2, 3])


def test_no_entries_at_all():
    assert lmfast.ols(sp.csr_array((4, 3)), [1, 2, 3, 6]).params.tolist() == [3, 0, 0, 0]


@pytest.mark.parametrize("classes", [2, 3, 11, 70])
def test_full_columns_among_sparse_ones_for_any_number_of_scores(rng, classes):
    X = rng.standard_normal((700, 90)) * (rng.random((700, 90)) < 0.15)
    X[:, 4], y = 2000 + rng.standard_normal(700), np.arange(700) % classes
    options = {"l2": 30, "solver": "lbfgs"}
    fit, right = (
        lmfast.multinomial(sp.csr_array(X), y, **options),
        lmfast.multinomial(X, y, **options),
    )
    assert_allclose(fit.coef, right.coef, atol=1e-7)
    for rows in (slice(None), slice(2)):
        assert_allclose(fit.predict_proba(sp.csr_array(X[rows])), fit.predict_proba(X[rows]), 1e-10)


@pytest.mark.parametrize("model", ["ols", "logistic"])
def test_unpenalised_columns_may_depend_on_each_other(rng, model):
    X, y = sp.random_array((3000, 900), density=0.01, rng=rng).toarray(), rng.integers(0, 2, 3000)
    X[:, 5:8], X[:, 20] = np.eye(3)[np.arange(3000) % 3], 3 * X[:, 10]
    options = {"l2": 1, "penalty_factor": dict.fromkeys([5, 6, 7, 10, 20], 0)}
    fit, right = (getattr(lmfast, model)(given, y, **options) for given in (sp.csr_array(X), X))
    assert (fit.solver, fit.rank, fit.aliased) == ("lbfgs", right.rank, right.aliased)
    assert_allclose(fit.params, right.params, atol=1e-6)


@pytest.mark.parametrize("model", ["ols", "logistic", "multinomial"])
@pytest.mark.parametrize("options", [{"l2": 1}, {"l1": 0.3}, {"l2": 1, "standardize": True}])
def test_empty_columns_change_nothing(rng, model, options):
    X = sp.random_array((150, 60), density=0.1, rng=rng).toarray()
    places = np.sort(rng.choice(400, 60, replace=False))
    hashed = np.zeros((150, 400))
    hashed[:, places] = X
    y, fit = rng.integers(3 if model == "multinomial" else 2, size=150), getattr(lmfast, model)
    found, right = fit(sp.csr_array(hashed), y, **options), fit(hashed, y, **options)
    assert_allclose(found.coef, right.coef, atol=1e-6)
    assert_allclose(found.predict(hashed), right.predict(hashed), atol=1e-6)
    assert (found.rank, found.aliased) == (right.rank, right.aliased)


def test_empty_columns_are_aliased_and_keep_their_numbers(rng):
    X = np.zeros((50, 300))
    X[:, [4, 90, 200]] = rng.standard_normal((50, 3))
    X[:, 250], y = X[:, 90], rng.standard_normal(50)
    found, right = lmfast.ols(sp.csr_array(X), y), lmfast.ols(X, y)
    assert_allclose(found.params, right.params, atol=1e-10)
    assert (found.rank, found.aliased) == (right.rank, right.aliased)
    with pytest.raises(lmfast.SeparationError, match="200"):
        lmfast.logistic(sp.csr_array(X), X[:, 200] > 0)
    X[7, 200] = np.nan
    with pytest.raises(ValueError, match="row 7, column 200"):
        lmfast.ols(sp.csr_array(X), y, l2=1)
