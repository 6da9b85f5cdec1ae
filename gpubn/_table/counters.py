"""Columns that only tell the time again, such as a visit's number, the month or an age."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._names import Name, listing
from gpubn._notes import Level, Note
from gpubn._table.clock import YEAR
from gpubn._table.dataset import Dataset
from gpubn._table.scales import Scale, Tally
from gpubn._table.timeline import Timeline
from gpubn._table.times import as_dates
from gpubn._table.variable import MISSING_CODE

# Fewer changes, or fewer labels, may go with the time by chance.
_MIN_CHANGES, _MIN_LABELS = 4, 3
# A number that both rises and falls in more of its steps is no clock. Quarters fall in one of four.
_SHARE_TURNING = 0.34
# With no more values, a column that seldom rises may count events, such as births.
_FEW_VALUES = 10
# Where the times are plain numbers, so many of them may make a week, a month or a year.
_CYCLES, _LONGER_UNITS = (4, 7, 12, 24), (4, 7, 12, 24, 30.44, 52.18, 365.25)
# The first and last number of months, days, weeks, hours and minutes.
_DIALS = ((1, 12), (1, 31), (1, 52), (1, 53), (0, 23), (0, 59))


class Counters(NamedTuple):
    # Without the columns that the clock stands for.
    dataset: Dataset
    # The columns that rise with the time from a start that differs between subjects.
    ages: tuple[Name, ...]
    # The lengths in steps of the cycles that the columns left out went through.
    cycles: tuple[float, ...]


def without_counters(dataset: Dataset, timeline: Timeline, named: Collection[Name]) -> Counters:
    """Columns that are `named`, or that an option of the table names, stay as they are."""
    tests, clocks, ages, cycles = _Tests(timeline), list[Name](), list[Name](), set[float]()
    is_pair = np.diff(timeline.subjects) == 0
    for at in dataset.shown if is_pair.any() else ():
        name = dataset.names[at]
        if name in named or dataset.options.names_column(name):
            continue
        values, is_number = _values(dataset, at)
        changes = np.diff(values[timeline.rows])[is_pair]
        if is_number and min(np.mean(changes < 0), np.mean(changes > 0)) > _SHARE_TURNING:
            continue
        line = tests.line(values[timeline.rows], is_number)
        if not line.changes.any():  # Each site may have its own day of the week.
            continue
        if cycle := tests.cycle(line):
            cycles.add(cycle)
        if cycle or tests.is_calendar(line) or tests.counts_up(line):
            clocks.append(name)
        elif kind := tests.rises(line):
            (ages if kind == "age" and not dataset.variables[at].is_dated else clocks).append(name)
    if len(clocks) == len(dataset.names):
        return Counters(dataset, (), ())
    return Counters(_without(_as_lines(dataset, ages), clocks), tuple(ages), tuple(sorted(cycles)))


def _values(dataset: Dataset, at: int) -> tuple[Floats, bool]:
    """Each row's number, or else its code; and whether they are numbers."""
    variable = dataset.variables[at]
    if variable.is_measurement:
        return dataset.numbers_of(at), True
    known, by_code = variable.without_missing_state(), np.full(MISSING_CODE + 1, np.nan)
    by_code[: known.arity] = known.state_numbers
    return by_code[dataset.codes[at]], known.quantities is not None


def _as_lines(dataset: Dataset, ages: list[Name]) -> Dataset:
    """On any other scale than its own, an age would not rise by equal steps."""
    if not ages:
        return dataset
    places = list(map(dataset.index.position, ages))
    few = [at for at in places if dataset.variables[at].ordered and dataset.is_numeric(at)]
    dataset = dataset.discretise({at: None for at in few if not dataset.is_declared(at)})
    variables = list(dataset.variables)
    for at in places:
        if variables[at].continuous and dataset.options.scale.of(dataset.names[at]) == "auto":
            scale = Scale.fit("linear", Tally.of(dataset.numbers_of(at), dataset.weights))
            variables[at] = replace(variables[at], scale=replace(scale, is_chosen=True))
    text = (
        f"The value of {listing(ages)} follows from the time, so its only parent is its own past."
    )
    notes = (*dataset.notes, Note(text, "age", Level.INFO, ages))
    return replace(dataset, variables=tuple(variables), notes=notes)


def _without(dataset: Dataset, clocks: list[Name]) -> Dataset:
    if not clocks:
        return dataset
    notes = [note for note in dataset.notes if not set(note.columns[:1]) & set(clocks)]
    for name in clocks:
        text = (
            f"Column {name!r} was left out: it only counts the rows or restates the time. "
            "To keep it, list it in columns=."
        )
        notes.append(Note(text, "counter", Level.ROUTINE, [name]))
    schema = replace(dataset.loaded_by, left_out=(*dataset.loaded_by.left_out, *clocks))
    dataset = dataset.select([at for at, name in enumerate(dataset.names) if name not in clocks])
    return replace(dataset, notes=tuple(notes), loaded_by=schema)


class _Line(NamedTuple):
    """A column's observed values, in the order of the timeline."""

    values: Floats
    positions: Integers
    distinct: Floats
    is_number: bool
    is_whole: bool
    # The values that another of the same subject follows, and the change to it.
    followed: Integers
    changes: Floats


class _Tests:
    """The ways in which a column can follow from the time alone."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._form = timeline, timeline.clock.form
        self._is_dated = bool(self._form and self._form.is_dated)
        self._is_panel = len(timeline.firsts()) > 2

    def line(self, values: Floats, is_number: bool) -> _Line:
        positions = np.flatnonzero(np.isfinite(values))
        values = values[positions]
        followed = np.flatnonzero(np.diff(self._timeline.subjects[positions]) == 0)
        distinct, changes = np.unique(values), np.diff(values)[followed]
        is_whole = not (distinct % 1).any()
        return _Line(values, positions, distinct, is_number, is_whole, followed, changes)

    def cycle(self, line: _Line) -> float | None:
        """The length of the cycle that it names, such as the months beside numbered steps."""
        n = len(line.distinct)
        if self._is_dated or n not in _CYCLES or not _is_run(line):
            return None
        ticks = np.rint(self._timeline.ticks)
        return float(n) if np.ptp(ticks) >= 2 * n and _matches(line, ticks % n) else None

    def is_calendar(self, line: _Line) -> bool:
        """Whether it is a part of the date, or in a panel the name of the visit."""
        # A measure that is taken once a month also has a value for each month.
        if line.is_number and not (line.is_whole and (_is_run(line) or _rises_from_one(line))):
            return False
        is_plain = len(line.distinct) >= _MIN_LABELS
        return any(
            (is_plain and _matches(line, part)) or (part[line.positions] == line.values).all()
            for part in self._parts
            if len(line.values) >= 2 * len(line.distinct) and len(line.followed) >= _MIN_CHANGES
        )

    @cached_property
    def _parts(self) -> list[Floats]:
        import pandas as pd

        timeline = self._timeline
        parts = [timeline.visits, np.rint(self._steps)] * self._is_panel
        if self._is_dated and self._form is not None:
            are_local = timeline.clock.scale != "seconds"
            dates = pd.DatetimeIndex(as_dates(timeline.times))
            if self._form.zone:
                dates = pd.DatetimeIndex(self._form.written(timeline.times, are_local=are_local))
            fields = ("year", "quarter", "month", "day", "day_of_week", "day_of_year", "hour")
            found = [*(getattr(dates, x) for x in (*fields, "minute")), dates.isocalendar()["week"]]
            parts += [x.to_numpy(float) for x in found]
        return parts

    def counts_up(self, line: _Line) -> bool:
        """Whether it goes 1, 2, 3 through the visits, or round and round as the hour does."""
        changes, (low, high) = line.changes, line.distinct[[0, -1]]
        if not line.is_whole or low not in (0, 1) or len(changes) < _MIN_CHANGES:
            return False
        if (changes > 0).all():  # It skips the visits that were missed.
            return self._is_panel and (changes == 1).mean() > 0.75 and not self._starts_vary(line)
        turns, rises = changes[changes < 0], changes[changes > 0]
        if (low, high) not in _DIALS or not (len(turns) and len(rises)):
            return False
        return bool((turns < 0.8 * (low - high)).mean() > 0.9 and (rises == 1).mean() > 0.9)

    def rises(self, line: _Line) -> str | None:
        """Whether it is an "age" or a "clock", if in each subject it is a line of the time."""
        changes = line.changes
        is_monotone = (changes >= 0).all() or (changes <= 0).all()
        if (
            not is_monotone
            or np.count_nonzero(changes) < _MIN_CHANGES
            or len(line.distinct) < _MIN_LABELS
        ):
            return None
        subjects, unit = self._timeline.subjects[line.positions], _last_digit(line.distinct)
        for expected, slack in self._straight_lines(line, unit):
            rest = line.values - expected
            if _widest(rest, subjects) <= slack:
                is_row_number = line.is_whole and len(line.distinct) == len(line.values)
                is_own = np.ptp(rest) > 2 * slack and self._starts_vary(line) and not is_row_number
                return "age" if is_own and line.is_number else "clock"
        return None

    def _straight_lines(self, line: _Line, unit: float) -> Iterator[tuple[Floats, float]]:
        """What it would be but for each subject's start, and how much rounding may add."""
        timeline, total = self._timeline, line.changes.sum()
        tiny = max(1e-6 * abs(total) / len(line.changes), 1e-12 * np.abs(line.distinct).max())
        for axis in (timeline.visits, self._steps, timeline.times):
            own = axis[line.positions] - axis.min()
            if span := np.diff(own)[line.followed].sum():
                # Beside long steps, the rounding of decimals cannot pass for a straight line.
                is_fine = not line.is_whole and np.abs(line.changes).min() > 20 * unit
                yield own * (total / span), tiny + unit * is_fine
        # Years as people give them are rounded, so only a rate of the calendar is believed.
        own = timeline.times[line.positions] - timeline.times.min()
        n_subjects = len(line.values) - len(line.followed)
        span, is_long = np.diff(own)[line.followed].sum(), total >= 2 * n_subjects
        lengths = (*_LONGER_UNITS, *[1] * ((timeline.clock.step or 1) < 1))
        for length in ((YEAR,) if self._is_dated else lengths) if line.is_number else ():
            has_rate = abs(total - span / length) <= 1.5 * unit * np.sqrt(n_subjects)
            if is_long or (has_rate and len(line.distinct) > _FEW_VALUES):
                yield own / length, 1.05 * unit + tiny + 0.001 * total / n_subjects

    @cached_property
    def _steps(self) -> Floats:
        """The ticks, without the jitter within a subject."""
        timeline = self._timeline
        firsts = timeline.subjects.searchsorted(timeline.subjects)
        return np.asarray(timeline.ticks[firsts] + (timeline.places - timeline.places[firsts]))

    def _starts_vary(self, line: _Line) -> bool:
        """By more than the odd first visit that is late or missed."""
        is_first = np.diff(self._timeline.subjects[line.positions], prepend=-1) > 0
        spread = np.ptp(np.quantile(line.values[is_first], [0.25, 0.75]))
        return bool(spread > line.is_whole * np.median(np.abs(line.changes)))


def _is_run(line: _Line) -> bool:
    return line.is_whole and np.ptp(line.distinct) == len(line.distinct) - 1


def _rises_from_one(line: _Line) -> bool:
    return bool(line.distinct[0] in (0, 1) and (line.changes > 0).all())


def _matches(line: _Line, part: Floats) -> bool:
    """Whether each value goes with one of the part's, and no two with the same."""
    part = part[line.positions]
    if ((line.changes == 0) != (np.diff(part)[line.followed] == 0)).any():
        return False
    codes = line.distinct.searchsorted(line.values)
    partners = np.empty(len(line.distinct))
    partners[codes] = part
    return bool((partners[codes] == part).all() and len(np.unique(partners)) == len(partners))


def _last_digit(numbers: Floats) -> float:
    """What a 1 in their last decimal is worth, or 0 if they are not rounded."""
    return next((10.0**-x for x in range(7) if (numbers.round(x) == numbers).all()), 0.0)


def _widest(numbers: Floats, subjects: Integers) -> float:
    """The largest range within a subject."""
    firsts = np.flatnonzero(np.diff(subjects, prepend=-1))
    return float(
        (np.maximum.reduceat(numbers, firsts) - np.minimum.reduceat(numbers, firsts)).max()
    )
