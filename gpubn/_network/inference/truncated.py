"""The standard normal between two ends, however far out they lie."""

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Floats

# Gauss and Hermite's three points, as the shares of a normal below them, and their weights.
_SHARES, _WEIGHTS = np.array([0.04163225833, 0.5, 0.95836774167]), np.array([1, 4, 1]) / 6


def truncated_normal(low: Floats, high: Floats, shares: ArrayLike) -> Floats:
    """The quantiles at these shares."""
    from scipy.special import log_ndtr, ndtri_exp

    # The lower tail is the one whose probabilities a float can hold.
    is_upper = low > -high
    first, last = log_ndtr(np.where(is_upper, -high, low)), log_ndtr(np.where(is_upper, -low, high))
    shares = np.where(is_upper, np.subtract(1, shares), shares)
    found = ndtri_exp(last + np.log(shares + (1 - shares) * np.exp(first - last)))
    return np.asarray(np.clip(np.where(is_upper, -found, found), low, high))


def truncated_moments(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """About the mean and the variance. Their formulas lose every digit in a far tail."""
    points = truncated_normal(low[..., None], high[..., None], _SHARES)
    means = points @ _WEIGHTS
    return means, (points - means[..., None]) ** 2 @ _WEIGHTS
