"""Maximum likelihood for a standard normal that most rows only place within an interval.

The ends of each interval are linear in the parameters, so the log-likelihood is concave and
Newton's method finds its top. The ordered probit model is of this kind, and so is the censored
regression (Tobin 1958) once its coefficients are divided by its sd (Olsen 1978).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Codes, Flags, Floats
from gpubn._blocks import Blocks, added
from gpubn._regression.logistic import RIDGE
from gpubn._regression.newton import Derivatives, newton

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# A bound of more standard deviations counts as so many, so that its square stays finite.
MAX_BOUND = 1e150
# Below this, a difference of probabilities is taken on their logarithms.
_UNDERFLOW = 1e-280
_TOLERANCE = 1e-7


class Bound(NamedTuple):
    """One end of each row's interval: `parameters @ inputs + offsets`."""

    # [parameter, row]
    inputs: Floats
    # 0, or an infinity where the interval is open.
    offsets: Floats


class Bounded(NamedTuple):
    """A block of rows."""

    lower: Bound
    upper: Bound
    weights: Floats


class Censored(NamedTuple):
    """A block of rows, each with a number between two ends, which are equal if it was seen."""

    # [column, row]
    inputs: Floats
    low: Floats
    high: Floats
    weights: Floats


class Intervals:
    """The derivatives of the rows' `logs`, whose ends move with these [parameter, row] inputs."""

    def __init__(
        self, lower: Floats, upper: Floats, low: Floats, high: Floats, logs: Floats
    ) -> None:
        self._lower, self._upper = lower, upper
        self._low, self._high = ends = [np.clip(end, -MAX_BOUND, MAX_BOUND) for end in (low, high)]
        # Each end's density over the interval's probability.
        self._at_low, self._at_high = (np.exp(-(x**2) / 2 - LOG_ROOT_TWO_PI - logs) for x in ends)

    def slope(self, weights: Floats) -> Floats:
        return self._upper @ (weights * self._at_high) - self._lower @ (weights * self._at_low)

    def information(self, weights: Floats) -> Floats:
        lower, upper, at_low, at_high = self._lower, self._upper, self._at_low, self._at_high
        by_low, by_high = lower * (weights * at_low), upper * (weights * at_high)
        of_high = by_high @ (upper * (self._high + at_high) - lower * at_low).T
        return of_high + by_low @ (lower * (at_low - self._low) - upper * at_high).T

    def products(self, weights: Floats) -> Floats:
        """The sum of the outer products of the rows' gradients."""
        gradients = self._upper * self._at_high - self._lower * self._at_low
        return (gradients * weights) @ gradients.T


def log_interval(low: Floats, high: Floats) -> Floats:
    """ln(Φ(high) − Φ(low)), accurate far into either tail."""
    from scipy.special import log_ndtr, ndtr

    low, high = np.minimum(low, -high), np.minimum(high, -low)
    chances = ndtr(high) - ndtr(low)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.maximum(chances, 0))
        if (is_far := (chances < _UNDERFLOW) & (low < high)).any():
            top = log_ndtr(np.maximum(high[is_far], -MAX_BOUND))
            logs[is_far] = top + np.log1p(-np.exp(np.fmin(log_ndtr(low[is_far]) - top, -1e-16)))
    return np.asarray(logs)


def between_thresholds(inputs: Floats, codes: Codes, weights: Floats, n_states: int) -> Bounded:
    """The parameters are the slopes and then the thresholds."""
    cuts = np.arange(n_states - 1)[:, None]
    lower = Bound(np.vstack([-inputs, cuts + 1 == codes]), np.where(codes == 0, -np.inf, 0.0))
    upper = Bound(np.vstack([-inputs, cuts == codes]), np.where(codes == len(cuts), np.inf, 0.0))
    return Bounded(lower, upper, weights)


def fit_thresholds(
    blocks: Blocks[Bounded], further: Bounded, counts: Floats, ridge: float
) -> tuple[Floats, Floats]:
    """The slopes and thresholds of an ordered probit model, on the blocks and some further rows.

    `counts` is the weight that each state has in both together, and none may be 0.
    """
    from scipy.special import ndtri

    def derivatives(parameters: Floats) -> Derivatives:
        found = _summed_over(blocks)(parameters)
        return added(found, _derivatives(parameters, further)) if len(further.weights) else found

    below, n_slopes = np.cumsum(counts), len(further.lower.inputs) - len(counts) + 1
    start = np.append(np.zeros(n_slopes), ndtri(below[:-1] / below[-1]))
    ridges = np.append(np.full(n_slopes, ridge), np.zeros(len(counts) - 1))
    found, _ = newton(derivatives, start, np.diag(ridges), _TOLERANCE)
    return found[:n_slopes], found[n_slopes:]


def fit_censored(blocks: Blocks[Censored], ridges: Floats) -> Floats:
    """The slopes, then the intercept and the variance. All must be about standardised."""
    products, n_seen = blocks.summed(_of_seen)
    # The ridge's trace of a row gives the sd a value where no number was seen.
    n_seen, of_unseen = n_seen + RIDGE, _summed_over(blocks.cached(_unseen))

    def derivatives(parameters: Floats) -> Derivatives:
        if not (precision := parameters.item(0)) > 0:  # It is one over the sd.
            return Derivatives.impossible(parameters)
        value, slope, information = of_unseen(parameters)
        first = np.eye(len(slope))[0] / precision
        information = information + n_seen * np.outer(first, first)
        return Derivatives(
            value + n_seen * math.log(precision), slope + n_seen * first, information
        )

    penalty = np.diag(np.r_[RIDGE, ridges, RIDGE]) + products
    found, _ = newton(derivatives, np.eye(len(products))[0], penalty, _TOLERANCE)
    return np.append(found[1:] / found[0], found[0] ** -2)


def _summed_over(blocks: Blocks[Bounded]) -> Callable[[Floats], Derivatives]:
    return lambda parameters: blocks.summed(partial(_derivatives, parameters))


def _derivatives(parameters: Floats, rows: Bounded) -> Derivatives:
    lower, upper, weights = rows
    low, high = (parameters @ end.inputs + end.offsets for end in (lower, upper))
    if not ((low < high).all() and np.isfinite(logs := log_interval(low, high)).all()):
        return Derivatives.impossible(parameters)
    own = Intervals(lower.inputs, upper.inputs, low, high, logs)
    return Derivatives(float(logs @ weights), own.slope(weights), own.information(weights))


def _residual_lines(rows: Censored, ends: Floats, kept: Flags) -> Floats:
    """[parameter, row]: what the parameters multiply to give each end's standardised residual."""
    return np.vstack([ends, -rows.inputs[:, kept], -np.ones(len(ends))])


def _of_seen(rows: Censored) -> tuple[Floats, float]:
    kept = rows.low == rows.high
    lines, weights = _residual_lines(rows, rows.low[kept], kept), rows.weights[kept]
    return (lines * weights) @ lines.T, float(weights.sum())


def _unseen(rows: Censored) -> Bounded:
    def bound(ends: Floats) -> Bound:
        finite = np.where(np.isinf(ends), 0.0, ends)
        return Bound(_residual_lines(rows, finite, kept), ends - finite)

    kept = rows.low != rows.high
    return Bounded(bound(rows.low[kept]), bound(rows.high[kept]), rows.weights[kept])
