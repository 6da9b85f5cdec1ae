"""The equivalence class of a graph: which directions the data can decide."""

from __future__ import annotations

from collections.abc import Collection
from itertools import combinations

import networkx as nx

from gpubn._graphs.dag import Graph, as_dag
from gpubn._names import Edge, Name
from gpubn._result import Result


def cpdag(graph: Graph) -> nx.DiGraph[Name]:
    """The equivalence class of `graph`, as a completed partially directed graph.

    An edge that points the same way in every graph with the same independences is held once.
    One whose direction the data cannot decide is held both ways. Given a `Result`, directions
    that its constraints or interventions fix stay, with all that follows from them (Meek 1995).

    Raises:
        GpubnError: The graph has a cycle.

    >>> sorted(cpdag([("a", "b")]).edges)
    [('a', 'b'), ('b', 'a')]
    >>> sorted(cpdag([("a", "c"), ("b", "c")]).edges)
    [('a', 'c'), ('b', 'c')]
    """
    dag = as_dag(graph)
    fixed = graph._fixed if isinstance(graph, Result) else frozenset()
    dag.add_edges_from([(child, parent) for parent, child in reversible_edges(dag, fixed)])
    return dag


def reversible_edges(dag: nx.DiGraph[Name], fixed: Collection[Edge] = ()) -> list[Edge]:
    """The edges that point the other way in some equivalent graph that keeps those `fixed`."""
    near = {node: {*dag.pred[node], *dag.succ[node]} for node in dag}
    # For each node, the parents whose edge is known to point at it.
    settled: dict[Name, set[Name]] = {node: set() for node in dag}
    for child in dag:
        for parent in dag.pred[child]:
            collides = any(
                other != parent and other not in near[parent] for other in dag.pred[child]
            )
            if collides or (parent, child) in fixed:
                settled[child].add(parent)

    def is_forced(a: Name, b: Name) -> bool:
        """Meek's four rules. They only ever find the direction that `dag` has, a → b."""
        shared = settled[b] & near[a]
        return (
            not settled[a] <= near[b]
            or any(a in settled[c] for c in shared)
            or any(d not in near[c] for c, d in combinations(shared - settled[a], 2))
            or any((settled[d] & near[a]) - near[b] for d in shared)
        )

    # Parents first, so that one sweep carries a direction down a whole chain.
    undecided = [(a, b) for b in nx.topological_sort(dag) for a in dag.pred[b]]
    while True:
        for a, b in undecided:
            if a not in settled[b] and is_forced(a, b):
                settled[b].add(a)
        left = [(a, b) for a, b in undecided if a not in settled[b]]
        if len(left) == len(undecided):
            return left
        undecided = left
