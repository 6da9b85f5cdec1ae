"""The raw table: cells as their source holds them, before any column has a type.

Every reader hands over a `RawTable`, which loads a column only when it is asked for. A column is
dictionary-encoded, as in Arrow, so whatever is decided about a value is decided once, however many
rows hold it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Flags, Floats, to_host
from gpubn._blocks import Blocks
from gpubn._errors import GpubnError
from gpubn._names import Name, name_key
from gpubn._notes import Note
from gpubn._table.file_options import Reading
from gpubn._table.types.notation import Notation
from gpubn._table.variable import NUMERAL_KINDS

if TYPE_CHECKING:
    import pandas as pd

# Positions in a dictionary, in a signed type; -1 stands for an empty cell.
Indices: TypeAlias = NDArray[np.signedinteger[Any]]
# Any values, or an array of numbers, dates or durations in rising order.
Values: TypeAlias = list[Any] | NDArray[Any]
Part = TypeVar("Part")

# What a column without a name is called, as in pandas; its position follows.
UNNAMED = "Unnamed: "
BATCH_ROWS = 1 << 20

_BLOCK, _BLOCK_ON_DEVICE = 1 << 18, 1 << 26
_FEW_TO_SORT, _SMALL = 2000, 1 << 15
_FEW_TO_COMPARE = 16
_EVERY_BYTE = bytes(range(256))
_MIN_PAIRED, _CACHED = 1 << 13, 1 << 15
# A batch may have so many times the rows that were asked for, if that saves cutting a part.
BATCH_SLACK = 1.25


class Origin(Enum):
    FILE = auto()  # Text that may spell numbers.
    FRAME = auto()  # Values that have a type of their own.
    DECLARED = auto()  # A categorical: its values are the states, in order, seen or not.


@dataclass(frozen=True)
class RawColumn:
    name: Name
    # A function stands for very many texts that all differ: an identifier need not be listed.
    dictionary: Values | Callable[[], list[str]]
    indices: Indices
    origin: Origin
    # The decimal mark that the rest of the file uses, which settles what 1,234 means.
    decimal: str | None = None
    # Where a reader has turned very many texts into numbers or dates, this gives them as text.
    as_written: "Callable[[], RawColumn] | None" = None
    # Whether a cell such as 25% is how a workbook shows the number 0.25.
    stores_shares: bool = False
    # Whether a categorical says that its values ascend.
    is_ordered: bool = False
    # The time zone, or its name, of an array of dates, which are in UTC.
    zone: Any = None

    @cached_property
    def values(self) -> Values:
        return self.dictionary() if callable(self.dictionary) else self.dictionary

    def for_notation(self, notation: Notation, *, binned: bool) -> "RawColumn":
        """The column as it was written, unless the reader's numbers are sure to be right."""
        if self.stores_shares and notation.kind in NUMERAL_KINDS:
            return self.as_shares()
        if self.as_written is None:
            return self
        if binned and notation.kind != "text" and (notation.decimal or self.decimal) != ",":
            return replace(self, as_written=None)
        return replace(self.as_written(), decimal=self.decimal)

    def as_shares(self) -> "RawColumn":
        """The numbers that a workbook stores for its percentages."""
        if not self.stores_shares:
            return self
        return replace(self, dictionary=list(map(_share, self.values)), stores_shares=False)

    def take(self, rows: Indices) -> "RawColumn":
        """The cells at these positions, where -1 gives an empty one."""
        written = self.as_written
        return replace(
            self,
            indices=np.append(self.indices, np.int8(-1))[rows],
            as_written=written and (lambda: written().take(rows)),
        )

    def only(self, rows: Flags | slice) -> "RawColumn":
        written = self.as_written
        return replace(
            self, indices=self.indices[rows], as_written=written and (lambda: written().only(rows))
        )

    def cells(self) -> Any:
        """The cells as an array for pandas. A file's text stays text."""
        import pandas as pd

        column = self.as_written() if self.as_written else self.as_shares()
        values = column.values
        if column.origin is Origin.DECLARED:
            return pd.Categorical.from_codes(column.indices, pd.Index(values))
        if not isinstance(values, list):
            return pd.array(values).take(column.indices, allow_fill=True)
        cells = [None if isinstance(value, str) and not value else value for value in values]
        return np.array([*cells, None], dtype=object)[column.indices]

    def used(self) -> Flags:
        """Which values occur."""
        return occurring(self.indices, len(self.values))

    def tally(self, weights: Floats | None = None) -> Floats:
        """How often each value occurs; the last entry counts the empty cells."""
        return _tally(self.indices, len(self.values), weights)

    def translate(self, codes: Codes) -> Codes:
        """Each row's entry of `codes`, which has one for each value and a last one for empty cells.

        The result may share memory with the user's data.
        """
        if self.indices.dtype != np.int8:
            return codes[self.indices]
        known, last = codes[:-1][:128].tobytes(), codes[-1:].tobytes()
        if _EVERY_BYTE.startswith(known) and _EVERY_BYTE.endswith(last):
            return self.indices.view(np.uint8)
        return look_up(codes, self.indices, np.empty(len(self.indices), np.uint8))


@dataclass(frozen=True)
class RawTable:
    """Nothing that is loaded is kept, so a large table is never held twice."""

    names: Sequence[Name]
    n_rows: int
    # Reads the whole column at a position.
    load: Callable[[int], RawColumn]
    index: "pd.Index[Any] | None" = None
    notes: tuple[Note, ...] = ()
    reading: Reading = field(default_factory=Reading)
    # Where the file's format gives each row a weight.
    weights: Floats | None = None
    # A column's cells, if they are floats or a file's plain numerals. NaN stands for an empty one.
    floats: Callable[[int], NDArray[Any] | None] = lambda at: None
    # A column as an array for pandas, where the source has types that a `RawColumn` forgets.
    cells: Callable[[int], Any] | None = None
    # Gives a frame of all the columns the index that pandas stored in the source, if it did.
    with_stored_index: "Callable[[pd.DataFrame], pd.DataFrame]" = lambda frame: frame
    # Cuts the source into runs of about so many rows, where it can read one without the others.
    split: "Callable[[int], Iterable[RawTable]] | None" = None
    # For a batch, the number of rows that come before it.
    first_row: int = 0

    def batches(
        self, columns: Iterable[int] | None = None, n_rows: int = BATCH_ROWS
    ) -> "Iterator[RawTable]":
        """Consecutive runs of about `n_rows` rows, each a table of the columns at these positions.

        Each column of a batch has a dictionary of its own, and may be loaded on any thread. A batch
        can hold on to what was read for it, so a caller lets go of those that it has finished.
        """
        chosen = range(len(self.names)) if columns is None else list(columns)
        parts = [self] if self.n_rows <= n_rows else (self.split or self._sliced)(n_rows)
        start = 0
        for part in parts:
            rows = slice(start, start + part.n_rows)
            yield replace(
                part.select(chosen),
                index=None if self.index is None else self.index[rows],
                notes=(),
                reading=self.reading,
                weights=None if self.weights is None else self.weights[rows],
                first_row=self.first_row + start,
            )
            start = rows.stop

    def select(self, columns: Sequence[int]) -> "RawTable":
        """The table of the columns at these positions."""
        cells, split = self.cells, self.split
        return replace(
            self,
            names=[self.names[at] for at in columns],
            load=lambda at: self.load(columns[at]),
            floats=lambda at: self.floats(columns[at]),
            cells=cells and (lambda at: cells(columns[at])),
            split=split and (lambda n_rows: (part.select(columns) for part in split(n_rows))),
        )

    def mapped(self, change: Callable[[int, RawColumn], RawColumn]) -> "RawTable":
        """The table whose every column, whole or in a batch, goes through `change(at, column)`."""
        split = self.split
        return replace(
            self,
            load=lambda at: change(at, self.load(at)),
            floats=lambda at: None,
            cells=None,
            split=split and (lambda n_rows: (part.mapped(change) for part in split(n_rows))),
        )

    def to_frame(self, columns: Iterable[int] | None = None) -> "pd.DataFrame":
        """The source's own cells, with no type inferred."""
        import pandas as pd

        chosen = range(len(self.names)) if columns is None else list(columns)
        cells = self.cells or (lambda at: self.load(at).cells())
        series = [pd.Series(own := cells(at), dtype=own.dtype) for at in chosen]
        frame = pd.DataFrame(dict(enumerate(series)), pd.RangeIndex(self.n_rows))
        frame.columns = pd.Index([self.names[at] for at in chosen], tupleize_cols=False)
        return frame if self.index is None else frame.set_axis(self.index)

    def row_name(self, row: int) -> str:
        if self.index is None:
            return f"data row {self.first_row + row + 1:,}"
        return f"row {self.index[row : row + 1].tolist()[0]!r}"

    def _sliced(self, n_rows: int) -> "Iterator[RawTable]":
        def part(rows: slice) -> RawTable:
            size = len(range(self.n_rows)[rows])
            return RawTable(self.names, size, lambda at: self.load(at).only(rows))

        return map(part, row_slices(self.n_rows, n_rows))


class RawBlocks(NamedTuple):
    """A table that is read block by block. Of `raw`, only the names and the like may be used."""

    raw: RawTable
    blocks: Blocks[RawTable]
    # Then the indices and floats of its one block are CuPy's.
    on_device: bool = False
    # What it would take in memory, if that is known.
    n_bytes: int = 0
    # So many blocks at the start are too short to show whether a column is an identifier.
    n_short: int = 0


def row_slices(total: int, n_rows: int) -> Iterator[slice]:
    return (slice(start, start + n_rows) for start in range(0, total, n_rows))


def runs_of(
    parts: Iterable[Part], size: Callable[[Part], int], n_rows: int
) -> Iterator[list[Part]]:
    """Consecutive parts, gathered into runs of about `n_rows` rows. A longer one stands alone."""
    run: list[Part] = []
    total = 0
    for part in parts:
        if total and total + size(part) > BATCH_SLACK * n_rows:
            yield run
            run, total = [], 0
        run.append(part)
        total += size(part)
        if total >= n_rows:
            yield run
            run, total = [], 0
    if total:
        yield run


def occurring(indices: Indices, n_values: int) -> Flags:
    if indices.dtype != np.int8 or n_values > 32:
        return _tally(indices, n_values)[:-1] > 0
    # A search stops at the first hit, where counting would visit every row.
    cells = indices.tobytes()
    return np.array([place in cells for place in range(n_values)], dtype=np.bool_)


def _tally(indices: Indices, n_values: int, weights: Floats | None = None) -> Floats:
    counts = np.zeros(n_values + 1)
    is_long = isinstance(indices, np.ndarray) and len(indices) >= _MIN_PAIRED
    if is_long and weights is None and n_values <= _FEW_TO_COMPARE:
        for rows in row_slices(len(indices), _BLOCK):
            counts[:-1] += [np.count_nonzero(indices[rows] == at) for at in range(n_values)]
        counts[-1] = len(indices) - counts.sum()
        return counts
    step = max(_BLOCK if isinstance(indices, np.ndarray) else _BLOCK_ON_DEVICE, len(counts))
    for rows in row_slices(len(indices), step):
        shifted = np.add(indices[rows], 1, dtype=np.intp)
        own = None if weights is None else weights[rows]
        found = to_host(np.bincount(shifted, own, len(counts)))
        counts[:-1] += found[1:]
        counts[-1] += found[0]
    return counts


def look_up(table: NDArray[Any], indices: Indices, out: NDArray[Any]) -> NDArray[Any]:
    """`out[:] = table[indices]` in a fraction of the time. The last entry is that of -1."""
    if len(indices) < _MIN_PAIRED or indices.itemsize > 1 or out.itemsize > 1:
        out[:] = table[indices]
        return out
    # Two rows at a time, from a table of all pairs of bytes.
    occur = np.arange(-1, min(len(table) - 1, 128))
    single, pairs = np.zeros(256, np.uint16), np.empty((256, 256), np.uint16)
    single[occur] = table[occur].astype(np.uint8)
    pairs[occur] = single[occur, None] << 8 | single
    even = len(indices) & ~1
    given, found = (np.ascontiguousarray(x[:even]).view(np.uint16) for x in (indices, out))
    for rows in row_slices(len(given), _CACHED):
        pairs.take(given[rows], out=found[rows], mode="clip")
    out[-1] = table[indices[-1]]
    return out


def joined_indices(parts: Sequence[tuple[Indices, Indices]], n_values: int) -> Indices:
    """Each part has the places of its own values in a common dictionary, and its own indices."""
    joined = np.empty(sum(len(indices) for _, indices in parts), index_type(n_values))
    start = 0
    for places, indices in parts:
        own, start = joined[start : start + len(indices)], start + len(indices)
        if (places == np.arange(len(places))).all():
            own[:] = indices
        else:
            look_up(np.append(places, -1).astype(joined.dtype), indices, own)
    return joined


def without_unused(indices: Indices, n_values: int) -> tuple[Indices, Indices]:
    """The positions that occur, and each row's place among them."""
    used = np.flatnonzero(is_used := occurring(indices, n_values))
    if len(used) < n_values:
        indices = joined_indices([(is_used.cumsum() - 1, indices)], len(used))
    return used, indices


def _share(cell: Any) -> Any:
    is_percentage = str(cell).endswith("%") and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?%", cell)
    return float(f"{cell[:-1]}e-2") if is_percentage else cell


def check_distinct(names: Sequence[Name], source: str, advice: str = "Rename them.") -> None:
    texts = [name_key(name) for name in names]
    if len(set(texts)) < len(texts):
        text, times = Counter(texts).most_common(1)[0]
        raise GpubnError(
            f"Duplicate column name: {source} has {times} columns named {text!r}. {advice}"
        )


def nested_values(name: Name) -> GpubnError:
    return GpubnError(
        f"Column {name!r} holds lists or other nested values. Leave it out with drop=."
    )


def index_type(n_values: int) -> np.dtype[np.signedinteger[Any]]:
    """The narrowest type that holds -1 and the positions of so many values."""
    return np.min_scalar_type(-max(n_values, 1))


def from_numbers(name: Name, numbers: NDArray[Any], origin: Origin = Origin.FRAME) -> RawColumn:
    """A column of integers, or of floats, dates or durations with NaN or NaT where missing."""
    if numbers.dtype.kind in "mM":
        numbers = numbers.astype(f"{numbers.dtype.kind}8[us]")
    if numbers.dtype.kind in "iu" and len(numbers):
        low, high = numbers.min(), numbers.max()
        if (span := int(high) - int(low) + 1) <= min(max(len(numbers), 128), 1 << 15):
            indices = numbers.astype(index_type(span))
            if low:  # Both casts wrap round in the same way, so the difference is right.
                indices -= low.astype(indices.dtype)
            return RawColumn(name, np.arange(span).astype(numbers.dtype) + low, indices, origin)
    if numbers.dtype == np.float64 and (column := _from_whole_floats(name, numbers, origin)):
        return column
    values = np.unique(numbers)
    # Searching needs no temporary arrays, but misses the cache once the values are many.
    few = len(values) <= 1 << 15
    places = values.searchsorted(numbers) if few else np.unique(numbers, return_inverse=True)[1]
    indices = places.astype(index_type(len(values)))
    if len(values) and values[-1] != values[-1]:
        values = values[:-1]
        indices[indices == len(values)] = -1
    return RawColumn(name, values, indices, origin)


def _from_whole_floats(name: Name, numbers: Floats, origin: Origin) -> RawColumn | None:
    """Small whole numbers need no sorting. They come as floats wherever one is missing."""
    if len(numbers) < _FEW_TO_SORT or (np.floor(first := numbers[:_FEW_TO_SORT]) < first).any():
        return None
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if not (low > -_SMALL and high < _SMALL):
        return None
    span = int(high - low) + 1
    indices = np.empty(len(numbers), index_type(span))
    for rows in row_slices(len(numbers), _CACHED):
        # A missing value goes to the place before the first.
        shifted = np.fmax(numbers[rows], np.floor(low) - 1)
        if ((whole := shifted.astype(np.int32)) != shifted).any():
            return None
        indices[rows] = whole - int(low)
    used, indices = without_unused(indices, span)
    return RawColumn(name, used + low, indices, origin)
