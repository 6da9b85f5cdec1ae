"""Structural EM (Friedman 1997): fill the gaps from a network, search, refit, and go round again.

The expected counts of every family that a search might try cannot be tabulated. So each row with
gaps stands in as several copies, drawn from its posterior, that share its weight.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np

from gpubn._arrays import Codes
from gpubn._errors import GpubnError
from gpubn._families import Dag, padded
from gpubn._learning import mixed_gaps
from gpubn._learning.hidden import first_filling
from gpubn._learning.mixed_gaps import MixedGaps
from gpubn._learning.parameters import Step, Tally, counted_model, em_steps, tally
from gpubn._learning.plan import Plan, conclude
from gpubn._learning.regressions import additive_families
from gpubn._local_score import LocalScore
from gpubn._network.gaps import GappedRows
from gpubn._network.sampling import fill_gaps
from gpubn._result import Result
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.likelihood import LIKELIHOOD_SCORES, LikelihoodScore
from gpubn._table.dataset import MISSING_CODE
from gpubn.scores import BDeu, Custom, LogLikelihood
from gpubn.search._driver import run_search
from gpubn.search._monitor import Monitor, OutOfTime
from gpubn.search._problem import Outcome, Problem, StopReason

AnyStep = TypeVar("AnyStep", Step, mixed_gaps.Step)

_MAX_COPIES = 8
_MAX_CELLS = 1 << 23  # A larger table gets fewer copies of each row.
# The rounds end after so many that gain less than one nat, or than this share of the score.
_MAX_ROUNDS, _PATIENCE, _SLIGHT_SHARE = 25, 2, 2e-5
# A fit ends when a step gains less than so many nats, and this share of the log-likelihood.
_MAX_EM_STEPS, _MIN_GAIN, _MIN_SHARE = 50, 0.1, 1e-6

_FINISHED = (
    "The score is structural EM's: that of the observed cells, with the gaps summed out. "
    "It differs from gpubn.score, which uses each family's complete rows."
)
_UNFINISHED = (
    "Structural EM was stopped in its first round. The graph and its score are those of a table "
    "filled at random."
)


def structural_em(plan: Plan, table: PackedTable, monitor: Monitor) -> Result:
    """Run `plan` on a table with gaps."""
    if isinstance(plan.score, Custom):
        raise GpubnError("A custom score never sees the rows, so EM cannot fill them for it.")
    gaps = (_RegressedGaps if table.dataset.is_regressed else _CountedGaps)(plan, table)
    problem = plan.problem(gaps.filled)
    outcome = run_search(partial(_search, plan, gaps), problem, monitor)
    if monitor.history:
        score, note = monitor.best_score, _FINISHED
    else:
        filled = _filled_at_random(table, plan.seed) if gaps.filled is table else gaps.filled
        score, note = plan.problem(filled).score.total(outcome.dag), _UNFINISHED
    return conclude(
        replace(outcome, notes=(*outcome.notes, note)), score, plan.rules, monitor, table
    )


class _CountedGaps:
    """The rows as the latest network completes them, where every family is a table."""

    def __init__(self, plan: Plan, table: PackedTable) -> None:
        self._plan, self._table, self._rows = plan, table, tally(table.dataset)
        self._copies = _copies(self._rows)
        self.filled = table

    def start(self, monitor: Monitor) -> Outcome | None:
        """Fill the gaps once. A long table does so from the answer for a sample, and returns it."""
        if (sample := self._table.coarser()) is not None:
            rough = _CountedGaps(self._plan, sample)
            found = _rounds(self._plan, rough, monitor.inner())
            self._model = counted_model(rough.filled, found.dag, BDeu())
            self.refill()
            return found
        rules, tick = self._plan.rules, partial(monitor.tick, _stage(monitor))
        edgeless = counted_model(self._table, [()] * rules.n, BDeu())
        codes = first_filling(self._rows, self._copies, edgeless, rules, self._random(), tick)
        self.filled = _packed(self._table, self._copies, codes)
        return None

    def refit(self, dag: Dag, score: LocalScore, monitor: Monitor) -> float:
        """Fit this graph by EM, and return its score on the observed cells."""
        # For BIC and AIC this is the penalty; for K2 and BDeu it is Cheeseman and Stutz's.
        penalty = score.under(LogLikelihood()).total(dag) - score.total(dag)
        steps = em_steps(self._rows, counted_model(self.filled, dag, BDeu()), LogLikelihood())
        self._model, log_likelihood, _ = _settled(steps, monitor)
        return log_likelihood - penalty

    def refill(self) -> None:
        rows = GappedRows(self._model, self._copies.codes, self._copies.intervened)
        self.filled = _packed(self._table, self._copies, rows.completed(self._random()))

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self._plan.seed)


class _RegressedGaps:
    """The same where some families are regressions."""

    def __init__(self, plan: Plan, table: PackedTable) -> None:
        self._gaps = MixedGaps(table)
        self._judge = plan.score if isinstance(plan.score, LIKELIHOOD_SCORES) else None
        self.filled = self._gaps.first_filling(np.random.default_rng(plan.seed))

    def start(self, monitor: Monitor) -> Outcome | None:
        monitor.tick(_stage(monitor))
        return None

    def refit(self, dag: Dag, score: LocalScore, monitor: Monitor) -> float:
        is_additive = additive_families(self.filled, dag, self._judge)
        likelihood = LikelihoodScore(self.filled, LogLikelihood(), self.filled.dataset.recipe.local)
        conditional, additive = likelihood.by_form(score.variables, padded(dag))
        penalty = math.fsum(np.where(is_additive, additive, conditional)) - score.total(dag)
        steps = self._gaps.steps(self.filled, dag, is_additive, BDeu(1e-3))
        self._latest, log_likelihood = _settled(steps, monitor)
        return log_likelihood - penalty

    def refill(self) -> None:
        self.filled = self._latest


def _search(
    plan: Plan, gaps: _CountedGaps | _RegressedGaps, problem: Problem, monitor: Monitor
) -> Outcome:
    found = _rounds(plan, gaps, monitor)
    if found.stop_reason == "time_limit":
        raise OutOfTime
    return found


def _rounds(plan: Plan, gaps: _CountedGaps | _RegressedGaps, monitor: Monitor) -> Outcome:
    """Each round's search may start from the last one's answer."""
    last, idle = gaps.start(monitor), 0
    stop_reason: StopReason = "converged"
    while idle < _PATIENCE and monitor.iterations < _MAX_ROUNDS:
        if monitor.iterations:
            gaps.refill()
        problem = replace(plan.problem(gaps.filled), start=last)
        # Half of the time that is left, so that later rounds get some.
        found = run_search(plan.method._search, problem, monitor.inner(monitor.seconds_left / 2))
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if found.stop_reason == "time_limit":
            stop_reason = "time_limit"
        if monitor.iterations and last and _tie(problem.score, last.dag, found.dag):
            break
        score = gaps.refit(found.dag, problem.score, monitor)
        idle = 0 if score > monitor.best_score + max(1, _SLIGHT_SHARE * abs(score)) else idle + 1
        monitor.offer(found.dag, score)
        monitor.count_iterations()
        last = found
    return Outcome(monitor.best or found.dag, stop_reason=stop_reason, visited=found.visited)


def _tie(score: LocalScore, first: Dag, second: Dag) -> bool:
    """Whether two graphs score alike, so that fitting the second would change nothing."""
    gain = int(score.of_dag(second).sum()) - int(score.of_dag(first).sum())
    return abs(gain) <= score.n * score.tolerance


def _stage(monitor: Monitor) -> str:
    return f"structural EM, round {monitor.iterations + 1}"


def _copies(rows: Tally) -> Tally:
    """Rows repeated in proportion to their weight, so that no one draw counts for many rows."""
    gapped = (rows.codes == MISSING_CODE).any(axis=0)
    room = max(_MAX_CELLS // len(rows.codes), len(gapped))
    rate = 2.0 ** math.floor(math.log2(min(_MAX_COPIES, room / max(rows.weights[gapped].sum(), 1))))
    times = np.where(gapped, np.ceil(rate * rows.weights), 1).astype(np.int64)
    intervened = None if rows.intervened is None else rows.intervened.repeat(times)
    return Tally(rows.codes.repeat(times, axis=1), intervened, (rows.weights / times).repeat(times))


def _packed(table: PackedTable, copies: Tally, codes: Codes) -> PackedTable:
    dataset = replace(
        table.dataset,
        codes=codes,
        weights=copies.weights,
        intervened=copies.intervened,
        has_missing=False,
    )
    return PackedTable(dataset, table.backend_name, table.threads)


def _filled_at_random(table: PackedTable, seed: int) -> PackedTable:
    """Each missing value drawn from its column's distribution."""
    edgeless = counted_model(table, [()] * len(table.arities), BDeu())
    codes = fill_gaps(edgeless, table.dataset.codes.copy(), np.random.default_rng(seed))
    filled = replace(table.dataset, codes=codes, has_missing=False)
    return PackedTable(filled, table.backend_name, table.threads)


def _settled(steps: Iterator[AnyStep], monitor: Monitor) -> AnyStep:
    """The step of EM at which the likelihood is nearly the greatest."""
    monitor.tick(_stage(monitor))
    for before, step in pairwise(islice(steps, _MAX_EM_STEPS)):
        gain = step.log_likelihood - before.log_likelihood
        if gain < max(_MIN_GAIN, _MIN_SHARE * abs(step.log_likelihood)):
            break
        monitor.tick(_stage(monitor))
    return step
