"""What the kinds that are regressions share.

Coefficients come in this order: the intercept, then for each parent in the regression its slope,
or a shift for each of its states but the first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._network.conditionals.base import Conditional, FamilyData
from gpubn._regression.design import Design, width
from gpubn._regression.families import max_columns
from gpubn._table import Variable


class Regression(Conditional):
    # Of the parents; 0 for a continuous one.
    arities: tuple[int, ...]
    # [regression, coefficient]
    coefficients: Floats

    @cached_property
    def widths(self) -> list[int]:
        """How many coefficients each parent has."""
        return [width(arity) for arity in self.arities]

    @cached_property
    def starts(self) -> list[int]:
        """Where each parent's coefficients begin."""
        return list(accumulate(self.widths, initial=1))[:-1]

    @cached_property
    def slopes(self) -> Floats:
        """[regression, continuous parent]."""
        pairs = zip(self.starts, self.arities, strict=True)
        return self.coefficients[:, [start for start, arity in pairs if not arity]]

    def signs(self) -> list[int]:
        """A state is compared with the first, so a variable with three has no one direction."""
        signs = []
        for start, size in zip(self.starts, self.widths, strict=True):
            has_direction = size == 1 and self.shape[-1] <= 2
            found = set(np.sign(self.coefficients[:, start]).tolist()) if has_direction else set()
            signs.append(int(found.pop()) if len(found) == 1 else 0)
        return signs

    def coefficient_names(self, parents: Sequence[Variable]) -> list[Name]:
        names: list[Name] = ["intercept"]
        for parent, size in zip(parents, self.widths, strict=True):
            states = [f"{parent.name}={state}" for state in parent.states[1 : size + 1]]
            slope = f"{parent.name} (slope)" if parent.name in ("intercept", "sd") else parent.name
            names += [slope] if parent.continuous else states
        return names


def training_rows(data: FamilyData, n_columns: int) -> tuple[Design, Floats | None, bool]:
    """The design, the rows' weights, and whether those rows say anything about the slopes."""
    sample = data.sample()
    if not sample.total:
        data.doubts["always_set"] = (
            "{} was set in every row, so its slopes are unknown, and left at 0."
        )
        return sample.design, data.weights_of_all, False
    if n_columns > max_columns(np.array(sample.total)):
        data.doubts["few_rows"] = "The regression of {} has too few rows for so many parents."
    return sample.design, sample.weights, True


def check_child(child: Variable, form: str, *, continuous: bool) -> None:
    if child.continuous != continuous:
        kind = "continuous" if child.continuous else "discrete"
        raise GpubnError(f"Variable {child.name!r} is {kind}, so its form cannot be {form!r}.")


def finite_array(given: ArrayLike | None, shape: tuple[int, ...], what: str) -> Floats:
    try:
        numbers = np.array(given, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array(np.nan)
    if numbers.size == math.prod(shape) == 0:
        return numbers.reshape(shape)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise GpubnError(f"{what} must be finite numbers in an array of the shape {shape}.")
    return numbers
