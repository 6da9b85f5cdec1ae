"""Screening every three variables for a dependence that no two of them show, as in XOR.

A search that adds one parent at a time never finds such a family. Its sign is a large third joint
moment E[(x − x̄)(y − ȳ)(z − z̄)] of three one-hot columns. That takes one AND and one popcount for
each 64 rows, and a strong interaction shows in a few hundred rows, so every triple can be tried.
The search then scores the few suspects properly.
"""

import math

import numpy as np

from gpubn._arrays import Flags, Integers, Positions
from gpubn._backends.triples import popcounts
from gpubn._scoring.packed import PackedTable
from gpubn._table import Dataset

# A rarer state, or one so near to certain, shows an interaction in its pairs already.
_MIN_SHARE = 0.08
# The sample has as many words of 64 rows as fit this many popcounts, within these limits.
_POPCOUNTS, _ENOUGH_WORDS, _MAX_WORDS = 1e8, 16, 64
# A wide table gets fewer words, to stay within this many. One that cannot is not screened.
_MAX_POPCOUNTS, _MIN_WORDS = 2.5e10, 4


def interacting_triples(table: PackedTable, effort: float) -> Positions | None:
    """Rows of three distinct variables, ascending; or None if the table is too wide to screen."""
    dataset = table.dataset
    n_triples = float((dataset.arities - 1).sum()) ** 3 / 6 + 1
    n_words = int(min(max(effort * _POPCOUNTS / n_triples, _ENOUGH_WORDS), _MAX_WORDS))
    n_words = max(min(n_words, int(effort * _MAX_POPCOUNTS / n_triples)), _MIN_WORDS)
    sample = dataset.sample(min(64 * n_words, dataset.n_rows), table.threads)
    one_hot, owners = _one_hot(sample)
    if popcounts(one_hot).sum() > effort * _MAX_POPCOUNTS:
        return None
    # A squared z-score that hardly one triple of independent columns reaches.
    threshold = 2 * math.log(len(owners) ** 3 / 6 + 2)
    suspects = table.backend.suspects(one_hot, sample.n_rows, threshold, table.threads)
    columns, ranks = np.nonzero(suspects.strengths > threshold)
    triples = owners[np.column_stack([columns, suspects.others[columns, ranks]])]
    return np.unique(triples[(np.diff(triples) > 0).all(axis=1)], axis=0).astype(np.int32)


def _one_hot(sample: Dataset) -> tuple[Flags, Integers]:
    """For every state but each variable's commonest and the rare ones; and each one's variable."""
    n, n_rows = sample.codes.shape
    width = int(sample.codes.max()) + 1
    cells = sample.codes + width * np.arange(n)[:, None]
    counts = np.bincount(cells.ravel(), minlength=n * width).reshape(n, width)
    counts[np.arange(n), counts.argmax(axis=1)] = 0
    owners, states = np.nonzero(counts >= _MIN_SHARE * n_rows)
    one_hot = np.zeros((len(owners), -(-n_rows // 64) * 64), dtype=np.bool_)
    one_hot[:, :n_rows] = sample.codes[owners] == states[:, None]
    return one_hot, owners
