"""Raw cells as every source hands them over: a column's values, and a code for each row."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Flags, Floats
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table.notation import Notation
from gpubn._table.reading import Reading
from gpubn._table.variable import NUMERAL_KINDS

if TYPE_CHECKING:
    import pandas as pd

# Positions in a list of values, in a signed type; -1 stands for a gap.
Picks: TypeAlias = NDArray[np.signedinteger[Any]]
# Any values, or an array of numbers, dates or durations in rising order.
Values: TypeAlias = list[Any] | NDArray[Any]

# What a column without a name is called, as in pandas; its position follows.
UNNAMED = "Unnamed: "

_BLOCK = 1 << 18
_EVERY_BYTE = bytes(range(256))


class Origin(Enum):
    FILE = auto()  # Text that may spell numbers.
    FRAME = auto()  # Values that have a type of their own.
    DECLARED = auto()  # A categorical: its values are the states, in order, seen or not.
    ARRAY = auto()  # Integer codes.


@dataclass(frozen=True)
class Column:
    name: Name
    # A function stands for very many texts that all differ: an identifier need not be listed.
    distinct: Values | Callable[[], list[str]]
    picks: Picks
    origin: Origin
    # The decimal mark that the rest of the file uses, which settles what 1,234 means.
    decimal: str | None = None
    # Where a reader has turned very many texts into numbers or dates, this gives them as text.
    as_written: "Callable[[], Column] | None" = None
    # Whether a cell such as 25% is how a workbook shows the number 0.25.
    stores_shares: bool = False

    @cached_property
    def values(self) -> Values:
        return self.distinct() if callable(self.distinct) else self.distinct

    def for_notation(self, notation: Notation, *, binned: bool) -> "Column":
        """The column as it was written, unless the reader's numbers are sure to be right."""
        if self.stores_shares and notation.kind in NUMERAL_KINDS:
            return self.as_shares()
        if self.as_written is None:
            return self
        if binned and notation.kind != "text" and (notation.decimal or self.decimal) != ",":
            return replace(self, as_written=None)
        return replace(self.as_written(), decimal=self.decimal)

    def as_shares(self) -> "Column":
        """The numbers that a workbook stores for its percentages."""
        if not self.stores_shares:
            return self
        return replace(self, distinct=list(map(_share, self.values)), stores_shares=False)

    def through(self, picks: Picks) -> "Column":
        """The column in which each row is the row of this one that `picks` points at."""
        written = self.as_written
        return replace(
            self,
            picks=np.append(self.picks, np.int8(-1))[picks],
            as_written=written and (lambda: written().through(picks)),
        )

    def only(self, rows: Flags) -> "Column":
        return replace(self, picks=self.picks[rows])

    def used(self) -> Flags:
        """Which values occur."""
        if self.picks.dtype != np.int8 or len(self.values) > 32:
            return self.tally()[:-1] > 0
        # A search stops at the first hit, where counting would visit every row.
        picks = self.picks.tobytes()
        return np.array([place in picks for place in range(len(self.values))], dtype=np.bool_)

    def tally(self, weights: Floats | None = None) -> Floats:
        """How often each value occurs; the last entry counts the empty cells."""
        counts = np.zeros(len(self.values) + 1)
        step = max(_BLOCK, len(counts))
        for start in range(0, len(self.picks), step):
            rows = slice(start, start + step)
            shifted = np.add(self.picks[rows], 1, dtype=np.intp)
            found = np.bincount(shifted, None if weights is None else weights[rows], len(counts))
            counts[:-1] += found[1:]
            counts[-1] += found[0]
        return counts

    def translate(self, codes: Codes) -> Codes:
        """Each row's entry of `codes`, which has one for each value and a last one for gaps.

        The result may share memory with the user's data.
        """
        if self.picks.dtype != np.int8:
            return codes[self.picks]
        known, gap = codes[:-1][:128].tobytes(), codes[-1:].tobytes()
        if _EVERY_BYTE.startswith(known) and _EVERY_BYTE.endswith(gap):
            return self.picks.view(np.uint8)
        table = known.ljust(256, gap)
        return np.frombuffer(self.picks.tobytes().translate(table), np.uint8)


@dataclass(frozen=True)
class RawTable:
    """A raw table. Columns are loaded one at a time, so that a large one is never held twice."""

    names: Sequence[Name]
    n_rows: int
    load: Callable[[int], Column]
    index: "pd.Index[Any] | None" = None
    notes: tuple[str, ...] = ()
    reading: Reading = field(default_factory=Reading)
    # Where the file's format gives each row a weight.
    weights: Floats | None = None
    # A column's cells, if the source holds them as an array of floats.
    floats: Callable[[int], NDArray[Any] | None] = lambda at: None
    # Such an array's measurements are continuous, unless the options say otherwise.
    is_float_array: bool = False

    def row_name(self, row: int) -> str:
        if self.index is None:
            return f"data row {row + 1:,}"
        return f"row {self.index[row : row + 1].tolist()[0]!r}"


def _share(cell: Any) -> Any:
    is_percentage = str(cell).endswith("%") and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?%", cell)
    return float(f"{cell[:-1]}e-2") if is_percentage else cell


def check_distinct(names: Sequence[Name], source: str, advice: str = "Rename them.") -> None:
    texts = [str(name) for name in names]
    if len(set(texts)) < len(texts):
        text, times = Counter(texts).most_common(1)[0]
        raise GpubnError(
            f"Duplicate column name: {source} has {times} columns named {text!r}. {advice}"
        )


def nested_values(name: Name) -> GpubnError:
    return GpubnError(
        f"Column {name!r} holds lists or other nested values. Leave it out with drop=."
    )


def pick_type(n_values: int) -> np.dtype[np.signedinteger[Any]]:
    """The narrowest type that holds -1 and the positions of so many values."""
    return np.min_scalar_type(-max(n_values, 1))


def from_numbers(name: Name, numbers: NDArray[Any], origin: Origin) -> Column:
    """A column of integers, or of floats, dates or durations with NaN or NaT where missing."""
    if numbers.dtype.kind in "mM":
        numbers = numbers.astype(f"{numbers.dtype.kind}8[us]")
    if numbers.dtype.kind in "iu" and len(numbers):
        low, high = numbers.min(), numbers.max()
        if (span := int(high) - int(low) + 1) <= min(max(len(numbers), 128), 1 << 15):
            picks = numbers.astype(pick_type(span))
            if low:  # Both casts wrap round in the same way, so the difference is right.
                picks -= low.astype(picks.dtype)
            return Column(name, np.arange(span).astype(numbers.dtype) + low, picks, origin)
    values = np.unique(numbers)
    # Searching needs no temporary arrays, but misses the cache once the values are many.
    few = len(values) <= 1 << 15
    places = values.searchsorted(numbers) if few else np.unique(numbers, return_inverse=True)[1]
    picks = places.astype(pick_type(len(values)))
    if len(values) and values[-1] != values[-1]:
        values = values[:-1]
        picks[picks == len(values)] = -1
    return Column(name, values, picks, origin)
