"""The posterior over graphs, in which a graph's probability is in proportion to exp(score).

A small table is summed exactly (`exact`). On a larger one, `sampler` runs `chains` that make one
kind of `move` among `lists` of parent sets, until their `agreement` is good enough.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from gpubn._draws import Draws
from gpubn._errors import GpubnError
from gpubn._families import Dag
from gpubn._notes import Level, Note
from gpubn._progress import on_progress
from gpubn.search._anneal import Anneal
from gpubn.search._method import Problem, StopReason, run_search
from gpubn.search._monitor import Monitor, OutOfTime
from gpubn.search._posterior.estimate import Estimate
from gpubn.search._posterior.exact import MAX_VARIABLES, sum_exactly
from gpubn.search._posterior.sampler import Sampler, n_draws_for, require_draws

_MAX_FOR_SUMS = 15
# The search only gives one chain its start, so it is short, and leaves most of a time limit.
_SEARCH_EFFORT, _SEARCH_SHARE = 0.25, 0.3
_ENDINGS = {"time_limit": "The time limit ended", "interrupted": "Ctrl-C ended"}


def estimate_posterior(
    problem: Problem, monitor: Monitor, precision: float, exact: bool | None, effort: float
) -> Estimate:
    """The time limit and Ctrl-C leave what there is."""
    if exact and problem.n > MAX_VARIABLES:
        raise GpubnError(
            f"The exact posterior takes at most {MAX_VARIABLES} variables, and the table has "
            f"{problem.n:,}. Leave exact= out, and it is sampled."
        )
    require_draws(problem.n, precision)
    sampler = Sampler(problem, monitor, precision, effort)
    is_summed = problem.n <= _MAX_FOR_SUMS if exact is None else exact

    def work() -> Estimate:
        sets = None
        if sets is None:
            searching = monitor.inner(_SEARCH_SHARE * monitor.seconds_left)
            start = run_search(Anneal(_SEARCH_EFFORT)._search, problem, searching)
            if start.stop_reason == "interrupted":
                raise KeyboardInterrupt
            sampler.run(start)
            if not (is_summed and sampler.has_whole_lists):
                return so_far()
            sets = sampler.lists.sets
        monitor.tick("summing over all graphs")
        return sum_exactly(sets, n_draws_for(precision), problem.random(), problem.threads)

    def so_far() -> Estimate:
        return sampler.estimate() or one_graph(monitor.best or problem.rules.required)

    return until_stopped(work, monitor, so_far)


def one_graph(dag: Dag) -> Estimate:
    return Estimate(Draws.of([dag]), converged=False, standard_error=math.nan)


def until_stopped(
    work: Callable[[], Estimate], monitor: Monitor, so_far: Callable[[], Estimate]
) -> Estimate:
    stop_reason: StopReason
    try:
        with on_progress(monitor.tick):
            return work()
    except OutOfTime:
        stop_reason = "time_limit"
    except KeyboardInterrupt:
        stop_reason = "interrupted"
    return stopped(so_far(), stop_reason)


def stopped(found: Estimate, stop_reason: StopReason) -> Estimate:
    if len(found.draws) == 1:
        rest = (
            "before any graph was drawn. This is one graph, and its 0s and 1s are no probabilities"
        )
    elif math.isnan(found.standard_error):
        rest = "in the warm-up. These probabilities come from one short chain, and may be far off"
    else:
        rest = f"early. An arc's standard error is up to {found.standard_error:.2g}"
    note = Note(f"{_ENDINGS[stop_reason]} the work {rest}.", "stopped", Level.DOUBT)
    return replace(found, converged=False, stop_reason=stop_reason, notes=(note, *found.notes))
