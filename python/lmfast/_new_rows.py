"""Reads the rows to predict, into the columns that a fit was made on."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lmfast import _formulas, _frames, _inputs
from lmfast._frames import Coding, is_frame, read_columns
from lmfast._inputs import Names, as_matrix
from lmfast._missing import Mask, missing_rows, with_empty_rows
from lmfast._reading import as_stored, missing_in, require_in_memory, to_core
from lmfast._runtime import native

if TYPE_CHECKING:
    from lmfast._results import Fit


def read_new(fit: "Fit", X: Any) -> tuple[Any, Mask | None]:
    """New rows for the core, in the fit's columns; and which are missing, and so read as zeros."""
    if type(X) is np.ndarray and not fit._drops_missing:
        return as_matrix(X, "X"), None
    require_in_memory(X)
    X = _frames.as_frame(
        X, tuple(name for name, _, _ in fit._coding) if fit._coding else fit._names
    )
    if isinstance(X, Mapping):
        _inputs.require_same_index(X)
    if not is_frame(X):
        matrix, missing = _zero_missing(as_stored(X), fit._drops_missing)
        return to_core(matrix), missing
    if fit._names is None and isinstance(X, Mapping):
        names: Names = fit.names
    else:
        names = _frames.labels_of(X) if fit._names is None else fit._names
    as_fitted = not (fit._coding or fit._drops_missing) and _frames.labels_of(X) == names
    if as_fitted and (array := _frames.as_one_array(X)) is not None:
        return to_core(array, names), None
    coding: Coding = (
        tuple((name, None, 0) for name in names) if fit._coding is None else fit._coding
    )
    columns = read_columns(X, [name for name, _, _ in coding])
    rows = len(columns[0].values) if columns else _frames.count_rows(X)
    missing = missing_in(columns, rows) if fit._drops_missing else np.zeros(0, bool)
    if fit._spec is None:
        table = _frames.to_table(columns, coding, rows, missing if missing.any() else None)
        return table, missing if missing.any() else None

    if missing.any():
        columns = [column.take(~missing) for column in columns]
    _frames.require_complete(columns)
    built = np.zeros((0, fit.n_columns))
    if kept := rows - int(missing.sum()):
        built = as_stored(_formulas.evaluate(fit._spec, columns, coding, kept)[0])
    if missing.any():
        built = with_empty_rows(built, ~missing)
    matrix, undefined = _zero_missing(built, fit._drops_missing)
    missing = missing if undefined is None else missing | undefined
    return to_core(matrix, names), missing if missing.any() else None


def _zero_missing(matrix: Any, allowed: bool) -> tuple[Any, Mask | None]:
    if (
        not allowed
        or isinstance(matrix, native.Table)
        or not (missing := missing_rows(matrix, "X")).any()
    ):
        return matrix, None
    return with_empty_rows(matrix[~missing], ~missing), missing
