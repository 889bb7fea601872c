"""Turns `cv` into parts of rows, and how often each split trains on or holds out each part."""

import numbers
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lmfast._inputs import as_array, as_count, require_rows
from lmfast._labels import cluster_codes

# the part of each row; and splits by parts, for training and for holding out
Splits: TypeAlias = tuple[NDArray[Any], NDArray[np.uint8], NDArray[np.uint8]]

MOST_SPLITS = 5_000


def assign_folds(
    count: int, live: NDArray[np.bool_], classes: NDArray[Any] | None, seed: int
) -> NDArray[np.int64]:
    """Deals the live rows into folds at random, each class evenly."""
    rows = np.flatnonzero(live)
    if count > len(rows):
        raise ValueError(f"cv is {count}, but there are only {len(rows)} rows")
    np.random.default_rng(seed).shuffle(rows)
    if classes is not None:
        if (lone := np.bincount(labels := classes[rows].astype(np.intp)) == 1).any():
            row = rows[lone[labels]][0]
            raise ValueError(f"row {row} is alone in its class, so no split could hold it out")
        rows = rows[np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")]
    folds = np.zeros(len(live), np.int64)
    folds[rows] = np.resize(np.arange(count), len(rows))
    return folds


def as_splits(
    cv: Any, live: NDArray[np.bool_], classes: NDArray[Any] | None, y: Any, seed: int
) -> Splits:
    if isinstance(cv, numbers.Integral):
        count = fold_count(cv)
        return each_fold(assign_folds(count, live, classes, seed), count)
    if hasattr(cv, "get_n_splits") and not isinstance(cv, type):
        return _from_pairs(cv.split(np.zeros((len(live), 1)), y), len(live))
    if isinstance(cv, str) or not np.iterable(cv):
        raise TypeError(f"cv must be a number of folds, their labels, or splits, not {cv!r}")
    items: Any = cv if hasattr(cv, "__len__") else list(cv)
    if len(items) and np.iterable(first := next(iter(items))) and not isinstance(first, str):
        return _from_pairs(items, len(live))
    codes = cluster_codes(items, "cv")
    require_rows(codes, "cv", len(live))
    used = np.bincount(codes, live) > 0
    return each_fold(np.maximum(np.cumsum(used) - 1, 0)[codes], int(used.sum()))


def fold_count(cv: Any) -> int:
    return _limited(as_count(cv, "cv", least=2))


def _limited(count: int) -> int:
    if count > MOST_SPLITS:
        raise ValueError(f"cv is limited to {MOST_SPLITS:,} splits")
    return count


def each_fold(folds: NDArray[Any], count: int) -> Splits:
    held_out = np.eye(_limited(count), dtype=np.uint8)
    return folds, 1 - held_out, held_out


def _from_pairs(pairs: Iterable[Any], rows: int) -> Splits:
    sides, parts = [], np.zeros(rows, np.int64)
    for pair in pairs:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError("each split of cv must be a pair: training rows, and held-out rows")
        for side in pair:
            counts = _counts(side, rows)
            sides.append(counts)
            keys = parts * (int(counts.max()) + 1) + counts
            parts = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        _limited(len(sides) // 2)
    if not sides:
        raise ValueError("cv has no splits; a generator of them can be used only once")
    example = np.empty(parts.max() + 1, np.intp)
    example[parts] = np.arange(rows)
    table = np.array([counts[example] for counts in sides])
    return parts, table[0::2], table[1::2]


def _counts(side: Any, rows: int) -> NDArray[np.uint8]:
    """How many times each row is among these indices, or in this mask."""
    chosen = as_array(side, "cv")
    if chosen.dtype == bool and chosen.shape == (rows,):
        return chosen.astype(np.uint8)
    whole = chosen.ndim == 1 and (chosen.dtype.kind in "iu" or not len(chosen))
    if not whole or not ((chosen >= 0) & (chosen < rows)).all():
        raise ValueError(f"the splits of cv must hold row positions from 0 to {rows - 1}, or masks")
    counts = np.bincount(chosen.astype(np.intp), minlength=rows)
    if counts.max() > 255:
        raise ValueError(f"a split of cv has row {counts.argmax()} over 255 times")
    return counts.astype(np.uint8)
