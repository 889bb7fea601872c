"""Logistic regression."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast import _inputs
from lmfast._errors import ConvergenceWarning, SeparationError
from lmfast._inputs import Floats, as_matrix, as_nonnegative, as_vector, optional_vector
from lmfast._labels import encode_binary
from lmfast._results import RegressionFit, named
from lmfast._runtime import native, threads

Solver = Literal["auto", "newton", "lbfgs", "gd"]


@dataclass(frozen=True, eq=False, repr=False)
class LogisticFit(RegressionFit):
    """The result of `logistic`.

    A model that was fitted with an offset needs one to predict; pass 0 for none.

    Attributes:
        classes: The two labels. The second is the event.
        converged: Whether the optimum was reached.
        loss_history: The objective at the start and after each iteration.
        deviance: Twice the log-likelihood that the fit falls short of a perfect one.
        null_deviance: The same for the model with no columns, which keeps the offset.
    """

    _shown: ClassVar = ("intercept", "coef", "classes", "n_obs", "converged")

    classes: NDArray[Any]
    converged: bool
    loss_history: Floats
    deviance: float
    null_deviance: float
    _has_offset: bool

    @property
    def n_iter(self) -> int:
        """The number of iterations on all the rows."""
        return len(self.loss_history) - 1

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
        return self.classes.take((self._link(X, "score", offset) > 0).view(np.uint8))

    def _link(self, X: ArrayLike, link: str, offset: ArrayLike | None) -> Floats:
        if offset is not None:
            _inputs.require_same_index(X, offset=offset)
            X = self._matrix(X)
            offset = _per_row(offset, "offset", len(X))
        elif self._has_offset:
            raise ValueError("this model was fitted with an offset; pass offset=, or 0 for none")
        return self._predict(X, link, offset)


def logistic(
    X: ArrayLike,
    y: ArrayLike,
    *,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    l2: float = 0.0,
    cov: None = None,
    n_threads: int | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    on_separation: Literal["raise", "stop"] = "raise",
    solver: Solver = "auto",
    start: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int | None = None,
    learning_rate: float | None = None,
) -> LogisticFit:
    """Minimise Σ wᵢ·(negative log-likelihood of row i) + ½·l2·‖coef‖².

    Args:
        X, fit_intercept, sample_weight, l2, cov, n_threads: As in `ols`.
        y: (n,) labels of any two values; with `trials`, counts of successes.
        offset: (n,) numbers, or one, added to the log-odds.
        trials: (n,) numbers of trials, or one for all rows.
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
    names = _inputs.check_common(X, y, sample_weight, fit_intercept, cov)
    _inputs.require_choice(on_separation, "on_separation", ("raise", "stop"))
    _inputs.require_choice(solver, "solver", ("auto", "newton", "lbfgs", "gd"))
    if offset is not None or trials is not None:
        _inputs.require_same_index(X, y=y, offset=offset, trials=trials)
    matrix, count = as_matrix(X, "X"), threads(n_threads)
    if trials is None:
        classes, events = encode_binary(y, count)
    else:
        classes, events = np.array([0, 1]), as_vector(y, "y")
    classes.flags.writeable = False
    separating, params, rank, aliased, used, n_obs, converged, history, deviance, null_deviance = (
        native.logistic(
            matrix,
            events,
            optional_vector(sample_weight, "sample_weight"),
            _per_row(offset, "offset", len(matrix)),
            _per_row(trials, "trials", len(matrix)),
            fit_intercept,
            as_nonnegative(l2, "l2"),
            solver,
            None if start is None else _start(start, fit_intercept + _inputs.width(matrix)),
            as_nonnegative(tol, "tol"),
            None if max_iter is None else _inputs.as_count(max_iter, "max_iter", least=0),
            None if learning_rate is None else _learning_rate(learning_rate, solver),
            count,
        )
    )
    if separating is not None and on_separation == "raise":
        raise SeparationError(named(separating, names), classes.tolist())
    if separating is None and not converged:
        message = f"stopped short of the optimum after {len(history) - 1} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return LogisticFit._of(
        _names=names,
        params=params,
        fit_intercept=bool(fit_intercept),
        rank=rank,
        _aliased=aliased,
        solver=used,
        n_obs=n_obs,
        classes=classes,
        converged=converged,
        loss_history=history,
        deviance=deviance,
        null_deviance=null_deviance,
        _has_offset=offset is not None,
    )


def _per_row(values: ArrayLike | None, name: str, rows: int) -> NDArray[Any] | None:
    if values is None:
        return None
    array = _inputs.as_numbers(values, name)
    return _inputs.one_column(array, name) if array.ndim else np.broadcast_to(array, rows)


def _start(start: ArrayLike, size: int) -> NDArray[Any]:
    params = _inputs.as_numbers(start, "start")
    if params.shape != (size,) or not np.isfinite(params).all():
        raise ValueError(f"start must be {size} finite numbers, laid out like params")
    return params


def _learning_rate(value: float, solver: str) -> float:
    if solver != "gd":
        raise ValueError("learning_rate applies only to solver='gd'")
    if value == 0:
        raise ValueError("learning_rate must be positive")
    return as_nonnegative(value, "learning_rate")
