"""The scale on which a column of numbers is modelled, and what its numbers can be.

A scale is an increasing map from a column's own numbers x to scores z. Regressions and inference
see only z. No row's own value is kept, unless many rows share it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Flags, Floats, Integers, module_of

SCALE_KINDS = ("linear", "log", "rank")
_NORMAL = NormalDist()
_NO_BOUNDS = (-math.inf, math.inf)
# A value is a point mass if so many times more rows have it than have its neighbours. At either end
# of the column a smaller share of the rows will do, and the larger share is enough by itself.
_PILE, _MASS_SHARE, _END_SHARE, _MASS_ROWS = 4, 0.1, 0.01, 5
# The span reaches beyond each end so many times as far as the last few rows do.
_REACH, _LAST_ROWS = 3, 5
# The ceilings of shares and of percentages. A tenth of the rows must come within this factor.
_WHOLES, _BULK = (1.0, 100.0), 2
_MAX_DECIMALS, _FIRST_LOOK = 9, 100


class Tally(NamedTuple):
    """A column's distinct numbers, ascending, and the weight of the rows that have each."""

    numbers: Floats
    counts: Floats

    @classmethod
    def of(cls, numbers: Floats, weights: Floats | None = None) -> Tally:
        is_seen = ~np.isnan(numbers)
        if weights is None:
            distinct, counts = np.unique(numbers[is_seen], return_counts=True)
            return cls(distinct, counts.astype(np.float64))
        is_seen &= weights > 0
        distinct, places = np.unique(numbers[is_seen], return_inverse=True)
        return cls(distinct, np.bincount(places, weights[is_seen]).astype(np.float64))

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    def quantiles(self, shares: ArrayLike) -> Floats:
        """Parzen's mid-quantiles, which move smoothly however many rows are tied."""
        middles = (np.cumsum(self.counts) - self.counts / 2) / self.total
        return np.asarray(np.interp(np.asarray(shares), middles, self.numbers))

    def mirrored(self) -> Tally:
        return Tally(-self.numbers[::-1], self.counts[::-1])

    def between(self, low: float, high: float) -> Tally:
        inside = (self.numbers > low) & (self.numbers < high)
        return Tally(self.numbers[inside], self.counts[inside])

    def masses(self) -> list[int]:
        """The places of the numbers at which rows pile up, such as zeros and ceilings."""
        counts, total, last = self.counts, self.total, len(self.counts) - 1
        found = []
        for at in np.flatnonzero(counts >= max(_MASS_ROWS, _END_SHARE * total)).tolist():
            beside = np.append(counts[max(at - 3, 0) : at], counts[at + 1 : at + 4])
            is_large = counts[at] >= _MASS_SHARE * total
            is_pile = last > 0 and counts[at] >= _PILE * (beside.max() + 1)
            if last and ((is_large or is_pile) if at in (0, last) else (is_large and is_pile)):
                found.append(at)
        return found


class Mass(NamedTuple):
    """A number that many rows share. It stands for every score from `low` to `high`."""

    number: float
    low: float
    high: float


@dataclass(frozen=True)
class Scale:
    kind: str = "linear"
    # The ranks' normal scores are a broken line through these points, which goes on straight beyond
    # them. A logarithm has one number, below which it goes on straight, so that 0 has a score too.
    numbers: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()
    masses: tuple[Mass, ...] = ()
    # What the column cannot pass, such as 0.
    limits: tuple[float, float] = _NO_BOUNDS
    # What it would hardly pass in rows like those that were seen.
    span: tuple[float, float] = _NO_BOUNDS
    # The decimal places to which its numbers were written, if few.
    decimals: int | None = None
    # Whether gpubn chose it. Where the user did, no cell counts as wild.
    is_chosen: bool = False
    # Whether it is always a line as a parent. A curve says nothing of where a series drifts to.
    is_straight: bool = False

    @classmethod
    def fit(cls, kind: str, tally: Tally) -> Scale:
        """A logarithm needs numbers above 0."""
        numbers, places = tally.numbers, tally.masses()
        if len(numbers) < 2:
            return cls()
        if kind == "rank":
            scale = _of_ranks(tally, places)
        else:
            floor = (10.0 ** (math.floor(math.log10(numbers[0])) - 1),) if kind == "log" else ()
            scale = cls(kind, floor)
            # Only ranks can make room for a mass between other numbers.
            ends = [at for at in places if at in (0, len(numbers) - 1)]
            masses = (
                Mass(numbers.item(x), *scale.forward(_cell(numbers, x)).tolist()) for x in ends
            )
            scale = replace(scale, masses=tuple(masses))
        span = -_upper_span(tally.mirrored()), _upper_span(tally)
        low = 0.0 if numbers[0] >= 0 else -math.inf
        # A long tail that happens to end near such a ceiling is not bounded by it.
        reach = min(span[1], _BULK * tally.quantiles(0.9).item())
        wholes = (x for x in _WHOLES if not low and numbers[-1] <= x <= reach)
        high = 0.0 if numbers[-1] <= 0 else next(wholes, math.inf)
        low = numbers.item(0) if 0 in places else low
        high = numbers.item(-1) if len(numbers) - 1 in places else high
        return replace(scale, limits=(low, high), span=span, decimals=decimals_of(numbers))

    @property
    def is_whole(self) -> bool:
        return self.decimals == 0

    @property
    def is_identity(self) -> bool:
        return self.kind == "linear" and not self.masses

    def forward(self, numbers: ArrayLike) -> Floats:
        """The score of any number, also of one beyond those that were seen. NaN stays NaN."""
        xp = _module_for(numbers)
        x: Floats = xp.asarray(numbers, np.float64)
        if self.kind == "rank":
            return broken_line(x, *self._points)
        if self.kind == "log":
            floor = self.numbers[0]
            x = xp.asarray(np.log(np.maximum(x, floor)) + np.minimum(x - floor, 0) / floor)
        return x

    def inverse(self, scores: ArrayLike) -> Floats:
        """The number behind each score. `kept` and `drawn` then make it one of the column's."""
        x = z = np.asarray(scores, np.float64)
        if self.kind == "rank":
            x = broken_line(z, *self._points[::-1])
        elif self.kind == "log":
            floor, least = self.numbers[0], math.log(self.numbers[0])
            x = np.exp(np.clip(z, least, 700)) + np.minimum(z - least, 0) * floor
        for number, low, high in self.masses:
            x = np.where((z >= low) & (z <= high), number, x)
        return np.asarray(x)

    def log_slope(self, numbers: ArrayLike) -> Floats:
        """What turns a score's log-density into the number's: ln dz/dx, and 0 at a mass."""
        x = np.asarray(numbers, np.float64)
        if self.kind == "rank":
            knots, scores = self._points
            logs = np.log(np.diff(scores) / np.diff(knots))[np.searchsorted(knots[1:-1], x)]
        else:
            logs = -np.log(np.maximum(x, self.numbers[0])) if self.kind == "log" else 0 * x
        is_exempt = np.isnan(x) | self.is_mass(self.forward(x)) if self.masses else np.isnan(x)
        return np.where(is_exempt, 0.0, logs)

    def mass_of(self, scores: Floats) -> Integers:
        """For each score, the place in `masses` of the one that holds it, or -1."""
        places = np.full(np.shape(scores), -1)
        for at, (_, low, high) in enumerate(self.masses):
            places[(scores >= low) & (scores <= high)] = at
        return places

    def is_mass(self, scores: Floats) -> Flags:
        return np.asarray(self.mass_of(scores) >= 0)

    def latent_range(self, scores: Floats) -> tuple[Floats, Floats]:
        """What each score says of the latent one: its value, or the stretch of its mass."""
        low = high = scores
        for mass in self.masses:
            is_inside = (scores >= mass.low) & (scores <= mass.high)
            low, high = np.where(is_inside, mass.low, low), np.where(is_inside, mass.high, high)
        return low, high

    def censored(self, scores: Floats) -> Floats:
        """Each score within a mass as that mass's own, which is what its children see."""
        for number, low, high in self.masses:
            scores = np.where((scores >= low) & (scores <= high), self.forward(number), scores)
        return scores

    def kept(self, numbers: ArrayLike, centre: ArrayLike | None = None) -> Floats:
        """Within the limits; and within the span, if their distribution's `centre` is.

        A centre beyond the span shows that the question itself reaches beyond the rows.
        """
        x = np.asarray(numbers, np.float64)
        if centre is not None:
            x = np.where(np.clip(centre, *self.span) == centre, np.clip(x, *self.span), x)
        return np.asarray(np.clip(x, *self.limits))

    def drawn(self, scores: Floats, centre: ArrayLike | None = None) -> Floats:
        """Drawn scores as cells that the column could hold. `centre` is in the column's units."""
        numbers = self.kept(self.inverse(scores), centre)
        return np.rint(numbers) + 0.0 if self.is_whole else numbers

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        return np.array(self.numbers), np.array(self.scores)


def decimals_of(numbers: Floats) -> int | None:
    """The fewest decimal places that hold every one of these numbers, if a few do."""
    scales = 10.0 ** np.arange(_MAX_DECIMALS + 1)[:, None]
    with np.errstate(over="ignore"):
        first = numbers[:_FIRST_LOOK]
        for decimals in np.flatnonzero((np.rint(first * scales) / scales == first).all(axis=1)):
            if (numbers.round(decimals) == numbers).all():
                return int(decimals)
    return None


def broken_line(x: Floats, xs: Floats, ys: Floats) -> Floats:
    xp = _module_for(x)
    y = xp.interp(x, xp.asarray(xs), xp.asarray(ys))
    y += np.minimum(x - xs[0], 0) * ((ys[1] - ys[0]) / (xs[1] - xs[0]))
    y += np.maximum(x - xs[-1], 0) * ((ys[-1] - ys[-2]) / (xs[-1] - xs[-2]))
    return cast(Floats, xp.asarray(y))


def _module_for(numbers: ArrayLike) -> Any:
    return module_of(numbers) if hasattr(numbers, "__cuda_array_interface__") else np


def _cell(numbers: Floats, at: int) -> tuple[float, float]:
    """The stretch of numbers that count as this one: halfway to evenly spaced neighbours.

    Each end rests on two neighbours, so that it shows neither.
    """
    number, ends = numbers.item(at), []
    for sign, beside in ((-1, numbers[:at][::-1]), (1, numbers[at + 1 :])):
        gaps = np.abs(beside[:2] - number).tolist() or [math.inf]
        ends.append(number + sign * gaps[0] * (1 - gaps[0] / gaps[1] if gaps[1:] else 0.5))
    return ends[0], ends[1]


def _upper_span(tally: Tally) -> float:
    top, inner = tally.numbers.item(-1), tally.quantiles(1 - _LAST_ROWS / tally.total).item()
    # A column that stays on one side of 0 nears it by ratios.
    return top * (top / inner) ** _REACH if top < 0 else top + _REACH * (top - inner)


def _of_ranks(tally: Tally, places: list[int]) -> Scale:
    """Quantiles at evenly spaced normal scores, and each mass at its stretch's mean score."""
    numbers, counts, total = tally.numbers, tally.counts, tally.total
    below = np.append(0, np.cumsum(counts)) / total
    step = 0.75 if total < 200 else 0.5 if total < 5000 else 0.25
    points, masses = set(), []
    for at in places:
        ends = [_normal_score(below.item(x)) for x in (at, at + 1)]
        mean = (_NORMAL.pdf(ends[0]) - _NORMAL.pdf(ends[1])) * total / counts.item(at)
        masses.append(Mass(numbers.item(at), *ends))
        points |= {(numbers.item(at), mean), *zip(_cell(numbers, at), ends, strict=True)}
    for end, inner, sign in ((0, min(3, len(numbers) - 1), 1), (-1, -min(4, len(numbers)), -1)):
        if end % len(numbers) not in places:
            outer = numbers.item(end) + (numbers.item(end) - numbers.item(inner)) / 6
            points.add((outer, sign * _normal_score(counts.item(end) / total / 4)))
    points = {point for point in points if math.isfinite(point[0])}
    taken = np.array([score for _, score in points])
    grid = np.arange(math.ceil(taken.min() / step), taken.max() / step) * step
    is_free = np.abs(grid[:, None] - taken).min(axis=1) > step / 2
    grid = grid[is_free & ~Scale(masses=tuple(masses)).is_mass(grid)].tolist()
    # Each is the mean of two quantiles a row apart, since one alone may be a row's own number.
    shares = np.add.outer([-0.5 / total, 0.5 / total], [*map(_NORMAL.cdf, grid)])
    points.update(zip((tally.quantiles(shares) / 2).sum(axis=0).tolist(), grid, strict=True))
    xs, zs = np.array(sorted(points, key=lambda point: point[1])).T
    # Many ties, or numbers that differ in their last digit, can give two points one number.
    rises = np.append(True, (xs[1:] > np.maximum.accumulate(xs)[:-1]) & (np.diff(zs) > 0))
    xs, zs = xs[rises], zs[rises]
    # Ranks are steep at a sharp edge, so beyond the rows the line is no steeper than on average.
    mean_run = (xs[-1] - xs[0]) / (zs[-1] - zs[0])
    runs = np.maximum((np.diff(xs) / np.diff(zs))[[0, -1]], mean_run).tolist()
    xs, zs = [xs[0] - runs[0], *xs, xs[-1] + runs[1]], [zs[0] - 1, *zs, zs[-1] + 1]
    return Scale("rank", tuple(map(float, xs)), tuple(map(float, zs)), tuple(masses))


def _normal_score(share: float) -> float:
    return -math.inf if share <= 0 else math.inf if share >= 1 - 1e-12 else _NORMAL.inv_cdf(share)
