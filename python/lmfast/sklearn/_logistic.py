"""Logistic and softmax regression."""

import numbers
import warnings
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import compute_class_weight

from lmfast._core import exceptions
from lmfast._core.types import Floats
from lmfast._logistic import logistic
from lmfast._multinomial import multinomial
from lmfast._path import path
from lmfast.sklearn._base import Native, as_labels, encode_target

_DEFAULT_ITERATIONS = 100


class _Logistic(Native):
    result_: Any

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

    def _classify(self: Any, y: NDArray[Any], weights: Any) -> Any:
        """Sets `classes_`, and returns the weights with `class_weight` in them."""
        self.classes_, codes = encode_target(y)
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weights
            )
            weights = np.nan_to_num(by_class, posinf=0)[codes.astype(np.intp)] * (
                1 if weights is None else weights
            )
        return weights

    def _fit_at(
        self: Any, X: Any, y: Any, weights: Any, C: float, ratio: float, start: Any = None
    ) -> None:
        model = logistic if len(self.classes_) == 2 else multinomial
        # The default limit is for other solvers' iterations, so only a lower one stops a fit early.
        limit = self.max_iter if self.max_iter < _DEFAULT_ITERATIONS else None
        with (
            warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning)
            if limit is not None
            else nullcontext()
        ):
            fit = model(
                X,
                y if y.dtype.kind in "biuf" else as_labels(y),
                fit_intercept=self.fit_intercept,
                sample_weight=weights,
                l1=ratio / C,
                l2=(1 - ratio) / C,
                cov=None,
                on_separation="stop",
                start=start,
                tol=min(self.tol, 1e-8),
                max_iter=limit,
            )
        # Any other failure has given lmfast's own warning.
        if not fit.converged and (limit is not None or np.isinf(C)):
            cause = (
                f"max_iter={limit} stopped it"
                if limit is not None
                else "the classes may be separated"
            )
            warnings.warn(f"the fit reached no optimum: {cause}", ConvergenceWarning, stacklevel=3)
        self.result_ = self._named(fit)
        self.classes_ = fit.classes.astype(y.dtype)
        self.coef_, self.intercept_ = np.array(fit.coef, ndmin=2), np.array(fit.intercept, ndmin=1)

    def _legacy_ratio(self: Any, ratio: Any) -> Any:
        """The l1_ratio that the deprecated `penalty` asks for."""
        return {"l1": 1.0, "l2": 0.0}.get(getattr(self, "penalty", ""), ratio)


class LogisticRegression(_Logistic, linear_model.LogisticRegression):
    """`sklearn.linear_model.LogisticRegression`, by `lmfast.logistic` or `lmfast.multinomial`."""

    _honoured = frozenset({"penalty", "C", "l1_ratio", "fit_intercept", "class_weight"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X, y, weights = self._begin(X, y, sample_weight)
        earlier: Any = getattr(self, "result_", None) if self.warm_start else None
        weights = self._classify(y, weights)
        same = earlier is not None and np.array_equal(earlier.classes, self.classes_)
        same = same and (earlier.n_columns, earlier.fit_intercept) == (
            X.shape[1],
            self.fit_intercept,
        )
        C = np.inf if getattr(self, "penalty", "") is None else self.C
        self._fit_at(
            X,
            y,
            weights,
            C,
            self._legacy_ratio(self.l1_ratio or 0),
            earlier.params if same else None,
        )
        self.n_iter_ = np.array([self.result_.n_iter])
        return self


class LogisticRegressionCV(_Logistic, linear_model.LogisticRegressionCV):
    """`sklearn.linear_model.LogisticRegressionCV`, by `lmfast.path`."""

    _honoured = frozenset(
        [
            "penalty",
            "Cs",
            "l1_ratios",
            "fit_intercept",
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
        """Fit the model. `params`, such as `groups`, go to the splitter."""
        X, y, given = self._begin(X, y, sample_weight, by_index=True)
        weights = self._classify(y, given)
        counted = isinstance(self.Cs, numbers.Integral)
        self.Cs_ = np.logspace(-4, 4, self.Cs) if counted else np.array(self.Cs, float)
        asked = self._setting("l1_ratios", None)
        ratios = np.ravel(self._legacy_ratio(0.0 if asked is None else asked)).astype(float)
        cv = self.cv
        if cv is None:  # five folds, if some class can fill them
            cv = int(np.clip(np.bincount(encode_target(y)[1].astype(np.intp)).max(), 2, 5))
        folds = list(check_cv(cv, y, classifier=True).split(X, y, **params))
        found = [
            [self._try(X, y, given, weights, fold, ratio) for ratio in ratios] for fold in folds
        ]
        # Each is folds by ratios by Cs.
        scores, coefs, iterations = (np.array([[r[k] for r in f] for f in found]) for k in range(3))

        if self.refit:  # ties go to the first C, and then to the first ratio
            place, ratio = np.unravel_index(scores.sum(axis=0).T.argmax(), scores.shape[:0:-1])
            self.C_, self.l1_ratio_ = float(self.Cs_[place]), float(ratios[ratio])
            self._fit_at(X, y, weights, self.C_, self.l1_ratio_)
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`."""
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self._scorer()(self, X, y, **options))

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
        self, X: Any, y: Any, given: Any, weights: Any, fold: Any, ratio: float
    ) -> tuple[Any, ...]:
        train, test = fold
        counts = np.bincount(np.arange(len(y))[train], minlength=len(y))
        fits: Any = path(
            X,
            as_labels(y),
            model="logistic" if len(self.classes_) == 2 else "multinomial",
            l1_ratio=ratio,
            penalties=1 / self.Cs_,
            fit_intercept=self.fit_intercept,
            sample_weight=counts if weights is None else counts * weights,
        ).fits
        if len(fits[0].classes) < len(self.classes_):
            raise ValueError("a class of y is absent from the training rows of a fold")
        params = [np.c_[np.atleast_2d(fit.coef), np.ravel(fit.intercept)] for fit in fits]
        params = [values[:, : X.shape[1] + self.fit_intercept] for values in params]
        trial, rows, scores = LogisticRegression(), X[test], []
        trial.classes_ = self.classes_
        options = {} if given is None else {"sample_weight": given[test]}
        for values in params:
            self._assign_coefficients(trial, values)
            scores.append(self._scorer()(trial, rows, y[test], **options))
        return scores, params, [fit.n_iter for fit in fits]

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
