"""Structural EM (Friedman 1997): EM whose M-step searches for a graph, and then fits it."""

from dataclasses import replace

from gpubn._errors import GpubnError
from gpubn._families import Dag
from gpubn._learning.missing_values import Completion, IncompleteRows, incomplete_rows
from gpubn._learning.parameters import family_forms, penalty
from gpubn._learning.plan import Plan, conclude
from gpubn._local_score import LocalScore
from gpubn._network.em import Stop, run_em
from gpubn._network.fitting import Estimator
from gpubn._network.model import Model
from gpubn._notes import Level, Note
from gpubn._result import Result
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.likelihood import LIKELIHOOD_SCORES
from gpubn.scores import BDeu, Custom, LogLikelihood
from gpubn.search._method import Outcome, StopReason, run_search, run_until_stopped
from gpubn.search._monitor import Monitor, OutOfTime

# For the rounds of search, and for the fit within one.
_ROUNDS = Stop(25, nats=1, share=2e-5, patience=2)
_STEPS = Stop(50, nats=0.1, share=1e-6)

_FINISHED = Note(
    "The score is structural EM's: that of the observed cells, with the missing values summed "
    "out. It differs from gpubn.score, which uses each family's complete rows.",
    "structural_em",
    Level.INFO,
)
_UNFINISHED = Note(
    "Structural EM was stopped in its first round. The graph and its score are those of a table "
    "filled at random.",
    "structural_em",
    Level.DOUBT,
)


def structural_em(plan: Plan, table: PackedTable, monitor: Monitor) -> Result:
    """Run `plan` on a table with missing values."""
    if isinstance(plan.score, Custom):
        raise GpubnError("A custom score never sees the rows, so EM cannot fill them for it.")
    rows = incomplete_rows(table, plan.local, plan.seed)
    outcome = run_until_stopped(
        _Rounds(plan, rows, monitor).search, monitor, lambda: plan.rules.required
    )
    if monitor.history:
        score, note = monitor.best_score, _FINISHED
    else:
        score, note = plan.problem(rows.at_random).score.total(outcome.dag), _UNFINISHED
    outcome = replace(outcome, notes=(*outcome.notes, note))
    return conclude(plan, outcome, score, monitor, table)


class _Rounds:
    """Each round searches the rows as the last one's network completes them, from its answer."""

    def __init__(self, plan: Plan, rows: IncompleteRows, monitor: Monitor) -> None:
        self._plan, self._rows, self._monitor = plan, rows, monitor
        self._completed: PackedTable | None = None
        self._last: Outcome | None = None
        self._stop_reason: StopReason = "converged"
        # What the score takes off the log-likelihood of the latest graph.
        self._penalty = 0.0

    def search(self) -> Outcome:
        outcome = self._run()
        if outcome.stop_reason == "time_limit":
            raise OutOfTime
        return outcome

    def _run(self) -> Outcome:
        self._announce_round()
        first = self._fit(*self._search(self._first_completion()))
        run_em(self._rows.expect, self._maximise, first, _ROUNDS, lambda _: -self._penalty)
        assert self._last is not None
        best = self._monitor.best or self._last.dag
        return Outcome(best, stop_reason=self._stop_reason, visited=self._last.visited)

    def _first_completion(self) -> PackedTable:
        """A long table is completed by the answer for a sample, from which its search starts."""
        if (sample := self._rows.subsample()) is None:
            return self._rows.first_completion(self._plan.rules)
        rough = _Rounds(self._plan, sample, self._monitor.inner())
        self._last = rough._run()
        assert rough._completed is not None
        model = Estimator(rough._completed, BDeu()).model(self._last.dag)
        return self._rows.completed_by(model)

    def _maximise(self, expected: Completion) -> Model:
        before = expected.model.parents
        dag, completed, score = self._search(expected.completed())
        # Fitting a graph that only ties with the last would change nothing.
        gain = int(score.of_dag(dag).sum()) - int(score.of_dag(before).sum())
        is_tie = abs(gain) <= score.n * score.tolerance
        return expected.model if is_tie else self._fit(dag, completed, score)

    def _search(self, completed: PackedTable) -> tuple[Dag, PackedTable, LocalScore]:
        self._completed, monitor = completed, self._monitor
        problem = replace(self._plan.problem(completed), start=self._last)
        # Half of the time that is left, so that later rounds get some.
        found = run_search(
            self._plan.method._search, problem, monitor.inner(monitor.seconds_left / 2)
        )
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if found.stop_reason == "time_limit":
            self._stop_reason = "time_limit"
        self._last = found
        return found.dag, completed, problem.score

    def _fit(self, dag: Dag, completed: PackedTable, score: LocalScore) -> Model:
        """Fit a graph by EM, and offer it with its score on the observed cells."""
        plan, rows = self._plan, self._rows
        self._announce_round()
        judge = plan.score if isinstance(plan.score, LIKELIHOOD_SCORES) else None
        forms = family_forms(completed, dag, plan.local, judge)
        # For BIC and AIC this is the penalty; for K2 and BDeu it is Cheeseman and Stutz's.
        self._penalty = penalty(completed, dag, plan.score, plan.local)
        if plan.odds is not None:
            self._penalty -= score.total(dag) - score.under(plan.score).total(dag)
        start = rows.start_from(completed, dag, forms)
        expected = rows.climb(start, LogLikelihood(), _STEPS).expected
        self._monitor.offer(dag, expected.log_likelihood - self._penalty)
        self._monitor.count_iterations()
        return expected.model

    def _announce_round(self) -> None:
        self._monitor.tick(f"structural EM, round {self._monitor.iterations + 1}")
