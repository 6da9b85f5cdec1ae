"""A changing graph that knows which edges would close a cycle."""

from graphlib import TopologicalSorter

import numpy as np

from gpubn._arrays import Flags
from gpubn._scoring.scorer import Dag
from gpubn.search._additions import with_parent, without_parent


class ReachGraph:
    def __init__(self, dag: Dag) -> None:
        self.parents = list(dag)
        self.children: list[list[int]] = [[] for _ in dag]
        for child, parents in enumerate(dag):
            for parent in parents:
                self.children[parent].append(child)
        # Bit y of entry x is set if a path of two or more edges leads from x to y.
        self._far = [0] * len(dag)
        # The same for one or more edges.
        self._below = [0] * len(dag)
        if any(dag):
            self._refresh(list(TopologicalSorter(dict(enumerate(self.children))).static_order()))

    def blocks(self, parent: int, child: int) -> bool:
        """Whether parent → child closes a cycle, even if it replaces child → parent."""
        return bool(self._far[child] >> parent & 1)

    def blocked(self, child: int) -> Flags:
        n = len(self.parents)
        packed = np.frombuffer(self._far[child].to_bytes(n // 8 + 1, "little"), dtype=np.uint8)
        return np.unpackbits(packed, count=n, bitorder="little").view(np.bool_)

    def add(self, parent: int, child: int) -> None:
        self.parents[child] = with_parent(self.parents[child], parent)
        self.children[parent].append(child)
        gained = self._below[child] | 1 << child
        self._far[parent] |= self._below[child]
        self._below[parent] |= gained
        waiting = list(self.parents[parent])
        while waiting:
            if gained & ~self._far[x := waiting.pop()]:
                self._far[x] |= gained
                self._below[x] |= gained
                waiting += self.parents[x]

    def remove(self, parent: int, child: int) -> list[int]:
        """Returns the variables that now block fewer edges."""
        self.parents[child] = without_parent(self.parents[child], parent)
        self.children[parent].remove(child)
        ancestors, waiting = {parent}, [parent]
        for x in waiting:
            waiting += (new := [y for y in self.parents[x] if y not in ancestors])
            ancestors.update(new)
        # A variable had more descendants than any of its descendants had.
        return self._refresh(sorted(ancestors, key=lambda x: self._below[x].bit_count()))

    def _refresh(self, children_first: list[int]) -> list[int]:
        changed = []
        for x in children_first:
            far = near = 0
            for child in self.children[x]:
                far, near = far | self._below[child], near | 1 << child
            if far != self._far[x]:
                changed.append(x)
            self._far[x], self._below[x] = far, far | near
        return changed
