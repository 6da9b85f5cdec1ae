"""One search in progress: its inputs, its clock, and the best graph so far."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubn._errors import GpubnError
from gpubn._scoring.scorer import Dag, Scorer
from gpubn.search._additions import Additions
from gpubn.search._rules import Rules

if TYPE_CHECKING:
    from gpubn.search._pool import Pool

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


class OutOfTime(Exception):
    """Unwinds a search whose time is up."""


class Run:
    """Scores come from a table's `Scorer`, or else from a fixed `Pool` that obeys the rules."""

    def __init__(
        self,
        scores: Scorer | Pool,
        rules: Rules,
        *,
        seed: int = 0,
        time_limit: float | None = None,
        progress: Callable[[Progress], object] | None = None,
        began: float | None = None,
        threads: int = 1,
    ) -> None:
        self._scores = scores
        self.pool = None if isinstance(scores, Scorer) else scores
        self.scale = scores.scale
        self.tolerance = scores.tolerance if isinstance(scores, Scorer) else 256
        self.threads = scores.counter.threads if isinstance(scores, Scorer) else threads
        self.rules = rules
        self.n = rules.n
        self.seed = seed
        # What a search returns if it is stopped before it has offered a graph.
        self.start: Dag = rules.required
        self._began = perf_counter() if began is None else began
        self._time_limit = np.inf if time_limit is None else time_limit
        self._progress = progress
        self._reported = -np.inf

        self.best: tuple[Dag, int] | None = None
        self.history: list[tuple[float, float]] = []
        self.iterations = 0
        self.notes: list[str] = []
        # The order that the graph was built from, if there is one.
        self.order: list[int] | None = None
        # In nats. Set as soon as it is known to hold, so that it outlives a stop.
        self.upper_bound: float | None = None
        self.optimal = False

    @property
    def scorer(self) -> Scorer:
        if not isinstance(self._scores, Scorer):
            raise GpubnError(
                "This method needs a table, not scored parent sets. Use auto, anneal or exact."
            )
        return self._scores

    @cached_property
    def additions(self) -> Additions:
        return Additions(self.scorer)

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def seconds(self) -> float:
        return perf_counter() - self._began

    @property
    def seconds_left(self) -> float:
        return self._time_limit - self.seconds

    @property
    def has_time_limit(self) -> bool:
        return self._time_limit < np.inf

    def nested(self) -> Run:
        """A search within this one: the same clock, but graphs and counts of its own."""
        inner = copy(self)
        inner.best, inner.history, inner.notes = None, [], []
        inner._progress = self._progress and (lambda progress: self.report(progress.stage))
        return inner

    def offer(self, dag: Dag, score: int) -> None:
        """Keep `dag` if it is the best so far. It must obey the rules."""
        if self.best is None or score > self.best[1]:
            self.best = tuple(dag), score
            self.history.append((self.seconds, score / self.scale))

    def tick(self, stage: str) -> None:
        """Call between steps: it reports progress, and ends the search once time is up."""
        seconds = self.seconds
        if seconds - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self.report(stage)
        if seconds > self._time_limit:
            raise OutOfTime

    def report(self, stage: str) -> None:
        self._reported = self.seconds
        if self._progress is not None:
            best = self.history[-1][1] if self.history else None
            self._progress(Progress(stage, self._reported, best))
