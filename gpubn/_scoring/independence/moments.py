"""The covariance of a few columns of a design, on the rows that are in some masks.

Most rows count towards most tests. So a test starts from the sums of products over all rows, and
takes away those over the rows that each of its masks leaves out, which are summed once. A row that
several masks leave out has then gone several times, and only such rows are read again.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Positions, Words
from gpubn._backends.masks import RowMasks
from gpubn._jit import kernel, popcount, unsigned
from gpubn._progress import report_progress
from gpubn._regression.design import Design
from gpubn._threads import in_ranges

# Each mask's own sums are kept if there are at most so many in all, and once that is likely to pay:
# a test without them takes about as long as so many of those sums.
_MAX_SUMS, _SUMS_A_TEST = 1 << 24, 600
# A column that keeps less of its sum of squares than this has lost too many digits on the way.
_MIN_SHARE_KEPT = 1e-4
_SECONDS_A_STEP = 2e-9
_ONE = np.uint64(1)


class Covariances(NamedTuple):
    # For each test: the weight of its rows, and its matrix, with numbers standardised on them.
    totals: Floats
    matrices: Floats
    # Where this is false, the others mean nothing, and the rows themselves must be read.
    is_precise: Flags


class MaskedMoments:
    def __init__(self, design: Design, weights: Floats, masks: RowMasks, threads: int) -> None:
        self._weights, self._masks, self._threads = weights, masks, threads
        self._n_continuous = design.n_continuous
        # [row, column]. Ones take the place of the padding, and give the totals and the means.
        self._rows = design.matrix.T.copy()
        self._rows[:, -1] = 1.0
        self._share_left_out = 1 - float(np.bitwise_count(masks.bits).sum(1).mean()) / masks.n_rows
        self._of_all = self._products(slice(None))
        # [mask, column, column], over the rows that the mask leaves out. It may have no masks.
        self._of_left_out = np.zeros((0, *self._of_all.shape))
        self._n_tests = 0

    def covariances(self, columns: Positions, masks: Positions) -> Covariances:
        sums = self._sums(np.insert(columns, columns.shape[1], len(self._of_all) - 1, 1), masks)
        totals = sums[:, -1, -1]
        is_precise = totals > _MIN_SHARE_KEPT * self._of_all[-1, -1]
        divisors = np.where(is_precise, totals, 1)[:, None]
        centred = sums[:, :-1, :-1] - (sums[:, -1, :-1] / divisors)[..., None] * sums[:, -1:, :-1]
        squares, is_number = centred.diagonal(axis1=1, axis2=2), columns < self._n_continuous
        is_kept = squares > _MIN_SHARE_KEPT * self._of_all.diagonal()[columns]
        is_precise &= (is_kept | ~is_number).all(axis=1)
        roots = np.sqrt(np.where(is_number & is_kept, squares, divisors))
        return Covariances(totals, centred / roots[:, :, None] / roots[:, None], is_precise)

    def _sums(self, columns: Positions, masks: Positions) -> Floats:
        self._prepare_for(len(columns))
        sums = np.empty((*columns.shape, columns.shape[1]))
        share = min(self._share_left_out * masks.shape[1], 1.0)
        n_read = self._masks.n_rows * (share**2 / 2 if len(self._of_left_out) else share)
        n_steps = self._masks.bits[0].size * masks.shape[1] + (n_read + 1) * columns.shape[1] ** 2
        sum_kept = _sum_kept_rows.for_steps(len(columns) * n_steps)
        table = self._rows, self._weights, self._masks.bits, self._of_all, self._of_left_out

        def work(first: int, last: int) -> None:
            sum_kept(*table, columns[first:last], masks[first:last], sums[first:last])

        in_ranges(work, np.full(len(columns), n_steps * _SECONDS_A_STEP), self._threads)
        return sums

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
