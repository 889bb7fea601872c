"""Softmax regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.runtime import native, threads
from lmfast._core.types import Cov, Data, Floats, Missing, Output
from lmfast._data.arrays import View
from lmfast._data.model_data import in_memory
from lmfast._prologue import Bounds, Factors, Task, complete, prepare, run_fit, specify
from lmfast._results.base import Classifier, lazy_on_sources
from lmfast._results.likelihood import (
    LogOddsFit,
    OnSeparation,
    Solver,
    check_outcome,
    settings,
)
from lmfast._results.storage import expect, expect_shape

_TASK = Task("classes")


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialFit(LogOddsFit, Classifier):
    """The result of `multinomial`.

    `coef` (classes, p) and `intercept` (classes,) sum to zero over the classes (`coef` only without
    `l1` or bounds). `params` holds the same model as contrasts against `classes[0]`, with the shape
    (classes − 1, p + 1).
    """

    _title: ClassVar = "Softmax regression"

    _by_class: Floats | None  # with l1 or bounds, what `params` are contrasts of

    @property
    def _by_score(self) -> Floats:
        with_first = np.vstack([np.zeros(self.params.shape[1]), self.params])
        with_first -= with_first.mean(axis=0)
        if self._by_class is not None:
            first = int(self.fit_intercept)
            with_first[:, first:] = self._by_class[:, first:]
        return with_first

    @lazy_on_sources
    def decision_function(self, X: Data) -> Floats:
        """The score of each class, X·coefᵀ + intercept: (n, classes)."""
        return self._predict(X, "score")

    def _apply(self, rows: View, output: Output) -> Floats:
        params = self._by_score if output == "score" else self.params
        return native.predict_linear(rows, params, None, False, output, threads())

    def _check_shapes(self) -> None:
        expect(
            np.ndim(self.params) == 2 and self.classes.shape == (len(self.params) + 1,), "classes"
        )
        if self._by_class is not None:
            expect_shape("by_class", self._by_class, (len(self.classes), self.params.shape[1]))
        super()._check_shapes()


def multinomial(
    X: Data,
    y: Data = None,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    l1: float = 0.0,
    penalty_factor: Factors = None,
    standardize: bool = False,
    bounds: Bounds = None,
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
    lags: int | None = None,
) -> MultinomialFit:
    """Minimise Σ wᵢ·(−log softmax(scoresᵢ)[yᵢ]) + ½·l2·‖coef‖² + l1·‖coef‖₁.

    y holds labels of two or more classes, and the penalties and bounds are on every class's `coef`.
    The other arguments are as in `logistic`.

    >>> fit = multinomial([0, 0, 0, 0, 1, 1, 1, 1], list("aabcabcc"))
    >>> fit.predict_proba([1]).round(4)
    array([[0.25, 0.25, 0.5 ]])
    """
    by_row = {"sample_weight": sample_weight, "cluster": cluster}
    data = prepare(_TASK, X, y, fit_intercept, missing, n_threads, by_row)
    _, *others = in_memory(data.classes).tolist()
    options = specify(data, l2, l1, penalty_factor, standardize, cov, bounds, False, lags)
    how = settings(data, others, on_separation, solver, start, tol, max_iter, learning_rate)
    fields = run_fit("softmax", data._replace(largest_factor=None), False, options, how, n_threads)
    complete(fields, data, cov)["classes"] = data.classes
    check_outcome(fields, on_separation)
    return MultinomialFit._of(fields)
