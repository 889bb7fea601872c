"""The estimated effects of absorbed factors, and their sums for new rows."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from lmfast._core.exceptions import RowError
from lmfast._core.types import Array, Floats
from lmfast._data.absorbed import as_keys
from lmfast._data.columns import Factor, Numbers
from lmfast._data.labels import LabelIndex, complete_factor
from lmfast._results.storage import expect, expect_shape

# The levels of each factor; for all of those in turn, the effects and the marks of
# cpp/lmfast/fit/fixed_effects.hpp; the rank of the effects; and least squares' R² within.
type StoredEffects = tuple[tuple[Array, ...], Floats, Floats, int, float | Floats | None]


class LevelEffects:
    def __init__(self, stored: StoredEffects) -> None:
        self._levels, self._values, self._marks, self.rank, self.r2_within = stored

    def _by_factor(self) -> Iterator[tuple[Array, Floats, Floats]]:
        starts = np.cumsum([0, *map(len, self._levels)])
        for levels, (first, stop) in zip(self._levels, pairwise(starts), strict=True):
            yield levels, self._values[first:stop], self._marks[first:stop]

    def estimated(self) -> Iterator[tuple[Array, Floats]]:
        """For each factor, the levels that were not removed, and their effects."""
        for levels, values, _ in self._by_factor():
            kept = ~np.isnan(values.reshape(len(levels), -1)[:, 0])
            yield levels[kept], values[kept]

    def as_dicts(self) -> Iterator[dict[Hashable, float | Floats]]:
        for levels, values in self.estimated():
            listed = values.tolist() if values.ndim == 1 else values
            yield dict(zip(as_keys(levels), listed, strict=True))

    @cached_property
    def _indexes(self) -> list[LabelIndex]:
        return list(map(LabelIndex.of, self._levels))

    def sums(self, columns: Sequence[Numbers | Factor]) -> Floats:
        """NaN for a row with a level that was removed, or with levels that no rows connect."""
        total = np.zeros((columns[0].rows, *self._values.shape[1:]))
        crossings = np.zeros(len(total))
        parts = zip(columns, self._indexes, self._by_factor(), strict=True)
        for column, index, (_, values, marks) in parts:
            factor = complete_factor(column)
            places = index.places(factor.levels)
            if (unseen := (places < 0)[factor.codes]).any():
                row = unseen.argmax()
                level = as_keys(factor.levels)[factor.codes[row]]
                before = f"{factor.name} has the level {level!r} at row "
                raise RowError(before, row, ", which the fit never saw")
            total += values[places][factor.codes]
            crossings += marks[places][factor.codes]
        total[crossings != 0] = np.nan
        return total

    def check_shapes(self, factors: int, targets: tuple[int, ...]) -> None:
        levels = self._levels
        expect(len(levels) == factors and all(np.ndim(own) == 1 for own in levels), "effects")
        expect(type(self.rank) is int, "effects")
        expect_shape("effects", self._values, (sum(map(len, levels)), *targets))
        expect_shape("effects", self._marks, self._values.shape[:1])
