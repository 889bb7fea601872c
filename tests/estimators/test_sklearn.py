"""The estimators: scikit-learn's own checks, and its own answers."""

import lmfast
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from lmfast import sklearn as ours
from numpy.testing import assert_allclose, assert_array_equal
from oracles import draw_classes
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
THEIRS = vars(linear_model) | vars(discriminant_analysis) | vars(naive_bayes)
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def problem(rng, kind, cols=5):
    X = rng.standard_normal((150, cols)) + rng.uniform(-1, 1, cols)
    if kind in ("vector", "column", "targets"):
        Y = X[:, :3] @ rng.standard_normal((3, 3)) + rng.standard_normal((150, 3))
        return X, {"vector": Y[:, 0], "column": Y[:, :1], "targets": Y}[kind]
    return X, np.array(list("abcd"))[draw_classes(rng, X[:, :kind])]


CASES = [
    *[("LinearRegression", kind, {}) for kind in ("vector", "column", "targets")],
    ("LinearRegression", "targets", {"fit_intercept": False}),
    *[("Ridge", kind, {"alpha": 7}) for kind in ("vector", "column", "targets")],
    ("Ridge", "targets", {"alpha": np.array([1, 50, 900])}),
    *[("Lasso", kind, {"alpha": 0.2, **TIGHT}) for kind in ("vector", "column", "targets")],
    ("ElasticNet", "vector", {"alpha": 0.1, "l1_ratio": 0.3, "fit_intercept": False, **TIGHT}),
    ("LassoCV", "vector", TIGHT),
    (
        "LassoCV",
        "vector",
        {"alphas": [0.01, 1, 0.1], "cv": ShuffleSplit(3, random_state=0), **TIGHT},
    ),
    ("ElasticNetCV", "vector", {"l1_ratio": [0.2, 0.9], "alphas": 12, "cv": 4, **TIGHT}),
    ("RidgeCV", "vector", {"store_cv_results": True}),
    ("RidgeCV", "targets", {"alpha_per_target": True, "alphas": [0.1, 3, 9, 50]}),
    ("RidgeCV", "vector", {"scoring": "neg_mean_absolute_error", "store_cv_results": True}),
    ("RidgeCV", "vector", {"cv": 4}),
    ("RidgeCV", "targets", {"cv": 3, "scoring": "neg_mean_absolute_error"}),
    *[
        ("LogisticRegression", classes, options | TIGHT)
        for classes in (2, 3)
        for options in (
            {"solver": "newton-cholesky"},
            {"solver": "newton-cholesky", "alpha": 0, "class_weight": "balanced"},
            {"solver": "newton-cholesky", "class_weight": {"b": 4}, "fit_intercept": False},
            {"solver": "saga", "alpha": 10, "l1_ratio": 0.6},
            {"solver": "newton-cholesky", "C": 0.1},
        )
    ],
    *[
        (
            "LogisticRegressionCV",
            classes,
            {"alphas": 4, "solver": "newton-cholesky", **options, **TIGHT},
        )
        for classes in (2, 3)
        for options in (
            {},
            {"use_legacy_attributes": True, "scoring": "neg_log_loss"},
            {"alphas": 10, "Cs": [0.01, 0.1, 3], "refit": False, "scoring": "neg_log_loss"},
            {
                "refit": False,
                "scoring": "neg_log_loss",
                "l1_ratios": [0],
                "class_weight": "balanced",
            },
        )
    ],
    ("LinearDiscriminantAnalysis", 2, {}),
    ("LinearDiscriminantAnalysis", 4, {"priors": [0.1, 0.2, 0.3, 0.4], "n_components": 2}),
    ("QuadraticDiscriminantAnalysis", 3, {"reg_param": 0.3, "store_covariance": True}),
    ("QuadraticDiscriminantAnalysis", 2, {"solver": "eigen", "shrinkage": 0.4}),
    ("GaussianNB", 3, {}),
    ("GaussianNB", 2, {"var_smoothing": 0.2, "priors": [0.9, 0.1]}),
    ("BernoulliNB", 3, {"alpha": 2}),
    ("BernoulliNB", 2, {"binarize": 2.5, "fit_prior": False}),
]
# These belong to a solver, or are fixed only up to a sign.
UNCOMPARED = {"n_iter_", "solver_", "dual_gap_", "scalings_", "rotations_"}


def as_numbers(value):
    return np.asarray(list(value.values()) if isinstance(value, dict) else value, float)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "kind", "options"), CASES)
def test_same_answers_and_attributes(rng, name, kind, options, weighted):
    X, y = problem(rng, kind)
    # scikit-learn's var_smoothing leaves the weights out.
    weighted = weighted and "Analysis" not in name and "var_smoothing" not in options
    extra = {"sample_weight": rng.uniform(1, 3, 150)} if weighted else {}
    fit, right = (
        source(**options).fit(X, y, **extra) for source in (getattr(ours, name), THEIRS[name])
    )
    for attribute in {key for key in vars(right) if key[0] != "_" and key[-1] == "_"} - UNCOMPARED:
        if attribute == "classes_":
            assert_array_equal(fit.classes_, right.classes_)
            continue
        found, expected = as_numbers(getattr(fit, attribute)), as_numbers(getattr(right, attribute))
        assert found.shape == expected.shape, attribute
        assert_allclose(found, expected, rtol=1e-5, atol=1e-7, err_msg=attribute)
    method = "predict_proba" if is_classifier(fit) else "predict"
    assert_allclose(getattr(fit, method)(X), getattr(right, method)(X), atol=1e-6, strict=True)
    if hasattr(right, "transform"):
        assert_allclose(abs(fit.transform(X)), abs(right.transform(X)), atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "case", ["plain", "dependent", "constant", "timestamp", "exact", "all constant"]
)
def test_singular_values(rng, case, intercept):
    X, y = problem(rng, "vector")
    extra = {"dependent": X[:, :2] @ [[9, 0], [1, 1]], "constant": np.zeros(150), "exact": y}
    extra["timestamp"] = 1.7e9 + 1e5 * rng.random(150)
    X = np.ones((150, 2)) if case == "all constant" else np.c_[X, extra.get(case, X**2)]
    right = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y).singular_
    whole, chunked = (ours.LinearRegression(fit_intercept=intercept) for _ in range(2))
    chunked.partial_fit(X[:70], y[:70]).partial_fit(X[70:], y[70:])
    for model in (whole.fit(X, y), chunked):
        assert_allclose(model.singular_, right, 1e-6, 1e-10)


def test_singular_values_need_a_covariance(rng):
    assert not hasattr(ours.LinearRegression(), "singular_")
    assert not hasattr(ours.LinearRegression().fit(*problem(rng, "vector", 400)), "singular_")


@pytest.mark.parametrize("alpha", [1, [1, 2, 3]])
def test_ridge_counts_the_solves_of_each_target(rng, alpha):
    assert ours.Ridge(alpha).fit(*problem(rng, "targets")).n_iter_.shape == (3,)


def test_leaving_one_out_of_wide_data(rng):
    X, y = problem(rng, "vector", 400)
    fit, right = (source.RidgeCV([1, 99, 9999]).fit(X, y) for source in (ours, linear_model))
    assert (fit.alpha_, fit.best_score_) == pytest.approx((right.alpha_, right.best_score_))


@pytest.mark.parametrize("name", ["Ridge", "LassoCV", "LogisticRegression", "BernoulliNB"])
@pytest.mark.parametrize("make", [pd.DataFrame, sp.csc_matrix])
def test_frames_and_sparse(rng, name, make):
    X, y = problem(rng, 2)
    fit, right = (getattr(ours, name)().fit(rows, y == "a") for rows in (make(X), X))
    assert fit.result_.n_obs == 150
    assert fit.score(make(X), y == "a") == pytest.approx(right.score(X, y == "a"))


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV", "LogisticRegression", "GaussianNB"])
def test_the_native_fit_knows_the_names(rng, name):
    X, y = problem(rng, 2)
    table = pd.DataFrame(X, columns=list("abcde"))
    model = getattr(ours, name)().fit(table, y == "a")
    assert_allclose(model.result_.predict(table.iloc[:, ::-1]), model.predict(table))


def test_groups_reach_the_splitter(rng):
    X, y = problem(rng, "vector")
    assert ours.LassoCV(cv=GroupKFold(3)).fit(
        pd.DataFrame(X), y, groups=np.arange(150) % 9
    ).mse_path_.shape == (
        100,
        3,
    )


@pytest.mark.parametrize(
    "name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"]
)
def test_positive_coefficients(rng, name):
    X, weights = problem(rng, "vector")[0], rng.uniform(1, 3, 150)
    table, y = pd.DataFrame(X, columns=list("abcde")), X @ [4, -4, 3, 0, 1]
    model = getattr(ours, name)().fit(table, y).set_params(positive=True).fit(table, y, weights)
    right = THEIRS[name](positive=True, **TIGHT if name != "LinearRegression" else {})
    right.fit(table, y, weights)
    assert model.coef_.min() == 0
    if not name.endswith("CV"):
        parts = getattr(ours, name)(positive=True).partial_fit(X[:50], y[:50], weights[:50])
        assert_allclose(parts.partial_fit(X[50:], y[50:], weights[50:]).coef_, model.coef_)
    for found in (model, model.to_sklearn()):
        assert_allclose(found.predict(table), right.predict(table), atol=1e-7)
    assert_allclose(model.fit(X, y, weights).predict(sp.csr_array(X)), right.predict(table), 1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PoissonRegressor", {}),
        ("PoissonRegressor", {"alpha": 0, "fit_intercept": False}),
        ("PoissonRegressor", {"alpha": 0.1, "l1_ratio": 0.7, "solver": "newton-cd-gram"}),
        ("GammaRegressor", {"alpha": 0.1}),
        *[("TweedieRegressor", {"power": power}) for power in (0, 1, 1.4, 2, 3)],
        ("TweedieRegressor", {"power": 0, "link": "log"}),
    ],
)
def test_generalised_linear_models(rng, name, options):
    X, weights = problem(rng, "vector")[0], rng.uniform(1, 3, 150)
    table, y = pd.DataFrame(X, columns=list("abcde")), rng.gamma(4, np.exp(0.3 * X[:, 0]) / 4)
    options = {"solver": "newton-cholesky", **options, **TIGHT}
    model = getattr(ours, name)(**options).fit(table, y, weights)
    right = THEIRS[name](**options).fit(table, y, weights)
    assert_allclose(model.coef_, right.coef_, atol=1e-7)
    for found in (model, model.to_sklearn()):
        assert_allclose(found.predict(table), right.predict(table), rtol=1e-6)
        assert found.score(table, y, weights) == pytest.approx(right.score(table, y, weights))


def test_separated_counts_give_a_warning():
    with pytest.warns(ConvergenceWarning, match="separate the zeros"):
        ours.PoissonRegressor(alpha=0).fit([[1], [1], [0], [0]], [0, 0, 1, 2])
    with pytest.warns(ConvergenceWarning, match="always 0"):
        assert 0 < ours.PoissonRegressor().fit([[1], [2]], [0, 0]).predict([[3]]) < 1e-300


def test_positive_coefficients_of_dates_and_with_groups(rng):
    days = rng.integers(100, size=60)
    table, splitter = pd.DataFrame({"t": days.astype("M8[s]")}), GroupKFold(3)
    model = ours.LassoCV(positive=True, cv=splitter).fit(table, 2.0 * days, groups=days % 7)
    assert model.cv is splitter
    assert model.mse_path_.shape == (100, 3)
    assert_allclose(model.predict(table.astype("M8[ns]")), 2 * days, atol=2)


@pytest.mark.parametrize("solver", ["svd", "cholesky"])
def test_ridge_takes_sparse_rows_under_any_solver(rng, solver):
    X, y = problem(rng, "vector")
    model = ours.Ridge(solver=solver)
    assert get_tags(model).input_tags.sparse
    assert_allclose(model.fit(sp.csr_array(X), y).coef_, linear_model.Ridge().fit(X, y).coef_)


def test_a_subclass_has_its_own_parameters_and_the_same_limits(monkeypatch):
    class Own(ours.Lasso):
        def __init__(self, strength, rising=False):
            super().__init__(strength, positive=rising)
            self.strength, self.rising = strength, rising

    # As if a later scikit-learn had added it.
    monkeypatch.setattr(ours.Lasso, "_honoured", ours.Lasso._honoured - {"positive"})
    assert_allclose(Own(0.25).fit([[0], [2]], [0, 2]).coef_, 0.75)
    with pytest.raises(ValueError, match="does not support positive=True"):
        Own(0.25, rising=True).fit([[0], [2]], [0, 2])


def test_warm_start_early_stopping_and_separation(rng):
    X, y = problem(rng, 3)
    model = ours.LogisticRegression(warm_start=True)
    assert model.fit(X, y).n_iter_.copy() > model.fit(X, y).n_iter_
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert ours.LogisticRegression(max_iter=1).fit(X, y).n_iter_ == 1
    with pytest.warns(ConvergenceWarning, match="separated"):
        assert ours.LogisticRegression(alpha=0).fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) == 1


def test_partial_fit_goes_on_from_a_native_fit(rng):
    X, y = problem(rng, 2)
    updated = ours.BernoulliNB().fit(X[:70], y[:70]).partial_fit(X[70:], y[70:])
    assert_allclose(updated.predict_proba(X), ours.BernoulliNB().fit(X, y).predict_proba(X))


def test_search_in_worker_processes_shares_the_cores(rng):
    X, y = problem(rng, 3)
    pipeline = make_pipeline(StandardScaler(), ours.LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__alpha": [1e4, 1]}, n_jobs=2).fit(X, y)
    assert search.best_score_ == cross_val_score(pipeline, X, y).mean()
    counts = cross_val_score(pipeline, X, y, n_jobs=2, scoring=lambda *_: lmfast.get_num_threads())
    assert counts.max() <= max(1, lmfast.get_num_threads() // 2)


def test_threadpoolctl_limits_the_pool():
    before = lmfast.get_num_threads()
    with threadpool_limits(before + 3):
        assert lmfast.get_num_threads() == before + 3
    assert lmfast.get_num_threads() == before
