"""Hugin's NET language, as Hugin, SamIam, bnlearn and pgmpy write it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from lark import Token, Transformer

from gpubn._arrays import Floats
from gpubn._formats.draft import Family, Node, assemble, flat_table, shape_of, unsupported
from gpubn._formats.grammar import Grammar
from gpubn._formats.listed import Listed, listed
from gpubn._formats.source import FormatError, decode
from gpubn._formats.spelling import Spelling
from gpubn._network.model import Model

_KEYWORDS = "net|class|node|discrete|continuous|decision|utility|function|potential|data|states"
SPELLING = Spelling(
    name=rf"(?!(?:{_KEYWORDS})$)[A-Za-z_][A-Za-z0-9_]*",
    # The language allows any string, but pgmpy splits one at blanks, commas and brackets.
    state=r'(?:(?![(),"\\/;%])[!-~])+',
    comment="% {}",
)

# A value is a flat run of tokens: brackets only group, and a model's expressions are not used.
_RULES = r"""
start: _block* | "class" NAME "{" (_block | attribute)* "}"
_block: net | node | potential
net: "net" attributes
node: KIND+ NAME attributes
potential: "potential" "(" names ["|" names] ")" attributes
names: NAME*
attributes: "{" attribute* "}"
attribute: NAME "=" (STRING | NUMBERS | EXPRESSION)* ";"

KIND.2: /(?:node|discrete|continuous|decision|utility|function)\b/
NAME: /[\w.-]+/
STRING: /"(?:[^"\\]|\\.)*"/
NUMBERS.2: /[-+.0-9()][-+.0-9eE()\s]*/
EXPRESSION: /(?:[=!<>]=|[^\s"%;{}()=])+/

%ignore /\s+/
%ignore /%[^\n]*/
"""
_WORDING = {
    "EXPRESSION": "a value",
    "KIND": "'node'",
    "NAME": "a name",
    "NUMBERS": "a value",
    "STRING": "a value",
}
_ESCAPES = {"n": "\n", "t": "\t"}


class _Attribute(NamedTuple):
    name: Token
    value: list[Token]


class _Builder(Transformer[Token, Any]):
    def start(self, blocks: list[Any]) -> list[Any]:
        return blocks

    def names(self, tokens: list[Token]) -> list[Token]:
        return tokens

    def attribute(self, tokens: list[Token]) -> _Attribute:
        return _Attribute(tokens[0], tokens[1:])

    def attributes(self, attributes: list[_Attribute]) -> dict[str, _Attribute]:
        return {attribute.name: attribute for attribute in attributes}

    def node(self, parts: list[Any]) -> Node:
        *kinds, name, attributes = parts
        if kinds not in (["node"], ["discrete", "node"]):
            raise unsupported(str(name), " ".join(kinds).removesuffix(" node"), name.line)
        return Node(str(name), _states(attributes), name.line)

    def potential(self, parts: list[Any]) -> Family:
        children, parents, attributes = parts
        if len(children) != 1:
            line = next((name.line for name in (*children, *(parents or ()))), None)
            raise FormatError("a potential must name one variable before '|'.", line)
        child = children[0]
        make_table = partial(_table, attributes, child.line)
        return Family(str(child), tuple(map(str, parents or ())), child.line, make_table)


_GRAMMAR = Grammar(_RULES, _Builder(), _WORDING)


def read(content: bytes) -> Model:
    blocks = _GRAMMAR.parse(decode(content))
    nodes = [block for block in blocks if isinstance(block, Node)]
    return assemble(nodes, [block for block in blocks if isinstance(block, Family)])


def write(model: Model) -> str:
    variables = listed(model)
    lines = ["net", "{", "}"]
    for variable in variables:
        states = " ".join(f'"{state}"' for state in variable.states)
        lines += [f"node {variable.name}", "{", f"    states = ({states});", "}"]
    for variable in variables:
        members = " ".join([variable.name, *(["|", *variable.parents] if variable.parents else [])])
        data = "\n           ".join(_bracketed_rows(variable))
        lines += [f"potential ({members})", "{", f"    data = {data};", "}"]
    return "\n".join(lines) + "\n"


def _bracketed_rows(variable: Listed) -> Iterator[str]:
    """Rows, nested in one more pair of brackets for each parent."""
    spans = [1, *np.cumprod(variable.table.shape[-2::-1]).tolist()]
    for at, row in enumerate(variable.rows()):
        opening = sum(at % span == 0 for span in spans)
        closing = sum((at + 1) % span == 0 for span in spans)
        yield "(" * opening + row + ")" * closing


def _states(attributes: dict[str, _Attribute]) -> tuple[str, ...]:
    if "states" not in attributes:
        return ()
    labels = tuple(
        re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
        for token in attributes["states"].value
        if token.type == "STRING"
    )
    if any(labels):
        return labels
    if not labels:  # aGrUM writes them without quotes.
        return tuple(_bare(attributes["states"]).split())
    # Hugin leaves the labels of numbered and interval nodes empty.
    values = _bare(attributes["state_values"]).split() if "state_values" in attributes else []
    if len(values) == len(labels) + 1:
        return tuple(f"{low} - {high}" for low, high in itertools.pairwise(values))
    return tuple(values if len(values) == len(labels) else map(str, range(len(labels))))


def _bare(attribute: _Attribute) -> str:
    # The minus of "-infinity" is a token of its own.
    return re.sub(r"[()]", " ", " ".join(attribute.value)).replace("- inf", "-inf")


def _table(attributes: dict[str, _Attribute], line: int | None, nodes: Sequence[Node]) -> Floats:
    if "data" in attributes:
        table = flat_table(_bare(attributes["data"]), attributes["data"].name.line, nodes)
    elif "model_data" in attributes:
        raise FormatError(
            f"the table of {nodes[-1].name!r} is given only as an expression. "
            "Have Hugin generate the table, and save again.",
            line,
        )
    else:
        table = np.ones(shape_of(nodes))  # The language's default.
    # Hugin takes counts as well as probabilities. A row of fractions must still sum to 1.
    largest = table.max(axis=-1, keepdims=True)
    counted = (largest >= 1) & np.isfinite(largest) & (table.min(axis=-1, keepdims=True) >= 0)
    scaled = table / np.where(counted, largest, 1)
    np.divide(scaled, scaled.sum(axis=-1, keepdims=True), out=scaled, where=counted)
    return np.asarray(scaled)
