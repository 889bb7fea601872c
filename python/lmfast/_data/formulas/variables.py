"""Evaluates all the variables of a model, in the order that lets one mask serve them all."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from lmfast._core.types import Mask
from lmfast._data.columns import Column, Factor, Numbers, missing_in, require_complete, union
from lmfast._data.formulas import format_2
from lmfast._data.formulas.evaluation import Evaluation
from lmfast._data.recipe import Recipe, Variable, sources_of


class Variables:
    def __init__(
        self,
        recipe: Recipe,
        variables: tuple[Variable, ...],
        sources: Mapping[Hashable, Numbers | Factor],
        rows: int,
    ) -> None:
        self._variables, self._sources, self._rows = variables, sources, rows
        self._format_2 = recipe.format_2
        self._computed = {
            j: Evaluation(variable, sources, rows)
            for j, variable in enumerate(variables)
            if variable.code and not recipe.format_2
        }

    def evaluate(
        self, missing: Mask | None, weightless: Mask | None, n_threads: int, *, drop: bool
    ) -> tuple[list[Column], Mask | None]:
        """Each variable on all the rows; and the rows that lack one, or were `missing` already.

        Transforms learn from the rows that are kept, so the variables that have one come last. They
        can still add missing rows, as log(center(x)) does.
        """
        later = {j: own for j, own in self._computed.items() if own.has_transform}
        if self._format_2:
            columns = dict(enumerate(format_2.evaluate(self._variables, self._sources, self._rows)))
        else:
            self._require_finite_sources(union([missing, weightless]))
            columns = {j: self._column(j) for j in range(len(self._variables)) if j not in later}
        missing = union([missing, missing_in(columns.values(), n_threads)])
        if later:
            gaps = [own.missing_whatever_is_learned() for own in later.values()]
            missing = union([missing, *gaps])
            gone = union([missing, weightless])
            gone = missing if gone is not None and gone.all() else gone
            found = {j: own.column(None if gone is None else ~gone) for j, own in later.items()}
            undefined = missing_in(found.values(), n_threads)
            if undefined is not None:
                missing = union([missing, undefined if gone is None else undefined & ~gone])
            for own in later.values():
                own.require_in_domain(union([gone, missing]))
            columns |= found
        ordered = [columns[j] for j in range(len(columns))]
        if missing is not None and not drop:
            require_complete(self._lacking(j, own, weightless) for j, own in enumerate(ordered))
            missing = None
        return ordered, missing if missing is not None and missing.any() else None

    def _lacking(self, j: int, column: Column, weightless: Mask | None) -> Column:
        """The missing rows that are errors, under the name of a source if that lacks the first."""
        if j not in self._computed or (missing := column.missing()) is None:
            return column
        missing = missing if weightless is None else missing & ~weightless
        first = np.flatnonzero(missing)[:1]
        sources = (self._sources[name].take(first) for name in self._variables[j].sources)
        name = next((own.name for own in sources if own.missing() is not None), column.name)
        return Numbers(name, missing, missing)

    def _column(self, j: int) -> Column:
        variable = self._variables[j]
        return self._computed[j].column() if variable.code else self._sources[variable.sources[0]]

    def _require_finite_sources(self, gone: Mask | None) -> None:
        """Arithmetic could turn an infinity into NaN, and so hide it among the missing values."""
        for name in sources_of(tuple(self._variables[j] for j in self._computed)):
            column = self._sources[name]
            if isinstance(column, Factor) or column.values.dtype.kind != "f":
                continue
            if np.count_nonzero(infinite := np.isinf(column.values)):
                ignored = union([gone, *(other.missing() for other in self._sources.values())])
                if (infinite := infinite if ignored is None else infinite & ~ignored).any():
                    row = infinite.argmax()
                    raise ValueError(
                        f"X has {column.values[row]} at row {row}, {column.name}; every value must "
                        "be finite"
                    )

    def learned(self, recipe: Recipe) -> Recipe:
        """The recipe, with the state of each variable that had none."""
        if all(self._variables[j].state is not None for j in self._computed):
            return recipe
        variables = tuple(
            variable._replace(state=self._computed[j].state) if j in self._computed else variable
            for j, variable in enumerate(self._variables)
        )
        count = len(recipe.variables)
        stop = count + len(recipe.effect_variables)
        return replace(
            recipe,
            variables=variables[:count],
            effect_variables=variables[count:stop],
            response=variables[stop:],
        )
