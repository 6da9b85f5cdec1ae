"""`cross_validate`: learn and fit without each fold, and judge the network by that fold."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_whole, held_warnings, warn
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import by_position
from gpubn._learning.fit import as_prior, fitted_model
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan, as_listener, make_plan
from gpubn._names import Edge, Name
from gpubn._network.model import Model
from gpubn._prediction import measures
from gpubn._prediction.folds import cluster_folds, random_folds, units_of, weights_of
from gpubn._prediction.splits import Split, Splitter, check_for_select
from gpubn._scoring.definitions import as_score
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data
from gpubn._table.dataset import MISSING_CODE
from gpubn._table.options import several, with_bin_target
from gpubn._table.rebinning import class_codes
from gpubn._threads import usable_threads
from gpubn.scores import K2, BDeu, Custom, Score
from gpubn.search._method import Method, as_method
from gpubn.search._monitor import Listener, Monitor, Progress
from gpubn.search._naive_bayes import aimed_at

_MAX_WARNINGS = 5


def cross_validate(
    data: Data,
    *,
    folds: int = 5,
    target: Name | None = None,
    cluster: Name | None = None,
    method: str | Method = "auto",
    score: str | Score = "bic",
    prior: str | BDeu | K2 | None = "bdeu",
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
) -> pd.DataFrame:
    """Judge a way of learning by rows that it has not seen. The result has a row for each fold.

    Cut points, filled-in values, the graph and its distributions are all learned without the fold.
    `log_likelihood` is the mean for one of its rows, in nats. A binned number counts by its
    density, so other bins, and `continuous=`, give figures that can be compared. The same rows and
    `seed` give the same folds under any method, score or bins.

    Args:
        folds: How many. They are drawn at random, with equal shares of a discrete target's states.
        target: A column to predict from the others. That adds `accuracy` and `log_loss` or, if it
            is continuous or binned, `rmse`. `"naive"`, `"tan"` and `"mdl"` take it as their target.
        cluster: A column that names each row's subject, and is no variable. A subject's rows then
            stay in one fold.
        method: As for `learn`. With a discrete `target` it may be `NetworkClassifier`'s `"select"`.
        prior: As for `fit`.
        time_limit: For each fold's search. The other arguments are those of `learn`.

    Raises:
        GpubnError: As for `learn`, or there are fewer rows or subjects than folds.

    >>> import gpubn
    >>> found = cross_validate(gpubn.example().sample(2000), folds=3, target="either")
    >>> list(found.columns), len(found), bool(found["accuracy"].mean() > 0.99)
    (['log_likelihood', 'accuracy', 'log_loss'], 3, True)
    """
    began, listener = perf_counter(), as_listener(progress)
    # Before a large file is read.
    n_folds, seed = check_whole("folds", folds, 2), check_whole("seed", seed)
    if selects := method == "select":
        check_for_select(data, target)
        method = "auto"
    method, dirichlet = aimed_at(as_method(method), target), as_prior(prior)
    backend, threads = check_backend(backend), usable_threads(threads)
    if isinstance(as_score(score), Custom):
        raise GpubnError("A custom score never sees the rows, so none can be held out from it.")
    preparation = with_bin_target(preparation, target)
    if target is not None and preparation.get("columns") is not None:
        preparation["columns"] = list(dict.fromkeys([*several(preparation["columns"]), target]))
    # Under "select" the warnings would speak of bins that no fold uses.
    with held_warnings() if selects else nullcontext():
        splitter = Splitter(data, preparation, cluster=cluster, local=local, seed=seed)
    if selects and splitter.dataset.doubts:
        warn("\n".join(splitter.dataset.doubts))
    position = None if target is None else _target_position(splitter, target)
    options: dict[str, Any] = {
        "score": score,
        "max_parents": max_parents,
        "constraints": constraints,
        "edge_priors": edge_priors,
        "seed": seed,
        "time_limit": time_limit,
    }
    plan = make_plan(splitter.dataset, method, **options)
    held_weights = _folds(splitter, n_folds, position, np.random.default_rng(seed))
    whole = None
    if splitter.only_reweighs and not selects:
        whole = PackedTable(splitter.dataset, backend, threads, n_folds * plan.n_families)

    def judged(split: Split) -> dict[str, float]:
        if selects and position is not None:
            from gpubn._prediction.select import validation  # It needs SciPy's optimisers.

            return validation.judged(
                splitter, split, position, local=local, backend=backend, threads=threads, **options
            )
        if whole is None:
            table = PackedTable(splitter.training_rows(split), backend, threads, plan.n_families)
        else:
            table = whole.reweighted(split.training)
        return _record(_learned(plan, table, dirichlet), splitter, split, position)

    records, doubts = [], Counter[str]()
    for held in held_weights:
        with held_warnings() as messages:
            records.append(judged(splitter.split(held)))
        doubts.update(dict.fromkeys(messages, 1))
        if listener:
            stage = "done" if len(records) == n_folds else f"fold {len(records):,} of {n_folds:,}"
            listener(Progress(stage, perf_counter() - began, None))
    if doubts:
        common = doubts.most_common(_MAX_WARNINGS)
        warn("\n".join(f"In {n:,} of {n_folds:,} folds: {text}" for text, n in common))
    return pd.DataFrame(records).rename_axis("fold")


def _target_position(splitter: Splitter, target: Name) -> int:
    dataset = splitter.dataset
    at = dataset.index.position(target, "target")
    if (class_codes(dataset.variables[at], dataset.codes[at]) == MISSING_CODE).all():
        raise GpubnError(f"The target {target!r} is missing in every row. Choose another column.")
    return at


def _folds(
    splitter: Splitter, n_folds: int, target: int | None, rng: np.random.Generator
) -> Iterator[Floats]:
    """The weight that each fold holds out of each row."""
    dataset, clusters = splitter.dataset, splitter.clusters
    size = int(units_of(dataset).sum() if clusters is None else clusters.max() + 1)
    if size < n_folds:
        units = "rows" if clusters is None else "subjects"
        advice = "Ask for fewer folds." if size > 1 else "It takes two at least."
        raise GpubnError(f"{n_folds:,} folds need as many {units}, not {size:,}. {advice}")
    if clusters is not None:
        fold_of = cluster_folds(clusters, weights_of(dataset), n_folds, rng)
        return (weights_of(dataset) * (fold_of == fold) for fold in range(n_folds))
    strata = np.zeros(dataset.n_rows, np.int64)
    if target is not None and splitter.numbers(target) is None:
        strata += dataset.codes[target]
    return random_folds(dataset, n_folds, splitter.rows_by_content(), strata, rng)


def _learned(plan: Plan, table: PackedTable, prior: Score) -> Model:
    result = run_on(plan, table, Monitor(plan.time_limit))
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    if result.stop_reason == "time_limit":
        warn("The time limit ended the search.")
    dag = by_position(result.graph, table.dataset.index, "the graph")
    return fitted_model(table, dag, prior, plan.seed)


def _record(model: Model, splitter: Splitter, split: Split, target: int | None) -> dict[str, float]:
    record = {"log_likelihood": measures.log_likelihood(model, split, splitter.ranked)}
    if target is None:
        return record
    if (numbers := splitter.numbers(target)) is None:
        record |= measures.of_classes(model, split, target)
    else:
        record |= measures.of_numbers(model, split, target, numbers)
    if np.isnan(list(record.values())).any():
        warn("No held-out row could be judged by its target, so that fold has NaN.")
    return record
