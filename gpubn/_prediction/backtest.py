"""`backtest`: forecasts from rolling origins, beside carrying the last value forward."""

from collections.abc import Iterator
from dataclasses import fields
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, check_whole, held_warnings, warn_of_rounds
from gpubn._learning.dynamic import process_of
from gpubn._learning.dynamic.panel import Panel
from gpubn._learning.dynamic.request import Request
from gpubn._learning.plan import as_listener
from gpubn._names import Name
from gpubn._network.dynamic.forecast import forecast
from gpubn._network.dynamic.history import Rows, history_until, latest_values
from gpubn._network.dynamic.outlook import is_number, summarised
from gpubn._network.dynamic.process import Process
from gpubn._network.inference.queries import SUMMARY
from gpubn._network.inference.rows import values_of
from gpubn._network.inference.values import as_floats
from gpubn._network.labels import labels
from gpubn._table import Data, Dataset, Table, mean_of_bins
from gpubn._threads import obeying_threads
from gpubn.search._monitor import Listener, Progress

# By default, this share of the rows lies after the first origin.
_HELD_SHARE = 1 / 3
# More histories than this, over all origins and subjects, are sampled.
_MAX_HISTORIES = 2000
_LEAST_SEEN = 3
_BAND = 0.95


@obeying_threads
def backtest(
    data: Data,
    *,
    time: Name,
    unit: Name | None = None,
    steps: int = 1,
    origins: int | None = None,
    refits: int = 8,
    progress: Listener | bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """How well `learn_dynamic` would have forecast the last part of a table from what came before.

    From each origin, every subject that has a row at that time is forecast so many `steps` ahead,
    by a network that has seen no later row.

    Args:
        origins: How many of the latest times are origins. By default, as many as leave a third of
            the rows to be forecast.
        refits: At how many of them the network is learned anew. Those in between use the last one.
        options: The other keywords of `learn_dynamic`. `time_limit` is for each network.

    Returns:
        A row for each variable and step ahead. A number has `rmse`, the root mean squared error in
        its own units, and a discrete variable has `accuracy`. `baseline` is the same figure for
        carrying the last observed value forward. `coverage` is the share of the values within the
        95% band, which for states is the fewest that have that probability. `n` counts forecasts.

    Raises:
        GpubnError: As for `learn_dynamic`, or the table has too few times.

    >>> rows = pd.DataFrame({"day": range(60), "light": ["red", "green", "amber"] * 20})
    >>> backtest(rows, time="day").loc["light", ["accuracy", "baseline"]].to_numpy().tolist()
    [[1.0, 0.0]]
    """
    began, listener = perf_counter(), as_listener(progress)
    steps, refits = check_whole("steps", steps, 1), check_whole("refits", refits, 1)
    origins = None if origins is None else check_whole("origins", origins, 1)
    own = {x.name: options.pop(x.name) for x in fields(Request) if x.name in options}
    request = Request.of(time=time, unit=unit, **own)
    if isinstance(data, Table) and data._dataset.schema.fills:
        raise GpubnError(
            "This Table's missing values were filled from all of its rows, later ones too. Pass "
            "the frame or the file itself, with the Table's keywords."
        )
    panel = request.panel(request.load(data, options, fill=False))
    ends = _ends(panel, steps, origins, request.seed)
    times = np.rint(panel.timeline.ticks[ends])
    parts = np.array_split(distinct := np.unique(times), min(refits, len(distinct)))
    judged, warnings = list[pd.DataFrame](), list[list[str]]()
    for number, part in enumerate(parts, 1):
        with held_warnings() as messages:
            # No row of a subject whose times are shifted may lie after its own origin.
            last = panel.timeline.ticks[ends[times == part[0]]].min()
            past = panel.until(last)
            try:
                process = process_of(past, request, perf_counter())
            except GpubnError as error:
                rows = f"{past.dataset.n_rows:,} rows before an origin"
                raise GpubnError(f"In the {rows}: {error}") from None
            by_variable = _judged(process, panel, ends[np.isin(times, part)], steps, request.seed)
            judged += (
                x if is_known else x[:0]
                for x, is_known in zip(by_variable, _known(past), strict=True)
            )
        warnings.append(messages)
        if listener:
            stage = "done" if number == len(parts) else f"network {number:,} of {len(parts):,}"
            listener(Progress(stage, perf_counter() - began, None))
    warn_of_rounds(warnings, "networks")
    return _summary(pd.concat(judged), panel, steps)


def _ends(panel: Panel, steps: int, n_origins: int | None, seed: int) -> Integers:
    """The positions on the timeline at which a history ends."""
    timeline, ticks = panel.timeline, np.rint(panel.timeline.ticks)
    times, counts = np.unique(ticks, return_counts=True)
    # An origin needs two transitions behind it to learn from, and a time ahead of it.
    usable = times[:-1] >= np.sort(np.append(panel.when.ticks, np.inf))[1]
    if n_origins is None:
        is_late = np.cumsum(counts)[:-1] >= (1 - _HELD_SHARE) * len(ticks) - 0.5
        n_origins = max(int((is_late & usable).sum()), steps)
    if max(n_origins, steps) > usable.sum():
        raise GpubnError(
            f"The table has {len(times):,} times, which with lags={panel.lags} leave at most "
            f"{usable.sum():,} origins and steps ahead. Ask for fewer, or use fewer lags."
        )
    is_followed = np.append(np.diff(timeline.places) <= steps, False)
    is_followed[timeline.lasts()] = False
    ends = np.flatnonzero(is_followed & (ticks >= times[-1 - n_origins]))
    if not len(ends):
        raise GpubnError("No subject has a row after the origins. Ask for more of them.")
    if len(ends) > _MAX_HISTORIES:
        ends = np.sort(np.random.default_rng(seed).choice(ends, _MAX_HISTORIES, replace=False))
    return ends


def _known(past: Panel) -> list[bool]:
    """For each column, whether the network has seen enough of it to be judged by it."""
    return [past.dataset.counts_for(at).sum() >= _LEAST_SEEN for at in past.dataset.shown]


def _judged(
    process: Process, panel: Panel, ends: Integers, steps: int, seed: int
) -> Iterator[pd.DataFrame]:
    """For each variable, a row for each forecast whose outcome was observed."""
    timeline, dataset = panel.timeline, panel.dataset.discretise(like=process.schema)
    positions = list(map(dataset.index.position, process.index.names))
    cells = as_floats(values_of(dataset))[positions][:, timeline.rows]
    history = history_until(process, Rows(timeline, cells), ends)
    answers = forecast(process, history, range(process.n), steps, seed).answers

    wanted = timeline.places[ends, None] + np.arange(1, steps + 1)
    later = np.searchsorted(timeline.places, wanted).clip(max=len(timeline.places) - 1)
    is_there = timeline.places[later] == wanted
    is_there &= timeline.subjects[later] == timeline.subjects[ends, None]
    (which, ahead), later = np.nonzero(is_there), later[is_there]
    firsts = np.searchsorted(timeline.subjects, timeline.subjects[ends])
    for own, at in enumerate(positions):
        line = dataset.numbers_of(at)[timeline.rows] if dataset.is_numeric(at) else cells[own]
        found = answers[own][is_there]
        carried = latest_values(line, firsts, ends)[which]
        is_judged = dataset.counts_for(at)[timeline.rows[later]] & ~np.isnan(line[later] + carried)
        figures = _figures(dataset, at, found[is_judged], timeline.rows[later[is_judged]])
        truth, carried = line[later][is_judged], carried[is_judged]
        yield pd.DataFrame(
            {
                "variable": own,
                "step": ahead[is_judged] + 1,
                "weight": dataset.row_weights[timeline.rows[later[is_judged]]],
                "square": (figures.pop("mean") - truth) ** 2,
                "carried square": (carried - truth) ** 2,
                "carried hit": carried == truth,
                **figures,
            }
        )


def _is_measured(dataset: Dataset, at: int) -> bool:
    variable = dataset.variables[at]
    return is_number(variable) or (variable.cuts is not None and dataset.is_numeric(at))


def _figures(dataset: Dataset, at: int, answers: Floats, rows: Integers) -> dict[str, Any]:
    """Each forecast's mean, whether it names the true state, and whether its band holds that."""
    variable = dataset.variables[at]
    if is_number(variable):
        truth, answers = dataset.numbers_of(at)[rows], summarised(variable, answers)
        low, high = (answers[:, SUMMARY.index(end)] for end in ("2.5%", "97.5%"))
        return {"mean": answers[:, 0], "hit": False, "held": (low <= truth) & (truth <= high)}
    codes = dataset.codes[at][rows]
    own = answers[np.arange(len(rows)), codes, None]
    return {
        "mean": mean_of_bins(variable, answers) if _is_measured(dataset, at) else np.nan,
        "hit": answers.argmax(axis=1) == codes,
        "held": (answers * (answers > own)).sum(axis=1) < _BAND,
    }


def _summary(judged: pd.DataFrame, panel: Panel, steps: int) -> pd.DataFrame:
    dataset = panel.dataset
    names, exempt = dataset.columns, {*panel.unchanging(), *panel.ages}
    exempt |= {x.name for x in dataset.variables if x.arity == 1}
    kept = [at for at, name in enumerate(names) if name not in exempt]
    grid = pd.MultiIndex.from_product([kept, range(1, steps + 1)])
    keys, weights = [judged.pop("variable"), judged.pop("step")], judged.pop("weight")
    sums = judged.mul(weights, axis=0).groupby(keys).sum()
    means = sums.div(weights.groupby(keys).sum(), axis=0).reindex(grid)
    is_measured = np.repeat([_is_measured(dataset, dataset.shown[at]) for at in kept], steps)
    found = pd.DataFrame(
        {
            "rmse": (means["square"] ** 0.5).where(is_measured),
            "accuracy": means["hit"].mask(is_measured),
            "baseline": (means["carried square"] ** 0.5).where(is_measured, means["carried hit"]),
            "coverage": means["held"],
            "n": weights.groupby(keys).size().reindex(grid, fill_value=0),
        }
    )
    found = found.drop(
        columns=["rmse"] * (not is_measured.any()) + ["accuracy"] * int(is_measured.all())
    )
    levels: Any = [labels([names[at] for at in kept]), range(1, steps + 1)]
    return found.set_axis(pd.MultiIndex.from_product(levels, names=["variable", "step"]))
