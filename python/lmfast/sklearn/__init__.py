"""scikit-learn's estimators, fitted by lmfast. Each keeps the native fit as `result_`."""

from lmfast.sklearn._generative import (
    BernoulliNB,
    GaussianNB,
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from lmfast.sklearn._glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from lmfast.sklearn._least_squares import ElasticNet, Lasso, LinearRegression, Ridge
from lmfast.sklearn._least_squares_cv import ElasticNetCV, LassoCV, RidgeCV
from lmfast.sklearn._logistic import LogisticRegression, LogisticRegressionCV

__all__ = [
    "BernoulliNB",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "GaussianNB",
    "Lasso",
    "LassoCV",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "QuadraticDiscriminantAnalysis",
    "Ridge",
    "RidgeCV",
    "TweedieRegressor",
]
