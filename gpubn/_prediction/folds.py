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


def folds_of(
    dataset: Dataset,
    n_folds: int,
    target: int | None,
    clusters: Integers | None,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """With equal shares of a discrete target's states, as far as whole clusters allow."""
    strata = np.zeros(dataset.n_rows, np.int64)
    if target is not None and not dataset.variables[target].is_measurement:
        strata = np.unique(dataset.codes[target], return_inverse=True)[1]
    if clusters is not None:
        fold_of = _cluster_folds(clusters, strata, dataset.row_weights, n_folds, rng)
        return (dataset.row_weights * (fold_of == fold) for fold in range(n_folds))
    extras = (dataset.weights, dataset.group and dataset.group.codes)
    order = np.lexsort([*_content(dataset), *(key for key in extras if key is not None)])
    return random_folds(dataset, n_folds, order, strata, rng)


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


def _cluster_folds(
    clusters: Integers, strata: Integers, weights: Floats, n_folds: int, rng: np.random.Generator
) -> Integers:
    """Each row's fold. In random order, each cluster joins the fold with least of its strata."""
    sizes = np.zeros((clusters.max() + 1, strata.max() + 1))
    np.add.at(sizes, (clusters, strata), weights)
    # The totals break ties, so that no fold stays empty.
    sizes = np.column_stack([sizes, sizes.sum(axis=1)]).round(6)
    shares, loads = sizes / np.maximum(sizes.sum(axis=0), 1e-6), np.zeros((n_folds, len(sizes[0])))
    fold_of = np.empty(len(sizes), np.int64)
    for cluster in rng.permutation(len(sizes)).tolist():
        fold_of[cluster] = fold = (loads @ shares[cluster]).argmin()
        loads[fold] += sizes[cluster]
    return fold_of[clusters]


def _content(dataset: Dataset) -> list[Any]:
    """Keys that tell rows apart and ignore their bins, so that other bins meet the same folds."""
    keys = list[Any]()
    for at, codes in enumerate(dataset.codes):
        if dataset.variables[at].is_measurement:
            ranks = dataset.ranked(at).ranks
            keys += [codes * (ranks < 0), np.where(ranks < 0, np.inf, ranks)]
        else:
            keys.append(codes)
    return keys if dataset.intervened is None else [*keys, dataset.intervened]


def subjects_of(rows: Dataset, clusters: Integers | None) -> Integers | None:
    """From an entry for each row of the raw table to one for each of these, without a break."""
    return None if clusters is None else np.unique(clusters[rows.raw_rows], return_inverse=True)[1]


def pooled(dataset: Dataset, clusters: Integers | None) -> Dataset:
    """A subject's equal rows once, with their weight, in an order that ignores the table's."""
    keys = _content(dataset) + ([] if clusters is None else [subjects_of(dataset, clusters)])
    order = np.lexsort([dataset.row_weights, *keys])
    is_new = np.any([x[order[1:]] != x[order[:-1]] for x in keys], axis=0)
    starts = np.flatnonzero(np.append(True, is_new))
    return dataset.take(order[starts], np.add.reduceat(dataset.row_weights[order], starts))


def weighed_rows(dataset: Dataset, weights: Floats) -> Dataset:
    """The rows that have any of these weights, with them."""
    rows = np.flatnonzero(weights > 0)
    return dataset.take(rows, weights[rows])
