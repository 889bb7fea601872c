"""The model frame of a fit that is given as a formula."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from importlib import import_module

from lmfast._core.types import Data
from lmfast._data.coding import FactorOptions
from lmfast._data.containers import is_frame, require_eager
from lmfast._data.formulas.evaluation import Evaluation
from lmfast._data.formulas.factors import declare
from lmfast._data.formulas.grammar import parse
from lmfast._data.formulas.syntax import require_row_by_row
from lmfast._data.frames import labels_of, read_columns
from lmfast._data.model_data import UserRows
from lmfast._data.model_frame import ModelFrame, Request, model_frame
from lmfast._data.recipe import Effect, Recipe, Variable

# Threads that each began with another of its modules would find them half imported.
with suppress(ImportError):  # `parse` says how to install it.
    import_module("formulaic")


def formula_frame(
    request: Request, effects: tuple[Effect, ...], *, chunk: bool
) -> tuple[ModelFrame, bool, dict[Hashable, FactorOptions]]:
    """The frame, whether it has an intercept, and the options of each C(). `effects` are those of
    `absorb`."""
    text, table, response, intercept, missing, by_row, n_threads = request
    require_eager(table, "the formula's frame")
    if not is_frame(table):
        raise TypeError(f"a formula needs a data frame after it, not {type(table).__name__}")
    labels = labels_of(table)
    named = {role: name for role, name in by_row.items() if isinstance(name, str)}
    formula = parse(text, labels, tuple(named.values()))
    if effects and formula.effects:
        raise ValueError("give the effects either after the formula's | or as absorb, not both")
    if chunk:
        variables = formula.response + formula.variables + formula.effect_variables
        for variable in (*variables, *formula.factor_options.values()):
            require_row_by_row(variable, fitted=False)
    outline = Recipe(
        names=(),
        drops_missing=missing != "raise",
        formula=text,
        variables=formula.variables,
        terms=formula.terms,
        response=formula.response,
        named_arguments=tuple(named.items()),
        effects=effects or formula.effects,
        effect_variables=formula.effect_variables,
    )
    frame = model_frame(outline, table, labels, None, response, by_row, n_threads)
    options = {name: _options(maker, table) for name, maker in formula.factor_options.items()}
    intercept = bool(outline.effects) or (intercept and formula.intercept)
    return _declared(frame, options) if options else frame, intercept, options


def _options(maker: Variable, table: Data) -> FactorOptions:
    columns = read_columns(table, maker.sources, labels_of(table)) if maker.sources else []
    sources = dict(zip(maker.sources, columns, strict=True))
    options: FactorOptions = Evaluation(maker, sources, columns[0].rows if columns else 0).value()
    return options


def _declared(frame: ModelFrame, options: Mapping[Hashable, FactorOptions]) -> ModelFrame:
    """With each variable that C() encloses as a factor."""
    recipe, roles = frame.recipe, dict(frame.roles)
    with UserRows(frame.keep):
        columns = [
            declare(column, options[variable.name]) if variable.name in options else column
            for column, variable in zip(frame.columns, recipe.variables, strict=True)
        ]
        if (own := options.get(recipe.response[0].name)) is not None:
            roles["y"] = declare(roles["y"], own, response=True)
    return frame._replace(columns=columns, roles=roles)
