"""What a bootstrap and a posterior share, on samples whose graphs are known."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._draws import Draws
from gpubn._learning.plan import make_plan
from gpubn._plotting import dispatch
from gpubn._table import load
from gpubn.search._posterior.estimate import Estimate


def posterior_of(graphs, columns="cab", constraints=None, **found):
    """Each graph is text such as "ab bc"."""
    rows = pd.DataFrame(np.random.default_rng(0).choice(["x", "y"], (40, len(columns))))
    dataset = load(rows.set_axis(list(columns), axis=1), {})
    at = dataset.index.position
    dags = [
        [tuple(sorted(at(a) for a, b in text.split() if b == name)) for name in dataset.names]
        for text in graphs
    ]
    plan = make_plan(dataset, constraints=constraints)
    estimate = Estimate(Draws.of(dags), **found)
    return gpubn.Posterior(dataset, plan, estimate, seconds=0.5, backend="cpu")


def colliders(graph):
    pairs = ((a, b, c) for b in graph for a, c in itertools.combinations(sorted(graph.pred[b]), 2))
    return {(a, b, c) for a, b, c in pairs if not graph.has_edge(a, c) and not graph.has_edge(c, a)}


@pytest.mark.parametrize("n", [1, 7, 70])
def test_ancestors_match_networkx(n):
    random, dags, expected = np.random.default_rng(n), [], np.zeros((n, n))
    for _ in range(9):
        order = random.permutation(n)
        held = np.tril(random.random((n, n)) < 3 / n, -1)[np.ix_(order, order)]
        dags.append([tuple(np.flatnonzero(row).tolist()) for row in held])
        graph = nx.from_numpy_array(held, create_using=nx.DiGraph)
        expected += nx.to_numpy_array(nx.transitive_closure_dag(graph), weight=None) / 9
    assert Draws.of(dags).ancestors() == pytest.approx(expected)


def test_the_matrices_have_the_parent_as_the_row_in_the_order_of_the_table():
    sample = posterior_of(["ab bc", "ab bc", "ab", "ba"])
    assert list(sample.arcs.index) == list(sample.ancestors.columns) == ["c", "a", "b"]
    assert sample.arcs.to_numpy().tolist() == [[0, 0, 0], [0, 0, 0.75], [0.5, 0.25, 0]]
    assert sample.ancestors.loc["a"].tolist() == [0.5, 0, 0.75]
    assert sample.adjacencies.loc["b"].tolist() == [0.5, 1, 0]
    assert sample.edges.to_numpy().tolist() == [["a", "b", 1, 0.75], ["b", "c", 0.5, 1]]
    assert list(sample.graph.edges) == [("a", "b")]


def test_graphs_are_drawn_from_the_sample_by_the_seed():
    sample = posterior_of(["ab bc", "ab bc", "ab bc", "ba"])
    drawn = [sorted(graph.edges) for graph in sample.graphs(400)]
    assert drawn.count([("a", "b"), ("b", "c")]) + drawn.count([("b", "a")]) == 400
    assert drawn.count([("b", "a")]) == pytest.approx(100, abs=30)
    assert drawn == [sorted(graph.edges) for graph in sample.graphs(400)]
    assert drawn != [sorted(graph.edges) for graph in sample.graphs(400, seed=1)]
    assert sample.graphs(1)[0].graph == sample.graph.graph
    with pytest.raises(gpubn.GpubnError, match="n must"):
        sample.graphs(-1)


def test_near_ties_make_no_collider_that_the_graphs_lack():
    sample = posterior_of(["ab bc"] * 10 + ["cb ba"] * 10 + ["ab cb"])
    assert sample.edges["child"].tolist() == ["b", "b"]
    assert sample.graph.size() == 2
    assert not colliders(sample.graph)
    assert gpubn.cpdag(sample).size() == 4


def test_a_collider_that_most_graphs_have_stays_and_its_doubtful_arm_is_undecided():
    sample = posterior_of(["ab cb"] * 7 + ["ab bc"] * 3)
    assert colliders(sample.graph) == {("a", "b", "c")}
    assert sorted(gpubn.cpdag(sample).edges) == [("a", "b"), ("b", "c"), ("c", "b")]


def test_the_consensus_keeps_a_required_edge_and_turns_no_edge_that_cannot_turn():
    rules = gpubn.Constraints(required=[("c", "a")], forbidden=[("b", "a"), ("c", "b")])
    sample = posterior_of(["ca ab", "ca bc"], constraints=rules)
    assert sorted(sample.consensus(0).edges) == [("a", "b"), ("c", "a")]
    assert list(gpubn.cpdag(sample).edges) == [("c", "a")]


def test_an_exact_posterior_answers_from_its_sums_and_not_from_its_draws():
    arcs = np.array([[0, 0.3, -1e-14], [0.6, 0, 0], [1e-7, 0, 0]])
    sample = posterior_of([""], arcs=arcs, ancestors=arcs)
    assert sample.exact
    assert "exact" in repr(sample)
    assert sample.arcs.loc["a", "c"] == sample.ancestors.loc["a", "c"] == 1e-7
    assert sample.arcs.min(axis=None) == 0
    assert sample.edges.to_numpy().tolist() == [["a", "b", *map(pytest.approx, (0.9, 2 / 3))]]


def test_a_posterior_that_did_not_converge_says_so():
    sample = posterior_of(["ab"], converged=False, unsettled=((0, 2),))
    assert "NOT converged" in repr(sample)
    assert sample.unsettled == [("a", "c")]


def test_a_bootstrap_directs_undecided_edges_evenly_and_within_their_class():
    random = np.random.default_rng(0)
    steps = (random.random((3000, 4)) < [0.5, 0.1, 0.1, 0.1]).cumsum(axis=1) % 2
    sample = gpubn.bootstrap(pd.DataFrame(steps, columns=list("abcd")), 3, method="hc")
    assert sample.arcs.loc["a", "b"] == sample.arcs.loc["b", "a"] == 0.5
    assert not any(map(colliders, sample.graphs(200)))
    # The four DAGs of a chain's class differ in their root.
    assert sample.ancestors.loc["a"].tolist() == pytest.approx([0, 0.25, 0.25, 0.25], abs=0.05)
    assert sample.ancestors.loc["d"].tolist() == pytest.approx([0.25, 0.25, 0.25, 0], abs=0.05)


def test_the_picture_of_a_posterior_draws_no_arrow_within_a_class_and_owns_up(monkeypatch):
    drawn, draw = [], dispatch.draw_diagram
    monkeypatch.setattr(dispatch, "draw_diagram", lambda *x: drawn.append(x[0]) or draw(*x))
    gpubn.plot(posterior_of(["ab bc", "ba bc", "cb ba"], converged=False), threshold=0.9)
    assert [link.stroke.head for link in drawn[0].links] == [None, None]
    assert "probability" in drawn[0].caption
    assert "did not converge" in drawn[0].caption


def test_a_matrix_of_probabilities_is_drawn_as_a_heat_map():
    axes = gpubn.plot(posterior_of(["ab bc", "ab"]).ancestors).axes[0]
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("ancestor", "descendant")
    assert axes.images[0].get_array()[1].tolist() == [0.5, None, 1]
