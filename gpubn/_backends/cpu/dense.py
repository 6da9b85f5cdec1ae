"""Filling count tables: sort each tile's rows by cell, and add up the bit rows of each cell.

A cell is one combination of the states of a task's members, and its key is its number. The rows
that do not count towards the task make one more cell, the last, which no sum reads. A cell's row of
counts says, for every bit column, how many of the cell's rows have a 1 there. That is the task's
table with any one variable added, for all variables at once.

The commonest cell is never counted: it is what the others leave of the whole table's counts. On
skewed data that subtraction saves most of the work. The rows of other common cells are picked out
with vector comparisons, at a small cost for every row of the tile. The rows that are left go
through a counting sort, at a larger cost for each of those rows alone.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Flags, Integers, Positions
from gpubn._backends.cpu.packing import TILE, VECTOR_BITS, VECTOR_BYTES, Packed, Weights
from gpubn._backends.cpu.vectors import (
    MAX_ROWS_A_SUM,
    ROW_GROUP,
    add_bit_rows,
    append_rows,
    count_ones,
    equal_bits,
    keep_keys,
    trailing_zeros,
)
from gpubn._jit import kernel, signed, unsigned

Shorts = NDArray[np.uint16]

# A key has 16 bits, and NO_KEY is none of them.
MAX_KEYS = NO_KEY = (1 << 16) - 1
# How common a cell is, is judged from so many of the first tile's rows.
_N_JUDGED = 128
# Picking out a cell's rows pays if they are at least one in so many of the tile's.
_MIN_SHARE = 32
# A tile has at most so many cells that common.
MAX_COMMON = _MIN_SHARE + 1
# Folding the histograms costs as much as they save on about so many rows.
_MIN_ROWS_FOR_HISTOGRAMS = 64


class SortScratch(NamedTuple):
    # For each row of the tile: its key; and a bit that says whether it is still to be sorted.
    keys: Shorts
    unsorted: Integers
    # The rows that are left for the counting sort; and for each key, a tally.
    listed: Shorts
    tallies: NDArray[np.uint32]
    # The result. Run i has the key `run_keys[i]`, and `run_sizes[i]` rows from `run_starts[i]` on
    # in `rows`. Each run is padded to whole groups with the tile's row of zeros.
    rows: Shorts
    run_keys: Integers
    run_starts: Integers
    run_sizes: Integers


class CellCounts(NamedTuple):
    """The count tables of a group of tasks. Only a cell that holds a row gets a slot."""

    # For each task: where its keys start in `slots`, and its slots in `totals`. Both end with
    # the sum. A task that needs more slots than it was given is flagged as overflowed.
    key_starts: Integers
    slot_starts: Integers
    overflowed: Flags
    # For each task: the next free slot, and its common cells as `_find_common_cells` gives them.
    next_slots: Integers
    common: Integers
    # For each key: its slot, or -1.
    slots: Positions
    # For each slot: the cell's weight, and its counts by bit column. There may be no columns.
    totals: Integers
    counts: NDArray[np.int32] | Integers


@kernel
def count_cells(
    table: Packed,
    weights: Weights,
    whole: Integers,
    histograms: Integers | None,
    members: Positions,
    masks: Positions,
    firsts: Positions,
    cells: CellCounts,
    scratch: SortScratch,
) -> None:
    """Count a group of tasks. They share each tile while it is in the cache.

    `whole` holds the whole table's counts, or is empty to count every cell. `histograms` is scratch
    memory that only heavy weights need. Passing None spares Numba compiling their branch.
    """
    sizes_only = cells.counts.shape[1] == 0 and not weights.are_heavy
    for tile in range(len(table.bit_rows)):
        start, bit_rows = tile * TILE, table.bit_rows[tile]
        size = min(table.codes.shape[1] - start, TILE)
        for task in range(len(members)):
            if cells.overflowed[task]:
                continue
            n_keys, common = cells.key_starts[task + 1] - cells.key_starts[task], cells.common[task]
            number_cells(table, members[task], start, size, scratch.keys)
            if masks.shape[1]:
                _set_aside(table.masks, masks[task], start, size, n_keys - 1, scratch.keys)
            if tile == 0 and len(whole):
                _find_common_cells(scratch, size, n_keys, common)
                _slot_of(cells, task, common[0] & NO_KEY)
            for bit in range(len(weights.planes)):
                n_words, n_rows = weights.n_words[bit, tile], weights.n_rows[bit, tile]
                plane = weights.planes[bit, start // 64 : start // 64 + n_words]
                n_runs = (
                    _sort_rows(plane, n_rows, common, n_keys, sizes_only, scratch) if n_rows else 0
                )
                for run in range(n_runs):
                    slot = _slot_of(cells, task, scratch.run_keys[run])
                    if slot < 0:
                        break
                    rows = scratch.rows[scratch.run_starts[run] :][: scratch.run_sizes[run]]
                    counts = cells.counts[slot]
                    if histograms is None:
                        _add_rows(bit_rows, table.last_variables, firsts[task], rows, bit, counts)
                        cells.totals[slot] += len(rows) << bit
                    else:
                        own = weights.values[start:]
                        cells.totals[slot] += _add_heavy_rows(
                            bit_rows, own, rows, histograms, counts
                        )
    for task in range(len(members) if len(whole) else 0):
        _subtract_from_whole(cells, task, whole, weights.total)


def _slot_of(cells: CellCounts, task: int, key: int) -> int:
    """A cell's slot, which is cleared when first used; or -1 if the task has none left."""
    slot = signed(cells.slots[cells.key_starts[task] + key])
    if slot < 0:
        slot = cells.next_slots[task]
        if slot == cells.slot_starts[task + 1]:
            cells.overflowed[task] = True
            return -1
        cells.next_slots[task] += 1
        cells.slots[cells.key_starts[task] + key], cells.totals[slot] = slot, 0
        for column in range(cells.counts.shape[1]):
            cells.counts[unsigned(slot), column] = 0
    return slot


def _add_rows(
    bit_rows: Codes,
    last_variables: Positions,
    first_variable: int,
    rows: Shorts,
    bit: int,
    counts: NDArray[np.int32],
) -> None:
    for done in range(0, len(rows), MAX_ROWS_A_SUM):
        for vector in range((len(counts) + VECTOR_BITS - 1) // VECTOR_BITS):
            if last_variables[vector] >= first_variable:
                add_bit_rows(
                    bit_rows.ctypes.data + VECTOR_BYTES * vector,
                    bit_rows.shape[1],
                    rows.ctypes.data + 2 * done,
                    min(len(rows) - done, MAX_ROWS_A_SUM),
                    bit,
                    counts.ctypes.data + 4 * VECTOR_BITS * vector,
                    len(counts) - VECTOR_BITS * vector,
                )


def _subtract_from_whole(cells: CellCounts, task: int, whole: Integers, total: int) -> None:
    """Fill in the commonest cell, which has the task's first slot."""
    commonest = cells.slot_starts[task]
    rest = cells.counts[commonest]
    cells.totals[commonest] = total
    for column in range(len(rest)):
        rest[column] = whole[column]
    for slot in range(commonest + 1, cells.next_slots[task]):
        cells.totals[commonest] -= cells.totals[slot]
        for column in range(len(rest)):
            rest[column] -= cells.counts[unsigned(slot), column]


# Sorting a tile's rows by cell.


def number_cells(table: Packed, members: Positions, start: int, size: int, keys: Shorts) -> None:
    """Give each row of a tile its key, in which the first member varies fastest."""
    for row in range(size):
        keys[row] = 0
    stride = 1
    for member in members:
        if member >= 0:
            factor = np.uint16(stride)
            for row in range(size):
                keys[row] += factor * table.codes[unsigned(member), unsigned(start + row)]
            stride *= table.arities[member]


def _set_aside(
    words: Integers, masks: Positions, start: int, size: int, key: int, keys: Shorts
) -> None:
    """Give `key` to each row of a tile that is not in all the masks."""
    for word in range((size + 63) // 64):
        keep_keys(keys.ctypes.data + 128 * word, common_bits(words, masks, start // 64 + word), key)


def common_bits(words: Integers, masks: Positions, word: int) -> int:
    """Which of a word's 64 rows are in all the masks. `words` is `Packed.masks`."""
    bits = -1
    for mask in masks:
        if mask >= 0:
            bits &= words[unsigned(mask), unsigned(word)]
    return bits


def _find_common_cells(scratch: SortScratch, size: int, n_keys: int, common: Integers) -> None:
    """Fill `common` with the keys of the common cells, the commonest first, and end with NO_KEY.

    Above its 16 bits, each entry holds how many of _N_JUDGED rows were in that cell.
    """
    for key in range(n_keys):
        scratch.tallies[key] = 0
    for draw in range(_N_JUDGED):
        scratch.tallies[scratch.keys[unsigned(draw * size // _N_JUDGED)]] += 1
    n_common, commonest = 1, 0
    for key in range(n_keys):
        entry = signed(scratch.tallies[key]) << 16 | key
        entry, commonest = min(entry, commonest), max(entry, commonest)
        if (entry >> 16) * _MIN_SHARE >= _N_JUDGED:
            common[n_common] = entry
            n_common += 1
    common[0], common[n_common] = commonest, NO_KEY


def _sort_rows(
    plane: Integers,
    n_in_plane: int,
    common: Integers,
    n_keys: int,
    sizes_only: bool,
    scratch: SortScratch,
) -> int:
    """Sort the rows in `plane`, except for those of the cell `common[0]`. Returns the runs.

    With `sizes_only`, the runs have their keys and sizes, but their rows are not written.
    """
    keys, unsorted, rows = scratch.keys.ctypes.data, scratch.unsorted, scratch.rows
    for word in range(len(plane)):
        unsorted[word] = plane[word] & ~equal_bits(keys + 128 * word, common[0])
    n_runs = end = 0
    for entry in common[1:]:
        if entry == NO_KEY:
            break
        if (entry >> 16) * n_in_plane * _MIN_SHARE >= _N_JUDGED * 64 * len(plane):
            start = end
            for word in range(len(plane)):
                found = unsorted[word] & equal_bits(keys + 128 * word, entry)
                unsorted[word] ^= found
                if sizes_only:
                    end += count_ones(found)
                else:
                    end += append_rows(rows.ctypes.data + 2 * end, found, 64 * word)
            end = _close_run(scratch, n_runs, entry & NO_KEY, start, end - start)
            n_runs += 1

    listed, tallies, n_listed = scratch.listed, scratch.tallies, 0
    for key in range(n_keys):
        tallies[key] = 0
    for word in range(len(plane)):
        bits = unsorted[word]
        while bits:
            row = unsigned(64 * word + trailing_zeros(bits))
            listed[unsigned(n_listed)] = row
            tallies[scratch.keys[row]] += 1
            n_listed += 1
            bits &= bits - 1
    for key in range(n_keys):
        if tallies[key]:
            start, end = end, _close_run(scratch, n_runs, key, end, signed(tallies[key]))
            tallies[key] = start
            n_runs += 1
    for place in range(0 if sizes_only else n_listed):
        free = tallies[scratch.keys[listed[place]]]
        tallies[scratch.keys[listed[place]]] = free + 1
        rows[free] = listed[place]
    return n_runs


def _close_run(scratch: SortScratch, run: int, key: int, start: int, size: int) -> int:
    """Record a run and pad it. Returns where the next one starts."""
    scratch.run_keys[run], scratch.run_starts[run], scratch.run_sizes[run] = key, start, size
    for place in range(ROW_GROUP):
        scratch.rows[unsigned(start + size + place)] = len(scratch.keys)
    return start + ((size + ROW_GROUP - 1) & -ROW_GROUP)


# Adding rows whose weights have many digits, as fractional weights do.


def _add_heavy_rows(
    bit_rows: Codes,
    weights: Integers,
    rows: NDArray[np.uint16],
    histograms: Integers,
    counts: Integers,
) -> int:
    """Add each row's weight to the counts of its columns. Returns the weight of all the rows.

    A histogram for each byte of the bit rows counts eight columns in one addition.
    `histograms` is [value of the byte, byte of the vector], and is left as zeros.
    """
    for vector in range(len(counts) // VECTOR_BITS):
        first = unsigned(vector * VECTOR_BYTES)
        own = counts[vector * VECTOR_BITS :]
        if len(rows) < _MIN_ROWS_FOR_HISTOGRAMS:
            for row in rows:
                _add_by_bits(bit_rows[row, first:], weights[row], own)
            continue
        flat = histograms
        for row in rows:
            values, weight = bit_rows[row, first:], weights[row]
            for byte in range(VECTOR_BYTES):
                flat[unsigned(VECTOR_BYTES * signed(values[byte]) + byte)] += weight
        _fold(histograms, own)
    total = 0
    for row in rows:
        total += weights[row]
    return total


def _add_by_bits(values: Codes, weight: int, counts: Integers) -> None:
    for bit in range(8):
        for byte in range(VECTOR_BYTES):
            counts[unsigned(VECTOR_BYTES * bit + byte)] += weight & -((values[byte] >> bit) & 1)


def _fold(histograms: Integers, counts: Integers) -> None:
    """The upper half of the values have the top bit set. Count them, and merge the halves."""
    for bit in range(7, -1, -1):
        half, own = VECTOR_BYTES << bit, counts[VECTOR_BYTES * bit :]
        for start in range(0, half, VECTOR_BYTES):
            lower, upper = histograms[start:], histograms[half + start :]
            for byte in range(VECTOR_BYTES):
                own[byte] += upper[byte]
                lower[byte] += upper[byte]
                upper[byte] = 0
    for byte in range(VECTOR_BYTES):
        histograms[byte] = 0
