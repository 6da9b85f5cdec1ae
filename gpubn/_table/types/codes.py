"""Whether the other columns show that consecutive whole numbers are codes, as of clinics.

Rows with neighbouring ages are alike, and rows with neighbouring codes are not.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._table.repeats import row_hashes
from gpubn._table.sampling import MAX_SAMPLE
from gpubn._table.variable import MISSING_CODE

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

# Enough to tell, and few enough that a large table loads no slower for it.
_ROWS, _COLUMNS = 5000, 30
# In standard errors.
_CLEARLY = 4


def measurements_among(dataset: Dataset, candidates: list[int]) -> list[int]:
    """Those of these variables in which nothing speaks for codes."""
    dataset = dataset.sample() if dataset.n_rows > MAX_SAMPLE else dataset.take(slice(None))
    rows = dataset.take(np.argsort(row_hashes(dataset))[:: -(-dataset.n_rows // _ROWS)])
    weights = rows.observations(rows.row_weights)
    others = {at: _summary(rows, at) for at in range(min(len(rows.variables), _COLUMNS))}

    def are_codes(at: int) -> bool:
        codes = rows.observed_codes(at)
        counts = np.bincount(codes, weights, MISSING_CODE + 1)[: rows.arities[at]]
        counts = counts[: rows.variables[at].without_missing_state().arity]
        # Chance alone gives the root of a count a variance of 1/4.
        if _jumps(np.sqrt(counts), np.ones(len(counts)), 1 / 4):
            return True
        return any(_means_jump(codes, x, weights) for other, x in others.items() if other != at)

    return [at for at in candidates if not are_codes(at)]


def _summary(rows: Dataset, at: int) -> Floats:
    """A bounded number for each row, or NaN, whose mean shows how the variable differs."""
    codes = rows.observed_codes(at)
    if not rows.variables[at].continuous:
        return np.where(codes == MISSING_CODE, np.nan, codes)
    ranks = rows.ranked(at).ranks
    return np.where(ranks < 0, np.nan, ranks)


def _means_jump(codes: Codes, values: Floats, weights: Floats) -> bool:
    is_known = (codes != MISSING_CODE) & ~np.isnan(values)
    codes, values, weights = codes[is_known], values[is_known], weights[is_known]
    sizes = np.bincount(codes, weights).astype(np.float64)
    if (spare := sizes.sum() - np.count_nonzero(sizes)) < len(sizes) or np.count_nonzero(sizes) < 3:
        return False
    means = np.bincount(codes, weights * values) / np.where(sizes > 0, sizes, 1)
    within = weights @ (values - means[codes]) ** 2 / spare
    return _jumps(means[sizes > 0], sizes[sizes > 0], within)


def _jumps(means: Floats, sizes: Floats, noise: float) -> bool:
    """Whether the means differ beyond chance, and neighbours about as much as any two.

    This is von Neumann's ratio, after the variance `noise` of a single row is taken off.
    """
    overall = sizes @ (means - np.average(means, weights=sizes)) ** 2 / (len(means) - 1)
    nearby = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    is_clear = nearby > noise * (1 + _CLEARLY * np.sqrt(3 / len(means)))
    return bool(is_clear and nearby - noise > (overall - noise) / 2)
