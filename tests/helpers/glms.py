"""Each family of `glm` as the textbooks give it, and data to fit it to."""

from collections.abc import Callable
from typing import NamedTuple

import lmfast
import mpmath as mp
import numpy as np
from oracles import with_ones
from scipy import special


def _xlog(y, ratio):
    return y * mp.log(ratio) if y else 0


def _tweedie(p):
    p = mp.mpf(p)
    return lambda y, m: (
        (y ** (2 - p) if y else 0) / ((1 - p) * (2 - p))
        - y * m ** (1 - p) / (1 - p)
        + m ** (2 - p) / (2 - p)
    )


def _binomial(y, m):
    return -_xlog(y, m) - _xlog(1 - y, 1 - m)


def _compound(rng, mean):
    return rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean))


def _coin(rng, mean):
    return (rng.random(len(mean)) < mean) * 1.0


class Model(NamedTuple):
    options: dict
    draw: Callable  # y for these means
    variance: Callable
    loss: Callable  # of one y and its mean, in mpmath

    def __call__(self, X, y=None, **options):
        return lmfast.glm(X, y, **self.options | options)

    def path(self, X, y=None, **options):
        own = dict(self.options)
        return lmfast.path(X, y, model=own.pop("family"), **own | options)

    @property
    def link(self):
        binomial = self.options["family"] == "binomial"
        return self.options.get("link", "logit" if binomial else "log")

    def mean(self, z):
        return _LINKS[self.link][0](z)

    def exact_mean(self, z):
        return _LINKS[self.link][2](z)

    def sample(self, rng, scores):
        """y for scores of a size near 1."""
        return self.draw(rng, self.mean(np.exp(scores / 4) if self.link == "inverse" else scores))

    def row_terms(self, y, z):
        """The loss's slope, and its expected curvature."""
        mean, rise = self.mean(z), _LINKS[self.link][1](z)
        return (mean - y) * rise / self.variance(mean), rise**2 / self.variance(mean)

    def scoring_step(self, fit, X, y, w=1.0, offset=0.0):
        """The largest change of a score that one more step of Fisher's method would make."""
        Z = with_ones((X - X.mean(axis=0)) / X.std(axis=0))
        slope, curvature = self.row_terms(y, fit.decision_function(X, offset=offset))
        return abs(Z @ np.linalg.solve(Z.T * (w * curvature) @ Z, Z.T @ (w * slope))).max()


# The mean, its derivative, and the mean in mpmath.
_LINKS = {
    "log": (np.exp, np.exp, mp.exp),
    "inverse": (lambda z: 1 / z, lambda z: -1 / z**2, lambda z: 1 / z),
    "logit": (
        special.expit,
        lambda z: special.expit(z) * special.expit(-z),
        lambda z: 1 / (1 + mp.exp(-z)),
    ),
    "probit": (special.ndtr, lambda z: np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), mp.ncdf),
    "cloglog": (
        lambda z: -np.expm1(-np.exp(z)),
        lambda z: np.exp(z - np.exp(z)),
        lambda z: -mp.expm1(-mp.exp(z)),
    ),
}

_GAMMA = (lambda rng, m: rng.gamma(2, m / 2), np.square, lambda y, m: y / m - 1 - mp.log(y / m))

MODELS = {
    "poisson": Model(
        {"family": "poisson"},
        lambda rng, m: rng.poisson(m) * 1.0,
        lambda m: m,
        lambda y, m: _xlog(y, y / m) - y + m,
    ),
    "negative binomial": Model(
        {"family": "negative_binomial", "theta": 1.5},
        lambda rng, m: rng.poisson(rng.gamma(1.5, m / 1.5)) * 1.0,
        lambda m: m + m**2 / 1.5,
        lambda y, m: _xlog(y, y / m) - _xlog(y + 1.5, (y + 1.5) / (m + 1.5)),
    ),
    "gamma": Model({"family": "gamma"}, *_GAMMA),
    "inverse gamma": Model({"family": "gamma", "link": "inverse"}, *_GAMMA),
    "tweedie": Model(
        {"family": "tweedie", "power": 1.5}, _compound, lambda m: m**1.5, _tweedie(1.5)
    ),
    "tweedie 3": Model(
        {"family": "tweedie", "power": 3},
        lambda rng, m: rng.wald(m, 4 * np.median(m)),
        lambda m: m**3,
        _tweedie(3),
    ),
    **{
        link: Model(
            {"family": "binomial", "link": link},
            _coin,
            lambda m: np.maximum(m * (1 - m), 1e-300),
            _binomial,
        )
        for link in ("logit", "probit", "cloglog")
    },
}

ESTIMATED_THETA = MODELS["negative binomial"]._replace(options={"family": "negative_binomial"})
EVERY_MODEL = MODELS | {"estimated theta": ESTIMATED_THETA}
