"""The correlations of a few continuous columns on the rows that are in some masks.

Most rows count towards most tests. So a test starts from the sums of products over all rows, and
takes away those over the rows that each of its masks leaves out, which are summed once. A row that
several masks leave out has then gone several times, and only such rows are read again.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Positions, Words
from gpubn._jit import kernel, popcount, unsigned
from gpubn._progress import report_progress
from gpubn._scoring.packed import PackedTable
from gpubn._threads import in_ranges

# Each mask's own sums are kept if there are at most so many in all, and once that is likely to pay:
# a test without them takes about as long as so many of those sums.
_MAX_SUMS, _SUMS_A_TEST = 1 << 24, 600
# A column that keeps less of its sum of squares than this has lost too many digits on the way.
_MIN_SHARE_KEPT = 1e-4
_SECONDS_A_WORD = 5e-9
_ONE = np.uint64(1)


class Correlations(NamedTuple):
    # For each test: the weight of its rows, and the matrix of its members.
    totals: Floats
    matrices: Floats
    # Where this is false, the others mean nothing, and the rows themselves must be read.
    is_precise: Flags


class MaskedMoments:
    def __init__(self, table: PackedTable) -> None:
        dataset, self._masks, self._threads = table.dataset, table.masks, table.threads
        assert dataset.numbers is not None
        self._columns = np.cumsum(dataset.arities == 0, dtype=np.int32) - 1
        self._weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
        # [row, column]: centred, scaled, and 0 where missing. The last column is all 1.
        self._rows = np.ones((dataset.n_rows, len(dataset.numbers) + 1))
        for column, values in enumerate(dataset.numbers):
            is_observed = ~np.isnan(values)
            mean = values.sum(where=is_observed) / max(np.count_nonzero(is_observed), 1)
            centred = np.where(is_observed, values - mean, 0.0)
            self._rows[:, column] = centred / (np.abs(centred).max() or 1.0)
        self._of_all = self._products(slice(None))
        # [mask, column, column], over the rows that the mask leaves out. It may have no masks.
        self._of_left_out = np.zeros((0, *self._of_all.shape))
        self._n_tests = 0

    def correlations(self, members: Positions, masks: Positions) -> Correlations:
        self._prepare_for(len(members))
        ones = np.full((len(members), 1), len(self._of_all) - 1, dtype=np.int32)
        columns = np.hstack([self._columns[members], ones])
        sums = np.empty((*columns.shape, columns.shape[1]))
        n_words = self._masks.bits.shape[1] * masks.shape[1]
        sum_kept = _sum_kept_rows.for_steps(len(members) * n_words * columns.shape[1])
        table = self._rows, self._weights, self._masks.bits, self._of_all, self._of_left_out

        def work(first: int, last: int) -> None:
            sum_kept(*table, columns[first:last], masks[first:last], sums[first:last])

        in_ranges(work, np.full(len(members), n_words * _SECONDS_A_WORD), self._threads)
        totals = sums[:, -1, -1]
        is_precise = totals > _MIN_SHARE_KEPT * self._of_all[-1, -1]
        means = sums[:, -1, :-1] / np.where(is_precise, totals, 1)[:, None]
        centred = sums[:, :-1, :-1] - means[:, :, None] * sums[:, None, -1, :-1]
        squares = centred.diagonal(axis1=1, axis2=2)
        is_precise &= (squares > _MIN_SHARE_KEPT * self._of_all.diagonal()[columns[:, :-1]]).all(1)
        roots = np.sqrt(np.where(is_precise[:, None], squares, 1))
        return Correlations(totals, centred / roots[:, :, None] / roots[:, None], is_precise)

    def _prepare_for(self, n_tests: int) -> None:
        self._n_tests += n_tests
        n_masks = len(self._masks.bits)
        affordable = min(_MAX_SUMS, self._n_tests * _SUMS_A_TEST)
        if not len(self._of_left_out) and n_masks * self._of_all.size <= affordable:
            left_out = (~self._masks.rows_in(np.array([mask])) for mask in range(n_masks))
            self._of_left_out = np.array([self._products(rows) for rows in left_out])

    def _products(self, rows: Flags | slice) -> Floats:
        report_progress()
        own = self._rows[rows]
        return np.asarray((own.T * self._weights[rows]) @ own)


@kernel
def _sum_kept_rows(
    rows: Floats,
    weights: Floats,
    bits: Words,
    of_all: Floats,
    of_left_out: Floats,
    columns: Positions,
    masks: Positions,
    sums: Floats,
) -> None:
    """`sums[test]` gets the products of its columns over the rows that are in all its masks."""
    is_summed, size = len(of_left_out) > 0, columns.shape[1]
    for test in range(len(columns)):
        own, own_masks, own_sums = columns[test], masks[test], sums[test]
        for i in range(size):
            for j in range(i + 1):
                own_sums[i, j] = of_all[own[i], own[j]]
                for mask in own_masks:
                    if is_summed and mask >= 0:
                        own_sums[i, j] -= of_left_out[mask, own[i], own[j]]
        for word in range(bits.shape[1]):
            once = twice = np.uint64(0)
            for mask in own_masks:
                if mask >= 0:
                    left_out = ~bits[unsigned(mask), word]
                    twice |= once & left_out
                    once |= left_out
            wrong = twice if is_summed else once
            while wrong:
                lowest = wrong & (~wrong + _ONE)
                wrong ^= lowest
                row = 64 * word + popcount(lowest - _ONE)
                if row >= len(rows):
                    break
                # The row should have been taken away once, and has been so many times.
                times = 0
                for mask in own_masks:
                    if is_summed and mask >= 0 and not bits[unsigned(mask), word] & lowest:
                        times += 1
                values, weight = rows[unsigned(row)], weights[unsigned(row)] * (times - 1)
                for i in range(size):
                    weighted = weight * values[unsigned(own[i])]
                    for j in range(i + 1):
                        own_sums[i, j] += weighted * values[unsigned(own[j])]
        for i in range(size):
            for j in range(i):
                own_sums[j, i] = own_sums[i, j]
