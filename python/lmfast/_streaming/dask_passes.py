"""Passes and predictions on Dask arrays and data frames, on whichever scheduler is current."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import accumulate, pairwise

import dask
import dask.array
import numpy as np

from lmfast._core.types import Array, Data
from lmfast._data.arrays import require_rows
from lmfast._data.containers import has_coords, has_index, is_dask, unwrapped
from lmfast._data.frames import require_same_index
from lmfast._streaming.chunks import Piece, naming_chunk
from lmfast._streaming.shuffles import (
    is_dask_frame,
    require_same_order,
    shuffles,
    stays_together,
)

_FAN_IN = 8


class MisalignedError(Exception):
    """Partitions that were paired on trust turn out to differ in length."""


def _from_one_graph(given: dict[str, Data]) -> dict[str, list[Data]]:
    """The blocks of rows of each Dask collection, such that work which they share is done once.

    Optimised apart, each would get its own copy of a shuffle or of a query that they both come
    from, and two such copies need not put the rows in the same order.
    """
    collections = {name: values for name, values in given.items() if is_dask(values)}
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
    shuffled = len(given) > 1 and require_same_order(given)
    if not any(arrays) and len(parts) > 1 and len({part.npartitions for part in parts}) == 1:
        options = {"enforce_metadata": False, "transform_divisions": False}
        first, *rest = (part.clear_divisions() for part in parts)  # They are paired by position.
        joined = first.map_partitions(_together, *rest, meta=(None, object), **options)
        if shuffled and stays_together(optimised := joined.optimize(fuse=False)):
            joined = optimised
        blocks = joined.to_delayed(optimize_graph=not shuffled)
        return {name: [block[k] for block in blocks] for k, name in enumerate(collections)}
    split = (part.to_delayed(optimize_graph=len(parts) == 1) for part in parts)
    return {
        name: list(blocks.ravel() if is_array else blocks)
        for name, blocks, is_array in zip(collections, split, arrays, strict=True)
    }


def _together(*parts: Data) -> tuple[Data, ...]:
    return parts


class Partitions:
    """The blocks of rows of one collection, or an array in memory as one block."""

    def __init__(self, values: Data, blocks: list[Data]) -> None:
        self.blocks = blocks
        self.lengths: tuple[int, ...] | None = None
        if not is_dask(values):
            self.lengths = (len(values),)
        elif isinstance(values, dask.array.Array) and not math.isnan(values.shape[0]):
            self.lengths = values.chunks[0]

    def lines_up_with(self, other: Partitions, *, trust: bool) -> bool:
        if self.lengths and other.lengths:
            return self.lengths == other.lengths
        return trust and len(self.blocks) == len(other.blocks)

    def cut_like(self, other: Partitions) -> list[Data]:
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
    if dask.is_dask_collection(block):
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
    if has_coords(X):  # The blocks of pandas bring their indexes along, but those of xarray do not.
        require_same_index(X, {k: v for k, v in others.items() if has_coords(v) or not is_dask(v)})
    given = {name: unwrapped(values) for name, values in ({"X": X} | others).items()}
    lazy = _from_one_graph(given)
    blocks = {name: [values] for name, values in given.items()} | lazy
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

    def reduce[T](self, apply: Callable[[Piece, int], T], merge: Callable[[T, T], T]) -> T | None:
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

    def on_one[T](self, apply: Callable[[Piece, int], T | None], first: int) -> T | None:
        return self._task(dask.delayed(apply, traverse=False), first).compute()  # type: ignore[no-any-return]

    def _pair(self, *, trust: bool) -> None:
        main, others = align(*self._data, trust=trust)
        self._pieces, self._trusting = list(zip(main.blocks, others, strict=True)), trust

    def _task(self, apply: Data, index: int) -> Data:
        return dask.delayed(_summarize)(apply, index, *self._pieces[index])


def _summarize[T](
    apply: Callable[[Piece, int], T], index: int, X: Data, others: dict[str, Data]
) -> T:
    if any(_length(values) != _length(X) for values in others.values()):
        raise MisalignedError
    return apply((X, others.get("y"), {k: v for k, v in others.items() if k != "y"}), index)


def _on_block(method: Callable[..., Data], index: int, X: Data, /, **by_row: Data) -> Data:
    with naming_chunk(index):
        return method(X, **by_row)


def map_rows(method: Callable[..., Data], X: Data, by_row: dict[str, Data], example: Array) -> Data:
    """A lazy array of method(rows of X, **the same rows of `by_row`), in rows like `example`'s.

    For a frame with a shuffle still to run, it is a Series or a frame.
    """
    if is_dask_frame(unwrapped(X)) and shuffles(unwrapped(X)):
        from lmfast._streaming.dask_expression import map_shuffled

        given = {name: unwrapped(values) for name, values in ({"X": X} | by_row).items()}
        return map_shuffled(method, given, example)
    main, others = align(X, by_row, trust=False)
    shared = dask.delayed(method, traverse=False)
    lengths = main.lengths or (np.nan,) * len(main.blocks)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(
                dask.delayed(_on_block)(shared, k, block, **rest),
                (length, *example.shape[1:]),
                example.dtype,
            )
            for k, (block, rest, length) in enumerate(
                zip(main.blocks, others, lengths, strict=True)
            )
        ]
    )
