"""Rounding is judged from a column's values, in the same way on every route."""

import io

import lmfast
import lmfast.sklearn
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose


def accumulated(X, y, chunks=7):
    total = lmfast.OLSAccumulator()
    for rows in np.array_split(np.arange(len(y)), chunks):
        total.update(X[rows], y[rows])
    return total.fit().coef


def in_small_batches(X, y):
    model = lmfast.sklearn.LinearDiscriminantAnalysis()
    for rows in np.array_split(np.arange(len(y)), len(y) // 10):
        model.partial_fit(X[rows], y[rows] > np.median(y), classes=[False, True])
    return model.coef_[0]


def in_small_chunks(X, y):
    return lmfast.Chunks(lambda: [(X[k : k + 10], y[k : k + 10]) for k in range(0, len(y), 10)])


ROUTES = {
    "ols": lambda X, y: lmfast.ols(X, y).coef,
    "frame": lambda X, y: lmfast.ols(pd.DataFrame(X).assign(other=np.sin(y.argsort())), y).coef,
    "sparse": lambda X, y: lmfast.ols(sp.csr_array(X), y).coef,
    "chunks": lambda X, y: lmfast.ols(in_chunks(X, y), cov="HC1").coef,
    "small chunks": lambda X, y: lmfast.ols(in_small_chunks(X, y), cov="HC1").coef,
    "accumulator": accumulated,
    "accumulator, few rows at a time": lambda X, y: accumulated(X, y, len(y) // 3),
    "lda in small batches": in_small_batches,
    "groups": lambda X, y: lmfast.ols_by(X, y, np.arange(len(y)) % 2).params[:, 1:],
    "rolling": lambda X, y: lmfast.rolling_ols(X, y, 1500).params[-3:, 1:],
    "logistic": lambda X, y: lmfast.logistic(X, y > np.median(y)).coef,
    "logistic chunks": lambda X, y: lmfast.logistic(in_chunks(X, y > np.median(y))).coef,
    "lda": lambda X, y: lmfast.lda(X, y > np.median(y)).to_logistic().coef,
}


def in_chunks(X, y):
    return lmfast.Chunks(lambda: [(X[:700], y[:700]), (X[700:], y[700:])])


def parts_and_total(rng, scale):
    parts = (scale * rng.gamma(2, size=(2000, 3))).astype("f4")
    return np.c_[parts, parts.sum(axis=1)]


def shares_and_total(rng, scale):
    parts = parts_and_total(rng, scale)
    shares = parts[:, :3] / parts[:, 3:]
    return np.c_[parts[:, 0], shares.sum(axis=1)]


def whole_and_rescaled(rng, scale):
    age = rng.integers(18, 90, 2000).astype("f4")
    return np.c_[age, age * np.float32(scale / 7)]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("columns", [parts_and_total, shares_and_total, whole_and_rescaled])
@pytest.mark.parametrize("scale", [1, 1e9])
def test_widening_does_not_undo_rounding(rng, route, columns, scale):
    X = columns(rng, scale)
    y = X[:, 0] / X[:, 0].std() + rng.standard_normal(len(X))
    narrow, wide = ROUTES[route](X, y), ROUTES[route](X.astype(float), y)
    assert abs(wide[..., : X.shape[1]] * X.std(axis=0)).max() < 5
    assert_allclose(wide, narrow, rtol=1e-5, atol=1e-6 * abs(narrow).max())


def held_as_float16(X):
    return X.astype("f2")


def widened_from_float16(X):
    return X.astype("f2").astype(float)


def standardized_in_float64(X):
    return (X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float)


def converted_in_float64(X):
    return X.astype(float) * 2.54 + 32


def standardized_from_float16(X):
    return standardized_in_float64(X.astype("f2"))


def through_a_csv_file(X):
    return pd.read_csv(io.StringIO(pd.DataFrame(X).to_csv(index=False))).to_numpy()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "pipeline",
    [
        held_as_float16,
        widened_from_float16,
        standardized_in_float64,
        converted_in_float64,
        standardized_from_float16,
        through_a_csv_file,
    ],
)
def test_rounding_shows_through_a_pipeline(rng, route, pipeline):
    X = pipeline(parts_and_total(rng, 1))
    y = 3 * X[:, 0] / X[:, 0].std(dtype=float) + rng.standard_normal(len(X))
    X = X.astype("f4") if route == "sparse" and X.dtype == "f2" else X  # SciPy has no float16.
    found = ROUTES[route](X, y)[..., :4] * X.std(axis=0, dtype=float)
    assert abs(found[..., 1:]).max() < 0.6 * found[..., 0].min()


@pytest.mark.parametrize("layout", ["C", "F", "frame"])
def test_float16_is_read_exactly(layout):
    every = np.arange(2**16, dtype="u2").view("f2")
    X = every[np.isfinite(every)].reshape(-1, 16).copy(layout[0].upper())
    fit = lmfast.ols(np.eye(16), np.arange(16), fit_intercept=False)
    rows = pd.DataFrame(X) if layout == "frame" else X
    assert_allclose(fit.predict(rows), X.astype(float) @ fit.coef, rtol=1e-13)
    for value in (np.nan, np.inf, -np.inf):
        X[77, 3] = value
        with pytest.raises(ValueError, match="row 77"):
            lmfast.ols(X, np.arange(len(X)))


def test_a_narrow_range_of_float16_is_known_by_its_dtype(rng):
    kelvin = rng.normal(290, 5, 30).astype("f2")
    X = np.c_[kelvin, kelvin * np.float16(1.1)]
    assert lmfast.ols(X, rng.standard_normal(30)).rank == 2


@pytest.mark.parametrize("step", [0.125, 0.01, 1 / 7])
def test_an_even_grid_is_not_rounding(rng, step):
    start = step * rng.integers(0, 2040 if step == 0.125 else 10**7, 2000)
    gap = step * rng.integers(0, 2, 2000)
    X = np.c_[start, start + gap]
    for columns in (X, (X - X.mean()) / X.std()):
        assert lmfast.ols(columns, gap).r2 > 1 - 1e-9


def test_metres_in_the_millions_beside_feet(rng):
    metres = rng.normal(5e6, 1e5, 400).astype("f4")
    X = np.c_[metres, metres * np.float32(3.5)].astype(float)
    assert lmfast.ols(X, rng.standard_normal(400)).rank == 2


@pytest.mark.parametrize("route", sorted(set(ROUTES) - {"frame"}))
def test_whole_numbers_in_float32_are_exact(rng, route):
    year = rng.integers(2019, 2024, 2000).astype(float)
    X, y = np.c_[year, year**2], (year - 2021) ** 2 + rng.standard_normal(2000)
    found = ROUTES[route](X.astype("f4"), y)
    assert found[..., 1].min() > 0.5
    assert_allclose(found, ROUTES[route](X, y), rtol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_few_dozen_neighbouring_values_are_no_constant(rng, route, dtype):
    latitude = rng.normal(47.37, 1.5e-5, (2000, 1)).astype("f4").astype(dtype)
    y = 1e5 * (latitude[:, 0].astype(float) - 47.37) + rng.standard_normal(2000)
    assert ROUTES[route](latitude, y)[..., 0].min() > 5e4


@pytest.mark.parametrize("route", ["ols", "chunks", "accumulator", "groups", "rolling"])
def test_midnights_in_seconds_only_look_like_float32(rng, route):
    days = 86400.0 * rng.integers(19000, 20000, 2000)
    delay = 128.0 * 3 * rng.integers(0, 2, 2000)
    found = ROUTES[route](np.c_[days, days + delay], delay)
    assert_allclose(found, np.broadcast_to([-1, 1], found.shape), rtol=1e-6)


@pytest.mark.parametrize("route", ["ols", "chunks", "accumulator", "groups", "rolling"])
@pytest.mark.parametrize(("origin", "step"), [(2459000.5, 1), (7e6, 0.5), (2e7, 2)])
def test_halves_in_the_millions_only_look_like_float32(rng, route, origin, step):
    start, gap = origin + step * rng.integers(0, 1000, 2000), step * rng.integers(0, 3, 2000)
    found = ROUTES[route](np.c_[start, start + gap], gap)
    assert_allclose(found, np.broadcast_to([-1, 1], found.shape), rtol=1e-6)


def test_powers_are_kept_beside_a_dependency_and_row_by_row(rng):
    latitude = rng.uniform(40.6, 40.9, 600).astype("f4").astype(float)
    X, y = latitude[:, None] ** [1, 2, 3], (latitude - 40.75) ** 3
    fit = lmfast.ols(np.c_[X, parts_and_total(rng, 1)[:600]], y)
    assert (fit.rank, fit.aliased) == (7, [3, 4, 5, 6])
    total = lmfast.OLSAccumulator()
    for row in range(600):
        total.update(X[row : row + 1], y[row : row + 1])
    assert total.fit().rank == 4
    assert lmfast.rolling_ols(X, y, None).params[-1, 3] == pytest.approx(1, rel=1e-4)


def test_widened_columns_one_row_at_a_time(rng):
    X, y = np.c_[parts_and_total(rng, 1)[:300], rng.standard_normal(300)], rng.standard_normal(300)
    total = lmfast.OLSAccumulator()
    for row in range(300):
        total.update(X[row : row + 1], y[row : row + 1])
    assert_allclose(total.fit().coef, lmfast.ols(X, y).coef, atol=1e-5)


def test_powers_share_the_rounding_of_their_column(rng):
    latitude = rng.normal(47.37, 0.1, 500).astype("f4")
    exact = latitude.astype(float)
    y = (exact - 47.37) ** 3
    assert lmfast.ols(np.c_[exact, exact**2, exact**3], y).r2 > 1 - 1e-9
    frame = pd.DataFrame({"x": latitude, "y": y})
    assert lmfast.ols("y ~ x + I(x**2) + I(x**3)", frame).r2 > 1 - 1e-9


def test_terms_carry_the_rounding_of_their_columns(rng):
    a, b = rng.gamma(2, size=(2, 500)).astype("f4")
    frame = pd.DataFrame({"a": a, "b": b, "c": a * b, "y": rng.standard_normal(500)})
    assert lmfast.ols("y ~ np.log(a) + np.log(b) + np.log(c)", frame).rank == 3


def test_wide_data_of_low_rank(rng):
    X = (rng.standard_normal((30, 4)) @ rng.standard_normal((4, 200))).astype("f4")
    assert lmfast.ols(X.astype(float), rng.standard_normal(30)).rank == 5


def test_a_dropped_row_changes_no_other_window(rng):
    celsius = rng.normal(20, 5, 200).astype("f4")
    X, y = np.c_[celsius, celsius * np.float32(1.8) + 32], celsius + rng.standard_normal(200)
    right = lmfast.rolling_ols(X, y, 50).params[50:]
    y[0] = np.nan
    assert_allclose(lmfast.rolling_ols(X, y, 50, missing="drop").params[50:], right, rtol=1e-4)


def two_resolutions(rng):
    time = np.sort(rng.uniform(0, 5e4, 2000))
    return np.where(time < 2.5e4, (time / 0.005).round() * 0.005, time.round(2)), 0.01


def whole_prices_above_quarters(rng):
    price = rng.uniform(0, 1e5, 2000)
    return np.where(price < 5e4, (4 * price).round() / 4, price.round()) / 1000, 0.001


def rents_in_two_steps(rng):
    return rng.choice(np.r_[500:1000:25, 1000:4000:50], 2000).astype(float), 1


def pages_in_bytes(rng):
    return 4096.0 * rng.integers(1e6, 1.6e7, 2000), 4096


@pytest.mark.parametrize("route", ["ols", "chunks", "accumulator", "groups", "rolling"])
@pytest.mark.parametrize(
    "draw", [two_resolutions, whole_prices_above_quarters, rents_in_two_steps, pages_in_bytes]
)
def test_exact_values_on_uneven_grids_are_not_rounding(rng, route, draw):
    (start, step), steps = draw(rng), rng.integers(0, 4, 2000)
    found = ROUTES[route](np.c_[start, start + step * steps], step * steps)
    assert_allclose(found, np.broadcast_to([-1, 1], found.shape), rtol=1e-5)


@pytest.mark.parametrize(
    "years", [[2025, 2030, 2040, 2050], range(2005, 2200, 5), range(1990, 2100, 2)]
)
def test_years_are_not_float16(years):
    year = np.repeat(years, 50).astype(float)
    assert lmfast.ols(np.c_[year, year**2], (year - 2035) ** 2).r2 > 1 - 1e-9


@pytest.mark.parametrize(("mean", "deviation"), [(50, 10), (170, 8), (1013, 10), (0, 1)])
@pytest.mark.parametrize("origin", [np.mean, np.min])
def test_scaled_float32_far_from_zero(mean, deviation, origin):
    for rng in map(np.random.default_rng, range(10)):
        a, b = rng.normal([[mean], [0.4 * mean]], deviation, (2, 1000)).astype("f4")
        X = np.c_[a, b, a + b, rng.standard_normal(1000)]
        X = (X - origin(X, axis=0)) / X.std(axis=0)
        assert lmfast.ols(X, a + rng.standard_normal(1000)).aliased == [0, 1, 2]


@pytest.mark.parametrize(("rows", "columns", "rank"), [(50, 100, 50), (2000, 200, 80)])
@pytest.mark.parametrize("l2", [1e-16, 1e-12])
def test_a_faint_ridge_is_not_taken_for_rounding(rng, rows, columns, rank, l2):
    X = rng.normal(size=(rank, columns)).astype(np.float32)[np.arange(rows) % rank]
    y = rng.normal(size=rows)
    shortest = np.linalg.lstsq(X.astype(float), y, rcond=1e-6)[0]
    assert_allclose(lmfast.ols(X, y, l2=l2, fit_intercept=False).coef, shortest, atol=1e-11)


@pytest.mark.parametrize("rows", [30, 60])
def test_scaled_float32_in_few_rows(rows):
    for rng in map(np.random.default_rng, range(10)):
        a, b = rng.standard_normal((2, rows)).astype("f4")
        X = standardized_in_float64(np.c_[a, b, 0.7 * a + 1.3 * b])
        assert lmfast.ols(X, a + rng.standard_normal(rows)).aliased == [0, 1, 2]


@pytest.mark.parametrize("steps", [[1000, 500, 100], [1000, 500, 250]])
def test_heaped_answers_are_not_float16(rng, steps):
    """People round their incomes, some more than others."""
    step = rng.choice(steps, 2000, p=[0.8, 0.1, 0.1])
    income = (rng.lognormal(11, 0.6, 2000) / step).round() * step
    rise = 1000 * rng.integers(0, 2, 2000)
    X = standardized_in_float64(np.c_[income, income + rise])
    assert lmfast.ols(X, rise).r2 > 1 - 1e-9


@pytest.mark.parametrize("decimals", [6, 7, 8])
def test_long_decimals_are_not_printed_float32(rng, decimals):
    start = rng.uniform(0, 900, 2000).round(decimals)
    gap = rng.integers(0, 4, 2000) * 1e-5
    assert lmfast.ols(np.c_[start, (start + gap).round(decimals)], gap).r2 > 1 - 1e-9


@pytest.mark.parametrize("size", [1, 7, 100, 250])
@pytest.mark.parametrize("step", [1 / 8, 4096])
def test_exact_values_stay_exact_in_chunks_of_any_size(rng, size, step):
    start, gap = rng.integers(4e6, 1.6e7, 600), rng.integers(0, 3, 600)
    X, total = np.c_[start, start + gap] * step * 1.0, lmfast.OLSAccumulator()
    for first in range(0, 600, size):
        total.update(X[first : first + size], gap[first : first + size])
    assert total.fit().r2 > 1 - 1e-9


@pytest.mark.parametrize("mean", [0, 3, 10, 30, 100, 300, 1000, 5000])
@pytest.mark.parametrize("unit", [1e-6, 1, 100])
def test_float32_shows_through_a_csv_file_at_any_magnitude(rng, mean, unit):
    parts = (unit * rng.normal(mean, 1, (1000, 2))).astype("f4")
    X = through_a_csv_file(np.c_[parts, parts.sum(axis=1)])
    assert lmfast.ols(X, rng.standard_normal(1000)).aliased == [0, 1, 2]


def test_standardized_timestamps_keep_a_difference_of_one_second(rng):
    start, gap = rng.integers(1.7e9, 1.73e9, 500), rng.integers(0, 2, 500)
    assert lmfast.ols(standardized_in_float64(np.c_[start, start + gap]), gap).r2 > 1 - 1e-9


def test_one_even_grid_is_fitted_exactly(rng):
    """Between 128 and 256, float16 holds the multiples of 1/8. Once they are standardised, they
    have the very bits of standardised whole numbers, and those have no rounding to allow for."""
    a, b = rng.normal(170, 8, (2, 3000)).astype("f2")
    heights = np.c_[a, b, 0.35 * a + 0.65 * b]
    counts = (8 * heights.astype(float)).astype(int)
    X = standardized_in_float64(heights)
    np.testing.assert_array_equal(X, standardized_in_float64(counts))
    y = X[:, 0] + rng.normal(size=3000)
    exact = np.linalg.lstsq(np.c_[np.ones(3000), X], y)[0]
    assert_allclose(lmfast.ols(X, y).params, exact, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("mean", "deviation"), [(50, 15), (45, 10), (100, 15)])
def test_scaled_float16_of_which_only_one_column_crosses_a_power_of_two(mean, deviation):
    for rng in map(np.random.default_rng, range(10)):
        a, b = rng.normal(mean, deviation, (2, 1000)).astype("f2")
        X = standardized_in_float64(np.c_[a, b, 0.4 * a + 0.9 * b])
        assert lmfast.ols(X, X[:, 0] + rng.normal(size=1000)).rank == 3
