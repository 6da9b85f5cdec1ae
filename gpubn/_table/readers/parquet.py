"""Parquet files and folders, and Arrow's own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from gpubn._errors import GpubnError
from gpubn._table.column import RawTable
from gpubn._table.labels import natural_key
from gpubn._table.readers.arrow import from_schema, from_table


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

    def read(at: int) -> pa.ChunkedArray:
        with _explained(source):
            name = schema.field(at).name
            return file.read([name], use_threads=False).column(name)

    return from_schema(schema, file.metadata.num_rows, read)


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
        # Otherwise the first part's columns and types would stand for all.
        schemas = [dataset.schema, *(part.physical_schema for part in dataset.get_fragments())]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        dataset = ds.dataset(parts, schema=schema, **options)
        n_rows = dataset.count_rows()

    def read(at: int) -> pa.ChunkedArray:
        with _explained(source):
            return dataset.to_table([schema.field(at).name]).column(0)

    return from_schema(schema, n_rows, read)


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
