"""What this machine can do, and what a call takes of it."""

import ctypes
import re
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@cache
def limits():
    """The most float64 operations, and the most bytes read, that all cores manage in a second."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "limits"), Path(__file__).with_name("limits.cpp")
        flags = ["-std=gnu++20", "-O3", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run(["c++", *flags, source, "-o", program], check=True)
        return [float(rate) for rate in subprocess.check_output([program]).split()]


def least_seconds(values, nbytes, flops_per_value):
    """The time of one pass, if the slower of memory and arithmetic ran at its limit."""
    flops, bandwidth = limits()
    return max(nbytes / bandwidth, values * flops_per_value / flops)


def resident_bytes(field):
    """Of this process: "VmRSS" now, or "VmHWM" at the peak."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_bytes(call):
    """How far resident memory rises during the call. Linux only; NaN elsewhere."""
    if sys.platform != "linux":
        return np.nan
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes("VmRSS")
    call()
    return max(0, resident_bytes("VmHWM") - before)
