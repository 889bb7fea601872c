"""Turns array-likes into arrays that the core reads.

Values are checked in the core, inside its passes. Only types and dimensions are checked here.
"""

import numbers
from collections.abc import Sized

import numpy as np

from lmfast._core.exceptions import RowError
from lmfast._core.runtime import native
from lmfast._core.types import Array, Data, Floats
from lmfast._data.containers import is_masked

# Rows as the core takes them.
type View = Array | native.Table

READ_IN_PLACE = frozenset(map(np.dtype, ["float64", "float32", "float16", "int64", "uint8"]))

FLOAT64_EPSILON = 2.0**-52
_EPSILONS = {"e": 2.0**-10, "f": 2.0**-23}


def as_array(values: Data, name: str) -> Array:
    """`np.asarray`, refusing what that would silently misread."""
    if type(values) is np.ndarray:
        return values
    if is_masked(values):
        return _unmasked(values)
    if hasattr(type(values), "tocsr"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: {error}") from None


def _unmasked(values: Data) -> Array:
    """With NaN, NaT or None for each value that is masked."""
    array, kind = np.asarray(values), values.dtype.kind
    if kind == "V" or not values.mask.any():
        return array
    array = array.astype(array.dtype if kind in "fcmM" else float if kind in "biu" else object)
    array[values.mask] = None
    return array


def epsilon_of(values: Data) -> float:
    """The rounding that comes with the values' dtype."""
    return _EPSILONS.get(values.dtype.char, FLOAT64_EPSILON)


def as_numbers(values: Data, name: str) -> Array:
    """An array that the core can read, which is `values` itself where possible."""
    array = as_array(values, name)
    if array.dtype in READ_IN_PLACE:
        return array
    kind = array.dtype.kind
    if kind == "b":  # The core reads the bytes, and NumPy takes any but 0 for True.
        octets = array.view(np.uint8)
        # On a short vector, `argmax` takes a tenth of the time of `max`.
        most = (
            octets[octets.argmax()] if octets.ndim == 1 and len(octets) else octets.max(initial=0)
        )
        return array if most <= 1 else np.asarray(octets != 0)
    if kind == "O":
        _require_real_objects(array, name)
    elif kind not in "fiu":
        held = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
        raise TypeError(f"{name} holds {held.get(kind, 'text')}; it must hold real numbers")
    try:
        return array.astype(array.dtype.char if array.dtype.char in _EPSILONS else np.float64)
    except OverflowError:
        raise ValueError(f"{name} has an integer too large for float64") from None


def is_real(kind: type) -> bool:
    exact = issubclass(kind, numbers.Number) and not issubclass(kind, numbers.Complex)
    return exact or issubclass(kind, numbers.Real | np.bool_)


def _require_real_objects(array: Array, name: str) -> None:
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array, not {type(array.item()).__name__}")
    if not all(map(is_real, set(map(type, array.flat)))):
        index, value = next(item for item in np.ndenumerate(array) if not is_real(type(item[1])))
        place = ", column ".join(map(str, index))
        raise TypeError(f"{name} has {value!r} at row {place}; it must hold real numbers")


def as_matrix(values: Data, name: str) -> Array:
    """Rows by columns; a one-dimensional array stands for one column."""
    ready = type(values) is np.ndarray and values.dtype in READ_IN_PLACE
    matrix: Array = values if ready else as_numbers(values, name)
    if not 0 < matrix.ndim < 3:
        raise ValueError(f"{name} must have one or two dimensions, but has shape {matrix.shape}")
    return matrix


def width(matrix: View) -> int:
    return matrix.shape[1] if matrix.ndim == 2 else 1


def require_one_column(values: View, name: str) -> None:
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise ValueError(f"{name} must have one value for each row, but has shape {values.shape}")


def one_column(array: Array, name: str) -> Array:
    require_one_column(array, name)
    return array if array.ndim == 1 else array[:, 0]


def as_vector(values: Data, name: str) -> Array:
    return one_column(as_numbers(values, name), name)


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def require_rows(values: Sized, name: str, rows: int) -> None:
    if len(values) != rows:
        raise ValueError(f"{name} has {len(values)} rows, but there are {rows} rows of data")


def require_finite(values: Array, name: str) -> None:
    if not (finite := np.isfinite(values)).all():
        place = tuple(np.argwhere(~finite)[0])
        before = f"{name} has {values[place]} at row "
        raise RowError(before, place[0], "; every value must be finite")


def row_weights(values: Data, rows: int, name: str = "sample_weight") -> Floats:
    """Weights that do not go through the core's own check: one number, one a row, or None for 1."""
    given = as_numbers(1.0 if values is None else values, name).astype(float, copy=False)
    weights = one_column(given, name) if given.ndim else np.broadcast_to(given, rows)
    require_rows(weights, name, rows)
    require_finite(weights, name)
    if (negative := weights < 0).any():
        row = negative.argmax()
        raise RowError(f"{name} has {weights[row]} at row ", row, "; it cannot be negative")
    return weights
