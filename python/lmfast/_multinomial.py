"""Softmax regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmfast import _inputs
from lmfast._inputs import Floats, as_matrix, optional_vector
from lmfast._labels import encode_many
from lmfast._likelihood import LikelihoodFit, OnSeparation, Solver, add_outcome, settings
from lmfast._model import Cov, specify
from lmfast._results import Classifier
from lmfast._runtime import native, threads


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialFit(LikelihoodFit, Classifier):
    """The result of `multinomial`.

    `coef` (classes, p) and `intercept` (classes,) sum to zero over the classes. `params` holds the
    same model as contrasts against `classes[0]`: (classes − 1, p + 1).
    """

    _title: ClassVar = "Softmax regression"

    @property
    def _by_score(self) -> Floats:
        with_first = np.vstack([np.zeros(self.params.shape[1]), self.params])
        with_first -= with_first.mean(axis=0)
        return with_first

    def decision_function(self, X: ArrayLike) -> Floats:
        """The score of each class, X·coefᵀ + intercept: (n, classes)."""
        return native.predict_linear(
            self._matrix(X), self._by_score, None, False, "score", threads()
        )


def multinomial(
    X: ArrayLike,
    y: ArrayLike,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    cov: Cov = "auto",
    cluster: ArrayLike | None = None,
    n_threads: int | None = None,
    on_separation: OnSeparation = "raise",
    solver: Solver = "auto",
    start: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int | None = None,
    learning_rate: float | None = None,
) -> MultinomialFit:
    """Minimise Σ wᵢ·(−log softmax(scoresᵢ)[yᵢ]) + ½·l2·‖coef‖², over all the classes' `coef`.

    y holds labels of two or more classes. The other arguments are as in `logistic`.

    >>> fit = multinomial([0, 0, 0, 0, 1, 1, 1, 1], list("aabcabcc"))
    >>> fit.predict_proba([1]).round(4)
    array([[0.25, 0.25, 0.5 ]])
    """
    names = _inputs.check_common(X, y, sample_weight, cluster)
    matrix, count = as_matrix(X, "X"), threads(n_threads)
    weights = optional_vector(sample_weight, "sample_weight")
    classes, codes = encode_many(y, weights, count)
    columns, scores = _inputs.width(matrix), len(classes) - 1
    model, fields = specify(fit_intercept, l2, cov, cluster, columns, scores)
    fields.update(_names=names, classes=classes)
    shape = (scores, fit_intercept + columns)
    checked = settings(shape, on_separation, solver, start, tol, max_iter, learning_rate)
    found = native.multinomial(matrix, codes, len(classes), weights, model, checked, count)
    add_outcome(fields, found, on_separation)
    return MultinomialFit._of(fields)
