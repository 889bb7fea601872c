"""Inputs that scikit-learn takes, in the forms that the native fits read."""

from collections import Counter
from contextlib import suppress
from itertools import combinations

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets

from lmfast._core.runtime import threads
from lmfast._core.types import Array, Data, Floats
from lmfast._data.columns import Factor, Numbers
from lmfast._data.containers import has_index, is_frame
from lmfast._data.frames import labels_of, read_columns, require_same_index
from lmfast._data.labels import find_classes, may_be_measurements
from lmfast._data.reader import as_numeric, at_codes, read_column

# The dtype of each column of dates or durations, by its position.
type DateTypes = dict[int, np.dtype[np.generic]]


def refuse_reordered_indexes(X: Data, y: Data, sample_weight: Data) -> None:
    """Rows are paired by position, which is surely a mistake if the same labels are shuffled."""
    given = {"X": X, "y": y, "sample_weight": sample_weight}
    labelled = [(name, values) for name, values in given.items() if has_index(values)]
    for pair in combinations(labelled, 2):
        first, second = (values.index for _, values in pair)
        alike = first.nlevels == second.nlevels and not first.equals(second)
        if alike and first.isin(second).all() and Counter(first) == Counter(second):
            require_same_index(None, dict(pair))


def as_sparse(frame: Data) -> sparse.csr_array | None:
    """A pandas frame as a sparse matrix, if most of its columns leave out their zeros."""
    if not has_index(frame):
        return None
    thin = [hasattr(kind, "subtype") and kind.fill_value == 0 for kind in frame.dtypes.tolist()]
    if 2 * sum(thin) <= len(thin):
        return None
    places, values = [], []
    for (name, series), is_thin in zip(frame.items(), thin, strict=True):
        stored = series.array.sp_values if is_thin else series
        numbers = as_numeric(read_column(stored, f"column {name!r}")).values
        rows = series.array.sp_index.indices if is_thin else np.flatnonzero(numbers)
        places.append(rows)
        values.append(numbers if is_thin else numbers[rows])
    starts = np.cumsum([0, *map(len, places)])
    arrays = np.concatenate(values, dtype=float), np.concatenate(places), starts
    return sparse.csc_array(arrays, shape=frame.shape).tocsr()


def is_float32(X: Data) -> bool:
    """Of an array, or of every column of a frame."""
    kinds = X.dtypes if hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
    return all(str(kind).lower() == "float32" for kind in kinds)


def holds_dates(values: Data) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "mM"


def count_dates(dates: Array, dtype: np.dtype[np.generic]) -> Floats:
    """Dates since 1970, or durations, in the unit of `dtype`. A missing one is NaN."""
    origin = np.zeros((), dtype)
    return np.asarray((dates - origin) / np.ones_like(origin - origin))


def convert_columns(X: Data, known: DateTypes) -> tuple[Floats, DateTypes]:
    """Reads dates, and numbers that are held as text. Dates keep the units that are `known`."""
    frame = X if is_frame(X) else dict(enumerate(X.T))
    names, converted, types = labels_of(frame), [], {}
    for place, column in enumerate(read_columns(frame, names, names)):
        if isinstance(column, Factor) and holds_dates(column.levels):
            column = at_codes(Numbers(column.name, column.levels), column.codes)
        if isinstance(column, Factor):
            with suppress(TypeError, ValueError):  # `as_numeric` says which value is at fault.
                column = column._replace(levels=column.levels.astype(float))
        elif holds_dates(column.values):
            types[place] = known.get(place, column.values.dtype)
            column = Numbers(column.name, count_dates(column.values, types[place]))
        converted.append(as_numeric(column).values)
    return np.array(converted, float).T, types


def as_labels(y: Array) -> Numbers | Factor:
    """scikit-learn takes labels as they are spelled, however alike they look."""
    column = read_column(y, "y")
    return column._replace(declared=True) if isinstance(column, Factor) else column


def encode_target(y: Array) -> tuple[Array, Array]:
    """The classes, in y's own dtype, and each row's index among them."""
    classes, codes = find_classes(as_labels(y), threads())
    classes = classes.astype(y.dtype)
    if classes.dtype.kind not in "biuf" or (classes.astype(float) % 1).any():
        check_classification_targets(np.tile(classes, 2))
    return classes, codes


def warn_of_measurements(y: Array, classes: Array) -> None:
    """Where the native fits refuse labels that are mostly distinct, scikit-learn only warns."""
    if may_be_measurements(len(classes), len(y)):
        check_classification_targets(y)
