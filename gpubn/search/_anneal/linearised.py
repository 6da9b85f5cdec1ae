"""Annealing where exact scores are costly, since each logistic family takes a fit to all rows.

A stand-in for the score, which needs only the covariance, finds nearly the right edges. That graph
is the sketch. Then only the families next to it are fitted, and annealing chooses among them, until
the best graph has no neighbour left to fit, or the budget of work is spent. The answer for a
similar score, or for a sample of a long table, can take the sketch's place.

A table of numbers alone is first searched with straight lines, which is far quicker, and is all
that it needs if no curve would pay.

A family has interactions if it scores best with a distribution of its own for each combination of
its discrete parents. No linear model shows that, so more families are tried around such a one.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import cast

import networkx as nx
import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._families import (
    Dag,
    Family,
    as_batch,
    padded,
    set_sizes,
    unpadded,
    with_parent,
    without_parent,
)
from gpubn._local_score import Gaussian, Linearisable, Subsampled
from gpubn.search._anneal.chains import CachedMoves
from gpubn.search._anneal.gaussian import anneal_gaussian, overfits
from gpubn.search._anneal.growth import Growth
from gpubn.search._anneal.loop import RoundSize, Schedule, anneal
from gpubn.search._anneal.splice import Solution
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Outcome, Problem
from gpubn.search._monitor import Monitor

# How many new parents each variable tries in a round, and takes on when an edge is turned.
_N_ADDITIONS, _MAX_SPOUSES = 3, 1
_SKETCHING_ROUND, _SHORT_ROUND, _LONG_ROUND = RoundSize(24, 2), RoundSize(12, 2), RoundSize(36, 4)
# The sketch ends after so many rounds that gain less than so many nats for each variable.
# A dense graph has deeper traps, and gets a round for each parent that a variable has.
_PATIENCE, _SLIGHT_GAIN = 3, 0.05
_PATIENCE_WITH_INTERACTIONS = 12
# If no more than this share of the variables has curves, the graph of lines serves as the sketch.
_FEW_DEPARTURES = 0.1
# The seconds of fitting for a table of this size or less, and the share of them after a good start.
_BUDGET, _USUAL_COLUMNS, _USUAL_ROWS, _REFINING = 0.4, 30, 3000, 0.3
# The same for the sketch, a round of which scores about so many families for each parent.
_SKETCHING_BUDGET, _FAMILIES_A_PARENT = 0.4, 10
# What a round takes for each variable, beside its fits.
_SECONDS_A_ROUND = 5e-4
# No family gets more than this share of what is left, so that slow ones leave time for the others.
_LARGEST_SHARE = 0.04


def anneal_linearised(
    problem: Problem, monitor: Monitor, gaussian: Gaussian | None, effort: float = 1.0
) -> Outcome:
    """`gaussian` is the score's straight lines, if all its variables are numbers."""
    score, rough = problem.score, [] if problem.start is None else [problem.start]
    needs_sketch = not rough
    if gaussian and gaussian.departures:
        lines = anneal_gaussian(problem, inner := monitor.inner(), gaussian, effort)
        monitor.offer(lines.dag, score.total(lines.dag))
        monitor.count_iterations(inner.iterations)
        if overfits(gaussian, padded(lines.dag)):
            return lines
        if not (departures := gaussian.departures(lines.dag)).any():
            return lines
        needs_sketch &= bool(departures.mean() > _FEW_DEPARTURES)
        rough.append(lines)
    is_refining = not needs_sketch
    if needs_sketch and isinstance(score, Subsampled) and (sample := score.subsample()):
        rough.insert(
            0, anneal_linearised(replace(problem, score=sample), monitor.inner(), None, effort)
        )
        is_refining = True
    elif needs_sketch:
        rough.insert(0, _sketch(problem, monitor.inner(), effort, rough))
    cache = FamilyCache(problem)
    schedule = _Fitting(problem, monitor, cache, effort * (_REFINING if is_refining else 1))
    for outcome in rough:
        schedule.begin_with(outcome)
    moves = CachedMoves(problem, monitor, cache)
    first = max((moves.solution(_order_of(x)) for x in rough), key=lambda x: x.total)
    return Outcome(anneal(moves, schedule, first, monitor).dag)


def _sketch(problem: Problem, monitor: Monitor, effort: float, starts: list[Outcome]) -> Outcome:
    linear = cast(Linearisable, problem.score).linearised()
    problem = replace(problem, score=linear or problem.score)
    monitor.tick("scoring pairs")
    growth, order = Growth(problem), problem.random_order()
    growth.extend_smallest()
    for start in starts:
        growth.cache.add(problem.score.variables, padded(start.dag))
        order = _order_of(start)
    moves = CachedMoves(problem, monitor, growth.cache)
    best = anneal(moves, _Sketching(moves, growth, effort), moves.solution(order), monitor)
    return Outcome(best.dag, best.order, visited=growth.cache.used())


def _order_of(outcome: Outcome) -> list[int]:
    return outcome.order or list(TopologicalSorter(dict(enumerate(outcome.dag))).static_order())


class _Sketching(Schedule):
    """Short rounds on the stand-in, whose last few nats are not worth looking for."""

    def __init__(self, moves: CachedMoves, growth: Growth, effort: float) -> None:
        super().__init__(_SKETCHING_ROUND, min_rounds=_PATIENCE)
        self._moves, self._growth, self._effort, self._n = moves, growth, effort, moves.problem.n
        self._left = effort * _SKETCHING_BUDGET * max(self._n / _USUAL_COLUMNS, 1) ** 1.25

    def after_round(self, number: int, best: Solution) -> None:
        moves = self._moves
        self._growth.grow(best, moves.ends, moves.visits, moves.movers, self._n // 2)
        score = moves.problem.score
        if isinstance(score, Linearisable):
            n_families = _FAMILIES_A_PARENT * (set_sizes(best.parents) + 1)
            self._left -= float(n_families @ score.seconds(score.variables, best.parents))

    def slight_gain(self, best: Solution) -> float:
        return _SLIGHT_GAIN * self._n * self._moves.scale

    def patience(self, best: Solution) -> float:
        n_parents = float(set_sizes(best.parents).mean())
        return self._effort * max(_PATIENCE, n_parents) if self._left > 0 else 0


class _Fitting(Schedule):
    """Short rounds while the best graph has neighbours to fit, and a long one when it has none.

    Only the long rounds tell whether the search is over.
    """

    def __init__(
        self, problem: Problem, monitor: Monitor, cache: FamilyCache, effort: float
    ) -> None:
        super().__init__(_SHORT_ROUND)
        self._score, self._rules, self._monitor = problem.score, problem.rules, monitor
        self._cache, self._effort, self._saw_interactions = cache, effort, False
        self._visited: list[Family] = []
        self._estimated: set[Family] = set()
        self._seconds = cast(Linearisable, problem.score).seconds
        width, length = (
            max(problem.n / _USUAL_COLUMNS, 1),
            max(problem.score.n_rows / _USUAL_ROWS, 1),
        )
        self._left = effort * _BUDGET * width**1.5 * length**0.75
        self._for_start = 2 * max(effort, 1) * _BUDGET * width * length

    def begin_with(self, rough: Outcome) -> None:
        """Its families are fitted outside the budget. The slowest may be tried in parts only."""
        children, parents = self._score.variables, padded(rough.dag)
        order = np.argsort(seconds := self._seconds(children, parents), kind="stable")
        is_slow = (np.cumsum(seconds[order]) > self._for_start)[np.argsort(order)]
        self._cache.add(children[~is_slow], parents[~is_slow])
        if (visited := rough.visited) is not None and seconds.any():
            self._visited += zip(visited.children.tolist(), unpadded(visited.parents), strict=True)
        if is_slow.any():
            self._fit((x, (p,)) for x in children[is_slow].tolist() for p in rough.dag[x])

    def before_round(self, number: int, best: Solution) -> RoundSize:
        self._left -= self._saw_interactions * _SECONDS_A_ROUND * self._score.n
        self.size = _SHORT_ROUND if self._fit_around(best.dag) else _LONG_ROUND
        return self.size

    def slight_gain(self, best: Solution) -> float:
        return self._score.tolerance if self.size == _LONG_ROUND else math.inf

    def evidence(self, best: Solution) -> float:
        return 1 if self.size == _LONG_ROUND else 0

    def patience(self, best: Solution) -> float:
        """Interactions may call for quite another graph than the sketch, which takes longer."""
        goes_on = self._saw_interactions and self._left > 0
        return self._effort * (_PATIENCE_WITH_INTERACTIONS if goes_on else 1)

    def _fit_around(self, dag: Dag) -> bool:
        """Fit the nearest families that are left, and say whether there were any."""
        self._monitor.tick("fitting regressions")
        graph, families = _digraph(dag), list(enumerate(dag))
        return (
            self._fit(_rewired(dag, graph))
            or self._fit(self._enlarged(families, graph))
            or self._fit(self._visited)
            or self._fit(self._around_interactions(dag, graph))
        )

    def _fit(self, families: Iterable[Family]) -> bool:
        children, parents = as_batch(list(families))
        rows = self._cache.addable(children, parents)
        rows = rows[self._afforded(self._seconds(children[rows], parents[rows]))]
        return self._cache.add(children[rows], parents[rows])

    def _afforded(self, seconds: Floats) -> Integers:
        """The places of the work that the budget allows, the quickest first, which it pays for."""
        order = np.argsort(seconds, kind="stable")
        left = self._left - np.cumsum(seconds[order])
        places = np.sort(order[seconds[order] <= _LARGEST_SHARE * left])
        self._left -= float(seconds[places].sum())
        return places

    def _enlarged(self, families: list[Family], graph: nx.DiGraph[int] | None) -> Iterator[Family]:
        """Each family with its likeliest new parents, which close no cycle in `graph` if given."""
        new = [family for family in dict.fromkeys(families) if family not in self._estimated]
        afforded = self._afforded(self._seconds(*as_batch(new), each=True))
        self._estimated.update(new[at] for at in afforded.tolist())
        families = [family for family in families if family in self._estimated]
        rows = self._cache.additions(families, estimated=True)
        for (child, parents), row in zip(families, rows, strict=True):
            helps = (row > row[child] + self._score.tolerance) & self._rules.allowed[child]
            if graph is not None:
                helps[list(nx.descendants(graph, child))] = False
            ranked = np.flatnonzero(helps)[np.argsort(-row[helps], kind="stable")].tolist()
            yield from ((child, with_parent(parents, x)) for x in ranked[:_N_ADDITIONS])

    def _around_interactions(self, dag: Dag, graph: nx.DiGraph[int]) -> Iterator[Family]:
        """The stand-in is blind to interactions, so beside one, parents are exchanged too."""
        families = list(enumerate(dag))
        children, parents = as_batch([*families, *self._enlarged(families, None)])
        is_interacting = cast(Linearisable, self._score).has_interactions(children, parents)
        interacting = children[is_interacting].tolist()
        self._saw_interactions |= bool(interacting)
        near = {x for child in interacting for x in (child, *nx.all_neighbors(graph, child))}
        stems: list[Family] = []
        for x in sorted(near):
            stems += [(x, dag[x]), (x, ()), *((x, without_parent(dag[x], p)) for p in dag[x])]
            yield from ((p, with_parent(without_parent(dag[x], p), x)) for p in dag[x])
        yield from self._enlarged(stems, graph)
        yield from self._enlarged(stems, None)


def _rewired(dag: Dag, graph: nx.DiGraph[int]) -> Iterator[Family]:
    """The families that it takes to drop an edge, or to turn one."""
    for x, parents in enumerate(dag):
        yield from ((x, without_parent(parents, parent)) for parent in parents)
        for child in graph.successors(x):
            yield x, with_parent(parents, child)
            # Turning an edge loses nothing if x takes on the child's other parents too.
            spouses = set(dag[child]) - {x, *parents}
            if len(spouses) <= _MAX_SPOUSES:
                yield x, tuple(sorted({*parents, child, *spouses}))
            # Without any, a whole path may turn, and then x also loses a parent.
            for parent in () if spouses else parents:
                yield x, with_parent(without_parent(parents, parent), child)


def _digraph(dag: Dag) -> nx.DiGraph[int]:
    graph: nx.DiGraph[int] = nx.empty_graph(len(dag), nx.DiGraph)
    graph.add_edges_from((parent, child) for child, own in enumerate(dag) for parent in own)
    return graph
