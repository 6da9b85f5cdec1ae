"""The search for the families of the present, given the past, the trend and the season."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import cast

import numpy as np

from gpubn._arrays import Flags
from gpubn._errors import GpubnError, held_warnings
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.lags import Node
from gpubn._learning.dynamic.panel import Panel
from gpubn._learning.dynamic.request import Request
from gpubn._learning.dynamic.scales import modelled_over_time, straightened
from gpubn._learning.dynamic.trends import Trends
from gpubn._learning.learn import run_on
from gpubn._learning.plan import Plan, make_plan
from gpubn._learning.review import review_tiers
from gpubn._names import Edge, Name, listing
from gpubn._network.dynamic.process import as_node
from gpubn._notes import Level, Note
from gpubn._regression.families import MAX_COEFFICIENTS
from gpubn._result import Result
from gpubn._scoring.definitions import is_default, resolved
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.priors import EdgeOdds
from gpubn._table import Dataset
from gpubn.scores import Score
from gpubn.search._monitor import Monitor
from gpubn.search._pc import PC

# In nats. Two series with unit roots look related by about so much more than other series do.
_SPURIOUS = 4.0
# `lags="auto"` tries so many, or one more than a season that is no longer than the second figure.
_USUAL_LAGS, _LONGEST_SEASON = 4, 12
# It keeps this share of the transitions, so many of them for each lag, and the table this narrow.
_KEPT_SHARE, _ROWS_A_LAG, _MAX_NODES = 0.75, 8, 400
# In that trial, an edge costs so many nats for each unit of the logarithm of its lag.
_OF_A_FAR_LAG = 2.0
# The share of a time limit that it may take.
_LAGS_SHARE = 0.4


def transitions_of(panel: Panel, request: Request, began: float) -> "Transitions":
    """From the rows as they were loaded. Lags that are left open go as far as an edge reaches."""
    panel, score = modelled_over_time(panel, request.score, request.local)
    if request.lags is not None:
        return Transitions(panel, request, score)
    most = _most_lags(panel, request)
    with held_warnings():  # The last search says the same.
        deepest = Transitions(replace(panel, lags=most), request, score, is_trial=True)
        limit = deepest.plan.time_limit
        found = deepest.run(Monitor(limit and limit * _LAGS_SHARE, None, began))
    if found.stop_reason == "interrupted":
        raise KeyboardInterrupt
    edges = [*deepest.present(found.graph.edges), *deepest.named]
    lags = max([1, *(cast(Node, parent)[1] for parent, _ in edges)])
    text = f"Lags up to {most} were tried, and no edge reaches further back than {lags}."
    notes = (*panel.notes, Note(text, "lags", Level.INFO))
    return Transitions(replace(panel, lags=lags, notes=notes), request, score)


def _most_lags(panel: Panel, request: Request) -> int:
    periods = panel.clock.periods if request.season is None else request.season
    most = max([_USUAL_LAGS, *(round(x) + 1 for x in periods if x <= _LONGEST_SEASON)])
    most = min(most, max(_MAX_NODES // len(panel.dataset.columns) - 1, 2))
    least = _KEPT_SHARE * panel.windows.shape[1]
    while most > 1 and panel.timeline.windows(most + 1).shape[1] < max(least, _ROWS_A_LAG * most):
        most -= 1
    return most


class Transitions:
    """Each family is searched beside the trend and the season, so that neither can make an edge.

    Attributes:
        plan: For `panel.table`, which has no inputs.
        table, adjusted: That table with the inputs that any variable needs, and the plan for it.
        constraints: The user's, with each variable as (name, lag).
        named: The edges that the user requires, or has a prior for.
        permitted: [child, parent], the edges that those constraints allow.
        static: The variables that are left out of the search, to be copied from step to step.
    """

    def __init__(
        self, panel: Panel, request: Request, score: Score, *, is_trial: bool = False
    ) -> None:
        """A trial only finds out how many lags are needed."""
        constraints, edge_priors = request.constraints, request.edge_priors
        if not isinstance(constraints, Constraints | None):
            raise GpubnError(f"constraints must be a gpubn.Constraints, not {constraints!r}.")
        review_tiers(constraints)
        self.request, self.trends, self._is_trial = request, Trends(panel, request), is_trial
        self.panel = panel = straightened(panel, self.trends.walks)
        self.constraints = self._lagged(constraints or Constraints())
        if isinstance(edge_priors, Mapping):
            edges = self._present_edges(Constraints(forbidden=list(edge_priors)).forbidden)
            edge_priors = dict(zip(edges, edge_priors.values(), strict=True))
        self.plan = make_plan(
            panel.table,
            request.method,
            score=score,
            local=request.local,
            max_parents=request.max_parents,
            constraints=self.constraints,
            edge_priors=edge_priors,
            seed=request.seed,
            time_limit=request.time_limit,
        )
        self.permitted = self.plan.rules.allowed.copy()
        self.named = [*self.constraints.required, *(edge_priors or ())]
        self.static = [name for name in panel.unchanging() if self._may_copy(name, self.named)]
        self._leave_out_the_past()
        self.table = self.trends.beside(panel.table, self.trends.of_all())
        self.adjusted = self._adjusted()

    def run(self, monitor: Monitor) -> Result:
        request, plan = self.request, self.adjusted
        table = PackedTable(self.table, request.backend, request.threads, plan.n_families)
        return run_on(plan, table, monitor)

    @property
    def takes_inputs(self) -> Flags:
        """For each node. The past takes them only so that EM can infer its missing values."""
        table, exempt = self.panel.table, {*self.static, *self.panel.ages}
        nodes = cast(tuple[Node, ...], table.names)
        takes = np.array([x not in exempt and (table.has_missing or not lag) for x, lag in nodes])
        is_mixed = self.request.local == "conditional" and table.continuous
        return takes & (table.arities == 0) if is_mixed else takes

    @property
    def is_open(self) -> bool:
        """Whether the user left it to gpubn what an edge must show."""
        return is_default(self.request.score) and not isinstance(self.plan.method, PC)

    def is_optional(self, child: Node, parent: Node) -> bool:
        """Whether such an edge may be added or removed once the search has ended."""
        position = self.plan.rules.index.position
        is_allowed = bool(self.plan.rules.allowed[position(child), position(parent)])
        return self.is_open and is_allowed and (parent, child) not in self.named

    def score_on(self, table: Dataset) -> Score:
        """For a table with inputs, in which an edge costs what it does without them."""
        score = resolved(self.request.score, table, self.request.local)
        n, n_all = self.plan.rules.n, len(table.variables)
        return score._on_part_of(n, n_all) if n_all > n else score

    def _adjusted(self) -> Plan:
        plan, table, n = self.plan, self.table, self.plan.rules.n
        plan = replace(plan, score=self.score_on(table), odds=self._odds())
        if len(table.variables) == n:
            return plan
        # A discrete variable pays for inputs with its table, so it gets them only if it needs some.
        alone, arities = self.trends.alone, table.arities[:n]
        is_needy = np.array([alone[cast(Node, x)[0]].has_inputs for x in table.names[:n]])
        takes = self.takes_inputs & (
            is_needy | (arities == 0) | (plan.rules.max_parents is not None)
        )
        takes &= 2 * arities * np.maximum(table.arities[n:], 1).sum() < MAX_COEFFICIENTS
        is_parent = takes[:, None].repeat(len(table.variables) - n, axis=1)
        return replace(plan, rules=plan.rules.adjusted_for(table.index, is_parent))

    def _odds(self) -> EdgeOdds | None:
        """The user's, and odds against one random walk as a parent of another, and far lags."""
        given, nodes = self.plan.odds, cast(tuple[Node, ...], self.panel.table.names)
        if not self.is_open:
            return given
        walks = [at for at, (name, _) in enumerate(nodes) if name in self.trends.walks]
        now = [at for at in walks if not nodes[at][1]]
        odds = {(x, y): -_SPURIOUS for x in walks for y in now if nodes[x][0] != nodes[y][0]}
        if self._is_trial:
            present = [at for at, (_, lag) in enumerate(nodes) if not lag]
            for parent, child in product(range(len(nodes)), present):
                cost = _OF_A_FAR_LAG * math.log(max(nodes[parent][1], 1))
                odds |= {(parent, child): odds.get((parent, child), 0.0) - cost} if cost else {}
        for parent, child, own in zip(*(x.tolist() for x in given or ()), strict=True):
            odds[parent, child] = odds.get((parent, child), 0.0) + own
        if not odds:
            return None
        parents, children = np.array(list(odds), dtype=np.int32).T
        return EdgeOdds(parents, children, np.array(list(odds.values())))

    def present(self, edges: Iterable[Edge]) -> list[Edge]:
        """Those of the edges that end now, and start at no input."""
        index = self.plan.rules.index
        return [edge for edge in edges if not cast(Node, edge[1])[1] and edge[0] in index]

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
        table, rules = self.panel.table, self.plan.rules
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
        for name in self.panel.ages:
            before, now = (rules.index.position((name, lag)) for lag in (1, 0))
            others = np.arange(len(nodes)) != before
            rules.allowed[now, others] = False
            rules.allowed[
                np.ix_(np.arange(len(nodes)) != now, is_past & [x == name for x, _ in nodes])
            ] = False

    def _node(self, given: Name, where: str) -> tuple[Name, int | None]:
        return as_node(given, self.panel.dataset.index, self.panel.lags, where)

    def _lagged(self, given: Constraints) -> Constraints:
        nodes = cast(tuple[Node, ...], self.panel.table.columns)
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
            lags = range(self.panel.lags + 1) if lag is None else [lag]
            found += [((parent, each), (child, 0)) for each in lags if not child_lag]
        return found

    def _may_copy(self, name: Name, asked: Iterable[Edge]) -> bool:
        """Not if the user rules that edge out, or asks for one that a static variable lacks."""
        rules = self.plan.rules
        before, now = rules.index.position((name, 1)), rules.index.position((name, 0))
        past = [(name, lag) for lag in range(1, self.panel.lags + 1)]
        is_named = any(parent in past or child == (name, 0) for parent, child in asked)
        return bool(rules.allowed[now, before] and rules.parent_limit and not is_named)
