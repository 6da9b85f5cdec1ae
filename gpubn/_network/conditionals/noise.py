"""The shape of a regression's noise, where the residuals are not normal.

A shape is a `Scale` of ranks: a broken line from the standardised residual to a standard normal
score. It has a dozen or so points, and so holds no row's own value.
"""

from dataclasses import replace

import numpy as np

from gpubn._arrays import Floats
from gpubn._regression.censored import LOG_ROOT_TWO_PI, Bound, fit_intervals, log_interval
from gpubn._table import Scale

# A shape must gain a nat for each of its points and so many more, and so many for each row.
_CLEAR, _MATERIAL = 3.0, 0.01
_MIN_ROWS = 20
# Each stretch between two points has at least this weight, so that the line rises in all.
_LEAST_WEIGHT = 0.25


def noise_shape(low: Floats, high: Floats, weights: Floats) -> Scale | None:
    """For residuals between `low` and `high`, which are equal where the number was seen.

    It is None unless they are clearly and materially not standard normal.
    """
    is_seen = low == high
    if weights[is_seen].sum() < _MIN_ROWS:
        return None
    ranks = Scale.of_ranks(low[is_seen], weights[is_seen])
    if ranks.kind != "rank":
        return None
    shape = Scale("rank", ranks.numbers, ranks.scores)
    if not is_seen.all():
        shape = _with_censored(shape, low, high, weights)
    gain = (log_chances(shape, low, high) - log_chances(Scale(), low, high)) @ weights
    return shape if gain > max(len(shape.numbers) + _CLEAR, _MATERIAL * weights.sum()) else None


def log_chances(shape: Scale, low: Floats, high: Floats) -> Floats:
    """The log-density of each residual that was seen, and the log-probability of each other."""
    is_seen, logs = low == high, np.empty(len(low))
    seen = low[is_seen]
    logs[is_seen] = shape.log_slope(seen) - shape.forward(seen) ** 2 / 2 - LOG_ROOT_TWO_PI
    logs[~is_seen] = log_interval(scores_of(shape, low[~is_seen]), scores_of(shape, high[~is_seen]))
    return logs


def scores_of(shape: Scale, residuals: Floats) -> Floats:
    """As `shape.forward`, for the ends of intervals, which may be infinite."""
    is_finite = np.isfinite(residuals)
    return np.where(is_finite, shape.forward(np.where(is_finite, residuals, 0.0)), residuals)


def mean_and_sd(shape: Scale) -> tuple[float, float]:
    """Of the residual, which is linear in a standard normal within each stretch."""
    numbers, scores = np.array(shape.numbers), np.array(shape.scores)
    runs = np.diff(numbers) / np.diff(scores)
    starts, ends = numbers[:-1] - runs * scores[:-1], np.r_[-40.0, scores[1:-1], 40.0]
    heights = np.exp(-(ends**2) / 2 - LOG_ROOT_TWO_PI)
    chances = np.exp(log_interval(ends[:-1], ends[1:]))
    firsts, seconds = -np.diff(heights), chances - np.diff(ends * heights)
    mean = float(starts @ chances + runs @ firsts)
    starts -= mean
    variance = starts**2 @ chances + 2 * (starts * runs) @ firsts + runs**2 @ seconds
    return mean, float(np.sqrt(variance))


def standardised(shape: Scale) -> Scale:
    mean, sd = mean_and_sd(shape)
    return replace(shape, numbers=tuple((x - mean) / sd for x in shape.numbers))


def _with_censored(of_seen: Scale, low: Floats, high: Floats, weights: Floats) -> Scale:
    """The likeliest scores at the points, with each seen residual counted in its stretch."""
    is_seen, points = low == high, np.array(of_seen.numbers[1:-1])
    # A point at the censored rows' typical bound keeps the share of a mass where it is.
    for ends in (low[~is_seen], high[~is_seen]):
        if len(ends := ends[np.isfinite(ends)]):
            typical = np.quantile(ends, [0.1, 0.5, 0.9])
            typical = typical[np.diff(typical, prepend=-np.inf) > 0.1]
            is_apart = np.abs(points[:, None] - typical).min(axis=1) > np.diff(points).min() / 2
            points = np.union1d(points[is_apart], typical)
        if len(points) < 2:
            return of_seen
    stretches = np.r_[-np.inf, points, np.inf]
    counts = np.bincount(np.searchsorted(points, low[is_seen]), weights[is_seen], len(points) + 1)

    def bound(ends: Floats) -> Bound:
        # Beyond the points, the line goes on with the normal's own slope.
        inside = np.clip(ends, points[0], points[-1])
        hats = np.array([np.interp(inside, points, hat) for hat in np.eye(len(points))])
        return Bound(hats, ends - inside)

    scores = fit_intervals(
        bound(np.append(low[~is_seen], stretches[:-1])),
        bound(np.append(high[~is_seen], stretches[1:])),
        np.append(weights[~is_seen], np.maximum(counts, _LEAST_WEIGHT)),
        points,
        np.zeros(len(points)),
    )
    numbers, scores = (np.r_[x[0] - 1, x, x[-1] + 1].tolist() for x in (points, scores))
    return Scale("rank", tuple(numbers), tuple(scores))
