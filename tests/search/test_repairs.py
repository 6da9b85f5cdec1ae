"""The moves that repair what chains and single additions cannot: exact blocks, and the beam."""

from dataclasses import replace
from functools import partial
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._families import Families, as_batch, padded
from gpubn.search._anneal import chains
from gpubn.search._anneal.blocks import draw_blocks, solve_blocks, without_chance_edges
from gpubn.search._anneal.growth import Growth
from gpubn.search._anneal.table import anneal_table
from gpubn.search._method import Outcome
from gpubn.search._monitor import Monitor
from tests.search.problems import SCALE, problem_of, random_sets, scored
from tests.search.test_annealer import graph_of, solution_of


def assert_is_sound(solution, sets):
    for child, parents in enumerate(solution.dag):
        assert sets[child, parents] * SCALE == solution.scores[child]
        assert all(solution.keys[x] < solution.keys[child] for x in parents)


def best_with_the_rest_fixed(sets, dag, block):
    choices = product(*([family for family in sets if family[0] == x] for x in block))
    for choice in sorted(choices, key=lambda choice: -sum(map(sets.get, choice))):
        whole = dict(enumerate(dag)) | dict(choice)
        if nx.is_directed_acyclic_graph(graph_of(list(whole.values()))):
            return sum(map(sets.get, whole.items()))
    raise AssertionError("The graph itself is one of the choices.")


@pytest.mark.parametrize("seed", range(12))
def test_a_block_takes_its_best_sets_that_close_no_cycle(seed):
    random, n = np.random.default_rng(seed), 9
    sets = {f: x for f, x in random_sets(random, n).items() if not f[1] or random.random() < 0.1}
    graph = solution_of(cache := scored(sets, n), random.permutation(n).tolist())
    blocks = np.array([random.permutation(n)[:4] for _ in range(3)], dtype=np.int32)
    totals = [best_with_the_rest_fixed(sets, graph.dag, x.tolist()) * SCALE for x in blocks]
    for block, total in zip(blocks, totals, strict=True):
        found = list(solve_blocks(cache, graph, block[None], graph.scores))
        assert [x.total for x in found] == [total] * (total > graph.total)
        for solution in found:
            assert_is_sound(solution, sets)
    # More blocks than are solved at once, with the best last.
    many = np.repeat(blocks[np.argsort(totals)], [70, 1, 1], axis=0)
    assert next(solve_blocks(cache, graph, many, graph.scores), graph).total == max(totals)


@pytest.mark.parametrize("seed", range(10))
def test_dropping_chance_edges_leaves_a_graph_where_a_variable_has_no_empty_set(seed):
    random, n = np.random.default_rng(seed), 6
    cache = scored(sets := random_sets(random, n, lacking=0), n)
    firm = without_chance_edges(cache, solution_of(cache, [3, 4, 0, 1, 2, 5]))
    assert_is_sound(firm, sets)


def test_blocks_are_drawn_only_at_triangles_and_take_their_closest_variables():
    path, random = [(), *((x,) for x in range(19))], np.random.default_rng(0)
    assert not len(draw_blocks(padded(path), random, 10))
    path[10] = (8, 9)
    blocks = np.sort(draw_blocks(padded(path), random, 10))
    assert len(blocks) == 3
    assert (np.diff(blocks) == 1).all()
    assert all({8, 9, 10} <= set(block) for block in blocks.tolist())


def trap(size=7):
    """A clique that scores only in one order or its reverse, and starts in the worse of the two.

    The better order also needs a path from an outsider, to which the start has a chance edge.
    """
    outsider, bridge = size, size + 1
    start = [*(tuple(range(x)) for x in range(size)), (0,), (outsider,)]
    best = [*(tuple(range(x + 1, size)) for x in range(size - 1)), (bridge,), (), (outsider,)]
    sets = {
        (x, own): 1000.0 * bool(own) for x in range(size + 2) for own in ((), start[x], best[x])
    }
    return sets | {(outsider, (0,)): 2.0, (size - 1, (bridge,)): 30.0}, start, best


def test_a_clique_the_wrong_way_round_is_turned_only_by_the_exact_move(monkeypatch):
    sets, start, best = trap()
    frame = pd.DataFrame(np.eye(len(start), dtype=int))
    score = gpubn.scores.Custom(lambda x, parents: sets.get((x, parents), -1e4))
    visited = Families(*as_batch(list(sets)), np.zeros(len(sets), dtype=np.int64))
    problem = replace(problem_of(frame, score=score), start=Outcome(start, visited=visited))
    assert list(anneal_table(problem, Monitor(), effort=0.01).dag) == best
    monkeypatch.setattr(chains, "solve_blocks", lambda *_: ())
    assert list(anneal_table(problem, Monitor(), effort=0.01).dag) == start


@pytest.fixture(scope="module")
def four_together():
    """Each of four parents alone is a little better than chance, but no three are worth it."""
    random = np.random.default_rng(2)
    signs = random.choice([-1, 1], (1000, 80))
    chances = 0.5 + 0.045 * signs[:, 1:5].sum(axis=1) + 0.1 * signs[:, 1:5].prod(axis=1)
    signs[:, 0] = np.where(random.random(1000) < chances, 1, -1)
    return pd.DataFrame(signs)


def test_parents_of_which_no_three_pay_are_found(four_together):
    truth = gpubn.score([(x, 0) for x in range(1, 5)], four_together)
    assert gpubn.learn(four_together, "hc").score < truth - 10
    assert gpubn.learn(four_together).score >= truth - 1e-6


def test_the_beam_obeys_the_rules(four_together):
    limited = gpubn.learn(four_together, max_parents=3).graph
    assert max(degree for _, degree in limited.in_degree) <= 3
    known = gpubn.Constraints(required=[(1, 0)], forbidden=[(2, 0)])
    graph = gpubn.learn(four_together, constraints=known).graph
    assert graph.has_edge(1, 0)
    assert not graph.has_edge(2, 0)


def grown_for_variable_0(sets, dag, step):
    """Its best cached set, after one `step` of growth from the single parents and `dag`."""
    score = gpubn.scores.Custom(lambda x, parents: sets.get((x, parents), -100.0 * len(parents)))
    growth = Growth(problem := problem_of(pd.DataFrame(np.eye(len(dag), dtype=int)), score=score))
    growth.extend_smallest()
    growth.cache.add(problem.score.variables, padded(dag))
    order = list(nx.topological_sort(graph_of(dag)))
    step(growth, solution_of(growth.cache.sets, order))
    return growth.cache.sets.parent_sets([0])[0]


def test_a_close_rival_of_the_set_in_use_is_extended():
    sets = {(0, (1,)): 1000.0, (0, (2,)): 950.0, (0, (2, 3)): 1100.0}
    look_past = partial(Growth.look_past, movers=np.ones(4, dtype=np.bool_))
    assert grown_for_variable_0(sets, [(1,), (), (), ()], look_past) == (2, 3)


def test_a_child_tries_the_parents_of_its_parent():
    sets = {(0, (1,)): 1000.0, (1, (2, 3)): 500.0, (0, (2, 3)): 1100.0}
    dag = [(1,), (2, 3), (), ()]
    assert grown_for_variable_0(sets, dag, lambda x, best: x.swap_children([best])) == (2, 3)
