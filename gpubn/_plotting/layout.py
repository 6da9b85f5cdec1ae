"""A whole graph on a page: each connected part in layers, and the parts side by side."""

from collections.abc import Sequence
from itertools import compress

import networkx as nx
import numpy as np

from gpubn._arrays import Floats
from gpubn._plotting.layers import arrange
from gpubn._plotting.placement import Drawing, place

_PART_SPACING = np.array([22.0, 18.0])
# The picture flows downwards unless flowing to the right fits this page clearly better.
_PAGE = np.array([900.0, 1000.0])
_CLEARLY = 1.15


def lay_out(sizes: Floats, edges: Sequence[tuple[int, int]], directed: Sequence[bool]) -> Drawing:
    """Place boxes of these sizes and route the edges, each from its first node to its second.

    Directed edges follow the flow, except one that would close a cycle with those before it.
    """
    flow = _flow(len(sizes), edges, directed)
    parts = sorted(map(sorted, nx.weakly_connected_components(flow)), key=len, reverse=True)
    part_edges = [list(flow.edges(part)) for part in parts]
    layers = []
    for part, inside in zip(parts, part_edges, strict=True):
        local = {node: position for position, node in enumerate(part)}
        layers.append(arrange(len(part), [(local[tail], local[head]) for tail, head in inside]))

    pairs = list(zip(layers, parts, strict=True))
    whole = _pack([place(layered, sizes[part]) for layered, part in pairs])
    if _overflow(whole) > 1:
        turned = _pack([place(layered, sizes[part, ::-1]).transposed() for layered, part in pairs])
        if _overflow(turned) * _CLEARLY < _overflow(whole):
            whole = turned

    by_node = np.argsort(np.concatenate(parts))
    drawn = (edge for inside in part_edges for edge in inside)
    routes = dict(zip(drawn, whole.routes, strict=True))
    oriented = [routes[edge] if edge in routes else routes[edge[::-1]][::-1] for edge in edges]
    return Drawing(whole.centres[by_node], whole.sizes[by_node], oriented, whole.extent)


def _overflow(drawing: Drawing) -> float:
    return float((drawing.extent / _PAGE).max())


def _flow(
    n_nodes: int, edges: Sequence[tuple[int, int]], directed: Sequence[bool]
) -> "nx.DiGraph[int]":
    """An acyclic orientation. Undirected edges lead away from the best-connected node."""
    skeleton: nx.Graph[int] = nx.Graph(edges)
    distance: dict[int, int] = {}
    for hub in sorted(skeleton, key=lambda node: -len(skeleton[node])):
        if hub not in distance:
            distance.update(nx.single_source_shortest_path_length(skeleton, hub))
    outward = [
        sorted(edge, key=lambda node: (distance[node], len(skeleton[node]), node))
        for edge, has_direction in zip(edges, directed, strict=True)
        if not has_direction
    ]
    flow: nx.DiGraph[int] = nx.DiGraph()
    flow.add_nodes_from(range(n_nodes))
    for tail, head in [*compress(edges, directed), *outward]:
        if nx.has_path(flow, head, tail):
            tail, head = head, tail
        flow.add_edge(tail, head)
    return flow


def _pack(parts: list[Drawing]) -> Drawing:
    """Put the parts on shelves, in order. A shelf is as wide as a squarish page needs."""
    extents = np.array([part.extent for part in parts]) + _PART_SPACING
    width = max(extents[:, 0].max(), 1.3 * extents.prod(axis=1).sum() ** 0.5, 380)
    shelves: list[list[int]] = [[]]
    for position, extent in enumerate(extents):
        if extents[shelves[-1], 0].sum() + extent[0] > width:
            shelves.append([])
        shelves[-1].append(position)

    width = max(extents[shelf, 0].sum() for shelf in shelves)
    corners = np.zeros_like(extents)
    top = 0.0
    for shelf in shelves:
        widths = extents[shelf, 0]
        corners[shelf, 0] = (width - widths.sum()) / 2 + widths.cumsum() - widths
        corners[shelf, 1] = top
        top += extents[shelf, 1].max()
    placed = list(zip(parts, corners, strict=True))
    return Drawing(
        np.concatenate([part.centres + corner for part, corner in placed]),
        np.concatenate([part.sizes for part in parts]),
        [route + corner for part, corner in placed for route in part.routes],
        np.array([width, top]) - _PART_SPACING,
    )
