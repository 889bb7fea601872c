"""Opens `Chunks` or Dask collections, so that the core's passes run on them."""

import numbers
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lmfast._chunk_reader import ROLES, Answer, ChunkReader
from lmfast._chunks import ChunkPasses, Chunks
from lmfast._findings import Findings, Layout, Tally
from lmfast._inputs import Floats, Remote
from lmfast._labels import sort_classes
from lmfast._reading import Data, Missing, Task
from lmfast._runtime import native, threads

if TYPE_CHECKING:
    from lmfast._dask import DaskPasses

Passes: TypeAlias = "ChunkPasses | DaskPasses"

_CHANGED = (
    "the data gave other rows on a later pass; each call of make_iter must start afresh (a "
    "generator can be read only once), and any random numbers need a seed"
)


def read_source(
    X: Any, y: Any, missing: Missing, intercept: bool, by_row: dict[str, Any], task: Task
) -> Data:
    """As `read`. The arrays, and those in `by_row`, stand for rows that stay where they are."""
    formula = X if isinstance(X, str) else None
    folds = (
        (by_row.pop("cv"), task.seed) if isinstance(by_row.get("cv"), numbers.Integral) else None
    )
    shared = {name: value for name, value in by_row.items() if np.isscalar(value)}
    arrays = {name: value for name, value in by_row.items() if name not in shared}
    passes = _open(y, None, arrays, formula=True) if formula else _open(X, y, arrays, formula=False)
    # Dask runs its own tasks side by side.
    count = threads(task.n_threads) if isinstance(passes, ChunkPasses) else task.n_threads or 1
    reader = ChunkReader(
        formula,
        missing,
        intercept,
        task.response,
        ("sample_weight", *task.arguments),
        shared,
        folds,
        count,
    )

    found = passes.reduce(reader.survey, Findings.merged) or Findings()
    if found.levels:
        reader = replace(reader, coding=found.coding())
        found = passes.reduce(reader.survey, Findings.merged) or Findings()
        if found.layout is None and not found.dropped:
            raise ValueError(_CHANGED)
    if found.layout is None:
        raise ValueError("the data have no rows that are complete and of positive weight")

    tallies = dict(found.tallies)
    if "y" in tallies:
        classes, places = sort_classes(tallies["y"].labels, found.order)
        tallies["y"] = Tally(classes, tallies["y"].weights[places])
    reader = replace(reader, places={role: tally.indexed() for role, tally in tallies.items()})
    remote = _stand_ins(
        partial(_ask, passes, reader, found, found.layout), found, found.layout, tallies
    )
    by_row.clear()
    for role in found.layout.arguments:
        by_row[role if role != "groups" else "cv" if "cv" in task.arguments else "cluster"] = (
            remote[role]
        )
    fields: dict[str, Any] = found.fields | {"n_dropped": found.dropped}
    return remote["X"], remote["y"], fields.pop("fit_intercept"), fields


def _open(X: Any, y: Any, arrays: dict[str, Any], *, formula: bool) -> Passes:
    if isinstance(X, Chunks):
        if y is not None or arrays:
            raise ValueError(f"with Chunks, {next(iter(arrays), 'y')} must come with each chunk")
        return ChunkPasses(X, formula=formula)
    if not (formula or hasattr(y, "__len__")):
        raise TypeError("y is needed, with a value for each row")
    from lmfast._dask import DaskPasses

    return DaskPasses(X, arrays if formula else arrays | {"y": y})


def _stand_ins(
    ask: Any, found: Findings, layout: Layout, tallies: dict[str, Tally]
) -> dict[str, Remote]:
    response = () if "y" in tallies else layout.response
    shapes = {"X": (layout.columns,), "y": response} | dict.fromkeys(layout.arguments, ())
    widths = [(*shapes[role], 1)[0] if role in shapes else -1 for role in ROLES]
    nothing = Tally(np.empty(0), np.empty(0))
    weights = [tallies.get(role, nothing).weights for role in ("y", "groups")]
    tables = dict(zip(ROLES, native.remote_tables(ask, found.survey, widths, weights), strict=True))
    return {
        role: Remote(tables[role], (found.rows, *shape), tallies.get(role, nothing).labels)
        for role, shape in shapes.items()
    }


def _ask(
    passes: Passes,
    reader: ChunkReader,
    found: Findings,
    layout: Layout,
    request: Floats,
    one_chunk: bool,
) -> Floats:
    apply = partial(reader.answer, request, layout)
    if one_chunk:
        answer = passes.on_one(apply, found.largest[1]) or passes.on_one(apply, 0)
    else:
        answer = passes.reduce(apply, partial(_merge, request))
    if answer is None or not (one_chunk or answer.fingerprint == found.fingerprint):
        raise ValueError(_CHANGED)
    return answer.message


def _merge(request: Floats, first: Answer | None, second: Answer | None) -> Answer | None:
    if first is None or second is None:
        return first or second
    message = native.merge_answers(request, first.message, second.message)
    return Answer(message, (first.fingerprint + second.fingerprint) % 2**64)
