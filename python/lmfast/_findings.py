"""What the first pass over a source learns of its chunks: columns, levels, labels and moments."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lmfast._frames import Coding, Column, learn_coding
from lmfast._inputs import Floats, Names, width
from lmfast._labels import factorize
from lmfast._runtime import native


class Layout(NamedTuple):
    """What all chunks must have in common."""

    levels: dict[str, list[Any]]  # that a formula has found for itself
    columns: int
    names: Names | None
    response: tuple[int, ...]  # the shape of a row's y
    targets: Names | None
    arguments: frozenset[str]

    @classmethod
    def of(cls, arrays: dict[str, Any], fields: dict[str, Any]) -> Self:
        y, others = arrays["y"], frozenset(arrays) - {"X", "y"}
        response = y.shape[1:] if isinstance(y, np.ndarray) else ()
        states = getattr(fields.get("_spec"), "encoder_state", {})
        levels = {term: list(state.get("categories", ())) for term, (_, state) in states.items()}
        return cls(
            levels, width(arrays["X"]), fields["_names"], response, fields.get("_targets"), others
        )

    def require_same(self, other: "Layout") -> None:
        if odd := [term for term, own in self.levels.items() if own != other.levels.get(term, own)]:
            raise ValueError(
                f"the levels of {odd[0]} vary from chunk to chunk; make it a column of text, or "
                "one with a categorical dtype"
            )
        subjects = (
            "number of columns of X",
            "names of X",
            "shape of a row of y",
            "names of y",
            "other arguments",
        )
        for subject, own, theirs in zip(subjects, self[1:], other[1:], strict=True):
            if own != theirs:
                shown = [sorted(v) if isinstance(v, frozenset) else v for v in (own, theirs)]
                raise ValueError(f"chunks differ in the {subject}: {shown[0]} and {shown[1]}")


def merge_orders(first: list[Any], second: list[Any]) -> list[Any]:
    """Sorted if both are, as text is; or else in the order of the categories."""
    both = list(dict.fromkeys([*first, *second]))
    with suppress(TypeError):
        if first == sorted(first) and second == sorted(second):
            return sorted(both)
    return both


class Levels(NamedTuple):
    order: list[Any] | None  # None for numbers
    seen: frozenset[Any]

    @classmethod
    def of(cls, column: Column) -> Self:
        return cls(column.levels, frozenset(learn_coding([column], True)[0][1] or ()))

    def merged(self, other: "Levels") -> "Levels":
        if self.order is None or other.order is None:
            return other if self.order is None else self
        return Levels(merge_orders(self.order, other.order), self.seen | other.seen)

    def as_column(self, name: Hashable) -> Column:
        """One with a row for each level that was seen."""
        seen = None if self.order is None else [level for level in self.order if level in self.seen]
        return Column(name, np.arange(len(seen or ())), seen)


class LabelIndex(NamedTuple):
    dtype: np.dtype[Any]
    place_of: dict[Any, int]

    def recode(self, labels: NDArray[Any], codes: NDArray[Any]) -> NDArray[Any]:
        """From a chunk's own codes. A label that is not known has no weight, unless the rows have
        changed, which their fingerprint tells."""
        if labels.dtype.kind == self.dtype.kind and self.dtype.kind in "mM":
            labels = labels.astype(self.dtype)  # whose unit decides what tolist() gives
        places = [self.place_of.get(label, 0) for label in labels.tolist()]
        same = places == list(range(len(places)))
        return codes if same else np.array(places)[codes.astype(np.intp)]


class Tally(NamedTuple):
    """The labels that rows of positive weight have, and the total weight of each."""

    labels: NDArray[Any]
    weights: Floats

    @classmethod
    def of(cls, labels: NDArray[Any], codes: NDArray[Any], weights: NDArray[Any] | None) -> Self:
        totals = np.bincount(codes.astype(np.intp, copy=False), weights, len(labels)).astype(float)
        return cls(labels[totals > 0], totals[totals > 0])

    def indexed(self) -> "LabelIndex":
        return LabelIndex(self.labels.dtype, {v: k for k, v in enumerate(self.labels.tolist())})

    def merged(self, other: "Tally") -> "Tally":
        kinds = {self.labels.dtype.kind, other.labels.dtype.kind}
        dtype = None if len(kinds) == 1 or (kinds <= set("biuf") and kinds != set("iu")) else object
        labels = np.concatenate([self.labels, other.labels], dtype=dtype)
        return self.of(*factorize(labels, "y"), np.concatenate([self.weights, other.weights]))


@dataclass(frozen=True)
class Findings:
    """With `levels`, there are factors, and the pass must be made again with their coding."""

    levels: dict[Hashable, Levels] = field(default_factory=dict)
    survey: Floats | None = None
    fingerprint: int = 0
    layout: Layout | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    tallies: dict[str, Tally] = field(default_factory=dict)
    order: list[Any] | None = None  # of the categories of y
    dropped: int = 0
    rows: int = 0
    largest: tuple[int, int] = (0, 0)  # the rows and the index of an early, large chunk

    def merged(self, other: "Findings") -> "Findings":
        dropped = self.dropped + other.dropped
        if self.levels or other.levels:
            shared = {
                name: own.merged(other.levels[name])
                for name, own in self.levels.items()
                if name in other.levels
            }
            return Findings(self.levels | other.levels | shared, fields=self.fields or other.fields)
        if self.layout is None or other.layout is None:
            return replace(other if self.layout is None else self, dropped=dropped)
        self.layout.require_same(other.layout)
        return Findings(
            survey=native.merge_surveys(self.survey, other.survey),
            fingerprint=(self.fingerprint + other.fingerprint) % 2**64,
            layout=self.layout,
            fields=self.fields,
            tallies={role: own.merged(other.tallies[role]) for role, own in self.tallies.items()},
            order=self.order and other.order and merge_orders(self.order, other.order),
            dropped=dropped,
            rows=self.rows + other.rows,
            largest=other.largest if other.largest[0] > 2 * self.largest[0] else self.largest,
        )

    def coding(self) -> Coding:
        columns = [own.as_column(name) for name, own in self.levels.items()]
        return learn_coding(columns, self.fields["fit_intercept"])
