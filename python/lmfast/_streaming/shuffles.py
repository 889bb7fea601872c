"""Whether the rows of Dask collections can be paired by position.

A shuffle leaves the rows of a partition in the order in which they happened to arrive, so two runs
of it need not agree. Dask's optimiser readily gives each column a run of its own.
"""

from collections.abc import Hashable, Mapping

import dask
from dask.core import istask

from lmfast._core.types import Data
from lmfast._data.containers import is_dask

_UNORDERED_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")

# Fused tasks are named after their first step. After one of these, no shuffle can have come.
_READING_TASKS = ("read-", "read_", "frompandas-")

PERSIST_FIRST = "persist() the whole frame, and then take its columns"


def is_dask_frame(values: object) -> bool:
    """Or a Series, or an Index."""
    return is_dask(values) and hasattr(values, "divisions")


def shuffles(values: object) -> frozenset[str]:
    graph: Data = getattr(values, "__dask_graph__", tuple)() or ()
    tasks = {key[0] for key in graph if isinstance(key, tuple) and isinstance(key[0], str)}
    return frozenset(task for task in tasks if task.startswith(_UNORDERED_TASKS))


def require_same_order(given: Mapping[str, Data]) -> bool:
    """Whether X and the others, as they were written, have a shuffle still to run."""
    X, pending = given["X"], shuffles(given["X"])
    held = _persisted(X)
    for name, values in given.items():
        if name != "X" and shuffles(values) != pending:
            raise ValueError(
                f"X and {name} do not come from the same shuffle, so their rows may not be in the "
                f"same order; pass columns of one Dask data frame, or {PERSIST_FIRST}"
            )
        own = _persisted(values)
        if held - own and own - held and not _index_identifies_rows(X):
            raise ValueError(
                f"X and {name} were persisted apart, and their index repeats its labels or only "
                "counts the rows of a partition, so it cannot show that a merge or a shuffle has "
                f"left them in the same order; {PERSIST_FIRST}"
            )
    return bool(pending)


def _persisted(values: Data) -> set[str]:
    """The persisted frames that this comes from, which keep no record of any earlier shuffle."""
    if not is_dask_frame(values):
        return set()
    graphs = (
        step.operand("layer") for step in values.expr.walk() if type(step).__name__ == "FromGraph"
    )
    held = (key[0] for graph in graphs if not any(map(istask, graph.values())) for key in graph)
    return {name for name in held if not name.startswith(_READING_TASKS)}


def _index_identifies_rows(frame: Data) -> bool:
    """If it does, equal indexes prove equal orders. Each pass compares them."""
    found = dask.compute(*map(dask.delayed(_describe_index), frame.to_delayed()))
    firsts = [label for _, first in found for label in first]
    counts_rows = len(set(firsts)) < len(firsts) or firsts == [0]
    return all(unique for unique, _ in found) and (frame.known_divisions or not counts_rows)


def _describe_index(part: Data) -> tuple[bool, list[Hashable]]:
    return part.index.is_unique, part.index[:1].tolist()


def stays_together(optimised: Data) -> bool:
    """Whether the inputs of its last step still share their shuffles."""
    return len(set(map(shuffles, optimised.expr.dependencies()))) == 1
