"""The papers' searches and estimators, against plain versions of their definitions."""

from functools import cache
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

import gpubn
from gpubn._scoring.counted import CountedScore
from gpubn.search import K2, ChowLiu, HillClimb, Levelwise, OrderSearch, Tabu
from gpubn.search._climb import climb
from gpubn.search._monitor import Monitor
from tests import naive
from tests.search.problems import problem_of

seeds = pytest.mark.parametrize("seed", range(5))


def information_graph(frame):
    graph = nx.Graph()
    for x, y in combinations(frame, 2):
        graph.add_edge(x, y, weight=mutual_info_score(frame[x], frame[y]))
    return graph


def greedy_path(frame, child, choices, score):
    """The sets that adding the best parent each time passes through, with their scores."""
    path = [(naive.family_score(frame, child, [], score), [])]
    while rest := [x for x in choices if x not in path[-1][1]]:
        larger = ([*path[-1][1], x] for x in rest)
        path.append(max((naive.family_score(frame, child, own, score), own) for own in larger))
    return path


@seeds
def test_the_estimators_follow_their_definitions(seed):
    frame = naive.random_frame(seed, 7, 400)
    shared = information_graph(frame)

    def gain(parent, child):
        with_it, alone = (naive.family_score(frame, child, own, "k2") for own in ([parent], []))
        return with_it - alone

    weights = {
        "oe1": {x: sum(np.sign(gain(x, y)) for y in frame if y != x) for x in frame},
        "oe2": dict(shared.degree(weight="weight")),
    }
    for method, expected in weights.items():
        ordering = gpubn.estimate_order(frame, method)
        assert ordering.weights.to_dict() == pytest.approx(expected)
        assert ordering.order == sorted(sorted(frame), key=expected.get)
    order = gpubn.estimate_order(frame, "oe3").order
    assert order[0] == max(frame, key=weights["oe2"].get)
    depths = nx.shortest_path_length(nx.maximum_spanning_tree(shared), order[0])
    assert [depths[x] for x in order] == sorted(depths.values())
    for method in ("oe1", "oe2", "oe3"):
        forward, back = (gpubn.estimate_order(frame, method + end).order for end in ("", "r"))
        assert back == forward[::-1]


@seeds
def test_the_auto_estimator_is_no_worse_than_oe1_and_oe3(seed):
    frame = naive.random_frame(seed, 25, 3000, most_parents=3)
    scores = {x: gpubn.learn(frame, K2(x), score="k2").score for x in ("auto", "oe1", "oe3")}
    assert scores["auto"] == max(scores.values())


@seeds
@pytest.mark.parametrize("most", [1, 2, 5])
def test_k2(seed, most):
    frame = naive.random_frame(seed, 6, 300, most_parents=3)
    order, expected = list(frame)[::-1], 0
    for at, child in enumerate(order):
        scores = [score for score, _ in greedy_path(frame, child, order[:at], "k2")][: most + 1]
        expected += next(a for a, b in zip(scores, [*scores[1:], -np.inf], strict=True) if b <= a)
    assert gpubn.learn(frame, K2(order), score="k2", max_parents=most).score == pytest.approx(
        expected
    )


@seeds
def test_ordering_search_takes_the_best_swap_until_none_helps(seed):
    frame = naive.random_frame(seed, 6, 300)
    best, order = naive.best_parents(frame, "k2", max_parents=2), list(frame)[::-1]
    result = gpubn.learn(frame, OrderSearch(order), score="k2", max_parents=2)
    while True:
        swaps = [[*order[:i], order[i + 1], order[i], *order[i + 2 :]] for i in range(5)]
        swapped = max(swaps, key=lambda other: round(naive.order_score(best, other), 7))
        if naive.order_score(best, swapped) <= naive.order_score(best, order) + 1e-7:
            break
        order = swapped
    assert result.score == pytest.approx(naive.order_score(best, order))


@seeds
@pytest.mark.parametrize("method", ["hc", "tabu", HillClimb("tree"), "anneal"], ids=str)
def test_climbing_ends_where_no_move_helps(seed, method):
    frame = naive.random_frame(seed, 6, 300, most_parents=3)
    result = gpubn.learn(frame, method)
    for x, y in permutations(frame, 2):
        moved = result.graph.copy()
        moved.remove_edges_from([(x, y), (y, x)])
        if not result.graph.has_edge(x, y):
            moved.add_edge(x, y)
        if nx.is_directed_acyclic_graph(moved):
            assert naive.graph_score(frame, moved, "bic") <= result.score + 1e-7


def greedy_climb(frame, most_parents):
    """Every move is tried at every step. Ties go to the first child, then the first parent."""
    own = cache(lambda child, parents: naive.family_score(frame, child, sorted(parents), "bic"))
    graph, n_moves = nx.empty_graph(frame, nx.DiGraph), 0
    while True:
        best, most = None, 1e-7
        for child, parent in permutations(sorted(frame), 2):
            moved = graph.copy()
            moved.remove_edges_from([(parent, child), (child, parent)])
            if not graph.has_edge(parent, child):
                moved.add_edge(parent, child)
            gain = sum(
                own(x, frozenset(moved.pred[x])) - own(x, frozenset(graph.pred[x]))
                for x in (parent, child)
            )
            fits = moved.in_degree(child) <= most_parents
            if gain > most and fits and nx.is_directed_acyclic_graph(moved):
                best, most = moved, gain + 1e-7
        if best is None:
            return set(graph.edges), n_moves
        graph, n_moves = best, n_moves + 1


def climbed(problem, **options):
    monitor, names = Monitor(), problem.rules.index.names
    dag = climb(problem, monitor, problem.rules.required, **options)
    return {(names[x], names[y]) for y, own in enumerate(dag) for x in own}, monitor.iterations


@pytest.mark.parametrize(("seed", "most"), [(0, 2), (1, 9), (3, 9)])
def test_looking_ahead_leaves_the_moves_exactly_greedy(seed, most):
    frame = naive.random_frame(seed, 12, 800, most_parents=4)
    expected, problem = greedy_climb(frame, most), problem_of(frame, score="bic", max_parents=most)
    for horizon in (1, 2, 5, 40):
        assert climbed(problem, horizon=horizon) == expected


@pytest.mark.parametrize("most", [2, 9])
def test_a_score_whose_calls_cost_is_asked_less_often_for_the_same_moves(most, monkeypatch):
    frame, calls = naive.random_frame(1, 40, 3000, most_parents=4), []
    for name in ("additions", "families"):
        asked = getattr(CountedScore, name)
        monkeypatch.setattr(CountedScore, name, lambda *x, f=asked: calls.append(1) or f(*x))
    expected, n_calls = climbed(problem_of(frame, max_parents=most)), len(calls)
    problem = problem_of(frame, max_parents=most)
    problem.score.batch_size = 256
    assert climbed(problem) == expected
    assert len(calls) - n_calls < n_calls


def test_a_climb_knows_what_each_edge_gains():
    frame = naive.random_frame(1, 12, 800, most_parents=4)
    problem = problem_of(frame, score="bic")
    found, names = HillClimb()._search(problem, Monitor()), problem.rules.index.names

    def own(child, parents):
        return naive.family_score(frame, names[child], [names[x] for x in parents], "bic")

    edges = [(x, y, parents) for y, parents in enumerate(found.dag) for x in parents]
    expected = {(x, y): own(y, parents) - own(y, {*parents} - {x}) for x, y, parents in edges}
    assert found.gains == pytest.approx(expected)


@seeds
def test_tabu_is_the_same_when_it_must_forget_families(seed):
    frame = naive.random_frame(seed, 15, 1000, most_parents=3)
    expected = gpubn.learn(frame, Tabu(length=30))
    assert expected.iterations > len(frame.columns)
    found = climbed(problem_of(frame), tabu_length=30, horizon=1)
    assert found == (set(expected.graph.edges), expected.iterations)


def test_tabu_gets_past_optima_that_stop_hill_climbing():
    frames = [naive.random_frame(seed, 15, 1000, most_parents=3) for seed in range(6)]
    gains = [gpubn.learn(x, "tabu").score - gpubn.learn(x, "hc").score for x in frames]
    assert min(gains) >= 0
    assert max(gains) > 1


@seeds
def test_chow_liu_is_the_maximum_spanning_tree(seed):
    frame = naive.random_frame(seed, 8, 300)
    tree = gpubn.learn(frame, ChowLiu(root="v4")).graph
    assert set(tree.edges) == set(
        nx.bfs_edges(nx.maximum_spanning_tree(information_graph(frame)), "v4")
    )


@seeds
def test_levelwise_picks_the_best_acyclic_choice_among_the_sets_that_it_scored(seed):
    frame = naive.random_frame(seed, 5, 300, most_parents=3)
    scored = {}
    for child in frame:
        others = [x for x in frame if x != child]
        stems = [own for _, own in greedy_path(frame, child, others, "bic")]
        sets = [[], *([*own, x] for own in stems for x in others if x not in own)]
        scored[child] = [(naive.family_score(frame, child, own, "bic"), set(own)) for own in sets]

    def best(child, before):
        return max(score for score, own in scored[child] if own <= before)

    expected = max(naive.order_score(best, order) for order in permutations(frame))
    found = gpubn.learn(frame, Levelwise(min_gain=None, patience=None), score="bic")
    assert found.score == pytest.approx(expected)
    assert (found.optimal, found.upper_bound) == (False, None)


def test_each_levelwise_knob_stops_the_search():
    def most_parents(frame, **knobs):
        loose = {"min_gain": None, "fidelity": False, "patience": None}
        return max(n for _, n in gpubn.learn(frame, Levelwise(**loose | knobs)).graph.in_degree)

    assert most_parents(naive.X) == most_parents(naive.X, patience=2) == 2
    assert most_parents(naive.X, patience=1) == most_parents(naive.X, min_gain=0.05) == 0
    assert most_parents(naive.S, accuracy=0.99) == 2
    assert most_parents(naive.S, accuracy=0.1) == 1
