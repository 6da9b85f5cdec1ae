"""A text file read by lines or by blocks, with the number of the line that was reached."""

import io
from collections import deque
from collections.abc import Iterator
from typing import IO

from gpubn._errors import GpubnError


class Text:
    def __init__(self, stream: IO[bytes], source: str, encoding: str) -> None:
        self.source = source
        self.line = 0
        self._encoding = encoding
        self._ahead: deque[str] = deque()
        try:
            # Bad bytes are let through so that their line can be named.
            self._stream = io.TextIOWrapper(stream, encoding, "surrogateescape")
        except (LookupError, TypeError) as error:
            raise GpubnError(f"Unknown encoding {encoding!r}. Try 'utf-8' or 'cp1252'.") from error

    def __iter__(self) -> Iterator[str]:
        while line := self._ahead.popleft() if self._ahead else self._read(0):
            self.line += 1
            yield line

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

    def _read(self, n_chars: int) -> str:
        """So many characters and the rest of their line, which always ends in a line break."""
        lines_before = self.line + len(self._ahead)
        try:
            text = self._stream.read(n_chars) + self._stream.readline()
            fault = text.find("\0")
            if fault < 0 and not text.isascii():
                text.encode()
        except UnicodeEncodeError as error:
            fault = error.start
        except UnicodeError:
            text, fault = "", 0
        if fault >= 0:
            line = lines_before + text.count("\n", 0, fault) + 1
            raise GpubnError(
                f"Line {line:,} of {self.source} is not {self._encoding} text. Name the file's "
                "encoding, such as encoding='cp1252' or 'utf-16', or save it as UTF-8."
            )
        if not lines_before:
            text = text.lstrip("\ufeff")
        return text if not text or text.endswith("\n") else text + "\n"
