"""What is done with one chunk of a source, wherever that chunk lies."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Array, Floats
from lmfast._data.absorbed import effect_role
from lmfast._data.arrays import View
from lmfast._data.columns import Factor, Numbers
from lmfast._data.fitting import FitFrame, code, labels_in, numbers_of, read_fit, row_numbers
from lmfast._data.frames import count_rows
from lmfast._data.labels import LabelIndex, Tally, complete_factor, find_classes
from lmfast._data.model_data import UserRows
from lmfast._data.model_frame import ModelFrame, Request
from lmfast._data.recipe import Recipe
from lmfast._data.roles import takes_classes
from lmfast._data.several import CLUSTER_ROLES
from lmfast._data.splits import RandomFolds
from lmfast._data.table import cells_in
from lmfast._streaming.chunks import Piece, naming_chunk
from lmfast._streaming.first_pass import FirstPass, Layout, Moments, Schema

# The core's arrays, in order. "groups" are clusters, or the folds of cross-validation.
ROLES = ("X", "y", "sample_weight", "offset", "trials", "groups", "factors")

type Arrays = Mapping[str, View | None]


class Answer(NamedTuple):
    message: Floats
    checksums: Floats


@dataclass(frozen=True)
class ChunkReader:
    """It is sent to the workers with each pass, so it holds no rows."""

    request: Request  # with no data but any formula, and what serves every chunk: numbers and names
    accepted: tuple[str, ...]  # the arguments that a chunk may bring
    folds: RandomFolds | None
    with_gram: bool

    # From the first pass:
    recipe: Recipe | None = None
    indexes: dict[str, LabelIndex] = field(default_factory=dict)

    def first_pass(self, piece: Piece, index: int) -> FirstPass:
        with naming_chunk(index):
            if (read := self._read(piece)) is None:
                return FirstPass()
            frame = read.frame
            if _is_empty(frame):
                return FirstPass(None, None, frame.n_dropped, frame.emptied_by)
            observed = read.observe() if self.recipe is None else ()
            schema = Schema(Layout.of(frame), frame.recipe, read.intercept, observed)
            if any(seen.tally is not None for seen in observed):
                return FirstPass(schema)
            with UserRows(frame.keep):
                return FirstPass(schema, self._moments(read, index), frame.n_dropped)

    def _moments(self, read: FitFrame, index: int) -> Moments:
        frame, n_threads = read.frame, self.request.n_threads
        recipe = self.recipe or read.learn()
        X, values = code(frame, recipe, n_threads)
        arrays, labels = self._arrays(frame, X, index)
        numeric = {**arrays, **dict.fromkeys(labels.keys() & ROLES, np.empty((frame.rows, 0)))}
        with_targets = self.request.response in ("a number", "numbers")
        sums = native.first_pass(
            _in_order(numeric), read.intercept, with_targets, self.with_gram, n_threads
        )
        weights, trials = (numbers_of(frame.roles, role) for role in ("sample_weight", "trials"))
        live = weights if trials is None else (trials > 0) * (1 if weights is None else weights)
        tallies = {role: Tally.of(factor, live) for role, factor in labels.items()}
        checksums, cells = self._checksums(arrays, labels), cells_in(values, recipe)
        return Moments(recipe, sums, checksums, cells, tallies, frame.rows, (frame.rows, index))

    def answer(self, request: Floats, layout: Layout, piece: Piece, index: int) -> Answer | None:
        assert self.recipe is not None
        with naming_chunk(index):
            if (read := self._read(piece)) is None or _is_empty(frame := read.frame):
                return None
            layout.require_same(Layout.of(frame))
            with UserRows(frame.keep):
                X, _ = code(frame, self.recipe, self.request.n_threads)
                arrays, labels = self._arrays(frame, X, index)
                coded = {role: _recoded(own, self.indexes[role]) for role, own in labels.items()}
                message = native.answer(
                    request, _in_order({**arrays, **_joined(coded)}), self.request.n_threads
                )
            return Answer(message, self._checksums(arrays, labels))

    def _read(self, piece: Piece) -> FitFrame | None:
        """None if the chunk has no rows."""
        X, y, own = piece
        formula, _, response, intercept, missing, shared, n_threads = self.request
        if odd := [name for name in own if name not in self.accepted]:
            raise ValueError(f"this fit takes no {odd[0]!r} from a chunk, or has been given one")
        if count_rows(X) == 0 and (y is None or count_rows(y) == 0):
            return None
        X, y = (X, y) if formula is None else (formula, X)
        request = Request(X, y, response, intercept, missing, {**shared, **own}, n_threads)
        return read_fit(request, chunk=True)

    def _arrays(self, frame: ModelFrame, X: View, index: int) -> tuple[Arrays, dict[str, Factor]]:
        """The roles that hold numbers, and those that hold labels."""
        roles, labels = frame.roles, {}
        arrays: dict[str, View | None] = dict(
            zip(ROLES[1:-2], (numbers_of(roles, "y"), *row_numbers(roles)), strict=True)
        )
        if takes_classes(self.request.response, roles):
            y = labels_in(roles, "y")
            if isinstance(y, Numbers):
                classes, codes = find_classes(y, self.request.n_threads)
                y = Factor(y.name, codes, classes)
            labels["y"] = complete_factor(y)
        for role in roles.keys() & {"cluster", "cv"}:
            labels["groups"] = complete_factor(labels_in(roles, role))
        for role in (CLUSTER_ROLES[1], *map(effect_role, frame.recipe.effects)):
            if role in roles:
                labels[role] = complete_factor(labels_in(roles, role))
        if self.folds is not None:
            folds = self.folds.deal(frame.rows, index)
            labels["groups"] = Factor("cv", folds, np.arange(self.folds.n_folds))
        return arrays | {"X": X}, labels

    def _checksums(self, arrays: Arrays, labels: dict[str, Factor]) -> Floats:
        stamps = {role: _at_codes(_stamps(own.levels), own) for role, own in labels.items()}
        return native.checksums(_in_order({**arrays, **_joined(stamps)}), self.request.n_threads)


def _is_empty(frame: ModelFrame) -> bool:
    weights = numbers_of(frame.roles, "sample_weight")
    return not frame.rows or (weights is not None and not weights.any())


def _in_order(arrays: Arrays) -> list[View | None]:
    return [arrays.get(role) for role in ROLES]


def _joined(coded: dict[str, Array]) -> dict[str, Array]:
    """With both ways of clusters as one array, and all the absorbed factors as another."""
    joined = {role: own for role, own in coded.items() if role in ROLES}
    others = {role: own for role, own in coded.items() if role not in ROLES}
    if CLUSTER_ROLES[1] in others:
        joined["groups"] = np.array([joined["groups"], others.pop(CLUSTER_ROLES[1])]).T
    return joined | {"factors": np.array(list(others.values())).T} if others else joined


def _stamps(labels: Array) -> Array:
    """A number for each label that depends on that label alone."""
    if labels.dtype.kind in "biuf":
        return labels.astype(float)
    return np.array([zlib.crc32(repr(label).encode()) for label in labels.tolist()], float)


def _recoded(factor: Factor, index: LabelIndex) -> Array:
    """An unknown label has no weight, unless the rows have changed, which their checksums tell."""
    return _at_codes(np.maximum(index.places(factor.levels), 0), factor)


def _at_codes(values: Array, factor: Factor) -> Array:
    """The value of each row's level. Labels are often their own indices, and then need no copy."""
    if factor.codes.itemsize == 8 and np.array_equal(values, np.arange(len(values))):
        return factor.codes
    return values[factor.codes.astype(np.intp, copy=False)]
