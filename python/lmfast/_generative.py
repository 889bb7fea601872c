"""Classifiers that model each class's rows, and find the posterior by Bayes' rule."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import as_count, as_nonnegative, require_flag
from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Data, Fields, Floats, Missing, Output
from lmfast._data.arrays import View, as_vector
from lmfast._data.matching import by_label
from lmfast._data.model_data import ModelData, in_memory
from lmfast._logistic import LogisticFit
from lmfast._multinomial import MultinomialFit
from lmfast._prologue import Task, prepare
from lmfast._results.base import Classifier, lazy_on_sources
from lmfast._results.storage import expect, expect_shape

_TASK = Task("classes", with_gram=False)

type Model = Literal["lda", "qda", "gaussian_nb", "bernoulli_nb"]


@dataclass(frozen=True, eq=False, repr=False)
class GenerativeFit(Classifier):
    """The result of `lda`, `qda`, `gaussian_nb` or `bernoulli_nb`.

    Attributes:
        model: The name of the function that made it.
        classes: The labels, in order.
        priors: (classes,) probabilities before X is seen.
        means: (classes, p) class means; for `bernoulli_nb`, the smoothed chances of being on.
        n_obs: The number of rows with a positive weight.
    """

    _shown: ClassVar = ("model", "classes", "priors", "n_columns", "n_obs")

    model: Model
    classes: Array
    priors: Floats
    means: Floats
    n_obs: int
    # cpp/lmfast/model/generative.hpp describes these, transposed.
    _scale: Floats
    _spread: Floats
    _params: Floats
    _rank: int
    _whitening: Floats
    _constants: Floats
    _local_params: Floats

    @property
    def n_columns(self) -> int:
        return int(self.means.shape[1])

    @property
    def variances(self) -> Floats:
        """(classes, p) variances of each column within each class, with divisor n."""
        if self.model == "bernoulli_nb":
            return self.means * (1 - self.means)
        if self._is_rooted:
            pooled = np.square(self._spread[:-1]).sum(axis=0) + self._spread[-1]
            return np.tile(pooled / self._scale**2, (len(self.classes), 1))
        spread = self._spread_by_class()
        return np.divide(spread if spread.ndim == 2 else spread.diagonal(0, 1, 2), self._scale**2)

    @property
    def covariances(self) -> Floats:
        """(classes, p, p) covariances within each class, after any shrinkage."""
        if self.model in ("lda", "qda"):
            return np.divide(self._spread_by_class(), np.outer(self._scale, self._scale))
        return np.multiply(self.variances[:, :, None], np.eye(self.n_columns))

    @lazy_on_sources
    def decision_function(self, X: Data) -> Floats:
        """With two classes, the log-odds of the second: (n,). With more, `predict_log_proba`."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes) == 2 else logs

    def sample(self, n: int, rng: np.random.Generator | int | None = None) -> tuple[Floats, Array]:
        """Draw n rows and their labels from the model. `rng` is a NumPy generator or a seed."""
        generator = np.random.default_rng(rng)
        codes = generator.choice(len(self.classes), as_count(n, "n", least=0), p=self.priors)
        X = self.means[codes]
        if self.model == "bernoulli_nb":
            return (generator.random(X.shape) < X).astype(float), self.classes[codes]
        noise = generator.standard_normal(X.shape)
        if self._is_rooted:
            root, ridge = self._spread[:-1], self._spread[-1]
            along_rows = generator.standard_normal((len(X), len(root))) @ root
            return X + (along_rows + _with_spread(noise, ridge)) / self._scale, self.classes[codes]
        for code, spread in enumerate(self._spread_by_class()):
            rows = codes == code
            X[rows] += _with_spread(noise[rows], spread) / self._scale
        return X, self.classes[codes]

    def to_logistic(self) -> LogisticFit | MultinomialFit:
        """The logistic or softmax model with the same probabilities.

        For `bernoulli_nb` it expects columns of 0 and 1. Its deviances are NaN: it saw no rows.
        """
        if not self._params.size:
            raise ValueError(
                f"the posterior of this {self.model} fit is quadratic; it is linear for lda, "
                "bernoulli_nb and gaussian_nb(shared_variance=True)"
            )
        fields: Fields = {
            "_recipe": self._recipe,
            "n_dropped": self.n_dropped,
            "fit_intercept": True,
            "rank": self._rank,
            "_aliased": (),
            "solver": self.model,
            "n_obs": self.n_obs,
            "classes": self.classes,
            "converged": True,
            "loss_history": np.broadcast_to(np.nan, 1),
            **dict.fromkeys(["deviance", "null_deviance", "l1", "l2", "loglik"], np.nan),
            "_method": "derived",
            "_cov": None,
            "_covariance": None,
        }
        if len(self.classes) == 2:
            return LogisticFit(params=self._params[0], _has_offset=False, **fields)
        return MultinomialFit(params=self._params, _by_class=None, **fields)

    @property
    def _is_rooted(self) -> bool:
        """Whether `_spread` holds the rows of a root of the covariance, and then a ridge."""
        return self.model == "lda" and 0 < len(self._spread) < self.n_columns

    def _spread_by_class(self) -> Floats:
        spread = self._spread
        if self._is_rooted:
            spread = spread[:-1].T @ spread[:-1] + np.diag(spread[-1])
        shape = (self.n_columns,) * (2 if self.model in ("lda", "qda") else 1)
        return np.broadcast_to(spread.reshape(-1, *shape), (len(self.classes), *shape))

    def _check_shapes(self) -> None:
        expect(np.ndim(self.means) == 2, "means")
        (count, p), nothing = np.shape(self.means), (0, 0)
        expect(
            self.model in get_args(Model.__value__)
            and self.classes.shape == (count,)
            and count > 1,
            "classes",
        )
        linear, counts = np.size(self._params) > 0, self.model == "bernoulli_nb"
        spread = {"lda": (p, p), "qda": (count * p, p), "bernoulli_nb": nothing}.get(
            self.model, (1 if linear else count, p)
        )
        expect_shape("means", self.means, (count, p))
        expect_shape("priors", self.priors, (count,))
        expect_shape("scale", self._scale, (0 if counts else p,))
        expect_shape("spread", self._spread, (len(self._spread), p) if self._is_rooted else spread)
        expect_shape("params", self._params, (count - 1, p + 1) if linear or counts else nothing)
        expect_shape("whitening", self._whitening, nothing if linear else spread)
        expect_shape("constants", self._constants, (0 if linear else count,))
        blocks = min(max(len(self._local_params) // count, 1), count)
        expect_shape("local_params", self._local_params, nothing, (blocks * count, p + 1))
        super()._check_shapes()

    def _apply(self, rows: View, output: Output) -> Floats:
        if self._local_params.size:
            return native.predict_local(rows, self.means, self._local_params, output, threads())
        if self._params.size:
            return native.predict_linear(
                rows, self._params, None, self.model == "bernoulli_nb", output, threads()
            )
        return native.predict_quadratic(
            rows, self.means, self._scale, self._whitening, self._constants, output, threads()
        )


def _with_spread(noise: Floats, spread: Floats) -> Floats:
    """Standard normal rows, given these variances or this covariance, which may be singular."""
    if spread.ndim == 1:
        return np.multiply(noise, np.sqrt(spread))
    deviations = np.sqrt(spread.diagonal())
    units = np.where(deviations > 0, deviations, 1)
    values, vectors = np.linalg.eigh(spread / np.outer(units, units))
    rows: Floats = (noise * np.sqrt(values.clip(0))) @ vectors.T * deviations
    return rows


def lda(
    X: Data,
    y: Data = None,
    *,
    priors: ArrayLike | None = None,
    shrinkage: float = 0.0,
    sample_weight: ArrayLike | None = None,
    missing: Missing = None,
    n_threads: int | None = None,
) -> GenerativeFit:
    """Linear discriminant analysis: normal classes with one pooled covariance, divisor n.

    A column, or a combination, that is constant within classes but differs between them decides.

    Args:
        X, sample_weight, missing, n_threads: As in `ols`.
        y: (n,) labels of two or more classes.
        priors: Positive probabilities in the order of `classes`; by default, their shares.
        shrinkage: From 0 to 1: how far to move the covariance to its mean variance times I.

    >>> lda([0, 2, 4, 6], ["a", "a", "b", "b"]).to_logistic().params
    array([-12.,   4.])
    """
    return _fit("lda", X, y, priors, (_share(shrinkage), False), sample_weight, missing, n_threads)


def qda(
    X: Data,
    y: Data = None,
    *,
    priors: ArrayLike | None = None,
    shrinkage: float = 0.0,
    sample_weight: ArrayLike | None = None,
    missing: Missing = None,
    n_threads: int | None = None,
) -> GenerativeFit:
    """Quadratic discriminant analysis: `lda` with a covariance for each class."""
    settings = _share(shrinkage), 0.0, False
    return _fit("qda", X, y, priors, settings, sample_weight, missing, n_threads)


def gaussian_nb(
    X: Data,
    y: Data = None,
    *,
    priors: ArrayLike | None = None,
    shared_variance: bool = False,
    sample_weight: ArrayLike | None = None,
    missing: Missing = None,
    n_threads: int | None = None,
) -> GenerativeFit:
    """Naive Bayes with independent normal columns. Other arguments are as in `lda`.

    With `shared_variance`, each column has one variance for all classes.
    """
    require_flag(shared_variance, "shared_variance")
    return _fit(
        "gaussian_nb", X, y, priors, (shared_variance, 0.0), sample_weight, missing, n_threads
    )


def bernoulli_nb(
    X: Data,
    y: Data = None,
    *,
    priors: ArrayLike | None = None,
    alpha: float = 1.0,
    sample_weight: ArrayLike | None = None,
    missing: Missing = None,
    n_threads: int | None = None,
) -> GenerativeFit:
    """Naive Bayes with independent columns, on where x > 0. Other arguments are as in `lda`.

    `alpha` is added to each class's counts of on and of off; 0 gives the limit as it falls to 0.
    """
    return _fit(
        "bernoulli_nb",
        X,
        y,
        priors,
        (as_nonnegative(alpha, "alpha"), False),
        sample_weight,
        missing,
        n_threads,
    )


def _fit(
    model: Model,
    X: Data,
    y: Data,
    priors: ArrayLike | None,
    settings: tuple[float, ...],
    sample_weight: ArrayLike | None,
    missing: Missing,
    n_threads: int | None,
) -> GenerativeFit:
    """`settings` are the model's own arguments in cpp/lmfast/model/generative.hpp."""
    with prepare(_TASK, X, y, True, missing, n_threads, {"sample_weight": sample_weight}) as data:
        return fit_classes(model, data, priors, None, settings, threads(n_threads))


def fit_classes(
    model: Model,
    data: ModelData,
    priors: ArrayLike | None,
    summary: Floats | None,
    settings: tuple[float, ...],
    n_threads: int,
) -> GenerativeFit:
    """With a `summary` of the rows, the data may have none."""
    classes = in_memory(data.classes)
    given = None if priors is None else _priors(priors, classes.tolist())
    X, y = (data.X, data.y) if summary is None or len(data.X) else (None, None)
    fit = getattr(native, model)
    found = fit(X, y, len(classes), data.weights, given, summary, *settings, n_threads)
    return GenerativeFit(data.recipe, model, classes, *found, n_dropped=data.n_dropped)


def _priors(priors: Data, classes: list[Hashable]) -> Array:
    if hasattr(priors, "keys") and set(priors.keys()) != set(classes):  # a dict or a Series
        raise ValueError(f"priors must be labelled with the classes {classes}")
    values = as_vector(by_label(priors, classes, "priors"), "priors")
    if len(values) != len(classes) or not ((values > 0).all() and abs(values.sum() - 1) < 1e-6):
        raise ValueError(
            f"priors must be {len(classes)} positive numbers that sum to 1, for {classes}"
        )
    return values


def _share(shrinkage: float) -> float:
    if as_nonnegative(shrinkage, "shrinkage") > 1:
        raise ValueError(f"shrinkage must lie between 0 and 1, but is {shrinkage}")
    return shrinkage
