"""A network over time as a grid: a column for each time slice, and a row for each variable."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias, cast

import networkx as nx
import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._graphs.lags import Node, count_slices
from gpubn._names import Edge, Name, NameIndex
from gpubn._plotting.layout import Drawing
from gpubn._plotting.neighbourhood import View
from gpubn._plotting.style import Style

# The columns that an edge passes, in order, each with the height at which it does.
Passes: TypeAlias = list[tuple[int, float]]

HEADING_HEIGHT = 24.0
_ROW_GAP, _PORT_SPACING, _CORNER = 18.0, 7.0, 5.0
_LEAST_GAP, _GREATEST_GAP = 80.0, 320.0
# A picture has room for `max_variables` in each of so many slices.
_FULL_SLICES = 4


@dataclass(frozen=True)
class Slices:
    # The lags or the steps, from left to right.
    numbers: list[int]
    are_lags: bool

    @classmethod
    def of(
        cls, names: Sequence[Name], edges: Sequence[Edge], tiers: Sequence[Sequence[Name]]
    ) -> "Slices | None":
        """None for an ordinary graph. A network that was unrolled has its steps as tiers."""
        if not (count := count_slices(names)):
            return None
        ends_now = not any(cast(Node, child)[1] for _, child in edges)
        is_unrolled = bool(tiers) and not any(cast(Node, x)[1] for x in tiers[0] if x in names)
        are_lags = ends_now and not is_unrolled and count > 1
        return cls(sorted(range(count), reverse=are_lags), are_lags)

    def heading(self, number: int) -> str:
        if not self.are_lags:
            return f"step {number}"
        return f"t − {number}" if number else "t"

    def adapted(self, view: View, style: Style, index: NameIndex) -> tuple[View, Style]:
        """A variable's name stands for it in every slice, and `max_variables` counts one slice."""
        nodes = cast(Sequence[Node], index.names)

        def in_each_slice(given: Any) -> Any:
            if not hasattr(given, "items"):
                return given
            own = {str(key): value for key, value in given.items()}
            variables = NameIndex(name for name, _ in nodes)
            shared = {node: own[str(node[0])] for node in nodes if str(node[0]) in own}
            return shared | {key: value for key, value in given.items() if key not in variables}

        labels = in_each_slice({} if style.labels is None else style.labels)
        if hasattr(labels, "items"):
            labels = {node: node[0] for node in nodes} | labels
        around = (view.around, self.numbers[-1])
        return (
            replace(
                view,
                around=around if around in index else view.around,
                max_variables=view.max_variables * min(len(self.numbers), _FULL_SLICES),
            ),
            replace(style, colors=in_each_slice(style.colors), labels=labels),
        )

    def lay_out(
        self, names: Sequence[Name], sizes: Floats, edges: Sequence[tuple[int, int]]
    ) -> tuple[Drawing, dict[str, float]]:
        """The drawing, and the middle of each column by its heading.

        An edge between slices passes the columns on its way between two rows. One within a slice
        is an arc on the right of its column.
        """
        nodes = cast(Sequence[Node], names)
        shown = [number for number in self.numbers if number in {own for _, own in nodes}]
        columns = np.array([shown.index(number) for _, number in nodes])
        rows = _rows(nodes, edges)
        heights = np.zeros(rows.max() + 1)
        np.maximum.at(heights, rows, sizes[:, 1])
        tops = HEADING_HEIGHT + np.append(0, np.cumsum(heights + _ROW_GAP))
        middles, width = tops[:-1] + heights / 2, float(sizes[:, 0].max())
        drops = np.array([abs(middles[rows[a]] - middles[rows[b]]) for a, b in edges])
        gap = float(np.clip(60 + 0.3 * drops.max(initial=0), _LEAST_GAP, _GREATEST_GAP))
        across = width / 2 + np.arange(len(shown)) * (width + gap)
        centres = np.column_stack([across[columns], middles[rows]])
        boxes = np.column_stack([np.full(len(nodes), width), sizes[:, 1]])

        routes = []
        passes = _passes(centres, columns, edges, tops - _ROW_GAP / 2)
        for (a, b), (start, end), lanes in zip(
            edges, _ports(centres, boxes, edges, passes), passes, strict=True
        ):
            if columns[a] == columns[b]:
                routes.append(_arc(start, end))
                continue
            side = np.sign(columns[b] - columns[a]) * width / 2
            between = [(across[at] + x, y) for at, y in lanes for x in (-side, side)]
            routes.append(_through(np.array([start, *between, end])))
        right = max([across[-1] + width / 2, *(route[:, 0].max() for route in routes)])
        extent = np.array([right, tops[-1] - _ROW_GAP / 2])
        headings = dict(zip(map(self.heading, shown), across.tolist(), strict=True))
        return Drawing(centres, boxes, routes, extent), headings


def _rows(nodes: Sequence[Node], edges: Sequence[tuple[int, int]]) -> Integers:
    """Each node's row, in an order that keeps joined variables near each other."""
    numbers = {name: at for at, name in enumerate(dict.fromkeys(name for name, _ in nodes))}
    owners = [numbers[name] for name, _ in nodes]
    joined: nx.Graph[int] = nx.empty_graph(len(numbers))
    joined.add_edges_from((owners[a], owners[b]) for a, b in edges if owners[a] != owners[b])
    parts = sorted(nx.connected_components(joined), key=len, reverse=True)
    order = [x for part in parts for x in nx.utils.cuthill_mckee_ordering(joined.subgraph(part))]
    return np.argsort(order)[owners]


def _ports(
    centres: Floats, sizes: Floats, edges: Sequence[tuple[int, int]], passes: list[Passes]
) -> Floats:
    """[edge, end, axis]: where it meets its boxes, in the order of the heights they lead to."""
    waiting = defaultdict(list)
    for at, edge in enumerate(edges):
        for end, (own, other) in enumerate((edge, edge[::-1])):
            side = -1 if centres[other, 0] < centres[own, 0] else 1
            shift = centres[other] - centres[own]
            if passes[at]:
                shift[1] = passes[at][-end][1] - centres[own, 1]
            # Arcs nest if the shortest ones take the corners.
            key = (0, shift[1]) if shift[0] else (np.sign(shift[1]), -shift[1])
            waiting[own, side].append((key, at, end))
    ports = np.empty((len(edges), 2, 2))
    for (own, side), ends in waiting.items():
        reach = min(_PORT_SPACING * (len(ends) - 1) / 2, sizes[own, 1] / 2 - _CORNER)
        for shift, (_, at, end) in zip(
            np.linspace(-reach, reach, len(ends)), sorted(ends), strict=True
        ):
            ports[at, end] = centres[own] + (side * sizes[own, 0] / 2, shift)
    return ports


def _passes(
    centres: Floats, columns: Integers, edges: Sequence[tuple[int, int]], gaps: Floats
) -> list[Passes]:
    """Those of each edge. `gaps` are the heights between the rows."""
    waiting = defaultdict(list)
    for at, (a, b) in enumerate(edges):
        n_columns = abs(columns[b] - columns[a]) + 1
        line = np.linspace((columns[a], centres[a, 1]), (columns[b], centres[b, 1]), n_columns)
        for column, height in line[1:-1]:
            nearest = 1 + int(np.abs(gaps[1:] - height).argmin())
            waiting[round(column), nearest].append((height, at))
    passes: list[Passes] = [[] for _ in edges]
    for (column, nearest), sharing in waiting.items():
        shifts = np.linspace(-_ROW_GAP / 2, _ROW_GAP / 2, len(sharing) + 2)[1:-1]
        for shift, (_, at) in zip(shifts, sorted(sharing), strict=True):
            passes[at].append((column, float(gaps[nearest] + shift)))
    pairs = zip(passes, edges, strict=True)
    return [sorted(own, reverse=bool(columns[a] > columns[b])) for own, (a, b) in pairs]


def _through(points: Floats) -> Floats:
    """Cubic curves from each point to the next, nearly level at both ends."""
    route = [points[0]]
    for start, end in pairwise(points):
        lead = (end - start) * (0.4, 0.05)
        route += [start + lead, end - lead, end]
    return np.array(route)


def _arc(start: Floats, end: Floats) -> Floats:
    drop = end[1] - start[1]
    bulge = 10 + 1.4 * abs(drop) ** 0.8
    return np.array([start, start + (bulge, drop / 10), end + (bulge, -drop / 10), end])  # noqa: RUF005
