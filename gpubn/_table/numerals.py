"""Numbers as people write them in text."""

import re
from collections.abc import Collection
from typing import TypeAlias

from gpubn._errors import GpubnError
from gpubn._names import Name

Number: TypeAlias = int | float

# Past this a float no longer holds every whole number.
EXACT_FLOATS = 2**53


def _numeral(decimal: str, thousands: str) -> re.Pattern[str]:
    # A leading zero marks a code, such as the postcode 01234, which stays text.
    whole = rf"(?:0|[1-9][0-9]{{0,299}}|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}}){{1,9}})"
    fraction = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return re.compile(rf"[-+−]?(?:{fraction}(?:[eE][-+]?[0-9]{{1,3}})?|[iI]nf(?:inity)?)")


_SPACES = " \u00a0\u202f'’"
_NUMERALS = {".": _numeral(".", "," + _SPACES), ",": _numeral(",", "." + _SPACES)}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


def tidy(number: Number) -> Number:
    """12 for 12.0."""
    whole = isinstance(number, float) and number.is_integer() and abs(number) <= EXACT_FLOATS
    return int(number) if whole else number


def spelled(text: str, decimal: str = ".") -> Number | None:
    """The number that `text` spells, if it spells one."""
    if not _NUMERALS[decimal].fullmatch(text):
        return None
    digits = text.translate(_TO_PYTHON[decimal])
    return int(digits) if digits.lstrip("+-").isdigit() else tidy(float(digits))


def decimal_mark(texts: Collection[str]) -> str | None:
    """The mark that some of the texts must be using, if none must be using the other."""
    marks = {
        mark
        for mark, other in (".,", ",.")
        for text in texts
        if mark in text and spelled(text, mark) is not None and spelled(text, other) is None
    }
    return marks.pop() if len(marks) == 1 else None


def _all_spelled(texts: Collection[str], decimal: str) -> dict[str, Number] | None:
    numbers = {}
    for text in texts:
        if (number := spelled(text, decimal)) is None:
            return None
        numbers[text] = number
    return numbers


def read_numbers(
    name: Name, texts: Collection[str], decimal: str | None, likely: str | None = None
) -> dict[str, Number] | None:
    """The number for each of a column's texts, or None unless all are numbers.

    Without `decimal`, the mark is the one under which every text is a number, or else `likely`.
    """
    if decimal is not None:
        return _all_spelled(texts, decimal)
    with_point = _all_spelled(texts, ".")
    if with_point is not None and likely != "," and not any("," in text for text in texts):
        return with_point
    with_comma = _all_spelled(texts, ",")
    if with_point is not None and with_comma is not None:
        if likely is not None:
            return with_comma if likely == "," else with_point
        text = min(text for text in texts if "," in text)
        raise GpubnError(
            f"In column {name!r}, {text!r} can be {with_point[text]} or {with_comma[text]}. "
            "Say which mark is the decimal one: decimal='.' or decimal=','."
        )
    return with_comma if with_point is None else with_point
