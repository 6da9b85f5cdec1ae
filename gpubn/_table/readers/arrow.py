"""Arrow tables and Polars frames as raw tables."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpubn._names import Name
from gpubn._table.raw import (
    Indices,
    Origin,
    RawColumn,
    RawTable,
    from_numbers,
    index_type,
    nested_values,
    row_slices,
)
from gpubn._table.readers.frames import from_series
from gpubn._table.readers.many_texts import from_many_texts
from gpubn._table.types.numerals import EXACT_FLOATS
from gpubn._table.variable import MAX_STATES

# From here on, a column's texts are too many to look at one by one in Python.
_MANY_TEXTS = 50_000
_EXTENSION = b"ARROW:extension:name"


def from_chunks(name: Name, cells: pa.ChunkedArray) -> RawColumn:
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return _unwrapped(name, cells, {})
    if pa.types.is_run_end_encoded(kind):
        return from_chunks(name, pc.run_end_decode(cells))
    if pa.types.is_nested(kind):
        raise nested_values(name)
    if pa.types.is_dictionary(kind):
        return _from_dictionary(name, cells)
    if pa.types.is_decimal(kind):
        return _from_decimals(name, cells)
    if pa.types.is_floating(kind):
        return from_numbers(name, cells.to_numpy())
    if pa.types.is_integer(kind) and not cells.null_count:
        return from_numbers(name, cells.to_numpy())
    values, indices = _split(cells.dictionary_encode())
    if pa.types.is_integer(kind):
        return from_numbers(name, values.to_numpy()).take(indices)
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)
    if is_time and len(values) > MAX_STATES:
        times = values.to_numpy(zero_copy_only=False)
        return from_numbers(name, times).take(indices)
    if len(values) >= _MANY_TEXTS and kind in (pa.string(), pa.large_string()):
        return from_many_texts(name, pa.chunked_array([values]), Origin.FRAME).take(indices)
    return RawColumn(name, values.to_pylist(), indices, Origin.FRAME)


def _from_dictionary(name: Name, cells: pa.ChunkedArray) -> RawColumn:
    labels, indices = _split(_unified(cells))
    # As a Python float, a float32 0.1 would be 0.10000000149.
    is_float = pa.types.is_floating(labels.type)
    values = list(labels.to_numpy(zero_copy_only=False)) if is_float else labels.to_pylist()
    return RawColumn(name, values, indices, Origin.DECLARED, is_ordered=cells.type.ordered)


def _unified(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Chunks may each have their own categories, and together more than their index type holds."""
    if not pa.types.is_dictionary(cells.type) or cells.num_chunks < 2:
        return cells
    first = cells.chunk(0).dictionary
    if all(chunk.dictionary.equals(first) for chunk in cells.chunks):
        return cells
    wide = pa.dictionary(pa.int32(), cells.type.value_type, cells.type.ordered)
    return cells.cast(wide).unify_dictionaries()


def _from_decimals(name: Name, cells: pa.ChunkedArray) -> RawColumn:
    """Through their digits, since Arrow's own cast turns 0.3 into 0.30000000000000004."""
    digits, indices = _split(cells.cast(pa.string()).dictionary_encode())
    numbers = digits.cast(pa.float64()).to_numpy()
    if np.abs(numbers).max(initial=0) < EXACT_FLOATS:
        return from_numbers(name, numbers).take(indices)
    return RawColumn(name, list(map(Decimal, digits.to_pylist())), indices, Origin.FRAME)


def _split(coded: pa.ChunkedArray) -> tuple[pa.Array, Indices]:
    """The dictionary that all chunks share, and their indices."""
    whole = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    indices = whole.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    return whole.dictionary, indices.to_numpy().astype(
        index_type(len(whole.dictionary)), copy=False
    )


def _unwrapped(name: Name, cells: pa.ChunkedArray, metadata: dict[bytes, bytes]) -> RawColumn:
    """An extension type is named in the field's metadata, unless a library has registered it."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        extension = kind.extension_name
        details = kind.__arrow_ext_serialize__() if extension.startswith("pandas.") else b""
        cells = pa.chunked_array([chunk.storage for chunk in cells.chunks], kind.storage_type)
    else:
        extension = metadata.get(_EXTENSION, b"").decode()
        details = metadata.get(b"ARROW:extension:metadata", b"")
    if extension.startswith("pandas."):
        return from_series(name, _pandas_series(extension, json.loads(details), cells))
    column = from_chunks(name, cells.cast(pa.bool_()) if extension == "arrow.bool8" else cells)
    if extension == "arrow.uuid":
        return replace(column, dictionary=[str(UUID(bytes=value)) for value in column.values])
    return column


def _pandas_series(extension: str, details: dict[str, Any], storage: pa.ChunkedArray) -> Any:
    import pandas as pd

    if extension == "pandas.period":
        ordinals = storage.fill_null(np.iinfo(np.int64).min).to_numpy()  # That is NaT.
        return pd.Series(pd.PeriodIndex.from_ordinals(ordinals, freq=details["freq"]))
    left, right = (ends.to_pandas() for ends in storage.flatten())
    return pd.Series(pd.Categorical(pd.IntervalIndex.from_arrays(left, right, details["closed"])))


def _for_pandas(cells: pa.ChunkedArray) -> Any:
    """pandas would turn integers with nulls into floats, which do not hold them all."""
    import pandas as pd

    if pa.types.is_run_end_encoded(cells.type):
        cells = pc.run_end_decode(cells)
    if cells.null_count and pa.types.is_integer(cells.type):
        return pd.arrays.IntegerArray(cells.fill_null(0).to_numpy(), cells.is_null().to_numpy())
    if any(
        test(cells.type) for test in (pa.types.is_decimal, pa.types.is_time, pa.types.is_nested)
    ):
        return pd.arrays.ArrowExtensionArray(cells)  # As objects they would lose their precision.
    return _unified(cells).to_pandas()


def from_schema(
    schema: pa.Schema,
    n_rows: int,
    read: Callable[[int], pa.ChunkedArray],
    split: Callable[[int], Iterable[RawTable]] | None = None,
) -> RawTable:
    """`read` gives the column at a position in the schema."""
    # pandas stores an index without a name under this one.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    fields = [schema.field(at) for at in kept]
    names = [field.name for field in fields]

    def load(at: int) -> RawColumn:
        return _unwrapped(names[at], read(kept[at]), fields[at].metadata or {})

    def cells(at: int) -> Any:
        is_unregistered = _EXTENSION in (fields[at].metadata or {})
        return load(at).cells() if is_unregistered else _for_pandas(read(kept[at]))

    with_index = partial(_with_stored_index, schema, read)
    return RawTable(names, n_rows, load, cells=cells, with_stored_index=with_index, split=split)


def _with_stored_index(
    schema: pa.Schema, read: Callable[[int], pa.ChunkedArray], frame: Any
) -> Any:
    """pandas records each level as a range, or as the name of a column."""
    import pandas as pd

    levels: list[Any] = []
    for level in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, dict):
            rows = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            levels += [rows] * (len(rows) == len(frame))  # A folder's part records only its own.
        elif level in frame:
            levels.append(level)
        elif level in schema.names:
            cells = _for_pandas(read(schema.get_field_index(level)))
            levels.append(pd.Index(cells).rename(None))
    return frame.set_index(levels) if levels else frame


def from_table(data: Any) -> RawTable:
    """Anything that speaks Arrow's stream protocol."""
    table = data if isinstance(data, pa.Table) else pa.table(data)

    def split(size: int) -> Iterable[RawTable]:
        return (from_table(table[rows]) for rows in row_slices(len(table), size))

    return from_schema(table.schema, len(table), table.column, split)


def from_polars(data: Any) -> RawTable:
    import polars as pl

    frame = data.collect() if isinstance(data, pl.LazyFrame) else data
    names = frame.columns

    def read(at: int) -> pa.ChunkedArray:
        series = frame.to_series(at)
        if series.dtype == pl.Categorical:
            # Its categories are shared with other columns, in the order in which they were met.
            series = series.cast(pl.String)
            series = series.cast(pl.Enum(series.drop_nulls().unique().sort()))
        if series.dtype == pl.Object:
            raise nested_values(series.name)
        if series.dtype.is_integer() and "128" in str(series.dtype):  # Arrow has no such type.
            series = series.cast(pl.Decimal(scale=0))
        return pa.chunked_array([series.to_arrow()])

    return RawTable(
        names,
        frame.height,
        lambda at: from_chunks(names[at], read(at)),
        cells=lambda at: _for_pandas(read(at)),
        split=lambda size: map(from_polars, frame.iter_slices(size)),
    )
