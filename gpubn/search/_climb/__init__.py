"""Hill climbing and tabu search over graphs.

A move makes one or two new families, whose neighbours must then be scored. Scoring is cheap only
in batches. So when a family is missing, the climb is rehearsed on a copy of the graph for many
moves more, and every family that the rehearsal meets joins the batch. The real climb then finds
most of what it needs, and its moves are still exactly the greedy ones. A family with a parent
deleted is mostly a neighbour of one that was scored before, and is not asked for again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from gpubn._arrays import Integers, Positions
from gpubn._errors import check_whole
from gpubn._families import Dag, less_one_parent, padded, set_sizes, unpadded
from gpubn._graphs.dag import Graph, as_dag, by_position
from gpubn._graphs.notation import is_graph_text
from gpubn._memory import require_memory
from gpubn.search._climb.moves import (
    NEVER,
    UNKNOWN,
    ClimbGraph,
    ClimbScratch,
    Slots,
    make_moves,
    recall_deletions,
)
from gpubn.search._method import Method, Outcome, Problem, as_method
from gpubn.search._monitor import Monitor

# A rehearsal makes so many moves for each variable, within these limits. It goes further where a
# call costs more than the families that turn out not to be needed.
_MOVES_A_VARIABLE, _MOVES_IF_CALLS_COST, _MIN_REHEARSED, _MAX_REHEARSED = 0.5, 2, 32, 256
_SLOTS_A_MOVE = 4
_SCORES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class HillClimb(Method, name="hc"):
    """Apply the best addition, deletion or reversal of an edge, until none helps.

    Attributes:
        start: A graph, or another method whose result is the start. Required edges are added.
    """

    start: Graph | Method | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", _checked_start(self.start))

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        return hill_climb(problem, monitor, _starting_graph(problem, monitor, self.start))

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return _with_start(self.start, n, max_parents)


@dataclass(frozen=True)
class Tabu(Method, name="tabu"):
    """Hill climbing that goes on through worse graphs, and returns the best that it saw.

    Attributes:
        start: As for `HillClimb`.
        length: Past the first optimum, a pair of variables whose edge changed is left alone for
            this many moves. The search ends after as many moves in a row without a new best.
    """

    start: Graph | Method | str | None = None
    length: int = 10

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", _checked_start(self.start))
        check_whole("length", self.length)

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        start = _starting_graph(problem, monitor, self.start)
        return Outcome(climb(problem, monitor, start, self.length))

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return _with_start(self.start, n, max_parents)


def hill_climb(problem: Problem, monitor: Monitor, start: Dag) -> Outcome:
    """`climb` with no tabu list. It ends on its best graph, and so knows what each edge gains."""
    monitor.tick("climbing")
    climber = Climber(problem, start, None)
    return Outcome(_ascend(problem, monitor, climber), gains=climber.gains())


def climb(
    problem: Problem, monitor: Monitor, start: Dag, tabu_length: int = 0, horizon: int | None = None
) -> Dag:
    """`horizon` is how many moves a rehearsal looks ahead. It never changes the answer."""
    monitor.tick("climbing")
    climber = Climber(problem, start, horizon)
    before = -math.inf
    while True:
        best = _ascend(problem, monitor, climber)
        is_higher, before = climber.total > before, climber.total
        if not (is_higher and _escape(problem, monitor, climber, tabu_length)):
            return best


def _ascend(problem: Problem, monitor: Monitor, climber: Climber) -> Dag:
    """Climb to a local optimum."""
    total = climber.total
    while True:
        monitor.count_iterations(climber.ascend())
        before, total = total, climber.total
        monitor.offer(dag := climber.dag, total / problem.score.scale)
        # Among nearly collinear numbers, the gains that were foreseen may be mere rounding.
        if total <= before:
            return dag
        monitor.tick("climbing")


def _escape(problem: Problem, monitor: Monitor, climber: Climber, length: int) -> bool:
    """Walk away from an optimum; true if that reaches a better graph."""
    tabu: list[list[int]] = []
    to_beat = climber.total + problem.score.tolerance
    while len(tabu) < length and climber.total <= to_beat and (pair := climber.step(tabu)):
        monitor.tick("leaving an optimum")
        monitor.count_iterations()
        tabu.append(pair)
    climber.release(tabu)
    return climber.total > to_beat


def _with_start(start: object, n: int, max_parents: int | None) -> float:
    return 3.0 * n * n + (start._n_families(n, max_parents) if isinstance(start, Method) else 0)


def _checked_start(start: Graph | Method | str | None) -> Graph | Method | None:
    if start is None:
        return None
    if isinstance(start, Method) or (isinstance(start, str) and not is_graph_text(start)):
        return as_method(start)
    return as_dag(start)


def _starting_graph(problem: Problem, monitor: Monitor, start: Graph | Method | str | None) -> Dag:
    if isinstance(start, str | Method):
        return as_method(start)._search(problem, monitor).dag
    rules = problem.rules
    if start is None:
        return rules.required
    given = by_position(as_dag(start), rules.index, "the start graph")
    dag = [tuple(sorted({*a, *b})) for a, b in zip(given, rules.required, strict=True)]
    what = "The start graph" + (", with the required edges," if dag != given else "")
    rules.check_dag(dag, what)
    names = rules.index.names
    as_dag([(names[x], names[y]) for y, parents in enumerate(dag) for x in parents], what)
    return dag


class Climber:
    """A graph under hill climbing, and the scoring that its moves wait for."""

    def __init__(self, problem: Problem, dag: Dag, horizon: int | None) -> None:
        n, self._score, self._rules = problem.n, problem.score, problem.rules
        require_memory(24.0 * n * n, f"Climbing over {n:,} columns", "Use fewer columns.")
        n_moves = int(
            n * (_MOVES_IF_CALLS_COST if self._score.batch_size > 1 else _MOVES_A_VARIABLE)
        )
        self._horizon = horizon or min(max(n_moves, _MIN_REHEARSED), _MAX_REHEARSED)
        self._known = _known_families(dag, n + _SLOTS_A_MOVE * self._horizon)
        self._graph = _graph_of(dag)
        self._score_missing()

    @property
    def dag(self) -> Dag:
        return unpadded(self._known.parents[self._graph.slots])

    @property
    def total(self) -> int:
        return int(self._known.scores[self._graph.slots, self._score.variables].sum())

    def gains(self) -> dict[tuple[int, int], float] | None:
        """What the score would lose without each edge, unless a constraint keeps one."""
        known, slots = self._known, self._graph.slots
        children, places = np.nonzero(known.parents[slots] >= 0)
        parents = known.parents[slots[children], places]
        without = known.scores[slots[children], parents]
        if (without <= self._score.floor).any():
            return None
        nats = (known.scores[slots[children], children] - without) / self._score.scale
        edges = zip(parents.tolist(), children.tolist(), strict=True)
        return dict(zip(edges, nats.tolist(), strict=True))

    def ascend(self) -> int:
        """Make some of the moves that gain, and say how many. There are none at an optimum."""
        return len(self._move(self._score.tolerance, self._horizon, ()))

    def step(self, tabu: Sequence[Sequence[int]]) -> list[int] | None:
        """Make the best move, though it lose, that touches no pair in `tabu`. Returns its pair."""
        made = self._move(NEVER, 1, tabu)
        return list(made[0]) if len(made) else None

    def release(self, tabu: Sequence[Sequence[int]]) -> None:
        """These pairs are no longer tabu, so their moves must be looked at again."""
        self._graph.bounds[[x for pair in tabu for x in pair]] = UNKNOWN

    def _move(self, min_gain: int, most: int, tabu: Sequence[Sequence[int]]) -> Integers:
        known, pairs = self._known, np.array(tabu, dtype=np.int64).reshape(-1, 2)
        known.idle[:] += 1
        known.idle[self._graph.slots] = 0
        made = self._run(self._graph, pairs, min_gain, most, rehearsing=False)
        if known.is_scored.all():
            return made
        rehearsal = ClimbGraph._make(array.copy() for array in self._graph)
        self._run(rehearsal, pairs, min_gain, most, rehearsing=True)
        self._score_missing()
        return made if len(made) else self._move(min_gain, most, tabu)

    def _run(
        self, graph: ClimbGraph, tabu: Integers, min_gain: int, most: int, *, rehearsing: bool
    ) -> Integers:
        n, made = self._score.n, np.empty((most, 2), dtype=np.int64)
        scratch = ClimbScratch(
            parents=np.empty_like(self._known.parents[0]),
            bits=np.empty_like(graph.children[0]),
            listed=np.empty(n, dtype=np.int64),
            is_listed=np.zeros(n, dtype=np.bool_),
        )
        run = make_moves.for_steps(n * (n + 10 * most) / 2)
        return made[: run(graph, self._known, scratch, tabu, min_gain, rehearsing, made)]

    def _score_missing(self) -> None:
        known, score, n = self._known, self._score, self._score.n
        missing = np.flatnonzero(~known.is_scored)
        children, parents = known.child[missing], known.parents[missing]
        is_member = parents >= 0
        # [family, place]: the score without that parent.
        without = np.full(parents.shape, UNKNOWN)
        if is_member.any():
            recall_deletions.for_steps(len(missing) * len(known.child))(known, missing, without)
        is_unknown = is_member & (without == UNKNOWN)
        rows, smaller = less_one_parent(parents, ~is_unknown)

        if len(missing) == n and parents.max() < 0 < self._rules.parent_limit:
            # Scored together, the sets of one parent cost half as much: each pair serves twice.
            known.scores[:n] = score.singles
        elif len(missing) + len(rows) <= score.batch_size:
            # There is room in the same call, whose answer includes each family as it stands.
            every = np.concatenate([children, children[rows]]), np.vstack([parents, smaller])
            known.scores[missing], others = np.split(self._additions(*every), [len(missing)])
            without[is_unknown] = others[np.arange(len(rows)), children[rows]]
        else:
            step = max(_SCORES_AT_ONCE // n, score.batch_size)
            for part in (slice(first, first + step) for first in range(0, len(missing), step)):
                known.scores[missing[part]] = self._additions(children[part], parents[part])
            if len(rows):
                without[is_unknown] = score.families(children[rows], smaller)
        known.scores[missing[is_member.nonzero()[0]], parents[is_member]] = without[is_member]
        self._rule_out(missing)
        known.is_scored[missing] = True
        # A row must have room for one more parent, and then for its end.
        if is_member[:, -2].any():
            wider = np.hstack([known.parents, np.full_like(known.parents[:, :2], -1)])
            self._known = known._replace(parents=wider)

    def _additions(self, children: Positions, parents: Positions) -> Integers:
        """A family that has as many parents as it may has only its own score."""
        score, limit = self._score, self._rules.parent_limit
        if limit > parents.shape[1] or not (is_full := set_sizes(parents) >= limit).any():
            return score.additions(children, parents)
        scores = np.full((len(children), score.n), NEVER)
        scores[is_full, children[is_full]] = score.families(children[is_full], parents[is_full])
        if not is_full.all():
            scores[~is_full] = score.additions(children[~is_full], parents[~is_full])
        return scores

    def _rule_out(self, slots: Integers) -> None:
        """No move may break a constraint."""
        known, rules = self._known, self._rules
        for slot in slots if rules.constrained else ():
            child = known.child[slot]
            is_fixed = ~rules.allowed[child] | rules.is_required[child, : rules.n]
            is_fixed[child] = False
            known.scores[slot, is_fixed] = NEVER


def _known_families(dag: Dag, n_slots: int) -> Slots:
    """The first slots hold the graph's families, which are yet to be scored."""
    n, given = len(dag), padded(dag)
    child = np.full(n_slots, -1, dtype=np.int32)
    parents = np.full((n_slots, given.shape[1] + 2), -1, dtype=np.int32)
    child[:n], parents[:n, : given.shape[1]] = np.arange(n), given
    scores = np.empty((n_slots, n), dtype=np.int64)
    return Slots(child, parents, scores, child < 0, np.zeros(n_slots, dtype=np.int64))


def _graph_of(dag: Dag) -> ClimbGraph:
    n, variables = len(dag), np.arange(len(dag))
    children, descendants = np.zeros((2, n, -(-n // 8)), dtype=np.uint8)
    descendants[variables, variables >> 3] = 1 << (variables & 7)
    order = list(TopologicalSorter(dict(enumerate(dag))).static_order()) if any(dag) else []
    for child in reversed(order):
        for parent in dag[child]:
            children[parent, child >> 3] |= 1 << (child & 7)
            descendants[parent] |= descendants[child]
    return ClimbGraph(variables, np.full(n, UNKNOWN), children, descendants)
