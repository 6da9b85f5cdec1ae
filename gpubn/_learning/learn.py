"""`learn`: check the options, prepare the table, search."""

import math
from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_choice
from gpubn._graphs.constraints import Constraints
from gpubn._learning.candidates import Candidates, as_candidates
from gpubn._learning.curves import with_curves
from gpubn._learning.plan import (
    Plan,
    as_listener,
    conclude,
    gains_if_dense,
    make_plan,
    search_by_tests,
    solve,
)
from gpubn._learning.review import review_graph
from gpubn._learning.scoring import graph_score
from gpubn._names import Edge
from gpubn._notes import condensed
from gpubn._result import LOCAL_CHOICES, Result
from gpubn._scoring.definitions import as_score, for_test, modelled
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.priors import with_priors
from gpubn._scoring.stored import StoredScore
from gpubn._table import Data, Dataset, load
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import Score
from gpubn.search._method import Method, Problem, as_method
from gpubn.search._monitor import Listener, Monitor
from gpubn.search._pc import PC


@obeying_threads
def learn(
    data: Data,
    method: str | Method = "auto",
    *,
    score: str | Score = "auto",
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
) -> Result:
    """Search for the graph that scores best on `data`.

    The same table, options and seed give the same graph under any order of rows and named columns,
    any number of threads and any back end, unless a time limit or Ctrl-C ends the search.
    With regressions, the order of the rows and the back end change the rounding, and so may tip a
    near tie.

    Args:
        data: A path; a pandas, Polars, Dask or cuDF frame; an Arrow table; an array; or a `Table`.
            `Candidates`, or a `.jkl` file of them, bring their own scores.
        method: `"auto"`, `"anneal"`, `"exact"`, `"hc"`, `"tabu"`, `"k2"`, `"order"`,
            `"levelwise"`, `"tree"`, `"pc"`, or an object of `gpubn.search`, such as `TAN(target)`.
        score: `"auto"`, `"bic"`, `"mdl"`, `"ebic"`, `"aic"`, `"eaic"`, `"qnml"`, `"k2"`,
            `"bdeu"`, `"bge"`, `"loglik"`, or an object from `gpubn.scores`. `"auto"` is EAIC where
            all families are tables, and else EBIC; `Result.criterion` names it.
        local: The form of the families. `"conditional"` has a table, or a regression for each
            combination of discrete parents. `"additive"` has one linear or logistic regression.
            Both are linear in the raw numbers. `"auto"` chooses each column's scale and each
            family's form, curves included.
        max_parents: The most parents that a variable may have.
        constraints: Edges that are required or ruled out.
        edge_priors: `{(parent, child): p}` adds ln(p / (1 − p)) to a graph with that edge.
        backend: `"cuda"`, `"cpu"`, `"numpy"`, or `"auto"` for the one that should finish first.
        seed: Fixes every random choice.
        time_limit: Seconds after which the best graph so far is returned, as it is on Ctrl-C.
            Compiling does not count against it.
        threads: For reading, and for counting on the CPU; all cores by default.
        progress: A function that is given a `Progress` now and then, or True to print them.
        preparation: The keywords of `read_table`, such as `bins=4` or `scale="log"`.

    Raises:
        GpubnError: An option or the table is wrong, or the method cannot meet the constraints.

    >>> import gpubn
    >>> result = learn(gpubn.example().sample(5000))
    >>> result.graph.has_edge("lung", "either"), result.stop_reason
    (True, 'converged')
    """
    began = perf_counter()
    # Before a large file is read.
    method, score, listener = as_method(method), as_score(score), as_listener(progress)
    backend, threads = check_backend(backend), usable_threads(threads)
    check_choice("local", local, LOCAL_CHOICES)
    stored = as_candidates(data)
    if stored is not None and preparation:
        raise GpubnError(
            f"Scored parent sets have no table, so {min(preparation)}= does not apply."
        )
    source: Dataset | Candidates
    if stored is None:
        source = load(data, preparation, seed=seed, in_blocks=True)
        if isinstance(method, PC):
            source = for_test(source, method._choice)
        source, score = modelled(source, score, local)
    else:
        source = stored
    plan = make_plan(
        source._index if isinstance(source, Candidates) else source,
        method,
        score=score,
        local=local,
        max_parents=max_parents,
        constraints=constraints,
        edge_priors=edge_priors,
        seed=seed,
        time_limit=time_limit,
    )
    monitor = Monitor(plan.time_limit, listener, began)
    if isinstance(source, Candidates):
        listed = with_priors(StoredScore(source._sets), plan.odds)
        return solve(plan, Problem(listed, plan.rules, plan.seed, threads), monitor)
    table = PackedTable(source, backend, threads, plan.n_tables(source.n_rows))
    result = with_curves(run_on(plan, table, monitor), table)
    doubts = review_graph(result.graph.edges, source)
    gains = result._gains or gains_if_dense(result, table)
    return replace(result, notes=condensed([*result.notes, *doubts]), _gains=gains)


def run_on(plan: Plan, table: PackedTable, monitor: Monitor) -> Result:
    if isinstance(plan.method, PC):
        outcome = search_by_tests(plan, plan.method, table, monitor)
        shares = graph_score(table, outcome.dag, plan.score, plan.local)
        return conclude(plan, outcome, math.fsum(shares), monitor, table)
    if table.dataset.has_missing:
        from gpubn._learning.incomplete.structural_em import structural_em

        return structural_em(plan, table, monitor)
    return solve(plan, plan.problem(table), monitor, table)
