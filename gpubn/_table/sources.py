"""Whatever `data` may be, as a raw table."""

import codecs
import gzip
import os
import zlib
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from gpubn._errors import GpubnError
from gpubn._files import PathLike
from gpubn._table.arff import is_arff, read_arff
from gpubn._table.column import Sheet
from gpubn._table.delimited import read_delimited
from gpubn._table.frames import from_array, from_frame
from gpubn._table.separators import check_separator
from gpubn._table.text import Text

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_file(
    path: PathLike,
    sep: str | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Sheet:
    """A file's first bytes say which format it has."""
    if not isinstance(path, str | os.PathLike):
        raise GpubnError(f"read_table takes a path. For a {type(path).__name__}, use Table(...).")
    if not isinstance(header, bool | np.bool_):
        raise GpubnError(f"header must be True or False, not {header!r}.")
    sep, source = None if sep is None else check_separator(sep), os.fspath(path)
    try:
        with (file := Path(path).expanduser()).open("rb") as raw:
            start = raw.peek(8)
            if start.startswith(_WORKBOOKS):
                from gpubn._table.excel import read_excel

                return read_excel(raw, source, sheet, header)
            if sheet is not None:
                raise GpubnError(f"sheet is for workbooks, and {source} is none. Leave it out.")
            if start.startswith(_PARQUET) or file.suffix.lower() == ".parquet":
                from gpubn._table.arrow import read_parquet

                return read_parquet(file)
            stream = gzip.GzipFile(fileobj=raw) if start.startswith(_GZIP) else raw
            if encoding == "utf-8" and stream.peek(2)[:2] in (codecs.BOM_LE, codecs.BOM_BE):
                encoding = "utf-16"
            text = Text(cast(IO[bytes], stream), source, encoding)
            return read_arff(text) if is_arff(text) else read_delimited(text, sep, header)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise GpubnError(f"The gzip file {source} is damaged or cut short: {error}.") from error
    except OSError as error:
        raise GpubnError(f"Cannot read {source}: {error.strerror or error}.") from error


def open_data(data: Any) -> Sheet:
    if isinstance(data, Sheet):
        return data
    if isinstance(data, str | os.PathLike):
        return open_file(data)
    if isinstance(data, np.ndarray):
        return from_array(data)
    # By name, so that no library is imported only to find that the data is not its own.
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}
    if ("pandas", "DataFrame") in kinds:
        return from_frame(data)
    if hasattr(data, "__cuda_array_interface__") and hasattr(data, "get"):
        return from_array(data.get())
    if kinds & {("polars", "DataFrame"), ("polars", "LazyFrame")}:
        from gpubn._table.arrow import from_polars

        return from_polars(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        from gpubn._table.arrow import from_table

        return from_table(data)
    raise GpubnError(
        f"Cannot read data from a {type(data).__name__}. Pass a path, a pandas or Polars "
        "DataFrame, an Arrow table, a 2-D integer array or a Table."
    )
