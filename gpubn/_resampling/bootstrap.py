"""`bootstrap`: learn a graph from each of many resamples."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import joblib
import numpy as np
from joblib.parallel import ThreadingBackend, get_active_backend

from gpubn._arrays import Integers
from gpubn._backends import check_backend, choose_backend, cuda
from gpubn._errors import GpubnError, check_whole, warn
from gpubn._graphs.constraints import Constraints
from gpubn._learning.dynamic.request import Request
from gpubn._learning.dynamic.transitions import Transitions, transitions_of
from gpubn._learning.plan import as_listener, make_plan
from gpubn._learning.review import review_graph
from gpubn._names import Edge, Name
from gpubn._resampling.kinds import Bootstrap
from gpubn._resampling.resampler import Outcome, Resampler
from gpubn._scoring.definitions import as_score, modelled
from gpubn._scoring.packed import work_on
from gpubn._table import Data, load
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import Custom, Score
from gpubn.search._method import Method, as_method
from gpubn.search._monitor import Listener, Progress

_FEW_CLUSTERS = 10


@obeying_threads
def bootstrap(
    data: Data,
    n_resamples: int = 200,
    *,
    cluster: Name | None = None,
    time: Name | None = None,
    unit: Name | None = None,
    lags: int | str = 1,
    step: float | str | None = None,
    trend: str | bool | None = "auto",
    season: str | float | Sequence[float] | None = "auto",
    n_jobs: int | None = None,
    method: str | Method = "auto",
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
) -> Bootstrap:
    """Resample the rows with replacement, learn from each resample, and count the edges.

    The result is the same for any `n_jobs` and any joblib back end, Dask included. After Ctrl-C
    it counts the resamples that were finished.

    Args:
        cluster: A column that names each row's subject, and is no variable. Whole subjects are
            then drawn, as repeated measures need.
        time, unit, lags, step, trend, season: As for `learn_dynamic`, whose graph is then the one
            that is learned. Either of `unit` and `cluster` stands for the other if it is given
            alone. A single series has its transitions drawn one by one.
        n_jobs: Resamples at a time, in threads unless `joblib.parallel_config` says otherwise;
            -1 is all cores. On CUDA the default is one for each GPU.
        time_limit: For each resample. The other arguments are those of `learn`.

    >>> import gpubn
    >>> edges = bootstrap(gpubn.example().sample(2000), 20, method="hc").edges
    >>> list(edges.columns), float(edges["strength"].max())
    (['parent', 'child', 'strength', 'direction'], 1.0)
    """
    began, listener = perf_counter(), as_listener(progress)
    # Before a large file is read.
    method, score, backend = as_method(method), as_score(score), check_backend(backend)
    n_resamples = check_whole("n_resamples", n_resamples, 1)
    if n_jobs is not None and (type(n_jobs) is not int or not n_jobs):
        raise GpubnError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}.")
    if isinstance(score, Custom):
        raise GpubnError("A custom score never sees the rows, so resampling them tells nothing.")
    options: Any = {"method": method, "local": local, "max_parents": max_parents, "seed": seed}
    options |= {"constraints": constraints, "edge_priors": edge_priors, "time_limit": time_limit}
    timing: Any = {"time": time, "unit": unit, "lags": lags, "step": step}
    timing |= {"trend": trend, "season": season}
    over_time = None
    if list(timing.values()) == [None, None, 1, None, "auto", "auto"]:
        dataset = load(data, preparation, seed=seed, keys={"cluster": cluster})
        subjects = None if cluster is None else dataset.subjects(cluster)
        dataset, score = modelled(dataset, score, local)
        source = dataset, plan = dataset, make_plan(dataset, score=score, **options)
    else:
        timing["unit"] = cluster if unit is None else unit
        cluster = unit if cluster is None else cluster
        request = Request.of(score=score, backend=backend, threads=threads, **timing, **options)
        dataset = request.load(data, preparation, cluster=cluster)
        over_time = transitions_of(request.panel(dataset), request, began)
        subjects = None if cluster is None else dataset.subjects(cluster)[over_time.panel.rows_now]
        source = over_time.panel.table, over_time.plan
        dataset, plan = over_time.table, over_time.adjusted
    clusters = None if subjects is None else _clusters(subjects, cluster)
    work = work_on(dataset, n_resamples * plan.n_tables(dataset.n_rows), usable_threads(threads))
    workers = get_active_backend(prefer="threads")[0]
    in_threads = isinstance(workers, ThreadingBackend)
    if in_threads and n_jobs is None and choose_backend(backend, work) == "cuda":
        n_jobs = cuda.device_count()
    # joblib's multiprocessing back end returns nothing until every resample is done.
    return_as = "generator" if workers.supports_return_generator else "list"
    parallel = joblib.Parallel(n_jobs, prefer="threads", return_as=return_as)
    each = max(work.threads // joblib.effective_n_jobs(parallel.n_jobs), 1)
    resampler = Resampler(dataset, plan, backend, work._replace(threads=each), clusters)
    outcomes = []
    try:
        for outcome in parallel(joblib.delayed(resampler)(at) for at in range(n_resamples)):
            outcomes.append(_of_the_present(outcome, over_time) if over_time else outcome)
            if listener:
                stage = f"resample {len(outcomes):,} of {n_resamples:,}"
                listener(Progress(stage, perf_counter() - began, None))
    except KeyboardInterrupt:
        if not outcomes:
            raise
        warn(f"Interrupted: the strengths rest on {len(outcomes):,} of {n_resamples:,} resamples.")
    finally:
        resampler.close()
    if n_late := sum(outcome.timed_out for outcome in outcomes):
        warn(f"The time limit ended the search in {n_late:,} of {len(outcomes):,} resamples.")
    if listener:
        listener(Progress("done", perf_counter() - began, None))
    strengths = Bootstrap(source[0].columns, outcomes, source[1].rules, source=source)
    review_graph(strengths.consensus().edges, source[0])
    return strengths


def _of_the_present(outcome: Outcome, search: Transitions) -> Outcome:
    edges = [*search.present(outcome.edges), *search.copies]
    order = [node for node in outcome.order if node in search.plan.rules.index]
    return outcome._replace(edges=edges, undecided=search.present(outcome.undecided), order=order)


def _clusters(subjects: Integers, name: Name) -> Integers:
    """Each row's subject, numbered from 0 without a break."""
    found, clusters = np.unique(subjects, return_inverse=True)
    if len(found) == 1:
        raise GpubnError(
            f"Column {name!r} names only one subject, so every resample would be the same. "
            "Leave cluster= out."
        )
    if len(found) < _FEW_CLUSTERS:
        warn(f"Column {name!r} names only {len(found)} subjects, so the strengths are rough.")
    return clusters
