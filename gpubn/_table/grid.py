"""Matching the times at which readings were taken to the steps for which they were meant."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers

# A reading may miss its step by this share of one, such as two days of a week.
TOLERANCE = 0.3
# More steps than any lag or forecast reaches. Subjects lie this far apart on the timeline.
_FAR = 1 << 30
# So many rows on either side show where the steps lie around a row.
NEIGHBOURS = 6
# After a pause of so many steps, the readings may keep to a new schedule.
_PAUSE = 2.5


class Grid(NamedTuple):
    """Each array lists the rows that have a step of their own."""

    kept: Integers
    # These differ by the number of steps between two rows of a subject.
    places: Integers
    # By what share of a step each came late.
    delays: Floats


def fit_grid(steps: Floats, subjects: Integers) -> Grid:
    """`steps` are the times in steps, by subject and then rising.

    As with the visit windows of a trial, each row goes to the nearest step. It is a stray if it is
    far from any, or if another is nearer.
    """
    is_first = np.diff(subjects, prepend=-1) != 0
    gaps = np.diff(steps, prepend=steps[0])
    if are_whole(gaps[~is_first], 1e-6).all():  # The commonest case, and far quicker.
        return Grid(np.arange(len(steps)), _jumps(steps, subjects).cumsum(), np.zeros(len(steps)))
    runs = np.cumsum(is_new := is_first | (gaps > _PAUSE))
    # A late visit may also put off all that follow, so a run whose gaps fit is left whole.
    is_odd = ~is_new & ~are_whole(gaps)
    is_even = np.bincount(runs, is_odd)[runs] == 0
    delays = _delays(steps, runs)
    misses = np.abs(delays)
    # The more the readings scatter, the further off one must be to be a stray.
    kept = np.flatnonzero(is_even | (misses <= max(TOLERANCE, 3 * np.median(misses))))
    meant = np.where(is_even, steps, steps - delays)
    slots = np.cumsum(_jumps(meant[kept], subjects[kept]))
    nearest = np.lexsort((misses[kept].round(9), slots))
    kept = kept[nearest[np.diff(slots[nearest], prepend=-1) > 0]]
    places = np.maximum(_jumps(meant[kept], subjects[kept]), 1).cumsum()
    return Grid(kept, places, _delays(steps[kept], runs[kept]))


def are_whole(gaps: Floats, tolerance: float = TOLERANCE) -> Flags:
    return np.asarray(np.abs(gaps - np.maximum(np.rint(gaps), 1)) <= tolerance)


def _jumps(steps: Floats, subjects: Integers) -> Integers:
    gaps = np.clip(np.rint(np.diff(steps, prepend=0)), 0, _FAR).astype(np.int64)
    return np.where(np.diff(subjects, prepend=-1) == 0, gaps, _FAR)


def _delays(steps: Floats, runs: Integers) -> Floats:
    """Against the circular mean of the neighbours, since a logger may drift or be restarted."""
    turns = np.exp(2j * np.pi * (steps % 1))
    at, sums = np.arange(len(steps)), np.append(0, turns.cumsum())
    start, end = runs.searchsorted(runs), runs.searchsorted(runs, "right")
    near = sums[np.minimum(end, at + NEIGHBOURS + 1)] - sums[np.maximum(start, at - NEIGHBOURS)]
    # Where every other reading is an extra one, the whole run decides, or else the whole steps.
    overall = np.exp(1j * np.angle(sums[end] - sums[start] + 1e-4))
    return np.asarray(np.angle(turns * np.conj(near + 1.5 * overall)) / (2 * np.pi))
