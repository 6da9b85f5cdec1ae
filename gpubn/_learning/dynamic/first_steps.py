"""The network for the first steps of a series, which have no full past."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpubn._errors import held_warnings
from gpubn._graphs.constraints import Constraints
from gpubn._learning.dynamic.fitting import uncalibrated
from gpubn._learning.dynamic.panel import lagged
from gpubn._learning.dynamic.transitions import Transitions
from gpubn._learning.fit import model_of
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan, make_plan
from gpubn._names import NameIndex
from gpubn._network.dynamic.inputs import Input, When
from gpubn._network.model import Model
from gpubn._notes import Level, Note
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset
from gpubn.scores import BIC, BDeu, Custom
from gpubn.search._monitor import Monitor

# With fewer subjects, their first steps say too little, and every run of steps stands in for them.
_MIN_STARTS = 20


def first_steps(
    search: Transitions, inputs: Sequence[Input], monitor: Monitor
) -> tuple[Model, str, list[Note]]:
    """The model, why its search stopped, and any notes. Starts at one time need no inputs."""
    panel, request = search.panel, search.request
    windows, notes = panel.timeline.windows(panel.lags), []
    chosen = windows[:, np.isin(windows[0], panel.timeline.firsts())]
    if chosen.shape[1] < _MIN_STARTS:
        chosen = windows
        text = (
            f"Fewer than {_MIN_STARTS} subjects show how a series starts, so the network for the "
            "first steps was learned from the steps at all times."
        )
        notes.append(Note(text, "few_subjects", Level.INFO))
    rows = lagged(panel.dataset, panel.timeline.rows[chosen], range(panel.lags))
    if np.ptp((when := When.of(panel.timeline).take(chosen[0])).ticks):
        rows = search.trends.beside(rows, inputs, when)
    plan = _plan(rows, search)
    table = PackedTable(rows, request.backend, request.threads, plan.n_families)
    found = run_on(plan, table, monitor)
    with held_warnings():  # Those about the transitions have said the same.
        model = model_of(found, table, BDeu(), request.seed, request.local)
    return uncalibrated(model), found.stop_reason, notes


def _plan(rows: Dataset, search: Transitions) -> Plan:
    """The rules of the transitions, moved to each (name, step) as far as they fit."""
    given, panel, lags = search.plan, search.panel, search.panel.lags
    edges: Any = search.constraints.required
    required = [
        ((parent, step - lag), (child, step))
        for (parent, lag), (child, _) in edges
        for step in range(lag, lags)
    ]
    plan = make_plan(
        rows,
        # A custom score, like a method's order or start, knows only the names of the transitions.
        score=BIC() if isinstance(given.score, Custom) else search.request.score,
        local=given.local,
        max_parents=given.rules.max_parents,
        constraints=Constraints(required),
        seed=given.seed,
    )

    def places(index: NameIndex, number: int) -> list[int]:
        return [index.position((name, number)) for name in panel.dataset.columns]

    allowed, now = np.zeros_like(plan.rules.allowed), places(given.rules.index, 0)
    for step in range(lags):
        for lag in range(step + 1):
            block = search.permitted[np.ix_(now, places(given.rules.index, lag))]
            allowed[np.ix_(places(rows.index, step), places(rows.index, step - lag))] = block
    # The inputs come last.
    allowed[: lags * len(now), lags * len(now) :] = True
    for name in search.static:
        copies = [rows.index.position((name, step)) for step in range(1, lags)]
        allowed[copies] = allowed[:, copies] = False
    plan.rules.allowed &= allowed | plan.rules.is_required
    plan.rules.constrained = True
    return plan
