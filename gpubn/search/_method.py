"""What every search method is: what it is given, what it gives back, and how it is run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np

from gpubn._errors import GpubnError, check_choice
from gpubn._families import Dag, Families
from gpubn._family_scores import FamilyScores
from gpubn._graphs.pdag import Pdag
from gpubn._independence import TestChoice, Tester
from gpubn._local_score import Listed, LocalScore
from gpubn._notes import Level, Note
from gpubn._progress import on_progress
from gpubn.search._monitor import Monitor, OutOfTime
from gpubn.search._rules import Rules

StopReason = Literal["converged", "time_limit", "interrupted"]
Answer = TypeVar("Answer")

METHODS: dict[str, type["Method"]] = {}
_ENDINGS = {
    "time_limit": "The time limit ended the search; this is the best graph so far.",
    "interrupted": "The search was interrupted; this is the best graph so far.",
}


@dataclass(frozen=True)
class Stop:
    reason: StopReason
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Outcome:
    dag: Dag
    # The order that the graph was built from, if there is one.
    order: list[int] | None = None
    # Whether no graph within the rules scores higher.
    optimal: bool = False
    stop_reason: StopReason = "converged"
    notes: tuple[Note, ...] = ()
    # The directions that the search decided, if it found those first and the graph from them.
    pdag: Pdag[int] | None = None
    # The parent sets that it used on the way, which a search that starts from here tries again.
    visited: Families | None = None
    # What the score would lose without each edge (parent, child), in nats, if the search knows.
    gains: dict[tuple[int, int], float] | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """Find the acyclic graph that scores best within the rules."""

    score: LocalScore
    rules: Rules
    seed: int = 0
    # It changes the time that a search takes, and never its answer.
    threads: int = 1
    # The answer for a similar score. A search may start from it, or ignore it.
    start: Outcome | None = None
    # Independence tests on the score's rows, for a search that starts from PC's graph.
    tests: Callable[[TestChoice], Tester] | None = None

    @property
    def n(self) -> int:
        return self.rules.n

    def random(self) -> np.random.Generator:
        """A new generator, which always gives the same numbers."""
        return np.random.default_rng(self.seed)

    def random_order(self) -> list[int]:
        """One in which every variable follows its required parents."""
        return self.rules.repaired(self.random().permutation(self.n).tolist())

    @cached_property
    def listed(self) -> FamilyScores | None:
        """If the score is only a list of scored sets: those of them that obey the rules."""
        if not (isinstance(self.score, Listed) and (sets := self.score.listed())):
            return None
        return sets.only(self.rules.permit(sets.children, sets.parents))

    def feasible_order(self, sets: FamilyScores) -> list[int]:
        """An order in which every variable has one of these sets."""
        order = sets.longest_order()
        if left := set(range(self.n)).difference(order):
            raise GpubnError(
                "The parent sets allow no acyclic graph: none is left for "
                f"{self.rules.index.names[min(left)]!r}. "
                "Add its empty set, or loosen the constraints."
            )
        return order

    def first_graph(self) -> Dag:
        """A graph within the rules that takes no scoring to find."""
        if (sets := self.listed) is None:
            return self.rules.required
        return sets.parent_sets(sets.rows_for_order(self.feasible_order(sets)))


@dataclass(frozen=True)
class Method:
    """What the search methods have in common. It is not for subclassing."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            METHODS[name] = cls

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        """Find a graph, and offer each better one on the way to `monitor`."""
        raise NotImplementedError

    def _n_families(self, n: int, max_parents: int | None) -> float:
        """Roughly how many families it scores among n variables. A back end is chosen by this."""
        return 3.0 * n * n

    def _n_tables(self, n: int, max_parents: int | None, sampled_share: float) -> float:
        """The same work in passes over all rows, where a sample has this share of them."""
        return self._n_families(n, max_parents)


def as_method(method: str | Method) -> Method:
    if isinstance(method, Method) and type(method) is not Method:
        return method
    return METHODS[check_choice("method", method, sorted(METHODS))]()


def run_search(
    search: Callable[[Problem, Monitor], Outcome], problem: Problem, monitor: Monitor
) -> Outcome:
    return run_until_stopped(lambda: search(problem, monitor), monitor, problem.first_graph)


def attempt(work: Callable[[], Answer], monitor: Monitor) -> Answer | Stop:
    """The work's answer, or what ended it before it had one."""
    try:
        with on_progress(monitor.tick):
            return work()
    except OutOfTime as late:
        return Stop("time_limit", late.args)
    except KeyboardInterrupt:
        return Stop("interrupted")


def run_until_stopped(
    search: Callable[[], Outcome], monitor: Monitor, first_graph: Callable[[], Dag]
) -> Outcome:
    """Run any search so that the time limit and Ctrl-C still leave a graph."""
    ended = attempt(search, monitor)
    if not isinstance(ended, Stop):
        return ended
    if monitor.if_stopped is not None:
        found = monitor.if_stopped()
    else:
        found = Outcome(first_graph() if monitor.best is None else monitor.best)
    ending = Note(_ENDINGS[ended.reason], "stopped", Level.DOUBT)
    return replace(found, stop_reason=ended.reason, notes=(*found.notes, *ended.notes, ending))
