"""Any `graph` argument as a DiGraph: a list or a frame of edges, text, a result or a network."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard, cast, runtime_checkable

import networkx as nx

from gpubn._errors import GpubnError
from gpubn._graphs.notation import (
    IDENTIFIER,
    LEARNED,
    UNDECIDED,
    is_graph_text,
    marked,
    parse_graph,
)
from gpubn._names import Edge, Name, NameIndex, listing, name_key
from gpubn._parsing import FormatError

if TYPE_CHECKING:
    import pandas as pd

    from gpubn._graphs.constraints import Constraints
    from gpubn._graphs.pdag import Pdag
    from gpubn._table import Schema

# Ours, then bnlearn's, then that of NetworkX and Gephi.
EDGE_HEADERS = (("parent", "child"), ("from", "to"), ("source", "target"))
# A graph is dense from so many edges, in all and for each variable that has one.
_DENSE_EDGES, _DENSE_RATIO = 25, 1.5
# No picture shows a graph with more.
_MAX_WEIGHED_EDGES = 600


@runtime_checkable
class GraphHolder(Protocol):
    """A `Result`, a `Bootstrap`, a `Posterior` or a `Network`."""

    @property
    def graph(self) -> nx.DiGraph[Name]: ...

    @property
    def _schema(self) -> Schema: ...

    @property
    def _constraints(self) -> Constraints | None: ...

    @property
    def _local(self) -> str: ...

    def _learned_pdag(self) -> Pdag[Name] | None: ...


Graph: TypeAlias = "nx.DiGraph[Any] | Iterable[Edge] | GraphHolder | str | pd.DataFrame"


def as_dag(graph: Graph, what: str = "The graph") -> nx.DiGraph[Name]:
    """A new, acyclic DiGraph. Text and the integer that it spells become one node."""
    given = _digraph(graph)
    spelling: dict[str, Name] = {}
    for name in given:
        spelling.setdefault(name_key(name), name)
    dag: nx.DiGraph[Name] = nx.DiGraph(**_only(given.graph, LEARNED))
    for name, attributes in given.nodes(data=True):
        dag.add_node(spelling[name_key(name)], **_only(attributes, IDENTIFIER))
    for parent, child, attributes in given.edges(data=True):
        dag.add_edge(
            spelling[name_key(parent)], spelling[name_key(child)], **_only(attributes, UNDECIDED)
        )
    if not nx.is_directed_acyclic_graph(dag):
        cycle = [edge[0] for edge in nx.find_cycle(dag)]
        raise GpubnError(cycle_message([*cycle, cycle[0]], what))
    return dag


def cycle_message(cycle: Iterable[Name], what: str = "The graph") -> str:
    shown = " → ".join(map(repr, cycle))
    return f"{what} has a cycle: {shown}. Remove or reverse one of these edges."


def is_dense(graph: nx.DiGraph[Name]) -> bool:
    """Whether layers would hide its shape, so that its picture needs the edges' strengths."""
    n_joined = len(graph) - nx.number_of_isolates(graph)
    return max(_DENSE_EDGES, _DENSE_RATIO * n_joined) <= graph.size() <= _MAX_WEIGHED_EDGES


def tiers_of(graph: Graph) -> tuple[tuple[Name, ...], ...]:
    """The tiers under which a `Result` or a `Network` was learned."""
    constraints = graph._constraints if isinstance(graph, GraphHolder) else None
    return constraints.tiers if constraints else ()


def learned_under(dag: nx.DiGraph[Name]) -> Constraints | None:
    """The tiers and required edges of the search, if the graph is a learned one."""
    from gpubn._graphs.constraints import Constraints

    if LEARNED not in dag.graph:
        return None
    nodes = NameIndex(dag)

    def spelled(names: Iterable[Name]) -> list[Name]:
        return [nodes.names[nodes.position(name)] for name in names if name in nodes]

    try:
        known = json.loads(dag.graph[LEARNED])
        edges = [(own[0], own[1]) for own in map(spelled, known.get("required", ())) if own[1:]]
        return Constraints(edges, tiers=[*map(spelled, known.get("tiers", ()))])
    except (AttributeError, TypeError, ValueError):
        raise GpubnError(f"The graph's attribute {LEARNED} is damaged. Remove it.") from None


def learned_attributes(constraints: Constraints | None) -> dict[str, str]:
    """How a plain NetworkX graph keeps what `learned_under` gives."""
    lists = {"tiers": constraints.tiers, "required": constraints.required} if constraints else {}
    named = {key: [[*map(name_key, names)] for names in own] for key, own in lists.items()}
    return {LEARNED: json.dumps(named)}


def as_edges(edges: object, what: str = "The edges") -> list[Edge]:
    """The edges of anything that `as_dag` takes. They may form cycles, as forbidden ones do."""
    if isinstance(edges, nx.Graph):
        return list(edges.edges())
    if _is_list(edges):
        return [_edge(item) for item in edges]
    return list(_digraph(edges, f"{what} must be").edges())


def as_names(given: Name | Iterable[Name], index: NameIndex) -> list[Name]:
    """One name or several, as a list. A tuple may itself be a name."""
    if isinstance(given, Iterable) and not isinstance(given, str) and given not in index:
        return list(given)
    return [cast(Name, given)]


def named_as_in(dag: nx.DiGraph[Name], index: NameIndex) -> nx.DiGraph[Name]:
    """Give labelled DOT nodes their identifiers back, if those are the names that are in use."""
    identifiers = nx.get_node_attributes(dag, IDENTIFIER)
    n_known = sum(identifier in index for identifier in identifiers.values())
    if n_known and n_known >= sum(label in index for label in identifiers):
        dag = nx.relabel_nodes(dag, identifiers)
    return dag


def by_position(graph: nx.DiGraph[Name], index: NameIndex, where: str) -> list[tuple[int, ...]]:
    """Each variable's parents, ascending. `where` names the graph in an error."""
    graph, dag = named_as_in(graph, index), [tuple[int, ...]()] * len(index.names)
    for child in graph:
        parents = sorted(index.position(parent, where) for parent in graph.pred[child])
        dag[index.position(child, where)] = tuple(parents)
    return dag


def _digraph(graph: object, subject: str = "A graph is") -> nx.DiGraph[Name]:
    if isinstance(graph, nx.DiGraph):
        return graph
    if isinstance(graph, nx.Graph):
        raise GpubnError("The graph is undirected. Give a networkx.DiGraph or a list of edges.")
    if isinstance(graph, str) and is_graph_text(graph):
        return _parsed(graph)
    if is_frame(graph):
        return _from_frame(graph)
    if isinstance(graph, GraphHolder):
        return graph.graph
    if _is_list(graph):
        listed: nx.DiGraph[Name] = nx.DiGraph()
        listed.add_edges_from(as_edges(graph))
        return listed
    shown = repr(graph[:40]) if isinstance(graph, str) else type(graph).__name__
    raise GpubnError(
        f"{subject} a list of (parent, child) edges, a frame of two columns, a networkx.DiGraph, "
        f"a Result, a Network, or text such as '[A][B|A]' or 'dag {{ A -> B }}', not {shown}. "
        "To read a network's file, call gpubn.load; for a graph's file, pass its text."
    )


def _is_list(thing: object) -> TypeGuard[Iterable[object]]:
    return (
        isinstance(thing, Iterable) and not isinstance(thing, str | bytes) and not is_frame(thing)
    )


def _parsed(text: str) -> nx.DiGraph[Name]:
    try:
        return parse_graph(text)
    except FormatError as error:
        place = f", line {error.line}" if error.line and "\n" in text else ""
        raise GpubnError(f"In the graph's text{place}: {error}") from None
    except RecursionError:
        raise GpubnError("The graph's text is nested too deeply.") from None


def _only(attributes: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {key: attributes[key]} if key in attributes else {}


def _edge(item: object) -> Edge:
    # A two-letter word or a set of two would unpack, but says nothing of direction.
    if isinstance(item, Iterable) and not isinstance(item, str | bytes | Set | Mapping):
        ends = tuple(item)
        if len(ends) == 2 and all(isinstance(end, Name) and end is not None for end in ends):
            return ends[0], ends[1]
    raise GpubnError(f"An edge is a (parent, child) pair of names, not {item!r}.")


def edge_columns(titles: Sequence[object]) -> tuple[int, int] | None:
    """Where the parents and the children stand, if the titles say so."""
    plain = [str(title).strip().lower() for title in titles]
    for first, second in EDGE_HEADERS:
        if first in plain and second in plain:
            return plain.index(first), plain.index(second)
    return None


def is_frame(thing: object) -> bool:
    """Whether this is a pandas or Polars frame, or an Arrow table."""
    return hasattr(thing, "columns") and hasattr(thing, "shape")


def _from_frame(frame: Any) -> nx.DiGraph[Name]:
    """A row without a child declares a node that may have no edge."""
    titles = list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
    is_matrix = hasattr(type(frame), "index") and list(frame.index) == titles != [0, 1]
    places = edge_columns(titles) or ((0, 1) if len(titles) == 2 and not is_matrix else None)
    if places is None:
        raise GpubnError(
            f"A frame of edges has two columns, parent and child, and this has {listing(titles)}. "
            "For an adjacency matrix, use networkx.from_pandas_adjacency(matrix, networkx.DiGraph)."
        )
    graph: nx.DiGraph[Name] = nx.DiGraph()
    parents, children = (_cells(frame, titles[place], place) for place in places)
    marks = _cells(frame, UNDECIDED, titles.index(UNDECIDED)) if UNDECIDED in titles[2:] else []
    for row, (parent, child) in enumerate(zip(parents, children, strict=True), 1):
        are_names = isinstance(parent, Name) and isinstance(child, Name)
        if not are_names or (parent is None and child is not None):
            raise GpubnError(f"Row {row} of the frame of edges must name a parent and a child.")
        if child is not None:
            graph.add_edge(parent, child, **marked(*marks[row - 1 : row]))
        elif parent is not None:
            graph.add_node(parent)
    return graph


def _cells(frame: Any, title: object, place: int) -> list[Any]:
    """A column's names, with None for each empty cell."""
    if hasattr(frame, "iloc"):
        column = frame.iloc[:, place]
        # One missing value turns pandas's whole numbers into floats.
        cells = column.convert_dtypes().astype(object).where(column.notna(), None).tolist()
    else:
        cells = frame[title].to_pylist() if hasattr(frame, "to_pylist") else frame[title].to_list()
    return [None if cell == "" else cell for cell in cells]
