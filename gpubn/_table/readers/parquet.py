"""Parquet files and folders, and Arrow's own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gpubn._errors import GpubnError
from gpubn._table.raw import Origin, RawColumn, RawTable, block_runs
from gpubn._table.readers.arrow import from_schema, from_table
from gpubn._table.readers.collector import pieces_of
from gpubn._table.types.labels import natural_key

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def _explained(source: str, kind: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise GpubnError(f"Cannot read {source} as {kind}: {error}") from error


def read_parquet(where: Path | IO[bytes], source: str) -> RawTable:
    """Only the column in hand is ever in memory."""
    with _explained(source):
        file = pq.ParquetFile(where, pre_buffer=False)
        schema = file.schema_arrow
    sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]

    def of_groups(groups: range) -> RawTable:
        def read(at: int) -> pa.ChunkedArray:
            with _explained(source):
                name = schema.field(at).name
                return file.read_row_groups(groups, [name], use_threads=False).column(name)

        return from_schema(schema, sum(sizes[at] for at in groups), read)

    whole = of_groups(range(len(sizes)))
    return replace(whole, split=lambda size: map(of_groups, block_runs(sizes, size)))


def read_parquet_folder(folder: Path, source: str) -> RawTable:
    """The parts in the order of their names. A folder named `key=value` gives a column."""
    import pyarrow.dataset as ds

    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise GpubnError(
            f"{source} is a Delta or Iceberg table, whose files also hold deleted rows. "
            "Export it as plain Parquet."
        )
    parts = sorted(
        (str(path) for path in folder.rglob("*") if _is_part(path, folder)), key=natural_key
    )
    if not parts:
        raise GpubnError(f"{source} is a folder with no Parquet file in it. Name a file.")
    with _explained(source):
        dataset = ds.dataset(parts, format="parquet")
        fragments = list(dataset.get_fragments())
        sizes = [part.count_rows() for part in fragments]
    # The dataset's own schema has only the first part's columns.
    fields: dict[str, list[pa.Field]] = {}
    for part in fragments:
        for field in part.physical_schema:
            if field not in fields.setdefault(field.name, []):
                fields[field.name].append(field)
    schema = pa.schema([own[0] for own in fields.values()], dataset.schema.metadata)
    partitions = [_partition(Path(part).relative_to(folder)) for part in parts]
    keys = list({key: None for own in partitions for key in own if key not in fields})

    def of_parts(run: range) -> RawTable:
        span = slice(run.start, run.stop)
        together = ds.FileSystemDataset(fragments[span], schema, dataset.format, dataset.filesystem)

        def read(at: int) -> pa.ChunkedArray:
            name = schema.field(at).name
            with _explained(source):
                if len(fields[name]) == 1:
                    return together.to_table([name]).column(0)
                return _joined(name, [_cells_of(part, name) for part in fragments[span]])

        stored = from_schema(schema, sum(sizes[span]), read)
        n_stored, own_cells = len(stored.names), stored.cells
        assert own_cells is not None

        def load(at: int) -> RawColumn:
            if at < n_stored:
                return stored.load(at)
            key = keys[at - n_stored]
            (piece,) = pieces_of([[own.get(key, "")] for own in partitions[span]])
            return RawColumn(key, piece.listed(), piece.indices.repeat(sizes[span]), Origin.FILE)

        return RawTable(
            [*stored.names, *keys],
            stored.n_rows,
            load,
            cells=lambda at: own_cells(at) if at < n_stored else load(at).cells(),
            with_stored_index=stored.with_stored_index,
        )

    whole = of_parts(range(len(sizes)))
    return replace(whole, split=lambda size: map(of_parts, block_runs(sizes, size)))


def _partition(part: Path) -> dict[str, str]:
    """As text, since Arrow would take the codes 007 and 7 for one number."""
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(key): "" if text == _HIVE_NULL else unquote(text) for key, text in pairs}


def _cells_of(part: Any, name: str) -> pa.ChunkedArray:
    """A column that is empty in a part has whatever type its writer chose, which says nothing."""
    if name in part.physical_schema.names:
        cells = part.to_table(columns=[name]).column(0)
        if cells.null_count < len(cells):
            return cells
    return pa.chunked_array([pa.nulls(part.count_rows())])


def _joined(name: str, parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Parts of different types in one that holds them all. It is categorical if they all are."""
    kinds = [cells.type for cells in parts if not pa.types.is_null(cells.type)]
    is_categorical = all(map(pa.types.is_dictionary, kinds))
    is_ordered = is_categorical and all(kind.ordered for kind in kinds)
    has_floats = any(map(pa.types.is_floating, kinds))

    def comparable(cells: pa.ChunkedArray) -> pa.Table:
        if pa.types.is_dictionary(cells.type):
            values = cells.type.value_type
            wide = pa.dictionary(pa.int32(), values, is_ordered)
            cells = cells.cast(wide if is_categorical else values)
        elif pa.types.is_decimal(cells.type) and has_floats:
            cells = cells.cast(pa.string()).cast(pa.float64())
        return pa.table([cells], [name])

    return pa.concat_tables(map(comparable, parts), promote_options="permissive").column(0)


def _is_part(path: Path, folder: Path) -> bool:
    """Writers keep their own records in files and folders that start with _ or a point."""
    names = path.relative_to(folder).parts
    if any(name.startswith(("_", ".")) and "=" not in name for name in names) or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".parquet" or file.read(4) == b"PAR1"


def read_arrow_file(where: Path | IO[bytes], source: str) -> RawTable:
    """Arrow's IPC file, also called Feather."""
    with _explained(source, "an Arrow file"):
        return from_table(pa.ipc.open_file(where).read_all())


def read_arrow_stream(where: Path | IO[bytes], source: str) -> RawTable:
    with _explained(source, "an Arrow stream"):
        return from_table(pa.ipc.open_stream(where).read_all())


READERS = {"Parquet": read_parquet, "Arrow": read_arrow_file, "Arrow stream": read_arrow_stream}
