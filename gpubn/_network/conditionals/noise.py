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
# A shape's outer points leave so many rows beyond them, of at most so many in all.
_ROWS_BEYOND, _MAX_ROWS = 1.75, 1e6
# A shape is made where bins of this width in scores fail a G-test at this level, and the normal
# loses so many nats a row on them.
_BIN_WIDTH, _LEVEL, _MATERIAL_LOSS = 0.6, 0.001, 0.004
# A broken line may miss a normal score by its standard error, or by this much.
_NEAR_ENOUGH = 0.015
# A calibration is made where a score is missed by so many times that.
_CLEAR_MISS = 2.0
# A normal regression has exact answers, so it takes a clearer miss, and one away from the tails.
_CLEARER_MISS, _MIDDLE = 2.5, 1.7
_STEEPEST_END = 2.0
# In units of the sd: the least and the most by which a number counts as rounded.
_ROUNDING = 1e-3, 0.5
# How many points a line is chosen from, and how many rows stand for all in a mixture.
_CANDIDATES, _COMPONENTS = 120, 600


def noise_shape(
    low: Floats, high: Floats, weights: Floats, moments: tuple[Floats, Floats]
) -> Scale | None:
    """For latent numbers between `low` and `high`, which are equal where the number was seen.

    It is None unless the residuals are clearly and materially not normal.
    """
    from scipy.special import chdtri, ndtr, ndtri, rel_entr

    (means, sd), is_seen, total = moments, low == high, weights.sum()
    residuals, n_seen = ((low - means) / sd)[is_seen], weights[is_seen].sum()
    # Where the parents determine the child, what is left is rounding error.
    if n_seen < MIN_ROWS or np.ptp(residuals) < _ROUNDING[1]:
        return None
    widths = np.clip(_steps(low[is_seen]) / sd[is_seen], *_ROUNDING)
    reach = -ndtri(_ROWS_BEYOND / min(n_seen, _MAX_ROWS))
    below = ndtr(np.linspace(-reach, reach, _CANDIDATES)) * n_seen
    points = _smooth_quantiles(residuals, widths, weights[is_seen], below)
    if not is_seen.all():
        low, high = (((end - means) / sd)[~is_seen] for end in (low, high))
        below += _censored_below(points, low, high, weights[~is_seen])
    cuts = np.linspace(0, _CANDIDATES - 1, round(2 * reach / _BIN_WIDTH) + 1).astype(int)
    found, normal = (np.diff(x[cuts], prepend=0, append=1) for x in (below / total, ndtr(points)))
    loss = rel_entr(found.clip(0), normal.clip(1e-300)).sum()
    if loss < max(chdtri(len(cuts), _LEVEL) / 2 / total, _MATERIAL_LOSS):
        return None
    scores = ndtri(below / total)
    shape = _broken_line(points, scores, _allowances(scores, total))
    # Least squares has the right mean under any noise.
    return _centred(shape) if shape and is_seen.all() else shape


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

    allowed = _allowances(wanted, tally.total)
    if noise.is_identity and not masses:
        few = np.flatnonzero(np.abs(wanted) < _MIDDLE)[::4]
        if (np.abs(scores_at(points[few]) - wanted[few]) <= _CLEARER_MISS * allowed[few]).all():
            return None
    found = scores_at(points)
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


def _steps(numbers: Floats) -> Floats:
    """How far each number is from the nearest other, and so how coarsely it was rounded."""
    distinct, places = np.unique(numbers, return_inverse=True)
    steps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return np.asarray(np.minimum(steps[:-1], steps[1:])[places])


def _smooth_quantiles(centres: Floats, widths: Floats, weights: Floats, below: Floats) -> Floats:
    """Where so much weight lies `below`, if each row is spread evenly over its width."""
    ends = np.append(centres - widths / 2, centres + widths / 2)
    order, heights = np.argsort(ends), weights / widths
    densities = np.cumsum(np.append(heights, -heights)[order])[:-1].clip(0)
    cumulative = np.append(0, np.cumsum(densities * np.diff(ends[order])))
    return np.asarray(np.interp(below, cumulative, ends[order]))


def _censored_below(points: Floats, low: Floats, high: Floats, weights: Floats) -> Floats:
    """The weight below each point, if each row is spread over its interval as a normal is."""
    picks, shares = _representatives(np.where(low > -np.inf, low, high), weights)
    low, high = low[picks], high[picks]
    within = log_interval(low, np.clip(points[:, None], low, high)) - log_interval(low, high)
    return np.asarray(np.exp(within) @ shares * weights.sum())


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
    _, order, places = np.unique(keys, return_index=True, return_inverse=True)
    cumulative = np.cumsum(np.bincount(places, weights), dtype=np.float64)
    lasts = np.union1d(_spaced(cumulative, _COMPONENTS), len(order) - 1)
    sizes = np.diff(cumulative[lasts], prepend=0.0)
    return order[np.searchsorted(cumulative, cumulative[lasts] - sizes / 2)], sizes / cumulative[-1]


def _allowances(scores: Floats, n_rows: float) -> Floats:
    from scipy.special import ndtr

    errors = np.sqrt(ndtr(scores) * ndtr(-scores) / n_rows) * np.exp(
        scores**2 / 2 + LOG_ROOT_TWO_PI
    )
    return np.asarray(np.maximum(errors, _NEAR_ENOUGH))


def _broken_line(xs: Floats, ys: Floats, leeway: Floats) -> Scale | None:
    """Through few of the points, and within its leeway of each (Douglas and Peucker 1973)."""
    highest = np.maximum.accumulate([xs, ys], axis=1)
    is_usable = (np.diff(highest, prepend=-np.inf) > 0).all(axis=0)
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
    # The line goes on as over its outer quarter, but not as steeply as it ends at a sharp edge.
    rise = np.ptp(ys) / 4 or 1.0
    inner = np.interp([ys[0] + rise, ys[-1] - rise], ys, xs)
    runs = np.maximum(np.abs(inner - xs[[0, -1]]), rise / _STEEPEST_END)
    xs, ys = np.r_[xs[0] - runs[0], xs, xs[-1] + runs[1]], np.r_[ys[0] - rise, ys, ys[-1] + rise]
    return Scale("rank", tuple(xs.tolist()), tuple(ys.tolist()))


def _centred(shape: Scale) -> Scale:
    scores = np.linspace(-8, 8, 4001)
    mean = np.average(shape.inverse(scores), weights=np.exp(-(scores**2) / 2)).item()
    return replace(shape, numbers=tuple(x - mean for x in shape.numbers))
