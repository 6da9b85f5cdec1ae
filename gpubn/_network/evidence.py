"""Evidence and interventions in the forms that people give them, turned into codes and weights."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, listing
from gpubn._network.conditionals import ProbabilityTable
from gpubn._network.model import Model
from gpubn._table import MAX_MAGNITUDE, MISSING_CODE, Scale, Variable, encode_value

# From variables' names to what is known of each. A Series, such as one row of a frame, will do.
Settings: TypeAlias = "Mapping[Any, Any] | pd.Series[Any]"


@dataclass(frozen=True)
class Evidence:
    """Variables go by position. None is both observed and given a likelihood."""

    # The code of each state that is known for certain.
    observed: Mapping[int, int] = field(default_factory=dict)
    # For the rest, the likelihood of each state, scaled so that the largest is 1.
    likelihoods: Mapping[int, Floats] = field(default_factory=dict)
    # For users: each variable's name, with a state, a list of states or a dict of likelihoods.
    shown: Mapping[Name, object] = field(default_factory=dict)
    # Of continuous variables, as scores: those that are known, and those that lie within a range.
    numbers: Mapping[int, float] = field(default_factory=dict)
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    # Of both, the least and the greatest number in the column's own units.
    bounds: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    # The fractional code of an ordinal number that has no state. The nearest state is observed.
    between: Mapping[int, float] = field(default_factory=dict)

    @property
    def positions(self) -> list[int]:
        return sorted([*self.observed, *self.likelihoods, *self.numbers, *self.ranges])

    @cached_property
    def log_likelihoods(self) -> dict[int, Floats]:
        with np.errstate(divide="ignore"):
            return {at: np.log(own) for at, own in self.likelihoods.items()}

    def impossible(self) -> GpubnError:
        settings = (f"{name}={value}" for name, value in self.shown.items())
        return GpubnError(
            f"The evidence has probability zero in this network: {listing(settings)}. "
            "Leave part of it out, or fit with a prior so that nothing is impossible."
        )

    def supposing(self, position: int, code: int, arity: int) -> Evidence:
        """Also this state, held as a likelihood, so that the same junction tree serves."""
        certain = np.eye(arity)[code] * (self.likelihoods.get(position, 1.0) != 0)
        return replace(self, likelihoods={**self.likelihoods, position: certain})


def as_evidence(model: Model, settings: Settings | None) -> Evidence:
    """A missing value that is not one of its variable's states is left out."""
    observed, likelihoods, shown = {}, {}, dict[Name, object]()
    numbers, ranges, bounds, between = {}, {}, {}, {}
    for at, value in _by_position(model, {} if settings is None else settings, "evidence"):
        variable = model.variables[at]
        if variable.continuous:
            if isinstance(value, slice):
                low, high = _range_of(variable, value)
            else:
                low = high = _number_of(variable, value, "evidence")
            if low == high:
                score = (variable.scale or Scale()).censored(np.array(_score(variable, low)))
                numbers[at] = float(score)
                shown[variable.name] = variable.spelled(low) if variable.is_dated else low
            elif low < high:
                ranges[at] = _scores(variable, low, high)
                shown[variable.name] = f"{variable.spelled(low)}..{variable.spelled(high)}"
            if low <= high:
                bounds[at] = low, high
            continue
        if (weights := _likelihood(variable, value)) is None:
            if math.isnan(place := _place(variable, value, "evidence")):
                continue
            if (code := round(min(max(place, 0), variable.arity - 1))) != place:
                observed[at], between[at], shown[variable.name] = code, place, value
                continue
        elif np.count_nonzero(weights) == 1:
            code = int(weights.argmax())
        else:
            likelihoods[at] = weights / weights.max()
            given = {x: w for x, w in zip(variable.states, weights.tolist(), strict=True) if w}
            shown[variable.name] = given if _is_mapping(value) else list(given)
            continue
        observed[at], shown[variable.name] = code, variable.states[code]
    evidence = Evidence(observed, likelihoods, shown, numbers, ranges, bounds, between)
    for at in ranges.keys() & model.fixed_numbers.keys():
        low, high = ranges.pop(at)
        if not low <= model.fixed_numbers[at] <= high:
            raise evidence.impossible()
    if any(low >= high for low, high in ranges.values()):
        raise evidence.impossible()
    return evidence


def _score(variable: Variable, number: float) -> float:
    return number if variable.scale is None else float(variable.scale.forward(number))


def _scores(variable: Variable, low: float, high: float) -> tuple[float, float]:
    """The stretch of scores that give a cell within this range."""
    scale = variable.scale or Scale()
    if scale.is_whole and np.ceil(low) <= high:
        low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
    # A score beyond a limit gives the limit.
    least, most = scale.limits
    first = -math.inf if low <= least <= high or math.isinf(low) else _score(variable, low)
    last = math.inf if low <= most <= high or math.isinf(high) else _score(variable, high)
    for mass in scale.masses:
        if mass.low <= first <= mass.high:
            first = mass.low if low <= mass.number else mass.high
        if mass.low <= last <= mass.high:
            last = mass.high if high >= mass.number else mass.low
    return first, last


def as_policies(model: Model, settings: Settings) -> dict[int, Floats | float]:
    """The distribution, or the score, that an intervention gives to each of its variables."""
    policies, where = dict[int, Floats | float](), "the intervention"
    for at, value in _by_position(model, settings, where):
        variable = model.variables[at]
        if variable.continuous:
            if math.isnan(number := _number_of(variable, value, where)):
                raise GpubnError(
                    f"Variable {variable.name!r} needs a number in {where}, not a missing value."
                )
            policies[at] = _score(variable, number)
        elif _is_mapping(value):
            policies[at] = _policy(variable, _weights(variable, value, where))
        elif isinstance(value, slice) or _is_collection(variable, value):
            raise GpubnError(
                f"An intervention sets {variable.name!r} to one state, or to a dict from states to "
                "their probabilities. A list or a range does not say how often each is chosen."
            )
        elif (
            variable.ordinal
            and 0 <= (place := _place(variable, value, where)) <= variable.arity - 1
        ):
            # The states on either side of a number share it, so that its mean is that number.
            policies[at] = np.maximum(1 - np.abs(np.arange(variable.arity) - place), 0)
        else:
            policies[at] = _weights(variable, {value: 1.0}, where)
    return policies


def _policy(variable: Variable, chances: Floats) -> Floats:
    try:
        return ProbabilityTable.checked([variable], chances).probabilities
    except GpubnError:
        raise GpubnError(
            f"The policy for {variable.name!r} sums to {chances.sum():g}. Give its states "
            "probabilities that sum to 1; a state that is left out gets 0."
        ) from None


def _by_position(model: Model, settings: Settings, where: str) -> list[tuple[int, Any]]:
    if not _is_mapping(settings):
        raise GpubnError(
            f"Give {where} as a dict from variables to states, not as a {type(settings).__name__}."
        )
    given = dict(settings.items())
    return sorted(zip(positions_of(model, given, where), given.values(), strict=True))


def _likelihood(variable: Variable, value: Any) -> Floats | None:
    """A weight for each state, or None if the value is a single state or raw value."""
    if isinstance(value, str):
        return None
    if isinstance(value, slice):
        weights = _states_within(variable, value).astype(np.float64)
    elif _is_mapping(value):
        weights = _weights(variable, value, "evidence")
    elif _is_collection(variable, value):
        weights = np.zeros(variable.arity)
        weights[[_code(variable, state, "evidence") for state in value]] = 1
    else:
        return None
    if not weights.any():
        raise GpubnError(f"The evidence on {variable.name!r} rules out all of its states.")
    _warn_of_misreading(variable, value)
    return weights


def _warn_of_misreading(variable: Variable, value: Any) -> None:
    """Two forms of evidence are valid, but seldom mean what they say."""
    if _is_mapping(value) and len(value) == 1 < variable.arity:
        ((state, likelihood),) = value.items()
        if likelihood < 1:
            warn(
                f"The evidence on {variable.name!r} gives a likelihood to {state!r} alone, which "
                "makes that state certain. For soft evidence, give the other states one too."
            )
    is_pair = isinstance(value, tuple) and len(value) == 2
    if is_pair and variable.cuts is not None and all(isinstance(x, Real) for x in value):
        warn(
            f"The evidence on {variable.name!r} is the bin of {value[0]} or that of {value[1]}, "
            f"and nothing between them. For a range, give slice({value[0]}, {value[1]})."
        )


def _weights(variable: Variable, numbers: Settings, where: str) -> Floats:
    """A state that is not listed gets 0."""
    by_code: dict[int, float] = {}
    for state, number in numbers.items():
        if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
            raise GpubnError(
                f"State {state!r} of {variable.name!r} needs a number, 0 or more, in {where}, "
                f"not {number!r}."
            )
        if (code := _code(variable, state, where)) in by_code:
            twice = variable.states[code]
            raise GpubnError(f"State {twice!r} of {variable.name!r} stands twice in {where}.")
        by_code[code] = float(number)
    return np.array([by_code.get(code, 0.0) for code in range(variable.arity)])


def _code(variable: Variable, state: object, where: str) -> int:
    if (code := state_code(variable, state, where)) == MISSING_CODE:
        raise GpubnError(
            f"Variable {variable.name!r} needs a state in {where}, not a missing value."
        )
    return code


def _is_mapping(value: object) -> bool:
    return isinstance(value, Mapping | pd.Series)


def _is_collection(variable: Variable, value: object) -> bool:
    if isinstance(value, tuple):  # A tuple may itself be a state.
        return str(value) not in map(str, variable.states)
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


def positions_of(model: Model, names: Iterable[Name], where: str) -> list[int]:
    positions = [model.index.position(name, where) for name in names]
    if len(set(positions)) < len(positions):
        twice = model.variables[max(positions, key=positions.count)].name
        raise GpubnError(f"Variable {twice!r} stands twice in {where}. Name it once.")
    return positions


def state_code(variable: Variable, value: object, where: str) -> int:
    """The state that a label or a raw value stands for, or MISSING_CODE for a missing value."""
    is_open = variable.ordered or variable.ordinal
    closed = replace(variable, ordered=False, ordinal=False) if is_open else variable
    return MISSING_CODE if math.isnan(code := _place(closed, value, where)) else int(code)


def _place(variable: Variable, value: object, where: str) -> float:
    """A state's code, or NaN. A number without a state is read as it would be in a row."""
    texts = [str(state) for state in variable.states]
    if isinstance(value, str | int) and str(value) in texts:
        return texts.index(str(value))
    try:
        return encode_value(variable, value, between=True)
    except GpubnError:
        numbers = "" if variable.cuts is None else ", or give a number"
        raise GpubnError(
            f"Variable {variable.name!r} has no state {value!r}, given in {where}. "
            f"Choose from: {listing(variable.states)}{numbers}."
        ) from None


def _number_of(variable: Variable, value: Any, where: str) -> float:
    """A number, or a value as the column spells it, such as a date. NaN is a missing value."""
    is_plain = isinstance(value, Real) and not variable.na_values
    if is_plain and abs(float(value)) <= MAX_MAGNITUDE:
        return float(value)
    try:
        if pd.api.types.is_scalar(value):
            return encode_value(variable, value)
    except GpubnError:
        pass
    limit = f" of at most {MAX_MAGNITUDE:g} in size" if isinstance(value, Real) else ""
    raise GpubnError(
        f"Variable {variable.name!r} is continuous, so it needs a finite number{limit} in {where}, "
        f"not {value!r}."
    )


def _range_of(variable: Variable, bounds: slice) -> tuple[float, float]:
    """Both ends are included, and None leaves one open."""
    what = f"The range given for {variable.name!r}"
    if bounds.step is not None:
        raise GpubnError(f"{what} has a step. Give slice(low, high).")
    low, high = (
        unbounded if end is None or end == unbounded else _number_of(variable, end, "evidence")
        for end, unbounded in ((bounds.start, -math.inf), (bounds.stop, math.inf))
    )
    if not low <= high:
        raise GpubnError(
            f"{what} runs from {variable.spelled(low)} to {variable.spelled(high)}. "
            "Give the lower end first."
        )
    return low, high


def _states_within(variable: Variable, bounds: slice) -> Flags:
    """Both ends are included, and None leaves one open. A state for missing values never is."""
    what = f"The range given for {variable.name!r}"
    if bounds.step is not None:
        raise GpubnError(f"{what} has a step. Give slice(low, high).")
    low = -math.inf if bounds.start is None else bounds.start
    high = math.inf if bounds.stop is None else bounds.stop
    if _is_number(low) and _is_number(high) and low > high:
        raise _backwards(variable, low, high)
    if variable.cuts is not None:
        return _bins_within(variable, variable.cuts, low, high)
    numbers = np.array([_number(state) for state in variable.states])
    is_named = np.isnan(numbers).all() or not (_is_number(low) and _is_number(high))
    if is_named and (variable.ordered or variable.ordinal):
        first, last = (
            x if x in (-math.inf, math.inf) else _place(variable, x, "evidence")
            for x in (low, high)
        )
        if first > last:
            raise _backwards(variable, low, high)
        places = np.arange(variable.arity)
        is_state = places < variable.without_missing_state().arity
        return np.asarray((places >= first) & (places <= last) & is_state)
    if is_named:
        raise GpubnError(
            f"{what} needs numbers, both at its ends and as the variable's states, which are "
            f"{listing(variable.states)}. Give a list of states instead."
        )
    return np.asarray((numbers >= low) & (numbers <= high))


def _bins_within(variable: Variable, cuts: tuple[float, ...], low: Any, high: Any) -> Flags:
    """A bin counts if the range overlaps it. Touching it at a cut point is not enough."""
    first, splits_first = _bin_at(variable, cuts, low, is_low=True)
    last, splits_last = _bin_at(variable, cuts, high, is_low=False)
    if low == high:
        first = last = state_code(variable, low, "evidence")
    elif first > last:
        raise _backwards(variable, low, high)
    elif splits_first or splits_last:
        warn(
            f"The range given for {variable.name!r} ends inside a bin, which counts whole: the "
            f"evidence is {listing(variable.states[first : last + 1])}. For an exact range, bin "
            "the column at its ends."
        )
    codes = np.arange(variable.arity)
    return (codes >= first) & (codes <= last)


def _bin_at(
    variable: Variable, cuts: tuple[float, ...], end: Any, is_low: bool
) -> tuple[int, bool]:
    """The outermost bin at this end of a range, and whether the end lies inside that bin."""
    if not _is_number(end):  # A bin's name, or a value as the column spells it.
        if (code := state_code(variable, end, "evidence")) > len(cuts):
            raise GpubnError(f"The range given for {variable.name!r} cannot end at {end!r}.")
        return code, end != variable.states[code]
    for code, cut in enumerate(cuts):
        if math.isclose(end, cut, rel_tol=1e-14, abs_tol=1e-300):
            return code + is_low, False
    return int(np.searchsorted(cuts, float(end))), math.isfinite(end)


def _backwards(variable: Variable, low: object, high: object) -> GpubnError:
    return GpubnError(
        f"The range given for {variable.name!r} runs from {low} down to {high}. "
        "Give the lower end first."
    )


def _is_number(end: object) -> bool:
    return isinstance(end, Real) and not math.isnan(end)


def _number(state: object) -> float:
    try:
        return float(str(state))
    except ValueError:
        return math.nan
