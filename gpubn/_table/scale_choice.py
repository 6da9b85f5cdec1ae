"""Choosing between a column's own numbers, their logarithms and their ranks.

Users read a column's own numbers best, so they are kept unless the rows speak against them. They do
so in two ways. A line may tie the column to its neighbours clearly better on another scale. Or what
the neighbours leave of it may have a long tail, in which a few rows would make up edges; then it
stays only if a line holds far better so, as it does for a sum of costs.

How well a line holds is measured in nats, with residuals of whatever shape they have. So a scale
gains nothing from merely making a column normal.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._table.neighbours import Neighbours, normal_scores
from gpubn._table.scales import Scale, Tally

_MAX_NEIGHBOURS, _ROWS_A_NEIGHBOUR, _N_PARTNERS, _MIN_ROWS = 8, 60, 2, 30
# How much of a tail each kind must cure to be preferred: so many nats a row, and so many in all.
_TOLERATED = {"linear": (0.0, 0.0), "log": (0.02, 3.0), "rank": (0.1, 8.0)}
# A lead is clear at so many standard errors and so many nats a row.
_CLEAR, _MATERIAL = 2.5, 0.003
# A column keeps a long tail only if that explains so many more nats a row.
_LARGE_GAIN = 0.2
_ROWS_A_GROUP, _MAX_JUDGES, _MAX_COLUMNS = 40, 12, 500
_MIN_JUDGES = 8


class _Trial(NamedTuple):
    """How a column does on one scale."""

    scale: Scale
    scores: Floats
    # What a regression on its neighbours leaves.
    residuals: Floats
    # The `_tail` of those, plus what is tolerated of this kind of scale.
    tail: float
    # What the regression explains, in nats a row.
    gain: float


# A column, the scale that it might take, and its own numbers.
_Move: TypeAlias = tuple["_Column", _Trial, _Trial]


def plausible_scales(tally: Tally) -> list[Scale]:
    """Those between which the neighbours must decide, the simplest first."""
    linear = Scale.fit("linear", tally)
    if len(tally.numbers) < 3:
        return [linear]
    if len(linear.masses) < len(tally.masses()):
        return [linear, Scale.fit("rank", tally)]
    skew, kurtosis = _shape(*tally)
    if skew**2 / 12 + kurtosis**2 / 48 < 0.001 + 4 / tally.total:
        return [linear]
    log = [Scale.fit("log", tally)] if tally.numbers[0] > 0 and skew > 0 else []
    return [linear, *log, Scale.fit("rank", tally)]


def has_long_tail(tally: Tally) -> bool:
    return len(tally.numbers) > 2 and _tail(*tally) > _tolerated("rank", tally.total)


def best_scales(look: Neighbours, choices: Mapping[int, Sequence[Scale]]) -> dict[int, Scale]:
    most = int(np.clip(look.total // _ROWS_A_NEIGHBOUR, 1, _MAX_NEIGHBOURS))
    found: dict[int, Scale] = {}
    leaving: dict[int, _Move] = {}
    staying: dict[int, _Move] = {}
    for (at, scales), others in zip(choices.items(), look.closest([*choices], most), strict=True):
        weights = _off_masses(look, at)
        if len(np.unique(look.rows.numbers_of(at)[weights > 0])) < 3:
            found[at] = scales[-1]
            continue
        column = _Column(look, at, others, weights)
        trials = list(map(column.tried, scales))
        # A mass between other numbers is as bad as any tail for a scale that cannot hold it.
        if needs_ranks := len(scales[0].masses) < len(scales[-1].masses):
            trials[0] = trials[0]._replace(tail=math.inf)
        found[at] = (best := _best(column, trials)).scale
        may_return = best is not trials[0] and column.partners and not needs_ranks
        may_return = may_return and len(leaving) < _MAX_COLUMNS
        if may_return and column.curve_gain(best, trials[0]) < _LARGE_GAIN:
            leaving[at] = column, best, trials[0]
        elif best is trials[0] and column.partners and len(staying) < _MAX_COLUMNS:
            staying[at] = column, trials[-1], best

    @cache
    def lead(at: int) -> float:
        column, best, linear = leaving[at]
        return float(np.mean(column.leads(best, linear)))

    # Where lines hold in the columns' own numbers, a few on other scales would bend them all.
    judges = list(leaving)[:: len(leaving) // _MAX_JUDGES + 1]
    if judges and sum(map(lead, judges)) < -_CLEAR * math.sqrt(len(judges)):
        found |= {at: choices[at][0] for at in leaving if lead(at) < _CLEAR}
    elif _are_all_bent([*staying.values()]):
        found |= {at: choices[at][-1] for at in staying}
    return found


def _are_all_bent(moves: list[_Move]) -> bool:
    """Whether ranks suit these columns as a whole, though each is too mildly skewed to show it."""
    if len(moves) < _MIN_JUDGES:
        return False
    judges = moves[:: len(moves) // _MAX_JUDGES + 1]
    given_all = sum(column.lead_given_all(ranks, own) for column, ranks, own in judges)
    is_clear = given_all > _CLEAR * math.sqrt(len(judges))
    return is_clear and sum(sum(x.leads(ranks, own)) for x, ranks, own in judges) > 0


def _best(column: _Column, trials: list[_Trial]) -> _Trial:
    best = trials[0]
    for trial in trials[1:]:
        if trial.tail >= best.tail:
            leads = column.leads(trial, best) if trial.gain > best.gain else []
            wins = sum(leads) > _CLEAR * math.sqrt(len(leads))
        elif best.gain - trial.gain > _LARGE_GAIN > column.curve_gain(trial, best):
            wins = min([column.lead_given_all(trial, best), *column.leads(trial, best)]) > -_CLEAR
        else:
            wins = True
        best = trial if wins else best
    return best


class _Column:
    """A column beside its neighbours, in the rows in which it is observed and not at a mass."""

    def __init__(self, look: Neighbours, at: int, others: list[int], weights: Floats) -> None:
        self._look, self._rows = look, np.flatnonzero(weights)
        rows, self._weights = self._rows, weights[self._rows]
        self._numbers, self._total = look.rows.numbers_of(at)[rows], weights.sum()
        self._numeric = [x for x in others if not look.rows.arities[x]]
        raw = (look.standardised(look.rows.numbers_of(x)[None], x) for x in self._numeric)
        self._raw = np.vstack([np.ones(len(weights)), *raw])[:, rows]
        design = np.vstack([self._raw, *(look.features(x)[:, rows] for x in others)])
        self._design = design[: len(design) if len(design) <= self._total / 4 else 1]
        # A mixture of groups has long tails too, which the conditional form models as they are.
        self._groupings, groups = [], np.zeros(len(rows), np.int64)
        for x in (x for x in others if look.rows.arities[x]):
            groups = np.unique(groups * 256 + look.rows.codes[x, rows], return_inverse=True)[1]
            if (groups.max() + 1) * _ROWS_A_GROUP > self._total:
                break
            self._groupings.append([np.flatnonzero(groups == x) for x in range(groups.max() + 1)])

    def tried(self, scale: Scale) -> _Trial:
        scores, weights = scale.forward(self._numbers), self._weights
        scores = (scores - scores.min()) / np.ptp(scores)
        left = _residuals(scores, self._design, weights)
        fits = [(left, _spread(left, weights)), *(self._within(x, scores) for x in self._groupings)]
        tail = min(_tail(x / spread, weights) for x, spread in fits)
        before = _spread(scores - np.average(scores, weights=weights), weights)
        gain = max(np.average(np.log(before / spread), weights=weights) for _, spread in fits)
        return _Trial(scale, scores, left, tail + _tolerated(scale.kind, self._total), gain)

    def curve_gain(self, trial: _Trial, other: _Trial) -> float:
        """How many more nats a row a parabola explains of the closest number.

        One arm of a U passes for a line on a scale that stretches that arm.
        """
        if not self._numeric:
            return 0.0
        partner, weights = self._raw[1], self._weights
        designs = (x.scores ** np.arange(3)[:, None] for x in (trial, other))
        ours, theirs = (_spread(_residuals(partner, x, weights), weights)[0] for x in designs)
        return math.log(theirs / ours)

    def lead_given_all(self, trial: _Trial, other: _Trial) -> float:
        ours, theirs = (
            _log_densities(x.residuals, self._weights) - _log_densities(x.scores, self._weights)
            for x in (trial, other)
        )
        return _lead(ours - theirs, self._weights)

    def leads(self, trial: _Trial, other: _Trial) -> list[float]:
        """By how many standard errors a line to each of the closest neighbours holds better."""
        return [
            _lead(x.information(trial.scores) - x.information(other.scores), self._weights)
            for x in self.partners
        ]

    @cached_property
    def partners(self) -> list[_Partner]:
        closest = zip(self._numeric[:_N_PARTNERS], self._raw[1:], strict=False)
        pairs = ((line, _off_masses(self._look, x)[self._rows]) for x, line in closest)
        return [_Partner(line, weights) for line, weights in pairs if weights.sum() >= _MIN_ROWS]

    def _within(self, groups: list[Integers], scores: Floats) -> tuple[Floats, Floats]:
        """The residuals and their spread, from a regression for each group."""
        left, spreads = np.zeros((2, len(scores)))
        for rows in groups:
            left[rows] = _residuals(scores[rows], self._raw[:, rows], self._weights[rows])
            is_small = self._weights[rows].sum() < _MIN_ROWS
            spreads[rows] = 1.0 if is_small else _spread(left[rows], self._weights[rows])[0]
        return left, spreads


def _spread(residuals: Floats, weights: Floats) -> Floats:
    return np.full(len(residuals), math.sqrt(residuals**2 @ weights / weights.sum()) + 1e-9)


def _residuals(scores: Floats, design: Floats, weights: Floats) -> Floats:
    weighted = design * (weights / weights.sum())
    square = weighted @ design.T + 1e-9 * np.eye(len(design))
    return np.asarray(scores - np.linalg.solve(square, weighted @ scores) @ design)


class _Partner:
    """A continuous neighbour, whose own scale is not known yet either."""

    def __init__(self, numbers: Floats, weights: Floats) -> None:
        self.weights = weights
        lines = [numbers, normal_scores(numbers, weights)] if weights.any() else []
        self._lines = [(line, _log_densities(line, weights)) for line in lines]

    def information(self, scores: Floats) -> Floats:
        """Each row's, under the best line: in either direction, and on either of its scales."""
        weights, found = self.weights, []
        own = _log_densities(scores, weights)
        for line, theirs in self._lines:
            (xx, xy), (_, yy) = np.cov(scores, line, aweights=weights, ddof=0) + 1e-300
            found.append(_log_densities(line - xy / xx * scores, weights) - theirs)
            found.append(_log_densities(scores - xy / yy * line, weights) - own)
        return np.where(weights > 0, max(found, key=lambda logs: logs @ weights), 0.0)


def _off_masses(look: Neighbours, at: int) -> Floats:
    """The rows' weights, with 0 where the column is missing or at a mass."""
    numbers, weights = look.rows.numbers_of(at), look.is_seen(at)
    tally = Tally.of(numbers, weights)
    return np.where(np.isin(numbers, tally.numbers[tally.masses()]), 0, weights)


def _lead(nats: Floats, weights: Floats) -> float:
    """Vuong's statistic for rows' differences in log-likelihood."""
    mean = float(np.average(nats, weights=weights))
    error = math.sqrt((nats - mean) ** 2 @ weights) / weights.sum()
    return mean / max(error, _MATERIAL / _CLEAR)


def _log_densities(values: Floats, weights: Floats) -> Floats:
    """Under the values' own shape: a normal, bent to pass through their quantiles."""
    tally, normal = Tally.of(values, weights), NormalDist()
    reach = normal.inv_cdf(1 - 0.5 / max(tally.total, 2))
    scores = np.linspace(-reach, reach, round(3 * reach) + 1)
    knots = tally.quantiles([normal.cdf(x) for x in scores.tolist()])
    slopes = np.diff(scores) / np.maximum(np.diff(knots), 1e-9)
    logs = np.log(slopes)[np.searchsorted(knots[1:-1], values)]
    return np.asarray(logs - np.interp(values, knots, scores) ** 2 / 2)


def _shape(numbers: Floats, weights: Floats) -> tuple[float, float]:
    """The skewness and the excess kurtosis."""
    shares, deviations = weights / weights.sum(), numbers / (np.abs(numbers).max() or 1)
    deviations -= deviations @ shares
    squares = deviations**2
    if (variance := squares @ shares) < 1e-100:
        return 0.0, 0.0
    shares *= squares
    return shares @ deviations / variance**1.5, shares @ squares / variance**2 - 3


def _tail(numbers: Floats, weights: Floats) -> float:
    """About the nats a row that a normal loses through skew and long tails. Short ones are free."""
    skew, kurtosis = _shape(numbers, weights)
    return skew**2 / 12 + max(kurtosis, 0) ** 2 / 48


def _tolerated(kind: str, n_rows: float) -> float:
    return _TOLERATED[kind][0] + _TOLERATED[kind][1] / n_rows
