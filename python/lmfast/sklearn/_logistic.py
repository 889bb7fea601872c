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
from lmfast.sklearn._base import Native, iteration_limit
from lmfast.sklearn._callbacks import has_callbacks, reported_fit
from lmfast.sklearn._likelihood import Fit, Sample
from lmfast.sklearn._migration import logistic_with_alpha, search_with_alphas
from lmfast.sklearn._routing import Metadata, knowing_classes, of_rows, route, route_to_callbacks


def _is_set(value: object) -> bool:
    """scikit-learn marks a parameter that was left at a default which is on its way out."""
    return not (isinstance(value, str) and value in ("deprecated", "warn"))


def _inverse(values: Data) -> Data:
    """Takes C to alpha and back, where an infinite C is no penalty."""
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(values, float)


class _Logistic(Native):
    coef_: Any
    intercept_: Any
    classes_: Array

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
        scaling = self.intercept_scaling if _is_set(self.intercept_scaling) else 1.0
        constant = scaling if liblinear and self.fit_intercept else None
        sample = Sample.of(X, y, weights, self.class_weight, self.fit_intercept, constant)
        if liblinear and len(sample.classes) > 2:
            raise ValueError(
                f"solver='liblinear' is for two classes, but y has {len(sample.classes)}; leave "
                "solver out for a softmax fit, or use OneVsRestClassifier for a fit to each class"
            )
        self.classes_ = sample.classes
        return sample

    def _fit_at(
        self: Any, sample: Sample, alpha: float, ratio: float, start: Floats | None = None
    ) -> Fit | None:
        limit = iteration_limit(self)
        fit = sample.fit(alpha, ratio, start, self.tol, limit)
        # Any other failure has given lmfast's own warning.
        if fit and not fit.converged and (limit is not None or alpha == 0):
            cause = "the classes may be separated"
            cause = cause if limit is None else f"max_iter={limit} stopped it"
            warnings.warn(f"the fit reached no optimum: {cause}", ConvergenceWarning, stacklevel=3)
        return fit

    def _adopt(self: Any, sample: Sample, fit: Fit | None) -> None:
        self.result_ = None if sample.constant else fit and self._named(fit)
        self.coef_, self.intercept_ = sample.coefficients(fit)
        self.solver_ = fit.solver if fit else self.solver


class LogisticRegression(_Logistic, linear_model.LogisticRegression):
    """`sklearn.linear_model.LogisticRegression`, by `lmfast.logistic` or `lmfast.multinomial`."""

    _honoured = frozenset(
        {"alpha", "C", "l1_ratio", "fit_intercept", "intercept_scaling", "class_weight"}
    )

    def __setstate__(self, state: Metadata) -> None:
        super().__setstate__(state if "alpha" in state else logistic_with_alpha(state))

    def set_callbacks(self, *callbacks: Any) -> Any:
        """They are called under any `solver`."""
        return super(linear_model.LogisticRegression, self).set_callbacks(*callbacks)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. `params` are routed to the callbacks."""
        watched = has_callbacks(self)
        X, y, weights = self._begin(
            X, y, sample_weight, by_index=watched or self.solver == "liblinear"
        )
        for_callbacks = route_to_callbacks(self, weights, params) if watched or params else {}
        sample, alpha, ratio = self._sample(X, y, weights), self._alpha(), self.l1_ratio
        start = self._start(sample) if self.warm_start else None
        if not watched:
            self._adopt(sample, self._fit_at(sample, alpha, ratio, start))
            return self

        def after(count: int) -> Fit | None:
            return sample.fit(alpha, ratio, start, self.tol, count)

        def attributes(count: int) -> dict[str, Floats]:
            coef, intercept = sample.coefficients(after(count))
            return {"coef_": coef, "intercept_": intercept}

        with reported_fit(self, X, y, for_callbacks) as report:
            fit = self._fit_at(sample, alpha, ratio, start)
            if fit and (wanted := report(fit.n_iter, attributes)) < fit.n_iter:
                fit = after(wanted)
            self._adopt(sample, fit)
        return self

    def _adopt(self, sample: Sample, fit: Fit | None) -> None:
        super()._adopt(sample, fit)
        self.n_iter_ = np.array([fit.n_iter if fit else 0])

    def _alpha(self) -> float:
        if not _is_set(self.C):
            return float(self.alpha)
        if self.alpha != 1:
            raise ValueError(
                "set either alpha or the deprecated C, which is 1 / alpha, but not both"
            )
        return float(_inverse(self.C))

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
            "alphas",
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

    alpha_: Any
    _C_: Any  # scikit-learn's deprecated `C_` and `Cs_` read these two.
    _Cs_: Floats
    l1_ratio_: Any
    scores_: Any
    coefs_paths_: Any

    def __setstate__(self, state: Metadata) -> None:
        super().__setstate__(state if "alphas" in state else search_with_alphas(state))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. `params`, such as `groups`, go to the splitter, or as they are routed."""
        X, y, weights = self._begin(X, y, sample_weight, by_index=True)
        sample = self._sample(X, y, weights)
        self.alphas_, ratios = self._grid(), np.ravel(self.l1_ratios).astype(float)
        if not (ratios.size and ((ratios >= 0) & (ratios <= 1)).all()):
            raise ValueError(f"l1_ratios must lie between 0 and 1, but are {self.l1_ratios!r}")
        self._Cs_ = _inverse(self.alphas_)
        cv = self.cv
        if cv is None:  # five folds, if some class can fill them
            cv = int(np.clip(np.bincount(sample.codes.astype(np.intp)).max(), 2, 5))
        for_splitter, for_scorer = route(self, "fit", sample.weights, params)
        folds = list(check_cv(cv, y, classifier=True).split(X, y, **for_splitter))
        found = [
            [self._try(sample.of_rows(train), X, y, test, for_scorer, ratio) for ratio in ratios]
            for train, test in folds
        ]
        # Each is folds by ratios by alphas.
        scores, coefs, iterations = (np.array([[r[k] for r in f] for f in found]) for k in range(3))

        if self.refit:  # ties go to the first alpha, and then to the first ratio
            place, ratio = np.unravel_index(scores.sum(axis=0).T.argmax(), scores.shape[:0:-1])
            self.alpha_, self.l1_ratio_ = float(self.alphas_[place]), float(ratios[ratio])
            self._adopt(sample, self._fit_at(sample, self.alpha_, self.l1_ratio_))
        else:
            best = scores.swapaxes(1, 2).reshape(len(folds), -1).argmax(axis=1)
            places, own_ratios = np.unravel_index(best, scores.shape[:0:-1])
            mean = (
                _inverse(self._Cs_[places].mean())
                if _is_set(self.Cs)
                else self.alphas_[places].mean()
            )
            self.alpha_, self.l1_ratio_ = float(mean), float(ratios[own_ratios].mean())
            # An average of the folds' fits is no fit of its own.
            self.result_, self.solver_ = None, self.solver
            self._assign_coefficients(
                self, coefs[np.arange(len(folds)), own_ratios, places].mean(axis=0)
            )
        self.scores_, self.coefs_paths_, self.n_iter_ = scores, coefs, iterations
        self.l1_ratios_, self._C_ = ratios, float(_inverse(self.alpha_))
        if _is_set(self.use_legacy_attributes) and self.use_legacy_attributes:
            self._reshape_as_before()
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """By `scoring`. `score_params` need metadata routing."""
        for_scorer = route(self, "score", sample_weight, score_params).scorer
        return float(self._scorer()(self, X, y, **for_scorer))

    def _grid(self) -> Floats:
        by_c = _is_set(self.Cs)
        if by_c and not np.array_equal(self.alphas, 10):
            raise ValueError("set either alphas or the deprecated Cs, but not both")
        given = self.Cs if by_c else self.alphas
        if isinstance(given, numbers.Integral):
            return np.logspace(4, -4, int(given))
        alphas: Floats = _inverse(given) if by_c else np.array(given, float)
        if not (alphas.size and (np.isfinite(alphas) & (alphas >= 0)).all()):
            rule = "Cs must be positive" if by_c else "alphas must be finite and not negative"
            raise ValueError(f"{rule}, but are {given!r}")
        return alphas

    def _scorer(self) -> Any:
        return get_scorer((_is_set(self.scoring) and self.scoring) or "accuracy")

    def _assign_coefficients(self, model: Any, params: Floats) -> None:
        """`params` has a row for each score, and any intercept last."""
        model.coef_ = params[:, : self.n_features_in_]
        model.intercept_ = params[:, -1] if self.fit_intercept else np.zeros(len(params))

    def _try(
        self, training: Sample, X: Data, y: Array, test: Array, metadata: Metadata, ratio: float
    ) -> tuple[list[float], list[Floats], list[int]]:
        """The held-out score, the parameters and the count of iterations for each alpha."""
        fits = training.path(self.alphas_, ratio)
        width = self.n_features_in_ + self.fit_intercept
        params = [np.column_stack(training.coefficients(fit))[:, :width] for fit in fits]
        scorer = knowing_classes(self._scorer(), self.classes_)
        held_out, options = (X[test], y[test]), of_rows(metadata, test, len(y))
        trial, scores = LogisticRegression(l1_ratio=ratio), []
        trial.classes_ = self.classes_
        for alpha, values in zip(self.alphas_, params, strict=True):
            trial.alpha = alpha
            self._assign_coefficients(trial, values)
            scores.append(scorer(trial, *held_out, **options))
        return scores, params, [fit.n_iter if fit else 0 for fit in fits]

    def _reshape_as_before(self: Any) -> None:
        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        paths = self.coefs_paths_.swapaxes(1, 2)
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.scores_ = dict.fromkeys(labels, self.scores_.swapaxes(1, 2))
        self.n_iter_ = self.n_iter_.swapaxes(1, 2)[None]
        for name in ("alpha_", "_C_", "l1_ratio_"):
            setattr(self, name, np.full(len(labels), getattr(self, name)))
