"""`learn_dynamic`: one search for the transitions, and one for the first steps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, cast

import numpy as np

from gpubn._backends import check_backend
from gpubn._errors import held_warnings, warn
from gpubn._families import padded
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import by_position
from gpubn._graphs.lags import Node
from gpubn._learning.dynamic.first_steps import first_plan, first_rows
from gpubn._learning.dynamic.panel import Panel
from gpubn._learning.dynamic.transitions import Transitions
from gpubn._learning.fit import fit
from gpubn._learning.learn import run_on
from gpubn._learning.plan import as_listener
from gpubn._learning.review import review_graph
from gpubn._names import Edge, Name
from gpubn._network.dynamic import DynamicNetwork
from gpubn._network.dynamic.process import Process
from gpubn._network.model import Model
from gpubn._result import Result
from gpubn._scoring.definitions import as_score
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, Table, encode
from gpubn._table.dataset import Dataset
from gpubn._table.keys import with_keys
from gpubn._table.prepare import Prepared
from gpubn._table.timeline import checked_step
from gpubn._threads import usable_threads
from gpubn.scores import Score
from gpubn.search._method import Method, as_method
from gpubn.search._monitor import Listener, Monitor

# The share of a time limit that the search for the transitions may take.
_TRANSITIONS_SHARE = 0.8


def learn_dynamic(
    data: Data,
    *,
    time: Name,
    unit: Name | None = None,
    lags: int = 1,
    step: float | str | None = None,
    method: str | Method = "auto",
    score: str | Score = "bic",
    local: str = "auto",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    edge_priors: Mapping[Edge, float] | None = None,
    backend: str = "auto",
    seed: int = 0,
    time_limit: float | None = None,
    threads: int | None = None,
    progress: Listener | bool | None = None,
    **preparation: Any,
) -> DynamicNetwork:
    """Learn how each column depends on the present and the recent past, and fit that network.

    The table has a row for each subject and time, in any order. Its columns are prepared once, so
    every step has the same states and bins. No lag spans two subjects or a missing step.

    Args:
        time: The column of times: numbers, dates, labels such as "week 3", or ordered categories.
        unit: The column of subjects. Without one, the table is a single series.
        lags: How many steps back a parent may lie.
        step: The length of a step, in days if the times are dates. By default it is the shortest
            time between two rows of a subject. `"visit"` makes each of a subject's rows a step.
        constraints, edge_priors: These name a variable as `("a", 1)` or `"a[t-1]"`. A name alone
            is the variable now; as the parent of a forbidden or allowed edge, it is that variable
            at every lag. Tiers order the variables within a step.
        preparation: The keywords of `read_table`. The other arguments are those of `learn`.

    Raises:
        GpubnError: As for `learn`; or a time is missing, repeated or between two steps, or no
            subject has `lags` + 1 successive steps.

    >>> import pandas as pd
    >>> rows = pd.DataFrame({"day": range(60), "light": ["red", "green", "amber"] * 20})
    >>> learn_dynamic(rows, time="day")
    <DynamicNetwork: 1 variables, 1 lag, 1 edges>
    """
    began, listener = perf_counter(), as_listener(progress)
    # Before a large file is read.
    method, score, step = as_method(method), as_score(score), checked_step(time, lags, step)
    backend, threads = check_backend(backend), usable_threads(threads)
    keyed = with_keys(data, preparation, seed, {"time": time, "unit": unit})
    panel = Panel.of(keyed, encode(keyed.table, local=local), time, unit, lags, step)
    search = Transitions(
        panel,
        constraints,
        edge_priors,
        method=method,
        score=score,
        max_parents=max_parents,
        seed=seed,
        time_limit=time_limit,
    )
    table = PackedTable(panel.table, backend, threads, search.plan.n_families)
    limit = search.plan.time_limit
    later = run_on(
        search.plan, table, Monitor(limit and limit * _TRANSITIONS_SHARE, listener, began)
    )
    doubts = review_graph(search.present(later.graph.edges), panel.table, search.constraints, local)

    starts, about_starts = first_rows(panel)
    plan = first_plan(panel, starts, search)
    monitor = Monitor(0.0 if later.stop_reason == "interrupted" else limit, None, began)
    first = run_on(plan, PackedTable(starts, backend, threads, plan.n_families), monitor)
    if stopped := {later.stop_reason, first.stop_reason} - {"converged"}:
        cause = "Ctrl-C" if "interrupted" in stopped else "The time limit"
        doubts.append(f"{cause} ended the search, so the network is the best that it had found.")
        warn(doubts[-1])

    transition = _fitted(later, panel.table, backend, threads)
    with held_warnings():  # Those about the transitions have said the same.
        initial = _fitted(first, starts, backend, threads)
    dataset, n = panel.dataset, len(panel.dataset.columns)
    static = tuple(dataset.columns.index(name) for name in search.static)
    process = Process(
        tuple(dataset.variables[at] for at in dataset.shown),
        _with_copies(initial, [each * n + at for each in range(1, lags) for at in static], n),
        _with_copies(transition, [lags * n + at for at in static], n),
        panel.clock,
        dataset.recipe,
        static,
        None if panel.table.has_missing else _score_of_the_present(later, search, table),
        (*dataset.notes, *panel.notes, *search.notes, *about_starts, *doubts),
    )
    return DynamicNetwork(process)


def _fitted(result: Result, dataset: Dataset, backend: str, threads: int) -> Model:
    table = Table._of(Prepared(dataset), None, frozenset())
    return fit(result, table, local=dataset.recipe.local, backend=backend, threads=threads)._model


def _with_copies(model: Model, children: Sequence[int], n: int) -> Model:
    """Make each of these variables, which have no parents, a copy of itself a step before."""
    parents, conditionals = list(model.parents), list(model.conditionals)
    for at in children:
        parents[at], conditionals[at] = (at - n,), model.conditionals[at].copy_of_parent()
    assert model.pdag is not None
    pdag = replace(model.pdag, directed=(*model.pdag.directed, *((at - n, at) for at in children)))
    return replace(model, parents=tuple(parents), conditionals=tuple(conditionals), pdag=pdag)


def _score_of_the_present(result: Result, search: Transitions, table: PackedTable) -> float:
    index = table.dataset.index
    nodes = cast(tuple[Node, ...], index.names)
    children = np.flatnonzero([not lag and name not in search.static for name, lag in nodes])
    parents = padded(by_position(result.graph, index, "the graph"))[children]
    return float(search.plan.problem(table).score.precise(children.astype(np.int32), parents).sum())
