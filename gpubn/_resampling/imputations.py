"""The posterior of a table with missing values, by multiple imputation.

The posterior given the observed cells is the mean of those given each completion. One completion
will not do: it repeats what one graph believed, and makes that graph look certain. So structural EM
runs several times, each from a start of its own, and each run draws the missing values once.
"""

import math
from dataclasses import replace

import numpy as np

from gpubn._learning.incomplete.layouts import for_score
from gpubn._learning.incomplete.rows import FOR_AN_IMPUTATION
from gpubn._learning.incomplete.structural_em import Rounds
from gpubn._learning.plan import Plan
from gpubn._notes import Level, Note
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset
from gpubn.scores import Custom
from gpubn.search._method import StopReason
from gpubn.search._monitor import Monitor, OutOfTime
from gpubn.search._posterior import SHORT_SEARCH, estimate_posterior, one_graph, until_stopped
from gpubn.search._posterior.estimate import Estimate, Goal, pooled

# There is an imputation for each such share of its cells that the emptiest column lacks.
_SHARE_AN_IMPUTATION, _MAX_IMPUTATIONS = 0.005, 8
# It ends after so many whose chains disagree, since more would not mend that.
_MAX_FAILURES = 2


def posterior_of_incomplete(
    plan: Plan, table: PackedTable, monitor: Monitor, goal: Goal
) -> Estimate:
    """The imputations do not depend on the seed, so that a table has one posterior."""
    if isinstance(plan.score, Custom):  # It never sees the rows.
        rows = for_score(table, plan.score, plan.local)
        return estimate_posterior(plan.problem(rows.first.table), monitor, goal)
    n_runs, done = _n_imputations(table.dataset, goal.effort), list[Estimate]()
    unfinished = one_graph(plan.rules.required)

    def work() -> Estimate:
        nonlocal unfinished
        while len(done) < n_runs and sum(not x.converged for x in done) < _MAX_FAILURES:
            run = len(done)
            rows = for_score(table, plan.score, plan.local, FOR_AN_IMPUTATION, run)
            rounds = Rounds(replace(plan, method=SHORT_SEARCH, seed=run), rows, monitor.inner())
            unfinished = one_graph((start := rounds.run()).dag)
            if start.stop_reason == "time_limit" and monitor.seconds_left > 0:
                continue  # Its search has only half of the time, which compiling may have taken.
            _pass_on(start.stop_reason)
            own = replace(plan, seed=plan.seed * n_runs + run).problem(rounds.completion().table)
            own = replace(own, start=start)
            unfinished = estimate_posterior(own, monitor, replace(goal, n_runs=n_runs, run=run))
            _pass_on(unfinished.stop_reason)
            done.append(unfinished)
        return so_far()

    def so_far() -> Estimate:
        return _mean(done, n_runs) if done else replace(unfinished, standard_error=math.nan)

    return until_stopped(work, monitor, so_far)


def _pass_on(stop_reason: StopReason) -> None:
    if stop_reason != "converged":
        raise OutOfTime if stop_reason == "time_limit" else KeyboardInterrupt


def _n_imputations(dataset: Dataset, effort: float) -> int:
    weights = dataset.row_weights
    most = max(weights[codes == MISSING_CODE].sum() for codes in dataset.codes) / weights.sum()
    return max(math.ceil(effort * min(most / _SHARE_AN_IMPUTATION, _MAX_IMPUTATIONS)), 1)


def _mean(done: list[Estimate], n_planned: int) -> Estimate:
    found, text = pooled(done), "The missing values were imputed once."
    # One imputation is planned only where too little is missing to matter.
    error = found.standard_error if n_planned == 1 else math.nan
    if len(done) > 1:
        arcs = np.array([x.draws.arcs() if x.arcs is None else x.arcs for x in done])
        error = max(arcs.std(axis=0, ddof=1).max() / math.sqrt(len(done)), found.standard_error)
        text = (
            f"The probabilities are means over {len(done)} imputations of the missing values, "
            f"which leave an arc a standard error of up to {error:.2f}."
        )
    note = Note(text, "imputations", Level.ROUTINE)
    return replace(found, standard_error=float(error), notes=(*found.notes, note))
