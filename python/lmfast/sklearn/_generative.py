"""Discriminant analysis and naive Bayes."""

import warnings
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn import discriminant_analysis, naive_bayes, preprocessing

from lmfast._core.runtime import native, threads
from lmfast._core.types import Array, Data, Floats
from lmfast._data.containers import is_sparse
from lmfast._data.model_data import ModelData
from lmfast._generative import GenerativeFit, fit_classes
from lmfast.sklearn._axes import (
    principal_axes,
    separating_axes,
    shrunk_axes,
    whitenings,
    widest_column,
)
from lmfast.sklearn._inputs import is_float32
from lmfast.sklearn._moments import NO_ROWS, Generative, as_priors


class _Discriminant(Generative):
    """These list only the classes that `partial_fit` has seen, and need two to predict."""

    _needed = "means_"

    def _is_native(self: Any) -> bool:
        return self.shrinkage != "auto" and self.covariance_estimator is None

    def _suffices(self, classes: int, codes: Array) -> bool:
        return 1 < classes < len(codes)

    def _hand_over(self, method: str, *arguments: Data, **options: Data) -> Self:
        if method == "partial_fit":
            raise ValueError(f"{self!r} needs all the rows at once, so it has no partial_fit")
        return super()._hand_over(method, *arguments, **options)

    def _fit_one_class(self, summary: Floats, totals: Floats, settings: tuple[float, ...]) -> None:
        return None

    def _report(self: Any, fit: GenerativeFit | None, priors: Floats) -> None:
        seen = self._totals > 0
        self.classes_ = self._labels[seen]
        if fit:
            self.priors_, self.means_ = priors[seen], fit.means.copy()
            self._describe(fit)


class LinearDiscriminantAnalysis(_Discriminant, discriminant_analysis.LinearDiscriminantAnalysis):
    """`sklearn.discriminant_analysis.LinearDiscriminantAnalysis`, by `lmfast.lda`."""

    _honoured = frozenset(
        {"shrinkage", "priors", "n_components", "store_covariance", "covariance_estimator"}
    )
    _model = "lda"
    _predicts_sparse = False
    _saw_float32 = False

    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second of two classes, or the score of each of more."""
        if getattr(self, "result_", None) is None:
            return self._apply("decision_function", X)
        return self._linear(X, "score")

    def transform(self, X: Any) -> Any:
        """The rows along the axes that separate the classes; float32 if they and the fit's are."""
        found = self._inherited("transform", self._without_dates(X))
        return np.asarray(found, np.float32) if self._saw_float32 and is_float32(X) else found

    def _rows(self, X: Any, *, reset: bool = False, by_index: bool = False) -> Any:
        if reset:
            self._saw_float32 = is_float32(X)
        return super()._rows(X, reset=reset, by_index=by_index)

    def _is_native(self) -> bool:
        # With "svd", a large tol cuts directions. The other solvers pool covariances by the priors.
        plain = self.tol <= 1e-4 if self.solver == "svd" else self.priors is None
        return plain and super()._is_native()

    def _settings(self, classes: int) -> tuple[float, ...]:
        if (self.n_components or 0) > (most := min(classes - 1, self.n_features_in_)):
            raise ValueError(
                f"n_components cannot be larger than {most}, the columns or classes − 1"
            )
        return (float(self.shrinkage or 0), True)

    def _check_sum(self, total: float) -> None:
        if abs(total - 1) > 1e-5:
            warnings.warn(f"priors sum to {total:g}, so they are scaled to sum to 1", stacklevel=6)

    def _describe(self, fit: GenerativeFit) -> None:
        self.xbar_ = self.priors_ @ self.means_
        if self.store_covariance or self.solver != "svd":
            self.covariance_ = fit.covariances[0]

        # About the overall mean, class k has the slopes Σ⁻¹·(meanₖ − mean).
        linear, gaps = fit.to_logistic(), self.means_ - self.xbar_
        slopes = np.vstack([np.zeros(fit.n_columns), np.atleast_2d(linear.params)[:, 1:]])
        slopes -= self.priors_ @ slopes
        with np.errstate(divide="ignore"):
            logs = np.log(self.priors_)
        if len(fit.classes) == 2:
            self.coef_ = np.array([linear.coef])
            self.intercept_ = np.array([linear.intercept]) if self.result_ else np.diff(logs)
        else:
            self.coef_ = slopes
            self.intercept_ = logs - np.sum(slopes * (gaps / 2 + self.xbar_), axis=1)
            if self.solver != "svd":
                self._measure_from_zero(fit)
        self._find_axes(fit, gaps, slopes)

    def _measure_from_zero(self, fit: GenerativeFit) -> None:
        """These solvers do not centre the scores, which adds the same to that of every class."""
        varies = self.covariance_.diagonal() > 0
        if fit._rank > varies.sum():
            common = np.zeros(fit.n_columns)
            within = self.covariance_[np.ix_(varies, varies)]
            common[varies] = np.linalg.solve(within, self.xbar_[varies])
            self.coef_ = self.coef_ + common
            self.intercept_ = self.intercept_ - common @ self.xbar_ / 2

    def _find_axes(self, fit: GenerativeFit, gaps: Floats, slopes: Floats) -> None:
        most, roots = min(len(fit.classes) - 1, fit.n_columns), np.sqrt(self.priors_)[:, None]
        variances, axes = separating_axes(roots * gaps, roots * slopes, most)
        if self.solver == "eigen" and len(variances) and (self.shrinkage or len(variances) < most):
            with suppress(np.linalg.LinAlgError):  # A singular covariance keeps the axes above.
                variances, axes = shrunk_axes(roots * gaps, self.covariance_, self.shrinkage or 0)
        self.scalings_ = axes if len(variances) else widest_column(fit.variances[0])
        self._max_components = min(self.n_components or most, most)
        self._n_features_out = min(self._max_components, self.scalings_.shape[1])
        shares = np.concatenate([variances / variances.sum(), np.zeros(most)])
        self.explained_variance_ratio_ = shares[: self._max_components]


class QuadraticDiscriminantAnalysis(
    _Discriminant, discriminant_analysis.QuadraticDiscriminantAnalysis
):
    """`sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis`, by `lmfast.qda`."""

    _honoured = frozenset(
        {"shrinkage", "priors", "reg_param", "store_covariance", "covariance_estimator"}
    )
    _model = "qda"

    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second of two classes, or the joint log-density of each of more."""
        fit = getattr(self, "result_", None)
        if fit is None or len(fit.classes) == 2:
            return self._apply("decision_function", X)

        # The density of the most probable class turns all the log-probabilities into densities.
        rows = self._rows(X, by_index=True)
        logs = fit.predict_log_proba(rows)
        best = logs.argmax(axis=1)
        for k, (whitening, constant) in enumerate(zip(*whitenings(fit), strict=True)):
            own = best == k
            distances = np.square((rows[own] - fit.means[k]) @ whitening).sum(axis=1)
            logs[own] += (np.log(fit.priors[k]) + constant - distances / 2 - logs[own, k])[:, None]
        return logs

    def _suffices(self, classes: int, codes: Array) -> bool:
        """A class with too few rows would never be predicted. scikit-learn's code refuses it."""
        shrinkage, to_identity, _ = self._settings(classes)
        too_few = 0 if to_identity else 1 if shrinkage else self.n_features_in_
        fewest = int(np.bincount(codes.astype(np.intp, copy=False)).min())
        return fewest > too_few and super()._suffices(classes, codes)

    def _settings(self, classes: int) -> tuple[float, ...]:
        return float(self.shrinkage or 0), self.reg_param if self.solver == "svd" else 0.0, True

    def _describe(self, fit: GenerativeFit) -> None:
        values, vectors = np.linalg.eigh(fit.covariances)
        self.scalings_, self.rotations_ = list(values[:, ::-1]), list(vectors[..., ::-1])
        if self.store_covariance:
            self.covariance_ = list(fit.covariances)

    def _portable(self, fit: GenerativeFit) -> dict[str, Data]:
        scalings, rotations = zip(*map(principal_axes, *whitenings(fit), strict=True), strict=True)
        return {"scalings_": list(scalings), "rotations_": list(rotations)}


class _NaiveBayes(Generative):
    """As scikit-learn's do, these list the classes that have no weight, or none so far."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        return self._fit(X, y, sample_weight)

    def predict_joint_log_proba(self, X: Any) -> Any:
        """The log-density of each row and class together."""
        return self._inherited("predict_joint_log_proba", self._without_dates(X))

    def __setstate__(self: Any, state: dict[str, Data]) -> None:
        """A stored estimator that had seen only one class may lack its attributes."""
        self._inherited("__setstate__", state)
        if self._summary is not None and not state.keys() & {"theta_", "feature_count_"}:
            self._solve(NO_ROWS, self._labels, self._summary, self._totals)

    def _fit_one_class(
        self: Any, summary: Floats, totals: Floats, settings: tuple[float, ...]
    ) -> GenerativeFit:
        """The core needs two classes, so a row of negligible weight stands in for another."""
        place = int(totals.argmax())
        other = np.zeros((1, self.n_features_in_)), np.array([int(place == 0)])
        stand_in = self._summarize((*other, totals[[place]] * 1e-100), len(totals))[0]
        both = native.merge_class_summaries(summary, stand_in)
        data = ModelData(*NO_ROWS[:2], classes=np.arange(2))
        return fit_classes(self._model, data, None, both, settings, threads())

    def _report(self: Any, fit: GenerativeFit, priors: Floats) -> None:
        self.classes_, self.class_count_ = self._labels, self._totals.copy()
        self._describe(fit, priors)

    def _for_all_classes(self: Any, values: Floats, unseen: float) -> Floats:
        """`values` has a row for each class of the native fit."""
        if len(values) == len(self.classes_) and self.result_ is not None:
            return values
        seen = self._totals > 0
        every = np.full((len(seen), *values.shape[1:]), unseen)
        every[seen] = values if seen.sum() > 1 else values[0 if seen[0] else 1]
        return every

    def _from_result(self, method: str, features: Data) -> Data:
        found = super()._from_result(method, features)
        if method == "predict":
            return found
        return self._for_all_classes(found.T, 0.0 if method == "predict_proba" else -np.inf).T


class GaussianNB(_NaiveBayes, naive_bayes.GaussianNB):
    """`sklearn.naive_bayes.GaussianNB`, by `lmfast.gaussian_nb`."""

    _honoured = frozenset({"priors", "var_smoothing"})
    _model = "gaussian_nb"

    def _settings(self, classes: int) -> tuple[float, ...]:
        return False, self.var_smoothing

    def _check_sum(self, total: float) -> None:
        if not np.isclose(total, 1):
            raise ValueError(f"priors must sum to 1, but sum to {total:g}")

    def _describe(self, fit: GenerativeFit, priors: Floats) -> None:
        self.class_prior_ = priors
        self.theta_ = self._for_all_classes(fit.means.copy(), 0.0)
        self.var_ = self._for_all_classes(fit.variances, 1.0)
        shares = self.class_count_ / self.class_count_.sum()
        overall = shares @ (self.var_ + (self.theta_ - shares @ self.theta_) ** 2)
        self.epsilon_ = overall.max() * self.var_smoothing / (1 + self.var_smoothing)

    def _portable(self, fit: GenerativeFit) -> dict[str, Data]:
        """A variance of 0 becomes the core's floor, or 1 in a column that never varies."""
        roots = fit._whitening * fit._scale
        floors = self._for_all_classes(np.where(roots > 0, roots, 1) ** -2, 1.0)
        return {"var_": np.where(self.var_ > 0, self.var_, floors)}


class BernoulliNB(_NaiveBayes, naive_bayes.BernoulliNB):
    """`sklearn.naive_bayes.BernoulliNB`, by `lmfast.bernoulli_nb`."""

    _honoured = frozenset({"alpha", "force_alpha", "binarize", "fit_prior", "class_prior"})
    _model = "bernoulli_nb"

    def _is_native(self) -> bool:
        return not np.ndim(self.alpha)

    def _update_feature_log_prob(self, alpha: Data) -> None:
        """For scikit-learn's `fit`, whose own step takes an alpha for each column as a class's."""
        trials = self.class_count_[:, None] + 2 * alpha
        self.feature_log_prob_ = np.log((self.feature_count_ + alpha) / trials)

    def _settings(self, classes: int) -> tuple[float, ...]:
        if self._smoothing > self.alpha:
            message = f"alpha is raised to {self._smoothing}, unless force_alpha=True"
            warnings.warn(message, stacklevel=5)
        return self._smoothing, True

    @property
    def _smoothing(self) -> float:
        return float(self.alpha if self.force_alpha else max(self.alpha, 1e-10))

    def _given_priors(self, labels: Array, seen: Array) -> Floats | None:
        """Smoothing gives even an unseen class a model, so it keeps its prior."""
        if self.class_prior is None:
            return None if self.fit_prior else np.full(len(labels), 1 / len(labels))
        priors = as_priors(self.class_prior, labels)
        return np.asarray(priors / priors.sum())

    def _describe(self, fit: GenerativeFit, priors: Floats) -> None:
        chances, alpha = self._for_all_classes(fit.means, 0.5), self._smoothing
        counts = chances * (self.class_count_[:, None] + 2 * alpha) - alpha
        whole = np.isclose(counts, counts.round(), 1e-12, 1e-12 * alpha)
        self.feature_count_ = np.where(whole, counts.round(), counts)
        with np.errstate(divide="ignore"):
            self.class_log_prior_, self.feature_log_prob_ = np.log(priors), np.log(chances)

    def _portable(self, fit: GenerativeFit) -> dict[str, Data]:
        """scikit-learn's formula gives NaN for a chance of exactly 0 or 1."""
        margin = np.finfo(float).eps
        logs = np.nan_to_num(self.feature_log_prob_, neginf=np.log(margin))
        return {"feature_log_prob_": np.minimum(logs, -margin)}

    def _rows(self, X: Any, *, reset: bool = False, by_index: bool = False) -> Any:
        return super()._rows(X, reset=reset, by_index=by_index or self.binarize != 0)

    def _features(self, rows: Data) -> Data:
        if self.binarize is None:
            return rows if np.isin(rows.data if is_sparse(rows) else rows, (0, 1)).all() else None
        return preprocessing.binarize(rows, threshold=self.binarize) if self.binarize else rows
