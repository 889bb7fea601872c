"""What is done with one chunk of a source, wherever that chunk lies."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmfast import _frames, _inputs
from lmfast._chunks import Piece
from lmfast._findings import Findings, Layout, Levels, Tally
from lmfast._frames import Coding, Column
from lmfast._inputs import Floats
from lmfast._labels import categories_of, factorize, find_classes
from lmfast._reading import Missing, NoRowsError, read_in_memory
from lmfast._runtime import native

# The core's arrays, in order. "groups" are clusters, or the folds of cross-validation.
ROLES = ("X", "y", "sample_weight", "offset", "trials", "groups")


class Answer(NamedTuple):
    message: Floats
    fingerprint: int


class _NewLevelsError(Exception):
    """A chunk has factors, so its columns depend on the levels in all the others."""


@dataclass(frozen=True)
class ChunkReader:
    """It is sent to the workers with each pass, so it holds no rows."""

    formula: str | None
    missing: Missing
    intercept: bool
    task: str
    accepted: tuple[str, ...]  # of the arguments that a chunk may bring
    shared: dict[str, Any]  # arguments for every chunk: numbers, and names of columns
    folds: tuple[int, int] | None  # their count and their seed
    threads: int

    # From the first pass:
    coding: Coding | None = None
    places: dict[str, dict[Any, int]] = field(default_factory=dict)  # of the labels of a role

    def survey(self, piece: Piece, index: int) -> Findings:
        with _naming(index):
            try:
                arrays, fields = self._read(piece, index)
            except _NewLevelsError as found:
                columns, intercept = found.args
                levels = {column.name: Levels.of(column) for column in columns}
                return Findings(levels, fields={"fit_intercept": intercept})
            if not arrays:
                return Findings(dropped=fields.get("n_dropped", 0))
            if fields.get("_spec") is not None:
                self._require_rowwise(piece[0], arrays["X"], fields)
            coded = self._labels(arrays)
            order = categories_of(arrays["y"])
            stamp = self._fingerprint(arrays, coded)
            numeric = arrays | dict.fromkeys(coded, np.empty((len(arrays["X"]), 0)))
            survey = native.survey(
                _in_order(numeric),
                fields["fit_intercept"],
                self.task == "ols",
                self.task != "generative",
                self.threads,
            )
            live = _live_weights(arrays)
            return Findings(
                survey=survey,
                fingerprint=stamp,
                layout=Layout.of(arrays, fields),
                fields=fields,
                tallies={role: Tally.of(*coded[role], live) for role in coded},
                order=None if order is None else list(order),
                dropped=fields.get("n_dropped", 0),
                rows=len(arrays["X"]),
                largest=(len(arrays["X"]), index),
            )

    def answer(self, request: Floats, layout: Layout, piece: Piece, index: int) -> Answer | None:
        with _naming(index):
            arrays, fields = self._read(piece, index)
            if not arrays:
                return None
            layout.require_same(Layout.of(arrays, fields))
            coded = self._labels(arrays)
            stamp = self._fingerprint(arrays, coded)
            for role, (labels, codes) in coded.items():
                # A label that is not known has no weight, or else the fingerprint will tell.
                places = [self.places[role].get(label, 0) for label in labels.tolist()]
                same = places == list(range(len(places)))
                arrays[role] = codes if same else np.array(places)[codes.astype(np.intp)]
            return Answer(native.answer(request, _in_order(arrays), self.threads), stamp)

    def _read(self, piece: Piece, index: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arrays by role, or none if no row counts; and the fields of the result."""
        X, y, own = piece
        if odd := [name for name in own if name not in self.accepted or name in self.shared]:
            raise ValueError(f"this fit takes no {odd[0]!r} from a chunk, or has been given one")
        if _count_rows(X) == 0 and (y is None or _count_rows(y) == 0):
            return {}, {}
        by_row = self.shared | own
        X_or_formula, y_or_frame = (X, y) if self.formula is None else (self.formula, X)
        try:
            matrix, y, intercept, fields = read_in_memory(
                X_or_formula, y_or_frame, self.missing, self.intercept, by_row, self._learn
            )
        except NoRowsError:
            return {}, {"n_dropped": _count_rows(X)}
        fields["fit_intercept"], rows = intercept, len(matrix)
        if self.task == "ols":
            if targets := _inputs.column_names(y):
                fields["_targets"] = targets
            y = _inputs.as_matrix(y, "y")
        elif "trials" in by_row:
            y = _inputs.as_vector(y, "y")
        arrays = {"X": matrix, "y": y}
        for name, values in by_row.items():
            grouping = name in ("cluster", "cv")
            arrays["groups" if grouping else name] = (
                values if grouping else _inputs.per_row(values, name, rows)
            )
            _inputs.require_rows(arrays["groups" if grouping else name], name, rows)
        _inputs.require_rows(y, "y", rows)
        if self.folds is not None:
            count, seed = self.folds
            rng = np.random.default_rng([seed, index])
            arrays["groups"] = (rng.permutation(rows) + rng.integers(count)) % count
        weightless = "sample_weight" in arrays and not arrays["sample_weight"].any()
        return {} if weightless else arrays, fields

    def _learn(self, columns: list[Column], intercept: bool) -> Coding:
        if self.coding is not None:
            return self.coding
        if any(column.levels is not None for column in columns):
            raise _NewLevelsError(columns, intercept)
        return _frames.learn_coding(columns, intercept)

    def _labels(self, arrays: dict[str, Any]) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
        coded = {}
        if self.task != "ols" and "trials" not in arrays:
            coded["y"] = find_classes(arrays["y"], self.threads)
        if "groups" in arrays:
            coded["groups"] = factorize(
                arrays["groups"], "cv" if "cv" in self.accepted else "cluster"
            )
        return coded

    def _fingerprint(self, arrays: dict[str, Any], coded: dict[str, Any]) -> int:
        stamps = {role: _stamps(*coded[role]) for role in coded}
        return native.fingerprint(_in_order(arrays | stamps), self.threads)

    def _require_rowwise(self, frame: Any, matrix: Any, fields: dict[str, Any]) -> None:
        """A term must not depend on the other rows, or each chunk would have its own."""
        sound = not fields["_spec"].transform_state
        if sound and len(matrix) > 1 and not isinstance(frame, dict):
            named = {k: v for k, v in self.shared.items() if isinstance(v, str)}
            try:
                some, _, _, own = read_in_memory(
                    self.formula,
                    frame[: min(len(frame) // 2, 20)],
                    self.missing,
                    self.intercept,
                    named,
                    self._learn,
                )
            except NoRowsError:
                return
            first = dict(zip(fields["_names"], native.dense_rows(matrix, [0])[0], strict=True))
            again = zip(own["_names"], native.dense_rows(some, [0])[0], strict=True)
            sound = all(
                np.isclose(value, first.get(name, value), 1e-12, 0, True) for name, value in again
            )
        if not sound:
            raise ValueError(
                "the formula has a term that depends on all the rows, as center, scale, poly and "
                "bs do; compute that column beforehand"
            )


@contextmanager
def _naming(index: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in chunk {index}: {error}") from None


def _count_rows(values: Any) -> int:
    if _frames.is_frame(values):
        return _frames.count_rows(values)
    shape = (
        values.shape
        if hasattr(values, "shape")
        else (len(values),)
        if hasattr(values, "__len__")
        else ()
    )
    return shape[0] if shape else 1  # which the reading will refuse


def _in_order(arrays: dict[str, Any]) -> list[Any]:
    return [arrays.get(role) for role in ROLES]


def _live_weights(arrays: dict[str, Any]) -> NDArray[Any] | None:
    weights = arrays.get("sample_weight")
    return (
        weights
        if "trials" not in arrays
        else (arrays["trials"] > 0) * (1 if weights is None else weights)
    )


def _stamps(labels: NDArray[Any], codes: NDArray[Any]) -> NDArray[Any]:
    """A number for each row that depends only on its label."""
    if labels.dtype.kind not in "biuf":
        labels = np.array([zlib.crc32(repr(label).encode()) for label in labels.tolist()])
    if np.array_equal(labels, np.arange(len(labels))):
        return codes
    return labels.astype(float)[codes.astype(np.intp, copy=False)]
