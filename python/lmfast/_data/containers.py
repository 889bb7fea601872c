"""Recognises the containers of other libraries, without importing any of them."""

from collections.abc import Callable, Iterator, Mapping

from lmfast._core.types import Data

# Of Polars and Spark, DuckDB, Arrow's readers and datasets, and Ibis.
_LAZY_METHODS = ("collect", "fetchall", "read_all", "scanner", "to_pyarrow_batches")


def _by_type(test: Callable[[type], bool]) -> Callable[[object], bool]:
    """Remembers the answer for each type, since looking for an absent attribute is slow."""
    answers: dict[type, bool] = {}

    def predicate(values: object) -> bool:
        if (answer := answers.get(kind := type(values))) is None:
            answer = answers[kind] = test(kind)
        return answer

    return predicate


def _having(attribute: str) -> Callable[[object], bool]:
    return _by_type(lambda kind: hasattr(kind, attribute))


is_sparse = _having("tocsr")
is_dask = _having("to_delayed")
has_index = _having("iloc")  # a pandas frame or Series
is_pandas_frame = _by_type(
    lambda kind: (
        hasattr(kind, "iloc") and hasattr(kind, "columns") and not hasattr(kind, "to_delayed")
    )
)
has_coords = _having("coords")  # of xarray
is_masked = _having("filled")
is_dict = _by_type(lambda kind: issubclass(kind, Mapping) and not hasattr(kind, "tocsr"))
gives_columns = _by_type(lambda kind: hasattr(kind, "get_column") or hasattr(kind, "num_rows"))
_is_table = _having("columns")
_is_wrapper = _by_type(lambda kind: hasattr(kind, "to_native") or hasattr(kind, "coords"))
_is_lazy = _by_type(
    lambda kind: issubclass(kind, Iterator) or any(hasattr(kind, name) for name in _LAZY_METHODS)
)

# A column of pandas, Polars or Arrow, which NumPy alone could misread.
is_column = _by_type(
    lambda kind: (
        hasattr(kind, "factorize") or (hasattr(kind, "null_count") and not hasattr(kind, "columns"))
    )
)


def is_frame(values: object) -> bool:
    return _is_table(values) or is_dict(values)


def unwrapped(values: Data) -> Data:
    """What is inside an object of Narwhals, or inside an xarray that Dask backs."""
    if not _is_wrapper(values):
        return values
    if hasattr(values, "to_native"):
        return values.to_native()
    return values.data if is_dask(getattr(values, "data", None)) else values


def require_eager(values: object, name: str) -> None:
    if _is_lazy(values):
        raise TypeError(
            f"{name} is a {type(values).__name__}, whose rows are not in memory; collect them into "
            "a frame first, or pass lmfast.Chunks(make_iter), where make_iter() yields batches"
        )
