"""pandas frames and arrays as raw tables."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table.column import (
    Column,
    Origin,
    RawTable,
    from_numbers,
)
from gpubn._table.readers.factorized import factorized

if TYPE_CHECKING:
    import pandas as pd

_CACHE_LINE = 64
_TILE_ROWS = 1024


def from_series(name: Name, series: "pd.Series[Any]") -> Column:
    import pandas as pd

    cells = series.array
    if isinstance(cells, pd.Categorical):
        return Column(name, cells.categories.tolist(), cells.codes, Origin.DECLARED)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return from_numbers(name, series.to_numpy(), Origin.FRAME)
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        from gpubn._table.readers.arrow import from_chunks

        return from_chunks(name, cells.__arrow_array__())
    return factorized(name, series)


def from_frame(frame: "pd.DataFrame") -> RawTable:
    names = [_plain_name(name) for name in frame.columns.tolist()]
    if frame.columns.nlevels > 1:
        raise GpubnError("The frame's column names have several levels. Join them into one.")
    series = [cells for _, cells in frame.items()]

    def load(at: int) -> Column:
        return from_series(names[at], series[at])

    def floats(at: int) -> NDArray[Any] | None:
        dtype = series[at].dtype
        return series[at].to_numpy() if isinstance(dtype, np.dtype) and dtype.kind == "f" else None

    return RawTable(names, len(frame), load, frame.index, floats=floats)


def _plain_name(name: Name) -> Name:
    return int(name) if isinstance(name, np.integer) else name


def from_array(array: NDArray[Any]) -> RawTable:
    if array.ndim != 2 or array.dtype.kind not in "iubf":
        raise GpubnError(
            "An array must have two axes (rows, columns) and hold numbers, but this one has the "
            f"shape {array.shape} and holds {array.dtype}. For other values, use a DataFrame."
        )
    if np.ma.is_masked(array):
        raise GpubnError("A masked array's gaps would be lost. Pass pandas.DataFrame(array).")
    cells = np.asarray(array.view(np.uint8) if array.dtype.kind == "b" else array)
    n_rows, n_columns = cells.shape
    width = _CACHE_LINE // cells.itemsize

    # One column of a row-major array would read a whole cache line for each cell.
    @lru_cache(maxsize=1)
    def band(first: int) -> NDArray[Any]:
        source = cells[:, first : first + width].T
        turned = np.empty(source.shape, cells.dtype.newbyteorder("="))
        for start in range(0, n_rows, _TILE_ROWS):
            turned[:, start : start + _TILE_ROWS] = source[:, start : start + _TILE_ROWS]
        return turned

    def line(at: int) -> NDArray[Any]:
        return cells[:, at] if cells.flags.f_contiguous else band(at - at % width)[at % width]

    def load(at: int) -> Column:
        return from_numbers(at, line(at), Origin.FRAME if cells.dtype.kind == "f" else Origin.ARRAY)

    if cells.dtype.kind == "f":
        return RawTable(range(n_columns), n_rows, load, floats=line, is_float_array=True)
    return RawTable(range(n_columns), n_rows, load)
