"""Results as plain JSON values. Nothing in them is ever evaluated."""

import math
from typing import Any

import numpy as np

from lmfast._results import Result

_NOT_FINITE = ("nan", "inf", "-inf")


def encode(value: Any) -> Any:
    if isinstance(value, Result):
        if getattr(value, "formula", None) is not None:
            raise ValueError("a formula is code, which from_dict never evaluates; pickle this fit")
        state = value.__getstate__()
        return {"type": type(value).__name__} | {name: encode(item) for name, item in state.items()}
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.str, "shape": list(value.shape), "data": _encode_items(value)}
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"JSON has no form for the name or label {value!r}; pickle this fit")


def _encode_items(array: Any) -> list[Any]:
    flat = array.ravel()
    if array.dtype.kind in "mM":
        flat = flat.view(np.int64)
    elif array.dtype.kind == "S":
        flat = np.char.decode(flat, "latin-1")
    plain = flat.dtype.kind in "biuU" or (flat.dtype.kind == "f" and np.isfinite(flat).all())
    return list(flat.tolist() if plain else map(encode, flat.tolist()))


def from_dict(stored: dict[str, Any]) -> Any:
    """The result that `to_dict()` described, with the same predictions bit for bit."""
    if not isinstance(stored, dict):
        raise TypeError(f"from_dict takes what to_dict() returned, not {type(stored).__name__}")
    if type(version := stored.get("format")) is not int or version < 2:
        raise ValueError("this is not a stored lmfast model: it has no valid format number")
    Result.require_known_format(version)
    try:
        return _decode_result(stored)
    except (
        KeyError,
        IndexError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(f"this stored model is damaged: {error!r}") from None


def _decode_result(stored: dict[str, Any]) -> Result:
    import lmfast

    kinds = [getattr(lmfast, name) for name in lmfast.__all__ if name == stored["type"]]
    if not (kinds and isinstance(kinds[0], type) and issubclass(kinds[0], Result)):
        raise ValueError(f"this stored model has the unknown type {stored['type']!r}")
    if stored.get("formula") is not None or stored.get("_spec") is not None:
        raise ValueError("this stored model holds a formula, which from_dict never evaluates")
    result = object.__new__(kinds[0])
    result.__setstate__({name: _decode(item) for name, item in stored.items()})
    return result


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode, value))
    if not isinstance(value, dict):
        return value
    if "type" in value:
        return _decode_result(value)
    if "float" in value:
        return float(_NOT_FINITE[_NOT_FINITE.index(value["float"])])
    dtype, items = np.dtype(value["dtype"]), value["data"]
    if (
        math.prod(value["shape"]) != len(items)
        or dtype.kind not in "biufUSOmM"
        or dtype.itemsize > 2**16
    ):
        raise ValueError("this stored model is damaged: an array does not match its shape or dtype")
    if dtype.kind == "S":
        items = [item.encode("latin-1") for item in items]
    return np.fromiter(map(_decode, items), dtype, len(items)).reshape(value["shape"])
