"""Panels with factors, and the same models with every indicator spelled out."""

import numpy as np
import pandas as pd


def panel(rng, rows=600, levels=(40, 8, 5)):
    """Columns x and z that correlate with the effects of a, b and c, and `score`. Each level has
    several rows."""
    table = pd.DataFrame(
        {name: rng.permutation(rows) % count for name, count in zip("abc", levels, strict=False)}
    )
    effects = sum(rng.normal(0, 0.4, table[f].max() + 1)[table[f]] for f in table)
    table["x"] = rng.normal(size=rows) + effects
    table["z"] = rng.normal(size=rows) - effects / 2
    table["w"] = rng.uniform(0.2, 3, rows)
    table["score"] = 0.5 * table.x - 0.3 * table.z + effects
    table["y"] = table.score + rng.normal(size=rows)
    return table


def careers(rng, workers, firms, years=6, moves=0.05):
    """Firms lie on a ring, and few workers move, none far. So the graph is poorly connected."""
    steps = rng.integers(-2, 3, (workers, years)) * (rng.random((workers, years)) < moves)
    firm = (rng.integers(firms, size=(workers, 1)) + steps.cumsum(1)) % firms
    rows = np.arange(workers * years)
    return pd.DataFrame({"a": rows // years, "b": firm.ravel(), "c": rows % years})


def indicators(table, factors):
    return np.hstack([pd.get_dummies(table[name]).to_numpy(float) for name in factors])


def with_indicators(table, factors, columns=("x", "z")):
    """The columns, and then as many of the indicators as are independent."""
    from scipy.linalg import qr

    D = indicators(table, factors)
    _, r, order = qr(D, mode="economic", pivoting=True)
    return np.c_[table[list(columns)], D[:, order[: (abs(r.diagonal()) > 1e-9).sum()]]]
