"""Arrow tables and Polars frames as raw tables."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpubn._names import Name
from gpubn._table.column import (
    Column,
    Origin,
    Picks,
    RawTable,
    from_numbers,
    nested_values,
    pick_type,
)
from gpubn._table.dataset import MAX_STATES
from gpubn._table.readers.factorized import factorized
from gpubn._table.readers.many_texts import from_many_texts

# From here on, a column's texts are too many to look at one by one in Python.
_MANY_TEXTS = 50_000


def from_chunks(name: Name, cells: pa.ChunkedArray) -> Column:
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return _unwrapped(name, cells, {})
    if pa.types.is_run_end_encoded(kind):
        return from_chunks(name, pc.run_end_decode(cells))
    if pa.types.is_dictionary(kind):
        labels, picks = _split(cells.unify_dictionaries() if cells.num_chunks > 1 else cells)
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
        return from_numbers(name, values.to_numpy(), Origin.FRAME).through(picks)
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)
    if is_time and len(values) > MAX_STATES:
        times = values.to_numpy(zero_copy_only=False)
        return from_numbers(name, times, Origin.FRAME).through(picks)
    if len(values) >= _MANY_TEXTS and kind in (pa.string(), pa.large_string()):
        return from_many_texts(name, pa.chunked_array([values]), Origin.FRAME).through(picks)
    return Column(name, values.to_pylist(), picks, Origin.FRAME)


def _split(coded: pa.ChunkedArray) -> tuple[pa.Array, Picks]:
    """The dictionary that all chunks share, and their indices."""
    whole = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    indices = whole.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    return whole.dictionary, indices.to_numpy().astype(pick_type(len(whole.dictionary)), copy=False)


def _unwrapped(name: Name, cells: pa.ChunkedArray, metadata: dict[bytes, bytes]) -> Column:
    """An extension type is named in the field's metadata, unless a library has registered it."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        extension = kind.extension_name
        details = kind.__arrow_ext_serialize__() if extension.startswith("pandas.") else b""
        cells = pa.chunked_array([chunk.storage for chunk in cells.chunks], kind.storage_type)
    else:
        extension = metadata.get(b"ARROW:extension:name", b"").decode()
        details = metadata.get(b"ARROW:extension:metadata", b"")
    if extension.startswith("pandas."):
        return factorized(name, _pandas_series(extension, json.loads(details), cells))
    column = from_chunks(name, cells.cast(pa.bool_()) if extension == "arrow.bool8" else cells)
    if extension == "arrow.uuid":
        return replace(column, distinct=[str(UUID(bytes=value)) for value in column.values])
    return column


def _pandas_series(extension: str, details: dict[str, Any], storage: pa.ChunkedArray) -> Any:
    import pandas as pd

    if extension == "pandas.period":
        ordinals = storage.fill_null(np.iinfo(np.int64).min).to_numpy()  # That is NaT.
        return pd.Series(pd.PeriodIndex.from_ordinals(ordinals, freq=details["freq"]))
    left, right = (ends.to_pandas() for ends in storage.flatten())
    return pd.Series(pd.Categorical(pd.IntervalIndex.from_arrays(left, right, details["closed"])))


def from_schema(schema: pa.Schema, n_rows: int, read: Callable[[int], pa.ChunkedArray]) -> RawTable:
    """`read` gives the column at a position in the schema."""
    # pandas stores an index without a name under this one.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    fields = [schema.field(at) for at in kept]
    names = [field.name for field in fields]
    return RawTable(
        names, n_rows, lambda at: _unwrapped(names[at], read(kept[at]), fields[at].metadata or {})
    )


def from_table(data: Any) -> RawTable:
    """Anything that speaks Arrow's stream protocol."""
    table = data if isinstance(data, pa.Table) else pa.table(data)
    return from_schema(table.schema, table.num_rows, table.column)


def from_polars(data: Any) -> RawTable:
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

    return RawTable(frame.columns, frame.height, load)
