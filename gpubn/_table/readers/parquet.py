"""Parquet files and folders, and Arrow's own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from gpubn._errors import GpubnError
from gpubn._table.raw import RawTable, block_runs
from gpubn._table.readers.arrow import from_schema, from_table
from gpubn._table.types.labels import natural_key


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
    options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(folder)}
    with _explained(source):
        dataset = ds.dataset(parts, **options)
        fragments = list(dataset.get_fragments())
        # Otherwise the first part's columns and types would stand for all.
        schema = _common_schema([dataset.schema, *(part.physical_schema for part in fragments)])
        sizes = [part.count_rows() for part in fragments]

    def of_parts(run: range) -> RawTable:
        own = ds.FileSystemDataset(
            fragments[run.start : run.stop], schema, dataset.format, dataset.filesystem
        )

        def read(at: int) -> pa.ChunkedArray:
            with _explained(source):
                return own.to_table([schema.field(at).name]).column(0)

        return from_schema(schema, sum(sizes[run.start : run.stop]), read)

    whole = of_parts(range(len(sizes)))
    return replace(whole, split=lambda size: map(of_parts, block_runs(sizes, size)))


def _common_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """A column is categorical if it is so in every part, whatever categories each has."""
    fields = [field for schema in schemas for field in schema]
    plain = {
        field.name
        for field in fields
        if not (pa.types.is_dictionary(field.type) or pa.types.is_null(field.type))
    }

    def widened(field: pa.Field) -> pa.Field:
        if not pa.types.is_dictionary(field.type):
            return field
        values = field.type.value_type
        return field.with_type(values if field.name in plain else pa.dictionary(pa.int32(), values))

    widest = [pa.schema(map(widened, schema)) for schema in schemas]
    return pa.unify_schemas(widest, promote_options="permissive")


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
