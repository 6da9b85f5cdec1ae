"""CSV and its relatives. A look at the first lines finds the layout, and Arrow reads the rows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import dropwhile, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpubn._errors import GpubnError
from gpubn._memory import allowed_memory
from gpubn._notes import Level, Note
from gpubn._table.file_options import Request
from gpubn._table.raw import RawTable
from gpubn._table.readers.buffers import as_indices, text_bytes
from gpubn._table.readers.collector import Collector, Piece
from gpubn._table.readers.few_texts import encode_lines, encode_texts, pays_to_compile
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
from gpubn._threads import in_order, usable_threads

if TYPE_CHECKING:
    from _csv import Reader

# A quoted cell that runs on for longer than this is taken for a quote that is never closed.
_MAX_CELL_CHARS = 1 << 17
_MAX_HEAD_LINES = 1000
_WIDE = 1024
_MIN_BLOCK_CHARS = 1 << 16
# Blocks in flight get a quarter of the allowed memory, and each takes 8 bytes for a character.
_MEMORY_A_CHAR = 32
_BYTES_A_CELL = 4
_CODED = pa.dictionary(pa.int32(), pa.string())
_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9])")
# Excel takes the separator from such a first line.
_SEP_LINE = re.compile(r'(?i)"?sep=([\t -!#-~])"?[,;\t ]*\n')
_QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"?'


def read_delimited(text: Text, request: Request, block_chars: int = 1 << 22) -> RawTable:
    """The file is parsed in blocks of about `block_chars` characters, if memory allows."""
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
    collector = Collector(request, layout, lists_all=False)
    blocks = _Blocks(text, sep, layout, block_chars, collector.has_many)
    with closing(iter(blocks)) as parsed:
        for pieces in parsed:
            collector.add(pieces)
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


class _Lines(NamedTuple):
    text: str
    # The number of the first, and how many they are.
    first: int
    size: int


class _Parsed(NamedTuple):
    # The rows that have the right number of cells, and the others.
    pieces: list[Piece]
    misfits: list[arrow_csv.InvalidRow]
    ends_in_quotes: bool = False


class _Blocks:
    """The rows below the header, a few megabytes at a time.

    Threads parse the blocks ahead, in the hope that none starts inside a quoted cell.
    """

    def __init__(
        self, text: Text, sep: str, layout: Layout, n_chars: int, has_many: Callable[[int], bool]
    ) -> None:
        self._text, self._sep, self._layout, self._has_many = text, sep, layout, has_many
        self._width = len(layout.names)
        room = allowed_memory() // _MEMORY_A_CHAR
        self._threads = min(usable_threads(None), room // _MIN_BLOCK_CHARS)
        # Wide tables take larger blocks, since each column of a block costs some Python.
        n_chars = n_chars * max(_WIDE, self._width) // _WIDE
        self._n_chars = min(n_chars, max(room // (self._threads + 1), _MIN_BLOCK_CHARS))
        self._ahead: deque[_Lines] = deque()
        # Arrow lets its input end inside quotes. This row is put last, and has one cell too many,
        # so Arrow reports it as a misfit unless an open quote has swallowed it.
        self._end_mark = sep * self._width + "\0"
        self._first_line = 0
        self.notes: list[Note] = []

    def __iter__(self) -> Generator[list[Piece], None, None]:
        while (parsed := (yield from self._until_open_quote())) is not None:
            lines = self._ahead.popleft()
            self._text.unread("".join(later.text for later in self._ahead))
            self._ahead.clear()
            block, self._first_line = lines.text, lines.first
            while parsed.ends_in_quotes:
                block += self._rest_of_quote(block, parsed.misfits)
                parsed = self._parse(block)
            yield self._pieces(block, parsed)

    def _until_open_quote(self) -> Generator[list[Piece], None, _Parsed | None]:
        with closing(in_order(self._parse_lines, self._read_ahead(), self._threads)) as blocks:
            for parsed in blocks:
                if parsed.ends_in_quotes:
                    return parsed
                block, self._first_line, _ = self._ahead.popleft()
                yield self._pieces(block, parsed)
        return None

    def _read_ahead(self) -> Iterator[_Lines]:
        while True:
            line = self._text.line
            if not (block := self._text.block(self._n_chars)):
                return
            self._ahead.append(lines := _Lines(block, line + 1, self._text.line - line))
            yield lines

    def _pieces(self, block: str, parsed: _Parsed) -> list[Piece]:
        repaired = self._repaired(block, parsed.misfits) if parsed.misfits else None
        pieces = (parsed if repaired is None else self._parse(repaired)).pieces
        if '"' in block and not self.notes and self._width > 1:
            self.notes += islice(self._swallowed_rows(pieces, block), 1)
        return pieces

    def _parse_lines(self, lines: _Lines) -> _Parsed:
        if self._sep != " " and (
            columns := encode_lines(lines.text.encode(), self._sep, lines.size, self._width)
        ):
            return _Parsed([Piece(*column) for column in columns], [])
        return self._parse(lines.text)

    def _parse(self, block: str) -> _Parsed:
        misfits = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        raw = (_without_padding(block, self._sep) + self._end_mark).encode()
        names = [str(at) for at in range(self._width)]
        few = pa.string() if pays_to_compile(len(raw) // _BYTES_A_CELL) else _CODED
        types = {name: pa.string() if self._has_many(at) else few for at, name in enumerate(names)}
        table = arrow_csv.read_csv(
            pa.BufferReader(raw),
            arrow_csv.ReadOptions(column_names=names, block_size=len(raw) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=self._sep, newlines_in_values='"' in block, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(column_types=types, check_utf8=False),
        )
        if not misfits or misfits[-1].text != self._end_mark:
            return _Parsed([], misfits[:-1], ends_in_quotes=True)
        rows, pieces = np.arange(table.num_rows, dtype=np.int32), []
        for at, column in enumerate(table.itercolumns() if len(rows) else ()):
            texts = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            if texts.type == _CODED:
                pieces.append(
                    Piece(texts.dictionary, as_indices(texts.indices, len(texts.dictionary)))
                )
            else:
                pieces.append(
                    Piece(texts, rows, True) if self._has_many(at) else Piece(*encode_texts(texts))
                )
        return _Parsed(pieces, misfits[:-1])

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
        block = "\n" + _without_padding(block, self._sep)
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

    def _swallowed_rows(self, pieces: list[Piece], block: str) -> Iterator[Note]:
        """A note for each quoted cell whose lines would make whole rows without the quotes."""
        for at, (texts, *_) in enumerate(pieces):
            # The texts that come as a list are from single lines.
            if isinstance(texts, list) or b"\n" not in text_bytes(texts)[0].tobytes():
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
