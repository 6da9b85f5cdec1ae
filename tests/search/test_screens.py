"""The screen for interactions and the search for broken clusters, each against brute force."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from gpubn._scoring.interactions import interacting_triples
from gpubn._table import encode
from gpubn.search._exact.clusters import broken_clusters, broken_packings
from tests.search.test_annealer import cache_of, random_sets


def naive_strength(x, y, z):
    """The squared z-score of the third joint moment, allowing for the pairs."""
    standard = [(column - column.mean()) / column.std() for column in (x, y, z)]
    pairs = sorted(np.mean(a * b) ** 2 for a, b in combinations(standard, 2))
    z2 = len(x) * np.mean(np.prod(standard, axis=0)) ** 2
    return z2 / (1 + 4 * pairs[2]) - len(x) * (pairs[0] + pairs[1])


@pytest.mark.parametrize("seed", range(5))
def test_the_screen_keeps_exactly_the_triples_with_a_strong_third_moment(seed):
    random, n, n_rows = np.random.default_rng(seed), 12, 700
    bits = random.random((n, n_rows)) < random.uniform(0.3, 0.7, (n, 1))
    # From plain XOR to one so noisy that it lies near the threshold; and a plain copy.
    for child, noise in ((2, 0.0), (5, 0.3), (8, 0.42)):
        bits[child] = bits[child - 1] ^ bits[child - 2] ^ (random.random(n_rows) < noise)
    bits[10] = bits[9] ^ (random.random(n_rows) < 0.1)
    dataset = encode(pd.DataFrame({f"v{x:02}": bits[x] for x in range(n)}), {})
    threshold = 2 * math.log(n**3 / 6 + 2)
    expected = [
        list(triple)
        for triple in combinations(range(n), 3)
        if naive_strength(*dataset.codes[list(triple)].astype(float)) > threshold
    ]
    assert [0, 1, 2] in expected
    assert interacting_triples(dataset, 1.0, 1).tolist() == expected


def fractional_choice(seed, n):
    """A cache, a weight for each of its sets, and the same as (child, parents, weight)."""
    random = np.random.default_rng(seed)
    cache = cache_of(random_sets(random, n), n)
    values = np.zeros(len(cache.scores))
    for first, end in zip(cache.starts[:-1], cache.starts[1:], strict=True):
        np.add.at(values, random.integers(first, end, 2), random.dirichlet([1, 1]))
    sets = map(set, cache.sets(np.arange(len(values))))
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
    cache = cache_of(random_sets(np.random.default_rng(0), 7), 7)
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
