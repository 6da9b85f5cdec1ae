"""One variable's regression on its parents: its size, and its fit in the variables' own units.

Coefficients come in this order: the intercept, then for each parent in the regression its slope,
or a shift for each of its states but the first.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import padded
from gpubn._regression.arrays import to_host
from gpubn._regression.design import VARIANCE_FLOOR, Design
from gpubn._regression.elimination import weighted_least_squares
from gpubn._regression.grouped import GroupedRegressions
from gpubn._regression.logistic import RIDGE, LogisticRegressions

# Under "population" the weights are the probabilities of exact points, and count no observations.
Variance: TypeAlias = Literal["unbiased", "ml", "population"]

# Newton's method costs the square of this for each row.
MAX_COEFFICIENTS = 1024
_TOLERANCE = 1e-10
# Log-odds for each standard deviation, or for a state, that only separation brings about.
_SEPARATED = 10.0
# A smaller share of a column's variance is what rounding leaves of a copy or an exact sum.
_MERE_ROUNDING = 1e-24
_MAX_COMBINATIONS = 1e200


class LinearFamily(NamedTuple):
    # [regression, coefficient], and [regression].
    coefficients: Floats
    sd: Floats
    # Whether a combination that occurs has too few rows for a regression of its own.
    has_small_groups: bool
    # Whether the parents leave so little variance that `sd` is the floor, and overstates it.
    has_floored_sd: bool


class LogisticFamily(NamedTuple):
    # [state but the first, coefficient]
    coefficients: Floats
    # Whether the parents predict some state almost without error.
    is_separated: bool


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


def fit_linear_family(
    design: Design,
    child: int,
    parents: Sequence[int],
    weights: Floats | None,
    *,
    conditional: bool,
    variance: Variance = "unbiased",
    slopes: bool = True,
) -> LinearFamily:
    """Least squares. Without `slopes`, they are all 0.

    If `conditional`, each combination of the discrete parents has a regression on the continuous
    ones, the last parent varying fastest. One with too few rows has the regression on all rows.
    """
    splitting = [x for x in parents if conditional and not design.is_continuous[x]]
    columns = _columns(design, [x for x in parents if x not in splitting], slopes)
    values = to_host(design.matrix[design.xp.asarray(np.append(columns, design.starts[child]))])
    weights = np.ones(design.n_rows) if weights is None else weights
    unbiased, is_exact = variance == "unbiased", variance == "population"
    pooled = weighted_least_squares(values, weights, VARIANCE_FLOOR, unbiased=unbiased)
    shape = design.arities[splitting].tolist()
    fitted, floor, has_small_groups = np.tile(pooled, (math.prod(shape), 1)), VARIANCE_FLOOR, False
    if splitting:
        groups = GroupedRegressions(design, weights).groups(tuple(splitting))
        for rows in (groups.rows[part] for part in groups.slices()):
            # A sample needs a row more than exact points do, for its variance.
            if (len(rows) if is_exact else weights[rows].sum() - 1) > len(columns) + 1:
                cell = np.ravel_multi_index(tuple(design.codes[splitting, rows[0]]), shape)
                fitted[cell] = weighted_least_squares(
                    values[:, rows], weights[rows], VARIANCE_FLOOR, unbiased=unbiased
                )
            else:
                has_small_groups = True
        floor = floor if is_exact else design.group_floors[design.starts[child]]
    has_floored_sd = not splitting and bool(_MERE_ROUNDING < pooled[-1] < VARIANCE_FLOOR)
    coefficients, sd = design.linear_in_units(child, columns, fitted, floor)
    return LinearFamily(coefficients, sd, has_small_groups, has_floored_sd)


def fit_logistic_family(
    design: Design,
    child: int,
    parents: Sequence[int],
    weights: Floats | None,
    *,
    ridge: float = RIDGE,
    slopes: bool = True,
) -> LogisticFamily:
    """Maximum likelihood, with a `ridge` on the standardised coefficients."""
    columns = _columns(design, parents, slopes)
    regressions = LogisticRegressions(design, weights, ridge)
    (found,) = regressions.fit(np.array([child]), columns[None], None, _TOLERANCE).coefficients
    is_separated = bool(np.abs(found[:, 1:]).max(initial=0) > _SEPARATED)
    return LogisticFamily(design.in_units(columns, found[:, 1:], found[:, 0]), is_separated)


def _columns(design: Design, parents: Sequence[int], slopes: bool) -> Positions:
    columns: Positions = design.columns_of(padded([parents]))[0]
    return columns if slopes else np.full_like(columns, design.padding)
