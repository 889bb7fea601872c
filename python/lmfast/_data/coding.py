"""Learns how factors and interactions are coded, from the rows that remain."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from lmfast._core.types import Array, Data, Names
from lmfast._data.ambiguity import require_no_numbers_as_text
from lmfast._data.arrays import is_real
from lmfast._data.columns import Column, Factor, Matrix
from lmfast._data.formulas import contrasts
from lmfast._data.labels import Tally
from lmfast._data.recipe import Block, Recipe, Term, Variable, plain_levels

# Of one term. Naming more would take seconds, and nearly all would be empty.
MOST_COLUMNS = 5_000_000


class FactorOptions(NamedTuple):
    """The arguments of C() after the first."""

    contrasts: Data = None  # one of formulaic's, or a matrix
    levels: Iterable[object] | None = None
    spans_intercept: bool = True
    keeps_unused: bool = False  # whether levels that do not occur get columns too


class Observed(NamedTuple):
    """What the columns of a variable depend on. Those of chunks merge."""

    tally: Tally | None = None  # of a factor
    options: FactorOptions | None = None  # of C()
    labels: Names | None = None  # of a matrix
    spans_intercept: bool = False
    boolean: bool = False
    made_as_text: bool = False  # from numbers, on purpose

    @classmethod
    def of(cls, column: Column, options: FactorOptions | None, *, from_numbers: bool) -> Self:
        if isinstance(column, Factor):
            spans = options is None or options.spans_intercept
            return cls(Tally.of(column), options, None, spans, made_as_text=from_numbers)
        if isinstance(column, Matrix):
            labels = column.labels or tuple(range(column.values.shape[1]))
            return cls(labels=labels, spans_intercept=column.spans_intercept)
        return cls(boolean=column.values.dtype == bool)

    def merged(self, other: Self) -> Self:
        if self.tally is not None and other.tally is not None:
            return self._replace(tally=self.tally.merged(other.tally))
        one = other if self.tally is None else self
        if one.tally is not None and not one.tally.declared:
            _checked_levels(one)
            raise TypeError(
                f"{one.tally.name} holds numbers in some chunks, and in others text such as "
                f"{max(one.tally.levels.tolist())!r}; read it with one dtype"
            )
        return one._replace(boolean=self.boolean and other.boolean)


def _checked_levels(seen: Observed) -> Array:
    """In order, and neither ambiguous nor of a kind that needs declaring."""
    tally, options = seen.tally, seen.options or FactorOptions()
    assert tally is not None
    custom = options.contrasts is not None and contrasts.is_custom(
        contrasts.as_contrasts(options.contrasts)
    )
    if not (options.keeps_unused or (custom and options.levels is not None)):
        tally = tally.checked()
    if not tally.declared:
        text = np.array([isinstance(level, str) for level in tally.levels], bool)
        if not text.all():
            numbers = np.array([is_real(type(level)) for level in tally.levels], bool)
            mostly_numbers = text.any() and tally.counts[numbers].sum() > tally.counts[text].sum()
            raise TypeError(
                f"{tally.name} holds {tally.levels[text if mostly_numbers else ~text][0]!r}; a "
                "column must hold only numbers or only text, or have a categorical dtype"
            )
        if not seen.made_as_text:
            require_no_numbers_as_text(tally.name, tally.levels, tally.counts)
    try:
        return tally.in_order().levels
    except TypeError:
        return np.fromiter(sorted(tally.levels, key=repr), object)


def learn(outline: Recipe, observed: Sequence[Observed], intercept: bool) -> Recipe:
    """Completes a recipe whose variables have no levels yet, and whose terms have no columns."""
    if not outline.terms and all(seen.tally is None for seen in observed):
        return outline
    variables, terms = outline.spelled_out()
    # A frame's booleans are columns of 0 and 1, as an array's are. A formula's are factors.
    booleans = {j for j, seen in enumerate(observed) if seen.boolean and outline.formula}
    factors = booleans | {j for j, seen in enumerate(observed) if seen.tally is not None}
    spanning = booleans | {j for j, seen in enumerate(observed) if seen.spans_intercept}
    blocks = _choose_blocks(terms, frozenset(spanning), intercept)

    # A reduced boolean is just its own 0 and 1, unless it shares a term with another factor.
    with_levels = factors - booleans
    for term, own in zip(terms, blocks, strict=True):
        if len(crossed := factors.intersection(term.variables)) > 1:
            with_levels |= crossed
        with_levels.update(
            j for b in own for j, reduced in b.parts if j in booleans and not reduced
        )
    coded = [_Coded(v, observed[j], j in with_levels) for j, v in enumerate(variables)]

    names: list[Hashable] = []
    finished = []
    for term, own in zip(terms, blocks, strict=True):
        start, scale = len(names), term.blocks[0].scale
        own = tuple(
            Block(tuple((j, reduced or coded[j].custom) for j, reduced in block.parts), scale)
            for block in own
        )
        for block in own:
            names += _block_names(term, [coded[j].names(reduced) for j, reduced in block.parts])
        finished.append(Term(term.name, term.variables, own, start, len(names)))
    if len(set(names)) < len(names):
        raise ValueError("X has a column with the name of another column's level; rename it")
    variables = tuple(own.variable for own in coded)
    return replace(outline, names=tuple(names), variables=variables, terms=tuple(finished))


def _choose_blocks(
    terms: tuple[Term, ...], spanning: frozenset[int], intercept: bool
) -> list[tuple[Block, ...]]:
    products = tuple(term.variables for term in terms)
    if any(len(own) > 1 and spanning.intersection(own) for own in products):
        return contrasts.full_rank_blocks(products, spanning, intercept)
    blocks: list[tuple[Block, ...]] = []
    spanned = intercept
    for own in products:  # Without an intercept, the first factor stands in for it.
        blocks.append((Block(tuple((j, spanned and j in spanning) for j in own)),))
        spanned = spanned or own[0] in spanning
    return blocks


def _block_names(term: Term, parts: list[Sequence[Hashable]]) -> Sequence[Hashable]:
    if len(parts) == 1:
        return parts[0]
    if (count := math.prod(map(len, parts))) > MOST_COLUMNS:
        raise ValueError(
            f"the term {term.name} has {count:,} columns; the limit is {MOST_COLUMNS:,}"
        )
    return [":".join(map(str, reversed(names))) for names in product(*reversed(parts))]


class _Coded:
    """A variable with its levels and contrasts, and the names of its columns."""

    def __init__(self, variable: Variable, seen: Observed, with_levels: bool) -> None:
        self._seen, self._contrasts, self.custom = seen, None, False
        if with_levels:
            levels = plain_levels(
                np.array([False, True]) if seen.tally is None else _checked_levels(seen)
            )
            variable = variable._replace(levels=tuple(levels))
            if seen.options is not None and seen.options.contrasts is not None:
                self._contrasts = contrasts.as_contrasts(seen.options.contrasts)
                self.custom = contrasts.is_custom(self._contrasts)
                matrix = contrasts.contrast_matrix(self._contrasts, levels)
                variable = variable._replace(contrasts=matrix)
        self.variable = variable

    def names(self, reduced: bool) -> Sequence[Hashable]:
        name, levels = self.variable.name, self.variable.levels
        if self._seen.labels is not None:
            return [f"{name}[{label}]" for label in self._seen.labels[reduced:]]
        if levels is None or (reduced and self._seen.boolean):
            return [name]
        if reduced and self._contrasts is not None:
            return contrasts.contrast_names(self._contrasts, name, list(levels))
        shown = list(map(str, levels))
        if len(set(shown)) < len(shown):  # 7 and "7" were declared to differ
            shown = list(map(repr, levels))
        return [f"{name}[{'T.' * reduced}{level}]" for level in shown[reduced:]]
