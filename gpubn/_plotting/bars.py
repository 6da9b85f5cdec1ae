"""Bar charts: posteriors, and entropies with their changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import PercentFormatter

from gpubn._plotting import canvas
from gpubn._plotting.canvas import SMALL_FONT_SIZE, Picture, label, new_chart, text_width

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_ROW_HEIGHT = 18.0
_MOST_STATES = 25
_MARKERS = "osD^vP"


def posterior_bars(posteriors: Sequence[pd.Series[float]]) -> Picture:
    """One panel a posterior, all on the same scale."""
    panels = [_state_shares(posterior) for posterior in posteriors]
    heights = [len(states) + 0.2 for states, _ in panels]
    headings = [_heading(posterior) for posterior in posteriors]
    width = text_width([state for states, _ in panels for state in states])
    figure = new_chart(
        width + max(330, text_width(headings) + 50),
        _ROW_HEIGHT * sum(heights) + 26 * len(panels) + 30,
    )
    column = figure.subplots(len(panels), 1, sharex=True, squeeze=False, height_ratios=heights)
    for axes, (states, shares), heading in zip(column[:, 0], panels, headings, strict=True):
        bars = axes.barh(range(len(states)), shares, height=0.7, color=canvas.BLUE)
        axes.bar_label(bars, [percent(share) for share in shares], padding=4, size=SMALL_FONT_SIZE)
        _name_rows(axes, states)
        axes.set_title(heading, loc="left")
        axes.set(xlim=(0, 1.13), xticks=np.linspace(0, 1, 5))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def percent(share: float) -> str:
    """A probability that reads as 0% or 100% only if it is."""
    if 0 < share < 0.001:
        return f"{100 * share:.1g}%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}"


def _state_shares(posterior: pd.Series[float]) -> tuple[list[str], list[float]]:
    rest = []
    if len(posterior) > _MOST_STATES:
        ranked = posterior.sort_values(ascending=False, kind="stable")
        posterior, others = ranked.iloc[: _MOST_STATES - 1], ranked.iloc[_MOST_STATES - 1 :]
        rest = [(f"the other {len(others):,}", float(others.sum()))]
    rows = [
        (", ".join(map(label, state)) if isinstance(state, tuple) else label(state), share)
        for state, share in posterior.items()
    ] + rest
    return [label(state, 70) for state, _ in rows], [share for _, share in rows]


def _heading(posterior: pd.Series[float]) -> str:
    asked = ", ".join(label(name) for name in posterior.index.names if name is not None)
    evidence = posterior.attrs.get("evidence") or {}
    given = ", ".join(f"{label(name)} = {label(state)}" for name, state in evidence.items())
    return label(f"P({asked} | {given})" if given else f"P({asked})", 90) if asked else ""


def entropy_bars(entropies: pd.DataFrame) -> Picture:
    """A bar for the first column, the pooled entropy, and a mark for each group."""
    figure, axes = _chart(entropies, _ROW_HEIGHT, "entropy (nats)")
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
    axes.set_xlim(left=0)
    if groups:
        canvas.add_legend(axes, marks, entropies.columns)
    return figure


def change_bars(changes: pd.DataFrame) -> Picture:
    """A bar for each pair of groups: left where the entropy falls, right where it rises."""
    n_pairs = changes.shape[1]
    figure, axes = _chart(changes, max(_ROW_HEIGHT, 5.5 * n_pairs), "change in entropy (nats)")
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
    return figure


def _chart(table: pd.DataFrame, row_height: float, quantity: str) -> tuple[Picture, Axes]:
    names = [label(name) for name in table.index]
    legend_width = text_width([label(name) for name in table.columns], SMALL_FONT_SIZE) + 40
    height = max(row_height * len(names), 16 * table.shape[1]) + 50
    figure = new_chart(340 + text_width(names) + legend_width, height)
    axes = figure.subplots()
    _name_rows(axes, names)
    axes.set_xlabel(quantity)
    return figure, axes


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(length=0)
    axes.grid(axis="x")
    axes.spines["bottom"].set_visible(False)
