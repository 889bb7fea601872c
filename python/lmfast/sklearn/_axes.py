"""The axes that scikit-learn's discriminants hold as attributes, from a native fit."""

import numpy as np
import scipy.linalg

from lmfast._core.types import Floats
from lmfast._generative import GenerativeFit

# A variance between classes counts from this share of the largest, or of that within classes.
_NEGLIGIBLE = 1e-8


def separating_axes(
    gaps: Floats, slopes: Floats, most: int, least: float = 0.0
) -> tuple[Floats, Floats]:
    """The variances between classes, falling, and their axes, each of variance 1 within classes.

    A row of `gaps` is √prior·(meanₖ − mean), and one of `slopes` is Σ⁻¹ times that. An axis counts
    only if its variance is over `least`, and is not negligible.
    """
    values, vectors = np.linalg.eigh(gaps @ slopes.T)
    values, vectors = values[::-1][:most], vectors[:, ::-1]
    count = int(np.count_nonzero(values > max(least, _NEGLIGIBLE * values[0])))
    clear = vectors[:, :count] / np.sqrt(values[:count])
    axes = slopes.T @ clear
    if count in (0, most):
        return values[:count], axes

    # A column that all but decides the class drowns the other axes, so they are sought anew.
    rest = vectors[:, count:].T
    slopes = rest @ slopes
    slopes -= slopes @ (gaps.T @ clear) @ axes.T
    least = max(least, _NEGLIGIBLE * min(values[0], 1))
    later = separating_axes(rest @ gaps, slopes, most - count, least)
    return np.append(values[:count], later[0]), np.hstack([axes, later[1]])


def widest_column(variances: Floats) -> Floats:
    """An axis for classes whose means are all equal, where any is as good as another."""
    axis, widest = np.zeros((len(variances), 1)), variances.argmax()
    axis[widest] = 1 / np.sqrt(variances[widest] or 1)
    return axis


def shrunk_axes(gaps: Floats, within: Floats, shrinkage: float) -> tuple[Floats, Floats]:
    """As `separating_axes`, for `solver="eigen"`, which shrinks the covariance of the means too."""
    varies = within.diagonal() > 0
    between = gaps[:, varies].T @ gaps[:, varies]
    ridge = shrinkage * np.trace(between) / len(between) * np.eye(len(between))
    values, vectors = scipy.linalg.eigh(
        (1 - shrinkage) * between + ridge, within[np.ix_(varies, varies)]
    )
    axes = np.zeros((len(within), len(values)))
    axes[varies] = vectors[:, ::-1]
    return values[::-1].clip(0), axes


def whitenings(fit: GenerativeFit) -> tuple[Floats, Floats]:
    """Class k of a `qda` has the log-density constants[k] − ½·‖(x − meanₖ)·matrices[k]‖².

    Returns the matrices and the constants. As in scikit-learn, the term in π is left out.
    """
    matrices = fit._whitening.reshape(-1, fit.n_columns, fit.n_columns).swapaxes(1, 2)
    varies = matrices[0].any(axis=0)
    constants = fit._constants - np.log(fit.priors) + np.log(fit._scale[varies]).sum()
    return fit._scale[:, None] * matrices[..., varies], constants


def principal_axes(whitening: Floats, constant: float) -> tuple[Floats, Floats]:
    """Variances and their axes that give this density, however much the columns differ in size."""
    axes = (whitening @ np.linalg.svd(whitening, full_matrices=False).Vh.T)[:, ::-1]
    lengths = np.linalg.norm(axes, axis=0)
    # This makes up for what rounding takes from the determinant.
    lengths *= np.exp((constant - np.log(lengths).sum()) / max(len(lengths), 1))
    return lengths**-2, axes / lengths
