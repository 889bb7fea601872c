"""The fits' own building blocks, for people who write their own loop.

The design Z is taken as given: no intercept is added, and nothing is centred or scaled.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast._inputs import Floats, as_matrix, as_numbers, as_vector, optional_vector, width
from lmfast._runtime import native, threads

__all__ = ["gram", "log1pexp", "logistic_loss_grad", "newton_step", "sigmoid", "solve_normal"]


def sigmoid(z: ArrayLike) -> Floats:
    """1 / (1 + e⁻ᶻ), elementwise.

    >>> sigmoid([0, 2, -2]).round(4)
    array([0.5   , 0.8808, 0.1192])
    """
    return _elementwise(native.sigmoid, z)


def log1pexp(z: ArrayLike) -> Floats:
    """log(1 + eᶻ), elementwise, with no overflow and no loss in either tail."""
    return _elementwise(native.log1pexp, z)


def gram(Z: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """ZᵀWZ, for weights that are not negative."""
    return native.gram(as_matrix(Z, "Z"), optional_vector(weights, "weights"), threads())


def solve_normal(A: ArrayLike, b: ArrayLike) -> tuple[Floats, int, str]:
    """Solve A·x = b for a symmetric positive semi-definite A.

    Returns x, the rank of A and the method: "cholesky", or "cod" if A is singular or nearly so.
    A singular A gives the solution of least norm.
    """
    matrix, right = as_numbers(A, "A"), as_matrix(b, "b")
    if matrix.shape != (len(right), len(right)) or matrix.size == 0:
        raise ValueError(
            f"A must be square and match b, but they have shapes {matrix.shape} and {right.shape}"
        )
    x, rank, method = native.solve_normal(matrix, right, threads())
    return x.T, rank, method


def logistic_loss_grad(Z: ArrayLike, y: ArrayLike, beta: ArrayLike) -> tuple[float, Floats]:
    """The summed logistic loss and its gradient, for y in {0, 1} or in {−1, +1}."""
    loss, gradient, _ = _logistic_derivatives(Z, y, beta, with_hessian=False)
    return loss, gradient


def newton_step(
    Z: ArrayLike, y: ArrayLike, beta: ArrayLike
) -> tuple[Floats, float, Floats, Floats]:
    """One full Newton step of logistic regression, from one pass over Z.

    Returns the new beta, and the loss, gradient and Hessian at the given one.
    """
    loss, gradient, hessian = _logistic_derivatives(Z, y, beta, with_hessian=True)
    return as_vector(beta, "beta") - solve_normal(hessian, gradient)[0], loss, gradient, hessian


def _elementwise(function: Callable[[NDArray[Any], int], Floats], z: ArrayLike) -> Floats:
    values = as_numbers(z, "z")
    return function(values.reshape(-1), threads()).reshape(values.shape)[()]


def _logistic_derivatives(
    Z: ArrayLike, y: ArrayLike, beta: ArrayLike, *, with_hessian: bool
) -> tuple[float, Floats, Floats]:
    design, labels, params = as_matrix(Z, "Z"), as_vector(y, "y"), as_vector(beta, "beta")
    if len(params) != width(design):
        raise ValueError(f"beta has {len(params)} values, but Z has {width(design)} columns")
    found = set(native.two_labels(labels, threads()) or np.unique(labels))
    if not (found <= {0, 1} or found <= {-1, 1}):
        raise ValueError("y must hold only 0 and 1, or only -1 and +1")
    events = labels > 0 if -1 in found else labels
    return native.logistic_derivatives(design, events, params, with_hessian, threads())
