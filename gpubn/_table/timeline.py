"""Putting the rows of a long table in order: by subject, and within each by time step."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, check_positive, check_whole, warn
from gpubn._names import Name, NameIndex, listing, name_key
from gpubn._table.keys import key_labels, subjects
from gpubn._table.raw import Origin, RawTable
from gpubn._table.types.dates import DAY
from gpubn._table.types.labels import Labels, find_labels
from gpubn._table.types.notation import Notation
from gpubn._table.types.numerals import tidy
from gpubn._table.variable import TIME_KINDS

SCALES = ("numbers", "seconds", "months", "labels")
BY_VISIT = "visit"
# A time may miss its step by this share of one. That covers the hour of daylight saving in a day.
_TOLERANCE = 0.05
# More steps than any lag or forecast reaches. Subjects lie this far apart on the timeline.
_FAR = 1 << 30
_QUARTER = re.compile(r"([0-9]{4})\W?Q([1-4])")
_WHOLE = re.compile(r"0|[1-9][0-9]{0,17}")
# A dash is a minus sign in "day -3", and none in "V-3".
_NUMBERED = re.compile(r"([^0-9]*?)((?:(?<![^\s(=])[-−])?[0-9]{1,15})([^0-9]*)")
_NUMBER_THE_VISITS = (
    f"To count each subject's rows in order of time, however far apart, pass step={BY_VISIT!r}."
)


@dataclass(frozen=True)
class Clock:
    """How a table's rows were put in order, by which later rows are too."""

    time: Name
    unit: Name | None = None
    # One of SCALES: what the time column counts.
    scale: str = "numbers"
    # The length of a step on that scale, or None if each of a subject's rows is a step.
    step: float | None = 1.0
    # On the scale "labels", the times in order.
    labels: tuple[Name, ...] = ()
    decimal: str | None = None
    day_first: bool | None = None

    def describe(self) -> str:
        if self.step is None:
            return f"Each of a subject's rows is one step, in the order of {self.time!r}."
        if self.scale == "labels":
            return f"The steps of {self.time!r} are {listing(self.labels)}, in that order."
        return f"One step of {self.time!r} is {_span(self.step, self.scale)}."


class Timeline(NamedTuple):
    """Each array lists the raw rows by subject, and then by time."""

    rows: Integers
    # Positions in `names`.
    subjects: Integers
    # These differ by the number of steps between two rows of a subject.
    places: Integers
    names: list[Name]

    def only(self, kept: Integers) -> "Timeline":
        """The timeline of a prepared table, whose rows are these raw ones."""
        new = np.full(len(self.rows), -1)
        new[kept] = np.arange(len(kept))
        stays = new[self.rows] >= 0
        return Timeline(new[self.rows][stays], self.subjects[stays], self.places[stays], self.names)

    def windows(self, length: int) -> Integers:
        """[step, window]: positions on the timeline of each run of so many successive steps."""
        starts = np.arange(max(len(self.rows) - length + 1, 0))
        is_unbroken = self.places[starts + length - 1] - self.places[starts] == length - 1
        return np.asarray(starts[is_unbroken] + np.arange(length)[:, None])

    def firsts(self) -> Integers:
        """The position of each subject's first row."""
        return np.flatnonzero(np.diff(self.subjects, prepend=-1))


def checked_step(time: Name, lags: int, step: float | str | None) -> float | str | None:
    """Check the keywords that say how a table runs through time, and return the step."""
    if time is None:
        raise GpubnError("Name the column of times with time=.")
    check_whole("lags", lags, 1)
    if isinstance(step, str) and step != BY_VISIT:
        raise GpubnError(
            f"step must be a number, which for dates counts days, or {BY_VISIT!r}, not {step!r}."
        )
    return step if step is None or step == BY_VISIT else check_positive("step", step)


def fit_timeline(
    raw: RawTable, time: Name, unit: Name | None, step: float | str | None, notation: Notation
) -> tuple[Timeline, Clock]:
    """Without a `step`, it is the shortest time between two rows of one subject."""
    index = NameIndex(raw.names)
    time, unit = (x if x is None else index.names[index.position(x)] for x in (time, unit))
    if name_key(time) == name_key(unit):
        raise GpubnError(f"Column {time!r} is given as both time and unit. Name two columns.")
    rows = _Rows(raw, _times(raw, Clock(time, unit), notation))
    clock = rows.clock
    if step == BY_VISIT:
        clock = replace(clock, step=None)
    elif isinstance(step, float):
        clock = replace(clock, step=step * (DAY if clock.scale == "seconds" else 1))
    elif rows.are_monthly():
        clock = replace(clock, scale="months", step=_shortest(rows.intervals("months")))
    elif clock.scale != "labels":
        clock = replace(clock, step=_shortest(rows.intervals(clock.scale)))
    return rows.timeline(clock), clock


def read_timeline(raw: RawTable, clock: Clock, notation: Notation) -> Timeline:
    """Further rows, by the clock of the first.

    Without the unit's column, the rows are one subject's; without the time's, in order.
    """
    index = NameIndex(raw.names)
    own = clock if clock.unit is not None and clock.unit in index else replace(clock, unit=None)
    if clock.time not in index:
        times = np.arange(raw.n_rows)
        own = Clock(clock.time, own.unit, step=None)
        return _Rows(raw, _Times(own, times.astype(np.float64), times, None)).timeline(own)
    day_first = clock.day_first if notation.day_first is None else notation.day_first
    notation = replace(notation, decimal=notation.decimal or clock.decimal, day_first=day_first)
    rows = _Rows(raw, _times(raw, own, notation))
    if rows.clock.scale == ("seconds" if clock.scale == "months" else clock.scale):
        return rows.timeline(own)
    if rows.clock.scale != "numbers":
        raise GpubnError(
            f"Column {clock.time!r} does not hold the kind of time that the network was learned "
            "with. Write it in the same way, or number the steps 1, 2, 3, …."
        )
    return rows.timeline(replace(rows.clock, step=clock.step and 1.0))


class _Times(NamedTuple):
    clock: Clock
    # For each row: its time on the clock's scale, and its position in `labels`.
    numbers: Floats
    indices: Integers
    labels: Labels | None


def _times(raw: RawTable, clock: Clock, notation: Notation) -> _Times:
    column = raw.load(NameIndex(raw.names).position(clock.time))
    # A categorical may hold numbers or dates too.
    origin = Origin.FRAME if column.origin is Origin.DECLARED else column.origin
    labels, indices = key_labels(replace(column, origin=origin), raw, notation, "time")
    kind = labels.notation.kind
    clock = replace(clock, decimal=labels.notation.decimal, day_first=labels.notation.day_first)
    if labels.numbers is not None and np.isfinite(labels.numbers).all():
        scale = "seconds" if kind in TIME_KINDS else "numbers"
        return _Times(replace(clock, scale=scale), labels.numbers[indices], indices, labels)
    texts, order = [str(label) for label in labels.values], clock.labels
    if not order and column.origin is Origin.DECLARED:
        order = tuple(find_labels(column, notation).values)
        if list(map(str, order)) == sorted(map(str, order)) and _counted(texts) is None:
            warn(
                f"The categories of {clock.time!r} give the order of time as {listing(order)}, "
                "which is alphabetical. If that is wrong, reorder them."
            )
        elif list(map(str, order)) == sorted(map(str, order)):
            order = ()
    if order:
        known = NameIndex(order, "time")
        numbers = np.array(
            [known.position(text, f"column {clock.time!r}") for text in texts], float
        )
        return _Times(
            replace(clock, scale="labels", labels=order), numbers[indices], indices, labels
        )
    if (counted := _counted(texts)) is None:
        why = labels.doubt or f"holds {listing(labels.listed(range(min(len(texts), 4))))}"
        raise GpubnError(
            f"Column {clock.time!r} gives no order of time: it {why}. Use numbers, dates, labels "
            "such as 'week 3', or a categorical whose categories are in order."
        )
    return _Times(replace(clock, scale="numbers"), counted[indices], indices, labels)


def _counted(texts: list[str]) -> Floats | None:
    """The numbers in labels that differ in nothing else, as V1 and V2 do, or in quarters."""
    quarters = [found for text in texts if (found := _QUARTER.fullmatch(text))]
    if len(quarters) == len(texts):
        return np.array([4.0 * int(found[1]) + int(found[2]) for found in quarters])
    parts = [found for text in texts if (found := _NUMBERED.fullmatch(text))]
    if len(parts) < len(texts) or len({(found[1], found[3]) for found in parts}) > 1:
        return None
    return np.array([float(found[2].replace("−", "-")) for found in parts])


class _Rows:
    """The rows by subject and time, before it is known how long a step is."""

    def __init__(self, raw: RawTable, times: _Times) -> None:
        self._raw, self._times, self.clock = raw, times, times.clock
        self._names: list[Name] = [None]
        owners = np.zeros(raw.n_rows, np.int64)
        if self.clock.unit is not None:
            owners = subjects(raw, self.clock.unit, "unit")[1]
            self._names = _subject_names(raw, self.clock.unit, owners)
        self._rows = np.lexsort((times.numbers, owners))
        self._subjects, self._numbers = owners[self._rows], times.numbers[self._rows]
        # The positions whose row is followed by another of the same subject.
        self._followed = np.flatnonzero(np.diff(self._subjects) == 0)
        if len(repeats := self._followed[self.intervals(self.clock.scale) == 0]):
            raise self._repeated(int(repeats[0]))

    def intervals(self, scale: str) -> Floats:
        numbers = (
            self._dates().astype("M8[M]").astype(float) if scale == "months" else self._numbers
        )
        intervals = np.diff(numbers)[self._followed]
        # As seconds since 1970, times are no finer than a microsecond.
        is_dated = scale == "seconds" and np.abs(numbers).max() > DAY
        return intervals.round(6) if is_dated else intervals

    def are_monthly(self) -> bool:
        """Whether each subject keeps to one day of the month, or to its last."""
        labels = self._times.labels
        if labels is None or labels.notation.kind not in ("date", "datetime"):
            return False
        dates = self._dates()
        days = (dates - dates.astype("M8[M]")).astype(int)
        is_last = (dates + 1).astype("M8[M]") != dates.astype("M8[M]")
        one, other = self._followed, self._followed + 1
        agrees = (days[one] == days[other]) | is_last[np.where(days[one] < days[other], one, other)]
        return bool(len(one) and agrees.all() and self.intervals("months").all())

    def timeline(self, clock: Clock) -> Timeline:
        intervals = self.intervals(clock.scale)
        steps = np.ones(len(intervals)) if clock.step is None else intervals / clock.step
        whole = np.maximum(np.rint(steps), 1)
        if len(odd := np.flatnonzero(np.abs(steps - whole) > _TOLERANCE)):
            at = int(self._followed[odd[0]])
            raise GpubnError(
                f"The times in {clock.time!r} are not evenly spaced. A step is "
                f"{_span(clock.step or 1, clock.scale)}, but {self._whose(at)} goes from "
                f"{self._time(at)} to {self._time(at + 1)}. {_NUMBER_THE_VISITS}"
            )
        jumps = np.full(len(self._rows), _FAR, np.int64)
        jumps[self._followed + 1] = np.minimum(whole, _FAR)
        return Timeline(self._rows, self._subjects, np.cumsum(jumps), self._names)

    def _dates(self) -> np.ndarray[tuple[int, ...], np.dtype[np.datetime64]]:
        return (self._numbers // DAY).astype(np.int64).astype("M8[D]")

    def _whose(self, at: int) -> str:
        unit = self.clock.unit
        return "the table" if unit is None else f"{unit} {self._names[self._subjects[at]]!r}"

    def _time(self, at: int) -> str:
        assert self._times.labels is not None
        return repr(self._times.labels.listed([self._times.indices[self._rows[at]]])[0])

    def _repeated(self, at: int) -> GpubnError:
        rows = " and ".join(map(self._raw.row_name, sorted(self._rows[at : at + 2].tolist())))
        advice = "Keep one, or merge them."
        if self.clock.unit is None:
            advice = "If they are two subjects, the network needs their column as unit=."
        return GpubnError(
            f"A time is repeated: {self._whose(at)} has {self.clock.time} {self._time(at)} twice, "
            f"in {rows}. {advice}"
        )


def _subject_names(raw: RawTable, unit: Name, owners: Integers) -> list[Name]:
    """Each subject's own cell. A file's plain whole numbers are numbers."""
    column = raw.load(NameIndex(raw.names).position(unit))
    column = column.for_notation(Notation(kind="text"), binned=False)
    indices = np.zeros(owners.max() + 1, np.int64)
    indices[owners] = column.indices
    cells = [column.values[at] for at in indices.tolist()]
    if column.origin is Origin.FILE and all(_WHOLE.fullmatch(str(cell)) for cell in cells):
        return [int(cell) for cell in cells]
    return [cell.item() if isinstance(cell, np.number) else cell for cell in cells]


def doubt_about_spacing(timeline: Timeline, clock: Clock) -> str | None:
    n_pairs = len(timeline.rows) - len(timeline.firsts())
    if 2 * (n_joined := timeline.windows(2).shape[1]) >= n_pairs:
        return None
    return (
        f"Only {n_joined:,} of {n_pairs:,} pairs of successive rows are one step apart, and no lag "
        f"spans the others. {clock.describe()} {_NUMBER_THE_VISITS}"
    )


def _shortest(intervals: Floats) -> float:
    """The usual one among the shortest intervals, which may differ a little."""
    if not len(intervals):
        return 1.0
    near = np.sort(intervals[intervals <= intervals.min() * (1 + 2 * _TOLERANCE)])
    return float(f"{near[len(near) // 2]:.12g}")


def _span(length: float, scale: str) -> str:
    unit = {"months": "month", "seconds": "second"}.get(scale)
    if scale == "seconds":
        sizes = {"day": DAY, "hour": 3600, "minute": 60}
        unit = next((name for name, size in sizes.items() if not length % size), "second")
        length /= sizes.get(unit, 1)
    return f"{tidy(length)} {unit}{'s' * (length != 1)}" if unit else str(tidy(length))
