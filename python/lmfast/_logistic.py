"""Logistic regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Cov, Data, Floats, Missing
from lmfast._data.columns import spread
from lmfast._data.model_data import ModelData
from lmfast._prologue import Bounds, Factors, Task, complete, prepare, run_fit, specify
from lmfast._results.base import TakesOffset, labelled, lazy_on_sources
from lmfast._results.likelihood import (
    LogOddsFit,
    OnSeparation,
    Solver,
    check_outcome,
    settings,
)
from lmfast._results.storage import expect

_TASK = Task("two classes")
_GROUPED_CLASSES = np.broadcast_to([0, 1], 2)  # read-only


@dataclass(frozen=True, eq=False, repr=False)
class LogisticFit(LogOddsFit, TakesOffset):
    """The result of `logistic`. The second of `classes` is the event.

    A model that was fitted with an offset needs one to predict; pass 0 for none. Absorbed
    effects are as in `LinearFit.predict`.
    """

    _title: ClassVar = "Logistic regression"

    _has_offset: bool

    @lazy_on_sources
    def decision_function(
        self, X: Data, *, offset: ArrayLike | None = None, absorb: Data = None
    ) -> Floats:
        """The log-odds of the event: (n,)."""
        return self._predict_with(X, "score", offset, absorb)

    @lazy_on_sources
    def predict_proba(
        self, X: Data, *, offset: ArrayLike | None = None, absorb: Data = None
    ) -> Floats:
        """The probability of each class: (n, 2)."""
        return self._predict_with(X, "probability", offset, absorb)

    @lazy_on_sources
    def predict_log_proba(
        self, X: Data, *, offset: ArrayLike | None = None, absorb: Data = None
    ) -> Floats:
        """The logarithm of `predict_proba`, exact even where that underflows."""
        return self._predict_with(X, "log_probability", offset, absorb)

    @lazy_on_sources
    def predict(self, X: Data, *, offset: ArrayLike | None = None, absorb: Data = None) -> Array:
        """The more probable class of each row."""
        return labelled(self.classes, self._predict_with(X, "label", offset, absorb))

    @lazy_on_sources
    def predict_interval(
        self, X: Data, level: float = 0.95, *, offset: ArrayLike | None = None
    ) -> Floats:
        """Confidence bounds on the probability of the event, from those on its log-odds: (n, 2)."""
        factors = self._row_factors()
        with self._with_offset(self._read(X, offset=offset)) as data:
            errors = native.score_errors(factors, data.X, threads())[0]
            bounds = self._around(self._scores(data, "score"), errors, level)
        chances = native.inverse_link("binomial", bounds.ravel(), threads())
        return spread(chances.reshape(-1, 2), data.keep)

    def _check_shapes(self) -> None:
        expect(np.ndim(self.params) == 1 and self.classes.shape == (2,), "classes")
        super()._check_shapes()


def event_classes(data: ModelData) -> Array:
    """Counts out of trials have no labels, so their classes are 0 and 1."""
    return _GROUPED_CLASSES if data.classes is None else data.classes


def logistic(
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
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    firth: bool = False,
    on_separation: OnSeparation = "raise",
    solver: Solver = "auto",
    start: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int | None = None,
    learning_rate: float | None = None,
    absorb: Data = None,
    lags: int | None = None,
) -> LogisticFit:
    """Minimise Σ wᵢ·(negative log-likelihood of row i) + ½·l2·‖coef‖² + l1·‖coef‖₁.

    Args:
        X, fit_intercept, l2, l1, penalty_factor, standardize, bounds, cov, cluster, missing,
            n_threads, absorb, lags: As in `ols`.
        sample_weight: (n,) weights. A weight of k counts as k copies of the row.
        y: (n,) labels of any two values; with `trials`, counts of successes.
        offset: (n,) numbers, or one, added to the log-odds.
        trials: (n,) numbers of trials, or one for all rows.
        firth: Add −½·log det(Hessian), which removes the bias of small samples and keeps the
            estimate finite on separated data.
        on_separation: If no finite estimate exists, "raise" `SeparationError`, or "stop" and
            return the last iterate with `converged=False`.
        solver: "auto" mixes Newton and L-BFGS steps by their cost. "gd" is plain gradient descent
            on the columns as given, from zero.
        start: Initial `params`.
        tol: The error to leave in the coefficients, in standardised units.
        max_iter: Stop early, with `converged=False` and a `ConvergenceWarning`.
        learning_rate: The step of "gd". By default, one small enough never to overshoot.

    >>> fit = logistic([0, 0, 0, 1, 1, 1], ["no", "no", "yes", "no", "yes", "yes"])
    >>> fit.predict_proba([1]).round(4)
    array([[0.3333, 0.6667]])
    """
    by_row = {
        "sample_weight": sample_weight,
        "cluster": cluster,
        "offset": offset,
        "trials": trials,
        "absorb": absorb,
    }
    data = prepare(_TASK, X, y, fit_intercept, missing, n_threads, by_row)
    options = specify(data, l2, l1, penalty_factor, standardize, cov, bounds, firth, lags)
    how = settings(data, None, on_separation, solver, start, tol, max_iter, learning_rate)
    fields = run_fit("binomial", data, True, options, how, n_threads)
    complete(fields, data, cov)
    fields["classes"] = event_classes(data)
    fields["_has_offset"] = data.offset is not None
    if firth:
        fields["_method"] = "firth"
    check_outcome(fields, on_separation)
    return LogisticFit._of(fields)
