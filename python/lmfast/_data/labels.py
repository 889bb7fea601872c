"""Columns as labels: the classes of y, clusters, groups, folds, and the levels of X."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import date
from typing import NamedTuple, Self

import numpy as np

from lmfast._core.exceptions import RowError
from lmfast._core.runtime import native
from lmfast._core.types import Array, Indices, Mask
from lmfast._data.ambiguity import require_distinct_labels
from lmfast._data.arrays import as_numbers, frozen
from lmfast._data.columns import Factor, Numbers, spread
from lmfast._data.reader import distinct_values, hash_labels, recode
from lmfast._data.recipe import Level, plain_levels

_MIDNIGHT = " 00:00:00"
_FLOAT32_LIMIT = 2.0**127
_ZERO_AND_ONE = {np.dtype(kind): frozen(np.array([0, 1], kind)) for kind in (bool, int, float)}


def as_factor(column: Numbers | Factor) -> Factor:
    """A level for each distinct value."""
    if isinstance(column, Factor):
        return column
    if column.values.dtype.kind in "cV":
        held = "complex numbers" if column.values.dtype.kind == "c" else "records"
        raise TypeError(f"{column.name} holds {held}; labels must be real numbers, dates or text")
    keep = None if (missing := column.missing()) is None else ~missing
    values = column.values if keep is None else column.values[keep]
    if (found := _offsets(values)) is None:
        levels, codes = distinct_values(values)
    else:
        offsets, least, occurs = found
        used = np.flatnonzero(occurs)
        levels = (least + used).astype(values.dtype)
        codes = (
            offsets
            if len(used) == len(occurs)
            else (np.cumsum(occurs, dtype=np.intp) - 1).take(offsets)
        )
    return Factor(column.name, spread(codes, keep, -1), levels)


def _offsets(values: Array) -> tuple[Indices, int, Array] | None:
    """Whole numbers less the least of them, that least, and which offsets occur; if they lie close
    enough together to index an array."""
    if values.dtype.kind not in "fiu" or not len(values):
        return None
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64, copy=False)
    if values.dtype.kind == "f" and not np.array_equal(whole, values):
        return None
    found = native.occurring(whole)
    if found is None or not (0 if values.dtype.kind == "u" else -(2**62)) <= found[0] < 2**62:
        return None
    return whole - found[0] if found[0] else whole, *found


def complete_factor(column: Numbers | Factor) -> Factor:
    """`as_factor`, for a role in which every row needs a label."""
    factor = as_factor(column)
    levels = factor.levels
    infinite = np.isinf(levels) if levels.dtype.kind == "f" else np.zeros(len(levels), bool)
    if infinite.any() or factor.missing() is not None:
        row = np.append(infinite, True)[factor.codes].argmax()
        value = column.with_nan()[row] if isinstance(column, Numbers) else "no finite value"
        raise RowError(f"{column.name} has {value} at row ", row, "; every row needs a label")
    return factor


class Tally(NamedTuple):
    """The levels of a factor, and how many rows or how much weight each has.

    Levels that have none are listed only if they belong to a declared order.
    """

    name: str
    levels: Array
    counts: Array
    declared: bool = False
    ordered: bool = False

    @classmethod
    def of(cls, factor: Factor, weights: Array | None = None) -> Self:
        """The factor must have no missing rows."""
        name, codes, levels, declared, ordered = factor
        counts = np.bincount(codes.astype(np.intp, copy=False), weights, len(levels))
        tally = cls(name, levels, counts, declared, ordered)
        return tally if ordered else tally.occurring()

    def take(self, places: Mask | Indices) -> Self:
        return self._replace(levels=self.levels[places], counts=self.counts[places])

    def occurring(self) -> Self:
        return self if self.counts.all() else self.take(self.counts > 0)

    def checked(self) -> Self:
        """The levels that occur, which must not be ambiguous."""
        used = self.occurring()
        if not self.declared:
            require_distinct_labels(self.name, used.levels)
        return used

    def in_order(self) -> Self:
        """Sorted, unless an order was declared."""
        return self if self.ordered else self.take(sort_order(self.levels, self.name))

    def merged(self, other: Tally) -> Tally:
        kinds = {self.levels.dtype.kind, other.levels.dtype.kind}
        common = len(kinds) == 1 or (kinds <= set("biuf") and kinds != set("iu"))
        both = np.concatenate([self.levels, other.levels], dtype=None if common else object)
        ordered = self.ordered and other.ordered and not (self._sorted() and other._sorted())
        if ordered or both.dtype.kind == "O":
            _, codes = hash_labels(both.tolist(), self.name)
            levels = np.empty(codes.max(initial=-1) + 1, both.dtype)
            levels[codes[::-1]] = both[::-1]
        else:
            levels, codes = distinct_values(both)
        counts = np.bincount(codes, np.concatenate([self.counts, other.counts]), len(levels))
        tally = Tally(self.name, levels, counts, self.declared and other.declared, ordered)
        with suppress(TypeError):
            if self.ordered and other.ordered:
                return tally.in_order()._replace(ordered=True)
        return tally

    def _sorted(self) -> bool:
        """Categories that each chunk inferred for itself are sorted, and so their union must be."""
        with suppress(TypeError):
            return bool((self.levels[:-1] < self.levels[1:]).all())
        return False


def sort_order(levels: Array, name: str) -> Indices:
    try:
        return np.argsort(levels, kind="stable")
    except TypeError:
        kinds = sorted({type(label).__name__ for label in levels})
        raise TypeError(f"{name} mixes labels of types {' and '.join(kinds)}") from None


def plainest(labels: Array) -> Array:
    """Objects of one scalar type, in that type's dtype."""
    if labels.dtype.kind == "O" and len(set(map(type, labels))) == 1 and np.isscalar(labels[0]):
        return np.array(labels.tolist())
    return labels


def sorted_labels(column: Numbers | Factor, weights: Array | None = None) -> tuple[Array, Indices]:
    """The labels that occur, in order, and the index of each row's.

    With `weights`, only rows of positive weight can make labels ambiguous.
    """
    factor = complete_factor(column)
    if isinstance(column, Numbers):
        return factor.levels, factor.codes
    _require_unambiguous(factor, weights)
    used = np.flatnonzero(np.bincount(factor.codes, minlength=len(factor.levels)))
    if not factor.ordered:
        used = used[sort_order(factor.levels[used], factor.name)]
    places = np.full(len(factor.levels), -1)
    places[used] = np.arange(len(used))
    return plainest(factor.levels[used]), recode(factor.codes, places)


def _require_unambiguous(factor: Factor, weights: Array | None) -> None:
    if not factor.declared and factor.levels.dtype.kind in "OU":
        Tally.of(factor, None if weights is None else weights != 0).checked()


def cluster_codes(column: Numbers | Factor, weights: Array | None = None) -> Indices:
    """A small whole number for each row, the same for rows with the same label."""
    if isinstance(column, Numbers) and (found := _offsets(column.with_nan())) is not None:
        return found[0]
    factor = complete_factor(column)
    _require_unambiguous(factor, weights)
    return factor.codes.astype(np.intp, copy=False)


def find_classes(
    y: Numbers | Factor, n_threads: int, weights: Array | None = None
) -> tuple[Array, Array]:
    """`sorted_labels`, with the indices in any dtype that the core reads."""
    if isinstance(y, Numbers) and y.nulls is None and y.values.dtype.kind in "bfiu":
        numbers = as_numbers(y.values, y.name)
        if found := native.distinct_labels(numbers, n_threads):
            return np.array(found, y.values.dtype), _numeric_codes(numbers, found)
    return sorted_labels(y, weights)


def _numeric_codes(numbers: Array, classes: list[float]) -> Array:
    if classes == list(range(len(classes))):
        return numbers
    if len(classes) > 16:
        return np.searchsorted(classes, numbers)
    codes = np.zeros(len(numbers), np.uint8)
    for label in np.array(classes[1:], numbers.dtype):
        codes += numbers >= label
    return codes


def encode_classes(
    y: Numbers | Factor, weights: Array | None, n_threads: int
) -> tuple[Array, Array]:
    """`find_classes`, for a fit. A label that only rows of weight 0 have is no class."""
    classes, codes = find_classes(y, n_threads, weights)
    if len(classes) > 2 and weights is not None and not weights.all():
        codes = codes.astype(np.int64, copy=False)
        counted = np.bincount(codes, weights != 0) > 0
        if counted.sum() >= 2:
            classes, codes = classes[counted], np.maximum(np.cumsum(counted) - 1, 0)[codes]
    return frozen(classes), codes


def two_classes(y: Array, n_threads: int) -> tuple[Array, Array] | None:
    """The codes and the classes of a vector that holds 0 and 1, and so is its own codes."""
    if y.ndim == 1 and (classes := _ZERO_AND_ONE.get(y.dtype)) is not None:
        found = native.distinct_labels(y, n_threads)  # of the bytes, for booleans
        return (y, classes) if found == [0, 1] else None
    return None


def may_be_measurements(labels: int, rows: int) -> bool:
    return labels > 20 and 2 * labels > rows


def require_classes(classes: Array, rows: int, *, binary: bool, declared: bool = False) -> None:
    """Refuses too few classes, and measurements that nobody has `declared` to be classes."""
    count = len(classes)
    if count == 0:
        raise ValueError("y has no rows")
    if count == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
    if binary and count > 2:
        raise ValueError(
            f"y has {count} different labels, starting with {classes[:3].tolist()}; use "
            "multinomial for more than two classes, or logistic's trials for counts of successes"
        )
    if not declared and may_be_measurements(count, rows):
        raise ValueError(f"y has {count} different labels in {rows} rows: too many to be classes")


class LabelIndex(NamedTuple):
    """Distinct labels, ready to be looked up."""

    dtype: np.dtype[np.generic]
    place_of: dict[Hashable, int]

    @classmethod
    def of(cls, known: Array) -> Self:
        return cls(known.dtype, {label: place for place, label in enumerate(known.tolist())})

    def places(self, labels: Array) -> Indices:
        """The index of each label among the known ones, or −1."""
        if labels.dtype.kind in "mM" and labels.dtype.kind == self.dtype.kind:
            rounded = labels.astype(self.dtype)  # whose unit decides what tolist() gives
            return np.where(rounded == labels, self._looked_up(rounded), -1)
        return self._looked_up(labels)

    def _looked_up(self, labels: Array) -> Indices:
        return np.array([self.place_of.get(label, -1) for label in labels.tolist()], np.intp)


def places_among(labels: Array, known: Array) -> Indices:
    return LabelIndex.of(known).places(labels)


def _other_spelling(level: object, plain: Level) -> Level | None:
    """A fit's levels hold dates as text, with or without the time of their midnight. And a float32
    0.1 is the level 0.1, though it widens to 0.10000000149."""
    if isinstance(level, date | np.datetime64):
        day = str(plain)
        return day.removesuffix(_MIDNIGHT) if day.endswith(_MIDNIGHT) else day + _MIDNIGHT
    if type(plain) is not float or not abs(plain) < _FLOAT32_LIMIT:
        return None
    widened, shown = float(narrow := np.float32(plain)), float(str(narrow))
    return shown if plain == widened else widened if plain == shown else None


def level_places(levels: Array, place_of: Mapping[Level, int], absent: int = -1) -> list[int]:
    """The place of each level among those of a fit."""
    own = plain_levels(levels)
    places = [place_of.get(level, absent) for level in own]
    for k, level in enumerate(levels) if absent in places else ():
        if places[k] == absent and (other := _other_spelling(level, own[k])) is not None:
            places[k] = place_of.get(other, absent)
    return places


def codes_among(factor: Factor, place_of: Mapping[Level, int]) -> Indices:
    """The codes of the same rows among the levels of a fit, which must include theirs."""
    places = level_places(factor.levels, place_of, -2)
    codes = np.array([*places, -1], np.intp).take(factor.codes)
    if -2 in places and (unseen := codes == -2).any():
        row = unseen.argmax()
        level = plain_levels(factor.levels)[factor.codes[row]]
        raise RowError(
            f"{factor.name} has the level {level!r} at row ", row, ", which the fit never saw"
        )
    return codes


def in_order_of(factor: Factor, model: Factor) -> Factor:
    """Declared as `model` is: its levels come first, and then any others."""
    places = places_among(factor.levels, model.levels)
    new = places < 0
    places[new] = len(model.levels) + np.arange(new.sum())
    parts = [model.levels, factor.levels[new]]
    levels = np.concatenate(parts, dtype=object) if new.any() else model.levels
    return Factor(factor.name, recode(factor.codes, places), levels, model.declared, model.ordered)


def class_indices(y: Numbers | Factor, classes: Array, n_threads: int) -> Indices:
    """The place of each row's label among a fit's classes."""
    labels, codes = find_classes(
        y._replace(declared=True) if isinstance(y, Factor) else y, n_threads
    )
    places = places_among(labels, classes)
    if (places < 0).any():
        unknown = labels.tolist()[places.argmin()]
        raise ValueError(f"y has the label {unknown!r}, which is not among the fit's classes")
    return places[codes.astype(np.intp)]
