"""Telling a true curve from a straight line that is seen from the wrong end.

If y is a line in x plus skewed noise, the mean of x given y is curved. A normal likelihood then
prefers the wrong direction, and adds edges to prop it up. But only in the right direction is the
noise independent of the parent (Hoyer et al. 2008).
"""

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._regression.batches import batches
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import eliminate, submatrices
from gpubn._regression.samples import Sample

# In nats: the lead that the line needs, and the most that the curve's own faults may give it.
_LEAD, _MAX_FAULT = 10.0, 20.0
# The skewness from which a pair needs no such lead.
SKEWED = 0.5


def are_reversed_lines(
    sample: Sample, children: Positions, parents: Positions, bend_gains: Floats, skews: Floats
) -> Flags:
    """Whether a line from each child back to its parent describes the pair better than a curve.

    In a skewed pair the noise may be independent both ways. The line is then the simpler model,
    and the more the bends gain, the more harm they would do.
    """
    of_curve = np.minimum(_dependences(sample, children, parents, bent=True), _MAX_FAULT)
    of_line = _dependences(sample, parents, children, bent=False)
    allowance = (skews > SKEWED) * (_LEAD + 0.8 * np.sqrt(np.maximum(bend_gains, 0.0)))
    return np.asarray(of_line + _LEAD < of_curve + allowance)


def _dependences(sample: Sample, children: Positions, parents: Positions, *, bent: bool) -> Floats:
    """In nats, what a parent tells of its child's residuals and their size. Chance gives 3."""
    design, found = sample.design, np.zeros(len(children))
    covariance, means = sample.covariance, sample.moments.means
    shares = sample.rows.row_weights / (sample.total or 1.0)
    for parent in np.unique(parents).tolist():
        (columns,) = design.columns_of(np.array([[parent, design.n + parent]], dtype=np.int32))
        square = submatrices(covariance, columns, columns)
        whitener = eliminate(np.eye(len(columns)), square, VARIANCE_FLOOR).factor
        basis = whitener @ (design.take(columns) - means[columns, None])
        fitted, weighted = basis if bent else basis[:1], (basis * shares).T
        own = np.flatnonzero(parents == parent)
        for rows in (own[part] for part in batches(len(own), design.n_rows)):
            targets = design.starts[children[rows]]
            left = design.take(targets) - means[targets, None]
            left -= (left @ weighted)[:, : len(fitted)] @ fitted
            variances, sizes = (left * left) @ shares, np.abs(left)
            for values, spread in (left, variances), (sizes, variances - (sizes @ shares) ** 2):
                explained = ((values @ weighted) ** 2).sum(axis=1)
                found[rows] += explained / np.maximum(spread, VARIANCE_FLOOR)
    return sample.total / 2 * found
