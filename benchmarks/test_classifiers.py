"""Softmax regression, prediction and the generative classifiers."""

from functools import partial

import lmfast
import machine
import numpy as np
import peers
import pytest
import workloads
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB


def labelled(shape, classes):
    rng = np.random.default_rng(0)
    X, scores = workloads.parse(shape, rng, classes)
    return X, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


def log_loss(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y]).sum()


@pytest.mark.parametrize(
    ("shape", "classes", "target"),
    [
        ("messy 200,000×20", 5, 100),
        ("iid 60,000×200", 10, 6),
        ("messy 60,000×200", 10, 100),
        ("messy 3,000×11 F", 3, None),
        ("iid 30,000×41", 100, None),
    ],
)
def test_softmax(race, shape, classes, target):
    X, y = labelled(shape, classes)

    def ours():
        fit = lmfast.multinomial(X, y, l2=1, cov=None)
        return fit.intercept, fit.coef

    def objective(answer):
        intercept, coef = (part.astype(float) for part in answer)
        logs = log_softmax(X @ coef.T + intercept, axis=1)
        return np.sum(coef**2) / 2 - logs[np.arange(len(y)), y].sum()

    passes = lmfast.multinomial(X, y, l2=1).n_iter
    race(
        f"softmax {shape}, {classes} classes",
        ours,
        {
            name: [partial(fit, X, y, tol) for tol in peers.TOLERANCES]
            for name, fit in peers.softmax_peers(shape).items()
        },
        objective,
        target=target,
        limit=passes * machine.least_seconds(X.size, X.nbytes, 4 * (classes - 1)),
    )


@pytest.mark.parametrize(("rows", "target"), [(500_000, 5), (1, 20)])
def test_predict_proba(race, rows, target):
    X, y = labelled("iid 500,000×50", 5)
    fit, peer = lmfast.multinomial(X, y, l2=1), LogisticRegression().fit(X[:1000], y[:1000])
    peer.coef_, peer.intercept_ = fit.coef, fit.intercept
    X, y = X[:rows], y[:rows]
    race(
        f"predict_proba {rows:,}×50, 5 classes",
        partial(fit.predict_proba, X),
        {"scikit-learn": [partial(peer.predict_proba, X)]},
        partial(log_loss, y=y),
        target=target,
        limit=machine.least_seconds(X.size, X.nbytes + 40 * rows, 8),
    )


GENERATIVE_PEERS = {
    "lda": partial(LinearDiscriminantAnalysis, solver="lsqr"),
    "qda": partial(QuadraticDiscriminantAnalysis, solver="eigen"),
    "gaussian_nb": partial(GaussianNB, var_smoothing=0),
    "bernoulli_nb": BernoulliNB,
}


@pytest.mark.parametrize(
    ("model", "shape", "classes", "target"),
    [
        ("lda", "iid 500,000×50", 5, 15),
        ("gaussian_nb", "iid 500,000×50", 5, 15),
        ("bernoulli_nb", "iid 500,000×50", 5, 15),
        ("qda", "iid 500,000×50", 5, None),
        ("lda", "iid 90,000×23 F", 12, None),
        ("gaussian_nb", "iid 150×4", 3, None),
    ],
)
def test_generative(race, model, shape, classes, target):
    X, y = labelled(shape, classes)
    race(
        f"{model} {shape}, {classes} classes",
        partial(getattr(lmfast, model), X, y),
        {"scikit-learn": [lambda: GENERATIVE_PEERS[model]().fit(X, y)]},
        lambda fit: log_loss(fit.predict_proba(X), y),
        target=target,
        limit=machine.least_seconds(
            X.size, X.nbytes + y.nbytes, 3 if "nb" in model else X.shape[1] + 3
        ),
    )
