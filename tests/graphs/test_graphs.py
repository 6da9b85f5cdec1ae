import networkx as nx
import pytest

import gpubn
from gpubn import GpubnError
from gpubn._graphs.pdag import Pdag
from tests.graphs.brute import equivalent_edges, random_dag


@pytest.mark.parametrize("seed", range(40))
def test_the_cpdag_is_the_union_of_all_equivalent_graphs(seed):
    dag = random_dag(seed)
    assert set(gpubn.cpdag(dag).edges) == equivalent_edges(dag)
    assert set(gpubn.cpdag(dag)) == set(dag)


@pytest.mark.parametrize("seed", range(150))
def test_fixed_edges_settle_all_that_follows_from_them(seed):
    dag = random_dag(seed, n=5)
    fixed = list(dag.edges)[seed % 3 :: 3]
    turned = {edge[::-1] for edge in Pdag.of_dag(dag, fixed).undirected}
    assert turned | set(dag.edges) == equivalent_edges(dag, fixed)


def test_a_result_keeps_the_direction_that_a_constraint_fixes():
    rows = gpubn.example().sample(2000)[["smoke", "bronc"]]
    required = gpubn.Constraints(required=[("bronc", "smoke")])
    result = gpubn.learn(rows, "hc", constraints=required)
    assert list(gpubn.cpdag(result).edges) == [("bronc", "smoke")]
    assert gpubn.cpdag(result.graph).number_of_edges() == 2
    network = gpubn.fit(result, rows)
    for holder in (network, gpubn.fit(network, rows)):
        assert list(gpubn.cpdag(holder).edges) == [("bronc", "smoke")]
    assert gpubn.cpdag(gpubn.fit(result.graph, rows)).number_of_edges() == 2


@pytest.mark.parametrize("seed", range(20))
def test_shd_counts_the_pairs_that_the_two_classes_mark_differently(seed):
    found, true = random_dag(seed), random_dag(seed + 100)
    differing = equivalent_edges(found) ^ equivalent_edges(true)
    result = gpubn.compare(found, true)
    assert result.shd == len(set(map(frozenset, differing)))
    counted = [edge for edge in result.reversed if edge not in result.equivalent]
    listed = [*result.missing, *result.extra, *result.undecided, *counted]
    assert sorted(map(sorted, listed)) == sorted(map(sorted, set(map(frozenset, differing))))
    assert result.arc_distance == len(set(map(frozenset, found.edges ^ true.edges)))


def test_one_missing_edge_can_leave_another_undecided():
    found = gpubn.compare([("a", "c"), ("c", "d")], [("a", "c"), ("b", "c"), ("c", "d")])
    assert (found.shd, found.arc_distance) == (3, 1)
    assert found.undecided == [("a", "c"), ("c", "d")]


def test_a_comparison_lists_each_kind_of_difference():
    found = gpubn.compare([("2", "1"), ("2", "3"), ("1", "5")], [(1, 2), (2, 3), (3, 4), (4, 5)])
    assert (found.missing, found.extra, found.reversed) == ([(3, 4), (4, 5)], [(1, 5)], [(2, 1)])
    assert (found.shd, found.precision, found.recall) == (3, 2 / 3, 1 / 2)
    with pytest.raises(GpubnError, match="share no variable"):
        gpubn.compare(nx.DiGraph([(0, 1)]), gpubn.example())


@pytest.mark.parametrize("seed", range(10))
def test_the_blanket_is_the_least_set_that_separates_a_variable(seed):
    dag = random_dag(seed)
    moral = gpubn.markov_network(dag)
    for x in dag:
        others = set(dag) - {x}
        expected = {y for y in others if not nx.is_d_separator(dag, x, y, others - {y})}
        assert gpubn.markov_blanket(dag, str(x)) == expected == set(moral[x])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("a", "b"), ("b", "a")], "cycle: 'a' → 'b' → 'a'"),
        ([(1, "1")], "cycle"),
        (nx.Graph([(0, 1)]), "undirected"),
        ("asia.bif", r"gpubn\.load"),
        (["ab"], "pair of names"),
        ([(1, 2, 3)], "pair of names"),
    ],
)
def test_what_is_not_a_dag_is_refused(graph, message):
    with pytest.raises(GpubnError, match=message):
        gpubn.cpdag(graph)
