"""Fast, accurate linear, logistic, softmax and generalised linear regression."""

from importlib import import_module
from types import ModuleType

from lmfast import kernels
from lmfast._accumulator import OLSAccumulator
from lmfast._core.exceptions import ConvergenceWarning, InferenceError, SeparationError
from lmfast._core.runtime import build_info, get_num_threads, set_num_threads
from lmfast._generative import GenerativeFit, bernoulli_nb, gaussian_nb, lda, qda
from lmfast._glm import GlmFit, glm
from lmfast._linear import LinearFit, ols
from lmfast._logistic import LogisticFit, logistic
from lmfast._many import ManyFits, logistic_by, ols_by, rolling_ols
from lmfast._multinomial import MultinomialFit, multinomial
from lmfast._path import PenaltyPath, path
from lmfast._results.inference import WaldTest
from lmfast._results.influence import Influence
from lmfast._results.storage import from_dict
from lmfast._results.summary import Summary
from lmfast._streaming.chunks import Chunks

__version__ = "0.1.0"

__all__ = [
    "Chunks",
    "ConvergenceWarning",
    "GenerativeFit",
    "GlmFit",
    "InferenceError",
    "Influence",
    "LinearFit",
    "LogisticFit",
    "ManyFits",
    "MultinomialFit",
    "OLSAccumulator",
    "PenaltyPath",
    "SeparationError",
    "Summary",
    "WaldTest",
    "__version__",
    "bernoulli_nb",
    "build_info",
    "from_dict",
    "gaussian_nb",
    "get_num_threads",
    "glm",
    "kernels",
    "lda",
    "logistic",
    "logistic_by",
    "multinomial",
    "ols",
    "ols_by",
    "path",
    "qda",
    "rolling_ols",
    "set_num_threads",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plot", "sklearn"):  # on first use, since each needs a package of its own
        return import_module(f"lmfast.{name}")
    raise AttributeError(f"module 'lmfast' has no attribute {name!r}")
