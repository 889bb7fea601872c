"""Runs a race between lmfast and its peers, and prints the table of leads."""

import statistics
import time
import warnings
from dataclasses import dataclass

import lmfast
import machine
import numpy as np
import pytest

EQUAL_ACCURACY = 1e-8
ROUNDS = 5
PATIENCE = 2  # seconds; a slower peer is timed once, and not measured for memory
RESULTS = []


@dataclass
class Result:
    name: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    limit: float
    peak: float
    peer_peak: float


def settled_seconds(call):
    """The median time of a call, after a pause in which other libraries' threads stop spinning."""
    time.sleep(0.25)
    times = [machine.seconds(call)]
    while sum(times) < 0.2:
        times.append(machine.seconds(call))
    return statistics.median(times)


def fastest_accurate(peers, accurate):
    """`peers` maps a name to its calls, from the loosest tolerance to the tightest."""
    times = {}
    for name, calls in peers.items():
        for call in calls:
            start = time.perf_counter()
            try:
                answer = call()
            except (np.linalg.LinAlgError, ValueError, RuntimeError):
                break
            taken = time.perf_counter() - start
            good = accurate(answer)
            hopeless = taken > 0.05 + 1.5 * min(times.values(), default=np.inf)
            if good and not hopeless:
                times[name, call] = settled_seconds(call) if taken < 0.3 else taken
            if good or hopeless:
                break
    return *min(times, key=times.get), min(times.values())


@pytest.fixture
def race(benchmark):
    def run(name, ours, peers, objective, *, target, limit, scale=None):
        """A peer counts if its objective is within 1e-8 of ours, which it must not beat."""
        best = objective(ours())
        margin = EQUAL_ACCURACY * (scale or best)

        def accurate(answer):
            value = objective(answer)
            assert not value < best - margin, "a peer found a better optimum"
            return value <= best + margin

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            peer, theirs, once = fastest_accurate(peers, accurate)
            slow = once > PATIENCE
            # Alternating keeps a slow spell of the machine from favouring either side.
            times = np.median(
                [
                    [settled_seconds(ours), once if slow else settled_seconds(theirs)]
                    for _ in range(ROUNDS)
                ],
                axis=0,
            )
            peaks = machine.peak_bytes(ours), np.nan if slow else machine.peak_bytes(theirs)
        result = Result(name, times[0], peer, times[1], target, limit, *peaks)
        RESULTS.append(result)
        benchmark.extra_info.update(vars(result))
        time.sleep(0.25)
        benchmark.pedantic(ours, rounds=ROUNDS)

    return run


def pytest_terminal_summary(terminalreporter):
    flops, bandwidth = machine.limits()
    write = terminalreporter.write_line
    write(
        f"{lmfast.build_info()}, {lmfast.get_num_threads()} threads, "
        f"{flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s\n"
    )
    write("| workload | ms | fastest peer | its ms | lead | target | of limit | MB | its MB |")
    write("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for r in RESULTS:
        ours, theirs = (
            np.format_float_positional(1e3 * t, 3, fractional=False, trim="-")
            for t in (r.ours, r.theirs)
        )
        target = f"{r.target:g}×" if r.target else ""
        write(
            f"| {r.name} | {ours} | {r.peer} | {theirs} | {r.theirs / r.ours:.1f}× | {target} "
            f"| {r.limit / r.ours:.0%} | {r.peak / 1e6:.0f} | {r.peer_peak / 1e6:.0f} |".replace(
                "nan", ""
            )
        )
