"""The everyday jobs of jobs.py, at fixed shapes."""

import jobs
import numpy as np
import pytest

# A job, its variant, its dimensions in order, and the lead to aim for.
ROWS = [
    ("many_targets", "ols", (500, 10, 15_000), 2),
    ("many_targets", "ols", (2000, 300, 5000), 1.5),
    ("many_targets", "ols", (100_000, 50, 200), 2.5),
    ("many_targets", "Lasso", (100_000, 50, 20), 8),
    ("least_squares", "no errors", (20_000, 1000), 2.5),
    ("least_squares", "with errors", (5000, 2000), 2),
    ("least_squares", "ill-conditioned", (500_000, 40), 1.5),
    ("least_squares", "Ridge in float32", (100_000, 768), 2),
    ("more_columns_than_rows", "LinearDiscriminantAnalysis", (100, 1500, 2), 2),
    ("more_columns_than_rows", "LogisticRegression", (500, 768, 50), 4),
    ("leave_one_out", "one alpha", (5000, 300, 1, 30), 5),
    ("leave_one_out", "one alpha", (500, 8000, 1, 30), 2),
    ("leave_one_out", "an alpha for each target", (2000, 100, 200, 10), 2),
    ("text", "LinearRegression", (2000, 20_000, 80, 2), 1),
    ("text", "Ridge", (100_000, 100_000, 80, 2), 2),
    ("text", "LogisticRegression", (11_000, 2000, 60, 2), 2),
    ("text", "LogisticRegression", (100_000, 100_000, 80, 2), 4),
    ("text", "LogisticRegression", (11_000, 50_000, 120, 20), 3),
    ("text", "L1 logistic", (100_000, 100_000, 80, 2), 2),
    ("text", "L1 logistic with C=10", (20_000, 20_000, 80, 2), 2),
    ("generalised", "Poisson", (1_000_000, 20), 8),
    ("generalised", "Poisson with exposure", (300_000, 70), None),
    ("generalised", "Poisson lasso", (50_000, 100), None),
    ("generalised", "Gamma", (500_000, 50), 6),
    ("generalised", "Tweedie", (200_000, 35), None),
    ("generalised", "negative binomial", (200_000, 20), 15),
    ("generalised", "probit", (500_000, 20), 10),
    ("non_negative", "LinearRegression", (100_000, 200), None),
    ("non_negative", "Lasso", (500, 600), None),
    ("by_group", "ridge", (30_000, 20, 3), 3),
    ("by_group", "HC1", (30_000, 20, 3), 2),
    ("prediction", "sparse", (1, 2**20, 2), 3),
    ("kernel", "solve_normal", (1000, 500), 1.5),
]


@pytest.mark.parametrize(("name", "variant", "sizes", "target"), ROWS, ids=str)
def test_job(race, name, variant, sizes, target):
    shape = dict(zip(jobs.JOBS[name].spans, sizes, strict=True))
    jobs.race(name, variant, shape, np.random.default_rng(0), race, target, rounds=3)
