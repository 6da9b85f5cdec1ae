"""One child's regression on a set of parents that changes a variable at a time.

It keeps, for every variable w, what the parents leave of w's variance and of w's covariance with
the child. Whether w would help is then one comparison, and a parent comes or goes in O(kn) steps.

Each array has a further column for each parent, which starts as a unit vector and undergoes the
same elimination. There, `variances` ends as minus the diagonal of the inverse of the parents'
covariance, and `crossed` as minus the slopes, which is all that removing a parent depends on.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._jit import unsigned


class CholeskyFit(NamedTuple):
    # The child, and how many parents it has.
    status: Positions
    parents: Positions
    # [j, w]: the Cholesky factor, with a row for each parent.
    factor: Floats
    variances: Floats
    crossed: Floats


CHILD, SIZE = 0, 1


def empty_fit(n: int, max_parents: int) -> CholeskyFit:
    width = n + max_parents
    return CholeskyFit(
        np.array([-1, 0], dtype=np.int32),
        np.zeros(max_parents, dtype=np.int32),
        np.zeros((max_parents, width)),
        np.zeros(width),
        np.zeros(width),
    )


def restart(fit: CholeskyFit, child: int, variances: Floats, crossed: Floats) -> None:
    fit.status[CHILD], fit.status[SIZE] = child, 0
    for w in range(len(variances)):
        fit.variances[w], fit.crossed[w] = variances[w], crossed[w]


def add_parent(fit: CholeskyFit, parent: int, covariances: Floats, floor: float) -> None:
    """`covariances` is the parent's row of the covariance matrix."""
    n, size = len(covariances), fit.status[SIZE]
    row, width = fit.factor[size], n + size + 1
    for w in range(n):
        row[w] = covariances[w]
    for j in range(size):
        row[n + j], fit.factor[j, n + size] = 0.0, 0.0
    row[n + size], fit.variances[n + size], fit.crossed[n + size] = 1.0, 0.0, 0.0
    for j in range(size):
        earlier = fit.factor[j]
        share = earlier[parent]
        for w in range(width):
            row[unsigned(w)] -= share * earlier[unsigned(w)]
    row[parent] = max(row[parent], floor)
    scale = 1 / math.sqrt(row[parent])
    for w in range(width):
        row[unsigned(w)] *= scale
    _account(fit, row, width, -1.0)
    fit.parents[size], fit.status[SIZE] = parent, size + 1


def remove_parent(fit: CholeskyFit, place: int, n: int) -> None:
    """Givens rotations carry the parent's row of the factor to the end, where it is dropped."""
    last = fit.status[SIZE] - 1
    width = n + last + 1
    for j in range(place, last):
        upper, lower, parent = fit.factor[j], fit.factor[j + 1], fit.parents[j + 1]
        length = math.sqrt(upper[parent] ** 2 + lower[parent] ** 2)
        cosine, sine = upper[parent] / length, lower[parent] / length
        for w in range(width):
            above, below = upper[unsigned(w)], lower[unsigned(w)]
            upper[unsigned(w)] = cosine * above + sine * below
            lower[unsigned(w)] = cosine * below - sine * above
        fit.parents[j] = parent
    _account(fit, fit.factor[last], width, 1.0)
    for w in range(n + place, n + last):
        fit.variances[w], fit.crossed[w] = fit.variances[w + 1], fit.crossed[w + 1]
        for j in range(last):
            fit.factor[j, w] = fit.factor[j, w + 1]
    fit.status[SIZE] = last


def _account(fit: CholeskyFit, row: Floats, width: int, sign: float) -> None:
    """Take what one row of the factor explains out of the residuals, or put it back."""
    variances, crossed, of_child = fit.variances, fit.crossed, sign * row[fit.status[CHILD]]
    for w in range(width):
        value = row[unsigned(w)]
        variances[unsigned(w)] += sign * value * value
        crossed[unsigned(w)] += of_child * value
