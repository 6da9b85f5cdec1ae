"""Whether a variable has a season, how many harmonics it needs, and how long it is."""

from collections.abc import Hashable, Sequence

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._learning.dynamic.regression import Reduced
from gpubn._network.dynamic.inputs import Input

# A longer season has only its first harmonics.
MAX_SHORT_PERIOD, _MAX_HARMONICS = 31, 8
# A scan looks at so many of the last steps.
_STEPS_SCANNED = 8192


def waves(period: float, n_harmonics: int | None = None) -> list[Input]:
    """By default, all that are tried. At half the period, the sine is 0 at every step."""
    if n_harmonics is None:
        n_harmonics = int(period // 2 if period <= MAX_SHORT_PERIOD else _MAX_HARMONICS)
    return [
        Input(kind, period=period, number=number)
        for number in range(1, n_harmonics + 1)
        for kind in (["cosine"] if 2 * number == period else ["sine", "cosine"])
    ]


def n_harmonics(
    family: Reduced,
    period: float,
    parents: Sequence[Hashable],
    inputs: Sequence[Input],
    level: float,
) -> int:
    """0 unless an F-test finds the season at this level. Hannan and Quinn then choose."""
    from scipy.special import fdtrc

    columns, given = family.columns, [*parents, *inputs]
    ladder = (waves(period, n) for n in range(1, waves(period)[-1].number + 1))
    tried = [own for own in ladder if columns.has_room([*given, *own])]
    if not tried or not len(columns.child):
        return 0
    gains = np.array([family.nats([*given, *own]) for own in tried]) - family.nats(given)
    sizes, width = np.array([len(own) for own in tried]), len(columns.child)
    effect, spare = columns.design_effect(parents, [*inputs, *tried[-1]])
    # What each explains, in units of the variance that it leaves.
    ratios = np.expm1(2 * gains.clip(0) / columns.n_rows / width)
    statistics = ratios * (columns.n_rows - columns.width(given) - sizes - 1) / effect
    chances = fdtrc(sizes * width, (spare + sizes[-1] - sizes) * width, statistics / sizes)
    is_found = chances.min() < level / len(tried)
    costs = sizes * width * np.log(np.log(max(columns.n_rows, 16)))
    return int(np.argmax(gains / effect - costs)) + 1 if is_found else 0


def period_of(residuals: Floats, ticks: Integers, longest: int, level: float) -> int | None:
    """The whole period at which `residuals[column, row]` repeat most clearly, if any does.

    The rows of one time count as one, since a shock may strike all subjects at once.
    """
    from scipy.special import chdtri

    is_late = ticks > ticks.max(initial=0) - _STEPS_SCANNED
    residuals, ticks = residuals[residuals[:, is_late].any(axis=1)][:, is_late], ticks[is_late]
    if not len(residuals):
        return None
    counts = np.bincount(ticks := ticks - ticks.min())
    by_tick = np.array([np.bincount(ticks, line) for line in residuals]) / np.sqrt(counts.clip(1))
    by_tick /= np.maximum(np.linalg.norm(by_tick, axis=1, keepdims=True), 1e-300)
    lines, n_times = np.vstack([counts > 0, by_tick]), int(np.count_nonzero(counts))
    best, found = -np.inf, None
    for period in range(2, min(longest, n_times // 3) + 1):
        padded = np.pad(lines, ((0, 0), (0, -lines.shape[1] % period)))
        sizes, *sums = padded.reshape(len(lines), -1, period).sum(axis=1)
        # A shift for each phase finds a spike, and the first harmonic a smooth wave.
        tests = [((np.square(sums) / sizes.clip(1)).sum(axis=1), period - 1)]
        if period > 2:
            tests.append((2 * np.abs(np.fft.rfft(sums)[:, 1]) ** 2 / n_times, 2))
        for shares, dof in tests:
            statistic = -(n_times - dof / 2 - 3) * np.log1p(-shares.clip(max=1 - 1e-9)).sum()
            # BIC chooses among the significant ones, or a multiple would often win.
            bic = statistic - dof * len(sums) * np.log(n_times)
            if statistic > chdtri(dof * len(sums), level / longest / 2) and bic > best:
                best, found = bic, period
    return found
