"""How a classifier may see the numeric columns: as bins of two kinds, or as numbers."""

import numpy as np

from gpubn._names import name_key
from gpubn._table import FEW_VALUES, MAX_MAGNITUDE, MAX_STATES, MISSING_CODE, Binning, Dataset

_QUANTILES = 10
# A column with more missing values keeps its bins, and with them a state for those.
_MAX_MISSING_SHARE = 0.25


class Views:
    """They differ in the numeric columns about which the user has said nothing."""

    def __init__(self, dataset: Dataset, target: int) -> None:
        self._dataset, self.target, self.n_classes = dataset, target, int(dataset.arities[target])
        # For each such column, its number of quantile bins; and those that can stay numbers.
        self._quantiles: dict[int, int] = {}
        self._numbers: list[int] = []
        for at, variable in enumerate(dataset.variables):
            if at == target or not _is_tunable(dataset, at):
                continue
            values = dataset.ranked(at).seen(None)[0]
            # Whole numbers are binned too, which keeps their order.
            if variable.cuts is not None or len(values) > 2:
                is_few = len(values) <= FEW_VALUES
                self._quantiles[at] = max(len(values), 1) if is_few else _QUANTILES
                if (np.abs(values) < MAX_MAGNITUDE).all() and _has_mostly_numbers(dataset, at):
                    self._numbers.append(at)

    @property
    def names(self) -> list[str]:
        if self._dataset.continuous:
            return ["numbers"]
        if not self._quantiles:
            return ["given"]
        return ["mdl", "quantile", *["numbers"] * bool(self._numbers)]

    def n_numbers(self, view: str) -> int:
        return len(self._dataset.continuous) + len(self._numbers) * (view == "numbers")

    def n_columns(self, view: str) -> int:
        """About how many columns the features give a regression."""
        widths = np.maximum(self._dataset.arities - 1, self._dataset.arities == 0)
        widths[list(self._quantiles)] = [n_bins - 1 for n_bins in self._quantiles.values()]
        widths[self._numbers if view == "numbers" else []], widths[self.target] = 1, 0
        return int(widths.sum())

    def distinct(self) -> Dataset:
        """Each row once with its numbers and its weight, in an order that ignores the table's."""
        dataset = self._dataset
        binned = [*self._quantiles, *(at for at in dataset.binnings if at not in self._quantiles)]
        keys = [*dataset.codes, *(dataset.ranked(at).ranks for at in binned)]
        keys += [np.nan_to_num(dataset.numbers_of(at)) for at in dataset.continuous]
        order = np.lexsort([dataset.row_weights, *keys])
        is_first = np.arange(len(order)) == 0
        for key in keys:
            is_first[1:] |= np.diff(key[order]) != 0
        starts = np.flatnonzero(is_first)
        return dataset.take(order[starts], np.add.reduceat(dataset.row_weights[order], starts))

    def training_rows(self, view: str, rows: Dataset, *, bin_means: bool) -> Dataset:
        """These rows under cut points of their own, with no missing value."""
        binnings: dict[int, Binning | None] = {**rows.binnings}
        for at, n_bins in self._quantiles.items():
            is_quantile = view == "quantile"
            binnings[at] = (
                Binning("quantile", n_bins) if is_quantile else Binning("mdl", MAX_STATES)
            )
        binnings |= dict.fromkeys(self._numbers if view == "numbers" else ())
        rows = rows.discretise(binnings, target=self.target, bin_means=bin_means)
        return _completed(rows, rows)


def seen_like(rows: Dataset, train: Dataset) -> Dataset:
    """Test rows in the view of these training rows."""
    return _completed(rows.discretise(like=train), train)


def _is_tunable(dataset: Dataset, at: int) -> bool:
    """Whether a column is numeric, and neither an option nor its own type says how to treat it."""
    is_chosen = name_key(dataset.names[at]) in dataset.source.chosen or dataset.is_declared(at)
    return not is_chosen and dataset.is_numeric(at) and not dataset.variables[at].continuous


def _has_mostly_numbers(dataset: Dataset, at: int) -> bool:
    """Whether a column holds no word, and few missing values."""
    is_missing = dataset.observed_codes(at) == MISSING_CODE
    has_words = (~is_missing & (dataset.ranked(at).ranks < 0)).any()
    share = np.average(is_missing, weights=dataset.weights)
    return bool(not has_words and share <= _MAX_MISSING_SHARE)


def _completed(rows: Dataset, train: Dataset) -> Dataset:
    """A missing number counts as the training rows' mean. A state is drawn from their shares."""
    if not rows.has_missing:
        return rows
    values, random = rows.values(), np.random.default_rng(0)
    for at, line in enumerate(values):
        if not (is_missing := np.isnan(line)).any():
            continue
        known = train.codes[at] != MISSING_CODE
        weights = train.row_weights[known]
        if arity := rows.variables[at].arity:
            counts = np.bincount(train.codes[at, known], weights, arity) + (not known.any())
            line[is_missing] = random.choice(arity, is_missing.sum(), p=counts / counts.sum())
        else:
            line[is_missing] = train.numbers_of(at)[known] @ weights / (weights.sum() or 1)
    return rows.with_values(values)
