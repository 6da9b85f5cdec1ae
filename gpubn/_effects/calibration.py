"""Weights that are capped, and then tilted until they balance (as by Hainmueller 2012).

A score that never saw a row errs against that row's own group, and in a small table such weights
leave the groups far apart. The tilt sees no outcome, so it spoils no cross-fitting.
"""

import numpy as np

from gpubn._arrays import Floats
from gpubn._effects.formula import gram

_N_STEPS, _MAX_STEP, _BALANCED = 4, 2.0, 0.002


def calibrated(
    weights: Floats, most: Floats, lines: Floats, population: Floats, n_rows: float
) -> Floats:
    """Shares that bring the lines' means near the population's. None is much above its `most`."""
    rows, wanted = np.flatnonzero(weights), lines @ population
    lines, most, tilt = lines[:, rows], most[rows], np.zeros(len(lines))
    shares = _capped(weights[rows], most)
    # Few rows cannot balance many lines without wild weights.
    ridge = len(lines) / n_rows / 2
    for _ in range(_N_STEPS):
        means = lines @ shares
        if np.abs(gaps := wanted - means - ridge * tilt).max(initial=0) < _BALANCED:
            break
        covariance = gram(lines, shares) - np.outer(means, means)
        step = np.linalg.solve(covariance + (ridge + 1e-9) * np.eye(len(lines)), gaps)
        tilt += step
        shares = _capped(
            shares * np.exp((step @ lines - step @ means).clip(-_MAX_STEP, _MAX_STEP)), most
        )
    return np.asarray(np.bincount(rows, shares, len(weights)), np.float64)


def _capped(weights: Floats, most: Floats) -> Floats:
    for _ in range(_N_STEPS):
        weights = np.minimum(weights / weights.sum(), most)
    return np.asarray(weights / weights.sum())
