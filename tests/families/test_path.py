"""Paths and cross-validation, against fitting one penalty and one split at a time."""

import pickle

import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lmfast._data.splits import assign_folds
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression, violation

MODELS = ["ols", "logistic", "multinomial"]


def refit(model, X, y, strength, l1_ratio, **options):
    return getattr(lmfast, model)(
        X, y, l1=strength * l1_ratio, l2=strength * (1 - l1_ratio), **options
    )


def held_out_loss(fit, X, y, w):
    if isinstance(fit, lmfast.LinearFit):
        return np.average(fit.residuals(X, y) ** 2, weights=w)
    return -np.average(fit.predict_log_proba(X)[np.arange(len(y)), y.astype(int)], weights=w)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(300, 12), (40, 250)])
def test_each_step_is_the_single_fit(rng, model, l1_ratio, standardize, shape):
    X, y = regression(model, rng, *shape)
    options = {"standardize": standardize, "sample_weight": rng.uniform(1, 9, len(y))}
    path = lmfast.path(X, y, model=model, l1_ratio=l1_ratio, penalties=12, **options)
    assert (np.diff(path.penalties) < 0).all()
    for strength, fit, coef in zip(path.penalties, path.fits, path.coefs, strict=True):
        right = refit(model, X, y, strength, l1_ratio, **options)
        assert violation(fit, X, y, **options) < 1e-7
        assert_allclose(coef * X.std(axis=0), right.coef * X.std(axis=0), atol=2e-6)
        assert vars(fit).keys() == vars(right).keys()
        assert (fit.l1, fit.l2, fit.n_obs) == (right.l1, right.l2, right.n_obs)
        quality = "r2" if model == "ols" else "deviance"
        assert getattr(fit, quality) == pytest.approx(getattr(right, quality), rel=1e-6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(200, 6), (50, 400)])
@pytest.mark.parametrize("free", [0, 1])
def test_grid_starts_at_the_least_penalty_that_zeroes_everything(rng, model, shape, free):
    X, y = regression(model, rng, *shape)
    factors = np.arange(shape[1]) >= free
    path = lmfast.path(
        X, y, model=model, l1_ratio=0.7, penalty_factor=factors, min_ratio=0.9999, penalties=2
    )
    assert not path.coefs[0][..., free:].any()
    assert path.coefs[1][..., free:].any()


def test_ridge_grid_spans_from_nothing_to_least_squares(rng):
    X, y = regression("ols", rng, 200, 8)
    coefs, plain = lmfast.path(X, y, l1_ratio=0).coefs, lmfast.ols(X, y).coef
    assert np.linalg.norm(coefs[0] * X.std(axis=0)) < 0.02 * np.linalg.norm(plain * X.std(axis=0))
    assert_allclose(coefs[-1], plain, rtol=0.01)


@pytest.mark.parametrize("design", ["mixed units", "powers", "dummy trap", "free and dependent"])
def test_ridge_path_keeps_nine_digits(rng, design):
    X, y = regression("ols", rng, 200, 7)
    factors = np.ones(7)
    if design == "mixed units":
        X *= 10.0 ** np.array([-6, 9, 0, -9, 3, 12, -3])
    elif design == "powers":
        X = np.vander(rng.uniform(3, 9, 200), 8)[:, :-1]
    else:
        X[:, :3] = np.eye(3)[np.arange(200) % 3]
        factors[:3] = design == "dummy trap"
    path = lmfast.path(
        X, y, l1_ratio=0, penalties=np.geomspace(1e8, 1e-12, 21), penalty_factor=factors
    )
    for fit in path.fits:
        right = lmfast.ols(X, y, l2=fit.l2, penalty_factor=factors)
        sizes = right.coef * X.std(axis=0)
        assert_allclose(fit.coef * X.std(axis=0), sizes, atol=1e-9 * abs(sizes).max())
        assert fit.sse == pytest.approx(right.sse, rel=1e-9)


def splits_of(kind, rng, rows):
    index = np.arange(rows)
    if kind == "folds":
        return [(index % 4 != k, index % 4 == k) for k in range(4)]
    if kind == "growing":
        return [(index[:end], index[end : end + rows // 5]) for end in (rows // 2, rows * 3 // 4)]
    draws = rng.integers(0, rows, (3, rows))
    return [(draw, np.setdiff1d(index, draw)) for draw in draws]


def assert_matches_refitting(model, X, y, w, splits, l1_ratio, rtol=1e-6, **options):
    path = lmfast.path(
        X, y, model=model, l1_ratio=l1_ratio, penalties=5, cv=splits, sample_weight=w, **options
    )
    losses = [
        [
            held_out_loss(
                refit(model, X[a], y[a], strength, l1_ratio, sample_weight=w[a], **options),
                X[b],
                y[b],
                w[b],
            )
            for strength in path.penalties
        ]
        for a, b in splits
    ]
    shares = [w[held_out].sum() for _, held_out in splits]
    mean = np.average(losses, axis=0, weights=shares)
    variance = np.average((losses - mean) ** 2, axis=0, weights=shares) / (len(splits) - 1)
    assert_allclose(path.cv_loss, mean, rtol=rtol)
    assert_allclose(path.cv_stderr / mean, np.sqrt(variance) / mean, atol=rtol)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
@pytest.mark.parametrize("kind", ["folds", "growing", "bootstrap"])
@pytest.mark.parametrize(
    ("shape", "standardize"), [((1500, 6), False), ((200, 9), True), ((60, 150), True)]
)
def test_cross_validation_is_refitting_each_split(rng, model, l1_ratio, kind, shape, standardize):
    X, y = regression(model, rng, *shape)
    X[:, 1] = np.arange(len(y)) == 8  # constant in some training sets
    w, splits = rng.integers(0, 5, len(y)) * 1e3, splits_of(kind, rng, len(y))
    assert_matches_refitting(model, X, y, w, splits, l1_ratio, standardize=standardize)


@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("trouble", ["nearly perfect", "outlier", "jump", "powers", "no intercept"])
def test_cross_validation_where_moments_would_cancel(rng, l1_ratio, trouble):
    X, y = regression("ols", rng, 200, 5)
    if trouble == "nearly perfect":
        y = X[:, 0] / X[:, 0].std() + 1e-6 * y
    elif trouble == "outlier":
        X[3, 2], y[5] = 1e12, 1e9
    elif trouble == "jump":
        X[np.arange(200) >= 100, 0] += 1e9
        X[100:120, 0] -= 1e9 * (np.arange(20) % 2)
    elif trouble == "powers":
        X = np.vander(rng.uniform(3, 9, 200), 6)[:, :-1]
    splits = splits_of("growing" if trouble == "jump" else "folds", rng, 200)
    options = {"standardize": True, "fit_intercept": trouble != "no intercept"}
    assert_matches_refitting("ols", X, y, np.ones(200), splits, l1_ratio, 1e-7, **options)


@pytest.mark.parametrize("model", MODELS)
def test_fold_counts_are_repeatable_and_ignore_empty_rows(rng, model):
    X, y = regression(model, rng, 3000, 8)
    live = np.arange(3000) % 7 > 0
    options = {"model": model, "penalties": 8}
    path = lmfast.path(X[live], y[live], cv=5, n_threads=1, **options)
    assert_array_equal(
        lmfast.path(X[live], y[live], cv=5, n_threads=3, **options).cv_loss, path.cv_loss
    )
    assert_allclose(lmfast.path(X, y, cv=5, sample_weight=live, **options).cv_loss, path.cv_loss)
    folds = assign_folds(5, live[live], None if model == "ols" else y[live], 0)
    labels = np.array(list("vwxyz"))[folds]
    assert_allclose(lmfast.path(X[live], y[live], cv=labels, **options).cv_loss, path.cv_loss)
    assert lmfast.path(X[live], y[live], cv=5, seed=1, **options).cv_loss[-1] != path.cv_loss[-1]


def test_folds_are_stratified():
    y = np.repeat([0, 1, 2], [83, 5, 12])
    table = np.zeros((5, 3))
    np.add.at(table, (assign_folds(5, np.ones(100, bool), y, 0), y), 1)
    assert np.ptp(table, axis=0).max() == 1
    assert set(table.sum(axis=1)) == {20}


def test_a_splitter_object(rng):
    class Halves:
        def get_n_splits(self):
            return 1

        def split(self, X, y):
            yield range(len(X) // 2), range(len(y) // 2, len(y))

    X, y = regression("ols", rng, 40, 3)
    path = lmfast.path(X, y, cv=Halves(), penalties=[2])
    right = held_out_loss(lmfast.ols(X[:20], y[:20], l1=2), X[20:], y[20:], None)
    assert_allclose([path.cv_loss[0], path.cv_stderr[0]], [right, np.nan])
    assert path.best is path.best_1se is path.fits[0]


def test_best_fits_in_any_order_of_penalties(rng):
    X = rng.standard_normal((100, 20))
    y, strengths = X[:, 0] + rng.standard_normal(100), rng.permutation(np.geomspace(0.1, 200, 30))
    path = pickle.loads(pickle.dumps(lmfast.path(X, y, penalties=strengths, cv=10)))
    least = path.cv_loss.argmin()
    within = strengths[path.cv_loss <= path.cv_loss[least] + path.cv_stderr[least]]
    assert_array_equal(path.penalties, strengths)
    assert (path.best.l1, path.best_1se.l1) == (strengths[least], within.max())
    assert path.best_penalty < path.best_1se_penalty
    assert_allclose(path.best.predict(X), lmfast.ols(X, y, l1=path.best_penalty).predict(X))
    assert lmfast.path(X, y).best is None


@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("cols", [0, 2, 200])
def test_nothing_to_explain(rng, l1_ratio, cols):
    for X, y in [(rng.random((9, cols)), np.full(9, 0.1)), (np.ones((9, cols)), rng.random(9))]:
        path = lmfast.path(X, y, l1_ratio=l1_ratio, cv=3, penalties=4)
        assert not path.coefs.any()
        assert_allclose(path.intercepts, y.mean())


@pytest.mark.parametrize(("model", "l1_ratio"), [("ols", 1), ("ols", 0), ("logistic", 1)])
def test_progress_counts_every_fit(rng, capsys, model, l1_ratio):
    lmfast.path(
        *regression(model, rng, 90, 4),
        model=model,
        l1_ratio=l1_ratio,
        penalties=7,
        cv=3,
        progress=True,
    )
    assert "28/28" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "lda"}, "model must be"),
        ({"l1_ratio": 1.5}, "l1_ratio must lie"),
        ({"penalties": 0}, "at least 1"),
        ({"penalties": 10**6}, "limited to 10,000"),
        ({"penalties": 0.5}, "a count, or a list"),
        ({"penalties": [1, 0]}, "positive"),
        ({"min_ratio": 1}, "min_ratio must lie"),
        ({"penalty_factor": [0, 0]}, "0 for every column"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 13}, "only 12 rows"),
        ({"cv": 10**6}, "limited to 5,000"),
        ({"cv": [0, 1]}, "cv has 2 rows"),
        ({"cv": [0] * 12}, "no training rows"),
        ({"cv": iter([])}, "no splits|has 0 rows"),
        ({"cv": [([0, 1], [12])]}, "row positions from 0 to 11"),
        ({"cv": [([0, 1], [])]}, "no held-out rows"),
        ({"cv": [([0, 2], [1])], "model": "logistic"}, "split 0 of cv: y has only one class"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises(ValueError, match=message):
        lmfast.path(rng.random((12, 2)), np.arange(12) % 2, **options)


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize("shape", [(300, 5), (150, 400)])
@pytest.mark.parametrize("unit", [1e3, 1e7])
def test_a_column_in_large_units_does_not_blind_the_default_grid(rng, model, shape, unit):
    X = rng.standard_normal(shape)
    y = X[:, :3].sum(axis=1) + 0.5 * rng.standard_normal(len(X))
    y = y if model == "ols" else y > 0
    plain = lmfast.path(X, y, model=model, cv=5)
    mixed = lmfast.path(np.c_[X, unit * rng.standard_normal(len(X))], y, model=model, cv=5)
    assert mixed.best.coef[:3].all()
    assert mixed.cv_loss.min() < 1.15 * plain.cv_loss.min()


def test_fold_labels_may_be_a_frame_or_matrix_of_one_column(rng):
    X, y = regression("ols", rng, 60, 2)
    folds = np.arange(60) % 3
    expected = lmfast.path(X, y, cv=folds).to_dict()
    for cv in (pd.DataFrame({"k": folds}), pl.DataFrame({"k": folds}), folds[:, None]):
        assert lmfast.path(X, y, cv=cv).to_dict() == expected
