from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

import gpubn
from gpubn import Constraints, GpubnError
from gpubn.search import TAN, NaiveBayes


def tangled(seed, n_rows=400):
    random = np.random.default_rng(seed)
    columns = {"y": random.integers(3, size=n_rows)}
    for name in "abcdef":
        sources = random.choice(list(columns), 2)
        mixed = (columns[sources[0]] + columns[sources[1]]) % random.integers(2, 5)
        columns[name] = np.where(
            random.random(n_rows) < 0.3, random.integers(2, size=n_rows), mixed
        )
    return pd.DataFrame(columns)


def between_features(result):
    return {edge for edge in result.graph.edges if edge[0] != "y"}


def test_naive_bayes_is_a_star_with_its_own_score():
    rows = tangled(0)
    result = gpubn.learn(rows, NaiveBayes("y"))
    assert set(result.graph.edges) == {("y", name) for name in "abcdef"}
    assert result.score == pytest.approx(gpubn.score(result.graph, rows))


@pytest.mark.parametrize("seed", range(4))
def test_tan_is_the_spanning_tree_of_conditional_information(seed):
    rows, pairs = tangled(seed), nx.Graph()
    for a, b in combinations("abcdef", 2):
        shared = sum(len(own) * mutual_info_score(own[a], own[b]) for _, own in rows.groupby("y"))
        pairs.add_edge(a, b, weight=shared)
    result = gpubn.learn(rows, TAN("y"))
    assert set(result.graph["y"]) == set("abcdef")
    assert nx.is_arborescence(nx.DiGraph(between_features(result)))
    expected = nx.maximum_spanning_tree(pairs).edges
    assert set(map(frozenset, between_features(result))) == set(map(frozenset, expected))
    shuffled = gpubn.learn(rows.iloc[::-1, ::-1], TAN("y"))
    assert set(shuffled.graph.edges) == set(result.graph.edges)


def test_tan_keeps_to_its_root_the_constraints_and_the_priors():
    rows = tangled(1)
    assert list(gpubn.learn(rows, TAN("y", root="e")).graph.predecessors("e")) == ["y"]
    usual = between_features(gpubn.learn(rows, TAN("y")))
    a, b = min(usual)
    absent = next(pair for pair in combinations("abcdef", 2) if not {pair, pair[::-1]} & usual)
    rules = Constraints(required=[absent], forbidden=[(a, b), (b, a), ("y", "f")])
    result = gpubn.learn(rows, TAN("y"), constraints=rules)
    assert absent in result.graph.edges
    assert not {(a, b), (b, a), ("y", "f")} & set(result.graph.edges)
    assert "'f'" in result.notes[-1]
    assert not between_features(gpubn.learn(rows, TAN("y"), max_parents=1))
    doubted = gpubn.learn(rows, TAN("y"), edge_priors={(a, b): 1e-300, (b, a): 1e-300})
    assert not {(a, b), (b, a)} & between_features(doubted)


def test_missing_values_and_tables_with_few_features():
    rows = tangled(2)
    gapped = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.02)
    assert gpubn.learn(gapped, TAN("y"), missing="em").graph.number_of_edges() == 11
    assert list(gpubn.learn(rows[["y", "a"]], TAN("y")).graph.edges) == [("y", "a")]
    assert not gpubn.learn(rows[["y"]], TAN("y")).graph.edges


@pytest.mark.parametrize(
    ("method", "required", "message"),
    [
        ("tan", [], "needs the column to predict"),
        (NaiveBayes("z"), [], "'z'"),
        (TAN("y", root="y"), [], "must be a feature"),
        (NaiveBayes("y"), [("a", "b")], "does not fit naive Bayes"),
        (TAN("y"), [("a", "y")], "does not fit TAN"),
        (TAN("y"), [("a", "c"), ("b", "c")], "does not fit TAN"),
    ],
)
def test_what_cannot_be_done_is_named(method, required, message):
    with pytest.raises(GpubnError, match=message):
        gpubn.learn(tangled(0, 50), method, constraints=Constraints(required=required))
