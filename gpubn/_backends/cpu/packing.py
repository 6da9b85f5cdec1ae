"""From one byte a cell to bit columns and bit rows."""

import numpy as np

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.cpu.layout import TILE, Packed, aligned_zeros, rounded_up, tile_stride
from gpubn._backends.cpu.vectors import BLOCK, LANES, equal_bits
from gpubn._jit import at, kernel, signed
from gpubn._memory import require_memory
from gpubn._threads import in_chunks

# A table whose bits would pass both of these is left as bytes.
_MOST_PACKED_BYTES, _MOST_PACKED_BYTES_A_CELL = 1 << 28, 2


def pack(codes: Codes, arities: Positions, threads: int) -> Packed:
    # One layout and one flag, or Numba would compile again for each.
    codes, arities = np.ascontiguousarray(codes).view(), arities.astype(np.int32)
    codes.flags.writeable = False
    n, n_rows = codes.shape
    offsets = np.cumsum([0, *(arities - 1).tolist(), 0], dtype=np.int64)
    width = int(offsets[n])
    words = min(-(-width // 64), LANES)
    chunks = -(-width // (64 * LANES))
    n_bytes = n_rows * (width / 8 + 8 * words * chunks)
    if not width or n_bytes > max(_MOST_PACKED_BYTES, _MOST_PACKED_BYTES_A_CELL * codes.size):
        return Packed(codes, arities, offsets, aligned_zeros(0, 0, 0), aligned_zeros(0, 0, 0))

    require_memory(n_bytes, "Packing the table", "Use fewer rows or columns.")
    tiles, stride = -(-n_rows // (64 * TILE)), tile_stride(n_rows)
    columns = aligned_zeros(tiles, width + BLOCK, stride)
    rows = aligned_zeros(chunks, rounded_up(n_rows, 64) + LANES, words)

    def pack_tiles(first: int, last: int) -> None:
        cells, square = np.zeros(64 * TILE, dtype=np.uint8), aligned_zeros(64, stride)
        _pack_tiles(codes, offsets, columns, rows, first, last, cells, square)

    in_chunks(pack_tiles, tiles, 1e-10 * min(n_rows, 64 * TILE) * (n + width), threads)
    return Packed(codes, arities, offsets, columns, rows)


@kernel
def _pack_tiles(
    codes: Codes,
    offsets: Integers,
    columns: Integers,
    rows: Integers,
    first_tile: int,
    last_tile: int,
    cells: Codes,
    square: Integers,
) -> None:
    n, n_rows = codes.shape
    width, address = offsets[n], cells.ctypes.data
    for tile in range(first_tile, last_tile):
        start = tile * 64 * TILE
        size = min(n_rows - start, 64 * TILE)
        words = (size + 63) // 64
        for row in range(size, 64 * words):
            cells[row] = 0
        for y in range(n):
            for row in range(size):
                cells[row] = codes[y, at(start + row)]
            for column in range(offsets[y], offsets[y + 1]):
                state = column - offsets[y] + 1
                for word in range(words):
                    columns[tile, column, word] = equal_bits(address + 64 * word, state)

        # Transpose squares of 64 by 64 bits, a whole tile of them side by side.
        for across in range((width + 63) // 64):
            for line in range(64):
                # The column past the last holds zeros.
                column = min(64 * across + line, signed(width))
                for word in range(words):
                    square[line, word] = columns[tile, column, word]
            half, mask = 32, 0xFFFFFFFF
            while half:
                for line in range(64):
                    if not line & half:
                        low, high = square[line], square[line + half]
                        for word in range(words):
                            swapped = (low[word] >> half ^ high[word]) & mask
                            low[word] ^= swapped << half
                            high[word] ^= swapped
                half >>= 1
                mask ^= mask << half
            chunk, lane = at(across // LANES), at(across % LANES)
            for word in range(words):
                for line in range(64):
                    rows[chunk, at(start + 64 * word + line), lane] = square[line, word]
