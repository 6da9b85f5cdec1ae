"""From two means and their covariance to a contrast, its interval, and how much it would bear."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr, ndtri, stdtrit

from gpubn._arrays import Floats

_CONFIDENCE, _N_HALVINGS = 0.95, 40
# A standardised difference d is about a risk ratio of exp(0.91 d) (VanderWeele and Ding 2017).
_LOG_RATIO_OF_AN_SD = 0.91


class Pair(NamedTuple):
    """The reference's mean and the treated one."""

    means: Floats
    covariance: Floats
    dof: float
    # If they are two groups' risks: how many equally weighted rows would be as precise as each.
    sizes: Floats | None
    # How many times as far apart the two settings are as those that were asked about.
    stretch: float = 1.0

    @property
    def asked(self) -> Floats:
        """The means at the settings that were asked about."""
        return (
            self.means
            if self.stretch == 1
            else self.means[0] + (self.means - self.means[0]) / self.stretch
        )


class Contrast(NamedTuple):
    estimate: float
    low: float
    high: float
    # Of a ratio's logarithm.
    standard_error: float


class Sensitivity(NamedTuple):
    """The E-value of VanderWeele and Ding (2017), and Cinelli and Hazlett's (2020) robustness."""

    e_value: float | None = None
    e_value_of_limit: float | None = None
    robustness_value: float | None = None


def contrasted(pair: Pair, contrast: str) -> Contrast:
    """Risks take Newcombe's interval, which holds with few events or none."""
    with np.errstate(all="ignore"):
        linked, slopes = (x / pair.stretch for x in _linked(pair.means, contrast))
        slopes = slopes * [-1, 1]
        size, error = linked[1] - linked[0], np.sqrt(np.abs(slopes @ pair.covariance @ slopes))
        ends = size - (margin := quantile(pair.dof) * error), size + margin
        found = np.array([size, *ends] if contrast == "difference" else np.exp([size, *ends]))
        if pair.sizes is not None:
            found[1:] = _from_limits(pair, contrast)
    return Contrast._make([*found.tolist(), float(error)])


def mixed(parts: Floats, weights: Floats, *, is_ratio: bool) -> Contrast:
    """The mixture of contrasts [part, field]. Each is normal on either side, out to its limit."""
    with np.errstate(all="ignore"):
        sizes, lows, highs = np.log(parts[:, :3].T) if is_ratio else parts[:, :3].T
        size = weights @ sizes
        error = np.sqrt(weights @ (parts[:, 3] ** 2 + (sizes - size) ** 2))
        found = [size, _lower(sizes, lows, weights), -_lower(-sizes, -highs, weights)]
        return Contrast._make(
            [*(np.exp(found) if is_ratio else np.add(found, 0.0)).tolist(), float(error)]
        )


def _lower(sizes: Floats, lows: Floats, weights: Floats) -> float:
    """A mixture's lower limit lies among those of its parts. One without spread is a point mass."""
    tail, least, most = (1 - _CONFIDENCE) / 2, lows.min(), lows.max()
    sds = (lows - sizes) / ndtri(tail)
    if not np.isfinite(sds).all():
        return float(least)
    for _ in range(_N_HALVINGS):
        middle = (least + most) / 2
        below = np.where(sds > 0, ndtr((middle - sizes) / sds), sizes <= middle)
        least, most = (middle, most) if weights @ below < tail else (least, middle)
    return float(next(iter(lows[(least <= lows) & (lows <= most)]), most))


def quantile(dof: float) -> float:
    return float(stdtrit(dof, (1 + _CONFIDENCE) / 2))


def _linked(means: Floats, contrast: str) -> tuple[Floats, Floats]:
    """The means on the scale on which the contrast is a difference, and that scale's slopes."""
    if contrast == "difference":
        return means, np.ones(len(means))
    if contrast == "ratio":
        return np.log(means), 1 / means
    return np.log(means / (1 - means)), 1 / (means * (1 - means))


def _effective_sizes(pair: Pair) -> Floats:
    """Those of plain shares with the same variances. One made-up event steadies a few real ones."""
    assert pair.sizes is not None
    spreads = pair.means * (1 - pair.means) + 1 / pair.sizes
    return np.asarray(spreads / (pair.covariance.diagonal() + 1 / pair.sizes**2))


def _from_limits(pair: Pair, contrast: str) -> tuple[float, float]:
    """Each risk's Wilson limits, combined as by Zou and Donner (2008)."""
    risks, weight = pair.means, quantile(pair.dof) ** 2 / _effective_sizes(pair)
    margins = np.sqrt(weight * risks * (1 - risks) + weight**2 / 4)
    lows, highs = (
        ((risks + weight / 2 + x) / (1 + weight)).clip(0, 1) for x in (-margins, margins)
    )
    correlation = pair.covariance[0, 1] / (np.sqrt(pair.covariance.diagonal().prod()) or 1)
    if contrast == "odds_ratio":
        risks, lows, highs = (x / np.maximum(1 - x, 1e-12) for x in (risks, lows, highs))

    def least(one: int, other: int) -> float:
        """The lower limit of one against the other."""
        below, above = risks[one] - lows[one], highs[other] - risks[other]
        shared = correlation * below * above
        if contrast == "difference":
            return float(
                risks[one] - risks[other] - np.sqrt(max(below**2 + above**2 - 2 * shared, 0))
            )
        square, middle = risks[other] ** 2 - above**2, risks[one] * risks[other] - shared
        constant = lows[one] * (2 * risks[one] - lows[one])
        return float(
            constant and constant / (middle + np.sqrt(max(middle**2 - square * constant, 0)))
        )

    low, reverse = least(1, 0), least(0, 1)
    if contrast == "difference":
        return low, -reverse
    # Below this, a limit comes only from the stand-in for infinite odds.
    return low * (low > 1e-9), 1 / reverse if reverse > 1e-9 else math.inf


def interaction(pairs: Sequence[Pair], covariance: Floats, contrast: str) -> float:
    """The p-value of Wald's test that the subgroups' contrasts are equal, as in Welch's ANOVA."""
    means, covariance = np.concatenate([pair.means for pair in pairs]), covariance.copy()
    if pairs[0].sizes is not None:
        # Half an event either way keeps a risk of 0 from looking certain.
        sizes = np.concatenate([*map(_effective_sizes, pairs)])
        means = (means * sizes + 0.5) / (sizes + 1)
        np.fill_diagonal(covariance, np.maximum(means * (1 - means) / sizes, covariance.diagonal()))
    if contrast != "difference" and not (
        means.min() > 0 and (contrast == "ratio" or means.max() < 1)
    ):
        return math.nan
    linked, slopes = _linked(means, contrast)
    n_compared = len(pairs) - 1
    against_first = np.kron(np.column_stack([-np.ones(n_compared), np.eye(n_compared)]), [-1, 1])
    differences, gradients = against_first @ linked, against_first * slopes
    statistic = differences @ np.linalg.pinv(gradients @ covariance @ gradients.T) @ differences
    own = np.kron(np.eye(len(pairs)), [-1, 1]) * slopes
    precisions = 1 / ((own @ covariance @ own.T).diagonal() + 1e-300)
    left = (1 - precisions / precisions.sum()) ** 2
    spread = left @ [1 / pair.dof for pair in pairs] / (len(pairs) ** 2 - 1) + 1e-9
    statistic /= n_compared * (1 + 2 * (n_compared - 1) * spread)
    return float(fdtrc(n_compared, 1 / (3 * spread), max(statistic, 0)))


def sensitivity(pair: Pair, sd: float | None, bias_scale: float) -> Sensitivity:
    """`sd` is that of an outcome that is no probability. `bias_scale` is as in `Means`."""
    size = abs(float(pair.means[1] - pair.means[0]))
    robustness = 2 * size / (size + math.hypot(size, 2 * bias_scale)) if size else 0.0
    with np.errstate(all="ignore"):
        figures = np.array(contrasted(pair, "ratio" if sd is None else "difference")[:3])
        logs = np.log(figures) if sd is None else _LOG_RATIO_OF_AN_SD * figures / sd
        # The limit that is nearer to no effect, or that itself if the interval holds it.
        ratios = np.exp(np.abs([logs[0], np.clip(0, logs[1], logs[2])]))
    e_values = (
        x + math.sqrt(x) * math.sqrt(x - 1) if math.isfinite(x) else None for x in ratios.tolist()
    )
    return Sensitivity._make([*e_values, robustness])
