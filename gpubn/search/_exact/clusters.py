"""Finding the inequalities that a fractional choice of parent sets breaks.

A cluster's: in any set of variables, one has no parent inside it (Jaakkola et al. 2010). A
packing's: at most one member of a set has all the others as parents (Bartlett and Cussens 2017).
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._family_scores import FamilyScores
from gpubn._jit import kernel

_LEAST_VIOLATION = 1e-3
_LARGEST_PACKING = 4
_STARTS_A_VARIABLE, _MAX_STARTS, _MAX_STEPS = 6, 400, 80
# Each later start from the same variable judges its moves with this much more noise.
_NOISE = 0.06
# A variable that joined or left stays so for up to this many steps.
_MAX_TABU = 4


class _Support(NamedTuple):
    """The parent sets that have some weight in a fractional choice."""

    # [set].
    children: Positions
    weights: Floats
    # Variable x is the child of the sets `first_own[x]` to `first_own[x + 1]`.
    first_own: Integers
    # It is a parent in the sets `uses[first_use[x]]` to `uses[first_use[x + 1]]`.
    first_use: Integers
    uses: Integers


class _Cluster(NamedTuple):
    """A set of variables under tabu search."""

    # [variable].
    inside: Flags
    tabu_until: Integers
    # [set].
    n_parents_inside: Integers


def broken_clusters(
    scored: FamilyScores, values: Floats, random: np.random.Generator
) -> list[Flags]:
    """Clusters whose sets without a parent inside weigh under 1, the most broken first."""
    support, n = _support(scored, values), scored.n
    n_starts = min(_STARTS_A_VARIABLE * n, _MAX_STARTS)
    found, weights = np.zeros((n_starts, n), dtype=np.bool_), np.full(n_starts, 2.0)
    noise = random.random((n_starts, 2 * n + 1))
    cluster = _Cluster(
        np.empty(n, np.bool_), np.empty(n, np.int64), np.empty(len(support.weights), np.int64)
    )
    _search.for_steps(n_starts * _MAX_STEPS * len(support.uses))(
        support, cluster, noise, found, weights
    )
    broken = np.flatnonzero(weights < 1 - _LEAST_VIOLATION)
    depth = (1 - weights[broken]) / np.sqrt(found[broken].sum(axis=1))
    ranked = found[broken[np.argsort(-depth, kind="stable")]]
    return list({members.tobytes(): members for members in ranked}.values())


def broken_packings(scored: FamilyScores, values: Floats) -> list[tuple[int, ...]]:
    rows = np.flatnonzero(values > 1e-7)
    weights: dict[tuple[int, ...], float] = defaultdict(float)
    for row, parents in zip(rows.tolist(), scored.parent_sets(rows), strict=True):
        for size in range(2, min(len(parents) + 1, _LARGEST_PACKING)):
            for others in combinations(parents, size):
                weights[tuple(sorted((int(scored.children[row]), *others)))] += values[row]
    return [members for members, weight in weights.items() if weight > 1 + _LEAST_VIOLATION]


def _support(scored: FamilyScores, values: Floats) -> _Support:
    rows, variables = np.flatnonzero(values > 1e-7), np.arange(scored.n + 1)
    parents, children = scored.parents[rows], scored.children[rows]
    sets, places = np.nonzero(parents >= 0)
    members = parents[sets, places]
    by_member = np.argsort(members, kind="stable")
    first_own = np.searchsorted(children, variables)
    first_use = np.searchsorted(members[by_member], variables)
    return _Support(children, values[rows], first_own, first_use, sets[by_member])


@kernel
def _search(
    support: _Support, cluster: _Cluster, noise: Floats, found: Flags, weights: Floats
) -> None:
    """Tabu searches for the cluster of least weight. Each keeps one variable, its root, inside.

    A cluster's weight is that of its members' sets that have no parent in it. For each search,
    `found` and `weights` get the lightest cluster, and the smallest of those that tie.
    """
    n = len(cluster.inside)
    for start in range(len(found)):
        root, weight, size, best = start % n, 1.0, 1, 2.0
        _reset(support, cluster, root)
        for step in range(min(2 * n, _MAX_STEPS)):
            x, change = _best_flip(
                support, cluster, root, step, _NOISE * (start // n), noise[start]
            )
            if x < 0:
                break
            _flip(support, cluster, x)
            cluster.tabu_until[x] = step + 1 + int(_MAX_TABU * noise[start, step])
            weight += change
            size += 1 if cluster.inside[x] else -1
            if weight + 1e-5 * size < best:
                best, weights[start] = weight + 1e-5 * size, weight
                for member in range(n):
                    found[start, member] = cluster.inside[member]


def _reset(support: _Support, cluster: _Cluster, root: int) -> None:
    for row in range(len(cluster.n_parents_inside)):
        cluster.n_parents_inside[row] = 0
    for x in range(len(cluster.inside)):
        cluster.inside[x], cluster.tabu_until[x] = False, -1
    _flip(support, cluster, root)


def _flip(support: _Support, cluster: _Cluster, x: int) -> None:
    cluster.inside[x] = not cluster.inside[x]
    for place in range(support.first_use[x], support.first_use[x + 1]):
        cluster.n_parents_inside[support.uses[place]] += 1 if cluster.inside[x] else -1


def _best_flip(
    support: _Support, cluster: _Cluster, root: int, step: int, loudness: float, noise: Floats
) -> tuple[int, float]:
    """The variable to let in or out, or -1, and how that changes the cluster's weight."""
    n = len(cluster.inside)
    chosen, least, chosen_change = -1, 1e9, 0.0
    for x in range(n):
        if x == root or cluster.tabu_until[x] >= step:
            continue
        own, covered = _own_weight(support, cluster, x), _covered_weight(support, cluster, x)
        if not cluster.inside[x] and covered == 0:
            continue
        change = covered - own if cluster.inside[x] else own - covered
        judged = change + loudness * noise[(x + 7 * step) % (2 * n)]
        if cluster.inside[x]:
            judged -= 1e-4  # A smaller cluster makes a stronger cut.
        if judged < least:
            chosen, least, chosen_change = x, judged, change
    return chosen, chosen_change


def _own_weight(support: _Support, cluster: _Cluster, x: int) -> float:
    """The weight of x's sets that have no parent in the cluster."""
    weight = 0.0
    for row in range(support.first_own[x], support.first_own[x + 1]):
        if cluster.n_parents_inside[row] == 0:
            weight += support.weights[row]
    return weight


def _covered_weight(support: _Support, cluster: _Cluster, x: int) -> float:
    """The weight of the members' sets whose only parent in the cluster is, or would be, x."""
    weight = 0.0
    for place in range(support.first_use[x], support.first_use[x + 1]):
        row = support.uses[place]
        if (
            cluster.inside[support.children[row]]
            and cluster.n_parents_inside[row] == cluster.inside[x]
        ):
            weight += support.weights[row]
    return weight
