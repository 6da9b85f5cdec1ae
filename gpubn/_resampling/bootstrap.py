"""`bootstrap`: learn a graph from each of many resamples."""

from time import perf_counter

import joblib
from joblib.parallel import ThreadingBackend, get_active_backend

from gpubn._backends import choose_backend, cuda
from gpubn._errors import GpubnError, check_whole, warn
from gpubn._learning.plan import Listener, as_listener, make_plan
from gpubn._resampling.resampler import Resampler
from gpubn._resampling.strengths import Bootstrap
from gpubn._scoring.counter import usable_threads
from gpubn._table import Data, encode
from gpubn.scores import Score
from gpubn.search._constraints import Constraints
from gpubn.search._method import Method
from gpubn.search._run import Progress


def bootstrap(
    data: Data,
    n_resamples: int = 200,
    *,
    n_jobs: int | None = None,
    method: str | Method = "auto",
    score: str | Score = "bic",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    backend: str = "auto",
    seed: int = 0,
    time_limit: float | None = None,
    threads: int | None = None,
    progress: Listener | bool | None = None,
) -> Bootstrap:
    """Resample the rows with replacement, learn from each resample, and count the edges.

    The result is the same for any `n_jobs` and any joblib back end, Dask included. After Ctrl-C
    it counts the resamples that were finished.

    Args:
        n_jobs: Resamples at a time, in threads unless `joblib.parallel_config` says otherwise;
            -1 is all cores. On CUDA the default is one for each GPU.
        time_limit: For each resample. The other arguments are those of `learn`.

    >>> import gpubn
    >>> edges = bootstrap(gpubn.example().sample(2000), 20, method="hc").edges
    >>> list(edges.columns), float(edges["strength"].max())
    (['parent', 'child', 'strength', 'direction'], 1.0)
    """
    began, listener = perf_counter(), as_listener(progress)
    n_resamples = check_whole("n_resamples", n_resamples, 1)
    if n_jobs is not None and (type(n_jobs) is not int or not n_jobs):
        raise GpubnError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}.")
    here = isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)
    if here and n_jobs is None and choose_backend(backend) == "cuda":
        n_jobs = cuda.device_count()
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
    parallel = joblib.Parallel(n_jobs, prefer="threads", return_as="generator")
    each = max(usable_threads(threads) // joblib.effective_n_jobs(parallel.n_jobs), 1)
    resampler, outcomes = Resampler(encoded, plan, backend, each), []
    try:
        for outcome in parallel(joblib.delayed(resampler)(at) for at in range(n_resamples)):
            outcomes.append(outcome)
            if listener:
                stage = f"resample {len(outcomes):,} of {n_resamples:,}"
                listener(Progress(stage, perf_counter() - began, None))
    except KeyboardInterrupt:
        if not outcomes:
            raise
        warn(f"Interrupted: the strengths rest on {len(outcomes):,} of {n_resamples:,} resamples.")
    if n_late := sum(outcome.timed_out for outcome in outcomes):
        warn(f"The time limit ended the search in {n_late:,} of {len(outcomes):,} resamples.")
    if listener:
        listener(Progress("done", perf_counter() - began, None))
    return Bootstrap(encoded.columns, outcomes, plan.rules)
