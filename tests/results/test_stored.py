"""Stored models. Each format must open for ever, so never regenerate the files in stored/."""

import copy
import json
import pickle
from pathlib import Path

import joblib
import lmfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

STORED = Path(__file__).with_name("stored")
X = np.c_[np.arange(12.0) - 5, np.arange(12) ** 2 % 7 - 2]
Y, LABELS = np.arange(12) % 5, np.array(list("abcbacabccab"))
TABLE = pd.DataFrame({"x": X[:, 0], "twice": 2 * X[:, 0], "kind": LABELS})
FITS = {
    "ols": lambda: lmfast.ols(X, Y),
    "logistic": lambda: lmfast.logistic(X, LABELS == "a"),
    **{
        name: lambda name=name: getattr(lmfast, name)(X, LABELS)
        for name in ["multinomial", "lda", "qda", "gaussian_nb", "bernoulli_nb"]
    },
    "frame": lambda: lmfast.ols(TABLE, X**2, cluster=Y, missing="drop"),
    "firth": lambda: lmfast.logistic(X, X[:, 0] > 0, firth=True),
    "softmax lasso": lambda: lmfast.multinomial(X, LABELS, l1=0.1),
    "converted": lambda: lmfast.lda(X, LABELS).to_logistic(),
    "path": lambda: lmfast.path(X, Y, penalties=2, cv=3),
}


def predictions(name, result):
    fit = result.best if name == "path" else result
    return getattr(fit, "predict_proba", fit.predict)(TABLE if name == "frame" else X)


def through_json(result):
    return json.loads(json.dumps(result.to_dict(), allow_nan=False))


@pytest.mark.parametrize("name", FITS)
def test_format_2_opens(name):
    new = FITS[name]()
    from_json = lmfast.from_dict(json.loads((STORED / "format2.json").read_text())[name])
    for old in (from_json, pickle.loads((STORED / "format2.pkl").read_bytes())[name]):
        assert type(old) is type(new)
        assert_allclose(predictions(name, old), predictions(name, new), atol=1e-7)
        assert_allclose(getattr(old, "stderr", 0), getattr(new, "stderr", 0), rtol=1e-6)


MANY = {
    "groups": lambda: lmfast.ols_by(X[:, 0], Y, LABELS),
    "windows": lambda: lmfast.rolling_ols(X, Y, 6),
}


def accumulate(rows):
    return lmfast.OLSAccumulator().update(TABLE[["x", "kind"]][rows], Y[rows])


def test_format_2_many_fits_and_accumulators_open():
    old = pickle.loads((STORED / "format2-many.pkl").read_bytes())
    for name, fit in MANY.items():
        for twin in (old[name], lmfast.from_dict(old[f"{name} as a dict"])):
            assert_allclose(twin.params, fit().params, atol=1e-9)
            assert_array_equal(twin.status, fit().status)
    whole = old["accumulator"].merge(accumulate(slice(6, 12))).fit()
    assert_allclose(whole.stderr, lmfast.ols(TABLE[["x", "kind"]], Y).stderr, rtol=1e-9)


def test_format_2_summaries_take_more_rows():
    stored = pickle.loads((STORED / "format2-unfinished.pkl").read_bytes())
    X, y = stored["X"], stored["y"]
    assert_allclose(stored["lda"].predict_proba(X), stored["chances"], atol=1e-12)
    total = stored["accumulator"].update(pd.Series(X[30:, 0], name="a"), y[30:])
    assert_allclose(total.fit().params, lmfast.ols(X[:, 0], y).params)
    for model in stored["estimators"]:
        right = type(model)().fit(X, y).predict_proba(X)
        assert_allclose(model.partial_fit(X[30:], y[30:]).predict_proba(X), right, atol=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("penalty", ["deprecated", "l1"])
@pytest.mark.parametrize("searched", [False, True])
def test_logistic_estimators_from_before_scikit_learn_had_alpha(penalty, searched):
    """These are the parameters and attributes that scikit-learn 1.9 gave them."""
    ratio = float(penalty == "l1")
    if searched:
        new = lmfast.sklearn.LogisticRegressionCV(Cs=[2, 5], l1_ratios=[ratio], cv=2)
        new.set_params(use_legacy_attributes=True).fit(X, LABELS)
        then = {"C_": new.C_, "Cs_": new.Cs_, "l1_ratios": "warn", "use_legacy_attributes": "warn"}
    else:
        new = lmfast.sklearn.LogisticRegression(C=2, l1_ratio=ratio).fit(X, LABELS)
        then = {"l1_ratio": 0.0, "n_jobs": None}
    since = ("alpha", "alphas", "alpha_", "alphas_", "_C_", "_Cs_", "solver_")
    state = {name: value for name, value in vars(new).items() if name not in since}
    old = object.__new__(type(new))
    old.__setstate__(state | then | {"penalty": penalty, "dual": False, "intercept_scaling": 1})
    assert_array_equal(old.predict_proba(X), new.predict_proba(X))
    if searched:
        assert_allclose(np.r_[old.C_, old.alphas_], np.r_[new.C_, new.alphas_])
    assert_allclose(clone(old).fit(X, LABELS).coef_, new.coef_)


def test_format_2_formula_opens():
    old = pickle.loads((STORED / "format2.pkl").read_bytes())["formula"]
    new = lmfast.ols("twice ~ poly(x, 2):kind", TABLE)
    assert_allclose(old.predict(TABLE), new.predict(TABLE), atol=1e-9)
    with pytest.raises(ValueError, match="pickle this fit"):
        new.to_dict()


FORMULAS = pickle.loads((STORED / "format2-formulas.pkl").read_bytes())


@pytest.mark.parametrize("name", FORMULAS["fits"])
def test_format_2_formulas_predict_as_they_did(name):
    old, expected = FORMULAS["fits"][name]
    again = pickle.dumps(old)
    assert b"formulaic" not in again
    for fit in (old, pickle.loads(again)):
        predict = getattr(fit, "predict_proba", fit.predict)
        assert_allclose(predict(FORMULAS["rows"]), expected, atol=1e-10)


@pytest.mark.parametrize("name", FITS)
def test_json_may_write_whole_floats_as_integers(name):
    fit = FITS[name]()
    number = {"parse_float": lambda text: int(v) if (v := float(text)).is_integer() else v}
    twin = lmfast.from_dict(json.loads(json.dumps(fit.to_dict()), **number))
    assert_array_equal(predictions(name, twin), predictions(name, fit))


@pytest.mark.parametrize("name", FITS)
def test_round_trips_keep_every_bit(name, tmp_path):
    fit = FITS[name]()
    joblib.dump(fit, tmp_path / "fit")
    for twin in (
        lmfast.from_dict(through_json(fit)),
        joblib.load(tmp_path / "fit"),
        joblib.load(tmp_path / "fit", "r"),
    ):
        assert_array_equal(predictions(name, twin), predictions(name, fit))
        assert twin.to_dict() == fit.to_dict()


@pytest.mark.parametrize("dtype", [bool, "i1", "f4", "S1", "U9", object, "datetime64[D]"])
def test_labels_keep_their_type(dtype):
    fit = lmfast.logistic(X, (Y % 2).astype(dtype))
    assert_array_equal(lmfast.from_dict(through_json(fit)).classes, fit.classes, strict=True)


def test_size_does_not_grow_with_the_rows(rng):
    table = pd.DataFrame(
        {"y": rng.random(50_000), "x": rng.random(50_000), "g": np.arange(50_000) % 3}
    )
    assert len(pickle.dumps(lmfast.ols("y ~ bs(x, df=4) + C(g)", table, cluster="g"))) < 6000


def test_newer_format_is_refused():
    fit = FITS["ols"]()
    with pytest.raises(ValueError, match="upgrade lmfast"):
        fit.__setstate__(fit.__getstate__() | {"format": 99})
    with pytest.raises(ValueError, match="upgrade lmfast"):
        lmfast.from_dict({"format": 99, "type": "Novel"})


def arrays_in(value):
    if isinstance(value, dict) and "shape" in value:
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [array for item in items for array in arrays_in(item)]


@pytest.mark.parametrize("name", [name for name in FITS if name != "converted"])
def test_any_array_of_another_shape_is_refused(name):
    stored = FITS[name]().to_dict()
    for k in range(len(arrays_in(stored))):
        damaged = copy.deepcopy(stored)
        array = arrays_in(damaged)[k]
        array["shape"] = [len(array["data"]), 1, 1]
        with pytest.raises(ValueError, match="damaged"):
            lmfast.from_dict(damaged)


@pytest.mark.parametrize(
    "change",
    [
        {"type": "ols"},
        {"type": "__import__"},
        {"format": "2"},
        {"format": 1},
        {"_recipe": [None, False, None, "y ~ print(1)", [], [], [], [], False, [], []]},
        {
            "_recipe": [
                None,
                False,
                None,
                None,
                [["x", [], "print(1)", None, None, None]],
                [],
                [],
                [],
                False,
                [],
                [],
            ]
        },
        {"params": None},
        {"params": {"dtype": "<f8", "shape": [2], "data": [1, 2]}},
        {"params": {"dtype": "<f8", "shape": [10**12], "data": [1]}},
        {"rank": "3"},
        {"_recipe": [["only one"], False, None, None, [], [], [], [], False, [], []]},
        {"_covariance": []},
    ],
)
def test_damage_is_refused(change):
    with pytest.raises(ValueError, match="stored"):
        lmfast.from_dict(FITS["ols"]().to_dict() | change)
