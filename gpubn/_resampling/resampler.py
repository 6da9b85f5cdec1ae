"""One resample's search, in whichever thread or process joblib runs it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, distinct_rows
from gpubn._backends import Work
from gpubn._blocks import one_block
from gpubn._learning.incomplete.layouts import HeldRows, for_score
from gpubn._learning.incomplete.observed_rows import ObservedRows
from gpubn._learning.incomplete.rows import Block
from gpubn._learning.incomplete.structural_em import Rounds, supported
from gpubn._learning.plan import Plan, conclude, search_by_tests
from gpubn._names import Edge, Name
from gpubn._resampling.workers import SharedTable
from gpubn._scoring.definitions import has_regressions
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset
from gpubn.search._method import run_search
from gpubn.search._monitor import Monitor
from gpubn.search._pc import PC

_ROWS_A_VARIABLE = 4


class Outcome(NamedTuple):
    edges: list[Edge]
    # Those of them whose direction the data cannot decide.
    undecided: list[Edge]
    order: list[Name]
    timed_out: bool


class _Copies(NamedTuple):
    """For each completed row: the row behind it, its share of that, and what it lacked."""

    sources: Integers
    shares: Floats
    is_missing: Flags


class Resampler:
    """A resample is a new vector of weights on a table that is packed already.

    Structural EM runs once, and each resample searches its completion. An edge then counts only if
    that resample's observed cells support it.
    """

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
        # A regression fits a few repeated rows almost exactly, so here a drawn row counts once.
        self._is_wide = (
            plan.local == "auto"
            and has_regressions(dataset, plan.local)
            and dataset.row_weights.sum() < _ROWS_A_VARIABLE * len(dataset.variables)
        )
        self._copies: _Copies | None = None
        searched = dataset
        if dataset.has_missing and not isinstance(plan.method, PC):
            table = PackedTable(dataset, backend, work.threads)
            rows = for_score(table, plan.score, plan.local, held=True)
            assert isinstance(rows, HeldRows)
            rounds = Rounds(plan, rows, Monitor(plan.time_limit))
            if rounds.run().stop_reason == "interrupted":
                raise KeyboardInterrupt
            searched = rounds.completion().dataset
            self._copies = _Copies(rows.sources, rows.shares, rows.unfilled.codes == MISSING_CODE)
        self._table = SharedTable(searched, backend, work)
        numbers = () if dataset.numbers is None else dataset.numbers
        keys = [*numbers, distinct_rows(dataset.codes)[1], dataset.intervened, dataset.weights]
        # Draws go to the rows in an order that ignores the table's own.
        self._rows = np.lexsort([key for key in keys if key is not None])

    def close(self) -> None:
        self._table.close()

    def __call__(self, number: int) -> Outcome:
        plan, weights, monitor = self._plan, self.weights(number), Monitor(self._plan.time_limit)
        if self._is_wide:
            weights = np.minimum(weights, self._dataset.row_weights)
        if copies := self._copies:
            weights = weights[copies.sources] * copies.shares
        with self._table.for_this_worker() as whole:
            table = whole.reweighted(weights)
            if isinstance(plan.method, PC):
                found = search_by_tests(plan, plan.method, table, monitor)
            else:
                problem = plan.problem(table)
                found = run_search(plan.method._search, problem, monitor)
                if copies:
                    blocks = one_block(Block(table.dataset, copies.is_missing))
                    dag = supported(plan, found.dag, problem.score, ObservedRows(table, blocks))
                    found = replace(found, dag=dag)
            # Nobody reads a resample's score.
            result = conclude(plan, found, 0.0, monitor, table)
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
