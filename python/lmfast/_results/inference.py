"""Standard errors, tests and intervals. The core supplies variances and SciPy distributions."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import as_nonnegative
from lmfast._core.exceptions import InferenceError
from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Cov, Covariance, Data, Floats
from lmfast._data.arrays import as_numbers
from lmfast._data.containers import has_index
from lmfast._data.frames import nearest_hint
from lmfast._data.matching import by_label
from lmfast._results.base import RegressionFit
from lmfast._results.storage import expect, expect_shape
from lmfast._results.stored_covariance import check_covariance
from lmfast._results.summary import Columns, Summary, describe_errors, describe_gaps, listed

MOST_AUTOMATIC = 2_000  # parameters, for a covariance that was not asked for by name
_FEW_PARAMETERS = 16  # whose errors are quicker to find again than to keep

_PENALIZED = (
    "a penalty biases the estimates and hides how many are free, so p-values, degrees of freedom "
    "and information criteria would be wrong; refit without it"
)
# Why a fit by each of these methods has no tests.
_UNTESTABLE = {
    "penalized": _PENALIZED,
    "bounded": (
        "an estimate that can sit on a bound is not normally distributed, so errors, p-values and "
        "information criteria would be wrong; refit without bounds"
    ),
    "derived": "this model was converted or stored without what inference needs; fit it again",
}


class WaldTest(NamedTuple):
    """An F test on (df, df_denominator) degrees of freedom, or a χ² test if the second is None."""

    statistic: float | Floats
    pvalue: float | Floats
    df: int
    df_denominator: int | None


@dataclass(frozen=True, eq=False, repr=False)
class InferenceFit(RegressionFit):
    """A regression that can say how uncertain it is. What it cannot say raises `InferenceError`.

    Attributes:
        l1, l2: The penalties.
        loglik: The log-likelihood at the estimate, without any penalty.
    """

    _title: ClassVar[str]
    _group: ClassVar[str]  # what a row of two-dimensional params belongs to

    l1: float
    l2: float
    loglik: float | Floats
    _method: Literal["plain", "penalized", "bounded", "firth", "derived"]
    _cov: Cov
    _covariance: Covariance | None
    _: KW_ONLY
    _lags: int | None = None  # if they were given

    @property
    def cov_type(self) -> str | None:
        """The kind of errors: "classical", "HC0" to "HC3", "HAC", "cluster" or "posterior"."""
        if self._covariance is None:
            return None
        if self._method == "penalized":
            return "posterior"
        return "cluster" if self.n_clusters else "classical" if self._cov == "auto" else self._cov

    @property
    def n_clusters(self) -> int | None:
        """The number of clusters with a row of positive weight. Of two ways, it is the smaller."""
        return (self._covariance and self._covariance[0]) or None

    @property
    def lags(self) -> int | None:
        """How many rows apart errors may be correlated, if `cov` was "HAC"."""
        if self._cov != "HAC":
            return None
        return native.default_lags(self.n_obs) if self._lags is None else self._lags

    @property
    def covariance(self) -> Floats:
        """The covariance of the flattened `params`; with several targets, one for each."""
        matrices = native.covariance_matrices(self._factors(), threads())
        size = math.isqrt(matrices.shape[1])
        return matrices.reshape(*np.shape(self.loglik), size, size)

    @property
    def stderr(self) -> Floats:
        """The standard errors of `params`. One that the data cannot identify is NaN."""
        if (kept := self.__dict__.get("_stderr")) is not None:
            return np.array(kept)
        errors = native.standard_errors(self._factors(), threads()).reshape(self.params.shape)
        if errors.size > _FEW_PARAMETERS:
            self.__dict__["_stderr"] = errors.copy()
        return errors

    @cached_property
    def _dependencies(self) -> list[list[int]]:
        return native.dependencies(self._factors()) if self._aliased else []

    @property
    def tvalues(self) -> Floats:
        """`params` over `stderr`: t statistics if a variance was estimated, and else z."""
        self._require_unpenalized()
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no errors
            return self.params / self.stderr

    @property
    def pvalues(self) -> Floats:
        """Two-sided, for the hypothesis that each parameter is 0."""
        from scipy.special import ndtr, stdtr

        tail, df = -np.abs(self.tvalues), self._df_tests
        return np.asarray(2 * (ndtr(tail) if df is None else stdtr(df, tail)), float)

    def conf_int(self, level: float = 0.95) -> Floats:
        """The lower and upper bound of each of `params`, along a last axis."""
        return self._around(self.params, self.stderr, level)

    @property
    def df_resid(self) -> int:
        """The rows of positive weight, less the independent parameters."""
        self._require_unpenalized()
        return self.n_obs - self._n_estimated

    @property
    def aic(self) -> float | Floats:
        """Akaike's information criterion. For least squares, σ counts as a parameter."""
        return self._criterion(2)

    @property
    def bic(self) -> float | Floats:
        """The Bayesian information criterion, with n the rows of positive weight."""
        return self._criterion(math.log(self.n_obs))

    def wald_test(self, R: ArrayLike | Sequence[Hashable], value: ArrayLike = 0.0) -> WaldTest:
        """Test that R·params = value: by F if a variance was estimated, and else by χ².

        Args:
            R: A row for each hypothesis and a column for each of the flattened `params` (of one
                target). Or one or more of `terms`, to test their coefficients. A dict, Series or
                frame is matched to `terms` by its labels, and those that it lacks count as 0.
            value: One number, or one for each hypothesis. A dict or Series is matched to the
                terms that R names, or to the index of a frame.
        """
        from scipy.special import chdtrc, fdtrc

        self._require_unpenalized()
        factors, (contrasts, labels) = self._factors(), self._contrasts(R)
        count, size = contrasts.shape
        values = as_numbers(by_label(value, labels, "value") if labels else value, "value")
        if values.shape not in ((), (1,), (count,)) or not np.isfinite(values).all():
            raise ValueError(f"value must be one finite number, or {count} of them")
        gaps = self.params.reshape(-1, size) @ contrasts.T - values
        found = native.wald_statistics(factors, contrasts, gaps, threads())
        statistic = found.reshape(np.shape(self.loglik))[()]
        if (df := self._df_tests) is None:
            return WaldTest(plain(statistic), plain(chdtrc(count, statistic)), count, None)
        return WaldTest(
            plain(statistic / count), plain(fdtrc(count, df, statistic / count)), count, df
        )

    def summary(self, level: float = 0.95) -> Summary:
        """The table of coefficients, as text that notebooks show as HTML."""
        require_level(level)
        groups = self._groups() if self.params.ndim == 2 else None
        columns: Columns = {}
        if groups is not None:
            columns[self._group] = [group for group in groups for _ in self.terms]
        columns["term"] = list(self.terms) * len(groups or [0])
        columns["estimate"] = self.params.flatten()
        notes = self._notes()
        try:
            columns["stderr"] = self.stderr.ravel()
            if self._method != "penalized":
                columns["z" if self._df_tests is None else "t"] = self.tvalues.ravel()
                columns["pvalue"] = self.pvalues.ravel()
            columns["lower"], columns["upper"] = self.conf_int(level).reshape(-1, 2).T
            no_f_test = math.isnan(np.sum(getattr(self, "f_statistic", 0)))
            ways = 1 if self._factors()[11] is None else 2
            notes = [
                describe_errors(self._errors_in_words(ways), self._df_tests, level),
                *notes,
                *describe_gaps(
                    self.terms,
                    self.stderr,
                    self._dependencies,
                    ways if self.n_clusters else 0,
                    no_f_test=no_f_test,
                    absorbed=bool(self._effects),
                ),
            ]
        except InferenceError as error:
            notes.insert(0, f"No standard errors: {error}.")
            if self.aliased:
                notes.append(
                    f"Dependent columns: {listed([self.names[j] for j in self._aliased])}."
                )
        facts = {name: value for name, value in (("l1", self.l1), ("l2", self.l2)) if value > 0}
        for label, attribute in self._facts().items():
            if (value := getattr(self, attribute, None)) is not None:
                facts[label] = value
        if self.n_dropped:
            facts["dropped for missing values"] = self.n_dropped
        if self.n_removed:
            facts["removed as perfectly fitted"] = self.n_removed
        if self._effects:
            for effect, (levels, _) in zip(
                self._recipe.effects, self._level_effects.estimated(), strict=True
            ):
                facts[f"levels of {effect.name}"] = len(levels)
        title = f"{self._title}: {self.formula}" if self.formula else self._title
        return Summary.of(title, facts, columns, notes)

    def _errors_in_words(self, ways: int) -> str | None:
        if self.cov_type == "posterior":
            return None
        if self.n_clusters and ways == 2:
            return (
                f"Two-way cluster-robust errors ({self._cov}, {self.n_clusters:,} clusters or more)"
            )
        if self.n_clusters:
            return f"Cluster-robust errors ({self._cov}, {self.n_clusters:,} clusters)"
        if self.lags is not None:
            return f"Newey-West errors ({self.lags:,} lags)"
        return (
            "Classical errors" if self.cov_type == "classical" else f"Robust errors ({self._cov})"
        )

    def _row_factors(self) -> Covariance:
        """The covariance, for questions about single rows."""
        if self._effects:
            raise InferenceError(
                "absorbed effects have no errors, so a row has no interval or leverage; write the "
                "factors as terms instead"
            )
        return self._factors()

    @property
    def _n_estimated(self) -> int:
        return self.rank + (self._level_effects.rank if self._effects else 0)

    @property
    def _df_tests(self) -> int | None:
        """The degrees of freedom of t, or None for the normal distribution."""
        return None

    @property
    def _df_of_variance(self) -> int:
        """The degrees of freedom of t, for a model whose variance is estimated."""
        if self._method == "penalized":
            return self.n_obs - self.fit_intercept - (self._n_estimated - self.rank)
        return self.n_clusters - 1 if self.n_clusters else self.df_resid

    def _require_freedom(self) -> None:
        if self.df_resid <= 0:
            raise InferenceError(
                f"there are as many parameters as rows ({self.n_obs}), which leaves no "
                "residual degrees of freedom to estimate the error from"
            )

    def _groups(self) -> list[Hashable]:
        """The label of each row of two-dimensional params."""
        return []

    @abstractmethod
    def _facts(self) -> dict[str, str]:
        """The labels and attributes that head a summary."""

    def _check_shapes(self) -> None:
        super()._check_shapes()
        expect(self._method in ("plain", "firth", *_UNTESTABLE), "method")
        expect(self._lags is None or type(self._lags) is int, "lags")
        for name in ("l1", "l2"):
            expect_shape(name, getattr(self, name), ())
        if self._covariance is None:
            return
        check_covariance(self._covariance, self.params, self.n_columns, np.size(self.loglik))

    def _notes(self) -> list[str]:
        return []

    def _criterion(self, price: float) -> float | Floats:
        self._require_unpenalized()
        return price * self._n_estimated - 2 * self.loglik

    def _require_unpenalized(self) -> None:
        if self._method in _UNTESTABLE:
            raise InferenceError(_UNTESTABLE[self._method])

    def _factors(self) -> Covariance:
        if self._covariance is not None:
            return self._covariance
        if self._method in ("bounded", "derived"):
            reason = _UNTESTABLE[self._method]
        elif self._method == "penalized" and self._cov != "classical":
            hint = "" if self.l1 else ", or pass cov='classical' for the posterior covariance"
            reason = _PENALIZED + hint
        elif self._cov is None:
            reason = "this model was fitted with cov=None"
        elif self._cov == "auto" and (
            self.n_columns > self.n_obs or self.params.size > MOST_AUTOMATIC
        ):
            reason = (
                f"cov='auto' skips fits of over {MOST_AUTOMATIC:,} parameters, or of more columns "
                "than rows; pass cov='classical'"
            )
        else:
            reason = "the Hessian at the estimate is singular to rounding"
        raise InferenceError(reason)

    def _around(self, centres: Floats, errors: Floats, level: float) -> Floats:
        from scipy.special import ndtri, stdtrit

        require_level(level)
        tail, df = (1 - level) / 2, self._df_tests
        reach = errors * -float(ndtri(tail) if df is None else stdtrit(df, tail))
        return np.stack([centres - reach, centres + reach], axis=-1)

    def _contrasts(self, R: Data) -> tuple[Floats, list[Hashable]]:
        """A row for each hypothesis, and the labels of those rows if they have any."""
        size = self.params.size // np.size(self.loglik)
        names = [R] if isinstance(R, str) else R
        if self._are_terms(names, size):
            names = list(names)
            if unknown := [name for name in names if self.terms.count(name) != 1]:
                raise ValueError(
                    f"R names {unknown}, which must each be one of {listed(self.terms)}"
                    f"{nearest_hint(unknown[0], self.terms)}"
                )
            chosen = [self.terms.index(name) for name in names]
            picked = np.add.outer(np.arange(0, size, len(self.terms)), chosen).reshape(-1, 1)
            return np.asarray(picked == np.arange(size), float), names
        labels = R.index.tolist() if has_index(R) and R.ndim == 2 else []
        columns: Sequence[Hashable] = self.terms
        if size > len(self.terms):
            columns = [(group, term) for group in self._groups() for term in self.terms]
        contrasts = np.atleast_2d(as_numbers(by_label(R, columns, "R", 0), "R").astype(float))
        if contrasts.shape[1:] != (size,) or not contrasts.size or not np.isfinite(contrasts).all():
            raise ValueError(
                f"R must be finite, with a column for each of the {size} parameters (the intercept "
                f"first), but has shape {contrasts.shape}"
            )
        return contrasts, labels

    def _are_terms(self, items: Data, size: int) -> bool:
        if np.ndim(items) != 1 or not len(items):
            return False
        if any(isinstance(item, str) for item in items):
            return True
        if has_index(items):
            return False
        labels = not isinstance(items, np.ndarray) and len({*items} & {*self.terms}) == len(items)
        if labels and len(items) == size:
            raise ValueError(
                "R could be column names or one hypothesis; pass a matrix of hypotheses"
            )
        return labels


def require_level(level: float) -> None:
    if not 0 < as_nonnegative(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, but is {level}")


def plain(values: float | np.floating | Array) -> float | Floats:
    """A float for one target, and an array for several."""
    return np.asarray(values, float) if np.ndim(values) else float(values)
