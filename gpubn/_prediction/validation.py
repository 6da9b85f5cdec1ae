"""`cross_validate`: learn and fit without each fold, and judge the network by that fold."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_whole, held_warnings, warn
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import by_position
from gpubn._learning.fit import as_prior, fitted_model
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan, as_listener, make_plan, without_left_out
from gpubn._names import Edge, Name
from gpubn._network.inference.rows import Estimate
from gpubn._network.model import Model
from gpubn._prediction.folds import (
    cluster_folds,
    random_folds,
    rows_by_content,
    units_of,
    weighed_rows,
)
from gpubn._prediction.measures import measure
from gpubn._scoring.definitions import as_score, has_regressions, modelled, needs_counts
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Data, Dataset, open_table, several, with_bin_target
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import K2, BDeu, Custom, Score
from gpubn.search._method import Method, as_method
from gpubn.search._monitor import Listener, Monitor, Progress
from gpubn.search._naive_bayes import aimed_at

# From a weight for each row of the table, to the training rows and the model learned from them.
Learner: TypeAlias = Callable[[Floats], tuple[Dataset, Model]]

_MAX_WARNINGS = 5


@obeying_threads
def cross_validate(
    data: Data,
    *,
    folds: int = 5,
    target: Name | None = None,
    cluster: Name | None = None,
    method: str | Method = "auto",
    score: str | Score = "auto",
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

    Scales, cut points, filled-in values, the graph and its distributions are all learned without
    the fold. `log_likelihood` is the mean for one of its rows, in nats. A number counts by its
    density in its own units, so figures under any scales or bins can be compared. The same rows and
    `seed` give the same folds under any method, score or bins. `.attrs["exact"]` is false if the
    answers for some rows had to be sampled.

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
    selects = method == "select"
    if selects and target is None:
        raise GpubnError('The method "select" needs the column to predict, as target=.')
    method, dirichlet = aimed_at(as_method("auto" if selects else method), target), as_prior(prior)
    backend, threads = check_backend(backend), usable_threads(threads)
    if isinstance(as_score(score), Custom):
        raise GpubnError("A custom score never sees the rows, so none can be held out from it.")
    dataset = _load(data, preparation, target, cluster, seed)
    position = None if target is None else _target_position(dataset, target)
    planner = partial(
        make_plan,
        method=method,
        score=score,
        local=local,
        max_parents=max_parents,
        constraints=without_left_out(constraints, dataset),
        edge_priors=edge_priors,
        seed=seed,
        time_limit=time_limit,
    )
    plan = planner(dataset.index)
    clusters = None if cluster is None else dataset.subjects(cluster)
    held_weights = _folds(dataset, n_folds, position, clusters, np.random.default_rng(seed))
    learner: Learner
    if selects and position is not None:
        dataset = _with_classes(dataset, position)
        learner = partial(_selected, dataset, position, plan, backend, threads)
    else:
        dataset = _undecided_view(dataset, plan)
        learner = _searcher(dataset, planner, dirichlet, backend, threads, n_folds)

    measured, warnings = [], Counter[str]()
    for held in held_weights:
        with held_warnings() as messages:
            train, model = learner(_training_weights(dataset, held))
            test = weighed_rows(dataset, held).discretise(like=train)
            measured.append(measure(model, train, test, position))
        warnings.update(dict.fromkeys(messages, 1))
        if listener:
            n_done = len(measured)
            stage = "done" if n_done == n_folds else f"fold {n_done:,} of {n_folds:,}"
            listener(Progress(stage, perf_counter() - began, None))
    if common := warnings.most_common(_MAX_WARNINGS):
        warn("\n".join(f"In {n:,} of {n_folds:,} folds: {text}" for text, n in common))
    found = pd.DataFrame([fold.by_name for fold in measured]).rename_axis("fold")
    found.attrs = Estimate.attrs_of(x for fold in measured for x in fold.estimates)
    return found


def _load(
    data: Data,
    preparation: Mapping[str, Any],
    target: Name | None,
    cluster: Name | None,
    seed: int,
) -> Dataset:
    """Types and labels come from all rows, so every fold has the same variables.

    Each fold finds its own scales, ordinal columns and cut points, and fills its missing values.
    """
    given = with_bin_target(preparation, target)
    if target is not None and given.get("columns") is not None:
        given["columns"] = list(dict.fromkeys([*several(given["columns"]), target]))
    table = open_table(data, given, seed=seed, keys={"cluster": cluster})
    if table.prepared is not None and table.prepared.schema.fills:
        raise GpubnError(
            "This Table's missing values were filled from all of its rows, which would let each "
            "fold see the others. Pass the frame or the file itself, with the Table's keywords."
        )
    return table.load(fill=False)


def _undecided_view(dataset: Dataset, plan: Plan) -> Dataset:
    """The rows as `learn` takes them, but with scales and ordinal columns left to each fold.

    So a wild cell is missing in the held-out rows too, where it would outweigh all others.
    """
    viewed = modelled(dataset, plan.score, plan.local)[0]
    return viewed if needs_counts(plan.score) else replace(viewed, variables=dataset.variables)


def _target_position(dataset: Dataset, target: Name) -> int:
    at = dataset.index.position(target, "target")
    if (dataset.observed_codes(at) == MISSING_CODE).all():
        raise GpubnError(f"The target {target!r} is missing in every row. Choose another column.")
    return at


def _folds(
    dataset: Dataset,
    n_folds: int,
    target: int | None,
    clusters: Integers | None,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """The weight that each fold holds out of each row."""
    size = int(units_of(dataset).sum() if clusters is None else clusters.max() + 1)
    if size < n_folds:
        units = "rows" if clusters is None else "subjects"
        advice = "Ask for fewer folds." if size > 1 else "It takes two at least."
        raise GpubnError(f"{n_folds:,} folds need as many {units}, not {size:,}. {advice}")
    if clusters is not None:
        fold_of = cluster_folds(clusters, dataset.row_weights, n_folds, rng)
        return (dataset.row_weights * (fold_of == fold) for fold in range(n_folds))
    strata = np.zeros(dataset.n_rows, np.int64)
    if target is not None and not dataset.variables[target].is_measurement:
        strata += dataset.codes[target]
    return random_folds(dataset, n_folds, rows_by_content(dataset), strata, rng)


def _training_weights(dataset: Dataset, held: Floats) -> Floats:
    weights = dataset.row_weights - held
    if dataset.schema.weight_kind == "survey":
        weights *= np.count_nonzero(weights) / weights.sum()
    return weights


def _searcher(
    dataset: Dataset,
    planner: Callable[..., Plan],
    prior: Score,
    backend: str,
    threads: int,
    n_folds: int,
) -> Learner:
    """A table is packed only once if its folds differ in nothing but their weights."""
    asked, whole = planner(dataset.index), None
    fills = dataset.has_missing and dataset.schema.fills
    # Regressions standardise their columns, which counts as learning from the rows.
    if not (dataset.binnings or fills or has_regressions(dataset, asked.local)):
        whole = cache(lambda: PackedTable(dataset, backend, threads, n_folds * asked.n_families))

    def learned(weights: Floats) -> tuple[Dataset, Model]:
        train = _filled(weighed_rows(dataset, weights).discretise(bin_means=False))
        train, score = modelled(train, asked.score, asked.local)
        plan = planner(train, score=score)
        if whole is None or has_regressions(train, plan.local):
            table = PackedTable(train, backend, threads, plan.n_families)
        else:
            table = whole().reweighted(weights)
        result = run_on(plan, table, Monitor(plan.time_limit))
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if result.stop_reason == "time_limit":
            warn("The time limit ended the search.")
        dag = by_position(result.graph, dataset.index, "the graph")
        return table.dataset, fitted_model(table, dag, prior, plan.seed, plan.local, plan.score)

    return learned


def _filled(train: Dataset) -> Dataset:
    try:
        return train.filled()
    except GpubnError as error:
        raise GpubnError(f"In one fold's training rows: {error}") from None


def _with_classes(dataset: Dataset, target: int) -> Dataset:
    """A classifier's target has no state for missing values."""
    variables, codes = list(dataset.variables), dataset.codes.copy()
    if variables[target].is_measurement:
        raise GpubnError(
            f'The method "select" predicts a class, and {dataset.names[target]!r} is a number. '
            "Choose another method, or list its values in states=."
        )
    variables[target] = variables[target].without_missing_state()
    codes[target] = dataset.observed_codes(target)
    return replace(dataset.with_codes(codes), variables=tuple(variables))


def _selected(
    dataset: Dataset, target: int, plan: Plan, backend: str, threads: int, weights: Floats
) -> tuple[Dataset, Model]:
    """The choice too is made from the training rows alone."""
    from gpubn._prediction.select import select  # It needs SciPy's optimisers.

    rows = weighed_rows(dataset, weights * (dataset.codes[target] != MISSING_CODE))
    if not rows.n_rows:
        raise GpubnError(f"One fold's training rows all lack the target {rows.names[target]!r}.")
    chosen = select(rows, target, plan, backend, threads, Monitor(plan.time_limit))
    return chosen.train, chosen.model
