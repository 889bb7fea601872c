"""Logistic regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast import _inputs
from lmfast._frames import is_frame, native_column
from lmfast._inputs import Floats, Rows, as_vector, optional_vector, per_row, present
from lmfast._labels import Encoded, encode
from lmfast._likelihood import LikelihoodFit, OnSeparation, Solver, check_outcome, settings
from lmfast._missing import Mask, blanked, filled, missing_rows
from lmfast._model import Cov, Factors, specify
from lmfast._reading import Missing, read
from lmfast._results import expect, labelled, lazy_on_sources
from lmfast._runtime import native, threads

_GROUPED_CLASSES = np.broadcast_to([0, 1], 2)  # read-only


@dataclass(frozen=True, eq=False, repr=False)
class LogisticFit(LikelihoodFit):
    """The result of `logistic`. The second of `classes` is the event.

    A model that was fitted with an offset needs one to predict; pass 0 for none.
    """

    _title: ClassVar = "Logistic regression"

    _has_offset: bool

    @lazy_on_sources
    def decision_function(self, X: Rows, *, offset: ArrayLike | None = None) -> Floats:
        """The log-odds of the event: (n,)."""
        return self._link(X, "score", offset)

    @lazy_on_sources
    def predict_proba(self, X: Rows, *, offset: ArrayLike | None = None) -> Floats:
        """The probability of each class: (n, 2)."""
        return self._link(X, "probability", offset)

    @lazy_on_sources
    def predict_log_proba(self, X: Rows, *, offset: ArrayLike | None = None) -> Floats:
        """The logarithm of `predict_proba`, exact even where that underflows."""
        return self._link(X, "log_probability", offset)

    @lazy_on_sources
    def predict(self, X: Rows, *, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The more probable class of each row."""
        return labelled(self.classes, self._link(X, "label", offset))

    @lazy_on_sources
    def predict_interval(
        self, X: Rows, level: float = 0.95, *, offset: ArrayLike | None = None
    ) -> Floats:
        """Confidence bounds on the probability of the event, from those on its log-odds: (n, 2)."""
        factors, (rows, offsets, missing) = self._factors(), self._rows_and_offsets(X, offset)
        scores = native.predict_linear(rows, self.params, offsets, False, "score", threads())
        bounds = self._around(scores, native.score_errors(factors, rows, threads())[0], level)
        return blanked(native.sigmoid(bounds.ravel(), threads()).reshape(-1, 2), missing)

    def _link(self, X: Rows, link: str, offset: ArrayLike | None) -> Floats:
        rows, offsets, missing = self._rows_and_offsets(X, offset)
        return blanked(
            native.predict_linear(rows, self.params, offsets, False, link, threads()), missing
        )

    def _rows_and_offsets(self, X: Rows, offset: Any) -> tuple[Any, Any, Mask | None]:
        offset = self._offset_column if offset is None and is_frame(X) else offset
        if isinstance(offset, str):
            offset = native_column(X, offset, "offset")
            offset = [offset] if np.isscalar(offset) else offset
        if offset is not None:
            _inputs.require_same_index(X, offset=offset)
        elif self._has_offset:
            raise ValueError("this model was fitted with an offset; pass offset=, or 0 for none")
        rows, missing = self._rows(X)
        if (
            self._drops_missing
            and np.ndim(offset)
            and (gone := missing_rows(offset, "offset")).any()
        ):
            _inputs.require_rows(gone, "offset", len(rows))
            offset, missing = filled(offset, gone), gone if missing is None else missing | gone
        return rows, per_row(offset, "offset", len(rows)), missing

    def _check_shapes(self) -> None:
        expect(np.ndim(self.params) == 1 and self.classes.shape == (2,), "classes")
        super()._check_shapes()


def logistic(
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
        X, fit_intercept, l2, l1, penalty_factor, standardize, cov, cluster, missing, n_threads:
            As in `ols`.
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
    by_row = present(sample_weight=sample_weight, cluster=cluster, offset=offset, trials=trials)
    task = ("classifier", ("cluster", "offset", "trials"), n_threads)
    matrix, y, fit_intercept, known = read(X, y, missing, fit_intercept, by_row, task)
    sample_weight, cluster, offset, trials = map(
        by_row.get, ("sample_weight", "cluster", "offset", "trials")
    )
    weights, count = optional_vector(sample_weight, "sample_weight"), threads(n_threads)
    known["_has_offset"] = offset is not None
    known["classes"], events = (
        encode_two(y, weights, count) if trials is None else (_GROUPED_CLASSES, as_vector(y, "y"))
    )
    columns, rows = _inputs.width(matrix), len(matrix)
    model = specify(
        known, (1, columns), fit_intercept, l2, l1, penalty_factor, standardize, cov, cluster
    )
    if firth is not False:
        allow_firth(firth, known, solver)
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
            "multinomial for more than two classes, or logistic's trials for counts of successes"
        )
    return classes, events


def allow_firth(firth: bool, fields: dict[str, Any], solver: Solver) -> None:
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
