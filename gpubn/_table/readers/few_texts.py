"""Dictionary encoding for columns of a few different texts, of which most long tables consist.

Arrow's own takes any values, and several times as long. It serves wherever these kernels give up,
and for tables too small to pay for compiled code.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpubn._arrays import Codes, Integers
from gpubn._jit import kernel, signed, unsigned
from gpubn._table.raw import Indices
from gpubn._table.readers.buffers import arrow_texts, as_indices, text_bytes, with_nulls

# A position fits in a signed byte. The number of slots is a prime.
_MAX_TEXTS, _N_SLOTS = 128, 251
# Up to this length, a text's key is its bytes.
_KEY_BYTES = 7
_NEWLINE = ord("\n")
_GAVE_UP = -1
# What a kernel saves on a cell, in the steps of `for_steps`.
_STEPS_A_CELL = 0.1
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class _Dictionaries(NamedTuple):
    """A hash table for each column. Its texts are spans of the input."""

    # [column, slot]: the position of a text, or -1. Probing runs on past the last slot.
    slots: NDArray[np.int8]
    # [column, position]: its key, its first byte and its length.
    entries: Integers
    sizes: Integers

    @classmethod
    def empty(cls, n_columns: int) -> "_Dictionaries":
        slots = np.full((n_columns, _N_SLOTS + _MAX_TEXTS), -1, np.int8)
        # The spare entry keeps the columns from competing for the same sets of the cache.
        entries = np.empty((n_columns, _MAX_TEXTS + 1, 3), np.int64)
        return cls(slots, entries, np.zeros(n_columns, np.int64))

    def texts(self, column: int, data: Codes) -> list[str]:
        spans = self.entries[column, : self.sizes[column]].tolist()
        return [data[start : start + length].tobytes().decode() for _, start, length in spans]


def pays_to_compile(n_cells: int) -> bool:
    """Whether `encode_texts` would use its kernel for so many."""
    return _encode_spans.for_steps(_STEPS_A_CELL * n_cells) is _encode_spans


def encode_texts(texts: pa.Array) -> tuple[pa.Array, Indices]:
    """The distinct texts in the order in which they occur, and each row's position among them."""
    if pays_to_compile(len(texts)):
        (data, bounds), found = text_bytes(texts), _Dictionaries.empty(1)
        data.flags.writeable = False  # Or the kernel would be compiled for both kinds.
        indices = with_nulls(np.zeros(len(texts), np.int8), texts)
        if _encode_spans(data, bounds.astype(np.int64), found, indices) != _GAVE_UP:
            return arrow_texts(found.texts(0, data), texts.type), indices
    coded = texts.dictionary_encode()
    return coded.dictionary, as_indices(coded.indices, len(coded.dictionary))


def encode_lines(
    lines: bytes, sep: str, n_lines: int, width: int
) -> list[tuple[list[str], Indices]] | None:
    """The same for each column of delimited text, if every line is a row and no more than that."""
    if _encode_lines.for_steps(_STEPS_A_CELL * n_lines * width) is not _encode_lines:
        return None
    data, found = np.frombuffer(lines, np.uint8), _Dictionaries.empty(width)
    indices = np.empty((width, n_lines), np.int8)
    if (n_rows := _encode_lines(data, ord(sep), found, indices)) == _GAVE_UP:
        return None
    columns = [found.texts(at, data) for at in range(width)]
    for texts in columns:
        for place, text in enumerate(texts):
            if text.lstrip(" ").startswith('"'):
                # A separator or a line break inside quotes has cut its cell in two.
                if not (quoted := _QUOTED.fullmatch(text.lstrip(" "))):
                    return None
                texts[place] = quoted[1].replace('""', '"')
    return list(zip(columns, indices[:, :n_rows], strict=True))


@kernel
def _encode_lines(data: Codes, sep: int, found: _Dictionaries, indices: Indices) -> int:
    """Returns the number of rows. `data` ends in a line break, and empty lines are passed over."""
    width, n_rows, at = len(indices), 0, 0
    while at < len(data):
        if data[unsigned(at)] == _NEWLINE:
            at += 1
            continue
        for column in range(width):
            start, key, byte = at, 0, signed(data[unsigned(at)])
            while byte != sep and byte != _NEWLINE:
                key = _with_byte(key, byte)
                at += 1
                byte = signed(data[unsigned(at)])
            place = _place_of(data, start, at - start, key, found, column)
            if place == _GAVE_UP or (byte == _NEWLINE) != (column == width - 1):
                return _GAVE_UP
            indices[unsigned(column), unsigned(n_rows)] = place
            at += 1
        n_rows += 1
    return n_rows


@kernel
def _encode_spans(data: Codes, bounds: Integers, found: _Dictionaries, indices: Indices) -> int:
    """Rows whose index is -1 are passed over."""
    for row in range(len(indices)):
        if indices[row] == 0:
            start, stop, key = signed(bounds[row]), signed(bounds[row + 1]), 0
            for at in range(start, stop):
                key = _with_byte(key, signed(data[unsigned(at)]))
            indices[row] = _place_of(data, start, stop - start, key, found, 0)
            if indices[row] == _GAVE_UP:
                return _GAVE_UP
    return len(indices)


def _with_byte(key: int, byte: int) -> int:
    """The key is rotated by one of its seven bytes."""
    return ((key & 0xFFFF_FFFF_FFFF) << 8 | key >> 48) ^ byte


def _place_of(
    data: Codes, start: int, length: int, key: int, found: _Dictionaries, column: int
) -> int:
    """A text's position in its column's dictionary, to which it is added if it is new."""
    slots, entries, sizes = found
    own, slot = unsigned(column), signed(unsigned(key) % unsigned(_N_SLOTS))
    while slots[own, unsigned(slot)] >= 0:
        place = unsigned(slots[own, unsigned(slot)])
        if entries[own, place, 0] == key and entries[own, place, 2] == length:
            # The key settles the last bytes, once the others are known to agree.
            first, at = signed(entries[own, place, 1]), length - _KEY_BYTES
            while at > 0 and data[unsigned(first + at - 1)] == data[unsigned(start + at - 1)]:
                at -= 1
            if at <= 0:
                return signed(place)
        slot += 1
    place = signed(sizes[own])
    if place == _MAX_TEXTS:
        return _GAVE_UP
    slots[own, slot], sizes[own] = place, place + 1
    entries[own, place, 0], entries[own, place, 1], entries[own, place, 2] = key, start, length
    return place
