"""Hands columns to the core as one table, in which factors and their interactions stay sparse."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lmfast._core.exceptions import RowError
from lmfast._core.runtime import native
from lmfast._core.types import Array, CsrArrays, Data, Indices, Names
from lmfast._data.arrays import FLOAT64_EPSILON, View, as_matrix, as_numbers, epsilon_of
from lmfast._data.columns import Column, Matrix, Numbers, require_complete
from lmfast._data.containers import (
    gives_columns,
    is_frame,
    is_pandas_frame,
    is_sparse,
)
from lmfast._data.frames import as_one_array, count_rows, labels_of, read_columns
from lmfast._data.labels import as_factor, codes_among
from lmfast._data.reader import as_numeric
from lmfast._data.recipe import Recipe, Term, Variable
from lmfast._data.sparse import as_csr, csr_arrays

# The combinations of levels that occur, for the index of each term that crosses factors.
type Cells = dict[int, Indices]

# Exporting a frame can make Polars copy its columns, and with more rows there is nothing to gain.
_MOST_STREAMED_ROWS = 100_000


def conform(columns: Sequence[Column], recipe: Recipe) -> list[Array]:
    """Each variable as numbers that the core reads, or as codes among the recipe's levels."""
    values = []
    for j, column in enumerate(columns):
        if isinstance(column, Matrix):
            values.append(as_numbers(column.values, column.name))
        elif recipe.terms and recipe.variables[j].levels is not None:
            if isinstance(column, Numbers):
                require_complete([column])
            values.append(codes_among(as_factor(column), recipe.level_places[j]))
        else:
            values.append(as_numeric(column).values)
    return values


def _crossed(term: Term, recipe: Recipe) -> list[tuple[int, int]]:
    """The term's factors and their numbers of levels, if it has several."""
    levels = [(j, recipe.variables[j].levels) for j in term.variables]
    factors = [(j, len(own)) for j, own in levels if own is not None]
    return factors if len(factors) > 1 else []


def _cell_of_each_row(values: list[Array], factors: list[tuple[int, int]]) -> Array:
    cells = values[factors[0][0]]
    for j, count in factors[1:]:
        cells = cells * count + values[j]
    return cells


def cells_in(values: list[Array], recipe: Recipe) -> Cells:
    return {
        k: np.flatnonzero(np.bincount(_cell_of_each_row(values, factors)))
        for k, term in enumerate(recipe.terms)
        if len(term.variables) > 1 and (factors := _crossed(term, recipe))
    }


def with_cells(recipe: Recipe, cells: Cells) -> Recipe:
    terms = list(recipe.terms)
    for k, seen in cells.items():
        if len(seen) < math.prod(count for _, count in _crossed(terms[k], recipe)):
            terms[k] = terms[k]._replace(cells=seen)
    return replace(recipe, terms=tuple(terms)) if cells else recipe


def require_seen_cells(values: list[Array], recipe: Recipe) -> None:
    """A cell without rows has no estimate, just as a level without rows has none."""
    for term in recipe.terms:
        if term.cells is None:
            continue
        factors = _crossed(term, recipe)
        if not (seen := np.isin(_cell_of_each_row(values, factors), term.cells)).all():
            row = seen.argmin()
            cell = tuple((recipe.variables[j].levels or ())[values[j][row]] for j, _ in factors)
            before = f"the term {term.name} has the levels {cell} at row "
            raise RowError(before, row, ", which the fit never saw together")


class _Placed(NamedTuple):
    """A block of a term, at its place in the table."""

    first: int
    stop: int
    parts: list[tuple[int, CsrArrays | None, int]]  # a variable, any contrasts, and their columns
    sparse: bool
    scale: float


# Working these out takes a fifth of the time to predict one row.
_layouts: WeakKeyDictionary[Recipe, list[_Placed]] = WeakKeyDictionary()


def _lay_out(values: list[Array], recipe: Recipe) -> list[_Placed]:
    placed, first = [], 0
    for block in (block for term in recipe.terms for block in term.blocks):
        parts = [
            (j, *_coding(recipe.variables[j], values[j], reduced)) for j, reduced in block.parts
        ]
        stop = first + math.prod(count for _, _, count in parts)
        if stop > first:
            sparse = any(contrasts is not None for _, contrasts, _ in parts)
            placed.append(_Placed(first, stop, parts, sparse, block.scale))
        first = stop
    if first != len(recipe.names or ()):
        raise ValueError("for these rows, the terms give other columns than they gave the fit")
    return placed


def _coding(variable: Variable, values: Array, reduced: bool) -> tuple[CsrArrays | None, int]:
    if variable.levels is None:
        return None, 1 if values.ndim == 1 else values.shape[1] - reduced
    return (variable.contrasts if reduced else None) or _indicators(len(variable.levels), reduced)


def to_table(
    values: list[Array], recipe: Recipe, rows: int, coarse: Mapping[int, float], n_threads: int
) -> native.Table:
    """`coarse` has the epsilon of each variable that comes from a float32 or float16 column."""
    names = recipe.quoted_names
    epsilons = np.full(len(names), FLOAT64_EPSILON)
    if not recipe.terms:
        for j, epsilon in coarse.items():
            epsilons[j] = epsilon
        return native.Table((rows, len(values)), [*enumerate(values)], None, [], epsilons, names, 1)
    layout = _layouts.get(recipe)
    if layout is None or 2 in [column.ndim for column in values]:  # A matrix may change its width.
        layout = _layouts[recipe] = _lay_out(values, recipe)
    dense, interactions = [], []
    for first, stop, members, sparse, scale in layout:
        parts = []
        for j, contrasts, count in members:
            own = values[j]
            parts.append((own if own.ndim == 1 else own[:, -count:], contrasts, count))
            if j in coarse:
                epsilons[first:stop] = max(coarse[j], epsilons[first])
        if scale != 1:
            parts.append((np.broadcast_to(scale, rows), None, 1))
        if sparse:
            interactions.append((first, parts))
        else:
            dense.append((first, _dense_product(parts)))
    return native.Table((rows, len(names)), dense, None, interactions, epsilons, names, n_threads)


@lru_cache(64)
def _indicators(levels: int, reduced: bool) -> tuple[CsrArrays, int]:
    """Treatment coding: a column for each level, or for each but the first."""
    count = max(levels - reduced, 0)
    starts = np.maximum(np.arange(levels + 1, dtype=np.int64) - reduced, 0)
    return (starts, np.arange(count, dtype=np.int32), np.ones(count)), count


def _dense_product(parts: list[native.Part]) -> Array:
    """In the order of the core's interactions: the columns of the first part change fastest."""
    total = parts[0][0]
    for part, _, _ in parts[1:]:
        later, earlier = np.atleast_2d(part.T)[:, None], np.atleast_2d(total.T)
        total = np.multiply(later, earlier, dtype=float).reshape(-1, len(part)).T
    return total


def as_view(matrix: Data, names: Names | None = None) -> View:
    """An array or a CSR matrix, with the names of its columns for messages."""
    if isinstance(matrix, native.Table) or (names is None and isinstance(matrix, np.ndarray)):
        return matrix
    dense, sparse = ([], csr_arrays(matrix)) if is_sparse(matrix) else ([(0, matrix)], None)
    quoted = list(map(repr, names or ()))
    return native.Table(matrix.shape, dense, sparse, [], epsilon_of(matrix), quoted, 1)


def numeric_matrix(X: Data, name: str = "X") -> View:
    """From an array, a sparse matrix or a frame of numbers, with no row dropped."""
    if isinstance(X, native.Table):
        return X
    if not is_frame(X):
        return as_view(as_csr(X)) if is_sparse(X) else as_matrix(X, name)
    if plain := as_plain_frame(X):
        return plain[0]
    names = labels_of(X)
    recipe = Recipe(names)
    values = conform(read_columns(X, names, names), recipe)
    coarse = dict(enumerate(map(epsilon_of, values)))
    return to_table(values, recipe, count_rows(X), coarse, 1)


def as_plain_frame(X: Data) -> tuple[View, Recipe] | None:
    """A frame of pandas, Polars or Arrow, if it holds only numbers that can be read at once."""
    if is_pandas_frame(X):
        array = as_one_array(X)
        if array is None or not array.size:
            return None
        recipe = _recipe_of(labels_of(X))
        return native.Table(
            array.shape, [(0, array)], None, [], epsilon_of(array), recipe.quoted_names, 1
        ), recipe
    if not (
        gives_columns(X)
        and hasattr(type(X), "__arrow_c_stream__")
        and len(X) <= _MOST_STREAMED_ROWS
    ):
        return None
    recipe = _recipe_of(labels_of(X))
    table = (
        native.table_from_arrow(X.__arrow_c_stream__(), recipe.quoted_names)
        if recipe.names
        else None
    )
    return None if table is None else (table, recipe)


def _recipe_of(names: Names) -> Recipe:
    """Labels such as 1 and True are equal, so only text is looked up."""
    return _recipe_of_text(names) if set(map(type, names)) == {str} else Recipe(names)


_recipe_of_text = lru_cache(16)(Recipe)
