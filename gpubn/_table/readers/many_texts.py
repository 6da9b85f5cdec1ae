"""Columns with too many different texts to look at one by one: measurements and identifiers."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpubn._arrays import Flags, Floats
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._table.raw import Origin, RawColumn, from_numbers, row_slices
from gpubn._table.readers.buffers import arrow_texts, as_indices, numbers_of, stored, text_bytes
from gpubn._table.types.notation import DEFAULT_NA
from gpubn._table.types.quantities import is_quantity
from gpubn._table.writing import unescape

_BYTES_PER_TEXT = 600
_SAMPLE = 100
_ROWS_AT_ONCE = 1 << 15
_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}|$)"
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?$"
_MANY_DIGITS = 1e15
_MISSING = arrow_texts(sorted(DEFAULT_NA))


def places_of(wanted: Collection[str], texts: pa.Array) -> list[int]:
    is_text = pc.is_in(pc.utf8_trim_whitespace(texts), arrow_texts(list(wanted)))
    return list(pc.indices_nonzero(is_text).to_pylist())


def from_many_texts(name: Name, texts: pa.ChunkedArray, origin: Origin) -> RawColumn:
    """`texts` has one for each row. Plain numbers and ISO dates are converted all at once."""
    if (numbers := plain_numbers(texts)) is None and (numbers := _iso_dates(texts)) is None:
        return _as_written(name, texts, origin)
    column = from_numbers(name, numbers, origin)
    return replace(column, as_written=lambda: _as_written(name, texts, origin))


def plain_numbers(texts: pa.ChunkedArray) -> Floats | None:
    """The numbers, if every text is a numeral such as -1.5 or stands for a missing value."""
    if not _all_match(_filled(texts[:_SAMPLE])[0], _PLAIN_NUMBER):
        return None
    numbers = np.empty(len(texts))
    for block in row_slices(len(texts), _ROWS_AT_ONCE):
        own, chunk = numbers[block], texts[block].combine_chunks()
        if (found := _if_plain(chunk)) is not None:
            own[:] = found
            continue
        filled, rows = _filled(pa.chunked_array([chunk]))
        if (found := _if_plain(filled.combine_chunks()) if len(filled) else np.empty(0)) is None:
            return None
        own[:] = np.nan
        own[rows] = found
    return numbers


def _if_plain(texts: pa.Array) -> Floats | None:
    """Arrow also reads +1, .5, 007 and inf. The first bytes rule those out quicker than a regex."""
    data, bounds = text_bytes(texts)
    if (bounds[1:] == bounds[:-1]).any():
        return None
    starts = bounds[:-1] + (data[bounds[:-1]] == ord("-"))
    first, second = (data.take(starts + at, mode="clip") - np.uint8(ord("0")) for at in (0, 1))
    if ((first > 9) | ((first == 0) & (second <= 9) & (starts + 1 < bounds[1:]))).any():
        return None
    try:
        numbers = stored(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    is_short = max(-numbers.min(), numbers.max()) < _MANY_DIGITS
    return numbers if is_short or _all_match(texts, _PLAIN_NUMBER) else None


def _iso_dates(texts: pa.ChunkedArray) -> NDArray[Any] | None:
    if not _all_match(_filled(texts[:_SAMPLE])[0], _ISO_DATE):
        return None
    filled, rows = _filled(texts)
    for zone in (None, "UTC") if _all_match(filled, _ISO_DATE) else ():
        with suppress(pa.ArrowInvalid):
            times = np.full(len(texts), None, "M8[us]")
            times[rows] = numbers_of(filled.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us")))
            return times
    return None


def _filled(texts: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Flags]:
    """The texts that are no missing values, without spaces round them, and their rows."""
    bare = pc.utf8_trim_whitespace(texts)
    is_filled = pc.invert(pc.is_in(bare, _MISSING))
    return bare.filter(is_filled), numbers_of(is_filled)


def _all_match(texts: pa.ChunkedArray | pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())


def _as_written(name: Name, texts: pa.ChunkedArray, origin: Origin) -> RawColumn:
    coded = texts.cast(pa.large_string()).dictionary_encode().combine_chunks()
    values = coded.dictionary
    indices = as_indices(coded.indices, len(values))

    def listed() -> list[str]:
        work = f"Column {name!r}, with {len(values):,} different texts,"
        require_memory(_BYTES_PER_TEXT * len(values), work, "Leave it out with drop=.")
        return [unescape(text) if origin is Origin.FILE else text for text in values.to_pylist()]

    # Quantities in another notation, such as 1,5, can all differ too, but are no identifiers.
    wordy = sum(is_quantity(text.strip()) for text in values[:_SAMPLE].to_pylist()) < _SAMPLE / 2
    return RawColumn(
        name, listed if wordy and len(values) == len(indices) else listed(), indices, origin
    )
