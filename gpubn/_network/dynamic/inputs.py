"""The trend and the season, as columns that the time alone decides.

Time is counted in ticks, which are the steps since the start of the table that was learned from.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from gpubn._arrays import Floats
from gpubn._names import Name
from gpubn._regression.splines import Knots, bends
from gpubn._table import Clock, Timeline

TREND_KINDS, SEASON_KINDS = ("line", "bend", "break", "era"), ("sine", "cosine", "phase")


class When(NamedTuple):
    """The times of some rows, and those of their subjects' first rows."""

    ticks: Floats
    entries: Floats

    def take(self, rows: Any) -> "When":
        return When(self.ticks[rows], self.entries[rows])

    def later(self, steps: float) -> "When":
        return When(self.ticks + steps, self.entries)

    @classmethod
    def entering(cls, tick: float) -> "When":
        return cls(np.full(1, float(tick)), np.full(1, float(tick)))

    @classmethod
    def of(cls, timeline: Timeline) -> "When":
        firsts = timeline.firsts()
        sizes = np.diff(firsts, append=len(timeline.ticks))
        return cls(timeline.ticks, timeline.ticks[firsts].repeat(sizes))


@dataclass(frozen=True)
class Input:
    """A line and its bends make a natural spline, and sines and cosines a Fourier series.

    An era and a phase have states, and so can be parents in a table too.
    """

    kind: str
    # The ticks at which a bend has its knots, or at which a level breaks or an era ends.
    knots: Knots = ()
    # The length of a season, in steps.
    period: float = 0.0
    # Which bend or harmonic it is, from 1, or into how many phases the period is cut.
    number: int = 0
    # Whether a wave is multiplied by the time, as a season is that grows with its trend.
    swells: bool = False
    # Whether a trend runs from each subject's own first row, as that of a disease does.
    since_entry: bool = False

    @property
    def is_trend(self) -> bool:
        return self.kind in TREND_KINDS

    @property
    def arity(self) -> int:
        return {"era": len(self.knots) + 1, "phase": self.number}.get(self.kind, 0)

    @property
    def name(self) -> str:
        parts = [f"trend{' since entry' if self.since_entry else ''}"]
        if not self.is_trend:
            parts = [f"season of {self.period:.5g}"]
        if self.kind == "bend":
            parts.append(f"bend {self.number} of {len(self.knots) - 2}")
        elif self.kind == "break":
            parts.append(f"break at {self.knots[0]:g}")
        elif self.kind in ("sine", "cosine"):
            parts.append(f"{self.kind[:3]} {self.number}{' × trend' if self.swells else ''}")
        return f"({', '.join(parts)})"

    @property
    def is_sound(self) -> bool:
        """Whether one that comes from a file can be worked out."""
        if self.kind in SEASON_KINDS:
            return 0 < self.period < np.inf and self.number > 0
        ascends = bool(np.isfinite(self.knots).all() and (np.diff(self.knots) > 0).all())
        is_inner = 0 < self.number < len(self.knots) - 1
        has_knot = {"bend": is_inner, "break": len(self.knots) == 1}.get(self.kind, True)
        return self.is_trend and ascends and has_knot

    def states(self, clock: Clock) -> tuple[Name, ...]:
        """Phases are named by their months, weekdays or hours, and else counted from 1."""
        times = clock.times(np.arange(2.0 * self.arity)) if self.period == self.arity else None
        for form in ("%b", "%a", "%H:%M") if hasattr(times, "strftime") else ():
            names = list(cast(Any, times).strftime(form))
            if len(set(names)) == self.arity and names[: self.arity] == names[self.arity :]:
                return tuple(names[: self.arity])
        return tuple(range(1, self.arity + 1))

    def place(self) -> tuple[float, bool, int, int, bool]:
        """In a list, the trend comes first, and then each season from its slowest wave."""
        return self.period, self.since_entry, len(self.knots), self.number, self.kind == "cosine"

    def ticks(self, when: When) -> Floats:
        return when.ticks - when.entries if self.since_entry else when.ticks

    def at(self, when: When) -> Floats:
        """Its numbers, or the codes of its states."""
        ticks = self.ticks(when)
        if self.kind == "line":
            return ticks
        if self.kind == "bend":
            return np.asarray(bends(ticks, self.knots)[self.number - 1])
        if self.kind in ("break", "era"):
            return np.searchsorted(self.knots, ticks).astype(np.float64)
        if self.kind == "phase":
            return np.floor((ticks + 0.5) % self.period * self.number / self.period) % self.number
        angles = 2 * np.pi * self.number * (ticks % self.period) / self.period
        wave = np.sin(angles) if self.kind == "sine" else np.cos(angles)
        return np.asarray(wave * ticks if self.swells else wave)

    def columns(self, when: When) -> Floats:
        """[column, row], as a regression takes it."""
        values = self.at(when)
        return (np.arange(1, self.arity)[:, None] == values) * 1.0 if self.arity else values[None]
