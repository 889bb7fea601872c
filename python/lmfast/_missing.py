"""Finding, dropping and blanking the rows that have missing values."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lmfast._inputs import Floats, as_array, as_numbers
from lmfast._labels import hash_labels, is_absent
from lmfast._sparse import is_sparse

Mask: TypeAlias = NDArray[np.bool_]


def missing_rows(values: Any, name: str) -> Mask:
    """For a vector or matrix of any kind; a sparse one must be CSR. Infinity is not missing."""
    if is_sparse(values):
        found = np.zeros(values.shape[0], bool)
        found[
            np.searchsorted(values.indptr, np.flatnonzero(values.data != values.data), "right") - 1
        ] = True
        return found
    if hasattr(values, "isna"):
        cells = np.asarray(values.isna())
    else:
        array = as_array(values, name)
        if array.dtype.kind == "U" and not hasattr(values, "dtype"):
            array = np.asarray(values, object)
        if array.dtype.kind == "O":
            distinct, codes = hash_labels(array.ravel().tolist())
            cells = np.fromiter(map(is_absent, distinct), bool)[codes].reshape(array.shape)
        else:
            cells = array != array
    return np.asarray(cells.any(axis=tuple(range(1, cells.ndim))))


def take_rows(values: Any, keep: Mask) -> Any:
    """In the same container, where that holds an order of categories."""
    if values is None or np.isscalar(values) or getattr(values, "ndim", 1) == 0:
        return values
    if hasattr(values, "iloc") or hasattr(values, "isna") or is_sparse(values):
        return values[keep]
    if hasattr(values, "filter"):
        return values.filter(keep)
    if isinstance(values, list | tuple):
        return [value for value, kept in zip(values, keep, strict=True) if kept]
    return np.asarray(values)[keep]


def with_empty_rows(matrix: Any, keep: Mask) -> Any:
    """The matrix of the kept rows, with a row of zeros for each other."""
    if is_sparse(matrix):
        starts = matrix.indptr[np.append(0, np.cumsum(keep))]
        return type(matrix)((matrix.data, matrix.indices, starts), (len(keep), matrix.shape[1]))
    full = np.zeros((len(keep), *matrix.shape[1:]), matrix.dtype)
    full[keep] = matrix
    return full


def filled(values: Any, missing: Mask) -> Any:
    """Numbers, with zeros in the missing rows."""
    return with_empty_rows(as_numbers(take_rows(values, ~missing), "y"), ~missing)


def blanked(results: Floats, missing: Mask | None) -> Floats:
    if missing is not None:
        results[missing] = np.nan
    return results
