"""Results for the rows of a shuffled Dask frame, as a step of that frame's own expression.

An array would run the shuffle again. `map_partitions` would hide from the optimiser which columns
are needed and that rows map to rows, so a later selection or `head()` would run it again too.
"""

import math
from collections.abc import Callable, Hashable

import pandas
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Elemwise

from lmfast._core.types import Array, Data
from lmfast._streaming.shuffles import (
    PERSIST_FIRST,
    is_dask_frame,
    require_same_order,
    stays_together,
)


def map_shuffled(method: Callable[..., Array], given: dict[str, Data], example: Array) -> Data:
    """A Series or a frame with the index of X, which is the first of `given`."""
    require_same_order(given)
    (_, *roles), (X, *others) = given.keys(), given.values()
    if all(is_dask_frame(other) and other.divisions == X.divisions for other in others):
        step = RowResults(X.expr, method, roles, example[:0], *(other.expr for other in others))
        result = new_collection(step)
        if not others or stays_together(result.optimize(fuse=False)):
            return result
    raise ValueError(
        f"Dask would shuffle X apart from {' or '.join(roles)}, so their rows may not be in the "
        f"same order; {PERSIST_FIRST}"
    )


def _predict(
    X: Data, method: Callable[..., Array], roles: list[str], _: Array, *others: Data
) -> Data:
    return _with_index(method(X, **dict(zip(roles, others, strict=True))), X.index)


def _with_index(values: Array, index: Data) -> Data:
    if values.ndim == 1:
        return pandas.Series(values, index)
    return pandas.DataFrame(values.reshape(len(values), math.prod(values.shape[1:])), index)


class RowResults(Elemwise):  # type: ignore[misc]
    """Any operands after the named ones have the values of `roles`."""

    _parameters = ["frame", "method", "roles", "no_results"]  # noqa: RUF012
    operation = staticmethod(_predict)

    @property
    def _meta(self) -> Data:
        return _with_index(self.no_results, self.frame._meta.index)

    @property
    def _projection_columns(self) -> list[Hashable]:
        return [name for operand in self.dependencies() for name in operand.columns]
