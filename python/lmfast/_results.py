"""What the results of all fits share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast._inputs import Floats, Names, as_matrix, column_names, width
from lmfast._runtime import native, threads

FORMAT = 2

# The fields of a regression that has no inference. Format 1 had none of them.
WITHOUT_INFERENCE: dict[str, Any] = {
    "l1": np.nan,
    "l2": np.nan,
    "loglik": np.nan,
    "_method": "derived",
    "_cov": None,
    "_covariance": None,
}
_NEW_IN_2 = WITHOUT_INFERENCE | {
    "_sigma": np.nan,
    "_f_statistic": np.nan,
    "_weighted": False,
    "_targets": None,
    "_first_class": None,
}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """It is immutable, holds no training data, and pickles with a format number."""

    _shown: ClassVar[tuple[str, ...]] = ()

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={_brief(getattr(self, name))}" for name in self._shown)
        return f"{type(self).__name__}({shown})"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT} | {f.name: getattr(self, f.name) for f in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(f"this model has format {state['format']}; upgrade lmfast to open it")
        if state["format"] < 2:
            state = _NEW_IN_2 | state
        for field in fields(self):
            if isinstance(value := state[field.name], np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result, ABC):
    """A result that predicts."""

    _names: Names | None

    @classmethod
    def _of(cls, values: dict[str, Any]) -> Self:
        """Like the constructor, which for a frozen class takes a fifth of a small fit's time."""
        fit = object.__new__(cls)
        object.__setattr__(fit, "__dict__", values)
        return fit

    @property
    @abstractmethod
    def n_columns(self) -> int:
        """The number of columns of X."""

    @abstractmethod
    def _predict(self, X: ArrayLike, link: str) -> Floats:
        """The rows' "score", "probability", "log_probability" or "label"."""

    @property
    def names(self) -> Names:
        """The columns' names: a frame's own, or else x0, x1, …"""
        return self._names or tuple(f"x{j}" for j in range(self.n_columns))

    def _matrix(self, X: Any) -> NDArray[Any]:
        """New rows, with their columns in the order of the fit."""
        if self._names and (given := column_names(X)) and given != self._names:
            if missing := [name for name in self._names if name not in given]:
                raise ValueError(f"X lacks the columns {missing}")
            X = X.select(list(self._names)) if hasattr(type(X), "select") else X[list(self._names)]
        matrix = as_matrix(X, "X")
        if width(matrix) != self.n_columns:
            hint = "; pass one row as [row]" if matrix.ndim == 1 else ""
            raise ValueError(
                f"X has {width(matrix)} columns, but the fit has {self.n_columns}{hint}"
            )
        return matrix


class Classifier(Fit):
    """A fit that predicts classes."""

    classes: NDArray[Any]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable class of each row."""
        return self.classes.take(self._predict(X, "label").astype(np.intp))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class: (n, classes)."""
        return self._predict(X, "probability")

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of `predict_proba`, exact even where that underflows."""
        return self._predict(X, "log_probability")


@dataclass(frozen=True, eq=False, repr=False)
class RegressionFit(Fit):
    """A fit whose scores are linear in X.

    Attributes:
        params: The intercept, if one was fitted, and then `coef`.
        fit_intercept: Whether there is an intercept.
        rank: The number of independent parameters, counting the intercept.
        aliased: The columns that take part in a linear dependency: indices, or a frame's names.
        solver: The method that produced the fit.
        n_obs: The number of rows with a positive weight.
    """

    params: Floats
    fit_intercept: bool
    rank: int
    _aliased: tuple[int, ...]
    solver: str
    n_obs: int

    @property
    def n_columns(self) -> int:
        return int(self.params.shape[-1]) - self.fit_intercept

    @property
    def _by_score(self) -> Floats:
        return self.params

    @property
    def coef(self) -> Floats:
        """One coefficient for each column; a row of them for each of several targets or classes."""
        return self._by_score[..., int(self.fit_intercept) :]

    @property
    def intercept(self) -> float | Floats:
        """The intercept, or 0 if none was fitted."""
        params = self._by_score
        values = params[..., 0] if self.fit_intercept else np.zeros(params.shape[:-1])
        return values if values.ndim else float(values)

    @property
    def terms(self) -> Names:
        """The names of `params`: "intercept", if one was fitted, and then `names`."""
        return ("intercept",) * self.fit_intercept + self.names

    @property
    def aliased(self) -> list[Any]:
        return named(self._aliased, self._names)

    def _predict(self, X: ArrayLike, link: str) -> Floats:
        return native.predict_linear(self._matrix(X), self.params, None, False, link, threads())


def _brief(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    if value.ndim > 1:
        return f"<{'×'.join(map(str, value.shape))}>"
    more = [f"… {len(value) - 5} more"] * (len(value) > 6)
    return f"[{', '.join([*map(_brief, value[: 6 - len(more)].tolist()), *more])}]"


def named(columns: tuple[int, ...], names: Names | None) -> list[Any]:
    return [names[j] for j in columns] if names else list(columns)
