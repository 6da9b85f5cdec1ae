"""The options that say how a file is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gpubn._errors import GpubnError, check_whole
from gpubn._names import Name

STANDARD_INPUT = "-"
_SPELLED_OUT = {"\\t": "\t", "tab": "\t", "space": " ", "\\s+": " "}


@dataclass(frozen=True)
class Reading:
    """The keywords of `read_table`, as the user gave them. What was not given is found."""

    sep: str | None = None
    header: bool = True
    encoding: str = "utf-8"
    sheet: str | None = None
    # A count of leading rows, or the numbers of rows from 0.
    skip_rows: int | tuple[int, ...] | None = None
    comment: str | None = None

    @classmethod
    def checked(
        cls,
        sep: Any = None,
        header: Any = True,
        encoding: str = "utf-8",
        sheet: Any = None,
        skip_rows: Any = None,
        comment: Any = None,
    ) -> "Reading":
        if not isinstance(header, bool | np.bool_):
            raise GpubnError(f"header must be True or False, not {header!r}.")
        if comment is not None and not (isinstance(comment, str) and comment.strip()):
            raise GpubnError(f"comment must be a mark such as '#', not {comment!r}.")
        if isinstance(skip_rows, Iterable) and not isinstance(skip_rows, str):
            skip_rows = tuple(sorted({check_whole("Each of skip_rows", row) for row in skip_rows}))
        elif skip_rows is not None:
            skip_rows = check_whole("skip_rows", skip_rows)
        sheet = str(sheet) if isinstance(sheet, Integral) else sheet
        return cls(_separator(sep), bool(header), encoding, sheet, skip_rows, comment)

    @property
    def skipped(self) -> range | frozenset[int]:
        rows = self.skip_rows or 0
        return range(rows) if isinstance(rows, int) else frozenset(rows)

    def is_comment(self, line: str) -> bool:
        return self.comment is not None and line.lstrip(" ").startswith(self.comment)


READING_KEYWORDS = tuple(Reading.__annotations__)


@dataclass(frozen=True)
class Request:
    """What a reader is asked for."""

    # The file's name, for messages.
    source: str
    reading: Reading
    # A column that is not wanted may have a name that another has, and need not be loadable.
    wanted: Callable[[Name], bool]
    # Whether the reading options are those of an earlier table.
    inherited: bool = False


def _separator(sep: object) -> str | None:
    if sep is None:
        return None
    found = _SPELLED_OUT.get(sep, sep) if isinstance(sep, str) else ""
    if len(found) != 1 or found in '"\r\n\0' or not found.isascii():
        raise GpubnError(f"sep must be one ASCII character, such as ';' or '\\t', not {sep!r}.")
    return found
