"""What a graph says about an effect: which variables to adjust for, or why none will do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise

import networkx as nx

from gpubn._errors import GpubnError
from gpubn._graphs.pdag import Pdag
from gpubn._graphs.separation import open_path, reachable
from gpubn._names import Name, canonical_key, listing

MAX_PARENT_SETS = 256


@dataclass(frozen=True)
class Strategy:
    """How a graph lets the effect be estimated."""

    adjustment: tuple[Name, ...] = ()
    # The mediators of a front door, where no adjustment blocks the back door.
    front_door: tuple[Name, ...] = ()
    # The outcome is an ancestor of the treatment, so the effect is 0.
    is_reversed: bool = False
    # Whether a directed path leads from the treatment to the outcome, or the other way.
    has_path: bool = True


def parent_choices(pdag: Pdag[Name], treatment: Name) -> list[Pdag[Name]]:
    """For each set of parents that the treatment can have, the part of the class that gives it."""
    if not pdag.neighbours(treatment):
        return [pdag]
    parts = list(islice(_parent_choices(pdag, treatment), MAX_PARENT_SETS + 1))
    if len(parts) > MAX_PARENT_SETS:
        raise GpubnError(
            f"The undecided edges give {treatment!r} more than {MAX_PARENT_SETS} possible sets of "
            "parents. Learn again with tiers that put its causes before it."
        )
    return parts


def _parent_choices(pdag: Pdag[Name], treatment: Name) -> Iterator[Pdag[Name]]:
    neighbours = in_order(pdag.neighbours(treatment))
    elsewhere = tuple(edge for edge in pdag.undirected if treatment not in edge)
    skeleton: nx.Graph[Name] = nx.Graph([*pdag.directed, *pdag.undirected])
    # Two parents that are not adjacent would make a new collider.
    known = pdag.parents(treatment)
    eligible = [x for x in neighbours if all(skeleton.has_edge(x, parent) for parent in known)]
    cliques = nx.enumerate_all_cliques(skeleton.subgraph(eligible))
    # Independence tests can leave a class that no DAG fits. Then only the local rule applies.
    has_member = pdag.extension().consistent
    for parents in chain([[]], cliques):
        own = [(x, treatment) if x in parents else (treatment, x) for x in neighbours]
        directed = (*pdag.directed, *own)
        if nx.is_directed_acyclic_graph(nx.DiGraph(directed)):
            part = replace(pdag, directed=directed, undirected=elsewhere)
            if not has_member:
                yield part
            elif (member := part.extension()).consistent:
                yield Pdag.of_dag(member.dag, directed)


def identify(
    pdag: Pdag[Name], treatment: Name, outcome: Name, unmeasured: Set[Name], later: Set[Name]
) -> Strategy:
    """The treatment's own edges must be directed. `later` holds the variables of later tiers.

    Its descendants are then the same in every DAG of the class, and so is what blocks a path.
    """
    dag, certain = pdag.extension().dag, replace(pdag, undirected=()).to_digraph()
    if nx.has_path(certain, outcome, treatment):
        return Strategy(is_reversed=True)
    descendants = nx.descendants(dag, treatment)
    mediators = descendants & nx.ancestors(dag, outcome)
    usable = set(dag) - descendants - unmeasured - later - {treatment, outcome}
    # The treatment's parents close the back door. The other parents only sharpen the estimate.
    parents = {parent for x in (treatment, outcome, *mediators) for parent in certain.pred[x]}
    # If any set of usable variables closes it, this one does.
    ancestors = (nx.ancestors(dag, treatment) | nx.ancestors(dag, outcome)) & usable

    back_doors = _without_effects_of(dag, [treatment])
    for adjustment in (parents & usable, ancestors):
        if outcome not in reachable(back_doors, {treatment}, adjustment):
            for spare in in_order(adjustment - parents):
                if outcome not in reachable(back_doors, {treatment}, adjustment - {spare}):
                    adjustment = adjustment - {spare}
            return Strategy(in_order(adjustment), has_path=outcome in descendants)
    for adjustment in (parents & usable, ancestors, set()) if mediators else ():
        if door := _front_door(dag, treatment, outcome, mediators - unmeasured, adjustment):
            return Strategy(in_order(adjustment), in_order(door))

    path = open_path(back_doors, treatment, outcome, ancestors)
    remedy = "Change the tiers"
    if hidden := [name for name in path if name in unmeasured]:
        named = [name for name in hidden if not _is_unnamed(name)]
        remedy = f"Add a column for {listing(named)}" if named else "Measure the common cause"
    raise GpubnError(
        f"The effect of {treatment!r} on {outcome!r} cannot be told from these columns: none of "
        f"them blocks the path {_spelled(dag, path)}, and there is no front door. {remedy}, or "
        "measure a variable through which the whole effect passes."
    )


def closes_back_doors(
    pdag: Pdag[Name], treatment: Name, outcome: Name, adjustment: Set[Name]
) -> bool:
    back_doors = _without_effects_of(pdag.extension().dag, [treatment])
    return outcome not in reachable(back_doors, {treatment}, set(adjustment))


def _front_door(
    dag: nx.DiGraph[Name], treatment: Name, outcome: Name, candidates: Set[Name], given: set[Name]
) -> set[Name]:
    """Mediators that meet Pearl's front-door criterion given the adjustment, or none.

    Leaving out a mediator can only open more back doors for the rest, so those that fail are
    dropped until none does. What remains holds every set that meets the criterion.
    """

    def confounded(door: Set[Name]) -> set[Name]:
        return reachable(_without_effects_of(dag, door), {outcome}, given | {treatment}) & door

    def intercepts(door: Set[Name]) -> bool:
        return not nx.has_path(_without_effects_of(dag, door), treatment, outcome)

    door = set(candidates) - reachable(_without_effects_of(dag, [treatment]), {treatment}, given)
    while failing := confounded(door):
        door -= failing
    if not intercepts(door):
        return set()
    for spare in in_order(door):
        if intercepts(door - {spare}) and not confounded(door - {spare}):
            door.remove(spare)
    return door


def _without_effects_of(dag: nx.DiGraph[Name], causes: Iterable[Name]) -> nx.DiGraph[Name]:
    cut = dag.copy()
    cut.remove_edges_from(list(dag.out_edges(causes)))
    return cut


def _spelled(dag: nx.DiGraph[Name], path: list[Name]) -> str:
    text = str(path[0])
    for before, node in pairwise(path):
        if _is_unnamed(before):
            text += f" ↔ {node}"
        elif not _is_unnamed(node):
            text += f" {'→' if dag.has_edge(before, node) else '←'} {node}"
    return text


def _is_unnamed(node: Name) -> bool:
    """Whether it is the common cause that `a <-> b` stands for."""
    return "<->" in str(node)


def in_order(names: Iterable[Name]) -> tuple[Name, ...]:
    return tuple(sorted(names, key=canonical_key))
