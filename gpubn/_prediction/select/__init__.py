"""Choosing a classifier's structure, form and bins by cross-validation on its training rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, held_warnings
from gpubn._learning.fit import fitted_model, reordered
from gpubn._learning.plan import Plan, make_plan
from gpubn._network import Network
from gpubn._network.inference.rows import completions
from gpubn._network.inference.values import tallied
from gpubn._network.model import Model
from gpubn._notes import Level, Note, condensed
from gpubn._prediction.folds import random_folds, units_of, weighed_rows
from gpubn._prediction.select.candidates import (
    MAX_CLIMBED_COLUMNS,
    Candidate,
    Fitter,
    Task,
    is_free,
    ladders,
)
from gpubn._prediction.select.race import Race
from gpubn._prediction.select.views import Views, roughly_filled
from gpubn._result import Result
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset
from gpubn.scores import BDeu
from gpubn.search import HillClimb
from gpubn.search._monitor import Monitor

_FOLDS = 5
# A long table is judged on a sample of about so many rows, until so many have been held out.
_SAMPLE_ROWS, _ENOUGH_HELD_OUT = 15_000, 5000


class Selection(NamedTuple):
    # All rows in the view that was chosen. The model has their variables, and then any latent one.
    train: Dataset
    model: Model
    # The same as users get it.
    network: Network
    result: Result
    # A row for each candidate that was tried, with the chosen one first.
    candidates: pd.DataFrame


def select(
    dataset: Dataset, target: int, plan: Plan, backend: str, threads: int, monitor: Monitor
) -> Selection:
    """The target has no missing value, and no state for one."""
    if dataset.intervened is not None:
        raise GpubnError('The method "select" cannot use interventions. Choose another method.')
    views, task = Views(dataset, target, plan.local), Task(target, plan, backend, threads, monitor)
    typed = cache(partial(views.typed, rows=views.distinct()))
    race = _raced(typed, views, task)
    chosen = race.leader
    rows = views.cut(chosen.bins, typed(chosen.bins), bin_means=True)
    of_features = _network_of_features(rows, task)
    fitter = Fitter(_filled(rows, of_features), task)
    model = fitter.fit(chosen).model(of_features)
    shown = reordered(model, [*rows.shown, *range(len(rows.variables), len(model.variables))])
    network = Network._from_model(replace(shown, schema=rows.schema, local=plan.local))
    return Selection(rows, model, network, _result(network, chosen, fitter), race.table())


def _raced(typed: Callable[[str], Dataset], views: Views, task: Task) -> Race:
    rows, rng = typed(views.names[0]), np.random.default_rng(task.plan.seed)
    if (n_parts := round(units_of(rows).sum() / _SAMPLE_ROWS)) > 1:
        rows = rows.reweighted(next(_folds(rows, task.target, n_parts, rng)))
    n_rows = int(units_of(rows).sum())
    if not (listed := ladders(views, task, n_rows)):
        raise GpubnError(
            'No classifier that "select" knows fits these options. Leave out local=, '
            "loosen the constraints and max_parents, or choose another method."
        )
    race = Race(listed, min(rows.row_weights.sum(), _ENOUGH_HELD_OUT))
    for held in _folds(rows, task.target, _FOLDS, rng):
        if not (held.any() and (kept := rows.row_weights - held).any()):
            continue
        fold, is_held = _Fold(typed, kept, held, views, task), held > 0
        race.run(fold.posteriors, rows.codes[task.target, is_held], held[is_held], task.is_late)
        if race.is_over or task.is_late():
            break
    return race


def _folds(dataset: Dataset, target: int, n: int, rng: np.random.Generator) -> Iterator[Floats]:
    classes = dataset.codes[target].astype(np.int64)
    return random_folds(dataset, n, np.arange(dataset.n_rows), classes, rng)


@dataclass
class _Fold:
    """Each view is binned when a candidate first needs it."""

    typed: Callable[[str], Dataset]
    kept: Floats
    held: Floats
    views: Views
    task: Task
    _by_view: dict[str, tuple[Fitter, Dataset]] = field(default_factory=dict)

    def posteriors(self, candidate: Candidate) -> Floats:
        if (view := candidate.bins) not in self._by_view:
            train, test = (weighed_rows(self.typed(view), x) for x in (self.kept, self.held))
            train = self.views.cut(view, train, bin_means=False)
            test = roughly_filled(test.discretise(like=train), train)
            self._by_view[view] = Fitter(roughly_filled(train, train), self.task), test
        fitter, test = self._by_view[view]
        return fitter.fit(candidate).posteriors(test)


def _network_of_features(rows: Dataset, task: Task) -> Model:
    """A forest without the class, by which a missing feature is inferred from the others.

    Its families are tables and lines, so that inference stays exact and quick.
    """
    n, dag = len(rows.variables), [tuple[int, ...]()] * len(rows.variables)
    if is_free(task.plan.rules) and n <= MAX_CLIMBED_COLUMNS:
        plan = make_plan(rows, HillClimb(), local="conditional", max_parents=1)
        plan.rules.allowed[task.target] = plan.rules.allowed[:, task.target] = False
        plan.rules.constrained = True
        table = PackedTable(roughly_filled(rows, rows), task.backend, task.threads, plan.n_families)
        dag = list(task.searched(plan, table))
    with held_warnings():  # Doubts about these families hardly bear on the class.
        table = PackedTable(rows, task.backend, task.threads)
        return fitted_model(table, dag, BDeu(), task.plan.seed, "conditional")


def _filled(rows: Dataset, model: Model) -> Dataset:
    """A missing number as its mean given the other features, and a state as the likeliest."""
    if not rows.has_missing:
        return rows
    values = rows.values()
    copies = completions(model, values)
    for at in np.flatnonzero(np.isnan(values).any(axis=1)):
        if arity := rows.arities[at]:
            chances = tallied(copies.rows, copies.values[at], copies.shares, rows.n_rows, arity)
            guesses = chances.argmax(axis=1)
        else:
            guesses = np.bincount(copies.rows, copies.shares * copies.values[at], rows.n_rows)
        values[at] = np.where(np.isnan(values[at]), guesses, values[at])
    return rows.with_values(values)


def _result(network: Network, chosen: Candidate, fitter: Fitter) -> Result:
    model, monitor = network._model, fitter.task.monitor
    text = f"Cross-validation chose the structure {chosen.structure!r}; see selection_."
    return Result(
        graph=network.graph,
        score=math.nan,
        order=[model.variables[at].name for at in model.order],
        backend=fitter.backend_name,
        seconds=monitor.seconds,
        iterations=0,
        history=[],
        notes=condensed([*fitter.dataset.notes, Note(text, "selected", Level.INFO)]),
        stop_reason="time_limit" if fitter.task.is_late() else "converged",
        _schema=network._schema,
        _local=model.local,
    )
