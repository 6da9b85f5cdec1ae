"""Natural cubic splines: smooth between their knots, and straight beyond the outer two.

A curve is a line and a bend for each inner knot. A bend is 1 at its own knot and 0 at all the
others, so its coefficient says how far the curve lies above the line there.
"""

import math
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Floats

Knots: TypeAlias = tuple[float, ...]

MAX_KNOTS = 5
# Each column of a curve needs so many rows, and a value that serves as a knot so many.
_ROWS_A_COLUMN, _ROWS_A_KNOT = 25, 5
# The share of the rows that lies beyond each outer knot.
_TAIL = 0.05


def knots_of(values: Floats, weights: Floats | None = None) -> Knots:
    """Rounded quantiles, or the values themselves if few. There are none if no curve can be told.

    With a knot at each of a variable's values, a curve gives each a free mean.
    """
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
    else:
        distinct, places = np.unique(values[weights > 0], return_inverse=True)
        counts = np.bincount(places, weights[weights > 0])
    total = float(counts.sum())
    n_knots = min(1 + int(total / _ROWS_A_COLUMN + 1e-9), MAX_KNOTS)
    if n_knots < 3:
        return ()
    if len(distinct) <= n_knots:
        knots = distinct[counts >= _ROWS_A_KNOT]
    else:
        ranks = np.linspace(_TAIL, 1 - _TAIL, n_knots) * total * (1 + 1e-9)
        knots = distinct[np.searchsorted(np.cumsum(counts), ranks)]
        if 0 < (span := float(knots[-1] - knots[0])) < math.inf:
            digits = 2 - math.floor(math.log10(span))
            knots = np.unique([round(knot, digits) for knot in knots.tolist()])
        else:
            return ()
    return tuple(knots.tolist()) if len(knots) > 2 else ()


def natural_spline(values: Floats, knots: Knots) -> Floats:
    """[column, row]: the values themselves, and then their `bends`."""
    return np.vstack([values, bends(values, knots)])


def bends(values: Floats, knots: Knots) -> Floats:
    """[inner knot, row]."""
    if not knots:
        return np.empty((0, len(values)))
    span = knots[-1] - knots[0]
    places, x = (np.array(knots) - knots[0]) / span, (values - knots[0]) / span
    inside = np.clip(x, 0.0, 1.0)
    # Cubes that start at each knot, and the straight lines that continue them beyond the last.
    past = np.maximum(inside - places[:-1, None], 0.0)
    powers = np.vstack([x, past * past * (past + 3 * np.maximum(x - 1, 0.0))])
    return np.asarray(_weights_of_powers(places) @ powers)


def _weights_of_powers(places: Floats) -> Floats:
    """[bend, power]. Each bend has its values at the later knots, and no curvature at the last."""
    past = np.maximum(places[1:, None] - places[:-1], 0.0)
    conditions = np.vstack([np.column_stack([places[1:], past**3]), np.append(0.0, past[-1])])
    return np.asarray(np.linalg.inv(conditions)[:, :-2].T, np.float64)
