"""Whatever `data` may be, as a raw table."""

import os
from typing import Any

import numpy as np

from gpubn._errors import GpubnError
from gpubn._table.column import Sheet
from gpubn._table.frames import from_array, from_frame


def open_file(
    path: Any, sep: str | None = None, header: bool = True, encoding: str = "utf-8"
) -> Sheet:
    from dataclasses import replace

    import pandas as pd

    from gpubn._table.column import Origin

    frame = pd.read_csv(
        path,
        sep=sep or ",",
        header=0 if header else None,
        encoding=encoding,
        dtype=str,
        keep_default_na=False,
    )
    sheet = from_frame(frame)
    return replace(sheet, load=lambda at: replace(sheet.load(at), origin=Origin.FILE))


def open_data(data: Any) -> Sheet:
    if isinstance(data, str | os.PathLike):
        return open_file(data)
    if isinstance(data, np.ndarray):
        return from_array(data)
    if hasattr(data, "iloc"):
        return from_frame(data)
    if hasattr(data, "to_pandas"):
        return from_frame(data.to_pandas())
    raise GpubnError(f"Cannot read data from a {type(data).__name__}.")
