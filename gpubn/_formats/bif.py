"""The Bayesian Interchange Format, as JavaBayes, bnlearn, pgmpy and aGrUM write it.

Most of these write a name as it is, whatever it holds. So the grammar does not say what a name may
hold. It finds the end of each list of names by what follows it, and the list is then split so as to
give as many states as were declared, or the variables that were.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from lark import Token, Transformer

from gpubn._formats.declarations import Entry, Family, Node, assemble, table_of
from gpubn._formats.export import Dialect, Exported
from gpubn._formats.source import composed, decode
from gpubn._network.model import Model
from gpubn._parsing import FormatError, Grammar, split_names

_NOT_KEYWORD = r"(?!(?:network|variable|probability|property|type|discrete|table|default)$)"
DIALECT = Dialect(
    name=_NOT_KEYWORD + r"[A-Za-z_][A-Za-z0-9_]*",
    state=_NOT_KEYWORD
    + r"(?:[A-Za-z_][A-Za-z0-9_.-]*|-?[0-9]+|[0-9]+[A-DF-Za-df-z_][A-Za-z0-9_]*)",
    comment="// {}",
    needs_two_states=True,
)

_RULES = r"""
start: (network | variable | probability)*
network: NETWORK "{" PROPERTY* "}" ";"?
variable: VARIABLE "{" PROPERTY* states PROPERTY* "}" ";"?
states: "type" "discrete" "[" COUNT "]" STATES ";"?
probability: "probability" MEMBERS "{" (PROPERTY | entry)* "}" ";"?
entry: (TABLE | DEFAULT | LABELS) NUMBERS+ ";"

TABLE: "table"
DEFAULT: "default"
COUNT: /[0-9]{1,9}/
NUMBERS: /(?:[-+.,0-9]|nan|NaN)(?:[-+.,0-9eE\s]++|nan|NaN)*+/
PROPERTY: /property\b(?:"(?:[^"\\\n]|\\.)*+"|[^;"])*+;/

NETWORK: /network\b.*?(?:\n\s*+)?(?=\{\s*+(?:\}|property|\/[\/*]))/
VARIABLE: /variable\b\s*+(?:(?:\/\/.*+\s*+)++)??.+?(?:\n\s*+)?(?=\{\s*+(?:type|property|\/[\/*]))/
STATES: /\{(?:(?!\nvariable )[\s\S])*?\}(?=\s*+;?\s*+(?:\}(?!;\s*+\})|property|\/[\/*]))/
MEMBERS: /\([\s\S]*?\)(?=\s*+(?:\{|\/[\/*]))/
LABELS: /\([\s\S]*?\)(?=\s*+(?:(?:[-+.0-9]|nan|NaN)[-+.,\w\s]*+(?:;|\/[\/*])|\/[\/*]))/

%ignore /\s+/
%ignore /\/\/[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""
_WORDING = {
    "COUNT": "the number of states",
    "LABELS": "a row such as (yes) 0.2, 0.8;",
    "MEMBERS": "(child | parents) {",
    "NETWORK": "'network'",
    "NUMBERS": "a number",
    "PROPERTY": "a property",
    "STATES": "states such as { no, yes }; and then '}'",
    "VARIABLE": "'variable NAME { type …'",
}
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_WHOLE_STRING = re.compile(_STRING)
# A quote or a slash inside a word is part of it.
_WORD_START = r"(?<![^\s,|])"
_STRING_OR_COMMENT = re.compile(rf"{_WORD_START}(?:{_STRING}|//.*+\n?|/\*[\s\S]*?(?:\*/|\Z))")
# A state may hold a comma, as in (0,1]. Blanks separate states for JavaBayes, but stand inside
# them for the others, and bnlearn writes an empty state as nothing at all.
_COMMA_AND_BLANK, _COMMA, _BLANKS, _BAR = (
    re.compile(rf"{_WORD_START}{_STRING}|({separator})")
    for separator in (r",\s", ",", r"[\s,]++", r"\s\|\s")
)


class _Part(NamedTuple):
    head: Token
    numbers: str


class _Builder(Transformer[Token, Any]):
    def start(self, blocks: list[Any]) -> list[Any]:
        return blocks

    def states(self, tokens: list[Token]) -> tuple[str, ...]:
        count, listed = tokens
        states = _labels(listed[1:-1], int(count))
        if len(states) != int(count):
            raise FormatError(f"{count} states are declared, but {len(states)} listed.", count.line)
        return states

    def variable(self, parts: list[Any]) -> Node:
        name = _unquoted(_without_comments(parts[0].removeprefix("variable")))
        return Node(name, next(part for part in parts if isinstance(part, tuple)), parts[0].line)

    def entry(self, tokens: list[Token]) -> _Part:
        return _Part(tokens[0], " ".join(tokens[1:]))

    def probability(self, parts: list[Any]) -> list[Any]:
        return [parts[0], [part for part in parts[1:] if isinstance(part, _Part)]]


_GRAMMAR = Grammar(_RULES, _Builder(), _WORDING)


def read(content: bytes) -> Model:
    blocks = _GRAMMAR.parse(composed(decode(content)))
    nodes = [block for block in blocks if isinstance(block, Node)]
    names = {node.name for node in nodes}
    families = [_family(block[0], block[1], names) for block in blocks if isinstance(block, list)]
    return assemble(nodes, families)


def write(variables: Sequence[Exported]) -> str:
    states = {variable.name: variable.states for variable in variables}
    lines = ["network unknown {", "}"]
    for name, labels in states.items():
        declaration = f"    type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};"
        lines += [f"variable {name} {{", declaration, "}"]
    for variable in variables:
        rows = variable.rows(", ")
        if variable.parents:
            heads = itertools.product(*(states[parent] for parent in variable.parents))
            lines.append(f"probability ( {variable.name} | {', '.join(variable.parents)} ) {{")
            lines += (f"    ({', '.join(h)}) {row};" for h, row in zip(heads, rows, strict=True))
        else:
            lines += [f"probability ( {variable.name} ) {{", f"    table {rows[0]};"]
        lines.append("}")
    return "\n".join(lines) + "\n"


def _family(members: Token, parts: list[_Part], names: Collection[str]) -> Family:
    for reading in _member_readings(_without_comments(members[1:-1]), names):
        if all(name in names for name in reading):
            break
    child, *parents = reading or ("",)
    entries = [_entry(head, numbers, len(parents)) for head, numbers in parts]
    return Family(child, tuple(parents), members.line, partial(table_of, entries, members.line))


def _member_readings(text: str, names: Collection[str]) -> Iterator[tuple[str, ...]]:
    """Each way to read `child | parents`, the likeliest first. JavaBayes leaves out the bar."""
    child, *parents = _split(text, _BAR)
    if len(parents) < 2:
        yield child, *(name for listed in parents for name in split_names(listed, ", ", names))
    yield _split(text.replace("|", ","), _COMMA)
    yield _words(text)
    yield _words(text.replace("|", ","))


def _entry(head: Token, numbers: str, n_parents: int) -> Entry:
    if head.type == "LABELS":
        return Entry("row", _labels(head[1:-1], n_parents), numbers, head.line)
    return Entry("table" if head == "table" else "default", (), numbers, head.line)


def _labels(listed: str, count: int) -> tuple[str, ...]:
    """The first reading that gives `count` states, or else the one that the format prescribes."""
    text = _without_comments(listed)
    for separator in (_COMMA_AND_BLANK, _COMMA):
        if len(labels := _split(text, separator)) == count:
            return labels
    return _words(text)


def _words(text: str) -> tuple[str, ...]:
    return _split(text.strip(", \t\n"), _BLANKS) if text.strip() else ()


def _split(text: str, separator: re.Pattern[str]) -> tuple[str, ...]:
    """The pieces between those separators that stand outside quotes."""
    start, pieces = 0, []
    for found in separator.finditer(text):
        if found[1]:
            pieces.append(text[start : found.start()])
            start = found.end()
    return tuple(map(_unquoted, (*pieces, text[start:])))


def _without_comments(text: str) -> str:
    """A comment must end inside the list. Otherwise it is part of a name, as in `a // b`."""

    def kept(found: re.Match[str]) -> str:
        ending = {"//": "\n", "/*": "*/"}.get(found[0][:2])
        return " " if ending and found[0].endswith(ending) else found[0]

    return _STRING_OR_COMMENT.sub(kept, text) if "/" in text else text


def _unquoted(piece: str) -> str:
    word = piece.strip()
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if _WHOLE_STRING.fullmatch(word) else word
