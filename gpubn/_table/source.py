"""What a dataset remembers of its raw table: where its rows stood, and the cells that codes lose.

Those are the cells of binned and pooled columns, of keys such as `cluster`, and of identifiers that
were left out. Every view of a dataset shares them.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._arrays import Integers
from gpubn._errors import GpubnError
from gpubn._names import Name, name_key
from gpubn._table.binning import Binning, RankedNumbers
from gpubn._table.encoding import for_variable, value_numbers
from gpubn._table.options import Options
from gpubn._table.raw import Origin, RawColumn, RawTable, index_type
from gpubn._table.variable import Variable

if TYPE_CHECKING:
    import pandas as pd


class KeptColumn:
    """A raw column that is held, or else read on demand, so as not to hold a large table twice."""

    def __init__(self, cells: RawColumn | Callable[[], RawColumn], seen: RawColumn | None = None):
        """`seen` is the column as it was first read, to which it must then still be equal."""
        self._cells, self._checksum = cells, seen and _checksum(seen)
        self._ranked: RankedNumbers | None = None

    def load(self) -> RawColumn:
        if isinstance(self._cells, RawColumn):
            return self._cells
        column = self._cells()
        if self._checksum not in (None, _checksum(column)):
            raise GpubnError(
                f"Column {column.name!r} has changed since the Table was made, which is too large "
                "to hold a copy of it. Make the Table again."
            )
        return column

    def ranked(self, variable: Variable) -> RankedNumbers:
        """The numbers of a binned column, for all raw rows."""
        if self._ranked is None:
            column = for_variable(variable, self.load())
            values, ranks = RankedNumbers.of(value_numbers(variable, column)[0])
            ranks = np.append(ranks, -1).astype(index_type(len(values)))
            self._ranked = RankedNumbers(values, ranks[column.indices])
        return self._ranked

    def __reduce__(self) -> tuple[Any, ...]:
        column = self.load()
        return KeptColumn, (replace(column, dictionary=column.values, as_written=None),)


def _checksum(column: RawColumn) -> int:
    values = column.dictionary
    listed = values.tobytes() if isinstance(values, np.ndarray) else repr(column.values).encode()
    return zlib.crc32(np.ascontiguousarray(column.indices).data, zlib.crc32(listed))


@dataclass(frozen=True, eq=False)
class Source:
    """Its mappings go by a column's name as text. A dataset made from arrays has an empty one."""

    # All columns of the raw table, its number of rows, and their labels.
    names: tuple[Name, ...] = ()
    n_rows: int = 0
    index: pd.Index[Any] | None = None
    # The raw row behind each of the dataset's, unless they are the same.
    rows: Integers | None = None
    kept: Mapping[str, KeptColumn] = field(default_factory=dict)
    # For columns that were binned only after loading: a number for each of the dataset's rows.
    numbers: Mapping[str, RankedNumbers] = field(default_factory=dict)

    options: Options = field(default_factory=lambda: Options({}))
    # How the columns were cut whose cut points came from these rows.
    binnings: Mapping[str, Binning] = field(default_factory=dict)
    # The columns of which the user has said whether they are binned, and how.
    chosen: frozenset[str] = frozenset()
    # Where each column's labels came from, if they were not declared in an order of their own.
    origins: Mapping[str, Origin] = field(default_factory=dict)
    # The variables that had no column.
    latent: tuple[Name, ...] = ()
    # A table in blocks keeps no cell. It is read again from this data, with these keywords.
    made_of: tuple[Any, Mapping[str, Any]] | None = None

    def take(self, rows: Integers) -> Source:
        numbers = {name: column.take(rows) for name, column in self.numbers.items()}
        return replace(self, rows=rows if self.rows is None else self.rows[rows], numbers=numbers)

    def with_numbers(self, columns: Mapping[Name, RankedNumbers]) -> Source:
        added = {name_key(name): column for name, column in columns.items()}
        return replace(self, numbers={**self.numbers, **added})

    def has_numbers(self, name: Name) -> bool:
        return name_key(name) in self.numbers or name_key(name) in self.kept

    def ranked(self, variable: Variable) -> RankedNumbers:
        if (name := name_key(variable.name)) in self.numbers:
            return self.numbers[name]
        column = self.kept[name].ranked(variable)
        return column if self.rows is None else column.take(self.rows)

    def raw_table(self) -> RawTable:
        """The kept columns, with every raw row."""
        names = [name for name in self.names if name_key(name) in self.kept]
        return RawTable(
            names, self.n_rows, lambda at: self.kept[name_key(names[at])].load(), self.index
        )
