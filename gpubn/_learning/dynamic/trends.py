"""What each family of a panel needs beside its parents: a trend, seasons, a unit root, a memory."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError
from gpubn._graphs.lags import Node
from gpubn._learning.dynamic.panel import Panel
from gpubn._learning.dynamic.persistence import Choice, Persistence, Trend, chains_of
from gpubn._learning.dynamic.regression import Columns, Reduced, likeliest_break
from gpubn._learning.dynamic.request import Request
from gpubn._learning.dynamic.seasons import MAX_SHORT_PERIOD, n_harmonics, period_of, waves
from gpubn._names import Name
from gpubn._network.conditionals import Term
from gpubn._network.dynamic.inputs import Input, When
from gpubn._network.dynamic.memory import Memory, Order
from gpubn._scoring.definitions import AUTO, chooses_scales, has_regressions, needs_counts
from gpubn._table import Dataset, Scale, Variable
from gpubn.scores import BGe, Custom
from gpubn.search import TAN, ChowLiu, NaiveBayes

_TREES = (ChowLiu, NaiveBayes, TAN)
# A long table is judged on so many runs of so many rows. A trend that is too faint to show in them
# is far too faint to make an edge.
_N_RUNS, _ROWS_A_RUN = 20, 1000
# A season counts as present if chance would show it no more often, in any of the variables.
_LEVEL = 0.01
# In a table of probabilities, a trend has so many eras, and a long season so many phases.
_N_ERAS, _MAX_PHASES = 4, 12
# Each spline holds the one before it. A knot needs so many times, and so many rows.
_N_KNOTS, _TIMES_A_KNOT, _ROWS_A_KNOT = (3, 5, 9, 17), 3, 7
_ROWS_FOR_A_TREND = 8
# A trend with more columns serves the search, but its last stretch is too short to go on from.
_LONGEST_KEPT = 4
# With fewer subjects, a memory follows the bends of a trend, and is the safer guide beyond its end.
_SUBJECTS_FOR_BENDS = 5
# With so many, the differences between subjects show how one level bears on another.
_SUBJECTS_FOR_LEVELS = 20
# Parents count only if they are observed in this share of the child's rows.
_COMPLETE_SHARE = 0.2
# In nats: what a break must gain beyond BIC, since its time is chosen too.
_LEAST_BREAK = 6.0
# So many harmonics of a season may grow with the trend.
_SWELLING_HARMONICS = 2
# A series may wander unless its rows speak against a unit root by so many nats.
_MAY_WANDER = 3.0
# Times without a calendar are scanned for seasons up to this long, beside so many lags.
_LONGEST_SCANNED, _LAGS_IN_SCAN = 366, 3


class Needs(NamedTuple):
    trend: Trend = ()
    # For each period, how many harmonics.
    harmonics: tuple[int, ...] = ()
    memory: Memory = Memory()
    has_unit_root: bool = False
    # How many rows are worth one, where shocks strike all subjects at once.
    design_effect: float = 1.0
    # Breaks and swelling waves. Only the search takes them; in a forecast, a memory follows both.
    extras: tuple[Input, ...] = ()

    @property
    def has_inputs(self) -> bool:
        return bool(self.trend or self.extras) or any(self.harmonics)


@dataclass(frozen=True, eq=False)
class Trends:
    """The judge of one panel's families."""

    panel: Panel
    request: Request

    def __post_init__(self) -> None:
        if self._is_off and (self.request.trend or self.request.season):
            raise GpubnError(
                "A custom score knows only the columns, and a tree has no room for more parents, "
                "so neither can take a trend or a season. Leave trend= and season= out."
            )

    @cached_property
    def alone(self) -> dict[Name, Needs]:
        """What each variable needs beside its own past.

        The trend is that of a plain regression, and a unit root has the benefit of the doubt.
        """
        found, names = {}, self.panel.dataset.columns
        for name in names:
            past = self._usable((name, 0), [(name, x) for x in range(1, self.panel.lags + 1)])
            family, harmonics = self._family((name, 0), past, _LEVEL / len(names))
            plain = family.plain(past)
            extras = *self._swelling(family, [*past, *plain.trend]), *self._break(family, plain)
            found[name] = Needs(plain.trend, harmonics, extras=extras)
            if self._is_local((name, 0)):
                # The tails of ranks are far too long to wander in.
                scale = self._scale((name, 0))
                may_wander = scale is None or scale.kind != "rank"
                family = replace(
                    family, trends=self._straight, may_wander=may_wander, doubt=_MAY_WANDER
                )
                best = family.with_memory(past, self._local_period(harmonics))
                wanders = best.has_unit_root or family.plain(past).has_unit_root
                found[name] = found[name]._replace(memory=best.memory, has_unit_root=wanders)
        return found

    @cached_property
    def walks(self) -> set[Name]:
        """The series that may have a unit root, and so invite spurious regression."""
        is_risky = self._n_subjects < _SUBJECTS_FOR_LEVELS
        return {name for name, needs in self.alone.items() if needs.has_unit_root and is_risky}

    def of_all(self) -> list[Input]:
        """The fewest inputs that serve every variable."""
        found = self.alone.values()
        trends = sorted([*(x.trend for x in found if x.trend), *self.lines_for_walks], key=len)
        richest = {own[0].since_entry: own for own in trends}.values()
        harmonics = tuple(map(max, zip(*(x.harmonics for x in found), strict=True)))
        extras = tuple(dict.fromkeys(own for x in found for own in x.extras))
        parts = [*(Needs(trend) for trend in richest), Needs((), harmonics, extras=extras)]
        return [own for needs in parts for own in self.inputs(needs)]

    @property
    def lines_for_walks(self) -> list[Trend]:
        """A walk would stand in for a line as a parent. A line also says where a walk starts."""
        return self._straight[1:2] if self.walks else []

    def of_family(
        self,
        child: Node,
        parents: Sequence[Node],
        is_optional: Callable[[Node], bool],
        edge_cost: float,
    ) -> tuple[Sequence[Node], Needs]:
        """The parents, and what the child needs beside them.

        The level of a walk stays a parent only if it does clearly better than that walk's changes,
        and than nothing. Only a parent that `is_optional` may come or go so.
        """
        smooth = [trend for trend in self._ladder if len(trend) <= _LONGEST_KEPT]
        if not self._usable(child, parents) and parents:
            family, harmonics = self._family(child, [], _LEVEL)
            return parents, Needs(replace(family, trends=smooth).plain([]).trend, harmonics)
        name, starts = child[0], [tuple(parents)]
        if self._is_local(child):
            starts.append(self._as_changes(name, parents, is_optional))
        union = list(dict.fromkeys(x for own in starts for x in own))
        family, harmonics = self._family(child, union, _LEVEL)
        columns, alone = family.columns, self.alone[name]
        if not (self._is_local(child) and columns.residuals(parents).any()):
            return parents, Needs(replace(family, trends=smooth).plain(parents).trend, harmonics)
        trends = smooth if self._n_subjects >= _SUBJECTS_FOR_BENDS else self._straight
        family = replace(
            family,
            trends=trends,
            may_wander=alone.has_unit_root,
            walks=self.walks,
            edge_cost=edge_cost,
            design_effect=_with_its_doubt(
                *columns.design_effect(union, [*family.waves, *max(trends, key=len)])
            ),
        )
        doubted = [x for x in union if x[0] in self.walks - {name} and is_optional(x)]
        period = self._local_period(harmonics)
        found = (family.pruned(x, doubted, alone.memory, period) for x in dict.fromkeys(starts))
        best = max(found, key=attrgetter("nats"))
        effect = columns.design_effect(best.parents, [*family.waves, *best.trend])[0]
        return best.parents, Needs(best.trend, harmonics, best.memory, best.has_unit_root, effect)

    def _as_changes(
        self, name: Name, parents: Sequence[Node], is_optional: Callable[[Node], bool]
    ) -> tuple[Node, ...]:
        """With the child's last value, and each other walk at two lags or at none."""
        found, (own, *others) = list(parents), chains_of(name, parents, self.walks)
        found += [(name, 1)] * (not own and name in self.walks and is_optional((name, 1)))
        for ((parent, lag),) in (chain for chain in others if len(chain) == 1):
            if lag < self.panel.lags and is_optional((parent, lag + 1)):
                found.append((parent, lag + 1))
            elif is_optional((parent, lag)):
                found.remove((parent, lag))
        limit = self.request.max_parents
        return tuple(found if limit is None or len(found) <= limit else parents)

    def inputs(self, needs: Needs) -> list[Input]:
        found = list(needs.trend)
        if found and not self._takes_numbers:
            cuts = np.quantile(found[0].ticks(self._when), np.arange(1, _N_ERAS) / _N_ERAS)
            found = [replace(found[0], kind="era", knots=tuple(np.unique(cuts).tolist()))]
        for period, n in zip(self.periods, needs.harmonics, strict=False):
            is_short = period % 1 == 0 and period <= MAX_SHORT_PERIOD
            # Most of the harmonics are no cheaper than a shift for each phase, and harder to read.
            is_full = is_short and 4 * n > period and self._takes_states
            if n and (is_full or not self._takes_numbers):
                n_phases = int(period if is_short else min(period, _MAX_PHASES))
                found.append(Input("phase", period=period, number=n_phases))
            else:
                found += waves(period, n)
        return [*found, *needs.extras]

    def beside(self, table: Dataset, inputs: Sequence[Input], when: When | None = None) -> Dataset:
        """A table of lags with these inputs as its last variables. `when` is for other rows."""
        if not inputs:
            return table
        values = np.array([x.at(when or self.panel.when) for x in inputs])
        has_states = np.array([x.arity > 0 for x in inputs])
        variables = [self._variable(x) for x in inputs]
        numbers = [*([] if table.numbers is None else table.numbers), *values[~has_states]]
        return replace(
            table,
            variables=(*table.variables, *variables),
            codes=np.vstack([table.codes, (values * has_states[:, None]).astype(np.uint8)]),
            columns=(*table.columns, *(x.name for x in variables)),
            numbers=np.array(numbers) if numbers else None,
        )

    def _variable(self, own: Input) -> Variable:
        if own.arity:
            return Variable((own.name, 0), own.states(self.panel.clock))
        scale = Scale(is_straight=True) if self._has_scales else None
        return Variable((own.name, 0), (), continuous=True, scale=scale)

    @property
    def _is_off(self) -> bool:
        request = self.request
        return isinstance(request.score, Custom) or isinstance(request.method, _TREES)

    @property
    def _has_scales(self) -> bool:
        return chooses_scales(self.request.score, self.request.local)

    @property
    def _takes_states(self) -> bool:
        """In the conditional form, each phase would have a regression of its own."""
        return not isinstance(self.request.score, BGe) and self.request.local != "conditional"

    @cached_property
    def _takes_numbers(self) -> bool:
        """Not if the user has asked for tables, by a score, a form or bins."""
        dataset, score, local = self.panel.dataset, self.request.score, self.request.local
        if needs_counts(score) or (local == "conditional" and not dataset.continuous):
            return False
        is_binned = any(x.cuts is not None for x in dataset.variables)
        return has_regressions(dataset, local) or (score == AUTO and not is_binned)

    @cached_property
    def periods(self) -> tuple[float, ...]:
        """Those that the rows go through at least twice."""
        span, asked = np.ptp(self.panel.when.ticks) + 2, () if self._is_off else self.request.season
        if asked and max(asked) > span:
            raise GpubnError(
                f"A season of {max(asked):g} steps is longer than the table, which spans "
                f"{span:,.0f}. season= counts steps. {self.panel.clock.describe()}"
            )
        if asked is not None:
            return asked
        return tuple(x for x in self.panel.clock.periods or self._scanned() if 2 * x <= span)

    @cached_property
    def _rows(self) -> Integers:
        rows = np.arange(self.panel.table.n_rows)
        if len(rows) <= _N_RUNS * _ROWS_A_RUN:
            return rows
        starts = np.linspace(0, len(rows) - _ROWS_A_RUN, _N_RUNS).astype(np.int64)
        return (starts[:, None] + np.arange(_ROWS_A_RUN)).ravel()

    @cached_property
    def _when(self) -> When:
        return self.panel.when.take(self._rows)

    @cached_property
    def _table(self) -> Dataset:
        return self.panel.table.take(self._rows)

    @cached_property
    def _values(self) -> Floats:
        return self._table.values()

    @cached_property
    def _n_subjects(self) -> int:
        return len(np.unique(self.panel.order.subjects))

    @cached_property
    def _ladder(self) -> list[Trend]:
        """The trends to choose from, the simplest first."""
        if self.request.trend is not None or self._is_off or len(self._rows) < _ROWS_FOR_A_TREND:
            return [(Input("line"),) if self.request.trend else ()]
        found: list[Trend] = [()]
        for since_entry in (False, True) if np.ptp(self._when.entries) else (False,):
            line = Input("line", since_entry=since_entry)
            times = np.unique(np.rint(line.ticks(self._when)))
            most = min(len(times) / _TIMES_A_KNOT, 1 + len(self._rows) / _ROWS_A_KNOT)
            if len(times) > 1:
                found.append((line,))
            for n in (n for n in _N_KNOTS if n <= most):
                knots = tuple(np.quantile(times, np.linspace(0, 1, n)).round(2).tolist())
                bends = (replace(line, kind="bend", knots=knots, number=x) for x in range(1, n - 1))
                found.append((line, *bends))
        return sorted(found, key=len)

    @property
    def _straight(self) -> list[Trend]:
        return [trend for trend in self._ladder if len(trend) < 2]

    @cached_property
    def _on_offer(self) -> dict[Input, Floats]:
        seasons = [wave for period in self.periods for wave in waves(period)]
        seasons += [replace(x, swells=True) for x in seasons if x.number <= _SWELLING_HARMONICS]
        inputs = [*(x for trend in self._ladder for x in trend), *seasons]
        return {own: own.columns(self._when) for own in inputs}

    @cached_property
    def _constants(self) -> set[Name]:
        """These follow from their own past without any noise."""
        return {*self.panel.unchanging(), *self.panel.ages}

    def _is_local(self, node: Node) -> bool:
        """Whether a unit root or a memory may stand in for its trend. Censoring would hide them."""
        variable = self._table.variables[self._table.index.position(node)]
        is_plain = variable.continuous and not (variable.scale and variable.scale.masses)
        is_open = self._has_scales and self.request.trend is None and not self._is_off
        return is_plain and is_open and not node[1] and node[0] not in self._constants

    def _scale(self, node: Node) -> Scale | None:
        return self._table.variables[self._table.index.position(node)].scale

    def _usable(self, child: Node, parents: Sequence[Node]) -> Sequence[Node]:
        """The parents, or none if they are seldom seen with the child."""
        is_seen = ~np.isnan(self._values[list(map(self._table.index.position, (child, *parents)))])
        return parents if is_seen.all(axis=0).sum() >= _COMPLETE_SHARE * is_seen[0].sum() else []

    def _local_period(self, harmonics: Sequence[int]) -> int:
        pairs = zip(self.periods, harmonics, strict=True)
        return next((int(period) for period, n in pairs if n and period % 1 == 0), 1)

    def _columns(self, child: Node, parents: Sequence[Node]) -> Columns:
        table, members = self._table, [self._table.index.position(x) for x in (child, *parents)]
        is_used = (table.row_weights > 0) & table.counts_for(members[0])
        is_used &= ~np.isnan(self._values[members]).any(axis=0)
        own, *lines = (
            Term.of(table.variables[x]).columns(self._values[x, is_used]) for x in members
        )
        terms: dict[Hashable, Floats] = dict(zip(parents, lines, strict=True))
        terms |= {key: line[:, is_used] for key, line in self._on_offer.items()}
        order = Order(*(x[self._rows[is_used]] for x in self.panel.order))
        ticks = np.rint(self._when.ticks[is_used]).astype(np.int64)
        return Columns(own, terms, table.row_weights[is_used], order, ticks)

    def _family(
        self, child: Node, parents: Sequence[Node], level: float
    ) -> tuple[Persistence, tuple[int, ...]]:
        """With the seasons that it shows beside a line, and their numbers of harmonics."""
        columns, harmonics, found = self._columns(child, parents), [], list[Input]()
        line = [own for trend in self._straight for own in trend]
        for period in self.periods:
            fit = Reduced(columns.only([*parents, *line, *found, *waves(period)]), Memory())
            harmonics.append(n_harmonics(fit, period, parents, [*line, *found], level))
            found += waves(period, harmonics[-1])
        drifts = bool((scale := self._scale(child)) and scale.is_straight)
        return Persistence(child[0], columns, self._ladder, found, drifts), tuple(harmonics)

    def _swelling(self, family: Persistence, given: list[Hashable]) -> tuple[Input, ...]:
        """The waves that grow with the trend, if together they pay."""
        wanted = tuple(
            replace(x, swells=True) for x in family.waves if x.number <= _SWELLING_HARMONICS
        )
        columns, given = family.columns, [*given, *family.waves]
        if not (wanted and self._takes_numbers and columns.has_room([*given, *family.waves])):
            return ()
        fit = Reduced(columns.only([*given, *wanted]), Memory())
        return wanted * (fit.nats([*given, *wanted]) - fit.nats(given) > columns.cost * len(wanted))

    def _break(self, family: Persistence, plain: Choice) -> tuple[Input, ...]:
        """The likeliest sudden shift of the level, if it does better than a smooth trend."""
        columns, line = family.columns, self._straight[:2][-1]
        if self.request.trend is not None or not (
            line and self._takes_numbers and columns.has_room([*line, *line])
        ):
            return ()
        if (tick := likeliest_break(columns, [*family.waves, *line])) is None:
            return ()
        shift = Input("break", (tick + 0.5,))
        terms = {**columns.terms, shift: (columns.ticks > tick)[None].astype(np.float64)}
        broken = replace(family, columns=replace(columns, terms=terms), trends=[(*line, shift)])
        return (shift,) if broken.plain(plain.parents).nats > plain.nats + _LEAST_BREAK else ()

    def _scanned(self) -> list[float]:
        """The periods of the variables' residuals, beside a few of their own lags and the trend.

        Those lags take up a cycle that keeps to no calendar, such as that of a predator.
        """
        longest = min(int(np.ptp(self.panel.when.ticks)) // 3, _LONGEST_SCANNED)
        if longest < 2 or not self.panel.timeline.windows(_LAGS_IN_SCAN + 1).size:
            return []
        deeper = Trends(replace(self.panel, lags=_LAGS_IN_SCAN), replace(self.request, season=()))
        names, found = self.panel.dataset.columns, set[int]()
        for name in names:
            past = [(name, lag) for lag in range(1, _LAGS_IN_SCAN + 1)]
            columns = deeper._columns((name, 0), past)
            residuals = columns.residuals(
                [*past, *next((x for x in deeper._ladder if x[1:]), deeper._ladder[-1])]
            )
            found |= set(
                filter(None, [period_of(residuals, columns.ticks, longest, _LEVEL / len(names))])
            )
        # A short season holds every one whose length divides its own.
        held = {x for x in found for y in found if x < y <= MAX_SHORT_PERIOD and y % x == 0}
        return [float(x) for x in sorted(found - held)]


def _with_its_doubt(design_effect: float, dof: int) -> float:
    """Few times say little about the shocks, so a clear effect grows as t does beside z."""
    from scipy.special import chdtri, fdtri

    excess = max(design_effect - chdtri(dof, _LEVEL) / dof, 0.0)
    return design_effect + float(excess * (fdtri(1, dof, 1 - _LEVEL) / chdtri(1, _LEVEL) - 1))
