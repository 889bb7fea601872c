"""What the results of all fits share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import wraps
from inspect import signature
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from lmfast._chunks import is_source
from lmfast._frames import Coding, term_names
from lmfast._inputs import Floats, Names, Rows, width
from lmfast._missing import Mask, blanked
from lmfast._new_rows import read_new
from lmfast._runtime import native, threads

FORMAT = 2

Method = TypeVar("Method", bound=Callable[..., Any])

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
    "_first_class": None,
}


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """It is immutable, holds no training data, and is stored with a format number."""

    _shown: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, from which `lmfast.from_dict` restores this result exactly."""
        from lmfast._stored import encode

        return dict(encode(self))

    def __repr__(self) -> str:
        names = self._shown + (("n_dropped",) if getattr(self, "n_dropped", 0) else ())
        shown = ", ".join(f"{name}={_brief(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({shown})"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT} | {f.name: getattr(self, f.name) for f in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.require_known_format(state["format"])
        if state["format"] < 2:
            state = {f.name: f.default for f in fields(self) if f.kw_only} | _NEW_IN_2 | state
        for stored in fields(self):
            value = state[stored.name]
            if isinstance(value, np.ndarray):
                value = np.asarray(value)  # joblib may have mapped it from a file
                value.flags.writeable = False
            expect(stored.type not in (bool, int, str) or type(value) is stored.type, stored.name)
            object.__setattr__(self, stored.name, value)
        self._check_shapes()

    @staticmethod
    def require_known_format(version: int) -> None:
        if version > FORMAT:
            raise ValueError(f"this model has format {version}; upgrade lmfast to open it")

    @abstractmethod
    def _check_shapes(self) -> None:
        """Refuses a stored state whose parts do not match. The core trusts them."""


def expect(sound: bool, name: str) -> None:
    if not sound:
        raise ValueError(f"this stored model is damaged: {name.lstrip('_')} does not fit the rest")


def expect_shape(name: str, value: Any, *shapes: tuple[int, ...]) -> None:
    number = type(value) is float or (isinstance(value, np.ndarray) and value.dtype == np.float64)
    expect(number and np.shape(value) in shapes, name)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A result that predicts.

    Attributes:
        n_dropped: The number of rows left out for missing values.
        formula: The formula, if one was given.
    """

    _names: Names | None
    _: KW_ONLY
    n_dropped: int = 0
    formula: str | None = None
    _drops_missing: bool = False  # so a new row with a missing value gets NaN, not an error
    _coding: Coding | None = None  # unless the columns are all numbers, used as they are
    _spec: Any = None  # formulaic's, unless the formula is a plain sum of columns
    _offset_column: str | None = None
    _targets: Names | None = None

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
    def _apply(self, rows: Any, link: str) -> Floats:
        """The "score", "probability", "log_probability" or "label" of what `_rows` returned."""

    @property
    def names(self) -> Names:
        """The columns' names: a frame's or a formula's own, or else x0, x1, …"""
        return self._names or tuple(f"x{j}" for j in range(self.n_columns))

    def _predict(self, X: Rows, link: str) -> Floats:
        rows, missing = self._rows(X)
        return blanked(self._apply(rows, link), missing)

    def _rows(self, X: Rows) -> tuple[Any, Mask | None]:
        rows, missing = read_new(self, X)
        if width(rows) != self.n_columns:
            hint = "; pass one row as [row]" if rows.ndim == 1 else ""
            raise ValueError(f"X has {width(rows)} columns, but the fit has {self.n_columns}{hint}")
        return rows, missing

    def _check_shapes(self) -> None:
        expect(self._names is None or len(self._names) == self.n_columns, "names")
        if self._coding is not None and self._spec is None:
            expect(term_names(self._coding) == self._names, "coding")


def lazy_on_sources(method: Method) -> Method:
    """For a method that gives a result for each row of X."""

    @wraps(method)
    def dispatch(self: Fit, X: Rows, *positional: Any, **named: Any) -> Any:
        if type(X) is np.ndarray or not is_source(X):
            return method(self, X, *positional, **named)
        from lmfast._lazy import predict_lazily

        _, _, *others = (
            signature(method).bind_partial(self, X, *positional, **named).arguments.items()
        )
        return predict_lazily(self, method.__name__, X, dict(others))

    return cast("Method", dispatch)


def labelled(classes: NDArray[Any], indices: Floats) -> NDArray[Any]:
    """The classes at the indices, and None for an index of NaN."""
    if not (missing := np.isnan(indices)).any():
        return classes.take(indices.astype(np.intp))
    labels = classes.astype(object).take(np.where(missing, 0, indices).astype(np.intp))
    labels[missing] = None
    return labels


class Classifier(Fit):
    """A fit that predicts classes."""

    classes: NDArray[Any]

    @lazy_on_sources
    def predict(self, X: Rows) -> NDArray[Any]:
        """The most probable class of each row."""
        return labelled(self.classes, self._predict(X, "label"))

    @lazy_on_sources
    def predict_proba(self, X: Rows) -> Floats:
        """The probability of each class: (n, classes)."""
        return self._predict(X, "probability")

    @lazy_on_sources
    def predict_log_proba(self, X: Rows) -> Floats:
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

    def _apply(self, rows: Any, link: str) -> Floats:
        return native.predict_linear(rows, self.params, None, False, link, threads())

    def _check_shapes(self) -> None:
        expect_shape("params", self.params, np.shape(self.params))
        expect(self.params.ndim in (1, 2) and self.params.size > 0, "params")
        expect(all(j in range(self.n_columns) for j in self._aliased), "aliased")
        super()._check_shapes()


def _brief(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    if value.ndim > 1:
        return f"<{'×'.join(map(str, value.shape))}>"
    more = [f"… {len(value) - 5} more"] * (len(value) > 6)
    return f"[{', '.join([*map(_brief, value[: 6 - len(more)].tolist()), *more])}]"


def named(columns: tuple[int, ...], names: Names | None) -> list[Any]:
    return [names[j] for j in columns] if names else list(columns)
