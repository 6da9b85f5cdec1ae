"""`cross_validate`: learn and fit without each fold, and judge the network by that fold."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from time import perf_counter
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_whole, held_warnings, warn_of_rounds
from gpubn._graphs.constraints import Constraints
from gpubn._learning.fit import as_prior
from gpubn._learning.plan import Plan, as_listener
from gpubn._names import Edge, Name
from gpubn._network.inference.rows import Estimate
from gpubn._network.model import Model
from gpubn._prediction.baseline import baseline
from gpubn._prediction.folds import folds_of, subjects_of, units_of, weighed_rows
from gpubn._prediction.measures import Measures, measure, measure_target
from gpubn._prediction.predictor import Task, predictor
from gpubn._prediction.rows import as_target, has_target, load_for, with_target
from gpubn._scoring.definitions import AUTO, as_score, has_regressions, modelled, needs_counts
from gpubn._table import Data, Dataset, Table
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import K2, BDeu, Custom, Score
from gpubn.search._auto import Auto
from gpubn.search._method import Method, as_method
from gpubn.search._monitor import Listener, Monitor, Progress
from gpubn.search._naive_bayes import aimed_at

# From a weight for each row of the table, to the training rows and the model learned from them.
Learner: TypeAlias = Callable[[Floats], tuple[Dataset, Model]]


@obeying_threads
def cross_validate(
    data: Data,
    *,
    folds: int = 5,
    target: Name | None = None,
    cluster: Name | Literal[False] | None = None,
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

    With a `target`, the network is that of `learn_predictor`, unless `method`, `score`, `prior`,
    `max_parents`, `constraints` or `edge_priors` asks for a search. Each figure for the target has
    a `baseline_` twin, from a plain logistic or linear regression on the same folds.
    `.attrs["predictions"]` has each row's out-of-fold answer, and `plot` draws their calibration.

    Args:
        folds: How many. They are drawn at random, with equal shares of a discrete target's states.
        target: A column to predict from the others. That adds `accuracy`, `log_loss`, `auc` and
            `brier` or, if it is continuous or binned, `rmse`. `"naive"`, `"tan"` and `"mdl"` take
            it as their target.
        cluster: A column that names each row's subject, and is no variable. A subject's rows then
            stay in one fold. By default such a column is looked for; `False` deals single rows.
        method: As for `learn`. `"select"` names the network of `learn_predictor`.
        prior: As for `fit`.
        time_limit: For each fold's search. The other arguments are those of `learn`.

    Raises:
        GpubnError: As for `learn`, or there are fewer rows or subjects than folds.

    >>> import gpubn
    >>> found = cross_validate(gpubn.example().sample(2000), folds=3, target="either")
    >>> list(found.columns[:5]), len(found), bool(found["auc"].mean() > 0.99)
    (['log_likelihood', 'accuracy', 'log_loss', 'auc', 'brier'], 3, True)
    """
    began, listener = perf_counter(), as_listener(progress)
    # Before a large file is read.
    n_folds, seed = check_whole("folds", folds, 2), check_whole("seed", seed)
    if method == "select" and target is None:
        raise GpubnError('The method "select" needs the column to predict, as target=.')
    search = aimed_at(as_method("auto" if method == "select" else method), target)
    settings = as_prior(prior), check_backend(backend), usable_threads(threads)
    if isinstance(as_score(score), Custom):
        raise GpubnError("A custom score never sees the rows, so none can be held out from it.")
    if isinstance(data, Table) and data._dataset.schema.fills:
        raise GpubnError(
            "This Table's missing values were filled from all of its rows, which would let each "
            "fold see the others. Pass the frame or the file itself, with the Table's keywords."
        )
    # Types and labels come from all rows, so every fold has the same variables.
    dataset, clusters = load_for(data, preparation, target, cluster, seed)
    position = None if target is None else dataset.index.position(target)
    task = Task.of(
        dataset,
        *settings,
        method=search,
        score=score,
        local=local,
        max_parents=max_parents,
        constraints=constraints,
        edge_priors=edge_priors,
        seed=seed,
        time_limit=time_limit,
    )
    subjects = subjects_of(dataset, clusters)
    _check_size(dataset, subjects, n_folds)
    held_weights = folds_of(dataset, n_folds, position, subjects, np.random.default_rng(seed))
    is_open = (search, task.plan.score, prior, max_parents) == (Auto(), AUTO, "bdeu", None)
    is_open &= not (task.plan.rules.constrained or edge_priors)
    dataset = _undecided_view(dataset, task.plan)
    learner: Learner
    if position is not None and (is_open or method == "select"):
        dataset = as_target(dataset, position)
        learner = partial(_predicting, dataset, position, clusters, task)
    else:
        learner = _searcher(dataset, task, n_folds)

    measured, warnings = list[list[Measures]](), list[list[str]]()
    for held in held_weights:
        with held_warnings() as messages:
            measured.append(_judged(dataset, held, learner, position))
        warnings.append(messages)
        if listener:
            n_done = len(measured)
            stage = "done" if n_done == n_folds else f"fold {n_done:,} of {n_folds:,}"
            listener(Progress(stage, perf_counter() - began, None))
    warn_of_rounds(warnings, "folds")
    return _gathered(measured, dataset, position)


def _judged(dataset: Dataset, held: Floats, learner: Learner, target: int | None) -> list[Measures]:
    train, model = learner(weights := _training_weights(dataset, held))
    test = (as_read := weighed_rows(dataset, held)).discretise(like=train)
    found = [measure(model, train, test)]
    if target is not None:
        known, rows = with_target(weighed_rows(dataset, weights), target), has_target(test, target)
        plain = baseline(known, as_read.take(rows), target)
        found.append(measure_target(model, train, test.take(rows), target, plain))
    return found


def _gathered(measured: list[list[Measures]], dataset: Dataset, target: int | None) -> pd.DataFrame:
    figures = [{name: x for own in fold for name, x in own.by_name.items()} for fold in measured]
    found = pd.DataFrame(figures).rename_axis("fold")
    # A row counts once, though both its likelihood and its target may be sampled.
    errors = np.zeros(dataset.raw_rows.max() + 1)
    for _, estimate, places, _ in chain(*measured):
        if estimate.errors is not None:
            np.maximum.at(errors, places, estimate.errors)
    found.attrs = Estimate(errors, errors).attrs
    if target is None:
        return found
    by_fold = {at: fold[-1].predictions for at, fold in enumerate(measured)}
    rows = pd.concat(by_fold, names=["fold", None]).reset_index("fold").sort_index(kind="stable")
    if (index := dataset.source.index) is not None:
        rows.index = index[rows.index]
    rows = rows.drop(columns=["weight"] * (dataset.weights is None))
    own = {"gpubn": "calibration", "target": dataset.names[target], "predictions": rows}
    # The setter would make a plain dict of it.
    object.__setattr__(found, "_attrs", _Attrs(found.attrs | own))
    return found


class _Attrs(dict[Any, Any]):
    """pandas copies, compares and saves `attrs`, and a frame among them breaks the last two.

    So it is not shown the predictions, and whatever it derives from the result goes without them.
    """

    def items(self) -> Any:
        return {key: self[key] for key in self if key != "predictions"}.items()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and self.items() == other.items()

    def __deepcopy__(self, memo: object) -> dict[Any, Any]:
        return dict(self.items())

    def __reduce__(self) -> tuple[Any, ...]:
        return _Attrs, ([(key, self[key]) for key in self],)


def _undecided_view(dataset: Dataset, plan: Plan) -> Dataset:
    """The rows as `learn` takes them, but with scales and ordinal columns left to each fold.

    So a wild cell is missing in the held-out rows too, where it would outweigh all others.
    """
    viewed = modelled(dataset, plan.score, plan.local)[0]
    return viewed if needs_counts(plan.score) else replace(viewed, variables=dataset.variables)


def _check_size(dataset: Dataset, subjects: Integers | None, n_folds: int) -> None:
    size = int(units_of(dataset).sum() if subjects is None else subjects.max() + 1)
    if size < n_folds:
        units = "rows" if subjects is None else "subjects"
        advice = "Ask for fewer folds." if size > 1 else "It takes two at least."
        raise GpubnError(f"{n_folds:,} folds need as many {units}, not {size:,}. {advice}")


def _training_weights(dataset: Dataset, held: Floats) -> Floats:
    weights = dataset.row_weights - held
    if dataset.schema.weight_kind == "survey":
        weights *= np.count_nonzero(weights) / weights.sum()
    return weights


def _searcher(dataset: Dataset, task: Task, n_folds: int) -> Learner:
    """A table is packed only once if its folds differ in nothing but their weights."""
    plan, whole = task.plan, None
    fills = dataset.has_missing and dataset.schema.fills
    # Regressions standardise their columns, which counts as learning from the rows.
    if not (dataset.binnings or fills or has_regressions(dataset, plan.local)):
        whole = cache(lambda: task.packed(dataset, n_folds))

    def learned(weights: Floats) -> tuple[Dataset, Model]:
        train = modelled(_training_rows(dataset, weights), plan.score, plan.local)[0]
        if whole is None or has_regressions(train, plan.local):
            table = task.packed(train)
        else:
            table = whole().reweighted(weights)
        return table.dataset, task.searched(table, Monitor(plan.time_limit))

    return learned


def _predicting(
    dataset: Dataset, target: int, clusters: Integers | None, task: Task, weights: Floats
) -> tuple[Dataset, Model]:
    return predictor(_training_rows(dataset, weights), target, clusters, task)[:2]


def _training_rows(dataset: Dataset, weights: Floats) -> Dataset:
    try:
        return weighed_rows(dataset, weights).discretise(bin_means=False).filled()
    except GpubnError as error:
        raise GpubnError(f"In one fold's training rows: {error}") from None
