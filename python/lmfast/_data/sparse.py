"""SciPy sparse matrices, checked and brought to sorted rows. They are never made dense."""

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Array, CsrArrays, Data
from lmfast._data.arrays import as_numbers


def as_csr(X: Data) -> Data:
    """Its arrays are X's own where they can be. X itself is left as it is."""
    if X.ndim == 1:
        X = X.reshape(-1, 1)
    if X.ndim != 2 or X.shape[1] >= 2**31:
        raise ValueError(f"sparse X must be a matrix of under 2³¹ columns, but has shape {X.shape}")
    if _is_canonical(X):
        return X
    try:
        rows = _checked(X if X.format in ("csr", "csc", "bsr", "coo") else X.tocoo())
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from None
    if rows.format == "coo":  # whose duplicates are summed on conversion, and must not wrap around
        rows.data = _widened(rows.data)
    rows = rows.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.data = _widened(rows.data)
        rows.sum_duplicates()
    return rows


def _is_canonical(X: Data) -> bool:
    """The core checks the usual form in a small part of the time that SciPy takes."""
    if X.format != "csr" or X.indices.dtype != np.int32 or X.indptr.dtype.kind != "i":
        return False
    rows, cols = X.shape
    fits = X.indptr.shape == (rows + 1,) and X.indices.shape == X.data.shape == (X.data.size,)
    return fits and native.is_canonical(X.indptr, X.indices, cols)


def _widened(values: Array) -> Array:
    return values.astype(float) if values.dtype.kind in "iu" else values


def _checked(X: Data) -> Data:
    """A new matrix on the same arrays, since SciPy trusts what an old one has noted of itself."""
    import scipy.sparse

    make = getattr(scipy.sparse, f"{X.format}_array")
    if X.format == "coo":
        return make((X.data, (X.row, X.col)), shape=X.shape)
    if X.indices.dtype.kind != "i" or X.indptr.dtype.kind != "i" or (np.diff(X.indptr) < 0).any():
        raise ValueError("indices must be integers, and indptr must never fall")
    fresh = make((X.data, X.indices, X.indptr), shape=X.shape)
    fresh.check_format(full_check=True)
    return fresh


def csr_arrays(rows: Data) -> CsrArrays:
    """The starts, columns and values, as the core reads them."""
    values = rows.data if rows.dtype.kind in "biuf" else as_numbers(rows.data, "X")
    return _packed(rows.indptr, np.int64), _packed(rows.indices, np.int32), _packed(values, float)


def _packed(values: Array, dtype: type) -> Array:
    array: Array = np.ascontiguousarray(values, dtype)
    return array if array.flags.aligned else array.copy()
