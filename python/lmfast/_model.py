"""The arguments that say which model to fit and which errors to give, for every regression."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmfast._frames import term_names
from lmfast._inputs import Floats, as_nonnegative, as_numbers, require_choice, require_flag
from lmfast._labels import cluster_codes

Cov: TypeAlias = Literal["auto", "classical", "HC0", "HC1", "HC2", "HC3"] | None
Factors: TypeAlias = ArrayLike | Mapping[Hashable, float] | None

# intercept, l2, l1, factors, standardize, cov, cluster
Model: TypeAlias = tuple[bool, float, float, Floats | None, bool, str, NDArray[Any] | None]

MOST_AUTOMATIC = 2_000  # parameters, for a covariance that was not asked for by name
MOST_PARAMETERS = 10_000


def specify(
    fields: dict[str, Any],
    shape: tuple[int, int],
    fit_intercept: bool,
    l2: float,
    l1: float,
    penalty_factor: Factors,
    standardize: bool,
    cov: Cov = None,
    cluster: ArrayLike | None = None,
) -> Model:
    """The model as the core takes it, for `shape` scores by columns.

    `fields` are those of the result so far, and gain the ones that describe the model.
    """
    if fit_intercept is not True or standardize is not False:
        require_flag(fit_intercept, "fit_intercept")
        require_flag(standardize, "standardize")
        fit_intercept = bool(fit_intercept)
    l2, l1 = as_nonnegative(l2, "l2"), as_nonnegative(l1, "l1")
    scores, columns = shape
    factors = None
    if penalty_factor is not None:
        factors = _factors(penalty_factor, fields, columns)
        if not (factors.any() and (l1 or l2)):
            factors, l1, l2 = None, 0.0, 0.0

    size = scores * (fit_intercept + columns)
    if cluster is None and (cov is None or (type(cov) is str and cov == "auto")):
        errors = "auto" if cov and not (l1 or l2) and size <= MOST_AUTOMATIC else "none"
    else:
        cov = errors = _named_errors(cov, cluster, "classes" in fields, l1, l2, size)
    fields["fit_intercept"] = fit_intercept
    fields["l1"] = l1
    fields["l2"] = l2
    fields["_method"] = "penalized" if l1 or l2 else "plain"
    fields["_cov"] = cov
    codes = None if cluster is None else cluster_codes(cluster)
    return fit_intercept, l2, l1, factors, standardize, errors, codes


def _factors(given: Any, fields: dict[str, Any], columns: int) -> Floats:
    names = fields["_names"]
    if hasattr(given, "keys"):  # a dict or a pandas Series
        labels, by_label = names or range(columns), dict(given)
        for source in fields.get("_coding") or ():  # a column of levels stands for all its terms
            if source[1] is not None and source[0] in by_label:
                by_label = dict.fromkeys(term_names((source,)), by_label.pop(source[0])) | by_label
        if unknown := by_label.keys() - labels:
            raise ValueError(f"penalty_factor names {list(unknown)}, which are not columns of X")
        given = [by_label.get(label, 1.0) for label in labels]
    factors = np.asarray(as_numbers(given, "penalty_factor"), float)
    if factors.shape != (columns,) or not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(
            f"penalty_factor must have a finite number, not negative, for each of {columns} columns"
        )
    return factors


def _named_errors(cov: Cov, cluster: Any, classifier: bool, l1: float, l2: float, size: int) -> Any:
    require_choice(cov, "cov", ("auto", None, "classical", "HC0", "HC1", "HC2", "HC3"))
    if cluster is not None:
        require_choice(cov, "with cluster, cov", ("auto", "HC0", "HC1"))
        if cov == "auto":
            cov = "HC0" if classifier else "HC1"
    if l1 or (l2 and cov != "classical"):
        raise ValueError(
            "a penalty biases the estimates, so intervals from these errors would not cover; "
            "remove it, or with only l2 pass cov='classical' for the posterior covariance"
        )
    if size > MOST_PARAMETERS:
        raise ValueError(
            f"cov={cov!r} is limited to {MOST_PARAMETERS:,} parameters, but there are {size:,}"
        )
    return cov
