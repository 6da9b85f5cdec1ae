"""The array types that the layers hand each other, and numbering their rows."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.uint8]
Positions: TypeAlias = NDArray[np.int32]
Integers: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]


def module_of(array: Any) -> Any:
    """NumPy, or CuPy for an array on a GPU."""
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def to_host(array: Any) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else np.asarray(array.get())


def distinct_rows(codes: Codes | Floats) -> tuple[Integers, Integers]:
    """One row of each kind, in an order that ignores the table's own; and each row's kind."""
    rows = np.ascontiguousarray(codes.T).view(f"V{len(codes) * codes.itemsize}").ravel()
    _, firsts, kinds = np.unique(rows, return_index=True, return_inverse=True)
    return firsts, kinds


def numbered(counts: Floats | Integers) -> tuple[Integers, Integers]:
    """For so many copies of each item: each copy's item, and its number among that item's."""
    times = counts.astype(np.int64)
    items = np.arange(len(times)).repeat(times)
    return items, np.arange(len(items)) - (np.cumsum(times) - times)[items]
