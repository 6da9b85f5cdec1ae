"""A beam search for parents that pay only together.

Where three or four parents act on each other, each of their subsets may score below the empty set,
so no chain goes there and no growth starts from there. But those subsets still stand out among the
sets of their own size. So the best few of each size are extended, whether or not they gain.
"""

import math

import numpy as np

from gpubn._additions import Wanted
from gpubn._arrays import Flags
from gpubn._families import Families, ascending, places_among, set_sizes, stacked
from gpubn._local_score import LocalScore
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Problem

# A variable's beam ends after so many sizes without a gain. Sets within so many nats of the best
# one so far are given back.
_PATIENCE, _MARGIN = 4, 6.0


def beam_search(
    problem: Problem,
    cache: FamilyCache,
    beam: Families,
    allowed: Flags,
    width: int,
    max_loss: float = math.inf,
) -> Families:
    """Good supersets of the sets in `beam`, among the `allowed` [child, parent].

    A set that falls more than `max_loss` nats behind its child's best is given up.
    """
    score, n = problem.score, problem.n
    best, idle = np.full(n, score.floor), np.zeros(n, dtype=np.int64)
    np.maximum.at(best, beam.children, beam.scores)
    found = [beam]
    while width:
        goes_on = idle[beam.children] < _PATIENCE
        goes_on &= best[beam.children] - beam.scores <= max_loss * score.scale
        beam = beam.only(goes_on & (set_sizes(beam.parents) < problem.rules.parent_limit))
        if not len(beam.children):
            break
        # A member's entry is the family's own score, and so takes one of the places.
        n_best = width + int(set_sizes(beam.parents).max())
        wanted = Wanted(n_best, -int(min(max_loss * score.scale, -score.floor)), allowed)
        beam = _best(_successors(score, beam, wanted), cache, width)
        before = best.copy()
        np.maximum.at(best, beam.children, beam.scores)
        idle = np.where(best > before, 0, idle + 1)
        found.append(beam.only(beam.scores > best[beam.children] - _MARGIN * score.scale))
    return stacked(found)


def _successors(score: LocalScore, beam: Families, wanted: Wanted) -> Families:
    own, added, scores = score.best_additions(beam.children, beam.parents, wanted)
    is_member = (beam.parents[:, None] == added[:, :, None]).any(axis=2)
    # A parent that changes nothing would otherwise be kept for a gain that is rounding.
    matters = np.abs(scores - own[:, None]) > score.tolerance
    rows, ranks = np.nonzero((added >= 0) & ~is_member & matters)
    parents = ascending(np.column_stack([beam.parents[rows], added[rows, ranks]]))
    return Families(beam.children[rows], parents, scores[rows, ranks])


def _best(families: Families, cache: FamilyCache, width: int) -> Families:
    families = families.only(cache.distinct(families.children, families.parents))
    families = families.only(np.lexsort((-families.scores, families.children)))
    return families.only(places_among(families.children) < width)
