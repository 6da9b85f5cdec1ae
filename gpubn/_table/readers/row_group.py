"""A Parquet row group that is too long for one batch. Its columns can only be decoded in order."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TypeAlias, TypeVar
from weakref import WeakValueDictionary

import pyarrow as pa
import pyarrow.parquet as pq

from gpubn._memory import allowed_memory
from gpubn._spill import Spill
from gpubn._table.raw import runs_of

# Without a buffer, Arrow reads all of a column before it decodes any.
BUFFER_BYTES = 1 << 16
# A decoder holds a page and a dictionary, each of up to a megabyte as most programs write them.
_MAX_DECODER_BYTES = 2_500_000
_DECODERS_SHARE = 0.125
_ROWS_A_WRITE = 1 << 17

Item = TypeVar("Item")
# Gives a column's cells in the batch of this number.
_Column: TypeAlias = Callable[[int], pa.ChunkedArray]


class _Cells(dict[str, pa.ChunkedArray]):
    """What was decoded for a batch. Unlike a plain dict, it can be referred to weakly."""


class RowGroup:
    """Each column has a decoder that keeps pace with the batches, for as many as memory allows.

    Any other column is decoded in one go, to a temporary file.
    """

    def __init__(
        self, file: pq.ParquetFile, group: int, n_rows: int, n_bytes: Mapping[str, int]
    ) -> None:
        """Batches have `n_rows` rows, and `n_bytes` has the sizes of the columns' pages in all."""
        self._decode = partial(_decoded, file, [group], n_rows)
        self._n_rows, self._n_bytes = n_rows, n_bytes
        self._batches = WeakValueDictionary[int, _Cells]()
        self._columns: dict[str, _Column] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._room, self._spill = _DECODERS_SHARE * allowed_memory(), cache(Spill)

    def reader(self, number: int) -> Callable[[str], pa.ChunkedArray]:
        """It reads the columns of a batch. Readers are made in order, and used in any."""
        self._batches[number] = own = _Cells()
        return partial(self._read, number, own)

    def _read(self, number: int, own: _Cells, name: str) -> pa.ChunkedArray:
        """`own` is only given so that it lives as long as the reader."""
        if not number:  # Often only the first rows are wanted, so nothing is set up for the rest.
            return _next(self._decode(name), name)
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._columns:
                self._room -= min(self._n_bytes.get(name, 0), _MAX_DECODER_BYTES) + BUFFER_BYTES
                self._columns[name] = (self._paced if self._room >= 0 else self._spilled)(name)
            return self._columns[name](number)

    def _paced(self, name: str) -> _Column:
        """Threads ask out of turn, so rows that are passed go to their batch, if that exists."""
        batches, decoded = self._batches, enumerate(self._decode(name))

        def read(number: int) -> pa.ChunkedArray:
            while name not in batches[number]:
                reached, cells = _next(decoded, name)
                batches.get(reached, _Cells())[name] = cells
            return batches[number][name]

        return read

    def _spilled(self, name: str) -> _Column:
        spill, step = self._spill(), -(-_ROWS_A_WRITE // self._n_rows)
        runs = runs_of(self._decode(name), lambda _: 1, step)
        handles, n_rows = [spill.put(_together(run)) for run in runs], self._n_rows
        return lambda number: spill.get(handles[number // step]).slice(
            number % step * n_rows, n_rows
        )


def _decoded(
    file: pq.ParquetFile, groups: Sequence[int], n_rows: int, name: str
) -> Iterator[pa.ChunkedArray]:
    # Arrow cuts a batch short where its dictionary changes.
    for run in runs_of(file.iter_batches(n_rows, groups, [name], use_threads=False), len, n_rows):
        yield pa.chunked_array([batch.column(name) for batch in run])


def _together(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """One chunk is one array in the file, and little to record."""
    return pa.chunked_array([pa.concat_arrays([x for part in parts for x in part.chunks])])


def _next(decoded: Iterator[Item], name: str) -> Item:
    if (found := next(decoded, None)) is None:
        raise OSError(f"column {name!r} is damaged or cut short")
    return found
