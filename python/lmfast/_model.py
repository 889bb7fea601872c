"""The arguments that say which model to fit and which errors to give, for every regression."""

from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike, NDArray

from lmfast._inputs import as_nonnegative, require_choice, require_flag
from lmfast._labels import cluster_codes

Cov: TypeAlias = Literal["auto", "classical", "HC0", "HC1", "HC2", "HC3"] | None

# intercept, l2, cov, cluster
Model: TypeAlias = tuple[bool, float, str, NDArray[Any] | None]

MOST_AUTOMATIC = 2_000  # parameters, for a covariance that was not asked for by name
MOST_PARAMETERS = 10_000


def specify(
    fit_intercept: bool,
    l2: float,
    cov: Cov,
    cluster: ArrayLike | None,
    columns: int,
    scores: int = 1,
    clustered: Cov = "HC0",
) -> tuple[Model, dict[str, Any]]:
    """The model as the core takes it, and the fields of the result that describe it.

    `clustered` is what "auto" means with clusters.
    """
    if fit_intercept is not True:
        require_flag(fit_intercept, "fit_intercept")
        fit_intercept = bool(fit_intercept)
    l2 = as_nonnegative(l2, "l2")
    size = scores * (fit_intercept + columns)
    if cluster is None and (cov is None or (type(cov) is str and cov == "auto")):
        errors = "auto" if cov and l2 == 0 and size <= MOST_AUTOMATIC else "none"
    else:
        cov = errors = _explicit_errors(cov, cluster, clustered, l2 > 0, size)
    fields = {
        "fit_intercept": fit_intercept,
        "_method": "penalized" if l2 else "plain",
        "_cov": cov,
    }
    return (fit_intercept, l2, errors, None if cluster is None else cluster_codes(cluster)), fields


def _explicit_errors(cov: Cov, cluster: Any, clustered: Cov, penalized: bool, size: int) -> Any:
    require_choice(cov, "cov", ("auto", None, "classical", "HC0", "HC1", "HC2", "HC3"))
    if cluster is not None:
        require_choice(cov, "with cluster, cov", ("auto", "HC0", "HC1"))
        cov = clustered if cov == "auto" else cov
    if penalized and cov not in ("auto", "classical"):
        raise ValueError(
            "a penalty biases the estimates, so robust errors would give intervals that do not "
            "cover; remove the penalty, or pass cov='classical' for the posterior covariance"
        )
    if size > MOST_PARAMETERS:
        raise ValueError(
            f"cov={cov!r} is limited to {MOST_PARAMETERS:,} parameters, but there are {size:,}"
        )
    return cov
