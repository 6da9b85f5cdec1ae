"""Arrow tables, Polars frames and Parquet files as raw tables."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._table.column import (
    Column,
    Origin,
    Picks,
    Sheet,
    check_distinct,
    from_numbers,
    nested_values,
    pick_type,
)
from gpubn._table.labels import USUAL_GAPS

# From here on, a column's texts are too many to look at one by one in Python.
_MANY_TEXTS = 50_000
_BYTES_PER_TEXT = 600
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?$"


def from_chunks(name: Name, cells: pa.ChunkedArray) -> Column:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        labels, picks = _split(cells.unify_dictionaries())
        return Column(name, labels.to_pylist(), picks, Origin.DECLARED)
    if pa.types.is_nested(kind):
        raise nested_values(name)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        floats = cells if pa.types.is_floating(kind) else cells.cast(pa.float64())
        return from_numbers(name, floats.to_numpy(), Origin.FRAME)
    if pa.types.is_integer(kind) and not cells.null_count:
        return from_numbers(name, cells.to_numpy(), Origin.FRAME)
    values, picks = _split(cells.dictionary_encode())
    if pa.types.is_integer(kind):
        numbers = from_numbers(name, values.to_numpy(), Origin.FRAME)
        return _through(numbers, picks)
    if len(values) >= _MANY_TEXTS and kind in (pa.string(), pa.large_string()):
        return _from_many_texts(name, pa.chunked_array([values]), picks, Origin.FRAME)
    return Column(name, values.to_pylist(), picks, Origin.FRAME)


def _split(coded: pa.ChunkedArray) -> tuple[pa.Array, Picks]:
    """The dictionary that all chunks share, and their indices."""
    whole = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    indices = whole.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    return whole.dictionary, indices.to_numpy().astype(pick_type(len(whole.dictionary)))


def _through(column: Column, picks: Picks) -> Column:
    """The column in which each row is the row of `column` that `picks` points at."""
    lookup = np.append(column.picks, np.int8(-1))
    return Column(column.name, column.distinct, lookup[picks], column.origin)


def from_pieces(name: Name, pieces: Iterable[tuple[list[str], Picks]]) -> Column:
    """A file's column from the texts and picks of each of its blocks."""
    chunks, parts, offset = [], [], 0
    for texts, picks in pieces:
        chunks.append(pa.array(texts, pa.large_string()))
        parts.append(np.add(picks, offset, dtype=np.int32))
        offset += len(texts)
    return _from_many_texts(name, pa.chunked_array(chunks), np.concatenate(parts), Origin.FILE)


def _from_many_texts(name: Name, texts: pa.ChunkedArray, picks: Picks, origin: Origin) -> Column:
    """A column of measurements or identifiers, at a few bytes a row. `texts` may repeat."""
    texts = pc.utf8_trim_whitespace(texts)
    is_gap = pc.is_in(texts, pa.array(sorted(USUAL_GAPS)))
    filled = pc.if_else(is_gap, None, texts) if pc.any(is_gap).as_py() else texts
    if pc.all(pc.match_substring_regex(filled, _PLAIN_NUMBER)).as_py():
        numbers = filled.cast(pa.float64()).to_numpy()
        return _through(from_numbers(name, numbers, origin), picks)
    values, places = _split(texts.dictionary_encode())
    picks = np.append(places, np.int8(-1))[picks]

    def listed() -> list[str]:
        work = f"Column {name!r}, with {len(values):,} different texts,"
        require_memory(_BYTES_PER_TEXT * len(values), work, "Leave it out with drop=.")
        return list(values.to_pylist())

    # Numbers in another notation, such as 1,5, can all differ too, but are no identifiers.
    wordy = pc.any(pc.match_substring_regex(filled[:_MANY_TEXTS], r"[^-+.,0-9eE ]|^0[0-9]")).as_py()
    unique = wordy and len(values) == len(picks)
    return Column(name, listed if unique else listed(), picks, origin)


def _sheet(schema: pa.Schema, n_rows: int, read: Callable[[str], pa.ChunkedArray]) -> Sheet:
    # pandas stores an index without a name under this one.
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    check_distinct(names, "the table")
    return Sheet(names, n_rows, lambda at: from_chunks(names[at], read(names[at])))


def from_table(data: Any) -> Sheet:
    """Anything that speaks Arrow's stream protocol."""
    table = data if isinstance(data, pa.Table) else pa.table(data)
    return _sheet(table.schema, table.num_rows, table.column)


def from_polars(data: Any) -> Sheet:
    import polars as pl

    frame = data.collect() if isinstance(data, pl.LazyFrame) else data

    def load(at: int) -> Column:
        series = frame.to_series(at)
        if series.dtype == pl.Categorical:
            # Its categories are shared with other columns, in the order in which they were met.
            series = series.cast(pl.String)
            series = series.cast(pl.Enum(series.drop_nulls().unique().sort()))
        if series.dtype == pl.Object:
            raise nested_values(series.name)
        return from_chunks(series.name, pa.chunked_array([series.to_arrow()]))

    return Sheet(frame.columns, frame.height, load)


def read_parquet(path: Path) -> Sheet:
    """Only the column in hand is ever in memory."""
    import pyarrow.parquet as pq

    def guarded(action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (pa.ArrowException, OSError) as error:
            raise GpubnError(f"Cannot read {path} as Parquet: {error}") from error

    file = guarded(lambda: pq.ParquetFile(path))
    return _sheet(
        file.schema_arrow,
        file.metadata.num_rows,
        lambda name: guarded(lambda: file.read([name], use_threads=False).column(name)),
    )
