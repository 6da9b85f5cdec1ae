"""A sample of a table's rows that depends on the table alone: not on its order, nor on its blocks.

The rows are taken at even steps of weight, in the order of their hashes. No process need hold all
of those. Each pass counts the hashes by a few more of their leading bits, within the ranges in
which a step falls, until the ranges hold so few that they can be listed.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubn._arrays import Codes, Floats, Integers, Positions, Words, module_of, to_host
from gpubn._table.repeats import row_hashes

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

# A longer table is decided on, and first searched on, a sample of so many rows.
MAX_SAMPLE = 1 << 16
_FIRST_BITS, _MORE_BITS = 18, 3
# Each block's counts are as many as so many rows.
_BLOCK_ROWS = 1 << 19


class Sample(NamedTuple):
    rows: Dataset
    # About how many different rows the table has. It is right within 1% up to a million.
    n_distinct: float


class _Hashed(NamedTuple):
    hashes: Words
    # Whole numbers, whose sums are exact.
    weights: Floats | None
    first_row: int


@dataclass
class _Level:
    """Each range so far is cut by so many more bits, and so many of the parts hold a step."""

    n_bits: int
    n_chosen: int
    # A bit for each part, since they are sent to every block.
    is_chosen: Codes

    @cached_property
    def places(self) -> Positions:
        """Each part's place among those that are chosen, or -1."""
        places = np.full(8 * len(self.is_chosen), -1, np.int32)
        places[np.flatnonzero(np.unpackbits(self.is_chosen))] = np.arange(self.n_chosen)
        return places


class _Listed(NamedTuple):
    """Hashes, with the weight of each and a row that has it."""

    hashes: Words
    weights: Floats
    rows: Integers


def sample_rows(dataset: Dataset, n_rows: int, threads: int = 1) -> Sample:
    """The rows weigh 1 each, so a heavy one may come several times."""
    blocks = dataset.in_blocks(threads, n_rows=_BLOCK_ROWS, on_device=True)
    unit = 2.0 ** (math.frexp(dataset.weight_range[1] * dataset.n_rows)[1] - 52)
    hashed = blocks.mapped(partial(_hashed, unit), dataset.block_starts(_BLOCK_ROWS))
    row_bits, levels = dataset.n_rows.bit_length(), list[_Level]()
    n_bits = min(row_bits + 2, _FIRST_BITS)
    weights = hashed.summed(partial(_histogram, [], n_bits, dataset.n_rows))
    n_empty = max(int(np.count_nonzero(weights == 0)), 1)
    n_distinct = min(len(weights) * math.log(len(weights) / n_empty), dataset.n_rows)
    steps = np.floor((np.arange(n_rows) + 0.5) / n_rows * float(weights.sum()))
    while True:
        weights = weights.astype(np.float64)
        ends = np.cumsum(weights)
        parts = np.searchsorted(ends, steps, "right")
        chosen, places = np.unique(parts, return_inverse=True)
        # From here on, the steps are measured over the chosen ranges alone.
        steps += np.cumsum(weights[chosen])[places] - ends[parts]
        is_chosen = np.packbits(np.bincount(chosen, minlength=len(weights)))
        levels.append(_Level(n_bits, len(chosen), is_chosen))
        if sum(level.n_bits for level in levels) >= row_bits - 1:
            break
        n_bits = _MORE_BITS
        weights = hashed.summed(partial(_histogram, [*levels], n_bits, dataset.n_rows))
    listed = _distinct(hashed.summed(partial(_listed, levels), add=_joined))
    rows = dataset.take(listed.rows[np.searchsorted(np.cumsum(listed.weights), steps, "right")])
    return Sample(replace(rows.detached(), weights=None), n_distinct if n_empty > 1 else math.inf)


def _hashed(unit: float, block: Dataset, first_row: int) -> _Hashed:
    weights = None if block.weights is None else np.rint(block.weights / unit)
    return _Hashed(row_hashes(block), weights, first_row)


def _in_ranges(levels: list[_Level], hashes: Words, n_more_bits: int) -> tuple[Any, Any]:
    """The rows that lie in the last level's ranges, and the part that further bits put each in."""
    xp, used, places = module_of(hashes), 0, None
    rows: Any = slice(None)

    def parts(n_bits: int) -> Any:
        digits = (hashes[rows] >> np.uint64(64 - used - n_bits)).view(np.int64)
        if places is not None:
            digits &= (1 << n_bits) - 1
            digits |= places << n_bits
        return digits

    for level in levels:
        places = xp.asarray(level.places).take(parts(level.n_bits))
        kept = xp.flatnonzero(places >= 0)
        rows = kept if isinstance(rows, slice) else rows[kept]
        places, used = places[kept], used + level.n_bits
    return rows, parts(n_more_bits)


def _histogram(levels: list[_Level], n_bits: int, n_rows: int, block: _Hashed) -> Any:
    rows, parts = _in_ranges(levels, block.hashes, n_bits)
    size = (levels[-1].n_chosen if levels else 1) << n_bits
    if block.weights is not None:
        return to_host(np.bincount(parts, block.weights[rows], size))
    return to_host(np.bincount(parts, None, size)).astype(np.min_scalar_type(n_rows))


def _listed(levels: list[_Level], block: _Hashed) -> list[_Listed]:
    rows, _ = _in_ranges(levels, block.hashes, 0)
    weights = np.ones(len(rows)) if block.weights is None else to_host(block.weights[rows])
    return [_Listed(to_host(block.hashes[rows]), weights, to_host(rows) + block.first_row)]


def _joined(ones: list[_Listed], others: list[_Listed]) -> list[_Listed]:
    """Equal hashes are pooled only when the lists have grown long."""
    first, *later = both = ones + others
    is_long = sum(len(x.rows) for x in later) > max(len(first.rows), MAX_SAMPLE)
    return [_distinct(both)] if is_long else both


def _distinct(lists: list[_Listed]) -> _Listed:
    hashes, weights, rows = (np.concatenate(own) for own in zip(*lists, strict=True))
    order = np.argsort(hashes)
    hashes = hashes[order]
    firsts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    return _Listed(hashes[firsts], np.add.reduceat(weights[order], firsts), rows[order[firsts]])
