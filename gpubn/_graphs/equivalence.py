"""The equivalence class of a graph: which directions the data can decide."""

from __future__ import annotations

import networkx as nx

from gpubn._graphs.dag import Graph, GraphHolder, as_dag
from gpubn._graphs.notation import UNDECIDED
from gpubn._graphs.pdag import Pdag
from gpubn._names import Name


def cpdag(graph: Graph) -> nx.DiGraph[Name]:
    """The equivalence class of `graph`, as a completed partially directed graph.

    An edge that points the same way in every graph with the same independences is held once.
    One whose direction the data cannot decide is held both ways. Given a `Result`, or a network
    fitted to one, the directions that its constraints or interventions fix stay, with all that
    follows from them (Meek 1995).

    Raises:
        GpubnError: The graph has a cycle.

    >>> sorted(cpdag([("a", "b")]).edges)
    [('a', 'b'), ('b', 'a')]
    >>> sorted(cpdag([("a", "c"), ("b", "c")]).edges)
    [('a', 'c'), ('b', 'c')]
    """
    dag = as_dag(graph)
    pdag = learned_pdag(graph, dag) or Pdag.of_dag(dag)
    dag.add_edges_from(edge for a, b in pdag.undirected for edge in ((a, b), (b, a)))
    return dag


def as_member(graph: Graph) -> nx.DiGraph[Name]:
    """As `as_dag`, but a class from `cpdag` gives one of its DAGs, with undecided edges marked."""
    if not isinstance(graph, nx.DiGraph):
        return as_dag(graph)
    two_way = {(a, b) for a, b in graph.edges() if a != b and graph.has_edge(b, a)}
    if not two_way:
        return as_dag(graph)
    arrows = as_dag(nx.restricted_view(graph, [], two_way))
    undecided = nx.Graph([edge for edge in graph.edges() if edge in two_way]).edges
    dag = Pdag(tuple(arrows), tuple(arrows.edges), tuple(undecided)).extension().dag
    dag.graph.update(arrows.graph)
    nx.set_edge_attributes(dag, dict.fromkeys(two_way, True), UNDECIDED)
    return dag


def learned_pdag(graph: Graph, dag: nx.DiGraph[Name]) -> Pdag[Name] | None:
    """What a search decided and left undecided, where `dag` is `as_dag(graph)`.

    A graph's file may mark that on its edges. A graph that the user typed has no such record.
    """
    if isinstance(graph, GraphHolder):
        return graph._learned_pdag()
    if not (marks := nx.get_edge_attributes(dag, UNDECIDED)):
        return None
    directed = tuple(edge for edge in dag.edges if not marks.get(edge))
    return Pdag(tuple(dag), directed, tuple(edge for edge in dag.edges if marks.get(edge)))
