"""What the estimators share: scikit-learn's checks without its extra passes, and the export."""

import dataclasses
from copy import deepcopy
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lmfast._core.runtime import native, threads
from lmfast._core.types import Data, Floats, Output
from lmfast._data.arrays import READ_IN_PLACE, row_weights
from lmfast._data.containers import is_frame, is_sparse
from lmfast._data.recipe import Recipe
from lmfast._data.sparse import as_csr
from lmfast._data.table import numeric_matrix
from lmfast.sklearn._inputs import (
    as_sparse,
    convert_columns,
    count_dates,
    holds_dates,
    refuse_reordered_indexes,
)

# These pick a solver or how it runs. An estimator heeds those that also pick its objective.
_SOLVER_SETTINGS = frozenset(
    [
        "solver",
        "tol",
        "max_iter",
        "precompute",
        "selection",
        "random_state",
        "copy_X",
        "n_jobs",
        "verbose",
        "dual",
        "gcv_mode",
        "warm_start",
    ]
)

# scikit-learn's methods read these, though their names do not say that they are fitted.
_PRIVATE_STATE = frozenset(
    {"_max_components", "_n_features_out", "_sklearn_output_config", "_base_loss"}
)

_READY = READ_IN_PLACE | {np.dtype(bool)}

_AS_FLOATS = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}


def _own_class(estimator: type) -> Any:
    """lmfast's class, of which a user's may be a subclass."""
    return next(kind for kind in estimator.__mro__ if kind.__module__.startswith("lmfast."))


@cache
def _fixed_parameters(estimator: Any) -> dict[str, Any]:
    """Those that must keep their defaults, and the defaults. A user's subclass has no say."""
    own = _own_class(estimator)
    free = own._honoured | _SOLVER_SETTINGS
    return {k: v for k, v in own().get_params(deep=False).items() if k not in free}


def _is_ready(values: Any, ndim: int) -> bool:
    """Whether scikit-learn's checks, which outlast a small fit, would pass it on unchanged."""
    plain = type(values) is np.ndarray and values.dtype in _READY
    return plain and values.ndim == ndim and values.size > 0


class Native:
    """Comes before the scikit-learn estimator among the bases."""

    # Any other parameter must keep its default.
    _honoured: ClassVar[frozenset[str]] = frozenset()
    _predicts_sparse: ClassVar[bool] = True
    result_: Any

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's own estimator, fitted, with the same predictions. It needs no lmfast."""
        check_is_fitted(self)
        original = _own_class(type(self)).__bases__[-1]
        twin = original(**{name: getattr(self, name) for name in original().get_params(deep=False)})
        fitted = {
            name: value
            for name, value in vars(self).items()
            if (name.endswith("_") and name != "result_") or name in _PRIVATE_STATE
        }
        vars(twin).update(deepcopy(fitted | self._for_export()))
        return twin

    def _for_export(self) -> dict[str, Data]:
        """Attributes that must change for scikit-learn's formulas to give the same predictions."""
        return {}

    def _inherited(self, method: str, *arguments: Data, **options: Data) -> Data:
        """Calls scikit-learn's own method, for what the core has no model of."""
        with np.errstate(divide="ignore"):  # It takes the logarithm of a prior of 0.
            return getattr(super(), method)(*arguments, **options)

    def _hand_over(self, method: str, *arguments: Data, **options: Data) -> Self:
        """Lets scikit-learn's own code fit."""
        self._inherited(method, *arguments, **options)
        self.result_ = None
        return self

    def _check_parameters(self: Any) -> None:
        self._validate_params()
        estimator: type = type(self)
        for name, default in _fixed_parameters(estimator).items():
            if (value := getattr(self, name)) is not default and not np.array_equal(value, default):
                raise ValueError(
                    f"lmfast's {estimator.__name__} does not support {name}={value!r}; use "
                    "scikit-learn's for that"
                )

    def _takes_sparse(self) -> bool:
        return bool(get_tags(self).input_tags.sparse)

    def _rows(self, X: Any, *, reset: bool = False, by_index: bool = False) -> Any:
        """X for a native call. With `by_index` it is an array or a CSR matrix, to be sliced."""
        if not reset:
            check_is_fitted(self)
        if is_frame(X) and not isinstance(X, dict) and min(X.shape) > 0:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return self._frame_rows(X, reset=reset, by_index=by_index)
        if holds_dates(X) and X.ndim == 2:
            X = self._converted(X, reset=reset)
        return validate_data(
            self,
            as_csr(X) if is_sparse(X) else X,
            reset=reset,
            accept_sparse=self._takes_sparse(),
            skip_check_array=_is_ready(X, 2),
            **_AS_FLOATS,
        )

    def _frame_rows(self, frame: Data, *, reset: bool, by_index: bool) -> Data:
        try:
            if (matrix := as_sparse(frame)) is not None and self._takes_sparse():
                return matrix
            rows = numeric_matrix(frame)
        except TypeError:
            rows = None
        if rows is None:
            return self._converted(frame, reset=reset)
        return check_array(frame, **_AS_FLOATS) if by_index else rows

    def _without_dates(self, X: Data) -> Data:
        """X for scikit-learn's own methods, which cannot count dates in the fit's units."""
        if not getattr(self, "_date_types", None):
            return X
        rows = self._rows(X, by_index=True)
        if not hasattr(self, "feature_names_in_"):
            return rows
        import pandas

        return pandas.DataFrame(rows, getattr(X, "index", None), self.feature_names_in_)

    def _converted(self, X: Data, *, reset: bool) -> Floats:
        """Dates are counted in the units that the fit saw."""
        rows, types = convert_columns(X, {} if reset else getattr(self, "_date_types", {}))
        if reset:
            self._date_types = types
        return rows

    def _begin(
        self, X: Any, y: Any, sample_weight: Any, *, by_index: bool = False, reset: bool = True
    ) -> tuple[Any, NDArray[Any], Floats | None]:
        self._check_parameters()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if type(y) is not np.ndarray or sample_weight is not None:
            refuse_reordered_indexes(X, y, sample_weight)
        rows = self._rows(X, reset=reset, by_index=by_index)
        if not (_is_ready(y, 1) and len(y) == rows.shape[0]):
            tags = get_tags(self)
            dtype = None if tags.estimator_type == "classifier" else "numeric"
            y = check_array(
                y, ensure_2d=False, dtype=dtype, ensure_all_finite=False, input_name="y"
            )
            if dtype and holds_dates(y):
                y = count_dates(y, y.dtype)
            y = y if tags.target_tags.multi_output else column_or_1d(y, warn=True)
            check_consistent_length(range(rows.shape[0]), y)
        if sample_weight is None:
            return rows, y, None
        if np.ndim(np.asarray(sample_weight)) > 1:
            raise ValueError("sample_weight must be one-dimensional, or one number")
        weights = row_weights(sample_weight, len(y))
        if reset and not weights.any():
            raise ValueError("sample_weight must contain at least one non-zero weight")
        return rows, y, weights

    def _named(self, fit: Any) -> Any:
        """The fit with the names of the frame, so that it too matches columns by name."""
        names = getattr(self, "feature_names_in_", None)
        return fit if names is None else dataclasses.replace(fit, _recipe=Recipe(tuple(names)))

    def _linear(self: Any, X: Any, output: Output) -> Floats:
        """From `coef_` and `intercept_` as they stand, since callers may set or sparsify them."""
        rows = numeric_matrix(X if self._needs_no_check(X) else self._rows(X))
        coef = self.coef_.toarray() if is_sparse(self.coef_) else np.asarray(self.coef_)
        intercepts = np.asarray(self.intercept_, float)
        if intercepts.shape != coef.shape[:-1] and coef.ndim == 2:
            intercepts = np.broadcast_to(intercepts, len(coef))
        if hasattr(self, "classes_") and len(coef) == 1:
            coef = coef[0]
        return native.predict_from_coef(rows, coef, intercepts.ravel(), output, threads())

    def _needs_no_check(self: Any, X: Any) -> bool:
        """Whether scikit-learn's checks, which outlast a small prediction, would all pass."""
        if hasattr(self, "feature_names_in_") or "result_" not in vars(self):
            return False
        if not (
            _is_ready(X, 2)
            or (is_sparse(X) and X.ndim == 2 and X.dtype.kind == "f" and self._predicts_sparse)
        ):
            return False
        return bool(X.shape[0] > 0 and X.shape[1] == self.n_features_in_)


class NativeRegressor(Native):
    def predict(self, X: Any) -> Floats:
        """The fitted values for the rows of X."""
        return self._linear(X, "score")

    def _takes_sparse(self) -> bool:
        """The tag speaks of `fit`, and `predict` takes a sparse matrix whatever that says."""
        return True


def total_weight(weights: Floats | None, rows: int) -> float:
    return rows if weights is None else float(weights.sum())


def iteration_limit(estimator: Any) -> int | None:
    """The default of 100 is meant for other solvers, so only a lower limit stops a fit early."""
    return estimator.max_iter if estimator.max_iter < 100 else None
