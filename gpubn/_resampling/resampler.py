"""One resample's search, in whichever thread or process joblib runs it."""

import itertools
import threading
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._backends import choose_backend, cuda
from gpubn._graphs.equivalence import reversible_edges
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan
from gpubn._names import Edge, Name
from gpubn._network.rows import distinct_rows
from gpubn._scoring.counter import Counter
from gpubn._table.encoded import Encoded


class Outcome(NamedTuple):
    edges: list[Edge]
    # Those of them whose direction the data cannot decide.
    undecided: list[Edge]
    order: list[Name]
    timed_out: bool


class Resampler:
    """It packs the table once for each process and GPU; a resample is a new vector of weights."""

    def __init__(self, encoded: Encoded, plan: Plan, backend: str, threads: int) -> None:
        keys = [distinct_rows(encoded.codes)[1], encoded.intervened, encoded.weights]
        # Draws go to the rows in an order that ignores the table's own.
        rows = np.lexsort([key for key in keys if key is not None])
        self.__setstate__((encoded, plan, backend, threads, rows))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._encoded, self._plan, self._backend, self._threads, self._rows

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._encoded, self._plan, self._backend, self._threads, self._rows = state
        self._counters: dict[int, Counter] = {}
        self._lock, self._own, self._workers = (
            threading.Lock(),
            threading.local(),
            itertools.count(),
        )

    def __call__(self, number: int) -> Outcome:
        result = run_on(self._plan, self._counter().reweighted(self.weights(number)))
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
        undecided = reversible_edges(result.graph, result._fixed)
        timed_out = result.stop_reason == "time_limit"
        return Outcome(list(result.graph.edges), undecided, result.order, timed_out)

    def weights(self, number: int) -> Floats:
        """Frequencies stand for so many rows; with survey weights, a row is what was sampled."""
        random, n_rows = np.random.default_rng([self._plan.seed, number]), len(self._rows)
        own = None if self._encoded.weights is None else self._encoded.weights[self._rows]
        if own is not None and (own == np.rint(own)).all():
            drawn = random.multinomial(int(own.sum()), own / own.sum()).astype(np.float64)
        else:
            drawn = np.bincount(random.integers(n_rows, size=n_rows), None, n_rows).astype(float)
            if own is not None:
                drawn *= own * (own.sum() / (drawn * own).sum())
        weights = np.empty(n_rows)
        weights[self._rows] = drawn
        return weights

    def _counter(self) -> Counter:
        with self._lock:
            on_gpu = choose_backend(self._backend) == "cuda"
            if not hasattr(self._own, "device"):
                self._own.device = next(self._workers) % cuda.device_count() if on_gpu else 0
            if (device := self._own.device) not in self._counters:
                with cuda.on_device(device) if on_gpu else nullcontext():
                    self._counters[device] = Counter(self._encoded, self._backend, self._threads)
            return self._counters[device]
