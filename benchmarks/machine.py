"""What this machine can do, and what a call takes of it."""

import ctypes
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

import lmfast


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@cache
def flops():
    """The best float64 rate of a large matrix product."""
    a = np.ones((3000, 3000))
    b, out = a.copy(), a.copy()
    return 2 * 3000**3 / min(seconds(lambda: np.matmul(a, b, out=out)) for _ in range(5))


@cache
def bandwidth():
    """The best rate at which all cores read memory, in bytes a second."""
    parts, v = np.ones((lmfast.get_num_threads(), 12_500, 2000)), np.ones(2000)
    with ThreadPoolExecutor() as pool:
        readers = (lambda: parts.reshape(-1, 2000) @ v, lambda: list(pool.map(np.max, parts)))
        return parts.nbytes / min(seconds(read) for read in readers for _ in range(10))


def least_seconds(values, nbytes, flops_per_value):
    """The time of one pass, if the slower of memory and arithmetic ran at its limit."""
    return max(nbytes / bandwidth(), values * flops_per_value / flops())


def peak_bytes(call):
    """How far resident memory rises during the call. Linux only; NaN elsewhere."""
    status = Path("/proc/self/status")
    if not status.exists():
        return np.nan

    def read(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", status.read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read("VmRSS")
    call()
    return max(0, read("VmHWM") - before)
