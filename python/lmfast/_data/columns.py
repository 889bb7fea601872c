"""A column, once it has been read: numbers, or codes with levels, and its missing rows.

The `name` of each is how messages refer to it, such as "y" or "column 'age'".
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Array, Data, Indices, Mask, Names
from lmfast._data.arrays import READ_IN_PLACE, is_real
from lmfast._data.containers import is_sparse


class Numbers(NamedTuple):
    """Numbers, booleans or dates. NaN and NaT are missing; `nulls` serves dtypes that lack them."""

    name: str
    values: Array
    nulls: Mask | None = None

    @property
    def rows(self) -> int:
        return len(self.values)

    def missing(self) -> Mask | None:
        if self.values.dtype.kind in "fmM":
            return _unless_empty(np.isnan(self.values))
        return self.nulls

    def take(self, rows: Mask | Indices) -> Numbers:
        nulls = None if self.nulls is None else _unless_empty(self.nulls[rows])
        return Numbers(self.name, self.values[rows], nulls)

    def without(self, gone: Mask) -> Numbers:
        """The same, with these rows missing too."""
        if self.values.dtype.kind not in "fmM":
            return Numbers(self.name, self.values, union([self.nulls, gone]))
        values = self.values.copy()
        values[gone] = None
        return Numbers(self.name, values)

    def with_nan(self) -> Array:
        """The values, as floats if any is null."""
        return self.values if self.nulls is None else np.where(self.nulls, np.nan, self.values)


class Factor(NamedTuple):
    """Indices into distinct `levels`, with −1 where missing."""

    name: str
    codes: Array
    levels: Array
    declared: bool = False  # A categorical dtype or C() says that levels are meant.
    ordered: bool = False  # The levels are in the order to use; otherwise they are to be sorted.

    @property
    def rows(self) -> int:
        return len(self.codes)

    @property
    def holds_numbers(self) -> bool:
        return all(type(level) is not str and is_real(type(level)) for level in self.levels)

    def missing(self) -> Mask | None:
        return _unless_empty(self.codes < 0)

    def take(self, rows: Mask | Indices) -> Self:
        return self._replace(codes=self.codes[rows])

    def without(self, gone: Mask) -> Self:
        return self._replace(codes=np.where(gone, -1, self.codes))


class Matrix(NamedTuple):
    """Several columns of numbers, dense or CSR: an X, a y, or the basis of a spline."""

    name: str
    values: Data
    labels: Names | None = None
    spans_intercept: bool = False  # The columns sum to 1.

    @property
    def rows(self) -> int:
        return int(self.values.shape[0])

    def missing(self) -> Mask | None:
        values = self.values
        if not is_sparse(values):
            return _unless_empty(np.isnan(values).any(axis=1))
        found = np.zeros(self.rows, bool)
        entries = np.flatnonzero(np.isnan(values.data))
        found[np.searchsorted(values.indptr, entries, "right") - 1] = True
        return _unless_empty(found)

    def take(self, rows: Mask | Indices) -> Self:
        return self._replace(values=self.values[rows])

    def without(self, gone: Mask) -> Self:
        return self._replace(values=np.where(gone[:, None], np.nan, self.values))


type Column = Numbers | Factor | Matrix


def _unless_empty(mask: Mask) -> Mask | None:
    return mask if np.count_nonzero(mask) else None


def union(masks: Iterable[Mask | None]) -> Mask | None:
    total = None
    for mask in masks:
        if mask is not None:
            total = mask if total is None else total | mask
    return total


def missing_in(columns: Iterable[Column], n_threads: int) -> Mask | None:
    """The rows that any column lacks. The core first rules out the floats that have no NaN."""
    floats, suspects = [], []
    for column in columns:
        values = None if isinstance(column, Factor) else column.values
        if (
            type(values) is np.ndarray
            and values.dtype in READ_IN_PLACE
            and values.dtype.kind == "f"
        ):
            floats.append((column, values))
        else:
            suspects.append(column)
    if floats:
        suspects += [floats[k][0] for k in native.with_nan([v for _, v in floats], n_threads)]
    return union(column.missing() for column in suspects)


def require_complete(columns: Iterable[Column]) -> None:
    """Names the first row that any column lacks."""
    firsts = []
    for column in columns:
        if (missing := column.missing()) is not None:
            firsts += [(row, column.name) for row in np.flatnonzero(missing)[:1]]
    if firsts:
        row, name = min(firsts)
        raise ValueError(
            f"X has a missing value at row {row}, {name}; missing='drop' leaves such rows out"
        )


def spread(values: Array, keep: Mask | None, fill: float = np.nan) -> Array:
    """A row for each row that was given, from one for each that was kept."""
    if keep is None:
        return values
    full = np.full((len(keep), *values.shape[1:]), fill, np.result_type(values, fill))
    full[keep] = values
    return full
