"""Bar charts: posteriors, and entropies with their changes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from gpubn._errors import GpubnError
from gpubn._network.inference.queries import SUMMARY
from gpubn._plotting import canvas
from gpubn._plotting.canvas import SMALL_FONT_SIZE, label, new_chart, text_width

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_ROW_HEIGHT = 18.0
_MAX_STATES = 25
_MARKERS = "osD^vP"


def posterior_bars(posteriors: Sequence[pd.Series[float]], ax: Axes | None) -> Axes:
    """One panel a posterior, all on the same scale. Returns the first."""
    if ax and len(posteriors) > 1:
        raise GpubnError("One axes holds one posterior. Call plot for each, or leave out ax.")
    panels = [_state_shares(posterior) for posterior in posteriors]
    heights = [len(states) + 0.2 for states, _ in panels]
    headings = [_heading(posterior) for posterior in posteriors]
    width = text_width([state for states, _ in panels for state in states])
    if ax:
        column = [ax]
    else:
        is_shared = not any(map(is_summary, posteriors))
        height = _ROW_HEIGHT * sum(heights) + (26 if is_shared else 46) * len(panels) + 30
        chart = new_chart(width + max(330, text_width(headings) + 50), height)
        grid = chart.subplots(len(panels), sharex=is_shared, squeeze=False, height_ratios=heights)
        column = list(grid[:, 0])
    for axes, posterior, panel, heading in zip(column, posteriors, panels, headings, strict=True):
        if is_summary(posterior):
            _draw_interval(axes, posterior)
        else:
            _draw_shares(axes, panel[1])
        _name_rows(axes, panel[0])
        axes.set_title(heading, loc="left", parse_math=False)
    return column[0]


def is_summary(posterior: pd.Series[float]) -> bool:
    """Whether it describes a continuous variable."""
    return tuple(posterior.index) == SUMMARY


def _draw_shares(axes: Axes, shares: Sequence[float]) -> None:
    bars = axes.barh(range(len(shares)), shares, height=0.7, color=canvas.BLUE)
    axes.bar_label(bars, [percent(share) for share in shares], padding=4, size=SMALL_FONT_SIZE)
    axes.set(xlim=(0, 1.13), xticks=np.linspace(0, 1, 5))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw_interval(axes: Axes, summary: pd.Series[float]) -> None:
    axes.plot([summary["2.5%"], summary["97.5%"]], [0, 0], color=canvas.BLUE, linewidth=3)
    axes.plot(summary["mean"], 0, "o", color=canvas.INK)


def figure(number: float, sd: float) -> str:
    """A number with as many digits as its spread makes worth reading."""
    if not isinstance(number, float):  # A date, or the spread of one.
        return str(number).removesuffix(" 00:00:00")
    if not (sd and number):
        return f"{number:.12g}"
    digits = 3 + math.floor(math.log10(abs(number))) - math.floor(math.log10(sd))
    return f"{float(f'{number:.{max(digits, 1)}g}'):.12g}"


def percent(share: float) -> str:
    """A probability that reads as 0% or 100% only if it is."""
    if 0 < share < 0.001:
        return f"{100 * share:.1g}%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}"


def _state_shares(posterior: pd.Series[float]) -> tuple[list[str], list[float]]:
    if is_summary(posterior):
        return [f"mean {figure(posterior['mean'], posterior['sd'])}, 95% interval"], []
    rest = []
    if len(posterior) > _MAX_STATES:
        ranked = posterior.sort_values(ascending=False, kind="stable")
        posterior, others = ranked.iloc[: _MAX_STATES - 1], ranked.iloc[_MAX_STATES - 1 :]
        rest = [(f"the other {len(others):,}", float(others.sum()))]
    rows = [
        (", ".join(map(label, state)) if isinstance(state, tuple) else label(state), share)
        for state, share in posterior.items()
    ] + rest
    return [label(state, 70) for state, _ in rows], [share for _, share in rows]


def stated(evidence: Mapping[Any, object]) -> str:
    """Evidence as a posterior's `attrs` hold it: states, lists of states or likelihoods."""

    def finding(name: object, value: object) -> str:
        if isinstance(value, dict):
            value = " : ".join(f"{weight:g} {state}" for state, weight in value.items())
        elif isinstance(value, list):
            value = " or ".join(map(str, value))
        return f"{label(name)} = {label(value)}"

    return ", ".join(finding(name, value) for name, value in evidence.items())


def _heading(posterior: pd.Series[float]) -> str:
    names = [posterior.name] if is_summary(posterior) else posterior.index.names
    asked = ", ".join(label(name) for name in names if name is not None)
    given = stated(posterior.attrs.get("evidence") or {})
    return label(f"P({asked} | {given})" if given else f"P({asked})", 90) if asked else ""


def entropy_bars(entropies: pd.DataFrame, ax: Axes | None) -> Axes:
    """A bar for the first column, the pooled entropy, and a mark for each group."""
    axes = _chart(ax, entropies, _ROW_HEIGHT, "entropy (nats)")
    rows = np.arange(len(entropies))
    pooled, *groups = entropies.to_numpy(float).T
    marks: list[object] = [
        axes.barh(rows, pooled, height=0.72, color="#cbd2d9" if groups else canvas.BLUE)
    ]
    # Groups sit slightly apart, so that equal values do not hide each other.
    offsets = (np.arange(len(groups)) - (len(groups) - 1) / 2) * 0.1
    for values, offset, marker, colour in zip(
        groups, offsets, _MARKERS, canvas.COLOURS, strict=False
    ):
        marks += axes.plot(
            values,
            rows + offset,
            marker,
            color=colour,
            markersize=6,
            markeredgecolor="white",
            markeredgewidth=0.5,
            clip_on=False,
        )
    axes.set_xlim(left=np.nanmin(entropies.to_numpy(float), initial=0))
    if groups:
        canvas.add_legend(axes, marks, entropies.columns)
    return axes


def change_bars(changes: pd.DataFrame, ax: Axes | None) -> Axes:
    """A bar for each pair of groups: left where the entropy falls, right where it rises."""
    n_pairs = changes.shape[1]
    axes = _chart(ax, changes, max(_ROW_HEIGHT, 5.5 * n_pairs), "change in entropy (nats)")
    height = 0.76 / n_pairs
    bars = [
        axes.barh(
            np.arange(len(changes)) + (pair - (n_pairs - 1) / 2) * height,
            values,
            height=height,
            color=canvas.COLOURS[pair],
        )
        for pair, values in enumerate(changes.to_numpy(float).T)
    ]
    axes.axvline(0, color=canvas.SLATE, linewidth=0.8)
    canvas.add_legend(axes, bars, changes.columns)
    return axes


def _chart(ax: Axes | None, table: pd.DataFrame, row_height: float, quantity: str) -> Axes:
    names = [label(name) for name in table.index]
    legend_width = text_width([label(name) for name in table.columns], SMALL_FONT_SIZE) + 40
    height = max(row_height * len(names), 16 * table.shape[1]) + 50
    axes = canvas.chart_axes(ax, 340 + text_width(names) + legend_width, height)
    _name_rows(axes, names)
    axes.set_xlabel(quantity)
    return axes


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(length=0)
    axes.grid(axis="x")
    axes.set_axisbelow(True)
    axes.spines["bottom"].set_visible(False)
