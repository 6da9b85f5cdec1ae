"""Choosing between a column's own numbers, their logarithms and their ranks.

Users read a column's own numbers best, so they are kept unless the rows speak against them. They do
so in two ways. A line may tie the column to its neighbours clearly better on another scale. Or what
the neighbours leave of it may have a long tail, in which a few rows would make up edges; then it
stays only if a line holds better so, as it does for a sum of costs.

How well a line holds is measured in nats, with residuals of whatever shape they have. So a scale
gains nothing from merely making a column normal.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._table.neighbours import Neighbours, normal_scores
from gpubn._table.scales import Scale, Tally

_MAX_NEIGHBOURS, _ROWS_A_NEIGHBOUR, _N_PARTNERS, _MIN_ROWS = 8, 60, 2, 30
# How much of a tail each kind must cure to be preferred: so many nats a row, and so many in all.
_TOLERATED = {"linear": (0.0, 0.0), "log": (0.02, 3.0), "rank": (0.1, 8.0)}
# In standard errors: the lead that takes a column to another scale, and that keeps it on its own.
_CLEAR, _ENOUGH_TO_KEEP = 2.5, 1.5
# In nats a row. In a long table the slightest lead is clear.
_MATERIAL = 0.003


class _Trial(NamedTuple):
    """How a column does on one scale."""

    scale: Scale
    # The `_tail` of what its neighbours leave of it, plus what is tolerated of this kind.
    tail: float
    # For each row, in nats: its fit given all neighbours, and its information on each partner.
    given_all: Floats
    with_partners: list[Floats]


def plausible_scales(tally: Tally) -> list[Scale]:
    """Those between which the neighbours must decide, the simplest first."""
    linear = Scale.fit("linear", tally)
    if len(tally.numbers) < 3:
        return [linear]
    if len(linear.masses) < len(tally.masses()):
        return [Scale.fit("rank", tally)]
    skew, kurtosis = _shape(*tally)
    if skew**2 / 12 + kurtosis**2 / 48 < 0.001 + 4 / tally.total:
        return [linear]
    log = [Scale.fit("log", tally)] if tally.numbers[0] > 0 and skew > 0 else []
    return [linear, *log, Scale.fit("rank", tally)]


def has_long_tail(tally: Tally) -> bool:
    return len(tally.numbers) > 2 and _tail(*tally) > _tolerated("rank", tally.total)


def best_scales(look: Neighbours, choices: Mapping[int, Sequence[Scale]]) -> dict[int, Scale]:
    most = int(np.clip(look.total // _ROWS_A_NEIGHBOUR, 1, _MAX_NEIGHBOURS))
    pairs = zip(choices.items(), look.closest(list(choices), most), strict=True)
    return {at: _best(look, at, others, scales) for (at, scales), others in pairs}


def _best(look: Neighbours, at: int, others: list[int], scales: Sequence[Scale]) -> Scale:
    weights = _off_masses(look, at)
    if len(np.unique(look.rows.numbers_of(at)[weights > 0])) < 3:
        return scales[-1]
    best, *trials = _trials(look, at, others, scales, weights)
    weights = weights[weights > 0]
    for trial in trials:
        pairs = zip(trial.with_partners, best.with_partners, strict=True)
        leads = [_lead(ours - theirs, weights) for ours, theirs in pairs]
        if trial.tail < best.tail:
            leads.append(_lead(trial.given_all - best.given_all, weights))
            wins = min(leads) > -_ENOUGH_TO_KEEP or (sum(leads) > 0 and min(leads) > -_CLEAR)
        else:
            wins = sum(leads) > _CLEAR * math.sqrt(len(leads))
        best = trial if wins else best
    return best.scale


def _trials(
    look: Neighbours, at: int, others: list[int], scales: Sequence[Scale], weights: Floats
) -> list[_Trial]:
    numeric, rows = [x for x in others if not look.rows.arities[x]], np.flatnonzero(weights)
    raw = [look.standardised(look.rows.numbers_of(x)[None], x) for x in numeric]
    design = np.vstack([np.ones(len(weights)), *map(look.features, others), *raw])[:, rows]
    numbers, weights, total = look.rows.numbers_of(at)[rows], weights[rows], weights.sum()
    design = design[: len(design) if len(design) <= total / 4 else 1]
    weighted = design * (weights / total)
    solver = np.linalg.solve(weighted @ design.T + 1e-9 * np.eye(len(design)), weighted)
    partners = [
        _Partner(line[0, rows], np.minimum(_off_masses(look, x)[rows], weights))
        for x, line in zip(numeric[:_N_PARTNERS], raw, strict=False)
    ]
    trials = []
    for scale in scales:
        scores = scale.forward(numbers)
        scores = (scores - scores.min()) / np.ptp(scores)
        left, own = scores - (solver @ scores) @ design, _log_densities(scores, weights)
        tail = _tail(left, weights) + _tolerated(scale.kind, total)
        given_all = _log_densities(left, weights) - own if len(design) > 1 else 0 * own
        informations = [x.information(scores) for x in partners if x.weights.sum() >= _MIN_ROWS]
        trials.append(_Trial(scale, tail, given_all, informations))
    return trials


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
