"""Reads the columns of pandas, Polars and Arrow frames and of dicts, and codes their categories."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lmfast._inputs import READ_IN_PLACE, Names, as_array, as_numbers, column_names, is_real
from lmfast._labels import categories_of, hash_labels, is_absent
from lmfast._runtime import native

# For each column: its name, its levels or None for numbers, and how many levels get no term.
Coding: TypeAlias = tuple[tuple[Hashable, tuple[Any, ...] | None, int], ...]


# Types of Polars and Arrow that NumPy reads rightly, in a tenth of the time that Narwhals takes.
_PLAIN_NUMBERS = re.compile(r"u?int(8|16|32|64)|float(32|64)?|double", re.IGNORECASE)


class Column(NamedTuple):
    """Numbers, with NaN where missing; or indices into `levels`, with −1."""

    name: Hashable
    values: NDArray[Any]
    levels: list[Any] | None = None
    boolean: bool = False  # though missing values have made floats of it

    def missing(self) -> NDArray[np.bool_]:
        return self.values < 0 if self.levels is not None else self.values != self.values

    def take(self, rows: NDArray[np.bool_]) -> "Column":
        return self._replace(values=self.values[rows])


def is_frame(X: Any) -> bool:
    return isinstance(X, Mapping) or hasattr(type(X), "columns")


def unwrapped(values: Any) -> Any:
    """What is inside an object of Narwhals, with its index and its order of categories."""
    return values.to_native() if hasattr(type(values), "to_native") else values


def as_frame(X: Any, names: Names | None = None) -> Any:
    """The frame that a pandas Series stands for: a row labelled by `names`, or a factor."""
    X = unwrapped(X)
    if not hasattr(X, "iloc") or X.ndim != 1:
        return X
    telling = names and (isinstance(names[0], str) or 1 < len(names) == len(X))
    if telling and all(name in X.index for name in names or ()):
        return X.to_dict()
    return X.to_frame() if X.dtype.kind in "OUT" else X


def labels_of(frame: Any) -> Names:
    if hasattr(type(frame), "collect"):
        raise TypeError("X is a lazy frame; call its collect() first")
    names = tuple(frame) if isinstance(frame, Mapping) else column_names(frame) or ()
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has more than one column named {twice!r}")
    return names


def native_column(frame: Any, name: Hashable, argument: str) -> Any:
    if name not in labels_of(frame):
        raise ValueError(f"{argument} is {name!r}, but the frame has no such column")
    values = frame[name]
    return np.nan if values is None else values


def count_rows(frame: Any) -> int:
    if not isinstance(frame, Mapping):
        return int(frame.shape[0]) if hasattr(frame, "shape") else len(frame)
    first: Any = next(iter(frame.values()), 0)
    return len(first) if np.ndim(first) else 1


def read_columns(frame: Any, names: Iterable[Hashable] | None = None) -> list[Column]:
    present = labels_of(frame)
    wanted = present if names is None else tuple(names)
    if lacking := set(wanted).difference(present):
        raise ValueError(f"X lacks the columns {[name for name in wanted if name in lacking]}")
    if isinstance(frame, Mapping):
        columns = [_from_values(name, frame[name]) for name in wanted]
        if len({len(column.values) for column in columns}) > 1:
            raise ValueError("the entries of X differ in length")
        return columns
    if hasattr(frame, "iloc"):
        if len(wanted) > 2 + len(present) / 2 and (array := as_one_array(frame)) is not None:
            by_name = dict(zip(present, array.T, strict=True))
            return [Column(name, by_name[name]) for name in wanted]
        return [_from_pandas(name, frame[name]) for name in wanted]
    if not (hasattr(frame, "get_column") or hasattr(frame, "num_rows")):
        import narwhals

        frame = narwhals.from_native(frame, eager_only=True)
    return [_from_values(name, frame[name]) for name in wanted]


def _from_values(name: Hashable, given: Any) -> Column:
    kind = type(given)
    if hasattr(kind, "iloc"):
        return _from_pandas(name, given)
    if hasattr(kind, "null_count") and _PLAIN_NUMBERS.fullmatch(
        str(given.dtype if hasattr(kind, "dtype") else given.type)
    ):
        return _from_array(name, np.asarray(given))
    if hasattr(given, "codes"):
        return Column(name, given.codes, _plain(given.categories.tolist()))
    if hasattr(getattr(given, "type", None), "index_type"):
        whole = given.combine_chunks() if hasattr(given, "chunks") else given
        codes = whole.indices.cast("int64").fill_null(-1).to_numpy()
        return Column(name, codes, _plain(categories_of(whole)))
    if hasattr(given, "dictionary_encode") and not hasattr(given, "chunks"):  # one Arrow array
        import pyarrow

        given = pyarrow.chunked_array([given])
    if hasattr(given, "chunks") or hasattr(given, "to_frame"):
        import narwhals

        return _from_narwhals(name, narwhals.from_native(given, series_only=True))
    return _from_array(name, given)


def _from_array(name: Hashable, given: Any) -> Column:
    values = np.atleast_1d(as_array(given, f"column {name!r}"))
    if values.ndim != 1:
        raise ValueError(f"column {name!r} must have one value for each row")
    if values.dtype.kind not in "OUT":
        return Column(name, as_numbers(values, f"column {name!r}"))
    distinct, codes = hash_labels(np.atleast_1d(np.asarray(given, object)).tolist())
    known = np.array([not is_absent(label) for label in distinct], bool)
    return _from_codes(
        name, np.where(known, np.cumsum(known) - 1, -1)[codes], list(distinct[known])
    )


def _from_pandas(name: Hashable, series: Any) -> Column:
    dtype = series.dtype
    if hasattr(dtype, "categories"):
        return Column(name, series.array.codes, _plain(dtype.categories.tolist()))
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):
        return _from_values(name, series.array.__arrow_array__())
    if dtype.kind in "OUT":
        codes, distinct = series.factorize()
        return _from_codes(name, codes, distinct.tolist())
    if isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return _from_array(name, series.to_numpy())
    if series.hasnans and dtype.kind != "f":
        return Column(name, series.to_numpy(float), boolean=dtype.kind == "b")
    return _from_array(name, series.to_numpy(getattr(dtype, "numpy_dtype", None)))


def _from_narwhals(name: Hashable, series: Any) -> Column:
    import narwhals

    dtype = series.dtype
    if dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum):
        text = series.cast(narwhals.String)
        ordered = dtype == narwhals.Enum
        levels = list(dtype.categories) if ordered else sorted(text.drop_nulls().unique().to_list())
        if not levels:
            return Column(name, np.full(len(series), np.nan))
        codes = text.replace_strict(levels, range(len(levels)), return_dtype=narwhals.Int64)
        return Column(name, codes.fill_null(-1).to_numpy(), levels)
    boolean = dtype == narwhals.Boolean
    if dtype in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128) or (
        boolean and series.null_count()
    ):
        series = series.cast(narwhals.Float64)
    return _from_array(name, series.to_numpy())._replace(boolean=boolean)


def _from_codes(name: Hashable, codes: NDArray[Any], distinct: list[Any]) -> Column:
    """Objects that are all numbers are numbers, and text is sorted into levels."""
    if all(is_real(type(value)) for value in distinct):
        boolean = all(isinstance(value, bool | np.bool_) for value in distinct)
        return Column(name, np.array([*distinct, np.nan], float)[codes], boolean=boolean)
    if odd := [value for value in distinct if not isinstance(value, str)]:
        raise TypeError(
            f"column {name!r} holds {odd[0]!r}; a column must hold only numbers or only text, or "
            "have a categorical dtype"
        )
    order = sorted(range(len(distinct)), key=distinct.__getitem__)
    return Column(name, np.append(np.argsort(order), -1)[codes], [str(distinct[k]) for k in order])


def _plain(levels: list[Any]) -> list[Any]:
    return [level if type(level) in (str, int, float, bool) else str(level) for level in levels]


def learn_coding(columns: list[Column], intercept: bool) -> Coding:
    """Treatment coding of the levels that occur. With no intercept, the first factor keeps all."""
    coding: list[tuple[Hashable, tuple[Any, ...] | None, int]] = []
    skipped = int(intercept)
    for name, values, levels, _ in columns:
        if levels is None:
            coding.append((name, None, 0))
            continue
        counts = np.bincount(
            values[values >= 0] if values.min(initial=0) < 0 else values, minlength=1
        )
        coding.append((name, tuple(levels[k] for k in np.flatnonzero(counts)), skipped))
        skipped = 1
    return tuple(coding)


def term_names(coding: Coding) -> Names:
    names: list[Hashable] = []
    for name, levels, skipped in coding:
        mark = "T." if skipped else ""
        names += [name] if levels is None else [f"{name}[{mark}{v}]" for v in levels[skipped:]]
    if len(set(names)) < len(names):
        raise ValueError("X has a column with the name of another column's level; rename it")
    return tuple(names)


def conform(column: Column, levels: tuple[Any, ...] | None) -> tuple[Column, NDArray[np.intp]]:
    """A column of the kind that the fit saw, and the fit's index of each of its own levels."""
    name, values, own, _ = column
    if levels is None:
        if own is not None and not all(is_real(type(level)) for level in own):
            raise TypeError(f"column {name!r} holds text, but must hold numbers")
        return column if own is None else _from_codes(name, values, own), np.empty(0, np.intp)
    if own is None:
        distinct, values = np.unique(values, return_inverse=True)
        values, own = np.where(column.missing(), -1, values), distinct.tolist()
    index_of = {level: index for index, level in enumerate(levels)}
    indices = np.array([*(index_of.get(level, -1) for level in own), 0], np.intp)
    if indices.min() < 0 and (unseen := indices[values] < 0).any():
        level = own[values[unseen.argmax()]]
        raise ValueError(f"column {name!r} has the level {level!r}, which the fit never saw")
    return Column(name, values, own), indices[:-1]


def require_complete(columns: Iterable[Column]) -> None:
    for column in columns:
        if (missing := column.missing()).any():
            raise ValueError(
                f"X has a missing value at row {missing.argmax()}, column {column.name!r}; "
                "missing='drop' leaves such rows out"
            )


def to_table(
    columns: list[Column], coding: Coding, rows: int, blank: NDArray[np.bool_] | None = None
) -> native.Table:
    """The core's view of the columns, with zeros in the `blank` rows. Levels stay sparse."""
    dense, coded = [], []
    epsilons: list[float] = []
    for given, (_, levels, skipped) in zip(columns, coding, strict=True):
        column = given
        if blank is not None:
            nothing = np.nan if levels is not None and given.levels is None else -1
            column = given._replace(values=np.where(blank, nothing, given.values))
        column, indices = conform(column, levels)
        if levels is None:
            dense.append(
                (
                    len(epsilons),
                    column.values if blank is None else np.where(blank, 0, column.values),
                )
            )
            epsilons.append(epsilon_of(column.values.dtype))
            continue
        places = np.where(indices < skipped, -1, len(epsilons) + indices - skipped)
        codes = column.values.astype(np.int64, copy=False)
        if blank is not None:
            codes = np.where(blank, len(places), codes)
        elif codes.min(initial=0) < 0:
            require_complete([column])
        coded.append((codes, [*places.tolist(), -1]))
        epsilons += [epsilon_of(np.dtype(float))] * len(levels[skipped:])
    names = list(map(repr, term_names(coding)))
    return native.Table((rows, len(names)), dense, None, coded, np.array(epsilons), names)


def as_one_array(frame: Any) -> NDArray[Any] | None:
    """A pandas frame of one dtype, unless that needs a copy that outlasts reading by column."""
    if not hasattr(frame, "iloc"):
        return None
    (rows, cols), dtypes = frame.shape, set(frame.dtypes.tolist())
    if len(dtypes) != 1 or not dtypes <= READ_IN_PLACE:
        return None
    if rows * cols > 2**16 and rows > 20 * cols:
        head = frame.iloc[:1]
        if not np.may_share_memory(head.to_numpy(), head.to_numpy()):
            return None
    return np.asarray(frame.to_numpy())


def epsilon_of(dtype: np.dtype[Any]) -> float:
    return 2.0**-23 if dtype.kind == "f" and dtype.itemsize <= 4 else 2.0**-52
