"""The screen for parents that help only in pairs, against brute force."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from gpubn._scoring.interactions import interacting_triples
from gpubn._scoring.packed import PackedTable
from gpubn._table import load


def naive_strength(x, y, z):
    """The squared z-score of the third joint moment, allowing for the pairs."""
    standard = [(column - column.mean()) / column.std() for column in (x, y, z)]
    pairs = sorted(np.mean(a * b) ** 2 for a, b in combinations(standard, 2))
    z2 = len(x) * np.mean(np.prod(standard, axis=0)) ** 2
    return z2 / (1 + 4 * pairs[2]) - len(x) * (pairs[0] + pairs[1])


@pytest.mark.parametrize("seed", range(5))
def test_the_screen_keeps_exactly_the_triples_with_a_strong_third_moment(seed, backend):
    random, n, n_rows = np.random.default_rng(seed), 12, 700
    bits = random.random((n, n_rows)) < random.uniform(0.3, 0.7, (n, 1))
    # From plain XOR to one so noisy that it lies near the threshold; and a plain copy.
    for child, noise in ((2, 0.0), (5, 0.3), (8, 0.42)):
        bits[child] = bits[child - 1] ^ bits[child - 2] ^ (random.random(n_rows) < noise)
    bits[10] = bits[9] ^ (random.random(n_rows) < 0.1)
    dataset = load(pd.DataFrame({f"v{x:02}": bits[x] for x in range(n)}), {})
    threshold = 2 * math.log(n**3 / 6 + 2)
    expected = [
        list(triple)
        for triple in combinations(range(n), 3)
        if naive_strength(*dataset.codes[list(triple)].astype(float)) > threshold
    ]
    assert [0, 1, 2] in expected
    assert interacting_triples(PackedTable(dataset, backend), 1.0).tolist() == expected
