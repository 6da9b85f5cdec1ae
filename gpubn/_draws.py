"""Many graphs on the same variables, as the bootstrap and the posterior give them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._families import Dag, padded, trimmed, unpadded


@dataclass(frozen=True, eq=False)
class Draws:
    """Equally likely graphs. They share most of their families, so each family is kept once."""

    # A batch of parent sets. Each row serves one child only.
    sets: Positions
    # [graph, variable]: the row of its parents.
    rows: Positions

    @classmethod
    def of(cls, dags: Sequence[Dag]) -> Draws:
        found: dict[tuple[int, tuple[int, ...]], int] = {}
        rows = [[found.setdefault(family, len(found)) for family in enumerate(x)] for x in dags]
        return cls(padded([parents for _, parents in found]), np.array(rows, dtype=np.int32))

    @classmethod
    def among(cls, sets: Positions, rows: Positions) -> Draws:
        """Without the sets that no graph has."""
        is_used = np.bincount(rows.ravel(), minlength=len(sets)) > 0
        return cls(trimmed(sets[is_used]), (np.cumsum(is_used, dtype=np.int32) - 1)[rows])

    def __len__(self) -> int:
        return len(self.rows)

    def dag(self, number: int) -> Dag:
        return unpadded(self.sets[self.rows[number]])

    def arcs(self) -> Floats:
        """[child, parent]: the share of the graphs that hold the arc."""
        n, times = self.rows.shape[1], np.bincount(self.rows.ravel(), minlength=len(self.sets))
        children = np.zeros(len(self.sets), dtype=np.int64)
        children[self.rows] = np.arange(n)
        held, places = np.nonzero(self.sets >= 0)
        counts = np.bincount(children[held] * n + self.sets[held, places], times[held], n * n)
        return np.asarray(counts.reshape(n, n) / len(self))
