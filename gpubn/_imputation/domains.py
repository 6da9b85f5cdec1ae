"""The values that a column can have, as its observed cells show, and answers as such values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._network.inference.rows import Estimate
from gpubn._table import (
    DAY,
    FEW_VALUES,
    MISSING_CODE,
    OTHER,
    TIME_KINDS,
    Dataset,
    Tally,
    decimals_of,
    drawn_numbers,
    mean_of_bins,
    rounded_like,
)

# If a smaller share of the cells has a number of its own, a further cell will hardly have one.
_NEW_SHARE = 0.02
# In standard deviations.
_CLEARLY = 2
# The share of the observed cells that counts as a column's edge.
_EDGE = 0.03
_MANY_STATES, _WORKING_DAYS, _MARGIN = 10, 5, 4000 * DAY
_EXACT_INTEGERS, _MAX_COUNT = 2.0**53, 1e5


class Fill(NamedTuple):
    """A number for each cell, or where that is NaN, the code of a state."""

    numbers: Floats
    codes: Integers


class Domain:
    """One variable's values as numbers. A state counts as the number that it spells, or its code.

    Attributes:
        line: That number in each row, with NaN where there is none.
        values: The numbers of the states, or those that were seen.
        step: That of the grid on which they lie, or 0.
    """

    def __init__(self, rows: Dataset, at: int, least_rows: int) -> None:
        """The range of the cells counts only from `least_rows` on."""
        self.variable = variable = rows.variables[at].without_missing_state()
        codes = rows.observed_codes(at)
        has_numbers = variable.is_measurement and variable.name not in rows.latent
        self.line = rows.numbers_of(at) if has_numbers else np.full(len(codes), np.nan)
        # A sample from a network holds the names of the bins, and no numbers.
        is_labelled = (np.isnan(self.line) & (codes < variable.n_bins)).any()
        self.has_states = bool(is_labelled or not variable.is_measurement)
        if self.has_states:
            has_state = codes != MISSING_CODE
            has_state &= True if rows.offsets is None else rows.offsets[at] == 0
            self.line[has_state] = variable.state_numbers[codes[has_state]]
        self.line = np.where(np.isfinite(self.line), self.line, np.nan)
        seen, counts = self._tally = tally = Tally.of(self.line)
        self.values = variable.state_numbers if self.has_states else seen
        self.is_ordered = not self.has_states or variable.ordered or variable.ordinal
        self.is_number = not self.has_states or variable.quantities is not None
        is_telling = self.has_states or tally.total > FEW_VALUES
        self._decimals = decimals_of(self.values)
        self.step = _step(self.values, self._decimals) if is_telling else 0.0
        self._is_closed = self.has_states or (
            is_telling and np.count_nonzero(counts == 1) < _NEW_SHARE * tally.total
        )
        has_range = self.has_states or tally.total >= least_rows
        self.range = tuple(self.values[[0, -1]]) if has_range else (-np.inf, np.inf)
        if variable.kind == "date" and not self._is_closed and len(seen) > FEW_VALUES:
            days = _days_like(seen)
            self.values, self._is_closed = days[(days - seen[0]) % self.step == 0], True
        has_floor = is_telling and self.values[0] >= 0 and variable.kind not in TIME_KINDS
        self.floor = 0.0 if has_floor else -np.inf

    def guessed(self, estimate: Estimate) -> Fill:
        """A number's mean, an ordinal variable's median, or the likeliest label."""
        variable = self.variable
        if variable.continuous:
            means = estimate.values[:, 0]
            return Fill(self._kept(means, estimate), np.zeros(len(means), np.int64))
        chances = estimate.values[:, : variable.arity].copy()
        if variable.pooled:  # Each of the labels behind that state is rarer than any other.
            chances[:, variable.states.index(OTHER)] = -1
        codes = chances.argmax(axis=1)
        if not self.has_states:
            is_number = chances[:, : variable.n_bins].sum(axis=1) >= chances.max(axis=1)
            means = self._kept(mean_of_bins(variable, chances), estimate)
            return Fill(np.where(is_number, means, np.nan), codes)
        if variable.ordinal or (variable.ordered and variable.arity > _MANY_STATES):
            totals = chances.clip(0).cumsum(axis=1)
            codes = (2 * totals < totals[:, -1:]).sum(axis=1)
        return Fill(self.values[codes], codes)

    def drawn(self, line: Floats, estimate: Estimate, rng: np.random.Generator) -> Fill:
        """`line` has codes, or numbers in the column's units."""
        if self.variable.continuous:
            return Fill(self._kept(line, estimate), np.zeros(len(line), np.int64))
        codes = line.astype(np.int64)
        if self.has_states:
            return Fill(self.values[codes], codes)
        numbers = drawn_numbers(self.variable, codes.astype(np.uint8), rng)
        return Fill(self._kept(numbers, estimate), codes)

    def written(self, numbers: Floats, codes: Integers) -> Fill:
        """The numbers that spell a state, as that state."""
        if not self.has_states:
            return Fill(numbers, codes)
        codes = _nearest(self.values, numbers)
        is_state = np.isclose(self.values[codes], numbers, 1e-12, 1e-6 * np.ptp(self.values))
        return Fill(np.where(is_state | (not self.is_number), np.nan, numbers), codes)

    def on_grid(self, numbers: Floats) -> Floats:
        numbers = np.maximum(numbers, self.floor)
        if self.step:
            numbers = self.values[0] + np.rint((numbers - self.values[0]) / self.step) * self.step
            return np.asarray(
                numbers if self._decimals is None else numbers.round(self._decimals) + 0.0
            )
        return numbers if self.has_states else rounded_like(self.variable, numbers)

    def nearest(self, numbers: Floats) -> Floats:
        """On the grid; and where few cells have a number of their own, one that was seen."""
        if not self._is_closed:
            return self.on_grid(numbers)
        is_within = self.has_states | ((numbers >= self.values[0]) & (numbers <= self.values[-1]))
        seen = self.values[_nearest(self.values, numbers)]
        return np.where(is_within, seen, self.on_grid(numbers))

    def _kept(self, numbers: Floats, estimate: Estimate) -> Floats:
        low, high = self.range
        # A short scale has no further points.
        if estimate.sds is not None and len(self._tally.numbers) > FEW_VALUES:
            means, sds = estimate.values[:, 0], estimate.sds
            low = np.where(_may_pass(self._tally.mirrored(), -means, sds), -np.inf, low)
            high = np.where(_may_pass(self._tally, means, sds), np.inf, high)
        return self.nearest(numbers.clip(low, high))


def _may_pass(seen: Tally, means: Floats, sds: Floats) -> Flags:
    """Whether each missing number may lie above all that were seen.

    One may if its mean clearly does, as at the end of a trend. All may if the column thins out at
    the top and the missing rows crowd there, since the largest numbers are then among them.
    """
    top, (inner, outer, edge) = seen.numbers[-1], seen.quantiles([0.7, 0.9, 1 - _EDGE])
    by_chance = _EDGE * len(means)
    do_crowd = np.count_nonzero(means > edge) > by_chance + _CLEARLY * by_chance**0.5 + 1
    return np.asarray(
        (means - _CLEARLY * sds > top) | (do_crowd & (top - outer > 0.75 * (outer - inner)))
    )


def _nearest(values: Floats, numbers: Floats) -> Integers:
    return np.searchsorted((values[1:] + values[:-1]) / 2, numbers)


def _step(values: Floats, decimals: int | None) -> float:
    if len(values) < 2:
        return 0.0
    if decimals is None:  # Such as thirds.
        counts = (values - values[0]) / np.diff(values).min()
        is_grid = counts[-1] < _MAX_COUNT and np.allclose(counts, counts.round(), 0, 1e-3)
        return float(np.ptp(values) / counts[-1].round()) if is_grid else 0.0
    if np.abs(whole := np.rint(values * 10**decimals)).max() >= _EXACT_INTEGERS:
        return 0.0
    return float(np.gcd.reduce(np.diff(whole).astype(np.int64)) / 10**decimals)


def _days_like(seen: Floats) -> Floats:
    """The days around these, or only working days, month ends or quarters if all are such."""

    def marks(seconds: Floats) -> list[Integers]:
        days = (seconds // DAY).astype(np.int64)
        months = [(days + x).astype("M8[D]").astype("M8[M]").astype(np.int64) for x in (0, 1)]
        firsts = months[0].astype("M8[M]").astype("M8[D]").astype(np.int64)
        return [days % 7, days - firsts, months[1] - months[0], months[0] % 12]

    every = np.arange(seen[0] - _MARGIN, seen[-1] + _MARGIN, DAY)
    pairs = zip(marks(every), map(np.unique, marks(seen)), strict=True)
    return every[np.all([np.isin(x, own) | (len(own) > _WORKING_DAYS) for x, own in pairs], 0)]
