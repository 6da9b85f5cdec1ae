"""A text file read by lines or by blocks, with the number of the line that was reached."""

import io
import re
from collections import deque
from collections.abc import Iterator
from typing import IO

from gpubn._errors import GpubnError
from gpubn._table.file_options import Reading


class Text:
    def __init__(self, stream: IO[bytes], source: str, reading: Reading, encoding: str) -> None:
        self.source = source
        self.line = 0
        self._ahead: deque[str] = deque()
        self._skipper = _Skipper(reading)
        try:
            self._stream = io.TextIOWrapper(stream, encoding)
        except (LookupError, TypeError) as error:
            raise GpubnError(f"Unknown encoding {encoding!r}. Try 'utf-8' or 'cp1252'.") from error

    def __iter__(self) -> Iterator[str]:
        while line := self._ahead.popleft() if self._ahead else self._read(0):
            self.line += 1
            yield line

    def close(self) -> None:
        self._stream.close()

    def peek(self, n_lines: int) -> list[str]:
        """The next lines, which stay unread. Empty ones do not count towards `n_lines`."""
        n_lines -= sum(not line.isspace() for line in self._ahead)
        while n_lines > 0 and (line := self._read(0)):
            self._ahead.append(line)
            n_lines -= not line.isspace()
        return list(self._ahead)

    def block(self, n_chars: int) -> str:
        """Whole lines of about this length together, or nothing at the end of the file."""
        block = "".join([*self._ahead, self._read(n_chars)])
        self._ahead.clear()
        self.line += block.count("\n")
        return block

    def unread(self, block: str) -> None:
        """Put back the lines that were read last."""
        lines = list(io.StringIO(block))
        self._ahead.extendleft(reversed(lines))
        self.line -= len(lines)

    def _read(self, n_chars: int) -> str:
        """So many characters and the rest of their line, which always ends in a line break."""
        try:
            text = self._stream.read(n_chars) + self._stream.readline()
        except UnicodeError as error:
            raise GpubnError(
                f"{self.source} is not {self._stream.encoding} text{_around(error)}. Name its "
                "encoding, such as encoding='cp1252' for a file from Windows, or save it as UTF-8."
            ) from error
        if (at := text.find("\0")) >= 0:
            line = self.line + len(self._ahead) + text.count("\n", 0, at) + 1
            raise GpubnError(
                f"Line {line:,} of {self.source} holds a NUL byte, which no text does. "
                "Remove it, or export the table again."
            )
        if text and not text.endswith("\n"):
            text += "\n"
        # Files that were joined have a byte-order mark at the start of each.
        return self._skipper.blanked(text.replace("\ufeff", ""))


def _around(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f": it holds {error.object[max(0, error.start - 12) : error.end + 12]!r}"


class _Skipper:
    """Empties the lines of comments and skipped rows, so that the others keep their numbers."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._skipped = reading, reading.skipped
        rows = reading.skip_rows or 0
        self._end = rows if isinstance(rows, int) else max(rows) + 1
        seps = re.escape(reading.sep or ",;|\t")
        self._closing_quotes = re.compile(rf'(?<![^{seps}]) *"[^"]*(?:""[^"]*)*("?)')
        self._row = 0
        # A row goes on in the next line while a quoted cell is open.
        self._in_quotes = False

    def blanked(self, text: str) -> str:
        if self._reading.comment is None and self._row >= self._end:
            return text
        return "".join(map(self._line, io.StringIO(text)))

    def _line(self, line: str) -> str:
        is_comment = not self._in_quotes and self._reading.is_comment(line)
        skip = is_comment or self._row in self._skipped
        if '"' in line and not is_comment:
            self._in_quotes = "" in self._closing_quotes.findall('"' * self._in_quotes + line)
        self._row += not self._in_quotes
        return "\n" if skip else line
