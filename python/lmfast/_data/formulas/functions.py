"""The names that a term may use, beside the frame's columns and Python's built-in functions."""

from collections.abc import Iterable

import numpy as np

from lmfast._core.checks import as_count
from lmfast._core.types import Array, Data
from lmfast._data.coding import FactorOptions
from lmfast._data.formulas.transforms import TRANSFORMS, powers


def _factor_options(
    contrasts: Data = None, *, levels: Iterable[object] | None = None, spans_intercept: bool = True
) -> FactorOptions:
    return FactorOptions(contrasts, None if levels is None else list(levels), spans_intercept)


def _hashed_options(
    levels: int, contrasts: Data = None, *, spans_intercept: bool = False
) -> FactorOptions:
    return FactorOptions(contrasts, range(levels), spans_intercept, keeps_unused=True)


def _hashed(data: Data, levels: int, contrasts: object = None, **_: object) -> Array:
    import hashlib

    digests = (hashlib.md5(str(v).encode(), usedforsecurity=False).hexdigest() for v in data)
    count = as_count(levels, "levels", least=1)
    return np.array([int(digest, 16) % count for digest in digests])


def _lag(data: Data, k: int = 1, *, offset: int | None = None) -> Data:
    return data.shift(k if offset is None else offset)


def _nested_factor(data: Data) -> Data:
    """C() inside another call can only say that levels are meant."""
    return data.astype("category")


# Those that take numbers and use each row alone.
ELEMENTWISE: dict[str, object] = {
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "exp": np.exp,
    "exp10": lambda x: np.power(10.0, x),
    "exp2": np.exp2,
    "round": np.round,
    "abs": abs,
    "pow": pow,
    "_powers": powers,
}

FUNCTIONS: dict[str, object] = {
    "np": np,
    "I": lambda x: x,
    "C": _nested_factor,
    "hashed": _hashed,
    "lag": _lag,
    "_C_options": _factor_options,
    "_hashed_options": _hashed_options,
    **ELEMENTWISE,
    **{name: transform.learn for name, transform in TRANSFORMS.items()},
}

# These are formulaic's, and only a fit needs them.
CONTRASTS = ("contr", "Treatment", "Poly", "Sum", "Helmert", "Diff")


def namespace(code: str) -> dict[str, object]:
    if "_options(" not in code and "hashed(" not in code:
        return dict(FUNCTIONS)
    from formulaic.transforms import TRANSFORMS as THEIRS

    return FUNCTIONS | {name: THEIRS[name] for name in CONTRASTS}
