"""Softmax regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmfast import _inputs
from lmfast._inputs import Floats, as_matrix, optional_vector
from lmfast._labels import encode_many
from lmfast._likelihood import LikelihoodFit, OnSeparation, Solver, check_outcome, settings
from lmfast._model import Cov, Factors, specify
from lmfast._results import Classifier
from lmfast._runtime import native, threads


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialFit(LikelihoodFit, Classifier):
    """The result of `multinomial`.

    `coef` (classes, p) and `intercept` (classes,) sum to zero over the classes (`coef` only without
    `l1`). `params` holds the same model as contrasts against `classes[0]`: (classes − 1, p + 1).
    """

    _title: ClassVar = "Softmax regression"

    _first_class: Floats | None  # with l1, what `params` are contrasts against

    @property
    def _by_score(self) -> Floats:
        with_first = np.vstack([np.zeros(self.params.shape[1]), self.params])
        shift = -with_first.mean(axis=0)
        if self._first_class is not None:
            shift[int(self.fit_intercept) :] = self._first_class[int(self.fit_intercept) :]
        with_first += shift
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
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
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
    """Minimise Σ wᵢ·(−log softmax(scoresᵢ)[yᵢ]) + ½·l2·‖coef‖² + l1·‖coef‖₁.

    y holds labels of two or more classes, and the penalties are on every class's `coef`.
    The other arguments are as in `logistic`.

    >>> fit = multinomial([0, 0, 0, 0, 1, 1, 1, 1], list("aabcabcc"))
    >>> fit.predict_proba([1]).round(4)
    array([[0.25, 0.25, 0.5 ]])
    """
    known: dict[str, Any] = {"_names": _inputs.check_common(X, y, sample_weight, cluster)}
    matrix, count = as_matrix(X, "X"), threads(n_threads)
    weights = optional_vector(sample_weight, "sample_weight")
    known["classes"], codes = encode_many(y, weights, count)
    scores, columns = len(known["classes"]) - 1, _inputs.width(matrix)
    model = specify(
        known, (scores, columns), fit_intercept, l2, l1, penalty_factor, standardize, cov, cluster
    )
    shape = (scores, fit_intercept + columns)
    checked = settings(
        shape, known["l1"], on_separation, solver, start, tol, max_iter, learning_rate
    )
    fields = native.multinomial(matrix, codes, scores + 1, weights, model, checked, count)
    fields |= known
    check_outcome(fields, on_separation)
    return MultinomialFit._of(fields)
