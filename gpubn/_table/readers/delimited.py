"""CSV and its relatives. A look at the first lines finds the layout, and Arrow reads the rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpubn._errors import GpubnError
from gpubn._table.column import RawTable, pick_type
from gpubn._table.readers.collector import Collector, Piece
from gpubn._table.readers.layout import SAMPLE_ROWS, Layout, extent, find_layout
from gpubn._table.readers.separators import find_separator, sample_rows, split
from gpubn._table.readers.text import Text
from gpubn._table.reading import Request

_BLOCK_CHARS = 1 << 22
# A quoted cell that runs on for longer than this is taken for a quote that is never closed.
_MAX_CELL_CHARS = 1 << 17
_MAX_HEAD_LINES = 1000
_QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"?'


def read_delimited(text: Text, request: Request) -> RawTable:
    reading, head = request.reading, text.peek(SAMPLE_ROWS)
    # Comments and cells of several lines take many lines and make few rows.
    if any(line.startswith("#") or line.count('"') % 2 for line in head):
        head = text.peek(_MAX_HEAD_LINES)
    sep = reading.sep or find_separator(head, reading.header, text.source)
    layout = _with_row_names(find_layout(sample_rows(head, sep), request), head, sep)
    above = split(text, sep)
    for _ in range(layout.start):
        next(above)
    collector, blocks = Collector(request, layout), _Blocks(text, sep, layout)
    for table in blocks:
        collector.add([_piece(column.chunk(0)) for column in table.itercolumns()])
    sheet = collector.sheet()
    return replace(sheet, notes=(*sheet.notes, *blocks.notes))


def _with_row_names(layout: Layout, head: list[str], sep: str) -> Layout:
    """R's write.table starts each row with a quoted name, for which the header has no cell."""
    lines = [line for line in head[layout.start :] if line.strip()]
    if not layout.has_header or len(lines) < 2 or not all(line[0] == '"' for line in lines):
        return layout
    rows = sample_rows(lines, sep)
    one_more = all(extent(row) == len(layout.names) + 1 for row in rows)
    if one_more and len({row[0] for row in rows}) == len(rows):
        return replace(layout, names=["", *layout.names])
    return layout


def _piece(cells: pa.DictionaryArray) -> Piece:
    texts = cells.dictionary
    # Unlike to_numpy, this does not import pandas.
    return Piece(texts, np.from_dlpack(cells.indices).astype(pick_type(len(texts))))


class _Blocks:
    """The rows below the header, as Arrow tables of a few megabytes each."""

    def __init__(self, text: Text, sep: str, layout: Layout) -> None:
        self._text, self._sep, self._layout = text, sep, layout
        self._width = len(layout.names)
        # Arrow lets its input end inside quotes. This row is put last, and has one cell too many,
        # so Arrow reports it as a misfit unless an open quote has swallowed it.
        self._end_mark = sep * self._width + "\0"
        self._first_line = 0
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[pa.Table]:
        # Wide tables take larger blocks, since each column of a block costs some Python.
        size = max(_BLOCK_CHARS, 2048 * self._width)
        while True:
            self._first_line = self._text.line + 1
            if not (block := self._text.block(size)):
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

    def _swallowed_rows(self, table: pa.Table, block: str) -> Iterator[str]:
        """A note for each quoted cell whose lines would make whole rows without the quotes."""
        for at, column in enumerate(table.itercolumns()):
            texts = column.chunk(0).dictionary
            if b"\n" not in texts.buffers()[2].to_pybytes():
                continue
            for text in texts.to_pylist():
                n_seps = [line.count(self._sep) for line in text.split("\n")]
                if n_seps == [self._width - 1 - at, *[self._width - 1] * (len(n_seps) - 2), at]:
                    where = self._where(block, max(0, block.find(text.partition('"')[0])))
                    yield (
                        f"A double quote in {where} makes one cell of {len(n_seps):,} lines that "
                        "look like rows. If the quotes are part of the text, remove them."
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
