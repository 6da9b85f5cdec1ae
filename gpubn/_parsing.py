"""What the parsers of graphs and of network files share. Lark is imported only to parse."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from gpubn._errors import GpubnError

if TYPE_CHECKING:
    from lark import Lark, Transformer

_MAX_SHOWN = 30
# A name holds the separator at most so often, which keeps `split_names` linear.
_MAX_SEPARATORS = 20


class FormatError(GpubnError):
    """A fault in a text. Whoever asked for it to be read adds where the text came from."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Grammar:
    """A Lark grammar whose syntax errors are in plain words."""

    def __init__(
        self, rules: str, builder: Transformer[Any, Any] | None, wording: dict[str, str]
    ) -> None:
        """`wording` describes, for errors, the terminals that are not literal text."""
        self._rules = rules
        self._builder = builder
        self._wording = wording

    @cached_property
    def _parser(self) -> Lark:
        from lark import Lark

        return Lark(self._rules, parser="lalr", transformer=self._builder)

    def parse(self, text: str) -> Any:
        from lark import UnexpectedCharacters, UnexpectedToken

        try:
            return self._parser.parse(text)
        except (UnexpectedCharacters, UnexpectedToken) as error:
            if isinstance(error, UnexpectedToken) and error.token.type == "$END":
                found, line = "the end of the file", text.rstrip().count("\n") + 1
            else:
                ahead = text[error.pos_in_stream :][:_MAX_SHOWN]
                found, line = repr(ahead.split("\n")[0].strip()), error.line
            wanted = error.accepts if isinstance(error, UnexpectedToken) else error.allowed
            expected = " or ".join(sorted({self._describe(name) for name in wanted}))
            raise FormatError(f"expected {expected}, but found {found}.", line) from None

    def _describe(self, terminal: str) -> str:
        if terminal == "$END":
            return "the end of the file"
        return self._wording.get(terminal) or repr(
            self._parser.get_terminal(terminal).pattern.value
        )


def split_names(text: str, separator: str, names: Collection[str]) -> list[str]:
    """Split an unquoted list of declared `names`, which may themselves hold the separator.

    If no reading uses only those names, the plain split is returned, for the caller to refuse.
    """
    pieces = text.split(separator)
    # Where the last name starts in each reading of the first i pieces.
    starts: list[list[int]] = [[0], *([] for _ in pieces)]
    for start in range(len(pieces)):
        if starts[start]:
            ahead = pieces[start : start + _MAX_SEPARATORS + 1]
            for end, name in enumerate(
                accumulate(ahead, lambda a, b: a + separator + b), start + 1
            ):
                if name in names:
                    starts[end].append(start)
    if not starts[-1]:
        return pieces

    def reading(choice: int) -> list[str]:
        found, end = [], len(pieces)
        while end:
            found.append(separator.join(pieces[(start := starts[end][choice]) : end]))
            end = start
        return found[::-1]

    if (first := reading(0)) != (second := reading(-1)):
        raise FormatError(f"{text!r} may mean {first} or {second}. Rename one of these variables.")
    return first
