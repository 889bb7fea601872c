"""Cuts data into chunks, and compares a fit on them with the fit in memory."""

import lmfast
import numpy as np
from numpy.testing import assert_allclose

CUTS = [0, 1, 1, 40, 43, 300, 900]
REGRESSIONS = ["ols", "logistic", "multinomial"]
GENERATIVE = ["lda", "qda", "gaussian_nb", "bernoulli_nb"]


class Counted(lmfast.Chunks):
    """Cuts arrays into chunks, and counts the passes that reach the end."""

    def __init__(self, X, y=None, cuts=CUTS, **by_row):
        super().__init__(self.chunks)
        self.data, self.cuts, self.passes = (X, y, by_row), [*cuts, X.shape[0]], 0

    def chunks(self):
        X, y, by_row = self.data
        for rows in map(slice, self.cuts, self.cuts[1:], strict=False):
            others = {name: values[rows] for name, values in by_row.items()}
            yield X[rows] if y is None else (X[rows], y[rows], others)
        self.passes += 1


def assert_same(got, expected, units=0.0):
    """Relative to each coefficient, plus its standard error or else its standardised unit."""
    tolerance = 1e-9 if isinstance(got, lmfast.LinearFit) and not got.l1 else 1e-7
    scale = np.nan_to_num(getattr(expected, "stderr", units))
    assert (abs(got.params - expected.params) <= tolerance * (abs(expected.params) + scale)).all()
    assert hasattr(got, "stderr") == hasattr(expected, "stderr")
    for name in ("stderr", "loglik", "null_deviance", "r2", "f_statistic"):
        if hasattr(expected, name):
            assert_allclose(
                getattr(got, name),
                getattr(expected, name),
                tolerance,
                1e-14 * (name == "r2"),
                err_msg=name,
            )
    for name in ("n_obs", "n_dropped", "rank", "aliased", "names"):
        assert getattr(got, name) == getattr(expected, name)
