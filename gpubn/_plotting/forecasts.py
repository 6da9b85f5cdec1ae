"""A forecast: a panel for each variable, with the recent past and the 95% bands."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError
from gpubn._network.dynamic.outlook import Mark, Outlook, is_number, numbers_of, summarised
from gpubn._network.inference.queries import SUMMARY
from gpubn._plotting import canvas
from gpubn._plotting.canvas import COLOURS, SLATE, label
from gpubn._table import Variable

_MAX_PANELS, _PANEL_WIDTH, _PANEL_HEIGHT = 24, 330, 175
# The past that is shown is so many times as long as the forecast, and has at least so many steps.
_PAST_A_STEP, _LEAST_PAST = 4, 36
_BAND_ALPHA = 0.2


class _Subject(NamedTuple):
    # Its place in the forecast, and its recent rows on the timeline.
    place: int
    past: Integers
    # Where those rows and the steps ahead lie on the axis.
    before: Any
    ahead: Any


def forecast_chart(frame: object, most: int, ax: Axes | None) -> Axes:
    mark = frame.attrs.get("gpubn") if isinstance(frame, pd.DataFrame) else None
    if not (isinstance(frame, pd.DataFrame) and isinstance(mark, Mark)):
        raise GpubnError(
            "A forecast's bands and past are not kept in files. Plot the frame that "
            "DynamicNetwork.forecast returns, or some of its rows or columns."
        )
    outlook, process = mark.outlook, mark.outlook.process
    is_kept = outlook.index.isin(frame.index if frame.index.names == outlook.index.names else [])
    if not is_kept.any():
        raise GpubnError(
            "The forecast has lost its index, by which plot finds its rows. Leave the index as it "
            "is, and select a subject as .loc[[subject]]."
        )
    grid = is_kept.reshape(-1, outlook.steps)
    named = [at for at in outlook.answers if process.variables[at].name in frame.columns]
    named = named or list(outlook.answers)
    targets = [at for at in named if at not in process.static] or named
    if ax is not None and len(targets) > 1:
        raise GpubnError("Axes hold one variable. Select its column, as in forecast[['name']].")
    places, steps = np.flatnonzero(grid.any(axis=1)), np.flatnonzero(grid.any(axis=0))
    shown, (subjects, title) = targets[: min(most, _MAX_PANELS)], _on_axis(outlook, places, steps)
    panels = [ax] if ax else _panels(len(shown))
    for axes, at in zip(panels, shown, strict=False):
        variable, answers = process.variables[at], outlook.answers[at][:, steps]
        axes.set_title(label(variable.name), loc="left")
        if is_number(variable):
            past = numbers_of(variable, outlook.past.cells[at])
            _draw_number(axes, past, summarised(variable, answers), subjects)
        else:
            _draw_states(axes, variable, answers, subjects, places, steps)
        _label_times(axes, subjects[0].ahead, title)
    if ax is None:
        has_numbers = any(is_number(process.variables[at]) for at in shown)
        # States are averaged over all subjects.
        drawn = subjects if has_numbers else places
        left_out = [
            f"The first {len(part):,} of {len(whole):,} {noun}"
            for part, whole, noun in ((drawn, places, "subjects"), (shown, targets, "variables"))
            if len(part) < len(whole)
        ]
        _add_key(panels[0], outlook, subjects if has_numbers else [], ". ".join(left_out))
    return panels[0]


def _panels(n: int) -> list[Axes]:
    n_columns = min(math.ceil(n / 3), 3)
    n_rows, growth = math.ceil(n / n_columns), 1.7 if n_columns == 1 else 1.0
    figure = canvas.new_chart(growth * _PANEL_WIDTH * n_columns, _PANEL_HEIGHT * (n_rows + 0.5))
    return [figure.add_subplot(n_rows, n_columns, at + 1) for at in range(n)]


def _on_axis(outlook: Outlook, places: Integers, steps: Integers) -> tuple[list[_Subject], str]:
    """The first subjects, and the title of the axis. Labels and visits are drawn as steps."""
    timeline, times, subjects = outlook.past.timeline, _drawable(outlook.times), []
    firsts, lasts = timeline.firsts(), timeline.lasts()
    n_past = max(_PAST_A_STEP * (steps.item(-1) + 1), _LEAST_PAST)
    for place in places[: len(COLOURS)].tolist():
        past = np.arange(max(firsts[place], lasts[place] - n_past), lasts[place] + 1)
        before, ahead = timeline.places[past] - timeline.places[past[-1]], steps + 1
        if times is not None:
            before = _drawable(timeline.clock.times(np.zeros(len(past)), timeline.times[past]))
            ahead = times[place * outlook.steps + steps]
        subjects.append(_Subject(place, past, before, ahead))
    return subjects, "steps ahead" if times is None else label(outlook.process.clock.time)


def _drawable(times: pd.Index[Any] | None) -> Any:
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if isinstance(times, pd.DatetimeIndex):
        return times.tz_localize(None).to_numpy()
    return None if times is None or times.dtype.kind not in "iuf" else times.to_numpy()


def _draw_number(axes: Axes, numbers: Floats, answers: Floats, subjects: list[_Subject]) -> None:
    for (place, past, before, ahead), colour in zip(subjects, COLOURS, strict=False):
        seen = numbers[past]
        own = SLATE if len(subjects) == 1 else colour
        axes.plot(before, seen, color=own, linewidth=1.1, marker=".", markersize=2.5)
        # The forecast and its band open from the last value.
        times = np.concatenate([before[-1:], ahead])
        mean, low, high = (
            np.append(seen[-1], answers[place, :, SUMMARY.index(x)])
            for x in ("mean", "2.5%", "97.5%")
        )
        axes.fill_between(times, low, high, color=colour, alpha=_BAND_ALPHA, linewidth=0)
        axes.plot(times, mean, color=colour, linewidth=1.5, linestyle=(0, (3, 1.2)))
        if len(ahead) == 1:
            axes.errorbar(
                ahead,
                mean[1],
                [[max(mean[1] - low[1], 0)], [max(high[1] - mean[1], 0)]],
                color=colour,
                marker="o",
                markersize=3,
            )
    axes.grid(axis="y")


def _draw_states(
    axes: Axes,
    variable: Variable,
    answers: Floats,
    subjects: list[_Subject],
    places: Integers,
    steps: Integers,
) -> None:
    """The probabilities of the likeliest states, averaged over the subjects."""
    chances, ahead = answers[places].mean(axis=0), subjects[0].ahead
    if len(ahead) == 1 or any((own.ahead != ahead).any() for own in subjects):
        ahead = steps + 1
        axes.set_xlabel("steps ahead")
    states = np.sort(np.argsort(-chances.max(axis=0), kind="stable")[: len(COLOURS)])
    lines = [
        axes.plot(ahead, chances[:, state], color=colour, marker="o", markersize=3)[0]
        for state, colour in zip(states, COLOURS, strict=False)
    ]
    axes.legend(lines, [label(variable.states[x], 20) for x in states], ncols=3, loc="upper left")
    axes.set(ylim=(-0.03, 1.35), yticks=[0, 0.5, 1])
    axes.set_ylabel("probability" if len(places) == 1 else "mean probability")
    axes.grid(axis="y")


def _label_times(axes: Axes, ahead: Any, title: str) -> None:
    if axes.get_xlabel() or ahead.dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    elif ahead.dtype.kind == "M":
        calendar: Any = dates
        axes.xaxis.set_major_locator(locator := calendar.AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(calendar.ConciseDateFormatter(locator))
    axes.set_xlabel(axes.get_xlabel() or title)


def _add_key(axes: Axes, outlook: Outlook, subjects: list[_Subject], left_out: str) -> None:
    colour = COLOURS[0] if len(subjects) == 1 else SLATE
    marks: list[Any] = [
        Line2D([], [], color=SLATE, linewidth=1.1),
        Line2D([], [], color=colour, linewidth=1.5, linestyle=(0, (3, 1.2))),
        Patch(color=colour, alpha=_BAND_ALPHA, linewidth=0),
    ] * bool(subjects)
    names = ["observed", "forecast", "95% band"] * bool(subjects)
    if outlook.past.subjects is not None and len(subjects) > 1:
        unit = label(outlook.process.clock.unit, 12)
        marks += [Line2D([], [], color=own, linewidth=3) for own in COLOURS[: len(subjects)]]
        names += [f"{unit} {label(outlook.past.subjects[own.place], 14)}" for own in subjects]
    if marks or left_out:
        figure = canvas.figure_of(axes)
        figure.legend(marks, names, loc="outside lower center", ncols=3, title=left_out or None)
