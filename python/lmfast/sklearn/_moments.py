"""What the generative estimators share: a fit from the moments of each class."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Data, Floats
from lmfast._data.containers import has_index
from lmfast._data.labels import class_indices
from lmfast._data.model_data import ModelData
from lmfast._data.table import numeric_matrix
from lmfast._generative import GenerativeFit, Model, fit_classes
from lmfast.sklearn._base import Native
from lmfast.sklearn._inputs import as_labels, encode_target, warn_of_measurements
from lmfast.sklearn._routing import weights_as_metadata

# X, the index of each row's class, and any weights.
type Rows = tuple[Data, Array, Floats | None]

NO_ROWS: Rows = (np.empty(0), np.empty(0), None)


class Generative(Native):
    """A subclass gives `_settings` and `_fit_one_class`, and sets its attributes in `_report`.

    Where the core has no such model, as for a prior of 0, `result_` is None and scikit-learn's own
    methods predict from the attributes.
    """

    _model: ClassVar[Model]
    _needed: ClassVar[str] = "classes_"  # an attribute without which there is no model yet
    _summary: Floats | None = None
    result_: GenerativeFit | None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        return self._fit(X, y, None)

    def partial_fit(
        self: Any, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Any:
        """Add rows to the moments of each class. The first call must name all the `classes`."""
        first = not hasattr(self, "classes_")
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        matrix, targets, weights = self._begin(X, y, sample_weight, reset=first)
        features = self._features(matrix)
        if features is None or not self._is_native() or (self._summary is None and not first):
            return self._hand_over("partial_fit", X, y, classes, sample_weight)
        labels = self._labels if classes is None else encode_target(np.asarray(classes))[0]
        if not (first or np.array_equal(labels, self._labels)):
            raise ValueError(
                f"`classes={classes}` is not the same as on the last call: {self._labels}"
            )
        if weights is not None and not weights.any():
            return self
        codes = class_indices(as_labels(targets), labels, threads())
        summary, totals = self._summarize((numeric_matrix(features), codes, weights), len(labels))
        if not first:
            summary = native.merge_class_summaries(self._summary, summary)
            totals += self._totals
        self._solve(NO_ROWS, labels, summary, totals)
        return self

    def predict(self: Any, X: Any) -> Any:
        """The most probable class of each row."""
        return self._apply("predict", X).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class."""
        return self._apply("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """Its logarithm, exact even where it underflows."""
        return self._apply("predict_log_proba", X)

    def _apply(self: Any, method: str, X: Data) -> Data:
        if getattr(self, "result_", None) is not None:
            features = self._features(self._rows(X))
            if features is not None:
                return self._from_result(method, features)
        check_is_fitted(self, self._needed)
        return self._inherited(method, self._without_dates(X))

    def _from_result(self: Any, method: str, features: Data) -> Data:
        return getattr(self.result_, method)(features)

    def _is_native(self) -> bool:
        """Whether the core has a model for these parameters."""
        return True

    def _features(self, rows: Data) -> Data:
        """What the core is to read, or None if it has no model of such values."""
        return rows

    def _hand_over(self, method: str, *arguments: Data, **options: Data) -> Self:
        super()._hand_over(method, *arguments, **options)
        self._summary = None
        return self

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> Self:
        matrix, targets, weights = self._begin(X, y, sample_weight)
        features, (labels, codes) = self._features(matrix), encode_target(targets)
        if features is None or not (self._is_native() and self._suffices(len(labels), codes)):
            return self._hand_over("fit", self._without_dates(X), y, **weights_as_metadata(weights))
        warn_of_measurements(targets, labels)
        features = numeric_matrix(features)
        summary, totals = self._summarize((features, codes, weights), len(labels), all_rows=True)
        if not totals.all():  # The core counts only the classes that have weight.
            codes = np.maximum(np.cumsum(totals > 0) - 1, 0)[codes.astype(np.intp)]
        self._solve((features, codes, weights), labels, summary, totals)
        return self

    def _suffices(self, classes: int, codes: Array) -> bool:
        """Whether the core has a model of so many classes, in rows that have these."""
        return True

    def _summarize(self, rows: Rows, classes: int, all_rows: bool = False) -> tuple[Floats, Floats]:
        """The moments, with room for at least two classes, and the total weight of each class."""
        summary = native.class_summary(*rows, max(classes, 2), self._model, all_rows, threads())
        totals = np.bincount(rows[1].astype(np.intp, copy=False), rows[2], classes)
        return summary, totals.astype(float)

    def _solve(self: Any, rows: Rows, labels: Array, summary: Floats, totals: Floats) -> None:
        seen, settings = totals > 0, self._settings(len(labels))
        given = self._given_priors(labels, seen)
        priors = totals / totals.sum() if given is None else given
        several = np.count_nonzero(seen) > 1
        whole = several and (given is None or np.array_equal(given > 0, seen))
        if several:
            data = ModelData(*rows[:2], classes=labels[seen], weights=rows[2])
            own = given[seen] if whole and given is not None else None
            fit = self._named(fit_classes(self._model, data, own, summary, settings, threads()))
        else:
            fit = self._fit_one_class(summary, totals, settings)
        self._labels, self._summary, self._totals = labels, summary, totals
        self.result_ = fit if whole else None
        self._report(fit, priors)
        if fit and not whole:
            vars(self).update(self._portable(fit))

    def _given_priors(self: Any, labels: Array, seen: Array) -> Floats | None:
        """They sum to 1 over the classes that have been seen."""
        if self.priors is None:
            return None
        priors = as_priors(self.priors, labels)
        self._check_sum(priors.sum())
        return priors * seen / priors[seen].sum() if priors[seen].any() else None

    def _check_sum(self, total: float) -> None:
        """Each of scikit-learn's estimators has its own rule for the sum of the priors."""

    def _for_export(self) -> dict[str, Data]:
        check_is_fitted(self, self._needed)
        return {} if self.result_ is None else self._portable(self.result_)

    def _portable(self, fit: GenerativeFit) -> dict[str, Data]:
        """Attributes with which scikit-learn's formulas predict as this fit does."""
        return {}


def as_priors(given: Data, labels: Array) -> Floats:
    """A Series is matched by its index, if that holds the classes."""
    if has_index(given) and set(given.index) == set(labels.tolist()):
        given = given.loc[labels]
    priors = np.asarray(given, float)
    if priors.shape != labels.shape:
        raise ValueError(f"priors must have one number for each of the classes {labels.tolist()}")
    if not ((priors >= 0).all() and 0 < priors.sum() < np.inf):
        raise ValueError(f"priors must be non-negative, finite and not all 0, but are {priors}")
    return priors
