"""Discriminant analysis and naive Bayes."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import discriminant_analysis, naive_bayes, preprocessing
from sklearn.exceptions import NotFittedError

from lmfast._core.runtime import native, threads
from lmfast._core.types import Floats
from lmfast._data.containers import is_sparse
from lmfast._data.labels import class_indices, encode_classes, require_classes
from lmfast._data.model_data import ModelData
from lmfast._data.table import numeric_matrix
from lmfast._generative import GenerativeFit, Model, fit_classes
from lmfast.sklearn._base import Native, as_labels, encode_target


class _Generative(Native):
    """A subclass gives `_settings` for its native fit, and sets its attributes in `_report`."""

    _model: ClassVar[Model]
    _summary: Floats | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        return self._fit(X, y, None)

    def partial_fit(
        self: Any, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Any:
        """Add rows to the moments of each class. The first call must name all the `classes`."""
        first = self._summary is None
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        labels = self._labels if classes is None else encode_target(np.asarray(classes))[0]
        if not (first or np.array_equal(labels, self._labels)):
            raise ValueError(
                f"`classes={classes}` is not the same as on the last call: {self._labels}"
            )
        X, y, weights = self._begin(X, y, sample_weight, reset=first)
        if weights is not None and not weights.any():
            return self
        rows = (
            numeric_matrix(self._features(X)),
            class_indices(as_labels(y), labels, threads()),
            weights,
        )
        summary, totals = self._summarize(rows, labels)
        if not first:
            summary, totals = (
                native.merge_class_summaries(self._summary, summary),
                totals + self._totals,
            )
        self._solve((np.empty(0), np.empty(0), None), labels, summary, totals)
        self._include_unseen_classes()
        return self

    def predict(self: Any, X: Any) -> Any:
        """The most probable class of each row."""
        if getattr(self, "result_", None) is None:
            best = self.predict_proba(X).argmax(axis=1)
            return self.classes_[best]
        return self._apply("predict", X).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class."""
        return self._apply("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """Its logarithm, exact even where it underflows."""
        return self._apply("predict_log_proba", X)

    def _apply(self: Any, method: str, X: Any) -> Any:
        rows = self._features(self._rows(X))
        if self.result_ is None:
            raise NotFittedError("partial_fit has so far seen only one class")
        return getattr(self.result_, method)(rows)

    def _features(self, rows: Any) -> Any:
        return rows

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        X, y, weights = self._begin(X, y, sample_weight)
        labels, codes = encode_target(y)
        X = numeric_matrix(self._features(X))
        summary, totals = self._summarize((X, codes, weights), labels)
        if np.count_nonzero(totals) < 2:
            raise ValueError("sample_weight leaves only one class with any weight")
        if not totals.all() or len(labels) > 20:
            weighted, codes = encode_classes(as_labels(codes), weights, threads())
            require_classes(weighted, len(codes), binary=False)
        self._solve((X, codes, weights), labels, summary, totals)
        return self

    def _summarize(self, rows: tuple[Any, Any, Any], labels: NDArray[Any]) -> tuple[Floats, Floats]:
        """The moments, and the total weight of each class."""
        summary = native.class_summary(*rows, len(labels), self._model, threads())
        return summary, np.bincount(
            rows[1].astype(np.intp, copy=False), rows[2], len(labels)
        ).astype(float)

    def _solve(
        self: Any, rows: tuple[Any, Any, Any], labels: NDArray[Any], summary: Floats, totals: Floats
    ) -> None:
        seen, fit = totals > 0, None
        priors, settings = self._settings(len(labels))
        if priors is not None and len(priors) == len(labels) and not seen.all():
            priors = np.asarray(priors)[seen] / np.asarray(priors)[seen].sum()
        if seen.sum() > 1:
            data = ModelData(*rows[:2], classes=labels[seen], weights=rows[2])
            fit = self._named(fit_classes(self._model, data, priors, summary, settings, threads()))
            self._report(fit, totals[seen])
        self.result_, self.classes_ = fit, labels[seen]
        self._labels, self._summary, self._totals = labels, summary, totals

    def _include_unseen_classes(self) -> None:
        """For estimators that list them."""

    def _shrinkage(self: Any) -> float:
        if self.shrinkage == "auto":
            self._refuse("shrinkage")
        if self.tol > 1e-4:  # It would cut directions that the data support.
            self._refuse("tol")
        return float(self.shrinkage or 0)


class LinearDiscriminantAnalysis(_Generative, discriminant_analysis.LinearDiscriminantAnalysis):
    """`sklearn.discriminant_analysis.LinearDiscriminantAnalysis`, by `lmfast.lda`."""

    _honoured = frozenset({"shrinkage", "priors", "n_components", "store_covariance"})

    _model = "lda"

    def _settings(self, classes: int) -> tuple[Any, tuple[Any, ...]]:
        if (self.n_components or 0) > (most := min(classes - 1, self.n_features_in_)):
            raise ValueError(
                f"n_components cannot be larger than {most}, the columns or classes − 1"
            )
        priors = None if self.priors is None else np.divide(self.priors, np.sum(self.priors))
        return priors, (self._shrinkage(),)

    def _report(self, fit: GenerativeFit, totals: Floats) -> None:
        most = min(len(fit.classes) - 1, fit.n_columns)
        self._max_components = self._n_features_out = min(self.n_components or most, most)
        self.priors_, self.means_ = fit.priors.copy(), fit.means.copy()
        self.xbar_ = self.priors_ @ self.means_
        if self.store_covariance or self.solver != "svd":
            self.covariance_ = fit.covariances[0]

        # About the overall mean, class k has the slopes Σ⁻¹·(meanₖ − mean).
        linear, gaps = fit.to_logistic(), self.means_ - self.xbar_
        slopes = np.vstack([np.zeros(fit.n_columns), np.atleast_2d(linear.params)[:, 1:]])
        slopes -= self.priors_ @ slopes
        if len(fit.classes) == 2:
            self.coef_, self.intercept_ = np.array([linear.coef]), np.array([linear.intercept])
        else:
            self.coef_ = slopes
            self.intercept_ = np.log(self.priors_) - np.sum(
                slopes * (gaps / 2 + self.xbar_), axis=1
            )
        self._find_directions(slopes, gaps, most)

    def _find_directions(self, slopes: Floats, gaps: Floats, most: int) -> None:
        """The axes along which the class means differ most, each of variance 1 within classes."""
        roots = np.sqrt(self.priors_)[:, None]
        values, vectors = np.linalg.eigh((roots * gaps) @ (roots * slopes).T)
        values, vectors = values[::-1][:most].clip(0), vectors[:, ::-1][:, :most]
        lengths = np.where(values > 1e-14 * values[0], np.sqrt(values), np.inf)
        self.scalings_ = (roots * slopes).T @ vectors / lengths
        self.explained_variance_ratio_ = (values / (values.sum() or 1))[: self._max_components]

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second of two classes, or the score of each of more."""
        return self._linear(X, "score")


class QuadraticDiscriminantAnalysis(
    _Generative, discriminant_analysis.QuadraticDiscriminantAnalysis
):
    """`sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis`, by `lmfast.qda`."""

    _honoured = frozenset({"shrinkage", "priors", "reg_param", "store_covariance"})

    _model = "qda"

    def _settings(self, classes: int) -> tuple[Any, tuple[Any, ...]]:
        return self.priors, (self._shrinkage(), self.reg_param)

    def _report(self, fit: GenerativeFit, totals: Floats) -> None:
        self.priors_, self.means_ = fit.priors.copy(), fit.means.copy()
        values, vectors = np.linalg.eigh(fit.covariances)
        self.scalings_, self.rotations_ = list(values[:, ::-1]), list(vectors[..., ::-1])
        if self.store_covariance:
            self.covariance_ = list(fit.covariances)

    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second of two classes, or the log-probability of each of more."""
        return self._apply("decision_function", X)


class _NaiveBayes(_Generative):
    """As scikit-learn's do, these list the classes that `partial_fit` has not yet seen."""

    _by_class: ClassVar[dict[str, float]]  # attributes, and their values for such a class

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        return self._fit(X, y, sample_weight)

    def _include_unseen_classes(self: Any) -> None:
        self.classes_, self.class_count_ = self._labels, self._totals.copy()
        for name, value in self._by_class.items() if self.result_ else ():
            setattr(self, name, self._for_all_classes(getattr(self, name), value))

    def _for_all_classes(self: Any, values: Floats, unseen: float) -> Floats:
        if len(values) == len(self.classes_):
            return values
        every = np.full((len(self.classes_), *values.shape[1:]), unseen)
        every[self._totals > 0] = values
        return every

    def _apply(self: Any, method: str, X: Any) -> Any:
        if method == "predict":
            return super()._apply(method, X)
        certain, impossible = (1.0, 0.0) if method == "predict_proba" else (0.0, -np.inf)
        if getattr(self, "result_", None) is None:
            return self._for_all_classes(
                np.full((1, self._rows(X).shape[0]), certain), impossible
            ).T
        return self._for_all_classes(super()._apply(method, X).T, impossible).T


class GaussianNB(_NaiveBayes, naive_bayes.GaussianNB):
    """`sklearn.naive_bayes.GaussianNB`, by `lmfast.gaussian_nb`."""

    _honoured = frozenset({"priors", "var_smoothing"})
    _model = "gaussian_nb"
    _by_class: ClassVar = {"theta_": 0.0, "var_": 1.0, "class_prior_": 0.0}

    def _settings(self, classes: int) -> tuple[Any, tuple[Any, ...]]:
        return self.priors, (False, self.var_smoothing)

    def _report(self, fit: GenerativeFit, totals: Floats) -> None:
        self.theta_, self.var_ = fit.means.copy(), fit.variances
        self.class_count_, self.class_prior_ = totals, fit.priors.copy()
        shares = totals / totals.sum()
        overall = shares @ (self.var_ + (self.theta_ - shares @ self.theta_) ** 2)
        self.epsilon_ = overall.max() * self.var_smoothing / (1 + self.var_smoothing)


class BernoulliNB(_NaiveBayes, naive_bayes.BernoulliNB):
    """`sklearn.naive_bayes.BernoulliNB`, by `lmfast.bernoulli_nb`."""

    _honoured = frozenset({"alpha", "force_alpha", "binarize", "fit_prior", "class_prior"})
    _model = "bernoulli_nb"
    _by_class: ClassVar = {
        "feature_count_": 0.0,
        "class_log_prior_": -np.inf,
        "feature_log_prob_": -np.log(2),
    }

    @property
    def _smoothing(self) -> float:
        return float(self.alpha if self.force_alpha else max(self.alpha, 1e-10))

    def _settings(self, classes: int) -> tuple[Any, tuple[Any, ...]]:
        if np.ndim(self.alpha):
            self._refuse("alpha")
        priors = np.ones(classes) if self.class_prior is None else np.array(self.class_prior)
        given = self.class_prior is not None or not self.fit_prior
        return priors / priors.sum() if given else None, (self._smoothing, True)

    def _report(self, fit: GenerativeFit, totals: Floats) -> None:
        counts = fit.means * (totals[:, None] + 2 * self._smoothing) - self._smoothing
        whole = np.isclose(counts, counts.round(), 1e-12, 1e-12 * self._smoothing)
        self.class_count_, self.feature_count_ = totals, np.where(whole, counts.round(), counts)
        with np.errstate(divide="ignore"):
            self.class_log_prior_, self.feature_log_prob_ = np.log(fit.priors), np.log(fit.means)

    def _rows(self, X: Any, *, reset: bool = False, by_index: bool = False) -> Any:
        return super()._rows(X, reset=reset, by_index=by_index or self.binarize != 0)

    def _features(self, rows: Any) -> Any:
        if (
            self.binarize is None
            and not np.isin(rows.data if is_sparse(rows) else rows, (0, 1)).all()
        ):
            raise ValueError("with binarize=None, X must hold only 0 and 1")
        return preprocessing.binarize(rows, threshold=self.binarize) if self.binarize else rows
