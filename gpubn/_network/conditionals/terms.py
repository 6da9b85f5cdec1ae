"""How one parent enters a regression: as a line, as a curve, or with a shift for each state."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._regression.splines import Knots, bends
from gpubn._table import MAX_MAGNITUDE, MAX_STATES, Variable, level_at

Values = NDArray[Any]

_FUNCTIONS = {"log": "log", "rank": "normal_score"}


@dataclass(frozen=True)
class Term:
    """A line has a slope. A curve has a shift at each knot but the first, as states have."""

    # 0 for a continuous parent.
    arity: int
    # Those of a natural cubic spline, on the parent's scale.
    knots: Knots = ()
    # A parent with states that enters by their levels.
    ordinal: Variable | None = None

    @classmethod
    def of(cls, parent: Variable, knots: Knots = ()) -> Self:
        return cls(parent.arity, knots, parent if parent.ordinal else None)

    @classmethod
    def from_json(cls, saved: Any, parent: Variable, child: Variable) -> Self:
        is_number = parent.continuous or parent.ordinal
        if saved == "states" and not parent.continuous:
            return cls(parent.arity)
        if saved == "line" and is_number:
            return cls.of(parent)
        if is_number and _are_knots(saved):
            return cls.of(parent, tuple(map(float, saved)))
        raise GpubnError(
            f'The term of {parent.name!r} in the regression of {child.name!r} must be "states" '
            'for a discrete parent, and "line" or a list of three or more ascending knots for a '
            "continuous or ordinal one."
        )

    def to_json(self) -> Any:
        return "states" if self.is_nominal else list(self.knots) or "line"

    @property
    def is_nominal(self) -> bool:
        return bool(self.arity) and self.ordinal is None

    @property
    def width(self) -> int:
        """How many coefficients it has."""
        return self.arity - 1 if self.is_nominal else max(len(self.knots) - 1, 1)

    def columns(self, values: Values) -> Floats:
        """[coefficient, row]."""
        is_line = not (self.arity or self.knots)
        return values[None] if is_line else self.effects(np.eye(self.width), values)

    def effects(self, coefficients: Floats, values: Values) -> Floats:
        """[regression, row]: what the parent adds, given `coefficients[regression]`."""
        if self.ordinal and values.dtype.kind == "f":
            values = level_at(self.ordinal, values)
        elif self.arity:
            shifts: Floats = coefficients @ self.by_state
            return np.asarray(shifts.take(nearest_state(values, self.arity), axis=1))
        return coefficients @ self._curve(values) if self.knots else coefficients * values

    @cached_property
    def by_state(self) -> Floats:
        """[coefficient, state]: the `columns` of a discrete parent."""
        if self.ordinal is None:
            return np.eye(self.arity)[1:]
        return self._curve(self.ordinal.levels) if self.knots else self.ordinal.levels[None]

    def points(self, parent: Variable) -> list[str]:
        """The states, or the knots in the parent's own units, as in `dose=20`. A line has none."""
        if self.is_nominal:
            return [f"{parent.name}={state}" for state in parent.states]
        if not self.knots:
            return []
        states = dict(zip(parent.levels.tolist(), parent.states, strict=True))
        numbers = parent.scale.inverse(self.knots) if parent.scale else np.array(self.knots)
        # Two digits of the least distance between knots tell them apart.
        digits = 1 - math.floor(math.log10(abs(np.diff(numbers)).min() or 1.0))
        pairs = zip(self.knots, numbers.tolist(), strict=True)
        digits = 0 if parent.is_dated else digits
        shown = (
            states.get(x, parent.spelled(round(number, digits), ".15g")) for x, number in pairs
        )
        return [f"{parent.name}={point}" for point in shown]

    def _curve(self, levels: Floats) -> Floats:
        """[knot but the first, row]: the splines that are 1 at one knot and 0 at the others."""
        first, span = self.knots[0], self.knots[-1] - self.knots[0]
        inner = bends(levels, self.knots)
        last = (levels - first - (np.array(self.knots[1:-1]) - first) @ inner) / span
        return np.vstack([inner, last])


def plain_terms(arities: Iterable[int]) -> tuple[Term, ...]:
    """A line for each continuous parent, and shifts for the states of each discrete one."""
    return tuple(Term(int(arity)) for arity in arities)


def nearest_state(codes: Any, arity: int) -> Any:
    """A fractional code stands for a number that an ordinal variable has no state for."""
    if isinstance(codes, np.ndarray):
        is_fractional = codes.dtype.kind == "f"
        return np.clip(np.rint(codes), 0, arity - 1).astype(np.uint8) if is_fractional else codes
    return min(max(round(codes), 0), arity - 1)


def scaled_name(variable: Variable) -> Name:
    """The variable as a regression sees it, such as `log(income)`."""
    function = variable.scale and _FUNCTIONS.get(variable.scale.kind)
    return f"{function}({variable.name})" if function else variable.name


def counts_in_days(variable: Variable) -> bool:
    """Whether it is a date whose coefficients, which are for seconds, are shown for days."""
    return variable.is_dated and scaled_name(variable) == variable.name


def _are_knots(saved: Any) -> bool:
    if not isinstance(saved, list) or not 2 < len(saved) <= MAX_STATES:
        return False
    if not all(type(x) in (int, float) and abs(x) <= MAX_MAGNITUDE for x in saved):
        return False
    return bool((np.diff(saved) > 1e-12 * (saved[-1] - saved[0])).all()) and saved[0] < saved[-1]
