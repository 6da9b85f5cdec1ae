"""Whatever `data` may be, as a raw table. There is a module for each kind of source.

A reader's library is imported only when its kind turns up, so that a command starts quickly.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn._errors import GpubnError, import_extra
from gpubn._names import Name, name_key
from gpubn._table.file_options import READING_KEYWORDS, STANDARD_INPUT, Reading, Request
from gpubn._table.raw import RawTable, check_distinct
from gpubn._table.readers.frames import from_array, from_frame

# DLPack's numbers for a device's own memory and for managed memory.
_CUDA_DEVICES = (2, 13)


@dataclass(frozen=True)
class TableFile:
    """A path with its reading options. It is read once it is known which columns are wanted."""

    path: str
    reading: Reading


def with_reading(data: Any, keywords: Mapping[str, Any]) -> tuple[Any, Any]:
    """A path with those of the keywords that say how to read it, and the other keywords."""
    reading = {key: value for key, value in keywords.items() if key in READING_KEYWORDS}
    if not reading:
        return data, dict(keywords)
    if not isinstance(data, str | os.PathLike):
        raise GpubnError(
            f"{min(reading)}= applies to a file, and the data is no path. Leave it out."
        )
    others = {key: value for key, value in keywords.items() if key not in reading}
    return TableFile(os.fspath(data), Reading.checked(**reading)), others


def read_raw(
    data: Any,
    reading: Reading | None = None,
    wanted: Callable[[Name], bool] = lambda name: True,
    *,
    inherited: bool = False,
) -> RawTable:
    """Open a path, a `TableFile`, a frame, an Arrow table or an array.

    Args:
        reading: How a file is read, in place of a `TableFile`'s own options.
        wanted: Only these columns need distinct names, and only they can be loaded.
        inherited: Whether `reading` is an earlier table's, so that not all of it need apply.
    """
    if isinstance(data, str | os.PathLike):
        data = TableFile(os.fspath(data), Reading())
    if isinstance(data, TableFile):
        from gpubn._table.readers.files import read_file

        source = "standard input" if data.path == STANDARD_INPUT else data.path
        request = Request(source, reading or data.reading, wanted, inherited)
        raw = replace(read_file(data.path, request), reading=request.reading)
    else:
        raw, source = _in_memory(data), "the table"
    if len(set(map(name_key, raw.names))) < len(raw.names):
        advice = "Rename them, or leave them out with drop=."
        check_distinct([name for name in raw.names if wanted(name)], source, advice)
    return raw


def _in_memory(data: Any) -> RawTable:
    if isinstance(data, RawTable):
        return data
    if isinstance(data, np.ndarray):
        return from_array(data)
    if is_kind(data, "pandas", "DataFrame"):
        return from_frame(data)
    if is_kind(data, "cudf", "DataFrame") and hasattr(data, "to_pandas"):
        return from_frame(data.to_pandas())  # Through Arrow, its index would become columns.
    if is_kind(data, "dask", "DataFrame"):
        from gpubn._table.readers.partitions import computed_whole

        return _in_memory(computed_whole(data))
    if is_kind(data, "dask", "Array"):
        return _in_memory(data.compute())
    if is_kind(data, "polars", "DataFrame") or is_kind(data, "polars", "LazyFrame"):
        from gpubn._table.readers.arrow import from_polars

        return from_polars(data)
    if hasattr(data, "__arrow_c_stream__"):
        from gpubn._table.readers.arrow import from_stream

        if raw := from_stream(data):
            return raw
    if hasattr(data, "__dlpack__") or is_on_device(data):
        return from_array(_on_host(data))
    raise GpubnError(
        f"Cannot read data from a {type(data).__name__}. Pass a path, a pandas, Polars, Dask or "
        "cuDF DataFrame, an Arrow table, a 2-D array or a Table."
    )


def is_kind(data: Any, library: str, name: str) -> bool:
    """By name, so that no library is imported only to find that the data is not its own."""
    kinds = type(data).__mro__
    return any((x.__module__.partition(".")[0], x.__name__) == (library, name) for x in kinds)


def is_on_device(data: Any) -> bool:
    """Whether it is an array in the memory of an NVIDIA GPU."""
    if hasattr(data, "__dlpack_device__"):
        return data.__dlpack_device__()[0] in _CUDA_DEVICES
    return hasattr(data, "__cuda_array_interface__")


def _on_host(array: Any) -> NDArray[Any]:
    try:
        if not is_on_device(array):
            return np.from_dlpack(array)
        if not hasattr(array, "get"):
            cupy = import_extra("cupy", "cuda12", "Reading an array that is on a GPU")
            array = cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)
        return np.asarray(array.get())
    except (BufferError, RuntimeError, TypeError) as error:
        raise GpubnError(
            f"Cannot read the {type(array).__name__}: {str(error).rstrip('.')}. "
            "Pass a plain array of numbers, on the CPU or on an NVIDIA GPU."
        ) from error
