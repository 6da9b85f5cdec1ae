"""Where the numbers lay inside each bin, so that a bin can be turned back into a number."""

from itertools import pairwise
from typing import Any

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._errors import warn
from gpubn._table.scales import decimals_of
from gpubn._table.types.dates import DAY
from gpubn._table.types.numerals import EXACT_FLOATS
from gpubn._table.variable import TIME_KINDS, BinMeans, Variable

_SLICES = 20
# A slice's mean is saved with the model, so it has to hide among this many observations.
_LEAST_IN_SLICE = 5
_ROUNDING = 1e-6


def find_bin_means(
    numbers: Floats, weights: Floats, counts: Floats, cuts: tuple[float, ...]
) -> BinMeans:
    """`numbers` rise. Each has a weight, and a count of the observations that hold it."""
    if not (is_seen := np.isfinite(numbers) & (weights > 0)).all():
        numbers, weights, counts = numbers[is_seen], weights[is_seen], counts[is_seen]
    ends = [0, *numbers.searchsorted(cuts, side="right").tolist(), len(numbers)]
    bins = (slice(*pair) for pair in pairwise(ends))
    means = (_slice_means(numbers[own], weights[own], counts[own]) for own in bins)
    return BinMeans(tuple(means), decimals_of(numbers))


def _slice_means(numbers: Floats, weights: Floats, counts: Floats) -> tuple[float, ...]:
    """No slice is made of a single observation, and a bin that holds only one has no slices."""
    is_single = counts < 1 + _ROUNDING
    if len(numbers) < 2:
        return tuple(numbers[~is_single].tolist())
    # The integral of the quantile function is linear between the cumulative weights.
    totals, integral = np.zeros((2, len(numbers) + 1))
    weights.cumsum(out=totals[1:])
    (weights * (numbers - numbers[0])).cumsum(out=integral[1:])
    heaviest = weights.max(where=is_single, initial=totals[-1] / (4 * _SLICES)) / totals[-1]
    n_slices = max(1, int(min(_SLICES, counts.sum() / _LEAST_IN_SLICE, 0.5 / heaviest) + _ROUNDING))
    width, low, high = totals[-1] / n_slices, float(numbers[0]), float(numbers[-1])
    at_ends = np.interp(np.arange(n_slices + 1) * width, totals, integral)
    means = (low + (at_ends[1:] - at_ends[:-1]) / width).tolist()
    return tuple(sorted(min(max(float(f"{mean:.12g}"), low), high) for mean in means))


def means_by_bin(variable: Variable) -> Floats:
    return np.array([points.mean() for points in _points(variable)])


def mean_of_bins(variable: Variable, chances: Floats) -> Floats:
    """The mean number for each row of `chances[row, state]`; NaN where no bin has any chance."""
    means = means_by_bin(variable)
    with np.errstate(invalid="ignore"):
        return np.asarray(chances[:, : len(means)] @ means / chances[:, : len(means)].sum(axis=1))


def drawn_numbers(variable: Variable, codes: Codes, rng: np.random.Generator) -> Floats:
    """A number from each row's bin, or NaN where the state is no bin.

    The quantile function runs straight from one slice's mean to the next, which keeps the bin's
    mean, and most of the weight of a value that many rows share.
    """
    assert variable.cuts is not None
    numbers, uniforms = np.full(len(codes), np.nan), rng.random(len(codes))
    for code, points in enumerate(_points(variable)):
        rows = np.flatnonzero(codes == code)
        numbers[rows] = np.interp(uniforms[rows] * len(points) - 0.5, range(len(points)), points)
    rounded = rounded_like(variable, numbers)
    return np.where(np.searchsorted(variable.cuts, rounded) == codes, rounded, numbers)


def rounded_like(variable: Variable, numbers: Floats) -> Floats:
    """Numbers with no more digits than the column had."""
    if variable.kind == "date":
        return np.asarray(np.rint(numbers / DAY) * DAY)
    record = variable.bin_means or variable.scale
    decimals = 0 if variable.kind == "integer" else record.decimals if record else None
    return numbers if decimals is None else numbers.round(decimals)


def as_quantities(variable: Variable, numbers: Floats) -> Any:
    """An array of the column's own kind: dates, durations, integers or floats."""
    if variable.kind in TIME_KINDS:
        unit = "m8[us]" if variable.kind == "time" else "M8[us]"
        return np.rint(numbers * 1e6).astype(unit)
    is_whole = (np.abs(numbers) < EXACT_FLOATS) & (numbers == np.rint(numbers))
    return numbers.astype(np.int64) if variable.kind == "integer" and is_whole.all() else numbers


def _points(variable: Variable) -> list[Floats]:
    """Each bin's slices. One with no record is filled evenly, and at an end, near its cut."""
    cuts = list(variable.cuts or (0.0,))
    width = float(np.diff(cuts).mean()) if len(cuts) > 1 else DAY if variable.kind == "date" else 1
    ends = [cuts[0] - width, *cuts, cuts[-1] + width]
    evenly = [np.linspace(low, high, _SLICES + 1)[1:] for low, high in pairwise(ends)]
    if variable.bin_means is not None:
        pairs = zip(variable.bin_means.means, evenly, strict=False)
        return [np.array(means) if means else even for means, even in pairs]
    warn(
        f"This network does not record which numbers lay in the bins of {variable.name!r}, so "
        "they are guessed from the cut points. Learn it again from the table to record them."
    )
    return evenly
