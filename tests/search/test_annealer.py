"""The parts of the annealer, each against a naive twin. The final climb would hide their faults."""

import math
from itertools import pairwise, product

import networkx as nx
import numpy as np
import pytest

from gpubn._families import padded
from gpubn.search._anneal.chains import draw_patches
from gpubn.search._anneal.loop import RoundSize, Schedule, anneal
from gpubn.search._anneal.move import (
    Patches,
    anneal_patches,
    move,
    new_chain,
    new_scratch,
    sets_of,
    uses_of,
)
from gpubn.search._anneal.splice import Solution, even_keys, splice
from gpubn.search._monitor import Monitor
from tests.search.problems import SCALE, random_sets, scored


def best_under(sets, keys):
    """Each child's best score among the sets with lower keys."""
    best = [-math.inf] * len(keys)
    for (child, parents), nats in sets.items():
        if all(keys[x] < keys[child] for x in parents):
            best[child] = max(best[child], nats)
    return best


def chain_at(cache, keys):
    return new_chain(keys, cache.rows_for_order(np.argsort(keys).tolist()), len(cache.scores))


def graph_of(dag):
    return nx.DiGraph(dict(enumerate(dag))).reverse()


def solution_of(cache, order):
    rows = cache.rows_for_order(order)
    return Solution(cache.parents[rows], cache.scores[rows], even_keys(order))


@pytest.mark.parametrize("temperature", [0.3, 3.0])
@pytest.mark.parametrize("seed", range(6))
def test_a_move_draws_each_place_by_its_length_and_its_score(seed, temperature):
    random, n, n_draws = np.random.default_rng(seed), 6, 500
    keys, x = random.random(n), seed % n
    # A child that needs a parent bars some places altogether.
    sets = random_sets(random, n, lacking=int(np.argsort(keys)[1]) if seed % 2 else None)
    ends = [0, *sorted(np.delete(keys, x)), 1]
    weights = []
    for left, right in pairwise(ends):
        moved = np.where(np.arange(n) == x, (left + right) / 2, keys)
        weights.append((right - left) * math.exp(sum(best_under(sets, moved)) / temperature))
    expected = np.array(weights) / sum(weights)

    cache, drawn = scored(sets, n), []
    arrays, scratch = (sets_of(cache), uses_of(cache)), new_scratch(n)
    # Evenly spread numbers in place of random ones leave next to no noise.
    for step in range(n_draws):
        chain, for_key = chain_at(cache, keys), (step + 1) * 0.618034 % 1
        move(*arrays, chain, scratch, x, temperature, (step + 0.5) / n_draws, for_key)
        drawn.append(chain.keys[x])
        if step % 25 == 0:
            assert list(cache.scores[chain.rows] / SCALE) == best_under(sets, chain.keys)
    assert np.histogram(drawn, ends)[0] / n_draws == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("max_loss", [0.0, math.inf])
def test_a_patch_moves_only_its_members_and_is_undone_if_it_loses(max_loss):
    random, n = np.random.default_rng(0), 7
    sets = random_sets(random, n)
    cache = scored(sets, n)
    chain, changes = chain_at(cache, random.random(n)), []
    for _ in range(30):
        keys, members = chain.keys.copy(), random.permutation(n)[:3].astype(np.int32)
        patches = Patches(members[None], np.full((1, 2), 5.0), max_loss)
        arrays = sets_of(cache), uses_of(cache), chain, new_scratch(n)
        anneal_patches.plain(*arrays, patches, random.random((1, 2, 3, 2)))
        assert set(np.flatnonzero(chain.keys != keys)) <= set(members)
        assert list(cache.scores[chain.rows] / SCALE) == best_under(sets, chain.keys)
        changes.append(sum(best_under(sets, chain.keys)) - sum(best_under(sets, keys)))
    assert max(changes) > 0
    assert (min(changes) < 0) == (max_loss > 0)


def test_a_patch_is_a_variable_with_those_nearest_to_it():
    dag = [(x - 1,) if 0 < x < 30 else () for x in range(34)]
    everything = np.arange(len(dag), dtype=np.int32)
    for patch in draw_patches(padded(dag), everything, 40, 7, np.random.default_rng(0)).tolist():
        distances = nx.shortest_path_length(graph_of(dag).to_undirected(), patch[0])
        nearest = sorted(distances.values())[:7]
        assert len(set(patch)) == 7
        assert [distances[x] for x in patch[: len(nearest)]] == nearest


def test_a_patch_is_filled_though_its_one_mover_has_no_neighbour():
    mover = np.array([5], dtype=np.int32)
    (patch,) = draw_patches(padded([()] * 9), mover, 1, 7, np.random.default_rng(0)).tolist()
    assert patch[0] == 5
    assert len(set(patch)) == 7


@pytest.mark.parametrize("seed", range(20))
def test_a_splice_is_the_best_mixture_of_whole_components(seed):
    random, n = np.random.default_rng(seed), 9
    near = {f: x for f, x in random_sets(random, n).items() if all(abs(f[0] - p) < 3 for p in f[1])}
    cache = scored(near, n)
    orders = (np.argsort(np.arange(n) + 4 * random.random(n)).tolist() for _ in range(2))
    both = [solution_of(cache, order) for order in orders]
    union = nx.compose(*(graph_of(each.dag) for each in both))
    components = [sorted(members) for members in nx.strongly_connected_components(union)]
    totals = [
        sum(each.scores[members].sum() for each, members in zip(picks, components, strict=True))
        for picks in product(both, repeat=len(components))
    ]
    spliced = splice(*both)
    assert spliced.total == max(totals)
    for child, parents in enumerate(spliced.dag):
        assert near[child, parents] * SCALE == spliced.scores[child]
        assert all(spliced.keys[x] < spliced.keys[child] for x in parents)


class Scripted:
    """Moves on one variable, whose rounds end on these scores."""

    scale, offset, slack = 1.0, 0.0, 0

    def __init__(self, scores):
        self._scores = iter(scores)

    def solution(self):
        return Solution(padded([()]), np.array([next(self._scores)]), even_keys([0]))

    def anneal(self, best, size):
        yield [self.solution()]


class Patient(Schedule):
    def slight_gain(self, best):
        return 2

    def patience(self, best):
        return 3


@pytest.mark.parametrize(
    ("settings", "n_rounds", "best"),
    [
        ({}, 4, 14),
        ({"sums_gains": True}, 7, 14),
        ({"max_rounds": 2}, 2, 10),
        ({"min_rounds": 8}, 11, 99),
    ],
)
def test_the_loop_keeps_the_best_and_ends_after_so_many_idle_rounds(settings, n_rounds, best):
    moves, monitor = Scripted([0, 10, 5, 12, 14, 0, 0, 0, 99, 0, 0, 0]), Monitor()
    schedule = Patient(RoundSize(1, 1))
    vars(schedule).update(settings)
    assert anneal(moves, schedule, moves.solution(), monitor).total == best
    assert (monitor.iterations, monitor.best_score) == (n_rounds, best)
