"""The last steps of each subject, as far back as they bear on a forecast."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._network.conditionals import LinearGaussian
from gpubn._network.dynamic.inputs import When
from gpubn._network.dynamic.memory import Order, Recall, recent_spread
from gpubn._network.dynamic.process import Family, Process
from gpubn._network.inference.rows import values_of
from gpubn._network.inference.values import as_floats
from gpubn._table import Data, Timeline, open_table, read_timeline

# Where the last steps have missing values, so many earlier ones help to infer them. More do, up to
# the second figure, if a variable was last seen before those.
_LOOK_BACK, _LONGEST_LOOK_BACK = 8, 100


class Rows(NamedTuple):
    """A long table as a process reads it."""

    timeline: Timeline
    # [variable, position on the timeline], as inference takes them. NaN is unobserved.
    cells: Floats
    # None if the table has no column of subjects.
    subjects: list[Name] | None = None

    @property
    def when(self) -> When:
        return When(*map(np.nan_to_num, When.of(self.timeline)))


class History(NamedTuple):
    # [step, variable, subject], ending with each subject's last row.
    values: Floats
    # For each subject, how many of the last steps matter, and the time of the last.
    depths: Integers
    when: When
    # For the variables that have a memory, and for those whose bands may widen.
    recalls: dict[int, Recall]
    spreads: dict[int, Floats]

    def of(self, subjects: Integers) -> "History":
        """These subjects, who have one depth, without the steps that do not matter."""
        return History(
            self.values[-self.depths.item(subjects[0]) :, :, subjects],
            self.depths[subjects],
            self.when.take(subjects),
            {at: own.of(subjects) for at, own in self.recalls.items()},
            {at: own[subjects] for at, own in self.spreads.items()},
        )

    @property
    def start(self) -> When:
        """The time of the first of `values`, where the subjects share it."""
        return self.when.take([0]).later(1 - len(self.values))


def read_rows(process: Process, data: Data, unknown: str, preparation: Mapping[str, Any]) -> Rows:
    clock, schema = process.clock, process.schema.with_variables(process.variables)
    opened = open_table(
        data, preparation, like=schema, keys={"unit": clock.unit, "time": clock.time}
    )
    raw, options = opened.raw, opened.options
    if not raw.n_rows:
        raise GpubnError("The history has no rows. For subjects without one, use sample or unroll.")
    timeline = read_timeline(raw, clock, options.notation(clock.time))
    dataset = replace(opened, data=raw, keys={}).load_rows(unknown=unknown)
    if latent := list(filter(options.wants, dataset.latent)):
        warn(f"The history has no column for {listing(latent)}, which count as never observed.")
    # A row that the options leave out is a step at which nothing was observed.
    cells = np.full((process.n, raw.n_rows), np.nan)
    places = list(map(dataset.index.position, process.index.names))
    cells[:, dataset.raw_rows] = as_floats(values_of(dataset))[places]
    # The inputs of the first steps bear only on missing values.
    is_timed = any(family.inputs for family in process.families(process.lags))
    if np.isnan(timeline.ticks).any() and (is_timed or (process.inputs and np.isnan(cells).any())):
        raise GpubnError(
            "This network has a trend or a season, so it must know when the history ends. Give the "
            f"history its column {clock.time!r}, with times like those that were learned from."
        )
    found = Rows(timeline, cells[:, timeline.rows])
    if clock.unit is not None and clock.unit in NameIndex(raw.names):
        subjects = [timeline.names[x] for x in timeline.subjects[timeline.firsts()]]
        found = found._replace(subjects=subjects)
    _doubt_short_ones(process.lags, found)
    return found


def _doubt_short_ones(lags: int, rows: Rows) -> None:
    places, firsts, lasts = rows.timeline.places, rows.timeline.firsts(), rows.timeline.lasts()
    if len(short := np.flatnonzero(places[lasts] - places[firsts] + 1 < lags)):
        whose = "" if rows.subjects is None else f" of {listing([rows.subjects[x] for x in short])}"
        warn(
            f"The history{whose} has fewer steps than the network's {lags} lags, so it is taken "
            f"for the start of a series. If it is not, give at least the last {lags} steps."
        )


def history_until(process: Process, rows: Rows, ends: Integers) -> History:
    """Each of these positions on the timeline is the last row of one history."""
    (timeline, cells, _), lags = rows, process.lags
    firsts = timeline.firsts()
    firsts = firsts[np.searchsorted(firsts, ends, "right") - 1]
    reaches = lags + _look_back(process, rows, firsts, ends)
    length = int(reaches.max())
    recent = np.maximum(ends[:, None] - np.arange(length), firsts[:, None])
    ages = timeline.places[ends, None] - timeline.places[recent]
    owners = np.nonzero(is_near := ages < length)[0]
    values = np.full((length, process.n, len(ends)), np.nan)
    values[length - 1 - ages[is_near], :, owners] = cells[:, recent[is_near]].T
    for at in process.static:  # Its latest known value holds at every step.
        values[:, at] = latest_values(cells[at], firsts, ends)

    depths = np.minimum(timeline.places[ends] - timeline.places[firsts] + 1, reaches)
    # Nothing before `lags` complete steps bears on what follows them.
    is_complete = ~np.isnan(values).any(axis=1)
    for depth in range(lags, length):
        start = length - depth
        depths[is_complete[start : start + lags].all(axis=0) & (depth < depths)] = depth
    when, last = rows.when, _order(timeline, ends)
    found = History(values, depths, when.take(ends), {}, {})
    for family in process.families(lags):
        own, memory = family.conditional, family.memory
        is_plain = isinstance(own, LinearGaussian) and not (own.censoring or own.calibration)
        if not is_plain or family.child in process.static:
            continue
        parents, numbers, order = _transitions(family, rows, when)
        residuals = numbers - own.moments(parents, len(numbers))[0]
        if memory:
            found.recalls[family.child] = memory.after(residuals, order, last)
        numbers = numbers - residuals + memory.innovations(residuals, order)
        found.spreads[family.child] = recent_spread(own.to_noise(parents, numbers), order, last)
    return found


def _look_back(process: Process, rows: Rows, firsts: Integers, ends: Integers) -> Integers:
    places, found = rows.timeline.places, np.full(len(ends), _LOOK_BACK)
    for at in np.flatnonzero(np.isnan(rows.cells[:, ends]).any(axis=1)).tolist():
        seen = latest_values(np.where(np.isnan(rows.cells[at]), np.nan, places), firsts, ends)
        ages = np.nan_to_num(places[ends] - seen) * (at not in process.static)
        if (is_lost := ages > _LONGEST_LOOK_BACK).any():
            warn(
                f"{process.index.names[at]!r} was last seen more than {_LONGEST_LOOK_BACK} steps "
                "before the end of a history, so its forecast makes no use of that value."
            )
        found = np.maximum(found, np.where(is_lost, 0, ages).astype(np.int64))
    return found


def _order(timeline: Timeline, positions: Integers) -> Order:
    return Order(timeline.subjects[positions], timeline.places[positions])


def _transitions(family: Family, rows: Rows, when: When) -> tuple[list[Floats], Floats, Order]:
    """The parents and the child at each step at which the whole family was observed."""
    timeline, members = rows.timeline, [*family.parents, (family.child, 0)]
    now = timeline.windows(max(lag for _, lag in members) + 1)[-1, :]
    lines = np.array([rows.cells[at, now - lag] for at, lag in members])
    is_complete = ~np.isnan(lines).any(axis=0)
    now, (*parents, own) = now[is_complete], lines[:, is_complete]
    return [*parents, *family.input_lines(when.take(now))], own, _order(timeline, now)


def latest_values(line: Floats, firsts: Integers, ends: Integers) -> Floats:
    """The last observed value in each stretch from one of `firsts` to one of `ends`, or NaN."""
    latest = np.maximum.accumulate(np.where(np.isnan(line), -1, np.arange(len(line))))[ends]
    return np.where(latest < firsts, np.nan, line[latest])
