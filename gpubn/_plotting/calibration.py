"""Out-of-fold predictions against what was observed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError
from gpubn._plotting import canvas
from gpubn._plotting.canvas import BLUE, COLOURS, GREY, SLATE, SMALL_FONT_SIZE, VERMILION, label
from gpubn._regression.logistic import fit_logistic, logistic_information
from gpubn._regression.splines import bends, knots_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z = 1.96
_MAX_GROUPS, _MIN_GROUPS, _ROWS_A_GROUP, _N_BARS = 10, 3, 25, 50
# A curve leaves out this share of the rows at each end.
_TAIL = 0.01
_SUREST, _RIDGE, _MAX_VECTOR_POINTS = 1e-4, 1e-3, 2000
# The strip below the axis that holds the histograms, as a share of the axis.
_STRIP = 0.16


def calibration_chart(found: object, ax: Axes | None) -> Axes:
    if not isinstance(found, pd.DataFrame) or "predictions" not in found.attrs:
        raise GpubnError(
            "This picture needs the very DataFrame that cross_validate returned for a target. "
            "One that pandas derived from it no longer holds the predictions."
        )
    rows, name = found.attrs["predictions"].dropna(), label(found.attrs["target"])
    if rows.empty:
        raise GpubnError("No held-out row has a prediction to draw.")
    weights = rows["weight"].to_numpy() if "weight" in rows else np.ones(len(rows))
    axes, means = canvas.chart_axes(ax, 420, 470), found.mean()
    if "rmse" in means:
        marks, lines = _numbers(axes, rows, weights, name), [_figure(means, "rmse", "RMSE", ".3g")]
    else:
        marks, lines = _classes(axes, rows, weights, name)
        lines[1:1] = [_figure(means, "auc", "AUC"), _figure(means, "brier", "Brier score")]
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 2}
    where: dict[str, Any] = {"transform": axes.transAxes, "va": "top", "linespacing": 1.5}
    axes.text(0.03, 0.98, "\n".join(lines), size=SMALL_FONT_SIZE, bbox=box, **where)
    axes.legend(marks.values(), marks, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    axes.set_aspect("equal")
    return axes


def _figure(means: pd.Series[float], key: str, name: str, form: str = ".3f") -> str:
    return f"{name} {means[key]:{form}} (baseline {means[f'baseline_{key}']:{form}})"


def _numbers(axes: Axes, rows: pd.DataFrame, weights: Floats, name: str) -> dict[str, Any]:
    x, y = rows["predicted"].to_numpy(), rows["observed"].to_numpy()
    size, is_dense = np.clip(300 / len(x) ** 0.5, 2, 24), len(x) > _MAX_VECTOR_POINTS
    points = axes.scatter(x, y, size, BLUE, alpha=0.4, linewidths=0, rasterized=is_dense)
    groups = _groups(x, weights)
    means = (np.bincount(groups, z * weights) / np.bincount(groups, weights) for z in (x, y))
    (grouped,) = axes.plot(*means, "o-", color=VERMILION, markersize=4, linewidth=1)
    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    ends = limits.min(), limits.max()
    (ideal,) = axes.plot(ends, ends, color=SLATE, linestyle=":", linewidth=1)
    axes.set(xlim=ends, ylim=ends, xlabel=f"Predicted {name}", ylabel=f"Observed {name}")
    return {"Held-out rows": points, "Means of equal groups": grouped, "Ideal": ideal}


def _classes(
    axes: Axes, rows: pd.DataFrame, weights: Floats, name: str
) -> tuple[dict[str, Any], list[str]]:
    states, codes = rows["observed"].cat.categories, rows["observed"].cat.codes.to_numpy()
    ours, theirs = np.split(rows.iloc[:, -2 * len(states) :].to_numpy().T, 2)
    totals, marks = np.bincount(codes, weights, len(states)), dict[str, Any]()
    lines, top = [f"{weights.sum():,.0f} rows"], 1.0
    if len(states) == 2:
        chances, is_case, name = ours[1], codes == 1, f"{name} = {label(states[1], 20)}"
        marks["Network, with 95% band"] = _curve(axes, chances, is_case, weights, BLUE, band=True)
        marks["Baseline regression"] = _curve(axes, theirs[1], is_case, weights, VERMILION, "--")
        marks["Groups, with 95% intervals"], highest = _points(
            axes, chances, is_case, weights, BLUE
        )
        # A rare outcome would keep to one corner.
        top = min(np.ceil(14 * max(highest, np.quantile(chances, 1 - _TAIL))) / 10, 1.0)
        lines[0] += f", {totals[1]:,.0f} with {name}"
        lines.append(_intercept_and_slope(chances, is_case, weights))
        _histograms(axes, chances, is_case, weights, top)
    else:
        shown = np.sort(np.argsort(-totals, kind="stable")[: len(COLOURS)])
        for at, colour in zip(shown.tolist(), COLOURS, strict=False):
            marks[label(states[at], 24)] = _curve(axes, ours[at], codes == at, weights, colour)
            _points(axes, ours[at], codes == at, weights, colour)
        lines[0] += f", the {len(shown)} largest of {len(states)} classes" * (
            len(shown) < len(states)
        )
        axes.set_ylim(-0.02, 1.02)
    (marks["Ideal"],) = axes.plot((0, top), (0, top), color=SLATE, linestyle=":", linewidth=1)
    axes.set_xlim(-0.02 * top, 1.02 * top)
    axes.set_yticks([x for x in axes.get_xticks() if 0 <= x <= 1.01 * top])
    axes.set(xlabel=f"Predicted probability of {name}", ylabel="Observed proportion")
    return marks, lines


def _groups(predicted: Floats, weights: Floats) -> Any:
    """Tenths of the rows by their prediction, or fewer parts. Equal predictions stay together."""
    n = np.clip(weights.sum() // _ROWS_A_GROUP, _MIN_GROUPS, _MAX_GROUPS)
    totals = np.bincount(ranks := np.unique(predicted, return_inverse=True)[1], weights)
    parts = np.floor((totals.cumsum() - totals / 2) / totals.sum() * n)
    return np.unique(parts, return_inverse=True)[1][ranks]


def _points(
    axes: Axes, chances: Floats, is_case: Flags, weights: Floats, colour: str
) -> tuple[Any, float]:
    """With Wilson's intervals. Also the highest that any of them reaches."""
    n = np.bincount(groups := _groups(chances, weights), weights)
    x, y = (np.bincount(groups, z * weights) / n for z in (chances, is_case))
    reach = _Z * np.sqrt(n * y * (1 - y).clip(0) + _Z**2 / 4)
    low, high = ((n * y + _Z**2 / 2 + sign * reach) / (n + _Z**2) for sign in (-1, 1))
    errors = np.abs([y - low, high - y])
    mark = axes.errorbar(x, y, errors, fmt="o", color=colour, markersize=4, elinewidth=0.8)
    return mark, float(high.max())


def _fitted(columns: Floats, is_case: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """A logistic regression's coefficients, and their covariance."""
    inputs, cases = columns[None], (is_case * weights)[None, None]
    found = fit_logistic(inputs, cases, weights[None], ridge=_RIDGE, tolerance=1e-8).coefficients
    chances = expit(found @ inputs)
    information = logistic_information(inputs, chances, chances * weights, _RIDGE)
    return found[0, 0], np.linalg.inv(information[0])


def _log_odds(chances: Floats) -> Floats:
    return np.asarray(logit(chances.clip(_SUREST, 1 - _SUREST)))


def _curve(
    axes: Axes,
    chances: Floats,
    is_case: Flags,
    weights: Floats,
    colour: str,
    dash: str = "-",
    *,
    band: bool = False,
) -> Any:
    """The outcome's regression on a spline of the predicted log-odds."""
    odds, n_rarer = _log_odds(chances), min(weights @ is_case, weights @ ~is_case)
    # The rarer outcome's rows decide how many knots there are.
    knots = knots_of(odds, weights * n_rarer / weights.sum())

    def columns(x: Floats) -> Floats:
        return np.vstack([np.ones(len(x)), x, *(bends(x, knots) if knots else ())])

    found, covariance = _fitted(columns(odds), is_case, weights)
    low, high = np.quantile(odds, [_TAIL, 1 - _TAIL])
    grid = columns(np.linspace(low, high, 200))
    x, y, reach = expit(grid[1]), found @ grid, _Z * ((covariance @ grid) * grid).sum(axis=0) ** 0.5
    if band:
        axes.fill_between(x, expit(y - reach), expit(y + reach), color=colour, alpha=0.13, lw=0)
    return axes.plot(x, expit(y), color=colour, linestyle=dash, linewidth=1.4)[0]


def _intercept_and_slope(chances: Floats, is_case: Flags, weights: Floats) -> str:
    """Cox's measures. The intercept is that under a slope of 1: calibration in the large."""
    odds = _log_odds(chances)
    if not (is_case.any() > is_case.all() and np.ptp(odds)):
        return ""
    found, covariance = _fitted(np.vstack([np.ones(len(odds)), odds]), is_case, weights)
    shift = brentq(lambda x: weights @ (expit(odds + x) - is_case), -50, 50)
    shifted = expit(odds + shift)
    variances = 1 / (weights @ (shifted * (1 - shifted))), covariance[1, 1]
    return "\n".join(
        f"Calibration {name} {x:z.2f} ({x - _Z * v**0.5:z.2f} to {x + _Z * v**0.5:z.2f})"
        for name, x, v in zip(("intercept", "slope"), (shift, found[1]), variances, strict=True)
    )


def _histograms(axes: Axes, chances: Floats, is_case: Flags, weights: Floats, top: float) -> None:
    """Of the predictions: cases upwards and the other rows downwards, each on its own scale."""
    edges, middle = np.linspace(0, top, _N_BARS + 1), -0.6 * _STRIP * top
    counts = [np.histogram(chances, edges, weights=weights * x)[0] for x in (is_case, ~is_case)]
    for own, sign, colour in zip(counts, (1, -1), (SLATE, GREY), strict=True):
        heights = sign * 0.45 * _STRIP * top * own / (own.max() or 1)
        axes.bar(edges[:-1], heights, 0.8 * edges[1], middle, align="edge", color=colour)
    for text, side in (("yes", "bottom"), ("no", "top")):
        axes.text(-0.035 * top, middle, text, size=SMALL_FONT_SIZE, ha="right", va=side)
    axes.set_ylim(-1.1 * _STRIP * top, 1.02 * top)
