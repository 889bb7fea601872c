"""Logistic and softmax fits in scikit-learn's terms, where a class may have no weight."""

import warnings
from contextlib import nullcontext
from typing import NamedTuple, Self, cast

import numpy as np
from scipy import sparse
from sklearn.utils import compute_class_weight

from lmfast._core.exceptions import ConvergenceWarning
from lmfast._core.types import Array, Data, Floats, Mask
from lmfast._data.columns import Factor
from lmfast._data.containers import is_sparse
from lmfast._data.labels import may_be_measurements, require_classes
from lmfast._logistic import LogisticFit, logistic
from lmfast._multinomial import MultinomialFit, multinomial
from lmfast._path import path
from lmfast.sklearn._inputs import encode_target, warn_of_measurements

type Fit = LogisticFit | MultinomialFit

# The intercept of a class without weight has no optimum. This far down, its probability is under
# the rounding of the others'.
_LOG_ODDS_OF_ABSENCE = -37.0

# A weight that is this share of the largest changes no digit of a penalised fit.
_TOKEN_WEIGHT = 1e-18


class Sample(NamedTuple):
    """Labelled rows. Where only one class has any weight there is nothing to fit, and no `Fit`."""

    X: Data
    labels: Array | Factor
    classes: Array
    codes: Array
    intercept: bool
    weights: Floats | None = None
    absent: Mask | None = None  # the classes that the native fit leaves out, if any
    constant: float | None = None  # the value of a last column that stands in for the intercept

    @classmethod
    def of(
        cls,
        X: Data,
        y: Array,
        weights: Floats | None,
        class_weight: Data,
        intercept: bool,
        constant: float | None,
    ) -> Self:
        """With a `constant`, the intercept is penalised as one more column of that value."""
        classes, codes = encode_target(y)
        require_classes(classes, len(y), binary=False, declared=True)
        warn_of_measurements(y, classes)
        labels: Array | Factor = y
        if y.dtype.kind not in "biuf" or may_be_measurements(len(classes), len(y)):
            labels = Factor("y", codes.astype(np.intp), classes, declared=True, ordered=True)
        if class_weight is not None:
            with np.errstate(divide="ignore"):
                shares = compute_class_weight(
                    class_weight, classes=classes, y=y, sample_weight=weights
                )
            by_row = np.nan_to_num(shares, posinf=0)[codes.astype(np.intp)]
            weights = by_row if weights is None else by_row * weights
        if constant:
            blocks: list[Data] = [X, np.full((len(y), 1), float(constant))]
            X = sparse.hstack(blocks, "csr") if is_sparse(X) else np.hstack(blocks)
            intercept = False
        return cls(X, labels, classes, codes, intercept, constant=constant)._weighted(weights)

    def of_rows(self, rows: Array) -> Self:
        """The other rows get a weight of 0, which spares a copy of X."""
        total = len(self.codes)
        counts = np.bincount(np.arange(total)[rows], minlength=total).astype(float)
        return self._weighted(counts if self.weights is None else counts * self.weights)

    def fit(
        self, alpha: float, ratio: float, start: Floats | None, tol: float, limit: int | None
    ) -> Fit | None:
        """Stopping at the `limit` of iterations gives no warning."""
        if self._has_one_class():
            return None
        with (
            nullcontext()
            if limit is None
            else warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        ):
            return (logistic if len(self.classes) == 2 else multinomial)(
                self.X,
                self.labels,
                fit_intercept=self.intercept,
                sample_weight=self.weights,
                l1=ratio * alpha,
                l2=(1 - ratio) * alpha,
                cov=None,
                on_separation="stop",
                start=start,
                tol=min(tol, 1e-8),
                max_iter=limit,
            )

    def path(self, alphas: Floats, ratio: float) -> list[Fit | None]:
        """The fit for each alpha."""
        positive = alphas > 0
        unpenalised = None if positive.all() else self.fit(0.0, 0, None, np.inf, None)
        if self._has_one_class() or not positive.any():
            return [unpenalised] * len(alphas)
        found = path(
            self.X,
            self.labels,
            model="logistic" if len(self.classes) == 2 else "multinomial",
            l1_ratio=ratio,
            penalties=alphas[positive],
            fit_intercept=self.intercept,
            sample_weight=self.weights,
        )
        fits = iter(cast(tuple[Fit, ...], found.fits))
        return [next(fits) if penalised else unpenalised for penalised in positive]

    def coefficients(self, fit: Fit | None) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_`, with a row for every class of three or more."""
        coef = np.zeros((1, self.X.shape[1])) if fit is None else np.array(fit.coef, ndmin=2)
        intercept = np.zeros(1) if fit is None else np.array(fit.intercept, ndmin=1)
        if self.constant:
            return coef[:, :-1], self.constant * coef[:, -1]
        if self.absent is None:
            return coef, intercept
        # An absent class stays below the mean score of the others, and so below the highest.
        present, own = ~self.absent, np.column_stack([coef, intercept])
        every = np.tile(own.mean(axis=0), (len(self.classes), 1))
        every[present] = own
        every[self.absent, -1] += _LOG_ODDS_OF_ABSENCE
        if len(self.classes) == 2:
            every = np.diff(every, axis=0)
        return every[:, :-1].copy(), every[:, -1].copy()

    def as_start(self, coef: Floats, intercept: Data) -> Floats | None:
        """The native parameters for `coef_` and `intercept_`, unless those have other shapes."""
        scores = len(self.classes) if len(self.classes) > 2 else 1
        if self.constant:
            coef = np.column_stack([coef, np.broadcast_to(intercept, len(coef)) / self.constant])
        if coef.shape != (scores, self.X.shape[1]):
            return None
        if self.intercept:
            coef = np.column_stack([np.broadcast_to(intercept, scores), coef])
        if scores == 1:
            return np.asarray(coef[0])
        present = coef if self.absent is None else coef[~self.absent]
        return np.asarray(present[1:] - present[0])

    def _has_one_class(self) -> bool:
        return self.absent is not None and np.count_nonzero(~self.absent) == 1

    def _weighted(self, weights: Floats | None) -> Self:
        if weights is None or weights.all():
            return self if weights is None else self._replace(weights=weights)
        codes = self.codes.astype(np.intp)
        absent = np.bincount(codes, weights, len(self.classes)) == 0
        if absent.all():
            raise ValueError("no row that is to be fitted has any weight")
        if not self.intercept:  # Then even an absent class has an optimum, so it stays in the fit.
            token = _TOKEN_WEIGHT * weights.max()
            return self._replace(weights=np.where(absent[codes], token, weights))
        return self._replace(weights=weights, absent=absent if absent.any() else None)
