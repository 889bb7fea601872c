"""Predictions for the rows of a source, made only when they are asked for."""

from collections.abc import Callable, Iterator
from functools import partial
from inspect import signature

import numpy as np

from lmfast._core.types import Array, Data
from lmfast._data.formulas.syntax import require_row_by_row
from lmfast._data.recipe import Recipe
from lmfast._data.roles import NUMERIC_ROLES
from lmfast._streaming.chunks import Chunks, as_piece, is_source, naming_chunk


def predict_lazily(
    method: Callable[..., Array],
    recipe: Recipe,
    n_columns: int,
    X: Data,
    arguments: dict[str, Data],
) -> Data:
    """A method's results: a Dask array for a Dask collection, and an iterator for `Chunks`."""
    wanted = set(signature(method).parameters) - {k for k, v in arguments.items() if v is not None}
    if not recipe.format_2:
        outcomes = recipe.response if "y" in wanted else ()
        for variable in recipe.variables + recipe.effect_variables + outcomes:
            require_row_by_row(variable, fitted=True)
    by_row = {k: v for k, v in arguments.items() if is_source(v) or np.ndim(v)}
    method = partial(method, **{k: v for k, v in arguments.items() if k not in by_row})
    if isinstance(X, Chunks):
        if by_row:
            raise ValueError(f"with Chunks, {next(iter(by_row))} must come with each chunk")
        return _for_each_chunk(method, wanted, X)
    from lmfast._streaming.dask_passes import map_rows

    # One made-up row shows the shape and dtype of a result.
    example: dict[str, Data] = {
        k: np.ones((1, *getattr(v, "shape", ())[1:])) for k, v in by_row.items()
    }
    named = {role for role, _ in recipe.named_arguments} & wanted
    named |= {k for k, v in arguments.items() if k in NUMERIC_ROLES and isinstance(v, str)}
    example |= dict.fromkeys(named, np.ones(1))
    if recipe.effects and "absorb" in signature(method).parameters:
        example["absorb"] = 0
    if "y" in wanted and recipe.response:
        example["y"] = np.ones((1, len(recipe.targets)) if recipe.targets else 1)
    return map_rows(method, X, by_row, method(np.zeros((1, n_columns)), **example))


def _for_each_chunk(
    method: Callable[..., Array], wanted: set[str], chunks: Chunks
) -> Iterator[Array]:
    for index, item in enumerate(chunks.make_iter()):
        # A list is a chunk's parts if it starts with a matrix, and otherwise the rows of X.
        listed = isinstance(item, list) and item and len(getattr(item[0], "shape", ())) == 2
        X, y, others = (
            as_piece(item, index) if listed or isinstance(item, tuple) else (item, None, {})
        )
        if not isinstance(X, list) or X:
            with naming_chunk(index):
                result = method(X, **{k: v for k, v in (others | {"y": y}).items() if k in wanted})
            yield result
