"""How far a graph is from the true one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import networkx as nx

from gpubn._errors import GpubnError
from gpubn._graphs.dag import Graph, GraphHolder, as_dag, named_as_in
from gpubn._graphs.pdag import Pdag
from gpubn._names import Edge, Name, NameIndex, canonical_key, listing, name_key


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """What `compare` found.

    Attributes:
        shd: The structural Hamming distance between the two equivalence classes: the pairs of
            variables whose edge is absent from one, or is marked differently in the two.
        precision: The share of the graph's edges that are in the truth, directions ignored;
            1 if the graph has no edge.
        recall: The share of the truth's edges that are in the graph, directions ignored;
            1 if the truth has no edge.
        missing: The truth's edges that the graph has in neither direction.
        extra: The graph's edges that the truth has in neither direction.
        reversed: The graph's edges that point the other way in the truth.
        equivalent: Those of `reversed` whose direction neither class decides. They add nothing to
            `shd`.
        undecided: The edges that point the same way in both, but whose direction only one of the
            two classes decides. Each adds 1 to `shd`.

    So `shd` counts `missing`, `extra`, `undecided`, and the `reversed` that are not `equivalent`.
    """

    shd: int
    precision: float
    recall: float
    missing: list[Edge]
    extra: list[Edge]
    reversed: list[Edge]
    equivalent: list[Edge] = field(default_factory=list)
    undecided: list[Edge] = field(default_factory=list)
    # Both hold every node of either, spelled as in the truth.
    _graph: nx.DiGraph[Name]
    _truth: nx.DiGraph[Name]

    @property
    def arc_distance(self) -> int:
        """The edges to add, remove or reverse to turn the graph, as it is drawn, into the truth."""
        return len(self.missing) + len(self.extra) + len(self.reversed)

    def __repr__(self) -> str:
        return (
            f"<Comparison: SHD {self.shd}, precision {self.precision:.3f}, "
            f"recall {self.recall:.3f}; {len(self.missing)} missing, {len(self.extra)} extra, "
            f"{len(self.reversed)} reversed, {len(self.undecided)} undecided>"
        )


def compare(graph: Graph, truth: Graph) -> Comparison:
    """Hold a graph against the true one. A variable that only one has is isolated in the other.

    Raises:
        GpubnError: Either has a cycle, or the two share no variable.

    >>> found = compare([("b", "a")], [("a", "b"), ("b", "c")])
    >>> found.shd, found.missing, found.reversed
    (1, [('b', 'c')], [('b', 'a')])
    """
    found, true = as_dag(graph), as_dag(truth)
    found = named_as_in(found, NameIndex(true))
    true = named_as_in(true, NameIndex(found))
    spelling = {name_key(name): name for name in true}
    found = nx.relabel_nodes(found, {name: spelling.get(name_key(name), name) for name in found})
    # A list of edges leaves out isolated variables, so it may rightly share none.
    whole = all(isinstance(given, nx.DiGraph | GraphHolder | str) for given in (graph, truth))
    if whole and len(found) and len(true) and not any(name in true for name in found):
        raise GpubnError(
            f"The graph and the truth share no variable: one has {listing(found)}, and the other "
            f"{listing(true)}. Give the variables the same names in both."
        )
    found.add_nodes_from(true)
    true.add_nodes_from(found)

    missing, extra = _absent(true, found), _absent(found, true)
    marks, true_marks = _marks(found), _marks(true)
    shared = marks.keys() & true_marks.keys()
    differing = {pair for pair in shared if marks[pair] != true_marks[pair]}
    turned = _sorted((a, b) for a, b in found.edges if true.has_edge(b, a))
    return Comparison(
        shd=len(missing) + len(extra) + len(differing),
        precision=len(shared) / len(marks) if marks else 1.0,
        recall=len(shared) / len(true_marks) if true_marks else 1.0,
        missing=missing,
        extra=extra,
        reversed=turned,
        equivalent=[edge for edge in turned if frozenset(edge) not in differing],
        undecided=_sorted(x for x in found.edges & true.edges if frozenset(x) in differing),
        _graph=found,
        _truth=true,
    )


def _absent(source: nx.DiGraph[Name], other: nx.DiGraph[Name]) -> list[Edge]:
    return _sorted(
        (a, b) for a, b in source.edges if not other.has_edge(a, b) and not other.has_edge(b, a)
    )


def _marks(dag: nx.DiGraph[Name]) -> dict[frozenset[Name], Edge | None]:
    """For each joined pair, its direction in the equivalence class, or None if it has none."""
    reversible = set(Pdag.of_dag(dag).undirected)
    return {frozenset(edge): None if edge in reversible else edge for edge in dag.edges}


def _sorted(edges: Iterable[Edge]) -> list[Edge]:
    return sorted(edges, key=lambda edge: (canonical_key(edge[0]), canonical_key(edge[1])))
