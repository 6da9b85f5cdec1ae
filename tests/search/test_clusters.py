"""The search for the inequalities that branch and cut adds, against brute force."""

from itertools import combinations

import numpy as np
import pytest

from gpubn.search._exact.clusters import broken_clusters, broken_packings
from tests.search.problems import random_sets, scored


def fractional_choice(seed, n):
    """A cache, a weight for each of its sets, and the same as (child, parents, weight)."""
    random = np.random.default_rng(seed)
    cache = scored(random_sets(random, n), n)
    values = np.zeros(len(cache.scores))
    for first, end in zip(cache.starts[:-1], cache.starts[1:], strict=True):
        np.add.at(values, random.integers(first, end, 2), random.dirichlet([1, 1]))
    sets = map(set, cache.parent_sets(np.arange(len(values))))
    return cache, values, list(zip(cache.children.tolist(), sets, values, strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_separation_finds_only_broken_clusters_and_the_most_broken_of_all(seed):
    cache, values, listed = fractional_choice(seed, n := 7)
    weights = {
        cluster: sum(w for child, own, w in listed if child in cluster and own.isdisjoint(cluster))
        for size in range(2, n + 1)
        for cluster in combinations(range(n), size)
    }
    found = broken_clusters(cache, values, np.random.default_rng(0))
    theirs = [weights[tuple(np.flatnonzero(members))] for members in found]
    assert max(theirs) < 1
    assert min(theirs) == pytest.approx(min(weights.values()), abs=1e-4)


def test_an_acyclic_choice_breaks_no_inequality():
    cache = scored(random_sets(np.random.default_rng(0), 7), 7)
    values = np.zeros(len(cache.scores))
    values[cache.rows_for_order(range(7))] = 1
    assert not broken_clusters(cache, values, np.random.default_rng(0))
    assert not broken_packings(cache, values)


@pytest.mark.parametrize("seed", range(10))
def test_separation_finds_every_broken_packing(seed):
    cache, values, listed = fractional_choice(seed, n := 4)
    expected = {
        members
        for size in (3, 4)
        for members in combinations(range(n), size)
        if sum(w for child, own, w in listed if set(members) - own == {child}) > 1.001
    }
    assert set(broken_packings(cache, values)) == expected
