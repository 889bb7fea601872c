"""What is done with one chunk of a source, wherever that chunk lies."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmfast import _frames, _inputs
from lmfast._chunks import Piece
from lmfast._findings import Findings, LabelIndex, Layout, Levels, Tally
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
    places: dict[str, LabelIndex] = field(default_factory=dict)  # of the labels of a role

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
            # It is the same formula in every chunk, so ever fewer of them are tried.
            if set(self.formula or "") & set("({") and (index < 8 or index.bit_count() == 1):
                self._require_rowwise(piece[0], fields.get("_spec"))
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
            arrays |= {role: self.places[role].recode(*coded[role]) for role in coded}
            return Answer(native.answer(request, _in_order(arrays), self.threads), stamp)

    def _read(self, piece: Piece, index: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arrays by role, or none if no row counts; and the fields of the result."""
        X, y, own = piece
        given = self.shared.keys() | ({"cv"} if self.folds else set())
        if odd := [name for name in own if name not in self.accepted or name in given]:
            raise ValueError(f"this fit takes no {odd[0]!r} from a chunk, or has been given one")
        if _count_rows(X) == 0 and (y is None or _count_rows(y) == 0):
            return {}, {}
        by_row = self.shared | own
        X_or_formula, y_or_frame = (X, y) if self.formula is None else (self.formula, X)
        complete = 0

        def learn(columns: list[Column], intercept: bool) -> Coding:
            """Rows of weight 0 supply no levels."""
            nonlocal complete
            if columns and _weightless(by_row):
                complete = len(columns[0].values)
                raise NoRowsError
            return self._learn(columns, intercept)

        try:
            matrix, y, intercept, fields = read_in_memory(
                X_or_formula, y_or_frame, self.missing, self.intercept, by_row, learn
            )
        except NoRowsError:
            return {}, {"n_dropped": _count_rows(X) - complete}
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
        return {} if _weightless(arrays) else arrays, fields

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

    def _require_rowwise(self, frame: Any, spec: Any) -> None:
        """A term must not depend on other rows, or each chunk would have its own version of it.

        So some rows must give the same values together as they do in two halves.
        """
        end = min(_count_rows(frame), 40)
        whole, *halves = (
            self._terms(frame, slice(*ends)) for ends in [(0, end), (0, end // 2), (end // 2, end)]
        )
        shared = whole.keys() & halves[0].keys() & halves[1].keys()
        joined = {name: np.concatenate([half[name] for half in halves]) for name in shared}
        if getattr(spec, "transform_state", None) or not all(
            _same(whole[name], joined[name]) for name in shared
        ):
            raise ValueError(
                "the formula has a term that depends on other rows, as center, scale, poly, bs and "
                "lag do; compute that column beforehand"
            )

    def _terms(self, frame: Any, rows: slice) -> dict[Any, Any]:
        """The values of each term, and of the response under None; nothing if too few rows fail."""
        some = {k: v[rows] for k, v in frame.items()} if isinstance(frame, Mapping) else frame[rows]
        named = {name: value for name, value in self.shared.items() if isinstance(value, str)}
        try:
            matrix, y, _, fields = read_in_memory(
                self.formula, some, self.missing, self.intercept, named, self._learn
            )
        except ValueError:
            return {}
        return dict(zip(fields["_names"], native.dense_rows(matrix, None).T, strict=True)) | {
            None: np.asarray(y)
        }


def _same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.dtype.kind != "f" or first.shape != second.shape:
        return np.array_equal(first, second)
    return np.allclose(first, second, 1e-12, 0, equal_nan=True)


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


def _weightless(by_row: dict[str, Any]) -> bool:
    return not _inputs.as_numbers(by_row.get("sample_weight", 1), "sample_weight").any()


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
