"""CSV and its relatives. A look at the first lines finds the layout, and Arrow reads the rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpubn._errors import GpubnError
from gpubn._notes import Level, Note
from gpubn._table.file_options import Request
from gpubn._table.raw import RawTable, index_type
from gpubn._table.readers.collector import Collector, Piece
from gpubn._table.readers.layout import (
    SAMPLE_ROWS,
    Layout,
    Row,
    extent,
    find_layout,
    title_rows,
    usual_length,
)
from gpubn._table.readers.text import Text

if TYPE_CHECKING:
    from _csv import Reader

# A quoted cell that runs on for longer than this is taken for a quote that is never closed.
_MAX_CELL_CHARS = 1 << 17
_MAX_HEAD_LINES = 1000
_WIDE = 2048
_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9])")
# Excel takes the separator from such a first line.
_SEP_LINE = re.compile(r'(?i)"?sep=([\t -!#-~])"?[,;\t ]*\n')
_QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"?'


def read_delimited(text: Text, request: Request, block_chars: int = 1 << 22) -> RawTable:
    """The file is parsed in blocks of about `block_chars` characters."""
    reading, head = request.reading, text.peek(SAMPLE_ROWS)
    # Comments and cells of several lines take many lines and make few rows.
    if any(line.startswith("#") or line.count('"') % 2 for line in head):
        head = text.peek(_MAX_HEAD_LINES)
    declared = _SEP_LINE.fullmatch(head[0]) if head else None
    if declared:
        head[0] = "\n"  # The other rows keep their numbers.
    sep = (
        reading.sep
        or (declared and declared[1])
        or _find_separator(head, reading.header, text.source)
    )
    layout = _with_row_names(find_layout(_sample_rows(head, sep), request), head, sep)
    above = _rows(text, sep)
    for _ in range(layout.start):
        next(above)
    collector, blocks = Collector(request, layout), _Blocks(text, sep, layout, block_chars)
    for table in blocks:
        collector.add([_piece(column.chunk(0)) for column in table.itercolumns()])
    raw = collector.table()
    return replace(raw, notes=(*raw.notes, *blocks.notes))


class _Split(NamedTuple):
    sep: str
    # The rows, title included, that do not have the usual number of cells.
    misfits: int
    width: int


def _rows(lines: Iterable[str], sep: str) -> "Reader":
    """Under a space, any run of spaces is one separator."""
    if sep == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _sample_rows(lines: Sequence[str], sep: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # Reading the whole file reports it, with its line.
        rows.extend(_rows(lines, sep))
    return rows


def _try_separator(lines: Sequence[str], sep: str, has_header: bool) -> _Split | None:
    """How well `sep` makes a table of the lines; None if it leaves the top row in one piece."""
    rows = [row for row in _sample_rows(lines, sep) if extent(row)]
    if not rows:
        return None
    first, length = title_rows(rows, has_header), usual_length(rows)
    if len(rows[first]) < 2:
        return None
    # A trailing separator on the header alone, or on all but the header, is no misfit.
    misfits = sum(len(row) != length and extent(row) != extent(rows[first]) for row in rows)
    return _Split(sep, misfits, length)


def _find_separator(lines: Sequence[str], has_header: bool, source: str) -> str:
    """The separator under which most lines have the same number of cells."""
    lines = list(dropwhile(lambda line: line.startswith("#"), lines)) or lines
    text = _QUOTED.sub("", "".join(lines))
    splits = [
        found
        for sep in _SEPARATORS
        if sep in text and (found := _try_separator(lines, sep, has_header))
    ]
    # Labels often hold spaces, so a space separates only where nothing else does.
    spaced = _try_separator(lines, " ", has_header) if " " in text else None
    if not splits:
        return " " if spaced and spaced.misfits < len(lines) / 2 else ","
    commas_are_decimal = not re.search(r",(?! )", _DECIMAL_COMMA.sub("", text))
    fewest = min(each.misfits for each in splits)
    best = [each for each in splits if each.misfits == fewest]
    if len(best) > 1 and commas_are_decimal:
        best = [each for each in best if each.sep != ","]
    widest = max(best, key=lambda each: (each.sep == "\t", each.width))
    rivals = [each.sep for each in best if each.width == widest.width]
    if len(rivals) > 1 and widest.sep != "\t":
        raise GpubnError(
            f"{source} makes a table with either {rivals[0]!r} or {rivals[1]!r} as its separator. "
            "Say which with sep=."
        )
    return widest.sep


def _with_row_names(layout: Layout, head: list[str], sep: str) -> Layout:
    """R's write.table starts each row with a quoted name, for which the header has no cell."""
    lines = [line for line in head[layout.start :] if line.strip()]
    if not layout.has_header or len(lines) < 2 or not all(line[0] == '"' for line in lines):
        return layout
    rows = _sample_rows(lines, sep)
    one_more = all(extent(row) == len(layout.names) + 1 for row in rows)
    if one_more and len({row[0] for row in rows}) == len(rows):
        return replace(layout, names=["", *layout.names])
    return layout


def _piece(cells: pa.DictionaryArray) -> Piece:
    texts = cells.dictionary
    # Unlike to_numpy, this does not import pandas.
    return Piece(texts, np.from_dlpack(cells.indices).astype(index_type(len(texts))))


class _Blocks:
    """The rows below the header, as Arrow tables of a few megabytes each."""

    def __init__(self, text: Text, sep: str, layout: Layout, n_chars: int) -> None:
        self._text, self._sep, self._layout = text, sep, layout
        self._width = len(layout.names)
        # Wide tables take larger blocks, since each column of a block costs some Python.
        self._n_chars = n_chars * max(_WIDE, self._width) // _WIDE
        # Arrow lets its input end inside quotes. This row is put last, and has one cell too many,
        # so Arrow reports it as a misfit unless an open quote has swallowed it.
        self._end_mark = sep * self._width + "\0"
        self._first_line = 0
        self.notes: list[Note] = []

    def __iter__(self) -> Iterator[pa.Table]:
        while True:
            self._first_line = self._text.line + 1
            if not (block := self._text.block(self._n_chars)):
                return
            if (table := self._table(block)).num_rows:
                yield table

    def _table(self, block: str) -> pa.Table:
        while True:
            block = _without_padding(block, self._sep)
            table, misfits = self._parse(block + self._end_mark)
            if misfits and misfits.pop().text == self._end_mark:
                break
            block += self._rest_of_quote(block, misfits)
        repaired = self._repaired(block, misfits)
        table = table if repaired is None else self._parse(repaired)[0]
        if '"' in block and not self.notes and self._width > 1:
            self.notes += islice(self._swallowed_rows(table, block), 1)
        return table

    def _parse(self, block: str) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        """The rows that have the right number of cells, and the others."""
        misfits = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        raw, names = block.encode(), [str(at) for at in range(self._width)]
        table = arrow_csv.read_csv(
            pa.BufferReader(raw),
            arrow_csv.ReadOptions(column_names=names, block_size=len(raw) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=self._sep, newlines_in_values='"' in block, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())),
                check_utf8=False,
            ),
        )
        return table, misfits

    def _rest_of_quote(self, block: str, misfits: list[arrow_csv.InvalidRow]) -> str:
        """The further lines that close the quoted cell in which a block ends."""
        lines, n_chars = [], 0
        for line in self._text:
            lines.append(line)
            n_chars += len(line)
            if '"' in line.replace('""', ""):
                return "".join(lines)
            if n_chars > _MAX_CELL_CHARS:
                break
        self._repaired(block, misfits)  # A fault further up is reported first.
        where = self._where(block, block.replace('""', "..").rfind('"'))
        raise GpubnError(f"A double quote in {where} is never closed. Close it or remove it.")

    def _repaired(self, block: str, misfits: list[arrow_csv.InvalidRow]) -> str | None:
        """The block without its surplus empty cells, if it has any. Other misfits are errors."""
        block = "\n" + block
        empty_cell = re.compile(rf'{re.escape(self._sep)}(?:"")?[^\S{re.escape(self._sep)}]*\Z')
        parts, done, searched = [], 0, 0
        for row in misfits:
            start = block.index(f"\n{row.text}\n", searched) + 1
            searched = start + len(row.text)
            if not row.text.replace(self._sep, "").replace('""', "").strip():
                continue
            text, surplus = row.text, row.actual_columns - self._width
            while surplus > 0 and (match := empty_cell.match(text, text.rfind(self._sep))):
                text, surplus = text[: match.start()], surplus - 1
            if surplus:
                where = self._where(block[1:], start - 1)
                raise self._ragged(where, row)
            parts += [block[done:start], text]
            done = searched
        return "".join([*parts, block[done:]]) if parts else None

    def _ragged(self, where: str, row: arrow_csv.InvalidRow) -> GpubnError:
        if row.text.startswith("#"):
            advice = "If such lines are comments, pass comment='#'."
        elif "\n" in row.text:
            advice = "A double quote makes it run on into the next lines. Close it or remove it."
        else:
            advice = (
                "Mend that line, leave it out with skip_rows=, put cells that hold the separator "
                "in double quotes, or name the separator with sep=."
            )
        top, n_cells = "header" if self._layout.has_header else "first row", row.actual_columns
        return GpubnError(
            f"Ragged rows: {where} has {n_cells} cell{'s' * (n_cells != 1)}, but the {top} has "
            f"{self._width}. It starts {row.text[:40]!r}. {advice}"
        )

    def _swallowed_rows(self, table: pa.Table, block: str) -> Iterator[Note]:
        """A note for each quoted cell whose lines would make whole rows without the quotes."""
        for at, column in enumerate(table.itercolumns()):
            texts = column.chunk(0).dictionary
            if b"\n" not in texts.buffers()[2].to_pybytes():
                continue
            for text in texts.to_pylist():
                n_seps = [line.count(self._sep) for line in text.split("\n")]
                if n_seps == [self._width - 1 - at, *[self._width - 1] * (len(n_seps) - 2), at]:
                    where = self._where(block, max(0, block.find(text.partition('"')[0])))
                    yield Note(
                        f"A double quote in {where} makes one cell of {len(n_seps):,} lines that "
                        "look like rows. If the quotes are part of the text, remove them.",
                        "quotes",
                        Level.DOUBT,
                    )

    def _where(self, block: str, offset: int) -> str:
        line = self._first_line + block.count("\n", 0, offset)
        return f"line {line:,} of {self._text.source}"


def _without_padding(block: str, sep: str) -> str:
    """Drop spaces that would hide an opening quote from Arrow or, as separators, make new cells."""
    if sep == " ":
        block = block.replace("\t", " ")
        if block.startswith(" ") or any(odd in block for odd in ("  ", " \n", "\n ")):
            return re.sub(rf"(?m)(?<![^ \n])({_QUOTED_CELL})|^ +| +$|(?<= ) +", r"\1", block)
    elif '"' in block and ' "' in block:
        return re.sub(rf"(?<![^{re.escape(sep)}\n]) *({_QUOTED_CELL})", r"\1", block)
    return block
