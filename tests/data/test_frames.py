"""Categories, names and missing values in data frames, with and without a formula."""

import pickle
import warnings

import lmfast
import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


@pytest.fixture
def data(rng):
    x, city = rng.uniform(1, 3, 120), rng.choice(["Oslo", "Bern", "Rome"], 120)
    return {
        "y": (x**2 + (city == "Rome") + rng.standard_normal(120)).tolist(),
        "x": x.tolist(),
        "city": city.tolist(),
        "flag": (rng.random(120) < 0.5).tolist(),
        "firm": rng.choice(list("abcdefghij"), 120).tolist(),
        "w": rng.integers(1, 4, 120).tolist(),
        "sold": rng.choice(["no", "yes"], 120).tolist(),
    }


def pick(data, *names):
    return {name: data[name] for name in names}


def dummies(data):
    return np.array(data["city"])[:, None] == ["Oslo", "Rome"]


@pytest.mark.parametrize("model", ["ols", "logistic", "multinomial", "lda"])
def test_text_becomes_treatment_coded_terms(frame, data, model):
    y = data["y" if model == "ols" else "sold"]
    fit = getattr(lmfast, model)(frame(pick(data, "city", "x", "flag")), y)
    X = np.c_[dummies(data), data["x"], data["flag"]]
    method = "predict" if model == "ols" else "predict_proba"
    right = getattr(getattr(lmfast, model)(X, y), method)(X)
    assert fit.names == ("city[T.Oslo]", "city[T.Rome]", "x", "flag")
    assert_allclose(getattr(fit, method)(frame(data)), right)
    assert_allclose(getattr(fit, method)({name: data[name][7] for name in data}), right[7:8])


def test_without_an_intercept_the_first_factor_keeps_every_level(frame, data):
    fit = lmfast.ols(frame(pick(data, "city", "sold")), data["y"], fit_intercept=False)
    assert fit.names == ("city[Bern]", "city[Oslo]", "city[Rome]", "sold[T.yes]")


@pytest.mark.parametrize(
    "make",
    [
        lambda values, order: pd.DataFrame({"c": pd.Categorical(values, order)}),
        lambda values, order: pl.DataFrame({"c": pl.Series(values, dtype=pl.Enum(order))}),
        lambda values, order: pa.table(pd.DataFrame({"c": pd.Categorical(values, order, True)})),
    ],
)
def test_a_categorical_keeps_its_order_and_loses_unused_levels(data, make):
    table = make(data["city"], ["Lima", "Rome", "Oslo", "Bern"])
    assert lmfast.ols(table, data["y"]).names == ("c[T.Oslo]", "c[T.Bern]")
    assert list(lmfast.lda(data["x"], table["c"]).classes) == ["Rome", "Oslo", "Bern"]


def test_polars_categorical_is_sorted(data):
    city = pl.Series("c", data["city"]).cast(pl.Categorical)
    assert lmfast.ols(city.to_frame(), data["y"], cluster=city).names == ("c[T.Oslo]", "c[T.Rome]")
    assert list(lmfast.lda(data["x"], city).classes) == ["Bern", "Oslo", "Rome"]


def test_numeric_levels_are_matched_by_value(data):
    table = pd.DataFrame({"w": pd.Categorical(data["w"])})
    fit = lmfast.ols(table, data["y"])
    assert_array_equal(fit.predict({"w": np.array(data["w"], float)}), fit.predict(table))


def test_penalty_factor_covers_every_level(data):
    table = pd.DataFrame(pick(data, "city", "x"))
    fit = lmfast.ols(table, data["y"], l1=1e9, penalty_factor={"city": 0})
    assert list(fit.coef != 0) == [True, True, False]


def test_thousands_of_levels(rng):
    group = rng.integers(0, 30_000, 90_000)
    y = np.sin(group) + rng.standard_normal(90_000)
    table = pd.DataFrame({"g": pd.Categorical(group)})
    fit = lmfast.ols(table, y, l2=2, fit_intercept=False)
    counts = np.bincount(group)
    assert_allclose(fit.coef, (np.bincount(group, y) / (counts + 2))[counts > 0], atol=1e-9)
    means = (np.bincount(group, y) / np.maximum(counts, 1))[counts > 0]
    assert_allclose(lmfast.ols(table, y, fit_intercept=False).coef, means, atol=1e-9)
    with pytest.raises(ValueError, match="column of identifiers"):
        lmfast.multinomial(table, y > 0)
    with pytest.raises(lmfast.SeparationError, match=r"g\[T\.1\]"):
        lmfast.logistic(table, y > 0)


@pytest.mark.parametrize("formula", [None, "y ~ city + x", "y ~ city * x", "y ~ C(city) + x"])
def test_errors_name_the_column_and_the_level(frame, data, formula):
    table = frame(pick(data, "city", "x"))
    fit = lmfast.ols(table, data["y"]) if formula is None else lmfast.ols(formula, frame(data))
    with pytest.raises(ValueError, match="column 'city' has the level 'Lima'"):
        fit.predict(frame({"city": ["Rome", "Lima"], "x": [1, 2]}))
    with pytest.raises(ValueError, match=r"lacks the columns \['x'\]"):
        fit.predict(frame({"city": ["Rome"]}))
    with pytest.raises(TypeError, match="column 'x' holds text"):
        fit.predict({"city": "Rome", "x": "2"})
    with pytest.raises(ValueError, match="inf at row 0, column 'x'"):
        fit.predict({"city": "Bern", "x": np.inf})


@pytest.mark.parametrize(
    ("column", "error", "message"),
    [
        (["a", None, "b"], ValueError, "missing value at row 1, column 'c'"),
        (pd.array([1, None, 2], "Int64"), ValueError, "NaN at row 1, column 'c'"),
        (pd.array([True, None, False], "boolean"), ValueError, "NaN at row 1, column 'c'"),
        (["a", 1, "b"], TypeError, "column 'c' holds 1"),
        (pd.date_range("2020", periods=3), TypeError, "column 'c' holds dates"),
    ],
)
def test_bad_columns(column, error, message):
    with pytest.raises(error, match=message):
        lmfast.ols(pd.DataFrame({"x": [1.0, 2, 4], "c": column}), [1, 2, 3])


def test_duplicate_names():
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        lmfast.ols(pd.DataFrame(np.eye(3), columns=list("aba")), [1, 2, 3])


def test_formula_is_its_matrix(frame, data):
    fit = lmfast.ols("y ~ city * flag + I(x**2)", frame(data), cluster="firm", sample_weight="w")
    flag = np.array(data["flag"])[:, None]
    X = np.c_[dummies(data), flag, np.square(data["x"]), dummies(data) * flag]
    right = lmfast.ols(X, data["y"], cluster=data["firm"], sample_weight=data["w"])
    assert_allclose([fit.params, fit.stderr], [right.params, right.stderr])
    assert fit.names[-2:] == ("city[T.Oslo]:flag", "city[T.Rome]:flag")
    assert "y ~ city * flag" in fit.summary()


@pytest.mark.parametrize(
    "terms",
    ["poly(x, 3)", "bs(x, df=5) + city", "cr(x, df=4) - 1", "scale(x):C(w)", "np.log(x)", "1", "."],
)
def test_new_rows_get_the_transforms_of_the_fit(frame, data, terms):
    fit = pickle.loads(pickle.dumps(lmfast.ols(f"y ~ {terms}", frame(data))))
    fitted = fit.predict(frame(data))
    assert np.sum((fitted - data["y"]) ** 2) == pytest.approx(fit.sse)
    assert_allclose(fit.predict({name: data[name][3] for name in data}), fitted[3:4])


def test_levels_do_not_depend_on_a_null_elsewhere(frame):
    whole, holed = (
        {"b": [True, False] * 2 + [last], "y": [1.0, 5, 1, 5, 1]} for last in (True, None)
    )
    for terms in ("C(b)", "I(~b)"):
        assert_allclose(
            lmfast.ols(f"y ~ {terms}", frame(whole)).predict(frame(holed)), [1, 5, 1, 5, np.nan]
        )
        assert_allclose(lmfast.ols(f"y ~ {terms}", frame(holed)).predict(frame(whole)), whole["y"])
    assert_allclose(lmfast.ols("y ~ C(b)", frame(whole)).predict({"b": [1, 0]}), [1, 5])


def test_small_integers_as_both_levels_and_numbers(data):
    table = pd.DataFrame(data).assign(w=lambda t: 10 * t.w)
    fits = [lmfast.ols("y ~ C(w):x + I(w**2)", table.astype({"w": kind})) for kind in ("u1", float)]
    assert_allclose(fits[0].params, fits[1].params)
    assert "C(w)[10]:x" in fits[1].names


def test_terms_keep_the_precision_of_their_columns(data):
    assert (
        lmfast.ols("y ~ I(x * 0.3) + I(x * 0.1)", pd.DataFrame(data).astype({"x": "f4"})).rank == 2
    )


@pytest.mark.parametrize("formula", ["y ~ city + x", "y ~ city * scale(x)"])
def test_rows_without_weight_supply_no_levels(data, formula):
    table = pd.DataFrame(data).assign(w=lambda t: t.w * (t.city != "Bern"))
    fit, right = (
        lmfast.ols(formula, rows, sample_weight="w") for rows in (table, table[table.w > 0])
    )
    assert_allclose([fit.params, fit.stderr], [right.params, right.stderr])
    assert fit.n_dropped == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda w: {"w": pd.Categorical(w)},
        lambda w: pd.Series(w, name="w", dtype="category"),
        lambda w: pa.record_batch({"w": pa.array(w).dictionary_encode()}),
        lambda w: pa.table({"w": pa.array(w).dictionary_encode()}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
    ],
)
def test_categories_outside_a_plain_frame(data, make):
    fit = lmfast.ols(make(data["w"]), data["y"])
    right = lmfast.ols("y ~ C(w)", data)
    assert_allclose(fit.predict(make(data["w"])), right.predict(data))


def test_labelled_values_are_never_read_by_position(data):
    table = pd.DataFrame(data)
    fit = lmfast.ols(table[["x", "w"]], table.y)
    assert_allclose(fit.predict(table[["w", "x"]].iloc[4]), fit.predict(table)[4:5])
    with pytest.raises(ValueError, match="index of column 'y' differs"):
        lmfast.ols("y ~ x", {"x": table.x, "y": table.y[::-1]})


def test_responses(data):
    table = pd.DataFrame(data)
    assert list(lmfast.multinomial("city ~ x", table).classes) == ["Bern", "Oslo", "Rome"]
    assert_allclose(
        lmfast.ols("np.log(x) ~ w", table).params, lmfast.ols(table.w, np.log(table.x)).params
    )
    assert_allclose(
        lmfast.logistic("I(y > 4) ~ x", table).params, lmfast.logistic(table.x, table.y > 4).params
    )
    assert set(lmfast.ols("y + x ~ w", table).summary().to_dict()["target"]) == {"y", "x"}
    assert list(lmfast.logistic("C(sold) ~ x", table).classes) == ["no", "yes"]
    assert lmfast.ols("y ~ .", table[["y", "x", "w"]], sample_weight="w").names == ("x",)
    assert lmfast.gaussian_nb("sold ~ x + city", table).n_columns == 3


def test_integer_powers_do_not_wrap_around():
    table = pd.DataFrame({"t": np.arange(5) * 10**7, "y": np.arange(5.0) ** 3})
    assert lmfast.ols("y ~ I(t**3)", table).coef == pytest.approx(1e-21, rel=1e-14, abs=0)


@pytest.mark.parametrize(
    "terms",
    [
        "t + I(t**2)",
        "I((t - 1_750_000_000_000_000_000)**2) + t",
        "poly(t, 2)",
        "bs(t, df=4)",
        "scale(t) + I(t*t) + C(g)",
    ],
)
def test_nanosecond_timestamps_do_not_wrap_around(terms):
    days = np.arange(60)
    table = pd.DataFrame(
        {"t": 175 * 10**16 + days * 864 * 10**11, "y": (days - 30) ** 2, "g": days % 2}
    )
    assert_allclose(lmfast.ols(f"y ~ {terms}", table).predict(table), table.y, atol=1e-4)


def test_huge_levels_are_never_merged():
    ids, y = [2**60 + k % 3 for k in range(6)], [1.0, 2, 4] * 2
    assert_allclose(lmfast.ols("y ~ C(id)", pl.DataFrame({"id": ids, "y": y})).params, [1, 1, 3])
    holed = {"id": [*ids, None], "y": [*y, 0]}
    assert_allclose(lmfast.ols("y ~ C(id)", pl.DataFrame(holed)).params, [1, 1, 3])
    with pytest.raises(ValueError, match="merged them"):
        lmfast.ols("y ~ C(id)", pd.DataFrame(holed))


@pytest.mark.parametrize("action", ["ignore", "error"])
@pytest.mark.parametrize("terms", ["C(w)", "I(w.astype(str))"])
def test_a_new_level_is_refused_under_any_warning_filter(data, action, terms):
    fit = lmfast.ols(f"y ~ {terms}", data)
    with warnings.catch_warnings(action=action), pytest.raises(ValueError, match="never saw"):
        fit.predict({"w": 7})


@pytest.mark.parametrize("response", ["scale(y)", "center(y)", "np.exp(y)"])
def test_dot_leaves_out_the_response(data, response):
    assert lmfast.ols(f"{response} ~ .", pick(data, "y", "x")).names == ("x",)


@pytest.mark.parametrize("name", [2020, "1"])
def test_dot_drops_no_column_silently(data, name):
    table = pd.DataFrame(pick(data, "y", "x") | {name: data["w"]})
    with pytest.raises(ValueError, match=f"cannot take the column {name!r}"):
        lmfast.ols("y ~ .", table)
    assert lmfast.ols("y ~ np.log(x)", table).rank == 2


def test_narwhals_frames_are_read_as_what_they_wrap(frame, data):
    table = frame(pick(data, "y", "city") | {"x": [None, *data["x"][1:]]})
    fits = [lmfast.ols("y ~ x + city", t) for t in (table, narwhals.from_native(table))]
    assert_array_equal(fits[0].predict(table), fits[1].predict(narwhals.from_native(table)))
    shuffled = narwhals.from_native(pd.DataFrame(pick(data, "x"))[::-1])
    with pytest.raises(ValueError, match="index of y"):
        lmfast.ols(shuffled, pd.Series(data["y"]))


def test_a_row_with_numbers_for_names_and_very_wide_integers(data):
    table = pd.DataFrame(np.c_[data["x"], data["w"]])
    fit = lmfast.ols(table, data["y"])
    assert_allclose(fit.predict(table.iloc[3]), fit.predict(table)[3:4])
    wide = pl.DataFrame(pick(data, "x", "w"), schema={"x": pl.Float64, "w": pl.Int128})
    assert_allclose(lmfast.ols(wide, data["y"]).params, fit.params)


@pytest.mark.parametrize("terms", ["x + city + flag", "poly(x, 2) + city * flag"])
def test_one_mask_covers_every_input(frame, data, terms):
    data["off"] = np.sin(np.arange(120)).tolist()
    complete = {name: values[7:] for name, values in data.items()}
    for row, name in enumerate(["x", "city", "flag", "off", "sold", "w", "firm"]):
        data[name][row] = None
    data["y"][20] = None  # not in the model
    options = {"sample_weight": "w", "cluster": "firm", "offset": "off"}
    fit = lmfast.logistic(f"sold ~ {terms}", frame(data), **options)
    right = lmfast.logistic(f"sold ~ {terms}", frame(complete), **options)
    assert_allclose([fit.params, fit.stderr], [right.params, right.stderr])
    assert "n_dropped=7" in repr(fit)
    assert "dropped for missing values: 7" in fit.summary()
    probabilities = fit.predict_proba(frame(data))
    assert list(np.flatnonzero(np.isnan(probabilities[:, 0]))) == [0, 1, 2, 3]
    assert_allclose(probabilities[7:], right.predict_proba(frame(complete)))
    assert [label is None for label in fit.predict(frame(data))[:5]] == [True] * 4 + [False]
    assert np.isnan(fit.predict_interval(dict.fromkeys(data))).all()
    with pytest.raises(ValueError, match="at row 0, column 'x'"):
        lmfast.logistic(f"sold ~ {terms}", frame(data), missing="raise")


@pytest.mark.filterwarnings("ignore:invalid value")
def test_rows_that_a_transform_cannot_take_are_missing(data):
    table = pd.DataFrame(data)
    fit = lmfast.ols("y ~ np.sqrt(x - 2)", table)
    assert fit.n_dropped == (table.x < 2).sum()
    assert_array_equal(np.isnan(fit.predict(table)), table.x < 2)


def test_path_takes_a_formula_and_a_column_of_folds(data):
    table = pd.DataFrame(data)
    table.loc[3, "x"] = np.nan
    path, rest = lmfast.path("y ~ x + city", table, cv="firm", penalties=4), table.drop(3)
    assert_allclose(
        path.cv_loss, lmfast.path(rest[["x", "city"]], rest.y, cv=rest.firm, penalties=4).cv_loss
    )
    assert path.best.predict({"x": 2, "city": "Rome"}).shape == (1,)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x + w", {}, "response ~ terms"),
        ("y ~ x | w | x", {}, "response ~ terms"),
        ("y ~ (x", {}, "cannot be read"),
        ("y ~ age", {}, r"lacks the columns \['age'\]"),
        ("y ~ np.log(age)", {}, "cannot be evaluated.*age"),
        ("y ~ x", {"cluster": "state"}, "cluster is 'state', but"),
        ("y ~ x", {"sample_weight": pd.Series(np.ones(120))[::-1]}, "index of sample_weight"),
        ("y ~ C(x.where(x > 2, np.inf))", {}, "has inf at row"),
        ("y ~ x", {"missing": "fill"}, "missing must be"),
    ],
)
def test_bad_formulas(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        lmfast.ols(formula, pd.DataFrame(data), **options)


@pytest.mark.parametrize("library", ["polars", "arrow"])
@pytest.mark.parametrize("form", ["whole", "sliced", "in two parts", "with a null", "with a NaN"])
def test_a_frame_of_plain_numbers_that_comes_over_at_once(rng, library, form):
    columns = {"a": rng.random(40), "b": rng.random(40).astype("f4"), "c": rng.integers(9, size=40)}
    X, y, table = np.column_stack([*columns.values()]), rng.random(40), pa.table(columns)
    if form == "sliced":
        X, y, table = X[7:30], y[7:30], table[7:30]
    elif form == "in two parts":
        table = pa.concat_tables([table[:13], table[13:]])
    elif form != "whole":
        holed = [*X[:5, 0], None if "null" in form else np.nan, *X[6:, 0]]
        table = table.set_column(0, "a", pa.array(holed))
    frame = table if library == "arrow" else pl.from_arrow(table, rechunk=False)
    if form.startswith("with"):
        with pytest.raises(ValueError, match=r"row 5.*'a'|'a'.*row 5"):
            lmfast.ols(frame, y)
        return
    fit = lmfast.ols(frame, y)
    assert fit.names == ("a", "b", "c")
    assert_allclose(fit.params, lmfast.ols(X, y).params)
