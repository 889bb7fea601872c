"""What fits by likelihood share: the solver's settings, and its outcome."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import as_count, as_nonnegative, as_positive, require_choice
from lmfast._core.exceptions import ConvergenceWarning, InferenceError, SeparationError
from lmfast._core.options import SolverOptions
from lmfast._core.runtime import native
from lmfast._core.types import Array, Covariance, Fields, Floats
from lmfast._data.arrays import as_numbers, width
from lmfast._data.matching import by_label, rows_by_label
from lmfast._data.model_data import ModelData
from lmfast._results.base import named
from lmfast._results.inference import InferenceFit
from lmfast._results.storage import expect_shape

type Solver = Literal["auto", "newton", "lbfgs", "gd"]
type OnSeparation = Literal["raise", "stop"]


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(InferenceFit):
    """A regression fitted by iteration.

    Attributes:
        converged: Whether the optimum was reached.
        loss_history: The objective at the start and after each iteration.
        deviance: Twice the log-likelihood that the fit falls short of a perfect one.
        null_deviance: The same for the model with no columns, which keeps any offset.
    """

    converged: bool
    loss_history: Floats
    deviance: float
    null_deviance: float

    @property
    def n_iter(self) -> int:
        """The number of iterations on all the rows."""
        return len(self.loss_history) - 1

    def _exponentiated(self, level: float) -> Floats:
        unknown = np.full(self.params.shape, np.nan)
        bounds = self._around(self.params, getattr(self, "stderr", unknown), level)
        table: Floats = np.concatenate([self.params[..., None], bounds], axis=-1)
        with np.errstate(over="ignore"):
            return np.exp(table, out=table)

    def _factors(self) -> Covariance:
        self._require_optimum()
        return super()._factors()

    def _criterion(self, price: float) -> float | Floats:
        self._require_optimum()
        return super()._criterion(price)

    def _require_optimum(self) -> None:
        if not self.converged:
            raise InferenceError(
                "the fit is not at an optimum: it was stopped early, or the data are separated"
            )

    def _check_shapes(self) -> None:
        for name in ("loglik", "deviance", "null_deviance"):
            expect_shape(name, getattr(self, name), ())
        expect_shape("loss_history", self.loss_history, (np.size(self.loss_history),))
        super()._check_shapes()

    def _facts(self) -> dict[str, str]:
        return {
            "rows": "n_obs",
            "residual df": "df_resid",
            "deviance": "deviance",
            "null deviance": "null_deviance",
            "log-likelihood": "loglik",
            "AIC": "aic",
            "BIC": "bic",
        }


@dataclass(frozen=True, eq=False, repr=False)
class LogOddsFit(LikelihoodFit):
    """A classifier whose scores are log-odds.

    Attributes:
        classes: The labels, in order.
    """

    _shown: ClassVar[tuple[str, ...]] = ("intercept", "coef", "classes", "n_obs", "converged")
    _group: ClassVar = "class"

    classes: Array

    def odds_ratios(self, level: float = 0.95) -> Floats:
        """exp(`params`), and its lower and upper bound, along a last axis.

        The bounds are NaN if the fit has no standard errors.
        """
        return self._exponentiated(level)

    @property
    def _n_estimated(self) -> int:
        return super()._n_estimated * (len(self.classes) - 1)

    def _groups(self) -> list[Hashable]:
        return list(self.classes[1:].tolist())

    def _notes(self) -> list[str]:
        first, *others = self.classes.tolist()
        subject = "each class" if self.params.ndim == 2 else repr(others[0])
        firth = ", by Firth's penalised likelihood" if self._method == "firth" else ""
        return [f"Estimates are for the log-odds of {subject} against {first!r}{firth}."]


def settings(
    data: ModelData,
    contrasted: Sequence[Hashable] | None,
    on_separation: OnSeparation,
    solver: Solver,
    start: ArrayLike | None,
    tol: float,
    max_iter: int | None,
    learning_rate: float | None,
) -> SolverOptions | None:
    """Checks the solver's arguments. `params` has a row for each of any `contrasted` classes."""
    if type(on_separation) is not str or on_separation != "raise":
        require_choice(on_separation, "on_separation", ("raise", "stop"))
    if (
        type(solver) is str
        and solver == "auto"
        and start is max_iter is learning_rate is None
        and type(tol) is float
        and tol == 1e-8
    ):
        return None
    require_choice(solver, "solver", ("auto", "newton", "lbfgs", "gd"))
    if learning_rate is not None:
        as_positive(learning_rate, "learning_rate")
    return SolverOptions(
        getattr(native.Solver, solver),
        None if start is None else _start(start, data, contrasted).T,
        as_nonnegative(tol, "tol"),
        None if max_iter is None else as_count(max_iter, "max_iter", least=0),
        learning_rate,
    )


def _start(start: ArrayLike, data: ModelData, contrasted: Sequence[Hashable] | None) -> Array:
    names = data.recipe.names or tuple(f"x{j}" for j in range(width(data.X)))
    terms = ("intercept",) * data.intercept + names
    shape = (len(terms),) if contrasted is None else (len(contrasted), len(terms))
    ordered = rows_by_label(start, contrasted or (), "start")
    params = as_numbers(by_label(ordered, terms, "start"), "start")
    if params.shape != shape or not np.isfinite(params).all():
        raise ValueError(f"start must be finite and have the shape of params, {shape}")
    return params


def check_outcome(fields: Fields, on_separation: OnSeparation) -> None:
    """Raises or warns if the core found no optimum."""
    if "separation" in fields:
        if on_separation == "raise":
            raise_separation(fields)
        del fields["separation"]
    elif not fields["converged"]:
        steps = len(fields["loss_history"]) - 1
        message = f"stopped without reaching an optimum, after {steps} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def raise_separation(fields: Fields) -> NoReturn:
    columns, classes = fields["separation"]
    labels = [] if fields["classes"] is None else fields["classes"][list(classes)].tolist()
    raise SeparationError(named(columns, fields["_recipe"].names), labels)
