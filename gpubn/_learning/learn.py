"""`learn`: check the options, prepare the table, search."""

from time import perf_counter

from gpubn._backends import choose_backend
from gpubn._errors import check_whole
from gpubn._learning.candidates import as_candidates, search_stored
from gpubn._learning.plan import (
    Listener,
    Plan,
    as_listener,
    checked_time_limit,
    make_plan,
    run_plan,
)
from gpubn._result import Result
from gpubn._scoring.counter import Counter, usable_threads
from gpubn._scoring.definitions import as_score
from gpubn._table import Data, encode
from gpubn.scores import Score
from gpubn.search._constraints import Constraints
from gpubn.search._method import Method, as_method
from gpubn.search._rules import Rules


def learn(
    data: Data,
    method: str | Method = "auto",
    *,
    score: str | Score = "bic",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    backend: str = "auto",
    seed: int = 0,
    time_limit: float | None = None,
    threads: int | None = None,
    progress: Listener | bool | None = None,
) -> Result:
    """Search for the graph that scores best on `data`.

    The same table, options and seed give the same graph under any order of rows and named columns,
    any number of threads and any back end, unless a time limit or Ctrl-C ends the search.

    Args:
        data: A path, a pandas or Polars frame, an Arrow table, an integer array or a `Table`.
            `Candidates`, or a `.jkl` file of them, bring their own scores.
        method: `"auto"`, `"anneal"`, `"exact"`, `"hc"`, `"tabu"`, `"k2"`, `"order"`,
            `"levelwise"`, `"tree"`, or an object from `gpubn.search`.
        score: `"bic"`, `"mdl"`, `"aic"`, `"k2"`, `"bdeu"`, `"loglik"`, or an object from
            `gpubn.scores`.
        max_parents: The most parents that a variable may have.
        constraints: Edges that are required or ruled out.
        backend: `"auto"`, `"cuda"`, `"cpu"` or `"numpy"`.
        seed: Fixes every random choice.
        time_limit: Seconds after which the best graph so far is returned, as it is on Ctrl-C.
        threads: For counting on the CPU; all cores by default.
        progress: A function that is given a `Progress` now and then, or True to print them.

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
    backend, threads = choose_backend(backend), usable_threads(threads)
    if (stored := as_candidates(data)) is not None:
        rules = Rules(stored._index, constraints, max_parents)
        plan = Plan(method, score, rules, check_whole("seed", seed), checked_time_limit(time_limit))
        return search_stored(plan, stored, threads, listener, began)
    encoded = encode(data)
    plan = make_plan(
        encoded,
        method,
        score=score,
        max_parents=max_parents,
        constraints=constraints,
        seed=seed,
        time_limit=time_limit,
    )
    return run_on(plan, Counter(encoded, backend, threads), listener, began)


def run_on(
    plan: Plan, counter: Counter, listener: Listener | None = None, began: float | None = None
) -> Result:
    if counter.encoded.has_gaps:
        from gpubn._learning.em import structural_em

        return structural_em(plan, counter, listener, began)
    return run_plan(plan, counter, listener, began)
