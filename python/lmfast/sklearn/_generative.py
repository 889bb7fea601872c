"""Discriminant analysis and naive Bayes."""

from typing import Any, Self

import numpy as np
from sklearn import discriminant_analysis, naive_bayes, preprocessing

from lmfast._generative import GenerativeFit, Model, fit_generative
from lmfast._inputs import Floats
from lmfast._sparse import is_sparse
from lmfast.sklearn._base import Native, encode_target


class _Generative(Native):
    def predict(self: Any, X: Any) -> Any:
        """The most probable class of each row."""
        return self._apply("predict", X).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class."""
        return self._apply("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """Its logarithm, exact even where it underflows."""
        return self._apply("predict_log_proba", X)

    def _apply(self: Any, method: str, X: Any) -> Any:
        rows = self._rows(X)
        if self.result_ is None:  # after partial_fit
            return getattr(super(), method)(X)
        return getattr(self.result_, method)(self._features(rows))

    def _features(self, rows: Any) -> Any:
        return rows

    def _fit(
        self, model: Model, data: tuple[Any, Any, Any], priors: Any, setting: Any
    ) -> tuple[GenerativeFit, Floats]:
        """The fit, and the total weight of each class."""
        X, y, weights = data
        classes, codes = encode_target(y)
        totals = np.bincount(codes.astype(np.intp), weights).astype(float)
        if priors is not None and len(priors) == len(classes):
            priors = np.asarray(priors)[totals > 0]
            priors = priors if totals.all() else priors / priors.sum()
        self.result_: Any = self._named(
            fit_generative(model, self._features(X), y, priors, setting, weights)
        )
        self.classes_ = self.result_.classes.astype(y.dtype)
        return self.result_, totals[totals > 0]

    def _shrinkage(self: Any) -> float:
        if self.shrinkage == "auto":
            self._refuse("shrinkage")
        if self.tol > 1e-4:  # It would cut directions that the data support.
            self._refuse("tol")
        return float(self.shrinkage or 0)


class LinearDiscriminantAnalysis(_Generative, discriminant_analysis.LinearDiscriminantAnalysis):
    """`sklearn.discriminant_analysis.LinearDiscriminantAnalysis`, by `lmfast.lda`."""

    _honoured = frozenset({"shrinkage", "priors", "n_components", "store_covariance"})

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        data = self._begin(X, y, None)
        priors = None if self.priors is None else np.divide(self.priors, np.sum(self.priors))
        fit, _ = self._fit("lda", data, priors, (self._shrinkage(),))
        most = min(len(fit.classes) - 1, fit.n_columns)
        if (self.n_components or 0) > most:
            raise ValueError(
                f"n_components cannot be larger than {most}, the columns or classes − 1"
            )
        self._max_components = self._n_features_out = self.n_components or most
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
        return self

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

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        data = self._begin(X, y, None)
        fit, _ = self._fit("qda", data, self.priors, (self._shrinkage(), self.reg_param))
        self.priors_, self.means_ = fit.priors.copy(), fit.means.copy()
        values, vectors = np.linalg.eigh(fit.covariances)
        self.scalings_, self.rotations_ = list(values[:, ::-1]), list(vectors[..., ::-1])
        if self.store_covariance:
            self.covariance_ = list(fit.covariances)
        return self

    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second of two classes, or the log-probability of each of more."""
        return self._apply("decision_function", X)


class _NaiveBayes(_Generative):
    def partial_fit(
        self: Any, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Any:
        """scikit-learn's own update, after which `result_` is None."""
        updated = super().partial_fit(X, y, classes, sample_weight)  # type: ignore[misc]
        self.result_ = None
        return updated


class GaussianNB(_NaiveBayes, naive_bayes.GaussianNB):
    """`sklearn.naive_bayes.GaussianNB`, by `lmfast.gaussian_nb`."""

    _honoured = frozenset({"priors", "var_smoothing"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        data = self._begin(X, y, sample_weight)
        fit, self.class_count_ = self._fit(
            "gaussian_nb", data, self.priors, (False, self.var_smoothing)
        )
        self.theta_, self.var_, self.class_prior_ = (
            fit.means.copy(),
            fit.variances,
            fit.priors.copy(),
        )
        shares = self.class_count_ / self.class_count_.sum()
        overall = shares @ (self.var_ + (self.theta_ - shares @ self.theta_) ** 2)
        self.epsilon_ = overall.max() * self.var_smoothing / (1 + self.var_smoothing)
        return self


class BernoulliNB(_NaiveBayes, naive_bayes.BernoulliNB):
    """`sklearn.naive_bayes.BernoulliNB`, by `lmfast.bernoulli_nb`."""

    _honoured = frozenset({"alpha", "force_alpha", "binarize", "fit_prior", "class_prior"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        data = self._begin(X, y, sample_weight)
        if np.ndim(self.alpha):
            self._refuse("alpha")
        alpha, priors = self.alpha if self.force_alpha else max(self.alpha, 1e-10), self.class_prior
        if priors is not None or not self.fit_prior:
            priors = np.ones(len(encode_target(data[1])[0])) if priors is None else np.array(priors)
            priors = priors / priors.sum()
        fit, self.class_count_ = self._fit("bernoulli_nb", data, priors, (alpha, True))
        counts = fit.means * (self.class_count_[:, None] + 2 * alpha) - alpha
        self.feature_count_ = counts.round() if sample_weight is None else counts.clip(0)
        with np.errstate(divide="ignore"):
            self.class_log_prior_, self.feature_log_prob_ = np.log(fit.priors), np.log(fit.means)
        return self

    def _rows(self, X: Any, *, reset: bool = False, by_index: bool = False) -> Any:
        return super()._rows(X, reset=reset, by_index=by_index or self.binarize != 0)

    def _features(self, rows: Any) -> Any:
        if (
            self.binarize is None
            and not np.isin(rows.data if is_sparse(rows) else rows, (0, 1)).all()
        ):
            raise ValueError("with binarize=None, X must hold only 0 and 1")
        return preprocessing.binarize(rows, threshold=self.binarize) if self.binarize else rows
