"""What must not matter: units, origin, weights against copies, layout and threads."""

import lmfast
import numpy as np
import pytest
from glms import EVERY_MODEL, Model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin

MODELS = [
    *(lmfast.ols, lmfast.logistic, lmfast.multinomial),
    *(pytest.param(model, id=name) for name, model in EVERY_MODEL.items()),
]
seeds = st.integers(0, 2**32)
sizes = st.sampled_from([150, 12_000])


def problem(model, seed, rows, cols=3):
    """Small integers, so that shifting and retyping them is exact."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 64, (rows, cols)).astype(float)
    if isinstance(model, Model):
        return rng, X, model.sample(rng, (X[:, 0] - X[:, 1]) / 50)
    y = coin(rng, (X[:, 0] - X[:, 1]) / 25)
    return rng, X, y + coin(rng, X[:, 2] / 25 - 1) if model is lmfast.multinomial else y


@pytest.mark.parametrize("model", MODELS)
@given(seeds, sizes, st.lists(st.integers(-150, 150), min_size=3, max_size=3), st.integers(0, 12))
def test_units_and_origin(model, seed, rows, powers, origin):
    _, X, y = problem(model, seed, rows)
    right, scales = model(X, y).coef, 10.0 ** np.array(powers)
    assert_allclose(model(X * scales, y).coef * scales, right, atol=2e-9)
    assert_allclose(model(X + 10.0**origin, y).coef, right, atol=2e-9)


@pytest.mark.parametrize("model", MODELS)
@given(seeds, sizes, st.integers(-300, 300), st.sampled_from([0, 10]))
def test_weights_are_copies(model, seed, rows, power, l2):
    rng, X, y = problem(model, seed, rows)
    w = rng.integers(0, 4, rows)
    copies = model(X.repeat(w, axis=0), y.repeat(w), l2=l2)
    X[w == 0] = 1e100
    weighted = model(X, y, sample_weight=w * 10.0**power, l2=l2 * 10.0**power)
    assert_allclose(weighted.coef, copies.coef, atol=2e-9)
    assert (weighted.n_obs, weighted.rank) == (np.count_nonzero(w), 4)


def unaligned(X):
    records = np.zeros(X.shape, [("tag", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "float32 fortran": lambda X: np.asfortranarray(X, np.float32),
    "lists": lambda X: X.tolist(),
    **{
        t: lambda X, t=t: X.astype(t)
        for t in ["f4", "f2", "g", ">f8", ">f4", "i8", "i2", "u1", "u8", "O"]
    },
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cols", [3, 37])
def test_layout_and_dtype(model, layout, cols):
    rng, X, y = problem(model, 1, 2003, cols)
    w = rng.integers(1, 5, (len(X), 1)).astype(float)
    stored = LAYOUTS[layout](X)
    fit, right = model(stored, y, sample_weight=LAYOUTS[layout](w)), model(X, y, sample_weight=w)
    assert_allclose(fit.params, right.params, atol=2e-9)
    assert_allclose(right.predict(stored), right.predict(X), atol=1e-13)
    assert_array_equal(stored, X)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("rows", "cols"), [(100_000, 7), (6000, 150), (40, 20_000)])
@pytest.mark.parametrize("dependent", [False, True])
def test_same_bits_at_any_thread_count(model, rows, cols, dependent):
    rng, X, y = problem(model, 2, rows, cols)
    X += rng.random(X.shape)
    if dependent:
        X[:, 2], X[:, 4] = X[:, 0] + 1e-6 * X[:, 2], X[:, 1]
    fits = [model(X, y, l2=float(cols > rows), n_threads=n) for n in (1, 2, 3, 8, 2)]
    assert len({fit.params.tobytes() for fit in fits}) == 1
