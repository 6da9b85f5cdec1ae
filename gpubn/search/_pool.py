"""Scored parent sets: what ordering search, annealing and exact search choose among."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gpubn._arrays import Flags, Integers, Positions
from gpubn._scoring.scorer import Parents


@dataclass(frozen=True, eq=False)
class Pool:
    """Child x's sets are rows `starts[x]` to `starts[x + 1]`, best first and then smallest first.

    Each child has at least one. A row of `parents` is ascending, then padded with -1.
    """

    starts: Integers
    parents: Positions
    scores: Integers
    # Scores are whole numbers, this many to the nat.
    scale: float

    @classmethod
    def of(
        cls, n: int, children: Positions, parents: Positions, scores: Integers, scale: float
    ) -> Self:
        """From distinct families in any order."""
        sizes = (parents >= 0).sum(axis=1)
        parents = parents[:, : sizes.max(initial=0)]
        order = np.lexsort((*parents.T[::-1], sizes, -scores, children))
        starts = np.searchsorted(children[order], np.arange(n + 1))
        return cls(starts, parents[order], scores[order], scale)

    @property
    def n(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def children(self) -> Positions:
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.starts))

    def best_within(self, child: int, before: Flags) -> int:
        """The row of `child`'s best set among the variables flagged; there must be one."""
        sets = self.parents[self.starts[child] : self.starts[child + 1]]
        return int(self.starts[child] + np.append(before, True)[sets].all(axis=1).argmax())

    def sets(self, rows: Integers | list[int]) -> list[Parents]:
        return [tuple([x for x in members if x >= 0]) for members in self.parents[rows].tolist()]
