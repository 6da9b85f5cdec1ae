"""What the scores of regressions share: the step from floating point to whole numbers.

A family's score is a difference of two terms, for the parents with the child and without. Each is
rounded by itself to a grid far coarser than its error. So equivalent graphs tie exactly, and the
rounding that a column's unit or the order of the rows brings does not decide between them.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpubn._additions import BestAdditions, Wanted, select_additions
from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import ascending
from gpubn._local_score import LocalScore
from gpubn._regression.samples import Samples
from gpubn._scoring.packed import PackedTable

Rounding: TypeAlias = Callable[[Floats], Floats]

# The grid's step is about 2⁻³³ nats a row. No log-density passes 2¹¹ nats a row.
_STEP_BITS, _RANGE_BITS = 33, 11


class RoundedScore(LocalScore):
    def __init__(self, table: PackedTable, samples: Samples) -> None:
        self.table, self.samples, self.design = table, samples, samples.design
        self.n, self.n_rows = self.design.n, table.dataset.n_rows
        self.has_uneven_rows = bool(table.intervened_on)
        self.scale = 2.0 ** (_STEP_BITS - math.frexp(max(table.total, 16.0))[1])
        self.floor, self.tolerance = -(1 << _STEP_BITS + _RANGE_BITS), 8

    @abstractmethod
    def _nats(
        self, children: Positions, parents: Positions, rounded: Rounding, *, with_each: bool
    ) -> Floats:
        """[family, 1], or [family, y] for the family with y too; −inf if it is not eligible."""

    def families(self, children: Positions, parents: Positions) -> Integers:
        return self._whole(self._nats(children, parents, self._on_grid, with_each=False)[:, 0])

    def additions(self, children: Positions, parents: Positions) -> Integers:
        scores = self._whole(self._nats(children, parents, self._on_grid, with_each=True))
        return self._with_own(children, parents, scores, self.families(children, parents))

    def precise(self, children: Positions, parents: Positions) -> Floats:
        return self._nats(children, parents, np.asarray, with_each=False)[:, 0]

    def level_seconds(self, n_families: float, n_parents: int) -> float:
        return 3e-6 * n_families

    def _screened(
        self, children: Positions, parents: Positions, hoped: Integers, wanted: Wanted
    ) -> BestAdditions:
        """`best_additions` from estimates, of which only the likeliest are scored."""
        chosen = select_additions(children, hoped, wanted)
        # A member adds nothing, which is chosen only where losses are wanted too.
        is_member = (parents[:, None] == chosen.added[:, :, None]).any(axis=2)
        stems, ranks = np.nonzero((chosen.added >= 0) & ~is_member)
        added = chosen.added[stems, ranks]
        scores = np.full_like(hoped, self.floor)
        scores[np.arange(len(children)), children] = chosen.own
        larger = ascending(np.column_stack([parents[stems], added]))
        scores[stems, added] = self.families(children[stems], larger)
        return select_additions(children, scores, wanted)

    def _with_own(
        self, children: Positions, parents: Positions, scores: Integers, own: Integers
    ) -> Integers:
        """Put each family's own score at its members, and at the variables with only one state."""
        members = np.column_stack([children, np.where(parents < 0, children[:, None], parents)])
        np.put_along_axis(scores, members, own[:, None], axis=1)
        scores[:, self.design.widths == 0] = own[:, None]
        return scores

    def _on_grid(self, nats: Floats) -> Floats:
        return np.asarray(np.rint(nats * self.scale) / self.scale)

    def _whole(self, nats: Floats) -> Integers:
        return np.rint(np.maximum(nats, self.floor / self.scale) * self.scale).astype(np.int64)
