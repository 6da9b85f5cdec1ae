"""A search with its options checked, and running it to a `Result`."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from time import perf_counter
from typing import TypeAlias

import networkx as nx
import numpy as np

from gpubn._errors import GpubnError, check_positive, check_whole
from gpubn._names import Edge, Name
from gpubn._result import Result, StopReason
from gpubn._scoring.counter import Counter
from gpubn._scoring.definitions import as_score
from gpubn._scoring.scorer import Dag, Scorer, padded
from gpubn._table.encoded import Encoded
from gpubn.scores import Score
from gpubn.search._constraints import Constraints
from gpubn.search._method import Method, as_method
from gpubn.search._rules import Rules
from gpubn.search._run import OutOfTime, Progress, Run

Listener: TypeAlias = Callable[[Progress], object]

_ENDINGS = {
    "time_limit": "The time limit ended the search; this is the best graph so far.",
    "interrupted": "The search was interrupted; this is the best graph so far.",
}


@dataclass(frozen=True, eq=False)
class Plan:
    method: Method
    score: Score
    rules: Rules
    seed: int = 0
    time_limit: float | None = None


def make_plan(
    encoded: Encoded,
    method: str | Method = "auto",
    *,
    score: str | Score = "bic",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> Plan:
    rules = Rules(encoded.index, constraints, max_parents)
    seed, time_limit = check_whole("seed", seed), checked_time_limit(time_limit)
    return Plan(as_method(method), as_score(score), rules, seed, time_limit)


def checked_time_limit(time_limit: float | None) -> float | None:
    if time_limit is None or time_limit == math.inf:
        return None
    return 0.0 if time_limit == 0 else check_positive("time_limit", time_limit)


def as_listener(progress: Listener | bool | None) -> Listener | None:
    if progress is None or isinstance(progress, bool):
        return _print_progress if progress else None
    if not callable(progress):
        raise GpubnError(f"progress must be a function, True or None, not {progress!r}.")
    return progress


def _print_progress(progress: Progress) -> None:
    print(f"\r{progress!s:<70}", end="\n" if progress.stage == "done" else "", file=sys.stderr)


def run_plan(
    plan: Plan, counter: Counter, progress: Listener | None = None, began: float | None = None
) -> Result:
    """`began` is the `perf_counter` reading from which seconds and the time limit count."""
    encoded, scorer = counter.encoded, Scorer(counter, plan.score)
    run = Run(
        scorer,
        plan.rules,
        seed=plan.seed,
        time_limit=plan.time_limit,
        progress=progress,
        began=perf_counter() if began is None else began,
    )
    dag, stop_reason = search(plan.method, run)
    score = math.fsum(scorer.precise(np.arange(run.n, dtype=np.int32), padded(dag)))
    return conclude(run, dag, score, stop_reason, encoded, counter)


def search(method: Method, run: Run) -> tuple[Dag, StopReason]:
    stop_reason: StopReason
    try:
        return method._search(run), "converged"
    except OutOfTime:
        stop_reason = "time_limit"
    except KeyboardInterrupt:
        stop_reason = "interrupted"
    run.order = None
    run.notes.append(_ENDINGS[stop_reason])
    return run.best[0] if run.best else run.start, stop_reason


def conclude(
    run: Run,
    dag: Dag,
    score: float,
    stop_reason: StopReason,
    encoded: Encoded | None = None,
    counter: Counter | None = None,
) -> Result:
    """Name what a search found. One over stored scores has no table."""
    if not math.isfinite(score):
        raise GpubnError("The graph's penalty passes the range of a float. Require fewer edges.")
    names = run.rules.index.names
    shown = encoded.shown if encoded else range(run.n)
    place = {x: at for at, x in enumerate(shown)}
    edges = sorted(((x, y) for y in shown for x in dag[y]), key=lambda edge: place[edge[0]])
    graph: nx.DiGraph[Name] = nx.DiGraph()
    graph.add_nodes_from(names[x] for x in shown)
    graph.add_edges_from((names[x], names[y]) for x, y in edges)
    order = run.order or TopologicalSorter(dict(enumerate(dag))).static_order()

    if not run.history:
        run.history.append((run.seconds, score))
    # The search's running total is coarser than the score that is reported.
    run.history[-1] = run.history[-1][0], score
    run.report("done")
    bound = score if run.optimal else run.upper_bound
    return Result(
        graph=graph,
        score=score,
        order=[names[x] for x in order],
        backend=counter.backend_name if counter else "cpu",
        seconds=run.seconds,
        iterations=run.iterations,
        history=run.history,
        notes=[*(encoded.notes if encoded else ()), *run.notes],
        stop_reason=stop_reason,
        upper_bound=None if bound is None else max(bound, score),
        optimal=run.optimal,
        _variables=encoded.variables if encoded else (),
        _fixed=_fixed_edges(run.rules, edges, counter.set_variables if counter else []),
    )


def _fixed_edges(
    rules: Rules, edges: list[tuple[int, int]], set_ones: list[int]
) -> frozenset[Edge]:
    names, intervened = rules.index.names, set(set_ones)
    return frozenset(
        (names[x], names[y])
        for x, y in (edges if rules.constrained or intervened else ())
        if x in rules.required[y] or not rules.allowed[x, y] or {x, y} & intervened
    )
