"""Absorbed factors: the columns that `absorb` or a formula's bar gives, and their codes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Array, Data, Indices
from lmfast._data.arrays import FLOAT64_EPSILON, View, frozen
from lmfast._data.columns import Column, Factor, Matrix, Numbers
from lmfast._data.labels import as_factor, cluster_codes, sorted_labels
from lmfast._data.reader import distinct_values
from lmfast._data.recipe import Effect, Recipe

# The core decides whether a factor is worth eliminating, but never one with fewer levels.
_FEWEST_ELIMINATED = 32


class AbsorbedFactors(NamedTuple):
    codes: View  # a column for each factor
    levels: tuple[Array, ...]

    @property
    def starts(self) -> list[int]:
        return np.cumsum([0, *map(len, self.levels)]).tolist()  # type: ignore[no-any-return]


class LargestFactor(NamedTuple):
    """A term of X that is just the indicators of one factor, and that stands for the intercept."""

    codes: Array
    levels: int
    first: int  # its first column

    @classmethod
    def of(cls, recipe: Recipe, values: list[Array], intercept: bool) -> LargestFactor | None:
        found = []
        for term in recipe.terms:
            if term.stop - term.start < _FEWEST_ELIMINATED or len(term.variables) > 1:
                continue
            (j,), (block,) = term.variables, term.blocks
            variable = recipe.variables[j]
            if variable.levels and variable.contrasts is None and block == (((j, intercept),), 1):
                found.append(cls(values[j], len(variable.levels), term.start))
        return max(found, key=lambda factor: factor.levels, default=None)


def code_factors(
    absorbed: Sequence[Numbers | Factor],
    clusters: Sequence[Numbers | Factor],
    weights: Array | None,
) -> tuple[AbsorbedFactors | None, View | None]:
    """Clusters that are also absorbed share those codes, so the core sees that they nest."""
    coded = [sorted_labels(column, weights) for column in absorbed]
    codes = [np.asarray(own, np.int64) for _, own in coded]
    ways = []
    for way in clusters:
        same = [own for column, own in zip(absorbed, codes, strict=True) if _is_same(way, column)]
        ways.append(same[0] if same else cluster_codes(way, weights))
    levels = tuple(frozen(own.view()) for own, _ in coded)
    return (
        AbsorbedFactors(_side_by_side(codes), levels) if codes else None,
        _side_by_side(ways) if len(ways) > 1 else next(iter(ways), None),
    )


def _is_same(a: Numbers | Factor, b: Numbers | Factor) -> bool:
    first, second = (own.values if isinstance(own, Numbers) else own.codes for own in (a, b))
    alike = type(a) is type(b) and first.dtype == second.dtype
    return alike and np.array_equal(first[:64], second[:64]) and np.array_equal(first, second)


def _side_by_side(codes: Sequence[Array]) -> native.Table:
    """Columns of codes as one table, without copying those that the core can read."""
    columns = [(j, np.asarray(own, np.int64)) for j, own in enumerate(codes)]
    return native.Table((len(codes[0]), len(codes)), columns, None, [], FLOAT64_EPSILON, [], 1)


def effect_role(effect: Effect) -> str:
    return f"absorb[{effect.name!r}]"


def effect_columns(recipe: Recipe, roles: Mapping[str, Column]) -> list[Numbers | Factor]:
    found = [roles[effect_role(effect)] for effect in recipe.effects]
    return [column for column in found if not isinstance(column, Matrix)]


def crossed(effect: Effect, columns: Sequence[Column]) -> Numbers | Factor:
    """A formula's effect, from the values of all its variables. Crossed levels are tuples."""
    parts = []
    for column in (columns[j] for j in effect.variables):
        if isinstance(column, Matrix):
            raise ValueError(f"{effect.name} has several columns, so it cannot be absorbed")
        declared = isinstance(column, Factor) and str(effect.name).startswith("C(")
        parts.append(column._replace(declared=True) if declared else column)  # type: ignore[call-arg]
    if len(parts) == 1:
        return parts[0]
    factors = list(map(as_factor, parts))
    missing = np.any([factor.codes < 0 for factor in factors], axis=0)
    codes: Indices = np.zeros(len(missing), np.intp)[~missing]
    labels: list[Array] = []
    for part in parts:
        levels, own = sorted_labels(part.take(~missing))
        cells, codes = distinct_values(codes * len(levels) + own)
        labels = [
            *(earlier[cells // len(levels)] for earlier in labels),
            levels[cells % len(levels)],
        ]
    tuples = np.fromiter(zip(*map(as_keys, labels), strict=True), object, len(labels[0]))
    all_codes = np.full(len(missing), -1)
    all_codes[~missing] = codes
    return Factor(str(effect.name), all_codes, tuples, declared=True)


def as_keys(levels: Array) -> list[Hashable]:
    """Python's own numbers and text, but NumPy's dates, which could otherwise become integers."""
    return list(levels) if levels.dtype.kind in "mM" else levels.tolist()


def named_effects(columns: Mapping[Hashable, Data]) -> tuple[tuple[Effect, ...], dict[str, Data]]:
    """The effects of the columns that were passed as `absorb`, and those columns by role."""
    effects = tuple(map(Effect, columns))
    return effects, dict(zip(map(effect_role, effects), columns.values(), strict=True))
