"""Labels of classes and clusters, however they are spelled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfast._inputs import Remote, as_array, as_numbers, one_column
from lmfast._runtime import native, threads

Encoded = tuple[NDArray[Any], NDArray[Any]]


def encode(y: Any, weights: NDArray[Any] | None, n_threads: int) -> Encoded:
    """At least two classes, in order, and the index of each row's class.

    A label that only rows of weight 0 have is no class.
    """
    classes, codes = find_classes(y, n_threads)
    if len(classes) == 0:
        raise ValueError("y has no rows")
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
    if (
        len(classes) > 2
        and isinstance(weights, np.ndarray)
        and len(weights) == len(codes)
        and not weights.all()
    ):
        codes = codes.astype(np.int64, copy=False)
        counted = np.bincount(codes, weights != 0) > 0
        if counted.sum() >= 2:
            classes, codes = classes[counted], np.maximum(np.cumsum(counted) - 1, 0)[codes]
    classes.flags.writeable = False
    return classes, codes


def encode_many(y: Any, weights: NDArray[Any] | None, n_threads: int) -> Encoded:
    """`encode`, refusing a response that is a measurement rather than a class."""
    classes, codes = encode(y, weights, n_threads)
    if len(classes) > 20 and 2 * len(classes) > len(codes):
        raise ValueError(
            f"y has {len(classes)} different labels in {len(codes)} rows: too many to be classes"
        )
    return classes, codes


def find_classes(y: Any, n_threads: int) -> Encoded:
    """The distinct labels, in order, and the index of each row's."""
    if isinstance(y, Remote):
        return y.labels, y  # type: ignore[return-value]
    y, labels = as_labels(y, "y")
    kind = labels.dtype.kind
    categories = None if labels is y else categories_of(y)
    if kind == "c":
        raise TypeError("y holds complex numbers; labels must be real numbers, booleans or text")
    if kind in "bfiu" and categories is None:
        numbers = as_numbers(labels, "y")
        if found := native.distinct_labels(numbers, n_threads):
            return np.array(found, labels.dtype), _numeric_codes(numbers, found)
    classes, codes = _factorize(labels, "y")
    classes, order = sort_classes(classes, categories)
    return classes, np.argsort(order)[codes]


def sort_classes(classes: NDArray[Any], categories: Any, name: str = "y") -> Encoded:
    """Distinct labels in order and in the plainest dtype, and where each came from."""
    order = _order(classes, categories, name)
    classes = classes[order]
    if classes.dtype.kind == "O" and len(set(map(type, classes))) == 1 and np.isscalar(classes[0]):
        classes = np.array(classes.tolist())
    return classes, order


def class_indices(y: Any, classes: NDArray[Any]) -> NDArray[np.intp]:
    """The place of each row's label among a fit's classes."""
    labels, codes = find_classes(y, threads())
    place_of = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in place_of]:
        raise ValueError(f"y has the label {unknown[0]!r}, which is not among the fit's classes")
    return np.array([place_of[label] for label in labels.tolist()], np.intp)[codes.astype(np.intp)]


def cluster_codes(cluster: Any, name: str = "cluster") -> NDArray[Any]:
    """A small whole number for each row, the same for rows with the same label."""
    if isinstance(cluster, Remote):
        return cluster  # type: ignore[return-value]
    if hasattr(cluster, "isna") and categories_of(cluster) is not None and not cluster.isna().any():
        cluster = getattr(cluster, "cat", cluster).codes
    _, labels = as_labels(cluster, name)
    if labels.dtype.kind in "fiu" and len(labels):
        least = labels.min()
        if labels.max().item() - least.item() < 4 * len(labels):
            with np.errstate(invalid="ignore"):
                whole = labels.astype(np.int64, copy=False)
            if whole is labels or np.array_equal(whole, labels):
                return whole - int(least) if least else whole
    return _factorize(labels, name)[1]


def factorize(values: Any, name: str) -> Encoded:
    """The distinct labels, in any order, and the index of each row's."""
    return _factorize(as_labels(values, name)[1], name)


def categories_of(values: Any) -> Any:
    """The levels of a pandas categorical, a Polars enum or an Arrow dictionary, in their order."""
    if hasattr(getattr(values, "type", None), "index_type"):
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        return whole.dictionary.to_pylist()
    categories = getattr(getattr(values, "dtype", None), "categories", None)
    return categories if hasattr(categories, "to_list") else None


def as_labels(values: Any, name: str) -> tuple[Any, NDArray[Any]]:
    """`values`, or its only column; and that as an array."""
    if hasattr(values, "iloc") and values.shape[1:] == (1,):
        values = values.iloc[:, 0]
    if isinstance(values, list | tuple) and any(isinstance(v, tuple) for v in values[:1]):
        values = np.fromiter((v[0] if len(v) == 1 else v for v in values), object, len(values))
    labels = as_array(values, name)
    if not hasattr(values, "dtype") and (
        labels.dtype.kind == "U" or (labels.dtype.kind == "f" and (np.abs(labels) >= 2**53).any())
    ):
        labels = np.asarray(values, dtype=object)  # or NaN becomes "nan", and huge integers merge
    return values, one_column(labels, name)


def _factorize(labels: NDArray[Any], name: str) -> Encoded:
    distinct, codes = hash_labels(labels.tolist()) if labels.dtype.kind == "O" else _search(labels)
    if distinct.dtype.kind == "O":
        missing = np.fromiter(map(is_missing, distinct), bool)
    else:
        missing = ~np.isfinite(distinct) if distinct.dtype.kind == "f" else distinct != distinct
    if missing.any():
        row = missing[codes].argmax()
        raise ValueError(f"{name} has {labels[row]} at row {row}; every row needs a label")
    return distinct, codes


def _numeric_codes(numbers: NDArray[Any], classes: list[float]) -> NDArray[Any]:
    if classes == list(range(len(classes))):
        return numbers
    if len(classes) > 16:
        return np.searchsorted(classes, numbers)
    codes = np.zeros(len(numbers), np.uint8)
    for label in np.array(classes[1:], numbers.dtype):
        codes += numbers >= label
    return codes


def hash_labels(labels: list[Any]) -> Encoded:
    """For Python objects, which are slow to sort."""
    code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int64, len(labels))
    return np.fromiter(code_of, object, len(code_of)), codes


def _search(labels: NDArray[Any]) -> Encoded:
    """Sorts only a sample, and the rows whose label the sample lacks."""
    classes = np.unique(labels[:: 1 + len(labels) // 1000])
    if len(classes) > 200:  # so many that the sample lacks most
        return np.unique(labels, return_inverse=True)
    codes = np.searchsorted(classes, labels)
    unseen = labels[classes.take(codes, mode="clip") != labels]
    if len(unseen):
        classes = np.union1d(classes, unseen)
        codes = np.searchsorted(classes, labels)
    return classes, codes


def is_absent(value: Any) -> bool:
    """Missing, for data in which infinity is an error of its own."""
    return bool(value != value) if isinstance(value, float | np.floating) else is_missing(value)


def is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(is_missing, label))
    if isinstance(label, float | np.floating):
        return not np.isfinite(label)
    return label is None or str(label == label) != "True"  # NaT and NA differ from themselves


def _order(classes: NDArray[Any], categories: Any, name: str) -> NDArray[np.intp]:
    """Sorted, or in a categorical's own order."""
    if categories is not None:
        rank_of = {category: rank for rank, category in enumerate(categories)}
        return np.argsort([rank_of[label] for label in classes])
    try:
        return np.argsort(classes, kind="stable")
    except TypeError:
        kinds = sorted({type(label).__name__ for label in classes})
        raise TypeError(f"{name} mixes labels of types {' and '.join(kinds)}") from None
