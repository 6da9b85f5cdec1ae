"""Counting families of many cells: sort the rows by cell, then add up each cell's bit rows."""

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Integers
from gpubn._backends.cpu.layout import (
    CELL_ROWS,
    DIGIT_BITS,
    FEWEST_MASKS,
    MOST_KEYS,
    STRANDS,
    Packed,
    Rows,
    Weighing,
    Workspace,
)
from gpubn._backends.cpu.values import Tasks, add_values, hand_over
from gpubn._backends.cpu.vectors import LANES, MOST_ROWS, add_rows
from gpubn._backends.terms import Term
from gpubn._jit import at, helper, signed


@helper
def _sort_by_key(
    keys: NDArray[np.uint16],
    n_keys: int,
    entries: Rows,
    size: int,
    row_mask: int,
    tally: Rows,
    target: Rows,
) -> None:
    """A stable counting sort, which leaves the end of each key's run in `tally`.

    Most rows share a few keys, and each would wait for the one before to store its tally. So the
    entries are cut into STRANDS parts with tallies of their own, which advance together.
    """
    part = size // STRANDS
    for slot in range(STRANDS * n_keys):
        tally[slot] = 0
    for place in range(part):
        for strand in range(STRANDS):
            row = at(entries[at(strand * part + place)] & row_mask)
            tally[at(STRANDS * keys[row] + strand)] += 1
    for place in range(STRANDS * part, size):
        tally[STRANDS * keys[entries[place] & row_mask] + STRANDS - 1] += 1
    end = 0
    for slot in range(STRANDS * n_keys):
        tally[slot], end = end, end + signed(tally[slot])
    for place in range(part):
        for strand in range(STRANDS):
            entry = entries[at(strand * part + place)]
            own = at(STRANDS * keys[at(entry & row_mask)] + strand)
            free = tally[own]
            tally[own], target[free] = free + 1, entry
    for place in range(STRANDS * part, size):
        last = STRANDS * keys[entries[place] & row_mask] + STRANDS - 1
        target[tally[last]] = entries[place]
        tally[last] += 1
    for key in range(n_keys):
        tally[key] = tally[STRANDS * key + STRANDS - 1]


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
    n_entries, most_keys = len(entries), min(MOST_KEYS, len(entries) + 256)
    passes, n_keys, step, row_mask = 0, 0, 1, (1 << weighing.row_bits) - 1
    for index in range(len(members) + 1):
        member = members[index] if index < len(members) else -1
        arity = packed.arities[member] if member >= 0 else 1
        if index == len(members) or step * arity > most_keys:
            target = room.sorted[passes & 1]
            _sort_by_key(keys, step, entries, n_entries, row_mask, tally, target)
            entries, passes, n_keys, step = target, passes + 1, step, 1
        if index < len(members) and (member >= 0 or step == 1):
            factor, source = np.uint16(step if member >= 0 else 0), codes[max(member, 0)]
            kept = np.uint16(0xFFFF if step > 1 else 0)
            for row in range(len(keys)):
                keys[row] = (keys[row] & kept) + factor * source[row]
            step *= arity

    n_cells, end, group = 0, 0, 0
    if passes == 1:
        for key in range(n_keys):
            if tally[key] > end:
                end = signed(tally[key])
                spans[n_cells, 0] = end
                spans[n_cells, 1] = key // packed.arities[members[0]] if members[0] >= 0 else key
                n_cells += 1
    else:
        for place in range(n_entries):
            here = entries[place] & row_mask
            following = entries[min(place + 1, n_entries - 1)] & row_mask
            index = len(members) - 1
            while index >= 0 and (
                members[index] < 0
                or codes[members[index], here] == codes[members[index], following]
            ):
                index -= 1
            if index >= 0 or place == n_entries - 1:
                spans[n_cells, 0], spans[n_cells, 1] = place + 1, group
                n_cells += 1
                group += index > 0
    return passes - 1 & 1, n_cells


@helper
def _add_entries(
    packed: Packed,
    weighing: Weighing,
    entries: Rows,
    begin: int,
    end: int,
    left: int,
    out: Integers,
) -> int:
    """Add up one cell's bit rows, from column `left` on, and give the cell's weight."""
    rows, row_bits, total = packed.rows, weighing.row_bits, 0
    n_chunks = len(rows) if left < packed.offsets[-1] else 0
    while begin < end:
        place, stop = signed(entries[begin]) >> row_bits, end
        if entries[end - 1] >> row_bits != place:
            below = begin
            while stop - below > 1:
                middle = (below + stop) // 2
                below, stop = (
                    (middle, stop) if entries[middle] >> row_bits == place else (below, middle)
                )
        for index in range(at(begin), at(stop if place else begin)):
            entries[index] ^= place << row_bits
        for chunk in range(left // (64 * LANES), n_chunks):
            address, target = rows[chunk].ctypes.data, out.ctypes.data + 512 * LANES * chunk
            for first in range(begin, stop, MOST_ROWS):
                numbers, size = entries.ctypes.data + 4 * first, min(stop - first, MOST_ROWS)
                blank, shift = packed.codes.shape[1], place * DIGIT_BITS
                add_rows(address, rows.shape[2], numbers, size, blank, shift, target)
        total += stop - begin << place * DIGIT_BITS
        begin = stop
    return total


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
    largest, most, begin = 0, 0, 0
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
        begin, end = signed(spans[cell - 1, 0] if cell else 0), signed(spans[cell, 0])
        counted = counts[filled]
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
        else:
            total = _add_entries(packed, weighing, entries, begin, end, left, counted)
        for column in range(at(left), at(right)):
            rest[column] -= counted[column]
        rest_total -= total
        totals[filled], room.groups[filled] = total, spans[cell, 1]
        filled += 1
    add_values(packed, room, term, tasks, task, 0, filled)
    hand_over(room.sums, tasks, task)
