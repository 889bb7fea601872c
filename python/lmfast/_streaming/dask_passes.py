"""Passes and predictions on Dask arrays and data frames, on whichever scheduler is current."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import accumulate, pairwise
from typing import TypeVar

import dask
import dask.array
import numpy as np

from lmfast._core.types import Array, Data
from lmfast._data.arrays import require_rows
from lmfast._data.containers import has_index, is_dask, unwrapped
from lmfast._streaming.chunks import Piece

T = TypeVar("T")

_FAN_IN = 8
_UNORDERED_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


class MisalignedError(Exception):
    """Partitions that were paired on trust turn out to differ in length."""


def _from_one_graph(collections: dict[str, Data]) -> dict[str, list[Data]]:
    """The blocks of rows of each collection, such that work which they share is done once.

    Optimised apart, each would get its own copy of a shuffle or of a query that they both come
    from, and two such copies need not put the rows in the same order.
    """
    for name, values in collections.items():
        if not isinstance(values, dask.array.Array) and not hasattr(values, "index"):
            raise TypeError(
                f"{name} must be a Dask array or data frame, not {type(values).__name__}"
            )
    parts = [
        part.rechunk(dict.fromkeys(range(1, part.ndim), -1)) if hasattr(part, "rechunk") else part
        for part in collections.values()
    ]
    arrays = [isinstance(part, dask.array.Array) for part in parts]
    if not any(arrays) and len({part.npartitions for part in parts}) == 1:
        options = {"enforce_metadata": False, "transform_divisions": False}
        joined = parts[0].map_partitions(_together, *parts[1:], meta=(None, object), **options)
        blocks = joined.to_delayed()
        return {name: [block[k] for block in blocks] for k, name in enumerate(collections)}
    split = (part.to_delayed(optimize_graph=len(parts) == 1) for part in parts)
    return {
        name: list(blocks.ravel() if is_array else blocks)
        for name, blocks, is_array in zip(collections, split, arrays, strict=True)
    }


def _together(*parts: Data) -> tuple[Data, ...]:
    return parts


def _require_same_shuffles(blocks: dict[str, list[Data]]) -> None:
    """A shuffle leaves the rows of a partition in the order in which they happened to arrive."""
    shuffles = {}
    for name, own in blocks.items():
        graph = own[0].__dask_graph__() if hasattr(own[0], "__dask_graph__") else ()
        tasks = {key[0] for key in graph if isinstance(key, tuple) and isinstance(key[0], str)}
        shuffles[name] = {task for task in tasks if task.startswith(_UNORDERED_TASKS)}
    if odd := [name for name, own in shuffles.items() if own != shuffles["X"]]:
        raise ValueError(
            f"X and {odd[0]} do not come from the same shuffle, so their rows may not be in the "
            "same order; pass columns of one Dask data frame, or persist() that frame first"
        )


class Partitions:
    """The blocks of rows of one collection, or an array in memory as one block."""

    def __init__(self, values: Data, blocks: list[Data]) -> None:
        self.blocks = blocks
        self.lengths: tuple[int, ...] | None = None
        if not is_dask(values):
            self.lengths = (len(values),)
        elif isinstance(values, dask.array.Array) and not math.isnan(values.shape[0]):
            self.lengths = values.chunks[0]

    def lines_up_with(self, other: "Partitions", *, trust: bool) -> bool:
        if self.lengths and other.lengths:
            return self.lengths == other.lengths
        return trust and len(self.blocks) == len(other.blocks)

    def cut_like(self, other: "Partitions") -> list[Data]:
        """The same rows, in the other's blocks. The lengths of both must be known."""
        starts = list(accumulate(self.lengths or (), initial=0))
        blocks = []
        for first, end in pairwise(accumulate(other.lengths or (), initial=0)):
            low = min(int(np.searchsorted(starts, first, "right")), len(self.blocks)) - 1
            high = max(int(np.searchsorted(starts, end)), low + 1)
            parts = [
                _rows(self.blocks[k], slice(max(first - starts[k], 0), end - starts[k]))
                for k in range(low, high)
            ]
            # Dask would search a list or a tuple for tasks.
            parts = [dask.delayed(part, traverse=False) for part in parts]
            blocks.append(parts[0] if len(parts) == 1 else dask.delayed(_joined)(*parts))
        return blocks


def _rows(block: Data, rows: slice) -> Data:
    if hasattr(block, "__dask_graph__"):
        return dask.delayed(_rows)(block, rows)
    return (block.iloc if has_index(block) else block)[rows]


def _joined(*parts: Data) -> Data:
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat(list(parts))


def _length(block: Data) -> int:
    return int(block.shape[0]) if hasattr(block, "shape") else len(block)


def align(
    X: Data, others: dict[str, Data], *, trust: bool
) -> tuple[Partitions, list[dict[str, Data]]]:
    """X's partitions, and for each the same rows of the others.

    Unknown lengths take a pass to count. With `trust`, equally many partitions are paired without.
    """
    given = {name: unwrapped(values) for name, values in ({"X": X} | others).items()}
    lazy = {name: values for name, values in given.items() if is_dask(values)}
    blocks = {name: [values] for name, values in given.items()} | _from_one_graph(lazy)
    if others:
        _require_same_shuffles(blocks)
    rest = {name: Partitions(values, blocks[name]) for name, values in given.items()}
    main = rest.pop("X")
    uneven = {
        name: part
        for name, part in rest.items()
        if not (name in lazy and part.lines_up_with(main, trust=trust))
    }
    unknown = [part for part in (main, *uneven.values()) if uneven and part.lengths is None]
    counted = dask.compute(
        *([dask.delayed(_length)(block) for block in part.blocks] for part in unknown)
    )
    for part, lengths in zip(unknown, counted, strict=True):
        part.lengths = tuple(lengths)
    for name, part in uneven.items():
        require_rows(range(sum(part.lengths or ())), name, sum(main.lengths or ()))
        part.blocks = part.cut_like(main)
    return main, [
        {name: part.blocks[k] for name, part in rest.items()} for k in range(len(main.blocks))
    ]


class DaskPasses:
    """Runs a pass as a task for each partition, and a tree of tasks that merge their summaries."""

    def __init__(self, X: Data, by_row: dict[str, Data]) -> None:
        self._data = X, by_row
        self._pair(trust=True)

    def reduce(self, apply: Callable[[Piece, int], T], merge: Callable[[T, T], T]) -> T | None:
        shared, merging = (dask.delayed(work, traverse=False) for work in (apply, merge))
        tasks = [self._task(shared, index) for index in range(len(self._pieces))]
        while len(tasks) > 1:
            tasks = [
                dask.delayed(reduce)(merging, tasks[k : k + _FAN_IN])
                for k in range(0, len(tasks), _FAN_IN)
            ]
        try:
            return tasks[0].compute()  # type: ignore[no-any-return]
        except MisalignedError:
            if not self._trusting:
                raise ValueError(
                    "the Dask collections gave other rows than they had declared"
                ) from None
            self._pair(trust=False)
            return self.reduce(apply, merge)

    def on_one(self, apply: Callable[[Piece, int], T | None], first: int) -> T | None:
        return self._task(dask.delayed(apply, traverse=False), first).compute()  # type: ignore[no-any-return]

    def _pair(self, *, trust: bool) -> None:
        main, others = align(*self._data, trust=trust)
        self._pieces, self._trusting = list(zip(main.blocks, others, strict=True)), trust

    def _task(self, apply: Data, index: int) -> Data:
        return dask.delayed(_summarize)(apply, index, *self._pieces[index])


def _summarize(apply: Callable[[Piece, int], T], index: int, X: Data, others: dict[str, Data]) -> T:
    if any(_length(values) != _length(X) for values in others.values()):
        raise MisalignedError
    return apply((X, others.get("y"), {k: v for k, v in others.items() if k != "y"}), index)


def map_rows(method: Callable[..., Data], X: Data, by_row: dict[str, Data], example: Array) -> Data:
    """A lazy array of method(rows of X, **the same rows of `by_row`), in rows like `example`'s."""
    main, others = align(X, by_row, trust=False)
    shared = dask.delayed(method, traverse=False)
    lengths = main.lengths or (np.nan,) * len(main.blocks)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(
                dask.delayed(operator.call)(shared, block, **rest),
                (length, *example.shape[1:]),
                example.dtype,
            )
            for block, rest, length in zip(main.blocks, others, lengths, strict=True)
        ]
    )
