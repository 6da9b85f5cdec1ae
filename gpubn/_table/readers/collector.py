"""Gathering a file's cells block by block: at a byte each for states, and on disk past memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError
from gpubn._memory import allowed_memory
from gpubn._names import Name
from gpubn._notes import Note
from gpubn._spill import Spill
from gpubn._table.file_options import Request
from gpubn._table.raw import (
    UNNAMED,
    Indices,
    Origin,
    RawColumn,
    RawTable,
    index_type,
    joined_indices,
    row_slices,
)
from gpubn._table.readers.buffers import arrow_indices, arrow_texts
from gpubn._table.readers.layout import Layout, header_note, skipped_note
from gpubn._table.types.labels import label_order
from gpubn._table.writing import unescape

# Past this many different texts a column holds measurements or identifiers, and stays in Arrow.
_MAX_LISTED = 4096
_MAX_SORTED = 128
# Blocks go to disk whenever they fill this share of the allowed memory.
_HELD_SHARE = 0.25
# What Python takes to hold one column of one block.
_BYTES_A_PIECE = 400
# In fewer rows, a label that occurs once need not be out of place.
_MIN_JOINED_ROWS = 20


class Piece(NamedTuple):
    """One column of one block: its cells, and a position among them for each row."""

    cells: list[Any] | pa.Array
    indices: Indices
    # Whether `cells` has one for each row, since they are too many to look for those that repeat.
    has_many: bool = False

    def listed(self) -> list[Any]:
        return self.cells if isinstance(self.cells, list) else self.cells.to_pylist()

    def texts(self) -> pa.Array:
        """One for each row."""
        cells = arrow_texts(self.cells) if isinstance(self.cells, list) else self.cells
        is_same = np.array_equal(self.indices, np.arange(len(cells)))
        return cells if is_same else cells.take(arrow_indices(self.indices))

    def holding(self, texts: Collection[str]) -> Flags | None:
        """The rows whose cell is one of `texts`, spaces aside, if there are any."""
        if isinstance(self.cells, list) or not (self.has_many or len(self.cells) > _MAX_LISTED):
            places = [at for at, cell in enumerate(self.listed()) if str(cell).strip() in texts]
        else:
            from gpubn._table.readers.many_texts import places_of

            places = places_of(texts, self.cells)
        if len(places) == 1:
            return np.asarray(self.indices == places[0])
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


class _Listed(NamedTuple):
    """Rows with a dictionary of their own, of which `places` has the positions in the column's."""

    places: Indices
    indices: Indices


_Chunk: TypeAlias = "_Listed | pa.Array"


class _Cells:
    """One column so far. Once its texts are too many to list, each row keeps its own."""

    def __init__(self, max_listed: float) -> None:
        self.has_many, self._max_listed = False, max_listed
        self._place_of: dict[Any, int] = {}
        # The first ones may be on disk. `_starts` also has the end of the last.
        self._chunks: list[Callable[[], _Chunk]] = []
        self._starts, self._n_spilled = [0], 0

    def add(self, piece: Piece) -> int:
        """Returns the number of bytes taken."""
        place_of = self._place_of
        self._starts.append(self._starts[-1] + len(piece.indices))
        self.has_many |= len(piece.cells) > self._max_listed
        if not self.has_many:
            places = [place_of.setdefault(cell, len(place_of)) for cell in piece.listed()]
            self.has_many = len(place_of) > self._max_listed
            # The indices may be a view of all the block's, with those of unwanted columns.
            chunk = _Listed(np.array(places, np.int32), piece.indices.copy())
            self._chunks.append(lambda: chunk)
            return _BYTES_A_PIECE + chunk.places.nbytes + chunk.indices.nbytes
        texts = piece.texts()
        self._chunks.append(lambda: texts)
        return _BYTES_A_PIECE + int(texts.nbytes)

    def move_to(self, spill: Spill) -> None:
        """The chunks in memory go as one, so that little is left to record where they are."""
        first = self._n_spilled
        chunks = list(self._within(slice(self._starts[first], None)))
        if self.has_many:
            joined = self._texts(chunks).cast(pa.large_string()).combine_chunks()
        else:
            n_values = len(self._place_of)
            joined = _Listed(np.arange(n_values), joined_indices(chunks, n_values))
        self._chunks[first:] = [partial(spill.get, spill.put(joined))]
        del self._starts[first + 1 : -1]
        self._n_spilled += 1

    def has_text(self) -> bool:
        return self.has_many or any(str(cell).strip() for cell in self._place_of)

    def column(self, name: Name, rows: slice) -> RawColumn:
        if self.has_many:
            from gpubn._table.readers.many_texts import from_many_texts

            return from_many_texts(name, self._texts(self._within(rows)), Origin.FILE)
        cells = [unescape(cell) if isinstance(cell, str) else cell for cell in self._place_of]
        order = label_order(cells) if len(cells) <= _MAX_SORTED else np.arange(len(cells))
        moved = order.argsort()
        parts = [(moved[places], indices) for places, indices in self._within(rows)]
        indices = joined_indices(parts, len(cells))
        return RawColumn(name, [cells[at] for at in order], indices, Origin.FILE)

    def floats(self, rows: slice) -> Floats | None:
        if not self.has_many:
            return None
        from gpubn._table.readers.many_texts import plain_numbers

        return plain_numbers(self._texts(self._within(rows)))

    def _within(self, rows: slice) -> Iterator[_Chunk]:
        start, stop, _ = rows.indices(self._starts[-1])
        for at in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)):
            own = slice(max(start - self._starts[at], 0), stop - self._starts[at])
            chunk = self._chunks[at]()
            yield (
                chunk._replace(indices=chunk.indices[own])
                if isinstance(chunk, _Listed)
                else chunk[own]
            )

    def _texts(self, chunks: Iterable[_Chunk]) -> pa.ChunkedArray:
        texts = [
            Piece(self._listed, x.places[x.indices]).texts() if isinstance(x, _Listed) else x
            for x in chunks
        ]
        # Only what went to disk has long offsets.
        if any(x.type != pa.string() for x in texts):
            return pa.chunked_array([x.cast(pa.large_string()) for x in texts])
        return pa.chunked_array(texts, pa.string())

    @cached_property
    def _listed(self) -> pa.Array:
        """The texts from before they became too many."""
        return arrow_texts(list(self._place_of))


class Collector:
    """A text file is parsed once. Its blocks are kept, and columns are loaded from them."""

    def __init__(self, request: Request, layout: Layout, lists_all: bool = True) -> None:
        """Unless it `lists_all`, every cell is a text, and very many of them stay in Arrow."""
        self._source, self._layout = request.source, layout
        self._names = [unescape(name) for name in layout.names]
        self._columns = {
            at: _Cells(np.inf if lists_all else _MAX_LISTED)
            for at, name in enumerate(self._names)
            if not name or request.wanted(name)
        }
        self._max_bytes, self._spill = _HELD_SHARE * allowed_memory(), cache(Spill)
        self._n_rows = self._n_blank = self._n_headers = self._n_bytes = 0
        cases = (str, str.lower, str.upper, str.capitalize, str.title)
        self._spellings = {case(name) for name in layout.names for case in cases}
        # A row that is the header again, but in another order or letter case.
        self._other_header: int | None = None

    def has_many(self, at: int) -> bool:
        """Whether the column's further pieces may repeat their cells, since none will be listed."""
        return at in self._columns and self._columns[at].has_many

    def add(self, block: Sequence[Piece]) -> None:
        if not block or not len(block[0].indices):
            return
        block, n_blank = _without_rows([""] * len(block), block)
        self._n_blank += n_blank
        if self._layout.header_is_certain:
            block, n_headers = _without_rows(self._layout.names, block)
            self._n_headers += n_headers
            if self._other_header is None and (row := _row_of(self._spellings, block)) is not None:
                self._other_header = self._n_rows + row
        self._n_bytes += sum(column.add(block[at]) for at, column in self._columns.items())
        self._n_rows += len(block[0].indices)
        if self._n_bytes > self._max_bytes:
            for column in self._columns.values():
                column.move_to(self._spill())
            self._n_bytes = 0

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

        def of_rows(rows: slice) -> RawTable:
            def floats(at: int) -> Floats | None:
                return None if layout.decimal == "," else self._columns[kept[at]].floats(rows)

            n_rows = len(range(self._n_rows)[rows])
            return RawTable(
                names, n_rows, lambda at: self._column(kept[at], names[at], rows), floats=floats
            )

        return replace(
            of_rows(slice(None)),
            notes=(*layout.notes, *self._notes()),
            split=lambda size: map(of_rows, row_slices(self._n_rows, size)),
        )

    def _column(self, at: int, name: Name, rows: slice) -> RawColumn:
        column = self._columns[at].column(name, rows)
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
        if (rows := piece.holding({text})) is None or not (found := found & rows).any():
            return block, 0
    return [piece._replace(indices=piece.indices[~found]) for piece in block], int(found.sum())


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
