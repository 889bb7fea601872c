"""Checks of the arguments that are not data."""

import math
import numbers

import numpy as np


def as_nonnegative(value: object, name: str) -> float:
    if not isinstance(value, (float, numbers.Real)):  # the first is far quicker to test
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= (number := float(value)) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but is {value}")
    return number


def as_positive(value: object, name: str) -> float:
    if (number := as_nonnegative(value, name)) == 0:
        raise ValueError(f"{name} must be positive")
    return number


def as_count(value: object, name: str, *, least: int) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return min(int(value), 2**30)


def require_choice(value: object, name: str, choices: tuple[object, ...]) -> None:
    if isinstance(value, np.ndarray) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_flag(value: object, name: str) -> None:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
