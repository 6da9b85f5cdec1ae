"""A table's features as matrices, a row for each of its rows."""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from gpubn._arrays import Floats
from gpubn._memory import require_memory
from gpubn._prediction.folds import weights_of
from gpubn._table.dataset import Dataset

Indicators: TypeAlias = Floats | csr_array
# With more states for each feature, or more cells in all, the indicators are a sparse matrix.
_DENSE_STATES, _DENSE_CELLS = 8, 1 << 24


class Features:
    """Standardised numbers, and an indicator for every state. No value is missing."""

    def __init__(self, dataset: Dataset, target: int) -> None:
        self.dataset, self.target, self.weights = dataset, target, weights_of(dataset)
        self.classes, self.n_classes = dataset.codes[target], int(dataset.arities[target])
        require_memory(
            dataset.n_rows * (32.0 * len(dataset.variables) + 48.0 * self.n_classes),
            f"A classifier on {dataset.n_rows:,} rows and {len(dataset.variables):,} columns",
            'Use fewer rows, or the method "tan".',
        )
        self.continuous = dataset.continuous
        self.discrete = [at for at in np.flatnonzero(dataset.arities).tolist() if at != target]
        self._offsets = np.append(0, np.cumsum(dataset.arities[self.discrete]))
        # The indicators of each discrete feature.
        self.blocks = [slice(*ends) for ends in pairwise(self._offsets.tolist())]
        raw = _raw_numbers(dataset)
        shares = self.weights / self.weights.sum()
        self.centres = shares @ raw
        self.scales = np.sqrt(shares @ (raw - self.centres) ** 2)
        self.scales[(raw.max(axis=0) == raw.min(axis=0)) | (self.scales == 0)] = 1.0
        self.numbers, self.indicators = self.of(dataset)

    def of(self, rows: Dataset) -> tuple[Floats, Indicators]:
        """The numbers and indicators of other rows with the same variables."""
        columns = (rows.codes[self.discrete].T + self._offsets[:-1]).ravel()
        starts = np.arange(rows.n_rows + 1) * len(self.discrete)
        shape = rows.n_rows, int(self._offsets[-1])
        indicators = csr_array((np.ones(len(columns)), columns, starts), shape)
        is_dense = shape[1] <= min(
            _DENSE_STATES * len(self.discrete), _DENSE_CELLS / max(shape[0], 1)
        )
        numbers = (_raw_numbers(rows) - self.centres) / self.scales
        return numbers, indicators.toarray() if is_dense else indicators


def _raw_numbers(dataset: Dataset) -> Floats:
    return np.empty((dataset.n_rows, 0)) if dataset.numbers is None else dataset.numbers.T


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Each column's probabilities, and the logarithm of their denominator."""
    tops = logits.max(axis=0)
    chances = logits - tops
    np.exp(chances, out=chances)
    totals = chances.sum(axis=0)
    chances /= totals
    return chances, tops + np.log(totals)
