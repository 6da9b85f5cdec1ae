"""Hill climbing and tabu search over graphs."""

from __future__ import annotations

from dataclasses import dataclass

from gpubn._backends import backend_status
from gpubn._errors import check_whole
from gpubn._graphs.dag import Graph, as_dag
from gpubn._scoring.scorer import Dag, by_position
from gpubn.search._ascent import NEVER
from gpubn.search._method import Method, as_method
from gpubn.search._moves import Moves
from gpubn.search._run import Run

_MOST_UNCOMPILED = 64


@dataclass(frozen=True)
class HillClimb(Method):
    """Apply the best addition, deletion or reversal of an edge, until none helps.

    Attributes:
        start: A graph, or another method whose result is the start. Required edges are added.
    """

    start: Graph | Method | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", _checked_start(self.start))

    def _search(self, run: Run) -> Dag:
        return climb(run, _starting_graph(run, self.start))


@dataclass(frozen=True)
class Tabu(Method):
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

    def _search(self, run: Run) -> Dag:
        return climb(run, _starting_graph(run, self.start), self.length)


def climb(run: Run, start: Dag, tabu_length: int = 0, *, aside: bool = False) -> Dag:
    """A climb that is only an `aside` of another method is compiled only if it is large."""
    run.tick("climbing")
    brief = aside and run.n <= _MOST_UNCOMPILED
    plain = brief or run.scorer.counter.backend_name == "numpy" or not backend_status("cpu").usable
    moves = Moves(run, start, compiled=not plain)
    while True:
        best = _ascend(run, moves)
        if not _escape(run, moves, tabu_length):
            return best


def _ascend(run: Run, moves: Moves) -> Dag:
    while True:
        run.offer(dag := moves.dag, moves.score)
        run.tick("climbing")
        if not (n_moves := moves.make(run.tolerance, run.n)):
            return dag
        run.iterations += n_moves


def _escape(run: Run, moves: Moves, length: int) -> bool:
    """Walk away from an optimum; true if that reaches a better graph."""
    frozen: list[tuple[int, int]] = []
    enough = moves.score + run.tolerance
    while len(frozen) < length and moves.score <= enough and moves.make(NEVER // 2, 1):
        run.tick("leaving an optimum")
        frozen.append(moves.last_pair)
        moves.freeze_or_thaw(*frozen[-1])
        run.iterations += 1
    for pair in frozen:
        moves.freeze_or_thaw(*pair)
    return moves.score > enough


def _checked_start(start: Graph | Method | str | None) -> Graph | Method | None:
    if start is None:
        return None
    return as_method(start) if isinstance(start, str | Method) else as_dag(start)


def _starting_graph(run: Run, start: Graph | Method | str | None) -> Dag:
    if isinstance(start, str | Method):
        dag = as_method(start)._search(run)
        run.order = None
        return dag
    if start is None:
        return run.rules.required
    given = by_position(as_dag(start), run.rules.index, "the start graph")
    dag = [tuple(sorted({*a, *b})) for a, b in zip(given, run.rules.required, strict=True)]
    what = "The start graph" + (", with the required edges," if dag != given else "")
    run.rules.check_dag(dag, what)
    names = run.rules.index.names
    as_dag([(names[x], names[y]) for y, parents in enumerate(dag) for x in parents], what)
    return dag
