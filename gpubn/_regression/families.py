"""How large the regressions of families are, and how large they may be."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._regression.design import Design

# Newton's method costs the square of this for each row.
MAX_COEFFICIENTS = 1024
_MAX_COMBINATIONS = 1e200


class Sizes(NamedTuple):
    """How large families are. Each is [family, 1], or [family, y] with the further parent y."""

    n_parents: Floats
    n_continuous: Floats
    # The columns of an additive regression, with its intercept.
    n_columns: Floats
    # Of the discrete parents' states.
    n_combinations: Floats

    @classmethod
    def of(cls, design: Design, parents: Positions, *, with_each: bool = False) -> "Sizes":
        arities = np.maximum(design.arities, 1.0)

        def total(values: Floats) -> Floats:
            own = np.append(values, 0.0)[parents].sum(axis=1, keepdims=True)
            return np.asarray(own + values if with_each else own)

        with np.errstate(over="ignore"):
            q = np.append(arities, 1.0)[parents].prod(axis=1, keepdims=True)
        q = np.minimum(q, _MAX_COMBINATIONS)
        return cls(
            total(np.ones(design.n)),
            total(design.is_continuous * 1.0),
            total(design.widths * 1.0) + 1,
            q * arities if with_each else q,
        )

    def at(self, rows: Integers) -> "Sizes":
        return Sizes(*(each[rows] for each in self))


def max_columns(n_rows: Floats) -> Floats:
    """A regression has at most half as many columns as rows, though always its intercept.

    Nearer to as many, its residual variance falls towards 0 whatever the parents are.
    """
    return np.maximum(np.floor(n_rows / 2 + 1e-9), 1.0)
