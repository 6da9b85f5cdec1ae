"""A local trend and a local season: what a regression's recent errors say of its next one.

This is damped exponential smoothing of the residuals, or a regression with ARMA(1, 1) errors. A
residual is the level, plus the season at its phase, plus an innovation that nothing foretold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._network.conditionals import Conditional, LinearGaussian, Term

# How much of a local season is left a period later.
_SEASON_DECAY = 0.95
# Smaller weights on earlier residuals count as 0: in sums, and as edges of an unrolled network.
_NEGLIGIBLE, _LEAST_WEIGHT = 1e-12, 1e-3
# In a recent spread: the weight of a step beside the next, the most that one step counts for, the
# standard errors that are put down to chance, and the steps that the table's own spread is worth.
_RECENT, _MAX_SQUARE, _BY_CHANCE, _ROWS_OF_CALM = 0.96, 16.0, 1.5, 4.0


class Order(NamedTuple):
    """Some rows, by subject and then by time, as on a `Timeline`."""

    subjects: Integers
    places: Integers


@dataclass(frozen=True)
class Memory:
    # The next level is `decay` times this one, plus `gain` times the innovation.
    decay: float = 0.0
    gain: float = 0.0
    period: int = 1
    season_gain: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.gain or self.season_gain)

    @property
    def is_sound(self) -> bool:
        """Whether one that comes from a file forgets, as it must."""
        rates = self.decay, self.decay - self.gain, _SEASON_DECAY - self.season_gain
        return all(abs(x) < 1 for x in rates) and 0 < self.period < 1 << 16

    def innovations(self, lines: Floats, order: Order) -> Floats:
        """Of `lines[..., row]`. It is linear, so it serves for the columns of a regression too."""
        return self._parts(lines, order)[0]

    def weights(self, n_steps: int) -> Floats:
        """What the residuals of the last step, and of each before it, add to the next."""
        places = np.arange(n_steps + 1)
        return -self.innovations((places == 0) * 1.0, Order(0 * places, places))[1:]

    def after(self, residuals: Floats, order: Order, ends: Order) -> "Recall":
        """What the residuals up to each of these places say of the steps that follow it."""
        innovations, level, season = self._parts(residuals, order)
        levels = self.decay * level + self.gain * innovations
        seasons = _SEASON_DECAY * season + self.season_gain * (residuals - season)
        own, ages = _latest(levels, order, ends, 1)
        earlier = (ends.places + ahead - self.period for ahead in range(1, self.period + 1))
        cycle = [_latest(seasons, order, Order(ends.subjects, x), self.period)[0] for x in earlier]
        return Recall(self, own * self.decay**ages, np.array(cycle))

    def _parts(self, lines: Floats, order: Order) -> tuple[Floats, Floats, Floats]:
        """The innovation, the level and the season in each row."""
        season, level = np.zeros((2, *lines.shape))
        if self.season_gain:
            groups = order.subjects * self.period + order.places % self.period
            rows = np.argsort(groups, kind="stable")
            cycles = Order(groups[rows], order.places[rows] // self.period)
            sums = _smoothed(lines[..., rows], cycles, _SEASON_DECAY, self.season_gain)
            season[..., rows] = self.season_gain * sums
        if self.gain:
            level = self.gain * _smoothed(lines - season, order, self.decay, self.gain)
        return lines - season - level, level, season


class Recall:
    """The state of a `Memory` on each of some paths, as they go on step by step."""

    def __init__(self, memory: Memory, level: Floats, cycle: Floats) -> None:
        """`cycle[step ahead, path]` is the season."""
        self._memory, self._level, self._cycle = memory, level, list(cycle)

    @classmethod
    def blank(cls, memory: Memory) -> "Recall":
        return cls(memory, np.zeros(1), np.zeros((memory.period, 1)))

    def of(self, paths: Integers) -> "Recall":
        return Recall(self._memory, self._level[paths], np.array([x[paths] for x in self._cycle]))

    @property
    def expected(self) -> Floats:
        return np.asarray(self._level + self._cycle[0])

    def go_on(self, innovations: Floats) -> None:
        own, season = self._memory, self._cycle.pop(0)
        self._cycle.append(_SEASON_DECAY * season + own.season_gain * (self._level + innovations))
        self._level = own.decay * self._level + own.gain * innovations


def recent_spread(noises: Floats, order: Order, ends: Order) -> Floats:
    """By what factor the noise has lately exceeded a standard normal, up to each of these places.

    What chance would explain is left out. A calm is no reason for narrow bands.
    """
    lines = np.array([np.minimum(noises**2, _MAX_SQUARE), np.ones(len(noises))])
    sums = lines + _RECENT * _smoothed(lines, order, _RECENT)
    squares, n_rows = (_latest(line, order, ends, 1)[0] for line in sums)
    by_chance = _BY_CHANCE * np.sqrt(n_rows)
    excess = np.maximum(squares - n_rows, by_chance)
    # Breiman's garrote, which takes the less away the clearer the excess is.
    excess -= by_chance**2 / np.maximum(excess, _NEGLIGIBLE)
    return np.asarray(np.sqrt(1 + excess.clip(0) / (n_rows + _ROWS_OF_CALM)))


def remembering(
    memory: Memory,
    nodes: Sequence[int],
    parents: Sequence[tuple[int, ...]],
    conditionals: Sequence[Any],
) -> tuple[list[tuple[int, ...]], list[Conditional]]:
    """The families of one variable's successive nodes in an unrolled network, with its memory.

    A residual is a node less its regression, so the memory is a regression on earlier nodes too.
    """
    weights, found = memory.weights(len(nodes)), []
    backs = np.flatnonzero(np.abs(weights) > _LEAST_WEIGHT).tolist()
    for step, node in enumerate(nodes):
        earlier = [(nodes[step - 1 - back], weights.item(back)) for back in backs if back < step]
        parts = {at: [(Term(0), np.array([[weight]]))] for at, weight in earlier}
        intercept = 0.0
        for at, factor in [(node, 1.0), *((at, -weight) for at, weight in earlier)]:
            own: LinearGaussian = conditionals[at]
            intercept += factor * own.coefficients.item(0)
            for parent, term, block in zip(parents[at], own.terms, own.blocks, strict=True):
                parts.setdefault(parent, []).append((term, factor * block))
        members = tuple(sorted(parts))
        terms, sums = (
            zip(*map(_summed, map(parts.get, members)), strict=True) if parts else ((), ())
        )
        row = np.concatenate([[intercept + sum(x[0] for x in sums)], *(x[1:] for x in sums)])
        found.append((members, replace(conditionals[node], terms=terms, coefficients=row[None])))
    return [members for members, _ in found], [own for _, own in found]


def _summed(parts: Any) -> tuple[Term, Floats]:
    """Several effects of one parent, as the widest of their terms: a constant, and coefficients."""
    term: Term = max((own for own, _ in parts), key=attrgetter("width"))
    if all(own == term for own, _ in parts):
        return term, np.append(0.0, sum(block for _, block in parts))
    points = np.arange(term.arity, dtype=np.uint8) if term.arity else np.array(term.knots)
    effects = sum(own.effects(block, points)[0] for own, block in parts)
    return term, np.linalg.lstsq(np.vstack([points * 0 + 1, term.columns(points)]).T, effects)[0]


def _smoothed(lines: Floats, order: Order, decay: float, gain: float = 0.0) -> Floats:
    """The weighted sum of a subject's earlier rows.

    It shrinks by `decay` at a missing step, and by `decay` less `gain` at a row. Each pass doubles
    how far the sums reach.
    """
    sums, factors, reach = np.zeros(lines.shape), np.zeros(len(order.places)), 1
    n_missing = (np.diff(order.places) - 1).clip(0)
    factors[1:] = np.where(np.diff(order.subjects) == 0, decay**n_missing, 0.0)
    sums[..., 1:] = lines[..., :-1] * factors[1:]
    factors *= decay - gain
    while np.abs(factors[reach:]).max(initial=0) > _NEGLIGIBLE:
        sums[..., reach:] += sums[..., :-reach] * factors[reach:]
        factors[reach:] *= factors[:-reach].copy()
        reach *= 2
    return sums


def _latest(values: Floats, order: Order, wanted: Order, period: int) -> tuple[Floats, Integers]:
    """Each subject's last value at the phase of the wanted place, or 0; and how long before it."""
    if not len(values):
        return np.zeros(len(wanted.places)), 0 * wanted.places
    # By phase and then by place, which is the order in which complex numbers sort.
    keys, sought = (x.places % period + 1j * x.places for x in (order, wanted))
    rows = np.argsort(keys)
    rows = rows[(np.searchsorted(keys[rows], sought, "right") - 1).clip(0)]
    ages = wanted.places - order.places[rows]
    is_found = (order.subjects[rows] == wanted.subjects) & (ages >= 0) & (ages % period == 0)
    return values[rows] * is_found, ages * is_found
