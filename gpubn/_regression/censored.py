"""Maximum likelihood for a standard normal that most rows only place within an interval.

The ends of each interval are linear in the parameters, so the log-likelihood is concave and
Newton's method finds its top. The ordered probit model is of this kind, and so is the censored
regression (Tobin 1958) once its coefficients are divided by its sd (Olsen 1978).
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._regression.elimination import DAMPING
from gpubn._regression.logistic import RIDGE

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# A bound of more standard deviations counts as so many, so that its square stays finite.
MAX_BOUND = 1e150
# Below this, a difference of probabilities is taken on their logarithms.
_UNDERFLOW = 1e-280
_MAX_STEPS, _TOLERANCE = 200, 1e-7


class Bound(NamedTuple):
    """One end of each row's interval: `parameters @ inputs + offsets`."""

    # [parameter, row]
    inputs: Floats
    # 0, or an infinity where the interval is open.
    offsets: Floats


class Exact(NamedTuple):
    """Rows whose value `parameters @ inputs` was seen. The first parameter is one over the sd."""

    # [parameter, parameter]: the weighted sums of products of their inputs.
    products: Floats
    total: float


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


def fit_intervals(
    lower: Bound,
    upper: Bound,
    weights: Floats,
    start: Floats,
    ridges: Floats,
    exact: Exact | None = None,
) -> Floats:
    """The likeliest parameters, where each costs its ridge times half its square.

    Under `start`, every interval must have some length.
    """
    quadratic = np.diag(ridges) + (exact.products if exact else 0.0)
    n_exact = exact.total if exact else 0.0
    best, best_value, step = start, -math.inf, np.zeros(len(start))
    for _ in range(_MAX_STEPS):
        trial = best + step
        low, high = trial @ lower.inputs + lower.offsets, trial @ upper.inputs + upper.offsets
        value = -math.inf
        if (low < high).all() and (not n_exact or trial[0] > 0):
            logs = log_interval(low, high)
            value = float(logs @ weights - trial @ quadratic @ trial / 2)
            value += n_exact * math.log(trial[0]) if n_exact else 0.0
        if not value > best_value - 1e-12 * abs(best_value):
            step /= 2
            continue
        best, best_value = trial, value
        intervals = Intervals(lower.inputs, upper.inputs, low, high, logs)
        slope = intervals.slope(weights) - quadratic @ best
        information = quadratic + intervals.information(weights)
        if n_exact:
            slope[0] += n_exact / best[0]
            information[0, 0] += n_exact / best[0] ** 2
        step[:] = np.linalg.solve(information * (1 + DAMPING * np.eye(len(best))), slope)
        if slope @ step / 2 < _TOLERANCE:
            break
    return best


def fit_thresholds(
    inputs: Floats, codes: Floats, weights: Floats, n_states: int, ridge: float
) -> tuple[Floats, Floats]:
    """The slopes and thresholds of an ordered probit model. Every state must have some weight."""
    from scipy.special import ndtri

    cuts = np.arange(n_states - 1)[:, None]
    lower = Bound(np.vstack([-inputs, cuts == codes - 1]), np.where(codes == 0, -np.inf, 0.0))
    upper = Bound(np.vstack([-inputs, cuts == codes]), np.where(codes == len(cuts), np.inf, 0.0))
    below = np.cumsum(np.bincount(codes.astype(np.intp), weights, n_states))
    start = np.append(np.zeros(len(inputs)), ndtri(below[:-1] / below[-1]))
    ridges = np.append(np.full(len(inputs), ridge), np.zeros(len(cuts)))
    found = fit_intervals(lower, upper, weights, start, ridges)
    return found[: len(inputs)], found[len(inputs) :]


def fit_censored(
    inputs: Floats, low: Floats, high: Floats, weights: Floats, ridges: Floats
) -> Floats:
    """The slopes, then the intercept and the variance, of a number between `low` and `high`.

    The two are equal in a row whose number was seen. All must be about standardised.
    """
    is_seen, terms = low == high, -np.vstack([inputs, np.ones(len(low))])
    seen = np.vstack([low[is_seen], terms[:, is_seen]])
    # The ridge's trace of a row gives the sd a value where no number was seen.
    exact = Exact((seen * weights[is_seen]) @ seen.T, weights[is_seen].sum() + RIDGE)

    def bound(ends: Floats) -> Bound:
        finite = np.where(np.isinf(ends), 0.0, ends)
        return Bound(np.vstack([finite, terms[:, ~is_seen]]), ends - finite)

    start, ridges = np.eye(len(seen))[0], np.r_[RIDGE, ridges, RIDGE]
    bounds = bound(low[~is_seen]), bound(high[~is_seen])
    found = fit_intervals(*bounds, weights[~is_seen], start, ridges, exact)
    return np.append(found[1:] / found[0], found[0] ** -2)
