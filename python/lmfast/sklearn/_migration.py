"""Updates the parameters of logistic estimators that were stored under scikit-learn 1.8 or 1.9.

Those had `C` and `penalty`, where it now has `alpha` and `l1_ratio` alone.
"""

import numpy as np

from lmfast._core.types import Fields

_RATIOS = {"l1": 1.0, "l2": 0.0}


def logistic_with_alpha(stored: Fields) -> Fields:
    state: Fields = stored | {"alpha": 1.0}
    penalty = state.pop("penalty", "deprecated")
    state["l1_ratio"] = _RATIOS.get(penalty, state["l1_ratio"] or 0.0)
    return state | {"C": np.inf} if penalty is None else state


def search_with_alphas(stored: Fields) -> Fields:
    state: Fields = stored | {"alphas": 10}
    penalty, ratios = state.pop("penalty", "deprecated"), state["l1_ratios"]
    if penalty in _RATIOS or ratios is None or isinstance(ratios, str):
        state["l1_ratios"] = (_RATIOS.get(penalty, 0.0),)
    if state["use_legacy_attributes"] == "warn":
        state["use_legacy_attributes"] = True
    for old, new in (("C_", "alpha_"), ("Cs_", "alphas_")):
        if old in state:
            state[f"_{old}"] = values = state.pop(old)
            state[new] = 1 / values
    return state
