"""Edges counted over resamples, and the graph that they agree on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Self

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._errors import GpubnError
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import learned_attributes
from gpubn._graphs.pdag import Pdag
from gpubn._learning.plan import Plan, fixed_edges
from gpubn._names import Edge, Name, canonical_key
from gpubn._notebook import Drawable
from gpubn._resampling.resampler import Outcome
from gpubn._table import NO_SCHEMA, Dataset
from gpubn.search._rules import Rules


class Bootstrap(Drawable):
    """What `bootstrap` returns.

    As a graph it stands for its consensus and, like a `Result`, brings along how its table was
    prepared and which directions are undecided.

    Attributes:
        edges: A row for each pair that some resample joins, strongest first. `strength` is the
            share of resamples that join it. `direction` is the share of those that point from
            `parent` to `child`; one in which the data cannot decide counts half.
        threshold: The strength that best parts true edges from noise (Scutari and Nagarajan 2013).
        n_resamples: How many resamples were counted.
    """

    def __init__(self, columns: Sequence[Name], outcomes: Sequence[Outcome], rules: Rules) -> None:
        self._columns, self.n_resamples, self._rules = columns, len(outcomes), rules
        self._schema, self._local = NO_SCHEMA, "auto"
        self._constraints: Constraints | None = None
        self._intervened_on: list[int] = []
        names = rules.index.names
        self._required = {(names[x], names[y]) for y, own in enumerate(rules.required) for x in own}
        halves: Counter[Edge] = Counter()
        for outcome in outcomes:
            halves.update(outcome.edges * 2)
            halves.subtract(outcome.undecided)
            halves.update((child, parent) for parent, child in outcome.undecided)
        # Even votes follow one resample's order, so that they make no collider of their own.
        place = {name: at for at, name in enumerate(outcomes[0].order)}
        rows = [
            (a, b, (votes + halves[b, a]) / (2 * len(outcomes)), votes / (votes + halves[b, a]))
            for (a, b), votes in halves.items()
            if (votes, place[b]) > (halves[b, a], place[a])
        ]
        rows.sort(key=lambda row: (-row[2], -row[3], canonical_key(row[0]), canonical_key(row[1])))
        self._rows = rows
        self.edges = pd.DataFrame(rows, columns=["parent", "child", "strength", "direction"])
        # The constant nearest to the strengths' distribution function F, in the L1 norm, is F(1/2).
        # Its quantile is the strongest edge that is noise; half a resample more leaves that out.
        noise = max((strength for _, _, strength, _ in rows if strength <= 0.5), default=0.0)
        self.threshold = noise + 0.5 / len(outcomes)

    def _learned_from(self, dataset: Dataset, plan: Plan) -> Self:
        self._schema, self._constraints, self._local = dataset.schema, plan.constraints, plan.local
        if dataset.intervened is not None:
            self._intervened_on = [at for at in np.unique(dataset.intervened).tolist() if at >= 0]
        return self

    def consensus(self, threshold: float | None = None) -> nx.DiGraph[Name]:
        """The edges with at least this strength, each holding `strength` and `direction`.

        They join strongest first. One that would close a cycle is reversed if any resample
        supports that, and is left out if none does.
        """
        least = self.threshold if threshold is None else threshold
        if not isinstance(least, Real) or not 0 <= least <= 1:
            raise GpubnError(f"threshold must be a share from 0 to 1, not {threshold!r}.")
        graph: nx.DiGraph[Name] = nx.DiGraph(**self._schema.graph_attributes())
        graph.graph.update(learned_attributes(self._constraints))
        graph.add_nodes_from(self._columns)
        rows = sorted(self._rows, key=lambda row: row[:2] not in self._required)
        for parent, child, strength, direction in rows:
            if strength < least:
                continue
            if not nx.has_path(graph, child, parent):
                graph.add_edge(parent, child, strength=strength, direction=direction)
            elif direction < 1:
                graph.add_edge(child, parent, strength=strength, direction=1 - direction)
        return graph

    @property
    def graph(self) -> nx.DiGraph[Name]:
        """The consensus at `threshold`."""
        return self.consensus()

    def _learned_pdag(self) -> Pdag[Name]:
        graph, position = self.graph, self._rules.index.position
        edges = [(position(parent), position(child)) for parent, child in graph.edges]
        return Pdag.of_dag(graph, fixed_edges(self._rules, edges, self._intervened_on))

    def __repr__(self) -> str:
        kept = sum(strength >= self.threshold for _, _, strength, _ in self._rows)
        return (
            f"<Bootstrap: {self.n_resamples:,} resamples, {kept:,} of {len(self._rows):,} edges "
            f"reach the threshold {self.threshold:.3g}>"
        )
