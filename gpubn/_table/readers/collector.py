"""Gathering a file's cells block by block, at about a byte each."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpubn._arrays import Flags
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._notes import Note
from gpubn._table.file_options import Request
from gpubn._table.raw import UNNAMED, Indices, Origin, RawColumn, RawTable, block_runs, index_type
from gpubn._table.readers.layout import Layout, header_note, skipped_note
from gpubn._table.writing import unescape

# Past this many different texts a column holds measurements or identifiers, and stays in Arrow.
_MAX_LISTED = 4096
# In fewer rows, a label that occurs once need not be out of place.
_MIN_JOINED_ROWS = 20


class Piece(NamedTuple):
    """One column of one block: its distinct cells, and a position among them for each row."""

    cells: list[Any] | pa.Array
    indices: Indices

    def listed(self) -> list[Any]:
        return self.cells if isinstance(self.cells, list) else self.cells.to_pylist()

    def holding(self, texts: Collection[str]) -> Flags | None:
        """The rows whose cell is one of `texts`, spaces aside, if there are any."""
        if isinstance(self.cells, list) or len(self.cells) <= _MAX_LISTED:
            places = [at for at, cell in enumerate(self.listed()) if str(cell).strip() in texts]
        else:
            from gpubn._table.readers.many_texts import places_of

            places = places_of(texts, self.cells)
        return np.isin(self.indices, places) if places else None


def pieces_of(rows: Sequence[Sequence[Any]]) -> list[Piece]:
    """Rows of equal length as a piece for each column."""
    pieces = []
    for cells in zip(*rows, strict=True):
        place_of = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        indices = np.fromiter(
            map(place_of.__getitem__, cells), index_type(len(place_of)), len(cells)
        )
        pieces.append(Piece(list(place_of), indices))
    return pieces


class _Cells:
    """One column so far. Once its texts are too many to list, blocks are kept compressed."""

    def __init__(self) -> None:
        self._place_of: dict[Any, int] = {}
        self._parts: list[Indices] = []
        self._compressed: list[pa.Buffer] = []

    def add(self, piece: Piece) -> int:
        """Returns the number of bytes taken."""
        place_of = self._place_of
        many = self._compressed or max(len(piece.cells), len(place_of)) > _MAX_LISTED
        if many and not isinstance(piece.cells, list):
            from gpubn._table.readers.many_texts import compress

            self._compressed.append(compress(piece.cells, piece.indices))
            return int(self._compressed[-1].size)
        places = [place_of.setdefault(cell, len(place_of)) for cell in piece.listed()]
        self._parts.append(np.array(places, index_type(len(place_of))).take(piece.indices))
        return self._parts[-1].nbytes

    def has_text(self) -> bool:
        return bool(self._compressed) or any(str(cell).strip() for cell in self._place_of)

    def column(self, name: Name, blocks: range) -> RawColumn:
        cells = [unescape(cell) if isinstance(cell, str) else cell for cell in self._place_of]
        listed = self._parts[blocks.start : blocks.stop]
        indices = np.concatenate(listed or [np.empty(0, np.int8)])
        skip = len(self._parts)
        if not (compressed := [self._compressed[at - skip] for at in blocks if at >= skip]):
            return RawColumn(name, cells, indices, Origin.FILE)
        from gpubn._table.readers.many_texts import from_compressed

        return from_compressed(name, list(self._place_of), indices, compressed)


class Collector:
    """A text file is parsed once. Its blocks are kept, and columns are loaded from them."""

    def __init__(self, request: Request, layout: Layout) -> None:
        self._source, self._layout = request.source, layout
        self._names = [unescape(name) for name in layout.names]
        self._columns = {
            at: _Cells() for at, name in enumerate(self._names) if not name or request.wanted(name)
        }
        self._sizes: list[int] = []
        self._n_rows = self._n_blank = self._n_headers = self._n_bytes = 0
        cases = (str, str.lower, str.upper, str.capitalize, str.title)
        self._spellings = {case(name) for name in layout.names for case in cases}
        # A row that is the header again, but in another order or letter case.
        self._other_header: int | None = None

    def add(self, block: Sequence[Piece]) -> None:
        if not block:
            return
        block, n_blank = _without_rows([""] * len(block), block)
        self._n_blank += n_blank
        if self._layout.header_is_certain:
            block, n_headers = _without_rows(self._layout.names, block)
            self._n_headers += n_headers
            if self._other_header is None and (row := _row_of(self._spellings, block)) is not None:
                self._other_header = self._n_rows + row
        self._n_bytes += sum(column.add(block[at]) for at, column in self._columns.items())
        self._sizes.append(len(block[0].indices))
        self._n_rows += self._sizes[-1]
        require_memory(
            self._n_bytes + self._n_rows * len(self._columns),
            f"Reading more than {self._n_rows:,} rows of {self._source}",
            "Use fewer rows, or choose columns with columns=.",
        )

    def table(self) -> RawTable:
        if not self._n_rows:
            raise GpubnError(
                f"{self._source} has a header but no rows. "
                "If its one line is data, pass header=False."
            )
        layout = self._layout
        # A separator at the start or end of every line makes a column with no name and no text.
        kept = [at for at, name in enumerate(self._names) if name or self._columns[at].has_text()]
        names: list[Name] = [
            self._names[at] or (f"{UNNAMED}{place}" if layout.has_header else place)
            for place, at in enumerate(kept)
        ]

        def of_blocks(blocks: range) -> RawTable:
            n_rows = sum(self._sizes[blocks.start : blocks.stop])
            return RawTable(names, n_rows, lambda at: self._column(kept[at], names[at], blocks))

        return replace(
            of_blocks(range(len(self._sizes))),
            notes=(*layout.notes, *self._notes()),
            split=lambda size: map(of_blocks, block_runs(self._sizes, size)),
        )

    def _column(self, at: int, name: Name, blocks: range) -> RawColumn:
        column = self._columns[at].column(name, blocks)
        if self._n_headers and isinstance(column.dictionary, list):
            # The column's name is in no row now, and must not make its numbers text.
            pairs = zip(column.dictionary, column.used(), strict=True)
            column = replace(column, dictionary=[cell if used else "" for cell, used in pairs])
        return replace(column, decimal=self._layout.decimal)

    def _notes(self) -> Iterator[Note]:
        if self._n_blank:
            yield skipped_note(
                f"Left out the rows in which every cell is empty: {self._n_blank:,}."
            )
        if self._n_headers:
            yield skipped_note(f"Left out the rows that repeat the header: {self._n_headers:,}.")
        if self._other_header is not None and self._n_rows >= _MIN_JOINED_ROWS:
            yield header_note(
                f"Data row {self._other_header + 1:,} looks like the header again, in another "
                "order or letter case, so the rows below it may stand in the wrong columns. Join "
                "such files by name, as pandas.concat does, or leave it out with skip_rows=."
            )


def _without_rows(texts: Sequence[str], block: Sequence[Piece]) -> tuple[Sequence[Piece], int]:
    """Remove the rows that hold these texts, one in each column, and count them."""
    found = np.ones(len(block[0].indices), np.bool_)
    for text, piece in sorted(zip(texts, block, strict=True), key=lambda pair: len(pair[1].cells)):
        if (rows := piece.holding({text})) is None:
            return block, 0
        found &= rows
    return [Piece(cells, indices[~found]) for cells, indices in block], int(found.sum())


def _row_of(names: Collection[str], block: Sequence[Piece]) -> int | None:
    """The first of a few rows that hold only these names, where no other row holds any."""
    found = None
    for piece in sorted(block, key=lambda piece: len(piece.cells)):
        rows = piece.holding(names)
        if rows is None or not 0 < 10 * rows.sum() <= len(rows):
            return None
        if found is not None and not np.array_equal(rows, found):
            return None
        found = rows
    return None if found is None else int(found.argmax())
