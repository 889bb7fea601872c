"""Fast, accurate linear and logistic regression."""

from lmfast import kernels
from lmfast._errors import ConvergenceWarning, SeparationError
from lmfast._linear import LinearFit, ols
from lmfast._logistic import LogisticFit, logistic
from lmfast._runtime import build_info, get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "LinearFit",
    "LogisticFit",
    "SeparationError",
    "__version__",
    "build_info",
    "get_num_threads",
    "kernels",
    "logistic",
    "ols",
    "set_num_threads",
]
