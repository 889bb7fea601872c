"""What the terms of a formula mean, in a fit, on new rows and on chunks."""

import datetime
import pickle
import pickletools

import formulaic
import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def table(rng):
    rows = 240
    return pd.DataFrame(
        {
            "y": rng.normal(size=rows),
            "x": rng.uniform(1, 9, rows),
            "z": rng.normal(size=rows),
            "k": rng.integers(0, 4, rows),
            "g": rng.choice(list("abc"), rows),
            "h": rng.choice(list("uv"), rows),
            "b": rng.random(rows) < 0.5,
            "c": rng.random(rows) < 0.5,
        }
    )


def in_chunks(table):
    return lmfast.Chunks(lambda: [table[:70], table[70:]])


@pytest.mark.parametrize(
    "terms",
    [
        "g * h * x",
        "g:h",
        "0 + g:h:x + x",
        "g / x + h:z",
        "(g + h + x)**2 - g:h",
        "0 + x + g + h",
        "g:h:C(k)",
        "2.5:x + 3:x:g + {z + 1}",
        "C(g, contr.sum) * C(k, contr.helmert)",
        "C(k, contr.poly):x + C(g, Treatment('b'))",
        "0 + C(g, contr.diff) + C(h, contr.SAS)",
        "C(g, [[1, 0], [0, 2], [1, 1]]) + C(k, levels=[3, 1, 2, 0])",
        "C(g, spans_intercept=False) + hashed(h, levels=3)",
        "bs(x, df=5):g + poly(z, 3) * h",
        "bs(x, df=5, include_intercept=True) + poly(z, 2, raw=True)",
        "bs(x, knots=[3, 5], degree=1, lower_bound=2, extrapolation='clip'):poly(z, 2)",
        "bs(x, df=4, degree=0) + bs(z, df=4, upper_bound=1, extrapolation='zero')",
        "0 + cr(x, df=5, lower_bound=2, upper_bound=8)",
        "0 + cc(x, df=4, upper_bound=7)",
        "cr(x, df=3, constraints='center') + standardize(z) + scale(k, center=False)",
    ],
)
def test_columns_and_names_are_those_of_formulaic(table, terms):
    matrix = formulaic.model_matrix(terms, table)
    intercept = "Intercept" in matrix
    X = matrix.drop(columns=["Intercept"] * intercept).astype(float)
    fit = lmfast.ols(f"y ~ {terms}", table, l2=1)
    assert fit.names == tuple(X.columns)
    right = lmfast.ols(X.to_numpy(), table.y, l2=1, fit_intercept=intercept)
    assert_allclose(fit.params, right.params, atol=1e-10)
    assert_allclose(fit.predict(table[:1]), right.predict(X.to_numpy()[:1]), atol=1e-10)


def test_a_fit_knows_the_columns_and_variables_of_each_term(table):
    fit = lmfast.ols("y ~ np.log(x / (k + 1)) * g + poly(z, 2)", table)
    variables, terms = fit._recipe.spelled_out()
    found = {
        term.name: (
            fit.names[term.start : term.stop],
            [variables[j].sources for j in term.variables],
        )
        for term in terms
    }
    log = "np.log(x / (k + 1))"
    assert found == {
        log: ((log,), [("x", "k")]),
        "g": (("g[T.b]", "g[T.c]"), [("g",)]),
        "poly(z, 2)": (("poly(z, 2)[1]", "poly(z, 2)[2]"), [("z",)]),
        f"{log}:g": ((f"{log}:g[T.b]", f"{log}:g[T.c]"), [("x", "k"), ("g",)]),
    }
    _, terms = lmfast.ols(table[["x", "z"]], table.y)._recipe.spelled_out()
    assert [(term.name, term.start, term.stop) for term in terms] == [("x", 0, 1), ("z", 1, 2)]


@pytest.mark.parametrize("terms", ["b / x", "x:b", "0 + b + c", "b:c", "b * g", "0 + I(z > 0):x"])
def test_a_boolean_spans_what_a_factor_does(table, terms):
    as_text = table.astype({"b": str, "c": str}).assign(positive=(table.z > 0).astype(str))
    right = lmfast.ols(f"y ~ {terms}".replace("I(z > 0)", "positive"), as_text)
    fit = lmfast.ols(f"y ~ {terms}", table)
    assert_allclose(fit.params, right.params)
    assert_allclose(fit.predict(table.astype({"b": int, "c": float})), right.predict(as_text))


@pytest.mark.parametrize(
    ("term", "by_hand"),
    [
        ("I(b + c)", lambda d: 1 * d.b + d.c),
        ("I(b - c)", lambda d: 1 * d.b - d.c),
        ("np.add(b, c)", lambda d: 1 * d.b + d.c),
        ("exp10(z)", lambda d: 10**d.z),
        ("I(x.astype(int) ** 30)", lambda d: np.floor(d.x) ** 30),
        ("I(g == 'a')", lambda d: (d.g == "a").where(d.g.notna())),
        ("g.isin(['a', 'c'])", lambda d: (d.g != "b").where(d.g.notna())),
        ("I((g + h).str.count('[au]'))", lambda d: (d.g + d.h).str.count("[au]")),
        ("I(g.fillna('a') == 'a')", lambda d: d.g.fillna("a") == "a"),
        ("I(x.isna() | (x > 5))", lambda d: ~(d.x <= 5)),
        ("I((x > 5) & b)", lambda d: ((d.x > 5) & d.b).where(d.x.notna() | ~d.b)),
        ("x.where(x > 5, 0)", lambda d: d.x.where(d.x > 5, 0).where(d.x.notna())),
        ("x.replace(np.nan, 20)", lambda d: d.x.fillna(20)),
        ("np.nan_to_num(x)", lambda d: d.x.fillna(0)),
        (
            "np.select([x.isna(), x > 5], [z, x], 1)",
            lambda d: d.x.where(d.x > 5, 1).where(d.x.notna(), d.z),
        ),
        ("x.apply(lambda x: 1 if x > 5 else 0)", lambda d: (d.x > 5).where(d.x.notna())),
        ("np.max([x, 9 * z], axis=0)", lambda d: np.maximum(d.x, 9 * d.z)),
        ("np.digitize(x, [3, 6])", lambda d: 1.0 * (d.x >= 3) + (d.x >= 6) + 0 * d.x),
    ],
)
def test_terms_that_use_their_own_row(table, term, by_hand):
    table.loc[::7, "x"], table.loc[::11, "g"] = np.nan, None
    column = by_hand(table).astype(float)
    right = lmfast.ols(column.to_numpy(), table.y, missing="drop")
    for rows in (table, pl.from_pandas(table), table.astype({"g": "category"}), in_chunks(table)):
        fit = lmfast.ols(f"y ~ {term}", rows)
        assert_allclose(fit.params, right.params)
    one_by_one = [fit.predict(table.iloc[k].to_dict())[0] for k in range(15)]
    assert_allclose(one_by_one, right.predict(column.to_numpy()[:15]))


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / (x.max() - x.min()))",
        "I(x > np.quantile(x, [0.2, 0.6])[1])",
        "I(x - x.iloc[1])",
        "I(g == g.mode()[0])",
        "np.digitize(x, np.quantile(x, [0.3, 0.6]))",
        "bs(x, knots=x.quantile([0.3, 0.6]))",
        "np.log(center(x) + 9)",
        "center(x).fillna(0)",
    ],
)
def test_a_summary_is_the_fits_own(table, term):
    table.loc[0, "x"] = np.nan
    fit = pickle.loads(pickle.dumps(lmfast.ols(f"y ~ {term}", table)))
    assert fit.rank > 1
    assert np.nansum(fit.residuals(table) ** 2) == pytest.approx(fit.sse)
    assert_allclose(fit.predict(table[5:8]), fit.predict(table)[5:8])


@pytest.mark.parametrize(
    ("term", "by_hand"),
    [
        ("x.rank()", lambda d: d.x.rank()),
        (
            "I(x - x.groupby(g).transform('mean'))",
            lambda d: d.x - d.x.groupby(d.g).transform("mean"),
        ),
        ("k.map(x.groupby(k).mean())", lambda d: d.x.groupby(d.k).transform("mean")),
        ("np.arange(len(x))", lambda d: np.arange(len(d))),
        ("I(z + x.sort_values().cumsum().rank())", lambda d: d.z + d.x.rank()),
        ("x[::-1].cumsum()[::-1]", lambda d: d.x.sum() - d.x.cumsum() + d.x),
        ("I([v * v for v in x])", lambda d: d.x**2),
    ],
)
def test_any_other_term_has_values_only_for_the_fits_rows(table, term, by_hand):
    fit, right = lmfast.ols(f"y ~ {term}", table), lmfast.ols(by_hand(table), table.y)
    assert_allclose(fit.predict(pl.from_pandas(table)), right.predict(by_hand(table)))
    for rows in (table[:5], table.assign(x=table.x + 1)):
        with pytest.raises(ValueError, match="depends on all the rows of the fit"):
            fit.predict(rows)


def test_grouped_windows_return_to_their_rows(table):
    right = table.groupby("g").x.transform(lambda x: x.rolling(3).mean())
    fit = lmfast.ols("y ~ x.groupby(g).rolling(3).mean()", table)
    assert_allclose(fit.params, lmfast.ols(right, table.y, missing="drop").params)


@pytest.mark.parametrize("term", ["lag(x, 100)", "x.cumsum()", "x.rolling(3).sum()", "x.ffill()"])
def test_chunks_refuse_a_term_that_follows_the_order_of_rows(table, term):
    with pytest.raises(ValueError, match="depends on other rows"):
        lmfast.ols(f"y ~ {term}", in_chunks(table))
    with pytest.raises(ValueError, match="depends on other rows"):
        lmfast.ols(f"y ~ {term}", table).predict(in_chunks(table))


def test_chunks_are_predicted_with_the_fits_state(table):
    fit = lmfast.ols("np.exp(y) ~ scale(x) + I(z - z.min())", table)
    assert_allclose(np.hstack(list(fit.residuals(in_chunks(table)))), fit.residuals(table))


def test_declared_levels_survive_a_term(table):
    table["size"] = pd.Categorical.from_codes(table.k, ["s", "m", "l", "xl"])
    table["code"] = pd.Categorical(table.k)
    assert lmfast.ols("y ~ lag(size)", table).names[0] == "lag(size)[T.m]"
    assert lmfast.ols("y ~ code.shift(1)", table).rank == 4
    for term, column in (("I(size > 'm')", table.k > 1), ("I(size.cat.codes)", table.k)):
        fit, right = lmfast.ols(f"y ~ {term}", table), lmfast.ols(column, table.y)
        assert_allclose(fit.predict({"size": ["xl", "s"]}), right.predict([column.max(), 0]))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("kind", ["naive", "zoned", "dates"])
def test_parts_of_dates(table, library, kind):
    days = pd.Series(pd.date_range("2021-01-01 23:00", periods=len(table), freq="25h"))
    days = days.dt.tz_localize("Asia/Tokyo") if kind == "zoned" else days
    days = days.dt.normalize() if kind == "dates" else days
    X = np.c_[days.dt.day_of_week, (days - days[0]).dt.days, days.dt.isocalendar().week].astype(
        float
    )
    frame = library(table.assign(day=days.dt.date if kind == "dates" else days))
    terms = "I(day.dt.day_of_week) + I((day - day.min()).dt.days) + I(day.dt.isocalendar().week)"
    fit, right = lmfast.ols(f"y ~ {terms}", frame), lmfast.ols(X, table.y)
    assert_allclose(fit.predict(frame[50:53]), right.predict(X[50:53]))


def test_odd_names(table):
    names = {"x": "a b", "z": "a b c", "k": "class", "b": "Solar.R", "c": "µg"}
    formula = "y ~ I(`a b` * `a b c`) + center(`class`) + I(Solar.R + µg) + scale(Q('a b'))"
    fit = lmfast.ols(formula, table.rename(columns=names))
    right = lmfast.ols("y ~ I(x * z) + center(k) + I(b + c) + scale(x)", table)
    assert_allclose(fit.params, right.params)
    assert fit.names[:2] == ("I(`a b` * `a b c`)", "center(`class`)")
    shadowing = table.rename(columns={"x": "scale", "z": "np"})
    assert lmfast.ols("y ~ scale(scale) + np.exp(np)", shadowing).rank == 3
    assert lmfast.ols("y ~ . - `a b`", table[["y", "x", "z"]].rename(columns=names)).names == (
        "a b c",
    )


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x**2",
        "y ~ np.log(x)^2",
        "y ~ (x - 1)**2",
        "y ~ x * x",
        "y ~ x:x",
        "y ~ 1 / x",
        "y ~ 2 * x",
        "y ~ x / 100",
        "y ~ x - z",
        "y ~ -x",
        "y ~ x + 5",
        "y ~ x**0.5",
        "y * x ~ z",
        "100 * y ~ z",
        "y - 1 ~ z",
        "-y ~ z",
    ],
)
def test_arithmetic_outside_a_call_is_refused(table, formula):
    with pytest.raises(ValueError, match=r"I\("):
        lmfast.ols(formula, table)


@pytest.mark.parametrize(
    ("terms", "error", "message"),
    [
        ("I(x^2)", ValueError, r"write \*\*"),
        (". - idd", ValueError, "lacks the columns"),
        ("np.log(X)", ValueError, "did you mean 'x'"),
        ("I(g * 2)", TypeError, "column 'g' holds text"),
        ("I(g == 1)", TypeError, "column 'g' holds text"),
        ("I(x.mean())", ValueError, "one value for each row"),
        ("poly(k, 4)", ValueError, "more distinct values"),
        ("scale(0 * x)", ValueError, "same in every row"),
        ("bs(x, knots=[50])", ValueError, "knot 50 lies outside"),
        ("C(g, levels=['a', 'b'])", ValueError, "'c' at row .*not among the levels"),
        ("C(x):C(z):C(y)", ValueError, "the limit is"),
        ("scale(np.log(k))", ValueError, "has -inf at row"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_bad_terms(table, terms, error, message):
    with pytest.raises(error, match=message):
        lmfast.ols(f"y ~ {terms}", table)


def test_a_timestamp_within_each_level(table):
    table["t"], table["f"] = 1.75e9 + 60 * table.x, np.arange(len(table)) % 20
    fit, right = (lmfast.ols(f"y ~ C(f) * {time}", table) for time in ("t", "I(t - 1.75e9)"))
    assert (fit.rank, fit.sse) == (40, pytest.approx(right.sse))
    assert_allclose(fit.stderr[20:], right.stderr[20:], rtol=1e-6)


def test_splines(table):
    piled = table.assign(x=table.x.clip(5, None), y=lambda d: 2 - 3 * d.x)
    for basis in ("bs(x, df=6, extrapolation='extend')", "cr(x, df=5)"):
        fit = lmfast.ols(f"y ~ {basis}", piled)
        assert not fit.aliased
        assert_allclose(fit.predict({"x": [4.0, 5, 10]}), [-10, -13, -28])
    assert not lmfast.ols("y ~ cc(x, df=4) * g", table).aliased
    table.loc[3, ["x", "y"]] = 99, np.nan  # which sets no knot, and so lies beyond them
    fit = lmfast.ols("y ~ bs(x, df=4)", table)
    assert np.isnan(fit.residuals(table)).sum() == 1
    with pytest.raises(ValueError, match="row 3 has 99, beyond the outer knots"):
        fit.predict(table)


@pytest.mark.parametrize("terms", ["g * h", "g:h:x", "g * I(h == 'v')"])
@pytest.mark.parametrize("source", [lambda rows: rows, in_chunks])
def test_an_empty_cell_is_refused(table, terms, source):
    empty = (table.g == "c") & (table.h == "v")
    fit = lmfast.ols(f"y ~ {terms}", source(table.assign(w=1 - empty)), sample_weight="w")
    assert np.isfinite(fit.predict(table[~empty])).all()
    with pytest.raises(ValueError, match=f"at row {empty.argmax()}, which the fit never saw"):
        fit.predict(table)


def test_a_formula_finds_its_own_response_and_weights(table):
    fit = lmfast.ols("np.log(x) ~ z", table, sample_weight="k")
    right = lmfast.ols(table.z, np.log(table.x), sample_weight=table.k)
    expected = right.influence(table.z, np.log(table.x), sample_weight=table.k)
    assert_allclose(fit.influence(table), expected)
    assert_allclose(fit.influence(table, np.log(table.x)), expected)
    with pytest.raises(ValueError, match=r"the fit's response is np.log\(x\)"):
        fit.residuals(table, table.x.to_numpy())
    with pytest.raises(ValueError, match="needs the y that was fitted"):
        fit.influence(table[["z", "k"]], table.x)
    with pytest.raises(TypeError, match="y is needed"):
        right.residuals(table)


def test_a_named_column_is_never_taken_for_a_term(table):
    fit = lmfast.ols("y ~ np.log(x)", table)
    assert_array_equal(fit.predict(table.x), fit.predict(table))
    with pytest.raises(ValueError, match=r"lacks the columns \['x'\]"):
        fit.predict(table.z)


def test_levels_choose_the_first_class(table):
    fit = lmfast.logistic("C(h, levels=['v', 'u']) ~ x", table)
    assert_allclose(fit.params, -lmfast.logistic("h ~ x", table).params)
    with pytest.raises(ValueError, match="levels="):
        lmfast.logistic("C(h, Treatment('v')) ~ x", table)


def test_a_stored_formula_names_no_other_library(table):
    table["day"] = [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(len(table))]
    terms = "bs(x, df=4) * C(g, contr.sum) + I((day - day.min()).dt.days) + I(h == h.mode()[0])"
    fit = lmfast.ols(f"scale(y) ~ {terms} + z.rank()", table)
    stored = pickle.dumps(fit, protocol=2)
    modules = {text.split()[0] for op, text, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {name for name in modules if not name.startswith(("numpy", "_codecs"))} == {
        "lmfast._linear"
    }
    assert_array_equal(pickle.loads(stored).residuals(table), fit.residuals(table))


@pytest.mark.parametrize(
    ("term", "right"),
    [
        ("np.log(x).diff()", lambda d: np.log(d.x).diff()),
        ("np.abs(z).rolling(3).mean()", lambda d: d.z.abs().rolling(3).mean()),
        ("x / sum([x, k])", lambda d: d.x / (d.x + d.k)),
        ("np.sum([x, k], 0)", lambda d: d.x + d.k),
        ("(2020 + k).astype(str) == '2021'", lambda d: d.k == 1),
        ("k.astype(str).str[-1:] == '2'", lambda d: d.k == 2),
        ("k & 1", lambda d: d.k % 2),
        ("f == 0.1", lambda d: d.k == 1),
        ("f <= 0.2", lambda d: d.k <= 2),
        ("falling > 1", lambda d: d.k > 1),
        ("z.mask(z > 1).apply(np.nan_to_num)", lambda d: d.z.mask(d.z > 1, 0)),
    ],
)
def test_a_term_has_the_value_that_pandas_gives(table, term, right):
    table = table.assign(
        f=(table.k / 10).astype("f4"), falling=pd.Categorical(table.k, [3, 2, 1, 0])
    )
    old, new = table[:120], table[120:]
    fit = lmfast.ols(f"y ~ I({term})", old)
    by_hand = lmfast.ols(right(old).astype(float).to_numpy(), old.y.to_numpy(), missing="drop")
    assert_allclose(fit.params, by_hand.params)
    assert_allclose(fit.predict(new), by_hand.predict(right(new).astype(float).to_numpy()))


@pytest.mark.parametrize("term", ["v == -1", "v.isin([1, 2])", "v.eq(1)", "v.map({1: 0, 2: 1})"])
def test_numbers_are_not_looked_for_in_text(table, term):
    with pytest.raises(ValueError, match="'-'"):
        lmfast.ols(
            f"y ~ I({term})", table.assign(v=(table.k - 1).astype(str).mask(table.k > 2, "-"))
        )


@pytest.mark.parametrize("term", ["h == 'u'", "h.isin(['u'])", "h.map({'u': 0, 'v': 1})"])
def test_a_label_is_not_looked_for_among_two_spellings(table, term):
    with pytest.raises(ValueError, match="differ only by case"):
        lmfast.ols(f"y ~ I({term})", table.assign(h=table.h.mask(table.k == 0, "U")))


def test_a_condition_that_is_missing_throughout(table):
    assert np.isnan(lmfast.ols("y ~ z.mask(z > 0)", table).predict({"z": None})).all()


def test_an_array_is_indexed_by_position(table):
    fit = lmfast.ols("y ~ I(x.values[::-1])", table)
    assert_allclose(fit.params, lmfast.ols(table.x.to_numpy()[::-1], table.y.to_numpy()).params)


def test_a_spline_refuses_no_row_that_another_term_drops(table):
    fit = lmfast.ols("y ~ bs(x, df=4) + bs(z, df=4, extrapolation='na')", table)
    new = table[:3].assign(x=[5, 99, 5], z=[0, 99, 0])
    assert_array_equal(np.isnan(fit.predict(new)), [False, True, False])
    with pytest.raises(ValueError, match="row 1 has 99, beyond the outer knots"):
        fit.predict(new.assign(z=0))


def test_a_lagged_spline_covers_the_rows_that_it_is_taken_from(table):
    table.loc[0, "x"] = 20
    fit = lmfast.ols("y ~ lag(bs(x, df=5))", table)
    basis = np.asarray(formulaic.model_matrix("0 + bs(x, df=5)", table))
    assert fit.n_dropped == 1
    assert_allclose(fit.params, lmfast.ols(basis[:-1], table.y[1:]).params)
    with pytest.raises(ValueError, match="row 0 has 21, beyond"):
        fit.predict(table.replace({"x": {20: 21}}))


@pytest.mark.parametrize(
    "search", ["np.isin(2, k)", "np.isin(test_elements=k, element=2)", "np.searchsorted(k, 2)"]
)
def test_a_search_of_a_column_has_the_value_of_the_fit(table, search):
    formula, others = f"y ~ I(x * {search})", table.k > 2
    fit = lmfast.ols(formula, table)
    assert_allclose(fit.predict(table[others]), fit.predict(table)[others])
    with pytest.raises(ValueError, match="depends on other rows"):
        lmfast.ols(formula, in_chunks(table))


@pytest.mark.parametrize("terms", ["x + g", "g * h"])
def test_rows_of_weight_0_have_a_residual_if_their_levels_have_an_estimate(table, terms):
    unseen = (table.g == "c") & ((table.h == "u") | (terms == "x + g"))
    table["w"] = 1.0 * (~unseen & (table.k > 0))
    table.loc[5, "y"] = np.nan
    fit = lmfast.ols(f"y ~ {terms}", table, sample_weight="w")
    expected = (table.y[~unseen] - fit.predict(table[~unseen])).reindex(table.index)
    assert_allclose(fit.residuals(table), expected)
    with pytest.raises(ValueError, match="never saw"):
        fit.residuals(table.assign(w=1))


@pytest.mark.parametrize("term", ["C(f)", "C(f, levels=[0.3, 0.2, 0.1, 0])"])
def test_a_level_is_the_same_in_float32(table, term):
    wide = table.assign(f=table.k / 10)
    narrow = wide.astype({"f": "float32"})
    expected = wide.groupby("k").y.transform("mean")
    for fitted in (wide, narrow):
        fit = lmfast.ols(f"y ~ {term}", fitted)
        for new in (wide, narrow, narrow.astype({"f": float})):
            assert_allclose(fit.predict(new), expected)
        assert_allclose(fit.predict({"f": 0.1}), expected[table.k == 1].iloc[0])
        with pytest.raises(ValueError, match="never saw"):
            fit.predict({"f": 0.100000001})


@pytest.mark.parametrize(
    "term",
    [
        "month == month.max()",
        "month.isin(month.mode())",
        "band == band.max()",
        "days == days.min()",
        "local.isin(local.quantile([0, 1]))",
    ],
)
def test_a_stored_summary_holds_nothing_of_pandas(table, term):
    day = pd.date_range("2020-01-01", periods=len(table))
    table["month"], table["local"] = day.to_period("M"), day.tz_localize("Europe/Oslo")
    table["band"], table["days"] = pd.cut(table.x, 3), pd.cut(day, 3)
    stored = pickle.dumps(lmfast.ols(f"y ~ I({term})", table))
    assert b"pandas" not in stored
    expected = table.y.groupby(eval(term, dict(table))).transform("mean")
    assert_allclose(pickle.loads(stored).predict(table[::7]), expected[::7])


@pytest.mark.parametrize(
    "terms",
    [
        "x + z + k",
        "x * g + np.log(x) + I(z**2) + h",
        "0 + g:h + C(k, contr.sum) + I(k > 1):g + I(z > 0)",
        "bs(x, df=4) + scale(z) + g.str.upper() + k.astype(str):x",
        "np.sqrt(x - 2) + I(x - x.mean()) + lag(z).fillna(0) + b",
    ],
)
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"x": 3, "k": np.int64(2), "z": np.float64(0.5)},
        {"x": 1.5, "k": 2.0},
        {"x": 99.0},
        {"x": 99.0, "z": np.nan},
        {"x": np.inf},
        {"x": "3"},
        {"z": None},
        {"g": "unseen"},
        {"g": "c", "h": "u"},
        {"g": 1},
        {"k": 7},
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_row_of_plain_values_is_a_frame_of_one_row(table, terms, change):
    table = table[(table.g != "c") | (table.h != "u")].astype({"b": float})
    row = table.iloc[0].to_dict() | change

    def outcome(method, X):
        try:
            return method(X).round(10).astype(str).tolist()
        except (TypeError, ValueError) as error:
            return str(error)

    linear = lmfast.ols(f"y ~ {terms}", table)
    shifted = lmfast.logistic(f"c ~ {terms}", table, offset="y", l2=1)
    bare = lmfast.ols(table[["x", "z"]], table.y)
    for method in (linear.predict, linear.predict_interval, shifted.predict_proba, bare.predict):
        assert outcome(method, row) == outcome(method, {k: [v] for k, v in row.items()})
