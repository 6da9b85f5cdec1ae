"""Edges that only the state `(missing)` explains.

Two columns that are missing in the same rows predict each other perfectly there, however unrelated
their values are.
"""

from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Codes, Floats, Integers
from gpubn._names import Edge
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.variable import MISSING_STATE

_SIGNIFICANCE = 0.001


def edges_from_shared_gaps(dataset: Dataset, edges: Sequence[Edge]) -> list[Edge]:
    """The edges whose ends depend on each other in being missing, but not in their values.

    The values are tested given the child's other parents. The least dependent pair comes first.
    """
    missing_code = {
        at: variable.arity - 1
        for at, variable in enumerate(dataset.variables)
        if variable.states[-1:] == (MISSING_STATE,)
    }
    if len(missing_code) < 2:
        return []
    pairs = [(dataset.index.position(a), dataset.index.position(b)) for a, b in edges]
    parents: dict[int, list[int]] = {}
    for parent, child in pairs:
        parents.setdefault(child, []).append(parent)
    codes, p_values = dataset.codes, {}
    weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
    for edge, (x, y) in zip(edges, pairs, strict=True):
        if x not in missing_code or y not in missing_code:
            continue
        gaps = np.array([codes[at] == missing_code[at] for at in (x, y)]).view(np.uint8)
        patterns = np.bincount(2 * gaps[0] + gaps[1], weights, minlength=4).astype(np.float64)
        if _p_value(patterns.reshape(1, 2, 2)) > _SIGNIFICANCE:
            continue
        present = np.flatnonzero(~gaps.any(axis=0))
        family = codes[[x, y, *(at for at in parents[y] if at != x)]].take(present, axis=1)
        p_values[edge] = _p_value(_by_stratum(family, weights[present])) if len(present) else 1
    suspects = [edge for edge, p_value in p_values.items() if p_value > _SIGNIFICANCE]
    return sorted(suspects, key=lambda edge: -p_values[edge])


def _by_stratum(family: Codes, weights: Floats) -> Floats:
    """Counts of the first two lines, for each combination of the rest that occurs."""
    strata: Integers = np.zeros(family.shape[1], np.int64)
    for line in family[2:]:
        strata = np.unique(strata * (MISSING_CODE + 1) + line, return_inverse=True)[1]
    lines = (strata, family[0], family[1])
    shape = [int(line.max()) + 1 for line in lines]
    cells = np.ravel_multi_index(lines, shape)
    return np.bincount(cells, weights, np.prod(shape)).astype(np.float64).reshape(shape)


def _p_value(counts: Floats) -> float:
    """Pearson's test of independence within strata. An empty row or column adds no freedom."""
    from scipy.special import chdtrc

    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    expected = rows * columns / rows.sum(axis=1, keepdims=True)
    statistic = ((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
    freedom = (((rows > 0).sum(axis=(1, 2)) - 1) * ((columns > 0).sum(axis=(1, 2)) - 1)).sum()
    return float(chdtrc(freedom, statistic)) if freedom else 1.0
