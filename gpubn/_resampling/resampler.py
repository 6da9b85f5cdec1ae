"""One resample's search, in whichever thread or process joblib runs it."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, distinct_rows
from gpubn._backends import Work
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan
from gpubn._names import Edge, Name
from gpubn._resampling.workers import SharedTable
from gpubn._table import Dataset
from gpubn.search._monitor import Monitor


class Outcome(NamedTuple):
    edges: list[Edge]
    # Those of them whose direction the data cannot decide.
    undecided: list[Edge]
    order: list[Name]
    timed_out: bool


class Resampler:
    """A resample is a new vector of weights on a table that is packed already."""

    def __init__(
        self,
        dataset: Dataset,
        plan: Plan,
        backend: str,
        work: Work,
        clusters: Integers | None = None,
    ) -> None:
        """`clusters` numbers each row's subject from 0, where whole subjects are to be drawn."""
        dataset = dataset.detached()  # Or each task would send the raw cells to its worker.
        self._dataset, self._plan, self._clusters = dataset, plan, clusters
        self._table = SharedTable(dataset, backend, work)
        numbers = () if dataset.numbers is None else dataset.numbers
        keys = [*numbers, distinct_rows(dataset.codes)[1], dataset.intervened, dataset.weights]
        # Draws go to the rows in an order that ignores the table's own.
        self._rows = np.lexsort([key for key in keys if key is not None])

    def close(self) -> None:
        self._table.close()

    def __call__(self, number: int) -> Outcome:
        monitor = Monitor(self._plan.time_limit)
        with self._table.for_this_worker() as table:
            result = run_on(self._plan, table.reweighted(self.weights(number)), monitor)
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
        undecided = list(result._learned_pdag().undirected)
        timed_out = result.stop_reason == "time_limit"
        return Outcome(list(result.graph.edges), undecided, result.order, timed_out)

    def weights(self, number: int) -> Floats:
        """Frequencies stand for so many rows; with survey weights, a row is what was sampled."""
        random, n_rows = np.random.default_rng([self._plan.seed, number]), len(self._rows)
        if self._clusters is not None:
            n = int(self._clusters.max()) + 1
            times = np.bincount(random.integers(n, size=n), None, n)[self._clusters].astype(float)
            return times if self._dataset.weights is None else times * self._dataset.weights
        own = None if self._dataset.weights is None else self._dataset.weights[self._rows]
        if own is not None and (own == np.rint(own)).all():
            drawn = random.multinomial(int(own.sum()), own / own.sum()).astype(np.float64)
        else:
            drawn = np.bincount(random.integers(n_rows, size=n_rows), None, n_rows).astype(float)
            if own is not None:
                drawn *= own * (own.sum() / (drawn * own).sum())
        weights = np.empty(n_rows)
        weights[self._rows] = drawn
        return weights
