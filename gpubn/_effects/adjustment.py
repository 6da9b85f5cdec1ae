"""What to adjust for, by how far the graph can be trusted.

The user's own graph is taken as it stands. A search leaves out weak edges, and their biases add up,
so on a learned graph every column is adjusted for that cannot be a consequence of the treatment.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from typing import NamedTuple

import networkx as nx

from gpubn._effects.identification import (
    Strategy,
    closes_back_doors,
    identify,
    in_order,
    parent_choices,
)
from gpubn._errors import GpubnError
from gpubn._graphs import Graph, as_member, learned_pdag, learned_under, named_as_in
from gpubn._graphs.pdag import Pdag
from gpubn._names import Name, NameIndex, joined, listing, name_key
from gpubn._notes import Level, Note
from gpubn._table import MAX_STATES


class Alternative(NamedTuple):
    """What follows if some learned directions are wrong."""

    # It is said before the estimate, as in "If a and b are causes instead".
    supposition: str
    columns: tuple[Name, ...]
    strategy: Strategy


class Adjustment:
    """The strategies for one effect.

    Attributes:
        orientations: A strategy for each set of parents that the treatment may have.
        decided: Whether all the treatment's edges are directed.
        alternatives: Strategies for a learned graph whose directions are wrong.
    """

    def __init__(
        self,
        graph: Graph,
        columns: NameIndex,
        treatment: Name,
        outcome: Name,
        by: Name | None,
        cluster: Name | None,
    ) -> None:
        dag = named_as_in(as_member(graph), columns)
        self.treatment, self.outcome = (_node(x, dag, columns) for x in (treatment, outcome))
        self.by = None if by is None else _node(by, dag, columns)
        self._ends = ends = [self.treatment, self.outcome]
        _require_distinct(treatment=treatment, outcome=outcome, by=by, cluster=cluster)
        self.notes = list(_notes_on_nodes(dag, columns, ends))
        dag.add_nodes_from(ends + [self.by] * (by is not None))

        known = learned_under(graph, dag)
        nodes, self._is_learned = NameIndex(dag), known is not None
        is_node = cluster is not None and cluster in nodes
        self._cluster = nodes.names[nodes.position(cluster)] if is_node else None
        pdag = learned_pdag(graph, dag) or Pdag((), tuple(dag.edges), ())
        pdag = _among(pdag, [x for x in dag if not (self._is_learned and x == self._cluster)])
        self._unmeasured = {name for name in pdag.nodes if name not in columns}
        self.notes += (misspellings := list(_misspellings(self._unmeasured, dag, columns)))

        order = _known_order(known.tiers, known.required, nodes) if known else nx.DiGraph()
        order.add_nodes_from(ends)
        self._later = set().union(*(nx.descendants(order, x) for x in ends)) & set(pdag.nodes)
        self._later -= set(ends)
        self._usable = set(pdag.nodes) - self._unmeasured - self._later - set(ends)
        self._earlier = (nx.ancestors(order, self.treatment) | {self.by}) & self._usable
        self._is_too_late = nx.has_path(order, self.outcome, self.treatment)

        self._open_ends = in_order(pdag.neighbours(self.treatment))
        self.decided, parts = not self._open_ends, parent_choices(pdag, self.treatment)
        try:
            self.orientations = {in_order(x.parents(self.treatment)): self._of(x) for x in parts}
        except GpubnError as error:
            raise GpubnError(" ".join([str(error), *misspellings])) from None
        self.alternatives = list(self._alternatives(parts[0])) if self._is_learned else []
        self.notes += self._notes_on_paths()

    @property
    def strategies(self) -> list[Strategy]:
        others = (alternative.strategy for alternative in self.alternatives)
        return list(dict.fromkeys([*self.orientations.values(), *others]))

    @property
    def mediators(self) -> list[Name]:
        return list(dict.fromkeys(x for strategy in self.strategies for x in strategy.front_door))

    @property
    def variables(self) -> list[Name]:
        """The columns that some strategy needs. The cluster is a key, and is not among them."""
        adjusted = (x for strategy in self.strategies for x in strategy.adjustment)
        names = dict.fromkeys([*self._ends, *adjusted, *self.mediators, self.by])
        return [name for name in names if name not in (None, self._cluster)]

    def settle_clusters(self, n_clusters: int, *, were_treated: bool) -> bool:
        """Whether the clusters are adjusted for. In a learned graph, only the rows can tell.

        There the column is a confounder, unless whole clusters got one treatment.
        """

        def wider(own: Strategy) -> Strategy:
            names = in_order([*own.adjustment, self._cluster])
            return own if own.is_reversed else replace(own, adjustment=names)

        is_learned = self._is_learned and self._cluster is not None and not were_treated
        if not (is_learned or any(self._cluster in x.adjustment for x in self.strategies)):
            return False
        if n_clusters > MAX_STATES:
            text = (
                f"{self._cluster} has more than the {MAX_STATES} clusters that can be adjusted for"
            )
            if not is_learned:
                raise GpubnError(f"The graph asks too much: {text}. Leave it out of the graph.")
            text += ", so what only differs between them may still confound the effect."
            self.notes.append(Note(text, "clusters", Level.DOUBT, [self._cluster]))
            return False
        if is_learned:
            self.orientations = {key: wider(x) for key, x in self.orientations.items()}
            self.alternatives = [x._replace(strategy=wider(x.strategy)) for x in self.alternatives]
        return True

    def _of(self, pdag: Pdag[Name]) -> Strategy:
        found = identify(pdag, self.treatment, self.outcome, self._unmeasured, self._later)
        if found.is_reversed:
            return found
        wanted = {*found.adjustment, *self._earlier}
        if self.by is not None:
            caused = (
                self._later if self._is_learned else self._consequences(pdag) - {*found.adjustment}
            )
            if self.by in caused:
                raise GpubnError(
                    f"{self.by!r} comes after the treatment, so its subgroups would not compare "
                    "like with like. For by=, choose a column that was fixed before it."
                )
        if self._is_learned and not found.front_door:
            safe = wanted | (self._usable - self._consequences(pdag))
            if not self._unmeasured or closes_back_doors(pdag, self.treatment, self.outcome, safe):
                return replace(found, adjustment=in_order(safe))
        if self.by is None or self.by in found.adjustment:
            return found
        wanted = {*found.adjustment, self.by}
        if found.front_door or not closes_back_doors(pdag, self.treatment, self.outcome, wanted):
            raise GpubnError(
                f"Within the subgroups of {self.by!r}, an unmeasured cause may confound the "
                "effect. Leave out by=, or choose another column."
            )
        return replace(found, adjustment=in_order(wanted))

    def _consequences(self, pdag: Pdag[Name]) -> set[Name]:
        """Of the treatment, or possibly of the outcome, whose edge from it may have been lost."""
        own = nx.descendants(pdag.extension().dag, self.treatment)
        return own | nx.descendants(pdag.to_digraph(), self.outcome)

    def _alternatives(self, pdag: Pdag[Name]) -> Iterator[Alternative]:
        treatment, outcome = self._ends
        strategies = list(self.orientations.values())
        if any(strategy.front_door for strategy in strategies) or self._is_too_late:
            return
        adjusted = set().union(*(strategy.adjustment for strategy in strategies))
        if self.decided and strategies[0].is_reversed:
            adjusted = self._earlier | (self._usable - self._consequences(pdag))
            text = f"The search put {outcome} before {treatment}. If it is the other way round"
            yield Alternative(text, (treatment, outcome), Strategy(in_order(adjusted)))
        if left_out := in_order(self._usable - adjusted):
            text = (
                f"The search made {joined(left_out)} {_as_a('consequence', left_out)} of "
                f"{treatment} or {outcome}, and so not to be adjusted for. If "
                f"{_are(left_out)} {_as_a('cause', left_out)} instead"
            )
            yield Alternative(text, left_out, Strategy(in_order(self._usable)))
        causes = nx.ancestors(pdag.extension().dag, treatment) & adjusted - self._earlier
        if self.decided and not strategies[0].is_reversed and (names := in_order(causes)):
            text = (
                f"The search made {joined(names)} {_as_a('cause', names)} of {treatment}. If "
                f"{_are(names)} {_as_a('consequence', names)} instead"
            )
            yield Alternative(text, names, Strategy(in_order(adjusted - causes)))

    def _notes_on_paths(self) -> Iterator[Note]:
        treatment, outcome = self._ends
        if self._open_ends:
            edges = joined(f"{treatment} — {other}" for other in self._open_ends)
            text = (
                f"The data cannot direct {edges}. "
                "Tiers or a required edge would settle the effect: learn with such constraints."
            )
            yield Note(text, "undecided", Level.DOUBT, [treatment, *self._open_ends])
        if all(strategy.has_path for strategy in self.orientations.values()):
            return
        if self._is_too_late:
            text = (
                f"The tiers put {outcome} before {treatment}, which then cannot affect it, so this "
                "estimate is only an association. Check the order of the two names."
            )
        else:
            text = (
                f"The graph {'has' if self.decided else 'may have'} no directed path from "
                f"{treatment} to {outcome}. A search drops weak edges, so the effect was estimated "
                "all the same."
            )
        level = Level.DOUBT if self._is_too_late or not self._is_learned else Level.ROUTINE
        yield Note(text, "no_path", level, self._ends)


def _as_a(noun: str, names: tuple[Name, ...]) -> str:
    return f"{noun}s" if names[1:] else f"a {noun}"


def _are(names: tuple[Name, ...]) -> str:
    return "they are" if names[1:] else "it is"


def _among(pdag: Pdag[Name], nodes: list[Name]) -> Pdag[Name]:
    kept = set(nodes).issuperset
    return Pdag(tuple(nodes), *(tuple(filter(kept, x)) for x in (pdag.directed, pdag.undirected)))


def _known_order(
    tiers: Iterable[Iterable[Name]], required: Iterable[Iterable[Name]], nodes: NameIndex
) -> nx.DiGraph[Name]:
    """A path leads from one column to another if the user said that it comes first."""

    def spelled(names: Iterable[Name]) -> list[Name]:
        return [nodes.names[nodes.position(name)] for name in names if name in nodes]

    order: nx.DiGraph[Name] = nx.DiGraph()
    for names in map(spelled, required):
        nx.add_path(order, names)
    for number, tier in enumerate(map(spelled, tiers)):
        start, end = (("tier boundary", x) for x in (number, number + 1))
        order.add_edge(start, end)
        order.add_edges_from(edge for name in tier for edge in ((start, name), (name, end)))
    return order


def _require_distinct(**roles: Name | None) -> None:
    seen: dict[str, str] = {}
    for role, name in roles.items():
        if name is not None and (other := seen.setdefault(name_key(name), role)) != role:
            first, second = (
                f"{x}=" if x in ("by", "cluster") else f"the {x}" for x in (other, role)
            )
            raise GpubnError(
                f"{first.capitalize() if first[-1] != '=' else first} and {second} are both "
                f"{name!r}. Name two columns."
            )


def _node(name: Name, dag: nx.DiGraph[Name], columns: NameIndex) -> Name:
    """A column's name, as the graph spells it."""
    nodes = NameIndex(dag)
    if name in nodes and name not in columns:
        raise GpubnError(
            f"The table has no column {name!r}, and a treatment or an outcome must be measured. "
            f"Its columns are {listing(columns.names)}."
        )
    index = nodes if name in nodes else columns
    return index.names[index.position(name)]


def _notes_on_nodes(
    dag: nx.DiGraph[Name], columns: NameIndex, asked: Iterable[Name]
) -> Iterator[Note]:
    for name in asked:
        if name not in dag:
            text = f"The graph lacks {name}, so it counts as having no causes."
            yield Note(text, "not_in_graph", Level.DOUBT, [name])
    if unmeasured := sorted((name for name in dag if name not in columns), key=str):
        text = f"Taken as unmeasured, having no column: {listing(unmeasured)}."
        yield Note(text, "unmeasured", Level.ROUTINE)


def _misspellings(
    unmeasured: Set[Name], dag: nx.DiGraph[Name], columns: NameIndex
) -> Iterator[Note]:
    nodes = NameIndex(dag)
    spare = {name_key(name).casefold(): name for name in columns.names if name not in nodes}
    for name in sorted(unmeasured, key=str):
        for close in difflib.get_close_matches(name_key(name).casefold(), spare, 1, 0.8):
            text = f"If {name!r} is the column {spare[close]!r}, give the two one name."
            yield Note(text, "misspelt", Level.DOUBT, [spare[close]])
