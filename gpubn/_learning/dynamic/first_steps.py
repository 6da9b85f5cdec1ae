"""The search for the first `lags` steps, whose variables are named (name, step)."""

from typing import Any

import numpy as np

from gpubn._graphs.constraints import Constraints
from gpubn._learning.dynamic.panel import Panel, lagged
from gpubn._learning.dynamic.transitions import Transitions
from gpubn._learning.plan import Plan, make_plan
from gpubn._names import NameIndex
from gpubn._table.dataset import Dataset
from gpubn.scores import BIC, Custom

# With fewer subjects, their first steps say too little, and every run of steps stands in for them.
_MIN_STARTS = 20


def first_rows(panel: Panel) -> tuple[Dataset, list[str]]:
    """A row for each subject's start, and any notes."""
    windows, notes = panel.timeline.windows(panel.lags), []
    chosen = windows[:, np.isin(windows[0], panel.timeline.firsts())]
    if chosen.shape[1] < _MIN_STARTS:
        chosen = windows
        notes.append(
            f"Fewer than {_MIN_STARTS} subjects show how a series starts, so the network for the "
            "first steps was learned from the steps at all times."
        )
    return lagged(panel.dataset, panel.timeline.rows[chosen], range(panel.lags)), notes


def first_plan(panel: Panel, rows: Dataset, search: Transitions) -> Plan:
    """The rules of the transitions, moved to each of the first steps as far as they fit."""
    later, lags = search.plan, panel.lags
    edges: Any = search.constraints.required
    required = [
        ((parent, step - lag), (child, step))
        for (parent, lag), (child, _) in edges
        for step in range(lag, lags)
    ]
    plan = make_plan(
        rows,
        # A custom score, like a method's order or start, knows only the names of the transitions.
        score=BIC() if isinstance(later.score, Custom) else later.score,
        max_parents=later.rules.max_parents,
        constraints=Constraints(required),
        seed=later.seed,
    )

    def places(index: NameIndex, number: int) -> list[int]:
        return [index.position((name, number)) for name in panel.dataset.columns]

    allowed, now = np.zeros_like(plan.rules.allowed), places(later.rules.index, 0)
    for step in range(lags):
        for lag in range(step + 1):
            block = search.permitted[np.ix_(now, places(later.rules.index, lag))]
            allowed[np.ix_(places(rows.index, step), places(rows.index, step - lag))] = block
    for name in search.static:
        copies = [rows.index.position((name, step)) for step in range(1, lags)]
        allowed[copies] = allowed[:, copies] = False
    plan.rules.allowed &= allowed | plan.rules.is_required
    plan.rules.constrained = True
    return plan
