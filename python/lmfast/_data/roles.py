"""Reads the response and the other arguments that have a value for each row."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from lmfast._core.types import Data, Names
from lmfast._data.arrays import as_array, as_matrix, as_numbers, one_column, require_rows
from lmfast._data.columns import Column, Factor, Matrix, Numbers
from lmfast._data.containers import has_index, is_column, is_frame, require_eager
from lmfast._data.frames import as_one_array, labels_of, read_columns
from lmfast._data.reader import as_numeric, read_column

# What y holds in each row. With trials, "two classes" are one number: a count of successes. "An
# amount" is a number that least squares does not fit, and "a share" may also be one of two labels.
type Response = Literal["a number", "numbers", "an amount", "a share", "two classes", "classes"]

# The others hold labels.
NUMERIC_ROLES = ("sample_weight", "offset", "exposure", "trials")
OFFSET_ROLES = ("offset", "exposure")


def takes_classes(response: Response | None, roles: Mapping[str, object]) -> bool:
    labelled = response == "a share" and isinstance(roles.get("y"), Factor)
    return (labelled or response in ("two classes", "classes")) and "trials" not in roles


def read_role(role: str, given: Data, rows: int, *, drop: bool) -> Numbers | Factor:
    """One number serves every row."""
    if role in NUMERIC_ROLES and getattr(given, "ndim", int(not np.isscalar(given))) == 0:
        return Numbers(role, np.broadcast_to(as_numbers(given, role), rows))
    column = _one_column(role, given, drop=drop)
    require_rows(range(column.rows), role, rows)
    return as_numeric(column) if role in NUMERIC_ROLES else column


def _one_column(role: str, given: Data, *, drop: bool) -> Numbers | Factor:
    if type(given) is not np.ndarray:
        require_eager(given, role)
        if is_frame(given):
            if len(labels := labels_of(given)) != 1:
                raise ValueError(
                    f"{role} must have one value for each row, not {len(labels)} columns"
                )
            given = given[labels[0]]
    column = read_column(given, role)
    # NaN is left for the core to find, which saves a pass.
    nulls = None if drop else column.missing() if isinstance(column, Factor) else column.nulls
    if nulls is not None:
        row = int(nulls.argmax())
        value = (given.iloc if has_index(given) else given)[row]
        raise ValueError(f"{role} has {value} at row {row}; missing='drop' leaves such rows out")
    return column


def read_response(
    y: Data, response: Response, *, drop: bool, targets: Names | None = None
) -> Column:
    """A frame is matched to a fit's `targets` by name, unless it has none of their names."""
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf":
        return Numbers("y", y)
    if response != "numbers" or isinstance(y, (Numbers, Factor)) or is_column(y):
        return _one_column("y", y, drop=drop)
    require_eager(y, "y")
    if is_frame(y):
        labels = labels_of(y)
        wanted = targets if targets and not set(targets).isdisjoint(labels) else labels
        array = as_one_array(y) if wanted == labels else None
        return (
            stacked(read_columns(y, wanted, labels), wanted)
            if array is None
            else Matrix("y", array, labels)
        )
    array = as_array(y, "y")
    if array.ndim > 1:
        return Matrix("y", as_matrix(none_as_nan(array, "y") if drop else array, "y"))
    return _one_column("y", array if array.dtype.kind in "biuf" else y, drop=drop)


def none_as_nan(array: Data, name: str) -> Data:
    """A vector or matrix of objects, with NaN for each kind of missing value."""
    if array.dtype != object or array.ndim not in (1, 2) or not array.size:
        return array
    if array.ndim == 1:
        return as_numeric(read_column(array, name)).values
    read = (read_column(values, f"column {j}") for j, values in enumerate(array.T))
    return stacked(list(read), None).values


def stacked(columns: list[Numbers | Factor] | list[Column], labels: Names | None) -> Matrix:
    parts = [c.values.T if isinstance(c, Matrix) else as_numeric(c).values for c in columns]
    if not parts:
        raise ValueError("y has no columns")
    return Matrix("y", as_numbers(np.vstack(parts).T, "y"), labels)


def as_response(y: Column, response: Response, *, classes: bool) -> Column:
    """In the form that the model takes."""
    if isinstance(y, Matrix):
        if response == "numbers":
            return y
        y = Numbers(y.name, one_column(y.values, "y"))
    return y if classes else as_numeric(y)
