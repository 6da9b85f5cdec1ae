"""Rows with missing values: EM for a given graph, and that graph's score on the observed cells.

The E-step is exact where that is quick. Tables then need only expected counts, and linear normal
families need a few copies of each row that have its posterior's means and covariances. Otherwise
the missing values are drawn, which is stochastic EM (Celeux and Diebolt 1985).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from gpubn._arrays import Floats, Integers
from gpubn._families import Dag, Form, padded
from gpubn._learning import latent, particles
from gpubn._learning.chained_equations import chained
from gpubn._learning.observed_rows import ObservedRows
from gpubn._learning.parameters import family_forms
from gpubn._network.conditionals.base import Values
from gpubn._network.em import Ending, Stop, run_em
from gpubn._network.fitting import Estimator, from_counts, log_prior
from gpubn._network.inference import rows as inference
from gpubn._network.inference.elimination import RowElimination, TooDense
from gpubn._network.model import Model
from gpubn._notes import announce
from gpubn._scoring.definitions import has_regressions, local_score, needs_counts
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset
from gpubn.scores import K2, BDeu, LogLikelihood, Score
from gpubn.search._rules import Rules

MAX_STEPS = 1000


class Effort(NamedTuple):
    """How much work EM may take. It is counted in cells, so that no clock decides a result."""

    # An incomplete row has so many copies, or fewer where the table would pass so many rows.
    n_copies: int
    n_rows: int
    # For all steps together, though there are at least so many steps.
    n_cells: float
    min_steps: int
    # Exact EM has converged when a step gains less than this.
    nats: float


_FOR_A_SCORE = Effort(4, 3000, 3e5, 2, 0.1)
_FOR_A_FIT = Effort(16, 6000, 1.2e6, 4, 1e-9)
# Counting takes about so many times less than a regression does.
_SPEED_OF_COUNTS = 6
# A wider table has room for fewer rows.
_MANY_VARIABLES = 40
# Fitting a family costs as much again as so many rows would.
_OVERHEAD_ROWS = 1500
# A row that stands for many is copied up to so many times, as far as these cells allow.
_MAX_CELLS = 1 << 23
# Stochastic EM goes on until about this share of its start is left.
_LEFT_OF_THE_START = 0.02
# Beyond these, the E-step is drawn: the cells of all rows' messages, a row's combinations of
# missing states, and the rows that hold the moments, as a multiple of those of a completion.
_MAX_MESSAGE_CELLS, _MAX_COMBINATIONS, _MAX_POINTS = 1 << 24, 16, 8
# A larger table takes part in EM with fewer parents.
_MAX_TABLE = 1 << 16
# Under this prior no completion is impossible, and it hardly moves an estimate.
_SMOOTHING = BDeu(1e-3)


class Judged(NamedTuple):
    """A graph's score on the observed cells, by variable, and the copies as EM fills them."""

    shares: Floats
    values: Values


class _Fitted(NamedTuple):
    # The copies as a model completes them, and a later completion if there is one.
    completed: PackedTable
    values: Values
    # −ln P(`completed` | the observed cells).
    surprisal: float


class _ExpectedCounts(NamedTuple):
    model: Model
    log_likelihood: float
    by_child: Sequence[Floats]


class _ExpectedRows(NamedTuple):
    model: Model
    log_likelihood: float
    points: PackedTable


def fitted_by_em(
    table: PackedTable, dag: Dag, prior: Score, local: str, seed: int
) -> tuple[Model, bool]:
    """The model to hand out for a graph, and whether EM converged."""
    return IncompleteRows(table, local, _FOR_A_FIT, seed).fit(dag, prior)


def rows_for(table: PackedTable, score: Score, local: str) -> "IncompleteRows":
    """The rows as a score is to see them. Its seed is fixed, so that a graph has one score."""
    if not score.unused_states:
        table = table.without_unused_states()
    return IncompleteRows(table, "conditional" if needs_counts(score) else local, _FOR_A_SCORE, 0)


class IncompleteRows:
    """A table's complete rows, and then some copies of each other row, which share its weight.

    No answer depends on the order of the table's rows.
    """

    def __init__(self, table: PackedTable, local: str, effort: Effort, seed: int) -> None:
        self.table, self._local, self._effort, self._seed = table, local, effort, seed
        dataset = _with_constants_filled(table.dataset.detached())
        self.has_regressions = has_regressions(dataset, local)
        self._speed = 1 if self.has_regressions else _SPEED_OF_COUNTS
        weights, is_complete = dataset.row_weights, dataset.codes.max(axis=0) != MISSING_CODE
        self._complete = np.flatnonzero(is_complete & (weights > 0))
        others = np.flatnonzero(~is_complete & (weights > 0))
        self._others = others[dataset.take(others).rows_by_content()]
        self._dataset, self._incomplete = dataset, dataset.take(self._others)
        self._is_incomplete = self._incomplete.codes.max(axis=1, initial=0) == MISSING_CODE
        self.has_latent = bool((dataset.codes.min(axis=1) == MISSING_CODE).any())
        # The weight of the rows that lack a value.
        self.weight = float(self._incomplete.row_weights.sum())
        times = self._n_copies()
        # For each row of a completion: the table's row behind it, and its share of that row.
        self.sources = np.append(self._complete, self._others.repeat(times))
        self.shares = np.append(np.ones(len(self._complete)), (1 / times).repeat(times))

    def _n_copies(self) -> Integers:
        """In proportion to the weights, so that no one draw counts for many rows."""
        effort, weight = self._effort, max(self.weight, 1.0)
        n = len(self._dataset.codes)
        room = self._speed * effort.n_rows * min(_MANY_VARIABLES / n, 1) - len(self._complete)
        wanted = min(effort.n_copies, room / weight)
        needed = min(1, max(_MAX_CELLS / n, len(self._others)) / weight)
        # Halves and eighths are counted almost as quickly as whole rows.
        rate = 2.0 ** math.floor(math.log2(max(wanted, needed, 1 / weight)))
        return np.maximum(np.rint(rate * self._incomplete.row_weights), 1).astype(np.int64)

    @cached_property
    def copied(self) -> Dataset:
        """The rows of a completion, with their missing values."""
        weights = self._dataset.row_weights[self.sources] * self.shares
        return self._dataset.take(self.sources, weights)

    @cached_property
    def _copies(self) -> Dataset:
        return self.copied.take(slice(len(self._complete), None))

    # Completions

    def complete_rows(self) -> PackedTable:
        return self._packed(self._dataset.take(self._complete))

    def completed(self, values: Values) -> PackedTable:
        """The table with these values in its copies."""
        return self._packed(_ending_with(self.copied, self._copies, values))

    def first_completion(self, rules: Rules, seed: int) -> PackedTable:
        """The rows for the first search. In tables, latent variables start with edges."""
        if self.has_regressions or not self.has_latent:
            return self.start
        edgeless, random = Estimator(self.table, BDeu()).model([()] * rules.n), default_rng(seed)
        model = latent.with_latent_parents(edgeless, self._dataset, rules)
        try:
            model = self._started(_Counter(self, model), model, BDeu(), random)
            return self.completed(self._drawn(model, random))
        except TooDense:
            return self.start

    def drawn_like(self, completed: PackedTable, dag: Dag) -> Values:
        """A completion by the tables that a graph has on other, completed rows."""
        model, random = Estimator(completed, BDeu()).model(self._trimmed(dag)), self._random()
        try:
            return self._drawn(model, random)
        except TooDense:
            return self._swept(model, self._chained, 0).values

    @cached_property
    def _chained(self) -> Floats:
        # The more is missing, the longer the chain takes to settle. On tables, EM does the rest.
        share = np.mean(self._copies.codes == MISSING_CODE, axis=0) @ self._copies.row_weights
        n_sweeps = 2 + round(10 * share / self.table.total) if self.has_regressions else 1
        random = self._random()
        values = chained(self.copied, len(self._complete), n_sweeps, random)
        is_latent = np.isnan(values).any(axis=1)
        for at in np.flatnonzero(is_latent):
            values[at] = latent.equal_groups(values[~is_latent], self.table.arities[at], random)
        return values

    @cached_property
    def start(self) -> PackedTable:
        """The completion that needs no graph."""
        return self.completed(self._chained)

    # What EM gives

    def fit(self, dag: Dag, prior: Score) -> tuple[Model, bool]:
        if not self.has_regressions:
            try:
                counts, has_converged = self._counted(dag, prior)
                return from_counts(counts.model, counts.by_child, prior), has_converged
            except TooDense:
                pass
        forms = self._forms(dag, None)
        model = self._first_model(dag, forms, prior)
        if self._is_linear_normal(model):
            rows = self._by_moments(model, prior).points
        else:
            rows = self.completed(self._by_drawing(model, prior).values)
        estimator = Estimator(rows, prior)
        model = estimator.model(dag, forms)
        announce(estimator.notes)
        return model, True

    def judged(self, dag: Dag, score: Score) -> Judged:
        """The score of Cheeseman and Stutz (1996), which for BIC is that of the observed cells.

        It is the score of a completion, less the log-probability of that completion given the
        observed cells. The variables share that second part by how many values they lack.
        """
        dag = [tuple(sorted(own)) for own in dag]

        def shares_on(table: PackedTable) -> Floats:
            local = local_score(table, score, local=self._local)
            return local.precise(local.variables, padded(dag))

        if self.has_regressions and not np.isfinite(shares := shares_on(self.start)).all():
            return Judged(shares, self._chained)
        fitted, copies = self._fitted(dag, score), self._copies
        shares, is_missing = shares_on(fitted.completed), copies.codes == MISSING_CODE
        if copies.continuous:
            # A drawn number has its density on the scale, and not in the column's units.
            drawn = fitted.completed.dataset.take(slice(len(self._complete), None))
            slopes = drawn.log_slopes() * is_missing[copies.continuous]
            shares[copies.continuous] -= slopes @ copies.row_weights
        lacking = is_missing @ copies.row_weights
        return Judged(shares + fitted.surprisal * lacking / (lacking.sum() or 1), fitted.values)

    def _fitted(self, dag: Dag, score: Score) -> _Fitted:
        random = self._random()
        if not self.has_regressions:
            try:
                counts = self._counted(self._trimmed(dag), LogLikelihood()).expected
                model = from_counts(counts.model, counts.by_child, LogLikelihood())
                return self._exactly(model, counts.log_likelihood, self._drawn(model, random))
            except TooDense:
                pass
        model = self._first_model(dag, self._forms(dag, score), LogLikelihood())
        if not self._is_linear_normal(model):
            return self._by_drawing(model, LogLikelihood())
        model, log_likelihood, _ = self._by_moments(model, LogLikelihood())
        values = inference.completed(model, self._copies.values(), random, self._copies.intervened)
        return self._exactly(model, log_likelihood, values)

    def _exactly(self, model: Model, log_likelihood: float, values: Values) -> _Fitted:
        """Fitting the model to the completion, as the score does, cancels the luck of the draws."""
        completed = self.completed(values)
        refitted = Estimator(completed, _SMOOTHING, unbiased=False).refitted(model)
        if self.has_regressions:
            log_likelihood -= _log_likelihood(refitted, completed.dataset)
        else:
            counts = (completed.counts(family, family[-1]) for family in model.families)
            log_likelihood -= math.fsum(map(_of_counts, counts, refitted.log_tables))
        return _Fitted(completed, values, log_likelihood)

    # Exact EM on tables

    def _counted(self, dag: Dag, prior: Score) -> Ending[_ExpectedCounts]:
        # EM never leaves a zero, so it starts from tables without any.
        model = Estimator(self.table, K2()).model(dag)
        counter = _Counter(self, model)
        model = self._started(counter, model, prior, self._random())
        n_steps = self._n_steps(len(dag), counter.n_rows, 10)
        ending = counter.climb(model, prior, Stop(n_steps, self._effort.nats))
        if ending.has_converged or self._effort is _FOR_A_SCORE:
            return ending
        return counter.climb(ending.expected.model, prior, Stop(MAX_STEPS, 0.01, 1e-8))

    def _started(self, counter: "_Counter", model: Model, prior: Score, random: Generator) -> Model:
        def after(n_steps: int, start: Model) -> _ExpectedCounts:
            return counter.climb(start, prior, Stop(n_steps, 1e-6)).expected

        return latent.best_start(self._dataset, model, after, random)

    def _drawn(self, model: Model, random: Generator) -> Values:
        return _elimination(model, self._copies, len(self._others)).completed(random)

    @cached_property
    def distinct(self) -> Dataset:
        return self._incomplete.distinct()

    # EM on regressions

    def _forms(self, dag: Dag, score: Score | None) -> list[Form]:
        """A curve must show in the observed cells too."""
        forms = family_forms(self.start, dag, self._local, score)
        observed = ObservedRows(self.start, self.copied.codes)
        for child, form in enumerate(forms):
            if curved := [x for x in form.curved if observed.is_lacking(child, dag[child], x)]:
                straight = observed.lines(child, dag[child], curved, score)
                forms[child] = form._replace(
                    curved=tuple(x for x in form.curved if x not in straight)
                )
        return forms

    def _first_model(self, dag: Dag, forms: Sequence[Form], prior: Score) -> Model:
        trimmed = self._trimmed(dag, forms)
        forms = [form if own else Form() for own, form in zip(trimmed, forms, strict=True)]
        return Estimator(self.start, _usable(prior), unbiased=False).model(trimmed, forms)

    def _trimmed(self, dag: Dag, forms: Sequence[Form] | None = None) -> Dag:
        """What EM needs of a graph: the families that lack values, and no huge table."""
        trimmed, arities = [], self._dataset.arities.tolist()
        for child, own in enumerate(dag):
            own = own if self._is_incomplete[[child, *own]].any() else ()
            is_table = forms is None or not forms[child].is_additive
            while is_table and math.prod(arities[at] for at in (child, *own)) > _MAX_TABLE:
                own = own[:-1]
            trimmed.append(own)
        return trimmed

    def _is_linear_normal(self, model: Model) -> bool:
        """Whether every row's posterior is a mixture of a few normals, so that EM can be exact."""
        is_lacking = self._is_incomplete & (self._dataset.arities == 0)
        for own, family in zip(model.conditionals, model.families, strict=True):
            if not all(map(own.is_linear_in, np.flatnonzero(is_lacking[list(family)]).tolist())):
                return False
        is_missing = self._incomplete.codes == MISSING_CODE
        n_combinations = np.exp(np.minimum(np.log(self.table.arities) @ is_missing, 10)).round()
        n_points = n_combinations @ (is_missing[model.continuous].sum(axis=0) + 1)
        is_short = n_points + len(self._complete) <= _MAX_POINTS * self._effort.n_rows
        return bool(is_short and n_combinations.max(initial=1) <= _MAX_COMBINATIONS)

    def _by_moments(self, model: Model, prior: Score) -> _ExpectedRows:
        rows, whole, prior = self._incomplete, self._dataset.take(self._complete), _usable(prior)
        values = rows.values()

        def expect(model: Model) -> _ExpectedRows:
            points = inference.completions(model, values, rows.intervened, _MAX_COMBINATIONS)
            kept = points.shares > 1e-9
            sources = np.append(self._complete, self._others[points.rows[kept]])
            shares = np.append(np.ones(len(self._complete)), points.shares[kept])
            copied = self._dataset.take(sources, self._dataset.row_weights[sources] * shares)
            copied = _ending_with(copied, rows.take(points.rows[kept]), points.values[:, kept])
            total = math.fsum(points.log_totals * rows.row_weights[points.sources])
            return _ExpectedRows(model, total + _log_likelihood(model, whole), self._packed(copied))

        def maximise(expected: _ExpectedRows) -> Model:
            return Estimator(expected.points, prior, unbiased=False).refitted(expected.model)

        n_steps = self._n_steps(sum(map(bool, model.parents)), expect(model).points.n_rows, 0)
        stop = Stop(n_steps, self._effort.nats)
        return run_em(expect, maximise, model, stop, partial(log_prior, prior=prior)).expected

    def _by_drawing(self, model: Model, prior: Score) -> _Fitted:
        """A step keeps about as much of the last as the emptiest family lacks."""
        copies, completed, values = self._copies, self.start, self._chained
        is_missing = copies.codes == MISSING_CODE
        lacking = max(is_missing[list(x)].any(axis=0) @ copies.row_weights for x in model.families)
        share = np.clip(lacking / self.table.total, _LEFT_OF_THE_START, 0.95)
        n_steps = math.ceil(math.log(_LEFT_OF_THE_START) / math.log(share))
        n_steps = min(n_steps, self._n_steps(sum(map(bool, model.parents)), len(self.sources), 0))
        for step in range(n_steps):
            if step:
                completed = self.completed(values)
                model = Estimator(completed, _usable(prior), unbiased=False).refitted(model)
            values, surprisals = self._swept(model, values, step)
        return _Fitted(completed, values, math.fsum(surprisals * copies.row_weights))

    def _swept(self, model: Model, values: Floats, step: int) -> particles.Sweep:
        is_missing = self._copies.codes == MISSING_CODE
        return particles.sweep(
            model, values, is_missing, self._copies.intervened, [self._seed, step]
        )

    def _n_steps(self, n_families: int, n_rows: int, least: int) -> int:
        effort = self._effort
        n_cells = max(n_families, 1) * (n_rows + _OVERHEAD_ROWS / self._speed) / self._speed
        return int(np.clip(effort.n_cells / n_cells, max(least, effort.min_steps), MAX_STEPS))

    def _packed(self, dataset: Dataset) -> PackedTable:
        return PackedTable(dataset, self.table.backend_name, self.table.threads)

    def _random(self) -> Generator:
        return default_rng(self._seed)


class _Counter:
    """EM for the tables of one graph. The complete rows are counted once."""

    def __init__(self, rows: IncompleteRows, model: Model) -> None:
        table, self._weights = rows.table, rows.distinct.row_weights
        self.n_rows = len(self._weights)
        self._elimination = _elimination(model, rows.distinct, self.n_rows)
        is_complete = np.unique(table.masks.observed).tolist()
        self._fixed = [table.counts(x, x[-1], is_complete) for x in model.families]

    def climb(self, start: Model, prior: Score, stop: Stop) -> Ending[_ExpectedCounts]:
        def maximise(expected: _ExpectedCounts) -> Model:
            return from_counts(expected.model, expected.by_child, prior)

        return run_em(self._expect, maximise, start, stop, partial(log_prior, prior=prior))

    def _expect(self, model: Model) -> _ExpectedCounts:
        self._elimination.use(model)
        counts = self._elimination.expected_counts(self._weights)
        total = float((self._elimination.totals * self._weights).sum())
        total += math.fsum(map(_of_counts, self._fixed, model.log_tables))
        return _ExpectedCounts(
            model, total, [a + b for a, b in zip(counts, self._fixed, strict=True)]
        )


def _with_constants_filled(dataset: Dataset) -> Dataset:
    """A constant number stays one. EM would shrink its variance without end."""
    if (numbers := dataset.numbers) is None:
        return dataset
    least = np.fmin.reduce(numbers, axis=1)
    if not (is_constant := least == np.fmax.reduce(numbers, axis=1)).any():
        return dataset
    codes = dataset.codes.copy()
    codes[np.array(dataset.continuous)[is_constant]] = 0
    return replace(dataset, codes=codes, numbers=np.where(is_constant, least, numbers.T).T.copy())


def _elimination(model: Model, rows: Dataset, n_rows: int) -> RowElimination:
    limit = _MAX_MESSAGE_CELLS / max(n_rows, 1)
    return RowElimination(model, rows.codes, rows.intervened, limit=limit)


def _usable(prior: Score) -> Score:
    return _SMOOTHING if isinstance(prior, LogLikelihood) else prior


def _ending_with(dataset: Dataset, last_rows: Dataset, values: Values) -> Dataset:
    """The rows of a dataset, with these values in the last ones, which alone lack any."""
    is_codes = values.dtype == np.uint8
    filled = last_rows.with_codes(values) if is_codes else last_rows.with_values(values)
    first = dataset.n_rows - last_rows.n_rows
    codes, numbers = np.hstack([dataset.codes[:, :first], filled.codes]), dataset.numbers
    if numbers is not None and filled.numbers is not None:
        numbers = numbers.copy()
        np.copyto(numbers[:, first:], filled.numbers, where=np.isnan(numbers[:, first:]))
    return replace(dataset, codes=codes, numbers=numbers, has_missing=False)


def _log_likelihood(model: Model, rows: Dataset) -> float:
    """Of complete rows, with numbers on their scales."""
    logs = inference.log_probabilities(model, inference.values_of(rows), rows.intervened).values
    return float(logs @ rows.row_weights)


def _of_counts(counts: Floats, logs: Floats) -> float:
    return float((counts * np.where(counts > 0, logs, 0)).sum())
