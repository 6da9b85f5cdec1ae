"""pandas frames and arrays as raw tables. An array is read as its frame would be."""

from dataclasses import replace
from functools import lru_cache
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table.raw import (
    Origin,
    RawColumn,
    RawTable,
    from_numbers,
    index_type,
    nested_values,
    row_slices,
)
from gpubn._table.variable import MAX_STATES

if TYPE_CHECKING:
    import pandas as pd

_CACHE_LINE = 64
_TILE_ROWS = 1024
# NumPy's letters for booleans, integers and floats, which need nothing of pandas.
_PLAIN_KINDS = "biuf"


def from_frame(frame: "pd.DataFrame") -> RawTable:
    if frame.columns.nlevels > 1:
        raise GpubnError("The frame's column names have several levels. Join them into one.")
    names = [int(name) if isinstance(name, np.integer) else name for name in frame.columns.tolist()]
    # It may be read again after its owner has assigned to it. No cell is copied.
    frame = frame.copy(deep=False)
    series = [cells for _, cells in frame.items()]

    def floats(at: int) -> NDArray[Any] | None:
        dtype = series[at].dtype
        return series[at].to_numpy() if isinstance(dtype, np.dtype) and dtype.kind == "f" else None

    return RawTable(
        names,
        len(frame),
        lambda at: from_series(names[at], series[at]),
        frame.index,
        floats=floats,
        cells=lambda at: series[at].reset_index(drop=True),
        split=lambda size: (from_frame(frame.iloc[rows]) for rows in row_slices(len(frame), size)),
    )


def from_series(name: Name, series: "pd.Series[Any]") -> RawColumn:
    import pandas as pd

    cells = series.array
    if isinstance(cells, pd.Categorical):
        labels = _labels(cells.categories)
        return RawColumn(name, labels, cells.codes, Origin.DECLARED, is_ordered=bool(cells.ordered))
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in _PLAIN_KINDS:
        return _from_plain(name, series.to_numpy())
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        from gpubn._table.readers.arrow import from_chunks

        return from_chunks(name, cells.__arrow_array__())
    return _factorized(name, series)


def _labels(categories: "pd.Index[Any]") -> list[Any]:
    import pandas as pd

    labels = categories.array
    if isinstance(labels, pd.arrays.ArrowStringArray):
        # Arrow lists a few texts several times as fast as pandas does.
        return list(labels.__arrow_array__().to_pylist())
    # As a Python float, a float32 0.1 would be 0.10000000149.
    return list(categories.to_numpy()) if categories.dtype.kind == "f" else categories.tolist()


def _from_plain(name: Name, cells: NDArray[Any]) -> RawColumn:
    if cells.dtype.kind == "b":
        return RawColumn(name, [False, True], cells.astype(np.int8), Origin.FRAME)
    return from_numbers(name, cells)


def _factorized(name: Name, series: "pd.Series[Any]") -> RawColumn:
    import pandas as pd

    cells, is_number = series.array, series.dtype.kind in "iuf"
    # pandas 2 warns if it is given its own wrapper of a NumPy array.
    unwrapped: Any = series.to_numpy() if type(cells) is pd.arrays.NumpyExtensionArray else cells
    try:
        indices, values = pd.factorize(unwrapped)
    except TypeError as error:
        raise nested_values(name) from error
    if is_number:
        numbers = np.array(values.tolist(), getattr(series.dtype, "numpy_dtype", None))
        return from_numbers(name, numbers).take(indices)
    if series.dtype.kind in "mM" and len(values) > MAX_STATES:
        # Too many to be states, so their labels are not needed. A time zone becomes UTC.
        times = np.asarray(values, dtype=f"{series.dtype.kind}8[us]")
        zone = getattr(series.dtype, "tz", None)
        return replace(from_numbers(name, times).take(indices), zone=zone)
    return RawColumn(name, values.tolist(), indices.astype(index_type(len(values))), Origin.FRAME)


def from_array(array: NDArray[Any]) -> RawTable:
    if array.ndim != (1 if array.dtype.names else 2):
        raise GpubnError(
            f"An array must have two axes (rows, columns), but its shape is {array.shape}."
        )
    if array.dtype.kind not in _PLAIN_KINDS or np.ma.is_masked(array):
        import pandas as pd

        return from_frame(pd.DataFrame(array))
    cells = np.asarray(array)
    n_rows, n_columns = cells.shape
    width, turning = _CACHE_LINE // cells.itemsize, Lock()

    # One column of a row-major array would read a whole cache line for each cell.
    @lru_cache(maxsize=2)
    def band(first: int) -> NDArray[Any]:
        source = cells[:, first : first + width].T
        turned = np.empty(source.shape, cells.dtype.newbyteorder("="))
        for start in range(0, n_rows, _TILE_ROWS):
            turned[:, start : start + _TILE_ROWS] = source[:, start : start + _TILE_ROWS]
        return turned

    def line(at: int) -> NDArray[Any]:
        if cells.flags.f_contiguous:
            return cells[:, at]
        with turning:  # Or each thread would turn the same band.
            return np.asarray(band(at - at % width)[at % width])

    return RawTable(
        range(n_columns),
        n_rows,
        lambda at: _from_plain(at, line(at)),
        floats=lambda at: line(at) if cells.dtype.kind == "f" else None,
        cells=line,
        split=lambda size: (from_array(cells[rows]) for rows in row_slices(n_rows, size)),
    )
