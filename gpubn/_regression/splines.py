"""Natural cubic splines: smooth between their knots, and straight beyond the outer two.

A curve is a line and a bend for each inner knot. A bend is 1 at its own knot and 0 at all the
others, so its coefficient says how far the curve lies above the line there.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Floats
from gpubn._table import Tally

Knots: TypeAlias = tuple[float, ...]

MAX_BENDS = 4
# Each column of a curve needs so many rows, and a value that serves as a knot so many.
_ROWS_A_COLUMN, _ROWS_A_KNOT = 25, 5
# The share of the rows that lies beyond each outer knot.
_TAIL = 0.05
# From so many rows on, a straight tail would miss enough to make up edges. The knots are then one
# more, and reach further out.
_MANY_ROWS, _SHARES_OF_MANY = 500, np.array([0.005, 0.1, 0.35, 0.65, 0.9, 0.995])
# Knots are no closer than this share of their span.
_CLOSEST = 1 / 300


def knots_of(values: Floats, weights: Floats | None = None, *, rounded: bool = True) -> Knots:
    """Rounded quantiles, or the values themselves if few. There are none if no curve can be told.

    With a knot at each of a variable's values, a curve gives each a free mean. Unless they
    are `rounded` to be read, knots do not depend on the unit.
    """
    distinct, counts = Tally.of(values, weights)
    total = float(counts.sum())
    n_knots = min(1 + int(total / _ROWS_A_COLUMN + 1e-9), MAX_BENDS + 1 + (total >= _MANY_ROWS))
    if n_knots < 3:
        return ()
    if len(distinct) <= n_knots:
        knots = distinct[counts >= _ROWS_A_KNOT]
    else:
        shares = _SHARES_OF_MANY if total >= _MANY_ROWS else np.linspace(_TAIL, 1 - _TAIL, n_knots)
        knots = distinct[np.searchsorted(np.cumsum(counts), shares * total * (1 + 1e-9))]
        if not 0 < (span := float(knots[-1] - knots[0])) < math.inf:
            return ()
        if rounded:
            digits = 2 - math.floor(math.log10(span))
            knots = np.unique([round(knot, digits) for knot in knots.tolist()])
        else:
            knots = knots[np.diff(knots, prepend=-np.inf) > _CLOSEST * span]
    return tuple(knots.tolist()) if len(knots) > 2 else ()


def bends(values: Floats, knots: Knots) -> Floats:
    """[inner knot, row]."""
    return _splines_of(knots).bends(values[None])[0, : n_bends(knots)]


def n_bends(knots: Knots) -> int:
    return max(len(knots) - 2, 0)


class Splines:
    """The bends of several variables. One with fewer knots than the others has bends of zeros."""

    def __init__(self, knots: Sequence[Knots]) -> None:
        self.knots, n, size = knots, len(knots), max(MAX_BENDS, *map(n_bends, knots), 0)
        # Each variable is mapped so that its outer knots are 0 and 1.
        self.origins, self.spans = np.zeros((n, 1)), np.ones((n, 1))
        self.places, self.weights = np.ones((n, size + 1, 1)), np.zeros((n, size, size + 2))
        for at, own in enumerate(knots):
            if own:
                self.origins[at], self.spans[at] = own[0], own[-1] - own[0]
                places = (np.array(own) - own[0]) / self.spans[at]
                self.places[at, : len(own) - 1, 0] = places[:-1]
                self.weights[at, : len(own) - 2, : len(own)] = _weights_of_powers(places)

    def bends(self, values: Floats, variables: slice = slice(None)) -> Floats:
        """[variable, inner knot, row], from `values[variable, row]`."""
        x = ((values - self.origins[variables]) / self.spans[variables])[:, None]
        powers = np.empty((len(x), self.weights.shape[2], x.shape[2]))
        # The line, and a cube from each knot on, which goes on straight beyond the last.
        powers[:, :1] = x
        past = np.subtract(np.minimum(x, 1.0), self.places[variables], out=powers[:, 1:])
        np.maximum(past, 0.0, out=past)
        past *= past * (past + 3 * np.maximum(x - 1, 0.0))
        return np.asarray(self.weights[variables] @ powers)


@lru_cache(1024)
def _splines_of(knots: Knots) -> Splines:
    return Splines([knots])


def _weights_of_powers(places: Floats) -> Floats:
    """[bend, power]. Each bend has its values at the later knots, and no curvature at the last."""
    past = np.maximum(places[1:, None] - places[:-1], 0.0)
    conditions = np.vstack([np.column_stack([places[1:], past**3]), np.append(0.0, past[-1])])
    return np.asarray(np.linalg.inv(conditions)[:, :-2].T, np.float64)
