"""Fits along a sequence of penalties, and their cross-validation."""

import numbers
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from lmfast import _inputs
from lmfast._chunks import is_source
from lmfast._errors import ConvergenceWarning
from lmfast._frames import count_rows
from lmfast._inputs import (
    Floats,
    Rows,
    as_count,
    as_nonnegative,
    as_vector,
    optional_vector,
    present,
)
from lmfast._labels import encode_many
from lmfast._likelihood import raise_separation
from lmfast._linear import LinearFit
from lmfast._logistic import LogisticFit, encode_two
from lmfast._model import Factors, specify
from lmfast._multinomial import MultinomialFit
from lmfast._reading import Missing, read
from lmfast._results import Result, expect, expect_shape
from lmfast._runtime import native, threads
from lmfast._splits import as_splits, each_fold, fold_count

Regression = LinearFit | LogisticFit | MultinomialFit

_KINDS: dict[str, type[Regression]] = {
    "ols": LinearFit,
    "logistic": LogisticFit,
    "multinomial": MultinomialFit,
}
MOST_PENALTIES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath(Result):
    """The result of `path`. Without `cv`, what depends on it is None.

    Attributes:
        penalties: The strengths s, for l1 = s·l1_ratio and l2 = s·(1 − l1_ratio).
        fits: The fit to all the rows for each.
        cv_loss: The mean held-out squared error, or negative log-likelihood, for each.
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
    X: Rows,
    y: Any = None,
    *,
    model: Literal["ols", "logistic", "multinomial"] = "ols",
    l1_ratio: float = 1.0,
    penalties: int | ArrayLike = 100,
    cv: Any = None,
    min_ratio: float | None = None,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    penalty_factor: Factors = None,
    standardize: bool = False,
    scale_cv: bool = False,
    seed: int = 0,
    missing: Missing = None,
    progress: bool = False,
    n_threads: int | None = None,
) -> PenaltyPath:
    """Fit `model` for each strength s of penalty, with l1 = s·l1_ratio and l2 = s·(1 − l1_ratio).

    Args:
        X, y, fit_intercept, sample_weight, penalty_factor, standardize, missing, n_threads: As in
            the fit.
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
    _inputs.require_choice(model, "model", tuple(_KINDS))
    _inputs.require_flag(progress, "progress")
    _inputs.require_flag(scale_cv, "scale_cv")
    given, seed = y if isinstance(X, str) else X, as_count(seed, "seed", least=0)
    labelled = (isinstance(cv, str) and isinstance(X, str)) or getattr(cv, "ndim", 0) == 1
    if remote := is_source(given):
        cv, labelled = cv if labelled or cv is None else fold_count(cv), True
    by_row = present(sample_weight=sample_weight, cv=cv if labelled else None)
    task = ("ols" if model == "ols" else "classifier", ("cv",), n_threads, seed)
    matrix, y, fit_intercept, shared = read(X, y, missing, fit_intercept, by_row, task)
    cv, count = by_row.get("cv", cv), threads(n_threads)
    by_position = not (labelled or isinstance(cv, numbers.Integral | None))
    if by_position and len(matrix) != count_rows(given):
        raise ValueError(
            "rows were dropped, so cv must be a number of folds or an array of their labels"
        )
    weights = optional_vector(by_row.get("sample_weight"), "sample_weight")
    response, scores = _response(model, y, weights, count, shared)
    shape = (1, _inputs.width(matrix))
    specified = specify(shared, shape, fit_intercept, 0.0, 1.0, penalty_factor, standardize)
    if shared["_method"] == "plain":
        raise ValueError("penalty_factor is 0 for every column, so there is no path")
    values, grid = _grid(l1_ratio, penalties, min_ratio)

    splits: Any = (None, None, None)
    if cv is not None and remote:
        splits = each_fold(cv, len(cv.labels))
    elif cv is not None:
        _inputs.require_rows(response, "y", len(matrix))
        live = _inputs.row_weights(weights, len(matrix)) > 0
        classes = response if scores else None
        splits = as_splits(cv, live, classes, y, seed)
    with _bar(progress, grid[2] * (1 + (0 if cv is None else len(splits[1])))) as bar:
        tick = bar.update if progress else None
        found, chosen, losses, shares, converged = native.path(
            matrix, response, scores, weights, specified, (*grid, scale_cv, tick), splits, count
        )
    if "blame" in found[0]:
        raise_separation(found[0] | shared)
    if not (converged and all(fields["converged"] for fields in found)):
        warnings.warn("some fits did not reach their optimum", ConvergenceWarning, stacklevel=2)

    if not np.isfinite(losses).all():
        raise ValueError("the held-out losses overflow float64; rescale y")
    strengths = np.array(chosen)
    order = np.arange(len(chosen)) if values is None else np.searchsorted(-strengths, -values)
    fits = [
        _KINDS[model]._of(_fields(fields, shared, strength, grid[0]))
        for fields, strength in zip(found, chosen, strict=True)
    ]
    scored = (None, None, None) if cv is None else _mean_and_error(losses[:, order], shares)
    return PenaltyPath(
        _inputs.frozen(strengths[order]), grid[0], tuple(fits[k] for k in order), *scored
    )


def _response(
    model: str, y: Any, weights: Any, n_threads: int, fields: dict[str, Any]
) -> tuple[Any, int]:
    """The response as the core takes it, and its number of scores. `fields` gain its labels."""
    if model == "ols":
        fields["_weighted"] = weights is not None
        return as_vector(y, "y"), 0
    if model == "logistic":
        fields["classes"], codes = encode_two(y, weights, n_threads)
        fields["_has_offset"] = False
        return codes, 1
    fields["classes"], codes = encode_many(y, weights, n_threads)
    return codes, len(fields["classes"])


def _grid(
    l1_ratio: float, penalties: Any, min_ratio: float | None
) -> tuple[Floats | None, tuple[float, list[float], int, float | None]]:
    if (ratio := as_nonnegative(l1_ratio, "l1_ratio")) > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, but is {l1_ratio}")
    if min_ratio is not None and not 0 < as_nonnegative(min_ratio, "min_ratio") < 1:
        raise ValueError(f"min_ratio must lie between 0 and 1, but is {min_ratio}")
    values, falling = None, []
    if isinstance(penalties, numbers.Integral):
        count = as_count(penalties, "penalties", least=1)
    else:
        values = _inputs.as_numbers(penalties, "penalties").astype(float)
        if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values > 0)).all():
            raise ValueError("penalties must be a count, or a list of finite, positive strengths")
        if min_ratio is not None:
            raise ValueError("min_ratio applies only if penalties is a count")
        falling = np.unique(values)[::-1].tolist()
        count = len(falling)
    if count > MOST_PENALTIES:
        raise ValueError(f"a path is limited to {MOST_PENALTIES:,} penalties")
    return values, (ratio, falling, count, min_ratio)


def _bar(wanted: bool, total: int) -> Any:
    if not wanted:
        return nullcontext()
    from tqdm.auto import tqdm

    return tqdm(total=total, unit="fit")


def _fields(
    own: dict[str, Any], shared: dict[str, Any], strength: float, l1_ratio: float
) -> dict[str, Any]:
    if "classes" not in shared:
        del own["converged"]
    return (
        own | shared | {"l1": strength * l1_ratio, "l2": strength * (1 - l1_ratio), "_cov": "auto"}
    )


def _mean_and_error(losses: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Over the splits, each weighted by its held-out rows; and the losses themselves."""
    mean = np.average(losses, axis=0, weights=weights)
    gaps = (losses - mean) * np.sqrt(weights / weights.sum() / (len(weights) - 1 or np.nan))[
        :, None
    ]
    return (
        _inputs.frozen(mean),
        _inputs.frozen(np.hypot.reduce(gaps, axis=0, initial=0)),
        _inputs.frozen(losses.T),
    )
