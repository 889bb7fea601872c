"""What C() makes of a column."""

import numpy as np

from lmfast._core.exceptions import RowError
from lmfast._data.coding import FactorOptions
from lmfast._data.columns import Column, Factor, Matrix, Numbers
from lmfast._data.labels import complete_factor, level_places, places_among
from lmfast._data.reader import recode


def declare(column: Column, options: FactorOptions, *, response: bool = False) -> Column:
    """Levels are meant, in the order that the options give. No row may be missing."""
    if isinstance(column, Matrix):
        raise ValueError(f"C() takes one column, but {column.name} has several")
    if response and options.contrasts is not None:
        raise ValueError(
            "a response has no contrasts; to choose its first class, give C() levels=[…]"
        )
    if response and options.levels is None and isinstance(column, Numbers):
        return column
    factor = complete_factor(column)._replace(declared=True)
    if isinstance(column, Numbers) and not response:
        factor = _whole_as_integers(factor)
    if options.levels is None:
        return factor
    levels = np.fromiter(options.levels, object)
    if len(set(levels)) < len(levels):
        raise ValueError(f"the levels given for {column.name} list one twice")
    known = levels.astype(factor.levels.dtype) if factor.levels.dtype.kind == "M" else levels
    if factor.levels.dtype.kind == "f":
        places = np.array(level_places(factor.levels, {v: k for k, v in enumerate(known)}), np.intp)
    else:
        places = places_among(factor.levels, known)
    codes = recode(factor.codes, places)
    if (codes < 0).any():
        row = codes.argmin()
        level = factor.levels.tolist()[factor.codes[row]]
        before = f"{column.name} has {level!r} at row "
        raise RowError(before, row, ", which is not among the levels given to C()")
    return Factor(column.name, codes, known, declared=True, ordered=True)


def _whole_as_integers(factor: Factor) -> Factor:
    """So that the same numbers are the same levels, and have the same names, in any dtype."""
    levels = factor.levels
    if levels.dtype.kind == "f" and (abs(levels) >= 2 / np.finfo(levels.dtype).eps).any():
        raise ValueError(
            f"C() was given numbers in {factor.name} so large that rounding may have merged them; "
            "use integers or text"
        )
    if levels.dtype.kind == "b" or (levels.dtype.kind == "f" and not (levels % 1).any()):
        return factor._replace(levels=levels.astype(np.int64))
    return factor
