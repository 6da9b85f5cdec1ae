"""Networks over time, as two static searches on tables of lags.

One finds the transitions: the present, given the past. The other finds the first steps, which have
no full past.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from gpubn._errors import warn
from gpubn._graphs.constraints import Constraints
from gpubn._learning.dynamic.first_steps import first_steps
from gpubn._learning.dynamic.fitting import fitted_transitions
from gpubn._learning.dynamic.panel import Panel
from gpubn._learning.dynamic.request import Request
from gpubn._learning.dynamic.transitions import transitions_of
from gpubn._learning.plan import as_listener
from gpubn._learning.review import review_graph
from gpubn._names import Edge, Name
from gpubn._network.dynamic import DynamicNetwork
from gpubn._network.dynamic.process import Process
from gpubn._network.model import Model
from gpubn._notes import Level, Note, condensed
from gpubn._table import Data
from gpubn._threads import obeying_threads
from gpubn.scores import Score
from gpubn.search._method import Method
from gpubn.search._monitor import Listener, Monitor

# The share of a time limit by which the search for the transitions must end.
_TRANSITIONS_SHARE = 0.8


@obeying_threads
def learn_dynamic(
    data: Data,
    *,
    time: Name,
    unit: Name | None = None,
    lags: int | str = 1,
    step: float | str | None = None,
    trend: str | bool | None = "auto",
    season: str | float | Sequence[float] | None = "auto",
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
) -> DynamicNetwork:
    """Learn how each column depends on the present and the recent past, and fit that network.

    The table has a row for each subject and time, in any order. Its columns are prepared once, so
    every step has the same states and scales. No lag spans two subjects or a missing step.
    The trend and the season are inputs of the families, and make no edges.

    Args:
        time: The column of times: numbers, dates, labels such as "week 3", or ordered categories.
        unit: The column of subjects. Without one, the table is a single series.
        lags: How many steps back a parent may lie. `"auto"` tries several, and keeps as many as
            the edges need.
        step: The length of a step, in days if the times are dates. By default it is the usual
            time between two rows of a subject. `"visit"` makes each of a subject's rows a step.
        trend: `"auto"` gives each family the trend that it needs, if any, and finds the series
            that have a unit root. `"linear"` gives every family a line, and `"none"` gives none.
        season: The length of a season in steps, or a list of such lengths, or `"none"`. `"auto"`
            takes the calendar's, or else looks for one. Only the families that show it get it.
        constraints, edge_priors: These name a variable as `("a", 1)` or `"a[t-1]"`. A name alone
            is the variable now; as the parent of a forbidden or allowed edge, it is that variable
            at every lag. Tiers order the variables within a step.
        preparation: The keywords of `read_table`. The other arguments are those of `learn`.

    Raises:
        GpubnError: As for `learn`; or a time is missing or repeated, the times keep to no
            schedule, or no subject has `lags` + 1 successive steps.

    >>> import pandas as pd
    >>> rows = pd.DataFrame({"day": range(60), "light": ["red", "green", "amber"] * 20})
    >>> learn_dynamic(rows, time="day")
    <DynamicNetwork: 1 variables, 1 lag, 1 edges>
    """
    began, listener = perf_counter(), as_listener(progress)
    request = Request.of(
        time=time,
        unit=unit,
        lags=lags,
        step=step,
        trend=trend,
        season=season,
        method=method,
        score=score,
        local=local,
        max_parents=max_parents,
        constraints=constraints,
        edge_priors=edge_priors,
        backend=backend,
        seed=seed,
        time_limit=time_limit,
        threads=threads,
    )
    panel = request.panel(request.load(data, preparation))
    return DynamicNetwork(process_of(panel, request, began, listener))


def process_of(
    panel: Panel, request: Request, began: float, listener: Listener | None = None
) -> Process:
    """`panel` holds the rows as they were loaded. The time limit counts from `began`."""
    search = transitions_of(panel, request, began)
    panel, limit = search.panel, search.plan.time_limit
    found = search.run(Monitor(limit and limit * _TRANSITIONS_SHARE, listener, began))
    doubts = review_graph(search.present(found.graph.edges), panel.table)
    fitted = fitted_transitions(search, found)
    monitor = Monitor(0.0 if found.stop_reason == "interrupted" else limit, None, began)
    initial, stop_reason, about_starts = first_steps(search, fitted.inputs, monitor)
    if stopped := {found.stop_reason, stop_reason} - {"converged"}:
        cause = "Ctrl-C" if "interrupted" in stopped else "The time limit"
        text = f"{cause} ended the search, so the network is the best that it had found."
        doubts.append(Note(text, "stopped", Level.DOUBT))
        warn(doubts[-1])

    dataset, lags = panel.dataset, panel.lags
    n, place = len(dataset.columns), dataset.columns.index
    static = tuple(map(place, search.static))
    keys = [(panel.clock.time,), (panel.clock.unit,)]
    notes = [note for note in dataset.notes if note.kind != "left_out" or note.columns not in keys]
    notes += [*panel.notes, panel.count, *search.notes, *fitted.notes]
    return Process(
        dataset.schema.variables,
        _with_copies(initial, [each * n + at for each in range(1, lags) for at in static], n),
        _with_copies(fitted.model, [lags * n + at for at in static], n),
        panel.clock,
        dataset.schema,
        static,
        fitted.score,
        tuple(condensed([*notes, *about_starts, *doubts])),
        fitted.inputs,
        fitted.memories,
    )


def _with_copies(model: Model, children: Sequence[int], n: int) -> Model:
    """Make each of these variables, which have no parents, a copy of itself a step before."""
    parents, conditionals = list(model.parents), list(model.conditionals)
    for at in children:
        parents[at], conditionals[at] = (at - n,), model.conditionals[at].copy_of_parent()
    assert model.pdag is not None
    pdag = replace(model.pdag, directed=(*model.pdag.directed, *((at - n, at) for at in children)))
    return replace(model, parents=tuple(parents), conditionals=tuple(conditionals), pdag=pdag)
