"""Scored parent sets: what ordering search, annealing and exact search choose among."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpubn._arrays import Flags, Integers, Positions
from gpubn._scoring.scorer import Parents


class Families(NamedTuple):
    children: Positions
    parents: Positions
    scores: Integers

    def only(self, rows: Flags | Integers) -> "Families":
        return Families(self.children[rows], self.parents[rows], self.scores[rows])


def stacked(parts: Sequence[Families]) -> Families:
    children = np.concatenate([part.children for part in parts], dtype=np.int32)
    width = max(part.parents.shape[1] for part in parts)
    parents, start = np.full((len(children), width), -1, dtype=np.int32), 0
    for part in parts:
        parents[start : start + len(part.parents), : part.parents.shape[1]] = part.parents
        start += len(part.parents)
    return Families(children, parents, np.concatenate([part.scores for part in parts]))


def ascending(parents: Positions) -> Positions:
    """Each row sorted, with its padding last."""
    return np.sort(parents.astype(np.int32).view(np.uint32), axis=1).view(np.int32)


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
        """From distinct families. Those that tie in score and size keep their order."""
        sizes = (parents >= 0).sum(axis=1)
        parents = parents[:, : sizes.max(initial=0)]
        order = np.lexsort((sizes, -scores, children))
        starts = np.searchsorted(children[order], np.arange(n + 1))
        return cls(starts, np.ascontiguousarray(parents[order]), scores[order], scale)

    @classmethod
    def joined(cls, n: int, parts: Sequence[Families], scale: float) -> Self:
        return cls.of(n, *stacked(parts), scale)

    @property
    def n(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def children(self) -> Positions:
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.starts))

    @property
    def families(self) -> Families:
        return Families(self.children, self.parents, self.scores)

    def only(self, kept: Flags) -> "Pool":
        starts = np.append(0, np.cumsum(kept))[self.starts]
        return Pool(starts, self.parents[kept], self.scores[kept], self.scale)

    def best_within(self, child: int, before: Flags) -> int:
        """The row of `child`'s best set among the variables flagged; there must be one."""
        sets = self.parents[self.starts[child] : self.starts[child + 1]]
        return int(self.starts[child] + np.append(before, True)[sets].all(axis=1).argmax())

    def sets(self, rows: Integers | list[int]) -> list[Parents]:
        return [tuple([x for x in members if x >= 0]) for members in self.parents[rows].tolist()]
