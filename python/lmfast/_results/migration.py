"""Brings the state of a model that an earlier release stored up to today's format."""

import numpy as np

from lmfast._core.types import Fields
from lmfast._data.recipe import Recipe

# Format 2 had these fields where format 3 has a recipe.
_BEFORE_RECIPES = (
    "_names",
    "formula",
    "_drops_missing",
    "_coding",
    "_spec",
    "_offset_column",
    "_targets",
)


def recipe_from_format_2(state: Fields) -> Recipe:
    from lmfast._data.formulas.format_2 import from_coding, from_spec

    names, formula, drops_missing, coding, spec, offset, targets = map(state.get, _BEFORE_RECIPES)
    variables, terms = from_coding(coding or ()) if spec is None else from_spec(spec, coding or ())
    return Recipe(
        names,
        bool(drops_missing),
        targets,
        formula,
        variables,
        terms,
        named_arguments=(("offset", offset),) if offset else (),
        format_2=spec is not None,
    )


def fit_from_format_2(state: Fields) -> Fields:
    rest = {name: value for name, value in state.items() if name not in _BEFORE_RECIPES}
    if rest.get("_covariance") is not None:  # Lone directions were not searched for.
        rest["_covariance"] = (*rest["_covariance"], None, None, None)
    if "_covariance" in rest:  # There were no absorbed effects, and no errors with lags.
        rest |= {"n_removed": 0, "_effects": None, "_lags": None}
    if "_first_class" in rest:  # The other classes' parameters were left to be added up.
        first = rest.pop("_first_class")
        rest["_by_class"] = None if first is None else np.vstack([first, rest["params"] + first])
    if "sse" in rest:  # Least squares took no offset.
        rest["_has_offset"] = False
    return rest | {"_recipe": recipe_from_format_2(state).as_tuples}
