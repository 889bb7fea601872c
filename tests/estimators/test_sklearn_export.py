"""`to_sklearn`: scikit-learn's own classes, with the same predictions and no trace of lmfast."""

import pickle
from importlib import import_module

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from lmfast import sklearn as ours
from numpy.testing import assert_allclose, assert_array_equal
from oracles import draw_classes
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

METHODS = ["predict", "predict_proba", "decision_function", "transform"]


@pytest.fixture
def X(rng):
    return rng.standard_normal((150, 4))


@pytest.fixture
def y(rng, X):
    return draw_classes(rng, X[:, :3])


def assert_same_outputs(model, X, atol=1e-9):
    stored = pickle.dumps(model.to_sklearn())
    assert b"lmfast" not in stored
    twin = pickle.loads(stored)
    for method in filter(lambda name: hasattr(model, name), METHODS):
        assert_allclose(getattr(twin, method)(X), getattr(model, method)(X), 1e-7, atol)
    return twin


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ours.__all__)
def test_every_estimator(X, y, name, classes):
    model, table = getattr(ours, name)(), pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(NotFittedError):
        model.to_sklearn()
    twin = assert_same_outputs(model.fit(table, y % classes + 1), table)
    assert type(twin).__name__ == name
    assert twin.get_params() == model.get_params()
    assert list(twin.feature_names_in_) == list("abcd")


@pytest.mark.parametrize("name", ["Ridge", "GaussianNB", "QuadraticDiscriminantAnalysis"])
def test_after_partial_fit(X, y, name):
    model = getattr(ours, name)()
    model.partial_fit(X, y, **{"classes": [0, 1, 2]} if is_classifier(model) else {})
    assert_same_outputs(model, X)


@pytest.mark.parametrize(
    "model",
    [
        ours.LinearDiscriminantAnalysis(),
        ours.QuadraticDiscriminantAnalysis(),
        ours.GaussianNB(var_smoothing=0),
        ours.BernoulliNB(alpha=0),
    ],
    ids=str,
)
@pytest.mark.parametrize("case", ["constant", "dependent", "mixed units"])
def test_covariances_that_scikit_learn_could_not_fit(rng, X, y, model, case):
    extra = {"constant": np.ones(150), "dependent": X[:, 0] - X[:, 1]}
    X = np.c_[X, extra.get(case, 1e15 * rng.random(150))]
    assert_same_outputs(model.fit(X, y), X, 1e-7)


def test_a_subclass_gives_scikit_learns_class_and_shares_nothing(X, y):
    class Own(ours.Ridge):
        def __init__(self, strength):
            super().__init__(strength)
            self.strength = strength

    model = Own(4).fit(X, y)
    assert assert_same_outputs(model, X).alpha == 4
    assert not np.shares_memory(model.to_sklearn().coef_, model.coef_)


@pytest.fixture
def skl2onnx(monkeypatch):
    """Its version 1.20 imports two classes that scikit-learn 1.10 has removed."""
    for name in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor"):
        monkeypatch.setattr(linear_model, name, type(name, (), {}), raising=False)
    return import_module("skl2onnx")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", ours.__all__)
def test_export_to_onnx(skl2onnx, X, y, name):
    model, rows = getattr(ours, name)().fit(X, y + 1), X.astype(np.float32)
    options = {"zipmap": False} if is_classifier(model) else None
    graph = skl2onnx.to_onnx(model.to_sklearn(), rows[:1], options=options)
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    outputs = session.run(None, {"X": rows})
    if is_classifier(model):
        assert_array_equal(outputs[0].ravel(), model.predict(rows))
        assert_allclose(outputs[1], model.predict_proba(rows), atol=1e-5)
    else:
        assert_allclose(outputs[0].ravel(), model.predict(rows), atol=1e-5)
