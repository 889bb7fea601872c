import mpmath
import numpy as np
import pytest
from lmfast import kernels
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coin, with_ones
from scipy.special import expit, logit


def test_textbook_values():
    assert_allclose(kernels.sigmoid([0, 2, -2]), [0.5, 0.8808, 0.1192], atol=5e-5)
    assert kernels.logistic_loss_grad(logit([0.9, 0.2, 0.6]), [1, 0, 1], [1])[0] == pytest.approx(
        0.8393, abs=5e-5
    )
    loss, gradient = kernels.logistic_loss_grad(with_ones(range(4)), [0, 0, 1, 1], [0, 0])
    assert_allclose([loss, *gradient], [4 * np.log(2), 0, -2])


def test_elementwise_functions_are_right_to_the_last_bits(rng):
    z = np.r_[
        rng.uniform(-745, 745, 1000), rng.normal(0, 2, 3000), 10.0 ** np.arange(-300, 301, 20)
    ]
    powers = [mpmath.exp(value) for value in z]
    close = {"rtol": 3 * np.finfo(float).eps, "atol": 1e-323}
    assert_allclose(kernels.sigmoid(z), [float(e / (1 + e)) for e in powers], **close)
    assert_allclose(kernels.log1pexp(z), [float(mpmath.log1p(e)) for e in powers], **close)


def test_elementwise_limits_and_shapes():
    z = np.array([[-np.inf, -1e300, np.nan], [np.inf, 1e300, -800]])
    assert_array_equal(kernels.sigmoid(z), [[0, 0, np.nan], [1, 1, 0]])
    assert_array_equal(kernels.log1pexp(z.T), np.array([[0, 0, np.nan], [np.inf, 1e300, 0]]).T)
    assert (kernels.sigmoid(0), kernels.sigmoid([]).shape) == (0.5, (0,))


@pytest.mark.parametrize("cols", [1, 3, 4, 13, 16, 35, 66])
@pytest.mark.parametrize("rows", [1, 15, 1001, 20_000])
@pytest.mark.parametrize("order", "CF")
def test_passes_match_numpy(rng, rows, cols, order):
    Z, w = np.asarray(rng.standard_normal((rows, cols)), order=order), rng.random(rows)
    beta = rng.standard_normal(cols) / cols
    z, y = Z @ beta, coin(rng, Z @ beta)
    close = {"rtol": 1e-12, "atol": 1e-11}
    assert_allclose(kernels.gram(Z), Z.T @ Z, **close)
    assert_allclose(kernels.gram(Z, w), Z.T * w @ Z, **close)
    right = np.r_[np.sum(np.logaddexp(0, z) - y * z), Z.T @ (expit(z) - y)]
    assert_allclose(np.hstack(kernels.logistic_loss_grad(Z, y, beta)), right, **close)
    assert_allclose(np.hstack(kernels.logistic_loss_grad(Z, 2 * y - 1, beta)), right, **close)
    stepped, loss, gradient, hessian = kernels.newton_step(Z, y, beta)
    assert_allclose(np.r_[loss, gradient], right, **close)
    assert_allclose(hessian, Z.T * (expit(z) * expit(-z)) @ Z, **close)
    assert_allclose(stepped, beta - np.linalg.pinv(hessian, 1e-12) @ gradient, atol=1e-8)


def test_loss_keeps_its_digits_when_every_row_is_right():
    loss, gradient = kernels.logistic_loss_grad([-1, 1, 1], [0, 1, 1], [300])
    assert_allclose([loss, *gradient], np.exp(-300) * np.array([3, -3]), rtol=1e-15)


def test_solve_normal(rng):
    Z, y = rng.standard_normal((30, 4)) * [1, 1e8, 1, 1e-8], rng.standard_normal((30, 2))
    x, rank, method = kernels.solve_normal(Z.T @ Z, Z.T @ y)
    assert_allclose(Z.T @ (y - Z @ x) / Z.std(axis=0)[:, None], 0, atol=1e-12)
    assert (rank, method) == (4, "cholesky")


@pytest.mark.parametrize("seed", range(40))
def test_solve_normal_sees_through_a_cholesky_that_succeeds(seed):
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((200, 4)) @ rng.standard_normal((4, 6))
    b = rng.standard_normal(6)
    x, rank, method = kernels.solve_normal(kernels.gram(Z), b)
    assert (rank, method) == (4, "cod")
    assert_allclose(x, np.linalg.pinv(Z.T @ Z, 1e-12) @ b, rtol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.gram([[1, np.nan]]), "Z has NaN at row 0, column 1"),
        (lambda: kernels.gram([1, 2], [1, -1]), "weights has -1 at row 1"),
        (lambda: kernels.gram([1e200]), "overflows"),
        (lambda: kernels.solve_normal([[1, 2], [2, 1]], [1, 1]), "not positive semi-definite"),
        (lambda: kernels.solve_normal([[2, 1], [0, 2]], [1, 1]), "not symmetric"),
        (lambda: kernels.solve_normal([[1]], [1, 1]), "A must be square and match b"),
        (lambda: kernels.logistic_loss_grad([1, 2], [1, 2], [0]), "y must hold only"),
        (lambda: kernels.logistic_loss_grad([1, 2], [0, 1], [0, 0]), "beta has 2 values"),
        (lambda: kernels.logistic_loss_grad([1, 2], [0, 1, 1], [0]), "y has 3 rows"),
        (lambda: kernels.newton_step([1, 2], [0, 1], [np.inf]), "beta has inf"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
