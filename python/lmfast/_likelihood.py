"""What logistic and softmax regression share: the solver's settings, and its outcome."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast._errors import ConvergenceWarning, SeparationError
from lmfast._inputs import Floats, Names, as_count, as_nonnegative, as_numbers, require_choice
from lmfast._results import RegressionFit, named

Solver: TypeAlias = Literal["auto", "newton", "lbfgs", "gd"]
OnSeparation: TypeAlias = Literal["raise", "stop"]

# intercept, l2, solver, start, tol, max_iter, learning_rate
Settings: TypeAlias = tuple[bool, float, str, NDArray[Any] | None, float, int | None, float | None]

# the separating columns and classes, if any; then the fields that `fields_of` names
Outcome: TypeAlias = tuple[
    tuple[tuple[int, ...], tuple[int, ...]] | None,
    Floats,
    int,
    tuple[int, ...],
    str,
    int,
    bool,
    Floats,
    float,
    float,
]


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(RegressionFit):
    """A classifier fitted by iteration.

    Attributes:
        classes: The labels, in order.
        converged: Whether the optimum was reached.
        loss_history: The objective at the start and after each iteration.
        deviance: Twice the log-likelihood that the fit falls short of a perfect one.
        null_deviance: The same for the model with no columns, which keeps any offset.
    """

    _shown: ClassVar[tuple[str, ...]] = ("intercept", "coef", "classes", "n_obs", "converged")

    classes: NDArray[Any]
    converged: bool
    loss_history: Floats
    deviance: float
    null_deviance: float

    @property
    def n_iter(self) -> int:
        """The number of iterations on all the rows."""
        return len(self.loss_history) - 1


def settings(
    shape: tuple[int, ...],
    fit_intercept: bool,
    l2: float,
    on_separation: OnSeparation,
    solver: Solver,
    start: ArrayLike | None,
    tol: float,
    max_iter: int | None,
    learning_rate: float | None,
) -> Settings:
    """Checks the solver's arguments, for `params` of the given shape."""
    require_choice(on_separation, "on_separation", ("raise", "stop"))
    require_choice(solver, "solver", ("auto", "newton", "lbfgs", "gd"))
    params = None if start is None else as_numbers(start, "start")
    if params is not None and (params.shape != shape or not np.isfinite(params).all()):
        raise ValueError(f"start must be finite and have the shape of params, {shape}")
    if learning_rate is not None:
        if solver != "gd":
            raise ValueError("learning_rate applies only to solver='gd'")
        if as_nonnegative(learning_rate, "learning_rate") == 0:
            raise ValueError("learning_rate must be positive")
    return (
        fit_intercept,
        as_nonnegative(l2, "l2"),
        solver,
        None if params is None else params.T,
        as_nonnegative(tol, "tol"),
        None if max_iter is None else as_count(max_iter, "max_iter", least=0),
        learning_rate,
    )


def fields_of(
    outcome: Outcome,
    names: Names | None,
    classes: NDArray[Any],
    fit_intercept: bool,
    on_separation: OnSeparation,
) -> dict[str, Any]:
    """The fields of a `LikelihoodFit`, after raising or warning if there is no optimum in them."""
    blame, params, rank, aliased, solver, n_obs, converged, history, deviance, null = outcome
    if blame is not None and on_separation == "raise":
        raise SeparationError(named(blame[0], names), classes[list(blame[1])].tolist())
    if blame is None and not converged:
        message = f"stopped without reaching an optimum, after {len(history) - 1} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return {
        "_names": names,
        "params": params,
        "fit_intercept": bool(fit_intercept),
        "rank": rank,
        "_aliased": aliased,
        "solver": solver,
        "n_obs": n_obs,
        "classes": classes,
        "converged": converged,
        "loss_history": history,
        "deviance": deviance,
        "null_deviance": null,
    }
