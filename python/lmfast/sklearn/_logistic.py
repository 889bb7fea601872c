"""Logistic and softmax regression."""

import numbers
import warnings
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from lmfast._core.types import Array, Data, Floats
from lmfast._data.containers import is_sparse
from lmfast.sklearn._base import Native
from lmfast.sklearn._callbacks import has_callbacks, reported_fit
from lmfast.sklearn._likelihood import Fit, Sample
from lmfast.sklearn._routing import Metadata, knowing_classes, of_rows, route

_DEFAULT_ITERATIONS = 100


class _Logistic(Native):
    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second of two classes, or the score of each of more."""
        return self._linear(X, "score")

    def predict(self: Any, X: Any) -> Any:
        """The most probable class of each row."""
        indices = self._linear(X, "label").astype(np.intp)
        return self.classes_.take(indices)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class."""
        return self._linear(X, "probability")

    def predict_log_proba(self, X: Any) -> Floats:
        """Its logarithm, exact even where it underflows."""
        return self._linear(X, "log_probability")

    def _for_export(self) -> dict[str, Data]:
        """A stored softmax fit may have a row for each of two classes, where one is expected."""
        if len(self.classes_) == len(self.intercept_) == 2:
            return {
                "coef_": self.coef_[1:] - self.coef_[:1],
                "intercept_": np.diff(self.intercept_),
            }
        return {}

    def _sample(self: Any, X: Data, y: Array, weights: Floats | None) -> Sample:
        liblinear = self.solver == "liblinear"
        constant = self.intercept_scaling if liblinear and self.fit_intercept else None
        sample = Sample.of(X, y, weights, self.class_weight, self.fit_intercept, constant)
        if liblinear and len(sample.classes) > 2:
            raise ValueError(
                f"solver='liblinear' is for two classes, but y has {len(sample.classes)}; leave "
                "solver out for a softmax fit, or use OneVsRestClassifier for a fit to each class"
            )
        self.classes_ = sample.classes
        return sample

    def _fit_at(
        self: Any, sample: Sample, C: float, ratio: float, start: Floats | None = None
    ) -> Fit | None:
        # The default limit is for other solvers' iterations, so only a lower one stops a fit early.
        limit = self.max_iter if self.max_iter < _DEFAULT_ITERATIONS else None
        fit = sample.fit(C, ratio, start, self.tol, limit)
        # Any other failure has given lmfast's own warning.
        if fit and not fit.converged and (limit is not None or np.isinf(C)):
            cause = "the classes may be separated"
            cause = cause if limit is None else f"max_iter={limit} stopped it"
            warnings.warn(f"the fit reached no optimum: {cause}", ConvergenceWarning, stacklevel=3)
        return fit

    def _adopt(self, sample: Sample, fit: Fit | None) -> None:
        self.result_ = None if sample.constant else fit and self._named(fit)
        self.coef_, self.intercept_ = sample.coefficients(fit)

    def _legacy_ratio(self: Any, ratio: Any) -> Any:
        """The l1_ratio that the deprecated `penalty` asks for."""
        penalty = getattr(self, "penalty", "")
        if penalty == "elasticnet" and ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio")
        given = 0.0 if ratio is None else ratio
        used = {"l1": 1.0, "l2": 0.0}.get(penalty, given)
        if used is not given and np.any(given) and np.any(np.not_equal(given, used)):
            warnings.warn(f"penalty={penalty!r} overrides l1_ratio={ratio}", stacklevel=4)
        return used


class LogisticRegression(_Logistic, linear_model.LogisticRegression):
    """`sklearn.linear_model.LogisticRegression`, by `lmfast.logistic` or `lmfast.multinomial`."""

    _honoured = frozenset(
        {"penalty", "C", "l1_ratio", "fit_intercept", "intercept_scaling", "class_weight"}
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        watched = has_callbacks(self)
        X, y, weights = self._begin(
            X, y, sample_weight, by_index=watched or self.solver == "liblinear"
        )
        sample, (C, ratio) = self._sample(X, y, weights), self._penalty()
        start = self._start(sample) if self.warm_start else None
        if not watched:
            self._adopt(sample, self._fit_at(sample, C, ratio, start))
            return self

        def after(count: int) -> Fit | None:
            return sample.fit(C, ratio, start, self.tol, count)

        def attributes(count: int) -> dict[str, Floats]:
            coef, intercept = sample.coefficients(after(count))
            return {"coef_": coef, "intercept_": intercept}

        with reported_fit(self, X, y, weights) as report:
            fit = self._fit_at(sample, C, ratio, start)
            if fit and (wanted := report(fit.n_iter, attributes)) < fit.n_iter:
                fit = after(wanted)
            self._adopt(sample, fit)
        return self

    def _adopt(self, sample: Sample, fit: Fit | None) -> None:
        super()._adopt(sample, fit)
        self.n_iter_ = np.array([fit.n_iter if fit else 0])

    def _penalty(self) -> tuple[float, float]:
        """C and l1_ratio, after the deprecated `penalty` has had its say."""
        if getattr(self, "penalty", "") is not None:
            return self.C, self._legacy_ratio(self.l1_ratio)
        if self.C not in (1, np.inf):
            warnings.warn(f"penalty=None overrides C={self.C}", stacklevel=3)
        return np.inf, 0.0

    def _start(self, sample: Sample) -> Floats | None:
        """From `coef_` and `intercept_` as they stand, if they suit these rows and classes."""
        coef = getattr(self, "coef_", None)
        if coef is None:
            return None
        dense = coef.toarray() if is_sparse(coef) else coef
        return sample.as_start(np.atleast_2d(dense), getattr(self, "intercept_", 0.0))


class LogisticRegressionCV(_Logistic, linear_model.LogisticRegressionCV):
    """`sklearn.linear_model.LogisticRegressionCV`, by `lmfast.path`."""

    _honoured = frozenset(
        [
            "penalty",
            "Cs",
            "l1_ratios",
            "fit_intercept",
            "intercept_scaling",
            "class_weight",
            "cv",
            "scoring",
            "refit",
            "use_legacy_attributes",
        ]
    )

    C_: Any
    l1_ratio_: Any
    scores_: Any
    coefs_paths_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. `params`, such as `groups`, go to the splitter, or as they are routed."""
        X, y, weights = self._begin(X, y, sample_weight, by_index=True)
        sample = self._sample(X, y, weights)
        counted = isinstance(self.Cs, numbers.Integral)
        self.Cs_ = np.logspace(-4, 4, self.Cs) if counted else np.array(self.Cs, float)
        if not (self.Cs_.size and (self.Cs_ > 0).all()):
            raise ValueError(f"Cs must be positive, but are {self.Cs!r}")
        asked = self._setting("l1_ratios", None)
        ratios = np.ravel(self._legacy_ratio(asked)).astype(float)
        cv = self.cv
        if cv is None:  # five folds, if some class can fill them
            cv = int(np.clip(np.bincount(sample.codes.astype(np.intp)).max(), 2, 5))
        for_splitter, for_scorer = route(self, "fit", weights, params)
        folds = list(check_cv(cv, y, classifier=True).split(X, y, **for_splitter))
        found = [
            [self._try(sample.of_rows(train), X, y, test, for_scorer, ratio) for ratio in ratios]
            for train, test in folds
        ]
        # Each is folds by ratios by Cs.
        scores, coefs, iterations = (np.array([[r[k] for r in f] for f in found]) for k in range(3))

        if self.refit:  # ties go to the first C, and then to the first ratio
            place, ratio = np.unravel_index(scores.sum(axis=0).T.argmax(), scores.shape[:0:-1])
            self.C_, self.l1_ratio_ = float(self.Cs_[place]), float(ratios[ratio])
            self._adopt(sample, self._fit_at(sample, self.C_, self.l1_ratio_))
        else:
            best = scores.swapaxes(1, 2).reshape(len(folds), -1).argmax(axis=1)
            place, ratio = np.unravel_index(best, scores.shape[:0:-1])
            self.C_, self.l1_ratio_ = float(self.Cs_[place].mean()), float(ratios[ratio].mean())
            self.result_ = None  # an average of the folds' fits is no fit of its own
            self._assign_coefficients(self, coefs[np.arange(len(folds)), ratio, place].mean(axis=0))
        self.scores_, self.coefs_paths_, self.n_iter_ = scores, coefs, iterations
        self.l1_ratios_ = ratios
        if self._setting("use_legacy_attributes", True):
            if asked is None and not ratios.any():
                self.l1_ratios_, self.l1_ratio_ = np.array([None]), None if self.refit else 0.0
            self._reshape_as_before(with_ratios=asked is not None)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """By `scoring`. `score_params` need metadata routing."""
        for_scorer = route(self, "score", sample_weight, score_params).scorer
        return float(self._scorer()(self, X, y, **for_scorer))

    def _setting(self, name: str, default: Any) -> Any:
        """scikit-learn marks a default that is about to change as "warn"."""
        value = getattr(self, name, False)
        return default if isinstance(value, str) and value == "warn" else value

    def _scorer(self) -> Any:
        return get_scorer(self._setting("scoring", None) or "accuracy")

    def _assign_coefficients(self, model: Any, params: Floats) -> None:
        """`params` has a row for each score, and any intercept last."""
        model.coef_ = params[:, : self.n_features_in_]
        model.intercept_ = params[:, -1] if self.fit_intercept else np.zeros(len(params))

    def _try(
        self, training: Sample, X: Data, y: Array, test: Array, metadata: Metadata, ratio: float
    ) -> tuple[list[float], list[Floats], list[int]]:
        """The held-out score, the parameters and the count of iterations for each C."""
        fits = training.path(self.Cs_, ratio)
        width = self.n_features_in_ + self.fit_intercept
        params = [np.column_stack(training.coefficients(fit))[:, :width] for fit in fits]
        scorer = knowing_classes(self._scorer(), self.classes_)
        held_out, options = (X[test], y[test]), of_rows(metadata, test, len(y))
        trial, scores = LogisticRegression(l1_ratio=ratio), []
        trial.classes_ = self.classes_
        for C, values in zip(self.Cs_, params, strict=True):
            trial.C = C
            self._assign_coefficients(trial, values)
            scores.append(scorer(trial, *held_out, **options))
        return scores, params, [fit.n_iter if fit else 0 for fit in fits]

    def _reshape_as_before(self: Any, *, with_ratios: bool) -> None:
        def reordered(values: Any) -> Any:
            return values.swapaxes(1, 2) if with_ratios else values[:, 0]

        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        paths = reordered(self.coefs_paths_)
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.scores_ = {label: reordered(self.scores_) for label in labels}
        self.n_iter_ = reordered(self.n_iter_)[None]
        self.C_, self.l1_ratio_ = (
            np.full(len(labels), self.C_),
            np.full(len(labels), self.l1_ratio_),
        )
