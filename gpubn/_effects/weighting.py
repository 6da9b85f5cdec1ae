"""Weights that make the treatment's groups alike, and whom the rows let an effect be asked for.

Each mean that is asked for is a `Question`: a setting of the treatment, a population, and weights
under which the rows that were seen stand for that population at that setting.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from gpubn._arrays import Flags, Floats
from gpubn._effects.calibration import calibrated
from gpubn._effects.estimand import Doses, Groups
from gpubn._effects.regressions import Regressions
from gpubn._effects.terms import TREATMENT
from gpubn._table import Tally

# A row lacks overlap if a group is this many times rarer among rows like it than overall. A
# population is supported unless this share of it lacks overlap.
_RARER, UNSUPPORTED = 20, 0.05
# The share of a dose's variance that the confounders must leave: for any answer, and for no doubt.
_LEAST_VARIANCE, LITTLE_VARIANCE = 0.01, 0.05
# Below this share, neighbours among so many rows, in so many variables, are asked about it.
_SUSPECT_VARIANCE, _MAX_NEIGHBOURS, _MAX_DIMENSIONS = 0.2, 5000, 4
# A regression of the doses' spread counts if it gains so much in chi-squared.
_CLEAR = 10
_N_BINS, _N_DOSES, _OUTER_ROWS = 24, 21, 5


class Question(NamedTuple):
    setting: Floats | float
    # Both add up to 1 over the rows.
    population: Floats
    weights: Floats


class Weighting(ABC):
    """What the `first` imputation's weighting decided holds for the later ones.

    Attributes:
        population: `"ate"`, `"att"`, `"atc"` or `"overlap"`, or None if the rows support none.
        lacking: For each population, the share of it that lacks overlap. For a dose, the share of
            its variance that is explained.
        kept: The rows that count. Those with an outcome stand in for those without, unless many of
            these have no counterpart.
    """

    population: str | None
    lacking: dict[str, float]
    kept: Flags

    def __init__(self, regressions: Regressions, first: Weighting | None) -> None:
        study, observed = regressions.study, regressions.study.observed
        self.kept = first.kept if first else np.ones_like(observed)
        # 1 over each row's chance of having an outcome, or 0 where it has none.
        self._seen: Floats = observed.astype(np.float64)
        if (observed != self.kept).any():
            model = regressions.of_selection("observed", observed, True, given_treatment=True)
            least = np.average(observed, weights=study.units.weights) / _RARER
            chances = model.chances
            if first or np.average(chances < least, weights=study.units.weights) < UNSUPPORTED:
                self._seen /= np.maximum(chances, least)
            else:
                self.kept = observed
        self._weights, self._counts = (
            x * self.kept for x in (study.units.weights, study.units.counts)
        )

    @abstractmethod
    def pair(self, rows: Flags | bool) -> list[Question]:
        """The reference's mean and the treated one's, among these rows."""

    def curve(self) -> list[Question]:
        """The mean at each of some doses."""
        return []

    @abstractmethod
    def are_apart(self, rows: Flags | bool) -> bool:
        """Whether the confounders all but settle the treatment in these rows."""

    @abstractmethod
    def balance(self, values: Floats, *, is_number: bool) -> tuple[float, float]:
        """How far a variable goes with the treatment, before the weighting and after it."""

    @abstractmethod
    def histogram(self) -> Floats:
        """[bin, (low, high, reference, treated)]."""


def weighting_of(regressions: Regressions, first: Weighting | None) -> Weighting:
    if isinstance(settings := regressions.study.estimand.settings, Groups):
        return _Propensities(regressions, first, settings)
    return _DoseResiduals(regressions, first, settings)


class _Propensities(Weighting):
    """Inverse-probability weights for two groups."""

    def __init__(self, regressions: Regressions, first: Weighting | None, groups: Groups) -> None:
        super().__init__(regressions, first)
        study, self._codes = regressions.study, groups.codes
        self._members: Flags = np.array([*study.groups.values()]) & self.kept
        in_pair = self._members[0] | self._members[1]
        model = regressions.of_selection("treated", self._members[1], in_pair)
        self._score, self._log_odds = model.chances, model.predictors
        self._chances = np.array([1 - self._score, self._score])
        if (in_pair != self.kept).any():
            self._chances *= regressions.of_selection("compared", in_pair, self.kept).chances

        own = self._members * self._weights
        lacks = self._chances < own.sum(axis=1, keepdims=True) / self._weights.sum() / _RARER
        self.lacking = {
            "ate": float(np.average(lacks, axis=1, weights=self._weights).max()),
            "att": float(np.average(lacks[0], weights=own[1])),
            "atc": float(np.average(lacks[1], weights=own[0])),
            "overlap": 0.0,
        }
        self.population = first.population if first else self._chosen(study.population)
        self._tilt, inverses = self._tilted(self.population, in_pair)
        # No row may stand for more than this share of the population. The regression does the rest.
        most = 0.5 / np.sqrt((self._members @ self._counts).min())
        population, lines = _shares(self._weights * self._tilt), model.mains
        self._shares = [
            calibrated(
                own * self._weights * self._seen,
                most * self._weights * self._counts.sum() / self._weights.sum(),
                lines,
                population,
                size,
            )
            for own, size in zip(inverses, self._members @ self._counts, strict=True)
        ]

    def _chosen(self, asked: str) -> str | None:
        if self.are_apart(True):
            return None
        supported = next(x for x, share in self.lacking.items() if share < UNSUPPORTED)
        return supported if asked == "auto" else asked

    def are_apart(self, rows: Flags | bool) -> bool:
        """Whether some threshold on the score puts next to no row on the wrong side."""
        order = np.argsort(self._score)
        reference, treated = np.cumsum((self._members * self._counts * rows)[:, order], axis=1)
        ends = np.append(np.diff(self._score[order]) > 0, True)
        wrong = (treated + reference[-1] - reference)[ends].min()
        return bool(wrong < np.sqrt(min(reference[-1], treated[-1])) / 2)

    def _tilted(self, population: str | None, in_pair: Flags) -> tuple[Floats, Floats]:
        """Each row's place in the population, and the inverse probabilities [group, row]."""
        members, chances = self._members, self._chances
        if population == "overlap":
            # Its mean is e(1 − e), and a small error in the score e does not move it.
            tilt = in_pair * (members[1] - self._score) ** 2
            return tilt, np.where(members, [self._score, 1 - self._score], 0.0)
        at = {"att": 1, "atc": 0}.get(population or "")
        tilt = np.ones(len(in_pair)) if at is None else members[at] * 1.0
        return tilt, members * (1 if at is None else chances[at]) / chances

    def pair(self, rows: Flags | bool) -> list[Question]:
        population = _shares(self._weights * rows * self._tilt)
        return [
            Question(code, population, _shares(shares * rows))
            for code, shares in zip(self._codes, self._shares, strict=True)
        ]

    def balance(self, values: Floats, *, is_number: bool) -> tuple[float, float]:
        """Standardised mean differences. Of states, the largest."""
        plain = self._members * self._weights * (self._seen > 0)
        means, variances = zip(*(_moments(values, x, is_number) for x in plain), strict=True)
        pooled = (variances[0] + variances[1]) / 2
        own = {"att": variances[1], "atc": variances[0]}.get(self.population or "", pooled)
        sds = np.sqrt(np.where(own > 0, own, np.where(pooled > 0, pooled, 1)))
        after = [_moments(values, x, is_number)[0] for x in self._shares]
        return _largest((means[1] - means[0]) / sds), _largest((after[1] - after[0]) / sds)

    def histogram(self) -> Floats:
        bins = _histogram(self._log_odds, self._members * self._counts, least_span=2.0)
        bins[:, :2] = expit(bins[:, :2])
        return bins


class _DoseResiduals(Weighting):
    """For a numeric treatment, the part of the dose that the confounders do not explain."""

    def __init__(self, regressions: Regressions, first: Weighting | None, doses: Doses) -> None:
        super().__init__(regressions, first)
        self._doses = regressions.values[TREATMENT]
        self._settings = doses.values or (self._doses, self._doses + regressions.study.rise)
        self._residuals = regressions.of_selection("treated", self._doses, self.kept).residuals
        self.lacking = {"ate": 1 - self._unexplained(True)}
        self.population = first.population if first else self._chosen(regressions)
        # Rows whose doses vary more would otherwise count for more, though their effect may differ.
        self._spreads: Floats | None = None
        if not isinstance(first, _DoseResiduals) or first._spreads is not None:
            sizes = np.abs(self._residuals)
            spread = regressions.of_spread(sizes, self.kept)
            mean, variance = (x.item() for x in _moments(sizes, self._weights, True))
            if first or (variance - spread.noise) * self._weights.sum() > _CLEAR * variance:
                self._spreads = np.maximum(spread.own.means, mean / 4)

    def _chosen(self, regressions: Regressions) -> str | None:
        """What little is left may be the regression's misfit. Rows that are alike then share it."""
        if (left := self._unexplained(True)) < _SUSPECT_VARIANCE:
            rows = np.flatnonzero(self.kept)[:: len(self.kept) // _MAX_NEIGHBOURS + 1]
            points = regressions.values[regressions.strongest("treated")[:_MAX_DIMENSIONS]][:, rows]
            left *= _unshared(points, self._residuals[rows])
        return None if left < _LEAST_VARIANCE else "ate"

    def _unexplained(self, rows: Flags | bool) -> float:
        left, whole = (
            _moments(x, self._weights * rows, True)[1].item()
            for x in (self._residuals, self._doses)
        )
        return float(left / whole)

    def are_apart(self, rows: Flags | bool) -> bool:
        return self._unexplained(rows) < _LEAST_VARIANCE

    def pair(self, rows: Flags | bool) -> list[Question]:
        return list(self._questions(self._settings, rows))

    def curve(self) -> list[Question]:
        tally = Tally.of(self._doses, self._weights)
        doses = tally.numbers
        if len(doses) > _N_DOSES:
            low, high = tally.quantiles([0.025, 0.975]).tolist()
            doses = np.linspace(low, high, _N_DOSES)
        return list(self._questions(doses.tolist(), True))

    def _questions(
        self, settings: Sequence[Floats | float], rows: Flags | bool
    ) -> Iterator[Question]:
        """The weights move the mean dose to the setting's, along its residuals alone."""
        population = _shares(self._weights * rows)
        level = _shares(population * self._seen)
        scores = self._residuals if self._spreads is None else self._residuals / self._spreads**2
        slope = level * (scores - level @ scores)
        slope /= slope @ self._doses or 1
        for setting in settings:
            rise = np.sum(population * setting) - level @ self._doses
            yield Question(setting, population, level + rise * slope)

    def balance(self, values: Floats, *, is_number: bool) -> tuple[float, float]:
        """Correlations with the dose, and with its residuals. Of states, the largest."""
        means, variances = _moments(values, self._weights, is_number)
        found = []
        for line in (self._doses, self._residuals):
            mean, variance = _moments(line, self._weights, True)
            tilted = _shares(self._weights) * (line - mean) / np.sqrt(variance + 1e-300)
            sums = tilted @ (values - means) if is_number else _by_state(values, tilted)
            found.append(_largest(sums / np.sqrt(np.where(variances > 0, variances, 1))))
        return found[0], found[1]

    def histogram(self) -> Floats:
        """Of the doses, in the rows that the confounders predict to get less, and more."""
        expected = self._doses - self._residuals
        is_high = expected > np.average(expected, weights=self._weights)
        return _histogram(self._doses, np.array([~is_high, is_high]) * self._counts)


def _unshared(points: Floats, residuals: Floats) -> float:
    """The share of the residuals' variance that a row's nearest neighbour does not have too."""
    scaled = (points / (points.std(axis=1, keepdims=True) + 1e-300)).T
    distances, nearest = (np.ravel(x) for x in KDTree(scaled).query(scaled, [2]))
    if np.mean(distances == 0) > 0.5:
        return 1.0
    differences = np.abs(residuals - residuals[nearest])
    # The outermost rows have no near neighbour.
    usual = differences[distances <= np.quantile(distances, 0.9)]
    return float(min(np.mean(usual**2) / 2 / (np.var(residuals) or 1), 1))


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum())


def _by_state(codes: Floats, weights: Floats) -> Floats:
    """Of two states, only the second."""
    sums = np.bincount(codes.astype(np.intp), weights)
    return np.asarray(sums[len(sums) == 2 :], np.float64)


def _moments(values: Floats, weights: Floats, is_number: bool) -> tuple[Floats, Floats]:
    """The mean and the variance of a number, or of each state's indicator."""
    shares = _shares(weights)
    if not is_number:
        means = _by_state(values, shares)
        return means, (means * (1 - means)).round(12)
    mean = values[0] + (values - values[0]) @ shares
    return np.array([mean]), np.array([(values - mean) ** 2 @ shares])


def _largest(numbers: Floats) -> float:
    """Among several, the sign would only say which it is."""
    return float(np.abs(numbers).max() if len(numbers) > 1 else numbers[0])


def _histogram(line: Floats, counts: Floats, least_span: float = 0.0) -> Floats:
    """The outer bins also hold the few rows beyond them."""
    tallies = [Tally.of(line, own) for own in counts if own.any()]
    tails = [np.clip(_OUTER_ROWS / tally.total, 0.005, 0.5) for tally in tallies]
    ends = np.array([x.quantiles([tail, 1 - tail]) for x, tail in zip(tallies, tails, strict=True)])
    margin = max(least_span - np.ptp(ends), 0) / 2
    # The edges are round numbers, and so no row's own.
    step = (np.ptp(ends) + 2 * margin or 1) / _N_BINS
    step = round(step, 1 - math.floor(math.log10(step)))
    edges = (math.floor((ends.min() - margin) / step) + np.arange(_N_BINS + 2)) * step
    places = np.searchsorted(edges[1:-1], line)
    sums = (np.bincount(places, own, len(edges) - 1) for own in counts)
    return np.column_stack([edges[:-1], edges[1:], *sums])
