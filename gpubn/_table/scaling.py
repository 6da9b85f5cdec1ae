"""The default model's view of a table: each column's scale, its order, and its wild cells."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._names import Name, listing
from gpubn._notes import Level, Note, announce
from gpubn._table.neighbours import Neighbours
from gpubn._table.ordinal import ordinal_among
from gpubn._table.scale_choice import best_scales, has_long_tail, plausible_scales
from gpubn._table.scales import Scale, Tally
from gpubn._table.tallies import tallies_of
from gpubn._table.variable import MISSING_CODE, Variable
from gpubn._table.wild_cells import wild_cells, wild_rules
from gpubn._threads import usable_threads

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

_NAMES_IN_LINE = 4


def scaled(dataset: Dataset, *, find_ordinal: bool, drop_wild: bool) -> Dataset:
    scales = {at: dataset.variables[at].scale for at in dataset.continuous}
    tallies = tallies_of(dataset, [at for at, x in scales.items() if x is None or x.is_chosen])
    chosen = [at for at in tallies if dataset.options.scale.of(dataset.names[at]) == "auto"]
    if drop_wild and (rules := wild_rules(dataset, {at: tallies[at] for at in chosen})):
        find, threads = partial(wild_cells, rules), usable_threads(None)
        counts = dataset.in_blocks(threads).summed(lambda x: _counted(find(x), x))
        if counts.any():
            dataset = dataset.changed(lambda x: _without(find(x), x), threads)
            dataset = _warned(dataset, counts)
            tallies |= tallies_of(dataset, np.flatnonzero(counts).tolist())
    variables = _decided(dataset, tallies, find_ordinal=find_ordinal or bool(dataset.continuous))
    notes = notes_on_scales(
        [x for x, old in zip(variables, dataset.variables, strict=True) if x is not old]
    )
    announce(notes)
    return dataset.described(variables=variables, notes=(*dataset.notes, *notes))


def as_given(dataset: Dataset) -> Dataset:
    """With the scales and the ordinal columns that the options name, and no others."""
    options, variables = dataset.options, list(dataset.variables)
    if options.asked.isdisjoint(("scale", "ordinal")):
        return dataset
    undecided = [at for at, x in enumerate(variables) if x.scale is None]
    ordinal = [at for at in undecided if options.is_ordinal(dataset.names[at])]
    for at, scale in _levels(dataset, ordinal).items():
        variables[at] = replace(variables[at], ordinal=True, scale=scale)
    numbers = [at for at in undecided if variables[at].continuous and at not in ordinal]
    for at, tally in tallies_of(dataset, numbers).items():
        variables[at] = replace(variables[at], scale=_given(dataset, at, tally))
    return dataset.described(variables=tuple(variables))


def without_wild_cells(dataset: Dataset, wild: dict[int, Flags]) -> Dataset:
    """With these rows of these columns missing, and a warning."""
    return _warned(_without(wild, dataset), _counted(wild, dataset)) if wild else dataset


def _without(wild: dict[int, Flags], block: Dataset) -> Dataset:
    assert block.numbers is not None
    codes, numbers = block.codes.copy(), block.numbers.copy()
    for at, rows in wild.items():
        line = numbers[block.continuous.index(at)]
        codes[at, rows], line[rows] = MISSING_CODE, np.nan
    return replace(block, codes=codes, numbers=numbers, has_missing=True)


def _counted(wild: dict[int, Flags], block: Dataset) -> Integers:
    return np.array([np.count_nonzero(wild.get(at, 0)) for at in range(len(block.variables))])


def _warned(dataset: Dataset, n_wild: Integers) -> Dataset:
    names, count = [dataset.names[at] for at in dataset.shown if n_wild[at]], int(n_wild.sum())
    lies, counts = ("cell lies", "it counts") if count == 1 else ("cells lie", "they count")
    text = (
        f"In {listing(names)}, {count:,} {lies} far beyond all others, so {counts} as missing. "
        "If such values are real, choose the column's scale yourself, with scale=."
    )
    announce([note := Note(text, "wild_cells", Level.DOUBT, names)])
    return dataset.described(notes=(*dataset.notes, note))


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
    levels = _levels(dataset, ordinal)
    for at in {*ordered, *ordinal}:
        variables[at] = replace(variables[at], ordinal=at in ordinal, scale=levels.get(at, Scale()))

    choices = {at: _choices(dataset, at, tallies[at]) for at in undecided if at in tallies}
    if in_doubt := {at: own for at, own in choices.items() if len(own) > 1}:
        choices |= {at: [scale] for at, scale in best_scales(look(), in_doubt).items()}
    for at, (scale,) in choices.items():
        is_chosen = options.scale.of(dataset.names[at]) == "auto"
        variables[at] = replace(variables[at], scale=replace(scale, is_chosen=is_chosen))
    return tuple(variables)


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


def _levels(dataset: Dataset, positions: Collection[int]) -> dict[int, Scale]:
    if not positions:
        return {}
    counts = dataset.in_blocks().summed(partial(_state_counts, positions := list(positions)))
    return {at: _level_scale(dataset, at, own) for at, own in zip(positions, counts, strict=True)}


def _state_counts(positions: list[int], block: Dataset) -> list[Floats]:
    sizes = block.arities[positions].tolist()
    pairs = zip(positions, sizes, strict=True)
    return [np.bincount(block.codes[at], block.row_weights, k)[:k].astype(float) for at, k in pairs]


def _level_scale(dataset: Dataset, at: int, counts: Floats) -> Scale:
    """States count as their numbers, unless those have a long tail."""
    variable = dataset.variables[at]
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
