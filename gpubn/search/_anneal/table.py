"""The annealing search on a table: anneal on the cached sets, score more sets, and repeat.

Counting is most of the work on a long table. So where the score can be had on a sample of the rows,
the whole search runs on that sample first. If hill climbing on all rows then adds no edge, the
graph has settled. Otherwise the sets next to it are counted, with those that the sample's chains
used at its triangles. Only if these lead to a better graph does annealing start again on all rows.
"""

import math
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from gpubn._arrays import Positions
from gpubn._families import Dag, Families, as_batch, padded
from gpubn._local_score import ScreensTriples, Subsampled
from gpubn.search._anneal.blocks import CHANCE, triangle_corners
from gpubn.search._anneal.chains import CachedMoves, UntilIdle
from gpubn.search._anneal.growth import Growth
from gpubn.search._anneal.loop import RoundSize, Schedule, anneal
from gpubn.search._anneal.splice import Solution
from gpubn.search._climb import hill_climb
from gpubn.search._method import Outcome, Problem
from gpubn.search._monitor import Monitor

# The screen for interactions can be long, so it waits until a time limit would find a good graph.
_ROUND_OF_TRIPLES = 3
# The first round has few sets to choose among, and so is short.
_FIRST_SWEEPS = 10
# A region of a wide table settles after so many rounds without a change.
_CALM_ROUNDS = 2
# Below so many cells more rounds cost next to nothing, and the effort rises up to this many times.
_SMALL_TABLE, _MAX_EXTRA_EFFORT = 100_000, 6
# How many popular sets a round should extend, and how many it could afford at that size.
_N_POPULAR, _AFFORDABLE_POPULAR = 120, 400
# From a good start, the search gives up sooner, and extends only so many popular sets a variable.
_REFINING_EFFORT, _REFINING_POPULAR = 0.5, 0.2
# The finish goes on while a round gains so many nats for each variable.
_FINISHING_ROUND, _MAX_FINISHING_ROUNDS, _FINISHING_GAIN = RoundSize(20, 2), 8, 0.01
# `annealed_order` is a short search.
_ORDER_ROUNDS, _ORDER_ROUND, _ORDER_BREADTH = 4, RoundSize(n_sweeps=12, n_chains=3), 0.5


def anneal_table(problem: Problem, monitor: Monitor, effort: float = 1.0) -> Outcome:
    """Refine the problem's own start, or else the answer for a sample, if either is to be had."""
    start, score = problem.start, problem.score
    if start is None and isinstance(score, Subsampled) and (cheaper := score.subsample()):
        on_sample = monitor.inner()
        rough = anneal_table(replace(problem, score=cheaper), on_sample, effort)
        monitor.count_iterations(on_sample.iterations)
        start = _climbed(problem, monitor, rough)
        if _skeleton(start.dag) <= _skeleton(rough.dag):
            return start  # The other rows show no dependence that the sample missed.
    growth = Growth(problem)
    moves = CachedMoves(problem, monitor, growth.cache, math.ceil(_CALM_ROUNDS * effort))
    finishing = _Finishing(moves, growth, monitor)
    schedule: Schedule
    if start is None or start.visited is None:
        monitor.tick("scoring pairs")
        growth.extend_smallest()
        best = moves.solution(problem.random_order())
        schedule = _FromNothing(moves, growth, monitor, effort)
    else:
        best = _adopted(moves, monitor, start.dag)
        schedule = _Refining(moves, growth, monitor, effort, start.visited)
        if problem.start is None:
            children, parents, _ = start.visited
            is_cornered = np.isin(children, triangle_corners(best.parents))
            growth.cache.add(children[is_cornered], parents[is_cornered])
            before, best = best, anneal(moves, finishing, best, monitor)
            if best.total - before.total <= score.tolerance:
                return start
            if best.total - before.total <= CHANCE * score.scale:
                return _climbed(problem, monitor, replace(start, dag=best.dag))
    best = anneal(moves, schedule, best, monitor)
    while True:
        best = anneal(moves, finishing, best, monitor)
        # The cache holds only the best few additions to each set, so a single edge may still help.
        found = _climbed(problem, monitor, Outcome(best.dag, visited=growth.cache.used()))
        if found.dag == best.dag:
            return found
        before, best = best, _adopted(moves, monitor, found.dag)
        if best.total - before.total <= max(CHANCE * score.scale, finishing.slight_gain(best)):
            return found


def annealed_order(problem: Problem, monitor: Monitor, start: list[int]) -> list[int]:
    """A better order than `start`, from a few short rounds."""
    growth = Growth(problem, _ORDER_BREADTH)
    growth.extend_smallest()
    moves = CachedMoves(problem, monitor, growth.cache)
    first = moves.solution(problem.rules.repaired(start))
    return anneal(moves, _Ordering(growth), first, monitor).order


class _Growing(UntilIdle):
    """The cache grows after every round."""

    def __init__(
        self, moves: CachedMoves, growth: Growth, monitor: Monitor, effort: float, n_popular: int
    ) -> None:
        super().__init__(moves, effort)
        self._growth, self._monitor, self._n_popular = growth, monitor, n_popular

    def after_round(self, number: int, best: Solution) -> None:
        self._monitor.tick("scoring parent sets")
        moves = self._moves
        self._growth.grow(best, moves.ends, moves.visits, moves.movers, self._n_popular)


class _FromNothing(_Growing):
    """From a random order, and a cache of each variable's best single parents."""

    def __init__(self, moves: CachedMoves, growth: Growth, monitor: Monitor, effort: float) -> None:
        extra_effort, n_popular = _affordable(moves.problem)
        super().__init__(moves, growth, monitor, effort * extra_effort, n_popular)
        self.min_rounds, self._screening_effort = _ROUND_OF_TRIPLES + 1, effort

    def before_round(self, number: int, best: Solution) -> RoundSize:
        return self.size._replace(n_sweeps=_FIRST_SWEEPS) if number == 1 else self.size

    def after_round(self, number: int, best: Solution) -> None:
        super().after_round(number, best)
        if number == _ROUND_OF_TRIPLES:
            self._monitor.tick("screening pairs of parents")
            families = _interacting_families(self._moves.problem, self._screening_effort)
            self._growth.cache.add(*families)


class _Refining(_Growing):
    """From the graph that a similar score led to, and the sets visited on the way."""

    def __init__(
        self, moves: CachedMoves, growth: Growth, monitor: Monitor, effort: float, visited: Families
    ) -> None:
        n_popular = int(moves.problem.n * _REFINING_POPULAR)
        super().__init__(moves, growth, monitor, effort * _REFINING_EFFORT, n_popular)
        self._visited = visited

    def before_round(self, number: int, best: Solution) -> RoundSize:
        # This waits until the start is on offer, so that a time limit finds that graph.
        if number == 1:
            self._growth.cache.add(self._visited.children, self._visited.parents)
            self._growth.extend_smallest()
            self._growth.extend_around([best])
        return self.size


class _Finishing(Schedule):
    """Looks closely around the best graph alone, for as long as that pays."""

    max_rounds = _MAX_FINISHING_ROUNDS

    def __init__(self, moves: CachedMoves, growth: Growth, monitor: Monitor) -> None:
        super().__init__(_FINISHING_ROUND)
        self._moves, self._growth, self._monitor = moves, growth, monitor

    def before_round(self, number: int, best: Solution) -> RoundSize:
        self._monitor.tick("scoring parent sets")
        self._growth.extend_around([best])
        self._growth.swap_children([best])
        self._growth.look_past(best, self._moves.movers)
        return self.size

    def slight_gain(self, best: Solution) -> float:
        return _FINISHING_GAIN * len(best.keys) * self._moves.scale

    def patience(self, best: Solution) -> float:
        return 1


class _Ordering(Schedule):
    def __init__(self, growth: Growth) -> None:
        super().__init__(_ORDER_ROUND, _ORDER_ROUNDS)
        self._growth = growth

    def before_round(self, number: int, best: Solution) -> RoundSize:
        self._growth.extend_around([best])
        return self.size


def _adopted(moves: CachedMoves, monitor: Monitor, dag: Dag) -> Solution:
    """A solution that is at least as good as `dag`."""
    monitor.tick("scoring parent sets")
    moves.cache.add(moves.problem.score.variables, padded(dag))
    return moves.solution(list(TopologicalSorter(dict(enumerate(dag))).static_order()))


def _climbed(problem: Problem, monitor: Monitor, found: Outcome) -> Outcome:
    with monitor.uncounted():
        top = hill_climb(problem, monitor, found.dag)
    return replace(found, dag=top.dag, gains=top.gains)


def _skeleton(dag: Dag) -> set[frozenset[int]]:
    return {frozenset((parent, child)) for child, parents in enumerate(dag) for parent in parents}


def _affordable(problem: Problem) -> tuple[float, int]:
    """A factor on the effort, and how many popular sets to extend in each round.

    Both are larger where counting is cheap. However costly it is, a round extends one popular set
    for each variable up to `_N_POPULAR`, and never fewer than one for every two variables.
    """
    n = problem.n
    smallness = _SMALL_TABLE / (n * max(problem.score.n_rows, 1))
    n_popular = min(max(n, int(_AFFORDABLE_POPULAR * smallness)), _N_POPULAR)
    return min(max(smallness, 1), _MAX_EXTRA_EFFORT), max(n_popular, n // 2)


def _interacting_families(problem: Problem, effort: float) -> tuple[Positions, Positions]:
    """Each member of each suspect triple with the other two, and any required ones, as parents."""
    score, rules, triples = problem.score, problem.rules, None
    if isinstance(score, ScreensTriples) and rules.parent_limit > 1:
        triples = score.interacting_triples(effort)
    return as_batch(
        [
            (child, tuple(sorted({*triple, *rules.required[child]} - {child})))
            for triple in ([] if triples is None else triples.tolist())
            for child in triple
        ]
    )
