"""Class labels, however they are spelled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfast._inputs import as_array, as_numbers, one_column
from lmfast._runtime import native


def encode(y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The classes in order, and the index of each row's class."""
    labels = one_column(as_array(y, "y"), "y")
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        labels = one_column(np.asarray(y, dtype=object), "y")  # or NaN would become "nan"
    if labels.dtype.kind == "c":
        raise TypeError("y holds complex numbers; labels must be real numbers, booleans or text")
    if labels.dtype.kind == "O":
        classes, codes = _encode_objects(labels.tolist())
    else:
        classes, codes = np.unique(labels, return_inverse=True)
    for code, label in enumerate(classes):
        if _is_missing(label):
            row = np.argmax(codes == code)
            raise ValueError(f"y has {label} at row {row}; every row needs a label")
    ranks = _category_ranks(y, classes)
    try:
        order = np.argsort(classes if ranks is None else ranks, kind="stable")
    except TypeError:
        kinds = sorted({type(label).__name__ for label in classes})
        raise TypeError(f"y mixes labels of types {' and '.join(kinds)}") from None
    classes = classes[order]
    if classes.dtype.kind == "O" and len(set(map(type, classes))) == 1 and np.isscalar(classes[0]):
        classes = np.array(classes.tolist())
    return classes, np.argsort(order)[codes]


def _encode_objects(labels: list[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Hashing is much faster than sorting Python objects."""
    code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int64, len(labels))
    return np.fromiter(code_of, object, len(code_of)), codes


def _is_missing(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return not np.isfinite(label)
    return (
        label is None or str(label == label) != "True"
    )  # NaT and pandas.NA differ from themselves


def _category_ranks(y: Any, classes: NDArray[Any]) -> list[int] | None:
    """Where each class stands in a categorical's own order."""
    categories = getattr(getattr(y, "dtype", None), "categories", None)
    if categories is None:
        return None
    rank_of = {category: rank for rank, category in enumerate(categories)}
    return [rank_of[label] for label in classes]


def encode_binary(y: Any, threads: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The two classes, and for each row 1 if it has the second."""
    labels = one_column(as_array(y, "y"), "y")
    if labels.dtype.kind in "bfiu" and (
        labels is y or not hasattr(getattr(y, "dtype", None), "categories")
    ):
        numbers = as_numbers(labels, "y")
        if pair := native.two_labels(numbers, threads):
            return np.array(pair, labels.dtype), numbers if pair == (0, 1) else numbers == pair[1]
    classes, codes = encode(y)
    if len(classes) == 0:
        raise ValueError("y has no rows")
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
    if len(classes) > 2:
        raise ValueError(
            f"y has {len(classes)} different labels, starting with {classes[:3].tolist()}, but "
            "two are needed; for counts of successes, pass trials"
        )
    return classes, codes
