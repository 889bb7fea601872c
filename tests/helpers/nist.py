"""NIST's Statistical Reference Datasets for linear least squares."""

import re

import numpy as np

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{k}" for k in range(1, 6)]


def read(reference, name):
    """X, y, whether there is an intercept, and the certified parameters and their errors."""
    lines = (reference / "nist" / f"{name}.dat").read_text().splitlines()
    certified, errors = np.array(
        [line.split()[1:] for line in lines if re.match(r"\s*B\d+\s+\S+\s+\S+\s*$", line)], float
    ).T
    y, X = np.hsplit(np.loadtxt(lines[60:]), [1])
    intercept = not name.startswith("NoInt")
    if X.shape[1] < len(certified) - intercept:
        X = np.vander(X[:, 0], len(certified), increasing=True)[:, 1:]
    return X, y[:, 0], intercept, certified, errors
