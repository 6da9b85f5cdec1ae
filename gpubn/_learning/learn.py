"""`learn`: check the options, prepare the table, search."""

import sys
from time import perf_counter

from gpubn._backends import choose_backend
from gpubn._errors import GpubnError
from gpubn._learning.plan import Listener, make_plan, run_plan
from gpubn._result import Result
from gpubn._scoring.counter import Counter, usable_threads
from gpubn._scoring.definitions import as_score
from gpubn._table import Data, encode
from gpubn.scores import Score
from gpubn.search._constraints import Constraints
from gpubn.search._method import Method, as_method
from gpubn.search._run import Progress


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
    counter = Counter(encoded, backend, threads)
    if encoded.has_gaps:
        from gpubn._learning.em import structural_em

        return structural_em(plan, counter, listener, began)
    return run_plan(plan, counter, listener, began)


def as_listener(progress: Listener | bool | None) -> Listener | None:
    if progress is None or isinstance(progress, bool):
        return _print_progress if progress else None
    if not callable(progress):
        raise GpubnError(f"progress must be a function, True or None, not {progress!r}.")
    return progress


def _print_progress(progress: Progress) -> None:
    best = "" if progress.score is None else f", best score {progress.score:.3f}"
    line = f"{progress.seconds:.1f} s: {progress.stage}{best}"
    print(f"\r{line:<70}", end="\n" if progress.stage == "done" else "", file=sys.stderr)
