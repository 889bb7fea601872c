"""What the first pass over a source learns of its chunks: columns, levels, labels and moments."""

from typing import NamedTuple, Self

import numpy as np

from lmfast._core.runtime import native
from lmfast._core.types import Floats, Names
from lmfast._data.arrays import width
from lmfast._data.coding import Observed
from lmfast._data.columns import Matrix
from lmfast._data.labels import Tally
from lmfast._data.model_frame import ModelFrame
from lmfast._data.recipe import Recipe, State
from lmfast._data.table import Cells


class Layout(NamedTuple):
    """What all chunks must have in common."""

    columns: int  # of a matrix, or the variables of a frame
    names: Names | None
    response: tuple[int, ...]  # the shape of a row's y
    targets: Names | None
    arguments: list[str]
    categories: list[State]  # of the columns whose order of levels a term uses

    @classmethod
    def of(cls, frame: ModelFrame) -> Self:
        recipe, y = frame.recipe, frame.roles["y"]
        return cls(
            len(frame.columns) if frame.matrix is None else width(frame.matrix),
            tuple(variable.name for variable in recipe.variables) or recipe.names,
            y.values.shape[1:] if isinstance(y, Matrix) else (),
            recipe.targets,
            sorted(frame.roles.keys() - {"y"}),
            [variable.state for variable in recipe.variables + recipe.response if variable.state],
        )

    def require_same(self, other: Layout) -> None:
        subjects = (
            "number of columns of X",
            "names of X",
            "shape of a row of y",
            "names of y",
            "other arguments",
            "categories that a term uses",
        )
        for subject, own, theirs in (
            zip(subjects, self, other, strict=True) if self != other else ()
        ):
            if own != theirs:
                raise ValueError(f"chunks differ in the {subject}: {own} and {theirs}")


class Schema(NamedTuple):
    """What it takes to code the rows."""

    layout: Layout
    outline: Recipe
    intercept: bool
    observed: tuple[Observed, ...]

    def merged(self, other: Schema) -> Schema:
        self.layout.require_same(other.layout)
        pairs = zip(self.observed, other.observed, strict=True)
        return self._replace(observed=tuple(own.merged(theirs) for own, theirs in pairs))


class Moments(NamedTuple):
    """What can be learned only from coded rows."""

    recipe: Recipe
    sums: Floats
    checksums: Floats
    cells: Cells
    tallies: dict[str, Tally]  # of the classes, the groups and any absorbed factors
    rows: int
    largest: tuple[int, int]  # the rows and the index of an early, large chunk

    def merged(self, other: Moments) -> Moments:
        return Moments(
            self.recipe,
            native.merge_first_passes(self.sums, other.sums),
            self.checksums + other.checksums,
            {k: np.union1d(own, other.cells[k]) for k, own in self.cells.items()},
            {role: own.merged(other.tallies[role]) for role, own in self.tallies.items()},
            self.rows + other.rows,
            other.largest if other.largest[0] > 2 * self.largest[0] else self.largest,
        )


class FirstPass(NamedTuple):
    """With a `schema` but no `moments`, the pass must be made again with the whole coding."""

    schema: Schema | None = None  # None if no row counts
    moments: Moments | None = None
    n_dropped: int = 0
    emptied_by: str | None = None

    def merged(self, other: FirstPass) -> FirstPass:
        totals = self.n_dropped + other.n_dropped, self.emptied_by or other.emptied_by
        if self.schema is None or other.schema is None:
            return FirstPass(self.schema or other.schema, self.moments or other.moments, *totals)
        schema, own, theirs = self.schema.merged(other.schema), self.moments, other.moments
        if own is None or theirs is None or own.recipe.names != theirs.recipe.names:
            return FirstPass(schema, None, *totals)
        return FirstPass(schema, own.merged(theirs), *totals)
