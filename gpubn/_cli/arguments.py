"""Lists, edges and settings as they are typed on a command line."""

import csv
import re
from collections.abc import Iterable, Iterator

from gpubn._errors import GpubnError

_WHOLE_GRAPH = re.compile(r"\s*+(?:\[[^>|]*+\|.*\]\s*+$|(?:dag|digraph)\b[^{]*+\{)", re.DOTALL)


def items(texts: Iterable[str] | None) -> list[str]:
    """Repeated or comma-separated; an item that holds a comma goes in double quotes."""
    lines = (" ".join(text.splitlines()) for text in texts or ())
    try:
        rows = [next(csv.reader([line], skipinitialspace=True)) for line in lines]
    except csv.Error as error:
        raise GpubnError(f"Cannot read a list of names: {error}.") from None
    return [item.strip() for row in rows for item in row if item.strip()]


def edges(texts: Iterable[str] | None, option: str) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        if _WHOLE_GRAPH.match(text):
            from gpubn._graphs.dag import as_edges

            yield from ((str(parent), str(child)) for parent, child in as_edges(text))
            continue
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
            name, value = next(readings(part, option))
            if found.setdefault(name, value) != value:
                raise GpubnError(f"{option} sets {name!r} twice. Give it once.")
    return found


def readings(text: str, option: str) -> Iterator[tuple[str, str]]:
    """Each way to read NAME=VALUE, since either may hold an equals sign; the likeliest is first."""
    text = text.strip()
    signs = [at for at, letter in enumerate(text) if letter == "=" and at]
    if not signs:
        raise GpubnError(f"{option} takes NAME=VALUE, not {text!r}.")
    # The sign in `age>=65` belongs to a comparison.
    signs.sort(key=lambda at: text[at - 1] in "<>!")
    return ((text[:at].strip(), text[at + 1 :].strip()) for at in signs)


def number(text: str, option: str) -> int | float | None:
    """The word 'none' turns an option off."""
    if text.lower() == "none":
        return None
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise GpubnError(f"{option} takes a number or 'none', not {text!r}.") from None
