"""The last steps of each subject, as far back as they bear on a forecast."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._network.dynamic.process import Process
from gpubn._table import Data
from gpubn._table.cells import cell_values, columns_of, open_cells
from gpubn._table.keys import with_levels_as_columns
from gpubn._table.later import under_options
from gpubn._table.timeline import Timeline, read_timeline

# Where the last steps have missing values, up to so many earlier ones help to infer them.
LOOK_BACK = 8


class History(NamedTuple):
    # [step, variable, subject], ending with each subject's last row. NaN is unobserved.
    values: Floats
    # For each subject, how many of the last steps matter.
    depths: Integers
    # None if the table has no column of subjects.
    subjects: list[Name] | None


def read_history(
    process: Process, data: Data, unknown: str, preparation: Mapping[str, Any]
) -> History:
    data = with_levels_as_columns(data, (process.clock.unit, process.clock.time))
    sheet, options = open_cells(data, process.variables, process.recipe, preparation)
    if not sheet.n_rows:
        raise GpubnError("The history has no rows. For subjects without one, use sample or unroll.")
    clock, names = process.clock, process.index.names
    timeline = read_timeline(sheet, clock, options.notation(clock.time))
    variables, columns = (
        list(under_options(process.variables, options)),
        columns_of(sheet, names, options),
    )
    if absent := [x for at, x in enumerate(names) if at not in columns and options.wants(x)]:
        warn(f"The history has no column for {listing(absent)}, which count as never observed.")
    cells = np.full((process.n, sheet.n_rows), np.nan)
    for at, place in columns.items():
        cells[at] = cell_values(variables[at], sheet.load(place), unknown)[timeline.rows]
    values, depths = _last_steps(process, timeline, cells)
    if clock.unit is None or clock.unit not in NameIndex(sheet.names):
        return History(values, depths, None)
    return History(
        values, depths, [timeline.names[x] for x in timeline.subjects[timeline.firsts()]]
    )


def _last_steps(process: Process, timeline: Timeline, cells: Floats) -> tuple[Floats, Integers]:
    firsts, lags, length = timeline.firsts(), process.lags, process.lags + LOOK_BACK
    lasts = np.append(firsts[1:], len(timeline.rows)) - 1
    owners = np.arange(len(firsts)).repeat(lasts - firsts + 1)
    ages = timeline.places[lasts][owners] - timeline.places
    recent = np.flatnonzero(ages < length)
    values = np.full((length, process.n, len(firsts)), np.nan)
    values[length - 1 - ages[recent], :, owners[recent]] = cells[:, recent].T
    for at in process.static:  # Its latest known value holds at every step.
        known = np.where(np.isnan(cells[at]), -1, np.arange(len(owners)))
        latest = np.maximum.reduceat(known, firsts)
        values[:, at] = np.where(latest < 0, np.nan, cells[at, latest])

    depths = np.minimum(ages[firsts] + 1, length)
    # Nothing before `lags` complete steps bears on what follows them.
    is_complete = ~np.isnan(values).any(axis=1)
    for depth in range(lags, length):
        start = length - depth
        depths[is_complete[start : start + lags].all(axis=0) & (depth < depths)] = depth
    return values, depths
