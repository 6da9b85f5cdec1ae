"""Between Arrow's buffers and NumPy. Arrow's own conversions import pandas, which takes long."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpubn._arrays import Codes, Flags
from gpubn._table.raw import Indices, index_type

_OFFSETS: dict[pa.DataType, Any] = {pa.string(): np.int32, pa.large_string(): np.int64}
TEXT_TYPES = tuple(_OFFSETS)


def stored(array: pa.Array) -> NDArray[Any]:
    """An array's flags, or a view of its numbers. Anything may stand in the place of a null."""
    if pa.types.is_boolean(array.type):
        return _bits(array, 1)
    dtype = numpy_type(array.type)
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset :][: len(array)]


def numbers_of(cells: pa.ChunkedArray) -> NDArray[Any]:
    """With NaN for a null, which only floats may have. It may be a view."""
    parts = [
        np.where(_bits(x, 0), stored(x), np.nan) if x.null_count else stored(x)
        for x in cells.chunks
    ]
    empty = np.empty(0, numpy_type(cells.type))
    return parts[0] if len(parts) == 1 else np.concatenate([empty, *parts])


def as_indices(array: pa.Array, n_values: int, low: int = 0) -> Indices:
    """Integers from `low` on, or flags, as positions in a dictionary. A null is -1."""
    indices = stored(array).astype(index_type(n_values))
    if low:  # Both casts wrap round in the same way, so the difference is right.
        indices -= np.array(low).astype(indices.dtype)
    return with_nulls(indices, array)


def with_nulls(indices: Indices, array: pa.Array) -> Indices:
    """Write -1 wherever the array has a null."""
    if array.null_count:
        indices |= _bits(array, 0).view(np.int8) - np.int8(1)
    return indices


def text_bytes(texts: pa.Array) -> tuple[Codes, NDArray[Any]]:
    """The bytes of all texts, and where each starts and the last one ends."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, _OFFSETS[texts.type])
    return np.frombuffer(data or b"", np.uint8), bounds[texts.offset :][: len(texts) + 1]


def arrow_texts(texts: Sequence[str], kind: pa.DataType = TEXT_TYPES[0]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=_OFFSETS[kind])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(kind, len(texts), buffers)


def arrow_indices(indices: Indices) -> pa.Array:
    return pa.Array.from_buffers(
        pa.int32(), len(indices), [None, pa.py_buffer(indices.astype(np.int32))]
    )


def _bits(array: pa.Array, buffer: int) -> Flags:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def numpy_type(kind: pa.DataType) -> np.dtype[Any]:
    """Arrow's own `to_pandas_dtype` imports pandas in its older versions."""
    if pa.types.is_boolean(kind):
        return np.dtype(np.bool_)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return np.dtype(f"{'M' if pa.types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.bit_width // 8}")
