"""Data that are read piece by piece, as often as a fit needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count

from lmfast._core.checks import require_flag
from lmfast._core.types import Data
from lmfast._data.containers import is_dask, unwrapped

# X, y, and the other arguments that have a value for each row. Under a formula, X is its frame.
type Piece = tuple[Data, Data, dict[str, Data]]


class Chunks:
    """Rows that need not fit in memory. Pass it to any fit in place of X and y.

    Args:
        make_iter: Called for each pass, to yield the same rows afresh, in any order and in chunks
            of any size. A chunk is `(X, y)`, `(X, y, weights)`, or `(X, y, others)` for a dict of
            "sample_weight", "cluster", "absorb", "offset", "exposure" or "trials". For a formula it
            is a data frame.
        progress: Show a bar for each pass, which needs tqdm.

    >>> from lmfast import ols
    >>> ols(Chunks(lambda: [([1, 2], [2, 3]), ([3], [5])])).params.round(4)
    array([0.3333, 1.5   ])
    """

    def __init__(self, make_iter: Callable[[], Iterable[Data]], *, progress: bool = False) -> None:
        if not callable(make_iter):
            raise TypeError(
                "Chunks takes a function that starts the chunks afresh for each pass, such as "
                f"`lambda: chunks`, not {type(make_iter).__name__}"
            )
        require_flag(progress, "progress")
        self.make_iter, self.progress = make_iter, progress


class ChunkPasses:
    """Runs passes over `Chunks`, holding one chunk at a time."""

    def __init__(self, chunks: Chunks, *, formula: bool) -> None:
        self._chunks, self._formula = chunks, formula
        self._numbers = count(1)
        self._length: int | None = None

    def reduce[T](self, apply: Callable[[Piece, int], T], merge: Callable[[T, T], T]) -> T | None:
        """Merges as a binary tree, so rounding grows only with the logarithm of the count."""
        stack: list[T] = []
        items = self._chunks.make_iter()
        if self._chunks.progress:
            from tqdm.auto import tqdm

            items = tqdm(items, f"pass {next(self._numbers)}", self._length, False, unit="chunk")
        self._length = 0
        for summary in self._summaries(items, apply, 0):
            stack.append(summary)
            self._length += 1
            for _ in range((self._length & -self._length).bit_length() - 1):
                stack.append(merge(stack.pop(-2), stack.pop()))
        while len(stack) > 1:
            stack.append(merge(stack.pop(-2), stack.pop()))
        return stack[0] if stack else None

    def on_one[T](self, apply: Callable[[Piece, int], T | None], first: int) -> T | None:
        """The first result that is not None, from this chunk on."""
        results = self._summaries(self._chunks.make_iter(), apply, first)
        return next((result for result in results if result is not None), None)

    def _summaries[T](
        self, items: Iterable[Data], apply: Callable[[Piece, int], T], first: int
    ) -> Iterator[T]:
        numbers = count()  # `enumerate` would hold one chunk while the next is made

        def summarize(item: Data) -> list[T]:
            index = next(numbers)
            piece = (item, None, {}) if self._formula else as_piece(item, index)
            return [apply(piece, index)] if index >= first else []

        if not isinstance(items, Iterable):
            raise TypeError(f"make_iter must return or yield chunks, but gave {items!r}")
        for summaries in map(summarize, items):
            yield from summaries


@contextmanager
def naming_chunk(index: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in chunk {index}: {error}") from None


def as_piece(item: Data, index: int) -> Piece:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise TypeError(
            f"chunk {index} must be (X, y) or (X, y, weights), not {type(item).__name__}"
        )
    others = item[2] if len(item) == 3 else None
    named = others if isinstance(others, Mapping) else {"sample_weight": others}
    return item[0], item[1], {name: value for name, value in named.items() if value is not None}


def is_source(X: object) -> bool:
    """Whether X is `Chunks` or a Dask collection."""
    return isinstance(X, Chunks) or is_dask(unwrapped(X))


def require_in_memory(X: object) -> None:
    if is_source(X):
        raise TypeError("this call needs its rows in memory, not Chunks or a Dask collection")
