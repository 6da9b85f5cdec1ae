"""Structural EM (Friedman 1997): search the completed rows, and complete them by what was found.

A completed row repeats what the last graph believed, and is no evidence for it. So an edge must
also pay its way in the rows that observe it, and graphs are compared on the observed cells.
"""

import math
from dataclasses import replace

from gpubn._families import Dag, as_batch, without_parent
from gpubn._learning.incomplete.em import completed_like, first_completion, judged
from gpubn._learning.incomplete.layouts import for_score
from gpubn._learning.incomplete.observed_rows import ObservedRows
from gpubn._learning.incomplete.rows import Completion, IncompleteRows
from gpubn._learning.plan import Plan, conclude, gains_if_dense, solve
from gpubn._local_score import LocalScore
from gpubn._notes import Level, Note
from gpubn._result import Result
from gpubn._scoring.packed import PackedTable
from gpubn.scores import Custom
from gpubn.search import TAN, ChowLiu, Exact, NaiveBayes
from gpubn.search._method import Outcome, run_search, run_until_stopped
from gpubn.search._monitor import Monitor, OutOfTime

# The rounds end with one that gains no more than so many nats, or this share of the score.
_SLIGHT_GAIN, _SLIGHT_SHARE = 1.0, 2e-5
_MAX_ROUNDS = 10
# Tables are searched without their incomplete rows only if those are no larger a share.
_FEW_SHARE = 0.03
# An edge is beyond doubt if it gains clearly more than so much for each row with a drawn value.
_NATS_A_ROW = 0.05
# These keep their shape, whatever the edges gain.
_SHAPED = (ChowLiu, NaiveBayes, TAN)
_NO_PROOF = Note(
    "With missing values, the search is exact only for the rows as EM completed them, so it proves "
    "nothing about the score of the observed cells.",
    "structural_em",
    Level.INFO,
)


def structural_em(plan: Plan, table: PackedTable, monitor: Monitor) -> Result:
    """Run `plan` on a table with missing values."""
    rows = for_score(table, plan.score, plan.local)
    if isinstance(plan.score, Custom):
        # It never sees the rows. Only a method that also weighs them needs any filled.
        return solve(plan, plan.problem(rows.first.table), monitor, table)
    rounds = Rounds(plan, rows, monitor)
    outcome = rounds.run()
    score = monitor.best_score if monitor.history else rounds.score(outcome.dag)
    if isinstance(plan.method, Exact):
        outcome = replace(outcome, notes=(*outcome.notes, _NO_PROOF))
    result = conclude(plan, outcome, score, monitor, table)
    if rows.has_regressions and rows.is_nearly_complete:
        # These regressions are fitted already, and differ little from those on the complete rows.
        return replace(result, _gains=gains_if_dense(result, rows.first.table))
    return result


class Rounds:
    """Each round searches the rows as the last one's network completes them, from its answer."""

    def __init__(self, plan: Plan, rows: IncompleteRows, monitor: Monitor) -> None:
        self._plan, self._rows, self._monitor = plan, rows, monitor
        self._last: Outcome | None = None
        # The completion by the graph that was scored last.
        self._completion: Completion | None = None
        self._is_late = False

    def run(self) -> Outcome:
        return run_until_stopped(self._rounds, self._monitor, lambda: self._plan.rules.required)

    def score(self, dag: Dag) -> float:
        shares, self._completion = judged(self._rows, dag, self._plan.score)
        priors = (_log_odds(self._plan, x, y) for y, own in enumerate(dag) for x in own)
        return math.fsum([*shares, *priors])

    def completion(self) -> Completion:
        """The rows as the latest graph completes them, or else as the first search is to see them.

        A long table is completed by the answer for a sample, from which its search then starts.
        """
        rows, plan = self._rows, self._plan
        if self._completion is not None:
            return self._completion
        sample = None if rows.has_regressions else rows.table.subsample()
        if sample is None or not sample.dataset.has_missing:
            return first_completion(rows, plan.rules, plan.seed)
        # The sample must keep the table's states.
        few = for_score(sample, replace(plan.score, unused_states=True), plan.local)
        rough = Rounds(plan, few, self._monitor.inner())
        self._last = rough._rounds()
        return completed_like(rows, rough.completion().table, self._last.dag)

    def _rounds(self) -> Outcome:
        rows, monitor = self._rows, self._monitor
        # Among regressions, a graph completes the rows no better than chained equations do.
        is_settled = rows.has_regressions or rows.is_nearly_complete
        for number in range(1 if is_settled and not rows.has_latent else _MAX_ROUNDS):
            monitor.tick(f"structural EM, round {number + 1}")
            before, best = self._last, monitor.best_score
            found, judge = self._search()
            monitor.count_iterations()
            if number and before and _ties(judge, found.dag, before.dag):
                break
            self._last = found
            if not monitor.history:
                monitor.best = found.dag  # In case the time runs out while it is scored.
            monitor.offer(found.dag, score := self.score(found.dag))
            if score <= best + max(_SLIGHT_GAIN, _SLIGHT_SHARE * abs(score)):
                break
        if self._is_late:
            raise OutOfTime
        return Outcome(monitor.best or found.dag, visited=found.visited)

    def _search(self) -> tuple[Outcome, LocalScore]:
        rows, plan, monitor, total = self._rows, self._plan, self._monitor, self._rows.table.total
        # Leaving out so few rows moves no count by as much as its standard error.
        few = min(math.sqrt(total), _FEW_SHARE * total)
        are_few = not rows.has_regressions and rows.incomplete_weight <= few
        completion = None if are_few else self.completion()
        completed = completion.table if completion else rows.table.alike(rows.complete)
        problem = replace(plan.problem(completed), start=self._last)
        # Half of the time that is left, so that the rest of the work gets some.
        found = run_search(plan.method._search, problem, monitor.inner(monitor.seconds_left / 2))
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        self._is_late |= found.stop_reason == "time_limit"
        if completion:
            observed = ObservedRows(completed, completion.blocks)
            dag = supported(plan, found.dag, problem.score, observed)
            found = replace(found, dag=dag)
        return found, problem.score


def _ties(score: LocalScore, dag: Dag, other: Dag) -> bool:
    gain = int(score.of_dag(dag).sum()) - int(score.of_dag(other).sum())
    return abs(gain) <= score.n * score.tolerance


def supported(plan: Plan, dag: Dag, score: LocalScore, observed: ObservedRows) -> Dag:
    """The graph without the edges that only completed values speak for."""
    if isinstance(plan.method, _SHAPED):
        return dag
    total, kept = observed.completed.total, list(dag)
    edges = [
        (child, parent)
        for child, own in enumerate(dag)
        for parent in own
        if parent not in plan.rules.required[child] and observed.is_lacking(child, own, parent)
    ]
    larger = score.precise(*as_batch([(y, dag[y]) for y, _ in edges]))
    smaller = score.precise(*as_batch([(y, without_parent(dag[y], x)) for y, x in edges]))
    doubted: dict[int, list[int]] = {}
    seen = observed.weights([(y, dag[y], x) for y, x in edges])
    for (child, parent), gain, n_seen in zip(edges, larger - smaller, seen, strict=True):
        n_drawn = max(total - n_seen, 0)
        if gain * (n_seen / total) ** 2 < math.sqrt(n_drawn) + _NATS_A_ROW * n_drawn:
            doubted.setdefault(child, []).append(parent)
    for child, parents in doubted.items():
        while parents:
            gains = observed.gains(child, kept[child], parents, plan.score, plan.local)
            gains += [_log_odds(plan, x, child) for x in parents]
            if gains.min() >= 0:
                break
            kept[child] = without_parent(kept[child], parents.pop(gains.argmin()))
    return kept


def _log_odds(plan: Plan, parent: int, child: int) -> float:
    if (odds := plan.odds) is None:
        return 0.0
    return float(odds.log_odds[(odds.parents == parent) & (odds.children == child)].sum())
