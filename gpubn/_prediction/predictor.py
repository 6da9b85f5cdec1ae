"""A network that predicts one column: a regression, unless held-out rows clearly prefer a rival."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Integers
from gpubn._backends import check_backend
from gpubn._errors import held_warnings, warn
from gpubn._graphs.dag import by_position
from gpubn._learning.fit import fitted_model, reordered
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan, make_plan, without_left_out
from gpubn._names import Name
from gpubn._network import Network
from gpubn._network.inference.rows import completions
from gpubn._network.inference.values import tallied
from gpubn._network.model import Model
from gpubn._prediction.candidates import Fitter, as_numbers, in_bins, n_columns
from gpubn._prediction.folds import pooled, subjects_of
from gpubn._prediction.mixtures import Mixtures
from gpubn._prediction.race import Candidate, is_late, raced
from gpubn._prediction.regression import design_effect
from gpubn._prediction.rows import load_for, with_target
from gpubn._scoring.definitions import has_regressions, modelled
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, Dataset, Scale, ordered_among
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import BDeu, Score
from gpubn.search._monitor import Monitor

# The features get edges if they are no more than so many. The work is rows times columns squared.
_MAX_SEARCHED, _MAX_WORK = 300, 400_000
# A hospital's many rows still say much of how their features go together.
_MAX_DISCOUNT = 10


@obeying_threads
def learn_predictor(
    data: Data,
    *,
    target: Name,
    cluster: Name | Literal[False] | None = None,
    local: str = "auto",
    backend: str = "auto",
    seed: int = 0,
    time_limit: float | None = None,
    threads: int | None = None,
    **preparation: Any,
) -> Network:
    """Learn and fit a network whose job is to predict one column from the others.

    The target is a shrunken regression on every other column, with curves where the rows show them.
    A class may instead get a rival that does clearly better in cross-validation. This is the
    network that `cross_validate` judges when it is given a target and no search.

    Args:
        target: The column to predict: a class or a number. Rows that lack it are left out.
        cluster: As for `cross_validate`. The other arguments are those of `learn`.

    Raises:
        GpubnError: As for `learn`, or the target is missing in every row.

    >>> import gpubn
    >>> network = learn_predictor(gpubn.example().sample(2000), target="either")
    >>> network.predict(pd.DataFrame({"lung": ["yes"]}), "either").tolist()
    ['yes']
    """
    machine = check_backend(backend), usable_threads(threads)
    dataset, clusters = load_for(data, preparation, target, cluster, seed)
    task = Task.of(dataset, BDeu(), *machine, local=local, seed=seed, time_limit=time_limit)
    return predictor(dataset.filled(), dataset.index.position(target), clusters, task).network


@dataclass(frozen=True, eq=False)
class Task:
    """Everything about a way of learning but the rows."""

    # The keywords of `make_plan`, and the plan that they give for the columns' names.
    options: Mapping[str, Any]
    plan: Plan
    prior: Score
    backend: str
    threads: int

    @classmethod
    def of(
        cls, dataset: Dataset, prior: Score, backend: str, threads: int, **options: Any
    ) -> "Task":
        options["constraints"] = without_left_out(options.get("constraints"), dataset)
        return cls(options, make_plan(dataset.index, **options), prior, backend, threads)

    def packed(self, rows: Dataset, n_times: int = 1) -> PackedTable:
        return PackedTable(rows, self.backend, self.threads, n_times * self.plan.n_families)

    def searched(self, table: PackedTable, monitor: Monitor, apart: Sequence[Name] = ()) -> Model:
        """As `learn` and then `fit`. The variables that are `apart` get only required edges."""
        plan = make_plan(table.dataset, **self.options)
        plan.rules.isolate(apart)
        result = run_on(plan, table, monitor)
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if result.stop_reason == "time_limit":
            warn("The time limit ended the search.")
        dag = by_position(result.graph, table.dataset.index, "the graph")
        return fitted_model(table, dag, self.prior, plan.seed, plan.local, plan.score)


class Predictor(NamedTuple):
    # The rows as the model sees them. It has their variables, and then any latent one.
    train: Dataset
    model: Model
    # A row for each candidate, with the chosen one first.
    candidates: pd.DataFrame
    local: str
    # Whether the time limit cut the work short.
    is_late: bool

    @property
    def network(self) -> Network:
        rows, model = self.train, self.model
        shown = reordered(model, [*rows.shown, *range(len(rows.variables), len(model.variables))])
        return Network._from_model(replace(shown, schema=rows.schema, local=self.local))


def predictor(dataset: Dataset, target: int, clusters: Integers | None, task: Task) -> Predictor:
    """`clusters` has an entry for each row of the raw table."""
    plan, monitor = task.plan, Monitor(task.plan.time_limit)
    rows = _viewed(pooled(with_target(dataset, target), clusters), target, plan)

    def result(rows: Dataset, model: Model, candidates: pd.DataFrame) -> Predictor:
        return Predictor(rows, model, candidates, plan.local, is_late(monitor))

    if (parents := _parents(target, plan)) is None:
        only = raced([Candidate("learned")], (), 0, monitor)
        return result(rows, task.searched(task.packed(rows), monitor), only)

    of_features = cache(
        lambda rows: _of_features(_discounted(rows, clusters), target, task, monitor)
    )

    def completed(rows: Dataset) -> Dataset:
        return _filled(rows, of_features(rows)) if rows.has_missing else rows

    fitter = Fitter(target, parents, clusters, plan)
    candidates = fitter.compared(rows, filled := completed(rows), monitor)
    structure, bins, noise, n_components = candidates.iloc[0, : len(Candidate._fields)]
    if structure == "mixture":
        rows = as_numbers(filled, target)
        model = Mixtures(rows, target, plan.seed).model(int(n_components), float(noise))
        return result(rows, model, candidates)
    if bins == "mdl":
        filled = completed(rows := in_bins(rows, target))
    model = fitter.model(filled, int(n_components), of_features(rows))
    return result(rows, model, candidates)


def _viewed(rows: Dataset, target: int, plan: Plan) -> Dataset:
    """The default model's view, in which whole numbers are ordinal even without a measurement."""
    rows = with_target(modelled(rows, plan.score, plan.local)[0], target)
    variables = list(rows.variables)
    for at in () if rows.continuous and plan.local == "auto" else ordered_among(rows):
        variables[at] = replace(variables[at], ordinal=True, scale=Scale())
    return replace(rows, variables=tuple(variables))


def _parents(target: int, plan: Plan) -> tuple[int, ...] | None:
    """Every feature that the constraints allow. None if the options rule such a family out."""
    rules = plan.rules
    parents = tuple(np.flatnonzero(rules.allowed[target]).tolist())
    is_cause = rules.is_required[:, target].any() or (not parents and rules.constrained)
    is_ruled_out = is_cause or len(parents) > rules.parent_limit or plan.local == "conditional"
    return None if is_ruled_out else parents


def _discounted(rows: Dataset, clusters: Integers | None) -> Dataset:
    """Or a search would take the visits of one subject for many rows that agree exactly."""
    if (subjects := subjects_of(rows, clusters)) is None:
        return rows
    weights, inflation = rows.row_weights, 1.0
    for numbers in map(rows.numbers_of, rows.continuous):
        line, known = np.nan_to_num(numbers), weights * ~np.isnan(numbers)
        residuals = (line - line @ known / (known.sum() or 1)) * known
        inflation = max(inflation, design_effect(residuals[None], weights, subjects))
    return rows.reweighted(weights / min(inflation, _MAX_DISCOUNT))


def _of_features(rows: Dataset, target: int, task: Task, monitor: Monitor) -> Model:
    """Their own network, by which a missing feature is inferred from the others.

    Where regressions or missing values would make a search long, it is only a forest.
    """
    options = dict(task.options)
    if rows.has_missing or has_regressions(rows, task.plan.local):
        options["method"] = "hc"
        if rows.n_rows * n_columns(rows) ** 2 > _MAX_WORK and not task.plan.rules.constrained:
            options |= {"local": "conditional", "max_parents": 1}
    apart = rows.names if len(rows.names) > _MAX_SEARCHED else [rows.names[target]]
    with held_warnings():  # Doubts about these families hardly bear on the target.
        return replace(task, options=options).searched(task.packed(rows), monitor, apart)


def _filled(rows: Dataset, model: Model) -> Dataset:
    """A missing number as its mean given the other features, and a state as the likeliest."""
    values = rows.values()
    copies = completions(model, values, rows.intervened)
    for at in np.flatnonzero(np.isnan(values).any(axis=1)):
        if arity := rows.arities[at]:
            chances = tallied(copies.rows, copies.values[at], copies.shares, rows.n_rows, arity)
            guesses = chances.argmax(axis=1)
        else:
            guesses = np.bincount(copies.rows, copies.shares * copies.values[at], rows.n_rows)
        values[at] = np.where(np.isnan(values[at]), guesses, values[at])
    return rows.with_values(values)
