"""The transforms that have state: centres, scales, polynomials and splines.

Each has a function that learns its state from the rows of the fit, under the name and with the
arguments that a formula uses. Another applies that state to any rows. States are stored.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lmfast._core.checks import as_count, require_choice
from lmfast._core.runtime import native
from lmfast._core.types import Array, Data, Floats, Mask
from lmfast._data.columns import Column, Matrix, Numbers

type Scaling = tuple[Array, Array]  # the centre and the unit
type Recurrence = tuple[Array, float, Floats, Floats]  # a centre and a unit; shifts, norms
type Domain = tuple[float, float, str]  # the bounds, and what to do beyond them

# The breaks between its pieces, their coefficients by power, piece and column, whether it repeats,
# the label of its first column, and whether its columns sum to 1.
type Spline = tuple[Domain, Floats, Floats, bool, int, bool]


def scale(
    data: Array, center: ArrayLike = True, scale: ArrayLike = True, ddof: float = 1
) -> Scaling:
    centre = np.asarray(data.mean(axis=0) if center is True else center or 0)
    if scale is not True:
        return centre, np.asarray(scale or 1)
    unit = np.sqrt(np.sum((data - centre) ** 2, axis=0) / max(len(data) - ddof, 1))
    if (data == data[0]).all(axis=0).any() and center is True:
        raise ValueError("it is the same in every row, so it cannot be scaled")
    return centre, unit


def center(data: Array) -> Scaling:
    return scale(data, scale=False)


def standardize(
    x: Array, center: ArrayLike = True, rescale: ArrayLike = True, ddof: float = 0
) -> Scaling:
    return scale(x, center, rescale, ddof)


def _scaled(x: Array, state: Scaling) -> Column:
    values = (x - state[0]) / state[1]
    return Numbers("", values) if values.ndim == 1 else Matrix("", values)


def poly(x: Array, degree: int = 1, raw: bool = False) -> Recurrence:
    """Orthonormal polynomials, by Stieltjes's procedure.

    They obey pₖ₊₁·normₖ₊₁ = (x − shiftₖ)·pₖ − normₖ·pₖ₋₁.
    """
    if raw:
        raise ValueError("write raw=True in just that way")
    centre = np.asarray(x.mean())
    unit = float(abs(x - centre).max()) or 1.0
    z = ((x - centre) / unit).astype(float)
    shifts, norms = [], [np.sqrt(len(z))]
    before, latest = np.zeros(len(z)), np.full(len(z), 1 / norms[0])
    for _ in range(as_count(degree, "degree", least=1)):
        shifts.append(z @ latest**2)
        before, latest = latest, (z - shifts[-1]) * latest - norms[-1] * before
        norms.append(np.linalg.norm(latest))
        if norms[-1] < 1e-11:
            raise ValueError(f"a degree of {degree} needs more distinct values than there are")
        latest /= norms[-1]
    return centre, unit, np.array(shifts), np.array(norms)


def _polynomials(x: Array, state: Recurrence) -> Column:
    centre, unit, shifts, norms = state
    z = ((x - centre) / unit).astype(float)
    basis = np.empty((len(shifts) + 2, len(z)))
    basis[0], basis[1] = 0, 1 / norms[0]
    for k, shift in enumerate(shifts):
        basis[k + 2] = ((z - shift) * basis[k + 1] - norms[k] * basis[k]) / norms[k + 1]
    return Matrix("", basis[2:].T, tuple(range(1, len(shifts) + 1)))


def powers(x: Array, degree: int = 1, raw: bool = True) -> Array:
    """`poly` with raw=True, which has no state."""
    exponents = np.arange(1, as_count(degree, "degree", least=1) + 1)
    return np.asarray(np.power.outer(np.asarray(x), exponents))


def _domain(x: Array, lower: float | None, upper: float | None, extrapolation: str) -> Domain:
    require_choice(extrapolation, "extrapolation", ("raise", "clip", "na", "zero", "extend"))
    low, high = (
        float(x.min() if lower is None else lower),
        float(x.max() if upper is None else upper),
    )
    if not low < high:
        raise ValueError(f"its outer knots are {low:g} and {high:g}, with nothing between them")
    return low, high, extrapolation


def _given_knots(knots: Sequence[float], domain: Domain) -> Floats:
    """One on a bound would only repeat that bound."""
    low, high, _ = domain
    inner = np.sort(np.asarray(knots, float).ravel())
    if len(outside := inner[~((inner >= low) & (inner <= high))]):
        raise ValueError(f"the knot {outside[0]:g} lies outside the bounds, {low:g} and {high:g}")
    return inner[(inner > low) & (inner < high)]


def _quantile_knots(ordered: Array, count: int, domain: Domain) -> Floats:
    """Where values pile up on a bound, a knot there would give a column of zeros. The quantiles are
    then those of the values between the bounds."""
    if not count:
        return np.empty(0)
    low, high, _ = domain
    first, past_low = ordered.searchsorted([low, np.nextafter(low, high)])
    at_high, end = ordered.searchsorted([high, np.nextafter(high, np.inf)])
    for values in (ordered[first:end], ordered[past_low:at_high]):
        if len(values):
            part, below = np.modf(np.arange(1, count + 1) * (len(values) - 1) / (count + 1))
            left, right = (values.take(below.astype(np.intp) + k, mode="clip") for k in (0, 1))
            knots: Floats = left + part * (right - left)
            if low < knots[0] and knots[-1] < high:
                return knots
    raise ValueError("it has no values between its bounds to place a knot at")


def bs(
    x: Array,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> Spline:
    from scipy.interpolate import BSpline

    if df is not None and knots is not None:
        raise ValueError("give df or knots, not both")
    domain = _domain(x, lower_bound, upper_bound, extrapolation)
    least = as_count(degree, "degree", least=0) + include_intercept
    if df is None:
        inner = _given_knots([] if knots is None else knots, domain)
    else:
        inner = _quantile_knots(
            np.sort(x.astype(float, copy=False)), _df(df, least, x) - least, domain
        )
    knots = np.concatenate([[domain[0]] * (degree + 1), inner, [domain[1]] * (degree + 1)]).tolist()
    first, breaks = int(not include_intercept), np.unique(knots)
    basis = BSpline(knots, np.eye(len(inner) + degree + 1)[:, first:], degree)
    taylor = [basis(breaks[:-1], k) / math.factorial(k) for k in range(degree, -1, -1)]
    return domain, breaks, np.array(taylor), False, first, not first


def _df(df: int, least: int, x: Array) -> int:
    if as_count(df, "df", least=least) > max(len(x), 100):
        raise ValueError(f"df is {df}, but there are only {len(x)} rows")
    return df


def cr(
    x: Array,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: ArrayLike | None = None,
    cyclic: bool = False,
    extrapolation: str = "extend",
) -> Spline:
    """The cubic regression splines of Wood's mgcv: each is 1 at one knot, and 0 at the others."""
    domain, x = _domain(x, lower_bound, upper_bound, extrapolation), x.astype(float, copy=False)
    if isinstance(constraints, str):
        require_choice(constraints, "constraints", ("center",))
    bound = 0 if constraints is None else len(np.atleast_2d(constraints))
    if df is not None and knots is None:
        least = 2 - cyclic - bound
        inner = _quantile_knots(np.unique(x), _df(df, max(least, 1), x) - least, domain)
    elif df is None and knots is not None:
        inner = np.unique(_given_knots(knots, domain))
    else:
        raise ValueError("give either df or knots")
    places = np.concatenate([[domain[0]], inner, [domain[1]]])
    if not (np.diff(places) > 0).all():
        raise ValueError(f"it has too few distinct values for {len(places)} knots")
    breaks, pieces = _cardinal_cubics(places, cyclic)
    if constraints is None:
        return domain, breaks, pieces, cyclic, 1, extrapolation != "zero"
    if isinstance(constraints, str):
        constraints = _at(x, breaks, pieces, cyclic).mean(axis=0)
    rows = np.atleast_2d(constraints)
    if rows.shape[1] != len(places) - cyclic:
        raise ValueError(f"constraints must have {len(places) - cyclic} columns")
    allowed = np.linalg.qr(rows.T, "complete")[0][:, bound:]
    return domain, breaks, pieces @ allowed, cyclic, 1, False


def cc(x: Array, *arguments: Data, **options: Data) -> Spline:
    return cr(x, *arguments, **{"cyclic": True, **options})


def _cardinal_cubics(knots: Floats, cyclic: bool) -> tuple[Floats, Floats]:
    """Natural ones get a straight piece beyond each outer knot."""
    from scipy.interpolate import CubicSpline

    count = len(knots) - cyclic
    heights = np.eye(count)[np.arange(len(knots)) % count]
    spline = CubicSpline(knots, heights, bc_type="periodic" if cyclic else "natural")
    if cyclic:
        return knots, spline.c
    reach, slopes = knots[-1] - knots[0], spline(knots[[0, -1]], 1)
    before, lines = knots[0] - reach, np.zeros((4, 2, count))
    lines[2], lines[3] = slopes, [heights[0] + (before - knots[0]) * slopes[0], heights[-1]]
    pieces = np.concatenate([lines[:, :1], spline.c, lines[:, 1:]], axis=1)
    return np.concatenate([[before], knots, [knots[-1] + reach]]), pieces


def _at(x: Floats, breaks: Floats, pieces: Floats, cyclic: bool) -> Array:
    if cyclic:
        x = breaks[0] + (x - breaks[0]) % (breaks[-1] - breaks[0])
    return native.splines(x, breaks, pieces).T


def _splines(x: Array, state: Spline) -> Column:
    (low, high, extrapolation), breaks, pieces, cyclic, first, spans_intercept = state
    x = x.astype(float, copy=False)
    values = _at(x if extrapolation == "extend" else x.clip(low, high), breaks, pieces, cyclic)
    if extrapolation in ("zero", "na"):
        values[(x < low) | (x > high)] = 0 if extrapolation == "zero" else np.nan
    return Matrix("", values, tuple(range(first, first + values.shape[1])), spans_intercept)


def _require_within_knots(x: Array, state: Spline, gone: Mask | None) -> None:
    (low, high, extrapolation), x = state[0], x.astype(float, copy=False)
    if extrapolation != "raise":
        return
    outside = (x < low) | (x > high)
    if (faulty := outside if gone is None else outside & ~gone).any():
        raise ValueError(
            f"row {faulty.argmax()} has {x[faulty.argmax()]:g}, beyond the outer knots, {low:g} "
            f"and {high:g}; fit with extrapolation='extend' or 'clip' to allow that"
        )


class Transform(NamedTuple):
    learn: Callable[..., object]
    apply: Callable[[Array, Data], Column]  # to x, with the state
    check: Callable[[Array, Data, Mask | None], None] | None = None  # also given the dropped rows


TRANSFORMS = {
    "center": Transform(center, _scaled),
    "scale": Transform(scale, _scaled),
    "standardize": Transform(standardize, _scaled),
    "poly": Transform(poly, _polynomials),
    "bs": Transform(bs, _splines, _require_within_knots),
    "cr": Transform(cr, _splines, _require_within_knots),
    "cs": Transform(cr, _splines, _require_within_knots),
    "cc": Transform(cc, _splines, _require_within_knots),
}
