"""Dealing rows into folds. A fold is the weight that it holds out of each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._table import Dataset

# NumPy draws without replacement from fewer items than this.
_MAX_UNITS = 10**9


def units_of(dataset: Dataset) -> Integers:
    """For each row, how many parts of it can go to different folds.

    A row with the frequency 50 stands for 50 rows. With survey weights, a row is what was sampled.
    """
    weights = dataset.row_weights
    is_whole = dataset.schema.weight_kind != "survey" and (weights == np.rint(weights)).all()
    return (weights if is_whole and weights.sum() < _MAX_UNITS else weights > 0).astype(np.int64)


def random_folds(
    dataset: Dataset, n_folds: int, order: Integers, strata: Integers, rng: np.random.Generator
) -> Iterator[Floats]:
    """Folds of equal size, with equal shares of each stratum. The draws go to rows in `order`."""
    left = units_of(dataset)
    per_unit = dataset.row_weights / np.maximum(left, 1)
    groups = [order[strata[order] == stratum] for stratum in np.unique(strata)]
    ends = np.cumsum([0, *(left[rows].sum() for rows in groups)])
    for fold in range(n_folds):
        # As if the strata lay end to end, and were dealt like cards.
        sizes = np.diff((ends + n_folds - 1 - fold) // n_folds)
        taken = np.zeros_like(left)
        for rows, size in zip(groups, sizes.tolist(), strict=True):
            taken[rows] = rng.multivariate_hypergeometric(left[rows], size)
        left -= taken
        yield taken * per_unit


def cluster_folds(
    clusters: Integers, weights: Floats, n_folds: int, rng: np.random.Generator
) -> Integers:
    """Each row's fold. Clusters come in random order, and each joins the fold that is lightest."""
    sizes, loads = np.bincount(clusters, weights).round(6), np.zeros(n_folds)
    fold_of = np.empty(len(sizes), np.int64)
    for cluster in rng.permutation(len(sizes)).tolist():
        fold_of[cluster] = fold = loads.argmin()
        loads[fold] += sizes[cluster]
    return fold_of[clusters]


def rows_by_content(dataset: Dataset) -> Integers:
    """An order that ignores the table's, and its bins, so that other bins meet the same folds."""
    keys = list[Any]()
    for at, codes in enumerate(dataset.codes):
        if dataset.variables[at].is_measurement:
            numbers = dataset.numbers_of(at)
            keys += [codes * np.isnan(numbers), numbers]
        else:
            keys.append(codes)
    extras = (dataset.intervened, dataset.weights, dataset.group and dataset.group.codes)
    return np.lexsort([*keys, *(key for key in extras if key is not None)])


def weighed_rows(dataset: Dataset, weights: Floats) -> Dataset:
    """The rows that have any of these weights, with them."""
    rows = np.flatnonzero(weights > 0)
    return dataset.take(rows, weights[rows])
