"""Two properties of the way in. The same values give the same fit in every container and role; and
a formula gives the fit and the predictions of the columns that it spells, computed by hand."""

from decimal import Decimal

import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

ROWS = 150


def arrow_backed(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def in_pieces(values):
    kind = pa.array(values).type
    return pa.chunked_array([pa.array(part, kind) for part in (values[:7], [], values[7:])])


def decimals(values):
    return [None if value is None else Decimal(value) for value in values]


# Each takes a list in which None is missing.
ANY_VALUES = [
    list,
    tuple,
    lambda v: np.array(v, object),
    pd.Series,
    lambda v: pd.Series(v, dtype=object),
    pd.array,
    lambda v: arrow_backed(pa.array(v)),
    pl.Series,
    pa.array,
    in_pieces,
]
NUMBERS = [
    *ANY_VALUES,
    lambda v: np.array(v, float),
    lambda v: np.array(v, ">f8"),
    lambda v: np.repeat(np.array(v, float), 2)[::2],
    lambda v: pd.Series(v, dtype="Float64"),
    lambda v: pd.Series(v, dtype="Sparse[float]"),
    lambda v: pa.array(np.array(v, float)),
    lambda v: pa.array(decimals(v), pa.decimal128(12, 4)),
    lambda v: pl.Series(decimals(v), dtype=pl.Decimal(12, 4)),
    decimals,
]
TEXT = [
    *ANY_VALUES,
    lambda v: np.array(v, np.dtypes.StringDType(na_object=None)),
    lambda v: pd.Series(v, dtype="string"),
    pd.Categorical,
    lambda v: pd.Series(v, dtype="category"),
    lambda v: pl.Series(v, dtype=pl.Categorical),
    lambda v: pl.Series(v, dtype=pl.Enum(sorted(set(v) - {None}))),
    lambda v: pa.array(v, pa.string_view()),
    lambda v: pa.array(v).dictionary_encode(),
    lambda v: pa.array(v).dictionary_encode("encode"),
    lambda v: pa.chunked_array([pa.array(p, "string").dictionary_encode() for p in (v[:9], v[9:])]),
    lambda v: arrow_backed(pa.array(v).dictionary_encode()),
]
WHOLE = [*NUMBERS, lambda v: pd.Series(v, dtype="UInt8"), lambda v: pl.Series(v, dtype=pl.Int128)]


def with_holes(rng, values, share):
    return [None if rng.random() < share else value for value in np.asarray(values).tolist()]


@settings(max_examples=250)
@given(st.integers(0, 2**32), st.sampled_from(["ols", "logistic", "path", "ols_by"]), st.booleans())
def test_every_container_in_every_role(seed, model, by_formula):
    rng = np.random.default_rng(seed)
    eighths = rng.integers(-40, 40, (3, ROWS)) / 8
    labels = rng.integers(0, 6, ROWS)
    text_labels = rng.random() < 0.5
    kinds = {
        "x": (eighths[0], NUMBERS),
        "g": (rng.choice(["Oslo", "Bern", "Rome"], ROWS), TEXT),
        "b": (rng.random(ROWS) < 0.5, ANY_VALUES),
        "y": (rng.choice(["no", "yes"], ROWS), TEXT)
        if model == "logistic"
        else (eighths[1], NUMBERS),
        "w": (rng.integers(0, 4, ROWS), WHOLE),
        "o": (eighths[2] / 2, NUMBERS),
        "k": (np.array(list("fedcba"))[labels], TEXT) if text_labels else (labels, WHOLE),
    }
    if model != "logistic":
        del kinds["o"]
    share = rng.choice([0, 0.03])
    lists = {name: with_holes(rng, values, share) for name, (values, _) in kinds.items()}
    held = {
        name: makers[rng.integers(len(makers))](lists[name]) for name, (_, makers) in kinds.items()
    }
    keep = np.array([None not in row for row in zip(*lists.values(), strict=True)])
    clean = {name: values[keep] for name, (values, _) in kinds.items()}

    roles = {"sample_weight": "w", {"path": "cv", "ols_by": "groups"}.get(model, "cluster"): "k"}
    roles |= {"offset": "o"} if model == "logistic" else {}
    fit, options = getattr(lmfast, model), {"penalties": 3} if model == "path" else {}
    X = np.c_[clean["x"], clean["g"] == "Oslo", clean["g"] == "Rome", clean["b"]]
    right = fit(X, clean["y"], **{role: clean[name] for role, name in roles.items()}, **options)
    if by_formula:
        got = fit("y ~ x + g + b", held, **roles, **options)
    else:
        by_row = {role: held[name] for role, name in roles.items()}
        got = fit(
            {name: held[name] for name in "xgb"}, held["y"], missing="drop", **by_row, **options
        )
    if model == "path":
        assert_allclose(got.split_losses, right.split_losses, rtol=1e-7)
        got, right = got.best, right.best
    else:
        assert_allclose(got.stderr, right.stderr, rtol=1e-6)
    assert_allclose(got.params, right.params, rtol=1e-6, atol=1e-9)
    assert (got.names, got.n_dropped) == (("x", "g[T.Oslo]", "g[T.Rome]", "b"), (~keep).sum())
    assert_array_equal(getattr(got, "groups", 0), getattr(right, "groups", 0))
    assert_array_equal(getattr(got, "classes", 0), getattr(right, "classes", 0))


def unless_missing(values, *needed):
    return values.astype(float).where(np.all([column.notna() for column in needed], axis=0))


def indicators(labels, levels):
    return pd.DataFrame({level: unless_missing(labels == level, labels) for level in levels})


def b_splines(x, kept):
    knots = np.r_[[kept.min()] * 3, np.median(kept), [kept.max()] * 3]
    return BSpline(knots, np.eye(4)[:, 1:], 2)(x)


def orthonormal(x, kept):
    factor = np.linalg.qr(np.vander(kept, 3, increasing=True), "r")
    return (np.vander(x, 3, increasing=True) @ np.linalg.inv(factor) * np.sign(factor.diagonal()))[
        :, 1:
    ]


# For each term, its columns for the rows `d`. The fit was given `every` row, and has `kept` some.
BY_HAND = {
    "x": lambda d, every, kept: d.x,
    "np.log(u)": lambda d, every, kept: np.log(d.u),
    "I(k**2)": lambda d, every, kept: d.k**2,
    "I(z > 0)": lambda d, every, kept: unless_missing(d.z > 0, d.z),
    "I(b + (v > 0))": lambda d, every, kept: d.b.astype(float) + unless_missing(d.v > 0, d.v),
    "lag(x)": lambda d, every, kept: d.x.shift(),
    "z.diff(2)": lambda d, every, kept: d.z.diff(2),
    "I(v.shift(-1) > 0)": lambda d, every, kept: unless_missing(d.v.shift(-1) > 0, d.v.shift(-1)),
    "u.rolling(2).max()": lambda d, every, kept: d.u.rolling(2).max(),
    "v.groupby(h).shift()": lambda d, every, kept: d.v.groupby(d.h).shift(),
    "v.fillna(0)": lambda d, every, kept: d.v.fillna(0),
    "s.fillna(s.median())": lambda d, every, kept: d.s.fillna(every.s.median()),
    "np.where(t.isna(), 1, t**3)": lambda d, every, kept: (d.t**3).fillna(1),
    "np.where(s > 0, t, 0)": lambda d, every, kept: d.t.where(d.s > 0, 0).where(d.s.notna()),
    "I(abs(x - np.mean(x)))": lambda d, every, kept: abs(d.x - every.x.mean()),
    "scale(np.log(u + 0.1))": lambda d, every, kept: (
        (np.log(d.u + 0.1) - np.log(kept.u + 0.1).mean()) / np.log(kept.u + 0.1).std()
    ),
    "I(center(z) * center(z))": lambda d, every, kept: (d.z - kept.z.mean()) ** 2,
    "poly(s, 2)": lambda d, every, kept: orthonormal(d.s, kept.s.dropna()),
    "bs(t, df=3, degree=2, extrapolation='extend')": lambda d, every, kept: b_splines(
        d.t, kept.t.dropna()
    ),
    "g": lambda d, every, kept: indicators(d.g, "bc"),
    "C(k % 2)": lambda d, every, kept: d.k % 2,
    "C(h, contr.sum)": lambda d, every, kept: indicators(d.h, "p") * 2 - 1,
    "v.abs():g": lambda d, every, kept: indicators(d.g, "abc").mul(d.v.abs(), axis=0),
    "np.sin(z):b": lambda d, every, kept: indicators(d.b, [False, True]).mul(np.sin(d.z), axis=0),
    "x:v": lambda d, every, kept: d.x * d.v,
    "I(g.map({'a': 1, 'b': 2, 'c': 5}) * s)": lambda d, every, kept: (
        d.g.map({"a": 1, "b": 2, "c": 5}) * d.s
    ),
}


def draw_frame(rng, share):
    columns = dict(zip("xzvsty", rng.normal(size=(6, ROWS)), strict=True)) | {
        "u": rng.uniform(-0.2, 4, ROWS),
        "k": rng.integers(0, 6, ROWS),
        "g": rng.choice(list("abc"), ROWS),
        "h": rng.choice(list("pq"), ROWS),
        "b": rng.random(ROWS) < 0.5,
        "w": rng.integers(0, 5, ROWS),
    }
    return {name: with_holes(rng, values, share) for name, values in columns.items()}


@pytest.mark.filterwarnings("ignore:invalid value")
@settings(max_examples=250)
@given(
    st.integers(0, 2**32),
    st.lists(st.sampled_from(list(BY_HAND)), min_size=1, max_size=5, unique=True),
    st.sampled_from([pd.DataFrame, pl.DataFrame, pa.table, dict]),
)
def test_a_formula_is_the_columns_that_it_spells(seed, terms, library):
    rng = np.random.default_rng(seed)
    old, new = (draw_frame(rng, rng.choice([0, 0.02, 0.04])) for _ in range(2))
    terms.sort(key=lambda term: ":" in term and not term.startswith("I("))
    every = pd.DataFrame(old)

    def columns(rows, kept):
        return np.column_stack([BY_HAND[term](rows, every, kept) for term in terms]).astype(float)

    complete = ~np.isnan(np.c_[columns(every, every), every.y, every.w]).any(axis=1)
    live = complete & (every.w > 0)
    X, kept = columns(every, every[live]), every[live]
    right = lmfast.ols(X[live], kept.y, sample_weight=kept.w)
    fit = lmfast.ols(f"y ~ {' + '.join(terms)}", library(old), sample_weight="w")
    assert_allclose([fit.params, fit.stderr], [right.params, right.stderr], rtol=1e-6, atol=1e-9)
    assert (fit.n_obs, fit.n_dropped) == (live.sum(), (~complete).sum())
    expected = right.intercept + columns(pd.DataFrame(new), kept) @ right.coef
    assert_allclose(fit.predict(library(new)), expected, rtol=1e-6, atol=1e-9)
    assert_allclose(
        fit.residuals(library(old)), every.y - right.intercept - X @ right.coef, atol=1e-8
    )
