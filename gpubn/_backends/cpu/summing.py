"""A call's questions as the CPU kernels read them, and from count tables to their answers."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats, Integers, Positions
from gpubn._backends.cpu.dense import CellCounts
from gpubn._backends.cpu.packing import Columns
from gpubn._backends.terms import Term, fixed_values, log, log_gamma
from gpubn._jit import kernel, signed, unsigned

_CELL, _COMBINATION = 0, 1


class Tasks(NamedTuple):
    """Task b sums a term over the cells of its members with each variable from `firsts[b]` on."""

    # A row is the child, or -1 for a plain set, then the other members, padded with -1.
    members: Positions
    # The masks of the rows that count towards each task.
    masks: Positions
    firsts: Positions
    # Whether to take from each sum that of the members alone, on the rows that have the variable.
    as_gains: bool
    # [task, cell or combination, arity class]: the row of `TermTables` to use.
    table_rows: Positions
    # [task, arity class], and the least score.
    penalties: Integers
    floor: int
    # The answers: [task, variable], which may have no columns, and [task] for the members alone.
    extended: Integers
    alone: Integers


class TermTables(NamedTuple):
    """The term's value for small counts, under each prior. Larger counts need logarithms."""

    values: Integers
    priors: Floats
    unit: float
    scale: float


# Later searches of the same table need the same few. A back end keeps more of its own.
@lru_cache(32)
def term_table(term: Term, prior: float, length: int) -> Integers:
    return np.append(0, fixed_values(term, np.arange(1, length), prior))


class SumScratch(NamedTuple):
    # By place in `Columns.variables`: the sum so far; and the counts of state 0 in one cell.
    sums: Integers
    rests: NDArray[Any]
    # By bit column: the counts of one combination of the parents.
    merged: NDArray[Any]
    # For each arity class: where the variables that the task asks about start.
    firsts: Integers


@kernel
def sum_terms(
    arities: Positions,
    columns: Columns,
    tables: TermTables,
    tasks: Tasks,
    group: Integers,
    cells: CellCounts,
    scratch: SumScratch,
) -> None:
    """Answer the tasks in `group`."""
    for at in range(len(group)):
        if cells.overflowed[at]:
            continue
        task = group[at]
        child, first = tasks.members[task, 0], tasks.firsts[task]
        width = len(scratch.merged) if first < len(arities) else 0
        r = arities[child] if child >= 0 else 1
        _find_firsts(columns, first, scratch.firsts)
        # The last cell is that of the rows that do not count.
        for start in range(cells.key_starts[at], cells.key_starts[at + 1] - 1, r):
            slots, n_filled, total = cells.slots[start : start + r], 0, 0
            for slot in slots:
                if slot >= 0 and cells.totals[slot]:
                    n_filled, total = n_filled + 1, total + cells.totals[slot]
            # With no prior, a combination that has one filled cell cancels it exactly.
            if not n_filled or (n_filled == 1 and child >= 0 and not tables.priors[0]):
                continue
            for column in range(width if child >= 0 else 0):
                scratch.merged[column] = 0
            # One call for the cells and then their combination, so that it is compiled once.
            for state in range(r + (child >= 0)):
                side, counts, weight = _COMBINATION, scratch.merged, total
                if state < r:
                    if slots[state] < 0:
                        continue
                    side, counts = _CELL, cells.counts[slots[state]]
                    weight = cells.totals[slots[state]]
                    for column in range(width if child >= 0 else 0):
                        scratch.merged[column] += counts[column]
                rows, sign = tasks.table_rows[task, side], 1 - 2 * side
                _add_terms(columns, tables, rows, counts, weight, sign, tasks.as_gains, scratch)
        write_answer(columns, scratch.sums, tasks, task)


def write_answer(columns: Columns, sums: Integers, tasks: Tasks, task: int) -> None:
    """Take a task's sums, which stand in the order of `columns.variables`, and leave zeros."""
    first, none = tasks.firsts[task], columns.variable_starts[1] - 1
    alone = max(sums[none] - tasks.penalties[task, 0], tasks.floor)
    tasks.alone[task], sums[none] = alone, 0
    if first == len(sums) - 1:
        return
    answers = tasks.extended[task]
    for c in range(len(columns.arities)):
        penalty = tasks.penalties[task, c]
        for place in range(columns.variable_starts[c], columns.variable_starts[c + 1]):
            y = columns.variables[place]
            if first <= y < len(answers):
                answers[y] = max(sums[place] - penalty, tasks.floor)
            sums[place] = 0
    for member in tasks.members[task]:
        if member >= first:
            answers[member] = alone


def _find_firsts(columns: Columns, first_variable: int, firsts: Integers) -> None:
    for c in range(len(firsts)):
        low, high = columns.variable_starts[c], columns.variable_starts[c + 1]
        while low < high:
            middle = (low + high) // 2
            if columns.variables[middle] < first_variable:
                low = middle + 1
            else:
                high = middle
        firsts[c] = low


def _add_terms(
    columns: Columns,
    tables: TermTables,
    table_rows: Positions,
    counts: NDArray[Any],
    total: int,
    sign: int,
    as_gains: bool,
    scratch: SumScratch,
) -> None:
    """Split one row of counts by the states of each variable, and add the term of each part."""
    for c in range(len(columns.arities)):
        start, end, first = (
            columns.variable_starts[c],
            columns.variable_starts[c + 1],
            scratch.firsts[c],
        )
        if first == end:
            continue
        sums, rests = scratch.sums[first:end], scratch.rests[first:end]
        for y in range(len(rests)):
            rests[y] = total
        # Missing values and then the states are taken from the total, and state 0 is what is left.
        for state in range(columns.arities[c] - 1 + columns.has_missing, -1, -1):
            own, table_row, own_sign = rests, table_rows[c], sign
            if state:
                own = counts[
                    columns.column_starts[c] + (state - 1) * (end - start) + first - start :
                ]
                # Class 0 ends with no variable at all, which is never missing.
                for y in range(len(rests) - (c == 0)):
                    rests[y] -= own[y]
            if state == columns.arities[c]:
                if not as_gains:
                    continue
                own, table_row, own_sign = rests, table_rows[0], -sign
            if total < tables.values.shape[1]:
                values = tables.values[table_row]
                if own_sign > 0:
                    for y in range(len(sums)):
                        sums[y] += values[unsigned(own[y])]
                else:
                    for y in range(len(sums)):
                        sums[y] -= values[unsigned(own[y])]
            else:
                _add_computed(tables, tables.priors[table_row], own, own_sign, sums)


def _add_computed(
    tables: TermTables, prior: float, counts: NDArray[Any], sign: int, sums: Integers
) -> None:
    """`terms.cell_value`, with its branch outside the loops so that they can be vectorised."""
    if prior == 0.0:
        for y in range(len(sums)):
            n = max(counts[y], 1) * tables.unit
            sums[y] += signed(np.rint(n * log(n) * tables.scale)) * (sign if counts[y] else 0)
    else:
        when_empty = log_gamma(prior)
        for y in range(len(sums)):
            value = log_gamma(counts[y] * tables.unit + prior) - when_empty
            sums[y] += signed(np.rint(value * tables.scale)) * sign
