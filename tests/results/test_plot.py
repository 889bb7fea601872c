"""What the pictures hold."""

import io
import subprocess
import sys

import lmfast
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracles import coin, draw_classes

KINDS = ["fitted", "qq", "scale", "leverage"]


@pytest.fixture
def ax():
    """Axes that must render when the test is over."""
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), dpi=30)


def test_import_needs_only_numpy():
    code = "import sys, lmfast; assert not {'scipy', 'matplotlib'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_draws_on_a_new_figure_by_default():
    ax = lmfast.plot.coefficients(lmfast.ols([1, 2, 3], [2, 3, 5]))
    assert ax is plt.gca()
    plt.close(ax.figure)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [4, 200, 100_000])
def test_residuals_show_the_worst_row_in_few_marks(ax, rng, kind, rows):
    x, y = rng.standard_normal((2, rows))
    y[1] = 50
    w = np.arange(rows) % 7 + 0.5 * (rows < 9)
    fit = lmfast.ols(x, y, sample_weight=w)
    assert lmfast.plot.residuals(fit, x, y, kind=kind, sample_weight=w, ax=ax) is ax
    worst = np.nanmax(fit.influence(x, y, sample_weight=w).standardized)
    top = {"fitted": max(fit.residuals(x, y) * w**0.5), "scale": worst**0.5}.get(kind, worst)
    assert ax.get_ylim()[1] >= top
    assert len(ax.collections[0].get_offsets()) <= 6000


def test_coefficients_keep_the_strongest_and_their_names(ax, rng):
    X = pd.DataFrame(rng.standard_normal((200, 40)), columns=[f"$\\bad{j}$" for j in range(40)])
    fit = lmfast.ols(X, X.iloc[:, 7] - X.iloc[:, 31] + rng.standard_normal(200))
    lmfast.plot.coefficients(fit, most=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$\\bad7$", "$\\bad31$"]
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(bars, fit.conf_int()[[8, 32]])


def test_coefficients_of_each_class_without_intervals(ax, rng):
    fit = lmfast.multinomial(rng.standard_normal((90, 2)), list("abc") * 30, l2=1)
    lmfast.plot.coefficients(fit, ax=ax)
    assert_allclose([series.lines[0].get_xdata() for series in ax.containers], fit.params[:, 1:])


def test_calibration_of_a_true_model_is_the_diagonal(ax, rng):
    x = rng.standard_normal(100_000)
    y = np.where(coin(rng, 2 * x), "yes", "no")
    lmfast.plot.calibration(lmfast.logistic(x, y), x, y, ax=ax)
    predicted, observed = np.array(ax.lines[0].get_data(), float)
    assert len(predicted) == 10
    assert_allclose(observed, predicted, atol=0.02)


def test_calibration_counts_trials(ax):
    fit = lmfast.logistic([0, 1], [0, 30], trials=40, firth=True)
    lmfast.plot.calibration(fit, [0, 1], [0, 30], trials=40, ax=ax)
    assert list(ax.lines[0].get_ydata()) == [0, 0.75]


def test_convergence_falls(ax, rng):
    X = rng.standard_normal((200, 2))
    for solver in ("newton", "gd"):
        lmfast.plot.convergence(lmfast.logistic(X, coin(rng, X[:, 0]), solver=solver), ax=ax)
    assert len(ax.lines) == 2
    assert all((np.diff(line.get_ydata()[:8]) < 0).all() for line in ax.lines)


@pytest.mark.parametrize(("model", "classes"), [("logistic", 2), ("multinomial", 3), ("qda", 3)])
def test_boundary_lies_where_classes_tie(ax, rng, model, classes):
    X = rng.standard_normal((20_000, 2))
    y = draw_classes(rng, X @ np.array([[3, -3, 0], [0, 1, 4]])[:, :classes])
    fit = getattr(lmfast, model)(X, y)
    lmfast.plot.decision_boundary(fit, X, y, ax=ax)
    best = np.sort(fit.predict_proba(ax.collections[0].get_paths()[0].vertices))
    assert_allclose(best[:, -1], best[:, -2], atol=0.02)
    assert len(ax.collections[-1].get_offsets()) < 3500


@pytest.mark.parametrize("model", ["ols", "multinomial"])
def test_path_names_the_first_and_draws_the_rest(ax, rng, model):
    X = rng.standard_normal((200, 12))
    path = lmfast.path(X, X[:, 4] + rng.logistic(size=200) / 2 > 0, model=model, cv=3, penalties=9)
    lmfast.plot.path(path, most=1, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["x4", "best", "best_1se"]
    assert_allclose(ax.lines[-1].get_ydata(), path.coefs[..., 4].reshape(9, -1)[:, -1])
    assert len(ax.collections[0].get_segments()) == 11


def test_cross_validation_marks_both_choices(ax, rng):
    X = rng.standard_normal((80, 12))
    path = lmfast.path(X, X[:, 4] + rng.standard_normal(80), cv=5)
    best, simplest, curve = lmfast.plot.cross_validation(path, ax=ax).lines
    assert [best.get_xdata()[0], simplest.get_xdata()[0]] == [path.best.l1, path.best_1se.l1]
    assert_allclose(curve.get_ydata(), path.cv_loss)


def test_refusals(ax, rng):
    X, y = rng.standard_normal((30, 3)), np.arange(30) % 2
    with pytest.raises(ValueError, match="two columns, not 3"):
        lmfast.plot.decision_boundary(lmfast.logistic(X, y), X, y, ax=ax)
    with pytest.raises(ValueError, match="label 2, which is not among"):
        lmfast.plot.calibration(lmfast.logistic(X, y), X, y + 1, ax=ax)
    with pytest.raises(TypeError, match="result of ols, not LogisticFit"):
        lmfast.plot.residuals(lmfast.logistic(X, y), X, y, ax=ax)


def test_generalised_linear_models(rng):
    X = rng.standard_normal((300, 2))
    counts = rng.poisson(np.exp(X[:, 0]))
    fit = lmfast.glm(X, counts, family="poisson")
    assert_allclose(lmfast.plot.coefficients(fit).containers[0][0].get_xdata(), fit.coef)
    assert "iterations" in lmfast.plot.convergence(fit).get_legend().get_texts()[0].get_text()
    found = lmfast.path(X, counts, model="poisson", penalties=5, cv=3)
    assert lmfast.plot.cross_validation(found).get_ylabel() == "held-out half deviance"
    assert lmfast.plot.path(found).get_ylabel() == "coefficient"
    with pytest.raises(TypeError, match="a classifier"):
        lmfast.plot.calibration(fit, X, counts)
    probit = lmfast.glm(X, counts > 0, family="binomial", link="probit")
    point = lmfast.plot.calibration(probit, X, counts > 0, bins=1).containers[0][0].get_xydata()
    assert_allclose(point, [[probit.predict(X).mean(), np.mean(counts > 0)]])
