"""Sorts rows into groups by their keys."""

from typing import NamedTuple

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Array, Data, Indices
from lmfast._data.arrays import frozen
from lmfast._data.columns import Factor, Numbers
from lmfast._data.containers import unwrapped
from lmfast._data.labels import cluster_codes, sorted_labels
from lmfast._data.model_data import ModelData, UserRows
from lmfast._data.several import columns_in


class Grouping(NamedTuple):
    keys: Array  # in order
    rows: Indices  # in that order; empty if they are so already
    starts: Indices  # of each group among those, and then their number


def key_columns(groups: Data, X: Data, y: Data) -> dict[str, Data]:
    """`groups` as arguments with a value for each row: one, or one for each column of keys."""
    groups = unwrapped(groups)
    if (columns := columns_in(groups, unwrapped(y) if isinstance(X, str) else None)) is None:
        return {"groups": groups}
    return {f"groups[{name!r}]": own for name, own in columns.items()}


def group_rows(data: ModelData) -> Grouping:
    """A group whose rows were all dropped for their weight of 0 is listed, and is empty."""
    columns, keyed = data.keys
    if len(data.X) == 0 or not columns:
        raise ValueError("X has no rows" if columns else "groups has no columns")
    with UserRows(keyed):
        grouping = _sorted_by(columns)
    if data.keep is None or columns[0].rows == len(data.X):
        return grouping
    keys, order, starts = grouping
    kept = data.keep if keyed is None else data.keep[keyed]
    if len(order):
        places, kept = (np.cumsum(kept) - 1)[order], kept[order]
        order = places[kept]
    return Grouping(keys, order, np.append(0, np.cumsum(kept))[starts])


def _sorted_by(columns: tuple[Numbers | Factor, ...]) -> Grouping:
    coded = list(map(_keys_and_codes, columns))
    joint = coded[0][1]
    for _, codes in coded[1:]:
        places = _compact(codes)
        joint = _compact(joint) * (int(places.max()) + 1) + places

    order, starts = np.empty(0, np.intp), np.flatnonzero(joint[1:] != joint[:-1]) + 1
    if (joint[starts] > joint[starts - 1]).all():
        starts = np.concatenate([[0], starts, [len(joint)]])
    else:
        places = _compact(joint)
        order, starts = native.rows_by_group(places, int(places.max()) + 1)
        starts = np.unique(starts)
    firsts = order[starts[:-1]] if len(order) else starts[:-1]
    parts = [codes[firsts] if keys is None else keys[codes[firsts]] for keys, codes in coded]
    keys = parts[0]
    if len(parts) > 1:
        plain = (list(part) if part.dtype.kind in "mM" else part.tolist() for part in parts)
        keys = np.fromiter(zip(*plain, strict=True), object, len(firsts))
    return Grouping(frozen(keys), order, starts)


def _compact(codes: Array) -> Indices:
    """Small whole numbers in the same order."""
    return cluster_codes(Numbers("groups", codes))


def _keys_and_codes(column: Numbers | Factor) -> tuple[Array | None, Array]:
    """Whole numbers stand for themselves, and other keys are numbered in their order."""
    if isinstance(column, Factor):
        return sorted_labels(column)
    values = column.values
    if values.dtype.kind in "iu":
        return None, values
    # Keys often come in runs, and comparing neighbours is far quicker than sorting them.
    first_of_run = np.append(True, values[1:] != values[:-1])
    with UserRows(first_of_run):
        keys, codes = sorted_labels(column.take(first_of_run))
    return keys, codes[np.cumsum(first_of_run) - 1]
