"""Columns with too many different texts to look at one by one: measurements and identifiers.

Arrow imports pandas as soon as it converts a Python value or makes a NumPy array, so both are
avoided here.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._table.raw import Indices, Origin, RawColumn, from_numbers, index_type
from gpubn._table.types.notation import DEFAULT_NA
from gpubn._table.types.quantities import is_quantity
from gpubn._table.writing import unescape

_BYTES_PER_TEXT = 600
_SAMPLE = 100
_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}|$)"
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?$"


def places_of(wanted: Collection[str], texts: pa.Array) -> list[int]:
    is_text = pc.is_in(pc.utf8_trim_whitespace(texts), _strings(list(wanted)))
    return list(pc.indices_nonzero(is_text).to_pylist())


def compress(texts: pa.Array, indices: Indices) -> pa.Buffer:
    """One block of a column, in about half the bytes that it had in the file."""
    batch = pa.record_batch([texts.take(_integers(indices))], names=["texts"])
    sink, options = (
        pa.BufferOutputStream(),
        pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False),
    )
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write(batch)
    return pa.py_buffer(sink.getvalue().to_pybytes())  # The sink's own buffer has spare room.


def from_compressed(
    name: Name, texts: list[str], indices: Indices, blocks: Sequence[pa.Buffer]
) -> RawColumn:
    """A file's column from its first rows, which were listed, and its compressed blocks."""
    chunks = [_strings(texts).take(_integers(indices))]
    chunks += [pa.ipc.open_stream(block).read_next_batch().column(0) for block in blocks]
    return from_many_texts(name, pa.chunked_array(chunks), Origin.FILE)


def from_many_texts(name: Name, texts: pa.ChunkedArray, origin: Origin) -> RawColumn:
    """`texts` has one for each row. Plain numbers and ISO dates are converted all at once."""
    bare = pc.utf8_trim_whitespace(texts)
    is_filled = pc.invert(pc.is_in(bare, _strings(sorted(DEFAULT_NA))))
    converted = _converted(bare if pc.all(is_filled).as_py() else bare.filter(is_filled))
    if converted is None:
        return _as_written(name, texts, origin)
    numbers = np.full(len(texts), None, converted.dtype)  # NaN or NaT.
    numbers[_numpy(is_filled.cast(pa.uint8())).view(np.bool_)] = converted
    column = from_numbers(name, numbers, origin)
    return replace(column, as_written=lambda: _as_written(name, texts, origin))


def _converted(texts: pa.ChunkedArray) -> NDArray[Any] | None:
    def all_match(pattern: str) -> bool:
        return all(
            pc.all(pc.match_substring_regex(part, pattern)).as_py()
            for part in (texts[:_SAMPLE], texts)
        )

    if all_match(_PLAIN_NUMBER):
        return _numpy(texts.cast(pa.float64()))
    if all_match(_ISO_DATE):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return _numpy(texts.cast(pa.timestamp("us", zone)).cast(pa.int64())).view("M8[us]")
    return None


def _as_written(name: Name, texts: pa.ChunkedArray, origin: Origin) -> RawColumn:
    coded = texts.cast(pa.large_string()).dictionary_encode().combine_chunks()
    values = coded.dictionary
    indices = np.from_dlpack(coded.indices).astype(index_type(len(values)))

    def listed() -> list[str]:
        work = f"Column {name!r}, with {len(values):,} different texts,"
        require_memory(_BYTES_PER_TEXT * len(values), work, "Leave it out with drop=.")
        return [unescape(text) if origin is Origin.FILE else text for text in values.to_pylist()]

    # Quantities in another notation, such as 1,5, can all differ too, but are no identifiers.
    wordy = sum(is_quantity(text.strip()) for text in values[:_SAMPLE].to_pylist()) < _SAMPLE / 2
    return RawColumn(
        name, listed if wordy and len(values) == len(indices) else listed(), indices, origin
    )


def _strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )


def _integers(indices: Indices) -> pa.Array:
    return pa.Array.from_buffers(
        pa.int32(), len(indices), [None, pa.py_buffer(indices.astype(np.int32))]
    )


def _numpy(cells: pa.ChunkedArray) -> NDArray[Any]:
    return np.concatenate([np.from_dlpack(chunk) for chunk in cells.chunks])
