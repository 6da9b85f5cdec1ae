"""Parsing text with a Lark grammar, with syntax errors in plain words."""

from functools import cached_property
from typing import Any

from lark import Lark, Transformer, UnexpectedCharacters, UnexpectedToken

from gpubn._formats.source import FormatError

_MOST_SHOWN = 30


class Grammar:
    def __init__(
        self, rules: str, builder: Transformer[Any, Any] | None, wording: dict[str, str]
    ) -> None:
        """`wording` describes, for errors, the terminals that are not literal text."""
        self._rules = rules
        self._builder = builder
        self._wording = wording

    @cached_property
    def _parser(self) -> Lark:
        return Lark(self._rules, parser="lalr", transformer=self._builder)

    def parse(self, text: str) -> Any:
        try:
            return self._parser.parse(text)
        except (UnexpectedCharacters, UnexpectedToken) as error:
            if isinstance(error, UnexpectedToken) and error.token.type == "$END":
                found, line = "the end of the file", text.rstrip().count("\n") + 1
            else:
                ahead = text[error.pos_in_stream :][:_MOST_SHOWN]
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
