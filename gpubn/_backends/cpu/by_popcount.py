"""Counting families of few cells: a bit mask a cell, met with every bit column."""

import numpy as np

from gpubn._backends.cpu.layout import TILE, Packed, Weighing, Workspace
from gpubn._backends.cpu.values import Tasks, add_values, hand_over
from gpubn._backends.cpu.vectors import BLOCK, count_block, equal_bits, popcount
from gpubn._backends.terms import Term
from gpubn._jit import at, helper


@helper
def count_by_popcount(
    packed: Packed, weighing: Weighing, room: Workspace, term: Term, tasks: Tasks, n_waiting: int
) -> None:
    """Answer the tasks in `room.waiting`, which share one pass over the table."""
    codes, arities, columns = packed.codes, packed.arities, packed.columns
    counts, totals, cells = room.counts, room.totals, room.cells
    plain, masks, stride = room.masks[0], room.masks[1], room.masks.shape[2]
    planes, owners, waiting = weighing.planes, room.owners, room.waiting
    n, n_rows = codes.shape
    right = packed.offsets[n]
    left, n_cells = right, 0
    for place in range(n_waiting):
        left = min(left, packed.offsets[tasks.firsts[waiting[place, 0]]])
        n_cells += waiting[place, 1]
    for cell in range(n_cells):
        totals[cell] = 0
        for column in range(at(left), at(right)):
            counts[cell, column] = 0

    for tile in range((n_rows - 1) // (64 * TILE) + 1):
        start = tile * TILE
        size, base = min(n_rows - 64 * start, 64 * TILE), 0
        for place in range(n_waiting):
            task, own_cells = waiting[place, 0], waiting[place, 1]
            for row in range(size):
                cells[row] = 0
            step = 1
            for index in range(tasks.members.shape[1]):
                member = tasks.members[task, index]
                if member >= 0:
                    factor, source = np.uint8(step), codes[member]
                    for row in range(size):
                        cells[row] += factor * source[at(64 * start + row)]
                    step *= arities[member]
            # Cell 0 is what the others leave.
            for cell in range(1, own_cells):
                for word in range((size + 63) // 64):
                    plain[at(base + cell), word] = equal_bits(cells.ctypes.data + 64 * word, cell)
            for word in range(stride):
                plain[at(base), word] = 0
            base += own_cells

        for bit in range(len(planes)):
            words, plane, n_masks = min(weighing.extents[bit] - start, TILE), planes[bit], 0
            for cell in range(n_cells):
                mask, ones = masks[n_masks], 0
                for word in range(words):
                    mask[word] = plain[cell, word] & plane[at(start + word)]
                    ones += popcount(mask[word])
                totals[cell] += ones << bit
                owners[n_masks] = cell
                n_masks += ones > 0
            for column in range(left, right, BLOCK):
                address = columns.ctypes.data + 8 * stride * (tile * columns.shape[1] + column)
                for first in range(0, n_masks, BLOCK):
                    these = masks.ctypes.data + 8 * stride * first
                    count_block(these, address, stride, words, room.block.ctypes.data)
                    for index in range(min(n_masks - first, BLOCK)):
                        row, fields = at(owners[at(first + index)]), room.block[index]
                        for field in range(BLOCK):
                            ones = fields >> 16 * field & 0xFFFF
                            counts[row, at(column + field)] += ones << bit

    base = 0
    for place in range(n_waiting):
        task, own_cells = waiting[place, 0], waiting[place, 1]
        child, rest = tasks.members[task, 0], counts[base]
        totals[base], room.groups[base] = weighing.totals[right], 0
        for column in range(at(left), at(right)):
            rest[column] = weighing.totals[column]
        for cell in range(1, own_cells):
            room.groups[base + cell] = cell // arities[child]
            totals[base] -= totals[base + cell]
            counted = counts[base + cell]
            for column in range(at(left), at(right)):
                rest[column] -= counted[column]
        add_values(packed, room, term, tasks, task, base, base + own_cells)
        hand_over(room.sums, tasks, task)
        base += own_cells
