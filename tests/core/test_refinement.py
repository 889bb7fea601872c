"""The quicker routes of least squares keep the promise of nine digits."""

import lmfast
import numpy as np
import pytest
import spine
from numpy.testing import assert_allclose
from oracles import exact_ols, messy, with_ones


def assert_within_promise(params, right, errors):
    assert (abs(params - right) <= 1e-9 * np.maximum(abs(right), errors)).all()


@pytest.mark.parametrize("noise", [1, 1e-4, 1e-10])
@pytest.mark.parametrize("gap", [1, 0.02])
@pytest.mark.parametrize("l2", [0, 50])
def test_a_gram_matrix_in_float32_is_refined_to_full_accuracy(rng, noise, gap, l2):
    X, _ = messy(rng, 3000, 8)
    X[:, 0] = 1.7e9 + 60 * np.arange(3000)
    X[:, 1] = X[:, 2] + gap * X[:, 2].std() * rng.standard_normal(3000)
    y = (X - X.mean(axis=0)) @ (1 / X.std(axis=0)) + noise * rng.standard_normal(3000)
    w = rng.uniform(0.5, 2, 3000)
    fit = spine.fit("gaussian", X, y, method="mixed_precision", l2=l2, sample_weight=w)
    plain = lmfast.ols(X, y, l2=l2, sample_weight=w, cov="classical")
    assert_within_promise(fit["params"], exact_ols(X, y, w, l2), plain.stderr)
    assert fit["sse"] == pytest.approx(plain.sse, rel=1e-9, abs=0)
    assert fit["r2"] == pytest.approx(plain.r2, rel=1e-12)


@pytest.mark.parametrize("trouble", ["none", "dependent", "nearly dependent", "tiny", "huge"])
@pytest.mark.parametrize("rows", [900, 9000])
def test_many_columns_get_the_same_fit_with_or_without_errors(rng, trouble, rows):
    X, y = rng.standard_normal((rows, 170)), rng.standard_normal(rows)
    if "dependent" in trouble:
        X[:, 5] = X[:, 0] - X[:, 1] + 1e-4 * (trouble != "dependent") * rng.standard_normal(rows)
    elif trouble != "none":
        X[:, 5] = (np.arange(rows) % 300 == 7) * (1e-25 if trouble == "tiny" else 1e25)
    fit, right = lmfast.ols(X, y, cov=None), lmfast.ols(X, y)
    assert (fit.rank, fit.aliased) == (right.rank, right.aliased)
    assert_within_promise(fit.params, right.params, 2 * np.nan_to_num(right.stderr, nan=0.01))


@pytest.mark.parametrize("kind", ["close pair", "powers", "timestamps"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"l2": 1e-6}], ids=str)
def test_ill_conditioned_columns_are_whitened_in_one_pass(rng, kind, options):
    x, noise, w = rng.uniform(0, 10, 6000), rng.standard_normal(6000), rng.uniform(0.5, 2, 6000)
    X = {
        "close pair": np.c_[x, np.cos(x), x + 1e-4 * rng.standard_normal(6000)],
        "powers": x[:, None] ** np.arange(1, 7),
        "timestamps": 1.7e9 + 1e6 * np.c_[x, x + 1e-4 * rng.standard_normal(6000), noise**2],
    }[kind]
    y, intercept = np.sin(x) + 0.1 * noise, options.get("fit_intercept", True)
    fit = lmfast.ols(X, y, sample_weight=w, cov="classical", **options)
    right = exact_ols(X, y, w, options.get("l2", 0), intercept)
    assert_within_promise(fit.params, right, fit.stderr)
    if options:
        return
    assert fit.n_refinements == 1
    inverse = np.linalg.inv(np.linalg.qr(np.sqrt(w)[:, None] * with_ones(X - X[0]), mode="r"))
    assert_allclose(fit.stderr[1:], fit.sigma * np.linalg.norm(inverse, axis=1)[1:], rtol=1e-9)
    assert fit.sse == pytest.approx(w @ fit.residuals(X, y) ** 2, rel=1e-9)
