"""How the table lies in memory, and the room that one thread counts in.

State 0 of each variable has no bit column: its count is what the others leave.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Floats, Integers, Positions
from gpubn._backends.cpu.vectors import BLOCK, LANES, ROW_GROUP

# Words of each bit column that are counted while they are in cache.
TILE = 256
# Popcount takes tasks until they have this many masks, and no task with more than MOST_MASKS.
FEWEST_MASKS, MOST_MASKS = 32, 256
# Rows of counts for cells. As many again follow for their parent combinations, and one spare.
CELL_ROWS = FEWEST_MASKS + MOST_MASKS
# Keys that one pass of the counting sort can tell apart.
MOST_KEYS, STRANDS = 1 << 16, 8
DIGIT_BITS = 2
MEMO_PRIORS, MEMO_COUNTS = 128, 1 << 15

# Numbers of rows.
Rows = NDArray[np.uint32]


class Packed(NamedTuple):
    codes: Codes
    arities: Positions
    # Variable y has the bit columns from offsets[y] to offsets[y + 1]. Variable n has none.
    offsets: Integers
    # [tile, bit column, word]. Empty, as `rows` is, for a table that is counted by histograms.
    columns: Integers
    # [chunk of bit columns, row, word], with blank rows at the end.
    rows: Integers


class Weighing(NamedTuple):
    # [bit of the weight, word], and for each bit the word from which all are zero.
    planes: Integers
    extents: Integers
    # Ascending. The low `row_bits` are a row, which may repeat. The rest are a digit's place p, and
    # the entry weighs 2^(p · DIGIT_BITS). Long weights are in `heavy` instead, one for each row.
    entries: Rows
    row_bits: int
    heavy: Integers
    # The weight in each bit column, and last that of the whole table.
    totals: Integers


class Workspace(NamedTuple):
    # [cell, bit column], and for each cell its weight and its parent combination's number.
    counts: Integers
    totals: Integers
    groups: Integers
    # The rows of `counts` that are being scored, and what each variable has summed.
    live: Integers
    sums: Integers
    # [slot, count], filled as needed, and each slot's prior.
    memo: Integers
    priors: Floats
    # For popcount: a tile's cell numbers; its masks, plain and weighed; their cells; waiting tasks.
    cells: Codes
    masks: Integers
    owners: Integers
    waiting: Integers
    block: Integers
    # For sorting: a key a row; two lists of entries; a tally a key; each cell's span and group.
    keys: NDArray[np.uint16]
    sorted: NDArray[np.uint32]
    tally: NDArray[np.uint32]
    spans: NDArray[np.uint32]


def aligned_zeros(*shape: int) -> Integers:
    """Words that start on a cache line."""
    size = int(np.prod(shape))
    words = np.zeros(size + 8, dtype=np.int64)
    start = -words.ctypes.data % 64 // 8
    return words[start : start + size].reshape(shape)


def rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


def tile_stride(n_rows: int) -> int:
    """One line more than a tile needs, so that columns do not compete for a cache set."""
    return min(rounded_up(n_rows, 512) // 64, TILE) + 8


def workspace(packed: Packed, weighing: Weighing) -> Workspace:
    """Pages that a search never touches cost nothing."""
    (n, n_rows), n_entries = packed.codes.shape, len(weighing.entries)

    def empty(dtype: type[np.generic], *shape: int) -> Any:
        return np.empty(shape, dtype=dtype)

    width = rounded_up(int(packed.offsets[n]) + BLOCK, 64 * LANES) + 8
    return Workspace(
        counts=aligned_zeros(2 * CELL_ROWS + 1, width),
        totals=empty(np.int64, 2 * CELL_ROWS),
        groups=empty(np.int64, CELL_ROWS),
        live=empty(np.int64, 2 * CELL_ROWS),
        sums=np.zeros(n + 1, dtype=np.int64),
        memo=empty(np.int64, MEMO_PRIORS, min(MEMO_COUNTS, int(weighing.totals[-1]) + 1)),
        priors=np.full(MEMO_PRIORS, -1.0),
        cells=empty(np.uint8, 64 * TILE),
        masks=aligned_zeros(2, CELL_ROWS + BLOCK, tile_stride(n_rows)),
        owners=empty(np.int64, CELL_ROWS),
        waiting=empty(np.int64, CELL_ROWS, 2),
        block=empty(np.int64, BLOCK),
        keys=empty(np.uint16, n_rows),
        sorted=empty(np.uint32, 2, n_entries + ROW_GROUP),
        tally=empty(np.uint32, STRANDS * MOST_KEYS),
        spans=empty(np.uint32, n_entries + 1, 2),
    )
