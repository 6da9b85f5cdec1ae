"""pandas frames and integer arrays as raw tables."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table.column import (
    Column,
    Origin,
    Sheet,
    check_distinct,
    from_numbers,
    nested_values,
    pick_type,
)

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
    is_number = series.dtype.kind in "iuf"
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        from gpubn._table.arrow import from_chunks

        return from_chunks(name, cells.__arrow_array__())
    try:
        picks, values = pd.factorize(cells, sort=is_number)
    except TypeError as error:
        raise nested_values(name) from error
    distinct = np.array(values.tolist()) if is_number else values.tolist()
    return Column(name, distinct, picks.astype(pick_type(len(distinct))), Origin.FRAME)


def from_frame(frame: "pd.DataFrame") -> Sheet:
    names = [_plain_name(name) for name in frame.columns.tolist()]
    if frame.columns.nlevels > 1:
        raise GpubnError("The frame's column names have several levels. Join them into one.")
    check_distinct(names, "the frame")
    series = [cells for _, cells in frame.items()]
    return Sheet(names, len(frame), lambda at: from_series(names[at], series[at]), frame.index)


def _plain_name(name: Name) -> Name:
    return int(name) if isinstance(name, np.integer) else name


def from_array(array: NDArray[Any]) -> Sheet:
    if array.ndim != 2 or array.dtype.kind not in "iub":
        raise GpubnError(
            "An array must have two axes (rows, columns) and hold integers, but this one has the "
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

    def load(at: int) -> Column:
        numbers = cells[:, at] if cells.flags.f_contiguous else band(at - at % width)[at % width]
        return from_numbers(at, numbers, Origin.ARRAY)

    return Sheet(range(n_columns), n_rows, load)
