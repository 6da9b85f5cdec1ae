"""Netica's text format, DNET: nature nodes that are discrete or have been cut into intervals."""

import math
import re
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from lark import Token, Transformer

from gpubn._arrays import Floats
from gpubn._formats.declarations import (
    Family,
    Node,
    assemble,
    flat_table,
    numbers,
    shape_of,
    unsupported,
)
from gpubn._formats.source import composed, decode
from gpubn._network.model import Model
from gpubn._parsing import FormatError, Grammar
from gpubn._table import MAX_STATES

# A value is a flat run of tokens, since brackets only group, and some writers leave them out.
_RULES = r"""
start: block*
block: WORD+ bases? body ";"?
bases: "(" (WORD ","?)* ")"
body: "{" (block | field)* "}"
field: WORD "=" (STRING | VALUE | body)* ";"

WORD: /[\w.-]+/
STRING: /"(?:[^"\\]|\\[\s\S])*"/
VALUE: /(?:[^\s"{};=\/]|\/(?![\/*]))(?:[^"{};=\/]+|\/(?![\/*]))*/

%ignore /\s+/
%ignore /\/\/[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""
_WORDING = {"STRING": "a value", "VALUE": "a value", "WORD": "a name"}
_ITEM = re.compile(r'"(?:[^"\\]|\\[\s\S])*"|,|[^\s,()"]+')
_SPECIAL_NUMBERS = {"*": "nan", "@undef": "nan", "@imposs": "0"}


class _Field(NamedTuple):
    name: Token
    value: str


class _Block(NamedTuple):
    # Such as: node Smoking
    head: list[Token]
    # The blocks whose fields it inherits.
    bases: tuple[str, ...]
    fields: dict[str, _Field]
    blocks: list["_Block"]


class _Builder(Transformer[Token, Any]):
    def start(self, blocks: list[_Block]) -> list[_Block]:
        return blocks

    def bases(self, words: list[Token]) -> tuple[str, ...]:
        return tuple(words)

    def body(self, parts: list[Any]) -> list[Any]:
        return parts

    def field(self, parts: list[Any]) -> _Field:
        return _Field(parts[0], " ".join(part for part in parts[1:] if isinstance(part, str)))

    def block(self, parts: list[Any]) -> _Block:
        return _Block(
            [part for part in parts if isinstance(part, Token)],
            parts[-2] if isinstance(parts[-2], tuple) else (),
            {part.name.lower(): part for part in parts[-1] if isinstance(part, _Field)},
            [part for part in parts[-1] if isinstance(part, _Block)],
        )


_GRAMMAR = Grammar(_RULES, _Builder(), _WORDING)


class _NeticaNode:
    def __init__(self, name: Token, fields: dict[str, _Field]) -> None:
        self.name, self.line, self._fields = str(name), name.line, fields
        self.kind = "".join(self._items("kind")).lower() or "nature"
        self._is_continuous = "".join(self._items("discrete")).upper() == "FALSE"
        # The ends of a continuous node's intervals, or a number for each state of a discrete one.
        levels = self._items("levels")
        what = f"the levels of {self.name!r}"
        self._levels = numbers(" ".join(levels), len(levels), what, self.line)

    def node(self) -> Node:
        if self.kind != "nature":
            raise unsupported(self.name, self.kind, self.line)
        if any(delay not in ("", "0") for delay in self._items("delays")):
            raise unsupported(self.name, "dynamic", self.line)
        if self._is_continuous and not self._levels:
            raise unsupported(self.name, "continuous", self.line)
        states = self._states()
        if self._levels and len(self._levels) != len(states) + self._is_continuous:
            raise FormatError(f"the levels of {self.name!r} do not match its states.", self.line)
        return Node(self.name, states, self.line, self._cuts())

    def family(self) -> Family:
        return Family(self.name, tuple(self._items("parents")), self.line, self._table)

    def _states(self) -> tuple[str, ...]:
        """Its state names, or else its state titles, levels or state numbers."""
        if names := self._items("states"):
            return tuple(names)
        levels = self._items("levels")
        if self._is_continuous:
            plain = [_interval(low, high) for low, high in pairwise(levels)]
        else:
            plain = levels or [str(code) for code in range(self._n_states())]
        titles = dict(enumerate(self._items("statetitles")))
        return tuple(titles.get(code) or state for code, state in enumerate(plain))

    def _n_states(self) -> int:
        declared = "".join(self._items("numstates"))
        if not declared:
            return len(self._items("statetitles"))
        if not re.fullmatch("[0-9]{1,3}", declared):
            raise FormatError(f"{self.name!r} must have from 1 to {MAX_STATES} states.", self.line)
        return int(declared)

    def _cuts(self) -> tuple[float, ...] | None:
        """Netica's intervals hold their lower ends, and a bin of ours holds its upper end."""
        cuts = [
            high if high == low else math.nextafter(high, -math.inf)
            for low, high in pairwise(self._levels[:-1])
        ]
        ascending = self._levels == sorted(self._levels) and cuts == sorted(set(cuts))
        return tuple(cuts) if self._is_continuous and ascending else None

    def _table(self, nodes: Sequence[Node]) -> Floats:
        shape, states = shape_of(nodes), nodes[-1].states
        if entries := self._items("probs"):
            row = partial(self._row, states=states)
            words = (row(x) if x.startswith("#") else _SPECIAL_NUMBERS.get(x, x) for x in entries)
            return flat_table(" ".join(words), self._fields["probs"].name.line, nodes)
        if entries := self._items("functable"):
            rows = {entry: self._row(entry, states) for entry in set(entries)}
            line = self._fields["functable"].name.line
            return flat_table(" ".join(rows[entry] for entry in entries), line, nodes)
        if "equation" in self._fields:
            raise FormatError(
                f"the table of {self.name!r} is given only as an equation. "
                "In Netica, choose Equation to Table, and save again.",
                self.line,
            )
        return np.full(shape, np.nan)

    def _row(self, entry: str, states: Sequence[str]) -> str:
        """The probabilities that make one state certain, given its name, number or value."""
        if entry in _SPECIAL_NUMBERS:
            return " ".join(["nan"] * len(states))
        certain = [entry in (state, f"#{code}") for code, state in enumerate(states)]
        if not any(certain) and self._levels and not entry.startswith("#"):
            (value,) = numbers(entry, 1, f"the table of {self.name!r}", self.line)
            certain = self._holding(value)
        if not any(certain):
            raise FormatError(f"{entry!r} is not a state of {self.name!r}.", self.line)
        return " ".join("01"[code == certain.index(True)] for code in range(len(states)))

    def _holding(self, value: float) -> list[bool]:
        """Which states hold the value. The highest interval also holds its upper end."""
        if not self._is_continuous:
            return [math.isclose(value, level, rel_tol=1e-6) for level in self._levels]
        top, intervals = max(self._levels), map(sorted, pairwise(self._levels))
        return [low <= value < high or value == high in (low, top) for low, high in intervals]

    def _items(self, key: str) -> list[str]:
        """The entries of a list. An empty one keeps its place."""
        items = [""]
        for word in _ITEM.findall(self._fields[key].value if key in self._fields else ""):
            if word == "," or items[-1]:
                items.append("")
            if word != ",":
                items[-1] = _unquoted(word)
        return items if items[-1] else items[:-1]


def read(content: bytes) -> Model:
    outermost: list[_Block] = _GRAMMAR.parse(composed(decode(content)))
    networks = [block for block in outermost if block.head[0] == "bnet"]
    if len(networks) != 1:
        raise FormatError(f"the file must hold one bnet, but has {len(networks)}.")
    inherited: dict[str, dict[str, _Field]] = {}
    found = []
    for head, bases, fields, _ in (*outermost, *networks[0].blocks):
        for base in bases:
            fields = inherited.get(base, {}) | fields
        inherited[head[-1]] = fields
        if head[:-1] == ["node"]:
            found.append(_NeticaNode(head[-1], fields))
    # Constants are titles, notes and the parameters of equations.
    variables = [each for each in found if each.kind != "constant"]
    return assemble([each.node() for each in variables], [each.family() for each in variables])


def _interval(one: str, other: str) -> str:
    low, high = sorted((one, other), key=float)
    if float(low) == -math.inf:
        return f"< {high}"
    if float(high) == math.inf:
        return f">= {low}"
    return low if low == high else f"{low} to {high}"


def _unquoted(word: str) -> str:
    if not word.startswith('"'):
        return word
    joined = re.sub(r"\\\n\s*", "", word[1:-1])
    return re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nt" else escape[1], joined)
