"""Whether the rows of Dask collections can be paired by position.

A shuffle leaves the rows of a partition in the order in which they happened to arrive, so two runs
of it need not agree. Dask's optimiser readily gives each column a run of its own.
"""

import re
from collections.abc import Hashable, Mapping

import dask
import numpy as np
from dask.core import istask

from lmfast._core.types import Data
from lmfast._data.containers import is_dask

_UNORDERED_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")

# A persisted frame keeps no graph, but its tasks are named after the steps that were fused in them.
# A shuffle ends in a projection and cannot be fused, so the steps after one begin with "getitem".
# Collections that are persisted together share their shuffles, and their steps are not fused.
_AFTER_A_SHUFFLE = re.compile(r"getitem-.*(merge|operation|reset_index|fused)")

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
    for name, values in given.items():
        if name != "X" and shuffles(values) != pending:
            raise ValueError(
                f"X and {name} do not come from the same shuffle, so their rows may not be in the "
                f"same order; pass columns of one Dask data frame, or {PERSIST_FIRST}"
            )
        if _persisted_apart(X, values) or _persisted_apart(values, X):
            raise ValueError(
                f"X and {name} were computed apart after a merge or a shuffle, and no index shows "
                f"that their rows are in the same order; {PERSIST_FIRST}"
            )
    return bool(pending)


def _persisted_apart(values: Data, other: Data) -> bool:
    """Whether `values` has persisted a run of a shuffle that `other` does not come from."""
    own, others = _persisted(values), _persisted(other)
    if not any(map(_AFTER_A_SHUFFLE.match, own - others)) or not np.ndim(other):
        return False
    # Rows in memory may well have been computed from a frame of which `values` is only a part.
    in_doubt = others - own or type(values.expr).__name__ == "FromGraph"
    return bool(in_doubt) and not (hasattr(other, "index") and _index_identifies_rows(values))


def _persisted(values: Data) -> set[str]:
    """The names of the persisted frames that this comes from."""
    if not is_dask_frame(values):
        return set()
    graphs = (
        step.operand("layer") for step in values.expr.walk() if type(step).__name__ == "FromGraph"
    )
    return {key[0] for graph in graphs if not any(map(istask, graph.values())) for key in graph}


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
