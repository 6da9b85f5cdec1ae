"""Running any search, so that the time limit and Ctrl-C still leave a graph."""

from collections.abc import Callable
from dataclasses import replace

from gpubn._families import Dag
from gpubn._progress import on_progress
from gpubn.search._monitor import Monitor, OutOfTime
from gpubn.search._problem import Outcome, Problem, StopReason
from gpubn.search._score_cache import feasible_order, stored_cache

_ENDINGS = {
    "time_limit": "The time limit ended the search; this is the best graph so far.",
    "interrupted": "The search was interrupted; this is the best graph so far.",
}


def run_search(
    search: Callable[[Problem, Monitor], Outcome], problem: Problem, monitor: Monitor
) -> Outcome:
    stop_reason: StopReason
    try:
        with on_progress(monitor.tick):
            return search(problem, monitor)
    except OutOfTime as stop:
        stop_reason, notes = "time_limit", stop.args
    except KeyboardInterrupt:
        stop_reason, notes = "interrupted", ()
    if monitor.if_stopped is not None:
        found = monitor.if_stopped()
    else:
        found = Outcome(_first_graph(problem) if monitor.best is None else monitor.best)
    notes = (*found.notes, *notes, _ENDINGS[stop_reason])
    return replace(found, stop_reason=stop_reason, notes=notes)


def _first_graph(problem: Problem) -> Dag:
    """A graph within the rules that takes no scoring to find."""
    if (cache := stored_cache(problem)) is None:
        return problem.rules.required
    return cache.sets(cache.rows_for_order(feasible_order(cache, problem.rules)))
