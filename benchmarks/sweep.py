"""Races seeded random workloads, and lists them from the shortest lead to the longest.

python benchmarks/sweep.py FIRST_SEED COUNT

One seed in three is a fit on the main road, beside the fastest peer that reaches its optimum. The
others are the jobs of jobs.py.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial

import jobs
import lmfast
import machine
import numpy as np
import pandas as pd
import peers
import polars as pl
import racing
import workloads
from scipy.special import log_softmax
from sklearn import linear_model
from test_classifiers import GENERATIVE_PEERS

MODELS = {"ols": 6, "ridge": 2, "lasso": 2, "logistic": 6, "multinomial": 3} | dict.fromkeys(
    GENERATIVE_PEERS, 0.5
)
INTERFACES = {"array": 6, "estimator": 1, "pandas": 1, "polars": 1, "formula": 1, "chunks": 1}
ESTIMATORS = {
    "ols": lmfast.sklearn.LinearRegression,
    "ridge": lmfast.sklearn.Ridge,
    "lasso": partial(lmfast.sklearn.Lasso, 0.02),
    "logistic": partial(lmfast.sklearn.LogisticRegression, alpha=0),
    "multinomial": lmfast.sklearn.LogisticRegression,
    "lda": lmfast.sklearn.LinearDiscriminantAnalysis,
    "qda": lmfast.sklearn.QuadraticDiscriminantAnalysis,
    "gaussian_nb": partial(lmfast.sklearn.GaussianNB, var_smoothing=0),
    "bernoulli_nb": lmfast.sklearn.BernoulliNB,
}
LEAST_SQUARES = ("ols", "ridge", "lasso")


@dataclass
class Workload:
    name: str
    model: str
    interface: str
    X: np.ndarray
    y: np.ndarray
    w: np.ndarray | None

    @property
    def weights(self):
        return np.ones(len(self.y)) if self.w is None else self.w

    @property
    def penalties(self):
        l1 = 0.02 * self.weights.sum() * (self.model == "lasso")
        return {"l1": l1, "l2": float(self.model in ("ridge", "multinomial"))}


def choose(rng, odds):
    return str(rng.choice(list(odds), p=np.array(list(odds.values())) / sum(odds.values())))


def draw_shape(rng, model, classes):
    """Evenly in the logarithms, among shapes that have a fit and that peers finish in seconds."""
    while True:
        rows, cols = (int(np.exp(rng.uniform(*np.log(span)))) for span in [(20, 1e7), (1, 2001)])
        size = cols * (classes - 1 if model == "multinomial" else 1)
        work = rows * size * (size + 100) * (1 if model in LEAST_SQUARES else 5)
        spare = 2 if model in LEAST_SQUARES else 12 * classes
        if rows >= spare * (cols + 1) and rows * cols < 4e7 and work < 4e10:
            return rows, cols


def draw(seed):
    rng = np.random.default_rng(seed)
    model, interface = choose(rng, MODELS), choose(rng, INTERFACES)
    classes = 2 if model == "logistic" else int(rng.integers(3, 9))
    rows, cols = draw_shape(rng, model, classes)
    odd = cols > 4 and model in ("ols", "ridge", "logistic")
    kind = choose(rng, {"iid": 3, "messy": 4, "collinear": odd, "ill": odd})
    chances = {
        "F": 0.4,
        "float32": 0.25 * (kind in ("iid", "messy")),
        "weighted": 0.25 * (model not in ("lda", "qda")),
        "sorted": 0.25,
        "rare": 0.3 * (model == "logistic" and rows > 2000 * cols),
    }
    traits = [trait for trait, chance in chances.items() if rng.random() < chance]
    shape = " ".join([f"{kind} {rows:,}×{cols:,}", *traits])
    many = model not in (*LEAST_SQUARES, "logistic")
    X, scores = workloads.parse(shape, rng, classes if many else None)
    if many:
        y = np.argmax(scores / 2 + rng.gumbel(size=scores.shape), axis=1)
    else:
        y = scores + rng.logistic(size=rows)
        y = y if model in LEAST_SQUARES else 1.0 * (y > 7 * ("rare" in traits))
    if "sorted" in traits:
        X, y = np.asarray(X[np.argsort(y)], order="F" if "F" in traits else "C"), np.sort(y)
    w = rng.uniform(0.5, 2, rows) if "weighted" in traits else None
    name = f"{seed}: {model}{f' of {classes}' * many}, {interface}, {shape}"
    return Workload(name, model, interface, X, y, w)


def contenders(work):
    """Our call, and one that gives a peer its array from the same container; chunks come whole."""
    X, y, w = work.X, work.y, work.w
    if work.interface == "estimator":
        weights = {} if w is None else {"sample_weight": w}
        return lambda: ESTIMATORS[work.model]().fit(X, y, **weights).result_, lambda: X
    fit = getattr(lmfast, "ols" if work.model in LEAST_SQUARES else work.model)
    if work.model not in GENERATIVE_PEERS:
        fit = partial(fit, cov=None, **work.penalties)
    if work.interface == "array":
        return partial(fit, X, y, sample_weight=w), lambda: X
    if work.interface == "chunks":
        cuts = [slice(k, k + 100_000) for k in range(0, len(X), 100_000)]
        chunks = [(X[rows], y[rows], None if w is None else w[rows]) for rows in cuts]
        return partial(fit, lmfast.Chunks(lambda: chunks)), lambda: X
    columns = {f"x{j}": column for j, column in enumerate(X.T)}
    if work.interface == "formula":
        frame = pd.DataFrame(columns | {"y": y})
        return partial(fit, "y ~ .", frame, sample_weight=w), lambda: frame[
            list(columns)
        ].to_numpy()
    frame = {"pandas": pd, "polars": pl}[work.interface].DataFrame(columns)
    return partial(fit, frame, y, sample_weight=w), frame.to_numpy


def rivals(work):
    """Each takes X, from the loosest tolerance to the tightest."""
    y, w, model = work.y, work.w, work.model
    if model in GENERATIVE_PEERS:
        weights = {} if w is None else {"sample_weight": w}
        return {"scikit-learn": [lambda X: GENERATIVE_PEERS[model]().fit(X, y, **weights)]}
    if model == "ols":
        once = peers.least_squares_peers(work.X)
    elif model == "ridge":
        once = {"NumPy normal equations": partial(peers.normal_equations, l2=1)}
        once |= {
            name: partial(peers.params_of, module.Ridge())
            for name, module in peers.linear_models().items()
        }
    if model in ("ols", "ridge"):
        return {
            name: [partial(fit, y=y, w=w)] for name, fit in once.items() if name != "statsmodels"
        }

    def lasso(X, y, tol, w):
        tall = len(X) > 20 * X.shape[1]
        return peers.params_of(
            linear_model.Lasso(0.02, tol=tol, max_iter=10**4, precompute=tall), X, y, w
        )

    iterative = {"scikit-learn": lasso}
    if model == "logistic":
        iterative = {
            name: fit
            for name, fit in peers.logistic_peers().items()
            if name != "statsmodels" and (not name.endswith("L-BFGS") or "iid" in work.name)
        }
    elif model == "multinomial":
        iterative = peers.softmax_peers("iid" if "iid" in work.name else "messy")
    return {
        name: [partial(fit, y=y, tol=tol, w=w) for tol in peers.TOLERANCES]
        for name, fit in iterative.items()
    }


def objective(work, answer):
    X, y, rows = work.X, work.y, np.arange(len(work.y))
    if work.model in GENERATIVE_PEERS:
        return -answer.predict_log_proba(X[:5000].astype(float))[rows[:5000], y[:5000]].sum()
    if hasattr(answer, "coef"):
        answer = answer.intercept, answer.coef
    intercept, coef = answer if isinstance(answer, tuple) else (answer[0], answer[1:])
    coef = coef.astype(float)
    z = X @ coef.T + intercept
    if work.model == "multinomial":
        losses = -log_softmax(z, axis=1)[rows, y]
    else:
        losses = np.logaddexp(0, (1 - 2 * y) * z) if work.model == "logistic" else (y - z) ** 2 / 2
    l1, l2 = work.penalties.values()
    return work.weights @ losses + l1 * abs(coef).sum() + l2 * np.sum(coef**2) / 2


def run(work):
    """Peers are given float64, as they seldom reach the optimum in float32."""
    ours, array = contenders(work)
    others = {
        name: [lambda fit=fit: fit(np.asarray(array(), float)) for fit in fits]
        for name, fits in rivals(work).items()
    }
    flops = work.X.shape[1] + 3 if work.model in (*LEAST_SQUARES, "lda", "qda") else 4
    passes = getattr(ours(), "n_iter", 1)
    limit = passes * machine.least_seconds(work.X.size, work.X.nbytes + work.y.nbytes, flops)
    # A generative fit minimises no loss on these rows, so any peer counts.
    scale = np.inf if work.model in GENERATIVE_PEERS else None
    return racing.race(
        work.name,
        ours,
        others,
        partial(objective, work),
        target=2,
        limit=limit,
        scale=scale,
        rounds=1,
        longest_lead=10,
    )


def run_job(seed):
    rng = np.random.default_rng(seed)
    name = str(rng.choice(list(jobs.JOBS)))
    job = jobs.JOBS[name]
    while True:
        shape = {key: int(np.exp(rng.uniform(*np.log(span)))) for key, span in job.spans.items()}
        if job.affordable(**shape):
            break
    result = jobs.race(name, str(rng.choice(job.variants)), shape, rng, rounds=1, longest_lead=10)
    return replace(result, name=f"{seed}: {result.name}")


def main(first=0, count=100):
    results = []
    for seed in range(first, first + count):
        try:
            results.append(run_job(seed) if seed % 3 else run(draw(seed)))
        except lmfast.SeparationError:
            print(f"{seed} has no estimate", file=sys.stderr)
        else:
            print(results[-1], file=sys.stderr, flush=True)
    leads = np.array([result.theirs / result.ours for result in results])
    print(racing.table([results[k] for k in leads.argsort()]))
    met = [
        lead >= 2 or result.limit / result.ours >= 0.7
        for lead, result in zip(leads, results, strict=True)
    ]
    print(
        f"\n{sum(met)} of {len(met)} reach 2× or 70% of the limit; "
        f"the median lead is {np.median(leads):.1f}×; "
        f"{sum(r.ours > r.theirs > 1e-3 for r in results)} lose to a peer that takes over 1 ms"
    )


if __name__ == "__main__":
    warnings.simplefilter("error", lmfast.ConvergenceWarning)
    main(*map(int, sys.argv[1:]))
