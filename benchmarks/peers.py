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


def params_of(estimator, X, y, w=None):
    estimator.fit(X, y, **{} if w is None else {"sample_weight": w})
    return np.r_[estimator.intercept_, estimator.coef_.ravel()]


def normal_equations(X, y, w=None, l2=0):
    """Centres after the product, so that X is not copied. The quickest way, and the least exact."""
    if w is None:
        sums, total, scaled = np.ones(len(X), X.dtype) @ X, len(X), X
    else:
        sums, total, scaled, y = w @ X, w.sum(), X * np.sqrt(w)[:, None], w * y
    means, y_mean = sums / total, y.sum() / total
    gram = scaled.T @ scaled - sums[:, None] * means
    if l2:
        gram.flat[:: len(gram) + 1] += l2
    coef = np.linalg.solve(gram, y.astype(X.dtype, copy=False) @ X - sums * y_mean)
    return np.concatenate([[y_mean - means @ coef], coef])


def lstsq(X, y, w=None):
    if w is None:
        return np.linalg.lstsq(with_ones(X), y)[0]
    return np.linalg.lstsq(with_ones(X) * np.sqrt(w)[:, None], y * np.sqrt(w))[0]


def dual_equations(X, y):
    means = X.mean(axis=0)
    centred = X - means
    coef = np.linalg.solve(centred @ centred.T + 1, y - y.mean()) @ centred
    return np.concatenate([[y.mean() - means @ coef], coef])


def numpy_newton(X, y, tol, w=None):
    Z = with_ones(X)
    beta = np.zeros(Z.shape[1])
    for _ in range(50):
        p = expit(Z @ beta)
        errors, variances = (p - y, p * (1 - p)) if w is None else (w * (p - y), w * p * (1 - p))
        gradient = errors @ Z
        scaled = Z * np.sqrt(variances)[:, None]
        step = np.linalg.solve(scaled.T @ scaled, gradient)
        beta -= step
        if gradient @ step < tol * len(y):
            break
    return beta


def standardizing(fit):
    def fit_standardized(X, y, tol, w=None):
        mean = X.mean(axis=0)
        Z = X - mean
        scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z))
        Z /= scale
        params = fit(Z, y, tol, w)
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
    peers["NumPy lstsq"] = lstsq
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
        return lambda X, y, tol, w=None: params_of(
            module.LogisticRegression(C=1e15, solver=solver, tol=tol, max_iter=150), X, y, w
        )

    def glum_fit(X, y, tol, w=None):
        return params_of(
            glum.GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol), X, y, w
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
        def fit(X, y, tol, w=None):
            model = module.LogisticRegression(solver=solver, tol=tol, max_iter=1000).fit(X, y, w)
            return model.intercept_, model.coef_

        return fit

    # On messy columns L-BFGS is far from the optimum after 1,000 iterations; on iid ones it wins.
    if shape.startswith("messy"):
        return {"scikit-learn Newton": estimator(sklearn.linear_model, "newton-cholesky")}
    return {
        f"{name} L-BFGS": estimator(module, "lbfgs") for name, module in linear_models().items()
    }
