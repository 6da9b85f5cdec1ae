"""On a wide table the search spares the regions that have settled, and loses nothing by it."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn.search._anneal import chains
from gpubn.search._anneal.blocks import CHANCE
from gpubn.search._anneal.settling import RIVALS_LAG, has_rival, unsettled
from tests.search.problems import random_sets, scored
from tests.search.test_annealer import graph_of, solution_of


@pytest.mark.parametrize("seed", range(10))
def test_the_unsettled_are_at_or_next_to_a_change_or_a_triangle(seed):
    random, n = np.random.default_rng(seed), 40
    sets = {(x, ()): 0.0 for x in range(n)}
    sets |= {(x, tuple(sorted({*random.integers(x, size=2).tolist()}))): 1.0 for x in range(1, n)}
    best = solution_of(scored(sets, n), list(range(n)))
    changed, earlier = random.choice(n, 2), [best.scores.copy(), best.scores.copy()]
    for scores, variable in zip(earlier, changed, strict=True):
        scores[variable] -= 1
    graph = graph_of(best.dag).to_undirected()
    sources = {*changed.tolist(), *(x for x, count in nx.triangles(graph).items() if count)}
    assert set(np.flatnonzero(unsettled(best, earlier))) == sources.union(
        *map(graph.adj.get, sources)
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_rival_is_nearly_as_good_fits_the_order_and_has_another_parent(seed):
    random, n = np.random.default_rng(seed), 8
    sets = {x: 100 + nats if x[1] else 0.0 for x, nats in random_sets(random, n).items()}
    best = solution_of(cache := scored(sets, n), random.permutation(n).tolist())
    expected = {
        child
        for (child, parents), nats in sets.items()
        if (used := sets[child, best.dag[child]]) > CHANCE
        and nats > used - RIVALS_LAG * used
        and all(best.keys[x] < best.keys[child] for x in parents)
        and not set(parents) <= set(best.dag[child])
    }
    assert expected
    assert set(np.flatnonzero(has_rival(cache, best))) == expected


@pytest.fixture(scope="module")
def colliders():
    """400 columns: each child is the noisy sum of two coins, and has a noisy child of its own."""
    random = np.random.default_rng(0)
    first, second = random.integers(2, size=(2, 100, 1000))
    child = (first + second + (random.random(first.shape) < 0.1)) % 3
    grandchild = (child + (random.random(first.shape) < 0.2)) % 3
    edges = [(x + a, x + b) for x in range(100) for a, b in [(0, 200), (100, 200), (200, 300)]]
    return pd.DataFrame(np.vstack([first, second, child, grandchild]).T), edges


def learned_with_moves(frame, monkeypatch, **options):
    counts, advance = [], chains.CachedMoves._advance

    def counted(moves, running, pieces):
        counts.extend(x.temperatures.size * x.members.shape[1] for x in pieces)
        advance(moves, running, pieces)

    with monkeypatch.context() as patch:
        patch.setattr(chains.CachedMoves, "_advance", counted)
        return gpubn.learn(frame, score="bic", **options), sum(counts)


def test_sparing_the_settled_saves_moves_and_loses_no_more_than_chance(colliders, monkeypatch):
    frame, edges = colliders
    spared, few = learned_with_moves(frame, monkeypatch)
    monkeypatch.setattr(chains, "_RUGGED", -1)
    thorough, many = learned_with_moves(frame, monkeypatch)
    assert few < 0.6 * many
    assert spared.score >= gpubn.score(edges, frame, "bic")
    assert spared.score > thorough.score - CHANCE


def test_a_wide_graph_does_not_depend_on_threads_or_the_order_of_columns(colliders):
    frame, _ = colliders
    one = gpubn.learn(frame, score="bic", threads=1)
    other = gpubn.learn(frame.iloc[::-1, ::-1], score="bic", threads=2)
    assert set(one.graph.edges) == set(other.graph.edges)


def test_a_wide_table_in_which_everything_settles_has_no_edge():
    frame = pd.DataFrame(np.random.default_rng(0).integers(4, size=(500, 400)))
    assert not gpubn.learn(frame, score="bic").graph.edges


@pytest.mark.slow
def test_nothing_is_spared_where_rows_are_too_few_for_any_family_to_stand_out(monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(100, 400)))
    found = gpubn.learn(frame, score="bic")
    monkeypatch.setattr(chains, "_RUGGED", -1)
    assert found.score == gpubn.learn(frame, score="bic").score
