"""Pictures of fits, with Matplotlib. Each function draws on `ax`, or on a new figure, and returns
the axes. Beyond a few thousand rows, points become a density in which single rows still show.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from lmfast._core.checks import as_count, require_choice
from lmfast._core.exceptions import InferenceError
from lmfast._core.runtime import native, threads
from lmfast._core.types import Data, Floats, Output
from lmfast._data.arrays import row_weights
from lmfast._data.columns import spread
from lmfast._data.model_data import in_memory
from lmfast._glm import GlmFit
from lmfast._linear import LinearFit
from lmfast._logistic import LogisticFit
from lmfast._multinomial import MultinomialFit
from lmfast._path import PenaltyPath
from lmfast._results.base import Classifier
from lmfast._results.inference import InferenceFit
from lmfast._results.likelihood import LikelihoodFit, LogOddsFit

__all__ = [
    "calibration",
    "coefficients",
    "convergence",
    "cross_validation",
    "decision_boundary",
    "path",
    "residuals",
]

_MOST_POINTS = 3000
_GUIDE: dict[str, Any] = {"color": "0.4", "linewidth": 0.8, "linestyle": "--"}
_DENSITY = LinearSegmentedColormap.from_list("density", ["#86b6dc", "#1f77b4", "#08203c"])


def residuals(
    fit: LinearFit,
    X: Data,
    y: ArrayLike | None = None,
    *,
    kind: Literal["fitted", "qq", "scale", "leverage"] = "fitted",
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A diagnostic of a least-squares fit to one target.

    Args:
        kind: "fitted" shows residuals against fitted values, where a bend means a missing term.
            "qq" compares them with the normal distribution, "scale" shows whether their spread
            changes, and "leverage" labels the rows that move the fit most.
        sample_weight, offset: Those of a fit that had them.
    """
    _require(fit, LinearFit, "ols")
    require_choice(kind, "kind", ("fitted", "qq", "scale", "leverage"))
    if fit.params.ndim != 1:
        raise ValueError("residuals draws one target; fit it alone")
    with fit._observed(X, y, sample_weight=sample_weight, offset=offset) as data:
        fitted, weights = fit._scores(data, "score"), fit._weights(data)
    if kind == "fitted":
        ax = _axes(ax, "fitted value", "residual" if data.weights is None else "weighted residual")
        errors, live = (in_memory(data.y) - fitted) * np.sqrt(weights), weights > 0
        _trend(ax, fitted[live], errors[live])
        ax.axhline(0, **_GUIDE)
        return ax

    influence = fit.influence(X, y, sample_weight=sample_weight, offset=offset)
    rows = np.flatnonzero(np.isfinite(influence.standardized))
    if not len(rows):
        raise ValueError("the fit is perfect, so its residuals cannot be standardised")
    errors = influence.standardized[rows]
    if kind == "qq":
        ax = _axes(ax, "normal quantile", "standardised residual")
        _quantiles(ax, errors)
    elif kind == "scale":
        ax = _axes(ax, "fitted value", "√|standardised residual|")
        _trend(ax, spread(fitted, data.keep)[rows], np.sqrt(np.abs(errors)))
    else:
        ax = _axes(ax, "leverage", "standardised residual")
        _cloud(ax, influence.leverage[rows], errors)
        if len(
            alone := np.flatnonzero(np.isnan(influence.standardized) & (influence.leverage > 0.5))
        ):
            ax.set_title(f"not drawn: {len(alone)} of leverage 1, from row {alone[0]}", size=8)
        ax.axhline(0, **_GUIDE)
        ax.margins(0.08)
        for row in rows[
            np.argpartition(-influence.cooks_distance[rows], min(2, len(rows) - 1))[:3]
        ]:
            point = (influence.leverage[row], influence.standardized[row])
            ax.plot(*point, "o", color="C3", markerfacecolor="none")
            ax.annotate(
                f"row {row}", point, (0, 5), textcoords="offset points", ha="center", size=8
            )
    return ax


def coefficients(
    fit: InferenceFit, *, level: float = 0.95, most: int = 30, ax: Axes | None = None
) -> Axes:
    """Each column's coefficient, with its interval if the fit has one.

    Of more than `most` columns it shows those farthest from 0, in standard errors if it can.
    """
    _require(fit, InferenceFit, "ols, logistic, multinomial or glm")
    first = int(fit.fit_intercept)
    estimates = np.atleast_2d(fit.params)[:, first:]
    label = "coefficient"
    try:
        reach = np.atleast_2d(fit.conf_int(level)[..., 1])[:, first:] - estimates
        sizes = np.abs(estimates) / np.fmax(np.nan_to_num(reach, nan=np.inf), 1e-300)
        label += f", with {100 * level:g}% interval"
    except InferenceError:
        reach, sizes = np.zeros_like(estimates), np.abs(estimates)
    shown = np.sort(
        np.argsort(-sizes.max(axis=0), kind="stable")[: as_count(most, "most", least=1)]
    )

    ax = _axes(
        ax, label, f"{len(shown)} of {fit.n_columns} columns" if most < fit.n_columns else ""
    )
    count, series = len(estimates), []
    for k, (centres, widths) in enumerate(zip(estimates[:, shown], reach[:, shown], strict=True)):
        places = np.arange(len(shown)) + 0.7 * ((k + 0.5) / count - 0.5)
        series.append(ax.errorbar(centres, places, xerr=widths, fmt="o", markersize=4))
    unknown = np.isnan(reach.sum(axis=0))
    names = [f"{fit.names[j]} (no interval)" if unknown[j] else str(fit.names[j]) for j in shown]
    ax.set_yticks(range(len(shown)), names, parse_math=False, fontsize="small")
    ax.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    ax.axvline(0, **_GUIDE)
    if fit.params.ndim == 2:
        against = f" against {fit.classes[0]}" if isinstance(fit, LogOddsFit) else ""
        _legend(ax, series, (f"{fit._group} {group}{against}" for group in fit._groups()))
    return ax


def calibration(
    fit: LogisticFit | GlmFit | Classifier,
    X: Data,
    y: ArrayLike | None = None,
    *,
    bins: int = 10,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a class occurs against its predicted probability, with 95% Wilson intervals.

    Rows are binned by quantiles of the probability. Of two classes, the second is drawn.
    `offset` and `trials` are as in `logistic`.
    """
    if not isinstance(fit, GlmFit) or fit.classes is None:
        _require(fit, (LogisticFit, Classifier), "a classifier")
    by_row = {"sample_weight": sample_weight, "offset": offset, "trials": trials}
    if isinstance(fit, GlmFit):
        data = fit._with_offset(fit._read(X, "a share", y, exposure=None, **by_row))

        def apply(_: Output, /) -> Floats:
            chances = fit._means(fit._scores(data, "score"))
            return np.column_stack([1 - chances, chances])

    elif isinstance(fit, LogisticFit):
        data = fit._with_offset(fit._read(X, "classes", y, **by_row))
        apply = partial(fit._scores, data)
    elif offset is None and trials is None:
        data = fit._read(X, "classes", y, sample_weight=sample_weight)
        apply = partial(fit._apply, data.X)
    else:
        raise ValueError("offset and trials apply only to the result of logistic or glm")
    with data:
        probabilities, observed = apply("probability"), in_memory(data.y)
        rows, classes = probabilities.shape
        weights, counts = row_weights(data.weights, rows), row_weights(data.trials, rows, "trials")
    if data.trials is not None and not ((observed >= 0) & (observed <= counts)).all():
        raise ValueError("y must lie between 0 and trials")
    levels = np.linspace(0, 1, as_count(bins, "bins", least=1) + 1)[1:-1]

    ax = _axes(ax, "predicted probability", "observed share")
    drawn, series = [1] if classes == 2 else range(classes), []
    for k in drawn:
        chance = np.ascontiguousarray(probabilities[:, k])
        index = np.searchsorted(np.quantile(chance[:: 1 + rows // 50_000], levels), chance)
        events = observed == k if classes > 2 else observed
        terms = (counts, counts * chance, events, counts * weights)
        sums = np.array([np.bincount(index, weights * term) for term in terms])
        total, predicted, happened, squares = sums[:, sums[0] > 0]
        share = happened / total
        bars = np.abs(_wilson(share, total**2 / squares) - share)
        series.append(ax.errorbar(predicted / total, share, bars, fmt="o-", markersize=4))
    ax.axline((0, 0), slope=1, **_GUIDE)
    _legend(ax, series, (f"class {np.asarray(fit.classes)[k]}" for k in drawn))
    return ax


def convergence(fit: LikelihoodFit, *, ax: Axes | None = None) -> Axes:
    """The objective at each iteration, less its least value. Draw several fits on one `ax`."""
    _require(fit, LikelihoodFit, "logistic, multinomial or glm")
    history = fit.loss_history
    gaps = history - history.min()
    visible = np.flatnonzero(gaps > 1e-15 * abs(history[-1]))
    ax = _axes(ax, "iteration", "objective above its least value")
    label = f"{fit.solver}, {fit.n_iter} iterations{'' if fit.converged else ', not converged'}"
    ax.plot(visible, gaps[visible], "o-" if len(visible) < 60 else "-", markersize=4, label=label)
    ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="upper right")
    return ax


def decision_boundary(
    fit: LogisticFit | Classifier, X: Data, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """The region of each class for a fit on two columns, under a sample of the rows.

    The sample takes about as many rows from each class, so that a rare one shows.
    """
    _require(fit, (LogisticFit, Classifier), "a classifier")
    if fit.n_columns != 2:
        raise ValueError(f"decision_boundary needs a fit on two columns, not {fit.n_columns}")
    options: dict[str, Any] = {"offset": 0} if isinstance(fit, LogisticFit) else {}
    with fit._read(X, "classes", y) as data:
        points = native.predict_linear(data.X, np.eye(2), None, False, "score", threads())
    labels = in_memory(data.y)
    count, random = len(fit.classes), np.random.default_rng(0)
    keep = _MOST_POINTS / count / np.bincount(labels)[labels] if len(labels) > _MOST_POINTS else 1
    rows = random.permutation(np.flatnonzero(random.random(len(labels)) < keep))

    low, high = points[rows].min(axis=0), points[rows].max(axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, 300).T
    grid = np.stack(np.meshgrid(across, up), axis=-1)
    logs = fit.predict_log_proba(grid.reshape(-1, 2), **options).reshape(300, 300, count)
    colors = to_rgba_array([f"C{k}" for k in range(count)])
    image = colors[logs.argmax(axis=-1)]
    image[..., 3] = 0.25 * np.exp(logs.max(axis=-1))

    ax = _axes(ax, str(fit.names[0]), str(fit.names[1]))
    ax.imshow(image, extent=(*across[[0, -1]], *up[[0, -1]]), origin="lower", aspect="auto")
    ranked = np.sort(np.maximum(logs, -1e4), axis=-1)
    for k in np.unique(logs.argmax(axis=-1))[1:]:
        own = np.maximum(logs[..., k], -1e4)
        lead = own - np.where(own == ranked[..., -1], ranked[..., -2], ranked[..., -1])
        ax.contour(across, up, lead, [0], colors="0.2", linewidths=1)
    size = 16 if len(rows) < 500 else 5
    ax.scatter(points[rows, 0], points[rows, 1], size, colors[labels[rows]], linewidths=0)
    _legend(ax, [Patch(color=color) for color in colors], map(str, fit.classes))
    return ax


def path(fits: PenaltyPath, *, most: int = 8, label: Any = None, ax: Axes | None = None) -> Axes:
    """Each coefficient against the penalty. The `most` that enter first are coloured and named.

    For softmax it shows the class `label`, by default the last.
    """
    _require(fits, PenaltyPath, "path")
    order, first = np.argsort(-fits.penalties), fits.fits[0]
    penalties, coefs, name = fits.penalties[order], fits.coefs[order], "coefficient"
    if isinstance(first, MultinomialFit):
        classes = first.classes.tolist()
        require_choice(label, "label", (None, *classes))
        place = -1 if label is None else classes.index(label)
        coefs, name = coefs[:, place], f"coefficient for class {first.classes[place]}"
    sizes = np.abs(coefs).max(axis=0)
    # Units would decide a ranking by size, so the order of entering comes first.
    ranked = np.lexsort((-sizes, -np.count_nonzero(coefs, axis=0)))[
        : min(np.count_nonzero(sizes), _MOST_POINTS)
    ]
    named, others = np.split(ranked, [as_count(most, "most", least=0)])

    ax = _penalty_axes(ax, fits, name)
    faint = [np.column_stack([penalties, coefs[:, j]]) for j in others]
    ax.add_collection(LineCollection(faint, colors="0.75", linewidths=0.6))
    lines = [
        ax.plot(penalties, coefs[:, j], f"C{k + (k >= 7)}")[0] for k, j in enumerate(named)
    ]  # C7 is grey
    ax.autoscale_view()
    marks, labels = ax.get_legend_handles_labels()
    _legend(ax, lines + marks, [*(str(first.names[j]) for j in named), *labels])
    return ax


def cross_validation(fits: PenaltyPath, *, ax: Axes | None = None) -> Axes:
    """The held-out loss against the penalty, with one standard error either side."""
    _require(fits, PenaltyPath, "path")
    if fits.cv_loss is None or fits.cv_stderr is None:
        raise ValueError("this path was fitted without cv")
    order = np.argsort(-fits.penalties)
    penalties, loss, error = fits.penalties[order], fits.cv_loss[order], fits.cv_stderr[order]
    first = fits.fits[0]
    name = "mean squared error" if isinstance(first, LinearFit) else "log loss"
    if isinstance(first, GlmFit) and first.classes is None and not first._estimates_shape:
        name = "half deviance"
    ax = _penalty_axes(ax, fits, f"held-out {name}")
    ax.fill_between(penalties, loss - error, loss + error, alpha=0.25, linewidth=0)
    ax.plot(penalties, loss, ".-", markersize=4)
    ax.legend(fontsize="small")
    return ax


def _penalty_axes(ax: Axes | None, fits: PenaltyPath, up: str) -> Axes:
    ax = _axes(ax, "penalty", up)
    ax.set_xscale("log")
    if fits.best_penalty and fits.best_1se_penalty:
        ax.axvline(fits.best_penalty, label="best", **_GUIDE)
        ax.axvline(fits.best_1se_penalty, label="best_1se", **_GUIDE).set_linestyle(":")
    return ax


def _require(fit: Any, kind: type | tuple[type, ...], source: str) -> None:
    if not isinstance(fit, kind):
        raise TypeError(f"fit must be the result of {source}, not {type(fit).__name__}")


def _axes(ax: Axes | None, across: str, up: str) -> Axes:
    if ax is None:
        ax = plt.figure(layout="constrained").add_subplot()
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    return ax


def _legend(ax: Axes, handles: list[Any], labels: Iterable[str]) -> None:
    legend = ax.legend(handles, list(labels), fontsize="small", ncols=1 + len(handles) // 12)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _cells(values: Floats, count: int) -> tuple[NDArray[np.intp], Floats]:
    """The index of each value among equal cells, and the cells' edges."""
    edges = np.histogram_bin_edges(np.array([values.min(), values.max()]), 1)
    index = ((values - edges[0]) * (count / (edges[1] - edges[0]))).astype(np.intp)
    return np.minimum(index, count - 1), np.linspace(edges[0], edges[1], count + 1)


def _cloud(ax: Axes, x: Floats, y: Floats) -> None:
    if len(x) <= _MOST_POINTS:
        ax.scatter(x, y, 16 if len(x) < 500 else 6, alpha=0.7, linewidths=0)
        return
    (column, across), (row, up) = _cells(x, 150), _cells(y, 110)
    counts = np.bincount(row * 150 + column, minlength=110 * 150).reshape(110, 150)
    ax.use_sticky_edges = False  # or the farthest rows would hide under the frame
    ax.pcolormesh(across, up, counts, norm=LogNorm(1), cmap=_DENSITY, rasterized=True)


def _trend(ax: Axes, x: Floats, y: Floats) -> None:
    """A cloud, and its mean wherever there are enough rows to show one."""
    _cloud(ax, x, y)
    index, _ = _cells(x, min(40, 2 + int(len(x) ** 0.5 / 2)))
    counts = np.bincount(index)
    full = counts >= min(30, len(x) ** 0.4)
    ax.plot(*(np.bincount(index, values)[full] / counts[full] for values in (x, y)), color="C1")


def _quantiles(ax: Axes, values: Floats) -> None:
    """Every row in the tails, where the news is, and an even sample between."""
    count = len(values)
    tail = np.geomspace(1, (count + 1) / 2, min(count, _MOST_POINTS)).round().astype(np.intp) - 1
    ranks = np.arange(count) if count <= _MOST_POINTS else np.union1d(tail, count - 1 - tail)
    ax.scatter(ndtri((ranks + 0.5) / count), np.sort(values)[ranks], 12, linewidths=0)
    ax.axline((0, 0), slope=1, **_GUIDE)


def _wilson(share: Floats, count: Floats) -> Floats:
    pull = ndtri(0.975) ** 2 / count
    reach = np.sqrt(pull * (np.maximum(share * (1 - share), 0) + pull / 4))
    return np.asarray((share + pull / 2 + np.array([-reach, reach])) / (1 + pull))
