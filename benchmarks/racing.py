"""A race between lmfast and its peers, and the table of leads."""

import statistics
import time
import warnings
from dataclasses import dataclass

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
        lead = f"{self.theirs / self.ours:.1f}×" if self.peer else ""
        target = f"{self.target:g}×" if self.target else ""
        peaks = (f"{peak / 1e6:.0f}" for peak in (self.peak, self.peer_peak))
        cells = [
            self.name,
            ours,
            self.peer or "none is accurate",
            theirs,
            lead,
            target,
            f"{self.limit / self.ours:.0%}",
            *peaks,
        ]
        return f"| {' | '.join('' if cell in ('nan', 'inf') else cell for cell in cells)} |"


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


def settled_seconds(call, budget=0.2):
    """The median time of a call, after a pause in which other libraries' threads stop spinning."""
    time.sleep(0.25)
    times = [spent := machine.seconds(call)]
    while spent < budget:
        times.append(machine.seconds(call))
        spent += times[-1]
    return statistics.median(times)


def fastest_accurate(peers, accurate):
    """`peers` maps a name to its calls, from the loosest tolerance to the tightest."""
    best = "", None, np.inf
    for name, calls in peers.items():
        for call in calls:
            start = time.perf_counter()
            try:
                answer = call()
            except (np.linalg.LinAlgError, ValueError, RuntimeError):
                break
            taken = time.perf_counter() - start
            good = accurate(answer)
            if taken > 0.05 + 1.5 * best[2]:
                break
            if good:
                taken = min(taken, machine.seconds(call)) if taken < 0.3 else taken
                taken = settled_seconds(call, 0.05) if taken < min(0.3, 5 * best[2]) else taken
                best = min(best, (name, call, taken), key=lambda entry: entry[2])
                break
    return best


def race(name, ours, peers, objective, *, target, limit, scale=None, rounds=5):
    """A peer counts if its objective is within 1e-8 of ours, which it must not beat."""
    best = objective(ours())
    margin = EQUAL_ACCURACY * (scale or best)

    def accurate(answer):
        value = objective(answer)
        assert not value < best - margin, f"a peer found a better optimum: {value} < {best}"
        return value <= best + margin

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer, theirs, once = fastest_accurate(peers, accurate)
        again = once < PATIENCE and rounds > 1
        # Alternating keeps a slow spell of the machine from favouring either side.
        turns = [
            [settled_seconds(ours), settled_seconds(theirs) if again else once]
            for _ in range(rounds)
        ]
        peaks = machine.peak_bytes(ours), machine.peak_bytes(theirs) if again else np.nan
    own, other = np.median(turns, axis=0)
    return Result(name, own, peer, other, target, limit, *peaks)
