"""PC's last stage: direct the skeleton, and choose one DAG of that class within the rules."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import networkx as nx
import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._families import Parents, as_batch, without_parent
from gpubn._graphs.pdag import Pdag
from gpubn._notes import Level, Note
from gpubn.search._method import Outcome
from gpubn.search._pc.colliders import Triples, by_first_separator
from gpubn.search._pc.skeleton import Skeleton
from gpubn.search._rules import Rules

Arrow: TypeAlias = tuple[int, int]
# The scores of a batch of families: −inf for too few rows, or for a form that is not allowed.
Scorer: TypeAlias = Callable[[Positions, Positions], Floats]

_MIN_EARLY_PARENTS, _MAX_NAMED = 2, 5
_NO_DAG = Note(
    "The tests contradict each other, so no DAG has exactly the colliders that they show. The "
    "graph is an acyclic orientation of PC's edges; cpdag(result) leaves the doubtful ones "
    "undirected.",
    "contradictory_tests",
    Level.DOUBT,
)


def conclusion(
    skeleton: Skeleton,
    triples: Triples,
    scores: Scorer,
    max_parents: int,
    adjacent: Flags | None = None,
) -> Outcome:
    rules, adjacent = skeleton.rules, skeleton.adjacent if adjacent is None else adjacent
    known, on_cycles = _known_arrows(skeleton, adjacent)
    pairs = [(a, b) for a, b in np.argwhere(np.triu(adjacent)).tolist()]
    cut = {*on_cycles, *((b, a) for a, b in on_cycles)}
    arrows = {(end, b) for a, b, c in triples.colliders.tolist() for end in (a, c)}
    found = Pdag.from_skeleton(
        range(rules.n),
        [pair for pair in pairs if pair not in cut],
        arrows,
        known=known,
        ambiguous=[*map(tuple, triples.ambiguous.tolist()), *_unshielded_by(cut, adjacent)],
    )
    graph, is_consistent = found.extension()
    is_consistent &= arrows <= set(found.directed) | cut | {(b, a) for a, b in known}
    dag = [tuple(sorted(graph.pred[x])) for x in range(rules.n)]
    too_many, unscored = _trim(skeleton, dag, scores, max_parents)

    edges = [(parent, child) for child, parents in enumerate(dag) for parent in parents]
    directed = set(found.directed)
    pdag = Pdag(
        found.nodes,
        tuple(edge for edge in edges if edge in directed),
        tuple(edge for edge in edges if edge not in directed),
    )
    left_out = {
        "the constraints direct them round a cycle": on_cycles,
        "a variable had more parents than max_parents": too_many * skeleton.is_complete,
        "a family had too few rows for a score, or a form that the score rules out": unscored,
    }
    notes = [*skeleton.tester.notes, *[_NO_DAG] * (not is_consistent)]
    notes += [_left_out(rules, some, why) for why, some in left_out.items() if some]
    return Outcome(dag, pdag=pdag, notes=tuple(notes))


def early_conclusion(skeleton: Skeleton, scores: Scorer) -> Outcome:
    """What a search that was stopped can say without a further test.

    An unfinished skeleton may be nearly complete, so only each variable's strongest edges stay.
    """
    adjacent, max_parents = skeleton.adjacent, skeleton.rules.parent_limit
    note = "PC had found its edges, and directed them by the first separating sets, not by a vote."
    if not skeleton.is_complete:
        max_parents = min(max(skeleton.depth, _MIN_EARLY_PARENTS), max_parents)
        is_tested = skeleton.is_open & np.isfinite(skeleton.doubt)
        ranked = np.argsort(np.where(is_tested, skeleton.doubt, np.inf), axis=1, kind="stable")
        is_strong = np.zeros_like(is_tested)
        np.put_along_axis(is_strong, ranked[:, :max_parents], True, axis=1)
        adjacent = (is_strong | is_strong.T) & is_tested | skeleton.is_required
        note = (
            f"PC was at depth {skeleton.depth}, with {skeleton.adjacent.sum() // 2:,} edges left. "
            f"The graph has only the {max_parents} strongest at each variable. A lower max_depth "
            "lets it finish."
        )
    triples = by_first_separator(skeleton, adjacent)
    outcome = conclusion(skeleton, triples, scores, max_parents, adjacent)
    return replace(outcome, notes=(*outcome.notes, Note(note, "stopped", Level.DOUBT)))


def _known_arrows(skeleton: Skeleton, adjacent: Flags) -> tuple[list[Arrow], list[Arrow]]:
    """The edges that the rules allow only one way, less the weakest of each cycle; and those."""
    one_way = adjacent & ~skeleton.may_be_parent
    graph: nx.DiGraph[int] = nx.DiGraph([(a, b) for a, b in np.argwhere(one_way).tolist()])
    on_cycles = []
    while not nx.is_directed_acyclic_graph(graph):
        cycle = [(edge[0], edge[1]) for edge in nx.find_cycle(graph)]
        on_cycles.append(max((x for x in cycle if skeleton.is_open[x]), key=skeleton.doubt.item))
        graph.remove_edge(*on_cycles[-1])
    return list(graph.edges), on_cycles


def _unshielded_by(cut: set[Arrow], adjacent: Flags) -> list[tuple[int, int, int]]:
    """The triples that only lack their third edge because it was cut. No test speaks of them."""
    return [(a, b, c) for a, c in cut for b in np.flatnonzero(adjacent[a] & adjacent[c]).tolist()]


def _trim(
    skeleton: Skeleton, dag: list[Parents], scores: Scorer, max_parents: int
) -> tuple[list[Arrow], list[Arrow]]:
    """Remove the weakest parents in place: those beyond the limit, and those that cost a score."""

    def remove_weakest(child: int) -> Arrow:
        free = (x for x in dag[child] if skeleton.is_open[child, x])
        parent = max(free, key=skeleton.doubt[child].item)
        dag[child] = without_parent(dag[child], parent)
        return parent, child

    required, too_many, unscored = skeleton.rules.required, [], list[Arrow]()
    for child in range(len(dag)):
        while len(dag[child]) > max(max_parents, len(required[child])):
            too_many.append(remove_weakest(child))
    suspects = list(range(len(dag)))
    while suspects := [x for x in suspects if dag[x] != required[x]]:
        are_scored = np.isfinite(scores(*as_batch([(x, dag[x]) for x in suspects])))
        suspects = [x for x, is_scored in zip(suspects, are_scored, strict=True) if not is_scored]
        unscored += map(remove_weakest, suspects)
    return too_many, unscored


def _left_out(rules: Rules, edges: list[Arrow], why: str) -> Note:
    named = ", ".join(rules.edge_name(*edge) for edge in edges[:_MAX_NAMED])
    more = f" and {len(edges) - _MAX_NAMED:,} more" if len(edges) > _MAX_NAMED else ""
    columns = dict.fromkeys(rules.index.names[end] for edge in edges for end in edge)
    text = f"The weakest of PC's edges were left out where {why}: {named}{more}."
    return Note(text, "edges_left_out", Level.DOUBT, columns)
