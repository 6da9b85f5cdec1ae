"""Names of columns and states: matching what users type, and the order that breaks ties."""

import difflib
import unicodedata
from collections.abc import Hashable, Iterable
from typing import TypeAlias

from gpubn._errors import GpubnError

Name: TypeAlias = Hashable
Edge: TypeAlias = tuple[Name, Name]

_MAX_LISTED = 12


def canonical_key(name: Name) -> tuple[int, int, str]:
    """Sort key that depends on the name alone: whole numbers by value, then text."""
    text = name_key(name)
    return (0, int(text), text) if text.isdecimal() and len(text) < 19 else (1, 0, text)


def listing(names: Iterable[Name]) -> str:
    """Names for a message, cut short when there are many."""
    shown = [repr(name) for name in names]
    more = len(shown) - _MAX_LISTED
    return ", ".join(shown[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")


def joined(names: Iterable[object]) -> str:
    """Names for a sentence, cut short when there are many."""
    *first, last = map(str, names)
    if len(first) > _MAX_LISTED:
        first, last = first[:_MAX_LISTED], f"{len(first) - _MAX_LISTED + 1:,} more"
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def name_key(name: object) -> str:
    """Equal for names that match: 1 and "1", or é as one character and as two."""
    # Inside a tuple, such as a variable and its step, NumPy's integers would print their type.
    if type(name) is tuple:
        name = tuple(part.item() if hasattr(part, "item") else part for part in name)
    return unicodedata.normalize("NFC", str(name))


class NameIndex:
    """Positions of names. Text matches the integer that it spells, and the other way round."""

    def __init__(self, names: Iterable[Name], kind: str = "column") -> None:
        self.names = tuple(names)
        self._kind = kind
        self._positions = {name_key(name): position for position, name in enumerate(self.names)}

    def __contains__(self, name: object) -> bool:
        return name_key(name) in self._positions

    def position(self, name: Name, where: str = "") -> int:
        """Where `name` stands; `where` says in an error which option or variable held it."""
        text = name_key(name)
        if text in self._positions:
            return self._positions[text]
        close = difflib.get_close_matches(text, self._positions, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {listing(self.names)}."
        raise GpubnError(f"Unknown {self._kind} {name!r}{f' in {where}' if where else ''}. {hint}")
