"""Rows as inference holds them, `values[variable, row]`, and their densities.

They are codes, with MISSING_CODE for a missing value, or floats that hold numbers and codes alike,
with NaN. Codes are smaller and quicker, so a network of tables works on those.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._network.conditionals.base import Values
from gpubn._network.model import Model
from gpubn._table import MISSING_CODE

EVERY_ROW = slice(None)
CELLS_AT_ONCE = 1 << 21


def is_missing(values: Values) -> Flags:
    return np.asarray(values == MISSING_CODE if values.dtype == np.uint8 else np.isnan(values))


def is_complete(values: Values) -> bool:
    top = values.max(initial=0)
    return bool(top != MISSING_CODE if values.dtype == np.uint8 else top == top)


def as_codes(values: Values) -> Codes:
    if values.dtype == np.uint8:
        return values
    return np.nan_to_num(values, nan=MISSING_CODE).astype(np.uint8, order="C")


def as_floats(values: Values) -> Floats:
    return np.where(values == MISSING_CODE, np.nan, values) if values.dtype == np.uint8 else values


def rows_where(flags: Flags) -> slice | Integers:
    """A slice if that will do, since it copies nothing."""
    return EVERY_ROW if flags.all() else np.flatnonzero(flags)


def members(
    model: Model, positions: Sequence[int], values: Values, rows: slice | Integers = EVERY_ROW
) -> list[Values]:
    """These variables' values as a `Conditional` takes them. None may be missing."""
    return [as_member(model, at, values[at][rows]) for at in positions]


def as_member(model: Model, at: int, line: Values) -> Values:
    """States become codes, unless some lie between those of an ordinal variable."""
    if not (arity := model.arities[at]) or line.dtype == np.uint8:
        return line
    if not model.variables[at].ordinal:
        return line.astype(np.uint8)
    codes = line.clip(0, arity - 1).astype(np.uint8)
    return codes if (codes == line).all() else line


def log_densities(model: Model, values: Values, counted: Flags) -> Floats:
    """For each row, the sum over the families that `counted[child, row]` marks."""
    total = np.zeros(values.shape[1])
    for child in np.flatnonzero(counted.any(axis=1)).tolist():
        rows = rows_where(counted[child])
        family = members(model, model.families[child], values, rows)
        total[rows] += model.conditionals[child].log_density(family)
    return total


def log_densities_by_state(
    model: Model, at: int, child: int, values: Values, rows: slice | Integers = EVERY_ROW
) -> Floats:
    """[state, row]: one family's log-density with each state of its member `at`."""
    others = [x for x in model.families[child] if x != at]
    family, member = members(model, others, values, rows), model.families[child].index(at)
    family.insert(member, np.zeros(len(values[at][rows]), np.uint8))
    return model.conditionals[child].log_density_by_state(family, member)


def batches(kinds: Integers, costs: Floats | Integers, budget: int) -> Iterator[Integers]:
    """Positions of rows of one kind, whose costs together pass the budget by one row at most."""
    for kind in np.unique(kinds):
        alike = np.flatnonzero(kinds == kind)
        yield from np.split(alike, np.flatnonzero(np.diff(np.cumsum(costs[alike]) // budget)) + 1)


def normalised(logs: Floats, starts: Integers) -> tuple[Floats, Floats]:
    """For runs of log-weights: the logarithm of each run's sum, and each weight's share of it."""
    if not len(starts):
        return np.zeros(0), logs
    sizes, tops = np.diff(starts, append=len(logs)), np.maximum.reduceat(logs, starts)
    weights = np.exp(logs - np.where(tops > -np.inf, tops, 0).repeat(sizes))
    totals = np.maximum(np.add.reduceat(weights, starts), 1)
    return tops + np.log(totals), weights / totals.repeat(sizes)


def tallied(rows: Integers, states: Values, weights: Floats, n_rows: int, arity: int) -> Floats:
    """[row, state]: the sum of the weights."""
    flat = np.bincount(rows * arity + states.astype(np.intp), weights, n_rows * arity)
    return flat.reshape(n_rows, arity).astype(np.float64)
