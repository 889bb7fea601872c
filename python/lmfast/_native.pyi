# Every _lmfast_<isa> extension has this interface. `threads` of 0 means every available CPU.
from typing import Any

from numpy.typing import NDArray

from lmfast._inputs import Floats

eigen: str
compiler: str

def available_cpus() -> int: ...
def two_labels(y: NDArray[Any], threads: int, /) -> tuple[float, float] | None: ...

# -> params, rank, aliased, solver, n_obs, sse, r2, n_refinements
def ols(
    x: NDArray[Any],
    y: NDArray[Any],
    weights: NDArray[Any] | None,
    intercept: bool,
    l2: float,
    threads: int,
    /,
) -> tuple[Floats, int, tuple[int, ...], str, int, float | Floats, float | Floats, int]: ...

# -> separating columns, params, rank, aliased, solver, n_obs, converged, history, deviances
def logistic(
    x: NDArray[Any],
    y: NDArray[Any],
    weights: NDArray[Any] | None,
    offset: NDArray[Any] | None,
    trials: NDArray[Any] | None,
    intercept: bool,
    l2: float,
    solver: str,
    start: NDArray[Any] | None,
    tol: float,
    max_iter: int | None,
    learning_rate: float | None,
    threads: int,
    /,
) -> tuple[
    tuple[int, ...] | None, Floats, int, tuple[int, ...], str, int, bool, Floats, float, float
]: ...
def predict(
    x: NDArray[Any], params: Floats, offset: NDArray[Any] | None, link: str, threads: int, /
) -> Floats: ...
def sigmoid(z: NDArray[Any], threads: int, /) -> Floats: ...
def log1pexp(z: NDArray[Any], threads: int, /) -> Floats: ...
def gram(z: NDArray[Any], weights: NDArray[Any] | None, threads: int, /) -> Floats: ...
def solve_normal(a: NDArray[Any], b: NDArray[Any], threads: int, /) -> tuple[Floats, int, str]: ...
def logistic_derivatives(
    z: NDArray[Any], y: NDArray[Any], beta: NDArray[Any], with_hessian: bool, threads: int, /
) -> tuple[float, Floats, Floats]: ...
