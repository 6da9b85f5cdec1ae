"""The third joint moment of every three columns of bits, on the host.

`kernels/triples.cu` repeats the arithmetic step for step, and so finds the same suspects.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, Words
from gpubn._jit import kernel, popcount, unsigned
from gpubn._threads import in_ranges

N_SUSPECTS = 4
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


class Suspects(NamedTuple):
    """For each column, the strongest triples in which it comes first. Ties go to earlier columns.

    A rank that no triple fills has the threshold as its strength, and 0 as its other columns.
    """

    # [column, rank], and [column, rank, 2].
    strengths: Floats
    others: Positions


def popcounts(one_hot: Flags) -> Floats:
    """The work for the triples in which each column comes first."""
    return np.asarray(one_hot.shape[1] // 64 * np.arange(len(one_hot), 0, -1.0) ** 2 / 2)


def as_words(one_hot: Flags) -> Words:
    """[word, column]."""
    return np.ascontiguousarray(np.packbits(one_hot, axis=1).view(np.uint64).T)


def find_suspects(one_hot: Flags, n_rows: int, threshold: float, threads: int) -> Suspects:
    m, moments, work = len(one_hot), _moments(one_hot, n_rows), popcounts(one_hot)
    suspects = Suspects(np.full((m, N_SUSPECTS), threshold), np.zeros((m, N_SUSPECTS, 2), np.int32))
    screen = _screen.for_steps(work.sum())

    def screen_columns(first: int, last: int) -> None:
        screen(moments, first, last, suspects, np.empty(m, np.int64), np.empty(m))

    in_ranges(screen_columns, work * _SECONDS_A_POPCOUNT, threads)
    return suspects


def _moments(one_hot: Flags, n_rows: int) -> _Moments:
    # Whole numbers this small are exact in float32, so no library's rounding can differ.
    ones = one_hot.astype(np.float32)
    together = (ones @ ones.T).astype(np.float64) / n_rows
    means = together.diagonal().copy()
    covariances = together - np.outer(means, means)
    return _Moments(as_words(one_hot), n_rows, means, 1 / (means - means**2), covariances)


@kernel
def _screen(
    moments: _Moments, first: int, last: int, suspects: Suspects, counts: Integers, z2: Floats
) -> None:
    """Try every triple x < y < z in which x is from `first` up to `last`."""
    bits, n_rows, means, precisions, covariances = moments
    m, weakest = len(means), N_SUSPECTS - 1
    for x in range(first, last):
        for y in range(x + 1, m):
            later = range(unsigned(y + 1), unsigned(m))
            for z in later:
                counts[z] = 0
            for word in range(len(bits)):
                both = bits[word, x] & bits[word, y]
                for z in later:
                    counts[z] += popcount(both & bits[word, z])
            both_share = covariances[x, y] + means[x] * means[y]
            weight = n_rows * precisions[x] * precisions[y]
            bar, n_above = suspects.strengths[x, weakest], 0
            mean_x, mean_y, a_row = means[x], means[y], 1 / n_rows
            for z in later:
                moment = np.int32(counts[z]) * a_row - both_share * means[z]
                moment -= mean_x * covariances[y, z] + mean_y * covariances[x, z]
                z2[z] = moment * moment * weight * precisions[z]
                n_above += z2[z] > bar
            for z in range(y + 1, m if n_above else 0):
                if z2[z] > suspects.strengths[x, weakest]:
                    _consider(suspects, x, y, z, _beyond_pairs(moments, x, y, z, z2[z]))


def _beyond_pairs(moments: _Moments, x: int, y: int, z: int, z2: float) -> float:
    """What is left of a triple's squared z-score after allowing for its pairs.

    In a hidden family the child is independent of each parent, so only one pair may be dependent.
    """
    precisions, covariances = moments.precisions, moments.covariances
    xy = covariances[x, y] * covariances[x, y] * precisions[x] * precisions[y]
    xz = covariances[x, z] * covariances[x, z] * precisions[x] * precisions[z]
    yz = covariances[y, z] * covariances[y, z] * precisions[y] * precisions[z]
    strongest = max(xy, xz, yz)
    # A dependent pair also widens the moment's spread by chance.
    return float(z2 / (1 + 4 * strongest) - moments.n_rows * (xy + xz + yz - strongest))


def _consider(suspects: Suspects, x: int, y: int, z: int, strength: float) -> None:
    """Put the triple in its place among x's, if it is stronger than the weakest."""
    strengths, others = suspects
    for rank in range(N_SUSPECTS - 1, -1, -1):
        if not strength > strengths[x, rank]:
            break
        if rank < N_SUSPECTS - 1:
            strengths[x, rank + 1] = strengths[x, rank]
            others[x, rank + 1, 0], others[x, rank + 1, 1] = others[x, rank, 0], others[x, rank, 1]
        strengths[x, rank], others[x, rank, 0], others[x, rank, 1] = strength, y, z
