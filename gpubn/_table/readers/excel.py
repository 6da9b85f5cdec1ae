"""Excel and OpenDocument workbooks."""

import re
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import IO, Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gpubn._errors import GpubnError
from gpubn._names import NameIndex, listing
from gpubn._notes import Level, Note
from gpubn._table.file_options import Request
from gpubn._table.raw import RawColumn, RawTable
from gpubn._table.readers.collector import Collector, pieces_of
from gpubn._table.readers.layout import SAMPLE_ROWS, find_layout, skipped_note
from gpubn._table.types.notation import plain
from gpubn._table.types.numerals import decimal_mark

# The rows that hold anything, by their number from 0, each a list of cells.
_Cells = dict[int, list[Any]]

# Calamine takes 32 bytes for each cell of the rectangle round a sheet's contents, even if empty.
_MAX_EMPTY_CELLS = 1 << 21
_STRAY_DISTANCE = 100
_ROW_NUMBER, _COLUMN_LETTERS = (
    re.compile(rb'row r="([0-9]{1,7})"'),
    re.compile(rb'c r="([A-Z]{1,3})'),
)
_FORMATTED_ROWS = 200
_STYLES = "xl/styles.xml"
# The formats 9 and 10 are built in.
_PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')
# In a number format, these are shown as they stand, and scale nothing.
_LITERAL = re.compile(r'"[^"]*"|\\.')
_PERCENT_FORMAT = re.compile(r"[0#](?:\.(0*)#*)?\s*%")


class _Flag(Enum):
    """Among a column's distinct cells, True would be the same as 1."""

    FALSE = False
    TRUE = True

    def __str__(self) -> str:
        return str(self.value)


class _Sheet(NamedTuple):
    name: str
    size: int
    rows: Callable[[], _Cells]
    # The sheet's column, from 0, at which those rows begin.
    left: int = 0


def read_excel(stream: IO[bytes], request: Request) -> RawTable:
    """The sheet that is asked for or, by default, the visible one with the most cells."""
    sheets = _sheets(stream, request)
    sheet = max(sheets, key=lambda sheet: sheet.size, default=None)
    reading, skipped = request.reading, request.reading.skipped
    rows = {
        number: row
        for number, row in (sheet.rows() if sheet else {}).items()
        if number not in skipped and not reading.is_comment(str(row[0]))
    }
    notes = _drop_stray_cells(rows)
    percentages = _show_percentages(rows, stream, sheet.name, sheet.left) if sheet else set()
    if sheet is not None and len(sheets) > 1:
        others = listing(other.name for other in sheets if other is not sheet)
        text = f"Read the largest sheet, {sheet.name!r}. For {others}, pass sheet=."
        notes.append(Note(text, "sheet", Level.DOUBT))

    table = dict(zip(rows, _rectangle(list(rows.values())), strict=True))
    last = max(list(table)[:SAMPLE_ROWS], default=-1)
    sample = [[str(plain(cell)) for cell in table.get(at, ())] for at in range(last + 1)]
    layout = find_layout(sample, request)
    data = [row for number, row in table.items() if number >= layout.start]
    # A number cell has no decimal mark of its own, so only texts can show that it is a comma.
    texts = {cell for row in data[:SAMPLE_ROWS] for cell in row if isinstance(cell, str)}
    decimal = decimal_mark(texts) or (layout.decimal and ".")
    collector = Collector(request, replace(layout, decimal=decimal, notes=(*notes, *layout.notes)))
    collector.add(pieces_of(data))
    stored = collector.table()

    def shown(at: int, column: RawColumn) -> RawColumn:
        column = replace(column, dictionary=list(map(plain, column.values)))
        if percentages.isdisjoint(column.values):
            return column
        return replace(column, decimal=".", stores_shares=True)

    def cells(at: int) -> Any:
        column = stored.load(at)
        values = [cell.value if isinstance(cell, _Flag) else cell for cell in column.values]
        stores_shares = not percentages.isdisjoint(values)
        return replace(column, dictionary=values, stores_shares=stores_shares).cells()

    return replace(stored.mapped(shown), cells=cells)


def _sheets(stream: IO[bytes], request: Request) -> list[_Sheet]:
    """The sheets to choose from that are not empty."""
    source, asked = request.source, request.reading.sheet
    try:
        book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        if asked is not None:
            names = [names[NameIndex(names, "sheet").position(asked, source)]]
        else:
            shown = SheetVisibleEnum.Visible
            names = [
                sheet.name for sheet in book.sheets_metadata if sheet.visible == shown
            ] or names
        if _is_sparse(stream):
            sheets = _streamed_sheets(stream, names)
        else:
            sheets = [_dense_sheet(book.get_sheet_by_name(name)) for name in names]
    except CalamineError as error:
        raise GpubnError(f"Cannot read {source} as a workbook: {error}.") from error
    return [sheet for sheet in sheets if sheet.size]


def _dense_sheet(sheet: Any) -> _Sheet:
    def rows() -> _Cells:
        return _filled(enumerate(sheet.to_python(), sheet.start[0]))

    return _Sheet(sheet.name, sheet.height * sheet.width, rows, (sheet.start or (0, 0))[1])


def _streamed_sheets(stream: IO[bytes], names: list[str]) -> list[_Sheet]:
    """openpyxl is several times slower, but holds one row at a time."""
    import openpyxl
    from openpyxl.cell.cell import ERROR_CODES

    sheets = []
    for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
        if sheet.title in names:
            sheet.reset_dimensions()
            numbered = enumerate(sheet.iter_rows(values_only=True))
            rows = _filled(
                (at, [None if cell in ERROR_CODES else cell for cell in row])
                for at, row in numbered
                if row
            )
            size = sum(len(row) - row.count("") for row in rows.values())
            sheets.append(_Sheet(sheet.title, size, rows.copy))
    return sheets


def _is_sparse(stream: IO[bytes]) -> bool:
    """Whether a sheet of an .xlsx file has few cells in a very large rectangle."""
    if not zipfile.is_zipfile(stream):
        return False
    with zipfile.ZipFile(stream) as archive:
        for part in archive.namelist():
            if part.startswith("xl/worksheets/") and part.endswith(".xml"):
                with archive.open(part) as xml:
                    area, n_cells = _area_and_cells(xml)
                if area > _MAX_EMPTY_CELLS + 4 * n_cells:
                    return True
    return False


def _area_and_cells(xml: IO[bytes]) -> tuple[int, int]:
    """By the cells' own addresses, since the size that a sheet states is often wrong."""
    from openpyxl.utils import column_index_from_string

    n_rows, n_cells, columns, chunk = 0, 0, {b"A"}, b""
    while more := xml.read(1 << 20):
        chunk = chunk[-20:] + more  # An address may lie across two chunks.
        n_rows = max([n_rows, *map(int, _ROW_NUMBER.findall(chunk))])
        n_cells += len(letters := _COLUMN_LETTERS.findall(chunk))
        columns.update(letters)
    return n_rows * max(column_index_from_string(letters.decode()) for letters in columns), n_cells


def _filled(numbered: Iterable[tuple[int, Sequence[Any]]]) -> _Cells:
    rows = {}
    for number, cells in numbered:
        row = list(map(_cell, cells))
        while row and row[-1] == "":
            row.pop()
        if row:
            rows[number] = row
    return rows


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return _Flag(value)
    return value if isinstance(value, date | time | timedelta) else plain(value)


def _drop_stray_cells(rows: _Cells) -> list[Note]:
    """Remove last rows that hold one cell, far below a wider table, and say so."""
    numbers, notes = list(rows), []
    while len(numbers) > 2 and numbers[-1] - numbers[-2] > _STRAY_DISTANCE:
        before = rows[numbers[-1]][:-1]
        if before.count("") < len(before) or all(len(row) == 1 for row in rows.values()):
            break
        del rows[numbers[-1]]
        text = f"Left out the cell in row {numbers.pop() + 1:,}, far below the table."
        notes.append(skipped_note(text))
    return notes


def _rectangle(rows: list[list[Any]]) -> list[list[Any]]:
    """Rows of one length, without the columns that are empty throughout."""
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell != ""})
    whole = len(used) if used and used[-1] == len(used) - 1 else None
    return [
        row if len(row) == whole else [row[at] if at < len(row) else "" for at in used]
        for row in rows
    ]


def _show_percentages(rows: _Cells, stream: IO[bytes], sheet_name: str, left: int) -> set[str]:
    """Write the numbers of each column of percentages as text, in place, and return those texts.

    An .xlsx file stores 0.25 and shows 25%, and what it shows is what its CSV file holds.
    The rows begin at the sheet's column `left`.
    """
    shown: dict[tuple[float, int], str] = {}
    for column, (first_row, decimals) in _percent_columns(stream, sheet_name).items():
        at = column - left
        for number, row in rows.items():
            if number >= first_row and at < len(row) and isinstance(row[at], int | float):
                if (key := (row[at], decimals)) not in shown:
                    shown[key] = _percentage(*key)
                row[at] = shown[key]
    return set(shown.values())


def _percentage(share: float, decimals: int) -> str:
    """With at least so many decimals, and the 15 digits that Excel keeps."""
    percent = Decimal(f"{share:.15g}").scaleb(2)
    return f"{percent:.{max(decimals, len(f'{percent:f}'.partition('.')[2]))}f}%"


def _percent_columns(stream: IO[bytes], sheet_name: str) -> dict[int, tuple[int, int]]:
    """For each column whose first numbers are mostly percentages: their first row and decimals."""
    n_numbers: Counter[int] = Counter()
    found = defaultdict(list)
    for row, column, number_format in _number_formats(stream, sheet_name):
        n_numbers[column] += 1
        if match := _PERCENT_FORMAT.search(_LITERAL.sub("", number_format)):
            found[column].append((row, len(match[1] or "")))
    return {at: cells[0] for at, cells in found.items() if 2 * len(cells) > n_numbers[at]}


def _number_formats(stream: IO[bytes], sheet_name: str) -> list[tuple[int, int, str]]:
    """Calamine gives no formats. openpyxl is slow, so it reads only the first rows, if need be."""
    if not zipfile.is_zipfile(stream):
        return []
    with zipfile.ZipFile(stream) as archive:
        if _STYLES not in archive.namelist() or not _PERCENT_STYLE.search(archive.read(_STYLES)):
            return []
    import openpyxl

    # It warns of parts that it could not save, and refuses some styles that Excel accepts.
    with warnings.catch_warnings(action="ignore"), suppress(LookupError, TypeError, ValueError):
        sheet = openpyxl.load_workbook(stream, read_only=True, data_only=True)[sheet_name]
        sheet.reset_dimensions()
        return [
            (cell.row - 1, cell.column - 1, cell.number_format)
            for row in sheet.iter_rows(max_row=_FORMATTED_ROWS)
            for cell in row
            if isinstance(cell.value, int | float)
        ]
    return []
