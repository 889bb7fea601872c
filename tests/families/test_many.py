"""Fits by group and by window equal the fits made one at a time."""

import json

import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression


def assert_row(fits, k, expected, tolerance=1e-9):
    errors = getattr(expected, "stderr", expected.params * np.nan)
    size = abs(expected.params) + np.nan_to_num(errors, nan=abs(expected.params).max())
    assert (abs(fits.params[k] - expected.params) <= tolerance * size).all()
    assert_allclose(fits.stderr[k], errors, tolerance)
    assert fits.n_obs[k] == expected.n_obs


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"cov": "HC1"}, {"l2": 2.0}, {"cov": None}], ids=str
)
def test_groups(rng, model, shuffled, options):
    X, y = regression(model, rng, 3000, 3)
    groups = np.repeat([-7, 2, 3, 10, 11, 50, 10**12], [200, 130, 1000, 257, 900, 256, 257])
    groups = rng.permutation(groups) if shuffled else groups
    weights = rng.integers(0, 4, 3000) if shuffled else None
    fits = getattr(lmfast, f"{model}_by")(X, y, groups, sample_weight=weights, **options)
    assert_array_equal(fits.groups, np.unique(groups))
    assert set(fits.status) == {"ok"}
    for k, rows in enumerate(groups == key for key in fits.groups):
        own = weights[rows] if shuffled else None
        assert_row(fits, k, getattr(lmfast, model)(X[rows], y[rows], sample_weight=own, **options))


def troubled(rng, rows, trouble):
    X, y = regression("ols", rng, rows, 3)
    if trouble == "timestamps":
        X[:, 0] = 1.75e9 + np.arange(rows)
    elif trouble == "nearly dependent":
        X[:, 1] = X[:, 0] * (1 + 1e-5 * rng.normal(size=rows))
    elif trouble == "dependent":
        X[:, 1] = 2.54 * X[:, 0]
    elif trouble == "close fit":
        y = X @ (1 / X.std(axis=0)) + 1e-5 * rng.normal(size=rows)
    elif trouble == "units":
        X *= [1e140, 1e-140, 1]
    elif trouble == "float32":
        X = np.c_[X[:, :2], 0.3 * X[:, 0]].astype(np.float32)
    return X, y


TROUBLES = ["none", "timestamps", "nearly dependent", "dependent", "close fit", "units", "float32"]


@given(st.integers(0, 2**32), st.sampled_from(TROUBLES), st.integers(5, 60))
def test_hard_groups(seed, trouble, size):
    X, y = troubled(np.random.default_rng(seed), 5 * size, trouble)
    fits = lmfast.ols_by(X, y, np.arange(5 * size) // size)
    for k in range(5):
        assert_row(fits, k, lmfast.ols(X[k * size :][:size], y[k * size :][:size]))


def test_statuses(rng):
    X, y = rng.normal(size=(125, 2)), rng.integers(0, 2, 125)
    groups = np.repeat(list("abcdef"), [30, 2, 3, 30, 30, 30])
    X[groups == "d", 1], y[groups == "e"], y[groups == "f"] = 7, X[groups == "e", 0] > 0, 1
    y[groups == "c"] = [0, 1, 1]
    linear, logistic = lmfast.ols_by(X, y, groups), lmfast.logistic_by(X, y, groups)
    assert linear.status.tolist() == ["ok", "too_few_rows", "saturated", "collinear", "ok", "ok"]
    assert logistic.status.tolist() == [
        "ok",
        "too_few_rows",
        "separated",
        "collinear",
        "separated",
        "one_class",
    ]
    assert_array_equal(np.isnan(logistic.params).all(axis=1), [0, 1, 1, 0, 1, 1])
    assert_array_equal(np.isnan(linear.stderr[2:4]), [[1, 1, 1], [1, 0, 1]])
    firth = lmfast.logistic_by(X, y, groups, firth=True)
    assert_row(firth, 4, lmfast.logistic(X[groups == "e"], y[groups == "e"], firth=True))
    restored = lmfast.from_dict(json.loads(json.dumps(logistic.to_dict(), allow_nan=False)))
    assert_array_equal(restored.status, logistic.status)
    assert_array_equal(restored.params, logistic.params)


@pytest.mark.parametrize(
    ("spell", "first"),
    [
        (lambda k: k.astype(np.uint8), 0),
        (lambda k: k / 4, 0),
        (lambda k: np.array(list("abc"))[k], "a"),
        (lambda k: pl.Series(np.array(list("abc"))[k]), "a"),
        (lambda k: np.datetime64("2020-01-01") + k.astype("m8[D]"), np.datetime64("2020-01-01")),
        (lambda k: pd.Categorical.from_codes(k + 1, list("uzyx")), "z"),
        (lambda k: [(int(v) // 2, str(v)) for v in k], (0, "0")),
        (lambda k: pd.DataFrame({"a": k // 2, "b": k % 2}), (0, 0)),
    ],
)
def test_keys_of_any_type(rng, spell, first):
    X, y = regression("ols", rng, 90, 2)
    keys = rng.integers(0, 3, 90)
    fits = lmfast.ols_by(X, y, spell(keys))
    assert fits.groups[0] == first
    assert_array_equal(fits.params, lmfast.ols_by(X, y, keys).params)


def test_a_collinear_group_keeps_the_errors_that_it_has():
    X, y = [[1, 2], [2, 4], [3, 6]], [1, 3, 2]
    assert_row(lmfast.ols_by(X, y, [0, 0, 0]), 0, lmfast.ols(X, y))


@pytest.mark.parametrize(("level", "step"), [(0, 1), (3, 1), (0, 1e-170)])
def test_a_column_that_is_often_constant(rng, level, step):
    X, y = regression("ols", rng, 600, 3)
    X[:, 1] = level + step * (np.arange(600) % 70 == 45)
    windows, groups = lmfast.rolling_ols(X, y, 30), lmfast.ols_by(X, y, np.arange(600) // 30)
    for k in range(20):
        expected = lmfast.ols(X[30 * k : 30 * k + 30], y[30 * k : 30 * k + 30])
        for fits, place in [(groups, k), (windows, 30 * k + 29)]:
            assert_row(fits, place, expected)
            assert fits.status[place] == ("collinear" if expected.aliased else "ok")


def test_a_huge_weight_leaves_no_trace(rng):
    X, y = regression("ols", rng, 99, 2)
    fits = lmfast.rolling_ols(X, y, 20, sample_weight=np.r_[1e300, np.full(98, 1e-100)])
    assert_row(fits, 98, lmfast.ols(X[-20:], y[-20:]))


def test_formulas_and_missing_values(rng):
    table = pd.DataFrame({"a": rng.normal(size=80), "y": rng.normal(size=80), "g": ["p", "q"] * 40})
    table.loc[[4, 30], "a"] = np.nan
    fits = lmfast.ols_by("y ~ a + I(a**2)", table, "g")
    assert (fits.n_dropped, fits.terms) == (2, ("intercept", "a", "I(a ** 2)"))
    assert_row(fits, 0, lmfast.ols("y ~ a + I(a**2)", table[::2]))
    twice = lmfast.ols_by("y ~ a", table.assign(late=table.index > 39), ["g", "late"])
    assert twice.groups.tolist() == [("p", False), ("p", True), ("q", False), ("q", True)]
    rolled = lmfast.rolling_ols("y ~ a", table, 10, min_obs=5)
    for row in (5, 13, 14, 30, 39, 40, 79):
        assert_row(rolled, row, lmfast.ols("y ~ a", table[max(row - 9, 0) : row + 1]))


@pytest.mark.parametrize("row", [0, 37, 79])
@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: lmfast.ols_by(X, y, np.arange(80) % 79),
        lambda X, y: lmfast.logistic_by(X, y, np.arange(80) // 20),
        lambda X, y: lmfast.rolling_ols(X, y, 10),
        lambda X, y: lmfast.rolling_ols(X, y, 100),
    ],
)
def test_values_that_are_not_finite_are_named(rng, fit, row):
    X, y = regression("logistic", rng, 80, 2)
    X[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"X has NaN at row {row}, column 1"):
        fit(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lmfast.ols_by([1, 2], [1, 2], [1]), "groups has 1 rows"),
        (lambda: lmfast.ols_by([1, 2, 3], [1, 2, 3], [1, 1, np.nan]), "groups has nan at row 2"),
        (lambda: lmfast.ols_by([], [], []), "no rows"),
        (lambda: lmfast.rolling_ols([1, 2], [1, 2], 1), "cannot fit 2 parameters"),
        (lambda: lmfast.rolling_ols([1, 2], [1, 2], 2, min_obs=3), "min_obs is 3"),
        (lambda: lmfast.rolling_ols([1, 2], [1], 2), "y has 1 rows"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("window", [5, 63, 64, 65, 200, 700, 5000, None])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_windows(rng, window, trouble):
    X, y = troubled(rng, 1800, trouble)
    fits = lmfast.rolling_ols(X, y, window, min_obs=5)
    assert fits.status[:4].tolist() == ["too_few_rows"] * 4
    for row in [
        4,
        5,
        63,
        64,
        65,
        128,
        199,
        200,
        699,
        700,
        1399,
        1400,
        1799,
        *rng.integers(4, 1800, 20),
    ]:
        rows = slice(max(row + 1 - (window or 1800), 0), row + 1)
        # Long windows that Cholesky cannot solve are merged from triangles, with no refinement.
        merged = rows.stop - rows.start > 512 and trouble in ("close fit", "float32")
        assert_row(fits, row, lmfast.ols(X[rows], y[rows]), 1e-7 if merged else 1e-9)


@pytest.mark.parametrize("window", [20, 252, 900])
@pytest.mark.parametrize("where", [0, 1, 900, 1007])
def test_an_outlier_leaves_no_trace(rng, window, where):
    X, y = regression("ols", rng, 3000, 3)
    clean = lmfast.rolling_ols(X, y, window)
    X[where], y[where] = 1e12, -1e12
    fits, later = lmfast.rolling_ols(X, y, window), slice(where + window, None)
    assert (abs(fits.params - clean.params)[later] <= 1e-10 * clean.stderr[later]).all()
    assert_allclose(fits.stderr[later], clean.stderr[later], 1e-10)
    assert_row(fits, where + window, lmfast.ols(X[where + 1 :][:window], y[where + 1 :][:window]))
    assert np.isnan(fits.params[: window - 1]).all()


@pytest.mark.parametrize("cols", [1, 70])
@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_windows_of_any_width(rng, cols, intercept):
    X, y, weights = rng.normal(size=(400, cols)), rng.normal(size=400), rng.integers(0, 5, 400)
    fits = lmfast.rolling_ols(X, y, 150, min_obs=1, fit_intercept=intercept, sample_weight=weights)
    for rows in (slice(0, 150), slice(1, 151), slice(250, 400)):
        expected = lmfast.ols(
            X[rows], y[rows], fit_intercept=intercept, sample_weight=weights[rows]
        )
        assert_row(fits, rows.stop - 1, expected)


def test_same_bits_at_any_thread_count(rng):
    X, y = regression("ols", rng, 60_000, 4)
    for fit, argument in [
        (lmfast.rolling_ols, 100),
        (lmfast.rolling_ols, None),
        (lmfast.ols_by, rng.integers(0, 500, len(y))),
    ]:
        assert_array_equal(*(fit(X, y, argument, n_threads=n).params for n in (1, 3)))


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ np.log(a)", "y ~ a * h"])
@pytest.mark.parametrize("keys", ["abc" * 30, "a" * 30 + "b" * 30 + "c" * 30])
@pytest.mark.parametrize("idle", "abc")
def test_a_group_without_weight_is_listed(rng, formula, keys, idle):
    table = pd.DataFrame({"a": rng.uniform(1, 5, 90), "g": list(keys), "h": list("uv" * 45)})
    table = table.assign(y=rng.normal(size=90), w=(table.g != idle) * 1.0)
    table.loc[4, "y"], table.loc[40, "w"] = np.nan, 0
    fits = lmfast.ols_by(formula, table, "g", sample_weight="w")
    assert fits.groups.tolist() == list("abc")
    for key, status, params in zip("abc", fits.status, fits.params, strict=True):
        assert status == ("too_few_rows" if key == idle else "ok")
        if key != idle:
            assert_allclose(
                params, lmfast.ols(formula, table[table.g == key], sample_weight="w").params
            )
    events = lmfast.logistic_by(formula, table.assign(y=table.y > 0), "g", sample_weight="w")
    assert events.n_obs["abc".index(idle)] == 0


def test_keys_of_several_parts(rng):
    table = pd.DataFrame({"g": list("abc" * 20), "h": list("uv" * 30)})
    table = table.assign(x=rng.normal(size=60), y=rng.normal(size=60))
    index = pd.MultiIndex.from_frame(table[["g", "h"]])
    got, expected = (lmfast.ols_by("y ~ x", table, keys) for keys in (index, ["g", "h"]))
    assert got.groups.tolist() == expected.groups.tolist()
    assert_array_equal(got.params, expected.params)
    errors = [lmfast.ols("y ~ x", table, cluster=c).stderr for c in (index, table.g + table.h)]
    assert_allclose(*errors)
    with pytest.raises(ValueError, match="both 'A' and 'a'"):
        lmfast.ols_by("y ~ x", table, [("A", "u"), ("a", "u")] * 30)
    with pytest.raises(
        ValueError, match="'hh', but the frame has no such column; did you mean 'h'"
    ):
        lmfast.ols_by("y ~ x", table, ["g", "hh"])


@pytest.mark.parametrize("size", [9, 300])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "weighted", "sum", "dummies", "broken sum", "constant"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"cov": f"HC{k}"} for k in range(4)),
        {"l2": 3, "cov": "classical"},
        {"l2": 3, "standardize": True, "penalty_factor": [0, 1, 2, 0.5]},
    ],
    ids=str,
)
def test_options_and_shared_dependencies_in_the_lanes(rng, size, intercept, kind, options):
    groups = rng.permutation(np.arange(11 * size) % 11)
    X, y = rng.normal(3, [1, 50, 0.1, 1], (len(groups), 4)), rng.standard_normal(len(groups))
    w = rng.uniform(0.1, 3, len(y)) if kind == "weighted" else np.ones(len(y))
    if "sum" in kind:
        X[:, 2] = X[:, 0] + X[:, 1] + (kind == "broken sum") * (groups == 4) * rng.random(len(y))
    elif kind == "dummies":
        X[:, 1] = np.argsort(np.argsort(groups, stable=True)) % 2
        X[:, 2] = 1 - X[:, 1]
    elif kind == "constant":
        X[groups < 5, 1] = 7 * intercept
    options = options | {"fit_intercept": intercept}
    fits = lmfast.ols_by(X, y, groups, sample_weight=w, **options)
    for k in range(11):
        own = groups == k
        alone = lmfast.ols(X[own], y[own], sample_weight=w[own], **options)
        assert_row(fits, k, alone)
        assert fits.status[k] == ("collinear" if alone.aliased else "ok")
