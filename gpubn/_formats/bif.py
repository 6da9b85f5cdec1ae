"""The Bayesian Interchange Format, as JavaBayes, bnlearn, pgmpy and aGrUM write it."""

import itertools
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from lark import Token, Transformer

from gpubn._arrays import Floats
from gpubn._formats.draft import Family, Node, assemble, numbers, shape_of
from gpubn._formats.grammar import Grammar
from gpubn._formats.listed import listed
from gpubn._formats.source import FormatError, decode
from gpubn._formats.spelling import Spelling
from gpubn._names import listing
from gpubn._network.model import Model

_NOT_KEYWORD = r"(?!(?:network|variable|probability|property|type|discrete|table|default)$)"
SPELLING = Spelling(
    name=_NOT_KEYWORD + r"[A-Za-z_][A-Za-z0-9_.-]*",
    state=_NOT_KEYWORD
    + r"(?:[A-Za-z_][A-Za-z0-9_.-]*|-?[0-9]+|[0-9]+[A-DF-Za-df-z_][A-Za-z0-9_]*)",
    comment="// {}",
)

# A row's labels and a run of numbers are one token each, which keeps large files quick.
_RULES = r"""
start: (network | variable | probability)*
network: "network" _name* "{" PROPERTY* "}" ";"?
variable: "variable" _name+ "{" PROPERTY* states PROPERTY* "}" ";"?
states: "type" "discrete" "[" COUNT "]" "{" (STRING | STATE | COMMA)* "}" ";"?
probability: "probability" "(" members ")" "{" (PROPERTY | entry)* "}" ";"?
members: _name (_name | COMMA | BAR)*
entry: (TABLE | DEFAULT | LABELS) NUMBERS+ ";"
_name: STRING | NAME

TABLE: "table"
DEFAULT: "default"
COMMA: ","
BAR: "|"
COUNT: /[0-9]{1,9}/
STRING: /"(?:[^"\\\n]|\\.)*"/
NAME: /(?:(?!\/[\/*])[^\s,"{};()|])+/
STATE: /(?:(?!\/[\/*])[^\s,"{};])+/
LABELS: /\((?:"(?:[^"\\\n]|\\.)*"|[^;"{}\/]|\/(?![\/*]))*\)/
NUMBERS: /[-+.,0-9][-+.,0-9eE\s]*/
PROPERTY: /property\b(?:"(?:[^"\\\n]|\\.)*"|[^;"])*;/

%ignore /\s+/
%ignore /\/\/[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""
_WORDING = {
    "COUNT": "the number of states",
    "LABELS": "a row in brackets",
    "NAME": "a name",
    "NUMBERS": "a number",
    "PROPERTY": "a property",
    "STATE": "a name",
    "STRING": "a name",
}
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|,|[^\s,"]+')


class _Entry(NamedTuple):
    head: Token
    numbers: str


class _Builder(Transformer[Token, Any]):
    def start(self, blocks: list[Any]) -> list[Any]:
        return blocks

    def states(self, tokens: list[Token]) -> tuple[str, ...]:
        count, *words = tokens
        states = _labels(words, int(count))
        if len(states) != int(count):
            raise FormatError(f"{count} states are declared, but {len(states)} listed.", count.line)
        return states

    def variable(self, parts: list[Any]) -> Node:
        words = [part for part in parts if isinstance(part, Token) and part.type != "PROPERTY"]
        states = next(part for part in parts if isinstance(part, tuple))
        return Node(_labels(words, 1)[0], states, words[0].line)

    def members(self, words: list[Token]) -> list[Token]:
        return words

    def entry(self, tokens: list[Token]) -> _Entry:
        return _Entry(tokens[0], " ".join(tokens[1:]))

    def probability(self, parts: list[Any]) -> list[Any]:
        return [parts[0], [part for part in parts[1:] if isinstance(part, _Entry)]]


_GRAMMAR = Grammar(_RULES, _Builder(), _WORDING)


def read(content: bytes) -> Model:
    blocks = _GRAMMAR.parse(decode(content))
    nodes = [block for block in blocks if isinstance(block, Node)]
    names = {node.name for node in nodes}
    families = [_family(block[0], block[1], names) for block in blocks if isinstance(block, list)]
    return assemble(nodes, families)


def write(model: Model) -> str:
    variables = listed(model)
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


def _family(members: list[Token], entries: list[_Entry], names: set[str]) -> Family:
    words = ["," if word == "|" else word for word in members]
    joined = _joined(words)
    child, *parents = joined if names.issuperset(joined) else _separate(words)
    line = members[0].line
    return Family(child, tuple(parents), line, partial(_table, entries, line))


def _labels(words: Sequence[str], count: int) -> tuple[str, ...]:
    """Blanks separate labels for JavaBayes, but stand inside them for pgmpy; `count` decides."""
    separate = _separate(words)
    return separate if len(separate) == count or len(_joined(words)) != count else _joined(words)


def _separate(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(_unquoted(word) for word in words if word != ",")


def _joined(words: Sequence[str]) -> tuple[str, ...]:
    groups: list[list[str]] = [[]]
    for word in words:
        if word == ",":
            groups.append([])
        else:
            groups[-1].append(_unquoted(word))
    return tuple(" ".join(group) for group in groups if group)


def _unquoted(word: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word[0] == '"' else str(word)


def _table(entries: list[_Entry], line: int | None, nodes: Sequence[Node]) -> Floats:
    *parents, child = nodes
    shape = shape_of(nodes)
    table = np.full(shape, np.nan)
    positions = [{state: at for at, state in enumerate(node.states)} for node in parents]
    seen: set[object] = set()
    # A row overrides a whole table, and that overrides the default, wherever each stands.
    for head, text in sorted(entries, key=lambda e: (e.head != "default", e.head != "table")):
        key: object = str(head)
        if head == "table":
            values = numbers(text, math.prod(shape), f"the table of {child.name!r}", head.line)
            table[...] = np.moveaxis(np.reshape(values, (shape[-1], *shape[:-1])), 0, -1)
        elif head == "default":
            table[...] = numbers(text, shape[-1], f"the default of {child.name!r}", head.line)
        else:
            key = row = _row(head, nodes, positions)
            table[row] = numbers(text, shape[-1], f"row {head} of {child.name!r}", head.line)
        if key in seen:
            raise FormatError(f"variable {child.name!r} has {head} twice.", head.line)
        seen.add(key)
    if (unset := np.isnan(table[..., 0])).any():
        row = tuple(np.unravel_index(unset.argmax(), unset.shape))
        labels = ", ".join(node.states[at] for node, at in zip(parents, row, strict=True))
        lack = f"row for ({labels})" if parents else "probabilities"
        raise FormatError(f"the table of {child.name!r} has no {lack}.", line)
    return table


def _row(head: Token, nodes: Sequence[Node], positions: list[dict[str, int]]) -> tuple[Any, ...]:
    *parents, child = nodes
    labels = _labels(_WORD.findall(head[1:-1]), len(parents))
    if len(labels) != len(parents):
        raise FormatError(
            f"row {' '.join(head.split())} of {child.name!r} must name one state for each of its "
            f"{len(parents)} parents, and end with ';'.",
            head.line,
        )
    for label, parent, known in zip(labels, parents, positions, strict=True):
        if label not in known:
            raise FormatError(
                f"{label!r} is not a state of {parent.name!r}, which has {listing(parent.states)}.",
                head.line,
            )
    return tuple(known[label] for label, known in zip(labels, positions, strict=True))
