"""A sample of graphs: its edges counted, and the graph that they agree on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TypeAlias

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._draws import Draws
from gpubn._errors import GpubnError, check_whole
from gpubn._files import PathLike
from gpubn._formats import GRAPH_FORMATS, write_graph
from gpubn._formats.source import suffix_of, write_text
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import learned_attributes
from gpubn._graphs.lags import count_slices, node_text
from gpubn._graphs.pdag import Pdag
from gpubn._learning.plan import Plan, fixed_edges
from gpubn._names import Edge, Name, NameIndex, canonical_key
from gpubn._notebook import Drawable
from gpubn._table import SUFFIXES, Dataset, Schema, write_frame

# Parent, child, strength and direction.
Row: TypeAlias = tuple[Name, Name, float, float]


@dataclass(frozen=True)
class Origin:
    """What a sample keeps of its table and its plan."""

    # The variables by position, and in the user's order.
    names: tuple[Name, ...]
    columns: tuple[Name, ...]
    schema: Schema
    constraints: Constraints | None
    local: str
    # The sample's arcs whose direction a constraint or an intervention decides.
    fixed: frozenset[Edge]

    @classmethod
    def of(cls, dataset: Dataset, plan: Plan, arcs: Floats) -> Origin:
        marks = () if dataset.intervened is None else np.unique(dataset.intervened).tolist()
        held = [(x, y) for y, x in np.argwhere(arcs).tolist()]
        fixed = fixed_edges(plan.rules, held, [at for at in marks if at >= 0])
        columns = tuple(dataset.columns)
        return cls(dataset.names, columns, dataset.schema, plan.constraints, plan.local, fixed)


class GraphSample(Drawable, ABC):
    """Many graphs on the columns of one table: a `Bootstrap` or a `Posterior`.

    As a graph it stands for its consensus and, like a `Result`, brings along how its table was
    prepared and which directions are undecided.

    Attributes:
        edges: A row for each pair that some graph joins, strongest first. `strength` is the share
            of the graphs that join it, and `direction` the share of those that point from `parent`
            to `child`.
        threshold: The strength that parts the edges that most graphs hold from the others.
        n_resamples: How many graphs were counted.
    """

    threshold: float
    n_resamples: int
    # Equally likely DAGs, whose positions are those of `_names`.
    _draws: Draws

    def _count(
        self, origin: Origin, votes: Floats, total: float, order: Sequence[int], least: float = 0.0
    ) -> None:
        """`votes` are [child, parent], out of `total`. Only pairs above `least` get a row."""
        self._origin, self._names, self._arcs = origin, origin.names, votes / total
        self._schema, self._constraints = origin.schema, origin.constraints
        self._local, self._index = origin.local, NameIndex(origin.names)
        # Even votes follow one graph's order, so that they make no collider of their own.
        place, both = np.argsort(order), votes + votes.T
        leads = (votes > votes.T) | ((votes == votes.T) & (place[:, None] > place))
        children, parents = pairs = np.nonzero(leads & (both > least * total))
        strengths, directions = np.minimum(both[pairs] / total, 1), votes[pairs] / both[pairs]
        rank = np.argsort(sorted(order, key=lambda x: canonical_key(origin.names[x])))
        rows = np.lexsort((rank[children], rank[parents], -directions, -strengths))
        ends = ([origin.names[x] for x in own[rows].tolist()] for own in (parents, children))
        shares = (own[rows].tolist() for own in (strengths, directions))
        self._rows: list[Row] = list(zip(*ends, *shares, strict=True))
        self.edges = pd.DataFrame(self._rows, columns=["parent", "child", "strength", "direction"])

    @property
    def arcs(self) -> pd.DataFrame:
        """The probability of each arc, with the parent as the row."""
        return self._square(self._arcs, "parent", "child")

    @property
    def adjacencies(self) -> pd.DataFrame:
        """The probability that an edge joins each pair, in either direction."""
        return self._square(np.minimum(self._arcs + self._arcs.T, 1), "variable", "neighbour")

    @property
    def ancestors(self) -> pd.DataFrame:
        """The probability that a directed path leads from the row's variable to the column's."""
        return self._square(self._ancestors, "ancestor", "descendant")

    @cached_property
    def _ancestors(self) -> Floats:
        return self._draws.ancestors()

    def _square(self, shares: Floats, *titles: str) -> pd.DataFrame:
        shown = [*map(self._index.position, self._origin.columns)]
        rows, columns = (
            pd.Index(self._origin.columns, name=title, tupleize_cols=False) for title in titles
        )
        frame = pd.DataFrame(shares.T[np.ix_(shown, shown)], rows, columns)
        frame.attrs["gpubn"] = "probabilities"
        return frame

    def graphs(self, n: int, seed: int = 0) -> list[nx.DiGraph[Name]]:
        """`n` of the graphs, drawn at random."""
        n, random = check_whole("n", n), np.random.default_rng(check_whole("seed", seed))
        graphs, names, held = [], self._names, len(self._draws)
        for number in random.choice(held, n, replace=n > held).tolist():
            graphs.append(graph := self._without_edges())
            dag = enumerate(self._draws.dag(number))
            graph.add_edges_from((names[x], names[y]) for y, own in dag for x in own)
        return graphs

    def consensus(self, threshold: float | None = None) -> nx.DiGraph[Name]:
        """The edges with at least this strength, each holding `strength` and `direction`.

        They join strongest first. One that would close a cycle is reversed if any graph of the
        sample supports that, and is left out if none does.
        """
        least = self.threshold if threshold is None else threshold
        if not isinstance(least, Real) or not 0 <= least <= 1:
            raise GpubnError(f"threshold must be a share from 0 to 1, not {threshold!r}.")
        return self._joined(row for row in self._directed_rows if row[2] >= least)

    @cached_property
    def _directed_rows(self) -> list[Row]:
        """Each pair in the direction that the consensus tries first."""
        return self._rows

    def _joined(self, rows: Iterable[Row]) -> nx.DiGraph[Name]:
        graph, at = self._without_edges(), self._index.position
        asked = self._constraints.required if self._constraints else ()
        required = {(self._names[at(a)], self._names[at(b)]) for a, b in asked}
        for parent, child, strength, direction in sorted(rows, key=lambda x: x[:2] not in required):
            if not nx.has_path(graph, child, parent):
                graph.add_edge(parent, child, strength=strength, direction=direction)
            elif direction < 1:
                graph.add_edge(child, parent, strength=strength, direction=1 - direction)
        return graph

    def _without_edges(self) -> nx.DiGraph[Name]:
        graph: nx.DiGraph[Name] = nx.DiGraph(**self._schema.graph_attributes())
        graph.graph.update(learned_attributes(self._constraints))
        graph.add_nodes_from(self._origin.columns)
        return graph

    @property
    def graph(self) -> nx.DiGraph[Name]:
        """The consensus at `threshold`."""
        return self.consensus()

    def _learned_pdag(self) -> Pdag[Name]:
        return Pdag.of_dag(self.graph, self._origin.fixed)

    def save(self, path: PathLike) -> None:
        """Write the sample in the format that the suffix names.

        `.json` keeps all of it, and `gpubn.load` opens that again. A table (`.csv`, `.tsv`,
        `.parquet`, `.xlsx`) gets `edges`, and `.dot` or `.graphml` gets the consensus.
        """
        from gpubn._resampling.files import write

        if (suffix := suffix_of(path)) == ".json":
            write_text(write(self), path)
        elif suffix in SUFFIXES:
            write_frame(self._listed_edges(), path)
        elif suffix in GRAPH_FORMATS:
            write_graph(self, path)
        else:
            raise GpubnError(
                f"Cannot write {path}. End its name in .json for the whole sample, in .csv, .tsv, "
                ".parquet or .xlsx for its edges, or in .dot or .graphml for its consensus."
            )

    def _listed_edges(self) -> pd.DataFrame:
        """`edges`, with names such as `a[t-1]` if the graphs are over time."""
        edges = self.edges
        if count_slices(self._names) < 2:
            return edges
        return edges.assign(parent=edges.parent.map(node_text), child=edges.child.map(node_text))

    @abstractmethod
    def _clear_arrows(self, consensus: nx.DiGraph[Name]) -> set[Edge]:
        """The directions that a picture may show."""

    @abstractmethod
    def _caption(self) -> str:
        """What the width of a picture's lines means."""
