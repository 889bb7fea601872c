"""Results that predict."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, wraps
from inspect import signature
from typing import Self, cast

import numpy as np

from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Data, Fields, Floats, Names, Output
from lmfast._data.arrays import View, as_matrix
from lmfast._data.columns import spread
from lmfast._data.model_data import ModelData
from lmfast._data.predicting import new_data, require_width
from lmfast._data.recipe import Recipe
from lmfast._data.roles import Response
from lmfast._results.effects import LevelEffects, StoredEffects
from lmfast._results.storage import Result, expect, expect_shape
from lmfast._streaming.chunks import is_source, require_in_memory

_UNIT = np.ones(1)  # the coefficient of a column that is the score already


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A result that predicts.

    Attributes:
        n_dropped: The number of rows left out for missing values.
    """

    _recipe: Recipe
    _: KW_ONLY
    n_dropped: int = 0

    @classmethod
    def _of(cls, values: Fields) -> Self:
        """Like the constructor, which for a frozen class takes a fifth of a small fit's time."""
        fit = object.__new__(cls)
        object.__setattr__(fit, "__dict__", values)
        return fit

    @property
    @abstractmethod
    def n_columns(self) -> int:
        """The number of columns of X."""

    @abstractmethod
    def _apply(self, rows: View, output: Output) -> Floats:
        """The prediction for rows that are already in the fit's columns."""

    @property
    def names(self) -> Names:
        """The columns' names: a frame's or a formula's own, or else x0, x1, …"""
        return self._recipe.names or tuple(f"x{j}" for j in range(self.n_columns))

    @property
    def formula(self) -> str | None:
        """The formula, if one was given."""
        return self._recipe.formula

    def _predict(self, X: Data, output: Output) -> Floats:
        if type(X) is np.ndarray and not self._recipe.drops_missing:  # There is nothing to read.
            require_width(rows := as_matrix(X, "X"), self.n_columns)
            return self._apply(rows, output)
        with self._read(X) as data:
            return spread(self._apply(data.X, output), data.keep)

    def _read(
        self, X: Data, response: Response | None = None, y: Data = None, **by_row: Data
    ) -> ModelData:
        """New rows, and with a `response` their y. A formula finds that in the frame."""
        require_in_memory(X)
        classes = getattr(self, "classes", None)
        return new_data(self._recipe, self.n_columns, X, by_row, threads(), response, y, classes)

    def _check_shapes(self) -> None:
        names, terms = self._recipe.names, self._recipe.terms
        expect(names is None or len(names) == self.n_columns, "names")
        expect(not terms or terms[-1].stop == self.n_columns, "terms")


def lazy_on_sources[Method: Callable[..., Array]](method: Method) -> Method:
    """For a method that gives a result for each row of X."""

    @wraps(method)
    def dispatch(self: Fit, X: Data, *positional: Data, **named: Data) -> Data:
        if type(X) is np.ndarray or not is_source(X):
            return method(self, X, *positional, **named)
        from lmfast._streaming.lazy import predict_lazily

        bound = getattr(self, method.__name__)
        _, *others = signature(bound).bind_partial(X, *positional, **named).arguments.items()
        return predict_lazily(bound, self._recipe, self.n_columns, X, dict(others))

    return cast("Method", dispatch)


def labelled(classes: Array, indices: Floats) -> Array:
    """The classes at the indices, and None for an index of NaN."""
    if not (missing := np.isnan(indices)).any():
        return classes.take(indices.astype(np.intp))
    labels = classes.astype(object).take(np.where(missing, 0, indices).astype(np.intp))
    labels[missing] = None
    return labels


class Classifier(Fit):
    """A fit that predicts classes."""

    classes: Array

    @lazy_on_sources
    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        return labelled(self.classes, self._predict(X, "label"))

    @lazy_on_sources
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class: (n, classes)."""
        return self._predict(X, "probability")

    @lazy_on_sources
    def predict_log_proba(self, X: Data) -> Floats:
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
        n_removed: The number of other such rows, which absorbed effects fit perfectly.
    """

    params: Floats
    fit_intercept: bool
    rank: int
    _aliased: tuple[int, ...]
    solver: str
    n_obs: int
    _: KW_ONLY
    n_removed: int = 0
    _effects: StoredEffects | None = None

    @property
    def effects(self) -> dict[Hashable, dict[Hashable, float | Floats]]:
        """For each absorbed factor, the effect of each level that was not removed.

        The first factor stands in for the intercept. Each other has 0 at its first level, in each
        set of levels that rows connect.
        """
        names = (effect.name for effect in self._recipe.effects)
        return (
            dict(zip(names, self._level_effects.as_dicts(), strict=True)) if self._effects else {}
        )

    @cached_property
    def _level_effects(self) -> LevelEffects:
        assert self._effects is not None
        return LevelEffects(self._effects)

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
    def aliased(self) -> list[Hashable]:
        return named(self._aliased, self._recipe.names)

    def _apply(self, rows: View, output: Output) -> Floats:
        return native.predict_linear(rows, self.params, None, False, output, threads())

    def _check_shapes(self) -> None:
        expect_shape("params", self.params, np.shape(self.params))
        expect(
            self.params.ndim in (1, 2) and (self.params.size > 0 or bool(self._effects)), "params"
        )
        expect((self._effects is None) == (not self._recipe.effects), "effects")
        if self._effects is not None:
            self._level_effects.check_shapes(len(self._recipe.effects), self.params.shape[:-1])
        expect(all(j in range(self.n_columns) for j in self._aliased), "aliased")
        super()._check_shapes()


class TakesOffset(RegressionFit):
    """A fit whose scores may have an offset or absorbed effects, which new rows then need too."""

    _has_offset: bool

    def _predict_with(self, X: Data, output: Output, offset: Data, absorb: Data) -> Floats:
        if offset is absorb is self._effects is None and not self._has_offset:
            return self._predict(X, output)
        with self._with_offset(self._read(X, offset=offset, absorb=absorb)) as data:
            return spread(self._scores(data, output), data.keep)

    def _with_offset(self, data: ModelData) -> ModelData:
        if self._has_offset and "offset" not in data.offsets:
            raise ValueError("this model was fitted with an offset; pass offset=, or 0 for none")
        return data

    def _scores(self, data: ModelData, output: Output) -> Floats:
        if not data.effect_labels:
            return native.predict_linear(data.X, self.params, data.offset, False, output, threads())
        scores = self._scores(data._replace(effect_labels=()), "score")
        scores += self._level_effects.sums(data.effect_labels)
        if output == "score":
            return scores
        known = ~np.isnan(scores)
        return spread(
            native.predict_linear(scores[known], _UNIT, None, False, output, threads()), known
        )


def named(columns: tuple[int, ...], names: Names | None) -> list[Hashable]:
    return [names[j] for j in columns] if names else list(columns)
