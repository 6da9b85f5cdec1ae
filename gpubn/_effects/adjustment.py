"""What to adjust for, by how far the graph can be trusted.

The user's own graph is taken as it stands. A search leaves out weak edges, and their biases add up,
so on a learned graph every column is adjusted for that does not come after the treatment.
"""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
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
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.notation import UNDECIDED
from gpubn._graphs.pdag import Pdag
from gpubn._names import Name, NameIndex, joined, listing, name_key
from gpubn._notes import Level, Note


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
        shares, parents: For a sample of graphs, each strategy's probability, the largest first,
            and the parents that its graphs most often give the treatment.
        no_path: For a sample, the share in which the outcome is no descendant of the treatment.
    """

    _chooser = "The search"

    def __init__(
        self,
        graph: Graph,
        columns: NameIndex,
        treatment: Name,
        outcome: Name,
        by: Name | None,
        cluster: Name | None,
        seed: int,
    ) -> None:
        dag = named_as_in(as_member(graph), columns)
        self.treatment, self.outcome = (_node(x, dag, columns) for x in (treatment, outcome))
        self.by = None if by is None else _node(by, dag, columns)
        self._ends = ends = [self.treatment, self.outcome]
        _require_distinct(treatment=treatment, outcome=outcome, by=by, cluster=cluster)
        self.notes = list(_notes_on_graph(dag, columns, ends))
        dag.add_nodes_from(ends + [self.by] * (by is not None))

        known, nodes = learned_under(dag), NameIndex(dag)
        self._is_learned, self._cluster = known is not None, cluster
        if cluster is not None and cluster in nodes:
            self._cluster = nodes.names[nodes.position(cluster)]
        pdag = learned_pdag(graph, dag) or Pdag((), tuple(dag.edges), ())
        pdag = among(pdag, [x for x in dag if not (self._is_learned and x == self._cluster)])
        self._unmeasured = {name for name in pdag.nodes if name not in columns}
        self.notes += (misspellings := list(_misspellings(self._unmeasured, dag, columns)))

        order = _known_order(known or Constraints())
        order.add_nodes_from(ends)
        self._later = set().union(*(nx.descendants(order, x) for x in ends)) & set(pdag.nodes)
        self._later -= set(ends)
        self._usable = set(pdag.nodes) - self._unmeasured - self._later - set(ends)
        self._earlier = nx.ancestors(order, self.treatment) & self._usable
        self._is_too_late = nx.has_path(order, self.outcome, self.treatment)

        self.shares: dict[Strategy, float] = {}
        self.parents: dict[Strategy, tuple[Name, ...]] = {}
        self.no_path: float | None = None
        self._open_ends: tuple[Name, ...] = ()
        try:
            pdag = self._choose(graph, pdag, seed)
        except GpubnError as error:
            raise GpubnError(" ".join([str(error), *misspellings])) from None
        self.alternatives = list(self._alternatives(pdag)) if self._is_learned else []
        self.notes += self._notes_on_paths()

    def _choose(self, graph: Graph, pdag: Pdag[Name], seed: int) -> Pdag[Name]:
        """Settles the orientations. Returns the part of the class that gives the first."""
        self._open_ends = in_order(pdag.neighbours(self.treatment))
        self.decided, parts = not self._open_ends, parent_choices(pdag, self.treatment)
        self.orientations = {in_order(x.parents(self.treatment)): self._of(x) for x in parts}
        return parts[0]

    @property
    def strategies(self) -> list[Strategy]:
        others = (alternative.strategy for alternative in self.alternatives)
        return list(dict.fromkeys([*self.orientations.values(), *self.shares, *others]))

    @property
    def mediators(self) -> list[Name]:
        return list(dict.fromkeys(x for strategy in self.strategies for x in strategy.front_door))

    @property
    def variables(self) -> list[Name]:
        """The columns that some strategy needs. The cluster is a key, and is not among them."""
        adjusted = (x for strategy in self.strategies for x in strategy.adjustment)
        names = dict.fromkeys([*self._ends, *adjusted, *self.mediators, self.by])
        return [name for name in names if name not in (None, self._cluster)]

    @property
    def is_certain(self) -> bool:
        """Whether an outcome that causes the treatment does so by the user's own word."""
        return not self._is_learned or self._is_too_late

    def settle_clusters(self, *, were_treated: bool) -> bool:
        """Whether the clusters are adjusted for. On a learned graph, only the rows can tell.

        There a cluster comes before the treatment, and is a confounder unless it was treated whole.
        """
        if self._is_learned and not were_treated:
            self._change(lambda names: {*names, self._cluster})
        return any(self._cluster in strategy.adjustment for strategy in self.strategies)

    def leave_out(self, unrecorded: Mapping[Name, str]) -> None:
        """For each of these columns, the rows that all lack it."""
        for name, rows in unrecorded.items():
            text = f"No row{rows} has a value in {name}, so it cannot be adjusted for."
            if not self._is_learned or name in self._earlier or name == self.by:
                raise GpubnError(f"{text} If it is no confounder, leave it out of the graph.")
            self.notes.append(Note(text, "unrecorded", Level.DOUBT, [name]))
        self._change(lambda names: set(names) - set(unrecorded))

    def _change(self, how: Callable[[Iterable[Name]], set[Name]]) -> None:
        def changed(own: Strategy) -> Strategy:
            return (
                own if own.is_reversed else replace(own, adjustment=in_order(how(own.adjustment)))
            )

        self.orientations = {key: changed(x) for key, x in self.orientations.items()}
        self.alternatives = [x._replace(strategy=changed(x.strategy)) for x in self.alternatives]
        self.parents = {changed(x): own for x, own in reversed(self.parents.items())}
        merged: defaultdict[Strategy, float] = defaultdict(float)
        for strategy, share in self.shares.items():
            merged[changed(strategy)] += share
        self.shares = dict(sorted(merged.items(), key=lambda item: -item[1]))

    def _of(self, pdag: Pdag[Name]) -> Strategy:
        found = identify(pdag, self.treatment, self.outcome, self._unmeasured, self._later)
        if found.is_reversed:
            return found
        wanted = {*found.adjustment, *self._earlier}
        consequences = (self._consequences(pdag) | self._later) - wanted
        if self.by is not None and self.by in consequences:
            raise GpubnError(self._against_subgroups("the graph"))
        if self._is_learned and not found.front_door:
            safe = wanted | (self._usable - consequences)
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

    def _against_subgroups(self, where: str) -> str:
        return (
            f"In {where}, {self.by!r} comes after the treatment, so its subgroups would not "
            "compare like with like. If it was fixed before, say so with tiers."
        )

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
                f"{self._chooser} made {joined(left_out)} {_as_a('consequence', left_out)} of "
                f"{treatment} or {outcome}, and so not to be adjusted for. If "
                f"{_are(left_out)} {_as_a('cause', left_out)} instead"
            )
            yield Alternative(text, left_out, Strategy(in_order(self._usable)))
        causes = adjusted - self._earlier - {self.by}
        if self.decided and not strategies[0].is_reversed and (names := in_order(causes)):
            text = (
                f"Only the search says that {treatment} does not affect {joined(names)}. If "
                f"{_are(names)} {_as_a('consequence', names)} of it"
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
        is_said = any(note.kind == "not_in_graph" for note in self.notes)
        has_path = all(strategy.has_path for strategy in self.orientations.values())
        if self.shares:
            has_path = not self._is_too_late or all(x.is_reversed for x in self.shares)
        if is_said or has_path:
            return
        if self._is_too_late:
            text = (
                f"The tiers put {outcome} before {treatment}, which then cannot affect it, so this "
                "estimate is only an association. Check the order of the two names."
            )
        else:
            text = (
                f"The graph {'has' if self.decided else 'may have'} no directed path from "
                f"{treatment} to {outcome}. A weak edge is easily missed, so that does not rule "
                "an effect out."
            )
        level = Level.DOUBT if self._is_too_late or not self._is_learned else Level.ROUTINE
        yield Note(text, "no_path", level, self._ends)


def _as_a(noun: str, names: tuple[Name, ...]) -> str:
    return f"{noun}s" if names[1:] else f"a {noun}"


def _are(names: tuple[Name, ...]) -> str:
    return "they are" if names[1:] else "it is"


def among(pdag: Pdag[Name], nodes: list[Name]) -> Pdag[Name]:
    kept = set(nodes).issuperset
    return Pdag(tuple(nodes), *(tuple(filter(kept, x)) for x in (pdag.directed, pdag.undirected)))


def _known_order(known: Constraints) -> nx.DiGraph[Name]:
    """A path leads from one column to another if the user said that it comes first."""
    order: nx.DiGraph[Name] = nx.DiGraph(list(known.required))
    for number, tier in enumerate(known.tiers):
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


def _notes_on_graph(
    dag: nx.DiGraph[Name], columns: NameIndex, asked: Iterable[Name]
) -> Iterator[Note]:
    for name in asked:
        if name not in dag:
            text = f"The graph lacks {name}, so it counts as having no causes."
            yield Note(text, "not_in_graph", Level.DOUBT, [name])
    marks = [UNDECIDED in attributes for *_, attributes in dag.edges(data=True)]
    if len(marks) > 1 and all(marks) and learned_under(dag) is None:
        text = (
            "A list of edges is taken as it stands. If it was learned, it lacks the weak "
            "confounders: pass the result, or a .json, .dot or .graphml file of it."
        )
        yield Note(text, "edge_list", Level.DOUBT)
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
