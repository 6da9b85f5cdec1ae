"""Rows with missing values: the E-step of EM, and where EM starts on them.

Tables need only each family's expected counts. Regressions need rows, so there a row stands in as
a few complete copies that share its weight, and that have the means and covariances of its
posterior. In a Gaussian network that is exact.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._families import Dag, Form
from gpubn._learning import latent
from gpubn._learning.parameters import estimated, family_forms
from gpubn._network.em import Ending, Expectation, Stop, run_em
from gpubn._network.fitting import Estimator, from_counts, log_prior
from gpubn._network.inference.elimination import RowElimination
from gpubn._network.inference.rows import completions
from gpubn._network.inference.sampling import draw_missing
from gpubn._network.model import Model
from gpubn._scoring.definitions import has_regressions
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset
from gpubn.scores import K2, BDeu, LogLikelihood, Score
from gpubn.search._rules import Rules

MAX_STEPS = 1000
# A fit has converged when a step gains fewer nats a row than this: with tables alone, and else.
_GAIN_A_ROW, _GAIN_A_ROW_WITH_REGRESSIONS = 1e-12, 1e-10
# In nats. A logistic family near separation creeps on without end, and its copies are draws.
_GAIN_WITH_LOGISTIC = 0.01
# A random completion blurs the families, so their forms are chosen again after so many steps.
_STEPS_BEFORE_FORMS = 5
# A search sees a row as at most so many draws, and as fewer in a table that would exceed the cells.
_MAX_DRAWS, _MAX_CELLS = 8, 1 << 23
# A copy with a smaller share of its row is dropped.
_MIN_SHARE = 1e-9


class Completion(Expectation, Protocol):
    """The missing values' distribution under a model, in the forms that the M-steps need."""

    def refitted(self, prior: Score) -> Model:
        """The same families with the parameters that are likeliest now."""

    def completed(self) -> PackedTable:
        """Weighted rows without missing values, on which any family can be scored."""


def incomplete_rows(table: PackedTable, local: str, seed: int) -> "IncompleteRows":
    kind = _ForRegressions if has_regressions(table.dataset, local) else _ForTables
    return kind(table, local, seed)


class IncompleteRows(ABC):
    """No answer depends on the order of the table's rows."""

    def __init__(self, table: PackedTable, local: str, seed: int) -> None:
        self.table, self._local, self._seed = table, local, seed
        self._latest: Completion | None = None

    def expect(self, model: Model) -> Completion:
        """The E-step. Structural EM asks again for the one with which a fit has just ended."""
        if self._latest is None or self._latest.model is not model:
            self._latest = self._expect(model)
        return self._latest

    def climb(self, start: Model, prior: Score, stop: Stop) -> Ending[Completion]:
        """EM for the families of `start`."""
        prior = self._usable(prior)
        return run_em(
            self.expect, lambda x: x.refitted(prior), start, stop, partial(log_prior, prior=prior)
        )

    @abstractmethod
    def fit(self, dag: Dag, prior: Score) -> tuple[Model, bool]:
        """The model to hand out for a graph, and whether EM converged."""

    @abstractmethod
    def start_from(self, completed: PackedTable, dag: Dag, forms: list[Form]) -> Model:
        """A model that is near to these completed rows, and makes no row impossible."""

    @cached_property
    def at_random(self) -> PackedTable:
        """The rows with each missing value drawn by itself, from its column's distribution."""
        return self._at_random()

    def first_completion(self, rules: Rules) -> PackedTable:
        """The rows for the first search."""
        return self.at_random

    def completed_by(self, model: Model) -> PackedTable:
        """Weighted copies of the rows that stand for their posterior."""
        return self.expect(model).completed()

    def subsample(self) -> "IncompleteRows | None":
        """A sample to search first, if the table is long."""
        return None

    @abstractmethod
    def _expect(self, model: Model) -> Completion: ...

    @abstractmethod
    def _at_random(self) -> PackedTable: ...

    def _usable(self, prior: Score) -> Score:
        """The prior nearest to this one under which no step makes a row impossible."""
        return prior

    def _packed(self, dataset: Dataset) -> PackedTable:
        return PackedTable(dataset, self.table.backend_name, self.table.threads)

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)


@dataclass(frozen=True, eq=False)
class _ExpectedCounts:
    model: Model
    log_likelihood: float
    rows: IncompleteRows
    by_child: Sequence[Floats]

    def refitted(self, prior: Score) -> Model:
        return from_counts(self.model, self.by_child, prior)

    def completed(self) -> PackedTable:
        return self.rows.completed_by(self.refitted(LogLikelihood()))


class _ForTables(IncompleteRows):
    def __init__(self, table: PackedTable, local: str, seed: int) -> None:
        super().__init__(table, local, seed)
        self._rows = table.dataset.distinct()
        self._weights = self._rows.row_weights

    def fit(self, dag: Dag, prior: Score) -> tuple[Model, bool]:
        # EM never leaves a zero, so it starts from tables without any.
        start = self._best_start(Estimator(self.table, K2()).model(dag), prior, self._random())
        expected, has_converged = self._converge(start, prior, MAX_STEPS)
        return expected.refitted(prior), has_converged

    def start_from(self, completed: PackedTable, dag: Dag, forms: list[Form]) -> Model:
        return Estimator(completed, BDeu()).model(dag)

    def first_completion(self, rules: Rules) -> PackedTable:
        model = latent.with_latent_parents(self._edgeless, self._rows, rules)
        if not any(model.parents):
            return self.at_random
        random = self._random()
        return self._drawn(self._best_start(model, BDeu(), random), random)

    def completed_by(self, model: Model) -> PackedTable:
        """The counts of every family that a search might try cannot be tabulated, so it draws."""
        return self._drawn(model, self._random())

    def subsample(self) -> IncompleteRows | None:
        sample = self.table.subsample()
        return None if sample is None else _ForTables(sample, self._local, self._seed)

    def _expect(self, model: Model) -> Completion:
        if self._latest is None or self._latest.model.parents != model.parents:
            self._inference = RowElimination(model, self._rows.codes, self._rows.intervened)
        else:
            self._inference.use(model)
        counts = self._inference.expected_counts(self._weights)
        log_likelihood = float((self._inference.totals * self._weights).sum())
        return _ExpectedCounts(model, log_likelihood, self, counts)

    def _at_random(self) -> PackedTable:
        codes = draw_missing(self._edgeless, self._copies.codes.copy(), self._random())
        return self._packed(self._copies.with_codes(codes))

    def _converge(self, start: Model, prior: Score, max_steps: int) -> Ending[Completion]:
        return self.climb(start, prior, Stop(max_steps, _GAIN_A_ROW * self.table.total))

    def _best_start(self, model: Model, prior: Score, random: np.random.Generator) -> Model:
        def after(n_steps: int, start: Model) -> Completion:
            return self._converge(start, prior, n_steps).expected

        return latent.best_start(self._rows, model, after, random)

    def _drawn(self, model: Model, random: np.random.Generator) -> PackedTable:
        codes = RowElimination(model, self._copies.codes, self._copies.intervened).completed(random)
        return self._packed(self._copies.with_codes(codes))

    @cached_property
    def _edgeless(self) -> Model:
        return Estimator(self.table, BDeu()).model([()] * len(self._rows.codes))

    @cached_property
    def _copies(self) -> Dataset:
        """Rows repeated in proportion to their weight, so that no one draw counts for many rows."""
        rows, weights = self._rows, self._weights
        is_incomplete = (rows.codes == MISSING_CODE).any(axis=0)
        room = max(_MAX_CELLS // len(rows.codes), rows.n_rows)
        rate = min(_MAX_DRAWS, room / max(weights[is_incomplete].sum(), 1))
        rate = 2.0 ** math.floor(math.log2(rate))
        times = np.where(is_incomplete, np.ceil(rate * weights), 1).astype(np.int64)
        return rows.take(np.arange(rows.n_rows).repeat(times), (weights / times).repeat(times))


@dataclass(frozen=True, eq=False)
class _ExpectedRows:
    model: Model
    log_likelihood: float
    copies: PackedTable

    def refitted(self, prior: Score) -> Model:
        return Estimator(self.copies, prior, unbiased=False).refitted(self.model)

    def completed(self) -> PackedTable:
        return self.copies


class _ForRegressions(IncompleteRows):
    def __init__(self, table: PackedTable, local: str, seed: int) -> None:
        super().__init__(table, local, seed)
        dataset, rows = table.dataset.detached(), table.dataset.rows_by_content()
        self._rows = dataset.take(rows[dataset.row_weights[rows] > 0])
        self._values, self._weights = self._rows.values(), self._rows.row_weights
        for at in dataset.continuous:
            # A constant stays one. EM would shrink its variance without end.
            if len(seen := np.unique(self._values[at][~np.isnan(self._values[at])])) == 1:
                self._values[at] = seen[0]

    def fit(self, dag: Dag, prior: Score) -> tuple[Model, bool]:
        rows, smooth = self.at_random, self._usable(prior)
        for max_steps in (_STEPS_BEFORE_FORMS, MAX_STEPS):
            forms = family_forms(rows, dag, self._local)
            start = Estimator(rows, smooth, unbiased=False).model(dag, forms)
            nats = _GAIN_A_ROW_WITH_REGRESSIONS * self.table.total
            if (self.table.dataset.arities[[x.is_additive for x in forms]] > 1).any():
                nats = _GAIN_WITH_LOGISTIC
            expected, has_converged = self.climb(start, prior, Stop(max_steps, nats))
            rows = expected.completed()
        return estimated(rows, dag, prior, self._local), has_converged

    def start_from(self, completed: PackedTable, dag: Dag, forms: list[Form]) -> Model:
        prior = self._usable(LogLikelihood())
        return Estimator(completed, prior, unbiased=False).model(dag, forms)

    def _usable(self, prior: Score) -> Score:
        """The copies of a row may leave out an unlikely state, which must stay possible."""
        return BDeu(1e-3) if isinstance(prior, LogLikelihood) else prior

    def _expect(self, model: Model) -> Completion:
        copies = completions(model, self._values, self._rows.intervened)
        kept = copies.shares > _MIN_SHARE
        rows = self._copies(copies.values[:, kept], copies.rows[kept], copies.shares[kept])
        log_likelihood = math.fsum(copies.log_totals * self._weights[copies.sources])
        return _ExpectedRows(model, log_likelihood, rows)

    def _at_random(self) -> PackedTable:
        values, random = self._values.copy(), self._random()
        is_latent = np.isnan(values).all(axis=1)
        for at in np.flatnonzero(~is_latent):
            is_missing = np.isnan(line := values[at])
            line[is_missing] = random.choice(line[~is_missing], np.count_nonzero(is_missing))
        for at in np.flatnonzero(is_latent):
            values[at] = latent.equal_groups(values[~is_latent], self.table.arities[at], random)
        return self._copies(values, np.arange(values.shape[1]), np.ones(values.shape[1]))

    def _copies(self, values: Floats, rows: Integers, shares: Floats) -> PackedTable:
        intervened = self._rows.intervened
        dataset = replace(
            self._rows.with_values(values),
            weights=self._weights[rows] * shares,
            intervened=None if intervened is None else intervened[rows],
        )
        return self._packed(dataset)
