"""A beam search for parents that pay only together.

Where three or four parents act on each other, each of their subsets may score below the empty set,
so no chain goes there and no growth starts from there. But those subsets still stand out among the
sets of their own size. So the best few of each size are extended, whether or not they gain.
"""

import numpy as np

from gpubn._additions import Wanted
from gpubn._arrays import Flags, Positions
from gpubn._families import Families, ascending, places_among, set_sizes, stacked
from gpubn._local_score import LocalScore
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Problem

# A variable's beam ends after so many sizes without a gain. Sets within so many nats of the best
# one so far are listed.
_PATIENCE, _MARGIN = 4, 6.0
# It is as wide as so many seconds for each variable allow, and has about so many sizes.
_MAX_WIDTH, _SECONDS, _USUAL_SIZES = 16, 0.004, 5


def beam_search(
    problem: Problem, cache: FamilyCache, allowed: Flags, effort: float
) -> tuple[Positions, Positions]:
    """Good families among the `allowed` [child, parent]."""
    score, n = problem.score, problem.n
    seconds = _USUAL_SIZES * n * score.additions_seconds(_USUAL_SIZES)
    width = int(effort * min(_MAX_WIDTH, n // 3 + 1, _SECONDS * max(n, 25) / max(seconds, 1e-9)))
    beam, best = cache.smallest, cache.smallest.scores.copy()
    found, idle = [beam], np.zeros(n, dtype=np.int64)
    while width:
        goes_on = idle[beam.children] < _PATIENCE
        beam = beam.only(goes_on & (set_sizes(beam.parents) < problem.rules.parent_limit))
        if not len(beam.children):
            break
        beam = _best(_successors(score, beam, Wanted(width, score.floor, allowed)), cache, width)
        before = best.copy()
        np.maximum.at(best, beam.children, beam.scores)
        idle = np.where(best > before, 0, idle + 1)
        found.append(beam.only(beam.scores > best[beam.children] - _MARGIN * score.scale))
    return stacked(found)[:2]


def _successors(score: LocalScore, beam: Families, wanted: Wanted) -> Families:
    _, added, scores = score.best_additions(beam.children, beam.parents, wanted)
    is_member = (beam.parents[:, None] == added[:, :, None]).any(axis=2)
    rows, ranks = np.nonzero((added >= 0) & ~is_member)
    parents = ascending(np.column_stack([beam.parents[rows], added[rows, ranks]]))
    return Families(beam.children[rows], parents, scores[rows, ranks])


def _best(families: Families, cache: FamilyCache, width: int) -> Families:
    families = families.only(cache.distinct(families.children, families.parents))
    families = families.only(np.lexsort((-families.scores, families.children)))
    return families.only(places_among(families.children) < width)
