"""What only a test's count table can tell: Pearson's χ², and the states that each stratum lacks.

A stratum is the rows with one combination of the given variables.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._families import distinct_sets
from gpubn._scoring.packed import PackedTable

# A table with more cells than this, and than it has rows, is listed from the rows instead.
_MAX_DENSE = 1 << 12


class Strata(NamedTuple):
    pearson: float
    # Σ (states of x seen − 1)(states of y seen − 1), over the strata that have rows.
    adjusted_dof: float


def strata(table: PackedTable, members: list[int]) -> Strata:
    """`members` are the given variables, then x, then y."""
    *_, r_x, r_y = (arities := table.dataset.arities[members].tolist())
    if math.prod(arities) <= max(_MAX_DENSE, table.dataset.n_rows):
        cells = table.counts([x for x in members if table.dataset.arities[x] > 1]).ravel()
        seen = np.flatnonzero(cells)
        counts, stratum, x, y = cells[seen], seen // (r_x * r_y), seen // r_y % r_x, seen % r_y
    else:
        counts, stratum, x, y = _seen_cells(table, members)
    totals = np.bincount(stratum, counts)
    (by_x, x_seen), (by_y, y_seen) = _margin(counts, stratum, x), _margin(counts, stratum, y)
    # An empty cell adds what was expected of it, so Σ (O − E)² / E is Σ O (O − E) / E.
    expected = by_x * by_y / totals[stratum]
    pearson = float(counts @ ((counts - expected) / expected))
    return Strata(pearson, float((x_seen - 1) @ (y_seen - 1)) - np.count_nonzero(totals == 0))


def _seen_cells(
    table: PackedTable, members: list[int]
) -> tuple[Floats, Integers, Integers, Integers]:
    cells, cell_of = distinct_sets(table.dataset.codes[members].T.astype(np.int32))
    counts = np.bincount(cell_of, table.dataset.weights).astype(np.float64)
    cells, counts = cells[counts > 0], counts[counts > 0]
    x, y = cells[:, -2:].T.astype(np.int64)
    return counts, distinct_sets(cells[:, :-2])[1], x, y


def _margin(counts: Floats, stratum: Integers, states: Integers) -> tuple[Floats, Integers]:
    """For each cell, the weight of its state in its stratum; and how many states each one has."""
    keys, places = np.unique(stratum * 256 + states, return_inverse=True)
    return np.bincount(places, counts).astype(np.float64)[places], np.bincount(keys // 256)
