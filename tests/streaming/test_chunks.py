"""A fit on chunks is the fit on all their rows at once."""

import weakref

import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from chunking import CUTS, GENERATIVE, REGRESSIONS, Counted, assert_same
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin, messy, regression


def compare(model, X, y, cuts=CUTS, by_row=None, **options):
    chunks, fit = Counted(X, y, cuts, **by_row or {}), getattr(lmfast, model)
    expected = fit(X, y, **by_row or {}, **options)
    units = 0 if hasattr(expected, "stderr") else np.r_[1, 1 / X.std(axis=0)]
    assert_same(fit(chunks, **options), expected, units)
    return chunks.passes


@pytest.mark.parametrize("model", REGRESSIONS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"l2": 3.0},
        {"l2": 3.0, "standardize": True, "cov": "classical"},
        {"l1": 5.0, "standardize": True},
        {"l1": 5.0, "l2": 1.0, "penalty_factor": [0, 1, 2, 1]},
        *({"cov": cov} for cov in ["HC0", "HC1", "HC2", "HC3"]),
    ],
    ids=str,
)
def test_regressions(rng, model, weighted, options):
    X, y = regression(model, rng, 1500, 4)
    weights = rng.integers(0, 4, 1500) * 10.0 ** (np.arange(1500) // 500)
    compare(model, X, y, by_row={"sample_weight": weights} if weighted else {}, **options)


@pytest.mark.parametrize("model", REGRESSIONS)
@pytest.mark.parametrize("count", [3, 60, 1000])
def test_clusters_span_chunks(rng, model, count):
    X, y = regression(model, rng, 1500, 3)
    cluster = np.char.add("firm ", rng.integers(0, count, 1500).astype(str))
    compare(model, X, y, by_row={"cluster": cluster, "sample_weight": rng.integers(0, 3, 1500)})


def test_a_chunk_with_very_many_clusters(rng):
    X, y = regression("ols", rng, 150_000, 7)
    compare("ols", X, y, [0, 140_000], by_row={"cluster": rng.integers(0, 120_000, len(y))})


def test_offsets_trials_firth_and_solvers(rng):
    X, y = regression("logistic", rng, 1500, 3)
    trials = rng.integers(0, 9, 1500)
    compare("logistic", X, y, by_row={"offset": rng.normal(3, 1, 1500)})
    compare("logistic", X, y, by_row={"offset": rng.normal(size=1500)}, fit_intercept=False)
    compare("logistic", X, rng.binomial(trials, 0.3), by_row={"trials": trials})
    compare("logistic", X, y, trials=2, offset=0.5)
    compare("logistic", X[:50], X[:50, 0] > X[0, 0], [0, 7, 30], firth=True)
    for solver in ("newton", "lbfgs", "gd"):
        compare("logistic", (X - X.mean(0)) / X.std(0), y, [0, 700], solver=solver, l2=100.0)


def test_several_targets_and_a_wide_lasso(rng):
    X, Y = rng.normal(size=(1000, 300)), rng.normal(size=(1000, 2))
    compare("ols", X[:, :5], Y, cov="HC1")
    compare("ols", X[:, :5], Y, l1=20.0)
    compare("ols", X[:100], Y[:100], [0, 30], cov=None)
    compare("logistic", X, coin(rng, X[:, 0]), l1=25.0)


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize(
    "trouble", ["timestamps", "dependent", "powers", "sentinel", "units", "rare"]
)
def test_hard_columns(rng, model, trouble):
    X, y = regression(model, rng, 1500, 3)
    t = np.linspace(1, 2, 1500)
    extra = {
        "timestamps": 1.75e9 + 60 * t,
        "dependent": np.c_[X[:, 0] * 2.54, np.full(1500, 0.1)],
        "powers": t[:, None] ** np.arange(1, 6),
        "sentinel": np.where(np.arange(1500) == 500, 1e12, t),
        "units": np.c_[t * 1e120, rng.normal(size=1500) * 1e-120],
        "rare": np.isin(np.arange(1500), range(950, 990)) * 1e40,
    }[trouble]
    compare(model, np.c_[X, extra], y)


def test_number_of_passes(rng):
    X, scores = messy(rng, 200_000, 10)
    X[:, 0], cuts = np.sort(X[:, 0]) + 1e3 * X[:, 0].std(), range(0, len(X), 20_000)
    y, weights = scores + rng.normal(size=len(X)), rng.random(len(X))
    assert compare("ols", X, y, cuts) == 1
    assert compare("ols", X, y, cuts, {"sample_weight": weights}, l2=1.0) == 1
    assert compare("ols", X, y, cuts, l1=100.0) == 1
    assert compare("ols", X, y, cuts, cov="HC1") == 2
    X, scores = messy(rng, 200_000, 10)
    assert compare("logistic", X, coin(rng, scores), cuts, cov=None) <= 4


@pytest.mark.parametrize("model", GENERATIVE)
@pytest.mark.parametrize("singular", [False, True])
def test_generative(rng, model, singular):
    X, y = regression("multinomial", rng, 1500, 4)
    X, y, weights = X[np.argsort(y)], np.sort(y), rng.integers(0, 3, 1500) * 1e-30
    X[:, 0] += 1.75e9
    X = np.c_[X, X[:, 1] - X[:, 2], np.full(1500, 0.1)] if singular else X
    chunks = Counted(X, y, sample_weight=weights)
    got, expected = (
        getattr(lmfast, model)(chunks),
        getattr(lmfast, model)(X, y, sample_weight=weights),
    )
    assert_allclose(got.means, expected.means, 1e-12)
    assert_allclose(got.variances, expected.variances, 1e-10)
    assert_allclose(got.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    assert got.n_obs == expected.n_obs
    assert singular or chunks.passes == 2


@pytest.mark.parametrize("model", REGRESSIONS)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_paths(rng, model, l1_ratio):
    X, y = regression(model, rng, 1500, 3)
    folds, options = (
        rng.integers(0, 3, 1500),
        {"model": model, "l1_ratio": l1_ratio, "penalties": 4},
    )
    got = lmfast.path(Counted(X, y, [0, 600], cv=folds), **options)
    expected = lmfast.path(X, y, cv=folds, **options)
    assert_allclose(got.penalties, expected.penalties, 1e-8)
    assert_allclose(got.coefs, expected.coefs, 1e-6, 1e-9)
    assert_allclose(got.cv_loss, expected.cv_loss, 1e-7)
    drawn = lmfast.path(Counted(X, y, [0, 600]), cv=5, **options)
    assert drawn.split_losses.shape == (4, 5)
    assert_allclose(drawn.cv_loss, expected.cv_loss, 0.05)


@pytest.mark.parametrize("kind", ["one column", "combination", "quasi", "classes"])
def test_separation(rng, kind):
    X = rng.integers(-5, 6, (1000, 3)).astype(float)
    score = X[:, 1] + 0.5 if kind == "one column" else X[:, 0] + X[:, 1] + 0.5 * (kind != "quasi")
    y = np.where(score == 0, rng.integers(0, 2, 1000), score > 0)
    fit = lmfast.multinomial if kind == "classes" else lmfast.logistic
    y = y * rng.integers(1, 3, 1000) if kind == "classes" else y
    errors = []
    for data in ([Counted(X, y)], [X, y]):
        with pytest.raises(lmfast.SeparationError) as raised:
            fit(*data)
        errors.append(raised.value)
    assert errors[0].columns == errors[1].columns
    assert errors[0].classes == errors[1].classes


@given(
    st.integers(0, 2**32), st.sampled_from(REGRESSIONS), st.lists(st.integers(0, 300), max_size=8)
)
def test_any_cuts_of_sorted_rows(seed, model, cuts):
    X, y = regression(model, np.random.default_rng(seed), 300, 2)
    compare(model, X[np.argsort(y)], np.sort(y), sorted([0, *cuts]))


def test_labels_and_storage_may_vary(rng):
    X, y = regression("multinomial", rng, 1500, 4)
    X, words = X.round(), np.array(["low", "mid", "high"])[y]
    kinds = [np.asfortranarray, scipy.sparse.csr_array, np.ndarray.tolist, lambda X: X.astype(int)]
    chunks = [
        (kind(X[k::4]), words[k::4].tolist() if k else words[k::4]) for k, kind in enumerate(kinds)
    ]
    fit = lmfast.multinomial(lmfast.Chunks(lambda: [chunks[k] for k in rng.permutation(4)]), l2=1)
    assert_same(fit, lmfast.multinomial(X, words, l2=1))
    assert fit.classes.tolist() == ["high", "low", "mid"]
    ordered = pd.Categorical(words, ["low", "unused", "mid", "high"])[np.argsort(-y)]
    assert lmfast.lda(Counted(X, ordered)).classes.tolist() == ["low", "mid", "high"]


@pytest.fixture
def table(rng):
    size = pd.Categorical.from_codes(2 - np.arange(1500) // 500, ["s", "m", "l"])
    frame = pd.DataFrame(
        {"a": rng.normal(size=1500), "city": rng.choice(list("xyz"), 1500), "size": size}
    )
    frame.loc[1400:, "city"] = "b"
    frame["y"], frame["w"] = frame.a + rng.normal(size=1500), rng.random(1500)
    frame["firm"] = rng.integers(0, 30, 1500)
    frame.loc[[0, 41, 500], "a"] = np.nan
    return frame


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("formula", ["y ~ a + city + size", "I(2 * y) ~ a * city + I(a**2) - 1"])
def test_formulas(table, library, formula):
    frame, options = library(table), {"sample_weight": "w", "cluster": "firm"}
    got, expected = (lmfast.ols(formula, data, **options) for data in (Counted(frame), frame))
    assert_same(got, expected)
    assert_allclose(got.predict(frame), expected.predict(frame), 1e-8)


def test_frames_and_predictions(table):
    X = table[["a", "city", "size"]]
    compare("logistic", X, table.y > 0, missing="drop")
    fit = lmfast.ols(Counted(X, table.y), missing="drop")
    assert_array_equal(np.concatenate(list(fit.predict(Counted(X, cuts=[0, 9])))), fit.predict(X))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ center(a)",
        "y ~ poly(a, 2)",
        "y ~ I(a - a.min())",
        "scale(y) ~ a",
        "y ~ lag(w)",
        "y ~ np.cumsum(w)",
        "I(y > y.median()) ~ a",
    ],
)
def test_terms_that_depend_on_other_rows_are_refused(table, formula):
    with pytest.raises(ValueError, match="depends on other rows"):
        lmfast.ols(formula, Counted(table.sort_values("a"), cuts=[0, 200]))


@pytest.mark.parametrize(
    "terms", ["a + C(firm)", "C(firm // 9, contr.sum) * a", "I(firm > 9) * I(a > 0)"]
)
def test_levels_that_a_formula_finds_are_gathered(table, terms):
    chunks = lmfast.Chunks(lambda: (part for _, part in table.groupby("firm")))
    assert_same(lmfast.ols(f"y ~ {terms}", chunks), lmfast.ols(f"y ~ {terms}", table))


def test_a_level_without_weight_is_none(table):
    table = table.assign(w=table.w * (table.city != "b"))
    fits = (
        lmfast.ols("y ~ a + city", data, sample_weight="w")
        for data in (Counted(table, cuts=[0, 1400]), table)
    )
    assert_same(*fits)


@pytest.mark.parametrize(
    ("first", "second", "origin"), [("M8[us]", "M8[ns]", 0), ("u8", "i8", 2**60)]
)
def test_labels_in_different_dtypes(rng, first, second, origin):
    X, y = regression("logistic", rng, 300, 2)
    labels = (origin + y.astype(int)).astype(first)
    chunks = [(X[:99], labels[:99]), (X[99:], labels[99:].astype(second))]
    assert_same(lmfast.logistic(lmfast.Chunks(lambda: chunks)), lmfast.logistic(X, y))


def test_later_passes_may_be_cut_otherwise(rng):
    X, y = regression("logistic", rng, 300, 2)
    chunks, cuts = Counted(X, y), iter([[0, 10, 20, 300]])

    def recut():
        chunks.cuts = next(cuts, [0, 300])
        return chunks.chunks()

    assert_same(lmfast.logistic(lmfast.Chunks(recut)), lmfast.logistic(X, y))


def test_predictions_use_what_a_chunk_brings(rng):
    X, y = regression("logistic", rng, 1000, 2)
    chunks, offset = Counted(X, y, offset=X[:, 0] / X.std()), X[:, 0] / X.std()
    fit, line = lmfast.logistic(chunks), lmfast.ols(X, y)
    assert_allclose(np.vstack(list(fit.predict_proba(chunks))), fit.predict_proba(X, offset=offset))
    assert_allclose(np.hstack(list(line.residuals(chunks))), line.residuals(X, y) - offset)


@pytest.mark.parametrize("change", ["spent", "one value", "shuffled y", "more rows"])
def test_other_rows_on_a_later_pass_are_refused(rng, change):
    X, y = regression("logistic", rng, 300, 3)
    spent = iter([(X, y)])

    def chunks():
        X[7, 2] += change == "one value"
        yield from spent if change == "spent" else [(X, rng.permutation(y) if "y" in change else y)]
        if change == "more rows" and next(spent, None) is None:
            yield X[:1] * 0, y[:1] * 0

    with pytest.raises(ValueError, match="other rows on a later pass"):
        lmfast.logistic(lmfast.Chunks(chunks))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_passes_may_differ_in_the_last_bit(rng, dtype):
    X, y = (values.astype(dtype) for values in regression("ols", rng, 3000, 3))
    weights = np.ones(3000, dtype)

    def rounded_otherwise(values):
        return np.nextafter(values, values + rng.choice([-9, 0, 9], values.shape).astype(dtype))

    chunks = lmfast.Chunks(lambda: [tuple(map(rounded_otherwise, (X, y, weights)))])
    assert_allclose(lmfast.ols(chunks, cov="HC1").stderr, lmfast.ols(X, y, cov="HC1").stderr, 1e-4)


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "no rows"),
        ([([1, 2], [0, 1], [0, 0])], "no rows"),
        ([([1, 2], [0, 1]), ([3, np.nan], [0, 1])], "in chunk 1: X has NaN at row 1, column 0"),
        ([([1, 2], [0, 1]), ([3, 4], [0])], "in chunk 1: y has 1 rows"),
        ([([1, 2], [0, 1]), ([[3, 4]], [0])], "number of columns of X: 1 and 2"),
        ([([1, 2], [0, 1], [1, 1]), ([3], [0])], "other arguments"),
        ([([1, 2], [0, 1], [1, -1])], "cannot be negative"),
        ([([1, 2], [0, 1], {"weights": [1, 1]})], "takes no 'weights'"),
        ([np.ones((2, 2))], r"chunk 0 must be \(X, y\)"),
        ([(np.ones((2, 10_001)), [0, 1])], "limited to 10,000"),
    ],
)
@pytest.mark.parametrize("model", ["ols", "logistic", "gaussian_nb"])
def test_bad_chunks(model, chunks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(lmfast, model)(lmfast.Chunks(lambda: chunks))


def test_misuse():
    with pytest.raises(TypeError, match="takes a function"):
        lmfast.Chunks(iter([]))
    with pytest.raises(ValueError, match="sample_weight must come with each chunk"):
        lmfast.ols(lmfast.Chunks(list), sample_weight=[1])
    with pytest.raises(TypeError, match="y is needed"):
        lmfast.ols([1, 2])
    with pytest.raises(TypeError, match="in memory"):
        lmfast.ols_by(lmfast.Chunks(list), [1], [1])


def test_one_chunk_is_held_at_a_time(capsys):
    held = []

    def chunk(seed):
        assert not any(earlier() is not None for earlier in held)
        X, y = regression("logistic", np.random.default_rng(seed), 200, 2)
        held.append(weakref.ref(X))
        return X, y

    assert lmfast.logistic(lmfast.Chunks(lambda: map(chunk, range(5)))).n_obs == 1000
    lmfast.ols(lmfast.Chunks(lambda: [([1, 2], [3, 5])], progress=True))
    assert "pass 1" in capsys.readouterr().err


def test_an_error_in_a_prediction_names_its_chunk():
    fit = lmfast.ols({"kind": list("aabb")}, [1, 2, 3, 4])
    chunks = lmfast.Chunks(lambda: [{"kind": ["a"]}, {"kind": ["b", "c"]}])
    with pytest.raises(ValueError, match=r"in chunk 1: .* 'c' at row 1"):
        list(fit.predict(chunks))
