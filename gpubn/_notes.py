"""What gpubn did to a table or a search, or doubts about it, for people and for code alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import Any

from gpubn._errors import warn
from gpubn._names import Name

_NOTES_IN_WARNING = 20
_COLUMNS_IN_LINE = 3
# How a kind of routine note on one column is put when it holds for several.
_OF_SEVERAL = {
    "missing": "{} have missing values.",
    "binned": "{} were cut into bins.",
    "constant": "{} never vary, so they can have no edge.",
}
_HEARD: ContextVar[list[Note] | None] = ContextVar("routine notes", default=None)


class Level(IntEnum):
    # The user asked for the step, or it is a plain fact about the run.
    INFO = 0
    # A choice that gpubn makes unasked on most tables, such as a column's scale.
    ROUTINE = 1
    # Something may be wrong. Only this raises a warning.
    DOUBT = 2


class Note(str):
    """A whole sentence, which code tells from others by its attributes and never by its words.

    Attributes:
        kind: What it is about, such as `"binned"` or `"few_rows"`.
        level: How much attention it needs.
        columns: The columns that it concerns.
    """

    kind: str
    level: Level
    columns: tuple[Name, ...]

    def __new__(cls, text: str, kind: str, level: Level, columns: Iterable[Name] = ()) -> Note:
        note = super().__new__(cls, text)
        note.kind, note.level, note.columns = kind, level, tuple(columns)
        return note

    def __getnewargs__(self) -> tuple[Any, ...]:
        return str(self), self.kind, self.level, self.columns


def doubts(notes: Iterable[Note]) -> list[Note]:
    return [note for note in notes if note.level is Level.DOUBT]


def condensed(notes: Iterable[Note]) -> list[Note]:
    """The notes, with one for each kind of routine step in place of one for each column."""
    groups: dict[str, list[Note]] = {}
    for note in dict.fromkeys(notes):
        is_merged = note.level is Level.ROUTINE and note.kind in _OF_SEVERAL
        groups.setdefault(note.kind if is_merged else note, []).append(note)
    return [_merged(group) if group[1:] else group[0] for group in groups.values()]


def _merged(notes: list[Note]) -> Note:
    kind, columns = notes[0].kind, list(dict.fromkeys(x for note in notes for x in note.columns))
    if len(columns) < 2:
        return notes[0]
    is_short = len(columns) <= _COLUMNS_IN_LINE
    subject = ", ".join(map(repr, columns)) if is_short else f"{len(columns):,} columns"
    return Note(_OF_SEVERAL[kind].format(subject), kind, Level.ROUTINE, columns)


def routine_line(notes: Iterable[Note]) -> str:
    """What was chosen unasked. Of choices that were made again, as in each fold, the last."""
    return " ".join({x.kind: x for x in condensed(notes) if x.level is Level.ROUTINE}.values())


def announce(notes: Iterable[Note]) -> None:
    """Raise one warning for all the doubts. Routine notes go only to `heard_notes`."""
    notes = list(notes)
    if (heard := _HEARD.get()) is not None:
        heard += notes
    if found := doubts(notes):
        more = len(found) - _NOTES_IN_WARNING
        rest = [f"The notes list {more:,} more doubts."] * (more > 0)
        warn("\n".join([*found[:_NOTES_IN_WARNING], *rest]))


@contextmanager
def heard_notes() -> Iterator[list[Note]]:
    """Collect what this thread announces, for a command whose result keeps no notes."""
    token = _HEARD.set(heard := list[Note]())
    try:
        yield heard
    finally:
        _HEARD.reset(token)
