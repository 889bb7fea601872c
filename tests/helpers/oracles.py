"""Independent answers to test against, and data to test on."""

from fractions import Fraction

import mpmath
import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import linprog
from scipy.special import expit, log_softmax, softmax

mpmath.mp.dps = 80


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def messy(rng, rows, cols):
    """Correlated columns in mixed units, off centre, and scores of deviation 2."""
    X = rng.standard_normal((rows, cols))
    for j in range(1, cols):
        X[:, j] = 0.9 * X[:, j - 1] + 0.44 * X[:, j]
    scores = X @ rng.standard_normal(cols)
    X = (X + rng.uniform(-3, 3, cols)) * 10 ** rng.uniform(-2, 3, cols)
    return X, 2 * scores / scores.std()


def coin(rng, scores):
    return (rng.random(len(scores)) < expit(scores)).astype(float)


def _integers(values):
    """Floats as Python integers over one common denominator."""
    ratios = [float(value).as_integer_ratio() for value in values]
    common = max(denominator for _, denominator in ratios)
    return np.array([n * (common // d) for n, d in ratios], object), common


def exact_ols(X, y, weights=None, l2=0, intercept=True):
    """The normal equations of the stored values, formed exactly and solved to 80 digits.

    A tiny l2 gives the solution of least norm.
    """
    Z = with_ones(X) if intercept else np.reshape(X, (len(X), -1))
    columns = [_integers(column) for column in (*Z.T, y)]
    w, w_unit = _integers(np.ones(len(Z)) if weights is None else weights)
    size = Z.shape[1]
    with mpmath.workdps(800):
        moments = mpmath.matrix(size, size + 1)
        for i, (left, left_unit) in enumerate(columns[:size]):
            weighted = left * w
            for j, (right, right_unit) in enumerate(columns):
                value = Fraction(weighted @ right, left_unit * right_unit * w_unit)
                moments[i, j] = mpmath.mpf(value.numerator) / value.denominator
            moments[i, i] += l2 * (i >= intercept)
        return np.array([float(v) for v in mpmath.lu_solve(moments[:, :size], moments[:, size])])


def numpy_logistic(X, y, weights=None, l2=0.0, offset=0.0):
    """Damped Newton on standardised columns. Returns the intercept and the slopes."""
    X = np.asarray(X, float)
    w = np.ones(len(y)) if weights is None else weights
    mean, scale = X.mean(axis=0), X.std(axis=0)
    Z = with_ones((X - mean) / scale)
    ridge = np.r_[0, l2 / scale**2]

    side = 2 * np.asarray(y, float) - 1

    def objective(beta):
        z = Z @ beta + offset
        return w @ np.logaddexp(0, -side * z) + ridge @ beta**2 / 2

    beta = np.zeros(Z.shape[1])
    for _ in range(200):
        miss = expit(-side * (Z @ beta + offset))
        hessian = Z.T @ (Z * (w * miss * (1 - miss))[:, None]) + np.diag(ridge)
        step = np.linalg.solve(hessian, Z.T @ (w * side * miss) - ridge * beta)
        while objective(beta + step) > objective(beta) * (1 + 1e-12):
            step /= 2
        beta += step
        if np.abs(step).max() < 1e-11:
            return np.r_[beta[0] - beta[1:] @ (mean / scale), beta[1:] / scale]
    raise AssertionError("the reference did not converge")


def exact_newton_step(X, y, params):
    """How far logistic `params` are from the optimum, to first order; and their standard errors."""
    with mpmath.workdps(60):
        units = [mpmath.mpf(1), *map(mpmath.mpf, abs(X).max(axis=0))]
        Z = np.array([[mpmath.mpf(v) for v in row] for row in with_ones(X)]) / units
        p = np.array([1 / (1 + mpmath.exp(-z)) for z in Z @ (params * np.array(units))])
        inverse = np.array((mpmath.matrix((Z.T * (p * (1 - p))) @ Z) ** -1).tolist())
        step, errors = inverse @ (Z.T @ (y - p)), inverse.diagonal() ** 0.5
        return (step / units).astype(float), (errors / units).astype(float)


def draw_classes(rng, scores):
    return np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


def numpy_softmax(X, y, weights=None, l2=0.0):
    """Damped Newton on every class's parameters, which start and stay summing to zero."""
    w, classes = np.ones(len(y)) if weights is None else weights, y.max() + 1
    mean, scale = X.mean(axis=0), X.std(axis=0)
    Z, hot, ridge = with_ones((X - mean) / scale), np.eye(classes)[y], np.r_[0, l2 / scale**2]

    def objective(B):
        return -w @ (log_softmax(Z @ B.T, axis=1) * hot).sum(axis=1) + (B**2 @ ridge).sum() / 2

    B = np.zeros((classes, Z.shape[1]))
    for _ in range(100):
        p = softmax(Z @ B.T, axis=1)
        outer = (p[:, :, None] * Z[:, None]).reshape(len(Z), -1)
        own = [Z.T * (w * share) @ Z + np.diag(ridge) for share in p.T]
        shared = np.kron(np.ones((classes, classes)), np.eye(Z.shape[1]))
        hessian = block_diag(*own) - outer.T * w @ outer + shared
        step = np.linalg.solve(hessian, ((hot - p).T * w @ Z - B * ridge).ravel()).reshape(B.shape)
        while objective(B + step) > objective(B) * (1 + 1e-12):
            step /= 2
        B += step
        if np.abs(step).max() < 1e-10:
            return np.c_[B[:, 0] - B[:, 1:] @ (mean / scale), B[:, 1:] / scale]
    raise AssertionError("the reference did not converge")


def regression(model, rng, rows, cols):
    """Messy columns, and a response of the model's kind in which every class occurs."""
    X, scores = messy(rng, rows, cols)
    scores -= scores.mean()
    if model == "ols":
        return X, scores + rng.standard_normal(rows) * (1 + abs(scores))
    slopes = [0, 0.5] if model == "logistic" else [0, 0.3, -0.4, 0.1][: 3 + cols % 2]
    y = draw_classes(rng, np.outer(scores, slopes))
    y[: 2 * len(slopes)] = np.arange(2 * len(slopes)) % len(slopes)
    return X, y


def deviations(X, w, centred=True):
    X = X - X[np.argmax(w)] if centred else X
    return np.sqrt(
        np.average((X - centred * np.average(X, axis=0, weights=w)) ** 2, axis=0, weights=w)
    )


def violation(
    fit, X, y, sample_weight=None, penalty_factor=None, standardize=False, fit_intercept=True
):
    """The worst breach of a penalised fit's optimality conditions, per row and deviation."""
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    if hasattr(fit, "classes"):
        errors = fit.predict_proba(X) - (y[:, None] == fit.classes)
        errors = errors if fit.coef.ndim == 2 else errors[:, 1:]
    else:
        errors = (fit.predict(X) - y)[:, None]
    size = w.sum() * (1 if hasattr(fit, "classes") else y.std())
    spread, coef = deviations(X, w, fit_intercept), np.atleast_2d(fit.coef)
    units = spread if standardize else 1
    factors = 1 if penalty_factor is None else penalty_factor
    slope = (errors.T * w) @ (X - fit_intercept * np.average(X, axis=0, weights=w))
    slope += fit.l2 * factors * units**2 * coef
    l1 = fit.l1 * factors * units
    breach = np.where(coef == 0, abs(slope) - l1, abs(slope + l1 * np.sign(coef)))
    # A stiff ridge turns a breach into a far smaller error in the coefficient.
    stiffness = spread**2 + fit.l2 * factors * units**2 / w.sum()
    breach = np.where(
        spread > 0, breach * spread / np.where(spread > 0, stiffness, 1) / size, abs(coef)
    )
    return max(breach.max(), fit_intercept * abs(w @ errors).max() / size)


def numpy_sandwich(Z, derivatives, curvatures, cov="classical", cluster=None, linear=False):
    """From each row's derivatives (n, m) and Hessian (n, m, m) by its m scores."""
    lifted = np.kron(np.eye(derivatives.shape[1]), Z[:, None])
    bread = np.linalg.inv(np.einsum("nka,nkl,nlb->ab", lifted, curvatures, lifted, optimize=True))
    rows, size = len(Z), len(bread)
    if cov == "classical":
        return bread * (
            np.sum(derivatives[:, 0] ** 2 / curvatures[:, 0, 0]) / (rows - size) if linear else 1
        )
    if cov in ("HC2", "HC3"):
        values, vectors = np.linalg.eig(curvatures @ lifted @ bread @ lifted.swapaxes(1, 2))
        power = vectors * (1 - values[:, None]) ** {"HC2": -0.5, "HC3": -1}[cov]
        derivatives = (power @ np.linalg.solve(vectors, derivatives[..., None]))[..., 0].real
    terms, factor = np.einsum("nk,nka->na", derivatives, lifted), 1
    if cluster is not None:
        labels, codes = np.unique(cluster, return_inverse=True)
        terms = np.array([np.bincount(codes, column) for column in terms.T]).T
        factor = len(labels) / (len(labels) - 1)
    if cov == "HC1":
        factor *= (rows - (cluster is not None)) / (rows - size)
    return factor * bread @ terms.T @ terms @ bread


def standardized_error(params, right, X):
    """The largest error among the slopes per deviation, and in the score at the mean row."""
    error = params - right
    X = np.asarray(X, float)
    return max(abs(error[0] + error[1:] @ X.mean(axis=0)), *np.abs(error[1:] * X.std(axis=0)))


def separated(signed_rows):
    """Whether some direction gives no row a negative margin, and some row a positive one."""
    rows, ones = np.asarray(signed_rows, float), np.ones(len(signed_rows))
    best = linprog(-ones @ rows, -rows, 0 * ones, bounds=(-1, 1))
    return -best.fun > 1e-7
