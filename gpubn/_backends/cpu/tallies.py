"""From the kernels' count tables to the lines of `Backend.tallies`."""

import numpy as np

from gpubn._arrays import Integers
from gpubn._backends.cpu.dense import CellCounts
from gpubn._backends.cpu.packing import Columns, Packed


def write_lines(
    table: Packed,
    columns: Columns,
    cells: CellCounts,
    first: int,
    starts: Integers,
    lines: Integers,
) -> None:
    """Write each task's cells from its own of `starts` on. The lines of empty cells are left."""
    is_filled = cells.slots >= 0
    # A task's last key is that of the rows that do not count.
    is_filled[cells.key_starts[1:] - 1] = False
    keys = np.flatnonzero(is_filled)
    places = keys + (starts - cells.key_starts[:-1]).repeat(np.diff(cells.key_starts))[keys]
    slots = cells.slots[keys]
    lines[places, 0] = totals = cells.totals[slots]
    if first == len(table.arities):
        return

    # With cells along the last axis, NumPy moves whole runs of them at once.
    counts = np.ascontiguousarray(cells.counts[slots].T)
    by_state = np.empty((lines.shape[1] - 1, len(slots)), dtype=counts.dtype)
    state_starts = np.append(0, np.cumsum(table.arities[first:]))
    for c, arity in enumerate(columns.arities.tolist()):
        variables = columns.variables[columns.variable_starts[c] : columns.variable_starts[c + 1]]
        asked = np.flatnonzero((first <= variables) & (variables < len(table.arities)))
        runs = np.arange(arity - 1 + columns.has_missing)[:, None]
        own = counts[columns.column_starts[c] + len(variables) * runs + asked]
        at = state_starts[variables[asked] - first]
        by_state[at] = totals - own.sum(axis=0, dtype=counts.dtype)
        by_state[at + 1 + runs[: arity - 1]] = own[: arity - 1]
    lines[places, 1:] = by_state.T
