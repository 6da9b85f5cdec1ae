"""Many graphs on the same variables, as the bootstrap and the posterior give them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Floats, Integers, Positions, Words
from gpubn._errors import GpubnError
from gpubn._families import Dag, padded, trimmed, unpadded
from gpubn._jit import kernel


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

    def ancestors(self) -> Floats:
        """[descendant, ancestor]: the share of the graphs in which a path leads there."""
        n = self.rows.shape[1]
        bits = np.uint64(1) << np.arange(64, dtype=np.uint64)
        above = np.zeros((n, -(-n // 64)), dtype=np.uint64)
        digits = np.zeros((*above.shape, len(self).bit_length()), dtype=np.uint64)
        count = _count_ancestors.for_steps(10.0 * len(self) * above.size)
        if not count(self.sets, self.rows, bits, above, digits, *np.zeros((2, n), dtype=np.int64)):
            raise GpubnError("one of the graphs has a cycle.")
        counts = np.zeros((n, n))
        for place in range(digits.shape[2]):
            counts += 2.0**place * (digits[:, :, place, None] & bits > 0).reshape(n, -1)[:, :n]
        return counts / len(self)


@kernel
def _count_ancestors(
    sets: Positions,
    rows: Positions,
    bits: Words,
    above: Words,
    digits: Words,
    stack: Integers,
    done_in: Integers,
) -> bool:
    """False at a cycle. `above` holds ancestors as bits; `digits` counts them, 64 at a time."""
    done_in[:] = -1
    for graph in range(len(rows)):
        for start in range(len(stack)):
            stack[0], depth = start, int(done_in[start] != graph)
            while depth:
                child = stack[depth - 1]
                row, size = rows[graph, child], 0
                while size < sets.shape[1] and sets[row, size] >= 0:
                    if done_in[sets[row, size]] != graph:
                        break
                    size += 1
                if size < sets.shape[1] and sets[row, size] >= 0:
                    if depth == len(stack):
                        return False
                    stack[depth], depth = sets[row, size], depth + 1
                    continue
                done_in[child], depth = graph, depth - 1
                above[child, :] = 0
                for at in range(size):
                    parent = sets[row, at]
                    for word in range(above.shape[1]):
                        above[child, word] |= above[parent, word]
                    above[child, parent // 64] |= bits[parent % 64]
                for word in range(above.shape[1]):
                    carry, place = above[child, word], 0
                    while carry:
                        digits[child, word, place] ^= carry
                        carry, place = carry & ~digits[child, word, place], place + 1
    return True
