"""Writing a frame to a file in which text stays text, in a way that reading undoes."""

import io
import re
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpubn._errors import GpubnError
from gpubn._files import PathLike, check_writable, replacing
from gpubn._table.types.numerals import parse_number

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
SUFFIXES = (*_SEPARATORS, *(f"{suffix}.gz" for suffix in _SEPARATORS), ".parquet", ".xlsx")
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384
_FORMULA = re.compile(r"['\s]*[=+\-@]")
# A signed quantity in any notation, such as -1,5 or -$3, calls no function and names no cell.
_SIGNED = re.compile(r"\s*[+\-][0-9.,%$€£¥ ]*")
# A number in a workbook has no more.
_EXCEL_DIGITS = 15


def escape(text: str) -> str:
    """Keep a spreadsheet from running a cell. Numbers and bare signs, such as --, are safe."""
    if not _FORMULA.match(text) or not text.strip("+-") or _SIGNED.fullmatch(text):
        return text
    return text if parse_number(text) is not None else f"'{text}"


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and escape(text[1:]) == text else text


def check_table_path(path: PathLike) -> str:
    """The suffix of a path that `write_frame` can write; call it before long work."""
    check_writable(path)
    for suffix in SUFFIXES:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise GpubnError(f"Cannot write a table to {path}. End its name in {', '.join(SUFFIXES)}.")


def frame_to_csv(frame: "pd.DataFrame") -> str:
    """CSV in which no cell is a formula."""
    return _escaped(frame).to_csv(index=False, lineterminator="\n")


def write_frame(
    frame: "pd.DataFrame", path: PathLike, *, index: bool = False, keeps_index: bool = False
) -> None:
    """Write CSV or TSV (gzipped or not), Parquet or Excel, as the suffix says.

    `index` makes columns of the index. With `keeps_index`, Parquet stores it as pandas does.
    """
    suffix, flat = check_table_path(path), _flat(frame, index)
    with replacing(path) as draft:
        if suffix == ".parquet":
            _write_parquet(flat, draft, keeps_index)
        elif suffix == ".xlsx":
            _write_excel(flat, draft)
        else:
            sep = _SEPARATORS[suffix.removesuffix(".gz")]
            _escaped(flat).to_csv(draft, sep=sep, index=False, lineterminator="\n")


def _flat(frame: "pd.DataFrame", index: bool) -> "pd.DataFrame":
    if not index:
        return frame
    names = ["" if name is None else name for name in frame.index.names]
    return frame.reset_index(names=names, allow_duplicates=True)


def _escaped(frame: "pd.DataFrame") -> "pd.DataFrame":
    def cell(value: Any) -> Any:
        if isinstance(value, list | tuple):
            value = ", ".join(map(str, value))
        # The csv module leaves a lone carriage return unquoted, where it would start a new row.
        return escape(re.sub("\r(?!\n)", "\n", value)) if isinstance(value, str) else value

    safe = frame.set_axis([cell(name) for name in frame.columns], axis=1)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(at, frame.iloc[:, at].map(cell, na_action="ignore").array)
    return safe


def _write_parquet(frame: "pd.DataFrame", draft: Path, keeps_index: bool) -> None:
    import pandas as pd

    plain = frame.set_axis([str(name) for name in frame.columns], axis=1)
    for at, (_, cells) in enumerate(frame.items()):
        labels = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
        # A Parquet column has one type, but states can be 1, 2 and "(missing)".
        if labels.dtype == object and pd.api.types.infer_dtype(labels).startswith("mixed"):
            plain.isetitem(at, cells.map(str, na_action="ignore").array)
    plain.to_parquet(draft, index=None if keeps_index else False)


def _for_excel(frame: "pd.DataFrame") -> "pd.DataFrame":
    """What a workbook would round or cannot hold becomes text: long numbers and zoned times."""
    import pandas as pd

    def is_too_fine(value: Any) -> bool:
        if isinstance(value, int | Decimal):
            return len(str(value).replace(".", "").strip("-0")) > _EXCEL_DIGITS
        return getattr(value, "tzinfo", None) is not None

    safe = frame.copy(deep=False)
    for at, (_, cells) in enumerate(frame.items()):
        if cells.dtype.kind in "iuOM" and any(map(is_too_fine, cells.dropna().tolist())):
            texts = [None if pd.isna(value) else str(value) for value in cells.tolist()]
            safe.isetitem(at, pd.array(texts, dtype=object))
    return safe


def _write_excel(frame: "pd.DataFrame", draft: Path) -> None:
    import pandas as pd
    from openpyxl.utils.exceptions import IllegalCharacterError

    if len(frame) > _EXCEL_ROWS or frame.shape[1] > _EXCEL_COLUMNS:
        raise GpubnError(
            f"An Excel sheet holds {_EXCEL_ROWS:,} rows and {_EXCEL_COLUMNS:,} columns. "
            "Write .csv or .parquet."
        )
    # On a full disk, a zip archive that is left open prints a traceback when it is collected.
    book = io.BytesIO()
    try:
        with pd.ExcelWriter(book, engine="openpyxl") as writer:
            _for_excel(frame).to_excel(writer, sheet_name="table", index=False)
            for row in writer.sheets["table"].iter_rows():
                for cell in row:
                    if isinstance(cell.value, str):
                        cell.data_type = "s"
    except IllegalCharacterError as error:
        raise GpubnError(
            "A cell holds a control character, which Excel cannot store. Write .csv or .parquet."
        ) from error
    draft.write_bytes(book.getvalue())
