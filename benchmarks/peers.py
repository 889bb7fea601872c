"""The other ways to fit. Unless noted, each returns the intercept and then the coefficients."""

import importlib.util
from functools import partial

import glum
import numpy as np
import sklearn.linear_model
import statsmodels.api as sm
from scipy.optimize import minimize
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


def scikit_learn_logistic(solver, X, y, w, **options):
    model = sklearn.linear_model.LogisticRegression(solver=solver, **options).fit(X, y, w)
    return model.intercept_, model.coef_


def intel_logistic(X, y, w, alpha, tol, max_iter):
    """Intel's loss under L-BFGS, as in its estimator, which fails beside scikit-learn 1.10."""
    if w is not None:
        raise NotImplementedError("Intel's loss takes no weights")
    daal = importlib.import_module("daal4py")
    classes = int(y.max()) + 1
    if classes == 2:
        scores, kind = 1, daal.optimization_solver_logistic_loss
    else:
        scores, kind = classes, partial(daal.optimization_solver_cross_entropy_loss, classes)
    loss = kind(
        len(X),
        fptype="float" if X.dtype == np.float32 else "double",
        interceptFlag=True,
        penaltyL2=alpha / (2 * len(X)),
        resultsToCompute="value|gradient",
    )
    labels, start = y.astype(X.dtype)[:, None], np.zeros(scores * (X.shape[1] + 1))
    loss.setup(X, labels, start[:, None])

    def evaluate(params):
        found = loss.compute(X, labels, params[:, None])
        return found.valueIdx.item(), found.gradientIdx.astype(float).ravel()

    options = {"maxiter": max_iter, "maxcor": 50, "gtol": tol, "ftol": 1e-14}
    params = minimize(evaluate, start, method="L-BFGS-B", jac=True, options=options).x
    params = params.reshape(scores, -1)
    return params[:, 0], params[:, 1:]


NEWTON = {"scikit-learn Newton": partial(scikit_learn_logistic, "newton-cholesky")}
LBFGS = {"scikit-learn L-BFGS": partial(scikit_learn_logistic, "lbfgs")}
if importlib.util.find_spec("daal4py"):
    LBFGS["intelex L-BFGS"] = intel_logistic


def logistic_peers():
    """Each takes a tolerance as well."""

    def unpenalised(fit):
        return lambda X, y, tol, w=None: np.append(*fit(X, y, w, alpha=0, tol=tol, max_iter=150))

    def glum_fit(X, y, tol, w=None):
        return params_of(
            glum.GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol), X, y, w
        )

    return {
        "NumPy Newton": numpy_newton,
        **{name: unpenalised(fit) for name, fit in (NEWTON | LBFGS).items()},
        **{f"{name}, standardised": standardizing(unpenalised(fit)) for name, fit in LBFGS.items()},
        "glum": glum_fit,
        "statsmodels": lambda X, y, tol: sm.Logit(y, with_ones(X)).fit(tol=tol, disp=False).params,
    }


def softmax_peers(shape):
    """With l2=1, which rules out standardising. Each returns (intercepts, coefficients)."""

    def ridge(fit):
        return lambda X, y, tol, w=None: fit(X, y, w, alpha=1, tol=tol, max_iter=1000)

    # On messy columns L-BFGS is far from the optimum after 1,000 iterations; on iid ones it wins.
    solvers = NEWTON if shape.startswith("messy") else LBFGS
    return {name: ridge(fit) for name, fit in solvers.items()}
