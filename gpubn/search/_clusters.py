"""Finding the inequalities that a fractional choice of parent sets breaks.

A cluster's: in any set of variables, one has no parent inside it (Jaakkola et al. 2010). A
packing's: at most one member of a set has all the others as parents (Bartlett and Cussens 2017).
"""

from collections import defaultdict
from itertools import combinations

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._jit import helper, kernel
from gpubn.search._pool import Pool

_LEAST_VIOLATION = 1e-3
_LARGEST_PACKING = 4


def broken_clusters(pool: Pool, values: Floats, random: np.random.Generator) -> list[Flags]:
    """Local search from each variable's ancestry, the most broken for their size first."""
    rows = np.flatnonzero(values > 1e-7)
    parents, children, n = pool.parents[rows], pool.children[rows], pool.n
    used, places = np.nonzero(parents >= 0)
    members = parents[used, places]
    order = np.argsort(members, kind="stable")
    own = np.searchsorted(children, np.arange(n + 1))
    spans = np.searchsorted(members[order], np.arange(n + 1))
    n_starts = min(6 * n, 400)
    clusters, weights = np.zeros((n_starts, n), dtype=np.bool_), np.full(n_starts, 2.0)
    noise = random.random((n_starts, 2 * n + 1))
    room = np.empty(len(rows), np.int64), np.empty(n, np.int64), np.empty(n, np.bool_)
    _search(children, values[rows], own, spans, used[order], noise, *room, clusters, weights)
    broken = np.flatnonzero(weights < 1 - _LEAST_VIOLATION)
    depth = (1 - weights[broken]) / np.sqrt(clusters[broken].sum(axis=1))
    ranked = clusters[broken[np.argsort(-depth, kind="stable")]]
    return list({cluster.tobytes(): cluster for cluster in ranked}.values())


def broken_packings(pool: Pool, values: Floats) -> list[tuple[int, ...]]:
    rows = np.flatnonzero(values > 1e-7)
    weights: dict[tuple[int, ...], float] = defaultdict(float)
    for row, parents in zip(rows.tolist(), pool.sets(rows), strict=True):
        for size in range(2, min(len(parents) + 1, _LARGEST_PACKING)):
            for others in combinations(parents, size):
                weights[tuple(sorted((int(pool.children[row]), *others)))] += values[row]
    return [members for members, weight in weights.items() if weight > 1 + _LEAST_VIOLATION]


@helper
def _flip(x: int, inside: Flags, hits: Integers, spans: Integers, uses: Integers) -> None:
    inside[x] = not inside[x]
    for place in range(spans[x], spans[x + 1]):
        hits[uses[place]] += 1 if inside[x] else -1


@kernel
def _search(
    children: Positions,
    values: Floats,
    own: Integers,
    spans: Integers,
    uses: Integers,
    noise: Floats,
    hits: Integers,
    frozen: Integers,
    inside: Flags,
    clusters: Flags,
    weights: Floats,
) -> None:
    """Tabu search for the least weight of members' sets that have no parent in the cluster.

    `hits` counts each set's parents in the cluster. Each search keeps one variable in it.
    """
    n = len(inside)
    for start in range(len(clusters)):
        for row in range(len(hits)):
            hits[row] = 0
        for x in range(n):
            inside[x], frozen[x] = False, -1
        root, weight, size, best = start % n, 1.0, 1, 2.0
        _flip(root, inside, hits, spans, uses)
        for step in range(min(2 * n, 80)):
            chosen, least, change = -1, 1e9, 0.0
            for x in range(n):
                if x == root or frozen[x] >= step:
                    continue
                delta, covered = 0.0, 0.0
                for row in range(own[x], own[x + 1]):
                    delta += values[row] if hits[row] == 0 else 0.0
                for place in range(spans[x], spans[x + 1]):
                    row = uses[place]
                    if inside[children[row]] and hits[row] == inside[x]:
                        covered += values[row]
                if not inside[x] and covered == 0:
                    continue
                delta = covered - delta if inside[x] else delta - covered
                judged = delta + 0.3 * (start // n) / 5 * noise[start, (x + 7 * step) % (2 * n)]
                if judged + (-1e-4 if inside[x] else 0) < least:
                    chosen, least, change = x, judged + (-1e-4 if inside[x] else 0), delta
            if chosen < 0:
                break
            _flip(chosen, inside, hits, spans, uses)
            frozen[chosen] = step + 1 + int(4 * noise[start, step])
            weight += change
            size += 1 if inside[chosen] else -1
            if weight + 1e-5 * size < best:
                best, weights[start] = weight + 1e-5 * size, weight
                for x in range(n):
                    clusters[start, x] = inside[x]
