"""Arrow tables and Polars frames as raw tables."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpubn._names import Name
from gpubn._table.raw import (
    Indices,
    Origin,
    RawColumn,
    RawTable,
    from_numbers,
    joined_indices,
    nested_values,
    row_slices,
    without_unused,
)
from gpubn._table.readers.buffers import (
    TEXT_TYPES,
    arrow_indices,
    as_indices,
    numbers_of,
    numpy_type,
    stored,
)
from gpubn._table.readers.few_texts import encode_texts
from gpubn._table.readers.frames import from_series
from gpubn._table.readers.many_texts import from_many_texts
from gpubn._table.types.labels import label_order
from gpubn._table.types.numerals import EXACT_FLOATS
from gpubn._table.variable import MAX_STATES

# From here on, a column's texts are too many to look at one by one in Python.
_MANY_TEXTS = 50_000
_EXTENSION = b"ARROW:extension:name"
# So many values have their positions in a signed byte.
_FEW = 128
_ROWS_AT_ONCE = 1 << 20
# Sorting a dictionary saves a pass over the rows, and costs as much as one over so many.
_PAYS_TO_SORT = 200_000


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
        return from_numbers(name, numbers_of(cells))
    if pa.types.is_integer(kind):
        return _from_integers(name, cells)
    if pa.types.is_boolean(kind):
        used, indices = without_unused(_shifted(cells, 0, 2), 2)
        return RawColumn(name, (used > 0).tolist(), indices, Origin.FRAME)
    if kind in TEXT_TYPES and (parts := _of_few_texts(cells)):
        return _from_texts(name, *_joined(parts, is_sorted=True))
    values, indices = _split(cells.dictionary_encode())
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)
    if is_time and len(values) > MAX_STATES:
        column = from_numbers(name, _times(values)).take(indices)
        return replace(column, zone=getattr(kind, "tz", None))
    if kind in TEXT_TYPES:
        return _from_texts(name, values, indices)
    return RawColumn(name, values.to_pylist(), indices, Origin.FRAME)


def _times(values: pa.Array) -> NDArray[Any]:
    """A time zone becomes UTC."""
    if pa.types.is_duration(values.type):
        return stored(values)
    return stored(values.cast(pa.timestamp(getattr(values.type, "unit", "ms"))))


def _from_integers(name: Name, cells: pa.ChunkedArray) -> RawColumn:
    low, high = pc.min_max(cells).as_py().values()
    if low is not None and (span := high - low + 1) <= _FEW:
        values = np.array(range(low, high + 1), numpy_type(cells.type))
        return RawColumn(name, values, _shifted(cells, low, span), Origin.FRAME)
    if not cells.null_count:
        return from_numbers(name, numbers_of(cells))
    distinct, indices = _split(cells.dictionary_encode())
    return from_numbers(name, stored(distinct)).take(indices)


def _shifted(cells: pa.ChunkedArray, low: int, span: int) -> Indices:
    return np.concatenate([np.empty(0, np.int8), *(as_indices(x, span, low) for x in cells.chunks)])


def _of_few_texts(cells: pa.ChunkedArray) -> list[tuple[pa.Array, Indices]] | None:
    """A dictionary and indices for each run of rows, unless one has many different texts."""
    parts = []
    for chunk in cells.chunks:
        for rows in row_slices(len(chunk), _ROWS_AT_ONCE):
            parts.append(encode_texts(chunk[rows]))
            if len(parts[-1][0]) >= _MANY_TEXTS:
                return None
    return parts


def _from_coded(name: Name, cells: pa.ChunkedArray) -> RawColumn:
    """Texts that a file stores with a dictionary, which declares nothing."""
    values, indices = _split(cells, is_sorted=True)
    used, indices = without_unused(indices, len(values))
    values = values.take(arrow_indices(used)) if len(used) < len(values) else values
    return _from_texts(name, values, indices)


def _from_texts(name: Name, values: pa.Array, indices: Indices) -> RawColumn:
    if len(values) >= _MANY_TEXTS:
        column = from_many_texts(name, pa.chunked_array([values]), Origin.FRAME)
        # Only texts that no two rows share may stay unlisted.
        if np.count_nonzero(indices >= 0) > len(values):
            column = replace(column, dictionary=column.values)
        return column.take(indices)
    return RawColumn(name, values.to_pylist(), indices, Origin.FRAME)


def _from_dictionary(name: Name, cells: pa.ChunkedArray) -> RawColumn:
    labels, indices = _split(cells)
    # As a Python float, a float32 0.1 would be 0.10000000149.
    is_float = pa.types.is_floating(labels.type)
    values = list(numbers_of(pa.chunked_array([labels]))) if is_float else labels.to_pylist()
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
    numbers = stored(digits.cast(pa.float64()))
    if np.abs(numbers).max(initial=0) < EXACT_FLOATS:
        return from_numbers(name, numbers).take(indices)
    return RawColumn(name, list(map(Decimal, digits.to_pylist())), indices, Origin.FRAME)


def _split(coded: pa.ChunkedArray, is_sorted: bool = False) -> tuple[pa.Array, Indices]:
    """One dictionary for all chunks, and their indices."""
    chunks = coded.chunks or [coded.combine_chunks()]
    return _joined(
        [(x.dictionary, as_indices(x.indices, len(x.dictionary))) for x in chunks], is_sorted
    )


def _joined(parts: Sequence[tuple[pa.Array, Indices]], is_sorted: bool) -> tuple[pa.Array, Indices]:
    """Values come in the order in which they are first listed, or may be sorted as labels are."""
    own = [dictionary for dictionary, _ in parts]
    values = own[0]
    is_sorted &= sum(len(indices) for _, indices in parts) >= _PAYS_TO_SORT
    if len(parts) == 1 and not is_sorted:
        return parts[0]
    if all(map(values.equals, own)):
        places = [np.arange(len(values))] * len(own)
    else:
        listed = pa.chunked_array(own).dictionary_encode("encode").combine_chunks()
        values, ends = listed.dictionary, np.cumsum([len(x) for x in own])
        places = np.split(stored(listed.indices), ends[:-1])
    if is_sorted and len(values) <= _FEW:
        order = label_order(values.to_pylist())
        values, places = values.take(arrow_indices(order)), [order.argsort()[x] for x in places]
    moves = [(moved, indices) for moved, (_, indices) in zip(places, parts, strict=True)]
    return values, joined_indices(moves, len(values))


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
    coded: Collection[str] = (),
) -> RawTable:
    """`read` gives the column at a position in the schema, with a dictionary if in `coded`."""
    # pandas stores an index without a name under this one.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    fields = [schema.field(at) for at in kept]
    names = [field.name for field in fields]

    def decoded(at: int) -> pa.ChunkedArray:
        field = schema.field(at)
        return read(at).cast(field.type) if field.name in coded else read(at)

    def load(at: int) -> RawColumn:
        if names[at] in coded:
            return _from_coded(names[at], read(kept[at]))
        return _unwrapped(names[at], read(kept[at]), fields[at].metadata or {})

    def floats(at: int) -> NDArray[Any] | None:
        if not pa.types.is_floating(fields[at].type):
            return None
        # A folder's parts can have other types than its first.
        return numbers_of(own) if pa.types.is_floating((own := read(kept[at])).type) else None

    def cells(at: int) -> Any:
        return load(at).cells() if is_extension(fields[at]) else _for_pandas(decoded(kept[at]))

    with_index = partial(_with_stored_index, schema, decoded)
    return RawTable(names, n_rows, load, floats=floats, cells=cells, with_stored_index=with_index)


def is_extension(field: pa.Field) -> bool:
    """Whether it has an extension type that no library has registered."""
    return _EXTENSION in (field.metadata or {})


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


def from_stream(data: Any) -> RawTable | None:
    """Anything that speaks Arrow's stream protocol. None for a single column, which may too."""
    if isinstance(data, pa.Table):
        return from_table(data)
    try:
        batches = pa.RecordBatchReader.from_stream(data)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
    return from_table(batches.read_all())


def from_table(table: pa.Table) -> RawTable:
    def split(size: int) -> Iterable[RawTable]:
        return (from_table(table[rows]) for rows in row_slices(len(table), size))

    return replace(from_schema(table.schema, len(table), table.column), split=split)


def from_polars(data: Any) -> RawTable:
    import polars as pl

    frame = data.collect() if isinstance(data, pl.LazyFrame) else data.clone()
    names, kinds = frame.columns, frame.dtypes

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
        floats=lambda at: numbers_of(read(at)) if kinds[at].is_float() else None,
        cells=lambda at: _for_pandas(read(at)),
        split=lambda size: map(from_polars, frame.iter_slices(size)),
    )
