"""Absorbed fixed effects."""

import pickle

import lmfast
import numpy as np
import pandas as pd
import polars as pl
import pytest
from glms import EVERY_MODEL
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from panels import careers, indicators, panel, with_indicators


@pytest.fixture
def table(rng):
    return panel(rng)


@pytest.mark.parametrize("factors", ["a", "ab", "ba", "abc"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HAC"])
def test_least_squares_equals_the_fit_with_indicators(table, factors, weights, cov):
    fit = lmfast.ols(f"y ~ x + z | {' + '.join(factors)}", table, sample_weight=weights, cov=cov)
    Z = with_indicators(table, factors)
    w = weights and table[weights]
    full = lmfast.ols(Z, table.y, fit_intercept=False, sample_weight=w, cov=cov)
    assert fit.terms == ("x", "z")
    assert_allclose(fit.params, full.params[:2], 1e-11)
    assert_allclose(fit.covariance, full.covariance[:2, :2], 1e-8)
    assert_allclose(fit.predict(table), full.predict(Z), atol=1e-9)
    assert_allclose(fit.residuals(table), full.residuals(Z, table.y), atol=1e-9)
    for name in ("sse", "sigma", "loglik", "aic", "df_resid"):
        assert getattr(fit, name) == pytest.approx(getattr(full, name), 1e-10)
    assert fit.f_statistic == pytest.approx(full.wald_test(["x0", "x1"]).statistic, 1e-8)
    centred = lmfast.ols(Z, table.y, sample_weight=w)
    assert (fit.r2, fit.adj_r2) == pytest.approx((centred.r2, centred.adj_r2), 1e-10)
    effects_alone = lmfast.ols(Z[:, 2:], table.y, sample_weight=w)
    assert fit.r2_within == pytest.approx(1 - fit.sse / effects_alone.sse, 1e-10)


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_every_family_equals_the_fit_with_indicators(rng, name, cov):
    model, table = EVERY_MODEL[name], panel(rng, 1500, (20, 6))
    table["y"] = model.sample(rng, 0.6 * table.score.to_numpy())
    table["o"] = rng.uniform(0, 0.2, len(table))
    fit = model("y ~ x + z | a + b", table, sample_weight="w", offset="o", cov=cov)
    Z = with_indicators(table, "ab")
    options = {"sample_weight": table.w, "offset": table.o, "cov": cov}
    full = model(Z, table.y, fit_intercept=False, tol=1e-11, **options)
    assert_allclose(fit.params, full.params[:2], 1e-7 if name == "estimated theta" else 1e-8)
    assert_allclose(fit.stderr, full.stderr[:2], 1e-6)
    assert_allclose(fit.predict(table), full.predict(Z, offset=table.o), 1e-6)
    for attribute in ("deviance", "dispersion", "df_resid", "theta"):
        assert (getattr(fit, attribute) or 0) == pytest.approx(getattr(full, attribute) or 0, 1e-6)
    assert_allclose(fit.loglik, full.loglik, 1e-9)


def test_effects_are_those_of_treatment_coding(table):
    fit = lmfast.ols("y ~ x | b + a", table)
    full = lmfast.ols("y ~ 0 + C(b) + C(a) + x", table)
    assert list(fit.effects) == ["b", "a"]
    assert fit.effects["a"][0] == 0
    values = [*fit.effects["b"].values(), *list(fit.effects["a"].values())[1:]]
    assert_allclose(values, full.params[:-1], atol=1e-9)
    assert_allclose(fit.predict(table, absorb=0), fit.coef[0] * table.x)


@given(st.integers(0, 2**32), st.lists(st.integers(2, 25), min_size=1, max_size=4))
def test_any_small_graph(seed, counts):
    """Sparse graphs have singletons, separate sets, and dependencies that no pair shows."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(counts, size=(60, len(counts)))
    X, y = rng.normal(size=(60, 1)), rng.normal(size=60)
    D = indicators(pd.DataFrame(codes), range(len(counts)))
    Z = np.c_[X, D]
    rank = np.linalg.matrix_rank(Z)
    if rank == 60 or rank == np.linalg.matrix_rank(D):
        return
    fit = lmfast.ols(X, y, absorb=codes)
    exact = np.linalg.lstsq(Z, y)[0]
    assert fit.df_resid == 60 - rank
    assert fit.coef[0] == pytest.approx(exact[0], 1e-9)
    fitted = fit.predict(X, absorb=codes)
    assert np.isnan(fitted).sum() == fit.n_removed == 60 - fit.n_obs
    assert_allclose(np.where(np.isnan(fitted), y, fitted), Z @ exact, atol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_poorly_connected_graph(rng, weighted):
    table = careers(rng, 1500, 200).sample(frac=1, random_state=0)
    drift = 30 * np.sin(table.b / 32)
    table["x"] = drift + rng.normal(size=len(table))
    table["y"] = table.x - 2 * drift + rng.normal(size=len(table))
    root = np.sqrt(rng.lognormal(0, 2 * weighted, len(table)))
    fit = lmfast.ols("y ~ x | a + b + c", table, sample_weight=root**2)
    Z = pd.DataFrame(np.c_[table.x, indicators(table, "bc"), table.y], table.index)
    totals = pd.Series(root**2, table.index).groupby(table.a).transform("sum")
    Z -= Z.mul(root**2, axis=0).groupby(table.a).transform("sum").div(totals, axis=0)
    Z = Z.to_numpy() * root[:, None]
    exact, _, rank, _ = np.linalg.lstsq(Z[:, :-1], Z[:, -1], rcond=1e-11)
    assert fit.coef[0] == pytest.approx(exact[0], 1e-11)
    assert fit.df_resid == len(table) - 1500 - rank
    assert_allclose(fit.residuals(table) * root, Z[:, -1] - Z[:, :-1] @ exact, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1, 1e9, 1e150])
@pytest.mark.parametrize("dtype", ["f8", "f4", "widened"])
def test_a_regressor_that_the_effects_explain_is_aliased(rng, scale, dtype):
    scale = scale if dtype == "f8" else np.clip(scale, 1e-30, 1e30)
    table = careers(rng, 2000, 300)
    table["x"], table["y"] = rng.normal(size=(2, len(table)))
    both = scale * (100 + rng.normal(size=2000)[table.a] + rng.normal(size=300)[table.b])
    table["both"] = both.astype("f8" if dtype == "f8" else "f4").astype(
        dtype.replace("widened", "f8")
    )
    fit = lmfast.ols("y ~ both + x | a + b", table)
    alone = lmfast.ols("y ~ x | a + b", table)
    assert (fit.aliased, fit.coef[0], fit.df_resid) == (["both"], 0, alone.df_resid)
    assert_allclose(fit.stderr, [np.nan, alone.stderr[0]], 1e-9)
    assert "both is explained by the effects" in fit.summary()


@pytest.mark.parametrize("model", [lmfast.ols, EVERY_MODEL["poisson"]])
def test_regressors_that_differ_by_the_effects_are_aliased(rng, table, model):
    table["y"] = rng.poisson(3, len(table))
    table["later"] = table.x + 1e3 * np.sin(table.a) + table.b
    fit, alone = (model(f"y ~ {terms} | a + b", table) for terms in ("x + later + z", "x + z"))
    assert fit.aliased == ["x", "later"]
    assert_allclose(fit.coef, alone.coef[[0, 0, 1]] / [2, 2, 1], 1e-7)
    assert_allclose(fit.stderr, [np.nan, np.nan, alone.stderr[1]], 1e-7)


def test_a_small_variation_within_levels_is_kept(table):
    table["t"] = 1.7e9 + 1e7 * table.a + 1e5 * table.b + (1024 * table.x).round() / 1024
    table["x"] = table.t - 1.7e9 - 1e7 * table.a - 1e5 * table.b
    big, small = (lmfast.ols(f"y ~ {x} | a + b", table, cluster="c") for x in "tx")
    assert_allclose([big.coef, big.stderr], [small.coef, small.stderr], 1e-6)


def test_degrees_of_freedom_of_nested_and_dependent_factors(rng):
    exporter, importer, year = np.indices((12, 12, 9)).reshape(3, -1)
    table = pd.DataFrame({"i": exporter, "j": importer, "t": year})
    table["x"], table["y"] = rng.normal(size=(2, len(table)))
    table["age"] = table.t - table.i
    for factors, rank in [
        ("i:t + j^t + i:j", 2 * 108 + 144 - (9 + 2 * 12 - 1)),
        ("i + I(i // 3)", 12),
        ("i + t + age", 12 + 9 + 20 - 3),
    ]:
        assert lmfast.ols(f"y ~ x | {factors}", table).df_resid == len(table) - 1 - rank


def test_a_large_gravity_model_has_its_exact_rank(rng):
    i, j, t = np.indices((40, 40, 30)).reshape(3, -1)
    x, y = rng.normal(size=(2, len(i)))
    fit = lmfast.ols(x, y, absorb=[30 * i + t, 30 * j + t, 40 * i + j])
    assert fit.df_resid == 39 * 39 * 29 - 1


def test_a_long_chain_of_singletons_is_removed(rng, table):
    steps = rng.permutation(200_000)
    chain = pd.DataFrame({"a": 100 + steps // 2, "b": 100 + (steps + 1) // 2, "x": 1.0, "y": 2.0})
    fit = lmfast.ols("y ~ x | a + b", pd.concat([table[list(chain)], chain]))
    assert (fit.n_obs, fit.n_removed) == (len(table), len(chain))
    assert_allclose(fit.stderr, lmfast.ols("y ~ x | a + b", table).stderr)
    assert "removed as perfectly fitted: 200,000" in fit.summary()


def test_levels_that_no_rows_connect_predict_nan(table):
    table["b"] += 100 * (table.a >= 20)
    fit = lmfast.ols("y ~ x | a + b", table)
    new = pd.DataFrame({"x": 0.0, "a": [0, 30, 0], "b": [1, 101, 101]})
    assert np.isnan(fit.predict(new)).tolist() == [False, False, True]
    assert fit.effects["b"][0] == fit.effects["b"][100] == 0
    with pytest.raises(ValueError, match="level 77 at row 1, which the fit never saw"):
        fit.predict(new.assign(a=[0, 77, 0]))


def test_perfectly_fitted_groups_are_removed(rng, table):
    table["y"] = np.where(table.a < 3, "no", np.where(table.y > 0, "yes", "no"))
    table.loc[table.a == 3, "y"] = "yes"
    fit = lmfast.logistic("y ~ x | a + b", table, cluster="a")
    varies = table.groupby("a").y.transform("nunique") == 2
    same = lmfast.logistic("y ~ x | a + b", table[varies], cluster="a")
    assert (fit.n_removed, fit.n_clusters) == ((~varies).sum(), same.n_clusters)
    assert_allclose([fit.coef, fit.stderr], [same.coef, same.stderr], 1e-9)
    assert_array_equal(np.isnan(fit.predict_proba(table)[:, 1]), ~varies)
    assert_array_equal(pd.isna(fit.predict(table)), ~varies)


def test_rows_that_two_effects_fit_perfectly_together_are_removed(rng):
    """Two blocks of counts are linked only by zeros, all in one direction."""
    a, b = np.indices((10, 10)).reshape(2, -1)
    table = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=100), "y": 1 + rng.poisson(3, 100)})
    table = table[(table.a < 5) >= (table.b < 5)]
    linking = (table.a < 5) != (table.b < 5)
    table.loc[linking, "y"] = 0
    fit, same = (lmfast.glm("y ~ x | a + b", t, family="poisson") for t in (table, table[~linking]))
    assert (fit.n_removed, fit.df_resid) == (25, same.df_resid)
    assert_allclose([fit.coef, fit.stderr], [same.coef, same.stderr], 1e-9)
    table["z"] = linking * table.x.abs()
    assert lmfast.glm("y ~ x + z | a + b", table, family="poisson").aliased == ["z"]


@pytest.mark.parametrize("name", ["poisson", "estimated theta", "tweedie", "logit", "probit"])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_separation_together_with_the_effects_is_named(rng, name, unit):
    model, table = EVERY_MODEL[name], panel(rng, 2000, (20, 6))
    table["y"] = model.sample(rng, 0.5 * table.score.to_numpy())
    lift = (table.y == 0) * (rng.random(len(table)) < 0.1) * rng.uniform(1, 2, len(table))
    table["s"] = unit * (lift + np.sin(table.a) + table.b)
    assert model("y ~ x + z + s", table).converged
    with pytest.raises(lmfast.SeparationError) as caught:
        model("y ~ x + s + z | a + b", table)
    assert caught.value.columns == ["s"]
    assert not model("y ~ x + s + z | a + b", table, on_separation="stop").converged
    assert model("y ~ x + s + z | a + b", table, l2=1, standardize=True).converged


def test_complete_separation_is_named(table):
    table["y"] = table.x > table.groupby("a").x.transform("median")
    with pytest.raises(lmfast.SeparationError) as caught:
        lmfast.logistic("y ~ z + x | a", table)
    assert "x" in caught.value.columns


def test_a_far_row_is_not_separation(rng, table):
    table["y"] = rng.poisson(np.exp(table.score))
    table.loc[0, ["x", "y"]] = -1e7, 0
    fit = lmfast.glm("y ~ x | a + b", table, family="poisson")
    assert_allclose(fit.coef, lmfast.glm("y ~ x | a + b", table[1:], family="poisson").coef, 1e-7)


def test_counts_over_many_orders_of_magnitude(rng, table):
    table["y"] = rng.poisson(np.exp(table.score + table.a / 2))
    fit = lmfast.glm("y ~ x + z | a + b", table, family="poisson")
    gaps = table.y - fit.predict(table)
    assert (gaps.groupby(table.a).sum().abs() < 1e-7 * table.groupby("a").y.sum()).all()
    assert abs(gaps @ table.x) < 1e-10 * table.y.sum()


@pytest.mark.parametrize("model", [lmfast.ols, EVERY_MODEL["poisson"]])
@pytest.mark.parametrize(
    "options", [{"l2": 30}, {"l1": 150}, {"l1": 40, "l2": 9, "standardize": True}]
)
def test_penalties_spare_the_effects(rng, table, model, options):
    table["y"], table["z"] = rng.poisson(np.exp(0.5 * table.score + 1)), 3 * table.z
    fit = model("y ~ x + z | a + b", table, **options)
    Z = np.c_[table[["x", "z"]], indicators(table, "a")[:, 1:], indicators(table, "b")[:, 1:]]
    full = model(Z, table.y, penalty_factor=np.arange(Z.shape[1]) < 2, **options)
    assert_allclose(fit.coef, full.coef[:2], atol=1e-7)
    held = model("y ~ x + z | a + b", table, bounds=(0.01, None))
    rest = model("y ~ x | a + b", table, offset=0.01 * table.z)
    assert_allclose(held.coef, [rest.coef[0], 0.01], 1e-7)


def test_several_targets_and_no_slopes(table):
    both = lmfast.ols("y + z ~ x | a + b", table, cluster=["a", "c"])
    for k, target in enumerate("yz"):
        one = lmfast.ols(f"{target} ~ x | a + b", table, cluster=["a", "c"])
        assert_allclose([both.coef[k], both.stderr[k]], [one.coef, one.stderr], 1e-8)
        assert_allclose(both.predict(table)[:, k], one.predict(table), atol=1e-8)
    bare = lmfast.ols("y ~ 1 | a", table)
    assert_allclose(bare.predict(table), table.groupby("a").y.transform("mean"))
    assert "levels of a: 40" in bare.summary()
    counts = lmfast.glm("w ~ 1 | a", table, family="gamma", cluster="b")
    assert_allclose(counts.predict(table), table.groupby("a").w.transform("mean"))


def test_every_spelling_gives_the_same_fit(table):
    expected = lmfast.ols("y ~ x + z | a + b", table, cluster=["a", "b"])
    X, codes = table[["x", "z"]], table[["a", "b"]]
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.b, "D")
    other = table.assign(a=table.a.map("firm {}".format), b=days)
    kept = table[["y", "x", "z", "a", "b"]]
    padded = pd.concat([table.assign(w=1), table.assign(w=0, a=99), table.assign(b=np.nan)])
    for fit, predicted in [
        (lmfast.ols(X, table.y, absorb=codes, cluster=codes), [table, X.assign(**codes)]),
        (lmfast.ols("y ~ x + z", table, absorb=["a", "b"], cluster=codes.to_numpy()), [table]),
        (lmfast.ols("y ~ . | a + C(b)", kept, cluster=[table.a, table.b]), [table]),
        (lmfast.ols("y ~ x + z - 1 | a + b", other, cluster=("a", "b")), [other]),
        (lmfast.ols("y ~ x + z | a + b", pl.from_pandas(other), cluster=["a", "b"]), [other]),
        (lmfast.ols("y ~ x + z | a + b", padded, cluster=["a", "b"], sample_weight="w"), [table]),
    ]:
        assert_allclose([fit.coef, fit.stderr], [expected.coef, expected.stderr], 1e-8)
        for rows in predicted:
            assert_allclose(fit.predict(rows), expected.predict(table), atol=1e-8)
    arrays = lmfast.ols(X.to_numpy(), table.y.to_numpy(), absorb=codes.to_numpy())
    assert_allclose(arrays.predict(X.to_numpy(), absorb=codes), expected.predict(table))
    row = {"x": 1.0, "z": 0.0, "a": 3, "b": 2}
    by_hand = expected.coef[0] + expected.effects["a"][3] + expected.effects["b"][2]
    assert expected.predict(row) == pytest.approx([by_hand])
    assert np.isnan(expected.predict(table.assign(a=table.a.mask(table.index == 0)))[0])


def test_a_stored_fit_is_whole(table):
    table["a"] = table.a.map("firm {}".format)
    crossed = lmfast.ols("y ~ x | a + b:c", table, cluster=["a", "b"])
    plain = lmfast.logistic(table[["x"]], table.y > 0, absorb=table[["a", "b"]], cov="HAC", lags=2)
    for fit, copy in [
        (crossed, pickle.loads(pickle.dumps(crossed))),
        (plain, lmfast.from_dict(plain.to_dict())),
    ]:
        assert (copy.summary(), copy.effects) == (fit.summary(), fit.effects)
        assert_array_equal(copy.predict(table), fit.predict(table))
    assert (0, 1) in crossed.effects["b:c"]


def test_any_thread_count_gives_the_same_bits(rng):
    table = careers(rng, 30_000, 3000)
    table["x"], table["y"] = rng.normal(size=len(table)), rng.poisson(2, len(table))
    for model in (lmfast.ols, EVERY_MODEL["poisson"]):
        one, many = (model("y ~ x | a + b + c", table, cluster="b", n_threads=n) for n in (1, 5))
        assert (one.coef, one.stderr, one.effects) == (many.coef, many.stderr, many.effects)


@pytest.mark.parametrize("model", [lmfast.ols, EVERY_MODEL["poisson"]])
@pytest.mark.parametrize(
    "treated", ["(a == 0) & (b > 3)", "(a != 0) & (b > 3)", "b + (a == 0) * (b > 3)"]
)
def test_one_treated_cluster_has_no_robust_error(rng, model, treated):
    a, b, _ = np.indices((20, 8, 2)).reshape(3, -1)
    table = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=320), "y": rng.poisson(5, 320)})
    table["treated"] = 1.0 * table.eval(treated, engine="python")
    fit = model("y ~ x + treated | a + b", table, cluster="a")
    assert np.isnan(fit.stderr).tolist() == [False, True]
    assert np.isfinite(
        model("y ~ x + I((a < 3) * (b > 3)) | a + b", table, cluster="a").stderr
    ).all()


@pytest.mark.parametrize("seed", range(70, 100))
def test_weights_over_twenty_orders_of_magnitude(seed):
    rng = np.random.default_rng(seed)
    codes, X = np.c_[rng.integers(0, 60, 300), rng.integers(0, 40, 300)], rng.normal(size=(300, 2))
    y, w = X @ [0.5, 0.3] + rng.normal(size=300), rng.lognormal(0, 10, 300)
    table = pd.DataFrame(np.c_[X, codes], columns=list("xzab"))
    full = lmfast.ols(with_indicators(table, "ab"), y, sample_weight=w, fit_intercept=False)
    assert_allclose(lmfast.ols(X, y, absorb=codes, sample_weight=w).coef, full.coef[:2], 1e-6)


def test_factors_may_be_expressions_and_lists(table):
    table["day"] = pd.Timestamp("2000-06-01") + pd.to_timedelta(365 * table.b + table.c, "D")
    table["firm.id"] = table.a
    expected = lmfast.ols("y ~ x | a + b", table, cluster=["a", "b"]).stderr
    for fit in (
        lmfast.ols("y ~ x | firm.id + day.dt.year", table, cluster=["a", table.b]),
        lmfast.ols("y ~ x", table, absorb=[list(table.a), list(table.b)], cluster=["a", "b"]),
    ):
        assert_allclose(fit.stderr, expected, 1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: lmfast.ols("y ~ x | a | b", t), "must have the form"),
        (lambda t: lmfast.ols("y ~ x + (1 | a)", t), "must have the form"),
        (lambda t: lmfast.ols("y ~ x | a * b", t), "must come factors"),
        (lambda t: lmfast.ols("y ~ x | aa", t), "lacks the columns"),
        (lambda t: lmfast.ols("y ~ x | a", t, absorb="b"), "not both"),
        (lambda t: lmfast.ols("y ~ x | a", t, cov="HC3"), "leverage"),
        (lambda t: lmfast.ols("y ~ x | score", t), "no row remains"),
        (lambda t: lmfast.ols(t.x, t.y, absorb=t.a[:5].to_numpy()), "has 5 rows"),
        (lambda t: lmfast.ols(t.x, t.y, absorb=t.a.mask(t.index == 7)), "row 7"),
        (lambda t: lmfast.ols(t.x.mask(t.index == 7), t.y, absorb=t.a), "row 7"),
        (lambda t: lmfast.ols(t.x, t.y, absorb=t.a).predict(t.x), "pass their levels as absorb"),
        (lambda t: lmfast.ols(t.x, t.y).predict(t.x, absorb=t.a), "no absorbed effects"),
        (lambda t: lmfast.ols("y ~ x | a", t).predict_interval(t), "have no errors"),
        (lambda t: lmfast.logistic("I(y > 0) ~ x | a", t, firth=True), "firth"),
        (lambda t: lmfast.path("y ~ x | a", t), "only ols, logistic and glm"),
        (lambda t: lmfast.multinomial("c ~ x | a", t), "only ols, logistic and glm"),
    ],
)
def test_refusals(table, call, message):
    with pytest.raises(ValueError, match=message):
        call(table)
