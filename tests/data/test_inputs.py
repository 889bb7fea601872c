"""Bad input is named; unusual but clear input is understood."""

import lmfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

MODELS = [lmfast.ols, lmfast.logistic, lmfast.multinomial]
X = np.c_[[0, 0, 0, 1, 1, 1], [1, 2, 3, 3, 1, 2]].astype(float)
Y = np.array([0, 1, 0, 1, 1, 0.0])


def spoiled(values, index, value):
    copy = np.array(values, object if isinstance(value, str | None) else float)
    copy[index] = value
    return copy


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"y": spoiled(Y, 3, np.nan)}, ValueError, "(?i)y has nan at row 3"),
        ({"y": spoiled(Y, 0, np.inf)}, ValueError, "y has inf at row 0"),
        ({"y": Y[:5]}, ValueError, "y has 5 rows"),
        ({"y": Y + 1j}, TypeError, "y holds complex"),
        ({"y": np.zeros((6, 0))}, ValueError, "y (has no columns|must have one value)"),
        ({"y": np.ma.masked_less(Y, 1)}, ValueError, "y has (NaN|nan) at row 0"),
        ({"X": X[:0], "y": Y[:0]}, ValueError, "has no rows"),
        ({"X": X[:, :0], "fit_intercept": False}, ValueError, "X has no columns"),
        ({"X": X[None]}, ValueError, "X must have one or two dimensions"),
        ({"X": None}, TypeError, "X must be an array"),
        ({"X": [[1, 2], [3]]}, ValueError, "X is not rectangular"),
        ({"X": X + 1j}, TypeError, "X holds complex"),
        ({"X": X.astype(str)}, TypeError, "X holds text"),
        ({"X": X.astype("M8[s]")}, TypeError, "X holds dates"),
        ({"X": spoiled(X, (2, 1), "3")}, TypeError, "X has '3' at row 2, column 1"),
        ({"X": spoiled(X, (2, 1), None)}, TypeError, "X has None at row 2, column 1"),
        ({"X": np.ma.masked_less(X, 1)}, ValueError, "X has NaN at row 0"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, ValueError, "the index of y differs"),
        ({"sample_weight": spoiled(Y, 4, -0.5)}, ValueError, "sample_weight has -0.5 at row 4"),
        ({"sample_weight": spoiled(Y, 4, np.nan)}, ValueError, "sample_weight has NaN at row 4"),
        ({"sample_weight": 0 * Y}, ValueError, "sample_weight is zero for every row"),
        ({"sample_weight": Y[1:]}, ValueError, "sample_weight has 5 rows"),
        ({"sample_weight": X}, ValueError, "sample_weight must have one value for each row"),
        ({"l2": -1}, ValueError, "l2 must be finite and not negative"),
        ({"l2": np.nan}, ValueError, "l2 must be finite"),
        ({"l2": "1"}, TypeError, "l2 must be a number"),
        ({"fit_intercept": "no"}, TypeError, "fit_intercept must be True or False"),
        ({"n_threads": 0}, ValueError, "n_threads must be at least 1"),
        ({"cov": "HC9"}, ValueError, "cov must be"),
    ],
)
def test_bad_arguments(model, change, error, message):
    with pytest.raises(error, match=message):
        model(**{"X": X, "y": Y} | change)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("rows", "cols"), [(9, 2), (50_000, 20), (5000, 150), (10, 300)])
@pytest.mark.parametrize("weight", [1, 0])
def test_value_that_is_not_finite_is_located(rng, model, value, rows, cols, weight):
    clean, y, row = rng.standard_normal((rows, cols)), np.arange(rows) % 2, rows - 2
    bad, w = spoiled(clean, (row, 1), value), spoiled(np.ones(rows), row, weight)
    with pytest.raises(ValueError, match=f"X has .* at row {row}, column 1"):
        model(bad, y, sample_weight=w)
    with pytest.raises(ValueError, match=f"X has .* at row {row}, column 1"):
        model(clean, y, l2=1).predict(bad)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"y": np.ones(6)}, ValueError, "only one class, 1.0"),
        ({"sample_weight": Y}, ValueError, "only one class among the rows of positive weight"),
        ({"y": [0, 1, 2, 0, 1, 2]}, ValueError, "y has 3 different labels"),
        ({"y": [0, 1, 0.5, 0, 1, 0]}, ValueError, "trials for counts"),
        ({"y": ["a", "a", np.nan, "a", "a", "a"]}, ValueError, "y has nan at row 2"),
        ({"y": ["a", "b", "a", None, "a", "b"]}, ValueError, "y has None at row 3"),
        ({"y": pd.array([True, False, None] * 2)}, ValueError, "y has <NA> at row 2"),
        ({"y": ["a", 1] * 3}, TypeError, "y mixes labels of types int and str"),
        ({"y": 3 * Y, "trials": 2}, ValueError, "y has 3 at row 1; it must lie between"),
        ({"trials": -Y}, ValueError, "trials has -1 at row 1"),
        ({"trials": [1, 1]}, ValueError, "trials has 2 rows"),
        ({"offset": spoiled(Y, 2, np.inf)}, ValueError, "offset has inf at row 2"),
        ({"offset": Y[1:]}, ValueError, "offset has 5 rows"),
        ({"solver": "sag"}, ValueError, "solver must be one of"),
        ({"on_separation": "warn"}, ValueError, "on_separation must be one of"),
        ({"start": [0, 0]}, ValueError, "start must be finite and have the shape"),
        ({"max_iter": 1.5}, TypeError, "max_iter must be an integer"),
        ({"tol": -1}, ValueError, "tol must be"),
        ({"learning_rate": 0.1}, ValueError, "learning_rate applies only"),
        ({"solver": "gd", "learning_rate": 10, "l2": 10}, ValueError, "lower learning_rate"),
    ],
)
def test_bad_logistic_arguments(change, error, message):
    with pytest.raises(error, match=message):
        lmfast.logistic(**{"X": X, "y": Y} | change)


@pytest.mark.parametrize(
    "classes",
    [[0, 1], [-1, 1], [1, 2], [False, True], [0.25, 0.5], ["no", "yes"], [2**60, 2**60 + 1]],
)
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_any_two_labels(classes, container):
    fit = lmfast.logistic(X, container([classes[int(event)] for event in Y]))
    assert_array_equal(fit.params, lmfast.logistic(X, Y).params)
    assert fit.classes.tolist() == classes
    assert set(fit.predict(X).tolist()) == set(classes)


@pytest.mark.parametrize("order", [["low", "high"], [1, 0]])
@pytest.mark.parametrize("container", [pd.Series, pd.DataFrame])
def test_categorical_keeps_its_own_order(order, container):
    fit = lmfast.logistic(X, container(pd.Categorical.from_codes(Y.astype(int), order)))
    assert fit.classes.tolist() == order
    assert_array_equal(fit.params, lmfast.logistic(X, Y).params)


def test_frames_are_matched_by_name():
    frame = pd.DataFrame({"a": X[:, 0] > 0, "b": X[:, 1], "c": 2 * X[:, 1]})
    fit = lmfast.ols(frame, Y)
    assert (fit.names, fit.aliased) == (("a", "b", "c"), ["b", "c"])
    assert_allclose(fit.predict(frame.assign(d="text").iloc[:, ::-1]), fit.predict(frame))
    with pytest.raises(ValueError, match=r"X lacks the columns \['b'\]"):
        fit.predict(frame[["a", "c"]])


def test_prediction_shapes():
    fit = lmfast.logistic(X, Y)
    assert (fit.predict_proba(X[:0]).shape, fit.predict(X[:0]).shape) == ((0, 2), (0,))
    with pytest.raises(ValueError, match=r"X has 1 columns, but the fit has 2; pass one row as"):
        fit.predict(X[0])
