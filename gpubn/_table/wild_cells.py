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
_MAX_SHARE, _MIN_ROWS = 0.025, 20
# The tail is followed for so many standard deviations past where the last row is expected.
_MARGIN = 3
# A wild cell is so many times further from the median than any that is not.
_GAP = 1.5
_MIN_GROUP = 3


def wild_rows(dataset: Dataset, at: int, tally: Tally) -> Flags | None:
    """Which rows are wild in a continuous column, if any. `tally` is that column's."""
    low, high = -math.inf, math.inf
    masses, tally = tally.numbers[tally.masses()], tally.without_masses()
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


def _first_wild(tally: Tally) -> float:
    """The least number that is wild for being too large, or infinity."""
    total, normal = tally.total, NormalDist()
    if total < _MIN_ROWS or len(tally.numbers) < _MIN_ROWS / 4:
        return math.inf
    share = (max(_MAX_SHARE * total, 1) + 1) / total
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
    reach = outer + step * growth * lengthening / (growth - 1)
    distances = tally.numbers[tally.numbers >= median] - median
    is_first = (distances[1:] > reach - median) & (distances[1:] > _GAP * distances[:-1])
    beyond = tally.numbers[len(tally.numbers) - len(is_first) :]
    return float(beyond[is_first].min(initial=math.inf))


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
