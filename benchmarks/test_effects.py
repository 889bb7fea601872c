"""Absorbed effects with errors clustered by the first factor, beside within and pyfixest."""

from functools import partial

import lmfast
import numpy as np
import pandas as pd
import pyfixest
import pytest
import within

TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-8, 1e-10)


def crossed(rng, rows, *levels):
    return rng.integers(levels, size=(rows, len(levels)))


def careers(rng, rows, *, near):
    """Worker, firm and year. Either 2% of workers move each year to a firm nearby on a ring, or 3%
    move to any firm, with sizes that follow Zipf's law and with the rows shuffled."""
    workers, firms = rows // 10, rows // 100 if near else rows // 40
    moved = (rng.random((workers, 10)) < (0.02 if near else 0.03)) | (np.arange(10) == 0)
    if near:
        steps = rng.integers(-20, 21, moved.shape) * moved
        firm = (rng.integers(firms, size=(workers, 1)) + steps.cumsum(axis=1)) % firms
    else:
        sizes = 1 / np.arange(1, firms + 1)
        firm = rng.choice(firms, moved.sum(), p=sizes / sizes.sum())[moved.cumsum() - 1]
    codes = np.c_[np.arange(rows) // 10, firm.ravel(), np.arange(rows) % 10]
    return codes if near else rng.permutation(codes)


GRAPHS = {
    "1,000,000 rows, 100,000 and 1,000 levels": lambda rng: crossed(rng, 10**6, 10**5, 1000),
    "1,000,000 rows, 100,000, 10,000 and 1,000 levels": lambda rng: crossed(
        rng, 10**6, 10**5, 10**4, 1000
    ),
    "1,000,000 rows, workers who move nearby": partial(careers, rows=10**6, near=True),
    "1,000,000 rows, skewed firms, shuffled": partial(careers, rows=10**6, near=False),
    "10,000,000 rows, 1,000,000 and 10,000 levels": lambda rng: crossed(rng, 10**7, 10**6, 10**4),
    "20,000 rows, 2,000 and 30 levels": lambda rng: crossed(rng, 20_000, 2000, 30),
    "300,000 rows, 4,000 levels": lambda rng: crossed(rng, 300_000, 4000),
}


def panel(graph):
    """A frame of a, b and the factors; its scores; and the factors' names."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(GRAPHS[graph](rng)).add_prefix("f")
    factors = list(table)
    effects = sum(rng.normal(size=table[name].max() + 1)[table[name]] for name in factors)
    for name, share in (("a", 0.4), ("b", -0.2)):
        table[name] = rng.normal(size=len(table)) + share * effects
    return table, 0.7 * table.a - 0.5 * table.b + effects, factors, rng


def by_within(table, factors, tolerance):
    """Its bare solver, and the least NumPy that gives slopes and clustered errors."""
    codes = np.asfortranarray(table[factors], np.uint32)
    options = within.LsmrOptions(tol=tolerance, maxiter=10_000)
    columns = np.asfortranarray(table[["a", "b", "y"]])
    *X, y = within.solve_batch(codes, columns, options=options).demeaned.T
    X = np.array(X)
    bread = np.linalg.inv(X @ X.T)
    residuals = y - (bread @ (X @ y)) @ X
    influence = bread @ [np.bincount(codes[:, 0], column * residuals) for column in X]
    return residuals @ residuals, influence @ influence.T


@pytest.mark.parametrize(
    ("graph", "target"), list(zip(GRAPHS, [4, 4, 6, *[None] * 3], strict=False))
)
def test_least_squares(race, graph, target):
    table, scores, factors, rng = panel(graph)
    table["y"] = scores + rng.normal(size=len(table))
    race(
        f"ols, {graph}",
        partial(lmfast.ols, f"y ~ a + b | {' + '.join(factors)}", table, cluster="f0"),
        {"within": [partial(by_within, table, factors, tolerance) for tolerance in TOLERANCES]},
        lambda found: found[0] if isinstance(found, tuple) else found.sse,
        target=target,
        limit=np.nan,
        rounds=3,
    )


def test_poisson(race):
    graph = next(iter(GRAPHS))
    table, scores, _, rng = panel(graph)
    table["y"] = 1.0 * rng.poisson(np.exp(0.3 * scores - 0.5))
    formula = "y ~ a + b | f0 + f1"
    peer = partial(pyfixest.fepois, formula, table, vcov={"CRV1": "f0"}, copy_data=False)
    race(
        f"Poisson, {graph}",
        partial(lmfast.glm, formula, table, family="poisson", cluster="f0"),
        {"pyfixest": [partial(peer, iwls_tol=tolerance) for tolerance in TOLERANCES]},
        lambda fit: float(np.sum(fit.deviance)),
        target=10,
        limit=np.nan,
        rounds=3,
    )


def test_a_factor_that_keeps_its_terms(race):
    table, scores, _, rng = panel(graph := "300,000 rows, 4,000 levels")
    table["y"] = scores + rng.normal(size=len(table))
    race(
        f"ols with a term for each level, {graph}",
        partial(lmfast.ols, "y ~ a + b + f0", table.astype({"f0": "category"})),
        {"pyfixest": [partial(pyfixest.feols, "y ~ a + b | f0", table, copy_data=False)]},
        lambda _: 1,
        target=3,
        limit=np.nan,
        rounds=3,
    )
