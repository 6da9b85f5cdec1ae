"""Counting families of many cells: sort the rows by cell, then add up each cell's bit rows."""

import numpy as np

from gpubn._backends.cpu.layout import (
    CELL_ROWS,
    FEWEST_MASKS,
    MOST_KEYS,
    Packed,
    Weighing,
    Workspace,
)
from gpubn._backends.cpu.values import Tasks, add_values, hand_over
from gpubn._backends.cpu.vectors import LANES, MOST_ROWS, add_rows
from gpubn._backends.terms import Term
from gpubn._jit import at, helper


@helper
def _sort_rows(
    packed: Packed, weighing: Weighing, room: Workspace, tasks: Tasks, task: int
) -> tuple[int, int]:
    """Give the list in `room.sorted` that holds the entries by cell, and the number of cells.

    Each cell's end and parent combination go to `room.spans`. A pass sorts by as many members as
    fit one key, the child first, so any number of combinations is in reach.
    """
    codes, keys, tally, spans = packed.codes, room.keys, room.tally, room.spans
    members, entries = tasks.members[task], weighing.entries
    n_entries, most_keys = len(entries), min(MOST_KEYS, 4 * len(entries) + 256)
    taken = passes = n_keys = 0
    while taken < len(members):
        for row in range(len(keys)):
            keys[row] = 0
        n_keys = 1
        while taken < len(members):
            if (member := members[taken]) >= 0:
                if n_keys * packed.arities[member] > most_keys:
                    break
                factor, source = np.uint16(n_keys), codes[member]
                for row in range(len(keys)):
                    keys[row] += factor * source[row]
                n_keys *= packed.arities[member]
            taken += 1
        for key in range(n_keys):
            tally[key] = 0
        for place in range(n_entries):
            tally[keys[entries[place]]] += 1
        end = 0
        for key in range(n_keys):
            tally[key], end = end, end + tally[key]
        target = room.sorted[passes & 1]
        for place in range(n_entries):
            entry = entries[place]
            key = keys[entry]
            target[tally[key]] = entry
            tally[key] += 1
        entries, passes = target, passes + 1

    n_cells = end = group = 0
    if passes == 1:
        for key in range(n_keys):
            if tally[key] > end:
                spans[n_cells, 0] = end = tally[key]
                spans[n_cells, 1] = key // packed.arities[members[0]] if members[0] >= 0 else key
                n_cells += 1
    else:
        for place in range(n_entries):
            here, following = entries[place], entries[min(place + 1, n_entries - 1)]
            index = len(members) - 1
            while index >= 0 and (
                members[index] < 0 or codes[members[index], here] == codes[members[index], following]
            ):
                index -= 1
            if index >= 0 or place == n_entries - 1:
                spans[n_cells, 0], spans[n_cells, 1] = place + 1, group
                n_cells += 1
                group += index > 0
    return passes - 1 & 1, n_cells


@helper
def count_by_sorting(
    packed: Packed, weighing: Weighing, room: Workspace, term: Term, tasks: Tasks, task: int
) -> None:
    codes, offsets, rows, heavy = packed.codes, packed.offsets, packed.rows, weighing.heavy
    counts, totals, spans = room.counts, room.totals, room.spans
    n, first = len(codes), tasks.firsts[task]
    left, right = offsets[first], offsets[n]
    which, n_cells = _sort_rows(packed, weighing, room, tasks, task)
    entries = room.sorted[which]

    # The largest cell is what the others leave, so it comes last, after the rest of its group.
    largest = most = begin = 0
    for cell in range(n_cells):
        if spans[cell, 0] - begin > most:
            largest, most = cell, spans[cell, 0] - begin
        begin = spans[cell, 0]
    last = largest
    while last + 1 < n_cells and spans[last + 1, 1] == spans[largest, 1]:
        last += 1
    rest, rest_total = counts[2 * CELL_ROWS], weighing.totals[right]
    for column in range(at(left), at(right)):
        rest[column] = weighing.totals[column]

    filled = 0
    for step in range(1, n_cells + 1):
        cell = (last + step) % n_cells
        cell = largest if cell == last else last if cell == largest else cell
        if filled >= FEWEST_MASKS and spans[cell, 1] != room.groups[filled - 1]:
            add_values(packed, room, term, tasks, task, 0, filled)
            filled = 0
        begin, end = np.int64(spans[cell - 1, 0] if cell else 0), np.int64(spans[cell, 0])
        counted, total = counts[filled], end - begin
        for column in range(at(left), at(right)):
            counted[column] = rest[column] if cell == largest else 0
        if cell == largest:
            total = rest_total
        elif len(heavy) or not rows.size:
            total = 0
            for place in range(at(begin), at(end)):
                total += heavy[entries[place]] if len(heavy) else 1
            for y in range(first, n):
                source, base = codes[y], offsets[y] - 1
                for place in range(at(begin), at(end)):
                    entry = entries[place]
                    weight = heavy[entry] if len(heavy) else 1
                    # State 0 has no column: it adds nothing, to the one before.
                    counted[base + source[entry]] += weight if source[entry] else 0
        elif left < right:
            for chunk in range(left // (64 * LANES), len(rows)):
                address, out = rows[chunk].ctypes.data, counted.ctypes.data + 512 * LANES * chunk
                for place in range(begin, end, MOST_ROWS):
                    numbers, size = entries.ctypes.data + 4 * place, min(end - place, MOST_ROWS)
                    add_rows(address, rows.shape[2], numbers, size, codes.shape[1], out)
        for column in range(at(left), at(right)):
            rest[column] -= counted[column]
        rest_total -= total
        totals[filled], room.groups[filled] = total, spans[cell, 1]
        filled += 1
    add_values(packed, room, term, tasks, task, 0, filled)
    hand_over(room.sums, tasks, task)
