"""Generalised linear models: their estimates, errors, penalties and refusals."""

import json
import pickle

import lmfast
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from glms import ESTIMATED_THETA, EVERY_MODEL, MODELS
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import messy, numpy_sandwich, separated, with_ones
from scipy import optimize, stats

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
every_model = pytest.mark.parametrize("model", EVERY_MODEL.values(), ids=EVERY_MODEL)
COUNTS = {
    name: EVERY_MODEL[name]
    for name in ("poisson", "negative binomial", "estimated theta", "tweedie")
}
seeds = st.integers(0, 2**32)


def draw(rng, model, rows=1200):
    X = rng.standard_normal((rows, 3))
    return X, model.sample(rng, X @ [0.5, -0.3, 0] - 0.2)


@each_model
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_estimates_and_errors(rng, model, cov):
    X, y = draw(rng, model)
    w, offset = rng.integers(1, 4, len(y)), rng.uniform(0, 0.2, len(y))
    cluster = np.arange(len(y)) % 40 if cov == "cluster" else None
    cov = "HC0" if cov == "cluster" else cov
    fit = model(X, y, offset=offset, sample_weight=w, cov=cov, cluster=cluster)
    assert model.scoring_step(fit, X, y, w, offset) < 1e-7
    slope, curvature = model.row_terms(y, fit.decision_function(X, offset=offset))
    estimated = fit.family in ("gamma", "tweedie")
    right = numpy_sandwich(
        with_ones(X), (w * slope)[:, None], (w * curvature)[:, None, None], cov, cluster, estimated
    )
    assert_allclose(fit.stderr, np.sqrt(right.diagonal()), rtol=1e-7)
    assert fit.dispersion == pytest.approx(w @ (slope**2 / curvature) / 1196 if estimated else 1)
    law = stats.t(1196 if cluster is None else 39) if estimated else stats.norm
    assert_allclose(fit.pvalues, 2 * law.sf(abs(fit.tvalues)))


@each_model
def test_deviances(rng, model):
    (X, y), w, offset = draw(rng, model, 60), rng.uniform(1, 4, 60), rng.uniform(0, 0.2, 60)
    fit = model(X, y, sample_weight=w, offset=offset)
    means = fit.predict(X, offset=offset)
    losses = [float(model.loss(mp.mpf(a), mp.mpf(b))) for a, b in zip(y, means, strict=True)]
    assert fit.deviance == pytest.approx(2 * w @ losses, rel=1e-10)
    null = model(X[:, :0], y, sample_weight=w, offset=offset)
    assert fit.null_deviance == pytest.approx(null.deviance, rel=1e-12)
    assert model(X, y).null_deviance == pytest.approx(model(X[:, :0], y).deviance, rel=1e-12)


@each_model
@pytest.mark.parametrize("rows", [200, 60_000])
def test_timestamps_mixed_units_and_dependent_columns(rng, model, rows):
    X, scores = messy(rng, rows, 5)
    X[:, 0] += 1.7e9
    y, spread = model.sample(rng, (scores - scores.mean()) / 4), X.std(axis=0)
    fit, plain = model(X, y), model((X - X.mean(axis=0)) / spread, y)
    assert_allclose(fit.coef * spread, plain.coef, atol=1e-7)
    assert_allclose(fit.stderr[1:] * spread, plain.stderr[1:], rtol=1e-6)
    twice = model(np.c_[X, 2 * X[:, 1]], y)
    assert (twice.rank, twice.aliased) == (6, [1, 5])
    assert_allclose(twice.coef[[1, 5]], fit.coef[1] * np.array([0.2, 0.4]), rtol=1e-5)


@pytest.mark.parametrize("model", COUNTS.values(), ids=COUNTS)
@pytest.mark.parametrize("rows", [300, 40_000])
def test_exposures_over_many_orders_and_huge_counts(rng, model, rows):
    X, exposure = rng.standard_normal((rows, 3)), 10 ** rng.uniform(-4, 9, rows)
    X[:, 2] = exposure < 1e2  # It rests on rows that carry next to none of the weight.
    y = model.draw(rng, exposure * np.exp(X @ [0.3, -0.2, 0.5]))
    fit = model(X, y, exposure=exposure)
    if model is ESTIMATED_THETA:
        model = model._replace(variance=lambda m: m + m**2 / fit.theta)
    same = model(X, y, offset=np.log(exposure))
    assert model.scoring_step(same, X, y, offset=np.log(exposure)) < 1e-6
    assert_allclose(fit.params, same.params, atol=1e-9)
    assert_allclose(fit.predict(X, exposure=exposure), exposure * fit.predict(X, exposure=1))


@pytest.mark.parametrize("name", ["poisson", "gamma", "inverse gamma", "tweedie", "tweedie 3"])
@pytest.mark.parametrize("unit", [1e-30, 1e-6, 1e9, 1e30])
@pytest.mark.parametrize("rows", [100, 30_000])
def test_units_of_y(rng, name, unit, rows):
    model = MODELS[name]
    X, y = draw(rng, model, rows)
    fit, right = (model(X, v, dispersion="pearson", cov="HC1") for v in (y * unit, y))
    assert_allclose(fit.predict(X), unit * right.predict(X), rtol=2e-7)
    assert_allclose(fit.tvalues[1:], right.tvalues[1:], atol=1e-5)


@every_model
@pytest.mark.parametrize(
    "start", [[1e3, 0, 0, 0], [-1e3, 0, 0, 0], [0, 1e6, -1e6, 1], [0.1, 3, 0, 0]]
)
@pytest.mark.parametrize("l1", [0.0, 1.0])
def test_poor_starts(rng, model, start, l1):
    X, y = draw(rng, model, 200)
    assert_allclose(model(X, y, start=start, l1=l1).params, model(X, y, l1=l1).params, atol=1e-7)


@every_model
@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_solvers_agree(rng, model, solver):
    X, y = draw(rng, model)
    assert_allclose(model(X, y, solver=solver).params, model(X, y).params, atol=1e-7)


@each_model
@pytest.mark.parametrize("l1", [0.0, 1e-9])
def test_one_level_for_each_group_without_an_intercept(rng, model, l1):
    groups, (_, y) = np.arange(300) % 3, draw(rng, model, 300)
    fit = model(np.eye(3)[groups], y, fit_intercept=False, l1=l1)
    assert_allclose(fit.predict(np.eye(3)), np.bincount(groups, y) / 100, rtol=1e-7)


@pytest.mark.parametrize("name", ["poisson", "negative binomial", "tweedie", "probit", "cloglog"])
@pytest.mark.parametrize("far", [1e6, 1e12])
def test_a_far_row_that_is_predicted_perfectly_changes_nothing(rng, name, far):
    model = MODELS[name]
    X, y = draw(rng, model, 300)
    fit = model(np.r_[X, [[-far, 0, 0]]], np.r_[y, 0])
    assert_allclose(fit.params, model(X, y).params, atol=1e-7)


@every_model
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_paths_are_optimal_and_validate(rng, model, l1_ratio):
    (X, y), folds = draw(rng, model), np.arange(1200) % 3
    found = model.path(X, y, l1_ratio=l1_ratio, penalties=5, cv=folds)
    assert abs(found.coefs[0]).max() < (1e-9 if l1_ratio else 0.01) < abs(found.coefs[-1, 0])
    for fit, losses in zip(found.fits, found.split_losses, strict=True):
        penalty, seen = {"l1": fit.l1, "l2": fit.l2}, folds > 0
        assert_allclose(fit.params, model(X, y, **penalty).params, atol=1e-7)
        part = model(X[seen], y[seen], **penalty)
        means = part.predict(X[~seen])
        if model is ESTIMATED_THETA:
            chance = part.theta / (part.theta + means)
            assert losses[0] == pytest.approx(
                -stats.nbinom.logpmf(y[~seen], part.theta, chance).mean()
            )
            continue
        own = [
            float(model.loss(mp.mpf(a), mp.mpf(b))) for a, b in zip(y[~seen], means, strict=True)
        ]
        assert losses[0] == pytest.approx(np.mean(own))
        slope = X.T @ model.row_terms(y, fit.decision_function(X))[0] + fit.l2 * fit.coef
        breach = np.where(fit.coef, abs(slope + fit.l1 * np.sign(fit.coef)), abs(slope) - fit.l1)
        assert breach.max() < 1e-7 * len(y)


def test_theta_maximises_the_likelihood(rng):
    (X, y), w = draw(rng, ESTIMATED_THETA), rng.integers(0, 4, 1200)
    fit = ESTIMATED_THETA(X, y, sample_weight=w)

    def profile(log_theta):
        return -ESTIMATED_THETA(X, y, sample_weight=w, theta=np.exp(log_theta)).loglik

    assert np.log(fit.theta) == pytest.approx(optimize.brent(profile, brack=(0, 1)), abs=1e-5)
    means = fit.predict(X)

    def loglik(t):
        return w @ stats.nbinom.logpmf(y, t, t / (t + means))

    assert fit.loglik == pytest.approx(loglik(fit.theta), rel=1e-12)
    bend = (loglik(fit.theta + 1e-3) + loglik(fit.theta - 1e-3) - 2 * loglik(fit.theta)) / 1e-6
    assert fit.theta_stderr == pytest.approx((-bend) ** -0.5, rel=1e-4)
    assert fit.aic == pytest.approx(10 - 2 * fit.loglik)


@given(
    seeds,
    st.sampled_from([8, 25, 200]),
    st.sampled_from([0.2, 3, 50, 1e9]),
    st.sampled_from([1, 4, 18]),
)
def test_no_theta_on_a_grid_is_more_likely(seed, rows, theta, level):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(rows)
    y = rng.poisson(rng.gamma(theta, np.exp(level + 0.5 * x) / theta))
    y[:3] += 1
    fit = ESTIMATED_THETA(x, y)
    others = [ESTIMATED_THETA(x, y, theta=t).loglik for t in (*np.logspace(-2, 12, 29), np.inf)]
    assert fit.loglik >= max(others) - 1e-7


def test_no_overdispersion_gives_the_poisson_limit(rng):
    X = rng.standard_normal((500, 2))
    y = rng.binomial(6, 0.3 + 0.1 * np.tanh(X[:, 0]))
    fit, poisson = ESTIMATED_THETA(X, y), lmfast.glm(X, y, family="poisson")
    assert fit.theta == np.inf
    assert_allclose(
        [*fit.params, *fit.stderr, fit.loglik],
        [*poisson.params, *poisson.stderr, poisson.loglik],
        atol=1e-8,
    )
    assert "no more dispersed than Poisson" in str(fit.summary())


def test_the_higher_of_two_peaks():
    x, y = [-1.43, -0.94, 0.39, -0.52, 0.53, 0.81], [0, 2932, 1951, 1452, 278, 12732]
    exposure = [67.3, 8012.2, 1336.2, 2372.2, 166.1, 5841]
    others = [
        ESTIMATED_THETA(x, y, exposure=exposure, theta=t).loglik for t in np.logspace(-1, 6, 50)
    ]
    assert ESTIMATED_THETA(x, y, exposure=exposure).loglik >= max(others)


@given(seeds, st.sampled_from([6, 30]))
def test_small_and_large_counts_that_favour_different_thetas(seed, rows):
    rng = np.random.default_rng(seed)
    x, exposure = rng.standard_normal(rows), 10 ** rng.uniform(0, 4, rows)
    theta = np.where(exposure < 100, 0.5, 2000)
    y = rng.poisson(rng.gamma(theta, exposure * np.exp(x) / theta)) + (np.arange(rows) < 2)
    others = [
        ESTIMATED_THETA(x, y, exposure=exposure, theta=t).loglik for t in np.logspace(-1, 7, 40)
    ]
    assert ESTIMATED_THETA(x, y, exposure=exposure).loglik >= max(others) - 1e-7


def test_a_theta_that_was_not_reached_is_nan(rng):
    with pytest.warns(lmfast.ConvergenceWarning):
        assert np.isnan(ESTIMATED_THETA(*draw(rng, ESTIMATED_THETA), max_iter=1).theta)


@given(seeds, st.sampled_from([0.1, 0.2, 0.4]), st.sampled_from([0.0, 1e-9]))
def test_tiny_amounts_under_a_high_power_are_fitted_or_refused(seed, shape, l1):
    rng, model = np.random.default_rng(seed), MODELS["tweedie 3"]
    X = rng.standard_normal((300, 3))
    y = rng.gamma(shape, np.exp(X @ [0.5, -0.3, 0.2]))
    try:
        step = model.scoring_step(model(X, y, l1=l1), X, y)
    except ValueError as error:
        step = 0 if "hides that of all other rows" in str(error) and y.min() < 1e-10 else np.inf
    assert step < 1e-5


def test_the_inverse_link_finds_a_start_with_positive_scores(rng):
    model, X = MODELS["inverse gamma"], rng.standard_normal((200, 3))
    y = rng.gamma(2, np.exp(X @ [0.5, -0.3, 0]))
    shifted, held = model(X, y, offset=X[:, 0]), model(X, y, bounds=({1: 0.9}, None))
    assert_allclose(shifted.params + np.array([0, 1, 0, 0]), model(X, y).params, atol=1e-7)
    assert_allclose(
        held.params[[0, 1, 3]], model(X[:, ::2], y, offset=0.9 * X[:, 1]).params, atol=1e-7
    )
    with pytest.raises(ValueError, match="list the penalties"):
        model.path(abs(X), y, fit_intercept=False)
    found = model.path(np.r_[X, [[9, 0, 0]]], np.r_[y, 1], cv=5, penalties=20)
    assert np.isinf(found.cv_loss[-1])
    assert np.isfinite(found.cv_loss[found.penalties == found.best_penalty]).all()


def test_one_huge_count_does_not_hide_overdispersion(rng):
    y = np.r_[ESTIMATED_THETA.draw(rng, np.full(300, 5.0)), 1e8]
    assert 1 < ESTIMATED_THETA(np.arange(301) == 300, y).theta < 2.2


@pytest.mark.parametrize("model", COUNTS.values(), ids=COUNTS)
def test_a_column_that_is_positive_only_at_zeros(model):
    frame = pd.DataFrame(
        {"x": [1, 1, 0, 0, 0, 0], "z": [3, 1, 4, 1, 5, 9], "y": [0, 0, 0, 1, 2, 3]}
    )
    with pytest.raises(
        lmfast.SeparationError, match="y is 0 are separated by column 'x':"
    ) as caught:
        model("y ~ x + z", frame)
    assert (caught.value.columns, caught.value.classes) == (["x"], [])
    assert not model("y ~ x + z", frame, on_separation="stop").converged
    assert model("y ~ x + z", frame, l2=1).converged
    with pytest.raises(lmfast.SeparationError, match="'x'"):
        model("y ~ x + z", frame, l1=1, penalty_factor={"x": 0})
    with pytest.raises(lmfast.SeparationError, match="'x'"):
        model.path("y ~ x + z", frame, penalty_factor={"x": 0})


@pytest.mark.parametrize(
    "name", ["poisson", "estimated theta", "tweedie", "logit", "probit", "cloglog"]
)
@example(907, 1)
@example(1199, 1)
@given(seeds, st.sampled_from([1, 1e6]))
def test_separation_agrees_with_a_linear_programme(name, seed, size):
    rng, model = np.random.default_rng(seed), EVERY_MODEL[name]
    X = rng.integers(-1, 2, (rng.integers(6, 16), 3)).astype(float)
    y, Z = np.r_[0, 1, rng.random(len(X) - 2) < 0.3], with_ones(X)
    if model.link == "log":
        sides, y = np.r_[-Z, Z[y > 0]], y * rng.integers(1, 5, len(y)) * size
    else:
        sides = Z * (2 * y - 1)[:, None]
    if separated(sides):
        with pytest.raises(lmfast.SeparationError):
            model(X, y)
    else:
        assert model(X, y).converged


@pytest.mark.parametrize("name", ["poisson", "tweedie", "probit"])
@pytest.mark.parametrize("size", [1, 1e9])
def test_one_separated_row_among_many(rng, name, size):
    model = MODELS[name]
    X, y = draw(rng, model, 50_000)
    y[77] = 0
    hidden = X[:, 0] + (np.arange(len(y)) == 77)
    with pytest.raises(lmfast.SeparationError) as caught:
        model(np.c_[X, hidden], y * (size if model.link == "log" else 1))
    assert caught.value.columns == [0, 3]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_trials_shares_and_labels_agree(rng, link):
    model, x, trials = MODELS[link], rng.standard_normal(40), rng.integers(1, 9, 40)
    y = rng.binomial(trials, model.mean(0.5 * x))
    grouped, shares = model(x, y, trials=trials), model(x, y / trials, sample_weight=trials)
    labels = np.concatenate(
        [["yes"] * k + ["no"] * (n - k) for k, n in zip(y, trials, strict=True)]
    )
    single = model(x.repeat(trials), labels)
    assert single.classes.tolist() == ["no", "yes"]
    for other in (shares, single):
        assert_allclose([other.params, other.stderr], [grouped.params, grouped.stderr], atol=1e-8)
    assert grouped.loglik == pytest.approx(stats.binom.logpmf(y, trials, grouped.predict(x)).sum())
    assert_allclose([shares.loglik, shares.deviance], [grouped.loglik, grouped.deviance])


def test_quasi_families_scale_the_errors_and_have_no_likelihood(rng):
    X, y = draw(rng, ESTIMATED_THETA)
    plain, quasi, fixed = (
        lmfast.glm(X, y, family="poisson", dispersion=d) for d in (None, "pearson", 4)
    )
    assert_allclose(quasi.stderr, plain.stderr * np.sqrt(quasi.dispersion))
    assert_allclose(fixed.stderr, 2 * plain.stderr)
    assert_allclose(lmfast.glm(X, y, family="tweedie", power=1).stderr, quasi.stderr)
    assert np.isnan(quasi.loglik)
    with pytest.raises(lmfast.InferenceError, match="no likelihood"):
        _ = quasi.aic
    assert "AIC" not in str(quasi.summary())
    assert lmfast.glm(
        X, y, family="poisson", dispersion="pearson", cov=None
    ).dispersion == pytest.approx(quasi.dispersion)


def test_no_freedom_for_the_dispersion():
    fit = lmfast.glm([0, 1], [2, 6], family="gamma")
    assert_allclose(fit.predict([0, 1]), [2, 6])
    for name in ("dispersion", "stderr"):
        with pytest.raises(lmfast.InferenceError, match="no residual degrees"):
            getattr(fit, name)


@each_model
def test_intervals_of_the_mean(rng, model):
    X, y = draw(rng, model)
    fit, Z = model(X, y), with_ones(X[:5])
    quantile = (fit.conf_int(0.9)[0, 1] - fit.intercept) / fit.stderr[0]
    reach = quantile * np.sqrt(np.einsum("ij,jk,ik->i", Z, fit.covariance, Z))
    right = np.sort(model.mean((Z @ fit.params)[:, None] + np.outer(reach, [-1, 1])))
    assert_allclose(fit.predict_interval(X[:5], 0.9), right)


def test_the_inverse_link_has_no_mean_beyond_its_pole(rng):
    fit = MODELS["inverse gamma"]([0, 0, 1, 1], [1, 2, 3, 4])
    assert np.isnan(fit.predict([100])).all()
    assert fit.predict_interval([1.5])[0, 1] == np.inf


def test_exposure_by_name_and_at_prediction(rng):
    frame = pd.DataFrame(
        {"x": rng.random(50), "years": rng.uniform(1, 5, 50), "y": rng.poisson(3, 50)}
    )
    frame.loc[3, "years"] = np.nan
    fit = lmfast.glm("y ~ x", frame, family="poisson", exposure="years")
    assert fit.n_dropped == 1
    assert_allclose(fit.predict(frame), frame.years * fit.predict(frame, exposure=1))
    assert_allclose(fit.rate_ratios()[:, 0], np.exp(fit.params))
    assert fit.predict({"x": 0.5, "years": 2}) == pytest.approx(
        2 * fit.predict({"x": 0.5}, exposure=1)
    )
    kept = frame.dropna()
    both = lmfast.glm(kept.x, kept.y, family="poisson", exposure=kept.years, offset=1)
    assert_allclose(both.params, fit.params - [1, 0], atol=1e-9)
    with pytest.raises(ValueError, match="fitted with exposure"):
        both.predict([0.5], offset=1)
    with pytest.raises(ValueError, match="fitted with an offset"):
        both.predict([0.5], exposure=1)
    frame.loc[7, "years"] = 0
    with pytest.raises(ValueError, match="exposure has 0 at row 7"):
        lmfast.glm("y ~ x", frame, family="poisson", exposure="years")
    weighted = lmfast.glm(
        "y ~ x", frame, family="poisson", exposure="years", sample_weight=frame.years > 0
    )
    assert weighted.n_obs == 48


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"family": "poisson"}, [0, 4, -1], "y has -1 at row 2"),
        ({"family": "poisson"}, [0, np.inf, 1], "y has inf at row 1"),
        ({"family": "poisson"}, [0, 0, 0], "y is 0 in every row"),
        ({"family": "negative_binomial"}, [0, 0, 0], "y is 0 in every row"),
        ({"family": "negative_binomial"}, [1, np.nan, 0], "row 1"),
        ({"family": "gamma"}, [1, 0, 2], "y has 0 at row 1"),
        ({"family": "tweedie", "power": 2.5}, [1, 0, 2], "y has 0 at row 1"),
        ({"family": "binomial", "link": "probit"}, [1, 2, 1], "y has 2 at row 1"),
        ({"family": "binomial", "link": "probit"}, [1, 1, 1], "only one class"),
        ({"family": "binomial"}, list("abc"), "3 different labels"),
        ({"family": "tweedie"}, [1, 2, 3], "needs a power"),
        ({"family": "tweedie", "power": 0.5}, [1, 2, 3], "at least 1"),
        ({"family": "poisson", "theta": 2}, [1, 2, 3], "theta applies only"),
        ({"family": "poisson", "link": "logit"}, [1, 2, 3], "must be one of 'log'"),
        ({"family": "poisson", "trials": 3}, [1, 2, 3], "trials applies only"),
        ({"family": "poisson", "solver": "gd"}, [1, 2, 3], "only the logit link"),
        ({"family": "quasipoisson"}, [1, 2, 3], "dispersion='pearson'"),
        ({"family": "gamma", "link": "inverse", "exposure": 2}, [1, 2, 3], "exposure needs"),
    ],
)
def test_refusals(options, y, message):
    with pytest.raises(ValueError, match=message):
        lmfast.glm([1, 2, 4], y, **options)


@every_model
def test_storage(rng, model):
    X, y = draw(rng, model, 200)
    fit = model(X, y)
    stored = json.loads(json.dumps(fit.to_dict()))
    for copy in (pickle.loads(pickle.dumps(fit)), lmfast.from_dict(stored)):
        assert_array_equal(copy.predict_interval(X), fit.predict_interval(X))
        assert str(copy.summary()) == str(fit.summary())
    found = model.path(X, y, penalties=3)
    assert_array_equal(
        lmfast.from_dict(found.to_dict()).fits[2].predict(X), found.fits[2].predict(X)
    )
