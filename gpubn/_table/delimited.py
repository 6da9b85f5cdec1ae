"""CSV and its relatives, read in blocks.

Python's csv module defines what a file means, and words the errors. Arrow reads those large
blocks that are regular enough for the two to agree.
"""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from gpubn._errors import GpubnError
from gpubn._table.collector import Collector, Piece, pieces_of
from gpubn._table.column import Sheet, pick_type
from gpubn._table.layout import SAMPLE_ROWS, Layout, extent, find_layout
from gpubn._table.separators import find_separator, sample_rows, split
from gpubn._table.text import Text

_BLOCK_CHARS = 1 << 22
# Below this, importing Arrow takes longer than it saves.
_ARROW_CHARS = 1 << 18


def read_delimited(text: Text, sep: str | None, has_header: bool) -> Sheet:
    head = text.peek(SAMPLE_ROWS)
    sep = sep or find_separator(head, has_header, text.source)
    layout = _with_row_names(
        find_layout(sample_rows(head, sep), has_header, text.source), head, sep
    )
    collector = Collector(text.source, layout)
    above = split(text, sep)
    for _ in range(layout.start):
        next(above)
    # Wide tables take larger blocks, since each column of a block costs some Python.
    while block := text.block(max(_BLOCK_CHARS, 2048 * len(layout.names))):
        fast = _with_arrow(block, sep, len(layout.names)) if len(block) >= _ARROW_CHARS else None
        collector.add(fast or _with_python(block, text, sep, layout))
    return collector.sheet()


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


def _with_python(block: str, text: Text, sep: str, layout: Layout) -> list[Piece]:
    lines = io.StringIO(block).readlines()
    before, width = text.line - len(lines), len(layout.names)
    rows, done = [], 0

    def unclosed() -> GpubnError:
        where = f"line {before + done + 1:,} of {text.source}"
        return GpubnError(f"A double quote in {where} is never closed. Close it or remove it.")

    def past_the_end() -> Iterator[str]:
        raise unclosed()
        yield

    # The block's last row may go on in the rest of the file, inside quotes.
    reader = split(chain(lines, text, past_the_end()), sep)
    try:
        for row in reader:
            if len(row) == width:
                rows.append(row)
            elif extent(row):
                rows.append(list(layout.fit(row, f"line {before + done + 1:,} of {text.source}")))
            if (done := reader.line_num) >= len(lines):
                break
    except csv.Error as error:  # A cell has swallowed more than a hundred thousand characters.
        raise unclosed() from error
    return pieces_of(rows)


def _with_arrow(block: str, sep: str, width: int) -> list[Piece] | None:
    """None unless every line is one whole row."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    last_line = block[block.rfind("\n", 0, -1) + 1 :]
    if last_line.count('"') % 2 or ('"' in block and sep != " " and ' "' in block):
        return None
    if sep == " " and any(odd in block for odd in ("  ", "\t", " \n", "\n ")):
        return None
    raw, names = block.encode(), [str(at) for at in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(raw),
            arrow_csv.ReadOptions(column_names=names, block_size=len(raw) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=sep),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != block.count("\n"):
        return None
    pieces = []
    for column in table.itercolumns():
        coded = column.chunk(0)
        texts = coded.dictionary.to_pylist()
        # Unlike to_numpy, this does not import pandas.
        pieces.append((texts, np.from_dlpack(coded.indices).astype(pick_type(len(texts)))))
    return pieces
