"""XDSL, the format of GeNIe and SMILE: plain, deterministic and noisy-MAX nodes."""

import math
from collections.abc import Sequence
from functools import partial
from xml.etree import ElementTree

import networkx as nx
import numpy as np

from gpubn._arrays import Floats
from gpubn._formats import markup
from gpubn._formats.declarations import (
    Family,
    Node,
    assemble,
    flat_table,
    numbers,
    shape_of,
    unsupported,
)
from gpubn._formats.export import Dialect, Exported
from gpubn._formats.markup import Element, add
from gpubn._network.model import Model
from gpubn._parsing import FormatError

DIALECT = Dialect(name=r"[A-Za-z][A-Za-z0-9_]*", state=r"[A-Za-z0-9_]+", comment="<!-- {} -->")

_BOX_WIDTH, _BOX_HEIGHT = 100, 50


def read(content: bytes) -> Model:
    root = markup.parse(content, "smile")
    # aGrUM lists a table with the first parent varying fastest, where GeNIe has the last.
    by_agrum = any(genie.get("app", "").startswith("aGrUM") for genie in root.iter("genie"))
    nodes, families = [], []
    for element in root.only("nodes").every():
        name = element.attribute("id")
        if element.tag not in _TABLES:
            raise unsupported(name, element.tag, element.line)
        if "dynamic" in element.attrib:
            raise unsupported(name, "dynamic", element.line)
        states = tuple(state.attribute("id") for state in element.every("state"))
        parents = tuple(word for p in element.every("parents") for word in p.content.split())
        parents = parents[::-1] if by_agrum else parents
        nodes.append(Node(name, states, element.line))
        families.append(Family(name, parents, element.line, partial(_TABLES[element.tag], element)))
    return assemble(nodes, families)


def write(variables: Sequence[Exported]) -> str:
    root = ElementTree.Element("smile", version="1.0", id="unknown")
    nodes = add(root, "nodes")
    drawing = add(add(root, "extensions"), "genie", version="1.0", app="gpubn", name="unknown")
    for level, layer in enumerate(_layers(variables)):
        for place, variable in enumerate(layer):
            node = add(nodes, "cpt", id=variable.name)
            for state in variable.states:
                add(node, "state", id=state)
            if variable.parents:
                add(node, "parents", " ".join(variable.parents))
            add(node, "probabilities", " ".join(variable.rows()))
            _draw(drawing, variable.name, place, level)
    return markup.document(root)


def _layers(variables: Sequence[Exported]) -> list[list[Exported]]:
    """A node must follow its parents in the file."""
    places = {variable.name: at for at, variable in enumerate(variables)}
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(places.values())
    graph.add_edges_from((places[x], at) for at, own in enumerate(variables) for x in own.parents)
    return [[variables[at] for at in sorted(layer)] for layer in nx.topological_generations(graph)]


def _draw(drawing: ElementTree.Element, name: str, place: int, level: int) -> None:
    left, top = 20 + place * (_BOX_WIDTH + 30), 20 + level * 2 * _BOX_HEIGHT
    box = add(drawing, "node", id=name)
    add(box, "name", name)
    add(box, "interior", color="ffffff")
    add(box, "outline", color="000000")
    add(box, "font", color="000000", name="Arial", size="8")
    add(box, "position", f"{left} {top} {left + _BOX_WIDTH} {top + _BOX_HEIGHT}")


def _plain(element: Element, nodes: Sequence[Node]) -> Floats:
    probabilities = element.only("probabilities")
    return flat_table(probabilities.content, probabilities.line, nodes)


def _deterministic(element: Element, nodes: Sequence[Node]) -> Floats:
    child, shape = nodes[-1], shape_of(nodes)
    results = element.only("resultingstates")
    labels, n_rows = results.content.split(), math.prod(shape[:-1])
    if len(labels) != n_rows or not set(labels) <= set(child.states):
        raise FormatError(f"{child.name!r} must list {n_rows} of its own states.", results.line)
    return np.equal.outer(labels, child.states).astype(np.float64).reshape(shape)


def _noisy_max(element: Element, nodes: Sequence[Node]) -> Floats:
    """Each parent, and a leak, draws a state of the child; the one listed first among them wins."""
    *sizes, n_states = shape_of(nodes)
    what, parameters = f"noisy-MAX node {nodes[-1].name!r}", element.only("parameters")
    values = numbers(parameters.content, (sum(sizes) + 1) * n_states, what, parameters.line)
    rows = np.reshape(values, (-1, n_states))
    if not ((rows >= 0) & (rows <= 1)).all() or not np.allclose(rows.sum(axis=1), 1, atol=1e-3):
        raise FormatError(f"each row of {what} must be a distribution.", parameters.line)
    # The chance of drawing each state or a later one; independent draws multiply.
    tails = np.cumsum(rows[:, ::-1], axis=1)[:, ::-1]
    *blocks, leak = np.split(tails, np.cumsum(sizes, dtype=int))
    tail = leak[0]
    for block, strengths in zip(blocks, _strengths(element, sizes, what), strict=True):
        tail = tail[..., np.newaxis, :] * block[np.argsort(strengths)]
    return np.asarray(-np.diff(tail, append=0.0) + 0.0)


def _strengths(element: Element, sizes: list[int], what: str) -> list[Floats]:
    """For each parent, which of its states each row of its parameters belongs to."""
    if not element.every("strengths"):
        return [np.arange(size, dtype=np.float64) for size in sizes]
    strengths = element.only("strengths")
    values = numbers(strengths.content, sum(sizes), f"<strengths> of {what}", strengths.line)
    orders = np.split(np.array(values), np.cumsum(sizes, dtype=int))[:-1]
    if any(sorted(order) != list(range(len(order))) for order in orders):
        raise FormatError(f"{what} must rank each state of each parent once.", strengths.line)
    return orders


_TABLES = {"cpt": _plain, "deterministic": _deterministic, "noisymax": _noisy_max}
