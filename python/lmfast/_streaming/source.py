"""Opens `Chunks` or Dask collections, so that the core's passes run on them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from lmfast._core.checks import require_choice
from lmfast._core.runtime import native
from lmfast._core.types import Data, Floats
from lmfast._data.absorbed import AbsorbedFactors, effect_role
from lmfast._data.arrays import frozen
from lmfast._data.coding import learn
from lmfast._data.fitting import offsets_in
from lmfast._data.labels import LabelIndex, plainest
from lmfast._data.model_data import ModelData
from lmfast._data.model_frame import Request
from lmfast._data.several import CLUSTER_ROLES, columns_in, may_be_names
from lmfast._data.splits import RandomFolds
from lmfast._data.table import with_cells
from lmfast._streaming.chunk_reader import ROLES, Answer, ChunkReader
from lmfast._streaming.chunks import ChunkPasses, Chunks, Piece
from lmfast._streaming.first_pass import FirstPass, Layout, Moments

_CHANGED = (
    "the data gave other rows on a later pass; each call of make_iter must start afresh (a "
    "generator can be read only once), any random numbers need a seed, and a shuffled Dask "
    "frame may need persist()"
)


class Passes(Protocol):
    def reduce[T](
        self, apply: Callable[[Piece, int], T], merge: Callable[[T, T], T]
    ) -> T | None: ...
    def on_one[T](self, apply: Callable[[Piece, int], T | None], first: int) -> T | None: ...


def source_data(request: Request, roles: tuple[str, ...], *, with_gram: bool) -> ModelData:
    """Its arrays stand for rows that stay where they are. `roles` are all that the fit takes."""
    require_choice(request.missing, "missing", (None, "raise", "drop"))
    by_row = dict(request.by_row)
    folds = by_row.pop("cv") if isinstance(by_row.get("cv"), RandomFolds) else None
    formula = request.X if isinstance(request.X, str) else None
    shared = {
        role: value
        for role, value in by_row.items()
        if np.isscalar(value) or (formula and _names_columns(value, request.y))
    }
    arrays = {name: value for name, value in by_row.items() if name not in shared}
    X, y = (request.y, None) if formula else (request.X, request.y)
    passes = _open(X, y, arrays, formula=formula is not None)
    accepted = tuple(role for role in roles if role in arrays or role not in request.by_row)
    reader = ChunkReader(
        request._replace(X=formula, y=None, by_row=shared), accepted, folds, with_gram
    )

    found = passes.reduce(reader.first_pass, FirstPass.merged) or FirstPass()
    if (schema := found.schema) is None:
        cause = f" ({found.emptied_by})" if found.emptied_by else ""
        raise ValueError(f"the data have no rows that are complete and of positive weight{cause}")
    if found.moments is None:
        reader = replace(reader, recipe=learn(schema.outline, schema.observed, schema.intercept))
        found = passes.reduce(reader.first_pass, FirstPass.merged) or FirstPass()
    if (moments := found.moments) is None:
        raise ValueError(_CHANGED)

    tallies = {role: tally.checked() for role, tally in moments.tallies.items()}
    factors = list(map(effect_role, moments.recipe.effects))
    for role in tallies if "cv" in roles else tallies.keys() & {"y", *factors}:
        tallies[role] = tallies[role].in_order()
    indexes = {role: LabelIndex.of(own.levels) for role, own in tallies.items()}
    reader = replace(reader, recipe=moments.recipe, indexes=indexes)
    layout, names = schema.layout, moments.recipe.names
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys([*layout.arguments, *tallies], ())
    if offsets := offsets_in(layout.arguments):
        shapes["offset"] = ()
    if CLUSTER_ROLES[1] in tallies:
        shapes["groups"] = (2,)
    if factors:
        shapes["factors"] = (len(factors),)
    shapes |= {"X": (layout.columns if names is None else len(names),), "y": layout.response}
    tables = native.remote_tables(
        partial(_ask, passes, reader, moments, layout),
        moments.sums,
        [shapes.get(role) for role in ROLES],
        [tallies[r].counts.astype(float) if r in tallies else np.empty(0) for r in ("y", "groups")],
    )
    X, y, weights, offset, trials, groups, codes = tables
    levels = tuple(frozen(plainest(tallies[role].levels)) for role in factors)
    assert X is not None
    assert y is not None
    return ModelData(
        X,
        y,
        with_cells(moments.recipe, moments.cells),
        schema.intercept and not factors,
        frozen(plainest(tallies["y"].levels)) if "y" in tallies else None,
        weights,
        offset,
        trials,
        groups,
        len(tallies["groups"].levels) if "groups" in tallies and "cv" in roles else 0,
        n_dropped=found.n_dropped,
        offsets=offsets,
        absorbed=None if codes is None else AbsorbedFactors(codes, levels),
    )


def _names_columns(given: Data, frame: Data) -> bool:
    return may_be_names(given) and (isinstance(frame, Chunks) or bool(columns_in(given, frame)))


def _open(X: Data, y: Data, arrays: dict[str, Data], *, formula: bool) -> Passes:
    if isinstance(X, Chunks):
        if y is not None or arrays:
            raise ValueError(f"with Chunks, {next(iter(arrays), 'y')} must come with each chunk")
        return ChunkPasses(X, formula=formula)
    if not (formula or hasattr(y, "__len__")):
        raise TypeError("y is needed, with a value for each row")
    from lmfast._streaming.dask_passes import DaskPasses

    return DaskPasses(X, arrays if formula else arrays | {"y": y})


def _ask(
    passes: Passes,
    reader: ChunkReader,
    first: Moments,
    layout: Layout,
    request: Floats,
    one_chunk: bool,
) -> Floats:
    apply = partial(reader.answer, request, layout)
    if one_chunk:
        answer = passes.on_one(apply, first.largest[1]) or passes.on_one(apply, 0)
    else:
        answer = passes.reduce(apply, partial(_merge, request))
    if answer is None or (not one_chunk and _differ(answer.checksums, first.checksums)):
        raise ValueError(_CHANGED)
    return answer.message


def _differ(later: Floats, first: Floats) -> bool:
    """Each has a row of sums, and a row of what rounding could move them by."""
    with np.errstate(invalid="ignore"):  # Sums near the largest float may have overflowed.
        return bool((abs(later[0] - first[0]) > later[1] + first[1]).any())


def _merge(request: Floats, first: Answer | None, second: Answer | None) -> Answer | None:
    if first is None or second is None:
        return first or second
    message = native.merge_answers(request, first.message, second.message)
    return Answer(message, first.checksums + second.checksums)
