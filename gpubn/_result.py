"""What a search returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import networkx as nx

from gpubn._errors import check_choice
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import Graph, GraphHolder
from gpubn._graphs.pdag import Pdag
from gpubn._notebook import Drawable
from gpubn._notes import Note, routine_line
from gpubn._table import NO_SCHEMA, Schema

if TYPE_CHECKING:
    from gpubn._names import Edge, Name
    from gpubn.scores import Score

StopReason = Literal["converged", "time_limit", "interrupted"]
# The choices of `local`.
LOCAL_CHOICES = ("auto", "conditional", "additive")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Drawable):
    """A learned graph, with its score and how the search went.

    Attributes:
        graph: Every column is a node.
        score: The graph's score in nats; higher is better.
        criterion: The `Score` that was maximised, with `"auto"` resolved. Stored parent sets
            bring their own scores, and then it is `None`.
        order: The columns, parents first.
        backend: The back end that counted. Stored parent sets are searched on `"cpu"`.
        seconds: Wall time, preparation of the table included.
        iterations: Steps of the search: moves, swaps, levels or rounds.
        history: `(seconds, score)` at each gain. The moves of one batch are one gain.
        notes: What preparation did, and anything unusual about the search. Each is a string that
            also has a `kind`, a `level` and the `columns` that it concerns.
        stop_reason: `"converged"`, `"time_limit"` or `"interrupted"`.
        upper_bound: No graph within the constraints and `max_parents` scores higher, or `None`.
        optimal: True only when that bound is proved to be reached.
    """

    graph: nx.DiGraph[Name]
    score: float
    order: list[Name]
    backend: str
    seconds: float
    iterations: int
    history: list[tuple[float, float]]
    notes: list[Note]
    stop_reason: StopReason
    upper_bound: float | None = None
    optimal: bool = False
    criterion: Score | None = None
    # How the table was read, and what the search was given.
    _schema: Schema = NO_SCHEMA
    _constraints: Constraints | None = None
    _local: str = "auto"
    # Edges whose direction a constraint or an intervention fixes.
    _fixed: frozenset[Edge] = field(default_factory=frozenset)
    # The class as a search by tests found it, which need not be that of `graph`.
    _pdag: Pdag[Name] | None = None
    # If the graph is dense: what the score would lose without each edge.
    _gains: Mapping[Edge, float] = field(default_factory=dict)

    def _learned_pdag(self) -> Pdag[Name]:
        """Which directions the search decided, and which it could not."""
        return self._pdag or Pdag.of_dag(self.graph, self._fixed)

    def __repr__(self) -> str:
        ending = "proved optimal" if self.optimal else self.stop_reason
        by = "" if self.criterion is None else f" by {self.criterion}"
        return (
            f"<Result: {len(self.graph)} variables, {self.graph.number_of_edges()} edges, "
            f"score {self.score:.3f}{by}, {ending} after {self.seconds:.3g} s on {self.backend}>"
            f"\n{routine_line(self.notes)}"
        ).rstrip()


def schema_of(graph: Graph) -> Schema:
    """How the table behind a graph was read. A plain graph knows only the roles."""
    if isinstance(graph, nx.DiGraph):
        return Schema.of_graph_attributes(graph.graph)
    return graph._schema if isinstance(graph, GraphHolder) else NO_SCHEMA


def local_of(graph: Graph, given: str = "auto") -> str:
    """The form of the families: the one given or, for `"auto"`, that of a result or network."""
    if check_choice("local", given, LOCAL_CHOICES) != "auto":
        return given
    return graph._local if isinstance(graph, GraphHolder) else given


def constraints_of(graph: Graph) -> Constraints | None:
    """Those under which a result or a network was learned."""
    return graph._constraints if isinstance(graph, GraphHolder) else None
