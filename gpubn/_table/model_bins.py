"""Bins for a continuous variable of a network, from numbers that the network drew."""

from dataclasses import replace

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError
from gpubn._names import name_key
from gpubn._table.bin_means import find_bin_means
from gpubn._table.binning import find_cuts, with_cuts
from gpubn._table.options import Options, TimeCuts
from gpubn._table.scales import Tally
from gpubn._table.variable import DEFAULT_BINS, TIME_KINDS, Variable

# A point mass gets a bin of its own if it would fill this share of one, and if no other bin then
# holds more than so many times its share.
_MASS_SHARE, _FULLEST = 0.2, 2.0
# A cut may move past this share of a bin's numbers, if its name becomes shorter.
_SLACK = 0.02


def cut_as_asked(variable: Variable, numbers: Floats, options: Options) -> Variable:
    """The variable in the bins that `options` ask for: at given points, or at quantiles."""
    bins, (distinct, counts) = options.bins.of(variable.name), Tally.of(numbers)
    is_time = variable.kind in TIME_KINDS
    if isinstance(bins, tuple) and isinstance(bins, TimeCuts) == is_time:
        cuts = tuple(bins)
    elif isinstance(bins, tuple) and name_key(variable.name) in options.bins.own:
        wanted = "dates or times, such as '2024-01-31' or '12:00'" if is_time else "numbers"
        raise GpubnError(f"The cut points for {variable.name!r} must be {wanted}.")
    else:
        n_bins = bins if isinstance(bins, int) else DEFAULT_BINS
        masses = [mass.number for mass in variable.scale.masses] if variable.scale else []
        cuts = _quantile_cuts(variable, distinct, counts, np.isin(distinct, masses), n_bins)
    means = find_bin_means(distinct, counts, counts, cuts)
    return replace(with_cuts(variable, cuts), bin_means=means)


def _quantile_cuts(
    variable: Variable, numbers: Floats, counts: Floats, is_mass: Flags, n_bins: int
) -> tuple[float, ...]:
    """Masses get bins of their own, as long as enough bins are left for the rest."""
    shares = counts / counts.sum()
    is_mass = is_mass & (shares * n_bins >= _MASS_SHARE)
    # A mass between other numbers costs two cuts, so it is the first to go.
    worth = shares + np.isin(numbers, numbers[[0, -1]])
    while True:
        weights = np.where(is_mass, counts.sum(), counts)
        cuts = find_cuts(numbers, weights, variable.kind, "quantile", n_bins)
        fullest = np.bincount(np.searchsorted(cuts, numbers), shares * ~is_mass).max()
        if not is_mass.any() or fullest * n_bins <= _FULLEST:
            break
        is_mass[np.where(is_mass, worth, np.inf).argmin()] = False
    if variable.kind in TIME_KINDS:
        return cuts
    return tuple(sorted({_shortened(cut, numbers, counts, is_mass, n_bins) for cut in cuts}))


def _shortened(cut: float, numbers: Floats, counts: Floats, is_mass: Flags, n_bins: int) -> float:
    """The cut with the fewest digits that gives about the same bins. One beside a mass stays."""
    place = int(numbers.searchsorted(cut, "right"))
    if is_mass[place - 1 : place + 1].any():
        return cut
    for digits in range(1, 16):
        short = float(f"{cut:.{digits}g}")
        passed = slice(*sorted([place, int(numbers.searchsorted(short, "right"))]))
        if counts[passed].sum() * n_bins <= _SLACK * counts.sum():
            return short
    return cut
