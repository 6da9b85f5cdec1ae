"""The independent units of a study: observations, or clusters of them."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, numbered
from gpubn._effects.rows import observations, unbinned
from gpubn._names import Name
from gpubn._table import MISSING_CODE, Dataset, row_hashes

# Beyond so many incomplete observations, equal ones share their imputed values.
_MAX_COPIES = 500_000


class Units(NamedTuple):
    """The rows, and which of them are independent."""

    # How many observations each row stands for, and the weight of them all.
    counts: Floats
    weights: Floats
    clusters: Integers | None = None
    # Whether the regressions leave out whole clusters, and not rows.
    folds_clusters: bool = False

    def summed(self, influence: Floats) -> Floats:
        """Independent parts of a sum over the rows, whose squares add up to its variance."""
        if self.clusters is None:
            return np.asarray(influence / np.sqrt(self.counts))
        sums = np.bincount(self.clusters, influence)
        if self.folds_clusters:
            return np.asarray(sums)
        # A cluster's residuals lack its own share of their error (Bell and McCaffrey 2002).
        shares = np.bincount(self.clusters, self.weights) / self.weights.sum()
        return np.asarray(sums / np.sqrt(1 - shares))

    def dof(self, shares: Floats) -> float:
        """Satterthwaite's degrees of freedom for a sum in which the rows have these shares."""
        loads = self.summed(np.abs(shares)) ** 2
        counts = self.counts if self.clusters is None else np.ones(len(loads))
        dof = loads.sum() ** 2 / ((loads**2 / counts).sum() or 1)
        return float(max(min(dof, counts[loads > 0].sum() - 1), 1))


def distinct_units(dataset: Dataset, cluster: Name | None) -> tuple[Dataset, Units]:
    """Equal rows count once, in an order that ignores the table's own, since draws go by it.

    An incomplete row is then repeated, so that each observation gets a value of its own.
    """
    counts, weights = observations(dataset), dataset.row_weights
    clusters = None if cluster is None else dataset.subjects(cluster, None)
    keys = [weights / np.maximum(counts, 1), *([] if clusters is None else [clusters])]
    keys += map(row_hashes, {id(x): x for x in (dataset, unbinned(dataset))}.values())
    order = np.lexsort(keys)
    starts = np.flatnonzero(np.append(True, np.any([np.diff(x[order]) for x in keys], axis=0)))
    counts, weights = (np.add.reduceat(x[order], starts) for x in (counts, weights))
    is_incomplete = (dataset.codes == MISSING_CODE).any(axis=0)[order[starts]]
    share = _MAX_COPIES / max(counts[is_incomplete].sum(), _MAX_COPIES)
    n_copies = np.where(is_incomplete, np.ceil(counts * share), counts > 0)
    kinds = numbered(n_copies)[0]
    rows, counts, weights = (
        order[starts[kinds]],
        *(x[kinds] / n_copies[kinds] for x in (counts, weights)),
    )
    if clusters is not None:
        clusters = np.unique(clusters[rows], return_inverse=True)[1]
    # Survey weights add up to Kish's effective number of rows.
    effective = weights * (weights.sum() / (weights**2 / counts).sum())
    return dataset.take(rows, weights), Units(counts, effective, clusters)
