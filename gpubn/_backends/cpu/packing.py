"""The table as the CPU kernels read it: its bytes, each row as one-hot bits, and its weights."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import arity_classes
from gpubn._jit import kernel, unsigned
from gpubn._memory import require_memory
from gpubn._table import MISSING_CODE
from gpubn._threads import in_ranges

# A row's bits are added in vectors of this many columns.
VECTOR_BITS, VECTOR_BYTES = 256, 32
# Rows are counted in tiles of this many, which stay in the cache for a whole batch of families.
TILE = 8192
# So many rows are packed at once, and a vector of each takes about this long.
_ROWS_A_STEP, _SECONDS_A_VECTOR = 512, 1e-8
# A table whose bits would pass both of these is left as bytes.
_MAX_PACKED_BYTES, _MAX_PACKED_BYTES_A_CELL = 1 << 28, 2
# So is one whose variables have more states than this on average, for which bits are no quicker.
_MAX_MEAN_ARITY = 48
# Adding a row once for each bit of its weight stops paying at about so many bits a row.
_MAX_ONES_A_ROW = 5


class Columns(NamedTuple):
    """Which variable and state each bit column stands for.

    State 0 has no column, since its count is what the other states leave. Variables are grouped in
    classes of equal arity. A class has a run of columns for its variables' state 1, then a run for
    their state 2, and so on, so that a loop over a class reads consecutive counts. If the table
    has missing values, a last run is for those.
    """

    # The variables by class, ascending within each. Class 0 has one state, and ends with the
    # number n, which stands for no variable at all.
    variables: Positions
    # For each class: its arity, and where it starts in `variables` and among the columns. The
    # last two arrays end with the totals.
    arities: Positions
    variable_starts: Integers
    column_starts: Integers
    has_missing: bool


class Packed(NamedTuple):
    codes: Codes
    arities: Positions
    # [tile, row, byte]. Each tile ends with a row of zeros. Bit j of byte i in a vector is that
    # vector's column 32 j + i. It is empty for a table that is counted from its bytes alone.
    bit_rows: Codes
    # For each vector: the highest variable that has a column in it.
    last_variables: Positions
    # `RowMasks.bits`.
    masks: Integers


def lay_out(arities: Positions, has_missing: bool) -> tuple[Columns, Positions, Codes]:
    """The layout, and each column's variable and code."""
    classes, with_none = arity_classes(arities), np.append(arities, 1)
    variables = np.argsort(with_none, kind="stable").astype(np.int32)
    variable_starts = np.append(np.searchsorted(with_none[variables], classes), len(variables))
    owners, states = [], []
    for c, arity in enumerate(classes.tolist()):
        # The number n has no codes. Any variable will do for its column, which is never read.
        members = variables[variable_starts[c] : variable_starts[c + 1]] % len(arities)
        own = np.array([*range(1, arity), *[MISSING_CODE] * has_missing], dtype=np.uint8)
        owners.append(np.tile(members, len(own)))
        states.append(own.repeat(len(members)))
    column_starts = np.cumsum([0, *map(len, owners)])
    columns = Columns(variables, classes, variable_starts, column_starts, has_missing)
    return columns, np.concatenate(owners), np.concatenate(states)


def pack(codes: Codes, arities: Positions, masks: RowMasks, threads: int) -> tuple[Packed, Columns]:
    # One layout and one flag, or Numba would compile again for each.
    codes, arities = np.ascontiguousarray(codes).view(), arities.astype(np.int32)
    codes.flags.writeable = False
    columns, owners, states = lay_out(arities, masks.has_missing)
    vectors = np.pad(owners, (0, -len(owners) % VECTOR_BITS)).reshape(-1, VECTOR_BITS)
    n_rows, row_bytes = codes.shape[1], vectors.size // 8
    no_bits, last_variables = aligned_zeros((0, 0, 0), np.uint8), vectors.max(axis=1, initial=0)
    table = Packed(codes, arities, no_bits, last_variables, masks.bits.view(np.int64))
    affordable = max(_MAX_PACKED_BYTES, _MAX_PACKED_BYTES_A_CELL * codes.size)
    if n_rows * row_bytes > affordable or arities.sum() > _MAX_MEAN_ARITY * len(arities):
        return table, columns

    require_memory(n_rows * row_bytes, "Packing the table", "Use fewer rows or columns.")
    shape = -(-n_rows // TILE), tile_rows(n_rows) + 1, row_bytes
    bit_rows = aligned_zeros(shape, np.uint8)

    words = bit_rows.view(np.uint32)

    def pack_tiles(first: int, last: int) -> None:
        scratch = np.empty(_ROWS_A_STEP, dtype=np.uint8), np.empty(_ROWS_A_STEP, dtype=np.uint32)
        pack_rows(codes, owners, states, first * TILE, min(last * TILE, n_rows), words, *scratch)

    in_ranges(pack_tiles, np.full(len(words), _SECONDS_A_VECTOR * TILE * len(vectors)), threads)
    return table._replace(bit_rows=bit_rows), columns


@kernel
def pack_rows(
    codes: Codes,
    owners: Positions,
    states: Codes,
    first_row: int,
    last_row: int,
    words: NDArray[np.uint32],
    one_byte: Codes,
    one_word: NDArray[np.uint32],
) -> None:
    """Fill `words`, which is `Packed.bit_rows` four bytes at a time.

    The last two gather one byte and one word of many rows, in loops that can be vectorised.
    """
    for start in range(first_row, last_row, _ROWS_A_STEP):
        size, tile = min(last_row - start, _ROWS_A_STEP), words[start // TILE]
        for byte in range(4 * words.shape[2]):
            first = byte // VECTOR_BYTES * VECTOR_BITS + byte % VECTOR_BYTES
            for row in range(size):
                one_byte[row] = 0
            for bit in range(min((len(owners) - 1 - first) // VECTOR_BYTES, 7), -1, -1):
                column = first + VECTOR_BYTES * bit
                own, state = codes[owners[column], start:], states[column]
                for row in range(size):
                    one_byte[row] = 2 * one_byte[row] + (own[row] == state)
            for row in range(size):
                one_word[row] = one_word[row] >> 8 | one_byte[row] << 24
            for row in range(size if byte % 4 == 3 else 0):
                tile[unsigned(start % TILE + row), unsigned(byte // 4)] = one_word[row]


class Weights(NamedTuple):
    """A row of weight 5 is counted once in the plane of ones and once in the plane of fours."""

    # [bit of the weight, word]: a bit for each row.
    planes: Integers
    # [bit of the weight, tile]: how many rows are there, and the words up to the last of them.
    n_rows: Integers
    n_words: Integers
    # One for each row, or empty if every row weighs 1.
    values: Integers
    total: int
    # Heavy weights are added as they are, and their one plane flags the rows that weigh anything.
    are_heavy: bool


def weigh(weights: Integers | None, n_rows: int) -> Weights:
    if weights is None:
        values, total, are_heavy = np.zeros(0, dtype=np.int64), n_rows, False
    else:
        values = np.require(weights, np.int64, ["C", "W"])
        total, n_ones = int(values.sum()), int(np.bitwise_count(values).sum())
        are_heavy = total >> 31 > 0 or n_ones > _MAX_ONES_A_ROW * int(np.count_nonzero(values))
    n_planes = 1 if weights is None or are_heavy else int(values.max()).bit_length()
    n_tiles = -(-n_rows // TILE)
    planes = np.zeros((n_planes, n_tiles * TILE // 8), dtype=np.uint8)
    for bit, plane in enumerate(planes):
        if weights is None:
            flags = np.ones(n_rows, dtype=np.bool_)
        else:
            flags = values > 0 if are_heavy else values & (1 << bit) > 0
        plane[: -(-n_rows // 8)] = np.packbits(flags, bitorder="little")
    words = planes.view(np.int64)
    ones = np.bitwise_count(planes.view(np.uint64)).reshape(n_planes, n_tiles, TILE // 64)
    n_words = ((ones > 0) * np.arange(1, TILE // 64 + 1)).max(axis=2)
    return Weights(words, ones.sum(axis=2, dtype=np.int64), n_words, values, total, are_heavy)


def tile_rows(n_rows: int) -> int:
    """The rows of a tile, in whole words of 64."""
    return min(rounded_up(n_rows, 64), TILE)


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """An array that starts on a cache line. Pages that are never touched cost nothing."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, dtype=np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


def rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step
