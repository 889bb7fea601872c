"""The options of a fit. The core reads them by name, and has the rules on combining them.

None in place of either class stands for its defaults, and spares a small fit the reading.
"""

from typing import NamedTuple

from lmfast._core.runtime import native
from lmfast._core.types import Array, Floats


class RegressionOptions(NamedTuple):
    """What is estimated."""

    intercept: bool = True
    l2: float = 0.0
    l1: float = 0.0
    factors: Floats | None = None
    standardize: bool = False
    errors: native.Errors = native.Errors.auto
    cluster: Array | native.Table | None = None
    firth: bool = False
    lower: Floats | None = None
    upper: Floats | None = None
    lags: int | None = None
    dispersion: float | None = 1.0  # None asks for Pearson's estimate.


class SolverOptions(NamedTuple):
    """How the estimate is found. None leaves an option at the core's default."""

    solver: native.Solver | None = None
    start: Array | None = None
    tolerance: float | None = None
    max_iterations: int | None = None
    learning_rate: float | None = None
    method: native.Method | None = None  # It overrides the plan, so that methods can be compared.
