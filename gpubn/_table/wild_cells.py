"""Wild cells: a few numbers so far from a column's others that no tail would reach them.

They are slips of the keyboard or codes for a missing value far more often than measurements, and a
single one can decide a regression. A long tail is not wild, and nor is a rare group that another
column names.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._blocks import then
from gpubn._table.scales import Tally
from gpubn._threads import usable_threads

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

# On each side, at most this share of a column is wild. A shorter column shows too little of a tail.
_MAX_SHARE, _MIN_ROWS = 0.05, 20
# A point mass below this share is judged as one cell, since it may be a code such as -999.
_CODE_SHARE = 0.2
# The tail is measured where this share of the rows lies beyond, and followed for so many standard
# deviations past where the last row is expected.
_TAIL_SHARE, _MARGIN = 0.025, 3
# A wild cell is so many times further from the median than any that is not.
_GAP = 1.5
_MIN_GROUP = 3
# A row is wild as a whole if this share of its numbers, and at least so many, lie so many standard
# deviations from what its other numbers predict. That needs so many rows for each column.
_ODD_SHARE, _MIN_ODD, _ODD, _ROWS_A_COLUMN = 0.3, 8, 2.0, 10
# The share of clean tables in which chance may make one.
_BY_CHANCE = 0.002
_SCORES = np.linspace(-3, 3, 13)
# Chance puts a few such rows in a long table's sample. Fewer than this are too few to tie anything.
_MIN_SAMPLED = 12
_ROWS_AT_ONCE = 1 << 13


class Suspects(NamedTuple):
    """The cells of some columns, in the rows that a rule picks from any block."""

    columns: list[int]
    rows_of: Callable[[Dataset], Flags]


def wild_rules(dataset: Dataset, tallies: dict[int, Tally]) -> list[Suspects]:
    """What is wild in these continuous columns, for `wild_cells`."""
    far = [x for at, tally in tallies.items() for x in _far_cells(at, tally)]
    odd = _odd_rows(dataset, tallies)
    weights = _unless_groups(dataset, far + odd)
    are_few = weights[len(far) :] <= _MAX_SHARE * dataset.total_weight
    is_wild = (weights >= 0) & np.append(np.ones(len(far), np.bool_), are_few)
    return [x for x, own in zip(far + odd, is_wild, strict=True) if own]


def wild_cells(rules: Sequence[Suspects], block: Dataset) -> dict[int, Flags]:
    """For each column that a rule is about, its wild rows."""
    found: dict[int, Flags] = {}
    for columns, rows_of in rules:
        rows = rows_of(block)
        found |= {at: (rows & block.counts_for(at)) | found.get(at, False) for at in columns}
    return found


def wild_rows(dataset: Dataset, at: int, tally: Tally) -> Flags | None:
    """Which rows are wild in a continuous column, if any. `tally` is that column's."""
    found = wild_cells(wild_rules(dataset, {at: tally}), dataset).get(at)
    return found if found is not None and found.any() else None


def gaps_in(tally: Tally, median: float) -> list[int]:
    """The places of the numbers from which on all may be wild, on either side."""
    below = len(tally.numbers) - 1 - _upper_gaps(tally.mirrored(), -median)
    return [*below.tolist(), *_upper_gaps(tally, median).tolist()]


def _far_cells(at: int, tally: Tally) -> list[Suspects]:
    low, high = -math.inf, math.inf
    counts, places = tally.counts.copy(), np.array(tally.masses(), np.int64)
    may_be_code = (counts[places] < _CODE_SHARE * tally.total) & (tally.numbers[places] != 0)
    masses, counts[places] = tally.numbers[places[~may_be_code]], may_be_code
    if len(places):
        tally = Tally(tally.numbers[counts > 0], counts[counts > 0])
    while True:
        last = low, high
        low, high = max(low, -_first_wild(tally.mirrored())), min(high, _first_wild(tally))
        if (low, high) == last:
            break
        tally = tally.between(low, high)
    # Many rows share a point mass, so neither it nor anything on its inner side is far from all.
    sides = (-1, -low, -masses.min(initial=math.inf)), (1, high, masses.max(initial=-math.inf))
    return [Suspects([at], partial(_are_beyond, at, *x)) for x in sides if x[1] < math.inf]


def _are_beyond(at: int, sign: int, first: float, mass: float, block: Dataset) -> Flags:
    numbers = sign * block.numbers_of(at)
    return (numbers >= first) & (numbers > mass)


def _odd_rows(dataset: Dataset, tallies: dict[int, Tally]) -> list[Suspects]:
    """The rows that are at odds with themselves in many of these columns.

    Each of their cells may pass by itself, but together they tie unrelated columns. A row that is
    merely large in related columns is not at odds.
    """
    if not _MIN_ODD <= len(tallies) <= dataset.total_weight / _ROWS_A_COLUMN:
        return []
    rows, shares = dataset.representative(), [*map(NormalDist().cdf, _SCORES.tolist())]
    quantiles = {
        at: x.quantiles(shares) for at, x in tallies.items() if len(x.numbers) >= _MIN_ROWS
    }
    blocks = rows.in_blocks(usable_threads(None) if dataset.is_long else 1, n_rows=_ROWS_AT_ONCE)
    scored = blocks.mapped(lambda x: (_normal_scores(quantiles, x), x.row_weights))
    products = scored.summed(lambda x: (x[0] * x[1]) @ x[0].T) / rows.total_weight
    precision = np.linalg.inv(products + np.eye(len(quantiles)) / 20)
    are_odd = partial(_are_odd, precision, _least_odd(len(tallies), rows.n_rows))
    n_odd = scored.summed(lambda x: np.count_nonzero(x[1][are_odd(x[0])]))
    if n_odd < (_MIN_SAMPLED if dataset.is_long else 1):
        return []
    return [Suspects([*tallies], then(partial(_normal_scores, quantiles), are_odd))]


def _least_odd(n_columns: int, n_rows: int) -> int:
    """So many odd numbers make a row wild. The more rows, the more of them chance puts in one."""
    least, p = math.ceil(max(_ODD_SHARE * n_columns, _MIN_ODD)), 2 * NormalDist().cdf(-_ODD)
    odds, none = math.log(p / (1 - p)), n_columns * math.log1p(-p) + math.log(n_rows / _BY_CHANCE)
    while least < n_columns and math.log(math.comb(n_columns, least)) + least * odds + none > 0:
        least += 1
    return least


def _normal_scores(quantiles: dict[int, Floats], block: Dataset) -> Floats:
    scores = np.empty((len(quantiles), block.n_rows))
    for line, (at, own) in zip(scores, quantiles.items(), strict=True):
        line[:] = np.interp(block.numbers_of(at), own, _SCORES)
        if block.has_missing or block.intervened is not None:
            line[~block.counts_for(at)] = 0
    return scores


def _are_odd(precision: Floats, least: float, scores: Floats) -> Flags:
    odd = np.abs(precision @ scores) > _ODD * np.sqrt(precision.diagonal())[:, None]
    return np.asarray(odd.sum(axis=0) >= least)


def _upper_gaps(tally: Tally, median: float) -> Integers:
    most = max(_MAX_SHARE * tally.total, 1)
    n_last = int(np.searchsorted(np.cumsum(tally.counts[:0:-1]), most, "right"))
    distances = tally.numbers[-n_last - 1 :] - median
    return np.flatnonzero(distances[1:] > _GAP * distances[:-1]) + len(tally.numbers) - n_last


def _first_wild(tally: Tally) -> float:
    """The least number that is wild for being too large, or infinity."""
    if tally.total < _MIN_ROWS or len(tally.numbers) < _MIN_ROWS / 4:
        return math.inf
    firsts = tally.numbers[_upper_gaps(tally, tally.quantiles(0.5).item())].tolist()
    # The tail is judged without the cells in doubt, which would lengthen it.
    return next((x for x in firsts if x > _reach(tally.between(-math.inf, x))), math.inf)


def _reach(tally: Tally) -> float:
    """A number that the upper tail of these would hardly pass."""
    total, normal = tally.total, NormalDist()
    share = (max(_TAIL_SHARE * total, 1) + 1) / total
    top = normal.inv_cdf(1 - share)
    median, inner, outer = tally.quantiles([0.5, normal.cdf(top / 2), 1 - share]).tolist()
    if not median < inner < outer:
        return math.inf
    # Each further step of the normal score is longer by the same factor, as in a lognormal tail.
    growth = max((outer - inner) / (inner - median), 1) * (1 + 3 / math.sqrt(total))
    n_steps = (normal.inv_cdf(1 - 0.5 / total) + _MARGIN - top) / (top / 2)
    lengthening = math.expm1(min(n_steps * math.log(growth), 700))
    # A column with a sharp edge takes short steps there, which say little of what may lie beyond.
    step = max(outer - inner, inner - median)
    return float(outer + step * growth * lengthening / (growth - 1))


def _unless_groups(dataset: Dataset, suspects: list[Suspects]) -> Floats:
    """The weight of the rows of each, or -1 for a group.

    Most rows of a group have one state of some column, and most rows with that state are in it.
    """
    if not suspects:
        return np.zeros(0)
    totals, counts = dataset.in_blocks().summed(partial(_states_of, suspects))
    among, totals = counts[1:], totals[1:]
    is_group = ((2 * among > totals[:, None]) & (2 * among > counts[0])).any(axis=1)
    return np.where(is_group & (totals >= _MIN_GROUP), -1.0, totals)


def _states_of(suspects: list[Suspects], block: Dataset) -> tuple[Floats, Floats]:
    """For all rows and then for those of each: their weight, and that of every state in turn."""
    totals, counts, discrete = [], [], [x for x in enumerate(block.arities.tolist()) if x[1] > 1]
    for rows in (np.ones(block.n_rows, np.bool_), *(x.rows_of(block) for x in suspects)):
        weights = block.row_weights[rows]
        totals.append(weights.sum())
        own = [np.bincount(block.codes[at, rows], weights, k)[:k] for at, k in discrete]
        counts.append(np.concatenate([[], *own]))
    return np.array(totals), np.array(counts)
