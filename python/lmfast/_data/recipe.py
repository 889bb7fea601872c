"""How a fit made its columns from a frame, so that new rows can take the same steps.

In R's words, a *variable* is a column of the frame or an expression such as `np.log(x)`, and a
*term* is a product of variables. Everything here is plain data, with no object of another library.
"""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

from lmfast._core.types import Array, CsrArrays, Data, Names

type Level = str | int | float | bool

# What an expression learned from the fit's rows, under the code of the part that learned it.
type State = dict[str, Data]

_VARIABLES = ("variables", "effect_variables", "response")


class Variable(NamedTuple):
    name: Hashable
    sources: Names  # the frame's columns that it is made from
    code: str | None = None  # Python, in which _0, _1, … are the sources; None for a bare column
    state: State | None = None
    levels: tuple[Level, ...] | None = None  # None for numbers
    contrasts: tuple[CsrArrays, int] | None = None  # levels by columns, unless they are the default


class Block(NamedTuple):
    """All products of the columns of some variables, times `scale`.

    Each part is a variable's index and whether it is *reduced*: coded by contrasts, or without its
    first column, because an earlier block already spans what that would add.
    """

    parts: tuple[tuple[int, bool], ...]
    scale: float = 1.0


class Term(NamedTuple):
    name: Hashable
    variables: tuple[int, ...]
    blocks: tuple[Block, ...]
    start: int = 0  # its columns are start to stop, not counting the intercept
    stop: int = 0
    cells: Array | None = None  # the combinations of levels that the fit saw, unless it saw all


class Effect(NamedTuple):
    """An absorbed factor, whose levels are the combinations of some variables' values."""

    name: Hashable
    variables: tuple[int, ...] = ()  # among `effect_variables`; none if it was passed as `absorb`


@dataclass(frozen=True, eq=False)
class Recipe:
    names: Names | None = None  # of the fit's columns; None for an array's
    drops_missing: bool = False  # so a new row with a missing value gets NaN, not an error
    targets: Names | None = None  # the names of several columns of y
    formula: str | None = None
    # Both are empty if each name is a column of numbers, used as it is.
    variables: tuple[Variable, ...] = ()
    terms: tuple[Term, ...] = ()
    response: tuple[Variable, ...] = ()
    named_arguments: tuple[tuple[str, str], ...] = ()  # such as ("offset", its column)
    format_2: bool = False  # the variables are evaluated as that format's release did
    effects: tuple[Effect, ...] = ()
    effect_variables: tuple[Variable, ...] = ()

    def spelled_out(self) -> tuple[tuple[Variable, ...], tuple[Term, ...]]:
        """The variables and the terms, even where the names alone stand for them."""
        if self.terms:
            return self.variables, self.terms
        names = list(enumerate(self.names or ()))
        return (
            tuple(Variable(name, (name,)) for _, name in names),
            tuple(Term(name, (j,), (Block(((j, False),)),), j, j + 1) for j, name in names),
        )

    @cached_property
    def sources(self) -> Names:
        """The columns that a frame of new rows must have."""
        return sources_of(self.variables) if self.terms else self.names or ()

    @cached_property
    def level_places(self) -> list[dict[Level, int]]:
        return [{level: k for k, level in enumerate(v.levels or ())} for v in self.variables]

    @cached_property
    def quoted_names(self) -> list[str]:
        return list(map(repr, self.names or ()))

    @cached_property
    def as_tuples(self) -> tuple[object, ...]:
        """The stored form, which names no class."""
        terms = tuple((*t[:2], tuple(map(tuple, t.blocks)), *t[3:]) for t in self.terms)
        plain = {"terms": terms} | {
            name: tuple(map(tuple, getattr(self, name))) for name in ("effects", *_VARIABLES)
        }
        return tuple(plain.get(field.name, getattr(self, field.name)) for field in fields(self))

    @classmethod
    def from_tuples(cls, stored: tuple[Data, ...]) -> Self:
        values = {field.name: value for field, value in zip(fields(cls), stored, strict=True)}
        values["effects"] = tuple(map(Effect._make, values["effects"]))
        for name in _VARIABLES:
            values[name] = tuple(map(Variable._make, values[name]))
        terms = map(Term._make, values["terms"])
        values["terms"] = tuple(t._replace(blocks=tuple(map(Block._make, t.blocks))) for t in terms)
        return cls(**values)


OF_AN_ARRAY = Recipe()


def sources_of(variables: tuple[Variable, ...]) -> Names:
    return tuple(dict.fromkeys(name for variable in variables for name in variable.sources))


def plain_levels(levels: Array) -> list[Level]:
    """Numbers and text as Python's own, and anything else as text."""
    if levels.dtype.kind == "M" and levels.dtype != "M8[D]":
        levels = levels.astype("M8[us]")
    plain = []
    for level in levels.tolist():
        if type(level) not in (str, int, float, bool):
            level = level.item() if hasattr(level, "item") else level
            level = level if type(level) in (int, float, bool) else str(level)
        plain.append(level)
    return plain
