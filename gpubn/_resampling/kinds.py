"""The two kinds of sample, and what sets each apart."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from graphlib import TopologicalSorter

import networkx as nx
import numpy as np

from gpubn._draws import Draws
from gpubn._families import Dag
from gpubn._graphs.pdag import Pdag
from gpubn._learning.plan import Plan
from gpubn._names import Edge, Name, counted
from gpubn._notes import condensed, routine_line
from gpubn._resampling.resampler import Outcome
from gpubn._resampling.sample import GraphSample, Origin, Row
from gpubn._table import NO_SCHEMA, Dataset
from gpubn.scores import Score
from gpubn.search._posterior.estimate import Estimate
from gpubn.search._rules import Rules

# About how many DAGs stand for a bootstrap, and the fewest for one resample.
_N_MEMBERS, _MIN_MEMBERS = 1000, 4
# A bootstrap's edge is drawn as an arrow only if this share of the resamples agree on it.
_CLEAR_DIRECTION = 0.6
# An exact posterior gives every pair some probability.
_NEGLIGIBLE = 1e-4
# If two arcs each have more than this share, most graphs have both.
_DECIDED = 0.75


class Bootstrap(GraphSample):
    """What `bootstrap` returns: the graphs that were learned from resamples of the rows.

    In `edges` and `arcs`, an edge whose direction a resample cannot decide counts half each way.
    `graphs` and `ancestors` direct such edges at random. `threshold` is the strength that best
    parts true edges from noise (Scutari and Nagarajan 2013).
    """

    def __init__(
        self,
        columns: Sequence[Name],
        outcomes: Sequence[Outcome],
        rules: Rules,
        *,
        source: tuple[Dataset, Plan] | None = None,
    ) -> None:
        names = tuple(rules.index.names)
        places = {name: at for at, name in enumerate(names)}
        classes = Draws.of([_both_ways(outcome, places) for outcome in outcomes])
        origin = Origin(names, tuple(columns), NO_SCHEMA, None, "auto", frozenset())
        origin = Origin.of(*source, classes.arcs()) if source else origin
        order = [places[name] for name in outcomes[0].order]
        self._hold(origin, classes, order, source[1].seed if source else 0)

    def _hold(self, origin: Origin, classes: Draws, order: Sequence[int], seed: int) -> None:
        """`classes` hold an undecided edge both ways. `order` is that of the first resample."""
        self._classes, self._order, self._seed = classes, tuple(order), seed
        self.n_resamples, halves = len(classes), np.zeros((len(order), len(order)))
        for graph in map(classes.dag, range(len(classes))):
            for child, parents in enumerate(graph):
                for parent in parents:
                    halves[child, parent] += 1 if child in graph[parent] else 2
        self._count(origin, halves, 2 * len(classes), order)
        # The constant nearest to the strengths' distribution function F, in the L1 norm, is F(1/2).
        # Its quantile is the strongest edge that is noise; half a resample more leaves that out.
        noise = max((strength for _, _, strength, _ in self._rows if strength <= 0.5), default=0.0)
        self.threshold = noise + 0.5 / len(classes)

    @cached_property
    def _draws(self) -> Draws:  # type: ignore[override]
        random, n = np.random.default_rng(self._seed), self.n_resamples
        each, classes = max(_N_MEMBERS // n, _MIN_MEMBERS), map(self._classes.dag, range(n))
        return Draws.of([dag for own in classes for dag in _members(own, each, random)])

    def _clear_arrows(self, consensus: nx.DiGraph[Name]) -> set[Edge]:
        return {(a, b) for a, b, _, direction in self._rows if direction >= _CLEAR_DIRECTION}

    def _caption(self) -> str:
        return f"Width: the share of {self.n_resamples:,} resamples that hold the edge."

    def __repr__(self) -> str:
        kept = sum(strength >= self.threshold for _, _, strength, _ in self._rows)
        return (
            f"<Bootstrap: {self.n_resamples:,} resamples, {kept:,} of {len(self._rows):,} edges "
            f"reach the threshold {self.threshold:.3g}>"
        )


def _both_ways(outcome: Outcome, places: Mapping[Name, int]) -> Dag:
    """Each variable's parents, and its neighbours along undecided edges."""
    parents: list[set[int]] = [set() for _ in places]
    for parent, child in [*outcome.edges, *(edge[::-1] for edge in outcome.undecided)]:
        parents[places[child]].add(places[parent])
    return [tuple(sorted(own)) for own in parents]


def _members(graph: Dag, n: int, random: np.random.Generator) -> Iterator[Dag]:
    """Random DAGs of a class. They are uniform where its undecided edges make trees or cliques."""
    edges = [(x, y) for y, own in enumerate(graph) for x in own]
    parts = nx.strongly_connected_components(nx.DiGraph(edges))
    part_of = {x: number for number, part in enumerate(parts) if len(part) > 1 for x in part}
    # An arrow between two parts is no reason to direct an edge within one.
    within = [(x, y) for x, y in edges if part_of.get(x, -1) == part_of.get(y)]
    directed = tuple((x, y) for x, y in within if y not in graph[x])
    undecided = tuple((x, y) for x, y in within if x < y and y in graph[x])
    for _ in range(n):
        nodes = tuple(random.permutation(sorted(part_of)).tolist())
        chosen, dag = Pdag(nodes, directed, undecided).extension().dag, list(graph)
        for y in nodes:
            dag[y] = tuple(x for x in graph[y] if not chosen.has_edge(y, x))
        yield dag


class Posterior(GraphSample):
    """What `posterior` returns: graphs, drawn in proportion to their probability given the table.

    A `strength` is the probability of an edge, and `threshold` keeps those above one half. An edge
    of the consensus whose direction is in doubt points so as to make no collider that most graphs
    lack, and counts as undecided.

    Attributes:
        converged: Whether sampling gave every arc the precision that was asked for.
        exact: Whether the probabilities were summed over all graphs, and not counted in a sample.
        standard_error: The largest of any arc, from sampling and from imputing missing values. It
            is NaN if the work ended before it could be told.
        unsettled: The pairs of columns on which the chains disagree, the worst first.
        stop_reason: `"time_limit"`, `"interrupted"` or, if neither ended the work, `"converged"`.
        notes, criterion, seconds, backend: As those of a `Result`.
    """

    def __init__(
        self, dataset: Dataset, plan: Plan, estimate: Estimate, *, seconds: float, backend: str
    ) -> None:
        if (arcs := estimate.arcs) is not None:
            # Rounding must not bend a rule.
            arcs = np.where(plan.rules.is_required, 1.0, arcs.clip(0, 1) * plan.rules.allowed)
            arcs[plan.rules.is_required.T] = 0.0
        origin = Origin.of(dataset, plan, estimate.draws.arcs() if arcs is None else arcs)
        self._hold(origin, replace(estimate, arcs=arcs), plan.score, seconds, backend)
        self.notes = condensed([*dataset.notes, *estimate.notes])

    def _hold(
        self, origin: Origin, found: Estimate, score: Score | None, seconds: float, backend: str
    ) -> None:
        self._estimate, self._draws, self.n_resamples = found, found.draws, len(found.draws)
        self.converged, self.exact = bool(found.converged), found.arcs is not None
        self.standard_error, self.stop_reason = float(found.standard_error), found.stop_reason
        self.unsettled = [(origin.names[x], origin.names[y]) for x, y in found.unsettled]
        self.notes, self.criterion = list(found.notes), score
        self.seconds, self.backend = seconds, backend
        order = [*TopologicalSorter(dict(enumerate(found.draws.dag(0)))).static_order()]
        if found.arcs is None:
            n = self.n_resamples
            self._count(origin, np.rint(found.draws.arcs() * n), n, order)
        else:
            self._count(origin, found.arcs, 1, order, _NEGLIGIBLE)
        if found.ancestors is not None:
            self._ancestors = found.ancestors.clip(0, 1)
        self.threshold = math.nextafter(0.5, 1) if (self.edges["strength"] == 0.5).any() else 0.5

    @cached_property
    def _directed_rows(self) -> list[Row]:
        """Votes on single edges can make a collider that hardly any graph has."""
        likely = [row for row in self._rows if row[2] > 0.5]
        voted = self._joined(likely)
        shares = nx.get_edge_attributes(voted, "direction")

        def is_decided(parent: Name, child: Name) -> bool:
            near = {parent, *nx.all_neighbors(voted, parent)}
            beside = [shares[other, child] for other in voted.pred[child] if other not in near]
            return bool(shares[parent, child] + max([_DECIDED, *beside]) > 2 * _DECIDED)

        arrows = [edge for edge in voted.edges if is_decided(*edge)]
        order = list(nx.topological_sort(voted))
        dag = Pdag.from_skeleton(order, voted.edges, known=arrows).extension().dag
        turned = [
            (b, a, strength, 1 - share) if dag.has_edge(b, a) else (a, b, strength, share)
            for a, b, strength, share in likely
        ]
        return [*turned, *self._rows[len(likely) :]]

    def _clear_arrows(self, consensus: nx.DiGraph[Name]) -> set[Edge]:
        firm = Pdag.of_dag(consensus, self._origin.fixed).directed
        return {edge for edge in firm if consensus.edges[edge]["direction"] > _DECIDED}

    def _learned_pdag(self) -> Pdag[Name]:
        graph = self.graph
        return Pdag._with_arrows(graph, graph.edges, self._clear_arrows(graph))

    def _caption(self) -> str:
        doubt = "" if self.converged else ", from chains that did not converge"
        return f"Width: the probability of the edge{doubt}."

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        how = "exact" if self.exact else f"{state}, {counted(self.n_resamples, 'graph')}"
        kept = counted(sum(row[2] >= self.threshold for row in self._rows), "edge")
        summary = (
            f"<Posterior: {counted(len(self._names), 'variable')}, {how}, {kept} in the consensus>"
        )
        return f"{summary}\n{routine_line(self.notes)}".rstrip()
