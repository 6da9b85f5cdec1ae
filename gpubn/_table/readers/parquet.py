"""Parquet files and folders. A column is read when it is asked for, whole or batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gpubn._errors import GpubnError
from gpubn._table.raw import BATCH_SLACK, Origin, RawColumn, RawTable, runs_of
from gpubn._table.readers.arrow import from_schema, is_extension
from gpubn._table.readers.buffers import TEXT_TYPES
from gpubn._table.readers.collector import pieces_of
from gpubn._table.readers.row_group import BUFFER_BYTES, RowGroup
from gpubn._table.types.labels import natural_key

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Texts that take more than this in a row are not stored with a small dictionary.
_MAX_CODED_BYTES = 2.5


@contextmanager
def explained(source: str, kind: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise GpubnError(f"Cannot read {source} as {kind}: {error}") from error


def watched(where: object) -> Callable[[], None]:
    """A check that the file at a path, which is read long after it is opened, is still the same."""

    def stamp() -> tuple[int, int] | None:
        # A file that is only deleted can be read as long as it is open.
        with suppress(FileNotFoundError):
            if isinstance(where, Path):
                return (status := where.stat()).st_size, status.st_mtime_ns
        return None

    def check() -> None:
        if stamp() not in (first, None):
            raise GpubnError(
                f"{where} has changed since it was opened, and its table is too large to hold a "
                "copy of. Read it again."
            )

    first = stamp()
    return check


class _Run(NamedTuple):
    """Consecutive rows of one file."""

    file: "_File"
    n_rows: int
    read: Callable[[str], pa.ChunkedArray]


class _File:
    def __init__(self, where: Path | IO[bytes], is_part: bool = False) -> None:
        """A folder may have more parts than a process can keep open."""
        self._where, self._check = where, watched(where)
        file = pq.ParquetFile(where)
        self.schema, self._metadata = file.schema_arrow, file.metadata
        self._groups = [self._metadata.row_group(at) for at in range(file.num_row_groups)]
        self.names = set(self.schema.names)
        # The columns that are read with the dictionary that they are stored with.
        self.coded = set(self._coded())
        self._file = None if is_part else self._opened()

    def _coded(self) -> Iterator[str]:
        texts = {x.name for x in self.schema if x.type in TEXT_TYPES and not is_extension(x)}
        for at in range(self._metadata.num_columns if texts else 0):
            if (name := self._metadata.schema.column(at).path) in texts:
                chunks = [group.column(at) for group in self._groups]
                n_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
                # Arrow makes no dictionary from the delta encodings.
                has_deltas = any("DELTA" in way for chunk in chunks for way in chunk.encodings)
                if n_bytes < _MAX_CODED_BYTES * self._metadata.num_rows and not has_deltas:
                    yield name

    def _opened(self, buffer_size: int = 0) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._where,
            metadata=self._metadata,
            read_dictionary=self.coded,
            buffer_size=buffer_size,
            pre_buffer=False,
        )

    def whole(self) -> _Run:
        return self._of_groups(range(len(self._groups)))

    def runs(self, n_rows: int) -> Iterator[_Run]:
        self._check()
        sizes = [group.num_rows for group in self._groups]
        for groups in runs_of(range(len(sizes)), sizes.__getitem__, n_rows):
            if (run := self._of_groups(groups)).n_rows <= BATCH_SLACK * n_rows:
                yield run
                continue
            step = -(-run.n_rows // -(-run.n_rows // n_rows))
            chunks = map(self._groups[groups[-1]].column, range(self._metadata.num_columns))
            n_bytes = {chunk.path_in_schema: chunk.total_uncompressed_size for chunk in chunks}
            group = RowGroup(self._opened(BUFFER_BYTES), groups[-1], step, n_bytes)
            for number, start in enumerate(range(0, run.n_rows, step)):
                yield _Run(self, min(step, run.n_rows - start), group.reader(number))

    def _of_groups(self, groups: Sequence[int]) -> _Run:
        def read(name: str) -> pa.ChunkedArray:
            self._check()
            file = self._file or self._opened()
            return file.read_row_groups(groups, [name], use_threads=False).column(name)

        return _Run(self, sum(self._groups[at].num_rows for at in groups), read)


def read_parquet(where: Path | IO[bytes], source: str) -> RawTable:
    with explained(source):
        file = _File(where)

    def of_runs(runs: Sequence[_Run]) -> RawTable:
        def read(at: int) -> pa.ChunkedArray:
            with explained(source):
                return _end_to_end([run.read(file.schema.field(at).name) for run in runs])

        return from_schema(file.schema, sum(run.n_rows for run in runs), read, file.coded)

    return _with_batches([file], of_runs, source)


def _with_batches(
    files: Sequence[_File], of_runs: Callable[[Sequence[_Run]], RawTable], source: str
) -> RawTable:
    def split(n_rows: int) -> Iterator[RawTable]:
        runs = chain.from_iterable(file.runs(n_rows) for file in files)
        with explained(source):
            yield from map(of_runs, runs_of(runs, attrgetter("n_rows"), n_rows))

    return replace(of_runs([file.whole() for file in files]), split=split)


def _end_to_end(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def read_parquet_folder(folder: Path, source: str) -> RawTable:
    """The parts in the order of their names. A folder named `key=value` gives a column."""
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
    with explained(source):
        files = [_File(Path(part), is_part=True) for part in parts]
    fields: dict[str, list[pa.Field]] = {}
    for field in (field for file in files for field in file.schema):
        if field not in fields.setdefault(field.name, []):
            fields[field.name].append(field)
    schema = pa.schema([own[0] for own in fields.values()], files[0].schema.metadata)
    coded = {x for x in set.intersection(*(file.coded for file in files)) if len(fields[x]) == 1}
    partitions = {}
    for file, part in zip(files, parts, strict=True):
        file.coded, partitions[file] = coded, _partition(Path(part).relative_to(folder))
    keys = list({key: None for own in partitions.values() for key in own if key not in fields})

    def of_runs(runs: Sequence[_Run]) -> RawTable:
        def read(at: int) -> pa.ChunkedArray:
            field = schema.field(at)
            with explained(source):
                found = [_cells_of(run, field) for run in runs]
                return (
                    _end_to_end(found)
                    if len(fields[field.name]) == 1
                    else _joined(field.name, found)
                )

        sizes = [run.n_rows for run in runs]
        stored = from_schema(schema, sum(sizes), read, coded)
        n_stored, own_cells = len(stored.names), stored.cells
        assert own_cells is not None

        def load(at: int) -> RawColumn:
            if at < n_stored:
                return stored.load(at)
            key = keys[at - n_stored]
            (piece,) = pieces_of([[partitions[run.file].get(key, "")] for run in runs])
            return RawColumn(key, piece.listed(), piece.indices.repeat(sizes), Origin.FILE)

        return RawTable(
            [*stored.names, *keys],
            stored.n_rows,
            load,
            floats=lambda at: stored.floats(at) if at < n_stored else None,
            cells=lambda at: own_cells(at) if at < n_stored else load(at).cells(),
            with_stored_index=stored.with_stored_index,
        )

    return _with_batches(files, of_runs, source)


def _partition(part: Path) -> dict[str, str]:
    """As text, since Arrow would take the codes 007 and 7 for one number."""
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(key): "" if text == _HIVE_NULL else unquote(text) for key, text in pairs}


def _cells_of(run: _Run, field: pa.Field) -> pa.ChunkedArray:
    if field.name in run.file.names:
        return run.read(field.name)
    return pa.chunked_array([pa.nulls(run.n_rows, field.type)])


def _joined(name: str, parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Parts of different types in one that holds them all. It is categorical if they all are."""
    # A column that is empty in a part has whatever type its writer chose, which says nothing.
    parts = [x if x.null_count < len(x) else pa.chunked_array([pa.nulls(len(x))]) for x in parts]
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
