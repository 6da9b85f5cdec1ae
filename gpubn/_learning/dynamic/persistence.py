"""Why a number stays near where it was: a trend, a unit root, a memory, or a parent that wanders.

These imitate each other, so they are chosen together, by BIC. Beside a unit root, chance gains more
than BIC allows for, and a model without one pays for that.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpubn._graphs.lags import Node
from gpubn._learning.dynamic.regression import Columns, Reduced
from gpubn._names import Name
from gpubn._network.dynamic.inputs import Input
from gpubn._network.dynamic.memory import Memory

Trend = tuple[Input, ...]

# In nats: what freeing a unit root must gain, and how much more beside a trend, each of its bends
# and each parent that wanders too (after Dickey and Fuller 1979, and Pesaran, Shin and Smith 2001).
_FREE_ROOT, _WITH_TREND, _WITH_BEND, _WITH_WALK = 2.9, 5.0, 1.5, 10.0
# Bends and a memory must gain so many nats beyond BIC, and a memory at least so many a row.
_LEAST_BEND, _LEAST_MEMORY, _LEAST_A_ROW = 3.0, 1.0, 0.005
_DECAYS, _GAINS = (0.0, 0.5, 0.8, 0.95, 0.99), (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0)
# Pairs of a decay and a gain. A negative gain takes back part of a step that was only noise.
_LEVELS = (
    *((0.0, x) for x in (0.0, -0.2, -0.4, -0.6, -0.8)),
    *((decay, gain) for decay in _DECAYS for gain in _GAINS if abs(decay - gain) < 0.9),
)
_SEASON_GAINS = (0.0, 0.15, 0.3, 0.5, 0.75)


class Choice(NamedTuple):
    nats: float
    parents: tuple[Node, ...]
    trend: Trend
    memory: Memory
    has_unit_root: bool


@dataclass(frozen=True)
class Persistence:
    name: Name
    # With every term that is named here, and the parents.
    columns: Columns
    trends: Sequence[Trend]
    waves: Sequence[Input]
    # If so, its own past can act as a trend does.
    drifts: bool
    # Whether it may have a unit root, and the parents that may.
    may_wander: bool = False
    walks: Collection[Name] = ()
    # What a parent costs beyond its columns.
    edge_cost: float = 0.0
    # What a model without a unit root pays beyond the usual.
    doubt: float = 0.0
    # The factor on the cost of a trend.
    design_effect: float = 1.0

    def plain(self, parents: Sequence[Node]) -> Choice:
        """The best without a memory."""
        return self._best(self._reduced(Memory(), parents), parents)

    def with_memory(self, parents: Sequence[Node], period: int) -> Choice:
        """`period` is that of a local season, or 1."""
        best = self.plain(parents)
        if not self._is_autocorrelated(best, period):
            return best
        for _ in range(1 + (period > 1)):
            tried = (replace(best.memory, decay=x, gain=y) for x, y in _LEVELS)
            best = self._best_of([self._reduced(x, parents) for x in tried], parents)
            if period > 1:
                tried = (replace(best.memory, period=period, season_gain=x) for x in _SEASON_GAINS)
                best = self._best_of([self._reduced(x, parents) for x in tried], parents)
        period = period if best.memory.season_gain else 1
        return best._replace(memory=replace(best.memory, period=period))

    def pruned(
        self, parents: Sequence[Node], doubted: Collection[Node], known: Memory, period: int
    ) -> Choice:
        """Without those of `doubted` that do not pay. The child alone has the memory `known`."""
        start = self.with_memory(parents, period)
        if not doubted:
            return start
        fits = [self._reduced(x, parents) for x in dict.fromkeys([Memory(), start.memory, known])]
        best = self._best_of(fits, parents)
        while left := [x for x in best.parents if x in doubted]:
            # The changes of a series take two of its lags, which may only go together.
            drops = [*([x] for x in left), *([y for y in left if y[0] == x[0]] for x in left)]
            smaller = dict.fromkeys(tuple(x for x in best.parents if x not in own) for own in drops)
            found = max((self._best_of(fits, own) for own in smaller), key=_nats)
            if found.nats < best.nats:
                break
            best = found
        is_new = best.parents != start.parents
        return max(self.with_memory(best.parents, period), best, key=_nats) if is_new else best

    def _reduced(self, memory: Memory, parents: Sequence[Node]) -> Reduced:
        keys = [*parents, *self.waves, *(x for trend in self.trends for x in trend)]
        return Reduced(self.columns.only(keys), memory)

    def _best_of(self, fits: Sequence[Reduced], parents: Sequence[Node]) -> Choice:
        return max((self._best(fit, parents) for fit in fits), key=_nats)

    def _best(self, fit: Reduced, parents: Sequence[Node]) -> Choice:
        return max(self._choices(fit, tuple(parents)), key=_nats)

    def _choices(self, fit: Reduced, parents: tuple[Node, ...]) -> Iterator[Choice]:
        columns, memory = self.columns, fit.memory
        keys: list[Hashable] = [*parents, *self.waves]
        own, *others = chains = chains_of(self.name, parents, self.walks)
        cost = columns.cost * columns.width(parents) + self.edge_cost * len(parents)
        # Fitted waves take up much of a changing season, so plain likelihood would rarely see one.
        cost += self._cost_of_memory(memory) + fit.volume(self.waves)
        for at, trend in enumerate(self.trends):
            if at and not columns.has_room([*keys, *trend]):
                break
            total = cost + self._cost_of_trend(trend) + _WITH_WALK * len(others)
            yield Choice(fit.nats([*keys, *trend]) - total, parents, trend, memory, False)
        # A walk at one lag has no changes, so a unit root would take it away.
        if self.may_wander and own and all(chain[1:] for chain in others):
            cost -= (columns.cost + self.edge_cost) * len(others)
            yield Choice(fit.nats(keys, chains) - cost, parents, (), memory, True)

    def _cost_of_memory(self, memory: Memory) -> float:
        n_rates = bool(memory.gain) + bool(memory.season_gain)
        # The decay is chosen among few.
        cost = self.columns.cost * (n_rates + (memory.decay not in (0, memory.gain)) / 2)
        return max(cost + _LEAST_MEMORY, _LEAST_A_ROW * self.columns.n_rows) if memory else 0.0

    def _cost_of_trend(self, trend: Trend) -> float:
        """With that of having no unit root."""
        n_bends = max(len(trend) - 1, 0)
        cost = self.design_effect * self.columns.cost * len(trend) + _LEAST_BEND * bool(n_bends)
        freed = _FREE_ROOT + _WITH_TREND * bool(trend or self.drifts) + _WITH_BEND * n_bends
        return cost + (self.doubt + freed) * self.may_wander

    def _is_autocorrelated(self, plain: Choice, period: int) -> bool:
        """A lenient test of Breusch and Godfrey, which spares most variables the search."""
        columns, keys = self.columns, [*plain.parents, *self.waves, *plain.trend]
        left = columns.residuals(keys)
        probes = [Memory(x + 0.01, 0.01) for x in _DECAYS[:-1]]
        probes += [Memory(period=period, season_gain=0.3)] * (period > 1)
        past = np.vstack([left - x.innovations(left, columns.order) for x in probes])
        terms = {x: columns.terms[x] for x in keys} | {"past": past}
        fit = Reduced(replace(columns, terms=terms), Memory())
        least = max(columns.cost, _LEAST_A_ROW * columns.n_rows / 2)
        return columns.has_room(keys) and fit.nats([*keys, "past"]) - fit.nats(keys) > least


def chains_of(name: Name, parents: Sequence[Node], walks: Collection[Name]) -> list[list[Node]]:
    """A variable's own lags, and then the lags of each other walk among its parents."""
    others = dict.fromkeys(x for x, _ in parents if x in walks and x != name)
    return [[node for node in parents if node[0] == x] for x in (name, *others)]


def _nats(choice: Choice) -> float:
    return choice.nats
