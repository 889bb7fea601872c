# Every _lmfast_<isa> extension has this interface. `threads` of 0 means every available CPU.
from collections.abc import Callable, Sequence
from typing import ClassVar

from lmfast._core.options import RegressionOptions, SolverOptions
from lmfast._core.types import (
    Array,
    Covariance,
    CsrArrays,
    Fields,
    Floats,
    Indices,
    Output,
)
from lmfast._data.model_data import ModelData

# Columns of numbers, or int64 codes with the row of contrasts for each; and the number of columns.
type Part = tuple[Array, CsrArrays | None, int]

class Table:
    """Dense columns at their places, with either sparse rows or interactions at theirs.

    One that `remote_tables` made stands for rows that lie in a source's chunks.
    """

    ndim: int
    shape: tuple[int, ...]
    def __init__(
        self,
        shape: tuple[int, ...],
        dense: list[tuple[int, Array]],
        sparse: CsrArrays | None,
        interactions: list[tuple[int, list[Part]]],
        epsilons: Floats | float,
        names: list[str],
        threads: int,
        /,
    ) -> None: ...
    def __len__(self) -> int: ...

# One or two dimensions of float64, float32, float16, int64, uint8 or bool.
type View = Array | Table

# Each has its members as attributes. The keys of `__members__` are the names that users write.
class Errors:
    __members__: ClassVar[dict[str, Errors]]
    auto: ClassVar[Errors]
    none: ClassVar[Errors]

class Solver:
    __members__: ClassVar[dict[str, Solver]]

class Method:
    __members__: ClassVar[dict[str, Method]]

# params, stderr, n_obs, status
type Many = tuple[Floats, Floats, Array, Array]

# An array, or None, for each of X, y, weights, offset, trials, groups and absorbed factors.
type Chunk = Sequence[View | None]

eigen: str
compiler: str

def available_cpus() -> int: ...
def dense_rows(x: View, rows: list[int] | None, /) -> Floats: ...
def table_from_arrow(stream: object, names: list[str], /) -> Table | None: ...
def is_canonical(starts: Array, columns: Array, cols: int, /) -> bool: ...
def splines(x: Array, breaks: Floats, coefficients: Floats, /) -> Floats: ...
def with_nan(arrays: list[Array], threads: int, /) -> list[int]: ...
def distinct_labels(y: View, threads: int, /) -> list[float] | None: ...

# `family` is a name in cpp/lmfast/family/family.cpp. With `one` target or score, `params` is a
# vector. -> the fields of the result, with `separation` if the data are separated
def fit(
    family: str,
    data: ModelData,
    one: bool,
    options: RegressionOptions | None,
    solver: SolverOptions | None,
    threads: int,
    /,
) -> Fields: ...

# `starts` has the number of each factor's first level, and lastly the number of levels.
def fit_effects(
    family: str,
    data: ModelData,
    one: bool,
    options: RegressionOptions | None,
    solver: SolverOptions | None,
    codes: View,
    starts: Sequence[int],
    threads: int,
    /,
) -> Fields: ...

# The factor's indicators are the columns of X from `first` on.
def fit_factor(
    family: str,
    data: ModelData,
    one: bool,
    options: RegressionOptions | None,
    solver: SolverOptions | None,
    codes: View,
    levels: int,
    first: int,
    threads: int,
    /,
) -> Fields: ...

# -> the least of some int64 values, and for each number from there on whether it occurs
def occurring(values: Array, /) -> tuple[int, Array] | None: ...
def default_lags(rows: int, /) -> int: ...

# The grid multiplies the penalties in `options`.
# -> the loss, its gradient, and its observed and expected Hessians
def family_derivatives(
    family: str, data: ModelData, params: Floats, /
) -> tuple[float, Floats, Floats, Floats]: ...

# -> the fields of each fit, strengths, held-out losses and weights, whether the splits converged
def path(
    family: str,
    data: ModelData,
    one: bool,
    options: RegressionOptions | None,
    grid: tuple[list[float], int, float | None, bool, Callable[[], object] | None],
    splits: tuple[View | None, ...],
    threads: int,
    /,
) -> tuple[list[Fields], list[float], Floats, Floats, bool]: ...

class RidgeSearch:
    def __init__(self, data: ModelData, intercept: bool, threads: int, /) -> None: ...
    # -> weighted sums of squares (ridges, targets), and any errors (ridges·targets, rows)
    def leave_one_out(
        self, ridges: list[float], with_errors: bool, threads: int, /
    ) -> tuple[Floats, Floats]: ...
    def fit(self, y: View, one: bool, l2: float, threads: int, /) -> Fields: ...

def fit_groups(
    family: str,
    data: ModelData,
    options: RegressionOptions | None,
    rows: View,
    starts: View,
    threads: int,
    /,
) -> Many: ...
def rolling(
    data: ModelData,
    options: RegressionOptions | None,
    window: int,
    least_rows: int,
    threads: int,
    /,
) -> Many: ...

# -> the rows in the order of their codes, and where each code starts
def rows_by_group(codes: View, count: int, /) -> tuple[Indices, Indices]: ...

# Requests and summaries are flat arrays.
def first_pass(
    chunk: Chunk, intercept: bool, with_targets: bool, with_gram: bool, threads: int, /
) -> Floats: ...
def merge_first_passes(first: Floats | None, second: Floats | None, /) -> Floats: ...
def checksums(chunk: Chunk, threads: int, /) -> Floats: ...
def remote_tables(
    ask: Callable[[Floats, bool], Floats],
    first_pass: Floats | None,
    row_shapes: list[tuple[int, ...] | None],
    class_and_group_weights: list[Floats],
    /,
) -> list[Table | None]: ...
def answer(request: Floats, chunk: Chunk, threads: int, /) -> Floats: ...
def merge_answers(request: Floats, first: Floats, second: Floats, /) -> Floats: ...
def triangle(
    x: View, y: View, weights: View | None, intercept: bool, threads: int, /
) -> Floats: ...
def merge_triangles(first: Floats, second: Floats, /) -> Floats: ...
def select_columns(triangle: Floats, columns: list[int], threads: int, /) -> Floats: ...
def fit_triangle(
    triangle: Floats, one_target: bool, options: RegressionOptions | None, threads: int, /
) -> Fields: ...
def class_summary(
    x: View,
    y: View,
    weights: View | None,
    classes: int,
    model: str,
    all_rows: bool,
    threads: int,
    /,
) -> Floats: ...
def merge_class_summaries(first: Floats, second: Floats, /) -> Floats: ...

# These return a row for each target.
def sigmas(covariance: Covariance, /) -> Floats: ...
def standard_errors(covariance: Covariance, threads: int, /) -> Floats: ...
def covariance_matrices(covariance: Covariance, threads: int, /) -> Floats: ...
def score_errors(covariance: Covariance, x: View, threads: int, /) -> Floats: ...
def wald_statistics(
    covariance: Covariance, contrasts: Floats, gaps: Floats, threads: int, /
) -> Floats: ...

# These hold for all targets.
def unit_leverages(covariance: Covariance, x: View, threads: int, /) -> Floats: ...
def dependencies(covariance: Covariance, /) -> list[list[int]]: ...

# (x, y, classes, weights, priors, summary, *settings, threads) -> GenerativeFit from `priors` on
def lda(*arguments: object) -> tuple[Floats | int, ...]: ...

qda = gaussian_nb = bernoulli_nb = lda

def predict_linear(
    x: View, params: Floats, offset: View | None, indicators: bool, output: Output, threads: int, /
) -> Floats: ...
def predict_from_coef(
    x: View, coef: Floats, intercepts: Floats, output: Output, threads: int, /
) -> Floats: ...
def predict_local(
    x: View, means: Floats, params: Floats, output: Output, threads: int, /
) -> Floats: ...
def predict_quadratic(
    x: View,
    means: Floats,
    scale: Floats,
    whitening: Floats,
    constants: Floats,
    output: Output,
    threads: int,
    /,
) -> Floats: ...
def inverse_link(family: str, z: View, threads: int, /) -> Floats: ...
def log1pexp(z: View, threads: int, /) -> Floats: ...
def softmax(z: View, output: Output, threads: int, /) -> Floats: ...
def gram(z: View, weights: View | None, threads: int, /) -> Floats: ...
def solve_normal(a: View, b: View, threads: int, /) -> tuple[Floats, int, str]: ...

# `params` has a column for each class but the first. -> loss, gradient (transposed), Hessian
def derivatives(
    z: View, y: View, params: View, with_hessian: bool, threads: int, /
) -> tuple[float, Floats, Floats]: ...
