"""Lists, edges and settings as they are typed on a command line."""

import csv
from collections.abc import Iterable, Iterator

from gpubn._errors import GpubnError


def items(texts: Iterable[str] | None) -> list[str]:
    """Repeated or comma-separated; an item that holds a comma goes in double quotes."""
    rows = (
        next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) for text in texts or ()
    )
    return [item.strip() for row in rows for item in row if item.strip()]


def edges(texts: Iterable[str] | None, option: str) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        arrow = next((arrow for arrow in ("->", "→") if arrow in text), None)
        if arrow is None and len(pair := items([text])) == 2 and ":" not in text:
            yield pair[0], pair[1]
            continue
        for item in items([text]) if text.count(arrow or ":") > 1 else [text]:
            ends = [end.strip() for end in item.split(arrow or ":")]
            if len(ends) != 2 or not all(ends):
                raise GpubnError(f"{option} takes edges as 'parent->child', not {text!r}.")
            yield ends[0], ends[1]


def settings(texts: Iterable[str] | None, option: str, *, lists: bool = False) -> dict[str, str]:
    """NAME=VALUE, repeated or, unless the values are `lists`, separated by commas."""
    found: dict[str, str] = {}
    for text in texts or ():
        parts = items([text])
        for part in parts if not lists and all("=" in part for part in parts) else [text]:
            name, sign, value = (word.strip() for word in part.partition("="))
            if not sign or not name:
                raise GpubnError(f"{option} takes NAME=VALUE, not {part!r}.")
            if found.setdefault(name, value) != value:
                raise GpubnError(f"{option} sets {name!r} twice. Give it once.")
    return found


def number(text: str, option: str) -> int | float | None:
    """The word 'none' turns an option off."""
    if text.lower() == "none":
        return None
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise GpubnError(f"{option} takes a number or 'none', not {text!r}.") from None
