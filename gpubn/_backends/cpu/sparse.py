"""Families with far more cells than rows: sort the rows, and tally one variable at a time.

It keeps no count table, so its time follows the rows and not the cells, and any number of
combinations is in reach. It reads the table's bytes, so it also serves a table too wide to pack.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.cpu.dense import Shorts, common_bits, number_cells
from gpubn._backends.cpu.packing import Columns, Packed
from gpubn._backends.cpu.summing import Tasks, TermTables, write_answer
from gpubn._backends.terms import cell_value
from gpubn._jit import kernel, signed, unsigned
from gpubn._table import MISSING_CODE

# What ends after a row, in sorted order.
_NOTHING, _CELL, _COMBINATION = range(3)
# A pass of the sort takes as many members as have so many combinations at most.
MAX_BASE = 4096


class SparseScratch(NamedTuple):
    # Two lists of rows, which take turns as the sort's source and target; what ends after each.
    rows: NDArray[np.uint32]
    endings: Codes
    # For each row: the digit that it is being sorted by. For each value of that: a place.
    digits: Shorts
    digit_starts: Integers
    # [cell or combination, state]: its weight so far; and the states that have any.
    tallies: Integers
    seen: Codes
    # By place in `Columns.variables`.
    sums: Integers


@kernel
def answer_sparsely(
    table: Packed,
    columns: Columns,
    weights: Integers,
    tables: TermTables,
    tasks: Tasks,
    group: Integers,
    scratch: SparseScratch,
) -> None:
    """`weights` is empty for a weight of 1 in each row."""
    n = len(table.codes)
    for task in group:
        members = tasks.members[task]
        n_rows = _list_rows(table.masks, weights, tasks.masks[task], scratch.rows[0])
        rows = scratch.rows[_sort_rows(table, members, n_rows, scratch), :n_rows]
        _mark_endings(table, members, rows, scratch)
        for c in range(len(columns.arities)):
            for place in range(columns.variable_starts[c], columns.variable_starts[c + 1]):
                y = columns.variables[place]
                if y < tasks.firsts[task]:
                    continue
                codes = table.codes[min(y, n - 1), : table.codes.shape[1] * (y < n)]
                for is_merged in range(1 + tasks.as_gains):
                    table_rows = tasks.table_rows[task, :, 0 if is_merged else c]
                    total = _sum(
                        codes,
                        is_merged,
                        weights,
                        rows,
                        members[0] >= 0,
                        tables,
                        table_rows,
                        scratch,
                    )
                    scratch.sums[place] += -total if is_merged else total
        write_answer(columns, scratch.sums, tasks, task)


def _list_rows(
    words: Integers, weights: Integers, masks: Positions, rows: NDArray[np.uint32]
) -> int:
    """List the rows that are in all the masks and weigh anything. Returns how many."""
    n_rows = 0
    for start in range(0, len(rows), 64):
        bits = common_bits(words, masks, start // 64)
        for row in range(start, min(start + 64, len(rows))):
            rows[unsigned(n_rows)] = row
            n_rows += bits >> (row - start) & (not len(weights) or weights[row] > 0)
    return n_rows


def _sort_rows(table: Packed, members: Positions, n_rows: int, scratch: SparseScratch) -> int:
    """A radix sort by combination and then by the child. Returns which list holds the result."""
    digits, starts, side = scratch.digits, scratch.digit_starts, 0
    n_done = 0
    while n_done < len(members):
        source, target = scratch.rows[side], scratch.rows[1 - side]
        n_done, base = _next_digits(table, members, n_done, digits)
        for digit in range(base):
            starts[digit] = 0
        for place in range(n_rows):
            starts[digits[source[place]]] += 1
        end = 0
        for digit in range(base):
            starts[digit], end = end, end + starts[digit]
        for place in range(n_rows):
            own = digits[source[place]]
            target[unsigned(starts[own])] = source[place]
            starts[own] += 1
        side = 1 - side
    return side


def _next_digits(table: Packed, members: Positions, first: int, digits: Shorts) -> tuple[int, int]:
    """Number each row's states in the members from `first` on, as many as fit in one digit.

    Returns where those members end, and how many values the digit has.
    """
    last, base = first, 1
    while last < len(members):
        arity = table.arities[members[last]] if members[last] >= 0 else 1
        if last > first and base * arity > min(MAX_BASE, len(digits)):
            break
        last, base = last + 1, base * arity
    number_cells(table, members[first:last], 0, len(digits), digits)
    return last, base


def _mark_endings(
    table: Packed, members: Positions, rows: NDArray[np.uint32], scratch: SparseScratch
) -> None:
    endings = scratch.endings
    for place in range(len(rows)):
        endings[place] = _NOTHING if place + 1 < len(rows) else _COMBINATION
    n_done = 0
    while n_done < len(members):
        # The child has a digit to itself, since it ends only a cell.
        ending, reach = (_COMBINATION, len(members)) if n_done else (_CELL, 1)
        n_done, _ = _next_digits(table, members[:reach], n_done, scratch.digits)
        for place in range(len(rows) - 1):
            differs = scratch.digits[rows[place]] != scratch.digits[rows[place + 1]]
            endings[place] = max(endings[place], ending * differs)


def _sum(
    codes: Codes,
    is_merged: int,
    weights: Integers,
    rows: NDArray[np.uint32],
    has_child: bool,
    tables: TermTables,
    table_rows: Positions,
    scratch: SparseScratch,
) -> int:
    """The sum with the variable of `codes` added, or with none if that is empty.

    If `is_merged`, its states count as one, so that it only leaves out the rows that lack it.
    """
    in_cell, in_combination = scratch.tallies[0], scratch.tallies[1]
    cell_states, combination_states = scratch.seen[0], scratch.seen[1]
    total = n_in_cell = n_in_combination = 0
    for place in range(len(rows)):
        row = rows[place]
        state = codes[row] if len(codes) else np.uint8(0)
        if state != MISSING_CODE:
            state = np.uint8(0) if is_merged else state
            cell_states[n_in_cell] = state
            n_in_cell += in_cell[state] == 0
            in_cell[state] += weights[row] if len(weights) else 1
        if scratch.endings[place] != _NOTHING:
            for state in cell_states[:n_in_cell]:
                total += _value(tables, table_rows[0], in_cell[state])
                combination_states[n_in_combination] = state
                n_in_combination += in_combination[state] == 0
                in_combination[state] += in_cell[state]
                in_cell[state] = 0
            n_in_cell = 0
        if scratch.endings[place] == _COMBINATION:
            for state in combination_states[:n_in_combination]:
                if has_child:
                    total -= _value(tables, table_rows[1], in_combination[state])
                in_combination[state] = 0
            n_in_combination = 0
    return total


def _value(tables: TermTables, table_row: int, count: int) -> int:
    if count < tables.values.shape[1]:
        return signed(tables.values[unsigned(table_row), unsigned(count)])
    return signed(np.rint(cell_value(count * tables.unit, tables.priors[table_row]) * tables.scale))


@kernel
def add_counts(
    table: Packed, columns: Positions, masks: Positions, weights: Integers, counts: Integers
) -> None:
    """A plain count table. `weights` is empty for a weight of 1 in each row."""
    for start in range(0, table.codes.shape[1], 64):
        bits = common_bits(table.masks, masks, start // 64)
        for row in range(start, min(start + 64, table.codes.shape[1])):
            if bits >> (row - start) & 1:
                cell = 0
                for column in columns:
                    own = unsigned(column)
                    cell = cell * table.arities[own] + table.codes[own, unsigned(row)]
                counts[unsigned(cell)] += weights[row] if len(weights) else 1
