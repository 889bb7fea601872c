"""Finds the columns of a data frame by name, in any library."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np

from lmfast._core.types import Array, Data, Names
from lmfast._data.arrays import READ_IN_PLACE
from lmfast._data.columns import Factor, Numbers
from lmfast._data.containers import (
    gives_columns,
    has_coords,
    has_index,
    is_column,
    is_dict,
    is_frame,
    unwrapped,
)
from lmfast._data.reader import as_numeric, read_column


def as_frame(X: Data) -> Data:
    """A column that has a name or levels, as a frame; any other as an array."""
    if not is_column(X):
        return X
    label = getattr(X, "name", None)
    if label is not None and label != "":
        return {label: X}
    column = read_column(X, "X")
    return {0: column} if isinstance(column, Factor) else as_numeric(column).values


def labels_of(frame: Data) -> Names:
    if has_index(frame):
        names = _pandas_labels(frame.columns)
    elif is_dict(frame):
        return tuple(frame)
    elif hasattr(type(frame), "num_rows") and hasattr(type(frame), "schema"):  # of Arrow
        names = tuple(frame.schema.names)
    else:
        names = tuple(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"the frame has more than one column named {twice!r}")
    return names


def _pandas_labels(index: Data) -> Names:
    if getattr(dtype := index.dtype, "storage", None) == "pyarrow" and dtype.kind == "O":
        labels = index.array.__arrow_array__()
        if not labels.null_count:
            return tuple(labels.to_pylist())
    return tuple(np.asarray(index).tolist() if dtype.kind == "O" else index)


def count_rows(values: Data) -> int:
    """Of a frame, an array-like or a sparse matrix. One value counts as one row."""
    if is_dict(values):
        values = next(iter(values.values()), 0)
    if hasattr(values, "shape"):
        return int(values.shape[0]) if values.shape else 1
    return len(values) if hasattr(values, "__len__") and not isinstance(values, str) else 1


def nearest_hint(absent: Hashable, present: Iterable[Hashable]) -> str:
    """The end of a message that suggests the name which may have been meant, if there is one."""
    import difflib

    by_key = {str(name).strip().casefold(): name for name in present}
    near = difflib.get_close_matches(str(absent).strip().casefold(), by_key, 1)
    return f"; did you mean {by_key[near[0]]!r}?" if near else ""


def require_columns(wanted: Iterable[Hashable], present: Names) -> None:
    known = set(present)
    if lacking := [name for name in wanted if name not in known]:
        raise ValueError(f"X lacks the columns {lacking}{nearest_hint(lacking[0], present)}")


def named_column(frame: Data, name: str, argument: str) -> Data:
    """The column that an argument names, as the frame holds it."""
    if name not in (present := labels_of(frame) if is_frame(frame) else ()):
        hint = nearest_hint(name, present)
        raise ValueError(f"{argument} is {name!r}, but the frame has no such column{hint}")
    return frame[name]


def read_columns(
    frame: Data, wanted: Names, present: Names, *, apart: bool = False
) -> list[Numbers | Factor]:
    """`present` are the frame's labels. With `apart`, it is known not to be one array."""
    if wanted is not present:
        require_columns(wanted, present)
    if (
        not apart
        and len(wanted) > 2 + len(present) / 2
        and (array := as_one_array(frame)) is not None
    ):
        frame = dict(zip(present, array.T, strict=True))
    elif not (is_dict(frame) or has_index(frame) or gives_columns(frame)):
        import narwhals

        frame = narwhals.from_native(frame, eager_only=True).to_arrow()
    given = (
        _pandas_columns(frame, wanted, present)
        if has_index(frame)
        else map(frame.__getitem__, wanted)
    )
    columns = [
        read_column(unwrapped(own), f"column {name!r}")
        for name, own in zip(wanted, given, strict=True)
    ]
    for column in columns[1:] if is_dict(frame) else ():
        if column.rows != columns[0].rows:
            raise ValueError(
                f"the entries of X differ in length: {columns[0].name} has {columns[0].rows} rows, "
                f"and {column.name} has {column.rows}"
            )
    return columns


def _pandas_columns(frame: Data, wanted: Names, present: Names) -> Iterator[Data]:
    """Plain numbers as arrays, if pandas allows: making a Series takes as long as a small fit."""
    array_at = getattr(type(frame), "_get_column_array", None)
    place_of = {name: place for place, name in enumerate(present)}
    for name in wanted:
        own = array_at and array_at(frame, place_of[name])
        yield own if type(own) is np.ndarray and own.dtype in READ_IN_PLACE else frame[name]


def as_one_array(frame: Data) -> Array | None:
    """A pandas frame of one dtype, unless that needs a copy that outlasts reading by column."""
    if not has_index(frame):
        return None
    # The public `dtypes` builds a Series, which takes twice as long as a small fit.
    blocks: Data = getattr(getattr(frame, "_mgr", None), "blocks", ())
    if len(blocks) == 1 and type(values := blocks[0].values) is np.ndarray:
        return values.T if values.dtype in READ_IN_PLACE else None
    rows, cols = frame.shape
    dtypes = {block.dtype for block in blocks} or set(frame.dtypes)
    if len(dtypes) != 1 or not dtypes <= READ_IN_PLACE:
        return None
    if rows * cols > 2**16 and rows > 20 * cols:
        head = frame.iloc[:1]
        if not np.may_share_memory(head.to_numpy(), head.to_numpy()):
            return None
    return np.asarray(frame.to_numpy())


def require_same_index(table: Data, others: Mapping[str, Data]) -> None:
    """Refuses objects whose rows would be paired differently by label and by position."""
    labelled = _indexes("X", table)
    for name, values in others.items():
        if type(values) is not np.ndarray:
            labelled += _indexes(name, values)
    for name, index in labelled[1:]:
        first_name, first = labelled[0]
        if len(index) == len(first) and not index.equals(first):
            raise ValueError(
                f"the index of {name} differs from that of {first_name}; align them, or pass arrays"
            )


def _indexes(name: str, values: Data) -> list[tuple[str, Data]]:
    """The labels that pandas or xarray give to the rows, also of each column in a dict."""
    if has_index(values):
        return [(name, values.index)]
    if is_dict(values):
        return [
            found
            for label, own in values.items()
            if has_index(own) or has_coords(own)
            for found in _indexes(f"column {label!r}" if name == "X" else name, own)
        ]
    first: Names = getattr(values, "dims", ())[:1] if has_coords(values) else ()
    return [(name, values.indexes[dim]) for dim in first if dim in values.indexes]
