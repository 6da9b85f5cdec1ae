"""Whatever `data` may be, as a raw table."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table.column import RawTable, check_distinct
from gpubn._table.readers.frames import from_array, from_frame
from gpubn._table.reading import READING_KEYWORDS, Reading, Request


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


def open_data(data: Any, wanted: Callable[[Name], bool] = lambda name: True) -> RawTable:
    """Only the wanted columns need distinct names, and only they can be loaded."""
    if isinstance(data, str | os.PathLike):
        data = TableFile(os.fspath(data), Reading())
    if isinstance(data, TableFile):
        sheet, source = open_file(data, wanted), data.path
    else:
        sheet, source = _in_memory(data), "the table"
    if len(set(map(str, sheet.names))) < len(sheet.names):
        advice = "Rename them, or leave them out with drop=."
        check_distinct([name for name in sheet.names if wanted(name)], source, advice)
    return sheet


def open_file(file: TableFile, wanted: Callable[[Name], bool], inherited: bool = False) -> RawTable:
    from gpubn._table.readers.files import STANDARD_INPUT, read_file

    source = "standard input" if file.path == STANDARD_INPUT else file.path
    sheet = read_file(file.path, Request(source, file.reading, wanted, inherited))
    return replace(sheet, reading=file.reading)


def _in_memory(data: Any) -> RawTable:
    if isinstance(data, np.ndarray):
        return from_array(data)
    # By name, so that no library is imported only to find that the data is not its own.
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}
    if ("pandas", "DataFrame") in kinds:
        return from_frame(data)
    if hasattr(data, "__cuda_array_interface__") and hasattr(data, "get"):
        return from_array(data.get())
    if kinds & {("polars", "DataFrame"), ("polars", "LazyFrame")}:
        from gpubn._table.readers.arrow import from_polars

        return from_polars(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        from gpubn._table.readers.arrow import from_table

        return from_table(data)
    raise GpubnError(
        f"Cannot read data from a {type(data).__name__}. Pass a path, a pandas or Polars "
        "DataFrame, an Arrow table, a 2-D array or a Table."
    )
