"""Between our columns and what the operations in a term take and return: arrays and Series."""

import builtins
import datetime
import hashlib
import zlib
from collections.abc import Hashable, Iterable

import numpy as np

from lmfast._core.types import Data
from lmfast._data.columns import Column, Factor, Matrix, Numbers
from lmfast._data.containers import has_index
from lmfast._data.labels import as_factor
from lmfast._data.reader import EXACT_IN_FLOAT64, read_column
from lmfast._data.recipe import plain_levels

COLUMNS = (Numbers, Factor, Matrix)


def widened(column: Numbers, *, booleans: bool) -> Numbers:
    """In floats that hold it exactly, in which powers cannot wrap around and True + True is 2."""
    values = column.values
    kind = values.dtype.kind
    if not (kind in "iu" or (kind == "f" and values.itemsize < 8) or (kind == "b" and booleans)):
        return column
    huge = kind in "iu" and not (
        values.min(initial=0) > -EXACT_IN_FLOAT64 and values.max(initial=0) < EXACT_IN_FLOAT64
    )
    floats = Numbers(column.name, values.astype(np.longdouble if huge else float))
    return floats if column.nulls is None else floats.without(column.nulls)


def as_text(column: Numbers) -> Factor:
    """A whole number has no ".0", since one missing value is enough to make integers floats."""
    factor = as_factor(column)
    texts = [str(int(v)) if v % 1 == 0 else str(v) for v in factor.levels]
    return Factor(column.name, factor.codes, np.array(texts, object))


def as_operand(value: object, *, series: bool, categorical: bool = False) -> object:
    """An array where that will do, and otherwise what pandas has for the column."""
    if not isinstance(value, COLUMNS):
        return value
    if not (series or isinstance(value, Factor) or value.values.dtype.kind in "mM"):
        return value.values if isinstance(value, Matrix) else value.with_nan()
    import pandas

    if isinstance(value, Matrix):
        return pandas.DataFrame(value.values, copy=False)
    if isinstance(value, Numbers):
        if value.nulls is not None and value.values.dtype == bool:
            return pandas.Series(pandas.arrays.BooleanArray(value.values, value.nulls))
        return pandas.Series(value.with_nan(), copy=False)
    levels = pandas.Series(value.levels.tolist() if value.levels.dtype == object else value.levels)
    if categorical:
        return pandas.Series(pandas.Categorical.from_codes(value.codes, pandas.Index(levels), True))
    if len(levels) and isinstance(levels[0], datetime.date):
        levels = pandas.to_datetime(levels)
    return levels.reindex(value.codes).reset_index(drop=True)


def as_column(result: Data, rows: int, name: str) -> Data:
    """The result of an operation as a column if it has a value for each row, and else as it is."""
    if type(result) is np.ndarray and result.shape == (rows,):
        return read_column(result, name)
    listed = type(result) is list
    if not (listed or getattr(result, "ndim", 0) in (1, 2)) or len(result) != rows:
        return result
    if has_index(result):
        # Sorting and grouping reorder the rows, and leave their positions in the index.
        positions = result.index.get_level_values(-1).to_numpy()
        if not np.array_equal(positions, np.arange(rows)):
            if positions.dtype.kind != "i" or (np.sort(positions) != np.arange(rows)).any():
                return result
            result = result.iloc[np.argsort(positions)]
    if listed or result.ndim == 1:
        return read_column(result, name)
    labels = tuple(result.columns) if hasattr(result, "columns") else None
    return Matrix(name, np.asarray(result, float), labels)


def is_one_value(result: object) -> bool:
    dated = isinstance(result, (datetime.date, datetime.timedelta))
    return dated or np.isscalar(result) or getattr(result, "shape", None) == ()


def storable(summary: Data, term: Hashable) -> Data:
    """In types of Python and NumPy alone.

    What holds other objects, or has no such type, becomes a list: the name of its maker, and then
    the arguments for that.
    """
    if getattr(summary, "tzinfo", None) is not None and hasattr(summary, "to_pydatetime"):
        return summary.to_pydatetime()
    summary = summary.to_numpy() if hasattr(summary, "to_numpy") else summary
    maker = type(summary).__name__
    if maker in ("list", "tuple", "set", "dict"):
        parts = summary.items() if maker == "dict" else summary
    elif maker == "ndarray" and summary.dtype == object:
        parts = [summary.shape, *summary.flat]
    elif not type(summary).__module__.startswith("pandas"):
        return summary
    elif maker == "Period":
        parts = [summary.start_time, summary.freqstr]
    elif maker == "Interval":
        parts = [summary.left, summary.right, summary.closed]
    else:
        raise ValueError(
            f"the term {term} needs a value of pandas' type {maker}, which a fit cannot store; add "
            "the term to the data as a column"
        )
    return [maker, *(storable(part, term) for part in parts)]


def restored(stored: Data) -> Data:
    if type(stored) is not list:
        return stored
    maker, parts = stored[0], list(map(restored, stored[1:]))
    if maker == "ndarray":
        return np.fromiter(parts[1:], object).reshape(parts[0])
    if maker not in ("Period", "Interval"):
        return getattr(builtins, maker)(parts)
    import pandas

    # pandas takes the bounds of an interval of dates only in its own types.
    return getattr(pandas, maker)(*(pandas.Index([part]).tolist()[0] for part in parts))


def digest(columns: Iterable[Column], rows: int) -> str:
    """The same for the same values in the same order, whatever their container and dtype."""
    hasher = hashlib.sha256(str(rows).encode())
    for column in columns:
        if isinstance(column, Factor):
            stamps = [zlib.crc32(str(level).encode()) for level in plain_levels(column.levels)]
            values = np.array([*stamps, np.nan])[column.codes]
        elif (kind := column.values.dtype.kind) in "mM":
            values = column.values.astype(f"{kind}8[us]").view(np.int64)
        else:
            values = column.values if isinstance(column, Matrix) else column.with_nan()
        hasher.update(np.where(np.isnan(values), np.inf, values).astype(float).tobytes())
    return hasher.hexdigest()
