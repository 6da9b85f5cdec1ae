"""An effect's pictures: a forest plot, a dose-response curve, the balance and the overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FixedLocator, Locator, LogLocator, MaxNLocator, NullLocator
from scipy.special import logit

from gpubn._plotting import canvas
from gpubn._plotting.canvas import BLUE, SLATE, VERMILION, label, text_width
from gpubn._plotting.effect_tables import estimates, has_total, measure, table_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from gpubn._effects import Effect

_BALANCED = 0.1
# In a group with most of the rows, a bar too thin to see may hold the other group's counterparts.
_MOST, _THIN = 0.8, 0.005
# The ticks for probabilities, roundest first.
_CHANCES = (0.5, 0.1, 0.01, 1e-3, 1e-4, 1e-6, 1e-5, 0.2, 0.3, 0.05, 0.4, 0.02)
_GUIDE: dict[str, Any] = {"color": SLATE, "linewidth": 0.8, "zorder": 1}


def effect_chart(effect: Effect, kind: str, most: int, ax: Axes | None) -> Axes:
    if kind == "balance":
        return _love_plot(effect, most, ax)
    if kind == "overlap":
        return _mirrored_histograms(effect, ax)
    if kind == "curve" or (effect.curve is not None and effect.by is None and effect.decided):
        return _curve(effect, ax)
    return _forest(effect, most, ax)


def _forest(effect: Effect, most: int, ax: Axes | None) -> Axes:
    rows, is_ratio = estimates(effect), effect.contrast != "difference"
    with_total, n_rows = has_total(effect), len(rows)
    if n_rows > most:
        rows = rows.iloc[[*range(most - with_total), *[-1] * with_total]]
    names, figures = [label(x, 60) for x in rows["label"]], rows[["estimate", "low", "high"]]
    heading = "estimate" + " (95% interval)" * bool(figures["low"].notna().any())
    texts = [heading, *rows["text"]]
    if (chance := effect.interaction) is not None:
        texts.append(f"interaction: p {'< 0.001' if chance < 0.001 else f'= {chance:.2g}'}")
    axes = canvas.chart_axes(ax, 320 + text_width(names) + text_width(texts), 22 * len(texts) + 56)

    # A ratio of 0 or infinity has no place on the axis: an arrow leaves it on that side.
    with np.errstate(divide="ignore"):
        places = np.log(figures.to_numpy()) if is_ratio else figures.to_numpy()
    finite = np.append(places[np.isfinite(places)], 0)
    room = (np.ptp(finite) or 2) * np.where(np.isin([-np.inf, np.inf], places), 0.3, 0.06)
    ends = np.array([finite.min() - room[0], finite.max() + room[1]])
    limits = np.exp(ends) if is_ratio else ends
    for at, (size, low, high) in enumerate(figures.to_numpy().tolist()):
        is_total = with_total and at == len(rows) - 1
        style: dict[str, Any] = {"color": canvas.INK if is_total else BLUE, "clip_on": False}
        axes.plot(np.clip([low, high], *limits), [at, at], solid_capstyle="butt", **style)
        if limits[0] < size < limits[1]:
            axes.plot(size, at, "D" if is_total else "s", markersize=7, **style)
        for end, limit, arrow in zip((-np.inf, np.inf), limits, "<>", strict=True):
            if end in places[at]:
                axes.plot(limit, at, arrow, markersize=6, **style)
    axes.axvline(int(is_ratio), **_GUIDE)
    if is_ratio:
        axes.set_xscale("log")
        decades = np.ptp(ends) / np.log(10)
        ticks = LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=8)
        axes.xaxis.set_major_locator(ticks if decades > 0.8 else MaxNLocator(5, steps=[1, 2, 5]))
    axes.set_xlim(*limits)
    _with_numbers(axes.xaxis)

    _name_rows(axes, names)
    axes.set_ylim(len(texts) - 1.4, -1.4)
    for at, text in enumerate(texts, -1):
        colour = canvas.INK if 0 <= at < len(rows) else SLATE
        axes.text(1.04, at, text, va="center", color=colour, transform=axes.get_yaxis_transform())
    whom = {None: "", "overlap": " (overlap weights)"}.get(effect.estimand)
    whom = f" ({str(effect.estimand).upper()})" if whom is None else whom
    lines = [measure(effect) + ", log scale" * is_ratio, _comparison(effect) + whom]
    lines += [f"{most:,} of {n_rows:,} estimates"] * (n_rows > most)
    _name(axes.xaxis, *lines)
    return axes


def _comparison(effect: Effect) -> str:
    is_date = effect._has_doses and effect.treatment in effect._dated
    if effect.values is None:
        return f"for one more {'day' if is_date else 'unit'} of {effect.treatment}"
    reference, treated = _settings(effect, is_date=is_date)
    return f"for {effect.treatment} = {treated} against {reference}"


def _settings(effect: Effect, *, is_date: bool = False) -> list[str]:
    return [
        label(np.datetime64(round(x), "D") if is_date else f"{x:.12g}")
        if isinstance(x, float)
        else label(x)
        for x in effect.values or ()
    ]


def _curve(effect: Effect, ax: Axes | None) -> Axes:
    curve, axes = table_of(effect, "curve"), canvas.chart_axes(ax, 440, 300)
    marks: list[Any] = axes.plot(curve["dose"], curve["mean"], color=BLUE, linewidth=2)
    if curve["low"].notna().any():
        band = curve["dose"], curve["low"], curve["high"]
        marks.append(axes.fill_between(*band, color=BLUE, alpha=0.18, linewidth=0))
        _legend(axes, marks, [f"if every row had this {label(effect.treatment)}", "95% interval"])
    for axis, column in ((axes.xaxis, "dose"), (axes.yaxis, "mean")):
        (_with_dates if curve[column].dtype.kind == "M" else _with_numbers)(axis)
    _name(axes.xaxis, label(effect.treatment))
    mean = f"probability that {effect.outcome} is {effect.state}"
    _name(axes.yaxis, label(f"mean {effect.outcome}" if effect.state is None else mean, 50))
    axes.margins(x=0)
    axes.grid(axis="y")
    return axes


def _love_plot(effect: Effect, most: int, ax: Axes | None) -> Axes:
    """The columns that stay unbalanced are never the ones that are cut."""
    balance = table_of(effect, "balance")
    sizes = balance.abs().reset_index(drop=True).assign(stays=lambda x: x["after"] > _BALANCED)
    kept = sizes.sort_values(["stays", "before"], ascending=False, kind="stable").head(most)
    rows = balance.iloc[kept.sort_values("before", ascending=False, kind="stable").index]
    names, places = [label(name) for name in rows.index], np.arange(len(rows))
    axes = canvas.chart_axes(ax, 380 + text_width(names), 18 * len(rows) + 85)
    axes.hlines(places, rows["before"], rows["after"], color=canvas.GREY, linewidth=0.8, zorder=1)
    marks = axes.plot(rows["before"], places, "o", color=VERMILION, markerfacecolor="white")
    marks += axes.plot(rows["after"], places, "o", color=BLUE)
    axes.axvline(0, **_GUIDE)
    guides = [axes.axvline(x, linestyle="--", **_GUIDE) for x in (-_BALANCED, _BALANCED)]
    _name_rows(axes, names)
    _legend(axes, [*marks, guides[0]], ["before adjustment", "after", f"±{_BALANCED}"])
    quantity = "standardised mean difference"
    lines = [f"correlation with {label(effect.treatment)}" if effect._has_doses else quantity]
    lines += [f"the {most:,} least balanced of {len(balance):,} columns"] * (len(balance) > most)
    _name(axes.xaxis, *lines)
    return axes


def _mirrored_histograms(effect: Effect, ax: Axes | None) -> Axes:
    bins, axes = table_of(effect, "overlap"), canvas.chart_axes(ax, 460, 300)
    low, high, treatment = bins["low"], bins["high"], label(effect.treatment)
    if effect._has_doses:
        groups, quantity = ["expected to get less", "expected to get more"], treatment
    else:
        groups = [f"{treatment} = {x}" for x in _settings(effect)]
        quantity = f"propensity score: the probability of {groups[1]}, on a log-odds scale"
        low, high = (x.clip(1e-15, 1 - 1e-15) for x in (low, high))
        axes.set_xscale("logit")
        axes.xaxis.set_major_locator(_chance_ticks(low.min(), high.max()))
    marks, meanings = [], []
    for at, column, sign, colour in ((1, "treated", 1, BLUE), (0, "reference", -1, canvas.ORANGE)):
        size = bins[column].sum()
        style: dict[str, Any] = {"color": colour, "edgecolor": "white", "linewidth": 0.5}
        heights = sign * bins[column] / (size or 1)
        marks.append(axes.bar(low, heights, high - low, align="edge", **style))
        thin = _THIN * size * (size > _MOST * bins[["reference", "treated"]].to_numpy().sum())
        counts = [f"{n:,.0f}" if 0 < n < thin else "" for n in bins[column]]
        axes.bar_label(
            marks[-1], counts, padding=2, size=7, color=SLATE, rotation=90 * (size > 2e5)
        )
        meanings.append(f"{groups[at]} ({size:,.0f} rows)")
    (_with_dates if low.dtype.kind == "M" else _with_numbers)(axes.xaxis)
    axes.axhline(0, color=SLATE, linewidth=0.8)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{abs(share) * 100:.3g}%")
    axes.grid(axis="y")
    _legend(axes, marks, meanings)
    _name(axes.xaxis, quantity)
    has_counts = any(text.get_text() for text in axes.texts)
    _name(axes.yaxis, "share of its group", *["(numbers: rows in thin bars)"] * has_counts)
    return axes


def _chance_ticks(low: float, high: float) -> Locator:
    ticks: list[float] = []
    for tick in (x for chance in _CHANCES for x in (chance, 1 - chance) if low <= x <= high):
        if all(abs(logit(tick) - logit(x)) > (logit(high) - logit(low)) / 9 for x in ticks):
            ticks.append(tick)
    return FixedLocator(sorted(ticks)) if len(ticks) > 2 else MaxNLocator(5)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=8)
    axes.spines["left"].set_visible(False)


def _with_numbers(axis: Axis) -> None:
    def text(x: float, _: float) -> str:
        plain = f"{x:.12f}".rstrip("0") if 1e-6 <= abs(x) < 1e-4 else f"{x:z,.10g}"
        return plain.replace("-", "\u2212")

    axis.set_major_formatter(text)
    axis.set_minor_locator(NullLocator())


def _with_dates(axis: Axis) -> None:
    ticks = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axis.set_major_locator(ticks)
    axis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]


def _name(axis: Axis, *lines: str) -> None:
    axis.set_label_text("\n".join(label(line, 75) for line in lines), parse_math=False)


def _legend(axes: Axes, marks: list[Any], meanings: list[str]) -> None:
    """Above the axes, so that the picture stays as narrow as a journal's column."""
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    axes.legend(marks, meanings, ncols=3 if sum(map(len, meanings)) < 70 else 1, **place)
