"""Fits any family of the core by any method, which the public functions do not offer."""

from lmfast._core.options import SolverOptions
from lmfast._core.runtime import native
from lmfast._prologue import Task, prepare, specify

METHODS = native.Method.__members__
RESPONSES = {"binomial": "two classes", "softmax": "classes"}


def read(family, X, y, intercept, by_row):
    roles = dict.fromkeys(["sample_weight", "offset", "cluster"]) | by_row
    return prepare(Task(RESPONSES.get(family, "a number")), X, y, intercept, None, None, roles)


def fit(
    family,
    X,
    y=None,
    *,
    method=None,
    intercept=True,
    l2=0.0,
    l1=0.0,
    factors=None,
    standardize=False,
    cov=None,
    **by_row,
):
    """The fields of the fit, with `stderr` if it has errors."""
    data = read(family, X, y, intercept, by_row)
    options = specify(data, l2, l1, factors, standardize, cov, None)
    patience = 200_000 if method == "gradient_descent" else None
    how = SolverOptions(max_iterations=patience, method=METHODS.get(method))
    fields = native.fit(family, data, family != "softmax", options, how, 0)
    if fields["_covariance"]:
        fields["stderr"] = native.standard_errors(fields["_covariance"], 0)[0]
    return fields
