"""Undirected views of a graph."""

from __future__ import annotations

import networkx as nx

from gpubn._graphs.dag import Graph, as_dag
from gpubn._names import Name, NameIndex


def markov_network(graph: Graph) -> nx.Graph[Name]:
    """The moral graph: each variable's parents are joined, and directions are dropped.

    `Network.potentials()` gives the potentials on its cliques.

    Raises:
        GpubnError: The graph has a cycle.

    >>> markov_network([("a", "c"), ("b", "c")]).has_edge("a", "b")
    True
    """
    moral: nx.Graph[Name] = nx.moral_graph(as_dag(graph))
    return moral


def markov_blanket(graph: Graph, name: Name) -> set[Name]:
    """The parents, children and children's other parents of `name`.

    Once these are known, no other variable says anything more about it.

    Raises:
        GpubnError: `name` is not in the graph, or the graph has a cycle.

    >>> sorted(markov_blanket([("a", "c"), ("b", "c"), ("c", "d")], "a"))
    ['b', 'c']
    """
    dag = as_dag(graph)
    index = NameIndex(dag, "variable")
    node = index.names[index.position(name)]
    spouses = (parent for child in dag.succ[node] for parent in dag.pred[child])
    return {*dag.pred[node], *dag.succ[node], *spouses} - {node}
