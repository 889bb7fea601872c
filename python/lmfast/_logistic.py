"""Logistic regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast import _inputs
from lmfast._inputs import Floats, as_matrix, as_vector, optional_vector, per_row
from lmfast._labels import Encoded, encode
from lmfast._likelihood import LikelihoodFit, OnSeparation, Solver, check_outcome, settings
from lmfast._model import Cov, Factors, specify
from lmfast._runtime import native, threads

_GROUPED_CLASSES = np.broadcast_to([0, 1], 2)  # read-only


@dataclass(frozen=True, eq=False, repr=False)
class LogisticFit(LikelihoodFit):
    """The result of `logistic`. The second of `classes` is the event.

    A model that was fitted with an offset needs one to predict; pass 0 for none.
    """

    _title: ClassVar = "Logistic regression"

    _has_offset: bool

    def decision_function(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Floats:
        """The log-odds of the event: (n,)."""
        return self._link(X, "score", offset)

    def predict_proba(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Floats:
        """The probability of each class: (n, 2)."""
        return self._link(X, "probability", offset)

    def predict_log_proba(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> Floats:
        """The logarithm of `predict_proba`, exact even where that underflows."""
        return self._link(X, "log_probability", offset)

    def predict(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The more probable class of each row."""
        return self.classes.take(self._link(X, "label", offset).astype(np.intp))

    def predict_interval(
        self, X: ArrayLike, level: float = 0.95, *, offset: ArrayLike | None = None
    ) -> Floats:
        """Confidence bounds on the probability of the event, from those on its log-odds: (n, 2)."""
        factors, scores = self._factors(), self.decision_function(X, offset=offset)
        errors = native.score_errors(factors, self._matrix(X), threads())[0]
        return native.sigmoid(self._around(scores, errors, level).ravel(), threads()).reshape(-1, 2)

    def _link(self, X: ArrayLike, link: str, offset: ArrayLike | None) -> Floats:
        if offset is not None:
            _inputs.require_same_index(X, offset=offset)
        elif self._has_offset:
            raise ValueError("this model was fitted with an offset; pass offset=, or 0 for none")
        rows = self._matrix(X)
        return native.predict_linear(
            rows, self.params, per_row(offset, "offset", len(rows)), False, link, threads()
        )


def logistic(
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
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    firth: bool = False,
    on_separation: OnSeparation = "raise",
    solver: Solver = "auto",
    start: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int | None = None,
    learning_rate: float | None = None,
) -> LogisticFit:
    """Minimise Σ wᵢ·(negative log-likelihood of row i) + ½·l2·‖coef‖² + l1·‖coef‖₁.

    Args:
        X, fit_intercept, l2, l1, penalty_factor, standardize, cov, cluster, n_threads: As in `ols`.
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
    known: dict[str, Any] = {
        "_names": _inputs.check_common(X, y, sample_weight, cluster),
        "_has_offset": offset is not None,
    }
    if offset is not None or trials is not None:
        _inputs.require_same_index(X, y=y, offset=offset, trials=trials)
    matrix, count = as_matrix(X, "X"), threads(n_threads)
    weights = optional_vector(sample_weight, "sample_weight")
    known["classes"], events = (
        encode_two(y, weights, count) if trials is None else (_GROUPED_CLASSES, as_vector(y, "y"))
    )
    columns, rows = _inputs.width(matrix), len(matrix)
    model = specify(
        known, (1, columns), fit_intercept, l2, l1, penalty_factor, standardize, cov, cluster
    )
    if firth is not False:
        _allow_firth(firth, known, solver)
    shape = (fit_intercept + columns,)
    checked = settings(
        shape, known["l1"], on_separation, solver, start, tol, max_iter, learning_rate
    )
    offsets, totals = per_row(offset, "offset", rows), per_row(trials, "trials", rows)
    fields = native.logistic(matrix, events, weights, offsets, totals, firth, model, checked, count)
    fields |= known
    check_outcome(fields, on_separation)
    return LogisticFit._of(fields)


def encode_two(y: Any, weights: NDArray[Any] | None, n_threads: int) -> Encoded:
    classes, events = encode(y, weights, n_threads)
    if len(classes) > 2:
        raise ValueError(
            f"y has {len(classes)} different labels, starting with {classes[:3].tolist()}; use "
            "multinomial for more than two classes, or pass trials for counts of successes"
        )
    return classes, events


def _allow_firth(firth: bool, fields: dict[str, Any], solver: Solver) -> None:
    _inputs.require_flag(firth, "firth")
    if not firth:
        return
    if fields["_method"] == "penalized" or solver == "gd":
        raise ValueError("firth=True cannot be combined with a penalty or with solver='gd'")
    if fields["_cov"] not in (None, "auto", "classical"):
        raise ValueError(
            "firth=True cannot be combined with robust errors: where data are separated the "
            "residuals vanish, and such errors would be far too small"
        )
    fields["_method"] = "firth"
