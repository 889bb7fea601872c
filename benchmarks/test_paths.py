"""L1 fits, paths and cross-validation. Peers get our penalties, and columns already standardised.

A contender returns {index of a penalty: intercept and coefficients}, and is judged by the worst of
its objectives over ours.
"""

from functools import partial

import glum
import lmfast
import machine
import numpy as np
import pytest
import skglm
import workloads
from scipy.special import expit
from sklearn import linear_model

TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10]


def problem(shape, model):
    """For a `sparse` shape, 20 columns matter."""
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng)
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    if "sparse" in shape:
        scores = X[:, :: X.shape[1] // 20].sum(axis=1) / 2
    if model == "logistic":
        return X, 1.0 * (rng.random(len(X)) < expit(scores))
    y = scores + rng.standard_normal(len(X))
    return X, y - y.mean()


def by_index(path):
    return {k: fit.params for k, fit in enumerate(path.fits)}


def worst_ratio(X, y, model, path):
    def objective(k, params):
        z, coef, fit = params[0] + X @ params[1:], params[1:], path.fits[k]
        loss = (y - z) ** 2 / 2 if model == "ols" else np.logaddexp(0, (1 - 2 * y) * z)
        return loss.sum() + fit.l1 * abs(coef).sum() + fit.l2 * coef @ coef / 2

    ours = [objective(k, params) for k, params in by_index(path).items()]
    return lambda found: max(objective(k, params) / ours[k] for k, params in found.items())


def without_intercept(coefs):
    return {k: np.r_[0, coef] for k, coef in enumerate(coefs.T)}


def sklearn_path(X, y, alphas, l1_ratio, tol):
    found = linear_model.enet_path(X, y, alphas=alphas, l1_ratio=l1_ratio, tol=tol, max_iter=10**5)
    return without_intercept(found[1])


def skglm_path(X, y, alphas, l1_ratio, tol):
    model = skglm.ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, tol=tol, max_iter=1000)
    return without_intercept(model.path(X, y, alphas)[1])


def glum_path(X, y, alphas, l1_ratio, tol):
    model = glum.GeneralizedLinearRegressor(
        family="binomial",
        alpha_search=True,
        alpha=list(alphas),
        l1_ratio=l1_ratio,
        gradient_tol=tol,
    ).fit(X, y)
    return dict(enumerate(np.c_[model.intercept_path_, model.coef_path_]))


def skglm_logistic_path(X, y, alphas, l1_ratio, tol):
    model, found = skglm.SparseLogisticRegression(tol=tol, max_iter=200, warm_start=True), {}
    for k, model.alpha in enumerate(alphas):
        found[k] = np.r_[model.fit(X, y).intercept_, model.coef_.ravel()]
    return found


@pytest.mark.parametrize(
    ("model", "shape", "count", "l1_ratio", "target"),
    [
        ("ols", "messy 200,000×100", 100, 1, 3),
        ("ols", "iid 500×20,000 F sparse", 100, 1, 2),
        ("logistic", "messy 50,000×100", 50, 1, 10),
        ("ols", "messy 500×20,000 sparse", 100, 1, None),
        ("ols", "iid 200×5,000 F sparse", 100, 0.05, None),
        ("ols", "iid 4,000×900 F", 100, 0.5, None),
        ("ols", "messy 150×12", 100, 1, None),
        ("logistic", "iid 300×8,000 F sparse", 50, 1, None),
        ("ols", "iid 5,000×3,000 F sparse", 1, 1, None),
        ("ols", "messy 300,000×30 F", 1, 1, None),
        ("logistic", "messy 100,000×60 F", 1, 1, None),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_path(race, model, shape, count, l1_ratio, target):
    """A count of 1 is a single fit, at a tenth of the penalty that zeroes everything."""
    X, y = problem(shape, model)
    path = lmfast.path(X, y, model=model, l1_ratio=l1_ratio, penalties=count)
    if count == 1:
        path = lmfast.path(X, y, model=model, penalties=path.penalties / 10)

    def ours():
        if count == 1:
            return {0: getattr(lmfast, model)(X, y, l1=path.penalties[0]).params}
        return by_index(lmfast.path(X, y, model=model, l1_ratio=l1_ratio, penalties=count))

    peers = {"scikit-learn": sklearn_path, "skglm": skglm_path}
    if model == "logistic":
        peers = {"glum": glum_path} if len(X) > X.shape[1] else {}
        peers["skglm"] = skglm_logistic_path
    alphas = path.penalties / len(X)
    peers["skglm"](X[:99].copy(order="K"), y[:99], alphas[-1:], l1_ratio, 1e-2)  # compiles it
    race(
        f"{model} {f'path of {count}' if count > 1 else 'fit'}, l1_ratio {l1_ratio}, {shape}",
        ours,
        {
            name: [partial(fit, X, y, alphas, l1_ratio, tol) for tol in TOLERANCES]
            for name, fit in peers.items()
        },
        worst_ratio(X, y, model, path),
        target=target,
        limit=machine.least_seconds(X.size, X.nbytes, 4),
    )


@pytest.mark.parametrize(
    ("shape", "l1_ratio", "count", "target"),
    [
        ("messy 200,000×100", 1, 100, 15),
        ("messy 200,000×100", 0, 50, 15),
        ("messy 400,000×15 F", 1, 100, None),
        ("iid 3,000×600", 0, 50, None),
    ],
)
def test_cross_validation(race, shape, l1_ratio, count, target):
    """Five folds. For ridge, the peer's leave-one-out formula is faster than its folds."""
    X, y = problem(shape, "ols")
    ours = partial(lmfast.path, X, y, l1_ratio=l1_ratio, penalties=count, cv=5)
    path = ours()

    def theirs(tol):
        if l1_ratio:
            alphas = path.penalties / len(X)
            model = linear_model.LassoCV(alphas=alphas, cv=5, tol=tol, max_iter=10**5)
        else:
            model = linear_model.RidgeCV(alphas=(alphas := path.penalties))
        model.fit(X, y)
        return {abs(alphas - model.alpha_).argmin(): np.r_[model.intercept_, model.coef_]}

    race(
        f"{'lasso' if l1_ratio else 'ridge'} CV of {count}, {shape}",
        lambda: by_index(ours()),
        {"scikit-learn": [partial(theirs, tol) for tol in TOLERANCES]},
        worst_ratio(X, y, "ols", path),
        target=target,
        limit=machine.least_seconds(X.size, X.nbytes, X.shape[1] + 3),
    )
