"""Ambiguous columns, messages, and arguments that carry labels."""

import lmfast
import lmfast.sklearn
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

ROWS = 120


@pytest.fixture
def table(rng):
    columns = dict(zip("xzy", rng.normal(size=(3, ROWS)), strict=True))
    return pd.DataFrame(columns).assign(g=np.resize(list("abc"), ROWS), k=np.arange(ROWS) % 8)


def in_chunks(table):
    return lmfast.Chunks(lambda: [table[:50], table[50:]])


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1", "2", "3", "?"], "?"),
        (["1.5", "2", "3"], "1.5"),
        (["12%", "7%"], "12%"),
        (["$1,200", "$950"], "$1,200"),
        (["1.200,50 €", "3,10 €"], "1.200,50 €"),
        (["1\N{NO-BREAK SPACE}200", "950"], "1\N{NO-BREAK SPACE}200"),
        (["−3", "4", "(5)"], "(5)"),
        ([" 3", " 4"], " 3"),
        (["1e-3", "2"], "1e-3"),
        (["5", "6", "<1"], "<1"),
        (["", "", "", "2.5", "3.5"], ""),
    ],
)
@pytest.mark.parametrize("terms", ["t", "t:x", "np.log(t)", "I(t + t)", "scale(t)", "lag(t)"])
def test_numbers_held_as_text_are_refused(table, values, shown, terms):
    table["t"] = np.resize(values, ROWS)
    with pytest.raises(ValueError, match=r"reads as numbers.*categorical") as raised:
        lmfast.ols(f"y ~ {terms}", table)
    assert any(repr(value) in str(raised.value) for value in (shown, *values[:1]))
    assert lmfast.ols("y ~ C(t)", table).rank == len(set(values))
    assert lmfast.ols(table[["t"]].astype("category"), table.y).rank == len(set(values))


@pytest.mark.parametrize(
    "values",
    [["01234", "98101", "7"], ["low", "high", "2.5"], ["1-5", "6-10"], ["2020-01", "2021-02"]],
)
def test_codes_and_words_are_levels(table, values):
    assert lmfast.ols("y ~ t", table.assign(t=np.resize(values, ROWS))).rank == len(values)


def test_text_can_be_converted_in_a_term(table):
    table["t"] = table.x.astype(str).str.replace(".", ",")
    fit = lmfast.ols("y ~ t.str.replace(',', '.').astype(float)", table)
    assert_allclose(fit.params, lmfast.ols("y ~ x", table).params)


def test_a_chunk_in_which_a_number_became_text(table):
    chunks = [table[:50], table[50:].assign(x=lambda d: d.x.astype(str).mask(d.index == 60, "-"))]
    with pytest.raises(ValueError, match=r"column 'x'.*'-'"):
        lmfast.ols("y ~ x", lmfast.Chunks(lambda: chunks))


@pytest.mark.parametrize(
    "twins", [("a", "A"), ("a", "a "), ("é", "e\u0301"), (7, "7"), (2.5, "2.50")]
)
@pytest.mark.parametrize("source", [lambda rows: rows, in_chunks])
@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: lmfast.ols("y ~ t", rows).rank,
        lambda rows: lmfast.ols("y ~ x", rows, cluster="t").n_clusters,
        lambda rows: lmfast.path("y ~ x", rows, cv="t", penalties=2).split_losses.shape[1],
        lambda rows: len(lmfast.lda("t ~ x", rows).classes),
    ],
)
def test_two_spellings_of_a_label_are_refused_in_every_role(table, twins, source, fit):
    labels = [twins[0], "other"] * 25 + [twins[1], "other"] * 35
    with pytest.raises(ValueError, match=r"has both .* categorical dtype"):
        fit(source(table.assign(t=pd.Series(labels, dtype=object))))
    assert fit(source(table.assign(t=pd.Categorical(labels, [*twins, "other"])))) == 3


def test_estimators_take_labels_as_they_are_spelled(table):
    y = np.resize(["a", "A"], ROWS)
    for estimator in (lmfast.sklearn.LogisticRegression(), lmfast.sklearn.GaussianNB()):
        assert estimator.fit(table[["x"]], y).classes_.tolist() == ["A", "a"]


def test_only_a_declared_order_orders(table):
    words = np.resize(["yes", "no", "no"], ROWS)
    unordered = pa.array(words).dictionary_encode()
    ordered = pa.DictionaryArray.from_arrays(unordered.indices, unordered.dictionary, ordered=True)
    for column, classes in ((unordered, ["no", "yes"]), (ordered, ["yes", "no"])):
        assert lmfast.logistic(table.x, column).classes.tolist() == classes
        assert lmfast.ols({"c": column}, table.y).names == (f"c[T.{classes[1]}]",)
        assert lmfast.ols_by(table.x, table.y, column).groups.tolist() == classes


@pytest.mark.parametrize("hold", [pl.Series, pa.array, pd.array, list])
def test_long_identifiers_stay_apart_beside_a_null(table, hold):
    ids = hold([None, *(2**60 + k % 8 for k in range(ROWS - 1))])
    assert lmfast.ols(table.x, table.y, cluster=ids, missing="drop").n_clusters == 8


def test_a_boolean_is_true_whatever_its_byte(table):
    flags = (table[["x", "z"]].to_numpy() > 0).astype(np.uint8)
    odd = (flags * 255).view(bool)
    fit, right = (lmfast.logistic(b[:, 0], b[:, 1], sample_weight=b[::-1, 0]) for b in (odd, flags))
    assert_array_equal(fit.params, right.params)
    assert_array_equal(fit.predict_proba(odd[:, 0]), right.predict_proba(flags[:, 0]))


def test_a_dict_of_keys_is_a_sparse_matrix(table):
    X = table[["x", "z"]].to_numpy()
    fit = lmfast.ols(scipy.sparse.dok_array(X), table.y)
    assert_allclose(fit.predict(scipy.sparse.dok_matrix(X)), lmfast.ols(X, table.y).predict(X))


@pytest.mark.parametrize(
    "lazy",
    [
        lambda table: pl.from_pandas(table).lazy(),
        lambda table: pa.table(table).to_reader(),
        lambda table: pyarrow.dataset.dataset(pa.table(table)),
        lambda table: iter([table]),
    ],
)
def test_rows_that_are_not_at_hand_point_to_chunks(table, lazy):
    fit = lmfast.ols("y ~ x", table)
    for call in (lambda X: lmfast.ols("y ~ x", X), lambda X: lmfast.ols(X, table.y), fit.predict):
        with pytest.raises(TypeError, match="Chunks"):
            call(lazy(table))


@pytest.mark.parametrize(
    ("formula", "options", "spoil"),
    [
        ("y ~ x + z", {}, {"z": np.inf}),
        ("y ~ x + np.exp(z):g", {}, {"z": -np.inf}),
        ("y ~ x", {}, {"y": np.inf}),
        ("y ~ x", {"sample_weight": "k"}, {"k": -1}),
        ("y ~ x", {"cluster": "z"}, {"z": np.inf}),
        ("y ~ x + g", {"cov": "HC3"}, {"g": "alone"}),
        ("y ~ x + C(g, levels=list('abc'))", {}, {"g": "d"}),
    ],
)
def test_messages_count_the_rows_as_they_were_given(table, formula, options, spoil):
    table.loc[:19, "x"] = np.nan
    table.loc[77, list(spoil)] = list(spoil.values())
    with pytest.raises(ValueError, match="row 77"):
        lmfast.ols(formula, table, **options)
    with pytest.raises(ValueError, match="row 77"):
        lmfast.ols(formula, lmfast.Chunks(lambda: [table]), **options)


def test_messages_of_predictions_and_windows_do_too(table):
    fit = lmfast.ols("y ~ x + z + g", table)
    table.loc[:19, "x"] = np.nan
    spoiled = table.assign(z=table.z.mask(table.index == 77, np.inf))
    for call in (
        lambda: fit.predict(spoiled),
        lambda: fit.predict(table.assign(g=table.g.mask(table.index == 77, "new"))),
        lambda: lmfast.rolling_ols("y ~ x + z", spoiled, 9),
        lambda: lmfast.ols_by("y ~ x", spoiled, "z"),
    ):
        with pytest.raises(ValueError, match="row 77"):
            call()


def test_messages_name_the_column(table):
    with pytest.raises(ValueError, match="column 'z' is missing in every one"):
        lmfast.ols(table[["x", "z", "g"]].assign(z=None), table.y, missing="drop")
    with pytest.raises(ValueError, match="column 'z' is missing in every one"):
        lmfast.ols(table[["x", "z"]].assign(z=np.nan), table.y, missing="drop")
    with pytest.raises(ValueError, match="column 'z' is missing in every one"):
        lmfast.ols("y ~ x + z", in_chunks(table.assign(z=np.nan)))
    with pytest.raises(ValueError, match="did you mean 'Weight '"):
        lmfast.ols("y ~ x", table.rename(columns={"k": "Weight "}), sample_weight="weight")
    with pytest.raises(TypeError, match="'n/a' at row 4"):
        lmfast.ols(table.x, ["1.5", "2", "3", "4", "n/a"] * 24)


@pytest.mark.parametrize("hold", [lambda column: column, pl.from_pandas])
def test_a_series_keeps_its_name(table, hold):
    fit = lmfast.ols(hold(table.x), table.y)
    assert fit.names == ("x",)
    assert_array_equal(fit.predict(table), fit.predict(table.x.to_numpy()))
    assert lmfast.ols(hold(table.g), table.y).names == ("g[T.b]", "g[T.c]")


def test_labelled_arguments_are_matched_by_label(table):
    fit = lmfast.ols("y ~ x + z", table)
    right = fit.wald_test([[0, 1, -1], [1, 0, 0]], [2, 3])
    R = pd.DataFrame({"z": [-1, 0], "intercept": [0, 1], "x": [1, 0]}, index=["gap", "level"])
    assert fit.wald_test(R, {"level": 3, "gap": 2}) == right
    assert fit.wald_test({"z": -1, "x": 1}) == fit.wald_test(pd.Series([0, 1, -1]))
    with pytest.raises(ValueError, match="did you mean 'x'"):
        fit.wald_test({"X": 1})

    start = pd.DataFrame({"x": [1, 2], "intercept": [3, 4]}, index=["c", "b"])
    with pytest.warns(lmfast.ConvergenceWarning):
        stopped = lmfast.multinomial("g ~ x", table, start=start / 100, max_iter=0)
    assert_allclose(100 * stopped.params, [[4, 2], [3, 1]])

    Z, events = table[["x", "z"]], table.y > 0
    by_name = lmfast.kernels.newton_step(Z, events, pd.Series({"z": 0.5, "x": 0}))
    assert_array_equal(by_name[0], lmfast.kernels.newton_step(Z, events, [0, 0.5])[0])

    both = lmfast.ols(table.x, table[["y", "z"]])
    assert_array_equal(
        both.residuals(table, table), both.residuals(table, table[["y", "z"]].values)
    )


def test_splits_count_the_rows_as_they_were_given(table):
    table.loc[::9, "x"] = np.nan
    pairs = [(np.flatnonzero(table.k != k), np.flatnonzero(table.k == k)) for k in range(8)]
    by_position, by_label = (lmfast.path("y ~ x + z", table, cv=cv) for cv in (pairs, "k"))
    assert_allclose(by_position.split_losses, by_label.split_losses)


@pytest.mark.parametrize("intercept", [True, False])
def test_an_accumulator_codes_levels_as_ols_does(table, intercept):
    kinds = {"g": pd.CategoricalDtype(["none", "c", "gap", "a", "b"]), "k": "category"}
    X, weights = table[["g", "x", "k"]].astype(kinds), 1.0 * (table.k > 0)
    total = lmfast.OLSAccumulator(intercept)
    for rows in (slice(0, 1), slice(1, 3), slice(3, ROWS)):
        total.update(X[rows], table.y[rows], weights[rows])
    fit, right = total.fit(), lmfast.ols(X, table.y, sample_weight=weights, fit_intercept=intercept)
    assert fit.names == right.names
    assert_allclose([fit.params, fit.stderr], [right.params, right.stderr])


def test_indexes_are_compared_inside_dicts(rng):
    table = pd.DataFrame(rng.random((20, 3)), columns=["a", "y", "w"])
    with pytest.raises(ValueError, match="index of y differs"):
        lmfast.ols(table[["a"]], {"y": table.y[::-1]})
    with pytest.raises(ValueError, match="index of sample_weight differs"):
        lmfast.ols(table.a, table.y, sample_weight={"w": table.w[::-1]})
    assert_allclose(lmfast.ols(table[["a"]], {"y": 2 * table.a}).coef, [[2]])


def test_coordinates_of_xarray_are_compared(rng):
    xarray = pytest.importorskip("xarray")
    X = xarray.DataArray(rng.random((20, 1)), {"row": range(20)}, ("row", "column"))
    y = 2 * X[:, 0]
    for rows in (X, X.chunk(row=5), xarray.Dataset({"a": X[:, 0]})):
        assert_allclose(lmfast.ols(rows, y).coef, 2)
        with pytest.raises(ValueError, match="index of y differs"):
            lmfast.ols(rows, y[::-1])
    assert_allclose(lmfast.ols(X, y.drop_vars("row")).coef, 2)


def test_none_in_a_flat_list_is_missing():
    fit = lmfast.ols([1, None, 3, 4], [2, 9, 6, 8], missing="drop")
    assert_allclose(fit.predict([1, None]), [2, np.nan])


def test_masked_values_are_missing():
    def masked(values, row):
        return np.ma.masked_array(values, np.arange(8) == row)

    x, y = np.arange(8), [0.0, 2, 99, 6, 8, 10, 12, 14]
    columns = {"x": masked([99, *x[1:]], 0), "kind": masked(list("a?ababab"), 1), "y": masked(y, 2)}
    fit = lmfast.ols("y ~ x + kind", columns)
    assert_allclose(fit.params, [0, 2, 0], atol=1e-12)
    assert fit.n_dropped == 3
    for X in (columns["x"], columns["x"][:, None]):
        assert_allclose(lmfast.ols(X, columns["y"], missing="drop").params, [0, 2], atol=1e-12)
        with pytest.raises(ValueError, match="row 0"):
            lmfast.ols(X, x)
    with pytest.raises(ValueError, match="row 2"):
        lmfast.ols(x, columns["y"])
    keys = masked(2**60 + x // 4, 0)
    assert lmfast.ols_by(x, y, keys, missing="drop").groups.tolist() == [2**60, 2**60 + 1]


@pytest.mark.parametrize(
    "form", ["R$ {}", "US${}", "USD {}", "{} EUR", "{} kr", "kr. {}", "Rs.{}", "{} zł", "{}円"]
)
def test_amounts_of_money_are_refused(form):
    with pytest.raises(ValueError, match="reads as numbers"):
        lmfast.ols({"fee": [form.format(v) for v in (3.4, 12.5, 7.25, 3.4)]}, [1, 2, 3, 4])


@pytest.mark.parametrize(
    "form", ["Zone {}", "A{}", "R{}", "TOP {}", "PHP 8.{}", "{} km", "Europe {}"]
)
def test_labels_with_a_number_are_levels(form):
    assert len(lmfast.ols({"kind": [form.format(v) for v in (1, 2, 3, 1)]}, [1, 2, 3, 4]).coef) == 2


def test_days_are_the_same_levels_with_a_time_or_without():
    days = np.array(["2020-01-01", "2020-01-02"] * 2, "M8[D]")
    stamps = pd.Series(days.astype("M8[ns]"))
    kinds = [stamps, pl.Series(days), stamps.dt.date]
    for fitted in kinds:
        fit = lmfast.ols("y ~ C(day)", {"day": fitted, "y": [1, 5, 3, 7]})
        for new in kinds:
            assert_allclose(fit.predict({"day": new}), [2, 6, 2, 6])
        with pytest.raises(ValueError, match="never saw"):
            fit.predict({"day": stamps + pd.Timedelta(hours=1)})


def test_influence_leaves_out_the_rows_that_lack_a_cluster(rng):
    table = pd.DataFrame({"x": rng.random(30), "y": rng.random(30), "g": [None, *"abcde"] * 5})
    got = lmfast.ols("y ~ x", table, cluster="g").influence(table)
    expected = lmfast.ols("y ~ x", table.dropna()).influence(table.dropna())
    assert_allclose(got.cooks_distance[table.g.notna()], expected.cooks_distance)
    with pytest.raises(ValueError, match="dropped for a missing cluster"):
        lmfast.ols("y ~ x", table, cluster=table.g).influence(table)
