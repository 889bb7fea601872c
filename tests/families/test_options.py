"""An option means the same in a single fit, a path, a group and a chunk."""

import pickle

import lmfast
import numpy as np
import pandas as pd
import pytest
from chunking import Counted, assert_same
from numpy.testing import assert_allclose
from oracles import regression


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"l2": 2}, {"l1": 9}], ids=str)
@pytest.mark.parametrize("targets", [(), (2,)])
def test_an_offset_is_taken_from_y(rng, options, targets):
    X, y, offset = rng.normal(size=(1000, 3)), rng.normal(size=(1000, *targets)), rng.random(1000)
    rest = (y.T - offset).T
    fit, right = lmfast.ols(X, y, offset=offset, **options), lmfast.ols(X, rest, **options)
    assert_same(fit, right, 1)
    chunks = Counted(X, y, offset=offset)
    assert_same(lmfast.ols(chunks, **options), right, 1)
    assert options or chunks.passes <= 2
    assert_allclose(fit.predict(X, offset=offset), (right.predict(X).T + offset).T)
    assert_allclose(fit.residuals(X, y, offset=offset), right.residuals(X, rest), atol=1e-12)
    if not options:
        bounds = fit.predict_interval(X, "prediction", offset=offset)
        assert_allclose(bounds, (right.predict_interval(X, "prediction").T + offset).T)
        for got, wanted in zip(
            fit.influence(X, y, offset=offset), right.influence(X, rest), strict=True
        ):
            assert_allclose(got, wanted, atol=1e-10)
    for stored in (pickle.loads(pickle.dumps(fit)), lmfast.from_dict(fit.to_dict())):
        with pytest.raises(ValueError, match="fitted with an offset"):
            stored.predict(X)


def test_a_formula_finds_its_offset_in_new_rows(rng):
    frame = pd.DataFrame(rng.normal(size=(50, 3)), columns=["x", "y", "base"])
    frame.loc[3, "base"] = np.nan
    right = lmfast.ols("I(y - base) ~ x", frame)
    fit = lmfast.ols("y ~ x", frame, offset="base")
    faint = lmfast.path("y ~ x", frame, offset="base", penalties=[1e-9]).fits[0]
    for found in (fit, faint):
        assert_allclose(found.predict(frame), right.predict(frame) + frame.base, atol=1e-9)
        assert_allclose(found.residuals(frame), right.residuals(frame), atol=1e-9)


def by_row(rng, model, names, y):
    """The named arguments, and a y that goes with them."""
    rows = len(y)
    given = {
        "offset": rng.normal(0, 0.5, rows),
        "trials": rng.integers(0, 5, rows),
        "sample_weight": rng.uniform(0.5, 2, rows),
        "cluster": rng.integers(0, 10**6, 25)[np.arange(rows) % 25],
    }
    given = {name: given[name] for name in names if model == "logistic" or name != "trials"}
    return given, rng.binomial(given["trials"], 0.3 + 0.4 * y) if "trials" in given else y


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize("l1_ratio", [0, 0.6])
@pytest.mark.parametrize("names", [["offset"], ["trials"], ["offset", "trials", "sample_weight"]])
@pytest.mark.parametrize("in_chunks", [False, True])
def test_paths(rng, model, l1_ratio, names, in_chunks):
    X, y = regression(model, rng, 1000, 4)
    given, y = by_row(rng, model, names, y)
    folds, single = np.arange(1000) % 3, getattr(lmfast, model)
    data = [Counted(X, y, cv=folds, **given)] if in_chunks else [X, y]
    options = {"model": model, "l1_ratio": l1_ratio, "penalties": 4, "standardize": True}
    path = lmfast.path(*data, **options, **{} if in_chunks else given | {"cv": folds})
    seen, left = ({k: v[rows] for k, v in given.items()} for rows in (folds > 0, folds == 0))
    for fit, loss in zip(path.fits, path.split_losses[:, 0], strict=True):
        penalty = {"l1": fit.l1, "l2": fit.l2, "standardize": True}
        assert_same(fit, single(X, y, **given, **penalty), 10 * np.r_[1e6, 1 / X.std(axis=0)])
        part = single(X[folds > 0], y[folds > 0], **seen, **penalty)
        rows, outcome, trials = X[folds == 0], y[folds == 0], left.get("trials", np.ones(334))
        if model == "ols":
            losses = part.residuals(rows, outcome, offset=left.get("offset")) ** 2
        else:
            logs = part.predict_log_proba(rows, offset=left.get("offset"))
            losses = -outcome * logs[:, 1] - (trials - outcome) * logs[:, 0]
        w = left.get("sample_weight", np.ones(334))
        assert loss == pytest.approx(w @ losses / (w @ trials))


@pytest.mark.parametrize("model", ["ols", "logistic"])
@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["offset"], {}),
        (["offset"], {"cov": None}),
        (["trials", "sample_weight"], {}),
        (["cluster", "offset"], {}),
        (["trials"], {"l1": 3, "standardize": True}),
        ([], {"l2": 5, "standardize": True, "penalty_factor": [0, 1, 2]}),
        (["sample_weight"], {"l1": 1, "l2": 1, "penalty_factor": {1: 0}}),
    ],
    ids=str,
)
def test_groups(rng, model, names, options):
    X, y = regression(model, rng, 1500, 3)
    given, y = by_row(rng, model, names, y)
    groups = rng.integers(0, 9, 1500)
    fits = getattr(lmfast, f"{model}_by")(X, y, groups, **given, **options)
    assert set(fits.status) == {"ok"}
    for group, rows in enumerate(groups == np.arange(9)[:, None]):
        own = {name: values[rows] for name, values in given.items()}
        alone = getattr(lmfast, model)(X[rows], y[rows], **own, **options)
        assert_allclose(fits.params[group], alone.params, rtol=1e-7)
        assert_allclose(fits.stderr[group], getattr(alone, "stderr", np.nan), rtol=1e-7)
        assert fits.n_obs[group] == alone.n_obs


def test_a_group_that_is_one_cluster_keeps_its_estimates(rng):
    X, y, groups = rng.normal(size=(40, 2)), rng.normal(size=40), np.arange(40) // 20
    fits = lmfast.ols_by(X, y, groups, cluster=np.maximum(np.arange(40) // 4, 4))
    assert fits.status.tolist() == ["saturated", "ok"]
    assert_allclose(fits.params, lmfast.ols_by(X, y, groups).params)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: lmfast.path(X, y, trials=3), "only a binomial model takes trials"),
        (lambda X, y: lmfast.path(X, y, model="multinomial", offset=1), "takes no offset"),
        (lambda X, y: lmfast.ols(X, y, offset=[0, np.inf, 0, 0]), "offset has inf at row 1"),
        (lambda X, y: lmfast.ols_by(X, y, y, offset=[0, 0, np.inf, 0]), "offset has inf at row 2"),
        (
            lambda X, y: lmfast.logistic_by(X, y, y, offset=[0, 0, 0, np.inf]),
            "offset has inf at row 3",
        ),
        (lambda X, y: lmfast.ols_by(X, y, y, l1=1, cluster=y), "a penalty biases"),
        (lambda X, y: lmfast.logistic_by(X, y, y, l1=1, firth=True), "cannot be combined"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call([1, 2, 4, 3], [0, 1, 0, 1])


def test_random_folds_leave_out_rows_without_trials(rng):
    X, trials = rng.normal(size=(40, 2)), np.repeat([4, 0], [10, 30])
    for seed in range(20):
        options = {"model": "logistic", "cv": 5, "seed": seed, "penalties": 3, "l1_ratio": 0}
        assert np.isfinite(lmfast.path(X, trials // 2, trials=trials, **options).cv_loss).all()
