"""From the scores in which inference works back to a column's own units.

`centre` is the middle of the scores' distribution, as a score. While it lies among the rows that
the network was fitted to, the numbers stay near those rows too. See `Scale.kept`.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Floats
from gpubn._network.model import Model
from gpubn._table import Scale, Variable

# The trapezoid rule for a normal. Unlike Gauss's, it loses little at a scale's corners.
_NODES = np.linspace(-7, 7, 141)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_NORMALS_AT_ONCE = 1 << 10
# A number that went to its scale and back is right to so many digits.
_DIGITS = 13


def raw_numbers(variable: Variable, scores: Floats, centre: ArrayLike | None = None) -> Floats:
    """Numbers to average: a mean is taken after the scale is undone, and is not rounded."""
    if (scale := variable.scale) is None:
        return scores
    return scale.kept(scale.inverse(scores), None if centre is None else scale.inverse(centre))


def raw_cells(variable: Variable, scores: Floats, centre: ArrayLike | None = None) -> Floats:
    """Numbers that the column could hold, for draws and quantiles."""
    if (scale := variable.scale) is None:
        return scores
    return scale.drawn(scores, None if centre is None else scale.inverse(centre))


def numbers(model: Model, at: int, scores: Floats, centre: ArrayLike | None = None) -> Floats:
    """`raw_numbers`, except that a number that was set stays as it was set."""
    if at in model.fixed_numbers:
        return np.full(np.shape(scores), _as_set(model, at))
    return raw_numbers(model.variables[at], scores, centre)


def cells(model: Model, at: int, scores: Floats, centre: ArrayLike | None = None) -> Floats:
    """`raw_cells`, likewise."""
    if at in model.fixed_numbers:
        return numbers(model, at, scores)
    return raw_cells(model.variables[at], scores, centre)


def moments(
    model: Model, at: int, means: Floats, sds: Floats, centre: ArrayLike
) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of the number, where its score is normal."""
    if (scale := model.variables[at].scale) is None:
        return means, sds
    found, centres = np.array([means, sds]), np.broadcast_to(centre, means.shape)
    is_bent = np.ones(len(means), np.bool_)
    if scale.is_identity:
        ends = means + sds * _NODES[[0, -1], None]
        is_bent = np.asarray((numbers(model, at, ends, centres) != ends).any(axis=0))
    bent = np.flatnonzero(is_bent)
    for part in np.split(bent, range(_NORMALS_AT_ONCE, len(bent), _NORMALS_AT_ONCE)):
        x = numbers(model, at, means[part] + sds[part] * _NODES[:, None], centres[part])
        found[0, part] = mean = x[0] + _WEIGHTS @ (x - x[0])
        found[1, part] = np.sqrt(_WEIGHTS @ (x - mean) ** 2)
    return found[0], found[1]


def _as_set(model: Model, at: int) -> float:
    scale, score = model.variables[at].scale or Scale(), model.fixed_numbers[at]
    if scale.kind == "linear":
        return score
    return float(f"{replace(scale, masses=()).inverse(score):.{_DIGITS}g}")
