"""Telling a true curve from a straight line that is seen from the wrong end.

If y is a line in x plus skewed noise, the mean of x given y is curved. A normal likelihood then
prefers the wrong direction, and adds edges to prop it up. A likelihood that also counts the shape
of the residuals does not (Hyvärinen and Smith 2013).
"""

import math

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._regression.arrays import batches, to_host
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import least_squares, submatrices
from gpubn._regression.samples import Sample

# Of the odd and the even moment in Hyvärinen's (1998) approximation of negentropy.
_ODD, _EVEN = 36 / (8 * math.sqrt(3) - 9), 24 / (16 * math.sqrt(3) - 27)


def gains_of_reversal(sample: Sample, children: Positions, parent: int) -> Floats:
    """In nats, how much better a line from each child describes the pair than a curve to it."""
    design, covariance = sample.design, to_host(sample.covariance)
    (columns,) = design.columns_of(np.array([[parent, design.n + parent]], dtype=np.int32))
    targets, line = design.starts[children], columns[0]
    square, crossed = submatrices(covariance, columns, columns), covariance[targets][:, columns]
    curves = least_squares(np, square, crossed, VARIANCE_FLOOR)[0]
    slopes = covariance[targets, line] / np.maximum(covariance[targets, targets], VARIANCE_FLOOR)
    basis, found = to_host(design.take(columns)), np.empty(len(children))
    shares = np.ones(design.n_rows) if sample.weights is None else sample.weights
    shares = shares / sample.total
    for part in batches(np, len(children), 4 * design.n_rows):
        y = to_host(design.take(targets[part]))
        found[part] = _entropies(y - curves[part] @ basis, shares) - _entropies(y, shares)
        found[part] -= _entropies(basis[0] - slopes[part, None] * y, shares)
    return sample.total * (found + _entropies(basis[:1], shares))


def _entropies(values: Floats, shares: Floats) -> Floats:
    """Of each line, less a constant. Single precision is enough, and several times as quick."""
    u, weights = (values - (values @ shares)[:, None]).astype(np.float32), shares.astype(np.float32)
    squares = u * u
    variances = np.maximum(squares @ weights, VARIANCE_FLOOR)
    squares *= -0.5 / variances[:, None]
    bells = np.exp(squares, out=squares)
    odd, even = (u * bells) @ weights / np.sqrt(variances), bells @ weights - math.sqrt(0.5)
    return np.asarray(np.log(variances) / 2 - _ODD * odd**2 - _EVEN * even**2, np.float64)
