"""Whether very large parent sets hold weight that no growth of the lists would reach.

Under BDeu or K2, a set that leaves one row in each cell costs nothing more for further parents. If
edges are free too, the sheer number of such sets can outweigh the few good ones, and a deep valley
lies between the two.
"""

import math

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._families import as_batch, set_sizes
from gpubn._family_scores import FamilyScores
from gpubn._local_score import Linearisable
from gpubn.search._method import Problem
from gpubn.search._posterior.lists import descendants

_SIZES = (6, 9, 12, 18)
# Large sets matter from this probability on.
_NOTICEABLE = 0.02


def saturated(problem: Problem, sets: FamilyScores, shares: Floats, graph: Positions) -> list[int]:
    """The variables for which sets larger than any that was drawn seem to matter.

    A random set of each size, among those that close no cycle in `graph`, stands for all of that
    size. Its probability follows from the share of the set that the graph has in its place.
    """
    score, rules, random = problem.score, problem.rules, problem.random()
    if isinstance(score, Linearisable) and score.linearised():  # A regression pays for each parent.
        return []
    is_open = rules.allowed & ~rules.is_required & (descendants(sets, graph[None]) == 0)
    largest = np.maximum.reduceat(set_sizes(sets.parents) * (shares > 0), sets.starts[:-1])
    families, n_alike = [], []
    for child, required in enumerate(rules.required):
        others = np.flatnonzero(is_open[child])
        for size in _SIZES:
            if size <= len(others) and largest[child] < size + len(required) <= rules.parent_limit:
                chosen = random.choice(others, size, replace=False).tolist()
                families.append((child, tuple(sorted([*required, *chosen]))))
                n_alike.append(math.comb(len(others), size))
    if not families:
        return []
    children, parents = as_batch(families)
    gains = (score.families(children, parents) - sets.scores[graph[children]]) / score.scale
    logs = gains + np.log(shares[graph[children]] * np.array(n_alike, dtype=np.float64))
    return list(np.unique(children[logs > math.log(_NOTICEABLE)]).tolist())
