import pickle
from functools import partial

import lmfast
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

shared_nb = partial(lmfast.gaussian_nb, shared_variance=True)
GAUSSIAN = [lmfast.lda, lmfast.qda, lmfast.gaussian_nb, shared_nb]
MODELS = [*GAUSSIAN, lmfast.bernoulli_nb]


def clouds(rng, rows=600, cols=4, classes=3):
    y = rng.permutation(np.arange(rows) % (classes + 1) % classes)
    X = rng.standard_normal((rows, cols)) @ (np.eye(cols) + 0.3) * (1 + y[:, None] / classes)
    return X + rng.normal(0, 0.5, (classes, cols))[y], y


def numpy_posterior(model, X, y, w, priors, shrinkage=0):
    masks = [y == k for k in range(y.max() + 1)]
    means = [np.average(X[rows], axis=0, weights=w[rows]) for rows in masks]
    spreads = [np.atleast_2d(np.cov(X[rows].T, aweights=w[rows], ddof=0)) for rows in masks]
    if model in (lmfast.lda, shared_nb):
        spreads = [np.average(spreads, axis=0, weights=np.bincount(y, w))] * len(masks)
    logs = []
    for mean, spread in zip(means, spreads, strict=True):
        full = spread if model in (lmfast.lda, lmfast.qda) else np.diag(spread.diagonal())
        S = (1 - shrinkage) * full + shrinkage * full.diagonal().mean() * np.eye(len(full))
        logs.append(
            -(np.sum((X - mean) @ np.linalg.inv(S) * (X - mean), axis=1) + np.linalg.slogdet(S)[1])
            / 2
        )
    return log_softmax(np.transpose(logs) + np.log(priors), axis=1)


@pytest.mark.parametrize("model", GAUSSIAN)
@pytest.mark.parametrize(("rows", "cols", "classes"), [(30, 1, 2), (20_000, 29, 5), (5000, 6, 40)])
@pytest.mark.parametrize("order", "CF")
def test_gaussian_models_match_numpy(rng, model, rows, cols, classes, order):
    X, y = clouds(rng, rows, cols, classes)
    X, w, priors = (
        np.asarray(X, order=order),
        rng.exponential(size=rows),
        rng.dirichlet(np.ones(classes)),
    )
    plain = numpy_posterior(model, X, y, np.ones(rows), np.bincount(y))
    assert_allclose(model(X, y).predict_log_proba(X), plain, atol=1e-10)
    assert_array_equal(model(X, y).predict(X), plain.argmax(axis=1))
    fit = model(X, y, sample_weight=w, priors=priors)
    assert_allclose(
        fit.predict_proba(X), np.exp(numpy_posterior(model, X, y, w, priors)), atol=1e-11
    )
    assert_allclose(fit.means[1], np.average(X[y == 1], axis=0, weights=w[y == 1]), atol=1e-13)


@pytest.mark.parametrize("model", [lmfast.lda, lmfast.qda])
@pytest.mark.parametrize("shrinkage", [0.3, 1])
@pytest.mark.parametrize("cols", [4, 50])
def test_shrinkage(rng, model, shrinkage, cols):
    X, y = clouds(rng, 40, cols)
    X[:, 0] *= 30
    right = numpy_posterior(model, X, y, np.ones(40), np.bincount(y), shrinkage)
    assert_allclose(model(X, y, shrinkage=shrinkage).predict_log_proba(X), right, atol=1e-10)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_bernoulli_matches_numpy(rng, alpha):
    X, y = clouds(rng, 3000, 19)
    w, on = rng.exponential(100, 3000), X > 0
    totals = np.bincount(y, w)
    chances = (np.eye(3)[y].T * w @ on + alpha) / (totals[:, None] + 2 * alpha)
    right = log_softmax(
        on @ np.log(chances.T) + ~on @ np.log1p(-chances.T) + np.log(totals), axis=1
    )
    fit = lmfast.bernoulli_nb(X, y, alpha=alpha, sample_weight=w)
    assert_allclose(fit.means, chances, rtol=1e-13)
    assert_allclose(fit.predict_log_proba(X), right, atol=1e-12)


def test_textbook_gaussian_posterior():
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    for model in GAUSSIAN:
        fit = model(np.r_[corners, corners + 2], [0] * 4 + [1] * 4)
        assert fit.predict_proba([[1, 0]])[0, 0] == pytest.approx(0.8808, abs=5e-5)
        assert_allclose(fit.covariances, [np.eye(2)] * 2, atol=1e-15)
        assert_allclose(fit.decision_function([[0, 0], [1, 0], [0, 1]]), [-4, -2, -2])
        assert_allclose(
            fit.predict_log_proba([[1000, 0], [100, 0]]),
            [[-1996, 0], [-196, -np.exp(-196)]],
            rtol=1e-9,
        )


def test_textbook_shared_variance_weights(rng):
    X, y = clouds(rng, classes=2)
    fit = shared_nb(X, y)
    (m0, m1), variances = fit.means, fit.variances[0]
    intercept = np.log(fit.priors[1] / fit.priors[0]) + np.sum((m0**2 - m1**2) / (2 * variances))
    assert_allclose(fit.to_logistic().params, np.r_[intercept, (m1 - m0) / variances], rtol=1e-12)


def test_textbook_duplicated_feature_counts_twice():
    on = [1, 0, 1, 0]
    fit = lmfast.bernoulli_nb(np.c_[on, on], [1, 1, 0, 0], sample_weight=[6, 4, 2, 8], alpha=0)
    assert fit.predict_proba([[1, 1]])[0, 1] == pytest.approx(0.9)


@pytest.mark.parametrize("model", [lmfast.lda, shared_nb, lmfast.bernoulli_nb])
@pytest.mark.parametrize(("classes", "kind"), [(2, lmfast.LogisticFit), (4, lmfast.MultinomialFit)])
def test_to_logistic(rng, model, classes, kind):
    X, y = clouds(rng, classes=classes)
    fit = model(X > 0, np.array(list("abcd"))[y])
    linear = fit.to_logistic()
    assert type(linear) is kind
    assert_allclose(linear.predict_proba(X > 0), fit.predict_proba(X > 0), rtol=1e-13)
    assert_array_equal(linear.predict(X > 0), fit.predict(X > 0))
    with pytest.raises(ValueError, match="quadratic"):
        lmfast.qda(X, y).to_logistic()


@pytest.mark.parametrize("model", GAUSSIAN)
@given(st.integers(0, 2**32), st.lists(st.integers(-200, 200), min_size=4, max_size=4))
def test_units_and_origin(model, seed, powers):
    X, y = clouds(np.random.default_rng(seed), 200)
    X = np.round(64 * X)
    right = model(X, y).predict_proba(X)
    for stored in (X * 10.0 ** np.array(powers), X + 1.75e9):
        assert_allclose(model(stored, y).predict_proba(stored), right, atol=1e-7)


@pytest.mark.parametrize("model", MODELS)
def test_weights_are_copies_at_any_thread_count(rng, model):
    X, y = clouds(rng, 30_000)
    w = rng.integers(0, 3, len(y)) * (y != 1)
    right = model(X.repeat(w, axis=0), y.repeat(w)).predict_proba(X)
    spoiled = np.where(w[:, None] > 0, X, 1e200)
    one, many = (model(spoiled, y, sample_weight=w, n_threads=n).predict_proba(X) for n in (1, 3))
    assert_allclose(one, right, atol=1e-12)
    assert_array_equal(one, many)


@pytest.mark.parametrize(
    "model", [*MODELS, partial(lmfast.lda, shrinkage=0.2), partial(lmfast.qda, shrinkage=0.2)]
)
@pytest.mark.parametrize("value", [0, 0.1, 1.75e9])
def test_wholly_constant_column_changes_nothing(rng, model, value):
    X, y = clouds(rng)
    fit = model(np.insert(X, 2, value, axis=1), y)
    for asked in (value, value + 5):
        assert_allclose(
            fit.predict_proba(np.insert(X, 2, asked, axis=1)),
            model(X, y).predict_proba(X),
            atol=1e-12,
        )


@pytest.mark.parametrize("model", GAUSSIAN)
@pytest.mark.parametrize("unit", [1e-12, 0.1, 1e12])
def test_column_constant_within_classes_decides(rng, model, unit):
    X, y = clouds(rng)
    fit = model(np.c_[X, unit * (y == 0)], y)
    assert_array_equal(fit.predict_proba(np.c_[X, np.full(len(X), unit)]), np.eye(3)[0 * y])
    tied = log_softmax(model(X, y).predict_log_proba(X)[:, 1:], axis=1)
    assert_allclose(
        fit.predict_proba(np.c_[X, np.zeros(len(X))]), np.c_[0 * y, np.exp(tied)], atol=1e-7
    )


@pytest.mark.parametrize("model", [lmfast.lda, lmfast.qda])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_columns(rng, model, dtype):
    X, y = clouds(rng)
    redundant = np.c_[X, 1.8 * X[:, 0] + 32, X[:, 1] - X[:, 2]].astype(dtype)
    close = 1e-9 if dtype is np.float64 else 1e-4
    assert_allclose(
        model(redundant, y).predict_proba(redundant), model(X, y).predict_proba(X), atol=close
    )
    deciding = np.c_[X, X[:, 0] + 0.01 * y].astype(dtype)
    assert_array_equal(model(deciding, y).predict(deciding), y)


@pytest.mark.parametrize("model", GAUSSIAN)
def test_tight_classes_far_apart_and_an_outlying_first_row(rng, model):
    y = np.arange(100_000) % 2
    x = rng.standard_normal(len(y)) + 1e9 * y
    w = np.ones(len(y))
    x[0], w[0] = -1e9, 1e-25
    right = np.array([np.cov(x[y == k], aweights=w[y == k], ddof=0) for k in (0, 1)])
    totals, variances = np.bincount(y, w), model(x, y, sample_weight=w).variances[:, 0]
    assert totals @ variances == pytest.approx(totals @ right, rel=1e-12)


def test_no_smoothing_gives_no_nan():
    fit = lmfast.bernoulli_nb([[1, 0], [1, 0], [0, 1]], list("aab"), alpha=0)
    assert_array_equal(fit.predict_proba([[1, 0], [0, 1]]), np.eye(2))
    almost = lmfast.bernoulli_nb([[1, 0], [1, 0], [0, 1]], list("aab"), alpha=1e-14)
    assert_allclose(
        fit.predict_proba([[1, 1], [0, 0]]), almost.predict_proba([[1, 1], [0, 0]]), atol=1e-11
    )


@pytest.mark.parametrize("model", MODELS)
def test_samples_follow_the_model(rng, model):
    X, y = clouds(rng)
    fit = pickle.loads(
        pickle.dumps(
            model(
                X if model is lmfast.bernoulli_nb else np.c_[X, np.ones(len(X))],
                np.array(list("abc"))[y],
            )
        )
    )
    again = model(*fit.sample(200_000, rng))
    assert_array_equal(again.classes, fit.classes)
    assert_allclose(again.priors, fit.priors, atol=0.005)
    assert_allclose(again.means, fit.means, atol=0.04)
    assert_allclose(again.covariances, fit.covariances, rtol=0.04)
    assert_array_equal(fit.sample(5, 1)[0], fit.sample(5, 1)[0])


@pytest.mark.parametrize("model", MODELS)
def test_bad_input(rng, model):
    X, y = clouds(rng)
    for options, message in [
        ({"priors": [0.5, 0.5]}, "priors must be 3 positive numbers"),
        ({"priors": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({"sample_weight": -np.ones(600)}, "sample_weight has -1 at row 0"),
        ({"sample_weight": y == 0}, "sample_weight leaves a class with no weight"),
        ({"y": y[1:]}, "y has 599 rows"),
        ({"y": 0 * y}, "only one class"),
        ({"X": X[:, :0]}, "X has no columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            model(**{"X": X, "y": y} | options)
    fit = model(X, y)
    for value in (np.nan, np.inf):
        X[77, 2] = value
        for call in (partial(model, y=y), fit.predict):
            with pytest.raises(ValueError, match="at row 77, column 2"):
                call(X)


def test_r_cushings(r_case):
    case, table, expected = r_case("lda_cushings")
    X = table[case["columns"]]
    fit = lmfast.lda(X, table[case["response"]])
    assert_allclose(fit.priors, expected["prior"], rtol=1e-13)
    assert_allclose(fit.means, expected["means"], rtol=1e-13)
    assert_allclose(fit.predict_proba(X[:5]), expected["posterior_mle"], rtol=1e-12)


def test_hard_alpha_zero(hard):
    case = hard.bernoulli_alpha0()
    fit = lmfast.bernoulli_nb(case["X"], case["y"], alpha=0)
    assert_allclose(fit.predict_proba(case["query"])[:, 1], case["right"], rtol=1e-11)


@pytest.mark.parametrize("model", [lmfast.lda, lmfast.qda])
def test_wide_data_in_any_column_order(rng, model):
    y = np.arange(660) % 3
    X = rng.standard_normal((660, 200)) + y[:, None] * (np.arange(200) < 20)
    plain = model(X[:60], y[:60]).predict(X[60:])
    assert_array_equal(model(X[:60, ::-1], y[:60]).predict(X[60:, ::-1]), plain)
    if model is lmfast.lda:  # It leaves the directions that the rows do not span to shrinkage.
        units = 10 ** rng.uniform(-6, 6, 200)
        assert_array_equal(model(X[:60] * units, y[:60]).predict(X[60:] * units), plain)
        plain = model(X[:60], y[:60], shrinkage=1e-9).predict(X[60:])
    assert np.mean(plain == y[60:]) > 0.8


@pytest.mark.parametrize("model", [*GAUSSIAN, partial(lmfast.lda, shrinkage=1e-20)])
@pytest.mark.parametrize("coded", [0, 2])
def test_origin_of_a_deciding_column(rng, model, coded):
    X, y = clouds(rng)
    flagged = np.c_[X, y == coded]
    moved = flagged + np.array([0, 0, 0, 0, 1.7e9])
    assert_allclose(
        model(moved, y).predict_proba(moved), model(flagged, y).predict_proba(flagged), atol=1e-9
    )


@pytest.mark.parametrize("model", GAUSSIAN)
@pytest.mark.parametrize("coded", [0, 2])
@pytest.mark.parametrize(("code", "dtype"), [(1e18, np.float64), (99_999_999, np.float32)])
def test_class_with_a_far_out_code_spares_the_others(rng, model, coded, code, dtype):
    X, y = clouds(rng)
    near, far = (
        np.c_[np.where(y == coded, value, X[:, 0]), X[:, 1:]].astype(dtype)
        for value in (1000, code)
    )
    assert_allclose(model(far, y).predict_proba(far), model(near, y).predict_proba(near), atol=1e-9)


@pytest.mark.parametrize("model", [lmfast.lda, lmfast.qda])
def test_signal_in_the_gap_between_two_timestamps(rng, model):
    y = np.arange(900) % 3
    start, duration = 1.7e9 + rng.integers(0, 3e7, 900), np.round(rng.normal(60 + 6 * y, 3))
    times, parts = np.c_[start, start + duration], np.c_[start, duration]
    assert_allclose(
        model(times, y).predict_proba(times), model(parts, y).predict_proba(parts), atol=1e-6
    )


def test_labelled_priors_are_matched_by_label(rng):
    X, y = clouds(rng)
    assert_allclose(
        lmfast.lda(X, y, priors=pd.Series({2: 0.7, 0: 0.2, 1: 0.1})).priors, [0.2, 0.1, 0.7]
    )
    with pytest.raises(ValueError, match="priors must be labelled with the classes"):
        lmfast.lda(X, y, priors={"a": 0.5, "b": 0.5})


@pytest.mark.parametrize(("rows", "cols", "resampled"), [(60, 200, 0), (60, 59, 0), (150, 120, 1)])
def test_lda_is_not_certain_of_noise_for_want_of_rows(rng, rows, cols, resampled):
    X, y = rng.standard_normal((rows, cols)), np.arange(rows) % 2
    picked = rng.integers(0, rows, rows) if resampled else np.arange(rows)
    fit = lmfast.lda(X[picked], y[picked])
    means = np.array([X[picked][y[picked] == k].mean(axis=0) for k in (0, 1)])
    within = X[picked] - means[y[picked]]
    units = within.std(axis=0)
    right = np.linalg.pinv(np.corrcoef(within.T), 1e-10) @ ((means[1] - means[0]) / units) / units
    assert_allclose(fit.to_logistic().coef, right, atol=1e-6 * abs(right).max())


@pytest.mark.parametrize("drift", [0, 200])
def test_a_timestamp_does_not_make_lda_grow_with_the_square_of_the_classes(rng, drift):
    y = np.arange(2000) % 100
    X = rng.standard_normal((2000, 3)) + np.outer(y, [0.1, 0, drift / 10])
    X[:, 2] = np.round(X[:, 2] * 1024) / 1024
    stamped = X + np.array([0, 0, 1.75e9])
    fit = lmfast.lda(stamped, y)
    assert len(pickle.dumps(fit)) < 30_000
    assert_allclose(fit.predict_proba(stamped), lmfast.lda(X, y).predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("in_chunks", [False, True])
def test_copies_of_a_few_wide_rows_are_weights_in_lda(rng, in_chunks):
    X, y, new = rng.standard_normal((12, 30)), np.arange(12) % 2, rng.standard_normal((50, 30))
    weighted = lmfast.lda(X, y, sample_weight=np.full(12, 20))
    copies = (
        [lmfast.Chunks(lambda: [(X, y)] * 20)] if in_chunks else [X.repeat(20, 0), y.repeat(20)]
    )
    assert_allclose(lmfast.lda(*copies).predict_proba(new), weighted.predict_proba(new), atol=1e-9)


@pytest.mark.parametrize("shrinkage", [0, 0.2])
@pytest.mark.parametrize(
    "kind", ["plain", "weighted", "repeated", "low rank", "float32", "timestamp", "deciding"]
)
def test_wide_lda_is_the_fit_from_the_whole_covariance(rng, shrinkage, kind):
    X, y = clouds(rng, 70, 150)
    w = rng.integers(0, 4, 70) if kind == "weighted" else np.ones(70)
    if kind == "repeated":
        X[:20], y[:20] = X[20:40], y[20:40]
    elif kind in ("low rank", "float32"):
        X = (X[:, :9] @ rng.standard_normal((9, 150))).astype("f4" if kind == "float32" else "f8")
    elif kind == "timestamp":
        X[:, 0] = 1.7e9 + 1e3 * X[:, 0]
    elif kind == "deciding":
        X[:, :2] = np.c_[y == 1, np.full(70, 3)]
    fit = lmfast.lda(X[:50], y[:50], shrinkage=shrinkage, sample_weight=w[:50])
    # A fit in chunks forms the p × p matrix.
    whole = lmfast.lda(lmfast.Chunks(lambda: [(X[:50], y[:50], w[:50])]), shrinkage=shrinkage)
    assert len(pickle.dumps(fit)) < len(pickle.dumps(whole)) / 2
    fit, tolerance = pickle.loads(pickle.dumps(fit)), 1e-4 if kind == "float32" else 1e-7
    assert_allclose(fit.predict_log_proba(X), whole.predict_log_proba(X), tolerance, tolerance)
    assert_allclose(fit.covariances, whole.covariances, rtol=1e-9, atol=1e-9)
    assert_allclose(fit.variances, whole.variances, rtol=1e-9)
    rows, labels = fit.sample(6000, 0)
    assert_allclose(rows[labels == 0].var(axis=0), fit.variances[0], rtol=0.2)


def test_wide_lda_forms_nothing_of_columns_by_columns(rng):
    y = np.arange(30) % 2
    X = rng.standard_normal((30, 200_000)) + y[:, None]
    assert_array_equal(lmfast.lda(X[:20], y[:20], shrinkage=0.5).predict(X[20:]), y[20:])


def test_a_wide_lda_holds_no_more_of_its_rows_than_their_moments(rng):
    X, y = rng.standard_normal((12, 200)), np.arange(12) % 2
    # Reflecting a class about its mean, and reordering rows, leaves the moments as they are.
    twin = np.where(y[:, None] == 0, 2 * X[y == 0].mean(axis=0) - X, X)
    first, second = lmfast.lda(X, y)._spread, lmfast.lda(twin[::-1], y[::-1])._spread
    scales = lmfast.lda(X, y)._scale, lmfast.lda(twin[::-1], y[::-1])._scale
    assert_allclose(abs(first / scales[0]), abs(second / scales[1]), atol=1e-12)
