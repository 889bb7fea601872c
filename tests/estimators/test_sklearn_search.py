"""Cross-validating estimators: what their scorers and splitters are told, and their grids."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from lmfast import sklearn as ours
from numpy.testing import assert_allclose, assert_array_equal
from oracles import draw_classes
from sklearn import linear_model
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
TIGHT = {"tol": 1e-12, "max_iter": 100_000}
LOGISTIC = {"alphas": [100, 3, 0.1], "solver": "newton-cholesky"} | TIGHT


@pytest.fixture
def X(rng):
    return rng.standard_normal((120, 4))


@pytest.fixture
def y(rng, X):
    return X[:, 0] - X[:, 1] + rng.standard_normal(120)


def both(name, X, y, fit=None, **options):
    """lmfast's estimator and scikit-learn's, fitted alike."""
    return [getattr(m, name)(**options).fit(X, y, **fit or {}) for m in (ours, linear_model)]


@pytest.mark.parametrize("labels", [[1, 2], [-3, 0], ["ham", "spam"]])
@pytest.mark.parametrize("scoring", ["f1", "precision", "jaccard", "neg_brier_score", "roc_auc"])
def test_the_scorer_knows_the_event(X, y, labels, scoring):
    y = np.take(labels, y > 0.3)
    found, right = both("LogisticRegressionCV", X, y, scoring=scoring, **LOGISTIC)
    assert_allclose(found.scores_, right.scores_, 1e-6)


def test_a_scorer_keeps_an_event_of_its_own(X, y):
    scorer = make_scorer(f1_score, pos_label=False)
    found = ours.LogisticRegressionCV(scoring=scorer, cv=KFold(3), **LOGISTIC).fit(X, y > 0)
    right = linear_model.LogisticRegressionCV(scoring="f1", cv=KFold(3), **LOGISTIC).fit(X, y <= 0)
    assert_allclose(found.scores_, right.scores_)
    assert scorer._kwargs == {"pos_label": False}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_fold_may_train_without_a_class(rng, X, classes, intercept):
    y = np.r_[[0] * 5, 1 + rng.integers(classes - 1, size=115)]
    options = LOGISTIC | {"cv": KFold(3), "scoring": "neg_brier_score", "solver": "newton-cg"}
    found, right = both("LogisticRegressionCV", X, y, fit_intercept=intercept, **options)
    assert_allclose(found.scores_, right.scores_, atol=1e-6)
    assert_allclose(found.predict_proba(X), right.predict_proba(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_a_class_may_have_one_row(rng, X):
    y = np.r_[7, draw_classes(rng, X[1:, :3])]
    options = LOGISTIC | {"scoring": "f1_macro", "solver": "newton-cg"}
    found, right = both("LogisticRegressionCV", X, y, **options)
    assert_allclose(found.scores_, right.scores_)


@pytest.mark.parametrize("wanted", [True, False, "stakes"])
@pytest.mark.parametrize(
    ("name", "scoring", "options", "attribute"),
    [
        ("LogisticRegressionCV", "neg_log_loss", LOGISTIC | {"cv": GroupKFold(3)}, "scores_"),
        ("RidgeCV", "r2", {}, "best_score_"),
        ("RidgeCV", "r2", {"cv": GroupKFold(3)}, "best_score_"),
    ],
)
def test_metadata_is_routed(rng, X, y, name, scoring, options, attribute, wanted):
    metadata = {"sample_weight": rng.exponential(size=120)}
    metadata |= {"groups": np.arange(120) % 7} if options else {}
    metadata |= {"stakes": rng.exponential(size=120)} if wanted == "stakes" else {}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer(scoring).set_score_request(sample_weight=wanted)
        found, right = both(name, X, y > 0, metadata, scoring=scorer, **options)
    assert_allclose(getattr(found, attribute), getattr(right, attribute), 1e-6)


def test_routing_of_a_lasso_and_of_score(rng, X, y):
    weights, groups = rng.exponential(size=120), np.arange(120) % 7
    with sklearn.config_context(enable_metadata_routing=True):
        metadata = {"sample_weight": weights, "groups": groups}
        found, right = both("LassoCV", X, y, metadata, cv=GroupKFold(3), alphas=5, **TIGHT)
        assert_allclose(found.mse_path_, right.mse_path_, 1e-7)
        with pytest.raises(TypeError, match="groups"):
            ours.LassoCV().fit(X, y, groups=groups)
        metadata = {"sample_weight": weights}
        found, right = both("LogisticRegressionCV", X, y > 0, metadata, scoring="f1", **LOGISTIC)
        assert_allclose(found.scores_, right.scores_, 1e-6)
        scorer = get_scorer("accuracy").set_score_request(sample_weight="stakes")
        found, right = both("LogisticRegressionCV", X, y > 0, scoring=scorer, **LOGISTIC)
        expected = right.score(X, y > 0, stakes=weights)
        assert found.score(X, y > 0, stakes=weights) == pytest.approx(expected)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        found.score(X, y > 0, stakes=weights)


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV", "LogisticRegressionCV"])
def test_a_count_of_folds_needs_rows_and_cannot_use_groups(X, y, name):
    with pytest.raises(ValueError, match=r"no use for \['groups'\]"):
        getattr(ours, name)(cv=3).fit(X, y > 0, groups=np.arange(120) % 7)
    with pytest.raises(ValueError, match="n_splits=200"):
        getattr(ours, name)(cv=200).fit(pd.DataFrame(X), y > 0)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV", "LogisticRegressionCV"])
@pytest.mark.parametrize("make", [np.asarray, pd.DataFrame])
def test_the_splitter_sees_what_scikit_learn_shows_it(X, y, name, make):
    shown = []

    class Spy(KFold):
        def split(self, X, y=None, groups=None):
            shown.append(X)
            return super().split(X)

    both(name, make(X), y > 0, cv=Spy(3))
    assert type(shown[0]) is type(shown[-1])
    assert_array_equal(shown[0], X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "grid",
    [
        {"alphas": [0.2, 0, 0.01]},
        {"alphas": [0, 0], "cv": ShuffleSplit(3, random_state=0)},
        {"alphas": 1},
        {"alphas": 3, "eps": 1},
        {"alphas": 3, "eps": 4},
    ],
)
def test_grids_of_elastic_nets(rng, X, y, grid, weighted):
    metadata = {"sample_weight": rng.exponential(size=120)} if weighted else {}
    found, right = both("ElasticNetCV", X, y, metadata, **grid, tol=1e-12, max_iter=5000)
    assert_allclose(found.alphas_, right.alphas_)
    assert_allclose(np.sort(found.mse_path_, axis=0), np.sort(right.mse_path_, axis=0), 1e-7)
    assert_allclose(found.coef_, right.coef_, atol=1e-8)


def test_the_grid_for_a_constant_target(X):
    found, right = both("LassoCV", X, np.full(120, 2.0), alphas=4)
    assert_allclose(found.alphas_, right.alphas_)
    assert_allclose(found.predict(X), 2)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
def test_other_grids_may_have_no_penalty(X, y):
    found, right = both("RidgeCV", X, y, alphas=[0, 300], cv=4)
    assert (found.alpha_, found.best_score_) == pytest.approx((0, right.best_score_))
    options = LOGISTIC | {"alphas": [100, 0, 50], "scoring": "neg_log_loss"}
    found, right = both("LogisticRegressionCV", X, y > 0, **options)
    assert_allclose(found.scores_, right.scores_, 1e-6)
    assert_allclose(found.coef_, right.coef_, 1e-6)


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV", "LogisticRegressionCV"])
def test_a_negative_penalty_is_refused(X, y, name):
    with pytest.raises(ValueError, match="alphas must be"):
        getattr(ours, name)(alphas=[1, -1]).fit(X, y > 0)


def test_leaving_one_out_of_wide_sparse_data(rng, y):
    X = sp.random_array((120, 6000), density=0.01, rng=rng, format="csr")
    found, right = both("RidgeCV", X, y)
    assert_allclose(found.predict(X), right.predict(X))


def test_a_ridge_penalty_alone_has_no_automatic_grid():
    X, y = np.arange(20.0)[:, None], np.arange(20.0)
    with pytest.raises(ValueError, match="pass a list of alphas"):
        ours.ElasticNetCV(l1_ratio=[0, 0.5]).fit(X, y)
    assert ours.ElasticNetCV(l1_ratio=0, alphas=[0.5, 2]).fit(X, y).alpha_ == 0.5
