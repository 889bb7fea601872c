"""Formula fits that were stored in format 2, which held formulaic's own objects.

Their terms meant what formulaic and pandas made of the complete rows, so they are evaluated that
way still: the coefficients belong to those columns.
"""

import re
from collections.abc import Hashable, Mapping

import numpy as np

from lmfast._core.types import Data, Names
from lmfast._data.columns import Column, Factor, Matrix, Numbers, union
from lmfast._data.formulas.contrasts import as_contrasts, contrast_matrix, is_custom
from lmfast._data.formulas.syntax import split
from lmfast._data.formulas.values import widened
from lmfast._data.labels import as_factor, codes_among
from lmfast._data.reader import as_numeric, read_column
from lmfast._data.recipe import Block, Level, Term, Variable, plain_levels

# For each column of the frame: its name, its levels or None, and how many levels have no term.
type Coding = tuple[tuple[Hashable, tuple[Level, ...] | None, int], ...]


def from_coding(coding: Coding) -> tuple[tuple[Variable, ...], tuple[Term, ...]]:
    """For a frame, or a formula that was a plain sum of columns."""
    variables, terms, stop = [], [], 0
    for j, (name, levels, skipped) in enumerate(coding):
        start, stop = stop, stop + (1 if levels is None else len(levels) - skipped)
        variables.append(Variable(name, (name,), levels=levels))
        terms.append(Term(name, (j,), (Block(((j, bool(skipped)),)),), start, stop))
    return tuple(variables), tuple(terms)


def from_spec(spec: Data, coding: Coding) -> tuple[tuple[Variable, ...], tuple[Term, ...]]:
    sources = tuple(name for name, _, _ in coding)
    state = {"levels": tuple(levels for _, levels, _ in coding), "transforms": spec.transform_state}
    variables: dict[str, Variable] = {}
    terms, stop, custom = [], 0, set()
    for term, scoped_terms, columns in spec.structure:
        factors = [factor for factor in term.factors if factor.eval_method.value != "literal"]
        for factor in factors:
            code = factor.expr if factor.eval_method.value == "python" else f"Q({factor.expr!r})"
            variable = Variable(factor.expr, sources, code, state)
            if (found := _levels_and_contrasts(factor.expr, spec)) is not None:
                levels, contrasts = found
                matrix = contrast_matrix(contrasts, levels)
                variable = variable._replace(levels=tuple(levels), contrasts=matrix)
                custom |= {factor.expr} if is_custom(contrasts) else set()
            variables[factor.expr] = variable
        places = list(variables)
        blocks = []
        for block in scoped_terms:
            used = [(part.factor.expr, part.reduced) for part in block.factors]
            parts = tuple((places.index(name), reduced or name in custom) for name, reduced in used)
            blocks.append(Block(parts, float(block.scale)))
        if factors:
            start, stop = stop, stop + len(columns)
            own = tuple(places.index(factor.expr) for factor in factors)
            terms.append(Term(":".join(places[j] for j in own), own, tuple(blocks), start, stop))
    return tuple(variables.values()), tuple(terms)


def _levels_and_contrasts(code: str, spec: Data) -> tuple[list[Level], Data] | None:
    from formulaic.transforms.contrasts import TreatmentContrasts

    kind, state = spec.encoder_state.get(code, (None, {}))
    if "categories" in state:
        return plain_levels(np.fromiter(state["categories"], object)), state["contrasts"].contrasts
    if getattr(kind, "value", None) != "categorical":
        return None
    # Only hashed() kept no record of them.
    options = split(re.sub(r"^hashed\((`.*?`|\(.*?\)|[^,])*,", "_hashed_options(", code)).function()
    return list(options.levels), as_contrasts(options.contrasts or TreatmentContrasts)


def evaluate(
    variables: tuple[Variable, ...], columns: Mapping[Hashable, Numbers | Factor], rows: int
) -> list[Column]:
    import copy

    import pandas
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.layered_mapping import LayeredMapping
    from formulaic.utils.stateful_transforms import stateful_eval

    sources: Names = variables[0].sources
    state = copy.deepcopy(variables[0].state or {})
    missing = union(columns[name].missing() for name in sources)
    complete = np.ones(rows, bool) if missing is None else ~missing
    if not complete.any():
        return [Numbers(f"column {v.name!r}", np.full(rows, np.nan)) for v in variables]
    frame = {
        name: pandas.Series(_as_it_was_given(columns[name], levels)[complete])
        for name, levels in zip(sources, state["levels"], strict=True)
    }
    names = LayeredMapping(LayeredMapping(frame, name="data"), TRANSFORMS)
    evaluated = []
    for variable in variables:
        value = stateful_eval(variable.code, names, None, state["transforms"], None)
        column = _as_column(getattr(value, "__wrapped__", value), f"column {variable.name!r}")
        evaluated.append(column.take(np.cumsum(complete) - 1).without(~complete))
    return evaluated


def _as_it_was_given(column: Numbers | Factor, levels: tuple[Level, ...] | None) -> Data:
    import pandas

    if levels is not None:
        codes = codes_among(as_factor(column), {level: k for k, level in enumerate(levels)})
        return pandas.Categorical.from_codes(codes, pandas.Index(levels))
    numbers = column if isinstance(column, Numbers) else as_numeric(column)
    return (
        widened(numbers, booleans=False) if numbers.values.dtype.kind in "iu" else numbers
    ).values


def _as_column(value: Data, name: str) -> Column:
    if isinstance(value, dict):
        value = np.column_stack(list(value.values()))
    return (
        Matrix(name, np.asarray(value, float)) if np.ndim(value) == 2 else read_column(value, name)
    )
