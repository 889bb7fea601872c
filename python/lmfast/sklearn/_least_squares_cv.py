"""Least squares with a penalty that cross-validation chooses."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv

from lmfast._core.types import Array, Data, Floats, Indices
from lmfast._data.containers import is_sparse
from lmfast._linear import LinearFit, ols
from lmfast._path import path
from lmfast._prologue import Bounds
from lmfast.sklearn._base import total_weight
from lmfast.sklearn._least_squares import LeastSquares, Ridge, ridges_by_target
from lmfast.sklearn._leave_one_out import LeaveOneOut
from lmfast.sklearn._routing import Metadata, is_count, route, routing_is_on, weights_as_metadata

# The fold of each row, or pairs of training and held-out rows.
type Splits = Indices | list[tuple[Array, Array]]

_MOST_COLUMNS = 5_000  # for the core to find leverages


def _consecutive_folds(cv: Data, rows: int) -> Indices | None:
    """Those of a plain count, as labels, which are quicker to read than indices."""
    if not is_count(cv):
        return None
    if (count := check_cv(cv).get_n_splits()) > rows:
        raise ValueError(f"cv asks for n_splits={count}, but X has only n_samples={rows}")
    return np.repeat(np.arange(count), (rows + np.arange(count)[::-1]) // count)


def _as_penalties(alphas: Data) -> Floats:
    values = np.ravel(alphas).astype(float)
    if not (len(values) and (np.isfinite(values) & (values >= 0)).all()):
        raise ValueError(f"alphas must be finite and not negative, but are {alphas!r}")
    return values


class _Trial(NamedTuple):
    """A grid of alphas, with the loss of each split and the fit to all the rows for each."""

    alphas: Floats
    losses: Floats
    fits: tuple[Any, ...]


class _Search(NamedTuple):
    """Cross-validates elastic nets on one set of rows."""

    X: Data
    y: Array
    weights: Floats | None
    intercept: bool
    splits: Splits
    bounds: Bounds

    def spaced(self, ratio: float, count: int, eps: float) -> _Trial:
        """scikit-learn's grid, from the least alpha that zeroes every coefficient."""
        if not ratio:
            raise ValueError(
                "with l1_ratio=0 no alpha zeroes the coefficients, so a grid has no start; pass a "
                "list of alphas"
            )
        if self.y.min() == self.y.max() and (self.intercept or not self.y[0]):
            return self.listed(ratio, np.full(count, np.finfo(float).resolution))
        if eps < 1:
            return self._path(ratio, count, eps)
        first = self._path(ratio, 1, 0.5).alphas[0]
        return self.listed(ratio, np.geomspace(first, first * eps, count))

    def listed(self, ratio: float, alphas: Floats) -> _Trial:
        """Any zeros come last."""
        positive, total = alphas[alphas > 0], total_weight(self.weights, len(self.y))
        trials = [self._path(ratio, total * positive, None)] if len(positive) else []
        if zeros := len(alphas) - len(positive):
            trials += [self._unpenalised()] * zeros
        fits = tuple(fit for trial in trials for fit in trial.fits)
        return _Trial(alphas, np.vstack([trial.losses for trial in trials]), fits)

    def _path(self, ratio: float, penalties: int | Floats, eps: float | None) -> _Trial:
        found = path(
            self.X,
            self.y,
            l1_ratio=ratio,
            penalties=penalties,
            min_ratio=eps,
            cv=self.splits,
            scale_cv=True,
            fit_intercept=self.intercept,
            sample_weight=self.weights,
            bounds=self.bounds,
        )
        alphas = found.penalties / total_weight(self.weights, len(self.y))
        return _Trial(alphas, np.asarray(found.split_losses), found.fits)

    def _unpenalised(self) -> _Trial:
        rows, splits, losses = np.arange(len(self.y)), self.splits, []
        weights = np.ones(len(rows)) if self.weights is None else self.weights
        if isinstance(splits, np.ndarray):
            splits = [(splits != fold, splits == fold) for fold in range(splits[-1] + 1)]
        for train, test in splits:
            fit = self._ols(weights * np.bincount(rows[train], minlength=len(rows)))
            errors = fit.residuals(self.X, self.y)[test]
            losses.append(np.average(errors**2, weights=weights[test]))
        return _Trial(np.zeros(1), np.array([losses]), (self._ols(self.weights),))

    def _ols(self, weights: Floats | None) -> LinearFit:
        return ols(
            self.X,
            self.y,
            fit_intercept=self.intercept,
            sample_weight=weights,
            bounds=self.bounds,
            cov=None,
        )


class _ElasticNetCV(LeastSquares):
    _honoured = frozenset({"l1_ratio", "eps", "alphas", "fit_intercept", "cv", "positive"})

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """Fit the model. `params`, such as `groups`, go to the splitter."""
        rows, y, weights = self._begin(X, y, sample_weight, by_index=not is_count(self.cv))
        for_splitter = route(self, "fit", weights, params).splitter
        splits: Splits | None = _consecutive_folds(self.cv, len(y))
        if splits is None:
            splits = list(check_cv(self.cv).split(rows, y, **for_splitter))
        search = _Search(rows, y, weights, self.fit_intercept, splits, self._bounds)
        ratios = np.ravel(getattr(self, "l1_ratio", 1.0))
        if counted := isinstance(self.alphas, numbers.Integral):
            trials = [search.spaced(ratio, int(self.alphas), self.eps) for ratio in ratios]
        else:
            falling = np.sort(_as_penalties(self.alphas))[::-1]
            trials = [search.listed(ratio, falling) for ratio in ratios]
        alphas, losses = np.array([t.alphas for t in trials]), np.array([t.losses for t in trials])
        ratio, place = np.unravel_index(losses.mean(axis=2).argmin(), losses.shape[:2])
        self.alphas_ = alphas if counted and len(ratios) > 1 else alphas[0]
        self.alpha_, self.mse_path_ = float(alphas[ratio, place]), np.squeeze(losses)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = float(ratios[ratio])
        self._adopt([trials[ratio].fits[place]])
        self._report_descent(self.result_)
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
        rows, targets, weights = self._begin(X, y, sample_weight, by_index=True)
        alphas = _as_penalties(self.alphas)
        for_scorer = route(self, "fit", weights, params).scorer
        if self.cv is None:
            if not alphas.all():
                raise ValueError("with cv=None, alphas must be positive")
            if (rows.shape[1] if is_sparse(rows) else min(rows.shape)) > _MOST_COLUMNS:
                self._hand_over("fit", X, y, sample_weight, **params)
                return self
            search = LeaveOneOut(rows, targets, weights, self.fit_intercept)
            scores = self._score_leaving_one_out(search, targets, weights, alphas, for_scorer)
            fit: Callable[[Array, float], LinearFit] = search.fit
        else:
            for name in ("store_cv_results", "alpha_per_target"):
                if getattr(self, name):
                    raise ValueError(f"{name}=True needs cv=None")
            metadata = params | weights_as_metadata(weights)
            quick = None if metadata else self._score_path(rows, targets, alphas)
            scores = self._score_search(X, y, alphas, metadata) if quick is None else quick

            def fit(part: Array, l2: float) -> LinearFit:
                return ols(
                    rows, part, fit_intercept=self.fit_intercept, sample_weight=weights, l2=l2
                )

        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        self.alpha_, self.best_score_ = alphas[best], np.fmax.reduce(scores)
        self._adopt(ridges_by_target(fit, targets, self.alpha_), squeeze=True)
        return self

    def _score_path(self, X: Data, y: Array, alphas: Floats) -> Floats | None:
        """The mean R² of each alpha, where one native path can find it."""
        folds = _consecutive_folds(self.cv, len(y))
        if folds is None or self.scoring is not None or y.ndim > 1 or not alphas.all():
            return None
        variances = np.array([y[folds == fold].var() for fold in range(folds[-1] + 1)])
        if not variances.all():
            return None
        found = path(X, y, l1_ratio=0, penalties=alphas, cv=folds, fit_intercept=self.fit_intercept)
        return np.asarray(np.mean(1 - np.asarray(found.split_losses) / variances, axis=1))

    def _score_search(self, X: Data, y: Data, alphas: Floats, metadata: Metadata) -> Floats:
        """The splitter and the scorer see X and y as they were given."""
        ridge = Ridge(fit_intercept=self.fit_intercept)
        search = GridSearchCV(
            ridge.set_fit_request(sample_weight=True) if routing_is_on() else ridge,
            {"alpha": alphas},
            scoring=self._get_scorer(),
            cv=self.cv,
            refit=False,
            error_score="raise",
        )
        return np.asarray(search.fit(X, y, **metadata).cv_results_["mean_test_score"])

    def _score_leaving_one_out(
        self,
        search: LeaveOneOut,
        y: Array,
        weights: Floats | None,
        alphas: Floats,
        for_scorer: Metadata,
    ) -> Floats:
        targets = y.reshape(len(y), -1)
        apart = self.alpha_per_target and targets.shape[1] > 1
        if not (self.scoring or self.store_cv_results):
            squares = search.mean_squares(alphas)
            return -squares if apart else -squares.mean(axis=1)
        groups = (
            range(targets.shape[1])
            if apart
            else [0 if self.alpha_per_target and y.ndim > 1 else slice(None)]
        )
        scorer = self.scoring and check_scoring(self, self.scoring)
        scores, results = [], []
        for errors in search.errors(alphas):
            result = (
                targets - errors
                if scorer
                else (errors.T**2 * (1 if weights is None else weights)).T
            )
            scores.append(
                [
                    scorer(_Echo(), result[:, g], targets[:, g], **for_scorer)
                    if scorer
                    else -result[:, g].mean()
                    for g in groups
                ]
            )
            if self.store_cv_results:
                results.append(result.reshape(y.shape))
        if self.store_cv_results:
            self.cv_results_ = np.stack(results, axis=-1)
        return np.array(scores) if apart else np.ravel(scores)
