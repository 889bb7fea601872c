"""A race between lmfast and its peers, and the table of leads."""

import signal
import statistics
import time
import warnings
from dataclasses import dataclass
from functools import partial

import lmfast
import machine
import numpy as np

EQUAL_ACCURACY = 1e-8
PATIENCE = 2  # seconds; a slower peer is timed once, and not measured for memory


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

    def __str__(self):
        ours, theirs = (
            np.format_float_positional(1e3 * t, 3, fractional=False, trim="-")
            for t in (self.ours, self.theirs)
        )
        lead = f"{self.theirs / self.ours:.1f}×"
        target = f"{self.target:g}×" if self.target else ""
        peaks = (f"{peak / 1e6:.0f}" for peak in (self.peak, self.peer_peak))
        cells = [
            self.name,
            ours,
            self.peer,
            theirs,
            lead,
            target,
            f"{self.limit / self.ours:.0%}",
            *peaks,
        ]
        return f"| {' | '.join('' if cell[:3] in ('nan', 'inf') else cell for cell in cells)} |"


def table(results):
    flops, bandwidth = machine.limits()
    return "\n".join(
        [
            f"{lmfast.build_info()}, {lmfast.get_num_threads()} threads, "
            f"{flops / 1e9:.0f} GFLOP/s, {bandwidth / 1e9:.0f} GB/s\n",
            "| workload | ms | fastest peer | its ms | lead | target | of limit | MB | its MB |",
            "|---|--:|---|--:|--:|--:|--:|--:|--:|",
            *map(str, results),
        ]
    )


def settled_seconds(call, budget=0.2, pause=0.25):
    """The median time of a call, after a pause in which other libraries' threads stop spinning."""
    time.sleep(pause)
    times = [spent := machine.seconds(call)]
    while spent < budget:
        times.append(machine.seconds(call))
        spent += times[-1]
    return statistics.median(times)


def attempt(call, allowed):
    """The answer and its time. There is no answer if the call fails or runs out of time."""

    def interrupt(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, interrupt)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, allowed)
        return call(), time.perf_counter() - start
    except TimeoutError, SystemError:  # Numba wraps the first in the second
        return None, allowed
    except Exception:  # A peer that fails in any way has only lost this race.
        return None, np.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def measured_again(measure, call, otherwise):
    """A peer on the edge of singularity can fail on the same data that it fitted before."""
    found, _ = attempt(partial(measure, call), 0)
    return otherwise if found is None else found


def fastest_accurate(peers, accurate, allowed):
    """`peers` maps a name to its calls, from the loosest tolerance to the tightest.

    If none is accurate, the lead is at least that over the quickest of their last attempts.
    """
    right, wrong = [], []
    for name, calls in peers.items():
        for call in calls:
            answer, taken = attempt(call, allowed)
            if answer is None or accurate(answer):
                break
        else:
            answer = None
        if answer is not None and taken < 0.3:
            taken = measured_again(partial(settled_seconds, budget=0.05), call, taken)
        if answer is None:
            wrong.append((taken, f"{name} (inexact)", None))
        else:
            right.append((taken, name, call))
            allowed = min(allowed, 0.3 + 1.5 * taken)
    return min(right or wrong, key=lambda entry: entry[0])


def race(name, ours, peers, objective, *, target, limit, scale=None, rounds=5, longest_lead=200):
    """A peer counts if its objective is within 1e-8 of ours, which it must not beat."""
    best = objective(ours())
    margin = EQUAL_ACCURACY * (scale or best)

    def accurate(answer):
        value = objective(answer)
        assert not value < best - margin, f"a peer found a better optimum: {value} < {best}"
        return value <= best + margin

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        allowed = PATIENCE + longest_lead * machine.seconds(ours)
        once, peer, theirs = fastest_accurate(peers, accurate, allowed)
        again = theirs and once < PATIENCE and rounds > 1
        # Alternating keeps a slow spell of the machine from favouring either side.
        turns = [
            [
                settled_seconds(ours),
                measured_again(settled_seconds, theirs, once) if again else once,
            ]
            for _ in range(rounds)
        ]
        peaks = (
            machine.peak_bytes(ours),
            measured_again(machine.peak_bytes, theirs, np.nan) if again else np.nan,
        )
    own, other = np.median(turns, axis=0)
    return Result(name, own, peer, other, target, limit, *peaks)
