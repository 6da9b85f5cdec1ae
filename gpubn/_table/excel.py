"""Excel and OpenDocument workbooks."""

from dataclasses import replace
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook

from gpubn._errors import GpubnError
from gpubn._names import NameIndex, listing
from gpubn._table.collector import Collector, pieces_of
from gpubn._table.column import Sheet
from gpubn._table.labels import plain
from gpubn._table.layout import SAMPLE_ROWS, extent, find_layout


def read_excel(stream: IO[bytes], source: str, sheet: str | None, has_header: bool) -> Sheet:
    """The sheet with this name or, by default, the one with the most cells."""
    try:
        book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        if sheet is not None:
            names = [names[NameIndex(names, "sheet").position(sheet, source)]]
        pages = [page for page in map(book.get_sheet_by_name, names) if page.height]
    except CalamineError as error:
        raise GpubnError(
            f"Cannot read {source} as a workbook: {error}. If it is a zip archive, unpack it."
        ) from error
    page = max(pages, key=lambda page: page.height * page.width, default=None)
    cells = ([str(plain(cell)) for cell in row] for row in (page.to_python() if page else ()))
    rows = [row for row in cells if extent(row)]
    layout = find_layout(rows[:SAMPLE_ROWS], has_header, source)
    # A number cell comes with a point, whatever the texts around it use.
    layout = replace(layout, decimal=layout.decimal and ".")
    if page is not None and len(pages) > 1:
        others = listing(other.name for other in pages if other is not page)
        note = f"Read the largest sheet, {page.name!r}. For {others}, pass sheet=."
        layout = replace(layout, notes=(note, *layout.notes))
    collector = Collector(source, layout)
    collector.add(pieces_of(rows[layout.start :]))
    return collector.sheet()
