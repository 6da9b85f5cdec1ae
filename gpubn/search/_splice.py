"""Taking the better parts of two graphs."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._jit import kernel
from gpubn._scoring.scorer import Dag
from gpubn.search._pool import Families, Pool, stacked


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
        return [tuple([x for x in members if x >= 0]) for members in self.parents.tolist()]


def solution_of(pool: Pool, rows: Integers, keys: Floats) -> Solution:
    return Solution(pool.parents[rows], pool.scores[rows], keys[: pool.n])


def even_keys(order: Integers | list[int]) -> Floats:
    return (np.argsort(order) + 0.5) / len(order)


def splice(best: Solution, other: Solution) -> Solution:
    """In each strongly connected component of the union, the better graph; `other` if they tie.

    A cycle would lie within one component, where all edges come from one acyclic graph.
    """
    n = len(best.keys)
    components = _components(np.hstack([best.parents, other.parents]), other.keys)
    gains = np.zeros(n, dtype=np.int64)
    np.add.at(gains, components, other.scores - best.scores)
    rows = np.arange(n) + n * (gains[components] >= 0)
    _, parents, scores = stacked([best.families, other.families]).only(rows)
    keys = np.concatenate([best.keys, other.keys])[rows]
    return Solution(parents, scores, even_keys(np.lexsort((keys, components))))


def _components(parents: Positions, keys: Floats) -> Integers:
    """Each variable's strongly connected component, numbered parents first."""
    work = np.full((5, len(keys)), -1)
    _tarjan(np.ascontiguousarray(parents), np.argsort(keys, kind="stable"), work)
    return np.asarray(work[0])


@kernel
def _tarjan(parents: Positions, roots: Integers, work: Integers) -> None:
    components, lowest, tried, path, stack = work[0], work[1], work[2], work[3], work[4]
    n_components, height = 0, 0
    for root in roots:
        depth = 0 if tried[root] < 0 else -1
        path[0] = root
        while depth >= 0:
            x = path[depth]
            if tried[x] < 0:
                tried[x], lowest[x], stack[height] = 0, height, x
                height += 1
            if tried[x] < parents.shape[1]:
                parent = parents[x, tried[x]]
                if parent >= 0 and tried[parent] < 0:
                    depth += 1
                    path[depth] = parent
                else:
                    if parent >= 0 and components[parent] < 0:
                        lowest[x] = min(lowest[x], lowest[parent])
                    tried[x] += 1
            else:
                if stack[lowest[x]] == x:
                    for place in range(lowest[x], height):
                        components[stack[place]] = n_components
                    n_components, height = n_components + 1, lowest[x]
                depth -= 1
