"""What makes the regression of a number keep to rows that are not normal around it.

The shape of the noise takes each standardised residual to its normal score. Where the spread or the
skew changes with the parents, no one shape gives the child its own distribution, and a calibration
then takes each value to the latent number that the regression gives the same rank. Both are broken
lines through a few points between the rows' values.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._regression.censored import LOG_ROOT_TWO_PI, log_interval
from gpubn._table import Mass, Scale, Tally

MIN_ROWS = 20
# A shape must gain a nat for each of its points and so many more, and so many for each row.
_CLEAR_GAIN, _MATERIAL_GAIN = 4.0, 0.005
# A broken line may miss a normal score by its standard error, or by this much.
_NEAR_ENOUGH = 0.015
# A calibration is made where a score is missed by so many times that.
_CLEAR_MISS = 2.0
# How many points a line is chosen from, and how many rows stand for all in a mixture.
_CANDIDATES, _COMPONENTS = 120, 600


def noise_shape(low: Floats, high: Floats, weights: Floats) -> Scale | None:
    """For residuals between `low` and `high`, which are equal where the number was seen.

    It is None unless they are clearly and materially not standard normal.
    """
    from scipy.special import ndtri

    is_seen, total = low == high, weights.sum()
    seen = Tally.of(low[is_seen], weights[is_seen])
    if seen.total < MIN_ROWS or len(points := _midpoints(seen)) < 2:
        return None
    below = _weight_below(seen, points)
    if not is_seen.all():
        # A censored row is spread over its interval as a normal would be.
        bottoms, tops = low[~is_seen], high[~is_seen]
        picks, shares = _representatives(
            np.where(bottoms > -np.inf, bottoms, tops), weights[~is_seen]
        )
        bottoms, tops = bottoms[picks], tops[picks]
        within = log_interval(bottoms, np.clip(points[:, None], bottoms, tops))
        below += np.exp(within - log_interval(bottoms, tops)) @ shares * (total - seen.total)
    scores = ndtri(below / total)
    if (shape := _broken_line(points, scores, _allowances(scores, total))) is None:
        return None
    gain = (_log_chances(shape, low, high) - _log_chances(Scale(), low, high)) @ weights
    if not gain > max(len(shape.numbers) + _CLEAR_GAIN, _MATERIAL_GAIN * total):
        return None
    # Least squares has the right mean under any noise.
    return _centred(shape) if is_seen.all() else shape


def calibration(
    numbers: Floats,
    weights: Floats,
    moments: tuple[Floats, Floats],
    noise: Scale,
    masses: Sequence[Mass],
) -> Scale | None:
    """It is None if the regression, on these rows' parents, has the numbers' distribution."""
    from scipy.special import ndtr, ndtri

    tally = Tally.of(numbers, weights)
    points = _midpoints(tally)
    ends = np.array([end for mass in masses for end in (mass.low, mass.high)])
    points = np.union1d(points[~Scale(masses=tuple(masses)).is_mass(points)], ends)
    points = points[(points > tally.numbers[0]) & (points < tally.numbers[-1])]
    if tally.total < MIN_ROWS or not len(points):
        return None
    wanted = ndtri(_weight_below(tally, points) / tally.total)
    picks, shares = _representatives(moments[0], weights)
    means, sd = (x[picks] for x in moments)

    def scores_at(latent: Floats) -> Floats:
        below = ndtr(noise.forward((latent[:, None] - means) / sd)) @ shares
        return np.asarray(ndtri(np.clip(below, 1e-15, 1 - 1e-15)))

    found, allowed = scores_at(points), _allowances(wanted, tally.total)
    if (np.abs(found - wanted) <= _CLEAR_MISS * allowed).all():
        return None
    # These reach as far as the regression does, which may be far beyond the numbers.
    reach = means[:, None] + sd[:, None] * noise.inverse(np.linspace(-5, 5, 11))
    further = np.quantile(reach, np.linspace(0, 1, _CANDIDATES // 2))
    grid, places = np.unique(np.append(points, further), return_index=True)
    scores = np.maximum.accumulate(np.append(found, scores_at(further))[places])
    latent, lower, upper = (np.interp(wanted + x * allowed, scores, grid) for x in (0, -1, 1))
    leeway = np.minimum(upper - latent, latent - lower)
    return _broken_line(points, latent, np.where(np.isin(points, ends), 0.0, leeway))


def _spaced(cumulative: Floats, count: int) -> Integers:
    """At most so many places in ascending weights, at evenly spaced normal scores."""
    from scipy.special import ndtr, ndtri

    if len(cumulative) <= count:
        return np.arange(len(cumulative))
    reach = -ndtri(0.5 / len(cumulative))
    return np.unique(
        np.searchsorted(cumulative, ndtr(np.linspace(-reach, reach, count)) * cumulative[-1])
    )


def _midpoints(tally: Tally) -> Floats:
    """Points between neighbouring numbers. With tiny weights, those at either end are left out."""
    places = _spaced(np.cumsum(tally.counts), _CANDIDATES)
    places = np.unique(np.minimum(places, len(tally.numbers) - 2)[: len(tally.numbers) - 1])
    points = (tally.numbers[places] + tally.numbers[places + 1]) / 2
    below = _weight_below(tally, points)
    return np.asarray(points[np.minimum(below, tally.total - below) > 0.25])


def _weight_below(tally: Tally, points: Floats) -> Floats:
    return np.asarray(
        np.append(0.0, np.cumsum(tally.counts))[np.searchsorted(tally.numbers, points)]
    )


def _representatives(keys: Floats, weights: Floats) -> tuple[Integers, Floats]:
    """Rows that stand for those with similar keys, and the share of the weight that each has."""
    order = np.argsort(keys, kind="stable")
    cumulative = np.cumsum(weights[order])
    lasts = np.union1d(_spaced(cumulative, _COMPONENTS), len(order) - 1)
    middles = (np.append(0, lasts[:-1] + 1) + lasts) // 2
    return order[middles], np.diff(cumulative[lasts], prepend=0.0) / cumulative[-1]


def _allowances(scores: Floats, n_rows: float) -> Floats:
    from scipy.special import ndtr

    errors = np.sqrt(ndtr(scores) * ndtr(-scores) / n_rows) * np.exp(
        scores**2 / 2 + LOG_ROOT_TWO_PI
    )
    return np.asarray(np.maximum(errors, _NEAR_ENOUGH))


def _broken_line(xs: Floats, ys: Floats, leeway: Floats) -> Scale | None:
    """Through few of the points, and within its leeway of each (Douglas and Peucker 1973)."""
    is_usable = np.isfinite(ys) & (ys > np.append(-np.inf, np.maximum.accumulate(ys)[:-1]))
    xs, ys, leeway = xs[is_usable], ys[is_usable], leeway[is_usable]
    if not len(xs):
        return None
    is_kept = leeway == 0
    is_kept[[0, -1]] = True
    while (
        misses := np.abs(np.interp(xs, xs[is_kept], ys[is_kept]) - ys) * ~is_kept > leeway
    ).any():
        errors = np.abs(np.interp(xs[misses], xs[is_kept], ys[is_kept]) - ys[misses])
        is_kept[np.flatnonzero(misses)[np.argmax(errors / leeway[misses])]] = True
    xs, ys = xs[is_kept], ys[is_kept]
    # The line goes on as over its outer quarter, but no more steeply than on average, as it would
    # at a sharp edge.
    rise = np.ptp(ys) / 4 or 1.0
    inner = np.interp([ys[0] + rise, ys[-1] - rise], ys, xs)
    runs = np.maximum(np.abs(inner - xs[[0, -1]]), np.ptp(xs) / 4 or 1.0)
    xs, ys = np.r_[xs[0] - runs[0], xs, xs[-1] + runs[1]], np.r_[ys[0] - rise, ys, ys[-1] + rise]
    return Scale("rank", tuple(xs.tolist()), tuple(ys.tolist()))


def _log_chances(shape: Scale, low: Floats, high: Floats) -> Floats:
    """The log-density of each residual that was seen, and the log-probability of each other."""
    is_seen, logs = low == high, np.empty(len(low))
    seen = low[is_seen]
    logs[is_seen] = shape.log_slope(seen) - shape.forward(seen) ** 2 / 2 - LOG_ROOT_TWO_PI
    logs[~is_seen] = log_interval(shape.forward(low[~is_seen]), shape.forward(high[~is_seen]))
    return logs


def _centred(shape: Scale) -> Scale:
    scores = np.linspace(-8, 8, 4001)
    mean = np.average(shape.inverse(scores), weights=np.exp(-(scores**2) / 2)).item()
    return replace(shape, numbers=tuple(x - mean for x in shape.numbers))
