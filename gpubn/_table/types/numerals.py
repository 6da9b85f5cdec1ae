"""Numbers as people write them in text."""

import re
from collections.abc import Collection
from typing import TypeAlias

Number: TypeAlias = int | float

# Past this a float no longer holds every whole number.
EXACT_FLOATS = 2**53
# From here on, a whole number may be that of an account or a telephone.
LONG_NUMBER = 10**8


def _numeral(decimal: str, thousands: str) -> re.Pattern[str]:
    # A leading zero marks a code, such as the postcode 01234, which stays text.
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}}){{1,9}}"
    # India writes 12,34,567.
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2}){1,5},[0-9]{3}" if "," in thousands else ""
    whole = rf"(?:0|[1-9][0-9]{{0,299}}|{grouped}{lakhs})"
    fraction = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return re.compile(rf"[-+−]?(?:{fraction}(?:[eE][-+]?[0-9]{{1,3}})?|[iI]nf(?:inity)?)")


_SPACES = " \u00a0\u202f'’"
_NUMERALS = {".": _numeral(".", "," + _SPACES), ",": _numeral(",", "." + _SPACES)}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}
SHORT_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－", "0123456789.,+-")


def tidy(number: Number) -> Number:
    """12 for 12.0."""
    whole = isinstance(number, float) and number.is_integer() and abs(number) <= EXACT_FLOATS
    return int(number) if whole else number


def parse_number(text: str, decimal: str = ".") -> Number | None:
    """The number that `text` spells, if it spells one."""
    if decimal == "." and SHORT_DECIMAL.fullmatch(text):  # By far the commonest, and quick.
        return tidy(float(text))
    if not text.isascii():
        text = text.translate(_FULL_WIDTH)
    if not _NUMERALS[decimal].fullmatch(text):
        return None
    digits = text.translate(_TO_PYTHON[decimal])
    return int(digits) if digits.lstrip("+-").isdigit() else tidy(float(digits))


def decimal_mark(texts: Collection[str]) -> str | None:
    """The mark that some of the texts must be using, if none must be using the other."""
    marks = [
        mark
        for mark, other in (".,", ",.")
        if any(
            mark in text
            and parse_number(text, mark) is not None
            and parse_number(text, other) is None
            for text in texts
        )
    ]
    return marks[0] if len(marks) == 1 else None
