"""Hill climbing and tabu search over graphs."""

from __future__ import annotations

import math
from dataclasses import dataclass

from gpubn._errors import check_whole
from gpubn._families import Dag
from gpubn._graphs.dag import Graph, as_dag, by_position
from gpubn._graphs.notation import is_graph_text
from gpubn.search._climb.climber import Climber
from gpubn.search._method import Method, Outcome, Problem, as_method
from gpubn.search._monitor import Monitor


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
        return Outcome(climb(problem, monitor, _starting_graph(problem, monitor, self.start)))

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


def climb(problem: Problem, monitor: Monitor, start: Dag, tabu_length: int = 0) -> Dag:
    monitor.tick("climbing")
    climber = Climber(problem, start)
    before = -math.inf
    while True:
        best = _ascend(problem, monitor, climber)
        is_higher, before = climber.total > before, climber.total
        if not (is_higher and _escape(problem, monitor, climber, tabu_length)):
            return best


def _ascend(problem: Problem, monitor: Monitor, climber: Climber) -> Dag:
    """Climb to a local optimum."""
    while True:
        before, n_moves = climber.total, climber.ascend()
        monitor.count_iterations(n_moves)
        monitor.offer(dag := climber.dag, climber.total / problem.score.scale)
        # Among nearly collinear numbers, the gains that were foreseen may be mere rounding.
        if climber.total <= before:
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
