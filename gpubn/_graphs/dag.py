"""The door through which every `graph` argument passes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any, Protocol, TypeAlias, runtime_checkable

import networkx as nx

from gpubn._errors import GpubnError
from gpubn._names import Edge, Name
from gpubn._table.variable import Variable


@runtime_checkable
class GraphHolder(Protocol):
    """A `Result` or a `Network`."""

    @property
    def graph(self) -> nx.DiGraph[Name]: ...

    @property
    def _variables(self) -> tuple[Variable, ...]: ...


Graph: TypeAlias = "nx.DiGraph[Any] | Iterable[Edge] | GraphHolder"


def as_dag(graph: Graph, what: str = "The graph") -> nx.DiGraph[Name]:
    """A new, acyclic DiGraph. Text and the integer that it spells become one node."""
    nodes, edges = _nodes_and_edges(graph.graph if isinstance(graph, GraphHolder) else graph)
    spelling: dict[str, Name] = {}
    for name in nodes:
        spelling.setdefault(str(name), name)
    dag: nx.DiGraph[Name] = nx.DiGraph()
    dag.add_nodes_from(spelling.values())
    dag.add_edges_from((spelling[str(parent)], spelling[str(child)]) for parent, child in edges)
    if not nx.is_directed_acyclic_graph(dag):
        cycle = [edge[0] for edge in nx.find_cycle(dag)]
        raise GpubnError(cycle_message([*cycle, cycle[0]], what))
    return dag


def cycle_message(cycle: Iterable[Name], what: str = "The graph") -> str:
    shown = " → ".join(map(repr, cycle))
    return f"{what} has a cycle: {shown}. Remove or reverse one of these edges."


def variables_of(graph: Graph) -> tuple[Variable, ...]:
    """The states and cut points that a `Result` or a `Network` brings along."""
    return graph._variables if isinstance(graph, GraphHolder) else ()


def as_edges(items: Iterable[object]) -> list[Edge]:
    return [_edge(item) for item in items]


def _nodes_and_edges(graph: object) -> tuple[list[Name], list[Edge]]:
    if isinstance(graph, nx.DiGraph):
        return list(graph), list(graph.edges())
    if isinstance(graph, nx.Graph):
        raise GpubnError("The graph is undirected. Give a networkx.DiGraph or a list of edges.")
    if isinstance(graph, str | bytes) or not isinstance(graph, Iterable):
        raise GpubnError(
            "A graph is a networkx.DiGraph, a list of (parent, child) edges, a Result or a "
            f"Network, not {type(graph).__name__}. To read a network's file, call gpubn.load."
        )
    edges = as_edges(graph)
    return [name for edge in edges for name in edge], edges


def _edge(item: object) -> Edge:
    # A two-letter word or a set of two would unpack, but says nothing of direction.
    if isinstance(item, Iterable) and not isinstance(item, str | bytes | Set | Mapping):
        ends = tuple(item)
        if len(ends) == 2 and all(isinstance(end, Name) and end is not None for end in ends):
            return ends[0], ends[1]
    raise GpubnError(f"An edge is a (parent, child) pair of names, not {item!r}.")
