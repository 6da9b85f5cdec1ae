"""Arrays and cuDF frames on a GPU. A column's dictionary comes to the host, and its rows stay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cupy
import numpy as np

from gpubn._blocks import LocalBlocks
from gpubn._names import Name
from gpubn._table.raw import RawBlocks, RawColumn, RawTable, from_numbers, index_type
from gpubn._table.readers import read_raw

# Integers within so short a range are their own indices, and need no sorting.
_SHORT_RANGE = 1 << 15


def array_on_device(data: Any) -> RawBlocks | None:
    """None for cells of a kind that only the host reads."""
    cells = cupy.asarray(cupy.from_dlpack(data) if hasattr(data, "__dlpack__") else data)
    if cells.dtype.kind not in "biuf":
        return None
    return _blocks(
        range(cells.shape[1]),
        len(cells),
        lambda at: _of_numbers(at, cells[:, at]),
        lambda at: cells[:, at] if cells.dtype.kind == "f" else None,
    )


def frame_on_device(frame: Any, wanted: Callable[[Name], bool]) -> RawBlocks:
    names = read_raw(frame.head(0).to_pandas(), wanted=wanted).names

    def floats(at: int) -> Any:
        series = frame[names[at]]
        is_float = getattr(series.dtype, "kind", None) == "f"
        return series.to_cupy(na_value=np.nan) if is_float else None

    def load(at: int) -> RawColumn:
        if (numbers := floats(at)) is not None:
            return _of_numbers(names[at], numbers)
        indices, values = frame[names[at]].factorize()
        return _with_indices(names[at], values.to_pandas().to_frame(), cupy.asarray(indices))

    return _blocks(names, len(frame), load, floats)


def _of_numbers(name: Name, numbers: Any) -> RawColumn:
    if numbers.dtype.kind in "iu":
        low, high = numbers.min().item(), numbers.max().item()
        if high - low < _SHORT_RANGE:
            values = from_numbers(name, np.arange(low, high + 1, dtype=numbers.dtype))
            # The subtraction may wrap round, which the cast undoes.
            indices = (numbers - numbers.dtype.type(low)).view(f"u{numbers.dtype.itemsize}")
            return replace(values, indices=indices.astype(index_type(high - low + 1)))
    if numbers.dtype.kind == "f":
        # Every NaN would count as a value of its own.
        is_seen = ~cupy.isnan(numbers)
        distinct = cupy.unique(numbers[is_seen])
        indices = cupy.where(is_seen, cupy.searchsorted(distinct, numbers), -1)
    else:
        distinct, indices = cupy.unique(numbers, return_inverse=True)
    return _with_indices(name, distinct.get()[:, None], indices)


def _with_indices(name: Name, distinct: Any, indices: Any) -> RawColumn:
    """`distinct` is a table of one column on the host, and `indices` are places in it, or -1."""
    column = read_raw(distinct).load(0)
    places = cupy.asarray(np.append(column.indices, np.int8(-1)))
    return replace(column, name=name, indices=places[indices], as_written=None)


def _blocks(
    names: Sequence[Name],
    n_rows: int,
    load: Callable[[int], RawColumn],
    floats: Callable[[int], Any],
) -> RawBlocks:
    raw = RawTable(names, n_rows, load, floats=floats)
    # Another thread would have another current device.
    return RawBlocks(raw, LocalBlocks([raw].copy, max_threads=1), on_device=True)
