"""Least squares with a penalty that cross-validation chooses."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv

from lmfast._core.runtime import native, threads
from lmfast._core.types import Floats
from lmfast._data.containers import is_sparse
from lmfast._data.table import numeric_matrix
from lmfast._linear import ols
from lmfast._path import path
from lmfast.sklearn._base import total_weight
from lmfast.sklearn._least_squares import LeastSquares, Ridge


def _splits(cv: Any, y: Any, params: dict[str, Any]) -> Any:
    """scikit-learn's folds are consecutive, and are quicker to read as labels than as indices."""
    if (cv is None or isinstance(cv, numbers.Integral)) and not params:
        count = check_cv(cv).get_n_splits()
        if count <= len(y):
            return np.repeat(np.arange(count), (len(y) + np.arange(count)[::-1]) // count)
    return list(check_cv(cv).split(np.zeros((len(y), 1)), y, **params))


class _ElasticNetCV(LeastSquares):
    _honoured = frozenset({"l1_ratio", "eps", "alphas", "fit_intercept", "cv"})

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """Fit the model. `params`, such as `groups`, go to the splitter."""
        X, y, weights = self._begin(X, y, sample_weight)
        total, ratios = total_weight(weights, len(y)), np.ravel(getattr(self, "l1_ratio", 1.0))
        counted = isinstance(self.alphas, numbers.Integral)
        options = {
            "penalties": self.alphas if counted else total * np.sort(self.alphas)[::-1],
            "min_ratio": self.eps if counted else None,
            "cv": _splits(self.cv, y, params),
            "fit_intercept": self.fit_intercept,
            "sample_weight": weights,
        }
        paths: list[Any] = [path(X, y, l1_ratio=r, scale_cv=True, **options) for r in ratios]
        losses = np.array([found.split_losses for found in paths])
        ratio, place = np.unravel_index(losses.mean(axis=2).argmin(), losses.shape[:2])
        alphas = np.array([found.penalties for found in paths]) / total
        self.alphas_ = alphas if counted and len(ratios) > 1 else alphas[0]
        self.alpha_, self.mse_path_ = float(alphas[ratio, place]), np.squeeze(losses)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = float(ratios[ratio])
        self._adopt([paths[ratio].fits[place]])
        self.n_iter_ = 1 + self.result_.n_refinements
        return self


class ElasticNetCV(_ElasticNetCV, linear_model.ElasticNetCV):
    """`sklearn.linear_model.ElasticNetCV`, by `lmfast.path`."""


class LassoCV(_ElasticNetCV, linear_model.LassoCV):
    """`sklearn.linear_model.LassoCV`, by `lmfast.path`."""


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Any) -> Any:
        return predictions


class RidgeCV(LeastSquares, linear_model.RidgeCV):
    """`sklearn.linear_model.RidgeCV`, by `lmfast.ols` and `lmfast.path`."""

    _honoured = frozenset(
        {"alphas", "fit_intercept", "scoring", "cv", "store_cv_results", "alpha_per_target"}
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. `params`, such as `groups`, go to the splitter."""
        X, y, weights = self._begin(X, y, sample_weight, by_index=True)
        alphas = np.ravel(self.alphas).astype(float)
        if self.cv is not None:
            for name in ("store_cv_results", "alpha_per_target"):
                if getattr(self, name):
                    raise ValueError(f"{name}=True needs cv=None")
            scores = self._score_splits(X, y, weights, alphas, _splits(self.cv, y, params))
        elif params or not (alphas > 0).all():
            raise ValueError("with cv=None, alphas must be positive, and there is no splitter")
        else:
            scores = self._score_leaving_one_out(X, y, weights, alphas)
        self.alpha_, self.best_score_ = alphas[scores.argmax(axis=0)], scores.max(axis=0)
        self._ridge(X, y, weights, self.alpha_)
        return self

    def _score_splits(self, X: Any, y: Any, weights: Any, alphas: Floats, cv: Any) -> Floats:
        labelled = isinstance(cv, np.ndarray)
        if labelled and self.scoring is None and y.ndim == 1 and weights is None and alphas.all():
            found = path(
                X, y, l1_ratio=0, penalties=alphas, cv=cv, fit_intercept=self.fit_intercept
            )
            variances = np.array([y[cv == fold].var() for fold in range(cv[-1] + 1)])
            if variances.all():
                return np.asarray(np.mean(1 - np.asarray(found.split_losses) / variances, axis=1))
        search = GridSearchCV(
            Ridge(fit_intercept=self.fit_intercept),
            {"alpha": alphas},
            scoring=self.scoring,
            cv=self.cv if labelled else cv,
            refit=False,
            error_score="raise",
        )
        search.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
        return np.asarray(search.cv_results_["mean_test_score"])

    def _score_leaving_one_out(self, X: Any, y: Any, weights: Any, alphas: Floats) -> Floats:
        """A row's residual without it is its residual over 1 − leverage."""
        if X.shape[1] > X.shape[0] and not is_sparse(X):  # the rows' span gives the same fits
            X = np.transpose(
                np.linalg.qr((X - self.fit_intercept * X[0].astype(float)).T, mode="r")
            )
        if X.shape[1] > 5000:
            raise ValueError("leaving one out is limited to 5,000 columns; pass cv=5")
        rows, targets = numeric_matrix(X), y.reshape(len(y), -1)
        w = np.ones(len(y)) if weights is None else weights
        groups = [slice(None)] if not self.alpha_per_target or y.ndim == 1 else range(y.shape[1])
        scorer = self.scoring and check_scoring(self, self.scoring)
        scores, results = [], []
        for alpha in alphas:
            fit = ols(
                rows,
                targets,
                fit_intercept=self.fit_intercept,
                sample_weight=weights,
                l2=alpha,
                cov="classical",
            )
            leverage = w * native.unit_leverages(fit._factors(), rows, threads())
            with np.errstate(divide="ignore", invalid="ignore"):  # one row alone has leverage 1
                errors = fit.residuals(rows, targets) / (1 - leverage)[:, None]
            result = targets - errors if scorer else w[:, None] * errors**2
            options = {} if weights is None else {"sample_weight": weights}
            scores.append(
                [
                    scorer(_Echo(), result[:, g], targets[:, g], **options)
                    if scorer
                    else -result[:, g].mean()
                    for g in groups
                ]
            )
            if self.store_cv_results:
                results.append(result.reshape(y.shape))
        if self.store_cv_results:
            self.cv_results_ = np.stack(results, axis=-1)
        return np.array(scores) if len(groups) > 1 else np.ravel(scores)
