"""The lists as the compiled moves read them.

Weights span millions of nats, so each is a mantissa times e to a whole exponent.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import set_sizes
from gpubn._family_scores import FamilyScores
from gpubn._jit import kernel, unsigned

# A scan may leave out the last sets of a list if together they weigh so many nats less than one set
# that is sure to fit.
_NEGLIGIBLE = math.log(500)
# e to the minus so much counts as 0.
_FAR = 255
_DECAY = np.append(np.exp(-np.arange(_FAR, dtype=np.float64)), 0.0)
# The exponent of a weight of 0.
NOTHING = -(1 << 56)


class Weights(NamedTuple):
    starts: Integers
    # Padded with n. No set of child x has more than `widths[x]` members.
    parents: Positions
    widths: Integers
    mantissas: Floats
    exponents: Integers
    # Where a scan may end, once it knows that this row fits.
    cuts: Integers


def weights_of(sets: FamilyScores, coldness: float) -> Weights:
    """Each set weighs exp(`coldness` · score)."""
    n, n_rows = sets.n, len(sets.scores)
    nats = (sets.scores - sets.scores[sets.starts[sets.children]]) * (coldness / sets.scale)
    exponents, cuts = np.floor(nats), np.empty(n_rows, dtype=np.int64)
    _find_cuts.for_steps(4 * n_rows)(sets.starts, nats, cuts)
    widths = np.maximum.reduceat(set_sizes(sets.parents), sets.starts[:-1])
    parents = np.where(sets.parents < 0, n, sets.parents).astype(np.int32)
    mantissas = np.exp(nats - exponents)
    return Weights(sets.starts, parents, widths, mantissas, exponents.astype(np.int64), cuts)


@kernel
def _find_cuts(starts: Integers, nats: Floats, cuts: Integers) -> None:
    for child in range(len(starts) - 1):
        cut, tail = starts[child + 1], -math.inf
        for row in range(starts[child + 1] - 1, starts[child] - 1, -1):
            while True:
                longer = nats[cut - 1] + math.log1p(math.exp(tail - nats[cut - 1]))
                if longer > nats[row] - _NEGLIGIBLE:
                    break
                cut, tail = cut - 1, longer
            cuts[row] = cut


def scaled(weights: Weights, row: int, exponent: int) -> float:
    """The row's mantissa under an exponent that is at least its own."""
    at = unsigned(row)
    return float(weights.mantissas[at] * decay(exponent - weights.exponents[at]))


def decay(nats: int) -> float:
    return float(_DECAY[unsigned(min(nats, _FAR))])
