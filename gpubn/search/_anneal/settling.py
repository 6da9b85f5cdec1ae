"""Which variables of a wide table still need work.

Most regions of a large graph find their best families in a few rounds, and a few go on changing
for many. So the search ends region by region: a settled variable keeps its place in the order, and
only the sets that it uses are extended, until something changes next to it.
"""

from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Flags, Integers
from gpubn._families import fit_order
from gpubn._family_scores import FamilyScores
from gpubn.search._anneal.blocks import CHANCE, triangle_corners
from gpubn.search._anneal.splice import Solution

# A rival lacks at most this share of what the set in use gains.
RIVALS_LAG = 0.1


def unsettled(best: Solution, earlier: Sequence[Integers]) -> Flags:
    """The variables at or next to a change or a triangle.

    `earlier` holds each variable's score in the last few rounds.
    """
    flags = (best.scores != earlier).any(axis=0)
    flags[triangle_corners(best.parents)] = True
    children, places = np.nonzero(best.parents >= 0)
    edges = np.array([children, best.parents[children, places]])
    flags[edges[:, flags[edges].any(axis=0)]] = True
    return np.asarray(flags)


def has_rival(sets: FamilyScores, best: Solution) -> Flags:
    """Whether another parent would do nearly as well under the same order, as a near copy does."""
    lead = best.scores - sets.scores[sets.starts[1:] - 1]
    bar = np.where(lead > CHANCE * sets.scale, best.scores - RIVALS_LAG * lead, np.inf)
    children, parents, _ = sets.families.only(sets.scores > bar[sets.children])
    is_other = (parents >= 0) & (parents[:, :, None] != best.parents[children, None]).all(axis=2)
    is_rival = is_other.any(axis=1) & fit_order(children, parents, best.keys)
    return np.bincount(children[is_rival], minlength=sets.n) > 0
