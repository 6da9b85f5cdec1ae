"""Sound models from parts that come from outside: from a file, or typed in as arrays or frames."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpubn._arrays import Integers
from gpubn._errors import GpubnError
from gpubn._graphs.dag import cycle_message
from gpubn._names import Name, NameIndex, listing, name_key
from gpubn._network.conditionals import Conditional, ProbabilityTable
from gpubn._network.evidence import state_code
from gpubn._network.labels import ROWS
from gpubn._network.model import Model
from gpubn._table import MAX_STATES, MISSING_CODE, Variable

TypedTable: TypeAlias = "ArrayLike | pd.DataFrame | pd.Series[float] | Mapping[Any, float]"


class FamilyError(GpubnError):
    """A fault in one variable's states, parents or table, which a reader can trace to a line."""

    def __init__(self, message: str, child: int = 0) -> None:
        super().__init__(message)
        self.child = child


def assembled(
    variables: Sequence[Variable],
    parents: Sequence[Sequence[int]],
    conditional: Callable[[int, Sequence[Variable]], Conditional],
) -> Model:
    """Refuse what is not a network. `conditional` is given a position and that family."""
    if not variables:
        raise GpubnError("A network needs at least one variable.")
    _check_distinct([variable.name for variable in variables], "The network lists variable")
    conditionals = []
    for child, members in enumerate(parents):
        family = [variables[member] for member in (*members, child)]
        try:
            check_family(family)
            conditionals.append(conditional(child, family))
        except GpubnError as error:
            raise FamilyError(str(error), child) from None
    model = Model(tuple(variables), tuple(map(tuple, parents)), tuple(conditionals))
    try:
        _ = model.order
    except CycleError as error:
        cycle = error.args[1]
        raise FamilyError(cycle_message([variables[at].name for at in cycle]), max(cycle)) from None
    return model


def checked_model(
    variables: Sequence[Variable],
    parents: Sequence[Sequence[int]],
    tables: Sequence[ArrayLike],
    support: Sequence[ArrayLike] | None = None,
) -> Model:
    """A network of these tables, with the row counts behind them."""

    def table(child: int, family: Sequence[Variable]) -> Conditional:
        return ProbabilityTable.checked(family, tables[child], support[child] if support else None)

    return assembled(variables, parents, table)


def check_family(family: Sequence[Variable]) -> None:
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
        if name_key(name) in seen:
            raise GpubnError(f"{subject} {name!r} twice. Remove or rename one.")
        seen.add(name_key(name))


class TypedFamily(NamedTuple):
    """It has yet to be checked."""

    parents: Sequence[int]
    table: ArrayLike
    support: ArrayLike | None = None


def typed_model(
    states: Mapping[Any, Sequence[Name]],
    tables: Mapping[Any, TypedTable],
    parents: Mapping[Any, Sequence[Name]],
) -> Model:
    """The model that the arguments of `Network` describe."""
    for option, given in (("states", states), ("tables", tables), ("parents", parents)):
        if not isinstance(given, Mapping):
            raise GpubnError(f"Give {option} as a dict with the variables as its keys.")
    for name, listed in (*states.items(), *parents.items()):
        if isinstance(listed, str) or not isinstance(listed, Sequence | np.ndarray):
            raise GpubnError(f"Give the states and parents of {name!r} as lists, not {listed!r}.")
    index = NameIndex(states, "variable")
    arrays = {index.position(name, "tables"): table for name, table in tables.items()}
    members = {
        index.position(name, "parents"): [index.position(parent, "parents") for parent in listed]
        for name, listed in parents.items()
    }
    if lacking := [name for at, name in enumerate(states) if at not in arrays]:
        raise GpubnError(f"Variable {lacking[0]!r} has no table. Add one to tables.")
    variables = [Variable(_plain(name), tuple(map(_plain, own))) for name, own in states.items()]
    families = []
    for at in range(len(variables)):
        own = members.get(at)
        families.append(family := typed_family(variables, index, at, own or (), arrays[at]))
        if own is not None and list(family.parents) != own:
            raise GpubnError(
                f"The table of {index.names[at]!r} is indexed by "
                f"{listing(index.names[x] for x in family.parents)}, which are not its parents."
            )
    support = [family.support for family in families if family.support is not None]
    return checked_model(
        variables,
        [family.parents for family in families],
        [family.table for family in families],
        support if len(support) == len(families) else None,
    )


def typed_family(
    variables: Sequence[Variable],
    index: NameIndex,
    child: int,
    parents: Sequence[int],
    given: TypedTable,
) -> TypedFamily:
    """A frame whose rows are indexed by other variables than `parents` brings its own."""
    if isinstance(given, Mapping | pd.Series):
        given = pd.Series(given).to_frame().T.reset_index(drop=True)
    if isinstance(given, pd.DataFrame):
        return _from_frame(variables, index, child, parents, given)
    shape = [variables[at].arity for at in (*parents, child)]
    with suppress(ValueError):  # A ragged list gets its message from the checks.
        if np.shape(given) == (math.prod(shape[:-1]), shape[-1]):
            given = np.reshape(given, shape)
    return TypedFamily(parents, given)


def _from_frame(
    variables: Sequence[Variable],
    index: NameIndex,
    child: int,
    parents: Sequence[int],
    frame: pd.DataFrame,
) -> TypedFamily:
    variable, support = variables[child], None
    what = f"The table of {variable.name!r}"
    if frame.shape[1] > variable.arity and frame.columns[-1] == ROWS:
        frame, support = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
    # As after `reset_index`, or from a file, the parents' states may be the leading columns.
    leading = list(frame.columns[: -variable.arity])
    if leading and all(name in index for name in leading):
        frame = frame.set_index(leading)
    levels = list(parents)
    if all(name is not None and name in index for name in frame.index.names):
        levels = [index.position(name) for name in frame.index.names]
        parents = parents if sorted(parents) == sorted(levels) else levels
    shape = [variables[at].arity for at in parents]
    if frame.shape != (needed := (math.prod(shape), variable.arity)):
        raise GpubnError(
            f"{what} needs a row for each combination of its parents and a column for each state, "
            f"which is the shape {needed}, not {frame.shape}."
        )
    rows = np.arange(len(frame))
    if parents and frame.index.nlevels == len(levels):
        codes = {
            at: _codes(frame.index.get_level_values(level), variables[at], what)
            for level, at in enumerate(levels)
        }
        rows = _order([codes[at] for at in parents], len(frame), f"{what} has a row twice.")
    columns = _order(
        [_codes(frame.columns, variable, what)], variable.arity, f"{what} has a column twice."
    )
    table = frame.to_numpy()[rows][:, columns].reshape(*shape, variable.arity)
    return TypedFamily(parents, table, None if support is None else support[rows].reshape(shape))


def _codes(labels: pd.Index[Any], variable: Variable, what: str) -> Integers | None:
    """The state that each label names, or None if the labels are not meant as states."""
    if isinstance(labels, pd.RangeIndex):
        return None
    known = {}
    for label in dict.fromkeys(labels):
        with suppress(GpubnError):
            if (code := state_code(variable, label, what)) != MISSING_CODE:
                known[label] = code
    if not known and len(set(labels)) == variable.arity:
        return None
    if unknown := [label for label in labels if label not in known]:
        raise GpubnError(
            f"{what} has the label {unknown[0]!r}, which is not a state of {variable.name!r}. "
            f"Choose from: {listing(variable.states)}."
        )
    return np.array([known[label] for label in labels], dtype=np.int64)


def _order(codes: Sequence[Integers | None], length: int, complaint: str) -> Integers:
    """What puts labelled rows or columns in the table's order. Unlabelled ones are in it."""
    keys = [each for each in codes if each is not None]
    if len(keys) < len(codes):
        return np.arange(length)
    distinct, firsts = np.unique(np.column_stack(keys), axis=0, return_index=True)
    if len(distinct) < length:
        raise GpubnError(complaint)
    return firsts


def _plain(label: Name) -> Name:
    return label.item() if isinstance(label, np.generic) else label
