"""Taking the better parts of two graphs.

On a large network a chain ends better than the best graph in some places and worse in others.
Lay the two graphs over each other: any cycle in a mixture of them lies within one strongly
connected component of their union. So each component can take all its families from whichever
graph scores higher there, and the mixture is acyclic.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import Dag, Families, stacked, unpadded
from gpubn._jit import kernel


class Solution(NamedTuple):
    """A graph with each variable's score, and keys between 0 and 1 that put parents first."""

    parents: Positions
    scores: Integers
    keys: Floats

    @property
    def families(self) -> Families:
        return Families(np.arange(len(self.keys), dtype=np.int32), self.parents, self.scores)

    @property
    def dag(self) -> Dag:
        return unpadded(self.parents)

    @property
    def order(self) -> list[int]:
        return list(np.argsort(self.keys, kind="stable").tolist())

    @property
    def total(self) -> int:
        return int(self.scores.sum())

    def with_families(self, new: Families, keys: Floats) -> "Solution":
        """`keys` must put parents first once these families have replaced their children's."""
        rows = np.arange(len(keys))
        rows[new.children] = len(keys) + np.arange(len(new.children))
        _, parents, scores = stacked([self.families, new]).only(rows)
        return Solution(parents, scores, keys)


def even_keys(order: Integers | list[int]) -> Floats:
    """Each variable's key, evenly spaced between 0 and 1 in this order."""
    return (np.argsort(order) + 0.5) / len(order)


def splice(best: Solution, other: Solution, slack: int = 0) -> Solution:
    """The mixture that takes each component from the graph that scores higher there.

    Where the two tie it takes `other`, so that the search drifts among equivalent graphs. A loss
    of up to `slack` counts as a tie.
    """
    n = len(best.keys)
    components = strong_components(np.hstack([best.parents, other.parents]), other.keys)
    gains = np.zeros(n, dtype=np.int64)
    np.add.at(gains, components, other.scores - best.scores)
    takes_other = gains[components] >= -slack
    keys = np.where(takes_other, other.keys, best.keys)
    # The new order goes by component, and within each by the keys of the graph that won it.
    order = np.lexsort((keys, components))
    return best.with_families(other.families.only(takes_other), even_keys(order))


class _Walk(NamedTuple):
    """The state of Tarjan's depth-first walk from children to parents."""

    # For each variable: its component or -1; how many of its parents were tried, or -1 if it is
    # unseen; and the lowest place on the stack that it is known to reach.
    component: Integers
    n_tried: Integers
    lowest: Integers
    # The path from the root to the variable in hand, and the variables that await a component.
    path: Integers
    stack: Integers


def strong_components(parents: Positions, keys: Floats) -> Integers:
    """Each variable's component, numbered parents first and otherwise as nearly as `keys` go.

    SciPy's function does not promise that numbering, which keeps a splice near the chain's order.
    """
    walk = _Walk(*np.full((5, len(keys)), -1))
    roots = np.argsort(keys, kind="stable")
    _tarjan.for_steps(5 * parents.size)(np.ascontiguousarray(parents), roots, walk)
    return walk.component


@kernel
def _tarjan(parents: Positions, roots: Integers, walk: _Walk) -> None:
    component, n_tried, lowest, path, stack = walk
    n_components, height = 0, 0
    for root in roots:
        depth = 0 if n_tried[root] < 0 else -1
        path[0] = root
        while depth >= 0:
            x = path[depth]
            if n_tried[x] < 0:
                n_tried[x], lowest[x], stack[height] = 0, height, x
                height += 1
            if n_tried[x] == parents.shape[1]:
                # If x reaches nothing below it on the stack, all from x up are one component.
                if stack[lowest[x]] == x:
                    for place in range(lowest[x], height):
                        component[stack[place]] = n_components
                    n_components, height = n_components + 1, lowest[x]
                depth -= 1
                continue
            parent = parents[x, n_tried[x]]
            if parent >= 0 and n_tried[parent] < 0:
                depth += 1
                path[depth] = parent
                continue
            if parent >= 0 and component[parent] < 0:
                lowest[x] = min(lowest[x], lowest[parent])
            n_tried[x] += 1
