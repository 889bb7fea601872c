"""The other ways to fit. Unless noted, each returns the intercept and then the coefficients."""

import importlib.util
from functools import partial

import glum
import numpy as np
import sklearn.linear_model
import statsmodels.api as sm
from scipy.special import expit

TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8]


def with_ones(X):
    Z = np.empty((len(X), X.shape[1] + 1), order="F" if X.flags.f_contiguous else "C")
    Z[:, 0], Z[:, 1:] = 1, X
    return Z


def params_of(estimator, X, y):
    estimator.fit(X, y)
    return np.r_[estimator.intercept_, estimator.coef_.ravel()]


def normal_equations(X, y):
    """Centres after the product, so that X is not copied. The quickest way, and the least exact."""
    sums = np.ones(len(X), X.dtype) @ X
    means, y_mean = sums / len(X), y.sum() / len(X)
    coef = np.linalg.solve(
        X.T @ X - sums[:, None] * means, y.astype(X.dtype, copy=False) @ X - sums * y_mean
    )
    return np.concatenate([[y_mean - means @ coef], coef])


def dual_equations(X, y):
    means = X.mean(axis=0)
    centred = X - means
    coef = np.linalg.solve(centred @ centred.T + 1, y - y.mean()) @ centred
    return np.concatenate([[y.mean() - means @ coef], coef])


def numpy_newton(X, y, tol):
    Z = with_ones(X)
    beta = np.zeros(Z.shape[1])
    for _ in range(50):
        p = expit(Z @ beta)
        gradient = (p - y) @ Z
        scaled = Z * np.sqrt(p * (1 - p))[:, None]
        step = np.linalg.solve(scaled.T @ scaled, gradient)
        beta -= step
        if gradient @ step < tol * len(y):
            break
    return beta


def standardizing(fit):
    def fit_standardized(X, y, tol):
        mean = X.mean(axis=0)
        Z = X - mean
        scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z))
        Z /= scale
        params = fit(Z, y, tol)
        return np.r_[params[0] - params[1:] @ (mean / scale), params[1:] / scale]

    return fit_standardized


def linear_models():
    """scikit-learn's module, and Intel's replacement for it where that is installed."""
    modules = {"scikit-learn": sklearn.linear_model}
    if importlib.util.find_spec("sklearnex"):
        modules["intelex"] = importlib.import_module("sklearnex.linear_model")
    return modules


def least_squares_peers(X):
    peers = {
        name: partial(params_of, module.LinearRegression())
        for name, module in linear_models().items()
    }
    peers["NumPy lstsq"] = lambda X, y: np.linalg.lstsq(with_ones(X), y)[0]
    if X.shape[1] > len(X):
        return {"NumPy dual equations": dual_equations, "NumPy lstsq": peers["NumPy lstsq"]}
    return {
        "NumPy normal equations": normal_equations,
        **peers,
        "glum": partial(params_of, glum.GeneralizedLinearRegressor(family="normal", alpha=0)),
        "statsmodels": lambda X, y: sm.OLS(y, with_ones(X)).fit().params,
    }


def logistic_peers():
    """Each takes a tolerance as well."""

    def estimator(module, solver):
        return lambda X, y, tol: params_of(
            module.LogisticRegression(C=1e15, solver=solver, tol=tol, max_iter=150), X, y
        )

    def glum_fit(X, y, tol):
        return params_of(
            glum.GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol), X, y
        )

    peers = {
        "NumPy Newton": numpy_newton,
        "scikit-learn Newton": estimator(sklearn.linear_model, "newton-cholesky"),
        "glum": glum_fit,
        "statsmodels": lambda X, y, tol: sm.Logit(y, with_ones(X)).fit(tol=tol, disp=False).params,
    }
    for name, module in linear_models().items():
        peers[f"{name} L-BFGS"] = estimator(module, "lbfgs")
        peers[f"{name} L-BFGS, standardised"] = standardizing(estimator(module, "lbfgs"))
    return peers


def softmax_peers(shape):
    """With l2=1, which rules out standardising. Each returns (intercepts, coefficients)."""

    def estimator(module, solver):
        def fit(X, y, tol):
            model = module.LogisticRegression(solver=solver, tol=tol, max_iter=1000).fit(X, y)
            return model.intercept_, model.coef_

        return fit

    # On messy columns L-BFGS is far from the optimum after 1,000 iterations; on iid ones it wins.
    if shape.startswith("messy"):
        return {"scikit-learn Newton": estimator(sklearn.linear_model, "newton-cholesky")}
    return {
        f"{name} L-BFGS": estimator(module, "lbfgs") for name, module in linear_models().items()
    }
