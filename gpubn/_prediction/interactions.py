"""A logistic regression in which features interact, although a network's terms only add up.

Each class is several states of a latent outcome, and so can take several regions of the features.
These components differ only in the features whose products a test finds to matter.
"""

import numpy as np
from scipy.special import chdtrc

from gpubn._arrays import Floats, Integers
from gpubn._network.conditionals import Logistic
from gpubn._prediction.regression import Additive
from gpubn._regression.shrinkage import INTERCEPT_RIDGE, descended, softmax

# The chance that one is found where there is none. It is still judged by held-out rows.
_FALSE_INTERACTIONS = 0.1
# It keeps a class that is all but certain in every row from ruling a test.
_LEAST_INFORMATION = 0.3
# On what a component adds to its class's coefficients.
_RIDGE = 0.3


def with_interactions(plain: Additive, n_components: int, seed: int) -> Logistic:
    """Its states are the first class's components, then the second's, and so on."""
    if not len(free := _interacting(plain)):
        return plain.logistic()
    matrix, (lines, weights, _), shared = plain.matrix, plain.outcome, plain.fit.coefficients
    if len(lines) == 1:
        lines, shared = np.vstack([1 - lines, lines]), np.vstack([-shared, shared]) / 2
    own, width, k = matrix[free := np.append(0, free)], len(matrix), len(lines)
    # Where each row's own class lies among the logits.
    places = lines.argmax(axis=0) * n_components + np.arange(n_components)[:, None]
    places = places * len(weights) + np.arange(len(weights))

    def loss(trial: Floats) -> tuple[float, Floats]:
        logits = trial[:, width:].reshape(-1, len(own)) @ own
        logits += (trial[:, :width] @ matrix).repeat(n_components, axis=0)
        (within_class, of_class), (errors, of_all) = softmax(logits.take(places)), softmax(logits)
        errors.ravel()[places] -= within_class
        errors *= weights
        by_class = errors.reshape(k, n_components, -1).sum(axis=1)
        slope = np.hstack([by_class @ matrix.T, (errors @ own.T).reshape(k, -1)])
        return float((of_all - of_class) @ weights), slope

    squares = matrix**2 @ weights
    # Components that start alike would stay alike.
    sd = (weights.sum() / squares[free].sum()) ** 0.5
    start = np.hstack(
        [shared, np.random.default_rng(seed).normal(0, sd, (k, n_components * len(own)))]
    )
    ridge = np.r_[INTERCEPT_RIDGE, 1 / plain.variances, np.full(n_components * len(own), _RIDGE)]
    found = descended(loss, start, ridge, np.append(squares, np.tile(squares[free], n_components)))
    coefficients = found[:, :width].repeat(n_components, axis=0)
    coefficients[:, free] += found[:, width:].reshape(-1, len(own))
    return plain.logistic(coefficients)


def _interacting(plain: Additive) -> Integers:
    """The columns of the features whose product with another clearly goes with the residuals."""
    owners, n_lines = plain.owners, len(plain.fit.slopes)
    columns = plain.matrix[1 : len(owners) + 1]
    statistics, squares = np.zeros((len(owners), len(owners))), columns**2
    for slopes, curvatures in zip(plain.fit.slopes, plain.fit.curvatures, strict=True):
        information = (squares * curvatures) @ squares.T + _LEAST_INFORMATION
        statistics += ((columns * slopes) @ columns.T) ** 2 / information
    is_pair, n_free = owners[:, None] != owners, max(n_lines - 1, 1)
    p_values = chdtrc(n_free, statistics * is_pair * n_free / n_lines)
    is_clear = p_values * max(is_pair.sum() / 2, 1) < _FALSE_INTERACTIONS
    return 1 + np.flatnonzero(np.isin(owners, owners[is_clear.any(axis=1)]))
