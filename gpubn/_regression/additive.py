"""Additive regressions with a line or a curve for each number, from one covariance matrix.

A gain is what the parents add to the log-likelihood, in nats. That of a number is exact. A nominal
child has each of its indicators regressed as a number, which only estimates a logistic regression.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._regression.batches import batches
from gpubn._regression.design import VARIANCE_FLOOR, Design, Moments
from gpubn._regression.elimination import eliminate, eliminate_many, submatrices
from gpubn._regression.splines import MAX_BENDS

# No scale is perfect, so on a long table every line is slightly bent. A curve must gain so much
# for each row, which is 1% of the residual variance.
LEAST_GAIN_A_ROW = 0.005
# Families with up to so many columns are padded to one size, and larger ones by powers of two.
_FEW_COLUMNS = 8


class Gains(NamedTuple):
    # Half the rows times the log-determinant of the parents' covariance.
    given: Floats
    of_lines: Floats
    # With the bends that pay, and [family, place] whose those are.
    of_curves: Floats
    is_curved: Flags


class AdditiveRegressions:
    def __init__(self, design: Design, moments: Moments) -> None:
        self._design, self._total = design, moments.total
        self._covariance, self._means = moments.covariance, moments.means
        self._variances = self._covariance.diagonal().copy()
        # Each child's columns: its number, or the indicator of each state.
        self._n_targets = np.maximum(design.arities, 1)
        bends = design.columns_of(design.n + np.arange(design.n, dtype=np.int32)[:, None])
        # [variable, bend], and a last line for the padding of a batch.
        self._bends = np.full((design.n + 1, MAX_BENDS), design.padding)
        self._bends[:-1, : bends.shape[1]] = bends

    def gains(self, children: Positions, parents: Positions, bend_costs: Floats) -> Gains:
        """Bends join while they pay for `bend_costs[family, place]`, the best first."""
        n = len(children)
        found = Gains(np.empty(n), np.empty(n), np.empty(n), np.zeros(parents.shape, np.bool_))
        n_curves = np.isfinite(bend_costs).sum(axis=1)
        for rows in self._alike(children, parents, MAX_BENDS * n_curves):
            sets, targets = parents[rows], self._targets(children[rows])
            places = np.argsort(bend_costs[rows], axis=1, kind="stable")[:, : n_curves[rows].max()]
            costs = bend_costs[rows[:, None], places]
            bends = self._bends[np.take_along_axis(sets, places, 1)].reshape(len(rows), -1)
            columns, others = self._design.columns_of(sets), np.hstack([bends, targets])
            square = submatrices(self._covariance, columns, columns)
            crossed = submatrices(self._covariance, columns, others)
            factor, pivots = eliminate_many(crossed, square, VARIANCE_FLOOR)
            of_bends, of_targets = np.split(factor, [bends.shape[1]], axis=2)
            left = self._variances[targets] - (of_targets**2).sum(axis=1)
            found.given[rows] = self._total / 2 * np.log(pivots).sum(axis=1)
            found.of_lines[rows] = found.of_curves[rows] = self._gain(targets, left)
            if costs.size:
                rest = submatrices(self._covariance, bends, others)
                rest -= of_bends.swapaxes(1, 2) @ factor
                found.of_curves[rows], chosen = self._bent(targets, left, rest, costs)
                found.is_curved[rows[:, None], places] = chosen
        return found

    def additions(self, children: Positions, terms: Positions) -> tuple[Floats, Floats]:
        """[family, y]: what y adds to these terms as a line, and as a curve.

        A nominal y is estimated from each of its states alone.
        """
        design = self._design
        as_line, as_curve = np.zeros((2, len(children), design.n))
        numeric, split = np.flatnonzero(design.is_continuous), design.n_continuous
        states, nominal = slice(split, design.first_bend), np.flatnonzero(~design.is_continuous)
        blocks = np.column_stack([np.arange(split), self._bends[numeric]])
        blocks = blocks if design.n_bends.any() else blocks[:, :1]
        own_squares = submatrices(self._covariance, blocks, blocks)
        for rows in self._alike(children, terms, design.n_columns):
            columns, targets = design.columns_of(terms[rows]), self._targets(children[rows])
            square = submatrices(self._covariance, columns, columns)
            factor = eliminate_many(self._covariance[columns], square, VARIANCE_FLOOR).factor
            of_targets = np.take_along_axis(factor, targets[:, None], axis=2)
            left = self._variances[targets] - (of_targets**2).sum(axis=1)
            # [family, column, target]
            crossed = self._covariance[targets].swapaxes(1, 2) - factor.swapaxes(1, 2) @ of_targets
            # [family, y, target]: the variance that y explains.
            lines, curves = np.empty((2, len(rows), design.n, targets.shape[1]))
            of_blocks = np.moveaxis(factor[:, :, blocks], 1, 3)
            squares = own_squares - of_blocks @ of_blocks.swapaxes(2, 3)
            steps = eliminate(crossed[:, blocks], squares, VARIANCE_FLOOR).factor ** 2
            lines[:, numeric], curves[:, numeric] = steps[:, :, 0], steps.sum(axis=2)
            if len(nominal):
                free = self._variances[states] - (factor[:, :, states] ** 2).sum(axis=1)
                shares = (1 - self._means[states]) / np.where(free > VARIANCE_FLOOR, free, np.inf)
                each = crossed[:, states] ** 2 * shares[:, :, None]
                sums = np.add.reduceat(each, design.starts[nominal] - split, axis=1)
                lines[:, nominal] = curves[:, nominal] = sums
            before = self._gain(targets, left)[:, None]
            as_line[rows] = self._gain(targets[:, None], left[:, None] - lines) - before
            as_curve[rows] = self._gain(targets[:, None], left[:, None] - curves) - before
        return as_line, as_curve

    def _bent(
        self, targets: Positions, left: Floats, rest: Floats, costs: Floats
    ) -> tuple[Floats, Flags]:
        """Forward selection. `rest` is the bends' covariance with themselves and the targets."""
        gains, chosen = self._gain(targets, left), np.zeros(costs.shape, np.bool_)
        going, n_curves = np.arange(len(costs)), costs.shape[1]
        blocks = np.arange(n_curves * MAX_BENDS).reshape(n_curves, MAX_BENDS)
        while len(going):
            squares = rest[:, blocks[:, :, None], blocks[:, None]]
            crossed = rest[:, :, blocks.size :].reshape(len(going), *blocks.shape, -1)
            shares = (eliminate(crossed, squares, VARIANCE_FLOOR).factor ** 2).sum(axis=2)
            hoped = self._gain(targets[going, None], left[:, None] - shares)
            profits = np.where(chosen[going], -np.inf, hoped - gains[going, None] - costs[going])
            (rows,) = np.nonzero(profits.max(axis=1) > 0)
            best, going = profits[rows].argmax(axis=1), going[rows]
            chosen[going, best], gains[going] = True, hoped[rows, best]
            left, own = left[rows] - shares[rows, best], rest[rows[:, None], blocks[best]]
            factor = eliminate(own, squares[rows, best], VARIANCE_FLOOR).factor
            rest = rest[rows] - factor[:, :, : blocks.size].swapaxes(1, 2) @ factor
        return gains, chosen

    def _gain(self, targets: Positions, left: Floats) -> Floats:
        """From the variance that is left of each target, which has the last axis."""
        variances = np.maximum(self._variances[targets], VARIANCE_FLOOR)
        shares = np.maximum(left, VARIANCE_FLOOR) / variances
        if targets.shape[-1] == 1:
            return np.asarray(-self._total / 2 * np.log(shares[..., 0]))
        # The first term is right for a weak dependence. The second, Rényi's divergence, is right
        # where the parents tell the state, and keeps a rare one from gaining more than it costs.
        p = np.clip(self._means[targets], 1e-300, 1.0)
        weak = (p - 1) / 2 * np.log(shares)
        strong = p * np.log1p(np.maximum(1 - shares, 0) * (1 - p) / p)
        return np.asarray(self._total * np.minimum(weak, strong).sum(axis=-1))

    def _targets(self, children: Positions) -> Positions:
        counts = self._n_targets[children, None]
        steps = np.arange(counts.max())
        columns = self._design.starts[children, None] + steps
        return np.where(steps < counts, columns, self._design.padding)

    def _alike(
        self, children: Positions, terms: Positions, n_others: Integers | int
    ) -> Iterator[Integers]:
        """Batches of families of about one size, so that little of each is padding."""
        n_columns, n_targets = (
            self._design.term_widths[terms].sum(axis=1),
            self._n_targets[children],
        )
        sizes = np.ceil(np.log2(np.maximum(n_columns, _FEW_COLUMNS)))
        kinds = 8 * sizes + np.ceil(np.log2(n_targets) / 2)
        cells = (n_columns + n_targets + MAX_BENDS) * (n_columns + n_targets + n_others)
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            yield from (rows[part] for part in batches(len(rows), int(cells[rows].max())))
