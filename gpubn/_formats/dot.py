"""Graphviz's DOT language. Attributes and ports are read past, and subgraphs are flattened."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import networkx as nx

from gpubn._formats.source import decode
from gpubn._names import Edge, Name

if TYPE_CHECKING:
    from lark import Token, Tree

_RULES = r"""
start: "strict"i? "digraph"i _id? "{" _statement* "}" ";"?
_statement: (chain | setting) ";"?
setting: ("graph"i | "node"i | "edge"i) attributes+ | _id "=" _id
chain: _end ("->" _end)* attributes*
_end: nodes | subgraph
nodes: node ("," node)*
node: _id (":" _id)*
subgraph: ("subgraph"i _id?)? "{" _statement* "}"
attributes: "[" (_id ("=" (_id | HTML))? (";" | ",")?)* "]"
_id: WORD | STRING

WORD: /-?[\w.]+/
STRING: /"(?:[^"\\]|\\[\s\S])*"/
HTML: /<(?:[^<>]|<[^<>]*>)*>/

%ignore /\s+/
%ignore /(?:\/\/|#)[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""
_WORDING = {"HTML": "a name", "STRING": "a name", "WORD": "a name"}


def read(content: bytes) -> nx.DiGraph[Name]:
    from gpubn._formats.grammar import Grammar  # Writing, which `learn` does, needs no parser.

    graph: nx.DiGraph[Name] = nx.DiGraph()
    _add(graph, Grammar(_RULES, None, _WORDING).parse(decode(content)))
    return graph


def write(dag: nx.DiGraph[Name], undecided: Collection[Edge]) -> str:
    lines = [f"    {_quoted(name)}{_label(name)};" for name in dag]
    for parent, child in dag.edges:
        style = " [dir=none]" if (parent, child) in undecided else ""
        lines.append(f"    {_quoted(parent)} -> {_quoted(child)}{style};")
    return "\n".join(["digraph {", *lines, "}\n"])


def _add(graph: nx.DiGraph[Name], tree: Tree[Any]) -> list[str]:
    """Add all that `tree` declares, and return its nodes."""
    if tree.data == "node":
        name = _unquoted(tree.children[0])
        graph.add_node(name)
        return [name]
    ends = [_add(graph, part) for part in tree.children if not isinstance(part, str)]
    if tree.data == "chain":
        for parents, children in pairwise(ends):
            graph.add_edges_from(product(parents, children))
    return [name for end in ends for name in end]


def _quoted(name: Name) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(name)) + '"'


def _label(name: Name) -> str:
    """Graphviz would draw `&lt;` in a name as `<`."""
    return f" [label={_quoted(str(name).replace('&', '&amp;'))}]" if "&" in str(name) else ""


def _unquoted(word: Token | Tree[Any]) -> str:
    text = str(word)
    return re.sub(r'\\(["\\])|\\\n', r"\1", text[1:-1]) if text[0] == '"' else text
