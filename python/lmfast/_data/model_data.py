"""The data of one fit or prediction, as the core takes them."""

from types import TracebackType
from typing import NamedTuple, Self

import numpy as np

from lmfast._core.exceptions import RowError
from lmfast._core.types import Array, Mask
from lmfast._data.absorbed import AbsorbedFactors, LargestFactor
from lmfast._data.arrays import View
from lmfast._data.columns import Column, Factor, Matrix, Numbers
from lmfast._data.recipe import OF_AN_ARRAY, Recipe


class UserRows(NamedTuple):
    """Within `with`, an error in a kept row gets the number that it has among all the rows."""

    keep: Mask | None

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, RowError) and self.keep is not None:
            before, row, after = error.args
            error.args = before, int(np.flatnonzero(self.keep)[row]), after


class Keys(NamedTuple):
    """The columns that divide the rows among many fits.

    They keep their rows of weight 0 even where X has lost them, so that each group is listed.
    """

    columns: tuple[Numbers | Factor, ...] = ()
    keep: Mask | None = None  # which of the given rows these are, unless all

    @classmethod
    def of(cls, columns: list[Column], missing: Mask | None) -> Self:
        keep = None if missing is None else ~missing
        labels = (column for column in columns if not isinstance(column, Matrix))
        return cls(tuple(own if keep is None else own.take(keep) for own in labels), keep)


NO_KEYS = Keys()


class ModelData(NamedTuple):
    """`with data:` acts as `UserRows`."""

    X: View
    y: View  # numbers, or indices of `classes`; empty for most predictions
    recipe: Recipe = OF_AN_ARRAY
    intercept: bool = True
    classes: Array | None = None
    weights: View | None = None
    offset: View | None = None
    trials: View | None = None
    groups: View | None = None  # the index of each row's fold, or of its cluster in one or two ways
    n_folds: int = 0
    keys: Keys = NO_KEYS
    keep: Mask | None = None  # which of the given rows these are, unless all
    n_dropped: int = 0
    offsets: tuple[str, ...] = ()  # the arguments that make up `offset`
    shape: float | None = None  # Tweedie's power, or a given θ
    absorbed: AbsorbedFactors | None = None
    largest_factor: LargestFactor | None = None
    effect_labels: tuple[Numbers | Factor, ...] = ()  # of new rows

    @staticmethod
    def of_numbers(
        X: View, recipe: Recipe, y: Array, classes: Array | None, weights: Array | None
    ) -> ModelData:
        """With an intercept, and the defaults for the rest, in half the constructor's time."""
        return tuple.__new__(ModelData, (X, y, recipe, True, classes, weights, *_LATER_DEFAULTS))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if kind is not None:
            UserRows(self.keep).__exit__(kind, error, None)


_LATER_DEFAULTS = tuple(ModelData._field_defaults.values())[4:]


def in_memory(values: View | None) -> Array:
    """For calls that take no `Chunks` or Dask, whose values for each row are therefore arrays."""
    assert isinstance(values, np.ndarray)
    return values
