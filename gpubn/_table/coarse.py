"""A table's continuous columns as bins, for the few measures that are defined on states alone."""

from dataclasses import replace

import numpy as np

from gpubn._table.dataset import MISSING_CODE, Dataset

_N_BINS = 8


def with_bins(dataset: Dataset) -> Dataset:
    """A copy in which each continuous column is cut at its quantiles."""
    if not dataset.continuous:
        return dataset
    variables, codes = list(dataset.variables), dataset.codes.copy()
    for at in dataset.continuous:
        numbers, is_seen = dataset.numbers_of(at), codes[at] != MISSING_CODE
        seen = numbers[is_seen] if is_seen.any() else np.zeros(1)
        cuts = np.unique(np.quantile(seen, np.arange(1, _N_BINS) / _N_BINS)).tolist()
        states = tuple(f"bin {number}" for number in range(len(cuts) + 1))
        variables[at] = replace(variables[at], states=states, cuts=tuple(cuts), continuous=False)
        codes[at, is_seen] = np.searchsorted(cuts, numbers[is_seen])
    return replace(dataset, variables=tuple(variables), codes=codes, numbers=None)
