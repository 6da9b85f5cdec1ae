"""Putting the rows of a long table in order: by subject, and within each by time step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, check_positive, warn
from gpubn._names import Name, NameIndex, name_key
from gpubn._notes import Level, Note
from gpubn._table.clock import Clock, with_usual_step
from gpubn._table.grid import NEIGHBOURS, TOLERANCE, Grid, are_whole, fit_grid
from gpubn._table.keys import subjects
from gpubn._table.raw import Origin, RawTable
from gpubn._table.times import Form, Times, read_times
from gpubn._table.types.dates import DAY
from gpubn._table.types.notation import Notation

if TYPE_CHECKING:
    import pandas as pd

BY_VISIT = "visit"
_WHOLE = re.compile(r"0|[1-9][0-9]{0,17}")
_ROWS_IN_MESSAGE = 3
_NUMBER_THE_VISITS = (
    f"To count each subject's rows in order of time, however far apart, pass step={BY_VISIT!r}."
)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each array lists the raw rows by subject, and then by time. Strays are not among them."""

    rows: Integers
    # Positions in `names`.
    subjects: Integers
    # These differ by the number of steps between two rows of a subject.
    places: Integers
    # The steps since the clock's origin, or NaN if that is unknown. Visits count from 0.
    ticks: Floats
    # The number of each row among its subject's, strays included, from 0.
    visits: Floats
    # As the clock takes them, and by what share of a step each is late.
    times: Floats
    delays: Floats
    names: list[Name]
    # With the form of these rows' times.
    clock: Clock
    n_raw_rows: int
    # What was doubtful about the spacing.
    notes: tuple[Note, ...] = ()

    def only(self, kept: Integers) -> "Timeline":
        """The timeline of a prepared table, whose rows are these raw ones."""
        new = np.full(self.n_raw_rows, -1)
        new[kept] = np.arange(len(kept))
        stays = new[self.rows] >= 0
        lines: Any = {k: x[stays] for k, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **lines | {"rows": new[self.rows][stays], "n_raw_rows": len(kept)})

    def windows(self, length: int) -> Integers:
        """[step, window]: positions on the timeline of each run of so many successive steps."""
        starts = np.arange(max(len(self.rows) - length + 1, 0))
        is_unbroken = self.places[starts + length - 1] - self.places[starts] == length - 1
        return np.asarray(starts[is_unbroken] + np.arange(length)[:, None])

    def longest_run(self) -> int:
        """The most successive steps that any subject has."""
        return int(
            np.unique(self.places - np.arange(len(self.rows)), return_counts=True)[1].max(initial=1)
        )

    def firsts(self) -> Integers:
        """The position of each subject's first row."""
        return np.flatnonzero(np.diff(self.subjects, prepend=-1))

    def lasts(self) -> Integers:
        return np.flatnonzero(np.diff(self.subjects, append=-1))

    def ahead(self, steps: int) -> "pd.Index[Any] | None":
        """The times of so many steps after each subject's last row, subject by subject."""
        lasts = self.lasts()
        # The last row may be late, so the steps count from the most punctual of the recent ones.
        recent = np.maximum(lasts[:, None] - np.arange(NEIGHBOURS), self.firsts()[:, None])
        ages = self.places[lasts, None] - self.places[recent]
        misses = np.abs(self.delays[recent]).round(4) + self.clock.is_unclear(self.times[recent])
        back = np.where(ages <= 2 * NEIGHBOURS, misses, np.inf).argmin(axis=1)[:, None]
        ticks = np.take_along_axis(ages, back, 1) + np.arange(1.0, steps + 1)
        starts = self.times[np.take_along_axis(recent, back, 1)]
        return self.clock.times(ticks.ravel(), starts.repeat(steps))


def checked_step(time: Name, step: float | str | None) -> float | str | None:
    """Check the keywords that say how a table runs through time, and return the step."""
    if time is None:
        raise GpubnError("Name the column of times with time=.")
    if isinstance(step, str) and step != BY_VISIT:
        raise GpubnError(
            f"step must be a number, which for dates counts days, or {BY_VISIT!r}, not {step!r}."
        )
    return step if step is None or step == BY_VISIT else check_positive("step", step)


def fit_timeline(
    raw: RawTable, time: Name, unit: Name | None, step: float | str | None, notation: Notation
) -> tuple[Timeline, Clock]:
    """Without a `step`, it is the usual time between two rows of one subject."""
    index = NameIndex(raw.names)
    time, unit = (x if x is None else index.names[index.position(x)] for x in (time, unit))
    if name_key(time) == name_key(unit):
        raise GpubnError(f"Column {time!r} is given as both time and unit. Name two columns.")
    times = read_times(raw, time, notation)
    rows, form, written = _Rows(raw, time, unit, times), times.form, times.labels.notation
    clock = Clock(
        time, unit, _scale(form), form=form, labels=form.parts * (form.kind == "category")
    )
    day_first = notation.day_first if written.day_first is None else written.day_first
    clock = replace(clock, decimal=written.decimal, day_first=day_first)
    if step == BY_VISIT:
        clock = replace(clock, step=None)
    elif isinstance(step, float) and clock.scale == "seconds":
        scale = "local seconds" if form.zone and step >= 1 else "seconds"
        clock = replace(clock, scale=scale, step=step * DAY)
    elif isinstance(step, float):
        clock = replace(clock, step=step)
    else:
        guess = with_usual_step(clock, times, *rows.pairs())
        # Strays bend the gaps around them, so the step is found again without them.
        has_strays = len(kept := rows.on_grid(guess)[2].kept) < raw.n_rows
        clock = with_usual_step(clock, times, *rows.pairs(kept)) if has_strays else guess
    timeline = rows.timeline(clock, is_first=True, is_guess=step is None)
    return timeline, timeline.clock


def read_timeline(raw: RawTable, clock: Clock, notation: Notation) -> Timeline:
    """Further rows, by the clock of the first.

    Without the unit's column, the rows are one subject's; without the time's, in order.
    """
    index = NameIndex(raw.names)
    unit = clock.unit if clock.unit is not None and clock.unit in index else None
    times, own = None, Clock(clock.time, step=None)
    if clock.time in index:
        day_first = clock.day_first if notation.day_first is None else notation.day_first
        notation = replace(notation, decimal=notation.decimal or clock.decimal, day_first=day_first)
        like = clock.form or Form("number" if clock.scale == "numbers" else "date")
        like = Form("category", clock.labels) if clock.labels else like
        times = read_times(raw, clock.time, notation, like)
        if _scale(times.form) == _scale(like):
            own = replace(clock, form=times.form)
        elif _scale(times.form) == "numbers":
            own = Clock(clock.time, step=clock.step and 1.0)
        else:
            raise GpubnError(
                f"Column {clock.time!r} does not hold the kind of time that the network was "
                "learned with. Write it in the same way, or number the steps 1, 2, 3, …."
            )
    timeline = _Rows(raw, clock.time, unit, times).timeline(own)
    for note in timeline.notes:
        warn(note)
    if clock.step is not None and own.origin is None:
        return replace(timeline, ticks=np.full(len(timeline.rows), np.nan))
    return timeline


def _scale(form: Form) -> str:
    if form.is_dated or form.kind == "duration":
        return "seconds"
    return "labels" if form.kind == "category" else "numbers"


class _Rows:
    """The rows by subject and time, before it is known how long a step is."""

    def __init__(self, raw: RawTable, time: Name, unit: Name | None, times: Times | None) -> None:
        self._raw, self._time, self._unit, self._times = raw, time, unit, times
        self._names: list[Name] = [None]
        owners = np.zeros(raw.n_rows, np.int64)
        if unit is not None:
            owners = subjects(raw, unit, "unit")[1]
            self._names = _subject_names(raw, unit, owners)
        numbers = np.arange(raw.n_rows) if times is None else times.numbers
        self._rows = np.lexsort((numbers, owners))
        self._subjects = owners[self._rows]
        self._visits = np.arange(float(raw.n_rows)) - self._subjects.searchsorted(self._subjects)
        is_repeat = (np.diff(self._subjects) == 0) & (np.diff(numbers[self._rows]) == 0)
        if is_repeat.any():
            raise self._repeated(np.flatnonzero(is_repeat))

    def pairs(self, kept: Integers | slice = slice(None)) -> tuple[Integers, Integers]:
        """The rows that another of the same subject follows, and those others."""
        rows, followed = self._rows[kept], np.flatnonzero(np.diff(self._subjects[kept]) == 0)
        return rows[followed], rows[followed + 1]

    def on_grid(self, clock: Clock) -> tuple[Floats, Floats, Grid]:
        """The times as the clock takes them, the same in steps, and where they belong."""
        numbers = steps = self._visits
        if self._times is not None:
            numbers = clock.numbers_of(self._times)[self._rows]
        if clock.step is not None:
            # Most rows are on the grid, so a middling one is taken to be.
            zero = np.sort(numbers)[len(numbers) // 2] if clock.origin is None else clock.origin
            steps = (clock.counted(numbers) - clock.counted(np.array([zero]))) / clock.step
        return numbers, steps, fit_grid(steps, self._subjects)

    def timeline(self, clock: Clock, *, is_first: bool = False, is_guess: bool = False) -> Timeline:
        """The first table sets the origin. A step that is a guess must fit the times well."""
        numbers, steps, (kept, places, delays) = self.on_grid(clock)
        steps, numbers, owners = steps[kept], numbers[kept], self._subjects[kept]
        if is_first and clock.step is not None:
            clock, steps = replace(clock, origin=float(numbers.min())), steps - steps.min()
        ticks = steps - delays
        ticks = np.where(
            np.abs(ticks - np.rint(ticks)) <= TOLERANCE, np.rint(ticks), ticks.round(6)
        )
        notes = self._review(clock, kept, steps, places, is_first, is_guess)
        lines = self._rows[kept], owners, places, ticks + 0, self._visits[kept], numbers, delays
        return Timeline(*lines, self._names, clock, len(self._rows), notes)

    def _review(
        self,
        clock: Clock,
        kept: Integers,
        steps: Floats,
        places: Integers,
        is_first: bool,
        is_guess: bool,
    ) -> tuple[Note, ...]:
        """Refuse times that keep to no schedule, and note what the schedule costs."""
        strays = np.delete(np.arange(len(self._rows)), kept)
        followed = np.flatnonzero(np.diff(self._subjects[kept]) == 0)
        gaps, is_joined = np.diff(steps)[followed], np.diff(places)[followed] == 1
        pairs = np.c_[kept[followed], kept[followed + 1]]
        # Extra readings stand out from an exact schedule, but not from a loose one.
        share = 0.5 if not is_guess else 0.25 if are_whole(gaps, 0.1).all() else 0.1
        odd = pairs[~are_whole(gaps)]
        problem = None
        if len(strays) > max(1, share * len(self._rows)):
            problem = f"{len(strays):,} of {len(self._rows):,} rows lie between two steps"
            problem += f": {self._listed(strays[:, None].tolist())}"
        elif is_guess and len(odd) > max(2, 0.2 * len(gaps)):
            problem = f"{len(odd):,} of {len(gaps):,} gaps are no whole number of steps"
            problem += f": {self._listed(odd.tolist())}"
        notes = []
        if is_first and 3 * (n_joined := int(is_joined.sum())) < 2 * len(gaps):
            text = (
                f"only {n_joined:,} of {len(gaps):,} pairs of successive rows are one step apart, "
                f"and no lag spans the others: {self._listed(pairs[~is_joined].tolist())}"
            )
            problem = problem or (text if is_guess and 4 * n_joined < len(gaps) else None)
            text = f"A step of {clock.time!r} is {clock.span()}, but {text}. {_NUMBER_THE_VISITS}"
            notes.append(Note(text, "uneven_steps", Level.DOUBT, [clock.time]))
        if problem:
            advice = "Keep one row for each step."
            if is_first:
                days = ", which for dates counts days" * (clock.scale not in ("numbers", "labels"))
                advice = (
                    f"{_NUMBER_THE_VISITS} To match the rows to a schedule, give the length of "
                    f"its steps as step={days}."
                )
            raise GpubnError(
                f"The times in {clock.time!r} are not evenly spaced. A step is {clock.span()}, "
                f"but {problem}. {advice}"
            )
        if n := len(strays):
            text = (
                f"{n:,} row{'s lie' if n > 1 else ' lies'} between two steps of {clock.span()}, "
                f"and {'were' if n > 1 else 'was'} left out: "
                f"{self._listed(strays[:, None].tolist())}."
            )
            notes.append(Note(text, "stray_times", Level.DOUBT, [clock.time]))
        return tuple(notes)

    def _listed(self, groups: Sequence[Sequence[int]]) -> str:
        """Such as "id 3 at day 21 (row 7)", or for a pair "id 3 from day 21 to 25 (row 8)"."""
        texts = []
        for group in groups[:_ROWS_IN_MESSAGE]:
            cells = " to ".join(map(self._cell, group))
            whose = "" if self._unit is None else f"{self._whose(group[0])} at "
            names = " and ".join(self._raw.row_name(int(self._rows[at])) for at in group)
            texts.append(f"{whose}{self._time} {cells} ({names})")
        n_more = len(groups) - len(texts)
        return ", ".join(texts) + f" and {n_more:,} more" * (n_more > 0)

    def _whose(self, at: int) -> str:
        unit = self._unit
        return "the table" if unit is None else f"{unit} {self._names[self._subjects[at]]!r}"

    def _cell(self, at: int) -> str:
        assert self._times is not None
        return repr(self._times.cell(self._rows[at]))

    def _repeated(self, repeats: Integers) -> GpubnError:
        at, n_more = int(repeats[0]), len(repeats) - 1
        rows = " and ".join(map(self._raw.row_name, sorted(self._rows[at : at + 2].tolist())))
        advice = "Keep one row for each time, or merge them."
        if self._unit is None:
            advice += " If they are two subjects, the network needs their column as unit=."
        if 2 * n_more > len(self._rows):
            advice += " If the time is spread over columns, such as a year and a month, join them."
        elif self._times and self._times.labels.notation.kind == "datetime":
            advice += " If the clocks were put back then, give the times with their time zone."
        return GpubnError(
            f"A time is repeated: {self._whose(at)} has {self._time} {self._cell(at)} twice, in "
            f"{rows}{f', with {n_more:,} more after that' * (n_more > 0)}. {advice}"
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
