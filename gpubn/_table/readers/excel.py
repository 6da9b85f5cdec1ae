"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import IO, Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gpubn._errors import GpubnError
from gpubn._names import NameIndex, listing
from gpubn._table.column import Column, RawTable
from gpubn._table.notation import plain
from gpubn._table.numerals import decimal_mark
from gpubn._table.readers.collector import Collector, pieces_of
from gpubn._table.readers.layout import SAMPLE_ROWS, find_layout
from gpubn._table.readers.percentages import show_percentages
from gpubn._table.reading import Request

# The rows that hold anything, by their number from 0, as numbers and texts.
Rows = dict[int, list[Any]]

# Calamine takes 32 bytes for each cell of the rectangle round a sheet's contents, even if empty.
_MAX_EMPTY_CELLS = 1 << 21
_STRAY_DISTANCE = 100
_ROW_NUMBER, _COLUMN_LETTERS = (
    re.compile(rb'row r="([0-9]{1,7})"'),
    re.compile(rb'c r="([A-Z]{1,3})'),
)


class _Page(NamedTuple):
    name: str
    size: int
    rows: Callable[[], Rows]
    # The sheet's column, from 0, at which those rows begin.
    left: int = 0


def read_excel(stream: IO[bytes], request: Request) -> RawTable:
    """The sheet that is asked for or, by default, the visible one with the most cells."""
    pages = _pages(stream, request)
    page = max(pages, key=lambda page: page.size, default=None)
    reading, skipped = request.reading, request.reading.skipped
    rows = {
        number: row
        for number, row in (page.rows() if page else {}).items()
        if number not in skipped and not reading.is_comment(str(row[0]))
    }
    notes = _drop_stray_cells(rows)
    percentages = show_percentages(rows, stream, page.name, page.left) if page else set()
    if page is not None and len(pages) > 1:
        others = listing(other.name for other in pages if other is not page)
        notes.append(f"Read the largest sheet, {page.name!r}. For {others}, pass sheet=.")

    table = dict(zip(rows, _rectangle(list(rows.values())), strict=True))
    last = max(list(table)[:SAMPLE_ROWS], default=-1)
    layout = find_layout([list(map(str, table.get(at, ()))) for at in range(last + 1)], request)
    data = [row for number, row in table.items() if number >= layout.start]
    # A number cell has no decimal mark of its own, so only texts can show that it is a comma.
    texts = {cell for row in data[:SAMPLE_ROWS] for cell in row if isinstance(cell, str)}
    decimal = decimal_mark(texts) or (layout.decimal and ".")
    collector = Collector(request, replace(layout, decimal=decimal, notes=(*notes, *layout.notes)))
    collector.add(pieces_of(data))
    sheet = collector.sheet()

    def load(at: int) -> Column:
        column = sheet.load(at)
        if percentages.isdisjoint(column.values):
            return column
        return replace(column, decimal=".", stores_shares=True)

    return replace(sheet, load=load) if percentages else sheet


def _pages(stream: IO[bytes], request: Request) -> list[_Page]:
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
            pages = _streamed_pages(stream, names)
        else:
            pages = [_dense_page(book.get_sheet_by_name(name)) for name in names]
    except CalamineError as error:
        raise GpubnError(f"Cannot read {source} as a workbook: {error}.") from error
    return [page for page in pages if page.size]


def _dense_page(sheet: Any) -> _Page:
    def rows() -> Rows:
        return _filled(enumerate(sheet.to_python(), sheet.start[0]))

    return _Page(sheet.name, sheet.height * sheet.width, rows, (sheet.start or (0, 0))[1])


def _streamed_pages(stream: IO[bytes], names: list[str]) -> list[_Page]:
    """openpyxl is several times slower, but holds one row at a time."""
    import openpyxl
    from openpyxl.cell.cell import ERROR_CODES

    pages = []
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
            pages.append(_Page(sheet.title, size, rows.copy))
    return pages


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


def _filled(numbered: Iterable[tuple[int, Sequence[Any]]]) -> Rows:
    rows = {}
    for number, cells in numbered:
        row = [str(cell) if isinstance(cell, bool) else plain(cell) for cell in cells]
        while row and row[-1] == "":
            row.pop()
        if row:
            rows[number] = row
    return rows


def _drop_stray_cells(rows: Rows) -> list[str]:
    """Remove last rows that hold one cell, far below a wider table, and say so."""
    numbers, notes = list(rows), []
    while len(numbers) > 2 and numbers[-1] - numbers[-2] > _STRAY_DISTANCE:
        *before, cell = rows[numbers[-1]]
        if before.count("") < len(before) or all(len(row) == 1 for row in rows.values()):
            break
        del rows[numbers[-1]]
        notes.append(
            f"Left out the cell {cell!r} in row {numbers.pop() + 1:,}, far below the table."
        )
    return notes


def _rectangle(rows: list[list[Any]]) -> list[list[Any]]:
    """Rows of one length, without the columns that are empty throughout."""
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell != ""})
    whole = len(used) if used and used[-1] == len(used) - 1 else None
    return [
        row if len(row) == whole else [row[at] if at < len(row) else "" for at in used]
        for row in rows
    ]
