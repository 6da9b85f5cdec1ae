"""Choosing a classifier's structure, form and bins by cross-validation on its training rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_choice
from gpubn._learning.fit import reordered
from gpubn._learning.plan import make_plan
from gpubn._names import Name
from gpubn._network import Network
from gpubn._prediction.folds import random_folds, units_of, weighed_rows, weights_of
from gpubn._prediction.select.candidates import Candidate, Fitter, Task, ladders
from gpubn._prediction.select.race import Race
from gpubn._prediction.select.views import Views
from gpubn._result import Result
from gpubn._table.column import RawTable
from gpubn._table.dataset import Dataset
from gpubn._table.recipe import FORMS
from gpubn._threads import usable_threads
from gpubn.search._monitor import Monitor

_FOLDS = 5
# A long table is judged on a sample of about so many rows, until so many have been held out.
_SAMPLE_ROWS, _ENOUGH_HELD_OUT = 15_000, 5000


class Selection(NamedTuple):
    result: Result
    network: Network
    # A row for each candidate that was tried, with the chosen one first.
    candidates: pd.DataFrame


def select(
    sheet: RawTable,
    target: Name,
    preparation: Mapping[str, Any],
    *,
    local: str,
    backend: str,
    threads: int | None,
    **options: Any,
) -> Selection:
    """`options` are those of `make_plan`. The target has no missing value."""
    began = perf_counter()
    local, backend = check_choice("local", local, FORMS), check_backend(backend)
    threads = usable_threads(threads)
    views = Views.of(sheet, target, preparation).distinct()
    plan = make_plan(views.dataset, **options)
    monitor = Monitor(plan.time_limit, None, began)
    task = Task(views.target, plan, local, backend, threads, monitor)
    race = _raced(views, task)
    chosen = race.leader
    fitter = Fitter(views.in_full(chosen.bins), task)
    model = fitter.fit(chosen).model()
    shown = [*views.dataset.shown, *range(len(views.dataset.variables), len(model.variables))]
    form = "additive" if chosen.structure == "logistic" else "conditional"
    model = replace(reordered(model, shown), schema=views.dataset.recipe, local=form)
    network = Network._from_model(model)
    return Selection(_result(network, chosen, fitter), network, race.table())


def _raced(views: Views, task: Task) -> Race:
    rng = np.random.default_rng(task.plan.seed)
    if (n_parts := round(units_of(views.dataset).sum() / _SAMPLE_ROWS)) > 1:
        views = views.weighed(next(_folds(views.dataset, task.target, n_parts, rng)))
    dataset, weights = views.dataset, weights_of(views.dataset)
    race = Race([ladder for name in views.names for ladder in ladders(views, name, task)])
    if not race.ladders:
        raise GpubnError(
            'No classifier that "select" knows fits these options. Leave out local=, '
            "loosen the constraints and max_parents, or choose another method."
        )
    for held in _folds(dataset, task.target, _FOLDS, rng):
        if not held.any() or (held == weights).all():
            continue
        classes = dataset.codes[task.target, held > 0]
        race.run(_Fold(views, held, task).posteriors, classes, held[held > 0], task.is_late)
        if len(race.running) == 1 or race.weights.sum() >= _ENOUGH_HELD_OUT or task.is_late():
            break
    return race


def _folds(dataset: Dataset, target: int, n: int, rng: np.random.Generator) -> Iterator[Floats]:
    classes = dataset.codes[target].astype(np.int64)
    return random_folds(dataset, n, np.arange(dataset.n_rows), classes, rng)


class _Fold:
    """Each view is binned when a candidate first needs it."""

    def __init__(self, views: Views, held: Floats, task: Task) -> None:
        self._views, self._held, self._task = views, held, task
        self._splits: dict[str, tuple[Fitter, Dataset]] = {}

    def posteriors(self, candidate: Candidate) -> Floats:
        if candidate.bins not in self._splits:
            rest = weights_of(self._views.dataset) - self._held
            dataset = self._views.seen_as(candidate.bins, rest)
            fitter = Fitter(weighed_rows(dataset, rest), self._task)
            self._splits[candidate.bins] = fitter, weighed_rows(dataset, self._held)
        fitter, rows = self._splits[candidate.bins]
        return fitter.fit(candidate).posteriors(rows)


def _result(network: Network, chosen: Candidate, fitter: Fitter) -> Result:
    model, monitor = network._model, fitter.task.monitor
    return Result(
        graph=network.graph,
        score=math.nan,
        order=[model.variables[at].name for at in model.order],
        backend=fitter.backend_name,
        seconds=monitor.seconds,
        iterations=0,
        history=[],
        notes=[
            *fitter.dataset.doubts,
            f"Cross-validation chose the structure {chosen.structure!r}; see selection_.",
        ],
        stop_reason="time_limit" if fitter.task.is_late() else "converged",
        _schema=network._schema,
        _local=model.local,
    )
