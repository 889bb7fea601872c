"""Everyday jobs off the main road, each beside what a user would otherwise run.

A job takes a generator and its dimensions, and returns our call and the peers' calls. Peers run on
their defaults, since that is what someone who changes an import sees.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import lmfast
import lmfast.sklearn
import numpy as np
import pandas as pd
import racing
import scipy.linalg
import scipy.special
import statsmodels.api as sm
import workloads
from sklearn import discriminant_analysis, linear_model, naive_bayes, preprocessing


class Job(NamedTuple):
    make: Callable
    spans: dict[str, tuple[int, int]]  # the least and the greatest size of each dimension
    variants: tuple[str, ...]
    affordable: Callable[..., bool]  # whether the peer finishes such a shape in seconds


JOBS: dict[str, Job] = {}


def job(*variants, affordable, **spans):
    def register(make):
        JOBS[make.__name__] = Job(make, spans, variants, affordable)
        return make

    return register


def describe(name, variant, shape):
    sizes = ", ".join(f"{size:,} {dimension}" for dimension, size in shape.items())
    return f"{name.replace('_', ' ')}, {variant}: {sizes}"


def race(name, variant, shape, rng, run=racing.race, target=None, **settings):
    ours, peers = JOBS[name].make(rng, variant, **shape)
    peers = {peer: [call] for peer, call in peers.items()}
    title = describe(name, variant, shape)
    return run(title, ours, peers, lambda _: 1, target=target, limit=np.nan, **settings)


def drop_in(estimator, X, y, **options):
    modules = (linear_model, discriminant_analysis, naive_bayes)
    peer = next(getattr(module, estimator) for module in modules if hasattr(module, estimator))
    ours = getattr(lmfast.sklearn, estimator)
    return lambda: ours(**options).fit(X, y), {"scikit-learn": lambda: peer(**options).fit(X, y)}


def numbers(rng, rows, columns, targets=None, kind="iid"):
    X, scores = workloads.design(kind, rows, columns, rng)
    if targets is None:
        return X, scores + rng.standard_normal(rows)
    return X, scores[:, None] + rng.standard_normal((rows, targets))


def labels(rng, rows, columns, classes):
    """Every class has at least two rows."""
    y = rng.permutation(np.arange(rows) % classes)
    centres = rng.standard_normal((classes, columns)) * min(1, 2 / np.sqrt(columns))
    return centres[y] + rng.standard_normal((rows, columns)), y


def normal_equations(X, y, solve=np.linalg.solve):
    means = np.ones(len(X)) @ X / len(X)
    gram = X.T @ X - len(X) * np.outer(means, means)
    return solve(gram, X.T @ y - np.multiply.outer(means, y.sum(axis=0)))


@job(
    "ols",
    "Ridge",
    "Lasso",
    rows=(50, 200_000),
    columns=(2, 1000),
    targets=(2, 50_000),
    affordable=lambda rows, columns, targets: (
        rows > 2 * columns and rows * targets * (columns + 100) < 4e9 and targets * columns < 2e6
    ),
)
def many_targets(rng, variant, rows, columns, targets):
    X, y = numbers(rng, rows, columns, targets)
    if variant == "ols":
        return partial(lmfast.ols, X, y, cov=None), {"NumPy": partial(normal_equations, X, y)}
    return drop_in(
        variant, X, y, **({"alpha": 0.02, "precompute": True} if variant == "Lasso" else {})
    )


@job(
    "no errors",
    "with errors",
    "ill-conditioned",
    "Ridge in float32",
    rows=(1000, 1_000_000),
    columns=(5, 2500),
    affordable=lambda rows, columns: rows > 2 * columns and rows * columns * (columns + 500) < 6e10,
)
def least_squares(rng, variant, rows, columns):
    X, y = numbers(rng, rows, columns, kind="ill" if variant == "ill-conditioned" else "iid")
    if variant == "Ridge in float32":
        return drop_in("Ridge", X.astype(np.float32), y.astype(np.float32))
    if variant == "no errors":
        return partial(lmfast.ols, X, y, cov=None), {"NumPy": partial(normal_equations, X, y)}
    peer = partial(normal_equations, X, y, lambda gram, cross: np.linalg.inv(gram) @ cross)
    return partial(lmfast.ols, X, y, cov="classical"), {"NumPy": peer}


@job(
    "LinearRegression",
    "Ridge",
    "Lasso",
    "LogisticRegression",
    "LinearDiscriminantAnalysis",
    "GaussianNB",
    rows=(20, 2000),
    columns=(50, 100_000),
    classes=(2, 50),
    affordable=lambda rows, columns, classes: (
        columns > rows > 3 * classes and rows * columns * (rows + 500) < 1e10
    ),
)
def more_columns_than_rows(rng, variant, rows, columns, classes):
    if variant in ("LinearRegression", "Ridge", "Lasso"):
        return drop_in(
            variant, *numbers(rng, rows, columns), **({"alpha": 0.2} if variant == "Lasso" else {})
        )
    return drop_in(variant, *labels(rng, rows, columns, classes))


@job(
    "one alpha",
    "an alpha for each target",
    rows=(30, 50_000),
    columns=(3, 10_000),
    targets=(1, 500),
    alphas=(3, 50),
    affordable=lambda rows, columns, targets, alphas: (
        rows * columns < 1e7
        and rows * min(rows, columns) * (columns + alphas * (targets + 30)) < 1e10
    ),
)
def leave_one_out(rng, variant, rows, columns, targets, alphas):
    X, y = numbers(rng, rows, columns, targets if targets > 1 else None)
    grid = np.logspace(-1, 4, alphas)
    return drop_in("RidgeCV", X, y, alphas=grid, alpha_per_target=variant != "one alpha")


@job(
    "LinearRegression",
    "Ridge",
    "Lasso",
    "LogisticRegression",
    "L1 logistic",
    "L1 logistic with C=10",
    "BernoulliNB",
    rows=(200, 200_000),
    words=(200, 300_000),
    length=(5, 150),
    classes=(2, 20),
    affordable=lambda rows, words, length, classes: (rows * length + 10 * words) * classes < 2e7,
)
def text(rng, variant, rows, words, length, classes):
    several = variant in ("LogisticRegression", "BernoulliNB")
    X, y = workloads.documents(rows, words, length, classes if several else 2, rng)
    if variant.startswith("L1"):
        strength = 10 if variant.endswith("10") else 1
        return drop_in("LogisticRegression", X, y, C=strength, l1_ratio=1, solver="liblinear")
    return drop_in(variant, X, y, **({"alpha": 1 / rows} if variant == "Lasso" else {}))


@job(
    "LogisticRegression",
    "LinearDiscriminantAnalysis",
    "GaussianNB",
    rows=(300, 100_000),
    columns=(4, 800),
    classes=(3, 300),
    affordable=lambda rows, columns, classes: (
        rows > 5 * classes and rows * (columns + 20) * classes < 3e8
    ),
)
def many_classes(rng, variant, rows, columns, classes):
    return drop_in(variant, *labels(rng, rows, columns, classes))


@job(
    "ols",
    "ridge",
    "logistic",
    rows=(1000, 1_000_000),
    factors=(1, 6),
    levels=(3, 3000),
    affordable=lambda rows, factors, levels: rows > 30 * levels and factors * levels < 8000,
)
def categories(rng, variant, rows, factors, levels):
    codes = rng.integers(levels, size=(rows, factors))
    y = rng.standard_normal((levels, factors))[codes, range(factors)].sum(axis=1) + rng.logistic(
        size=rows
    )
    frame = pd.DataFrame(codes).add_prefix("f").astype("category")
    ours, peer, y = {
        "ols": (partial(lmfast.ols, cov=None), linear_model.LinearRegression, y),
        "ridge": (partial(lmfast.ols, l2=1), linear_model.Ridge, y),
        "logistic": (partial(lmfast.logistic, l2=1), linear_model.LogisticRegression, y > 0),
    }[variant]
    encode = preprocessing.OneHotEncoder(drop="first").fit_transform
    return partial(ours, frame, y), {"scikit-learn": lambda: peer().fit(encode(frame), y)}


@job(
    "Poisson",
    "Poisson with exposure",
    "Poisson lasso",
    "Gamma",
    "Tweedie",
    "negative binomial",
    "probit",
    rows=(100, 1_000_000),
    columns=(1, 400),
    affordable=lambda rows, columns: rows > 15 * columns and rows * (columns + 30) ** 2 < 4e9,
)
def generalised(rng, variant, rows, columns):
    X, scores = workloads.design("iid", rows, columns, rng)
    means = np.exp(0.6 * scores / scores.std())
    if variant == "negative binomial":
        y, Z = rng.poisson(rng.gamma(2, means)), sm.add_constant(X)
        peer = partial(sm.NegativeBinomial(y, Z, check_rank=False).fit, maxiter=500, disp=0)
        return partial(lmfast.glm, X, y, family="negative_binomial"), {"statsmodels": peer}
    if variant == "probit":
        y, Z = np.log(means) > rng.standard_normal(rows), sm.add_constant(X)
        ours = partial(lmfast.glm, X, y, family="binomial", link="probit")
        return ours, {"statsmodels": partial(sm.Probit(y, Z, check_rank=False).fit, disp=0)}
    if variant == "Poisson with exposure":
        years = rng.uniform(0.01, 1, rows)
        y, peer = rng.poisson(0.2 * years * means), linear_model.PoissonRegressor(alpha=0)
        ours = partial(lmfast.glm, X, y, family="poisson", exposure=years, cov=None)
        return ours, {"scikit-learn": lambda: peer.fit(X, y / years, years)}
    if variant == "Gamma":
        return drop_in("GammaRegressor", X, rng.gamma(2, means), alpha=1e-3)
    if variant == "Tweedie":
        y = rng.gamma(rng.poisson(np.sqrt(means)), np.sqrt(means))
        return drop_in("TweedieRegressor", X, y, power=1.5, alpha=1e-3)
    ratio = 1 if variant == "Poisson lasso" else 0
    return drop_in("PoissonRegressor", X, rng.poisson(means), alpha=0.01, l1_ratio=ratio)


@job(
    "LinearRegression",
    "Lasso",
    rows=(30, 200_000),
    columns=(2, 3000),
    affordable=lambda rows, columns: rows * columns * min(rows, columns) < 5e9,
)
def non_negative(rng, variant, rows, columns):
    options = {"alpha": 0.05} if variant == "Lasso" else {}
    return drop_in(variant, *numbers(rng, rows, columns), positive=True, **options)


@job(
    "HC1",
    "HC3",
    "clustered",
    rows=(100, 500_000),
    columns=(1, 300),
    clusters=(5, 100_000),
    affordable=lambda rows, columns, clusters: (
        rows > 3 * max(columns, clusters) and rows * (columns + 30) ** 2 < 2e9
    ),
)
def robust_errors(rng, variant, rows, columns, clusters):
    (X, y), codes = numbers(rng, rows, columns), rng.permutation(np.arange(rows) % clusters)
    ours, theirs = {"cov": variant}, {"cov_type": variant}
    if variant == "clustered":
        ours, theirs = {"cluster": codes}, {"cov_type": "cluster", "cov_kwds": {"groups": codes}}
    peers = {"statsmodels": lambda: sm.OLS(y, sm.add_constant(X)).fit(**theirs).bse}
    return lambda: lmfast.ols(X, y, **ours).stderr, peers


@job(
    "lasso",
    "elastic net",
    rows=(100, 100_000),
    columns=(5, 3000),
    penalties=(10, 200),
    affordable=lambda rows, columns, penalties: (
        not 0.5 < rows / columns < 2
        and rows * columns * (columns + penalties) < 5e9
        and (rows > columns or rows * columns < 3e5)
    ),
)
def penalty_path(rng, variant, rows, columns, penalties):
    X, y = numbers(rng, rows, columns)
    X, y = np.asfortranarray(X - X.mean(axis=0)), y - y.mean()
    options = {"l1_ratio": 1 if variant == "lasso" else 0.5}
    peer = partial(
        linear_model.enet_path,
        X,
        y,
        alphas=penalties,
        eps=1e-4 if rows > columns else 1e-2,
        **options,
    )
    return partial(lmfast.path, X, y, penalties=penalties, **options), {"scikit-learn": peer}


@job(
    "no errors",
    "ridge",
    "HC1",
    "collinear",
    groups=(10, 100_000),
    size=(6, 5000),
    columns=(1, 40),
    affordable=lambda groups, size, columns: (
        size > 2 * columns + 3 and groups * size * (columns + 3) < 2e7
    ),
)
def by_group(rng, variant, groups, size, columns):
    X, y = numbers(rng, groups * size, columns)
    if variant == "collinear":
        X = np.c_[X, X.sum(axis=1)]
    Z, Y = np.c_[np.ones(len(X)), X].reshape(groups, size, -1), y.reshape(groups, size, 1)
    options = {"ridge": {"l2": 1}, "HC1": {"cov": "HC1"}}.get(variant, {"cov": None})
    solve = (
        (lambda A, b: np.linalg.pinv(A, hermitian=True) @ b)
        if variant == "collinear"
        else np.linalg.solve
    )
    ours = partial(lmfast.ols_by, X, y, np.repeat(np.arange(groups), size), **options)
    return ours, {"stacked NumPy": lambda: solve(Z.mT @ Z, Z.mT @ Y)}


@job(
    "dense",
    "sparse",
    rows=(1, 300_000),
    columns=(2, 2**20),
    classes=(2, 30),
    affordable=lambda rows, columns, classes: (
        max(rows, 100) * columns < 1.1e8 and columns * classes < 3e6
    ),
)
def prediction(rng, variant, rows, columns, classes):
    if variant == "sparse":
        X, y = workloads.documents(max(rows, 100), columns, min(columns, 50), classes, rng)
    else:
        X, y = labels(rng, max(rows, 100), columns, classes)
    ours = lmfast.sklearn.LogisticRegression().fit(X[:300], y[:300])
    return partial(ours.predict_proba, X[:rows]), {
        "scikit-learn": partial(ours.to_sklearn().predict_proba, X[:rows])
    }


@job(
    "gram",
    "solve_normal",
    "sigmoid",
    "softmax",
    rows=(10, 1_000_000),
    columns=(2, 2000),
    affordable=lambda rows, columns: rows > columns and rows * columns * (columns + 500) < 2e10,
)
def kernel(rng, variant, rows, columns):
    Z = rng.standard_normal((rows, columns))
    arguments, peer = {
        "gram": ([Z], lambda Z: Z.T @ Z),
        "solve_normal": (
            [Z.T @ Z, Z[0]],
            lambda A, b: scipy.linalg.cho_solve(scipy.linalg.cho_factor(A), b),
        ),
        "sigmoid": ([Z.ravel()], scipy.special.expit),
        "softmax": ([Z], partial(scipy.special.softmax, axis=1)),
    }[variant]
    return partial(getattr(lmfast.kernels, variant), *arguments), {
        "SciPy or NumPy": partial(peer, *arguments)
    }
