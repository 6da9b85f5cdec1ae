"""Additive regressions on a long table, whose bends are summed only where a curve might pay.

Bends make the covariance many times as costly, and most tables need few of them. A curve must gain
a fixed share of a nat for each row, however long the table, and the sample shows far less than that
clearly. It can miss only what a few rows hold, and then it also leaves less variance than all rows
do. Either sign has the bends summed over all rows, so no gain that is reported is the sample's.
"""

from collections.abc import Callable

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._regression.additive import LEAST_GAIN_A_ROW, AdditiveRegressions, Gains
from gpubn._regression.design import VARIANCE_FLOOR, Design, Moments

# A curve might pay if it gains this share of what it must, on a sample of so many rows.
_SHARE, _MIN_ROWS = 0.2, 20_000
# The sample misses something if its residual variance is lower by so many standard errors.
_UNSEEN = 4.5


class ScreenedRegressions(AdditiveRegressions):
    def __init__(
        self, design: Design, moments: Moments, few: Moments, add_bends: Callable[[Positions], None]
    ) -> None:
        """`add_bends(variables)` fills their part of `moments` in. `few` is the sample's."""
        super().__init__(design, moments)
        self._few, self._add_bends = AdditiveRegressions(design, few), add_bends
        self._least_gain = _SHARE * LEAST_GAIN_A_ROW * few.total

    def gains(self, children: Positions, parents: Positions, bend_costs: Floats) -> Gains:
        may_bend = np.isfinite(bend_costs)
        found = super().gains(children, parents, np.full(parents.shape, np.inf))
        rough = self._few.gains(children, parents, np.where(may_bend, self._least_gain, np.inf))
        is_unseen = self._is_unseen(children, found.of_lines, rough.of_lines)
        may_bend &= (rough.is_curved.any(axis=1) | is_unseen)[:, None]
        if len(rows := np.flatnonzero(may_bend.any(axis=1))):
            self._add_bends(parents[may_bend])
            exact = super().gains(children[rows], parents[rows], bend_costs[rows])
            for whole, part in zip(found, exact, strict=True):
                whole[rows] = part
        return found

    def additions(self, children: Positions, terms: Positions) -> tuple[Floats, Floats]:
        """The bends among the terms must have come from `gains`."""
        design, no_bends = self._design, np.full(terms.shape, np.inf)
        as_line, _ = super().additions(children, terms)
        rough_line, rough_curve = self._few.additions(children, terms)
        exact = super().gains(children, terms, no_bends).of_lines[:, None] + as_line
        rough = self._few.gains(children, terms, no_bends).of_lines[:, None] + rough_line
        may_bend = self._is_unseen(children[:, None], exact, rough)
        may_bend |= rough_curve - rough_line > self._least_gain
        may_bend &= (design.n_bends > 0) & (children[:, None] != np.arange(design.n))
        if not may_bend.any():
            return as_line, as_line
        self._add_bends(np.nonzero(may_bend)[1].astype(np.int32))
        return as_line, np.where(may_bend, super().additions(children, terms)[1], as_line)

    def _is_unseen(self, children: Positions, gains: Floats, rough_gains: Floats) -> Flags:
        """Whether the same regressions leave more of a number on all rows than on the sample."""
        if (n_rows := self._few._total) < _MIN_ROWS:
            return np.ones(gains.shape, np.bool_)
        exact, rough = (
            np.log(np.maximum(x._variances[self._design.starts[children]], VARIANCE_FLOOR))
            - 2 * own / x._total
            for x, own in ((self, gains), (self._few, rough_gains))
        )
        is_more = exact - rough > _UNSEEN * np.sqrt(2 / n_rows)
        return np.asarray(is_more & self._design.is_continuous[children])
