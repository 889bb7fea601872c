"""Checks the parts of a stored covariance against each other, since the core trusts them."""

import numpy as np

from lmfast._core.types import Covariance, Floats, LevelCovariance
from lmfast._results.storage import expect, expect_shape

type _Expected = list[tuple[Floats | None, tuple[int, ...]]]


def check_covariance(covariance: Covariance, params: Floats, columns: int, targets: int) -> None:
    expect(len(covariance) == 13, "covariance")
    _, intercept, shift, scale, root, sigmas, meats, _, null, slack, lone, overlaps, levels = (
        covariance
    )
    size, rank = params.shape[-1], len(root)
    parameters = params.size // targets
    optional: _Expected = []
    if levels is not None:
        expect(len(levels) == 8 and parameters == size, "covariance")
        expect(levels[1] is (size > columns), "covariance")
        parameters = size = columns = size - len(levels[2])
        optional = _check_levels(levels, columns, rank)
    expect(intercept is (size > columns) and (null is None) == (slack is None), "covariance")
    for values, shape in (
        (shift, (columns,)),
        (scale, (columns,)),
        (root, (rank, parameters)),
        (sigmas, (targets,)),
    ):
        expect_shape("covariance", values, shape)
    optional += [(part, (targets * rank, rank)) for part in (meats, overlaps)]
    optional += [(part, (0 if null is None else len(null), size)) for part in (null, slack)]
    optional += [(lone, (0 if lone is None else len(lone), size))]
    for part, expected in optional:
        if part is not None:
            expect_shape("covariance", part, expected)


def _check_levels(levels: LevelCovariance, columns: int, rank: int) -> _Expected:
    first, _, means, mean_errors, weights, variances, cross, parts = levels
    count = len(means)
    expect(type(first) is int and 0 <= first <= columns and count > 1, "covariance")
    expect_shape("covariance", means, (count, columns))
    expect_shape("covariance", mean_errors, (columns,))
    for by_level in (weights, variances):
        expect_shape("covariance", by_level, (count,))
    if parts is not None:
        expect_shape("covariance", parts, (len(parts), 3))
        expect(
            bool((np.isfinite(parts[:, 0]) & (parts[:, 1] >= 0) & (parts[:, 1] < count)).all()),
            "covariance",
        )
    return [(cross, (count, rank))]
