"""Wild cells: a few numbers so far from a column's others that no tail would reach them.

They are slips of the keyboard or codes for a missing value far more often than measurements, and a
single one can decide a regression. A long tail is not wild, and nor is a rare group that another
column names.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from gpubn._arrays import Flags
from gpubn._table.scales import Tally
from gpubn._table.variable import MISSING_CODE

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
_SCORES = np.linspace(-3, 3, 13)


def wild_rows(dataset: Dataset, at: int, tally: Tally) -> Flags | None:
    """Which rows are wild in a continuous column, if any. `tally` is that column's."""
    low, high = -math.inf, math.inf
    counts, places = tally.counts.copy(), np.array(tally.masses(), np.int64)
    may_be_code = (counts[places] < _CODE_SHARE * tally.total) & (tally.numbers[places] != 0)
    masses, counts[places] = tally.numbers[places[~may_be_code]], may_be_code
    tally = Tally(tally.numbers[counts > 0], counts[counts > 0])
    while True:
        last = low, high
        low, high = max(low, -_first_wild(tally.mirrored())), min(high, _first_wild(tally))
        if (low, high) == last:
            break
        tally = tally.between(low, high)
    if (low, high) == (-math.inf, math.inf):
        return None
    numbers = dataset.numbers_of(at)
    # Many rows share a point mass, so neither it nor anything on its inner side is far from all.
    below = (numbers <= low) & (numbers < masses.min(initial=math.inf))
    above = (numbers >= high) & (numbers > masses.max(initial=-math.inf))
    sides = (x for x in (below, above) if not _is_group(dataset, x))
    found = np.any([np.zeros(dataset.n_rows, np.bool_), *sides], axis=0) & dataset.counts_for(at)
    return found if found.any() else None


def wild_throughout(dataset: Dataset, tallies: dict[int, Tally]) -> Flags | None:
    """Which rows are at odds with themselves in many of these columns, if a few are.

    Each of their cells may pass by itself, but together they tie unrelated columns. A row that is
    merely large in related columns is not at odds.
    """
    weights, shares = dataset.row_weights, [*map(NormalDist().cdf, _SCORES.tolist())]
    if not _MIN_ODD <= len(tallies) <= weights.sum() / _ROWS_A_COLUMN:
        return None
    scores = np.zeros((len(tallies), dataset.n_rows))
    for line, (at, tally) in zip(scores, tallies.items(), strict=True):
        if len(tally.numbers) >= _MIN_ROWS:
            found = np.interp(dataset.numbers_of(at), tally.quantiles(shares), _SCORES)
            line[:] = np.where(dataset.counts_for(at), found, 0)
    precision = np.linalg.inv(
        (scores * weights) @ scores.T / weights.sum() + np.eye(len(scores)) / 20
    )
    odd = np.abs(precision @ scores) > _ODD * np.sqrt(precision.diagonal())[:, None]
    rows = odd.sum(axis=0) >= max(_ODD_SHARE * len(scores), _MIN_ODD)
    is_few = 0 < weights[rows].sum() <= _MAX_SHARE * weights.sum()
    return rows if is_few and not _is_group(dataset, rows) else None


def _first_wild(tally: Tally) -> float:
    """The least number that is wild for being too large, or infinity."""
    if tally.total < _MIN_ROWS or len(tally.numbers) < _MIN_ROWS / 4:
        return math.inf
    distances, beyond = tally.numbers - tally.quantiles(0.5), tally.total - np.cumsum(tally.counts)
    is_few = beyond[:-1] <= max(_MAX_SHARE * tally.total, 1)
    is_last = is_few & (distances[1:] > _GAP * distances[:-1])
    firsts = tally.numbers[1:][is_last].tolist()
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


def _is_group(dataset: Dataset, rows: Flags) -> bool:
    """Whether most of these rows have one state of some column, and most with it are these."""
    weights = dataset.row_weights
    if (total := weights[rows].sum()) < _MIN_GROUP:
        return False
    for codes in dataset.codes[dataset.arities > 1]:
        among = np.bincount(codes[rows], weights[rows], MISSING_CODE + 1)[:-1]
        state = among.argmax()
        if 2 * among[state] > total and 2 * among[state] > weights[codes == state].sum():
            return True
    return False
