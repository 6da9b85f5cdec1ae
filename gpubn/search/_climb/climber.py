"""A graph under hill climbing, and the scoring that its moves wait for.

A move makes one or two new families, whose neighbours must then be scored. Scoring is cheap only
in batches. So when a family is missing, the climb is rehearsed on a copy of the graph for many
moves more, and every family that the rehearsal meets joins the batch. The real climb then finds
most of what it needs, and its moves are still exactly the greedy ones.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter

import numpy as np

from gpubn._arrays import Integers
from gpubn._families import Dag, ascending, padded, set_sizes, unpadded
from gpubn._memory import require_memory
from gpubn.search._climb.graph import NEVER, UNKNOWN, Graph, Known, Scratch
from gpubn.search._climb.moves import make_moves
from gpubn.search._method import Problem

# A rehearsal makes one move for so many variables, within these limits.
_VARIABLES_A_MOVE, _MIN_REHEARSED, _MAX_REHEARSED = 2, 32, 256
_SLOTS_A_MOVE = 4
_SCORES_AT_ONCE = 1 << 20


class Climber:
    def __init__(self, problem: Problem, dag: Dag) -> None:
        n, self._score, self._rules = problem.n, problem.score, problem.rules
        require_memory(24.0 * n * n, f"Climbing over {n:,} columns", "Use fewer columns.")
        self._horizon = min(max(n // _VARIABLES_A_MOVE, _MIN_REHEARSED), _MAX_REHEARSED)
        self._known = _known_families(dag, n + _SLOTS_A_MOVE * self._horizon)
        self._graph = _graph_of(dag)
        self._score_missing()

    @property
    def dag(self) -> Dag:
        return unpadded(self._known.parents[self._graph.slots])

    @property
    def total(self) -> int:
        return int(self._known.scores[self._graph.slots, self._score.variables].sum())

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
        rehearsal = Graph._make(array.copy() for array in self._graph)
        self._run(rehearsal, pairs, min_gain, most, rehearsing=True)
        self._score_missing()
        return made if len(made) else self._move(min_gain, most, tabu)

    def _run(
        self, graph: Graph, tabu: Integers, min_gain: int, most: int, *, rehearsing: bool
    ) -> Integers:
        n, made = self._score.n, np.empty((most, 2), dtype=np.int64)
        scratch = Scratch(
            parents=np.empty_like(self._known.parents[0]),
            bits=np.empty_like(graph.children[0]),
            listed=np.empty(n, dtype=np.int64),
            is_listed=np.zeros(n, dtype=np.bool_),
        )
        run = make_moves.for_steps(n * (n + 10 * most) / 2)
        return made[: run(graph, self._known, scratch, tabu, min_gain, rehearsing, made)]

    def _score_missing(self) -> None:
        known, n = self._known, self._score.n
        missing = np.flatnonzero(~known.is_scored)
        if len(missing) == n and known.parents[missing].max() < 0 < self._rules.parent_limit:
            # Scored together, the sets of one parent cost half as much: each pair serves twice.
            known.scores[:n] = self._score.singles
        else:
            step = max(_SCORES_AT_ONCE // n, self._score.batch_size)
            for first in range(0, len(missing), step):
                self._score_additions(missing[first : first + step])
        self._score_deletions(missing)
        known.is_scored[missing] = True
        # A row must have room for one more parent, and then for its end.
        if known.parents[missing, -2].max() >= 0:
            wider = np.hstack([known.parents, np.full_like(known.parents[:, :2], -1)])
            self._known = known._replace(parents=wider)

    def _score_additions(self, slots: Integers) -> None:
        known, score = self._known, self._score
        is_full = set_sizes(known.parents[slots]) >= self._rules.parent_limit
        if len(full := slots[is_full]):
            known.scores[full] = NEVER
            known.scores[full, known.child[full]] = score.families(
                known.child[full], known.parents[full]
            )
        if len(rest := slots[~is_full]):
            known.scores[rest] = score.additions(known.child[rest], known.parents[rest])

    def _score_deletions(self, slots: Integers) -> None:
        """Also rule out the moves that would break a constraint."""
        known, rules = self._known, self._rules
        rows, places = np.nonzero(known.parents[slots] >= 0)
        if len(rows):
            children, smaller = known.child[slots[rows]], known.parents[slots[rows]]
            deleted = smaller[np.arange(len(rows)), places]
            smaller[np.arange(len(rows)), places] = -1
            known.scores[slots[rows], deleted] = self._score.families(children, ascending(smaller))
        for slot in slots if rules.constrained else ():
            child = known.child[slot]
            is_fixed = ~rules.allowed[child] | rules.is_required[child, : rules.n]
            is_fixed[child] = False
            known.scores[slot, is_fixed] = NEVER


def _known_families(dag: Dag, n_slots: int) -> Known:
    """The first slots hold the graph's families, which are yet to be scored."""
    n, given = len(dag), padded(dag)
    child = np.full(n_slots, -1, dtype=np.int32)
    parents = np.full((n_slots, given.shape[1] + 2), -1, dtype=np.int32)
    child[:n], parents[:n, : given.shape[1]] = np.arange(n), given
    scores = np.empty((n_slots, n), dtype=np.int64)
    return Known(child, parents, scores, child < 0, np.zeros(n_slots, dtype=np.int64))


def _graph_of(dag: Dag) -> Graph:
    n, variables = len(dag), np.arange(len(dag))
    children, descendants = np.zeros((2, n, -(-n // 8)), dtype=np.uint8)
    descendants[variables, variables >> 3] = 1 << (variables & 7)
    order = list(TopologicalSorter(dict(enumerate(dag))).static_order()) if any(dag) else []
    for child in reversed(order):
        for parent in dag[child]:
            children[parent, child >> 3] |= 1 << (child & 7)
            descendants[parent] |= descendants[child]
    return Graph(variables, np.full(n, UNKNOWN), children, descendants)
