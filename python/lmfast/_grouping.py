"""Sorts rows into groups by their keys."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmfast._frames import is_frame, labels_of
from lmfast._inputs import require_rows
from lmfast._labels import as_labels, categories_of, cluster_codes, factorize, sort_classes
from lmfast._runtime import native


class Grouping(NamedTuple):
    keys: NDArray[Any]  # in order
    rows: NDArray[np.intp]  # in that order; empty if they are so already
    starts: NDArray[np.intp]  # of each group among those, and then their number


def key_columns(groups: Any, X: Any, y: Any) -> dict[str, Any]:
    """`groups` as arguments with a value for each row: one, or one for each column of keys."""
    named = isinstance(X, str) and isinstance(groups, list) and is_frame(y)
    if named and 0 < len(groups) <= len(labels_of(y)) and set(groups) <= set(labels_of(y)):
        groups = dict(zip(groups, groups, strict=True))
    if not is_frame(groups):
        return {"groups": groups}
    return {f"groups[{name!r}]": groups[name] for name in labels_of(groups)}


def group_rows(columns: dict[str, Any], rows: int) -> Grouping:
    if rows == 0 or not columns:
        raise ValueError("X has no rows" if columns else "groups has no columns")
    coded = [_keys_and_codes(values, name, rows) for name, values in columns.items()]
    joint = coded[0][1]
    for _, codes in coded[1:]:
        places = cluster_codes(codes)
        joint = cluster_codes(joint) * (int(places.max()) + 1) + places

    order, starts = np.empty(0, np.intp), np.flatnonzero(joint[1:] != joint[:-1]) + 1
    if (joint[starts] > joint[starts - 1]).all():
        starts = np.concatenate([[0], starts, [rows]])
    else:
        places = cluster_codes(joint)
        order, starts = native.rows_by_group(places, int(places.max()) + 1)
        starts = np.unique(starts)
    firsts = order[starts[:-1]] if len(order) else starts[:-1]
    parts = [codes[firsts] if keys is None else keys[codes[firsts]] for keys, codes in coded]
    keys = parts[0]
    if len(parts) > 1:
        plain = (list(part) if part.dtype.kind in "mM" else part.tolist() for part in parts)
        keys = np.fromiter(zip(*plain, strict=True), object, len(firsts))
    keys.flags.writeable = False
    return Grouping(keys, order, starts)


def _keys_and_codes(values: Any, name: str, rows: int) -> tuple[NDArray[Any] | None, NDArray[Any]]:
    """Whole numbers stand for themselves, and other keys are numbered in their order."""
    if hasattr(values, "isna") and categories_of(values) is not None and not values.isna().any():
        factor = getattr(values, "cat", values)
        require_rows(values, name, rows)
        keys, _ = sort_classes(np.asarray(factor.categories), factor.categories)
        return keys, np.asarray(factor.codes)
    values, labels = as_labels(values, name)
    require_rows(labels, name, rows)
    categories = categories_of(values)
    if labels.dtype.kind in "iu" and categories is None:
        return None, labels
    # Keys often come in runs, and comparing neighbours is far quicker than sorting them.
    starts = np.arange(rows)
    if labels.dtype.kind != "O":
        starts = starts[np.append(True, labels[1:] != labels[:-1])]
    try:
        distinct, codes = factorize(labels[starts], name)
    except ValueError:
        distinct, codes = factorize(labels, name)  # for the right row in its message
    keys, order = sort_classes(distinct, categories, name)
    return keys, np.repeat(np.argsort(order)[codes], np.diff(starts, append=rows))
