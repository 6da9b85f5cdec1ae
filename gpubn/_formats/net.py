"""Hugin's NET language, as Hugin, SamIam, bnlearn, pgmpy and aGrUM write it.

bnlearn and aGrUM write a name as it is, whatever it holds. So the grammar does not say what a name
or a value may hold, but finds its end by what follows it.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from lark import Token, Transformer

from gpubn._arrays import Floats
from gpubn._formats.declarations import Family, Node, assemble, flat_table, shape_of, unsupported
from gpubn._formats.export import Dialect, Exported
from gpubn._formats.source import composed, decode
from gpubn._network.model import Model
from gpubn._parsing import FormatError, Grammar, split_names

_KEYWORDS = "net|class|node|discrete|continuous|decision|utility|function|potential|data|states"
DIALECT = Dialect(
    name=rf"(?!(?:{_KEYWORDS})$)[A-Za-z_][A-Za-z0-9_]*",
    # The language allows any string, but pgmpy splits one at blanks, commas and brackets.
    state=r'(?:(?![(),"\\/;%])[!-~])+',
    comment="% {}",
    needs_two_states=True,
)

# A value ends at a semicolon that something new follows. If its quotes do not pair up, it is the
# rest of its line.
_RULES = r"""
start: _block* | "class" NAME "{" (_block | attribute)* "}"
_block: net | node | potential
net: "net" attributes
node: NODE attributes
potential: "potential" MEMBERS attributes
attributes: "{" attribute* "}"
attribute: NAME VALUE

NAME: /[\w.-]+/
NODE.2: /KIND\s++(?:(?:%.*+\s*+)++)??.+?(?:\n(?:\s|%.*+)*+)?(?=\{NEXT)/
MEMBERS: /\([\s\S]*?\)(?=\s*+[{%])/
VALUE: /=(?:[^"%;=]++|STRING|COMMENT|%|(?<=[!<>])=|==|;(?!NEXT))*+;|=.*;(?=[ \t]*+\n)/

%ignore /\s+/
%ignore /%[^\n]*/
"""
_KIND = r"(?:(?:discrete|continuous)\s++)?(?:node|decision|utility|function)(?=\s)"
_STRING = r'"(?:[^"\\]|\\[\s\S])*+"'
# A quote or a percent sign inside a word is part of it.
_COMMENT = r'(?<![^\s()"=])%.*+'
_PARTS = {
    "KIND": _KIND,
    "STRING": rf"(?<![^\s(,=]){_STRING}(?![^\s),;%])",
    "COMMENT": _COMMENT,
    "NEXT": rf"\s*+(?:[}}%]|[\w.-]++\s*+[=%]|{_KIND}|potential\b)",
}
_WORDING = {
    "MEMBERS": "(child | parents) {",
    "NAME": "a name",
    "NODE": "'node NAME {'",
    "VALUE": "'=' and a value that ends with ';'",
}
_STRING_OR_COMMENT = re.compile(f"{_PARTS['STRING']}|{_COMMENT}\n?")
_STRINGS = re.compile(rf"(?:{_STRING}[\s,]*+)++")
_ESCAPES = {"n": "\n", "t": "\t"}
_BNLEARN_HEADER = re.compile(r"net [ \t]*\n\{ [ \t]*\n\}")
_AGRUM_HEADER = re.compile(r'^ +software = "aGrUM', re.MULTILINE)


class _Attribute(NamedTuple):
    line: int | None
    # Without its comments.
    value: str


class _Block(NamedTuple):
    head: Token
    attributes: dict[str, _Attribute]


class _Builder(Transformer[Token, Any]):
    def start(self, parts: list[Any]) -> list[_Block]:
        return [part for part in parts if isinstance(part, _Block)]

    def attribute(self, tokens: list[Token]) -> tuple[str, _Attribute]:
        name, value = tokens
        return str(name), _Attribute(name.line, _without_comments(value[1:-1]).strip())

    def attributes(self, attributes: list[tuple[str, _Attribute]]) -> dict[str, _Attribute]:
        return dict(attributes)

    def node(self, parts: list[Any]) -> _Block:
        return _Block(*parts)

    potential = node


_GRAMMAR = Grammar(
    re.sub("|".join(_PARTS), lambda part: _PARTS[part[0]], _RULES), _Builder(), _WORDING
)


def read(content: bytes) -> Model:
    text = composed(decode(content))
    blocks: list[_Block] = _GRAMMAR.parse(text)
    by_agrum = bool(_AGRUM_HEADER.search(text))
    writer = "agrum" if by_agrum else "bnlearn" if _BNLEARN_HEADER.match(text) else "hugin"
    potentials = [block for block in blocks if block.head.type == "MEMBERS"]
    children = {_members(block.head)[0] for block in potentials}
    nodes = [_node(block, children, writer) for block in blocks if block.head.type == "NODE"]
    names = {node.name for node in nodes}
    try:
        return assemble(nodes, [_family(block, names, writer) for block in potentials])
    except FormatError as error:
        if not by_agrum:
            raise
        raise FormatError(
            f"{error} pyAgrum writes states without quotes, so a space in one is ambiguous. "
            "If that is the cause, have it save as .bifxml.",
            error.line,
        ) from None


def write(variables: Sequence[Exported]) -> str:
    lines = ["net", "{", "}"]
    for variable in variables:
        states = " ".join(f'"{state}"' for state in variable.states)
        lines += [f"node {variable.name}", "{", f"    states = ({states});", "}"]
    for variable in variables:
        members = " ".join([variable.name, *(["|", *variable.parents] if variable.parents else [])])
        data = "\n           ".join(_bracketed_rows(variable))
        lines += [f"potential ({members})", "{", f"    data = {data};", "}"]
    return "\n".join(lines) + "\n"


def _bracketed_rows(variable: Exported) -> Iterator[str]:
    """Rows, nested in one more pair of brackets for each parent."""
    spans = [1, *np.cumprod(variable.table.shape[-2::-1]).tolist()]
    for at, row in enumerate(variable.rows()):
        opening = sum(at % span == 0 for span in spans)
        closing = sum((at + 1) % span == 0 for span in spans)
        yield "(" * opening + row + ")" * closing


def _node(block: _Block, children: Collection[str], writer: str) -> Node:
    _, kind, name = re.split(f"({_KIND})", block.head, maxsplit=1)
    # In `node fat %`, only the potentials tell a name from a comment.
    name = name.strip() if name.strip() in children else _unquoted(_without_comments(name).strip())
    if kind.split() not in (["node"], ["discrete", "node"]):
        raise unsupported(name, " ".join(kind.split()).removesuffix(" node"), block.head.line)
    return Node(name, _states(block.attributes, writer), block.head.line)


def _states(attributes: dict[str, _Attribute], writer: str) -> tuple[str, ...]:
    if "states" not in attributes:
        return ()
    labels = _labels(attributes["states"].value.removeprefix("(").removesuffix(")"), writer)
    if any(labels):
        return tuple(labels)
    # Hugin leaves the labels of numbered and interval nodes empty.
    values = _flat(attributes, "state_values").split()
    if len(values) == len(labels) + 1:
        return tuple(f"{low} - {high}" for low, high in itertools.pairwise(values))
    return tuple(values if len(values) == len(labels) else map(str, range(len(labels))))


def _labels(listed: str, writer: str) -> list[str]:
    """Hugin quotes and escapes them, bnlearn only quotes them, and aGrUM does neither."""
    text = listed.strip()
    if writer != "bnlearn" and _STRINGS.fullmatch(text):
        return [_unquoted(string) for string in re.findall(_STRING, text)]
    if len(text) > 1 and text[0] == text[-1] == '"':
        return re.split(r'"\s++"', text[1:-1])
    # aGrUM puts one space after each, so an empty label shows.
    return listed.removesuffix(" ").split(" ") if writer == "agrum" else text.split()


def _members(head: Token) -> tuple[str, str]:
    """The child, and the text that lists its parents."""
    text = _without_comments(head[1:-1])
    child, _, parents = text.partition(" | " if " | " in text else "|")
    return _unquoted(child.strip()), parents.strip()


def _family(block: _Block, names: Collection[str], writer: str) -> Family:
    (child, listed), line = _members(block.head), block.head.line
    if child not in names and len(child.split()) != 1:
        raise FormatError("a potential must name one variable before '|'.", line)
    parents = split_names(listed, "   " if writer == "agrum" else " ", names) if listed else []
    if not all(parent in names for parent in parents):
        parents = [_unquoted(word) for word in re.findall(rf"{_STRING}|\S++", listed)]
    return Family(child, tuple(parents), line, partial(_table, block.attributes, line))


def _without_comments(text: str) -> str:
    """A comment must end inside the text. Otherwise it is part of a name."""
    if "%" not in text:
        return text
    return _STRING_OR_COMMENT.sub(lambda found: " " if found[0][-1] == "\n" else found[0], text)


def _unquoted(word: str) -> str:
    if not re.fullmatch(_STRING, word):
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])


def _flat(attributes: dict[str, _Attribute], name: str) -> str:
    """A value without its brackets, which only group."""
    value = re.sub("%.*", "", attributes[name].value) if name in attributes else ""
    return value.replace("(", " ").replace(")", " ").strip()


def _table(attributes: dict[str, _Attribute], line: int | None, nodes: Sequence[Node]) -> Floats:
    if data := _flat(attributes, "data"):
        table = flat_table(data, attributes["data"].line, nodes)
    elif _flat(attributes, "model_data").strip(" ,\n\t"):
        raise FormatError(
            f"the table of {nodes[-1].name!r} is given only as an expression. "
            "Have Hugin generate the table, and save again.",
            line,
        )
    else:
        # Without `data`, the language's default is uniform. Empty `data` says nothing.
        table = np.full(shape_of(nodes), np.nan if "data" in attributes else 1.0)
    # Hugin takes counts as well as probabilities. A row of fractions must still sum to 1.
    largest = table.max(axis=-1, keepdims=True)
    counted = (largest >= 1) & np.isfinite(largest) & (table.min(axis=-1, keepdims=True) >= 0)
    scaled = table / np.where(counted, largest, 1)
    np.divide(scaled, scaled.sum(axis=-1, keepdims=True), out=scaled, where=counted)
    return np.asarray(scaled)
