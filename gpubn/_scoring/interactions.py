"""Screening every three variables for a dependence that no two of them show, as in XOR.

A search that adds one parent at a time never finds such a family. Its sign is a large third joint
moment E[(x − x̄)(y − ȳ)(z − z̄)] of three one-hot columns. That takes one AND and one popcount for
each 64 rows, and a strong interaction shows in a few hundred rows, so every triple can be tried.
The search then scores the few suspects properly.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, Words
from gpubn._jit import kernel, popcount, unsigned
from gpubn._table import Dataset
from gpubn._threads import in_ranges

_SUSPECTS_A_COLUMN = 4
# A rarer state, or one so near to certain, shows an interaction in its pairs already.
_MIN_SHARE = 0.08
# The sample has as many words of 64 rows as fit this many popcounts, within these limits.
_POPCOUNTS, _ENOUGH_WORDS, _MAX_WORDS = 1e8, 16, 64
# A wide table gets fewer words, to stay within this many. One that cannot is not screened.
_MAX_POPCOUNTS, _MIN_WORDS = 2.5e10, 4
_SECONDS_A_POPCOUNT = 5e-10


class _Moments(NamedTuple):
    # [word, column]: the sample's one-hot bits.
    bits: Words
    n_rows: int
    means: Floats
    # 1 / variance.
    precisions: Floats
    # [column, column].
    covariances: Floats


class _Suspects(NamedTuple):
    """For each column: the best triples in which it comes first, in no order."""

    strengths: Floats
    others: Positions


def interacting_triples(dataset: Dataset, effort: float, threads: int) -> Positions | None:
    """Rows of three distinct variables, ascending; or None if the table is too wide to screen."""
    n_triples = float((dataset.arities - 1).sum()) ** 3 / 6 + 1
    n_words = int(min(max(effort * _POPCOUNTS / n_triples, _ENOUGH_WORDS), _MAX_WORDS))
    n_words = max(min(n_words, int(effort * _MAX_POPCOUNTS / n_triples)), _MIN_WORDS)
    sample = dataset.sample(min(64 * n_words, dataset.n_rows), threads)
    one_hot, owners = _one_hot(sample)
    m = len(owners)
    popcounts = one_hot.shape[1] // 64 * np.arange(m, 0, -1.0) ** 2 / 2
    if popcounts.sum() > effort * _MAX_POPCOUNTS:
        return None
    moments = _moments(one_hot, sample.n_rows)
    # A squared z-score that hardly one triple of independent columns reaches.
    threshold = 2 * math.log(m**3 / 6 + 2)
    shape = m, _SUSPECTS_A_COLUMN
    suspects = _Suspects(np.full(shape, threshold), np.zeros((*shape, 2), dtype=np.int32))
    screen = _screen.for_steps(popcounts.sum())

    def screen_columns(first: int, last: int) -> None:
        screen(moments, first, last, suspects, np.empty(m, np.int64), np.empty(m))

    in_ranges(screen_columns, popcounts * _SECONDS_A_POPCOUNT, threads)
    columns, ranks = np.nonzero(suspects.strengths > threshold)
    triples = owners[np.column_stack([columns, suspects.others[columns, ranks]])]
    return np.unique(triples[(np.diff(triples) > 0).all(axis=1)], axis=0).astype(np.int32)


def _one_hot(sample: Dataset) -> tuple[Flags, Integers]:
    """For every state but each variable's commonest and the rare ones; and each one's variable."""
    n_rows, columns, owners = sample.n_rows, [], []
    for variable, codes in enumerate(sample.codes):
        counts = np.bincount(codes)
        counts[counts.argmax()] = 0
        for state in np.flatnonzero(counts >= _MIN_SHARE * n_rows).tolist():
            columns.append(codes == state)
            owners.append(variable)
    one_hot = np.zeros((len(columns), -(-n_rows // 64) * 64), dtype=np.bool_)
    one_hot[:, :n_rows] = np.reshape(columns, (len(columns), n_rows))
    return one_hot, np.array(owners, dtype=np.int64)


def _moments(one_hot: Flags, n_rows: int) -> _Moments:
    bits = np.ascontiguousarray(np.packbits(one_hot, axis=1).view(np.uint64).T)
    # Whole numbers this small are exact in float32, so no library's rounding can differ.
    ones = one_hot.astype(np.float32)
    together = (ones @ ones.T).astype(np.float64) / n_rows
    means = together.diagonal().copy()
    return _Moments(bits, n_rows, means, 1 / (means - means**2), together - np.outer(means, means))


@kernel
def _screen(
    moments: _Moments, first: int, last: int, suspects: _Suspects, counts: Integers, z2: Floats
) -> None:
    """Try every triple x < y < z in which x is from `first` up to `last`."""
    bits, n_rows, means, precisions, covariances = moments
    m = len(means)
    for x in range(first, last):
        weakest = 0
        for y in range(x + 1, m):
            later = range(unsigned(y + 1), unsigned(m))
            for z in later:
                counts[z] = 0
            for word in range(len(bits)):
                both = bits[word, x] & bits[word, y]
                for z in later:
                    counts[z] += popcount(both & bits[word, z])
            both_share = covariances[x, y] + means[x] * means[y]
            weight, bar, n_above = (
                n_rows * precisions[x] * precisions[y],
                suspects.strengths[x, weakest],
                0,
            )
            mean_x, mean_y, a_row = means[x], means[y], 1 / n_rows
            for z in later:
                moment = np.int32(counts[z]) * a_row - both_share * means[z]
                moment -= mean_x * covariances[y, z] + mean_y * covariances[x, z]
                z2[z] = moment * moment * weight * precisions[z]
                n_above += z2[z] > bar
            for z in range(y + 1, m if n_above else 0):
                if z2[z] > suspects.strengths[x, weakest]:
                    strength = _beyond_pairs(moments, x, y, z, z2[z])
                    weakest = _consider(suspects, x, y, z, strength, weakest)


def _beyond_pairs(moments: _Moments, x: int, y: int, z: int, z2: float) -> float:
    """What is left of a triple's squared z-score after allowing for its pairs.

    In a hidden family the child is independent of each parent, so only one pair may be dependent.
    """
    precisions, covariances = moments.precisions, moments.covariances
    xy = covariances[x, y] ** 2 * precisions[x] * precisions[y]
    xz = covariances[x, z] ** 2 * precisions[x] * precisions[z]
    yz = covariances[y, z] ** 2 * precisions[y] * precisions[z]
    strongest = max(xy, xz, yz)
    # A dependent pair also widens the moment's spread by chance.
    return float(z2 / (1 + 4 * strongest) - moments.n_rows * (xy + xz + yz - strongest))


def _consider(suspects: _Suspects, x: int, y: int, z: int, strength: float, weakest: int) -> int:
    """Put the triple in place of x's weakest, if it is stronger. Returns the new weakest."""
    strengths = suspects.strengths[x]
    if strength > strengths[weakest]:
        strengths[weakest] = strength
        suspects.others[x, weakest, 0], suspects.others[x, weakest, 1] = y, z
        for rank in range(len(strengths)):
            if strengths[rank] < strengths[weakest]:
                weakest = rank
    return weakest
