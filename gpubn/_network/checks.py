"""Turning tables that come from outside, from a file or typed in, into a sound model."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._graphs.dag import cycle_message
from gpubn._names import Name
from gpubn._network.conditional import Conditional
from gpubn._network.model import Model
from gpubn._network.probability_table import ProbabilityTable
from gpubn._table.dataset import MAX_STATES
from gpubn._table.variable import Variable

# Three thirds written as 0.33 pass; a row that is short by more than rounding explains does not.
_ROUNDING = 0.0101
# One minus a sum of rounded numbers, which is how some tools fill a row, can fall below zero.
_BELOW_ZERO = 5e-4
# A row this close to 1 is left alone, so that saving and loading changes no digit.
_FLOAT_NOISE = 1e-12


class FamilyError(GpubnError):
    """A fault in one variable's states, parents or table, which a reader can trace to a line."""

    def __init__(self, message: str, child: int = 0) -> None:
        super().__init__(message)
        self.child = child


def checked_model(
    variables: Sequence[Variable],
    parents: Sequence[Sequence[int]],
    tables: Sequence[ArrayLike],
    support: Sequence[ArrayLike] | None = None,
    regressions: Mapping[int, Conditional] | None = None,
) -> Model:
    """Refuse what is not a network, and renormalise rows that rounding left a little off 1.

    A variable that is among `regressions` has no use for its table and its support.
    """
    if not variables:
        raise GpubnError("A network needs at least one variable.")
    _check_distinct([variable.name for variable in variables], "The network lists variable")
    checked: list[Conditional] = []
    for child, members in enumerate(parents):
        family = [variables[member] for member in (*members, child)]
        try:
            if regressions and child in regressions:
                _check_family(family)
                checked.append(regressions[child])
                continue
            table = checked_table(family, tables[child])
            counts = checked_support(family, support[child]) if support else None
            checked.append(ProbabilityTable(table, counts))
        except GpubnError as error:
            raise FamilyError(str(error), child) from None
    model = Model(tuple(variables), tuple(map(tuple, parents)), tuple(checked))
    try:
        _ = model.order
    except CycleError as error:
        cycle = error.args[1]
        raise FamilyError(cycle_message([variables[at].name for at in cycle]), max(cycle)) from None
    return model


def _check_family(family: Sequence[Variable]) -> None:
    *parents, child = family
    if child.continuous and child.states:
        raise GpubnError(f"Variable {child.name!r} is continuous, so it can have no states.")
    if not child.continuous and not 0 < child.arity <= MAX_STATES:
        raise GpubnError(
            f"Variable {child.name!r} has {child.arity} states. Give it from 1 to {MAX_STATES}."
        )
    _check_distinct(child.states, f"Variable {child.name!r} lists state")
    _check_distinct([parent.name for parent in parents], f"Variable {child.name!r} lists parent")


def _check_distinct(names: Sequence[Name], subject: str) -> None:
    seen = set()
    for name in names:
        if str(name) in seen:
            raise GpubnError(f"{subject} {name!r} twice. Remove or rename one.")
        seen.add(str(name))


def _numbers(given: ArrayLike, axes: Sequence[Variable], what: str) -> Floats:
    shape = tuple(variable.arity for variable in axes)
    try:
        numbers = np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise GpubnError(f"{what} must be an array of numbers with the shape {shape}.") from None
    if numbers.shape != shape:
        raise GpubnError(f"{what} must have the shape {shape}, not {numbers.shape}.")
    return numbers


def checked_table(family: Sequence[Variable], given: ArrayLike) -> Floats:
    _check_family(family)
    what = f"The table of {family[-1].name!r}"
    if any(member.continuous for member in family):
        raise GpubnError(f"{what} must be a regression, since its family has a continuous member.")
    table = _numbers(given, family, what)
    rows = table.reshape(-1, family[-1].arity)
    wrong = ~((rows >= -_BELOW_ZERO) & (rows <= 1 + _ROUNDING))
    if wrong.any():
        row, state = np.argwhere(wrong)[0]
        raise GpubnError(
            f"{what} holds {rows[row, state]:g} in {_describe_row(family, row)}. "
            "A probability lies between 0 and 1."
        )
    rows[rows < 0] = 0
    sums = rows.sum(axis=1)
    miss = np.abs(sums - 1)
    if (miss > _ROUNDING).any():
        row = np.argmax(miss > _ROUNDING)
        raise GpubnError(
            f"{what} sums to {sums[row]:g} in {_describe_row(family, row)}. "
            "Mend that row so that it sums to 1."
        )
    rows /= np.where(miss > _FLOAT_NOISE, sums, 1.0)[:, None]
    return table


def checked_support(family: Sequence[Variable], given: ArrayLike) -> Floats:
    what = f"The row counts of {family[-1].name!r}"
    support = _numbers(given, family[:-1], what)
    if not (np.isfinite(support) & (support >= 0)).all():
        raise GpubnError(f"{what} must be finite, and 0 or more.")
    return support


def _describe_row(family: Sequence[Variable], row: np.intp) -> str:
    parents = family[:-1]
    if not parents:
        return "its only row"
    codes = np.unravel_index(row, [parent.arity for parent in parents])
    settings = (f"{a.name}={a.states[code]}" for a, code in zip(parents, codes, strict=True))
    return f"row {row + 1} ({', '.join(settings)})"
