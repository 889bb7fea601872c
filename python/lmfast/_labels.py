"""Class labels, however they are spelled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfast._inputs import as_array, as_numbers, one_column
from lmfast._runtime import native

Encoded = tuple[NDArray[Any], NDArray[Any]]


def encode(y: Any, weights: NDArray[Any] | None, threads: int) -> Encoded:
    """At least two classes, in order, and the index of each row's class.

    A label that only rows of weight 0 have is no class.
    """
    classes, codes = find_classes(y, threads)
    if len(classes) == 0:
        raise ValueError("y has no rows")
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
    if (
        len(classes) > 2
        and weights is not None
        and len(weights) == len(codes)
        and not weights.all()
    ):
        codes = codes.astype(np.int64, copy=False)
        counted = np.bincount(codes, weights != 0) > 0
        if counted.sum() >= 2:
            classes, codes = classes[counted], np.maximum(np.cumsum(counted) - 1, 0)[codes]
    classes.flags.writeable = False
    return classes, codes


def encode_many(y: Any, weights: NDArray[Any] | None, threads: int) -> Encoded:
    """`encode`, refusing a response that is a measurement rather than a class."""
    classes, codes = encode(y, weights, threads)
    if len(classes) > 20 and 2 * len(classes) > len(codes):
        raise ValueError(
            f"y has {len(classes)} different labels in {len(codes)} rows: too many to be classes"
        )
    return classes, codes


def find_classes(y: Any, threads: int) -> Encoded:
    """The distinct labels, in order, and the index of each row's."""
    if hasattr(y, "iloc") and y.shape[1:] == (1,):
        y = y.iloc[:, 0]
    labels = one_column(as_array(y, "y"), "y")
    kind = labels.dtype.kind
    categories = None if labels is y else getattr(getattr(y, "dtype", None), "categories", None)
    if kind == "c":
        raise TypeError("y holds complex numbers; labels must be real numbers, booleans or text")
    if kind in "bfiu" and categories is None:
        numbers = as_numbers(labels, "y")
        if found := native.distinct_labels(numbers, threads):
            return np.array(found, labels.dtype), _numeric_codes(numbers, found)
    if kind == "U" and not isinstance(y, np.ndarray):
        labels = one_column(np.asarray(y, dtype=object), "y")  # or NaN would have become "nan"
    classes, codes = _hash(labels.tolist()) if labels.dtype.kind == "O" else _search(labels)
    for code, label in enumerate(classes):
        if _is_missing(label):
            raise ValueError(
                f"y has {label} at row {np.argmax(codes == code)}; every row needs a label"
            )
    order = _order(classes, categories)
    classes = classes[order]
    if classes.dtype.kind == "O" and len(set(map(type, classes))) == 1 and np.isscalar(classes[0]):
        classes = np.array(classes.tolist())
    return classes, np.argsort(order)[codes]


def _numeric_codes(numbers: NDArray[Any], classes: list[float]) -> NDArray[Any]:
    if classes == list(range(len(classes))):
        return numbers
    if len(classes) > 16:
        return np.searchsorted(classes, numbers)
    codes = np.zeros(len(numbers), np.uint8)
    for label in np.array(classes[1:], numbers.dtype):
        codes += numbers >= label
    return codes


def _hash(labels: list[Any]) -> Encoded:
    """For Python objects, which are slow to sort."""
    code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int64, len(labels))
    return np.fromiter(code_of, object, len(code_of)), codes


def _search(labels: NDArray[Any]) -> Encoded:
    """Sorts only a sample, and the rows whose label the sample lacks."""
    classes = np.unique(labels[:: 1 + len(labels) // 1000])
    codes = np.searchsorted(classes, labels)
    unseen = labels[classes.take(codes, mode="clip") != labels]
    if len(unseen):
        classes = np.union1d(classes, unseen)
        codes = np.searchsorted(classes, labels)
    return classes, codes


def _is_missing(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return not np.isfinite(label)
    return label is None or str(label == label) != "True"  # NaT and NA differ from themselves


def _order(classes: NDArray[Any], categories: Any) -> NDArray[np.intp]:
    """Sorted, or in a categorical's own order."""
    if categories is not None:
        rank_of = {category: rank for rank, category in enumerate(categories)}
        return np.argsort([rank_of[label] for label in classes])
    try:
        return np.argsort(classes, kind="stable")
    except TypeError:
        kinds = sorted({type(label).__name__ for label in classes})
        raise TypeError(f"y mixes labels of types {' and '.join(kinds)}") from None
