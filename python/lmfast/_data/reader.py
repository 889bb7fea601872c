"""The one reader of a column, whatever its container and its role in the model."""

import re
from collections.abc import Callable, Hashable
from functools import cache

import numpy as np

from lmfast._core.types import Array, Data, Indices
from lmfast._data.arrays import READ_IN_PLACE, as_array, as_numbers, is_real, one_column
from lmfast._data.columns import Factor, Numbers
from lmfast._data.containers import is_masked

# Polars types that NumPy reads rightly, in a tenth of the time that Narwhals takes.
_PLAIN_POLARS = re.compile(r"U?Int(8|16|32|64)|Float(32|64)|Boolean")

EXACT_IN_FLOAT64 = 2**53


def read_column(given: Data, name: str) -> Numbers | Factor:
    """One value stands for a column of one row."""
    kind: type = type(given)
    if kind is np.ndarray:
        return _from_array(given, name)
    if kind is float:
        return Numbers(name, np.array([given]))
    if kind is str:
        return Factor(name, np.zeros(1, np.intp), np.array([given], object))
    return _reader_of(kind)(given, name)


@cache
def _reader_of(kind: type) -> Callable[[Data, str], Numbers | Factor]:
    """Looking for an attribute that a type lacks takes longer than reading a short column."""
    if kind in (Numbers, Factor):
        return lambda column, _: column
    if hasattr(kind, "factorize"):
        return _from_pandas
    if hasattr(kind, "dictionary_encode"):
        return _from_arrow
    return _from_polars if hasattr(kind, "null_count") else _from_array_like


def _from_array_like(given: Data, name: str) -> Numbers | Factor:
    if is_masked(given) and given.dtype.kind in "biu" and given.mask.any():  # They stay exact.
        return _from_array(given.filled(0), name).without(given.mask.ravel())
    return _from_array(_as_exact_array(given, name), name)


def _as_exact_array(given: Data, name: str) -> Array:
    """NumPy would turn a list's NaN into "nan", its huge integers into floats, and its tuples into
    a matrix."""
    if isinstance(given, (list, tuple)) and given and isinstance(given[0], tuple):
        items = (v[0] if isinstance(v, tuple) and len(v) == 1 else v for v in given)
        return np.fromiter(items, object, len(given))
    array = as_array(given, name)
    if hasattr(given, "dtype"):
        return array
    kind = array.dtype.kind
    if kind == "U" or (kind == "f" and (abs(array) >= EXACT_IN_FLOAT64).any()):
        return np.asarray(given, object)
    return array


def _from_array(values: Array, name: str) -> Numbers | Factor:
    if values.ndim != 1:
        values = one_column(values, name) if values.ndim else values.reshape(1)
    kind = values.dtype.kind
    if kind in "US":
        levels, codes = distinct_values(values)
        return Factor(name, codes, levels)
    if kind in "OT":
        distinct, codes = hash_labels(values.tolist(), name)
        return _from_codes(name, codes, distinct)
    return Numbers(name, values)


def _from_pandas(series: Data, name: str) -> Numbers | Factor:
    if hasattr(type(series), "levels"):  # a MultiIndex
        return read_column(series.tolist(), name)
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind != "O":
            return _from_array(series.to_numpy(), name)
        if (
            hasattr(series, "infer_objects")
            and not isinstance(next(iter(series.to_numpy()), ""), str)  # pandas would copy text
            and (plain := series.infer_objects()).dtype.kind in "bi"
        ):
            return Numbers(name, plain.to_numpy())
    elif hasattr(dtype, "categories"):
        codes, categories = _pandas_array(series).codes, dtype.categories
        plain = isinstance(categories.dtype, np.dtype) and categories.dtype.kind != "m"
        levels = categories.to_numpy() if plain else categories.to_numpy(object)
        return Factor(name, codes, levels, declared=True, ordered=True)
    elif hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(_pandas_array(series).__arrow_array__(), name)
    elif hasattr(dtype, "subtype") and dtype.kind != "O":  # sparse
        return _from_array(np.asarray(series), name)
    elif dtype.kind == "f":
        return Numbers(name, series.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    elif dtype.kind in "biu":
        nulls = np.asarray(series.isna())
        values = series.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0))
        return Numbers(name, values, nulls if nulls.any() else None)
    try:
        codes, distinct = series.factorize()
    except TypeError as error:
        raise _unhashable(name, error) from None
    return _from_codes(name, codes, distinct.tolist())


def _pandas_array(values: Data) -> Data:
    """What a Series or an Index holds."""
    return values.array if hasattr(values, "array") else values


@cache
def _plain_arrow_types() -> frozenset[int]:
    import pyarrow

    return frozenset(pyarrow.from_numpy_dtype(dtype).id for dtype in READ_IN_PLACE)


def _from_arrow(array: Data, name: str) -> Numbers | Factor:
    kind = array.type
    if kind.id in _plain_arrow_types() and not array.null_count:
        return Numbers(name, array.to_numpy())
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(kind):
        return _from_dictionary(array, name)
    if types.is_run_end_encoded(kind):
        import pyarrow.compute

        return _from_arrow(pyarrow.compute.run_end_decode(array), name)
    if array.null_count and (types.is_integer(kind) or types.is_boolean(kind)):
        filled = array.fill_null(pyarrow.scalar(0).cast(kind))
        return Numbers(name, np.asarray(filled), np.asarray(array.is_null()))
    if types.is_decimal(kind):
        return _from_decimals(np.asarray(array.cast("float64")), array.to_pylist, name)
    if types.is_string_view(kind):
        array = array.cast("large_string")
    elif not (types.is_string(kind) or types.is_large_string(kind) or getattr(kind, "tz", None)):
        return _from_array(np.asarray(array), name)
    return _from_dictionary(array.dictionary_encode(), name, declared=False)


def _from_dictionary(array: Data, name: str, *, declared: bool = True) -> Numbers | Factor:
    """An Arrow dictionary may hold nulls and duplicates, and each chunk may have its own."""
    entries: list[Hashable] = []
    codes, last, start = [np.empty(0, np.int64)], None, 0
    for chunk in getattr(array, "chunks", [array]):
        if last is None or not chunk.dictionary.equals(last):
            last, start = chunk.dictionary, len(entries)
            entries += last.to_pylist()
        own = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        codes.append(np.where(own < 0, -1, own + start) if start else own)
    joined = codes[1] if len(codes) == 2 else np.concatenate(codes)
    distinct, places = hash_labels(entries, name)
    if len(distinct) < len(entries):
        joined = recode(joined, places)
    return _from_codes(name, joined, distinct, declared=declared, ordered=array.type.ordered)


def _from_polars(series: Data, name: str) -> Numbers | Factor:
    dtype = str(series.dtype)
    if _PLAIN_POLARS.fullmatch(dtype):
        if dtype[0] == "F" or not series.null_count():
            return Numbers(name, series.to_numpy())
        filled = series.fill_null(strategy="zero")
        return Numbers(name, filled.to_numpy(), series.is_null().to_numpy())
    if dtype.startswith(("Decimal", "Int128", "UInt128")):
        return _from_decimals(series.cast(float).to_numpy(), series.to_list, name)
    ordered = dtype.startswith("Enum")
    declared = ordered or dtype.startswith("Categorical")
    if declared or dtype == "String":
        import polars

        text = series if ordered else series.cast(str)
        levels = series.dtype.categories if ordered else text.drop_nulls().unique().sort()
        codes = text.cast(polars.Enum(levels)).to_physical().cast(int).fill_null(-1).to_numpy()
        return _from_codes(name, codes, levels.to_list(), declared=declared, ordered=ordered)
    if dtype == "Null" or getattr(series.dtype, "time_zone", None):
        return read_column(series.to_list(), name)
    return _from_array(series.to_numpy(), name)


def _from_decimals(
    rounded: Array, exact: Callable[[], list[object]], name: str
) -> Numbers | Factor:
    """Long identifiers would merge as floats, so they come from the list that `exact` gives."""
    huge = (abs(rounded) >= EXACT_IN_FLOAT64).any()
    return read_column(exact(), name) if huge else Numbers(name, rounded)


def _from_codes(
    name: str,
    codes: Array,
    distinct: list[Hashable],
    *,
    declared: bool = False,
    ordered: bool = False,
) -> Numbers | Factor:
    """Labels that stand for a missing value are no levels, and plain numbers are numbers."""
    kinds = set(map(type, distinct))
    if kinds != {str} and any(absent := list(map(is_absent, distinct))):
        present = ~np.array(absent)
        codes = recode(codes, np.where(present, np.cumsum(present) - 1, -1))
        distinct = [label for label, gone in zip(distinct, absent, strict=True) if not gone]
        kinds = set(map(type, distinct))
    levels = np.fromiter(distinct, object, len(distinct))
    if all(map(is_real, kinds)) and (numbers := _exact_numbers(levels, kinds)) is not None:
        if not declared:
            return at_codes(Numbers(name, numbers), codes)
        levels = numbers
    return Factor(name, codes, levels, declared, ordered)


def _exact_numbers(levels: Array, kinds: set[type]) -> Array | None:
    """In the plainest dtype that keeps them apart, if one does."""
    if kinds and kinds <= {bool, np.bool_}:
        return levels.astype(bool)
    try:
        whole = kinds and all(issubclass(kind, int | np.integer) for kind in kinds)
        numbers = levels.astype(np.int64 if whole else float)
    except OverflowError:
        return None
    huge = abs(numbers) >= EXACT_IN_FLOAT64
    return numbers if (numbers[huge].astype(object) == levels[huge]).all() else None


def at_codes(values: Numbers, codes: Array) -> Numbers:
    """The value at each code, and a missing one at −1."""
    if not values.rows:
        return Numbers(values.name, np.full(len(codes), np.nan))
    taken, gone = values.take(codes), codes < 0
    return taken.without(gone) if gone.any() else taken


def as_numeric(column: Numbers | Factor) -> Numbers:
    """For a role that takes numbers. Levels that are numbers stand for those."""
    if isinstance(column, Numbers):
        if column.nulls is None and column.values.dtype in READ_IN_PLACE:
            return column
        values = as_numbers(column.with_nan(), column.name)
        return column if values is column.values else Numbers(column.name, values)
    name, codes, levels, *_ = column
    odd = np.array([*(not is_real(type(level)) for level in levels), False])
    if (faulty := odd[codes]).any():
        unreadable = np.array([*(not _reads_as_float(level) for level in levels), False])[codes]
        row = (unreadable if unreadable.any() else faulty).argmax()
        value = levels.tolist()[codes[row]]
        held = f"text, such as {value!r}" if isinstance(value, str) else repr(value)
        raise TypeError(f"{name} holds {held} at row {row}; it must hold real numbers")
    numbers = np.where(odd[:-1], 0, levels.astype(object)) if odd.any() else levels
    return as_numeric(at_codes(Numbers(name, as_numbers(numbers, name)), codes))


def _reads_as_float(label: Data) -> bool:
    try:
        float(label)
    except TypeError, ValueError, OverflowError:
        return False
    return True


def recode(codes: Array, places: Array) -> Indices:
    """The place of each code, and −1 for −1."""
    return np.concatenate([places, [-1]]).astype(np.intp, copy=False).take(codes)


def hash_labels(labels: list[Hashable], name: str) -> tuple[list[Hashable], Indices]:
    """The distinct ones of Python objects, which are slow to sort, and the index of each."""
    try:
        code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    except TypeError as error:
        raise _unhashable(name, error) from None
    return list(code_of), np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels))


def _unhashable(name: str, error: TypeError) -> TypeError:
    return TypeError(f"{name} must have one number or label for each row, but has an {error}")


def distinct_values(values: Array) -> tuple[Array, Indices]:
    """As `np.unique` with the inverse, but sorting only a sample and the rows that it lacks."""
    distinct = np.unique(values[:: 1 + len(values) // 1000])
    if len(distinct) > 200:  # so many that the sample lacks most
        return np.unique(values, return_inverse=True)
    codes = np.searchsorted(distinct, values)
    if len(values) > 1000 and len(rest := values[distinct.take(codes, mode="clip") != values]):
        distinct = np.union1d(distinct, rest)
        codes = np.searchsorted(distinct, values)
    return distinct, codes


def is_absent(value: object) -> bool:
    """NaN, NaT and NA all differ from themselves."""
    if isinstance(value, tuple):
        return any(map(is_absent, value))
    return value is None or str(value == value) != "True"
