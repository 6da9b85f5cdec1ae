"""From a weight for each row to what the two ways of counting read."""

import numpy as np

from gpubn._arrays import Integers
from gpubn._backends.cpu.layout import (
    DIGIT_BITS,
    TILE,
    Packed,
    Rows,
    Weighing,
    aligned_zeros,
    rounded_up,
)
from gpubn._backends.cpu.vectors import popcount
from gpubn._jit import at, kernel

# Entries for each row: up to the first, plain repeats are best; past the second, histograms are.
_MOST_REPEATS, _MOST_ENTRIES = 1.25, 8
_TALLEST_DIGIT = (1 << DIGIT_BITS) - 1


def weigh(packed: Packed, weights: Integers | None) -> Weighing:
    n, n_rows = packed.codes.shape
    total, most = (n_rows, 1) if weights is None else (int(weights.sum()), int(weights.max()))
    planes = aligned_zeros(most.bit_length(), rounded_up(n_rows, 512) // 64)
    extents = np.zeros(len(planes), dtype=np.int64)
    for bit, plane in enumerate(planes):
        flags = np.ones(n_rows, dtype=bool) if weights is None else weights & 1 << bit != 0
        plane.view(np.uint8)[: -(-n_rows // 8)] = np.packbits(flags, bitorder="little")
        extents[bit] = rounded_up(int(plane.nonzero()[0].max(initial=-1)) + 1, 8)

    totals = np.zeros(packed.offsets[n] + 1, dtype=np.int64)
    totals[-1] = total
    if packed.columns.size:
        _add_column_totals(packed.columns, planes, extents, totals)
    else:
        for y, arity in enumerate(packed.arities.tolist()):
            counts = np.bincount(packed.codes[y], weights, arity)
            totals[packed.offsets[y] : packed.offsets[y + 1]] = counts[1:]

    entries, heavy = np.arange(n_rows, dtype=np.uint32), np.zeros(0, dtype=np.int64)
    row_bits = n_rows.bit_length()
    if weights is not None:
        if total <= min(_MOST_REPEATS * n_rows, 1 << 31):
            entries = np.repeat(entries, weights)
        elif packed.rows.size and (digits := _by_digits(weights, row_bits)) is not None:
            entries = digits
        else:
            entries, heavy = entries[weights > 0], np.array(weights, dtype=np.int64)
    return Weighing(planes, extents, entries, row_bits, heavy, totals)


def _by_digits(weights: Integers, row_bits: int) -> Rows | None:
    """Each row as often as each digit of its weight says, or None if that is too many entries."""
    rows, rest = np.arange(len(weights), dtype=np.uint32), weights
    parts: list[Rows] = []
    room = min(_MOST_ENTRIES * len(weights), 1 << 31)
    while len(rows):
        digits, rest = rest & _TALLEST_DIGIT, rest >> DIGIT_BITS
        room -= int(digits.sum())
        if room < 0 or len(parts) >> 32 - row_bits:
            return None
        parts.append(np.repeat(rows | len(parts) << row_bits, digits))
        left = rest.nonzero()[0]
        rows, rest = rows[left], rest[left]
    return np.concatenate(parts)


@kernel
def _add_column_totals(
    columns: Integers, planes: Integers, extents: Integers, totals: Integers
) -> None:
    for tile in range(len(columns)):
        start = tile * TILE
        for bit in range(len(planes)):
            for column in range(len(totals) - 1):
                ones = 0
                for word in range(min(extents[bit] - start, TILE)):
                    ones += popcount(columns[tile, column, word] & planes[bit, at(start + word)])
                totals[column] += ones << bit
