"""Raw cells as every source hands them over: a column's distinct values, and a code for each row."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Floats
from gpubn._errors import GpubnError
from gpubn._names import Name

if TYPE_CHECKING:
    import pandas as pd

# Positions in a list of values, in a signed type; -1 stands for a gap.
Picks: TypeAlias = NDArray[np.signedinteger[Any]]
# Any values, or numbers in rising order.
Values: TypeAlias = list[Any] | NDArray[Any]

_BLOCK = 1 << 18


class Origin(Enum):
    FILE = auto()  # Text that may spell numbers.
    FRAME = auto()  # Values that have a type of their own.
    DECLARED = auto()  # A categorical: its values are the states, in order, seen or not.
    ARRAY = auto()  # Integer codes.


@dataclass(frozen=True)
class Column:
    name: Name
    values: Values
    picks: Picks
    origin: Origin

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
        """Each row's entry of `codes`, which has one for each value and a last one for gaps."""
        if self.picks.dtype != np.int8:
            return codes[self.picks]
        table = codes[:-1][:128].tobytes().ljust(256, codes[-1:].tobytes())
        return np.frombuffer(self.picks.tobytes().translate(table), np.uint8)


@dataclass(frozen=True)
class Sheet:
    """A raw table. Columns are loaded one at a time, so that a large one is never held twice."""

    names: Sequence[Name]
    n_rows: int
    load: Callable[[int], Column]
    index: "pd.Index[Any] | None" = None
    notes: tuple[str, ...] = ()


def check_distinct(names: Sequence[Name], source: str) -> None:
    texts = [str(name) for name in names]
    if len(set(texts)) < len(texts):
        text, times = Counter(texts).most_common(1)[0]
        raise GpubnError(
            f"Duplicate column name: {source} has {times} columns named {text!r}. Rename them."
        )


def pick_type(n_values: int) -> np.dtype[np.signedinteger[Any]]:
    """The narrowest type that holds -1 and the positions of so many values."""
    return np.min_scalar_type(-max(n_values, 1))


def from_numbers(name: Name, numbers: NDArray[Any], origin: Origin) -> Column:
    """A column of integers, or of floats with NaN for a gap."""
    if numbers.dtype.kind != "f" and len(numbers):
        low, high = numbers.min(), numbers.max()
        if (span := int(high) - int(low) + 1) <= min(max(len(numbers), 128), 1 << 15):
            picks = numbers.astype(pick_type(span))
            if low:  # Both casts wrap round in the same way, so the difference is right.
                picks -= low.astype(picks.dtype)
            return Column(name, np.arange(span).astype(numbers.dtype) + low, picks, origin)
    values, places = np.unique(numbers, return_inverse=True)
    picks = places.astype(pick_type(len(values)))
    if len(values) and values[-1] != values[-1]:
        values = values[:-1]
        picks[picks == len(values)] = -1
    return Column(name, values, picks, origin)
