"""Structural EM (Friedman 1997): search the completed rows, and complete them by what was found.

A completed row repeats what the last graph believed, and is no evidence for it. So an edge must
also pay its way in the rows that observe it, and graphs are compared on the observed cells.
"""

import math
from dataclasses import replace

import numpy as np

from gpubn._arrays import Codes
from gpubn._families import Dag, Parents, as_batch, without_parent
from gpubn._learning.missing_values import IncompleteRows, rows_for
from gpubn._learning.plan import Plan, conclude, solve
from gpubn._local_score import LocalScore
from gpubn._network.conditionals.base import Values
from gpubn._notes import Level, Note
from gpubn._result import Result
from gpubn._scoring.definitions import local_score
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE
from gpubn.scores import Custom
from gpubn.search import TAN, ChowLiu, Exact, NaiveBayes
from gpubn.search._method import Outcome, run_search, run_until_stopped
from gpubn.search._monitor import Monitor, OutOfTime

# The rounds end with one that gains no more than so many nats, or this share of the score.
_SLIGHT_GAIN, _SLIGHT_SHARE = 1.0, 2e-5
# A search among regressions takes far longer than one among tables.
_MAX_ROUNDS, _MAX_ROUNDS_WITH_REGRESSIONS = 10, 2
# With a smaller share of incomplete rows, the first completion hardly matters.
_ONE_ROUND_SHARE = 0.05
# An edge is beyond doubt if it would gain so many nats even on a small part of the rows.
_CLEAR_GAIN = 30.0
# These keep their shape, whatever the edges gain.
_SHAPED = (ChowLiu, NaiveBayes, TAN)
GREEDY = False
_NO_PROOF = Note(
    "With missing values, the search is exact only for the rows as EM completed them, so it proves "
    "nothing about the score of the observed cells.",
    "structural_em",
    Level.INFO,
)


def structural_em(plan: Plan, table: PackedTable, monitor: Monitor) -> Result:
    """Run `plan` on a table with missing values."""
    rows = rows_for(table, plan.score, plan.local)
    if isinstance(plan.score, Custom):
        # It never sees the rows. Only a method that also weighs them needs any filled.
        return solve(plan, plan.problem(rows.start), monitor, table)
    rounds = Rounds(plan, rows, monitor)
    outcome = rounds.run()
    score = monitor.best_score if monitor.history else rounds.score(outcome.dag)
    if isinstance(plan.method, Exact):
        outcome = replace(outcome, notes=(*outcome.notes, _NO_PROOF))
    return conclude(plan, outcome, score, monitor, table)


class Rounds:
    """Each round searches the rows as the last one's network completes them, from its answer."""

    def __init__(self, plan: Plan, rows: IncompleteRows, monitor: Monitor) -> None:
        self._plan, self._rows, self._monitor = plan, rows, monitor
        self._last: Outcome | None = None
        # The completion by the graph that was scored last.
        self._values: Values | None = None
        self._is_late = False

    def run(self) -> Outcome:
        return run_until_stopped(self._rounds, self._monitor, lambda: self._plan.rules.required)

    def score(self, dag: Dag) -> float:
        shares, self._values = self._rows.judged(dag, self._plan.score)
        priors = (_log_odds(self._plan, x, y) for y, own in enumerate(dag) for x in own)
        return math.fsum([*shares, *priors])

    def completion(self) -> PackedTable:
        """The rows as the latest graph completes them, or else as the first search is to see them.

        A long table is completed by the answer for a sample, from which its search then starts.
        """
        rows, plan = self._rows, self._plan
        if self._values is not None:
            return rows.completed(self._values)
        sample = None if rows.has_regressions else rows.table.subsample()
        if sample is None or not sample.dataset.has_missing:
            return rows.first_completion(plan.rules, plan.seed)
        # The sample must keep the table's states.
        few = rows_for(sample, replace(plan.score, unused_states=True), plan.local)
        rough = Rounds(plan, few, self._monitor.inner())
        self._last = rough._rounds()
        return rows.completed(rows.drawn_like(rough.completion(), self._last.dag))

    def _rounds(self) -> Outcome:
        rows, monitor, total = self._rows, self._monitor, self._rows.table.total
        n_rounds = _MAX_ROUNDS_WITH_REGRESSIONS if rows.has_regressions else _MAX_ROUNDS
        for number in range(1 if rows.weight < _ONE_ROUND_SHARE * total else n_rounds):
            monitor.tick(f"structural EM, round {number + 1}")
            before, best = self._last, monitor.best_score
            found, judge = self._search()
            monitor.count_iterations()
            if number and before and _ties(judge, found.dag, before.dag):
                break
            self._last = found
            monitor.offer(found.dag, score := self.score(found.dag))
            if score <= best + max(_SLIGHT_GAIN, _SLIGHT_SHARE * abs(score)):
                break
        if self._is_late:
            raise OutOfTime
        return Outcome(monitor.best or found.dag, visited=found.visited)

    def _search(self) -> tuple[Outcome, LocalScore]:
        rows, plan, monitor, total = self._rows, self._plan, self._monitor, self._rows.table.total
        # Leaving out so few rows moves no count by as much as its standard error.
        are_few = not rows.has_regressions and rows.weight <= min(math.sqrt(total), total / 30)
        completed = rows.complete_rows() if are_few else self.completion()
        problem = replace(plan.problem(completed), start=self._last)
        # Half of the time that is left, so that the rest of the work gets some.
        found = run_search(plan.method._search, problem, monitor.inner(monitor.seconds_left / 2))
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        self._is_late |= found.stop_reason == "time_limit"
        if not are_few:
            dag = supported(plan, found.dag, problem.score, completed, rows.copied.codes)
            found = replace(found, dag=dag)
        return found, problem.score


def _ties(score: LocalScore, dag: Dag, other: Dag) -> bool:
    gain = int(score.of_dag(dag).sum()) - int(score.of_dag(other).sum())
    return abs(gain) <= score.n * score.tolerance


def supported(plan: Plan, dag: Dag, score: LocalScore, completed: PackedTable, codes: Codes) -> Dag:
    """The graph without the edges that only completed values speak for.

    `codes` shows which cells of the `completed` rows were missing.
    """
    if isinstance(plan.method, _SHAPED):
        return dag
    dataset, is_seen = completed.dataset, codes != MISSING_CODE
    weights, is_latent = dataset.row_weights, ~is_seen.any(axis=1)

    def gain(child: int, parents: Parents, parent: int) -> float:
        if parent in plan.rules.required[child] or is_latent[child] or is_latent[parent]:
            return math.inf
        kept = is_seen[child] & is_seen[parent]
        if GREEDY:
            least = weights @ kept / 2
            for other in sorted(parents, key=lambda at: -is_seen[at].sum()):
                if weights @ (fewer := kept & is_seen[other]) >= least:
                    kept = fewer
        if kept.all():
            return math.inf
        both = [(child, parents), (child, without_parent(parents, parent))]
        share = weights @ kept / completed.total
        if np.subtract(*score.precise(*as_batch(both))) * share**2 > _CLEAR_GAIN:
            return math.inf
        if not share:
            return -math.inf
        family = sorted((child, *parents))
        rows = PackedTable(dataset.select(family).take(kept), "numpy", completed.threads, 1)
        own = local_score(rows, plan.score._on_part_of(len(dag)), local=plan.local)
        places = [(family.index(x), tuple(map(family.index, own))) for x, own in both]
        larger, smaller = own.precise(*as_batch(places))
        return -math.inf if larger == -np.inf else larger - smaller + _log_odds(plan, parent, child)

    kept = []
    for child, parents in enumerate(dag):
        while parents and (weakest := min((gain(child, parents, x), x) for x in parents))[0] < 0:
            parents = without_parent(parents, weakest[1])
        kept.append(parents)
    return kept


def _log_odds(plan: Plan, parent: int, child: int) -> float:
    if (odds := plan.odds) is None:
        return 0.0
    return float(odds.log_odds[(odds.parents == parent) & (odds.children == child)].sum())
