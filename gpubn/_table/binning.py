"""Cut points for a numeric column, and a dataset's columns under other ones.

A dataset keeps the numbers behind its bins, so a fold is cut again without reading a cell.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Decimal
from itertools import pairwise
from math import ceil, floor
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._names import Name
from gpubn._table.bin_means import find_bin_means
from gpubn._table.encoding import Encoded, with_missing_as_state
from gpubn._table.hartemink_bins import Merging, hartemink_starts
from gpubn._table.mdl_bins import mdl_boundaries
from gpubn._table.raw import Indices, from_numbers
from gpubn._table.types.dates import DAY
from gpubn._table.types.notation import Notation
from gpubn._table.types.numerals import LONG_NUMBER
from gpubn._table.types.quantities import quantity_label
from gpubn._table.variable import DEFAULT_BINS, MAX_STATES, MISSING_CODE, TIME_KINDS, Variable

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

# Hartemink's method starts from so many quantile bins for each one that is wanted.
_FINER = 5
# Quantiles tell no more numbers apart, which is as many as a table in blocks keeps of a column.
MAX_VALUES = 1 << 16


class Binning(NamedTuple):
    """How a column's cut points are found from its rows."""

    method: str = "quantile"
    # For "mdl" it is only a limit.
    n_bins: int = DEFAULT_BINS
    # The column that "mdl" is to predict.
    target: Name | None = None


class RankedNumbers(NamedTuple):
    """A numeric column, sorted once for all the ways in which it is cut."""

    # Distinct and rising. Not all of them need occur.
    values: Floats
    # Each row's place among them, or -1 for a word or a missing value.
    ranks: Indices

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        column = from_numbers(None, numbers)
        return cls(np.asarray(column.values), column.indices)

    def take(self, rows: Indices | Codes) -> Self:
        return self._replace(ranks=self.ranks[rows])

    def numbers(self) -> Floats:
        """Each row's number, or NaN."""
        return np.asarray(np.append(self.values, np.nan)[self.ranks])

    def totals(self, weights: Floats | None) -> Floats:
        """The weight behind each value."""
        shifted = np.add(self.ranks, 1, dtype=np.intp)
        return np.bincount(shifted, weights, len(self.values) + 1)[1:].astype(np.float64)

    def seen(self, weights: Floats | None) -> tuple[Floats, Floats]:
        """The values that have any weight, and their weights."""
        totals = self.totals(weights)
        return self.values[totals > 0], totals[totals > 0]


def with_cuts(variable: Variable, cuts: Sequence[float]) -> Variable:
    """The variable with these bins. Its states for words and for missing values follow them."""
    n_numbers = variable.n_bins or variable.without_missing_state().arity
    notation = Notation.of(variable)
    ends = [quantity_label(cut, notation) for cut in cuts]
    # Names without spaces or commas, so that every network format can hold them.
    inner = [f"({low}..{high}]" for low, high in pairwise(ends)]
    bins = [f"<={ends[0]}", *inner, f">{ends[-1]}"] if ends else ["any"]
    return variable.as_discrete((*bins, *variable.states[n_numbers:]), tuple(cuts))


def find_cuts(
    numbers: Floats, counts: Floats, kind: str | None, method: str, n_bins: int
) -> tuple[float, ...]:
    """Cut points from one column alone. `numbers` rise, and `counts` holds the weight of each."""
    is_width = method == "width"
    if not is_width and len(numbers) > MAX_VALUES:
        cells = coarse_cells(numbers)[0]
        numbers = numbers[np.diff(cells, append=-1) != 0]
        counts = np.bincount(cells, counts).astype(np.float64)
    cuts = _width_cuts(numbers, n_bins) if is_width else quantile_cuts(numbers, counts, n_bins)
    if kind == "integer" and not is_width:
        return tuple(_round_if_long(cut, numbers) for cut in cuts)
    return _round_times(cuts, numbers) if kind in TIME_KINDS else cuts


def coarse_cells(numbers: Floats, shift: int = 0) -> tuple[Integers, int]:
    """Each rising number's cell, and how many last bits must go to leave so few cells.

    The cells depend on no other number, so those of two blocks can be joined.
    """
    bits = (numbers.astype(np.float64) + 0.0).view(np.int64)
    keys = np.where(bits < 0, ~bits ^ np.int64(-1 << 63), bits)

    def is_new(shift: int) -> Flags:
        return np.asarray(np.diff(keys >> shift, prepend=keys[:1] >> shift) != 0)

    shift = bisect_left(range(64), True, shift, key=lambda x: is_new(x).sum() < MAX_VALUES - 1)
    return np.cumsum(is_new(shift)), shift


def discretised(
    dataset: Dataset,
    binnings: Mapping[int, Binning | None],
    weights: Floats | None,
    classes: Codes | None = None,
    *,
    bin_means: bool = True,
) -> Dataset:
    """Every row under the cut points that the rows with a weight give. None means no bins.

    `classes` is what "mdl" predicts, in place of each binning's own target.
    """
    columns = {at: dataset.ranked(at) for at in binnings}
    variables, goals = {}, {}
    for at, binning in binnings.items():
        old = dataset.variables[at]
        if binning is None:
            variables[at] = old.as_continuous()
            continue
        if binning.method == "mdl" and classes is None:
            classes = _classes(dataset, binnings, binning.target, weights)
        variables[at] = with_cuts(old, _cuts(old, columns[at], binning, weights, classes))
        if binning.method == "hartemink":
            goals[at] = Merging(variables[at].n_bins, binning.n_bins)
    if goals:
        fine = recoded(dataset, variables, columns)
        for at, starts in hartemink_starts(fine, goals, weights).items():
            cuts = variables[at].cuts or ()
            variables[at] = with_cuts(variables[at], [cuts[start - 1] for start in starts[1:]])
    if bin_means:
        counts = None if weights is None else dataset.observations(weights)
        for at, variable in variables.items():
            if variable.cuts is not None:
                column = columns[at]
                totals = column.totals(weights), column.totals(counts)
                means = find_bin_means(column.values, *totals, variable.cuts)
                variables[at] = replace(variable, bin_means=means)
    return recoded(dataset, variables, columns)


def recoded(
    dataset: Dataset, variables: Mapping[int, Variable], columns: Mapping[int, RankedNumbers]
) -> Dataset:
    """The dataset in which these numeric columns have other bins, or are continuous."""
    if not variables:
        return dataset
    codes = dataset.codes.copy()
    numbers = {at: dataset.numbers_of(at) for at in dataset.continuous if at not in variables}
    for at, new in variables.items():
        old, column = dataset.variables[at], columns[at]
        if new.continuous:
            numbers[at] = column.numbers()
            codes[at] = Encoded.of_numbers(new, numbers[at]).codes
            continue
        # A word or a missing value keeps its state, wherever that now stands.
        places = {state: code for code, state in enumerate(new.states) if code >= new.n_bins}
        others = np.full(MISSING_CODE + 1, MISSING_CODE, np.uint8)
        others[: old.arity] = [places.get(state, MISSING_CODE) for state in old.states]
        bins = np.append(np.searchsorted(new.cuts or (), column.values), 0).astype(np.uint8)
        others = with_missing_as_state(new, others)
        codes[at] = np.where(column.ranks < 0, others[codes[at]], bins[column.ranks])
    # The numbers of a column that had no bins are nowhere else.
    unbinned = (at for at, new in variables.items() if dataset.variables[at].cuts is None)
    return replace(
        dataset,
        variables=tuple(variables.get(at, old) for at, old in enumerate(dataset.variables)),
        codes=codes,
        numbers=np.array([numbers[at] for at in sorted(numbers)]) if numbers else None,
        has_missing=bool(codes.max(initial=0) == MISSING_CODE),
        source=dataset.source.with_numbers({dataset.names[at]: columns[at] for at in unbinned}),
    )


def _classes(
    dataset: Dataset, binnings: Mapping[int, Binning | None], target: Name, weights: Floats | None
) -> Codes:
    """The states of the column that "mdl" predicts. A measurement is cut first."""
    at = dataset.index.position(target, "bin_target")
    if binning := binnings.get(at) or (Binning() if dataset.variables[at].continuous else None):
        dataset, at = discretised(dataset.select([at]), {0: binning}, weights, bin_means=False), 0
    return dataset.observed_codes(at)


def _cuts(
    variable: Variable,
    column: RankedNumbers,
    binning: Binning,
    weights: Floats | None,
    classes: Codes | None,
) -> Sequence[float]:
    (values, ranks), (method, n_bins, _) = column, binning
    # The column's other states and one for missing values must fit beside the bins.
    room = MAX_STATES - 1 - (with_cuts(variable, ()).arity - 1)
    if method == "hartemink":
        # Values that fill a bin of their own can double the number of quantile bins.
        n_bins = max(n_bins, min(_FINER * n_bins, room // 2))
    if method != "mdl":
        return find_cuts(*column.seen(weights), variable.kind, method, n_bins)
    assert classes is not None
    own = np.ones(len(ranks)) if weights is None else weights
    rows = (ranks >= 0) & (classes != MISSING_CODE) & (own > 0)
    known = ranks[rows].astype(np.int64), classes[rows].astype(np.int64), own[rows]
    boundaries = mdl_boundaries(*known, min(n_bins, room))
    cuts = [_midway_cut(values[low], values[high]) for low, high in boundaries]
    cuts = [cut for cut in cuts if np.isfinite(cut)]
    return _round_times(cuts, column.seen(weights)[0]) if variable.kind in TIME_KINDS else cuts


def _width_cuts(numbers: Floats, n_bins: int) -> tuple[float, ...]:
    """Cuts at equal steps from the least to the greatest finite one of the rising `numbers`."""
    finite = numbers[np.isfinite(numbers)]
    if len(finite) < 2:
        return ()
    shares = np.arange(1, n_bins) / n_bins
    cuts = finite[0] * (1 - shares) + finite[-1] * shares
    return tuple(sorted({float(f"{cut:.14g}") for cut in cuts}))


def quantile_cuts(numbers: Floats, counts: Floats, n_bins: int) -> tuple[float, ...]:
    """Cuts that give each bin about the same count. `numbers` rise, and each was seen.

    A number that fills more than a bin's share gets a bin of its own, and the other bins are
    shared out among the stretches between such numbers. Each stretch needs at least one, so there
    can be more than `n_bins`.
    """
    if len(numbers) <= n_bins:
        starts = set(range(len(numbers)))
    else:
        heavy = np.flatnonzero(counts * n_bins > counts.sum()).tolist()
        starts = {0, *heavy, *(place + 1 for place in heavy)} - {len(numbers)}
        edges = [*sorted(starts), len(numbers)]
        stretches = [slice(*ends) for ends in pairwise(edges) if ends[0] not in heavy]
        shares = _share_out(counts, stretches, n_bins - len(heavy))
        for stretch, share in zip(stretches, shares, strict=True):
            starts.update(stretch.start + start for start in _even_starts(counts[stretch], share))
    cuts = (_shortest_between(numbers[start - 1], numbers[start]) for start in sorted(starts - {0}))
    # Very long integers that differ can be equal as floats.
    return tuple(dict.fromkeys(cut for cut in cuts if np.isfinite(cut)))


def _midway_cut(low: float, high: float) -> float:
    """A cut with a short name near the middle of two values."""
    middle = low / 2 + high / 2 if np.isfinite([low, high]).all() else low
    for digits in range(4, 17):
        cut = float(f"{middle:.{digits}g}")
        # Later rows of single precision are compared in that precision.
        with np.errstate(over="ignore", invalid="ignore"):
            if abs(cut - middle) <= (high - low) / 20 and np.float32(cut) < np.float32(high):
                return cut if cut >= low else float(low)
    return _shortest_between(low, high)


def _round_times(cuts: Sequence[float], seconds: Floats) -> tuple[float, ...]:
    """Move each cut to a whole day, hour, minute or second, where no value changes its bin."""
    rounded = set()
    for cut in cuts:
        above = int(np.searchsorted(seconds, cut, side="right"))
        low, high = seconds[above - 1], seconds[min(above, len(seconds) - 1)]
        near = (step(cut / unit) * unit for unit in (DAY, 3600, 60, 1) for step in (floor, ceil))
        rounded.add(float(next((moved for moved in near if low <= moved < high), low)))
    return tuple(sorted(rounded))


def _share_out(counts: Floats, stretches: list[slice], n_bins: int) -> list[int]:
    """Give each stretch one bin, then each further bin to the one whose bins are fullest."""
    totals = np.array([counts[stretch].sum() for stretch in stretches])
    lengths = np.array([stretch.stop - stretch.start for stretch in stretches])
    shares = np.ones(len(stretches), dtype=np.int64)
    for _ in range(n_bins - len(stretches)):
        shares[np.argmax(np.where(shares < lengths, totals / shares, 0))] += 1
    return [int(share) for share in shares]


def _even_starts(counts: Floats, n_bins: int) -> list[int]:
    """Where the second and later bins start, each as near to its quantile as ties allow."""
    running = np.cumsum(counts)
    starts = [0]
    for step in range(1, n_bins):
        goal = running[-1] * step / n_bins
        last = int(np.searchsorted(running, goal))
        if last and goal - running[last - 1] < running[last] - goal:
            last -= 1
        starts.append(min(max(last + 1, starts[-1] + 1), len(counts) - (n_bins - step)))
    return starts[1:]


def _shortest_between(low: float, high: float) -> float:
    """A cut in [low, high) that makes a short name: `low` if it is short, else `low` rounded up."""
    if not np.isfinite(low) or low == int(low):
        return float(low)
    return _rounded_up(low, high)


def _round_if_long(cut: float, numbers: Floats) -> float:
    """A cut at a long number would show one row's key. No value changes its bin."""
    above = min(int(numbers.searchsorted(cut, side="right")), len(numbers) - 1)
    return _rounded_up(cut, numbers[above]) if cut >= LONG_NUMBER else cut


def _rounded_up(low: float, high: float) -> float:
    """`low` with as few digits as keep it below `high`."""
    exact = Decimal(repr(float(low)))
    with np.errstate(over="ignore"):
        # Rows of single precision are compared in that precision.
        compared = np.float32 if all(float(np.float32(x)) == x for x in (low, high)) else np.float64
    for digits in range(4, 17):
        unit = Decimal(1).scaleb(exact.adjusted() + 1 - digits)
        if compared(cut := float(exact.quantize(unit, ROUND_CEILING))) < high:
            return cut
    return float(low)
