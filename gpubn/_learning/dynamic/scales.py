"""The default model's view of a long table: one scale for a column at all lags, with room to move.

The rows of a series are no sample of what is to come, so what it has been sets it no bounds.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._errors import warn
from gpubn._learning.dynamic.panel import Panel, lagged
from gpubn._names import Name, name_key
from gpubn._network.dynamic.outlook import MAX_STAGES
from gpubn._notes import announce, heard_notes
from gpubn._scoring.definitions import chooses_scales, is_default, modelled, resolved
from gpubn._table import (
    Dataset,
    Scale,
    Tally,
    Variable,
    notes_on_scales,
    wild_rows,
    without_wild_cells,
)
from gpubn.scores import Score

# A series drifts if this share of its rows from some time on lies beyond all earlier ones. That
# time leaves at least so many steps on either side.
_SHARE_BEYOND, _MIN_STEPS = 1 / 3, 3
# It also drifts if a line in time explains this share of its ranks within subjects, or if
# the changes of its ranks have less than that share of their variance.
_SHARE_OF_TREND, _CREEP = 0.4, 0.1
# Above this share of 1 or 100, a series is near that.
_NEAR = 0.9
# In nats: how much likelier the steps of a drifting series must be as ratios than as differences.
_CLEARLY_RATIOS = 1.0
# A series that is each time raised to a higher power than this would soon outgrow any number.
_MAX_POWER = 1.02


def modelled_over_time(panel: Panel, score: Score, local: str) -> tuple[Panel, Score]:
    """What `modelled` is to a table of independent rows."""
    if not chooses_scales(score, local):
        dataset, score = modelled(panel.dataset, score, local)
        return replace(panel, dataset=dataset), score
    dataset = _without_lone_wild_cells(panel)
    find_ordinal = is_default(score) or bool(dataset.continuous)
    counts = (
        at for at in range(len(dataset.variables)) if find_ordinal and _may_go_on(dataset, at)
    )
    drifting = [x for x in (*dataset.continuous, *counts) if _drifts(panel, dataset.numbers_of(x))]
    leaving = set(drifting)
    drifting += [x for x in dataset.continuous if _creeps(panel, dataset.numbers_of(x))]
    dataset = dataset.discretise({at: None for at in drifting if dataset.arities[at]})

    # A column's closest neighbour is often its own past, so the choice is made beside that.
    pairs = lagged(dataset, panel.timeline.rows[panel.timeline.windows(2)], (1, 0))
    with heard_notes():
        pairs = pairs.scaled(find_ordinal=find_ordinal, drop_wild=False)
        variables = tuple(
            _chosen(panel, dataset, at, pairs.variables[pairs.index.position((name, 0))], drifting)
            for at, name in enumerate(dataset.names)
        )
        settled = replace(dataset, variables=variables)
        settled = settled.scaled(find_ordinal=find_ordinal, drop_wild=False)
    ceilings = {at: _ceiling(panel, dataset.numbers_of(at)) for at in drifting}
    variables = tuple(_unbounded(x, ceilings.get(at)) for at, x in enumerate(settled.variables))
    announce(notes := notes_on_scales([variables[at] for at in dataset.shown]))
    dataset = replace(dataset, variables=variables, notes=(*dataset.notes, *notes))
    panel = straightened(replace(panel, dataset=dataset), {dataset.names[at] for at in leaving})
    return panel, resolved(score, dataset, local)


def straightened(panel: Panel, names: Collection[Name]) -> Panel:
    """With these series, which have scales, kept from being curves as parents."""
    variables = tuple(
        replace(x, scale=replace(x.scale, is_straight=True)) if x.scale and x.name in names else x
        for x in panel.dataset.variables
    )
    return replace(panel, dataset=replace(panel.dataset, variables=variables)) if names else panel


def _without_lone_wild_cells(panel: Panel) -> Dataset:
    """Far values in successive rows are an episode, and one at the last step may begin one."""
    dataset, timeline = panel.dataset, panel.timeline
    rows, subjects = timeline.rows, timeline.subjects
    wild: dict[int, Flags] = {}
    for at in filter(lambda x: _is_left_open(dataset, x), dataset.continuous):
        flags = wild_rows(dataset, at, Tally.of(dataset.numbers_of(at), dataset.weights))
        if flags is not None:
            is_pair = flags[rows[1:]] & flags[rows[:-1]] & (np.diff(subjects) == 0)
            is_real = np.append(is_pair, False) | np.append(False, is_pair)
            lasts = timeline.lasts()
            if flags[rows[lasts[~is_real[lasts]]]].any():
                warn(
                    f"A series of {dataset.names[at]!r} ends on a value far from all others. It is "
                    "kept, since it may begin an episode. If it is a mistake, it spoils the "
                    "forecasts, so blank it."
                )
            is_real[lasts] = True
            flags[rows[is_real]] = False
            wild |= {at: flags} if flags.any() else {}
    return without_wild_cells(dataset, wild)


def _is_left_open(dataset: Dataset, at: int) -> bool:
    """Whether the user has given a column no scale and, if it has states, no order either."""
    variable, options = dataset.variables[at], dataset.options
    is_open = variable.scale is None and options.scale.of(variable.name) == "auto"
    return is_open and (variable.continuous or options.ordinal is None)


def _may_go_on(dataset: Dataset, at: int) -> bool:
    """Whether a column has states only because its numbers have been few so far."""
    variable = dataset.variables[at]
    is_chosen = name_key(variable.name) in dataset.source.chosen
    is_asked = is_chosen or dataset.options.is_ordinal(variable.name) or dataset.is_declared(at)
    return (
        variable.ordered and variable.arity > MAX_STAGES and dataset.is_numeric(at) and not is_asked
    )


def _drifts(panel: Panel, numbers: Floats) -> bool:
    """Whether a series has a strong trend, or leaves its range in its last half, or quarter…"""
    numbers, timeline = numbers[panel.timeline.rows], panel.timeline
    is_seen = ~np.isnan(numbers)
    numbers, places, subjects = (
        numbers[is_seen],
        timeline.ticks[is_seen],
        timeline.subjects[is_seen],
    )
    times, sizes = np.unique(places), np.bincount(subjects).clip(1)
    ranks = np.searchsorted(np.sort(numbers), numbers)
    x, y = (own - (np.bincount(subjects, own) / sizes)[subjects] for own in (ranks, places))
    if len(times) > _MIN_STEPS and (x @ y) ** 2 > _SHARE_OF_TREND * (x @ x) * (y @ y):
        return True
    n_late = len(times) // 2
    while n_late >= _MIN_STEPS:
        is_late = places >= times[-n_late]
        early, late = numbers[~is_late], numbers[is_late]
        if np.mean((late < early.min()) | (late > early.max())) > _SHARE_BEYOND:
            return True
        n_late //= 2
    return False


def _creeps(panel: Panel, numbers: Floats) -> bool:
    """Whether its ranks change so little from step to step that they could go anywhere."""
    pairs = _pairs(panel, numbers)
    before, after = np.searchsorted(np.sort(pairs.ravel()), pairs)
    return bool((before != after).any() and np.mean((after - before) ** 2) < _CREEP * after.var())


def _ceiling(panel: Panel, numbers: Floats) -> float:
    """1 or 100, if the steps of a share or a percentage grow short as it nears that."""
    before, after = _pairs(panel, numbers)
    whole = next((x for x in (1.0, 100.0) if _NEAR * x < np.nanmax(numbers) <= x), math.inf)
    is_near, sizes = before > _NEAR * whole, np.abs(after - before)
    is_below = ~is_near & (before > whole / 2)
    if np.nanmin(numbers) < 0 or min(is_near.sum(), is_below.sum()) < _MIN_STEPS:
        return math.inf
    return whole if 2 * sizes[is_near].mean() < sizes[is_below].mean() else math.inf


def _pairs(panel: Panel, numbers: Floats) -> Floats:
    """[before or after, transition], where both are known."""
    pairs = numbers[panel.timeline.rows[panel.timeline.windows(2)]]
    return pairs[:, ~np.isnan(pairs).any(axis=0)]


def _chosen(
    panel: Panel, dataset: Dataset, at: int, now: Variable, drifting: list[int]
) -> Variable:
    """A column with what was decided for it `now`, in the table of lags."""
    variable = dataset.variables[at]
    if not _is_left_open(dataset, at) or now.scale is None:
        return variable
    if not variable.continuous:
        return replace(variable, ordinal=now.ordinal, scale=now.scale)
    numbers = dataset.numbers_of(at)
    kind = _kind_of_steps(panel, numbers) if at in drifting else now.scale.kind
    if kind == "log" and (numbers <= 0).any():  # The first steps are not in that table.
        kind = "rank"
    scale = Scale.fit(kind, Tally.of(numbers, dataset.weights))
    return replace(variable, scale=replace(scale, is_chosen=True))


def _kind_of_steps(panel: Panel, numbers: Floats) -> str:
    """The scale on which a drifting series best follows its past. Ranks would hold it back."""
    pairs = _pairs(panel, numbers)
    if (numbers <= 0).any() or pairs.shape[1] <= _MIN_STEPS:
        return "linear"
    pairs = pairs / np.exp(np.log(pairs[1]).mean())  # The logarithm then adds nothing to a density.
    of_numbers, of_logs = (
        (after - before).std() + 1e-12 for before, after in (pairs, np.log(pairs))
    )
    gain, (before, after) = pairs.shape[1] * math.log(of_numbers / of_logs), np.log(pairs)
    power = np.linalg.lstsq(np.column_stack([before, np.ones(len(before))]), after)[0][0]
    return "log" if gain > _CLEARLY_RATIOS and power < _MAX_POWER else "linear"


def _unbounded(variable: Variable, ceiling: float | None) -> Variable:
    """A series that drifts stops only at 0, at its `ceiling`, or where it has stuck at 1 or 100.

    Any other has no `ceiling`. It may yet wander, so it loses its span, unless its ranks need that
    for their tails.
    """
    if not variable.continuous or (scale := variable.scale) is None:
        return variable
    if ceiling or scale.kind != "rank":
        scale = replace(scale, span=Scale().span)
    if ceiling:
        masses = tuple(mass for mass in scale.masses if mass.number in (0, 1, 100))
        (low, high), stops = scale.limits, {0, *(mass.number for mass in masses)}
        low = low if low in stops else 0.0 if low > 0 else -math.inf
        limits = low, high if high in stops else ceiling
        scale = replace(scale, masses=masses, limits=limits)
    return replace(variable, scale=scale)
