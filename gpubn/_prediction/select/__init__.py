"""Choosing a classifier's structure, form and bins by cross-validation on its training rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._learning.fit import reordered
from gpubn._learning.plan import Plan
from gpubn._network import Network
from gpubn._network.model import Model
from gpubn._notes import Level, Note, doubts
from gpubn._prediction.folds import random_folds, units_of, weighed_rows
from gpubn._prediction.select.candidates import Candidate, Fitter, Task, ladders
from gpubn._prediction.select.race import Race
from gpubn._prediction.select.views import Views, seen_like
from gpubn._result import Result
from gpubn._table import Dataset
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
    views, task = Views(dataset, target), Task(target, plan, backend, threads, monitor)
    rows = views.distinct()
    race = _raced(rows, views, task)
    chosen = race.leader
    fitter = Fitter(views.training_rows(chosen.bins, rows, bin_means=True), task)
    model = fitter.fit(chosen).model()
    shown = reordered(model, [*rows.shown, *range(len(rows.variables), len(model.variables))])
    local = "additive" if chosen.structure == "logistic" else "conditional"
    network = Network._from_model(replace(shown, schema=fitter.dataset.schema, local=local))
    return Selection(fitter.dataset, model, network, _result(network, chosen, fitter), race.table())


def _raced(rows: Dataset, views: Views, task: Task) -> Race:
    rng = np.random.default_rng(task.plan.seed)
    if (n_parts := round(units_of(rows).sum() / _SAMPLE_ROWS)) > 1:
        rows = weighed_rows(rows, next(_folds(rows, task.target, n_parts, rng)))
    race = Race([x for name in views.names for x in ladders(views, name, task, rows.n_rows)])
    if not race.ladders:
        raise GpubnError(
            'No classifier that "select" knows fits these options. Leave out local=, '
            "loosen the constraints and max_parents, or choose another method."
        )
    for held in _folds(rows, task.target, _FOLDS, rng):
        train, test = weighed_rows(rows, rows.row_weights - held), weighed_rows(rows, held)
        if not (train.n_rows and test.n_rows):
            continue
        fold = _Fold(train, test, views, task)
        race.run(fold.posteriors, test.codes[task.target], test.row_weights, task.is_late)
        if len(race.running) == 1 or race.weights.sum() >= _ENOUGH_HELD_OUT or task.is_late():
            break
    return race


def _folds(dataset: Dataset, target: int, n: int, rng: np.random.Generator) -> Iterator[Floats]:
    classes = dataset.codes[target].astype(np.int64)
    return random_folds(dataset, n, np.arange(dataset.n_rows), classes, rng)


class _Fold:
    """Each view is binned when a candidate first needs it."""

    def __init__(self, train: Dataset, test: Dataset, views: Views, task: Task) -> None:
        self._train, self._test, self._views, self._task = train, test, views, task
        self._by_view: dict[str, tuple[Fitter, Dataset]] = {}

    def posteriors(self, candidate: Candidate) -> Floats:
        if (view := candidate.bins) not in self._by_view:
            train = self._views.training_rows(view, self._train, bin_means=False)
            self._by_view[view] = Fitter(train, self._task), seen_like(self._test, train)
        fitter, test = self._by_view[view]
        return fitter.fit(candidate).posteriors(test)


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
        notes=[*doubts(fitter.dataset.notes), Note(text, "selected", Level.INFO)],
        stop_reason="time_limit" if fitter.task.is_late() else "converged",
        _schema=network._schema,
        _local=model.local,
    )
