"""New cut points for the binned columns of an encoded table.

This serves the methods that look at other columns, and the folds of cross-validation, whose cut
points must come from some of the rows alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from gpubn._arrays import Codes, Floats, Integers
from gpubn._names import NameIndex
from gpubn._table.bin_means import find_bin_means
from gpubn._table.binning import _midway_cut as midway_cut  # FORWARD
from gpubn._table.binning import _round_times as round_times
from gpubn._table.binning import _width_cuts as width_cuts
from gpubn._table.binning import quantile_cuts, with_cuts
from gpubn._table.column import Column, RawTable
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.hartemink_bins import Merging, hartemink_starts
from gpubn._table.labels import find_labels
from gpubn._table.mdl_bins import mdl_boundaries
from gpubn._table.notation import Notation
from gpubn._table.options import DEFAULT_BINS, Options
from gpubn._table.variable import MAX_STATES, MISSING_STATE, TIME_KINDS, Variable

# Hartemink's method starts from so many quantile bins for each one that is wanted.
_FINER = 5


class Ranked(NamedTuple):
    """The numbers behind a binned column."""

    # Distinct and rising.
    values: Floats
    # Each row's place among them, or -1 for a word or a missing value.
    ranks: Integers

    @classmethod
    def of(cls, variable: Variable, column: Column) -> Self:
        notation = replace(Notation.of(variable), kind=None)
        column = column.for_notation(notation, binned=True)
        return cls.of_numbers(find_labels(column, notation, allow_words=True).row_numbers(column))

    @classmethod
    def of_numbers(cls, numbers: Floats) -> Self:
        values, ranks = np.unique(numbers, return_inverse=True)
        return cls(values[~np.isnan(values)], np.where(np.isnan(numbers), -1, ranks))

    def numbers(self) -> Floats:
        """Each row's number, or NaN."""
        return np.asarray(np.append(self.values, np.nan)[self.ranks])

    def seen(self, weights: Floats | None) -> tuple[Floats, Floats]:
        """The values that have any weight, and their weights."""
        counts = np.bincount(self.ranks + 1, weights, len(self.values) + 1)[1:].astype(np.float64)
        return self.values[counts > 0], counts[counts > 0]


class Binning(NamedTuple):
    """How to cut one column."""

    column: Ranked
    method: str
    # For "mdl" it is only a limit.
    n_bins: int


def asked_binning(variable: Variable, column: Ranked, options: Options) -> Binning | None:
    """What the options say about a binned column; None if they give its cut points."""
    name, bins = variable.name, options.bins.of(variable.name)
    if bins == variable.cuts:
        return None
    method = options.method_for(name)
    if method == "mdl" and not (options.asked_bins_for_all or str(name) in options.bins.own):
        return Binning(column, method, MAX_STATES)
    return Binning(column, method, bins if isinstance(bins, int) else DEFAULT_BINS)


def ranked_columns(sheet: RawTable, rows: Integers | None, dataset: Dataset) -> dict[int, Ranked]:
    """The numbers behind every binned variable. `rows` are those of `sheet` that were kept."""
    index, found = NameIndex(sheet.names), {}
    for at, variable in enumerate(dataset.variables):
        if variable.cuts is not None:
            column = sheet.load(index.position(variable.name))
            found[at] = Ranked.of(variable, column if rows is None else column.through(rows))
    return found


def class_codes(variable: Variable, codes: Codes) -> Codes:
    """The codes with MISSING_CODE for the state of missing values, which is no class."""
    if MISSING_STATE not in variable.states[-1:]:
        return codes
    return np.where(codes == variable.arity - 1, np.uint8(MISSING_CODE), codes)


def rebinned(
    dataset: Dataset,
    binnings: Mapping[int, Binning],
    weights: Floats | None,
    classes: Codes | None = None,
) -> Dataset:
    """Every row under the cut points that the rows with a weight give. "mdl" needs `classes`."""
    if not binnings:
        return dataset
    cuts = {
        at: _first_cuts(binning, _room(dataset.variables[at]), weights, classes)
        for at, binning in binnings.items()
    }
    dataset = _with_cuts(dataset, binnings, cuts, weights)
    fine = {at: dataset.variables[at].cuts or () for at in binnings}
    goals = {
        at: Merging(len(fine[at]) + 1, binning.n_bins)
        for at, binning in binnings.items()
        if binning.method == "hartemink"
    }
    if not goals:
        return dataset
    starts = hartemink_starts(dataset, goals, weights)
    merged = {at: [fine[at][start - 1] for start in own[1:]] for at, own in starts.items()}
    return _with_cuts(dataset, binnings, merged, weights)


def with_spreads(
    dataset: Dataset, columns: Mapping[int, Ranked], weights: Floats | None
) -> Dataset:
    """With the record of where these columns' numbers lie in their bins, which `rebinned` drops."""
    variables = list(dataset.variables)
    for at, column in columns.items():
        if (cuts := variables[at].cuts) is not None:
            values, counts = column.seen(weights)
            means = find_bin_means(values, counts, counts, cuts)
            variables[at] = replace(variables[at], bin_means=means)
    return replace(dataset, variables=tuple(variables))


def _room(variable: Variable) -> int:
    """How many bins fit beside the column's other states."""
    return MAX_STATES - 1 - (variable.arity - len(variable.cuts or ()) - 1)


def _first_cuts(
    binning: Binning, room: int, weights: Floats | None, classes: Codes | None
) -> Sequence[float]:
    (values, ranks), method, n_bins = binning
    if method == "mdl":
        assert classes is not None
        weights = np.ones(len(ranks)) if weights is None else weights
        rows = (ranks >= 0) & (classes != MISSING_CODE) & (weights > 0)
        known = ranks[rows], classes[rows].astype(np.int64), weights[rows]
        boundaries = mdl_boundaries(*known, min(n_bins, room))
        cuts = (midway_cut(values[low], values[high]) for low, high in boundaries)
        return [cut for cut in cuts if np.isfinite(cut)]
    seen, counts = binning.column.seen(weights)
    if method == "width":
        return width_cuts(seen, n_bins)
    if method == "hartemink":
        # Values that fill a bin of their own can double the number of quantile bins.
        n_bins = max(n_bins, min(_FINER * n_bins, room // 2))
    return quantile_cuts(seen, counts, n_bins)


def _with_cuts(
    dataset: Dataset,
    binnings: Mapping[int, Binning],
    cuts: Mapping[int, Sequence[float]],
    weights: Floats | None,
) -> Dataset:
    variables, codes = list(dataset.variables), dataset.codes.copy()
    for at, own in cuts.items():
        old, column = variables[at], binnings[at].column
        if old.kind in TIME_KINDS:
            own = round_times(own, column.seen(weights)[0])
        n_old = len(old.cuts or ()) + 1
        variables[at] = with_cuts(old, own)
        bins = range(len(own) + 1)
        # The states for words and for missing values follow the bins.
        others = np.where(
            codes[at] == MISSING_CODE, MISSING_CODE, codes[at].astype(np.int16) - n_old + len(bins)
        )
        by_rank = np.searchsorted(own, column.values)
        codes[at] = np.where(column.ranks < 0, others, by_rank[column.ranks])
    return replace(dataset, variables=tuple(variables), codes=codes)
