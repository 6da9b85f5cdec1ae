"""Keeping a spreadsheet from running a CSV cell as a formula, in a way that reading undoes."""

import re

from gpubn._table.numerals import spelled

_FORMULA = re.compile(r"['\s]*[=+\-@]")


def escape(text: str) -> str:
    """Put an apostrophe before a formula. Numbers and bare signs, such as + and --, are none."""
    harmless = not _FORMULA.match(text) or not text.strip("+-") or spelled(text) is not None
    return text if harmless else f"'{text}"


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and escape(text[1:]) == text else text
