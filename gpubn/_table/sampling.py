"""A sample of a table's rows that depends on the table alone: not on its order, nor on its blocks.

The rows are taken at even steps of weight, in the order of their hashes. No process need hold all
of those. Each pass counts the hashes by a few more of their leading bits, within the ranges in
which a step falls, until the ranges hold so few that they can be listed.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubn._arrays import Codes, Floats, Integers, Words, module_of, to_host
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


class _Level(NamedTuple):
    """Each range so far is cut by so many more bits, and so many of the parts hold a step."""

    n_bits: int
    n_chosen: int
    # A bit for each part, since they are sent to every block.
    is_chosen: Codes


class _Listed(NamedTuple):
    """Distinct hashes, ascending, with the weight of each and a row that has it."""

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
    listed = hashed.summed(partial(_listed, levels), add=_joined)
    rows = dataset.take(listed.rows[np.searchsorted(np.cumsum(listed.weights), steps, "right")])
    return Sample(replace(rows.detached(), weights=None), n_distinct if n_empty > 1 else math.inf)


def _hashed(unit: float, block: Dataset, first_row: int) -> _Hashed:
    weights = None if block.weights is None else np.rint(block.weights / unit)
    return _Hashed(row_hashes(block), weights, first_row)


def _in_ranges(levels: list[_Level], hashes: Words, n_more_bits: int) -> tuple[Any, Any]:
    """The rows that lie in the last level's ranges, and the part that further bits put each in."""
    xp, used = module_of(hashes), 0
    rows, parts = xp.arange(len(hashes)), xp.zeros(1, np.int64)
    for level in [*levels, None]:
        n_bits = n_more_bits if level is None else level.n_bits
        used += n_bits
        digits = (hashes >> np.uint64(64 - used)).view(np.int64) & (1 << n_bits) - 1
        parts = parts << n_bits | digits
        if level is not None:
            is_chosen = np.unpackbits(level.is_chosen).view(np.bool_)
            places = np.zeros(len(is_chosen), np.int32)
            places[np.flatnonzero(is_chosen)] = np.arange(level.n_chosen)
            kept = xp.flatnonzero(xp.asarray(is_chosen)[parts])
            rows, hashes = rows[kept], hashes[kept]
            parts = xp.asarray(places)[parts[kept]].astype(np.int64)
    return rows, parts


def _histogram(levels: list[_Level], n_bits: int, n_rows: int, block: _Hashed) -> Any:
    rows, parts = _in_ranges(levels, block.hashes, n_bits)
    size = (levels[-1].n_chosen if levels else 1) << n_bits
    if block.weights is not None:
        return to_host(np.bincount(parts, block.weights[rows], size))
    return to_host(np.bincount(parts, None, size)).astype(np.min_scalar_type(n_rows))


def _listed(levels: list[_Level], block: _Hashed) -> _Listed:
    rows, _ = _in_ranges(levels, block.hashes, 0)
    weights = np.ones(len(rows)) if block.weights is None else to_host(block.weights[rows])
    return _distinct(to_host(block.hashes[rows]), weights, to_host(rows) + block.first_row)


def _joined(one: _Listed, other: _Listed) -> _Listed:
    both: Any = map(np.concatenate, zip(one, other, strict=True))
    return _distinct(*both)


def _distinct(hashes: Words, weights: Floats, rows: Integers) -> _Listed:
    # This sort merges runs that are in order already.
    order = np.argsort(hashes, kind="stable")
    hashes = hashes[order]
    firsts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)])
    return _Listed(hashes[firsts], np.add.reduceat(weights[order], firsts), rows[order[firsts]])
