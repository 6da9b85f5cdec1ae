"""How a classifier may see the numeric columns: as bins of two kinds, or as numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, held_warnings, warn
from gpubn._names import Name
from gpubn._prediction.folds import rows_at, weights_of
from gpubn._table.census import FEW_VALUES
from gpubn._table.column import Column, Origin, RawTable
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.filling import fill_gaps, left_open
from gpubn._table.journal import shortened
from gpubn._table.labels import find_labels
from gpubn._table.measurements import MAX_MAGNITUDE
from gpubn._table.notation import Notation
from gpubn._table.options import Options
from gpubn._table.prepare import prepare
from gpubn._table.rebinning import (
    Binning,
    Ranked,
    asked_binning,
    ranked_columns,
    rebinned,
    with_spreads,
)
from gpubn._table.variable import MAX_STATES, MISSING_STATE, NUMERAL_KINDS, Variable

_QUANTILES = 10
# A column with more missing values keeps its bins, and with them a state for those.
_MAX_MISSING_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Views:
    dataset: Dataset
    target: int
    # The binned columns about which the user said nothing, and those binned as the user asked.
    free: dict[int, Ranked]
    fixed: dict[int, Binning]

    @classmethod
    def of(cls, sheet: RawTable, target: Name, preparation: Mapping[str, Any]) -> Self:
        """A numeric column is free unless `preparation` says how it is to be treated."""
        given: Any = left_open(preparation)
        asked = Options(given)
        if asked.intervention is not None:
            raise GpubnError('The method "select" cannot use interventions. Choose another method.')
        named = {*asked.bins.own, *asked.bin_method.own, *asked.states, *asked.as_text}
        named |= asked.continuous
        is_open = not (asked.asked_bins_for_all or asked.finds_continuous)
        is_open &= not isinstance(given.get("bin_method"), str)
        if is_open:
            # Whole numbers are binned too, which keeps their order and their values at hand.
            numeric = [
                str(name)
                for at, name in enumerate(sheet.names)
                if asked.wants(name) and str(name) not in named
                if _is_numeric(sheet.load(at), asked.notation(name))
            ]
            given["bin_method"] = dict.fromkeys(numeric, "quantile") | asked.bin_method.own
        options = Options(given)
        with held_warnings():  # They would speak of bins that are only a draft.
            prepared = prepare(sheet, options)
        if prepared.dataset.doubts:
            warn(shortened(prepared.dataset.doubts))
        dataset, free, fixed = prepared.dataset, {}, {}
        for at, column in ranked_columns(sheet, prepared.rows, dataset).items():
            if is_open and str(dataset.names[at]) not in named:
                free[at] = column
            elif binning := asked_binning(dataset.variables[at], column, options):
                fixed[at] = binning
        return cls(dataset, dataset.index.position(target), free, fixed)

    @property
    def names(self) -> list[str]:
        if self.dataset.continuous:
            return ["numbers"]
        if not self.free:
            return ["given"]
        return ["mdl", "quantile", *["numbers"] * any(map(self._can_be_number, self.free))]

    @property
    def n_classes(self) -> int:
        return int(self.dataset.arities[self.target])

    def n_columns(self, view: str) -> int:
        """About how many columns the features give a regression."""
        widths = np.maximum(self.dataset.arities - 1, self.dataset.arities == 0)
        widths[list(self.free)] = [_n_quantiles(column) - 1 for column in self.free.values()]
        widths[self._as_numbers(view)], widths[self.target] = 1, 0
        return int(widths.sum())

    def n_numbers(self, view: str) -> int:
        return len(self.dataset.continuous) + len(self._as_numbers(view))

    def distinct(self) -> Self:
        """Each row once, with its weight, in an order that ignores the table's."""
        dataset = self.dataset
        columns = [*self.free.values(), *(binning.column for binning in self.fixed.values())]
        keys = [*dataset.codes, *(column.ranks for column in columns)]
        keys += [np.nan_to_num(dataset.numbers_of(at)) for at in dataset.continuous]
        order = np.lexsort([weights_of(dataset), *keys])
        is_first = np.arange(len(order)) == 0
        for key in keys:
            is_first[1:] |= np.diff(key[order]) != 0
        starts = np.flatnonzero(is_first)
        totals = np.add.reduceat(weights_of(dataset)[order], starts)
        return self._at(order[starts], totals)

    def weighed(self, weights: Floats) -> Self:
        """The rows that have any of these weights."""
        rows = np.flatnonzero(weights > 0)
        return self._at(rows, weights[rows])

    def seen_as(self, view: str, weights: Floats) -> Dataset:
        """Every row, under the cut points that the rows with a weight give."""
        as_numbers = self._as_numbers(view)
        binnings = dict(self.fixed)
        for at, column in self.free.items():
            if view == "quantile":
                binnings[at] = Binning(column, "quantile", _n_quantiles(column))
            elif at not in as_numbers:
                binnings[at] = Binning(column, "mdl", MAX_STATES)
        dataset = rebinned(self.dataset, binnings, weights, self.dataset.codes[self.target])
        if view == "numbers":
            dataset = self._with_numbers(dataset, as_numbers, weights)
        return _filled(dataset)

    def in_full(self, view: str) -> Dataset:
        """For the last fit, from all rows."""
        weights = weights_of(self.dataset)
        columns = self.free | {at: binning.column for at, binning in self.fixed.items()}
        return with_spreads(self.seen_as(view, weights), columns, weights)

    def _as_numbers(self, view: str) -> list[int]:
        return [at for at in self.free if view == "numbers" and self._can_be_number(at)]

    def _can_be_number(self, at: int) -> bool:
        variable, column = self.dataset.variables[at], self.free[at]
        words = set(variable.states[len(variable.cuts or ()) + 1 :]) - {MISSING_STATE}
        missing_share = np.average(column.ranks < 0, weights=self.dataset.weights)
        is_moderate = np.abs(column.values[[0, -1]]).max() < MAX_MAGNITUDE
        return bool(not words and is_moderate and missing_share <= _MAX_MISSING_SHARE)

    def _with_numbers(self, dataset: Dataset, positions: list[int], weights: Floats) -> Dataset:
        """A missing number counts as its column's mean."""
        lines = {at: dataset.numbers_of(at) for at in dataset.continuous}
        lines |= {at: self.free[at].numbers() for at in positions}
        numbers = np.array([lines[at] for at in sorted(lines)]).reshape(-1, dataset.n_rows)
        for line in numbers:
            known = ~np.isnan(line) & (weights > 0)
            line[np.isnan(line)] = line[known] @ weights[known] / (weights[known].sum() or 1)
        codes = dataset.codes.copy()
        codes[list(lines)] = 0
        variables = (_continuous(x) if at in lines else x for at, x in enumerate(dataset.variables))
        return replace(dataset, variables=tuple(variables), codes=codes, numbers=numbers)

    def _at(self, rows: Integers, weights: Floats) -> Self:
        def of(column: Ranked) -> Ranked:
            return Ranked(column.values, column.ranks[rows])

        return replace(
            self,
            dataset=rows_at(self.dataset, rows, weights),
            free={at: of(column) for at, column in self.free.items()},
            fixed={at: own._replace(column=of(own.column)) for at, own in self.fixed.items()},
        )


def _n_quantiles(column: Ranked) -> int:
    """A column with few values gets a bin for each."""
    return max(len(column.values), 1) if len(column.values) <= FEW_VALUES else _QUANTILES


def _is_numeric(column: Column, notation: Notation) -> bool:
    """Numerals in a file are numbers. In a frame, text and categories are labels."""
    if column.origin is not Origin.FILE and isinstance(column.values, list):
        return False
    labels = find_labels(column.for_notation(notation, binned=True), notation)
    is_numeral = labels.numbers is not None and labels.notation.kind in NUMERAL_KINDS
    return is_numeral and len(labels.values) > 2


def _continuous(variable: Variable) -> Variable:
    return replace(Notation.of(variable).variable(variable.name, ()), continuous=True)


def _filled(dataset: Dataset) -> Dataset:
    """States that were left open are drawn from their columns' distributions."""
    if dataset.has_missing and (dataset.codes == MISSING_CODE).any():
        dataset = replace(dataset, codes=dataset.codes.copy())
        fill_gaps(dataset, None, Options({"missing": "marginal"}))
    return replace(dataset, has_missing=False)
