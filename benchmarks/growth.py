"""Grows each dimension of each job tenfold in turn, and lists how time and memory grow.

python benchmarks/growth.py [WORD]
"""

import sys
import warnings

import jobs
import machine
import numpy as np
import racing

# The shapes to grow from, with each job's dimensions in order.
STARTS = {
    "many_targets": (2000, 20, 300),
    "least_squares": (20_000, 60),
    "more_columns_than_rows": (100, 3000, 3),
    "leave_one_out": (2000, 100, 5, 5),
    "text": (2000, 30_000, 20, 2),
    "many_classes": (5000, 30, 8),
    "categories": (50_000, 2, 100),
    "generalised": (20_000, 10),
    "non_negative": (5000, 50),
    "robust_errors": (50_000, 10, 500),
    "penalty_path": (3000, 50, 20),
    "by_group": (1000, 100, 3),
    "prediction": (5000, 200, 3),
}


def measure(name, variant, shape):
    ours, _ = jobs.JOBS[name].make(np.random.default_rng(0), variant, **shape)
    peak = machine.peak_bytes(ours)
    return racing.settled_seconds(ours, 0.05, pause=0.15), peak


def main(word=""):
    print("| job | ms | tenfold: the factor in time (MB at the larger size) |\n|---|--:|---|")
    for name, sizes in STARTS.items():
        shape = dict(zip(jobs.JOBS[name].spans, sizes, strict=True))
        for variant in jobs.JOBS[name].variants:
            if word not in (title := jobs.describe(name, variant, shape)):
                continue
            start, growth = measure(name, variant, shape)[0], []
            for dimension, size in shape.items():
                seconds, peak = measure(name, variant, shape | {dimension: 10 * size})
                growth.append(f"{dimension} {seconds / start:.1f}× ({peak / 1e6:.0f})")
            print(f"| {title} | {1e3 * start:.3g} | {', '.join(growth)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
