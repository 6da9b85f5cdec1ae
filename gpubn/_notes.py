"""What gpubn did to a table or a search, or doubts about it, for people and for code alike."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from gpubn._errors import warn

if TYPE_CHECKING:
    from gpubn._names import Name

_NOTES_IN_WARNING = 20


class Level(IntEnum):
    # The user asked for the step, or it is a plain fact about the run. It raises no warning.
    INFO = 0
    # A step that gpubn takes unasked on most tables, such as binning.
    ROUTINE = 1
    # Something may be wrong.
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


def announce(notes: Iterable[Note]) -> None:
    """Raise one warning for all the notes that the user did not ask for."""
    # Doubts come first, so that a wide table's routine steps do not push them out.
    unasked = sorted((x for x in notes if x.level > Level.INFO), key=lambda x: -x.level)
    if unasked:
        more = len(unasked) - _NOTES_IN_WARNING
        rest = [f"The notes list {more:,} more steps."] * (more > 0)
        warn("\n".join([*unasked[:_NOTES_IN_WARNING], *rest]))
