"""A partly directed graph: what is known about a graph when some directions are undecided."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import networkx as nx

from gpubn._graphs.meek import Node, Orientation

Other = TypeVar("Other", bound=Hashable)


class Extension(NamedTuple, Generic[Node]):
    """A DAG that holds every edge of a partly directed graph, and keeps its arrows."""

    dag: nx.DiGraph[Node]
    # False if every such DAG has a collider that the partly directed graph lacks.
    consistent: bool


@dataclass(frozen=True)
class Pdag(Generic[Node]):
    """Each edge is listed once. The directed ones form no cycle.

    An undirected edge is written as it was given, so that of a DAG still shows how it was drawn.
    """

    nodes: tuple[Node, ...]
    directed: tuple[tuple[Node, Node], ...]
    undirected: tuple[tuple[Node, Node], ...]

    @classmethod
    def of_dag(cls, dag: nx.DiGraph[Node], fixed: Collection[tuple[Node, Node]] = ()) -> Pdag[Node]:
        """The class of the DAGs with the same independences that keep the `fixed` edges."""
        orientation = Orientation(dag, dag.edges)
        arrows = [edge for edge in fixed if dag.has_edge(*edge)]
        for child in dag:
            parents = set(dag.pred[child])
            arrows += [(a, child) for a in parents if len(parents - orientation.adjacent[a]) > 1]
        orientation.direct(arrows)
        orientation.close()
        directed = [(a, b) for a, b in dag.edges if a in orientation.parents[b]]
        return cls._with_arrows(dag, dag.edges, set(directed))

    @classmethod
    def with_undecided(
        cls,
        nodes: Iterable[Node],
        edges: Collection[tuple[Node, Node]],
        undecided: Collection[frozenset[Node]],
    ) -> Pdag[Node]:
        """These edges, each of which is directed unless its two ends are among `undecided`."""
        return cls(
            tuple(nodes),
            directed=tuple(edge for edge in edges if frozenset(edge) not in undecided),
            undirected=tuple(edge for edge in edges if frozenset(edge) in undecided),
        )

    @classmethod
    def from_skeleton(
        cls,
        nodes: Collection[Node],
        pairs: Collection[tuple[Node, Node]],
        arrows: Iterable[tuple[Node, Node]] = (),
        *,
        known: Iterable[tuple[Node, Node]] = (),
        ambiguous: Iterable[tuple[Node, Node, Node]] = (),
    ) -> Pdag[Node]:
        """Direct a skeleton by what was found and what is known, and close it under Meek's rules.

        Args:
            nodes: Their order breaks ties in `extension`, and affects nothing else.
            pairs: Each adjacent pair, once.
            arrows: Directions found in data, as of colliders. Where they conflict, by pointing
                both ways or by lying on a cycle, the edges stay undirected.
            known: Background knowledge, without a cycle, which overrides `arrows`. An entry says
                how an edge points if it is there, and adds no edge.
            ambiguous: Triples a − b − c that may or may not be colliders. No rule rests on them.
        """
        orientation = Orientation(nodes, pairs, ambiguous)
        certain = orientation.direct(known)
        orientation.direct(arrows)
        orientation.close()
        found = nx.DiGraph([(a, b) for b in nodes for a in orientation.parents[b]])
        components = enumerate(nx.strongly_connected_components(found))
        component_of = {node: number for number, members in components for node in members}
        acyclic = {(a, b) for a, b in found.edges if component_of[a] != component_of[b]}
        return cls._with_arrows(nodes, pairs, acyclic.union(certain))

    @classmethod
    def _with_arrows(
        cls,
        nodes: Iterable[Node],
        pairs: Iterable[tuple[Node, Node]],
        arrows: set[tuple[Node, Node]],
    ) -> Pdag[Node]:
        edges = [(b, a) if (b, a) in arrows else (a, b) for a, b in pairs]
        directed = tuple(edge for edge in edges if edge in arrows)
        return cls(tuple(nodes), directed, tuple(edge for edge in edges if edge not in arrows))

    def parents(self, node: Node) -> list[Node]:
        return [a for a, b in self.directed if b == node]

    def neighbours(self, node: Node) -> list[Node]:
        """The other ends of the node's undirected edges."""
        return [a if b == node else b for a, b in self.undirected if node in (a, b)]

    def relabelled(self, label: Callable[[Node], Other]) -> Pdag[Other]:
        return Pdag(
            tuple(map(label, self.nodes)),
            tuple((label(a), label(b)) for a, b in self.directed),
            tuple((label(a), label(b)) for a, b in self.undirected),
        )

    def to_digraph(self) -> nx.DiGraph[Node]:
        """The form that users see, in which an undirected edge is held both ways."""
        graph = self._digraph([*self.directed, *self.undirected])
        graph.add_edges_from((b, a) for a, b in self.undirected)
        return graph

    def extension(self) -> Extension[Node]:
        """Direct the undirected edges without a cycle and, if possible, without a new collider.

        Dor and Tarsi (1992): take away a node that can be last, directing its edges towards it.
        """
        left, dag = self.to_digraph(), self._digraph(self.directed)
        place = {node: at for at, node in enumerate(self.nodes)}
        # A heap of the nodes to look at, the last in `nodes` first.
        waiting, consistent = sorted(-at for at in place.values()), True
        while left:
            if waiting:
                node = self.nodes[-heapq.heappop(waiting)]
                if node not in left or not _can_be_last(left, node):
                    continue
            else:
                sinks = (node for node in left if _is_sink(left, node))
                node, consistent = max(sinks, key=place.__getitem__), False
            for other in sorted(left.pred[node], key=place.__getitem__):
                dag.add_edge(other, node)
                heapq.heappush(waiting, -place[other])
            left.remove_node(node)
        return Extension(dag, consistent)

    def _digraph(self, edges: Iterable[tuple[Node, Node]]) -> nx.DiGraph[Node]:
        graph: nx.DiGraph[Node] = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(edges)
        return graph


def _is_sink(graph: nx.DiGraph[Node], node: Node) -> bool:
    return all(graph.has_edge(other, node) for other in graph.succ[node])


def _can_be_last(graph: nx.DiGraph[Node], node: Node) -> bool:
    """Whether all of the node's edges can point at it without making a new collider."""
    return _is_sink(graph, node) and all(
        a == b or graph.has_edge(a, b) or graph.has_edge(b, a)
        for a in graph.succ[node]
        for b in graph.pred[node]
    )
