"""The tallies by which scales are decided. That of a long table has a bounded size.

It is the sample's, scaled to the whole, except where a single row can matter: at the ends, around
point masses and around gaps. Those stretches are tallied on all rows, in one pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, module_of, to_host
from gpubn._table.scales import Tally, decimals_of
from gpubn._table.variable import MISSING_CODE
from gpubn._table.wild_cells import gaps_in
from gpubn._threads import in_order, usable_threads

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

# A stretch reaches over so many of the sample's numbers to either side.
_REACH = 32
# Of each bin within a stretch, so many numbers are kept at either end.
_KEPT = 8
# Distances from the median that differ only in so many of their last bits are within a quarter.
_FINE_BITS = 50
_BLOCK_ROWS, _MAX_UNTHINNED = 1 << 18, 1 << 13
# Where a sample has more distinct numbers, only so many stand for all but this share at each end.
_MANY_NUMBERS, _N_POOLED, _TAIL = 1 << 14, 1 << 12, 0.02


class _Stretches(NamedTuple):
    """Where a column is tallied on all rows."""

    at: int
    # Ascending: below the first bound, from the second to the third, and so on.
    bounds: list[float]
    # Also any number that has more decimals than the sample's.
    decimals: int | None
    # Bins begin at the sample's own numbers, and wherever the distance from its median has grown.
    edges: Floats
    median: float
    # Whether cells that an intervention set are left out.
    only_free: bool

    def hold(self, numbers: Any) -> Any:
        inside = numbers < self.bounds[0]
        for bound in self.bounds[1:]:
            inside ^= numbers >= bound
        if self.decimals is not None:
            inside |= numbers.round(self.decimals) != numbers
        return inside

    def bounded(self, cells: Floats) -> Floats:
        return np.array(self.thinned(cells)) if cells.shape[1] > _MAX_UNTHINNED else cells

    def thinned(self, cells: Floats) -> Tally:
        """It is the same whether or not some of the cells were thinned before."""
        numbers, counts = tally = Tally.of(*cells)
        if len(numbers) < 2 * _KEPT:
            return tally
        distances = (numbers - self.median).view(np.int64) >> _FINE_BITS
        is_new = np.diff([distances, np.searchsorted(self.edges, numbers, "right")]).any(axis=0)
        bounds = np.flatnonzero(np.concatenate([[True], is_new, [True]]))
        is_large = np.diff(bounds) >= 2 * _KEPT
        inner = np.column_stack([bounds[:-1] + _KEPT - 1, bounds[1:] - _KEPT + 1])[is_large]
        counts, is_kept = counts.copy(), np.ones(len(numbers), np.bool_)
        for start, end in inner.tolist():
            # Two numbers share the weight of those between them, so that neither is a pile.
            counts[[start, end - 1]] = counts[start:end].sum() / 2
            is_kept[start + 1 : end - 1] = False
        return Tally(numbers[is_kept], counts[is_kept])


class _Found(NamedTuple):
    # [number or weight, cell]
    inside: Floats
    weight_outside: float


def tallies_of(dataset: Dataset, positions: Sequence[int]) -> dict[int, Tally]:
    """Of the cells of these continuous columns that no intervention set, unless it set them all."""
    if not positions:
        return {}
    threads = usable_threads(None) if dataset.is_long else 1
    rows, blocks = dataset.representative(), dataset.in_blocks(threads, n_rows=_BLOCK_ROWS)
    only_free: Any = [False] * len(positions)
    if rows.intervened is not None:
        only_free = blocks.summed(lambda x: np.array([x.counts_for(at).any() for at in positions]))

    def of_rows(at: int, only_free: bool) -> Tally:
        return Tally.of(rows.numbers_of(at), _weights(rows, at, only_free))

    if not dataset.is_long:
        return dict(zip(positions, map(of_rows, positions, only_free), strict=True))

    def sampled(column: tuple[int, bool]) -> tuple[_Stretches, Tally]:
        stretches = _stretches_of(tally := of_rows(*column), *column)
        is_outside = ~stretches.hold(tally.numbers)
        return stretches, _pooled(tally.numbers[is_outside], tally.counts[is_outside])

    columns = zip(positions, only_free, strict=True)
    stretches, outside = zip(*in_order(sampled, columns, threads), strict=True)
    blocks = dataset.in_blocks(threads, n_rows=_BLOCK_ROWS, on_device=True)
    found = blocks.summed(partial(_tallied, stretches), add=partial(_added, stretches))
    return dict(zip(positions, map(_spliced, stretches, outside, found), strict=True))


def _weights(rows: Dataset, at: int, only_free: bool) -> Any:
    if not only_free:
        return rows.weights
    is_free = (rows.codes[at] != MISSING_CODE) & (rows.intervened != at)
    return is_free * (1.0 if rows.weights is None else rows.weights)


def _stretches_of(sample: Tally, at: int, only_free: bool) -> _Stretches:
    numbers = sample.numbers
    if not len(numbers):
        return _Stretches(at, [math.inf], None, numbers, 0.0, only_free)
    is_inside, median = np.zeros(len(numbers), np.bool_), sample.quantiles(0.5).item()
    for place in (0, len(numbers) - 1, *sample.masses(), *gaps_in(sample, median)):
        is_inside[max(place - _REACH, 0) : place + _REACH] = True
    bounds = numbers[1:][is_inside[1:] != is_inside[:-1]].tolist() or [math.inf]
    return _Stretches(at, bounds, decimals_of(numbers), numbers[is_inside], median, only_free)


def _pooled(numbers: Floats, counts: Floats) -> Tally:
    """A shorter tally with the same quantiles, from which scales are quicker to fit."""
    if len(numbers) < _MANY_NUMBERS:
        return Tally(numbers, counts)
    ends = np.cumsum(counts)
    places = np.searchsorted(ends, np.linspace(_TAIL, 1 - _TAIL, _N_POOLED) * ends[-1])
    kept = np.ones(len(ends), np.bool_)
    kept[places[0] : places[-1]], kept[places] = False, True
    return Tally(numbers[kept], np.diff(ends[kept], prepend=0.0))


def _tallied(columns: Sequence[_Stretches], block: Dataset) -> list[_Found]:
    assert block.numbers is not None
    found, lines = [], dict(zip(block.continuous, block.numbers, strict=True))
    for column in columns:
        numbers, weights = lines[column.at], _weights(block, column.at, column.only_free)
        inside = column.hold(numbers)
        if block.has_missing:
            inside |= np.isnan(numbers)
        rows = module_of(numbers).flatnonzero(inside)
        own = np.ones(len(rows)) if weights is None else to_host(weights[rows])
        outside = len(numbers) - len(rows) if weights is None else (weights * ~inside).sum()
        found.append(
            _Found(column.bounded(np.array([to_host(numbers[rows]), own])), float(outside))
        )
    return found


def _added(columns: Sequence[_Stretches], ones: list[_Found], others: list[_Found]) -> list[_Found]:
    return [
        _Found(
            column.bounded(np.hstack([one.inside, other.inside])),
            one.weight_outside + other.weight_outside,
        )
        for column, one, other in zip(columns, ones, others, strict=True)
    ]


def _spliced(column: _Stretches, sample: Tally, found: _Found) -> Tally:
    inside = column.thinned(found.inside)
    places = np.searchsorted(sample.numbers, inside.numbers)
    counts = sample.counts * (found.weight_outside / (sample.total or 1))
    return Tally(
        np.insert(sample.numbers, places, inside.numbers),
        np.insert(counts, places, inside.counts),
    )
