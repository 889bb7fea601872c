"""Fast, accurate linear, logistic and softmax regression."""

from lmfast import kernels
from lmfast._errors import ConvergenceWarning, SeparationError
from lmfast._generative import GenerativeFit, bernoulli_nb, gaussian_nb, lda, qda
from lmfast._linear import LinearFit, ols
from lmfast._logistic import LogisticFit, logistic
from lmfast._multinomial import MultinomialFit, multinomial
from lmfast._runtime import build_info, get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "GenerativeFit",
    "LinearFit",
    "LogisticFit",
    "MultinomialFit",
    "SeparationError",
    "__version__",
    "bernoulli_nb",
    "build_info",
    "gaussian_nb",
    "get_num_threads",
    "kernels",
    "lda",
    "logistic",
    "multinomial",
    "ols",
    "qda",
    "set_num_threads",
]
