"""Graphs written as text: bnlearn's model strings, Graphviz's DOT, and DAGitty's language.

DAGitty's is DOT with more kinds of arrow. Subgraphs are flattened. Of the attributes, only those
that change what the graph says are read.
"""

from __future__ import annotations

import html
import re
from itertools import product
from typing import TYPE_CHECKING, Any

import networkx as nx

from gpubn._names import Name
from gpubn._parsing import FormatError, Grammar, split_names

if TYPE_CHECKING:
    from lark import Token

# The attribute of a node that goes by its label, holding its identifier in the text.
IDENTIFIER = "dot_id"
# The attribute that is true of an edge whose direction is marked as undecided.
UNDECIDED = "undecided"
# The attribute of a learned graph, holding the tiers and the required edges as JSON.
LEARNED = "gpubn_learned"

# R prints a string as: [1] "text"
_PRINTED = re.compile(r'(?:\[1\]\s+)?"(\[.*\])"', re.DOTALL)
# A list that Python or JSON printed also starts with a bracket.
_MODEL_STRING = re.compile(r"""\[(?!\s*[\[("'])(.*)\]""", re.DOTALL)
_KIND = re.compile(r"(?:graph|dag|mag|pag)\b", re.IGNORECASE)
_ARROW = re.compile("->|<-")

_RULES = r"""
start: "strict"i? KIND _id? block ";"?
block: "{" ((chain | setting) ";"?)* "}"
setting: _id "=" (_id | HTML)
chain: _end (ARROW _end)* attributes*
_end: nodes | subgraph
nodes: node ("," node)*
node: _id (":" _id)*
subgraph: ("subgraph"i _id?)? block
attributes: "[" (attribute (";" | ",")?)* "]"
attribute: _id ("=" (_id | HTML))?
_id: WORD | STRING

KIND: /(?:digraph|graph|dag|pdag|mag|pag)\b/i
ARROW: /<->|<-@|@-[->@]|--@|->|<-|--/
// The range adds the vowel signs of scripts such as Devanagari, which are no letters to \w.
WORD: /-?[\w.\u0300-\u1fff]+/
STRING: /"(?:[^"\\]|\\[\s\S])*+"/
HTML: /<(?:[^<>]|<[^<>]*+>)*+>/

%ignore /\s+/
%ignore /(?:\/\/|#)[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""
_WORDING = {"ARROW": "an arrow", "KIND": "'digraph' or 'dag'"}
_GRAMMAR = Grammar(_RULES, None, _WORDING | dict.fromkeys(("HTML", "STRING", "WORD"), "a name"))


def marked(cell: object = None) -> dict[str, bool]:
    """An edge's attributes, from what a file or a frame holds for it under `undecided`."""
    return {} if cell in (None, "") else {UNDECIDED: str(cell).lower() in ("true", "1")}


def is_graph_text(text: str) -> bool:
    """Whether this is a graph written out, and not a name, such as that of a file or a method."""
    return bool(_model_string(text) or _is_braced(text) or _ARROW.search(text))


def parse_graph(text: str) -> nx.DiGraph[Name]:
    """The graph that the text describes. It may have a cycle."""
    if found := _model_string(text):
        return _from_model_string(found[1])
    if _is_braced(text):
        return _from_dot(text)
    if _ARROW.search(text):
        return _from_dot(f"dag {{ {text}\n}}")
    raise FormatError(
        "expected a model string such as [A][B|A], or dag { A -> B }, or digraph { A -> B }."
    )


def _is_braced(text: str) -> bool:
    """Whether a keyword such as `dag` is followed by an opening brace."""
    return any(_KIND.search(before.rpartition("}")[2]) for before in text.split("{")[:-1])


def _model_string(text: str) -> re.Match[str] | None:
    printed = _PRINTED.fullmatch(text.strip())
    return _MODEL_STRING.fullmatch(printed[1] if printed else text.strip())


def _from_model_string(inside: str) -> nx.DiGraph[Name]:
    families: dict[str, str] = {}
    for block in re.split(r"\]\s*\[", inside):
        child, bar, parents = (part.strip() for part in block.partition("|"))
        if not child or (bar and not parents) or "|" in parents:
            raise FormatError(f"[{block}] must be [child] or [child|parent:parent].")
        if child in families:
            raise FormatError(f"the model string lists {child!r} twice.")
        families[child] = parents
    graph: nx.DiGraph[Name] = nx.DiGraph()
    graph.add_nodes_from(families)
    for child, parents in families.items():
        for parent in map(str.strip, split_names(parents, ":", families) if parents else ()):
            if parent not in families:
                raise FormatError(
                    f"{parent!r} is a parent of {child!r}, but has no brackets of its own. "
                    f"Add [{parent}], or separate parents with ':'."
                )
            graph.add_edge(parent, child)
    return graph


def _from_dot(text: str) -> nx.DiGraph[Name]:
    kind, *_, block = _GRAMMAR.parse(text).children
    if kind.lower() in ("mag", "pag"):
        raise FormatError(f"the arrows of a {kind} are not those of a DAG. Give a dag.", kind.line)
    reader = _Reader(is_dot=kind.lower().endswith("graph"))
    reader.read_block(block, {})
    return reader.labelled_graph()


class _Reader:
    """Walks Lark's tree, whose rules are those above."""

    def __init__(self, is_dot: bool) -> None:
        self._is_dot = is_dot
        self._graph: nx.DiGraph[Name] = nx.DiGraph()
        self._labels: dict[Name, str] = {}

    def read_block(self, block: Any, edge_defaults: dict[str, str]) -> list[str]:
        """Add all that the block declares, and return its nodes."""
        nodes = []
        for chain in (statement for statement in block.children if statement.data == "chain"):
            parts = [part for part in chain.children if getattr(part, "data", "") != "attributes"]
            attributes = _attributes(chain.children[len(parts) :])
            if keyword := self._keyword(parts):
                edge_defaults = edge_defaults | (attributes if keyword == "edge" else {})
                if keyword == "graph" and LEARNED in attributes:
                    self._graph.graph[LEARNED] = _unquoted(attributes[LEARNED])
                continue
            ends = [self._read_end(end, edge_defaults) for end in parts[::2]]
            for tails, arrow, heads in zip(ends, parts[1::2], ends[1:], strict=False):
                for tail, head in product(tails, heads):
                    self._add_edge(tail, arrow, head, edge_defaults | attributes)
            if self._is_dot and len(ends) == 1 and (label := _label(attributes.get("label", ""))):
                self._labels |= dict.fromkeys(ends[0], label)
            nodes += [node for end in ends for node in end]
        return nodes

    def labelled_graph(self) -> nx.DiGraph[Name]:
        """Nodes go by their labels, unless that would give two of them one name."""
        names = {node: self._labels.get(node, node) for node in self._graph}
        if len(set(names.values())) < len(names):
            return self._graph
        for node in self._labels:
            self._graph.nodes[node][IDENTIFIER] = node
        labelled: nx.DiGraph[Name] = nx.relabel_nodes(self._graph, names)
        return labelled

    def _keyword(self, parts: list[Any]) -> str | None:
        """`graph`, `node` or `edge`, if this statement sets the defaults for those."""
        if self._is_dot and len(parts) == 1 and parts[0].data == "nodes":
            word = parts[0].children[0].children[0].lower()
            return word if word in ("graph", "node", "edge") else None
        return None

    def _read_end(self, end: Any, edge_defaults: dict[str, str]) -> list[str]:
        if end.data == "subgraph":
            return self.read_block(end.children[-1], edge_defaults)
        names = [_unquoted(node.children[0]) for node in end.children]
        self._graph.add_nodes_from(names)
        return names

    def _add_edge(self, tail: str, arrow: Token, head: str, attributes: dict[str, str]) -> None:
        if arrow not in ("->", "<-", "<->"):
            raise FormatError(
                f"the edge {tail!r} {arrow} {head!r} is undirected. Give it a direction.",
                arrow.line,
            )
        style = {key: _unquoted(value).lower() for key, value in attributes.items()}
        if "invis" in style.get("style", ""):  # It only steers the layout.
            return
        direction = style.get("dir", {"->": "forward", "<-": "back", "<->": "both"}[arrow])
        at_head = direction in ("forward", "both") and style.get("arrowhead") != "none"
        at_tail = direction in ("back", "both") and style.get("arrowtail") != "none"
        if at_head and at_tail:  # An unmeasured common cause, which becomes a node.
            cause = "<->".join(sorted((tail, head)))
            self._graph.add_edges_from([(cause, tail), (cause, head)])
        elif at_tail:
            self._graph.add_edge(head, tail)
        elif at_head:
            self._graph.add_edge(tail, head)
        else:
            self._graph.add_edge(tail, head, **{UNDECIDED: True})


def _attributes(lists: list[Any]) -> dict[str, str]:
    """The values are as they were written, quotes included."""
    pairs = (attribute.children for each in lists for attribute in each.children)
    return {_unquoted(pair[0]): str(pair[1]) for pair in pairs if len(pair) == 2}


def _label(written: str) -> str:
    """The text that Graphviz draws, on one line. Markup or a template gives none."""
    escapes = re.findall(r"\\(.)", written)
    if written.startswith("<") or set(escapes) & set("NG"):
        return ""
    one_line = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nlr" else escape[0], written)
    return html.unescape(_unquoted(one_line)).strip()


def _unquoted(word: str) -> str:
    return re.sub(r'\\(["\\])|\\\n', r"\1", word[1:-1]) if word.startswith('"') else str(word)
