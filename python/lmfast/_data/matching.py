"""Arguments that carry labels are matched by them, and never by position."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from lmfast._core.types import Data
from lmfast._data.containers import has_index, is_frame
from lmfast._data.frames import labels_of, nearest_hint


def _is_positional(labels: Sequence[Hashable], wanted: Sequence[Hashable]) -> bool:
    """pandas numbers what was given no labels."""
    return list(labels) == list(range(len(labels))) and not set(labels) <= set(wanted)


def _places(labels: Sequence[Hashable], wanted: Sequence[Hashable], name: str) -> list[int]:
    place_of = {label: place for place, label in enumerate(wanted)}
    if unknown := [label for label in labels if label not in place_of]:
        raise ValueError(
            f"{name} has the label {unknown[0]!r}, which is not among "
            f"{list(wanted[:12])}{nearest_hint(unknown[0], wanted)}"
        )
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} has a label twice")
    return [place_of[label] for label in labels]


def by_label(given: Data, wanted: Sequence[Hashable], name: str, fill: float | None = None) -> Data:
    """A dict or Series in the `wanted` order, or a frame with its columns so; all else as it is.

    Labels that it lacks get `fill`, or are an error without that.
    """
    if isinstance(given, Mapping) or (is_frame(given) and not has_index(given)):
        labels: Sequence[Hashable] = labels_of(given)
        parts = [np.asarray(given[label]) for label in labels]
    elif has_index(given):
        labels, parts = given.keys().tolist(), list(given.to_numpy().T)
        if _is_positional(labels, wanted):
            return given.to_numpy()
    else:
        return given
    by_place = dict(zip(_places(labels, wanted, name), parts, strict=True))
    if fill is None and len(by_place) < len(wanted):
        lacking = [label for place, label in enumerate(wanted) if place not in by_place]
        raise ValueError(
            f"{name} must be labelled with all of {list(wanted[:12])}, but lacks {lacking[:12]}"
        )
    ordered = [by_place.get(place, fill or 0) for place in range(len(wanted))]
    return np.stack(np.broadcast_arrays(*ordered), axis=-1)


def rows_by_label(given: Data, wanted: Sequence[Hashable], name: str) -> Data:
    """A pandas frame with its rows in the `wanted` order; all else as it is."""
    if not (has_index(given) and given.ndim == 2) or _is_positional(given.index.tolist(), wanted):
        return given
    return given.iloc[np.argsort(_places(given.index.tolist(), wanted, name))]
