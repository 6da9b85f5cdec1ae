"""Clusters of rows: whether they were treated as wholes, and how to adjust for many small ones."""

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._table import Scale

# Of the clusters that have any but the commonest treatment, so many must be mixed for it to count
# as given by row.
_MIXED = 0.25


def are_treated_whole(clusters: Integers, treatments: Floats) -> bool:
    differs = treatments[np.unique(clusters, return_index=True)[1]][clusters] != treatments
    values, counts = np.unique(treatments, return_counts=True)
    is_other = treatments != values[counts.argmax()]
    return len(np.unique(clusters[differs])) < _MIXED * len(np.unique(clusters[is_other]))


def cluster_means(clusters: Integers, line: Floats, weights: Floats) -> Floats:
    """Each row's cluster's. A cluster with no value has the mean of all."""
    is_seen = ~np.isnan(line)
    line, weights = np.where(is_seen, line, np.nanmean(line)), np.where(is_seen, weights, 1e-9)
    sums, totals = np.bincount(clusters, weights * line), np.bincount(clusters, weights)
    return np.asarray((sums / totals)[clusters], np.float64)


def varying_means(
    clusters: Integers, line: Floats, scale: Scale | None, weights: Floats
) -> Floats | None:
    """Those of a number or of two states, if it varies within clusters."""
    if np.isnan(line).all() or (scale is None and np.nanmax(line) > 1):
        return None
    means = cluster_means(clusters, line := scale.forward(line) if scale else line, weights)
    return means if np.nanstd(line - means) > 1e-9 * np.nanstd(line) else None
