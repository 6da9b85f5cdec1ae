"""Watching a search: its clock, its progress reports, and what it has achieved so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gpubn._families import Dag
from gpubn._progress import seconds_compiling

if TYPE_CHECKING:
    from gpubn.search._method import Outcome

_SECONDS_BETWEEN_REPORTS = 0.1


class Progress(NamedTuple):
    """What a `progress` function is told, up to ten times a second and once at the end.

    Attributes:
        stage: What the search is doing, in a few words.
        seconds: Time since the call began.
        score: The best score so far, or `None` before the first graph.
    """

    stage: str
    seconds: float
    score: float | None

    def __str__(self) -> str:
        best = "" if self.score is None else f", best score {self.score:.3f}"
        return f"{self.seconds:.1f} s: {self.stage}{best}"


Listener: TypeAlias = Callable[[Progress], object]


class OutOfTime(Exception):
    """Unwinds a search whose time is up. Any arguments are `Note`s for the user."""


class Monitor:
    """It holds whatever must outlive a search that is stopped. Scores here are in nats."""

    def __init__(
        self,
        time_limit: float | None = None,
        listener: Listener | None = None,
        began: float | None = None,
    ) -> None:
        """`began` is the `perf_counter` reading from which seconds and the time limit count."""
        self._began = perf_counter() if began is None else began
        self.time_limit = math.inf if time_limit is None else time_limit
        self._listener = listener
        self._outer: Monitor | None = None
        self._stage, self._reported = "starting", -math.inf

        # The graph to return if the search is stopped now.
        self.best: Dag | None = None
        # Works out what to return instead, for a search that has no graph until its end.
        self.if_stopped: Callable[[], Outcome] | None = None
        # (seconds, score) at each gain.
        self.history: list[tuple[float, float]] = []
        self.iterations = 0
        # No graph within the rules scores higher.
        self.upper_bound: float | None = None

    def inner(self, time_limit: float = math.inf) -> Monitor:
        """A monitor for a search within this one, which may use another score.

        It has the same clock, with at most `time_limit` seconds more. Its best graph stands in
        for this monitor's until this one is offered a graph of its own.
        """
        inner = Monitor(min(self.time_limit, self.seconds_spent + time_limit), None, self._began)
        inner._outer = self
        return inner

    @property
    def seconds(self) -> float:
        return perf_counter() - self._began

    @property
    def seconds_spent(self) -> float:
        """Those that count against the limit. A first run gets as far as a later one."""
        return self.seconds - seconds_compiling(self._began)

    @property
    def seconds_left(self) -> float:
        return self.time_limit - self.seconds_spent

    @property
    def has_time_limit(self) -> bool:
        return self.time_limit < math.inf

    @property
    def best_score(self) -> float:
        return self.history[-1][1] if self.history else -math.inf

    def offer(self, dag: Dag, score: float) -> None:
        """Keep `dag` if it is the best so far. It must obey the rules."""
        if score > self.best_score:
            self.history.append((self.seconds, score))
            self.best, outer = tuple(dag), self._outer
            while outer is not None and not outer.history:
                outer.best, outer = self.best, outer._outer

    def count_iterations(self, count: int = 1) -> None:
        self.iterations += count

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """For a finishing touch, whose steps are not of the kind that `iterations` counts."""
        before = self.iterations
        try:
            yield
        finally:
            self.iterations = before

    def tighten_bound(self, upper_bound: float) -> None:
        if self.upper_bound is None or upper_bound < self.upper_bound:
            self.upper_bound = upper_bound

    def tick(self, stage: str | None = None) -> None:
        """Call between steps: it reports progress, and ends the search once time is up."""
        self._stage, seconds = stage or self._stage, self.seconds
        if self._outer is not None:
            self._outer.tick(stage)
        elif seconds - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self.report(self._stage)
        if seconds > self.time_limit and self.seconds_left < 0:
            raise OutOfTime

    def finish(self, score: float) -> None:
        """End the history with the score that is reported, which is finer than a search's own."""
        seconds = self.history.pop()[0] if self.history else self.seconds
        self.history.append((seconds, score))
        self.report("done")

    def report(self, stage: str) -> None:
        self._reported = self.seconds
        if self._listener is not None:
            best = self.best_score if self.history else None
            self._listener(Progress(stage, self._reported, best))
