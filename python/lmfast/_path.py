"""Fits along a sequence of penalties, and their cross-validation."""

import numbers
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import as_count, as_nonnegative, require_choice, require_flag
from lmfast._core.exceptions import ConvergenceWarning
from lmfast._core.runtime import native, threads
from lmfast._core.types import Data, Fields, Floats, Missing
from lmfast._data.arrays import as_numbers, frozen
from lmfast._data.model_data import ModelData
from lmfast._data.splits import RandomFolds, as_splits, fold_count, holds_labels
from lmfast._families import FAMILIES, Family, FamilyName, Link
from lmfast._glm import GlmFit, describe_family
from lmfast._linear import LinearFit
from lmfast._logistic import LogisticFit, event_classes
from lmfast._multinomial import MultinomialFit
from lmfast._prologue import Bounds, Factors, Task, complete, prepare, specify
from lmfast._results.likelihood import raise_separation
from lmfast._results.storage import Result, expect, expect_shape
from lmfast._streaming.chunks import is_source

Regression = LinearFit | LogisticFit | MultinomialFit | GlmFit

_KINDS: dict[str, tuple[type[Regression], Task, str]] = {
    "ols": (LinearFit, Task("a number"), "gaussian"),
    "logistic": (LogisticFit, Task("two classes"), "binomial"),
    "multinomial": (MultinomialFit, Task("classes"), "softmax"),
}

MOST_PENALTIES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath(Result):
    """The result of `path`. Without `cv`, what depends on it is None.

    Attributes:
        penalties: The strengths s, for l1 = s·l1_ratio and l2 = s·(1 − l1_ratio).
        fits: The fit to all the rows for each.
        cv_loss: The mean held-out loss for each: the squared error for least squares, the negative
            log-likelihood for classes or an estimated θ, and otherwise half the deviance.
        cv_stderr: Its standard error over the splits; NaN for one split.
        split_losses: The loss of each split, (penalties, splits).
    """

    _shown: ClassVar = ("penalties", "l1_ratio", "best_penalty")

    penalties: Floats
    l1_ratio: float
    fits: tuple[Regression, ...]
    cv_loss: Floats | None
    cv_stderr: Floats | None
    split_losses: Floats | None

    @property
    def coefs(self) -> Floats:
        """(penalties, p), or (penalties, classes, p) for softmax."""
        return np.array([fit.coef for fit in self.fits])

    @property
    def intercepts(self) -> Floats:
        """(penalties,), or (penalties, classes) for softmax."""
        return np.array([fit.intercept for fit in self.fits])

    @property
    def best(self) -> Regression | None:
        """The fit of least `cv_loss`."""
        return None if self.cv_loss is None else self.fits[self._strongest_within(0)]

    @property
    def best_1se(self) -> Regression | None:
        """The most penalised fit whose `cv_loss` is within one standard error of the least."""
        return None if self.cv_loss is None else self.fits[self._strongest_within(1)]

    @property
    def best_penalty(self) -> float | None:
        """The entry of `penalties` that gave `best`."""
        return None if self.cv_loss is None else float(self.penalties[self._strongest_within(0)])

    @property
    def best_1se_penalty(self) -> float | None:
        """The entry of `penalties` that gave `best_1se`."""
        return None if self.cv_loss is None else float(self.penalties[self._strongest_within(1)])

    def _check_shapes(self) -> None:
        count = len(self.fits)
        expect(len({(type(fit), fit.params.shape) for fit in self.fits}) == 1, "fits")
        expect_shape("penalties", self.penalties, (count,))
        if self.cv_loss is not None:
            expect_shape("cv_loss", self.cv_loss, (count,))
            expect_shape("cv_stderr", self.cv_stderr, (count,))
            expect_shape(
                "split_losses",
                self.split_losses,
                (count, *np.shape(np.asarray(self.split_losses))[-1:]),
            )

    def _strongest_within(self, errors: float) -> int:
        loss, stderr = np.asarray(self.cv_loss), np.nan_to_num(np.asarray(self.cv_stderr))
        bound = (loss + errors * stderr)[loss.argmin()]
        return int(np.where(loss <= bound, self.penalties, 0).argmax())


def path(
    X: Data,
    y: Data = None,
    *,
    model: Literal["ols", "logistic", "multinomial"] | FamilyName = "ols",
    l1_ratio: float = 1.0,
    penalties: int | ArrayLike = 100,
    cv: Data = None,
    min_ratio: float | None = None,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    penalty_factor: Factors = None,
    standardize: bool = False,
    bounds: Bounds = None,
    scale_cv: bool = False,
    seed: int = 0,
    missing: Missing = None,
    progress: bool = False,
    n_threads: int | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    link: Link | None = None,
    power: float | None = None,
    theta: float | None = None,
) -> PenaltyPath:
    """Fit `model` for each strength s of penalty, with l1 = s·l1_ratio and l2 = s·(1 − l1_ratio).

    Args:
        X, y, fit_intercept, sample_weight, penalty_factor, standardize, bounds, missing, n_threads,
            offset, trials, exposure, link, power, theta: As in the fit. With `trials`, `cv_loss` is
            the mean for each trial.
        model: "ols", "logistic", "multinomial", or a family of `glm`.
        l1_ratio: 1 for the lasso, 0 for ridge, or an elastic net between.
        penalties: The strengths; or how many to space out, from the least that zeroes every
            coefficient (for ridge, nearly zeroes) downwards.
        cv: A number of folds, drawn at random and stratified for classifiers; a fold label for each
            row; (training, held-out) pairs of row positions; or a scikit-learn splitter.
        min_ratio: The last strength over the first.
        scale_cv: Scale each split's penalties by its share of the weight, as glmnet does.
        seed: Chooses the folds.
        progress: Show a progress bar, which needs tqdm.

    >>> path([[1, 0], [0, 1], [-1, 0], [0, -1]], [3, 1, -3, -1], penalties=[4, 1]).coefs
    array([[1. , 0. ],
           [2.5, 0.5]])
    """
    require_choice(model, "model", (*_KINDS, *FAMILIES))
    require_flag(progress, "progress")
    require_flag(scale_cv, "scale_cv")
    seed, family = as_count(seed, "seed", least=0), None
    if model in FAMILIES:
        family = Family.of(model, link, power, theta, None)
    elif any(argument is not None for argument in (exposure, link, power, theta)):
        raise ValueError(f"exposure, link, power and theta do not apply to model={model!r}")
    kind, task, core = (GlmFit, family.task, family.core) if family else _KINDS[model]
    folds = cv if holds_labels(cv) else None
    if folds is None and cv is not None and is_source(y if isinstance(X, str) else X):
        folds = RandomFolds(fold_count(cv), seed)
    by_row = {"sample_weight": sample_weight, "cv": folds}
    # A formula or a chunk may bring these too, but only for a model that takes them.
    for role, given, takers in (
        ("offset", offset, ("ols", "logistic")),
        ("trials", trials, ("logistic",)),
    ):
        if model in takers or given is not None:
            by_row[role] = given
    if family:
        by_row |= family.roles(offset, exposure, trials)
    data = prepare(task, X, y, fit_intercept, missing, n_threads, by_row)
    if (ratio := as_nonnegative(l1_ratio, "l1_ratio")) > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, but is {l1_ratio}")
    options = specify(data, 1 - ratio, ratio, penalty_factor, standardize, None, bounds)
    if family:
        data, options = family.applied_to(data, options)
    values, grid = _grid(penalties, min_ratio)

    with data:
        splits = None if cv is None and data.groups is None else as_splits(cv, data, seed)
        with _bar(progress, grid[1] * (1 + (0 if splits is None else len(splits[1])))) as tick:
            found, chosen, losses, shares, converged = native.path(
                core,
                data,
                kind is not MultinomialFit,
                options,
                (*grid, scale_cv, tick),
                splits or (None, None, None),
                threads(n_threads),
            )

    own = {} if family else _own_fields(kind, data)
    for fields in found:
        complete(fields, data, "auto").update(own)
        if family:
            describe_family(fields, family, data)
    if "separation" in found[0]:
        raise_separation(found[0])
    if not (converged and all(fields["converged"] for fields in found)):
        warnings.warn("some fits did not reach their optimum", ConvergenceWarning, stacklevel=2)

    # Under the inverse link, a held-out row may have no mean, which rules its penalty out.
    if not np.isfinite(losses).all() and link != "inverse":
        raise ValueError("the held-out losses overflow float64; rescale y")
    strengths = np.array(chosen)
    order = np.arange(len(chosen)) if values is None else np.searchsorted(-strengths, -values)
    for fields in found if kind is LinearFit else ():
        del fields["converged"]
    fits = [kind._of(fields) for fields in found]
    scored = (None, None, None) if splits is None else _mean_and_error(losses[:, order], shares)
    return PenaltyPath(frozen(strengths[order]), ratio, tuple(fits[k] for k in order), *scored)


def _own_fields(kind: type[Regression], data: ModelData) -> Fields:
    if kind is MultinomialFit:
        return {"classes": data.classes}
    own: Fields = {"_has_offset": data.offset is not None}
    if kind is LinearFit:
        return own | {"_weighted": data.weights is not None}
    return own | {"classes": event_classes(data)}


def _grid(
    penalties: Data, min_ratio: float | None
) -> tuple[Floats | None, tuple[list[float], int, float | None]]:
    if min_ratio is not None and not 0 < as_nonnegative(min_ratio, "min_ratio") < 1:
        raise ValueError(f"min_ratio must lie between 0 and 1, but is {min_ratio}")
    values, falling = None, []
    if isinstance(penalties, numbers.Integral):
        count = as_count(penalties, "penalties", least=1)
    else:
        values = as_numbers(penalties, "penalties").astype(float)
        if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values > 0)).all():
            raise ValueError("penalties must be a count, or a list of finite, positive strengths")
        if min_ratio is not None:
            raise ValueError("min_ratio applies only if penalties is a count")
        falling = np.unique(values)[::-1].tolist()
        count = len(falling)
    if count > MOST_PENALTIES:
        raise ValueError(f"a path is limited to {MOST_PENALTIES:,} penalties")
    return values, (falling, count, min_ratio)


@contextmanager
def _bar(wanted: bool, total: int) -> Iterator[Callable[[], object] | None]:
    """Gives what to call after each fit."""
    if not wanted:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="fit") as bar:
        yield bar.update


def _mean_and_error(losses: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Over the splits, each weighted by its held-out rows; and the losses themselves."""
    mean = np.average(losses, axis=0, weights=weights)
    shares = np.sqrt(weights / weights.sum() / (len(weights) - 1 or np.nan))
    gaps = (losses - np.where(np.isfinite(mean), mean, np.nan)) * shares[:, None]
    return (
        frozen(mean),
        frozen(np.hypot.reduce(gaps, axis=0, initial=0)),
        frozen(losses.T),
    )
