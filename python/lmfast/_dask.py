"""Passes and predictions on Dask arrays and data frames, on whichever scheduler is current."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np
from numpy.typing import NDArray

from lmfast._chunks import Piece, is_source
from lmfast._inputs import require_rows

T = TypeVar("T")

_FAN_IN = 8


class MisalignedError(Exception):
    """Partitions that were paired on trust turn out to differ in length."""


class Partitions:
    """The blocks of rows of one collection, or an array in memory as one block."""

    def __init__(self, values: Any, name: str) -> None:
        self.lengths: tuple[int, ...] | None = None
        if not is_source(values):
            self.blocks = [values]
            self.lengths = (len(values),)
        elif isinstance(values, dask.array.Array):
            whole_rows = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
            self.blocks = list(whole_rows.to_delayed().ravel())
            self.lengths = None if math.isnan(values.shape[0]) else values.chunks[0]
        elif hasattr(values, "npartitions") and hasattr(values, "index"):
            self.blocks = values.to_delayed()
        else:
            raise TypeError(
                f"{name} must be a Dask array or data frame, not {type(values).__name__}"
            )

    def lines_up_with(self, other: "Partitions", *, trust: bool) -> bool:
        if self.lengths and other.lengths:
            return self.lengths == other.lengths
        return trust and len(self.blocks) == len(other.blocks)

    def cut_like(self, other: "Partitions") -> list[Any]:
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


def _rows(block: Any, rows: slice) -> Any:
    if is_source(block):
        return dask.delayed(_rows)(block, rows)
    return getattr(block, "iloc", block)[rows]


def _joined(*parts: Any) -> Any:
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat(list(parts))


def _length(block: Any) -> int:
    return int(block.shape[0]) if hasattr(block, "shape") else len(block)


def align(
    X: Any, others: dict[str, Any], *, trust: bool
) -> tuple[Partitions, list[dict[str, Any]]]:
    """X's partitions, and for each the same rows of the others.

    Unknown lengths take a pass to count. With `trust`, equally many partitions are paired without.
    """
    main = Partitions(X, "X")
    rest = {name: Partitions(values, name) for name, values in others.items()}
    uneven = {
        name: part
        for name, part in rest.items()
        if not (is_source(others[name]) and part.lines_up_with(main, trust=trust))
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

    def __init__(self, X: Any, by_row: dict[str, Any]) -> None:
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

    def _task(self, apply: Any, index: int) -> Any:
        return dask.delayed(_summarize)(apply, index, *self._pieces[index])


def _summarize(apply: Callable[[Piece, int], T], index: int, X: Any, others: dict[str, Any]) -> T:
    if any(_length(values) != _length(X) for values in others.values()):
        raise MisalignedError
    return apply((X, others.get("y"), {k: v for k, v in others.items() if k != "y"}), index)


def map_rows(
    method: Callable[..., Any], X: Any, by_row: dict[str, Any], example: NDArray[Any]
) -> Any:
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
