"""Arrow's own files (IPC, also called Feather) and streams. A large one is mapped, and not read."""

import mmap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import pyarrow as pa

from gpubn._memory import allowed_memory
from gpubn._table.raw import RawTable, row_slices, runs_of
from gpubn._table.readers.arrow import from_schema, from_table
from gpubn._table.readers.parquet import explained, watched

# The share of the allowed memory that a table may take as Arrow holds it, at 8 bytes a cell.
_HELD_SHARE = 0.25


def read_ipc(file: IO[bytes], path: Path | None, source: str, is_stream: bool) -> RawTable:
    kind = "an Arrow stream" if is_stream else "an Arrow file"
    opened = pa.ipc.open_stream if is_stream else pa.ipc.open_file
    mapped, check = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), watched(path)

    def forget() -> None:
        """Pages that were read count as the process's memory. Any still in use come back."""
        if hasattr(mmap, "MADV_DONTNEED"):
            mapped.madvise(mmap.MADV_DONTNEED)

    def batches(*columns: int) -> Iterator[pa.RecordBatch]:
        # Reading past the end of a file that has shrunk would end the process.
        check()
        options = pa.ipc.IpcReadOptions(included_fields=list(columns), use_threads=False)
        with explained(source, kind):
            reader = opened(pa.py_buffer(mapped), options=options)
            for batch in (
                reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
            ):
                forget()
                yield batch

    with explained(source, kind):
        schema = opened(pa.py_buffer(mapped)).schema
        n_rows = sum(map(len, batches(0))) if schema else 0
        if 8 * n_rows * len(schema) <= _HELD_SHARE * allowed_memory():
            return from_table(opened(file).read_all())

    def read(at: int) -> pa.ChunkedArray:
        return pa.chunked_array([batch.column(0) for batch in batches(at)], schema.field(at).type)

    def split(size: int) -> Iterator[RawTable]:
        pieces = (batch[rows] for batch in batches() for rows in row_slices(len(batch), size))
        for run in runs_of(pieces, len, size):
            forget()
            yield from_table(pa.Table.from_batches(run, schema))

    return replace(from_schema(schema, n_rows, read), split=split)
