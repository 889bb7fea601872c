"""Many targets share the work on X, and each gets the fit that it would have alone."""

import pickle

import lmfast
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import exact_ols, messy


def targets(rng, rows, cols, count):
    X, _ = messy(rng, rows, cols)
    signal = X / X.std(axis=0) @ rng.standard_normal((cols, count))
    noisy = signal + rng.standard_normal(signal.shape) + rng.normal(0, 100, count)
    return X, noisy * 10 ** rng.uniform(-5, 5, count)


def assert_each_as_alone(fit, alone, names=("params", "sse", "r2")):
    for t in (0, 1, len(fit.params) // 2, -1):
        own = alone(t)
        for name in names:
            assert_allclose(getattr(fit, name)[t], getattr(own, name), 1e-8, err_msg=name)


@pytest.mark.parametrize("count", [16, 17, 250, 2100])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"l2": 30}, {"l1": 0.1}, {"cov": "HC1"}], ids=str
)
def test_each_target_gets_its_own_fit(rng, count, layout, options):
    X, Y = targets(rng, 300, 5, count)
    options = options | {"sample_weight": rng.integers(0, 4, 300) if count % 2 else None}
    errors = () if {"l1", "l2"} & set(options) else ("stderr", "f_statistic")
    assert_each_as_alone(
        lmfast.ols(X, layout(Y), **options),
        lambda t: lmfast.ols(X, Y[:, t], **options),
        ("params", "sse", "r2", *errors),
    )


@pytest.mark.parametrize("kind", ["sparse", "dependent", "wide", "wide and sparse"])
def test_other_kinds_of_x(rng, kind):
    rows, cols = (40, 300) if "wide" in kind else (400, 30)
    X = rng.standard_normal((rows, cols)) * (rng.random((rows, cols)) < 0.2)
    X[:, 0] = X[:, 1] + X[:, 2] if kind == "dependent" else X[:, 0]
    Y = rng.standard_normal((rows, 40))
    fit = lmfast.ols(sp.csr_array(X) if "sparse" in kind else X, Y)
    assert_allclose(fit.params, [lmfast.ols(X, y).params for y in Y.T], atol=1e-9)


def test_only_the_target_that_needs_it_is_refined(rng):
    X, Y = targets(rng, 2000, 4, 30)
    assert lmfast.ols(X, Y).n_refinements == 0
    Y[:, 7] = X @ (1 / X.std(axis=0)) + 1e-9 * rng.standard_normal(2000)
    fit = lmfast.ols(X, Y)
    assert_allclose(fit.params[7], exact_ols(X, Y[:, 7]), rtol=1e-13)
    assert fit.sse[7] == pytest.approx(lmfast.ols(X, Y[:, 7]).sse, rel=1e-9, abs=0)


@pytest.mark.parametrize("options", [{}, {"l2": 5}, {"l1": 0.1}], ids=str)
@pytest.mark.parametrize("rows", [3, 7, 100])
def test_rows_that_come_in_pieces(rng, options, rows):
    X, Y = targets(rng, 210, 5, 40)
    pieces = [(X[k : k + rows], Y[k : k + rows]) for k in range(0, 210, rows)]
    accumulator = lmfast.OLSAccumulator()
    for piece in pieces:
        accumulator = pickle.loads(pickle.dumps(accumulator.update(*piece)))
    for fit in (accumulator.fit(**options), lmfast.ols(lmfast.Chunks(lambda: pieces), **options)):
        assert_each_as_alone(fit, lambda t: lmfast.ols(X, Y[:, t], **options))


def test_nothing_has_an_entry_for_each_pair_of_targets(rng):
    X, Y = rng.standard_normal((40, 3)), rng.standard_normal((40, 200_000))
    chunks = lmfast.Chunks(lambda: [(X[:20], Y[:20]), (X[20:], Y[20:])])
    for fit in (lmfast.ols(X, Y), lmfast.ols(chunks), lmfast.OLSAccumulator().update(X, Y).fit()):
        assert_each_as_alone(fit, lambda t: lmfast.ols(X, Y[:, t]))


def test_a_missing_target_is_named(rng):
    X, Y = targets(rng, 50, 2, 600)
    Y[31, 555] = np.nan
    with pytest.raises(ValueError, match="y has NaN at row 31, column 555"):
        lmfast.ols(X, Y)
