"""Predictions for the rows of a source, made only when they are asked for."""

from collections.abc import Callable, Iterator
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from lmfast._chunks import Chunks, as_piece, is_source


def predict_lazily(fit: Any, name: str, X: Any, arguments: dict[str, Any]) -> Any:
    """A method's results: a Dask array for a Dask collection, and an iterator for `Chunks`."""
    by_row = {k: v for k, v in arguments.items() if is_source(v) or np.ndim(v)}
    method = partial(getattr(fit, name), **{k: v for k, v in arguments.items() if k not in by_row})
    if isinstance(X, Chunks):
        if by_row:
            raise ValueError(f"with Chunks, {next(iter(by_row))} must come with each chunk")
        return _for_each_chunk(method, set(signature(method).parameters) - arguments.keys(), X)
    from lmfast._dask import map_rows

    # One made-up row shows the shape and dtype of a result.
    example = {k: np.ones((1, *getattr(v, "shape", ())[1:])) for k, v in by_row.items()}
    if fit._offset_column or isinstance(arguments.get("offset"), str):
        example["offset"] = np.zeros(1)
    return map_rows(method, X, by_row, method(np.zeros((1, fit.n_columns)), **example))


def _for_each_chunk(method: Callable[..., Any], wanted: set[str], chunks: Chunks) -> Iterator[Any]:
    for index, item in enumerate(chunks.make_iter()):
        # A list is a chunk's parts if it starts with a matrix, and otherwise the rows of X.
        listed = isinstance(item, list) and item and len(getattr(item[0], "shape", ())) == 2
        X, y, others = (
            as_piece(item, index) if listed or isinstance(item, tuple) else (item, None, {})
        )
        if not isinstance(X, list) or X:
            yield method(X, **{k: v for k, v in (others | {"y": y}).items() if k in wanted})
