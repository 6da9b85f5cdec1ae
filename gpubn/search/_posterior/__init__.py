"""The posterior over graphs, in which a graph's probability is in proportion to exp(score).

A small table is summed exactly (`exact`). On a larger one, the `sampler` runs `chains` among
`lists` of parent sets until their `agreement` is good enough. They move by redrawing a `block` of
variables, and by `swaps`.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from gpubn._draws import Draws
from gpubn._errors import GpubnError
from gpubn._families import Dag
from gpubn._family_scores import FamilyScores
from gpubn._notes import Level, Note
from gpubn.search._anneal import Anneal
from gpubn.search._method import Problem, Stop, StopReason, attempt, run_search
from gpubn.search._monitor import Monitor
from gpubn.search._posterior.estimate import SHARE_OF_LIMIT, Estimate, Goal
from gpubn.search._posterior.exact import MAX_VARIABLES, all_sets, sum_exactly
from gpubn.search._posterior.sampler import Sampler

_MAX_FOR_SUMS = 15
# Every set of parents is scored if that should take no more than so many seconds on one core.
_SECONDS_FOR_ALL = 10.0
# It may take so many times longer where sampling does not converge.
_LAST_RESORT = 4
# The search only gives one chain its start, so it is short.
SHORT_SEARCH = Anneal(effort=0.25)
# Scores are whole numbers, and a nat must have at least so many.
_MIN_SCALE = 64
_ENDINGS = {"time_limit": "The time limit ended", "interrupted": "Ctrl-C ended"}


def is_summed(n: int, exact: bool | None) -> bool:
    """Whether a table of n variables gets the exact posterior."""
    if exact and n > MAX_VARIABLES:
        raise GpubnError(
            f"The exact posterior takes at most {MAX_VARIABLES} variables, and the table has "
            f"{n:,}. Leave exact= out, and it is sampled."
        )
    return n <= _MAX_FOR_SUMS if exact is None else exact


def estimate_posterior(problem: Problem, monitor: Monitor, goal: Goal) -> Estimate:
    """The time limit and Ctrl-C leave what there is."""
    sums = is_summed(problem.n, goal.exact)
    sampler = Sampler(problem, monitor, goal)
    if problem.score.scale < _MIN_SCALE:
        raise GpubnError(
            "The scores span too wide a range to give probabilities. In a custom score, rule a "
            "family out with -inf and not with a large number."
        )

    def work() -> Estimate:
        # A sum that is cut short leaves nothing, so under a tight limit it is better to sample.
        seconds = min(_SECONDS_FOR_ALL * goal.effort, SHARE_OF_LIMIT * monitor.time_limit)
        seconds = math.inf if goal.exact else seconds / goal.n_runs
        if (sets := all_sets(problem, monitor, seconds) if sums else None) is not None:
            return summed(sets)
        searching = monitor.inner(SHARE_OF_LIMIT * monitor.seconds_left)
        start = problem.start or run_search(SHORT_SEARCH._search, problem, searching)
        if start.stop_reason == "interrupted":
            raise KeyboardInterrupt
        sampler.run(start)
        found = so_far()
        if sums and not found.converged:
            sets = all_sets(problem, monitor, _LAST_RESORT * seconds)
        return found if sets is None else summed(sets)

    def summed(sets: FamilyScores) -> Estimate:
        monitor.tick("summing over all graphs")
        return sum_exactly(sets, goal.n_draws, problem.random(), problem.threads)

    def so_far() -> Estimate:
        start = problem.start.dag if problem.start else monitor.best or problem.rules.required
        return sampler.estimate() or one_graph(start)

    return until_stopped(work, monitor, so_far)


def until_stopped(
    work: Callable[[], Estimate], monitor: Monitor, so_far: Callable[[], Estimate]
) -> Estimate:
    ended = attempt(work, monitor)
    return _stopped(so_far(), ended.reason) if isinstance(ended, Stop) else ended


def one_graph(dag: Dag) -> Estimate:
    return Estimate(Draws.of([dag]), converged=False, standard_error=math.nan)


def _stopped(found: Estimate, stop_reason: StopReason) -> Estimate:
    if len(found.draws) == 1:
        rest = (
            "before any graph was drawn. This is one graph, and its 0s and 1s are no probabilities"
        )
    elif math.isnan(found.standard_error):
        rest = "too early to tell its error. These probabilities may be far off"
    else:
        rest = f"early. An arc's standard error is up to {found.standard_error:.2g}"
    note = Note(f"{_ENDINGS[stop_reason]} the work {rest}.", "stopped", Level.DOUBT)
    # Chains that were cut short are expected to disagree.
    others = (x for x in found.notes if x.kind not in ("not_converged", "stopped"))
    return replace(found, converged=False, stop_reason=stop_reason, notes=(note, *others))
