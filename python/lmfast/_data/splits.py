"""Turns `cv` into parts of rows, and how often each split trains on or holds out each part."""

import numbers
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lmfast._core.checks import as_count
from lmfast._core.exceptions import RowError
from lmfast._core.types import Array, Data, Indices, Mask
from lmfast._data.arrays import View, as_array, row_weights
from lmfast._data.columns import spread
from lmfast._data.containers import is_column, is_frame
from lmfast._data.model_data import ModelData, in_memory

# the part of each row; and splits by parts, for training and for holding out
type Splits = tuple[View, Array, Array]

MOST_SPLITS = 5_000


class RandomFolds(NamedTuple):
    """Asks each chunk of a source to deal its own rows into folds."""

    n_folds: int
    seed: int

    def deal(self, rows: int, chunk: int) -> Indices:
        rng = np.random.default_rng([self.seed, chunk])
        return (rng.permutation(rows) + rng.integers(self.n_folds)) % self.n_folds


def holds_labels(cv: Data) -> bool:
    """Whether `cv` has a fold label for each row, or names a column that does."""
    if isinstance(cv, list | tuple):
        return bool(cv) and (isinstance(cv[0], str) or not np.iterable(cv[0]))
    if isinstance(cv, str | range) or is_column(cv) or is_frame(cv):
        return True
    return getattr(cv, "ndim", 0) > 0 and cv.shape[1:] in ((), (1,))


def assign_folds(count: int, live: Mask, classes: Array | None, seed: int) -> Array:
    """Deals the live rows into folds at random, each class evenly."""
    rows = np.flatnonzero(live)
    if count > len(rows):
        raise ValueError(f"cv is {count}, but there are only {len(rows)} rows")
    np.random.default_rng(seed).shuffle(rows)
    if classes is not None:
        if (lone := np.bincount(labels := classes[rows].astype(np.intp)) == 1).any():
            row = rows[lone[labels]][0]
            raise RowError("row ", row, " is alone in its class, so no split could hold it out")
        rows = rows[np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")]
    folds = np.zeros(len(live), np.int64)
    folds[rows] = np.resize(np.arange(count), len(rows))
    return folds


def as_splits(cv: Data, data: ModelData, seed: int) -> Splits:
    """Splitters and pairs count all the rows that were given, the dropped ones too."""
    if data.groups is not None and not isinstance(data.groups, np.ndarray):
        return each_fold(data.groups, data.n_folds)
    y, keep = in_memory(data.y), data.keep
    live = row_weights(data.weights, len(y)) > 0
    if data.trials is not None:
        live &= in_memory(data.trials) != 0
    if data.groups is not None:
        used = np.bincount(data.groups, live) > 0
        return each_fold(np.maximum(np.cumsum(used) - 1, 0)[data.groups], int(used.sum()))
    if isinstance(cv, numbers.Integral):
        count = fold_count(cv)
        return each_fold(
            assign_folds(count, live, None if data.classes is None else y, seed), count
        )
    if hasattr(cv, "get_n_splits") and not isinstance(cv, type):
        y = y if data.classes is None else y.astype(np.intp)
        y = spread(y, keep, 0)
        cv = cv.split(np.zeros((len(y), 1)), y if data.classes is None else data.classes[y])
    elif not np.iterable(cv):
        raise TypeError(f"cv must be a number of folds, their labels, or splits, not {cv!r}")
    return _from_pairs(cv, np.ones(len(y), bool) if keep is None else keep)


def fold_count(cv: object) -> int:
    return _limited(as_count(cv, "cv", least=2))


def _limited(count: int) -> int:
    if count > MOST_SPLITS:
        raise ValueError(f"cv is limited to {MOST_SPLITS:,} splits")
    return count


def each_fold(folds: View, count: int) -> Splits:
    held_out = np.eye(_limited(count), dtype=np.uint8)
    return folds, 1 - held_out, held_out


def _from_pairs(pairs: Iterable[Data], keep: Mask) -> Splits:
    rows = np.count_nonzero(keep)
    sides, parts = [], np.zeros(rows, np.int64)
    for pair in pairs:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError("each split of cv must be a pair: training rows, and held-out rows")
        for side in pair:
            counts = _counts(side, len(keep))[keep]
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


def _counts(side: Data, rows: int) -> Array:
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
