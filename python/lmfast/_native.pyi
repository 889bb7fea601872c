# Every _lmfast_<isa> extension has this interface. `threads` of 0 means every available CPU.
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

from lmfast._inference import Covariance
from lmfast._inputs import Floats
from lmfast._likelihood import Settings
from lmfast._model import Model

class Table:
    """Dense columns at their places, with either CSR arrays or columns of codes."""

    ndim: int
    shape: tuple[int, int]
    def __init__(
        self,
        shape: tuple[int, ...],
        dense: list[tuple[int, Any]],
        sparse: tuple[Any, Any, Any] | None,
        coded: list[tuple[Any, list[int]]],
        epsilons: Floats,
        names: list[str],
        /,
    ) -> None: ...
    def __len__(self) -> int: ...

# One or two dimensions of float64, float32, int64, uint8 or bool.
Array: TypeAlias = NDArray[Any] | Table

eigen: str
compiler: str

def available_cpus() -> int: ...
def dense_rows(x: Array, rows: list[int] | None, /) -> Floats: ...
def distinct_labels(y: Array, threads: int, /) -> list[float] | None: ...

# Regressions return the fields of their results, with `blame` if the data are separated.
def ols(
    x: Array, y: Array, one_target: bool, weights: Array | None, model: Model, threads: int, /
) -> dict[str, Any]: ...
def logistic(
    x: Array,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    trials: Array | None,
    firth: bool,
    model: Model,
    settings: Settings,
    threads: int,
    /,
) -> dict[str, Any]: ...
def multinomial(
    x: Array,
    y: Array,
    classes: int,
    weights: Array | None,
    model: Model,
    settings: Settings,
    threads: int,
    /,
) -> dict[str, Any]: ...

# -> the fields of each fit, strengths, held-out losses and weights, whether the splits converged
def path(
    x: Array,
    y: Array,
    scores: int,
    weights: Array | None,
    model: Model,
    grid: tuple[Any, ...],
    splits: tuple[Array | None, ...],
    threads: int,
    /,
) -> tuple[list[dict[str, Any]], list[float], Floats, Floats, bool]: ...

# These take [x, y, weights] and return (params, stderr, n_obs, status).
def fit_groups(
    arrays: list[Any], rows: Array, starts: Array, model: Model, firth: bool | None, threads: int, /
) -> tuple[Any, ...]: ...
def rolling(
    arrays: list[Any], window: int, least_rows: int, intercept: bool, threads: int, /
) -> tuple[Any, ...]: ...

# -> the rows in the order of their codes, and where each code starts
def rows_by_group(codes: Array, count: int, /) -> tuple[NDArray[Any], NDArray[Any]]: ...

# Requests and summaries are flat arrays. A chunk is a list of arrays, one or None for each role.
def survey(
    chunk: list[Any], intercept: bool, with_targets: bool, with_gram: bool, threads: int, /
) -> Floats: ...
def merge_surveys(first: Floats | None, second: Floats | None, /) -> Floats: ...
def fingerprint(chunk: list[Any], threads: int, /) -> int: ...
def remote_tables(
    ask: Callable[[Floats, bool], Floats],
    survey: Floats | None,
    widths: list[int],
    class_and_group_weights: list[Floats],
    /,
) -> list[Table | None]: ...
def answer(request: Floats, chunk: list[Any], threads: int, /) -> Floats: ...
def merge_answers(request: Floats, first: Floats, second: Floats, /) -> Floats: ...
def triangle(
    x: Array, y: Array, weights: Array | None, intercept: bool, threads: int, /
) -> Floats: ...
def merge_triangles(first: Floats, second: Floats, /) -> Floats: ...
def fit_triangle(
    triangle: Floats, one_target: bool, model: Model, threads: int, /
) -> dict[str, Any]: ...
def class_summary(
    x: Array, y: Array, weights: Array | None, classes: int, model: str, threads: int, /
) -> Floats: ...
def merge_class_summaries(first: Floats, second: Floats, /) -> Floats: ...

# These return a row for each target.
def spreads(covariance: Covariance, /) -> Floats: ...
def standard_errors(covariance: Covariance, threads: int, /) -> Floats: ...
def covariance_matrices(covariance: Covariance, threads: int, /) -> Floats: ...
def score_errors(covariance: Covariance, x: Array, threads: int, /) -> Floats: ...
def wald_statistics(
    covariance: Covariance, contrasts: Floats, gaps: Floats, threads: int, /
) -> Floats: ...

# These hold for all targets.
def unit_leverages(covariance: Covariance, x: Array, threads: int, /) -> Floats: ...
def dependencies(covariance: Covariance, /) -> list[list[int]]: ...

# (x, y, classes, weights, priors, summary, *settings, threads) -> GenerativeFit from `priors` on
def lda(*arguments: Any) -> tuple[Any, ...]: ...

qda = gaussian_nb = bernoulli_nb = lda

def predict_linear(
    x: Array, params: Floats, offset: Array | None, indicators: bool, link: str, threads: int, /
) -> Floats: ...
def predict_local(
    x: Array, means: Floats, params: Floats, link: str, threads: int, /
) -> Floats: ...
def predict_quadratic(
    x: Array,
    means: Floats,
    scale: Floats,
    whitening: Floats,
    constants: Floats,
    link: str,
    threads: int,
    /,
) -> Floats: ...
def sigmoid(z: Array, threads: int, /) -> Floats: ...
def log1pexp(z: Array, threads: int, /) -> Floats: ...
def softmax(z: Array, link: str, threads: int, /) -> Floats: ...
def gram(z: Array, weights: Array | None, threads: int, /) -> Floats: ...
def solve_normal(a: Array, b: Array, threads: int, /) -> tuple[Floats, int, str]: ...

# `params` has a column for each class but the first. -> loss, gradient (transposed), Hessian
def derivatives(
    z: Array, y: Array, params: Array, with_hessian: bool, threads: int, /
) -> tuple[float, Floats, Floats]: ...
