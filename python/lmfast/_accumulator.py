"""Least squares on rows that are seen only once."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from lmfast import _inputs
from lmfast._frames import Coding, Column, learn_coding
from lmfast._inputs import Floats, Rows, as_matrix, optional_vector, present
from lmfast._linear import LinearFit, as_linear_fit
from lmfast._model import Factors, specify
from lmfast._reading import Missing, NoRowsError, read_in_memory
from lmfast._results import FORMAT, Result
from lmfast._runtime import native, threads

# Rounding grows with the merges that a summary goes through, so they are made in two stages.
_MERGES_IN_A_STAGE = 1024


class OLSAccumulator:
    """Takes rows in chunks of any size, and can give their `ols` fit at any time.

    It holds a triangular factor of O(p²) numbers, and has the accuracy of QR. A refused call
    leaves it unchanged. The first chunk fixes the columns, and the levels of any factor.

    Args:
        fit_intercept, missing, n_threads: As in `ols`.

    >>> OLSAccumulator().update([1, 2], [2, 3]).update([3], [5]).fit().params.round(4)
    array([0.3333, 1.5   ])
    """

    def __init__(
        self, fit_intercept: bool = True, *, missing: Missing = None, n_threads: int | None = None
    ) -> None:
        _inputs.require_flag(fit_intercept, "fit_intercept")
        _inputs.require_choice(missing, "missing", (None, "raise", "drop"))
        threads(n_threads)
        self._settings = bool(fit_intercept), missing, n_threads
        self._layout: dict[str, Any] = {}
        self._coding: Coding | None = None
        self._triangles: tuple[Floats, ...] = ()  # the latest rows, and then any earlier ones
        self._merges = self._n_obs = self._n_dropped = 0
        self._weighted = False

    @property
    def fit_intercept(self) -> bool:
        """Whether the fit has an intercept."""
        return self._settings[0]

    @property
    def n_obs(self) -> int:
        """The number of rows of positive weight so far."""
        return self._n_obs

    def update(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows, given as to `ols`. Returns this accumulator."""
        if isinstance(X, str):
            raise TypeError("an accumulator takes X and y; a formula needs Chunks")
        intercept, missing, n_threads = self._settings
        by_row, coding = present(sample_weight=sample_weight), None

        def learn(columns: list[Column], intercept: bool) -> Coding:
            nonlocal coding
            return (coding := self._coding or _with_every_level(columns, intercept))

        try:
            matrix, y, _, layout = read_in_memory(X, y, missing, intercept, by_row, learn)
        except NoRowsError:
            self._n_dropped += len(y)  # type: ignore[arg-type]
            return self
        response, dropped = as_matrix(y, "y"), layout.pop("n_dropped", 0)
        if len(matrix) == len(response) == 0:
            return self
        weights = optional_vector(by_row.get("sample_weight"), "sample_weight")
        layout["_targets"] = _inputs.column_names(y)
        layout["shapes"] = _inputs.width(matrix), response.shape[1:]
        self._require_layout(layout)
        triangle = native.triangle(matrix, response, weights, intercept, threads(n_threads))
        self._add(triangle)
        self._layout, self._coding = self._layout or layout, coding
        self._n_obs += len(matrix) if weights is None else int((weights > 0).sum())
        self._n_dropped += dropped
        self._weighted |= weights is not None
        return self

    def merge(self, other: "OLSAccumulator") -> Self:
        """Add the rows that another has seen. Returns this accumulator; the other is unchanged."""
        if not isinstance(other, OLSAccumulator):
            raise TypeError(f"merge takes an OLSAccumulator, not {type(other).__name__}")
        if other.fit_intercept != self.fit_intercept:
            raise ValueError("the accumulators differ in fit_intercept")
        if other._layout:
            self._require_layout(other._layout)
            self._add(other._total())
        self._layout, self._coding = self._layout or other._layout, self._coding or other._coding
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
        cov: Literal["auto", "classical"] | None = "auto",
    ) -> LinearFit:
        """The fit to all the rows so far. The arguments are as in `ols`; errors are classical."""
        if not self._n_obs:
            raise ValueError("the accumulator has no rows of positive weight yet")
        if cov not in ("auto", "classical", None):
            raise ValueError(
                f"cov must be 'auto', 'classical' or None, not {cov!r}; robust errors need a "
                "second pass, which Chunks allows"
            )
        known: dict[str, Any] = self._layout | {
            "_weighted": self._weighted,
            "n_dropped": self._n_dropped,
        }
        columns, targets = known.pop("shapes")
        model = specify(
            known, (1, columns), self.fit_intercept, l2, l1, penalty_factor, standardize, cov
        )
        fields = native.fit_triangle(self._total(), not targets, model, threads(self._settings[2]))
        return as_linear_fit(fields, known)

    def __repr__(self) -> str:
        return f"OLSAccumulator(fit_intercept={self.fit_intercept}, n_obs={self.n_obs})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Result.require_known_format(state["format"])
        vars(self).update({name: value for name, value in state.items() if name != "format"})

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

    def _require_layout(self, layout: dict[str, Any]) -> None:
        if not self._layout:
            return
        (columns, targets), (had_columns, had_targets) = layout["shapes"], self._layout["shapes"]
        for subject, new, old in [
            ("number of columns of X", columns, had_columns),
            ("shape of a row of y", targets, had_targets),
            ("names of X", layout["_names"], self._layout["_names"]),
            ("levels of X", layout.get("_coding"), self._layout.get("_coding")),
            ("names of y", layout["_targets"], self._layout["_targets"]),
        ]:
            if new != old:
                raise ValueError(
                    f"these rows differ from the earlier ones in the {subject}: {new}, not {old}"
                )


def _with_every_level(columns: list[Column], intercept: bool) -> Coding:
    """A categorical's levels that this chunk lacks may come in a later one."""
    return learn_coding(
        [c._replace(values=np.arange(len(c.levels or ()))) for c in columns], intercept
    )
