"""The last steps of each subject, as far back as they bear on a forecast."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, listing
from gpubn._network.dynamic.process import Process
from gpubn._network.inference.rows import values_of
from gpubn._network.inference.values import as_floats
from gpubn._table import Data, Timeline, open_table, read_timeline

# Where the last steps have missing values, up to so many earlier ones help to infer them.
LOOK_BACK = 8


class History(NamedTuple):
    # [step, variable, subject], as inference takes them, ending with each subject's last row.
    # NaN is unobserved.
    values: Floats
    # For each subject, how many of the last steps matter.
    depths: Integers
    # None if the table has no column of subjects.
    subjects: list[Name] | None


def read_history(
    process: Process, data: Data, unknown: str, preparation: Mapping[str, Any]
) -> History:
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
    values, depths = _last_steps(process, timeline, cells[:, timeline.rows])
    if clock.unit is None or clock.unit not in NameIndex(raw.names):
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
