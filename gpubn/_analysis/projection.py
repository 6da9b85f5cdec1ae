"""The one-hot rows in the plane of their first two principal components."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from gpubn._arrays import Floats
from gpubn._table import MISSING_CODE, Dataset

_MAX_CELLS = 1 << 21
_DIRECTIONS, _STEPS = 8, 30
_NEIGHBOURS = 10


def project(dataset: Dataset, shares: Sequence[Floats]) -> Floats:
    """[row, axis]. `shares` is each column's distribution; a missing value is its mean."""
    offsets = np.append(0, np.cumsum(dataset.arities))
    axes = _principal_axes(dataset, offsets[:-1], np.concatenate(shares))
    points = np.zeros((dataset.n_rows, 2))
    for codes, own, start in zip(dataset.codes, shares, offsets, strict=False):
        by_code = np.zeros((MISSING_CODE + 1, 2))
        by_code[: len(own)] = axes[start : start + len(own)] - own @ axes[start : start + len(own)]
        points += by_code.take(codes, axis=0)
    return points


def isolation(points: Floats, weights: Floats | None) -> Floats:
    """Each point's mean distance to its ten nearest others."""
    spots, which = np.unique(points.round(9).view(np.complex128).ravel(), return_inverse=True)
    crowds = np.maximum(np.bincount(which, weights), 1)
    plane = spots.view(np.float64).reshape(-1, 2)
    ranks = np.arange(min(_NEIGHBOURS + 1, len(plane))) + 1
    distances, nearest = KDTree(plane).query(plane, ranks.tolist())
    reached = np.minimum(np.cumsum(crowds[nearest], axis=1), _NEIGHBOURS + 1)
    taken = np.diff(reached, axis=1, prepend=1)
    return np.asarray(((distances * taken).sum(axis=1) / np.maximum(reached[:, -1] - 1, 1))[which])


def _principal_axes(dataset: Dataset, offsets: np.ndarray, mean: Floats) -> Floats:
    """By subspace iteration, on distinct rows: all of them, or in a large table a fair sample."""
    distinct = dataset.distinct()
    codes, weights = distinct.codes, distinct.row_weights
    if codes.size > _MAX_CELLS:
        marks = (np.arange(size := _MAX_CELLS // len(codes)) + 0.5) / size * weights.sum()
        rows, times = np.unique(np.searchsorted(np.cumsum(weights), marks), return_counts=True)
        codes, weights = codes[:, rows], times.astype(np.float64)
    columns, rows = np.nonzero(codes != MISSING_CODE)
    places = offsets[columns] + codes[columns, rows]
    one_hot = csr_array((np.ones(len(rows)), (rows, places)), (len(weights), len(mean)))
    observed = csr_array((np.ones(len(rows)), (rows, columns)), codes.T.shape)
    owners = np.repeat(np.arange(len(codes)), dataset.arities)
    means = csr_array((mean, (owners, np.arange(len(mean)))))

    def covariance_times(vectors: Floats) -> Floats:
        along = (one_hot @ vectors - observed @ (means @ vectors)) * weights[:, None]
        return np.asarray(one_hot.T @ along - means.T @ (observed.T @ along))

    basis = np.random.default_rng(0).normal(size=(len(mean), _DIRECTIONS))
    for _ in range(_STEPS):
        basis = np.linalg.qr(covariance_times(basis)).Q
    axes = basis @ np.linalg.eigh(basis.T @ covariance_times(basis)).eigenvectors[:, :-3:-1]
    axes *= np.sign(axes[np.abs(axes).round(9).argmax(axis=0), np.arange(axes.shape[1])])
    return np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))
