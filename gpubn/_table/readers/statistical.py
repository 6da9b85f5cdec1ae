"""Stata, SPSS and SAS files, with their value labels."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyreadstat

from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._table.file_options import Request
from gpubn._table.raw import Origin, RawColumn, RawTable
from gpubn._table.readers.frames import from_series
from gpubn._table.types.infer import FEW_VALUES
from gpubn._table.types.notation import plain

_READERS: dict[str, Any] = {
    "Stata": pyreadstat.read_dta,
    "SPSS": pyreadstat.read_sav,
    "SPSS portable": pyreadstat.read_por,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}
# pyreadstat makes a Python object of each cell.
_BYTES_PER_CELL = 48


def read_statistical(
    stream: IO[bytes], package: str, path: Path | None, request: Request
) -> RawTable:
    """Codes that the file declares as missing are missing."""
    source, encoding = request.source, request.reading.encoding
    options = {} if encoding == "utf-8" or package == "SPSS portable" else {"encoding": encoding}

    def read(**more: Any) -> Any:
        stream.seek(0)
        return _READERS[package](stream, **options, **more)

    try:
        about = read(metadataonly=True)[1]
        names = about.column_names
        wanted = [name for name in names if request.wanted(name)]
        require_memory(
            _BYTES_PER_CELL * (about.number_rows or 0) * len(wanted),
            f"Reading {source}",
            "Choose columns with columns=, or save it as CSV or Parquet.",
        )
        frame = read(usecols=wanted or names[:1])[0]
        labels = about.variable_value_labels
        if package.startswith("SAS") and path is not None:
            labels = _catalog_labels(path, about.original_variable_types)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        UnicodeError,
        OverflowError,
    ) as error:
        is_encoding = isinstance(error, UnicodeError) or "encoding" in str(error)
        advice = " Name its encoding, such as encoding='cp1252'." * is_encoding
        raise GpubnError(f"Cannot read {source} as a {package} file: {error}.{advice}") from error

    def load(at: int) -> RawColumn:
        return _labelled(from_series(names[at], frame[names[at]]), labels.get(names[at], {}))

    return RawTable(names, len(frame), load)


def _catalog_labels(path: Path, formats: Mapping[str, str | None]) -> dict[str, Any]:
    """SAS keeps value labels in a file of their own, under the name of each column's format."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.is_file():
            sets = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            return {
                name: sets.get((own or "").rstrip("0123456789."), {})
                for name, own in formats.items()
            }
    return {}


def _labelled(column: RawColumn, labels: Mapping[Any, str]) -> RawColumn:
    """Labels take the place of their codes, and the states follow the order of the codes."""
    label_of = {plain(code): str(plain(label)) for code, label in labels.items() if label.strip()}
    if not label_of:
        return column
    cells: dict[int, Any] = {
        at: plain(column.values[at]) for at in np.flatnonzero(column.used()).tolist()
    }
    n_bare = sum(cell not in label_of for cell in cells.values())
    if n_bare == len(cells):
        return column
    shown = {at: label_of.get(cells[at], cells[at]) for at in sorted(cells, key=cells.__getitem__)}
    times = Counter(map(str, shown.values()))
    values = [
        f"{label} ({cells[at]})" if times[str(label)] > 1 and cells[at] in label_of else label
        for at, label in shown.items()
    ]
    places = np.full(len(column.values) + 1, -1, column.indices.dtype)
    places[list(shown)] = np.arange(len(shown))
    # An age with a label for 999 is still a measurement.
    origin = Origin.FRAME if n_bare > FEW_VALUES else Origin.DECLARED
    return RawColumn(column.name, values, places[column.indices], origin, is_ordered=True)
