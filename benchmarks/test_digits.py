"""Correct digits in the worst coefficient of each of NIST's sets, under default settings."""

import os
from pathlib import Path

import lmfast
import nist
import numpy as np
import peers
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression


def on_design(solve):
    return lambda X, y, intercept: solve(peers.with_ones(X) if intercept else X, y)


FITS = {
    "lmfast": lambda X, y, intercept: lmfast.ols(X, y, fit_intercept=intercept).params,
    "NumPy normal equations": on_design(lambda Z, y: np.linalg.solve(Z.T @ Z, Z.T @ y)),
    "NumPy `lstsq`": on_design(lambda Z, y: np.linalg.lstsq(Z, y)[0]),
    "scikit-learn": lambda X, y, intercept: peers.params_of(
        LinearRegression(fit_intercept=intercept), X, y
    )[1 - intercept :],
    "statsmodels": on_design(lambda Z, y: sm.OLS(y, Z).fit().params),
}


@pytest.mark.skipif("LMFAST_REFERENCE" not in os.environ, reason="needs LMFAST_REFERENCE")
@pytest.mark.filterwarnings("ignore")
def test_digits(capsys):
    sets = [nist.read(Path(os.environ["LMFAST_REFERENCE"]), name) for name in nist.SETS]
    with capsys.disabled():
        print(f"\n| | {' | '.join(nist.SETS)} |")
        for name, fit in FITS.items():
            errors = [abs(fit(*data) / certified - 1).max() for *data, certified, _ in sets]
            digits = abs(np.log10(np.clip(errors, 1e-15, 1)))
            print(f"| {name} | {' | '.join(f'{value:.1f}' for value in digits)} |")
