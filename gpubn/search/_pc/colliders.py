"""PC's second stage: for each a − b − c with a and c apart, whether both edges point at b."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Integers
from gpubn._memory import require_memory
from gpubn.search._monitor import Monitor
from gpubn.search._pc.batches import batches
from gpubn.search._pc.skeleton import Skeleton


class Triples(NamedTuple):
    """Rows of (a, b, c). Any other triple is known not to be a collider."""

    colliders: Integers
    ambiguous: Integers


def by_majority(skeleton: Skeleton, max_depth: int, monitor: Monitor) -> Triples:
    """Every set of a's neighbours or of c's that separates the two has a vote.

    It is a collider if fewer than half of those sets hold b, and ambiguous if exactly half do, or
    if there is none.
    """
    adjacent, n, log_alpha = skeleton.adjacent, skeleton.rules.n, skeleton.log_alpha
    a, b, c = (triples := unshielded_triples(adjacent)).T
    is_open = np.zeros((n, n), dtype=np.bool_)
    is_open[a, c] = is_open[c, a] = True
    in_pool, pools = adjacent & skeleton.may_be_parent, skeleton.pools()
    keys = (a * n + c) * n + b
    votes, with_middle = np.zeros(n * n, dtype=np.int64), np.zeros(len(keys), dtype=np.int64)
    for size in range(min(max_depth, max(map(len, pools))) + 1):
        for questions in batches(pools, size, is_open, may_close=False):
            monitor.tick(f"testing colliders at depth {size}")
            separates = skeleton.tester.log_p_values(questions, log_alpha) > log_alpha
            x, y, given = questions.only(separates)
            pairs = np.minimum(x, y).astype(np.int64) * n + np.maximum(x, y)
            # A set in both pools comes up twice, and so has half a vote each time.
            weights = 2 - in_pool[y[:, None], given].all(axis=1)
            np.add.at(votes, pairs, weights)
            rows, columns = np.nonzero(adjacent[y[:, None], given])
            places = np.searchsorted(keys, pairs[rows] * n + given[rows, columns])
            np.add.at(with_middle, places, weights[rows])
    lead = votes[a * n + c] - 2 * with_middle
    return Triples(triples[lead > 0], triples[lead == 0])


def by_first_separator(skeleton: Skeleton, adjacent: Flags) -> Triples:
    """The original PC's rule, which needs no further test: b is not in the set that separated."""
    a, _, c = (triples := unshielded_triples(adjacent)).T
    was_separated = (skeleton.doubt[a, c] > skeleton.log_alpha) | skeleton.has_separator(a, c)
    lacks = [b not in skeleton.separators.get((a, c), ()) for a, b, c in triples.tolist()]
    return Triples(triples[was_separated & np.array(lacks, np.bool_)], triples[~was_separated])


def unshielded_triples(adjacent: Flags) -> Integers:
    """Each a − b − c in which a < c are not adjacent, sorted by a, then c, then b."""
    n_triples = float((adjacent.sum(axis=1) ** 2).sum()) / 2
    advice = "Raise max_depth or lower alpha, so that fewer edges are left."
    require_memory(400 * n_triples, f"Directing {adjacent.sum() // 2:,} edges", advice)
    found = [np.zeros((0, 3), dtype=np.int64)]
    for b, flags in enumerate(adjacent):
        ends = np.flatnonzero(flags)
        a, c = np.nonzero(~adjacent[ends[:, None], ends] & (ends[:, None] < ends))
        found.append(np.column_stack([ends[a], np.full(len(a), b), ends[c]]))
    triples = np.concatenate(found)
    return triples[np.lexsort(triples.T[[1, 2, 0]])]
