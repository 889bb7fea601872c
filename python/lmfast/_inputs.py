"""Turns what users pass into arrays and numbers that the core reads.

Values are checked in the core, inside its passes. Only types and dimensions are checked here.
"""

import math
import numbers
from collections.abc import Hashable, Mapping, Sized
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Names: TypeAlias = tuple[Hashable, ...]
Rows: TypeAlias = Any  # an array-like, a sparse matrix, a data frame or a dict of columns

READ_IN_PLACE = frozenset(map(np.dtype, ["float64", "float32", "int64", "uint8", "bool"]))


class Remote:
    """Stands for an array whose rows lie in a source's chunks, where only the core can reach."""

    dtype = np.dtype(float)

    def __init__(self, table: Any, shape: tuple[int, ...], labels: NDArray[Any]) -> None:
        self.table, self.shape, self.ndim = table, shape, len(shape)
        self.labels = labels  # if its values are indices of labels

    def __len__(self) -> int:
        return self.shape[0]


def as_array(values: Any, name: str) -> NDArray[Any]:
    """`np.asarray`, refusing what that would silently misread."""
    if type(values) is np.ndarray or type(values) is Remote:
        return values  # type: ignore[return-value]
    if np.ma.isMaskedArray(values):
        raise TypeError(f"{name} is a masked array; drop or fill its masked values first")
    if hasattr(type(values), "tocsr"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if hasattr(getattr(values, "type", None), "index_type"):  # Arrow would lose the nulls
        values = values.cast(values.type.value_type)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: {error}") from None


def as_numbers(values: Any, name: str) -> NDArray[Any]:
    """An array that the core can read, which is `values` itself where possible."""
    array = as_array(values, name)
    if array.dtype in READ_IN_PLACE:
        return array
    kind = array.dtype.kind
    if kind == "O":
        _require_real_objects(array, name)
    elif kind not in "fiu":
        held = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
        raise TypeError(f"{name} holds {held.get(kind, 'text')}; it must hold real numbers")
    try:
        return array.astype(np.float32 if kind == "f" and array.itemsize <= 4 else np.float64)
    except OverflowError:
        raise ValueError(f"{name} has an integer too large for float64") from None


def is_real(kind: type) -> bool:
    exact = issubclass(kind, numbers.Number) and not issubclass(kind, numbers.Complex)
    return exact or issubclass(kind, numbers.Real | np.bool_)


def _require_real_objects(array: NDArray[Any], name: str) -> None:
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array, not {type(array.item()).__name__}")
    if not all(map(is_real, set(map(type, array.flat)))):
        index, value = next(item for item in np.ndenumerate(array) if not is_real(type(item[1])))
        place = ", column ".join(map(str, index))
        raise TypeError(f"{name} has {value!r} at row {place}; it must hold real numbers")


def as_matrix(values: Any, name: str) -> NDArray[Any]:
    """Rows by columns; a one-dimensional array stands for one column."""
    if type(values) is not np.ndarray or values.dtype not in READ_IN_PLACE:
        values = as_numbers(values, name)
    if not 0 < values.ndim < 3:
        raise ValueError(f"{name} must have one or two dimensions, but has shape {values.shape}")
    return values  # type: ignore[no-any-return]


def width(matrix: Any) -> int:
    """The number of columns of a table, or of what `as_matrix` returned."""
    return int(matrix.shape[1]) if matrix.ndim == 2 else 1


def one_column(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.ndim == 1:
        return array
    if array.shape[1:] != (1,):
        raise ValueError(f"{name} must have one value for each row, but has shape {array.shape}")
    return array if isinstance(array, Remote) else array[:, 0]


def as_vector(values: Any, name: str) -> NDArray[Any]:
    return one_column(as_numbers(values, name), name)


def optional_vector(values: Any, name: str) -> NDArray[Any] | None:
    return None if values is None else as_vector(values, name)


def column_names(table: Any) -> Names | None:
    """The column labels of a data frame."""
    for attribute in ("column_names", "columns"):
        if hasattr(type(table), attribute):
            return tuple(getattr(table, attribute))
    return None


def require_same_index(table: Any, **others: Any) -> None:
    """Refuses pandas objects whose rows would be paired differently by label and by position."""
    parts = (
        {f"column {k!r}": v for k, v in table.items()}
        if isinstance(table, Mapping)
        else {"X": table}
    )
    labelled = [(name, item) for name, item in (parts | others).items() if hasattr(item, "iloc")]
    for name, item in labelled[1:]:
        first_name, first = labelled[0]
        if len(item) == len(first) and not item.index.equals(first.index):
            raise ValueError(
                f"the index of {name} differs from that of {first_name}; align them, or pass arrays"
            )


def as_nonnegative(value: Any, name: str) -> float:
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= (number := float(value)) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but is {value}")
    return number


def as_count(value: Any, name: str, *, least: int) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return min(int(value), 2**30)


def require_choice(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if isinstance(value, np.ndarray) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_flag(value: Any, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")


def frozen(array: Floats) -> Floats:
    array.flags.writeable = False
    return array


def require_rows(values: Sized, name: str, rows: int) -> None:
    if len(values) != rows:
        raise ValueError(f"{name} has {len(values)} rows, but there are {rows} rows of data")


def require_finite(values: NDArray[Any], name: str) -> None:
    if not (finite := np.isfinite(values)).all():
        row = np.argwhere(~finite)[0, 0]
        raise ValueError(f"{name} has {values[row]} at row {row}; every value must be finite")


def per_row(values: Any, name: str, rows: int) -> NDArray[Any] | None:
    """A vector, or one number for every row."""
    if values is None:
        return None
    array = as_numbers(values, name)
    return one_column(array, name) if array.ndim else np.broadcast_to(array, rows)


def row_weights(values: Any, rows: int, name: str = "sample_weight") -> Floats:
    """Weights that do not go through the core's own check. They are 1 by default."""
    weights = np.asarray(per_row(1.0 if values is None else values, name, rows), float)
    require_rows(weights, name, rows)
    require_finite(weights, name)
    if (negative := weights < 0).any():
        row = negative.argmax()
        raise ValueError(f"{name} has {weights[row]} at row {row}; it cannot be negative")
    return weights


def present(**arguments: Any) -> dict[str, Any]:
    """Those that are not None."""
    for name in tuple(arguments):
        if arguments[name] is None:
            del arguments[name]
    return arguments
