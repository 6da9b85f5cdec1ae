"""Networks over time, as two static searches on tables of lags.

One finds the transitions: the present, given the past. The other finds the first steps, which have
no full past.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, cast

import numpy as np

from gpubn._backends import check_backend
from gpubn._errors import GpubnError, held_warnings, warn
from gpubn._families import padded
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import by_position
from gpubn._graphs.lags import Node
from gpubn._learning.dynamic.panel import Panel, lagged, named_in
from gpubn._learning.dynamic.scales import modelled_over_time
from gpubn._learning.fit import model_of
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan, as_listener, make_plan
from gpubn._learning.review import review_graph, review_tiers
from gpubn._names import Edge, Name, NameIndex, listing
from gpubn._network.dynamic import DynamicNetwork
from gpubn._network.dynamic.process import Process, as_node
from gpubn._network.model import Model
from gpubn._notes import Level, Note, condensed
from gpubn._result import Result
from gpubn._scoring.definitions import as_score
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, Dataset, checked_step, load
from gpubn._threads import obeying_threads, usable_threads
from gpubn.scores import BIC, BDeu, Custom, Score
from gpubn.search._method import Method, as_method
from gpubn.search._monitor import Listener, Monitor

# The share of a time limit that the search for the transitions may take.
_TRANSITIONS_SHARE = 0.8
# With fewer subjects, their first steps say too little, and every run of steps stands in for them.
_MIN_STARTS = 20


@obeying_threads
def learn_dynamic(
    data: Data,
    *,
    time: Name,
    unit: Name | None = None,
    lags: int = 1,
    step: float | str | None = None,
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

    Args:
        time: The column of times: numbers, dates, labels such as "week 3", or ordered categories.
        unit: The column of subjects. Without one, the table is a single series.
        lags: How many steps back a parent may lie.
        step: The length of a step, in days if the times are dates. By default it is the usual
            time between two rows of a subject. `"visit"` makes each of a subject's rows a step.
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
    # Before a large file is read.
    method, score, step = as_method(method), as_score(score), checked_step(time, lags, step)
    backend, threads = check_backend(backend), usable_threads(threads)
    dataset = load(data, preparation, seed=seed, keys={"time": time, "unit": unit})
    panel = Panel.of(dataset, time, unit, lags, step, named_in(dataset, constraints, edge_priors))
    panel, score = modelled_over_time(panel, score, local)
    dataset = panel.dataset
    search = Transitions(
        panel,
        constraints,
        edge_priors,
        method=method,
        score=score,
        local=local,
        max_parents=max_parents,
        seed=seed,
        time_limit=time_limit,
    )
    table = PackedTable(panel.table, backend, threads, search.plan.n_families)
    limit = search.plan.time_limit
    monitor = Monitor(limit and limit * _TRANSITIONS_SHARE, listener, began)
    found = run_on(search.plan, table, monitor)
    doubts = review_graph(search.present(found.graph.edges), panel.table)

    starts, about_starts = _first_rows(panel)
    plan = _first_plan(panel, starts, search)
    monitor = Monitor(0.0 if found.stop_reason == "interrupted" else limit, None, began)
    first_table = PackedTable(starts, backend, threads, plan.n_families)
    first = run_on(plan, first_table, monitor)
    if stopped := {found.stop_reason, first.stop_reason} - {"converged"}:
        cause = "Ctrl-C" if "interrupted" in stopped else "The time limit"
        text = f"{cause} ended the search, so the network is the best that it had found."
        doubts.append(Note(text, "stopped", Level.DOUBT))
        warn(doubts[-1])

    transition = model_of(found, table, BDeu(), seed, local)
    with held_warnings():  # Those about the transitions have said the same.
        initial = model_of(first, first_table, BDeu(), seed, local)
    n = len(dataset.columns)
    static = tuple(dataset.columns.index(name) for name in search.static)
    process = Process(
        dataset.schema.variables,
        _with_copies(initial, [each * n + at for each in range(1, lags) for at in static], n),
        _with_copies(transition, [lags * n + at for at in static], n),
        panel.clock,
        dataset.schema,
        static,
        None if panel.table.has_missing else _score_of_the_present(found, search, table),
        tuple(condensed([*dataset.notes, *panel.notes, *search.notes, *about_starts, *doubts])),
    )
    return DynamicNetwork(process)


def _with_copies(model: Model, children: Sequence[int], n: int) -> Model:
    """Make each of these variables, which have no parents, a copy of itself a step before."""
    parents, conditionals = list(model.parents), list(model.conditionals)
    for at in children:
        parents[at], conditionals[at] = (at - n,), model.conditionals[at].copy_of_parent()
    assert model.pdag is not None
    pdag = replace(model.pdag, directed=(*model.pdag.directed, *((at - n, at) for at in children)))
    return replace(model, parents=tuple(parents), conditionals=tuple(conditionals), pdag=pdag)


def _score_of_the_present(result: Result, search: "Transitions", table: PackedTable) -> float:
    index = table.dataset.index
    nodes = cast(tuple[Node, ...], index.names)
    children = np.flatnonzero([not lag and name not in search.static for name, lag in nodes])
    parents = padded(by_position(result.graph, index, "the graph"))[children]
    return float(search.plan.problem(table).score.precise(children.astype(np.int32), parents).sum())


class Transitions:
    """The search for the families of the present, over `panel.table`.

    Attributes:
        constraints: The user's, with each variable as (name, lag).
        permitted: [child, parent], the edges that those constraints allow.
        static: The variables that are left out of the search, to be copied from step to step.
    """

    def __init__(
        self,
        panel: Panel,
        constraints: Constraints | None,
        edge_priors: Mapping[Edge, float] | None,
        **options: Any,
    ) -> None:
        """`options` are the other keywords of `make_plan`."""
        if not isinstance(constraints, Constraints | None):
            raise GpubnError(f"constraints must be a gpubn.Constraints, not {constraints!r}.")
        review_tiers(constraints)
        self._panel = panel
        self.constraints = self._lagged(constraints or Constraints())
        if isinstance(edge_priors, Mapping):
            edges = self._present_edges(Constraints(forbidden=list(edge_priors)).forbidden)
            edge_priors = dict(zip(edges, edge_priors.values(), strict=True))
        self.plan = make_plan(
            panel.table, constraints=self.constraints, edge_priors=edge_priors, **options
        )
        self.permitted = self.plan.rules.allowed.copy()
        asked = [*self.constraints.required, *(edge_priors or ())]
        self.static = [name for name in panel.unchanging() if self._may_copy(name, asked)]
        self._leave_out_the_past()

    def present(self, edges: Iterable[Edge]) -> list[Edge]:
        """Those of the edges that end now."""
        return [edge for edge in edges if not cast(Node, edge[1])[1]]

    @property
    def copies(self) -> list[Edge]:
        return [((name, 1), (name, 0)) for name in self.static]

    @property
    def notes(self) -> list[Note]:
        if not self.static:
            return []
        text = (
            f"The value of {listing(self.static)} never changes within a subject, "
            "so each step copies it from the step before."
        )
        return [Note(text, "static", Level.INFO, self.static)]

    def _leave_out_the_past(self) -> None:
        """Only the present needs parents, and a static variable stands there once for all lags."""
        table, rules = self._panel.table, self.plan.rules
        nodes = cast(tuple[Node, ...], table.names)
        is_past = np.array([lag > 0 for _, lag in nodes])
        is_static = np.array([name in self.static for name, _ in nodes])
        # EM infers a missing parent better if it knows how the past hangs together.
        rules.allowed[is_past] = is_past & table.has_missing
        np.fill_diagonal(rules.allowed, False)
        if self.plan.local == "conditional":
            rules.lead_with(table.arities > 0)
        rules.lead_with(is_past)
        rules.allowed[is_static] = rules.allowed[:, is_static & is_past] = False
        for name in self._panel.ages:
            before, now = (rules.index.position((name, lag)) for lag in (1, 0))
            others = np.arange(len(nodes)) != before
            rules.allowed[now, others] = False
            rules.allowed[
                np.ix_(np.arange(len(nodes)) != now, is_past & [x == name for x, _ in nodes])
            ] = False

    def _node(self, given: Name, where: str) -> tuple[Name, int | None]:
        return as_node(given, self._panel.dataset.index, self._panel.lags, where)

    def _lagged(self, given: Constraints) -> Constraints:
        nodes = cast(tuple[Node, ...], self._panel.table.columns)
        tiers = [
            [(name, 0) for name, lag in (self._node(x, "tiers") for x in tier) if not lag]
            for tier in given.tiers
        ]
        return Constraints(
            self._present_edges(given.required),
            self._at_any_lag(given.forbidden, "forbidden"),
            None if given.allowed is None else self._at_any_lag(given.allowed, "allowed"),
            [[x for x in nodes if x[1]], *(tiers or [[x for x in nodes if not x[1]]])],
        )

    def _present_edges(self, edges: Iterable[Edge]) -> list[Edge]:
        """A name without a lag is the variable now."""
        found: list[Edge] = []
        for one, other in edges:
            where = f"the edge {one!r} → {other!r}"
            (parent, lag), (child, child_lag) = self._node(one, where), self._node(other, where)
            if child_lag:
                raise GpubnError(
                    f"The edge {one!r} → {other!r} ends in the past. "
                    "Every edge ends at lag 0, which is now."
                )
            found.append(((parent, lag or 0), (child, 0)))
        return found

    def _at_any_lag(self, edges: Iterable[Edge], where: str) -> list[Edge]:
        """A parent without a lag is the variable at each of them."""
        found: list[Edge] = []
        for edge in edges:
            (parent, lag), (child, child_lag) = (self._node(end, where) for end in edge)
            lags = range(self._panel.lags + 1) if lag is None else [lag]
            found += [((parent, each), (child, 0)) for each in lags if not child_lag]
        return found

    def _may_copy(self, name: Name, asked: Iterable[Edge]) -> bool:
        """Not if the user rules that edge out, or asks for one that a static variable lacks."""
        rules = self.plan.rules
        before, now = rules.index.position((name, 1)), rules.index.position((name, 0))
        past = [(name, lag) for lag in range(1, self._panel.lags + 1)]
        is_named = any(parent in past or child == (name, 0) for parent, child in asked)
        return bool(rules.allowed[now, before] and rules.parent_limit and not is_named)


def _first_rows(panel: Panel) -> tuple[Dataset, list[Note]]:
    """A row for each subject's start, and any notes."""
    windows, notes = panel.timeline.windows(panel.lags), []
    chosen = windows[:, np.isin(windows[0], panel.timeline.firsts())]
    if chosen.shape[1] < _MIN_STARTS:
        chosen = windows
        text = (
            f"Fewer than {_MIN_STARTS} subjects show how a series starts, so the network for the "
            "first steps was learned from the steps at all times."
        )
        notes.append(Note(text, "few_subjects", Level.INFO))
    return lagged(panel.dataset, panel.timeline.rows[chosen], range(panel.lags)), notes


def _first_plan(panel: Panel, rows: Dataset, search: "Transitions") -> Plan:
    """The rules of the transitions, moved to each (name, step) as far as they fit."""
    given, lags = search.plan, panel.lags
    edges: Any = search.constraints.required
    required = [
        ((parent, step - lag), (child, step))
        for (parent, lag), (child, _) in edges
        for step in range(lag, lags)
    ]
    plan = make_plan(
        rows,
        # A custom score, like a method's order or start, knows only the names of the transitions.
        score=BIC() if isinstance(given.score, Custom) else given.score,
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
    for name in search.static:
        copies = [rows.index.position((name, step)) for step in range(1, lags)]
        allowed[copies] = allowed[:, copies] = False
    plan.rules.allowed &= allowed | plan.rules.is_required
    plan.rules.constrained = True
    return plan
