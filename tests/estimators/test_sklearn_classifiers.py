"""Classes without weight, priors, warm starts, callbacks and the discriminants' axes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from lmfast import sklearn as ours
from numpy.testing import assert_allclose, assert_array_equal
from oracles import draw_classes
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.covariance import OAS
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

THEIRS = vars(linear_model) | vars(discriminant_analysis) | vars(naive_bayes)
LDA, QDA = "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"


@pytest.fixture
def X(rng):
    return rng.standard_normal((150, 4)) * [1, 1, 2, 5] + [0, 0, 0, 3]


@pytest.fixture
def y(rng, X):
    return draw_classes(rng, X[:, :3])


def both(name, X, y, *weights, **options):
    """lmfast's estimator and scikit-learn's, fitted alike."""
    found = getattr(ours, name)(**options).fit(X, y, *weights)
    with np.errstate(all="ignore"):
        return found, THEIRS[name](**options).fit(X, y, *weights)


def assert_same_predictions(found, right, X, atol=1e-9):
    assert_array_equal(found.classes_, right.classes_)
    with np.errstate(all="ignore"):
        expected = right.predict_proba(X)
    assert_allclose(found.predict_proba(X), expected, atol=atol, strict=True)
    chosen = np.searchsorted(right.classes_, found.predict(X))  # Classes without weight may tie.
    assert_allclose(expected[np.arange(len(chosen)), chosen], expected.max(axis=1), atol=atol)


@pytest.mark.filterwarnings("ignore:Line Search", "ignore:The line search", "ignore:Rounding")
@pytest.mark.parametrize("kept", [[0], [1], [0, 2], [1, 2]])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LogisticRegression", {"solver": "newton-cg", "tol": 1e-11}),
        ("LogisticRegression", {"solver": "newton-cg", "tol": 1e-11, "fit_intercept": False}),
        ("GaussianNB", {}),
        ("BernoulliNB", {}),
        ("BernoulliNB", {"fit_prior": False}),
    ],
)
def test_a_class_may_have_no_weight(X, y, name, options, classes, kept):
    y = y % classes
    found, right = both(name, X, y, np.isin(y, kept) * 1.0, **options)
    assert_same_predictions(found, right, X, 1e-6)


def test_a_class_without_weight_is_never_predicted(rng, X, y):
    model = ours.LogisticRegression(l1_ratio=1).fit(X + 1e6, y, y > 0)
    assert model.predict_proba(rng.normal(size=(500, 4)) * 1e6)[:, 0].max() < 1e-15


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "options"),
    [("LogisticRegression", {"tol": 1e-10}), ("GaussianNB", {}), ("BernoulliNB", {}), (LDA, {})],
)
def test_bootstraps_may_lack_the_event(X, name, options):
    found, right = (
        BaggingClassifier(kind(**options), 25, random_state=0).fit(X, np.arange(150) < 2)
        for kind in (getattr(ours, name), THEIRS[name])
    )
    if name == LDA:  # which in scikit-learn has no probabilities for one class
        assert_allclose(found.decision_function(X), right.decision_function(X), atol=1e-9)
    else:
        assert_same_predictions(found, right, X, 1e-6)


@pytest.mark.parametrize("name", ["GaussianNB", "BernoulliNB", LDA])
def test_one_class_alone(X, name):
    found, right = both(name, X, ["only"] * 150)
    assert_array_equal(found.predict(X), right.predict(X))
    for attribute in vars(right).keys() & {"theta_", "var_", "feature_count_", "means_"}:
        assert_allclose(getattr(found, attribute), getattr(right, attribute))


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV", QDA])
def test_one_class_is_refused_where_scikit_learn_refuses_it(X, name):
    with pytest.raises(ValueError, match="class"):
        getattr(ours, name)().fit(X, np.ones(150))


@pytest.mark.parametrize("name", [LDA, QDA])
def test_a_discriminant_needs_two_classes_to_predict(X, y, name):
    model = getattr(ours, name)().partial_fit(X[y == 1], y[y == 1], [0, 1, 2])
    for use in (model.predict, model.decision_function, lambda _: model.to_sklearn()):
        with pytest.raises(NotFittedError):
            use(X)


def test_a_stored_estimator_that_had_seen_one_class_gets_its_attributes(X):
    model = ours.GaussianNB().partial_fit(X, [1] * 150, [0, 1])
    del model.theta_, model.var_, model.class_prior_
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), [[0, 1]] * 150)


@pytest.mark.parametrize("priors", [[0, 0.3, 0.7], [0.6, 0.4, 0], [0.333333] * 3, [0, 1]])
@pytest.mark.parametrize("name", [LDA, QDA, "GaussianNB", "BernoulliNB"])
def test_zero_and_rounded_priors(X, y, name, priors):
    options = {"class_prior" if name == "BernoulliNB" else "priors": priors}
    assert_same_predictions(*both(name, X, y % len(priors), **options), X, 1e-5)


@pytest.mark.parametrize("priors", [[0.5, 0.5], [1.5, -0.5, 0], [0, 0, 0], [0.5, 0.5, 0.5]])
def test_faulty_priors_are_refused(X, y, priors):
    with pytest.raises(ValueError, match="priors must"):
        ours.GaussianNB(priors=priors).fit(X, y)


def test_priors_in_a_series_follow_its_labels(X, y):
    model = ours.GaussianNB(priors=pd.Series({2: 0.5, 0: 0.2, 1: 0.3})).fit(X, y)
    assert_allclose(model.class_prior_, [0.2, 0.3, 0.5])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (LDA, {"solver": "lsqr"}),
        (LDA, {"solver": "lsqr", "shrinkage": "auto"}),
        (LDA, {"solver": "lsqr", "priors": [0.8, 0.1, 0.1]}),
        (LDA, {"solver": "eigen"}),
        (LDA, {"solver": "eigen", "shrinkage": 0.4}),
        (LDA, {"solver": "eigen", "covariance_estimator": OAS()}),
        (LDA, {"tol": 0.9}),
        (QDA, {}),
        (QDA, {"solver": "eigen", "shrinkage": "auto"}),
        (QDA, {"solver": "eigen", "reg_param": 0.5}),
    ],
)
def test_the_scores_and_axes_of_each_solver(X, y, name, options):
    found, right = both(name, X, y, **options)
    assert_same_predictions(found, right, X)
    assert_allclose(found.decision_function(X), right.decision_function(X), atol=1e-9)
    if name == LDA and options.get("solver") != "lsqr":
        assert_allclose(abs(found.transform(X)), abs(right.transform(X)), atol=1e-9)
        assert_allclose(found.explained_variance_ratio_, right.explained_variance_ratio_)


def test_automatic_shrinkage_needs_all_the_rows(X, y):
    with pytest.raises(ValueError, match="no partial_fit"):
        ours.LinearDiscriminantAnalysis("lsqr", "auto").partial_fit(X, y, [0, 1, 2])


def test_fractions_in_bernoulli_nb(rng, X, y):
    chunks = [1.0 * (X > 0), rng.random(X.shape), 1.0 * (X > 1)]
    found, right = (m.BernoulliNB(binarize=None) for m in (ours, naive_bayes))
    for rows in chunks:
        for model in (found, right):
            model.partial_fit(rows, y, [0, 1, 2])
        assert_same_predictions(found, right, chunks[1])
    assert_same_predictions(*both("BernoulliNB", chunks[1], y, binarize=None), chunks[0])


@pytest.mark.parametrize("columns", [3, 4])
def test_an_alpha_for_each_column_of_bernoulli_nb(X, y, columns):
    X, alphas = X[:, :columns], [0.5, 2, 30, 1][:columns]
    right = [naive_bayes.BernoulliNB(alpha=a).fit(X[:, [j]], y) for j, a in enumerate(alphas)]
    whole, chunked = ours.BernoulliNB(alpha=alphas).fit(X, y), ours.BernoulliNB(alpha=alphas)
    chunked.partial_fit(X[:70], y[:70], [0, 1, 2]).partial_fit(X[70:], y[70:])
    assert whole.result_ is None
    assert_allclose(whole.feature_log_prob_, np.hstack([own.feature_log_prob_ for own in right]))
    assert_same_predictions(chunked, whole.to_sklearn(), X)
    with pytest.raises(ValueError, match="alpha"):
        whole.fit(X[:, :2], y)


def centred(X, y):
    return X - np.array([X[y == k].mean(axis=0) for k in range(3)])[y]


@pytest.mark.parametrize("case", ["means on a line", "one column twice"])
def test_an_axis_that_separates_nothing_is_left_out(X, y, case):
    X = centred(X, y) + y[:, None] if case == "means on a line" else X[:, [0, 0]]
    found, right = both(LDA, X, y)
    assert_allclose(abs(found.transform(X)), abs(right.transform(X)), atol=1e-9, strict=True)
    assert found.set_output(transform="pandas").transform(X).shape == (150, 1)


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_a_deciding_column_does_not_drown_the_second_axis(rng, X, y, noise):
    deciding = 1e3 * (y == 2) + noise * rng.normal(size=150)
    scores = ours.LinearDiscriminantAnalysis().fit_transform(np.c_[X, deciding], y)
    assert centred(scores, y)[:, 1].std() == pytest.approx(1)
    assert abs(scores[y == 0, 1].mean() - scores[y == 1, 1].mean()) > 0.5


def test_equal_means_still_give_an_axis():
    X, y = np.tile([[0.0, -2], [0, 2]], (3, 1)), np.repeat([0, 1, 2], 2)
    assert_allclose(ours.LinearDiscriminantAnalysis().fit_transform(X, y), X[:, 1:] / 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_warm_start_begins_at_assigned_coefficients(X, y, classes, intercept):
    right = linear_model.LogisticRegression(alpha=100, fit_intercept=intercept).fit(X, y % classes)
    model = ours.LogisticRegression(warm_start=True, fit_intercept=intercept).fit(X, y % classes)
    model.coef_, model.intercept_ = right.coef_, right.intercept_
    model.set_params(max_iter=0).fit(X, y % classes)
    assert_allclose(model.predict_proba(X), right.predict_proba(X), atol=1e-12)


def test_alpha_and_its_deprecated_inverse_cannot_both_be_set(X, y):
    with pytest.raises(ValueError, match="not both"):
        ours.LogisticRegression(alpha=2, C=3).fit(X, y)
    with pytest.raises(ValueError, match="not both"):
        ours.LogisticRegressionCV(alphas=2, Cs=3).fit(X, y)


class Diary(FitCallback):
    """A callback that notes its calls, and asks to stop after the iteration `last`."""

    def __init__(self, last=None):
        self.last, self.calls, self.models = last, [], []

    def setup(self, estimator, context):
        self.calls.append("setup")

    def teardown(self, estimator, context):
        self.calls.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.calls.append("begin")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator):
        self.calls.append("end")
        self.models.append(fitted_estimator)
        return context.task_id == self.last


def test_callbacks_see_each_iteration_and_may_stop_the_fit(X, y):
    diary = Diary()
    model = ours.LogisticRegression().set_callbacks(diary).fit(X, y)
    steps = ["begin", "end"] * model.n_iter_[0]
    assert diary.calls == ["setup", "begin", *steps, "end", "teardown"]
    right = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_same_predictions(diary.models[-1], right, X, 1e-7)
    with pytest.warns(ConvergenceWarning):
        early = ours.LogisticRegression(max_iter=2).fit(X, y)
    assert_allclose(diary.models[1].coef_, early.coef_)
    assert_allclose(model.set_callbacks(Diary(last=1)).fit(X, y).coef_, early.coef_)


def test_scikit_learns_monitor_scores_the_iterations(X, y):
    monitor = ScoringMonitor(scoring_train="neg_log_loss")
    model = ours.LogisticRegression().set_callbacks(monitor).fit(pd.DataFrame(X), y)
    assert len(monitor.get_logs().train_scores) == model.n_iter_[0] + 1


@pytest.mark.parametrize(("name", "solver"), [(LDA, "lsqr"), (LDA, "eigen"), (QDA, "eigen")])
def test_constant_columns_count_in_the_shrinkage_target(X, y, name, solver):
    X = np.c_[X, np.zeros((len(X), 3))]
    mine, theirs = both(name, X, y, solver=solver, shrinkage=0.4)
    assert_allclose(mine.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


LIBLINEAR = {"solver": "liblinear", "tol": 1e-10, "max_iter": 100_000, "random_state": 0}


@pytest.mark.parametrize("make", [np.asarray, pd.DataFrame, sp.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept_scaling": 0.3},
        {"l1_ratio": 1, "intercept_scaling": 9},
        {"fit_intercept": False},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_liblinear_penalises_the_intercept(rng, X, y, make, options):
    X, weights = make(X), rng.uniform(0, 2, 150)
    options = options | LIBLINEAR | {"C": 0.1, "class_weight": {0: 3}}
    found, right = both("LogisticRegression", X, np.sign(y), weights, **options)
    assert_allclose(found.intercept_, right.intercept_, atol=1e-6)
    assert_same_predictions(found, right, X, 1e-6)
    assert (found.result_ is None) == found.fit_intercept
    assert found.set_params(warm_start=True).fit(X, np.sign(y), weights).n_iter_ <= 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_liblinear_in_a_search(X, y):
    options = {"Cs": [0.01, 1], "scoring": "neg_log_loss", "intercept_scaling": 2, "refit": False}
    found, right = both("LogisticRegressionCV", X, np.sign(y), **options, **LIBLINEAR)
    assert_allclose(found.coefs_paths_, right.coefs_paths_, atol=1e-6)
    assert_allclose(found.scores_, right.scores_, atol=1e-6)
    assert_same_predictions(found, right, X, 1e-6)
    found.set_params(refit=True).fit(X, np.sign(y))
    right = linear_model.LogisticRegression(alpha=found.alpha_, intercept_scaling=2, **LIBLINEAR)
    assert_same_predictions(found, right.fit(X, np.sign(y)), X, 1e-6)


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_liblinear_is_for_two_classes(X, y, name):
    with pytest.raises(ValueError, match="two classes, but y has 3"):
        getattr(ours, name)(solver="liblinear").fit(X, y)


def test_other_solvers_ignore_intercept_scaling(X, y):
    found, right = (ours.LogisticRegression(intercept_scaling=s).fit(X, y) for s in (0.01, 1))
    assert_same_predictions(found, right, X)


@pytest.mark.parametrize(
    ("options", "least"),
    [({}, 5), ({"solver": "eigen", "shrinkage": 0.2}, 2), ({"reg_param": 0.2}, 1)],
)
def test_qda_refuses_a_class_with_too_few_rows(X, y, options, least):
    model, y = ours.QuadraticDiscriminantAnalysis(**options), y % 2
    y[:least] = 2
    assert model.fit(X, y).result_ is not None
    if least > 1:
        with pytest.raises(ValueError, match="class 2"):
            model.fit(X[1:], y[1:])
