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
        for kind in ("sine", "cosine")[2 * number == period :]
    ]


def n_harmonics(family: Reduced, period: float, given: Sequence[Hashable], level: float) -> int:
    """0 unless a test finds the season at this level. AIC then chooses, as suits a forecast."""
    from scipy.special import chdtrc

    columns = family.columns
    ladder = (waves(period, n) for n in range(1, waves(period)[-1].number + 1))
    tried = [own for own in ladder if columns.has_room([*given, *own])]
    if not tried or not len(columns.child):
        return 0
    gains = np.array([family.nats([*given, *own]) for own in tried]) - family.nats(given)
    sizes = np.array([len(own) for own in tried])
    # Bartlett's correction, without which a short table shows seasons by chance.
    shares = 1 - (columns.width(given) + sizes / 2 + 2) / columns.n_rows
    statistics, dof = 2 * gains.clip(0) * shares, sizes * len(columns.child)
    is_found = chdtrc(dof, statistics).min() < level / len(tried)
    return int(np.argmax(statistics - 2 * dof)) + 1 if is_found else 0


def period_of(residuals: Floats, ticks: Integers, longest: int, level: float) -> int | None:
    """The whole period at which `residuals[column, row]` repeat most clearly, if any does."""
    from scipy.special import chdtri

    is_late = ticks > ticks.max(initial=0) - _STEPS_SCANNED
    residuals, ticks = residuals[residuals[:, is_late].any(axis=1)][:, is_late], ticks[is_late]
    if not len(residuals):
        return None
    lines = [np.ones(len(ticks)), *(residuals / np.sqrt((residuals**2).mean(axis=1))[:, None])]
    by_tick = np.array([np.bincount(ticks - ticks.min(), line) for line in lines])
    best, found = 0.0, None
    for period in range(2, longest + 1):
        padded = np.pad(by_tick, ((0, 0), (0, -by_tick.shape[1] % period)))
        counts, *sums = padded.reshape(len(lines), -1, period).sum(axis=1)
        # A shift for each phase finds a spike, and the first harmonic a smooth wave.
        tests = [((np.square(sums) / counts.clip(1)).sum(), period - 1)]
        if period > 2:
            tests.append((2 * (np.abs(np.fft.rfft(sums)[:, 1]) ** 2).sum() / len(ticks), 2))
        for statistic, dof in tests:
            if (excess := statistic - chdtri(dof * len(sums), level / longest / 2)) > best:
                best, found = excess, period
    return found
