"""The one way in for the data of a fit: arrays, sparse matrices, frames and formulas."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lmfast import _formulas, _frames, _inputs
from lmfast._chunks import is_source
from lmfast._frames import Coding, Column, epsilon_of, is_frame, learn_coding, read_columns
from lmfast._inputs import Names, as_matrix
from lmfast._missing import Mask, missing_rows, take_rows
from lmfast._runtime import native
from lmfast._sparse import as_csr, csr_arrays, is_sparse

Missing: TypeAlias = Literal["raise", "drop"] | None

# X for the core, y, fit_intercept, and the fields of the result that describe the data
Data: TypeAlias = tuple[Any, Any, bool, dict[str, Any]]


# Finds how the columns become terms, given whether there is an intercept.
Learn: TypeAlias = Callable[[list[Column], bool], Coding]


class Task(NamedTuple):
    """What the first pass over a source has to know of the fit."""

    response: Literal["ols", "classifier", "generative"]
    arguments: tuple[str, ...]  # with a value for each row, beside sample_weight
    n_threads: int | None
    seed: int = 0


class NoRowsError(ValueError):
    """Every row has been dropped."""


def read(
    X: Any, y: Any, missing: Missing, intercept: bool, by_row: dict[str, Any], task: tuple[Any, ...]
) -> Data:
    """`by_row` holds the other arguments that have a value for each row. It loses dropped rows."""
    if type(X) is np.ndarray and type(y) is np.ndarray and missing is None and not by_row:
        return as_matrix(X, "X"), y, intercept, {"_names": None}
    if not is_source(y if isinstance(X, str) else X):
        return read_in_memory(X, y, missing, intercept, by_row)
    from lmfast._sources import read_source

    _inputs.require_choice(missing, "missing", (None, "raise", "drop"))
    return read_source(X, y, missing, intercept, by_row, Task(*task))


def read_in_memory(
    X: Any,
    y: Any,
    missing: Missing,
    intercept: bool,
    by_row: dict[str, Any],
    learn: Learn = learn_coding,
) -> Data:
    """The same, for rows that must be at hand."""
    X, y = _frames.unwrapped(X), _frames.unwrapped(y)
    by_row.update({name: _frames.unwrapped(values) for name, values in by_row.items()})
    require_in_memory(y if isinstance(X, str) else X)
    if y is None and not isinstance(X, str):
        raise TypeError("y is needed")
    _inputs.require_choice(missing, "missing", (None, "raise", "drop"))
    _inputs.require_flag(intercept, "fit_intercept")
    if isinstance(X, str):
        return _read_formula(X, y, missing != "raise", intercept, by_row, learn)
    for name, value in by_row.items():
        if isinstance(value, str):
            raise TypeError(f"{name} can name a column only with a formula; pass the values")
    _inputs.require_same_index(X, y=y, **by_row)
    X = _frames.as_frame(X)
    drop = missing == "drop"
    fields: dict[str, Any] = {"_names": None, "_drops_missing": drop}
    by_row["y"] = y
    if not is_frame(X):
        matrix = to_core(_drop_from_matrix(as_stored(X), by_row, fields))
    elif not drop and learn is learn_coding and (array := _frames.as_one_array(X)) is not None:
        fields["_names"] = _frames.labels_of(X)
        matrix = to_core(array, fields["_names"])
    else:
        columns, rows = read_columns(X), _frames.count_rows(X)
        if drop:
            columns, rows = _drop_from_columns(columns, rows, by_row, fields)
        columns, rows = _drop_weightless_levels(columns, rows, by_row)
        matrix = _code_columns(columns, rows, learn(columns, intercept), fields)
    return matrix, by_row.pop("y"), intercept, fields


def _read_formula(
    text: str, frame: Any, drop: bool, intercept: bool, by_row: dict[str, Any], learn: Learn
) -> Data:
    if not is_frame(frame):
        raise TypeError(f"a formula needs a data frame after it, not {type(frame).__name__}")
    formula = _formulas.parse(
        text if intercept else f"{text} - 1",
        _frames.labels_of(frame),
        tuple(v for v in by_row.values() if isinstance(v, str)),
    )
    fields: dict[str, Any] = {"formula": text, "_drops_missing": drop}
    if isinstance(by_row.get("offset"), str):
        fields["_offset_column"] = by_row["offset"]
    for name, value in by_row.items():
        if isinstance(value, str):
            by_row[name] = _frames.native_column(frame, value, name)
    _inputs.require_same_index(frame, **by_row)

    rows, sources = _frames.count_rows(frame), formula.response_columns
    if formula.raw_response:
        by_row["y"] = _frames.native_column(frame, sources[0], "the response")
        sources = []
    columns = read_columns(frame, [*formula.columns, *sources])
    if drop:
        columns, rows = _drop_from_columns(columns, rows, by_row, fields)
    else:
        _frames.require_complete(columns)
    columns, rows = _drop_weightless_levels(columns, rows, by_row, always=not formula.plain)
    columns, responses = columns[: len(formula.columns)], columns[len(formula.columns) :]
    if "y" not in by_row:
        coding = _frames.learn_coding(responses, intercept=True)
        y, _, targets = _formulas.evaluate(formula.response, responses, coding, rows)
        y = y.toarray() if is_sparse(y) else y
        by_row["y"] = y[:, 0] if len(targets) == 1 else y
        fields["_targets"] = targets if len(targets) > 1 else None

    if formula.plain and not responses:
        matrix = _code_columns(columns, rows, learn(columns, formula.intercept), fields)
    else:
        coding = learn(columns, formula.intercept)
        built, spec, names = _formulas.evaluate(formula.terms, columns, coding, rows)
        fields.update(_coding=coding, _spec=spec, _names=names)
        narrow = [str(column.name) for column in columns if column.values.dtype == np.float32]
        epsilons = [
            epsilon_of(np.dtype("f4" if used else "f8"))
            for used in _formulas.uses_any(spec, narrow)
        ]
        matrix = to_core(_drop_from_matrix(as_stored(built), by_row, fields), names, epsilons)
    return matrix, by_row.pop("y"), formula.intercept, fields


def numeric_matrix(X: Any, name: str = "X") -> Any:
    """For the core, from an array, a sparse matrix or a frame of numbers."""
    if not is_frame(X):
        return to_core(as_stored(X, name))
    names = _frames.labels_of(X)
    if (array := _frames.as_one_array(X)) is not None:
        return to_core(array, names)
    coding = tuple((label, None, 0) for label in names)
    return _frames.to_table(read_columns(X), coding, _frames.count_rows(X))


def to_core(matrix: Any, names: Names | None = None, epsilons: list[float] | None = None) -> Any:
    if isinstance(matrix, native.Table) or (names is None and not is_sparse(matrix)):
        return matrix
    dense, sparse = ([], csr_arrays(matrix)) if is_sparse(matrix) else ([(0, matrix)], None)
    precisions = np.maximum(np.full(matrix.shape[1], epsilon_of(matrix.dtype)), epsilons or 0)
    return native.Table(matrix.shape, dense, sparse, [], precisions, list(map(repr, names or ())))


def require_in_memory(X: Any) -> None:
    if is_source(X):
        raise TypeError("this call needs its rows in memory, not Chunks or a Dask collection")


def as_stored(X: Any, name: str = "X") -> Any:
    if isinstance(X, native.Table):
        return X
    return as_csr(X) if is_sparse(X) else as_matrix(X, name)


def _code_columns(columns: list[Column], rows: int, coding: Coding, fields: dict[str, Any]) -> Any:
    by_name = {column.name: column for column in columns}
    if odd := by_name.keys() ^ {name for name, _, _ in coding}:
        raise ValueError(f"only some chunks have the columns {sorted(odd, key=str)}")
    columns = [by_name[name] for name, _, _ in coding]
    fields["_names"] = _frames.term_names(coding)
    if any(column.levels is not None for column in columns):
        fields["_coding"] = coding
    return _frames.to_table(columns, coding, rows)


def missing_in(columns: list[Column], rows: int) -> Mask:
    missing = np.zeros(rows, bool)
    for column in columns:
        missing |= column.missing()
    return missing


def _drop_from_columns(
    columns: list[Column], rows: int, by_row: dict[str, Any], fields: dict[str, Any]
) -> tuple[list[Column], int]:
    keep = _drop(missing_in(columns, rows), by_row, fields)
    return (columns, rows) if keep is None else ([c.take(keep) for c in columns], int(keep.sum()))


def _drop_weightless_levels(
    columns: list[Column], rows: int, by_row: dict[str, Any], *, always: bool = False
) -> tuple[list[Column], int]:
    """Rows of weight 0 are no rows, so they must supply no level, centre or knot."""
    factors = [column.values for column in columns if column.levels is not None]
    if "sample_weight" not in by_row or not (always or factors):
        return columns, rows
    live = _inputs.row_weights(by_row["sample_weight"], rows) > 0
    if (
        live.all()
        or not live.any()
        or not (always or any(np.setdiff1d(v[~live], v[live]).size for v in factors))
    ):
        return columns, rows
    for name, values in by_row.items():
        if np.ndim(values):
            _inputs.require_rows(values, name, rows)
        by_row[name] = take_rows(values, live)
    return [column.take(live) for column in columns], int(live.sum())


def _drop_from_matrix(matrix: Any, by_row: dict[str, Any], fields: dict[str, Any]) -> Any:
    keep = _drop(missing_rows(matrix, "X"), by_row, fields) if fields["_drops_missing"] else None
    return matrix if keep is None else matrix[keep]


def _drop(missing: Mask, by_row: dict[str, Any], fields: dict[str, Any]) -> Mask | None:
    """Drops from `by_row` the rows that are missing there or in X. Returns the rest, if not all."""
    for name, values in by_row.items():
        if not np.isscalar(values) and getattr(values, "ndim", 1) > 0:
            own = missing_rows(values, name)
            _inputs.require_rows(own, name, len(missing))
            missing = missing | own
    if not missing.any():
        return None
    if missing.all():
        raise NoRowsError("every row has a missing value, or gets NaN from a transform")
    by_row.update({name: take_rows(values, ~missing) for name, values in by_row.items()})
    fields["n_dropped"] = fields.get("n_dropped", 0) + int(missing.sum())
    return ~missing
