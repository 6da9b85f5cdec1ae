"""The default model's view of a table: each column's scale, its order, and its wild cells."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from gpubn._arrays import Flags
from gpubn._errors import GpubnError
from gpubn._names import Name, listing
from gpubn._notes import Level, Note, announce
from gpubn._table.neighbours import Neighbours
from gpubn._table.ordinal import ordinal_among
from gpubn._table.scale_choice import best_scales, has_long_tail, plausible_scales
from gpubn._table.scales import Scale, Tally
from gpubn._table.variable import MISSING_CODE, Variable
from gpubn._table.wild_cells import wild_rows, wild_throughout

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

_NAMES_IN_LINE = 4


def scaled(dataset: Dataset, *, find_ordinal: bool, drop_wild: bool) -> Dataset:
    tallies = {
        at: _tally(dataset, at)
        for at in dataset.continuous
        if (scale := dataset.variables[at].scale) is None or scale.is_chosen
    }
    if drop_wild:
        chosen = [at for at in tallies if dataset.options.scale.of(dataset.names[at]) == "auto"]
        wild = {at: x for at in chosen if (x := wild_rows(dataset, at, tallies[at])) is not None}
        if (rows := wild_throughout(dataset, {at: tallies[at] for at in chosen})) is not None:
            wild |= {at: (rows & dataset.counts_for(at)) | wild.get(at, False) for at in chosen}
        dataset = without_wild_cells(dataset, wild)
        tallies |= {at: _tally(dataset, at) for at in wild}
    variables = _decided(dataset, tallies, find_ordinal=find_ordinal or bool(dataset.continuous))
    notes = notes_on_scales(
        [x for x, old in zip(variables, dataset.variables, strict=True) if x is not old]
    )
    announce(notes)
    return replace(dataset, variables=variables, notes=(*dataset.notes, *notes))


def as_given(dataset: Dataset) -> Dataset:
    """With the scales and the ordinal columns that the options name, and no others."""
    options, variables = dataset.options, list(dataset.variables)
    if options.asked.isdisjoint(("scale", "ordinal")):
        return dataset
    for at, variable in enumerate(variables):
        if variable.scale is None and options.is_ordinal(variable.name):
            variables[at] = replace(variable, ordinal=True, scale=_levels(dataset, at))
        elif variable.scale is None and variable.continuous:
            tally = _tally(dataset, at)
            variables[at] = replace(variable, scale=_given(dataset, at, tally))
    return replace(dataset, variables=tuple(variables))


def without_wild_cells(dataset: Dataset, wild: dict[int, Flags]) -> Dataset:
    """With these rows of these columns missing, and a warning."""
    if not wild:
        return dataset
    assert dataset.numbers is not None
    codes, numbers = dataset.codes.copy(), dataset.numbers.copy()
    for at, rows in wild.items():
        line = numbers[dataset.continuous.index(at)]
        codes[at, rows], line[rows] = MISSING_CODE, np.nan
    names = [dataset.names[at] for at in dataset.shown if at in wild]
    count = sum(map(np.count_nonzero, wild.values()))
    lies, counts = ("cell lies", "it counts") if count == 1 else ("cells lie", "they count")
    text = (
        f"In {listing(names)}, {count:,} {lies} far beyond all others, so {counts} as missing. "
        "If such values are real, choose the column's scale yourself, with scale=."
    )
    announce([note := Note(text, "wild_cells", Level.DOUBT, names)])
    notes = *dataset.notes, note
    return replace(dataset, codes=codes, numbers=numbers, has_missing=True, notes=notes)


def _decided(
    dataset: Dataset, tallies: dict[int, Tally], *, find_ordinal: bool
) -> tuple[Variable, ...]:
    """A variable that has a scale is decided, so one that is found not to be ordinal gets one."""
    variables, options = list(dataset.variables), dataset.options
    look = cache(partial(Neighbours, dataset))
    undecided = [at for at, x in enumerate(variables) if x.scale is None]
    ordered = [at for at in undecided if variables[at].ordered and variables[at].arity > 2]
    ordinal = {at for at in undecided if options.is_ordinal(dataset.names[at])}
    candidates = [at for at in ordered if not variables[at].has_missing_state]
    if candidates and find_ordinal and options.ordinal is None:
        ordinal.update(ordinal_among(look(), candidates, has_numbers=bool(dataset.continuous)))
    for at in {*ordered, *ordinal}:
        scale = _levels(dataset, at) if at in ordinal else Scale()
        variables[at] = replace(variables[at], ordinal=at in ordinal, scale=scale)

    choices = {at: _choices(dataset, at, tallies[at]) for at in undecided if at in tallies}
    if in_doubt := {at: own for at, own in choices.items() if len(own) > 1}:
        choices |= {at: [scale] for at, scale in best_scales(look(), in_doubt).items()}
    for at, (scale,) in choices.items():
        is_chosen = options.scale.of(dataset.names[at]) == "auto"
        variables[at] = replace(variables[at], scale=replace(scale, is_chosen=is_chosen))
    return tuple(variables)


def _tally(dataset: Dataset, at: int) -> Tally:
    """Of the cells that no intervention set, unless it set them all."""
    weights = dataset.weights
    if dataset.intervened is not None and (is_free := dataset.counts_for(at)).any():
        weights = dataset.row_weights * is_free
    return Tally.of(dataset.numbers_of(at), weights)


def _choices(dataset: Dataset, at: int, tally: Tally) -> list[Scale]:
    """The scales between which the neighbours must decide, the simplest first."""
    if (given := _given(dataset, at, tally)) is not None:
        return [given]
    return plausible_scales(tally)


def _given(dataset: Dataset, at: int, tally: Tally) -> Scale | None:
    if (kind := dataset.options.scale.of(name := dataset.names[at])) == "auto":
        return None
    if kind == "log" and (tally.numbers <= 0).any():
        raise GpubnError(
            f"Column {name!r} has numbers that are not above 0, and so no logarithm. "
            'Give it the scale "rank".'
        )
    return Scale.fit(kind, tally)


def _levels(dataset: Dataset, at: int) -> Scale:
    """States count as their numbers, unless those have a long tail."""
    variable = dataset.variables[at]
    counts = np.bincount(dataset.codes[at], dataset.weights, MISSING_CODE + 1)[: variable.arity]
    tally = Tally(variable.state_numbers[counts > 0], counts[counts > 0].astype(np.float64))
    scale = _given(dataset, at, tally)
    if scale is None and has_long_tail(tally):
        scale = Scale.fit("rank", tally)
    return Scale() if scale is None else Scale(scale.kind, scale.numbers, scale.scores)


def notes_on_scales(decided: list[Variable]) -> list[Note]:
    """One line on what was chosen."""
    groups: dict[str, list[Name]] = {"linear": [], "log": [], "rank": [], "ordinal": []}
    for variable in decided:
        if variable.scale and (variable.ordinal or variable.continuous):
            groups["ordinal" if variable.ordinal else variable.scale.kind].append(variable.name)
    words = ("on a linear scale", "on a log scale", "by rank", "as ordered states")
    parts = [
        f"{listing(names) if len(names) <= _NAMES_IN_LINE else f'{len(names):,} columns'} {how}"
        for names, how in zip(groups.values(), words, strict=True)
        if names
    ]
    columns = [name for names in groups.values() for name in names]
    text = f"The model takes {'; '.join(parts)}."
    return [Note(text, "scales", Level.ROUTINE, columns)] if parts else []
