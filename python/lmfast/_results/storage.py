"""Stored results: their versioned state, which pickles hold, and its form as plain JSON values."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar, get_args

import numpy as np

from lmfast._core.types import Array, Data, Fields
from lmfast._data.recipe import Recipe
from lmfast._results.migration import fit_from_format_2

FORMAT = 3

_NOT_FINITE = ("nan", "inf", "-inf")
_KINDS: dict[str, type[Result]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """It is immutable, holds no training data, and is stored with a format number."""

    _shown: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        _KINDS.setdefault(cls.__name__, cls)

    def to_dict(self) -> Fields:
        """Plain JSON values, from which `lmfast.from_dict` restores this result exactly."""
        return dict(_encode(self))

    def __repr__(self) -> str:
        names = self._shown + (tuple(n for n in ("n_dropped", "n_removed") if getattr(self, n, 0)))
        shown = ", ".join(f"{name}={_brief(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({shown})"

    def __getstate__(self) -> Fields:
        state: Fields = {"format": FORMAT} | {f.name: getattr(self, f.name) for f in fields(self)}
        return state | {k: v.as_tuples for k, v in state.items() if isinstance(v, Recipe)}

    def __setstate__(self, state: Fields) -> None:
        require_known_format(state["format"])
        if state["format"] == 2 and "_names" in state:
            state = fit_from_format_2(state)
        for name in state.keys() - {"format", *(stored.name for stored in fields(self))}:
            expect(False, name)
        for stored in fields(self):
            value = state[stored.name]
            if stored.type is Recipe:
                value = Recipe.from_tuples(value)
            elif isinstance(value, np.ndarray):
                value = np.asarray(value)  # joblib may have mapped it from a file
                value.flags.writeable = False
            elif type(value) is int and float in (stored.type, *get_args(stored.type)):
                value = float(value)  # Many writers of JSON turn 0.0 into 0.
            expect(stored.type not in (bool, int, str) or type(value) is stored.type, stored.name)
            object.__setattr__(self, stored.name, value)
        self._check_shapes()

    @abstractmethod
    def _check_shapes(self) -> None:
        """Refuses a stored state whose parts do not match. The core trusts them."""


def require_known_format(version: int) -> None:
    if version > FORMAT:
        raise ValueError(f"this model has format {version}; upgrade lmfast to open it")
    expect(version >= 2, "format")


def expect(sound: bool, name: str) -> None:
    if not sound:
        raise ValueError(f"this stored model is damaged: {name.lstrip('_')} does not fit the rest")


def expect_shape(name: str, value: object, *shapes: tuple[int, ...]) -> None:
    floats = isinstance(value, np.ndarray) and value.dtype == np.float64
    expect((floats or type(value) is float) and getattr(value, "shape", ()) in shapes, name)


def _brief(value: object) -> str:
    if not isinstance(value, np.ndarray):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    if value.ndim > 1:
        return f"<{'×'.join(map(str, value.shape))}>"
    more = [f"… {len(value) - 5} more"] * (len(value) > 6)
    return f"[{', '.join([*map(_brief, value[: 6 - len(more)].tolist()), *more])}]"


def _holds_code(result: Result) -> bool:
    recipe = getattr(result, "_recipe", None)
    if recipe is None:
        return False
    computed = any(
        v.code or v.contrasts for v in recipe.variables + recipe.effect_variables + recipe.response
    )
    return computed or recipe.format_2 or recipe.formula is not None


def _encode(value: Data) -> Data:
    if isinstance(value, Result):
        if _holds_code(value):
            raise ValueError("a formula is code, which from_dict never evaluates; pickle this fit")
        state = value.__getstate__()
        return {"type": type(value).__name__} | {
            name: _encode(item) for name, item in state.items()
        }
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.str, "shape": list(value.shape), "data": _encode_items(value)}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"JSON has no form for the name or label {value!r}; pickle this fit")


def _encode_items(array: Array) -> list[object]:
    flat = array.ravel()
    if array.dtype.kind in "mM":
        flat = flat.view(np.int64)
    elif array.dtype.kind == "S":
        flat = np.char.decode(flat, "latin-1")
    plain = flat.dtype.kind in "biuU" or (flat.dtype.kind == "f" and np.isfinite(flat).all())
    return list(flat.tolist() if plain else map(_encode, flat.tolist()))


def from_dict(stored: Fields) -> Data:
    """The result that `to_dict()` described, with the same predictions bit for bit."""
    if not isinstance(stored, dict):
        raise TypeError(f"from_dict takes what to_dict() returned, not {type(stored).__name__}")
    if type(version := stored.get("format")) is not int or version < 2:
        raise ValueError("this is not a stored lmfast model: it has no valid format number")
    require_known_format(version)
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


def _decode_result(stored: Fields) -> Result:
    if (kind := _KINDS.get(stored["type"])) is None:
        raise ValueError(f"this stored model has the unknown type {stored['type']!r}")
    result = object.__new__(kind)
    result.__setstate__({name: _decode(item) for name, item in stored.items() if name != "type"})
    if _holds_code(result):
        raise ValueError("this stored model holds a formula, which from_dict never evaluates")
    return result


def _decode(value: Data) -> Data:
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
