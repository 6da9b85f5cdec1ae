"""Files that hold a graph alone: text in any notation (DOT is written), CSV, and GraphML."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator
from xml.etree import ElementTree

import networkx as nx

from gpubn._errors import GpubnError
from gpubn._formats import markup
from gpubn._formats.markup import Element, add
from gpubn._formats.source import composed, decode
from gpubn._graphs.dag import EDGE_HEADERS, edge_columns
from gpubn._graphs.notation import LEARNED, UNDECIDED, marked, parse_graph
from gpubn._names import Edge, Name
from gpubn._parsing import FormatError

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _read_text(content: bytes) -> nx.DiGraph[Name]:
    return parse_graph(composed(decode(content)))


def _write_dot(dag: nx.DiGraph[Name], undecided: Collection[Edge]) -> str:
    lines = [f"    {_quoted(name)}{_label(name)};" for name in dag]
    if LEARNED in dag.graph:
        lines.insert(0, f"    graph [{LEARNED}={_quoted(dag.graph[LEARNED])}];")
    for parent, child in dag.edges:
        style = " [dir=none]" if (parent, child) in undecided else ""
        lines.append(f"    {_quoted(parent)} -> {_quoted(child)}{style};")
    return "\n".join(["digraph {", *lines, "}\n"])


def _quoted(name: Name) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(name)) + '"'


def _label(name: Name) -> str:
    """Graphviz would draw `&lt;` in a name as `<`."""
    return f" [label={_quoted(str(name).replace('&', '&amp;'))}]" if "&" in str(name) else ""


def _read_csv(content: bytes) -> nx.DiGraph[Name]:
    text = decode(content)
    for separator in ",;\t|":
        rows = _rows(text, separator)
        for _, cells in rows:
            if places := edge_columns(cells):
                mark = cells.index(UNDECIDED) if UNDECIDED in cells else len(cells)
                return _graph(rows, *places, mark, len(cells))
    raise FormatError("a list of edges needs a first row that says parent,child. Add one.")


def _write_csv(dag: nx.DiGraph[Name], undecided: Collection[Edge]) -> str:
    import pandas as pd

    from gpubn._table import frame_to_csv

    rows = [(*edge, edge in undecided) for edge in dag.edges]
    return frame_to_csv(pd.DataFrame(rows, columns=[*EDGE_HEADERS[0], UNDECIDED], dtype=object))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    from gpubn._table import plain, unescape

    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [unescape(str(plain(cell))) for cell in cells]
    except csv.Error as error:
        raise FormatError(f"the CSV is broken: {error}.", reader.line_num) from None


def _graph(
    rows: Iterator[tuple[int, list[str]]], parent: int, child: int, mark: int, width: int
) -> nx.DiGraph[Name]:
    graph: nx.DiGraph[Name] = nx.DiGraph()
    for line, cells in rows:
        if not any(cells):
            continue
        if len(cells) <= max(parent, child) or any(cells[width:]) or not cells[parent]:
            raise FormatError("this row must name one parent and one child.", line)
        if cells[child]:
            graph.add_edge(cells[parent], cells[child], **marked(*cells[mark : mark + 1]))
        else:
            graph.add_node(cells[parent])
    return graph


def _read_graphml(content: bytes) -> nx.DiGraph[Name]:
    root = markup.parse(content, "graphml")
    listed = root.only("graph")
    keys = {key.get("id"): key.get("attr.name") for key in root.every("key")}
    # igraph numbers its nodes, and keeps their names in an attribute.
    names = {}
    for node in listed.every("node"):
        given = _data(node, keys, "name")
        names[node.attribute("id")] = node.attribute("id") if given is None else given
    graph: nx.DiGraph[Name] = nx.DiGraph()
    graph.add_nodes_from(names.values())
    if learned := _data(listed, keys, LEARNED):
        graph.graph[LEARNED] = learned
    directed = "false" if listed.get("edgedefault") == "undirected" else "true"
    for edge in listed.every("edge"):
        ends = edge.attribute("source"), edge.attribute("target")
        if edge.get("directed", directed) != "true":
            raise FormatError("this edge is undirected. Save a directed graph.", edge.line)
        if unknown := [end for end in ends if end not in names]:
            raise FormatError(f"this edge ends at {unknown[0]!r}, which is no node.", edge.line)
        graph.add_edge(names[ends[0]], names[ends[1]], **marked(_data(edge, keys, UNDECIDED)))
    return graph


def _write_graphml(dag: nx.DiGraph[Name], undecided: Collection[Edge]) -> str:
    root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    key = {"for": "edge", "attr.name": "undecided", "attr.type": "boolean"}
    add(root, "key", None, id="undecided", **key)
    if learned := dag.graph.get(LEARNED):
        key = {"for": "graph", "attr.name": LEARNED, "attr.type": "string"}
        add(root, "key", None, id=LEARNED, **key)
    listed = add(root, "graph", edgedefault="directed")
    if learned:
        add(listed, "data", learned, key=LEARNED)
    for name in dag:
        if _NOT_XML.search(str(name)):
            raise GpubnError(f"XML cannot hold the name {name!r}. Write .dot or .json instead.")
        add(listed, "node", id=str(name))
    for parent, child in dag.edges:
        edge = add(listed, "edge", source=str(parent), target=str(child))
        add(edge, "data", "true" if (parent, child) in undecided else "false", key="undecided")
    return markup.document(root)


def _data(element: Element, keys: dict[str | None, str | None], name: str) -> str | None:
    found = (data.content for data in element.every("data") if keys.get(data.get("key")) == name)
    return next(found, None)


READERS = {"text": _read_text, "csv": _read_csv, "graphml": _read_graphml}
WRITERS = {"text": _write_dot, "csv": _write_csv, "graphml": _write_graphml}
