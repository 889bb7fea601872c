"""Least squares on rows that are seen only once."""

import threading
from copy import copy
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import require_choice, require_flag
from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Data, Fields, Floats, Mask, Missing, Names
from lmfast._data.arrays import READ_IN_PLACE, as_array, width
from lmfast._data.coding import Observed, learn
from lmfast._data.columns import Factor
from lmfast._data.fitting import FitFrame, code, numbers_of, read_fit
from lmfast._data.labels import Tally
from lmfast._data.model_data import ModelData, UserRows
from lmfast._data.model_frame import Request
from lmfast._data.recipe import Recipe
from lmfast._linear import LinearFit, as_linear_fit
from lmfast._prologue import Bounds, Factors, specify
from lmfast._results.migration import recipe_from_format_2
from lmfast._results.storage import FORMAT, require_known_format
from lmfast._streaming.chunks import require_in_memory

# Rounding grows with the merges that a summary goes through, so they are made in two stages.
_MERGES_IN_A_STAGE = 1024

# Added to a level's count, so that it occurs without outvoting a row in the checks on text.
_TRACE_OF_A_ROW = 1e-9


class _Columns(NamedTuple):
    """What the first rows fixed, and which levels have occurred since."""

    recipe: Recipe
    width: int
    targets: tuple[int, ...]  # the shape of a row of y
    seen: dict[int, Mask]  # for each variable that is a factor

    def as_plain_arrays(
        self, X: Data, y: Data, weights: Data, n_threads: int
    ) -> tuple[Array, Array, Array | None] | None:
        """If they are more of the same arrays or lists, with nothing to match, code or drop."""
        recipe = self.recipe
        if recipe.names is not None or recipe.targets is not None:
            return None
        X, y = _plain_array(X, "X"), _plain_array(y, "y")
        if X is None or y is None or not X.size:
            return None
        if (width(X), y.shape) != (self.width, (len(X), *self.targets)):
            return None
        if weights is not None:
            weights = _plain_array(weights, "sample_weight")
            if weights is None or weights.shape != y.shape[:1]:
                return None
        given = [X, y] if weights is None else [X, y, weights]
        if recipe.drops_missing and native.with_nan(
            [v for v in given if v.dtype.kind == "f"], n_threads
        ):
            return None
        return X, y, weights

    def merged(self, later: _Columns) -> _Columns:
        # A lone column cannot be mistaken for another, so it may come with its name or without.
        either = None in (self.recipe.names, later.recipe.names)
        if either and self.width == later.width == 1 and not (self.seen or later.seen):
            later = later._replace(recipe=replace(later.recipe, names=self.recipe.names))
        for subject, new, old in [
            ("number of columns of X", later.width, self.width),
            ("shape of a row of y", later.targets, self.targets),
            ("names of X", later.recipe.names, self.recipe.names),
            ("levels of X", later.recipe.variables, self.recipe.variables),
            ("names of y", later.recipe.targets, self.recipe.targets),
        ]:
            if new != old:
                raise ValueError(
                    f"these rows differ from the earlier ones in the {subject}: {new}, not {old}"
                )
        return self._replace(seen={j: own | later.seen[j] for j, own in self.seen.items()})

    def in_order_of(self, model: _Columns) -> tuple[_Columns, list[int] | None]:
        """If only their order differs: these columns in the model's, and where each one was."""
        names, wanted = self.recipe.names or (), model.recipe.names or ()
        own, others = ({v.name: v for v in c.recipe.variables} for c in (self, model))
        if names == wanted or set(names) != set(wanted) or own != others:
            return self, None
        by_name = {self.recipe.variables[j].name: mask for j, mask in self.seen.items()}
        seen = {j: by_name[model.recipe.variables[j].name] for j in model.seen}
        recipe = replace(model.recipe, targets=self.recipe.targets)
        return self._replace(recipe=recipe, seen=seen), _places(wanted, names)

    def as_ols_codes_them(self, intercept: bool) -> tuple[Recipe, list[int] | None]:
        """The recipe without the levels that never occurred, and the columns that it keeps."""
        if all(own.all() for own in self.seen.values()):
            return self.recipe, None
        observed = [Observed()] * len(self.recipe.variables)
        for j, own in self.seen.items():
            levels = np.array(self.recipe.variables[j].levels, object)
            observed[j] = Observed(Tally("", levels, own, True, True), spans_intercept=True)
        outline = replace(self.recipe, names=self.recipe.sources, variables=(), terms=())
        recipe = learn(outline, observed, intercept)
        return recipe, _places(recipe.names or (), self.recipe.names or ())


def _plain_array(given: object, name: str) -> Array | None:
    array = as_array(given, name) if type(given) is list else given
    if type(array) is np.ndarray and array.dtype in READ_IN_PLACE and 0 < array.ndim < 3:
        return array
    return None


def _places(wanted: Names, names: Names) -> list[int]:
    place_of = {name: place for place, name in enumerate(names)}
    return [place_of[name] for name in wanted]


class OLSAccumulator:
    """Takes rows in chunks of any size, and can give their `ols` fit at any time.

    It holds a triangular factor of O(p²) numbers, and has the accuracy of QR. Until it has seen
    192 rows it holds those too, to tell how they were rounded. A refused call leaves it unchanged.
    The first chunk fixes the columns, and the levels of any factor. Threads may share it.

    Args:
        fit_intercept, missing, n_threads: As in `ols`.

    >>> OLSAccumulator().update([1, 2], [2, 3]).update([3], [5]).fit().params.round(4)
    array([0.3333, 1.5   ])
    """

    def __init__(
        self, fit_intercept: bool = True, *, missing: Missing = None, n_threads: int | None = None
    ) -> None:
        require_flag(fit_intercept, "fit_intercept")
        require_choice(missing, "missing", (None, "raise", "drop"))
        threads(n_threads)
        self._settings = bool(fit_intercept), missing, n_threads
        self._columns: _Columns | None = None
        self._triangles: tuple[Floats, ...] = ()  # the latest rows, and then any earlier ones
        self._merges = self._n_obs = self._n_dropped = 0
        self._weighted = False
        self._lock = threading.RLock()

    @property
    def fit_intercept(self) -> bool:
        """Whether the fit has an intercept."""
        return self._settings[0]

    @property
    def n_obs(self) -> int:
        """The number of rows of positive weight so far."""
        return self._n_obs

    def update(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows, given as to `ols`. Returns this accumulator."""
        if isinstance(X, str):
            raise TypeError("an accumulator takes X and y; a formula needs Chunks")
        intercept, missing, n_threads = self._settings
        earlier, count = self._columns, threads(n_threads)
        if earlier and (plain := earlier.as_plain_arrays(X, y, sample_weight, count)):
            triangle = native.triangle(*plain, intercept, count)
            rows, _, given = plain
            with self._lock:
                self._add(triangle)
                self._n_obs += len(rows) if given is None else int(np.count_nonzero(given))
                self._weighted |= given is not None
            return self
        require_in_memory(X)
        by_row = {} if sample_weight is None else {"sample_weight": sample_weight}
        request = Request(X, y, "numbers", intercept, missing, by_row, count)
        read = read_fit(request, order=earlier.recipe.sources if earlier else None)
        frame = read.frame
        if not frame.rows:
            with self._lock:
                self._n_dropped += frame.n_dropped
            return self
        recipe = frame.recipe
        if earlier is None or recipe.names != earlier.recipe.sources:
            recipe = _with_every_level(read)
        else:
            recipe = replace(earlier.recipe, targets=recipe.targets)
        response, weights = (
            np.asarray(numbers_of(frame.roles, "y")),
            numbers_of(frame.roles, "sample_weight"),
        )
        with UserRows(frame.keep):
            matrix, values = code(frame, recipe, request.n_threads)
            seen = {
                j: np.bincount(values[j], None if weights is None else weights > 0, len(v.levels))
                > 0
                for j, v in enumerate(recipe.variables)
                if v.levels is not None
            }
            columns = _Columns(recipe, width(matrix), response.shape[1:], seen)
            columns = earlier.merged(columns) if earlier else columns
            triangle = native.triangle(matrix, response, weights, intercept, request.n_threads)
        with self._lock:
            if self._columns is not earlier:  # Another thread has added rows meanwhile.
                if earlier is None:
                    return self.update(X, y, sample_weight)
                columns = columns.merged(self._columns or earlier)
            self._add(triangle)
            self._columns = columns
            self._n_obs += frame.rows if weights is None else int((weights > 0).sum())
            self._n_dropped += frame.n_dropped
            self._weighted |= weights is not None
        return self

    def merge(self, other: OLSAccumulator) -> Self:
        """Add the rows that another has seen. Returns this accumulator; the other is unchanged."""
        if not isinstance(other, OLSAccumulator):
            raise TypeError(f"merge takes an OLSAccumulator, not {type(other).__name__}")
        if other.fit_intercept != self.fit_intercept:
            raise ValueError("the accumulators differ in fit_intercept")
        other = copy(other)
        with self._lock:
            if (theirs := other._columns) is not None:
                columns, total = theirs, other._total()
                if self._columns:
                    theirs, order = theirs.in_order_of(self._columns)
                    columns = self._columns.merged(theirs)
                    if order is not None:
                        total = native.select_columns(total, order, threads(self._settings[2]))
                self._add(total)
                self._columns = columns
            self._n_obs += other._n_obs
            self._n_dropped += other._n_dropped
            self._weighted |= other._weighted
        return self

    def fit(
        self,
        *,
        l2: float = 0.0,
        l1: float = 0.0,
        penalty_factor: Factors = None,
        standardize: bool = False,
        bounds: Bounds = None,
        cov: Literal["auto", "classical"] | None = "auto",
    ) -> LinearFit:
        """The fit to all the rows so far. The arguments are as in `ols`; errors are classical."""
        now = copy(self)
        if now._columns is None or not now._n_obs:
            raise ValueError("the accumulator has no rows of positive weight yet")
        if cov not in ("auto", "classical", None):
            raise ValueError(
                f"cov must be 'auto', 'classical' or None, not {cov!r}; robust errors need a "
                "second pass, which Chunks allows"
            )
        recipe, kept = now._columns.as_ols_codes_them(self.fit_intercept)
        total, count = now._total(), threads(self._settings[2])
        if kept is not None:
            total = native.select_columns(total, kept, count)
        no_rows = np.empty((0, now._columns.width if kept is None else len(kept)))
        data = ModelData(no_rows, no_rows, recipe, self.fit_intercept, n_dropped=now._n_dropped)
        options = specify(data, l2, l1, penalty_factor, standardize, cov, bounds)
        fields = native.fit_triangle(total, not now._columns.targets, options, count)
        return as_linear_fit(fields, data, cov, weighted=now._weighted)

    def __repr__(self) -> str:
        return f"OLSAccumulator(fit_intercept={self.fit_intercept}, n_obs={self.n_obs})"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        with self._lock:
            vars(twin).update(vars(self), _lock=threading.RLock())
        return twin

    def __getstate__(self) -> Fields:
        state = vars(copy(self))
        del state["_lock"]
        own = state["_columns"]
        return state | {"format": FORMAT, "_columns": own and (own.recipe.as_tuples, *own[1:])}

    def __setstate__(self, state: Fields) -> None:
        state = dict(state)
        require_known_format(version := state.pop("format"))
        if version == 2:
            state = _from_format_2(state)
        elif (own := state["_columns"]) is not None:
            state["_columns"] = _Columns(Recipe.from_tuples(own[0]), *own[1:])
        vars(self).update(state, _lock=threading.RLock())

    def _add(self, triangle: Floats) -> None:
        if self._merges % _MERGES_IN_A_STAGE:
            self._triangles = (
                native.merge_triangles(self._triangles[0], triangle),
                *self._triangles[1:],
            )
        else:
            self._triangles = (triangle, self._total()) if self._triangles else (triangle,)
        self._merges += 1

    def _total(self) -> Floats:
        return (
            native.merge_triangles(*self._triangles) if self._triangles[1:] else self._triangles[0]
        )


def _with_every_level(read: FitFrame) -> Recipe:
    """A categorical's levels that this chunk lacks may come in a later one."""
    observed = list(read.observe())
    for j, column in enumerate(read.frame.columns):
        if isinstance(column, Factor):
            counts = np.bincount(column.codes, minlength=len(column.levels)) + _TRACE_OF_A_ROW
            tally = Tally(column.name, column.levels, counts, column.declared, column.ordered)
            observed[j] = observed[j]._replace(tally=tally)
    return learn(read.frame.recipe, observed, read.intercept)


def _from_format_2(state: Fields) -> Fields:
    """It did not record which levels had occurred, so all of them count."""
    layout, columns = state.pop("_layout"), None
    del state["_coding"]
    if layout:
        recipe = recipe_from_format_2(layout)
        seen = {j: np.ones(len(v.levels), bool) for j, v in enumerate(recipe.variables) if v.levels}
        columns = _Columns(recipe, layout["shapes"][0], layout["shapes"][1], seen)
    return state | {"_columns": columns}
