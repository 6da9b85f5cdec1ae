"""The statistics of tests among discrete variables: G², Pearson's χ², and degrees of freedom.

G² is twice what y adds to the log-likelihood of x given the set, so it needs a back end's sums and
no count table. Those sums are whole numbers, which makes G² exactly symmetric, and the same on
every back end.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._backends.terms import Term, combinations, fixed_values
from gpubn._families import ascending, distinct_sets
from gpubn._independence import Questions
from gpubn._local_score import finest_scale
from gpubn._scoring.packed import PackedTable

_GAINS_AT_ONCE, _MAX_KEPT_GAINS = 1 << 19, 1 << 22
# A smaller G² for each row is the rounding of the logarithms.
_ROUNDING = 2e-14
# A table with more cells than this, and than it has rows, is listed from the rows instead.
_MAX_DENSE = 1 << 12


class GSquared:
    def __init__(self, table: PackedTable) -> None:
        self._table, self._arities = table, table.arities
        self._term = Term(finest_scale((table.total + table.n_rows + 16) * 64), table.unit)
        whole = np.array([round(table.total / table.unit)])
        self._of_all_rows = fixed_values(self._term, whole, 0.0)
        # PC comes back to the same sets at the next depth, and when it votes on colliders.
        self._kept: dict[bytes, Integers] = {}

    def __call__(self, questions: Questions, masks_of_y: Positions) -> Floats:
        """Each test counts the rows of the family (x, set) that are in y's mask too."""
        families, family_of = distinct_sets(np.column_stack([questions.x, questions.given]))
        # A row of gains leaves out where each y is missing, but not where it was set.
        by_row = masks_of_y == self._table.masks.observed[questions.y]
        by_row &= self._is_worth_a_row(families, np.bincount(family_of, by_row))[family_of]
        gains = np.empty(len(family_of), dtype=np.int64)
        if by_row.any():
            used, places = np.unique(family_of[by_row], return_inverse=True)
            gains[by_row] = self._by_rows(families[used], places, questions.y[by_row])
        if not by_row.all():
            gains[~by_row] = self._one_by_one(questions.only(~by_row), masks_of_y[~by_row])
        values = 2.0 * gains / self._term.scale
        return np.where(values > _ROUNDING * self._table.total, values, 0.0)

    def _is_worth_a_row(self, families: Positions, n_asked: np.ndarray) -> Flags:
        """Whether adding every variable costs less than counting those asked for, one at a time."""
        if self._table.backend_name == "numpy":
            return n_asked >= len(self._arities) / 2
        # In passes over the rows: a wide bit row takes longer to add, and each cell has a term.
        cells_a_row = np.minimum(combinations(self._arities, families) / self._table.n_rows, 1)
        return np.asarray(self._arities.sum() * (cells_a_row + 1 / 1000) <= n_asked)

    def _by_rows(self, families: Positions, places: Integers, y: Positions) -> Integers:
        """Each test has the family (x, set) at its place."""
        gains, step = np.empty(len(y), dtype=np.int64), _GAINS_AT_ONCE // len(self._arities) + 1
        for start in range(0, len(families), step):
            here = places // step == start // step
            gains[here] = self._rows(families[start : start + step])[places[here] - start, y[here]]
        return gains

    def _rows(self, families: Positions) -> Integers:
        """[family, y]: what y adds to its sum."""
        backend, term = self._table.backend, self._term
        if len(self._table.masks.bits):
            return self._kept_rows(families, lambda new: backend.gains(term, new[:, 0], new[:, 1:]))

        def extensions(sets: Positions) -> Integers:
            return backend.extensions(term, sets, np.zeros(len(sets), dtype=np.int32))

        # Where all rows count, a family's sum is a difference of two sets', which others share.
        with_x = self._kept_rows(ascending(families), extensions)
        without = self._kept_rows(families[:, 1:], extensions)
        # A member adds nothing to a set. The empty set has no member, and only one cell.
        places, has_members = np.arange(len(families)), families.shape[1] > 1
        alone = without[places, families[:, -1]] if has_members else self._of_all_rows
        return with_x - without - (with_x[places, families[:, 0]] - alone)[:, None]

    def _kept_rows(self, batch: Positions, count: Callable[[Positions], Integers]) -> Integers:
        if len(self._kept) * len(self._arities) > _MAX_KEPT_GAINS:
            self._kept.clear()
        keys = [members.tobytes() for members in batch]
        if new := {key: at for at, key in enumerate(keys) if key not in self._kept}:
            self._kept.update(zip(new, count(batch[list(new.values())]), strict=True))
        return np.array([self._kept[key] for key in keys])

    def _one_by_one(self, questions: Questions, masks_of_y: Positions) -> Integers:
        backend, (x, y, given) = self._table.backend, questions
        smaller, places = distinct_sets(np.column_stack([x, masks_of_y, given]))
        children, parents = smaller[:, 0].copy(), smaller[:, 2:].copy()
        before = backend.families(self._term, children, parents, smaller[:, 1:2])
        larger = ascending(np.column_stack([given, y]))
        return backend.families(self._term, x, larger, masks_of_y[:, None]) - before[places]


class Strata(NamedTuple):
    """What only a count table can tell. A stratum is one combination of the given variables."""

    pearson: float
    # Σ (states of x seen − 1)(states of y seen − 1), over the strata that have rows.
    adjusted_dof: float


def strata(table: PackedTable, members: list[int], masks: Positions) -> Strata:
    """`members` are the given variables, then x, then y."""
    *_, r_x, r_y = (arities := table.dataset.arities[members].tolist())
    if math.prod(arities) <= max(_MAX_DENSE, table.dataset.n_rows):
        varying = [x for x in members if table.dataset.arities[x] > 1]
        cells = table.counts(varying, masks=masks.tolist()).ravel()
        seen = np.flatnonzero(cells)
        counts, stratum, x, y = cells[seen], seen // (r_x * r_y), seen // r_y % r_x, seen % r_y
    else:
        counts, stratum, x, y = _seen_cells(table, members, masks)
    totals = np.bincount(stratum, counts)
    (by_x, x_seen), (by_y, y_seen) = _margin(counts, stratum, x), _margin(counts, stratum, y)
    # An empty cell adds what was expected of it, so Σ (O − E)² / E is Σ O (O − E) / E.
    expected = by_x * by_y / totals[stratum]
    pearson = float(counts @ ((counts - expected) / expected))
    return Strata(pearson, float((x_seen - 1) @ (y_seen - 1)) - np.count_nonzero(totals == 0))


def _seen_cells(
    table: PackedTable, members: list[int], masks: Positions
) -> tuple[Floats, Integers, Integers, Integers]:
    kept, weights = table.masks.rows_in(masks), table.dataset.weights
    cells, cell_of = distinct_sets(table.dataset.codes[members].T.astype(np.int32))
    counts = np.bincount(cell_of, kept * (1.0 if weights is None else weights)).astype(np.float64)
    cells, counts = cells[counts > 0], counts[counts > 0]
    x, y = cells[:, -2:].T.astype(np.int64)
    return counts, distinct_sets(cells[:, :-2])[1], x, y


def _margin(counts: Floats, stratum: Integers, states: Integers) -> tuple[Floats, Integers]:
    """For each cell, the weight of its state in its stratum; and how many states each one has."""
    keys, places = np.unique(stratum * 256 + states, return_inverse=True)
    return np.bincount(places, counts).astype(np.float64)[places], np.bincount(keys // 256)
