"""Softmax regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmfast import _inputs
from lmfast._inputs import Floats, Rows, optional_vector, present
from lmfast._labels import encode_many
from lmfast._likelihood import LikelihoodFit, OnSeparation, Solver, check_outcome, settings
from lmfast._missing import blanked
from lmfast._model import Cov, Factors, specify
from lmfast._reading import Missing, read
from lmfast._results import Classifier, expect, expect_shape, lazy_on_sources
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

    @lazy_on_sources
    def decision_function(self, X: Rows) -> Floats:
        """The score of each class, X·coefᵀ + intercept: (n, classes)."""
        rows, missing = self._rows(X)
        return blanked(
            native.predict_linear(rows, self._by_score, None, False, "score", threads()), missing
        )

    def _check_shapes(self) -> None:
        expect(
            np.ndim(self.params) == 2 and self.classes.shape == (len(self.params) + 1,), "classes"
        )
        if self._first_class is not None:
            expect_shape("first_class", self._first_class, self.params.shape[1:])
        super()._check_shapes()


def multinomial(
    X: Rows,
    y: Any = None,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
    cov: Cov = "auto",
    cluster: ArrayLike | None = None,
    missing: Missing = None,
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
    by_row = present(sample_weight=sample_weight, cluster=cluster)
    matrix, y, fit_intercept, known = read(
        X, y, missing, fit_intercept, by_row, ("classifier", ("cluster",), n_threads)
    )
    weights = optional_vector(by_row.get("sample_weight"), "sample_weight")
    cluster, count = by_row.get("cluster"), threads(n_threads)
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
