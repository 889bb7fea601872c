"""The fits' own building blocks, for people who write their own loop.

The design Z is taken as given: no intercept is added, and nothing is centred or scaled.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Data, Floats, Output
from lmfast._data.arrays import as_matrix, as_numbers, as_vector, width
from lmfast._data.columns import Numbers
from lmfast._data.containers import is_frame
from lmfast._data.frames import labels_of
from lmfast._data.labels import find_classes
from lmfast._data.matching import by_label
from lmfast._data.table import numeric_matrix

__all__ = [
    "gram",
    "log1pexp",
    "log_softmax",
    "logistic_loss_grad",
    "newton_step",
    "sigmoid",
    "softmax",
    "softmax_loss_grad",
    "solve_normal",
]


def sigmoid(z: ArrayLike) -> Floats:
    """1 / (1 + e⁻ᶻ), elementwise.

    >>> sigmoid([0, 2, -2]).round(4)
    array([0.5   , 0.8808, 0.1192])
    """
    return _elementwise(partial(native.inverse_link, "binomial"), z)


def log1pexp(z: ArrayLike) -> Floats:
    """log(1 + eᶻ), elementwise, with no overflow and no loss in either tail."""
    return _elementwise(native.log1pexp, z)


def softmax(z: ArrayLike) -> Floats:
    """exp(z) / Σ exp(z) over the last axis. A score of −inf has probability 0.

    >>> softmax([1000, 1001, 1002]).round(4)
    array([0.09  , 0.2447, 0.6652])
    """
    return _over_last_axis(z, "probability")


def log_softmax(z: ArrayLike) -> Floats:
    """The logarithm of `softmax`, exact in both tails."""
    return _over_last_axis(z, "log_probability")


def gram(Z: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """ZᵀWZ, for weights that are not negative."""
    vector = None if weights is None else as_vector(weights, "weights")
    return native.gram(numeric_matrix(Z, "Z"), vector, threads())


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


def softmax_loss_grad(Z: ArrayLike, y: ArrayLike, B: ArrayLike) -> tuple[float, Floats]:
    """The summed softmax loss and its gradient, for class indices y and B of shape (classes, p)."""
    design, labels, params = (
        numeric_matrix(Z, "Z"),
        as_vector(y, "y"),
        as_numbers(_for_columns(B, Z, "B"), "B"),
    )
    if params.ndim != 2 or len(params) < 2 or params.shape[1] != width(design):
        raise ValueError(f"B must have shape (classes, {width(design)}), but has {params.shape}")
    if not set(find_classes(Numbers("y", labels), threads())[0].tolist()) <= set(
        range(len(params))
    ):
        raise ValueError(f"y must hold class indices from 0 to {len(params) - 1}")
    # Contrasts against the class with the smallest coefficients lose the fewest digits.
    first = int(np.abs(_finite(params, "B")).max(axis=1, initial=0).argmin())
    if first:
        params, labels = (
            np.roll(params, -first, axis=0),
            (labels.astype(np.int64) - first) % len(params),
        )
    contrasts = np.subtract(params[1:], params[0], dtype=float)
    loss, gradient, _ = native.derivatives(design, labels, contrasts.T, False, threads())
    return loss, np.roll(np.vstack([-gradient.sum(axis=0), gradient]), first, axis=0)


def newton_step(
    Z: ArrayLike, y: ArrayLike, beta: ArrayLike
) -> tuple[Floats, float, Floats, Floats]:
    """One full Newton step of logistic regression, from one pass over Z.

    Returns the new beta, and the loss, gradient and Hessian at the given one.
    """
    loss, gradient, hessian = _logistic_derivatives(Z, y, beta, with_hessian=True)
    given = as_vector(_for_columns(beta, Z, "beta"), "beta")
    return given - solve_normal(hessian, gradient)[0], loss, gradient, hessian


def _elementwise(function: Callable[[Array, int], Floats], z: ArrayLike) -> Floats:
    values = as_numbers(z, "z")
    return function(values.reshape(-1), threads()).reshape(values.shape)[()]


def _over_last_axis(z: ArrayLike, output: Output) -> Floats:
    values = as_numbers(z, "z")
    if values.shape[-1:] in ((), (0,)):
        raise ValueError(f"z needs a last axis of classes, but has shape {values.shape}")
    rows = values.reshape(-1, values.shape[-1])
    return native.softmax(rows, output, threads()).reshape(values.shape)


def _for_columns(params: Data, Z: Data, name: str) -> Data:
    """Parameters that have labels, in the order of a frame's columns."""
    return by_label(params, labels_of(Z), name) if is_frame(Z) else params


def _finite(params: Array, name: str) -> Array:
    if not np.isfinite(params).all():
        raise ValueError(f"{name} has {params[~np.isfinite(params)][0]}; it must be finite")
    return params


def _logistic_derivatives(
    Z: ArrayLike, y: ArrayLike, beta: ArrayLike, *, with_hessian: bool
) -> tuple[float, Floats, Floats]:
    design, labels, params = (
        numeric_matrix(Z, "Z"),
        as_vector(y, "y"),
        as_vector(_for_columns(beta, Z, "beta"), "beta"),
    )
    if len(params) != width(design):
        raise ValueError(f"beta has {len(params)} values, but Z has {width(design)} columns")
    found = set(find_classes(Numbers("y", labels), threads())[0].tolist())
    if not (found <= {0, 1} or found <= {-1, 1}):
        raise ValueError("y must hold only 0 and 1, or only -1 and +1")
    events = labels > 0 if -1 in found else labels
    return native.derivatives(design, events, _finite(params, "beta"), with_hessian, threads())
