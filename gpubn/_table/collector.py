"""Gathering a file's text cells block by block, at about a byte each."""

import pickle
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from tempfile import SpooledTemporaryFile
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Flags
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._table.column import UNNAMED, Column, Origin, Picks, Sheet, pick_type
from gpubn._table.formulas import unescape
from gpubn._table.layout import Layout

# One column of one block: its distinct texts, and a position among them for each row.
Piece: TypeAlias = tuple[list[str], Picks]

_FEW_TEXTS = 512
_TEXTS_IN_PYTHON = 200_000
_SPOOLED_BYTES = 1 << 24


def pieces_of(rows: Sequence[Sequence[str]]) -> list[Piece]:
    """Rows of equal length as a piece for each column."""
    pieces = []
    for cells in zip(*rows, strict=True):
        place_of = {text: place for place, text in enumerate(dict.fromkeys(cells))}
        picks = np.fromiter(map(place_of.__getitem__, cells), pick_type(len(place_of)), len(cells))
        pieces.append((list(place_of), picks))
    return pieces


class Collector:
    """Pieces with many texts, such as measurements, wait in a temporary file."""

    def __init__(self, source: str, layout: Layout) -> None:
        self._source, self._layout = source, layout
        self._pieces: list[list[Piece | int]] = [[] for _ in layout.names]
        self._n_texts = [0] * len(layout.names)
        self._has_text = [False] * len(layout.names)
        self._n_rows = self._n_blank = 0
        self._spool = SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def add(self, block: Sequence[Piece]) -> None:
        if not block:
            return
        if (blank := _blank_rows(block)) is not None:
            self._n_blank += int(blank.sum())
            block = [(texts, picks[~blank]) for texts, picks in block]
        for at, piece in enumerate(block):
            texts = piece[0]
            self._has_text[at] = self._has_text[at] or any(map(str.strip, texts))
            self._n_texts[at] += len(texts)
            self._pieces[at].append(piece if len(texts) <= _FEW_TEXTS else self._put_aside(piece))
        self._n_rows += len(block[0][1])
        work = f"Reading more than {self._n_rows:,} rows of {self._source}"
        require_memory(2 * self._n_rows * len(block), work, "Use fewer rows or columns.")

    def _put_aside(self, piece: Piece) -> int:
        offset = self._spool.tell()
        pickle.dump(piece, self._spool)
        return offset

    def _fetch(self, piece: Piece | int) -> Piece:
        if not isinstance(piece, int):
            return piece
        self._spool.seek(piece)
        fetched: Piece = pickle.load(self._spool)
        return fetched

    def sheet(self) -> Sheet:
        if not self._n_rows:
            raise GpubnError(
                f"{self._source} has a header but no rows. "
                "If its one line is data, pass header=False (--no-header)."
            )
        layout = self._layout
        # A separator at the start or end of every line makes a column with no name and no text.
        kept = [at for at, name in enumerate(layout.names) if name or self._has_text[at]]
        names: list[Name] = [
            unescape(layout.names[at]) or (f"{UNNAMED}{place}" if layout.has_header else place)
            for place, at in enumerate(kept)
        ]
        notes = layout.notes
        if self._n_blank:
            notes += (f"Left out the rows in which every cell is empty: {self._n_blank:,}.",)

        def load(at: int) -> Column:
            return replace(self._column(names[at], kept[at]), decimal=layout.decimal)

        return Sheet(names, self._n_rows, load, notes=notes)

    def _column(self, name: Name, at: int) -> Column:
        pieces = map(self._fetch, self._pieces[at])
        if self._n_texts[at] > _TEXTS_IN_PYTHON:
            from gpubn._table.arrow import from_pieces

            return from_pieces(name, pieces)
        place_of: dict[str, int] = {}
        parts = []
        for texts, picks in pieces:
            places = [place_of.setdefault(text, len(place_of)) for text in texts]
            parts.append(np.array(places, pick_type(len(place_of))).take(picks))
        return Column(name, list(map(unescape, place_of)), np.concatenate(parts), Origin.FILE)


def _blank_rows(block: Sequence[Piece]) -> Flags | None:
    """The rows that have no text in any cell, unless some column is full."""
    if any(all(map(str.strip, texts)) for texts, _ in block):
        return None
    blank = (np.array([not text.strip() for text in texts])[picks] for texts, picks in block)
    return reduce(np.logical_and, blank)
