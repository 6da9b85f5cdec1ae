"""The linear Gaussian: a number that is normal around a mean that is linear in its parents."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import FamilyData, FitOptions, Values
from gpubn._network.conditionals.regression import (
    Regression,
    check_child,
    finite_array,
    training_rows,
)
from gpubn._network.conditionals.table import cell_numbers
from gpubn._network.labels import labels, state_index
from gpubn._regression.design import linear_predictor, width
from gpubn._regression.families import fit_linear_family
from gpubn._table import Variable

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# A residual of more standard deviations counts as so many, so that its square stays finite.
_MAX_RESIDUAL = 1e150
# A copy of a number keeps this share of its standard deviation, so that it has a density.
_COPY_NOISE = 1e-5


@dataclass(frozen=True, eq=False)
class LinearGaussian(Regression):
    arities: tuple[int, ...]
    # Whether each combination of the discrete parents has a regression of its own, the last parent
    # varying fastest. Otherwise there is one regression, in which they shift the mean.
    is_conditional: bool
    coefficients: Floats
    # [regression]. It is 0 only for a variable that an intervention has set.
    sd: Floats

    @classmethod
    def point(cls, value: float) -> Self:
        return cls((), False, np.array([[value]]), np.zeros(1))

    @property
    def form(self) -> str:
        return "conditional" if self.is_conditional else "additive"

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.arities, 0

    @property
    def fixed_number(self) -> float | None:
        return None if self.sd[0] else float(self.coefficients[0, 0])

    @property
    def max_log_density(self) -> float:
        return -math.log(self.sd.min()) - LOG_ROOT_TWO_PI if self.sd[0] else 0.0

    @cached_property
    def widths(self) -> list[int]:
        return _widths(self.arities, self.is_conditional)

    @classmethod
    def fit(cls, form: str, data: FamilyData, options: FitOptions) -> Self:
        arities, conditional = data.shape[:-1], form == "conditional"
        n_regressions, n_columns = _layout(arities, conditional)
        n_bytes = 64.0 * min(n_regressions, 10**200) * (n_columns + 1)
        require_memory(n_bytes, f"The regressions of {data.name!r}", 'Use local="additive".')
        design, weights, slopes = training_rows(data, n_columns)
        found = fit_linear_family(
            design,
            data.members[-1],
            data.members[:-1],
            weights,
            conditional=conditional,
            variance=options.variance,
            slopes=slopes,
        )
        if found.has_floored_sd:
            data.doubts["overstated_sd"] = (
                "The parents of {} leave so little of its spread that its sd is overstated. Look "
                "for extreme outliers, or replace the column by its difference from a parent."
            )
        if found.has_small_groups:
            data.doubts["small_groups"] = (
                "Some combinations of the parents of {} have too few rows for a regression of "
                'their own, and have that on all rows. local="additive" needs fewer.'
            )
        return cls(arities, conditional, found.coefficients, found.sd)

    @classmethod
    def from_json(cls, form: str, family: Sequence[Variable], entry: Mapping[str, Any]) -> Self:
        *parents, child = family
        check_child(child, form, continuous=True)
        arities, conditional = tuple(parent.arity for parent in parents), form == "conditional"
        layout, what = _layout(arities, conditional), f"The coefficients of {child.name!r}"
        coefficients = finite_array(entry.get("coefficients"), layout, what)
        sd = finite_array(entry.get("sd"), layout[:1], f"The sd of {child.name!r}")
        if (sd < 0).any() or (parents and not sd.all()):
            raise GpubnError(f"The sd of {child.name!r} must be above 0.")
        return cls(arities, conditional, coefficients, sd)

    def to_json(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients.tolist(), "sd": self.sd.tolist()}

    def frame(self, family: Sequence[Variable]) -> pd.DataFrame:
        splitting = [x for x in family[:-1] if self.is_conditional and not x.continuous]
        columns = labels([*self.coefficient_names(family[:-1]), "sd"])
        values = np.column_stack([self.coefficients, self.sd])
        return pd.DataFrame(values, state_index(splitting), columns)

    def caption(self, family: Sequence[Variable]) -> str:
        return "A linear regression, where sd is the spread of what it leaves unexplained."

    def moments(self, parents: Sequence[Values], n_rows: int) -> tuple[Floats, Floats]:
        which = self._regressions(parents, n_rows)
        if self.is_conditional:
            means = np.zeros(n_rows) + self.coefficients[which, 0]
            numbers = (own for own, arity in zip(parents, self.arities, strict=False) if not arity)
            for column, own in enumerate(numbers, 1):
                means += self.coefficients[which, column] * own
        else:
            (means,) = linear_predictor(self.coefficients, self.arities, parents, n_rows)
        return means, np.broadcast_to(self.sd[which], n_rows)

    def log_density(self, family: Sequence[Values]) -> Floats:
        means, sd = self.moments(family, len(family[-1]))
        if self.fixed_number is not None:
            return np.where(family[-1] == means, 0.0, -np.inf)
        residuals = np.minimum(np.abs(family[-1] - means), _MAX_RESIDUAL * sd) / sd
        return np.asarray(-(residuals**2) / 2 - np.log(sd) - LOG_ROOT_TWO_PI)

    def linearised(self, family: Sequence[Values]) -> tuple[Floats, Floats]:
        n_rows = len(family[-1])
        means, sd = self.moments(family, n_rows)
        slopes = np.ones((n_rows, self.slopes.shape[1] + 1))
        slopes[:, :-1] = -self.slopes[self._regressions(family, n_rows)]
        return ((family[-1] - means) / sd)[:, None], (slopes / sd[:, None])[:, None]

    def with_parent(self, arity: int) -> LinearGaussian | None:
        if self.fixed_number is not None:
            return None
        arities = (*self.arities, arity)
        if self.is_conditional and arity:
            n_bytes = 8 * arity * self.coefficients.size
            require_memory(n_bytes, "The regressions", "Remove a parent.")
            coefficients, sd = self.coefficients.repeat(arity, 0), self.sd.repeat(arity)
            return LinearGaussian(arities, True, coefficients, sd)
        coefficients = np.pad(self.coefficients, ((0, 0), (0, width(arity))))
        return replace(self, arities=arities, coefficients=coefficients)

    def copy_of_parent(self) -> LinearGaussian:
        return LinearGaussian((0,), False, np.array([[0.0, 1.0]]), self.sd * _COPY_NOISE)

    def _regressions(self, parents: Sequence[Values], n_rows: int) -> Integers | int:
        """Which regression holds in each row."""
        if len(self.sd) == 1:
            return 0
        discrete = [codes for codes, arity in zip(parents, self.arities, strict=False) if arity]
        shape = [arity for arity in self.arities if arity]
        return cell_numbers(discrete, shape, n_rows).astype(np.int64)


def _widths(arities: Sequence[int], is_conditional: bool) -> list[int]:
    return [0 if arity and is_conditional else width(arity) for arity in arities]


def _layout(arities: Sequence[int], is_conditional: bool) -> tuple[int, int]:
    """How many regressions there are, and how many coefficients each has."""
    n_regressions = math.prod(filter(None, arities)) if is_conditional else 1
    return n_regressions, 1 + sum(_widths(arities, is_conditional))
