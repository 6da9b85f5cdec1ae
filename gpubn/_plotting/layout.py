"""Where a graph's boxes and curves stand, by the method of Sugiyama, Tagawa and Toda (1981).

Each connected part is drawn in layers, and the parts are packed side by side. An edge that skips
layers gets a waypoint in each of them, and waypoints are ordered along with the nodes. A layer is
a band. Edges cross a band in a straight line at their own waypoint, and bend only in the empty
gaps between bands, so that none can touch a node. A point is (across, along) the flow.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linprog
from scipy.sparse import coo_array, dok_array, eye_array, hstack

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError

DIRECTIONS = ("down", "up", "right", "left", "auto")

_PART_SPACING = np.array([22.0, 18.0])
# With "auto", a picture flows down unless flowing to the right fits this page clearly better.
_PAGE = (900, 1000)
_CLEARLY = 1.15
_BAND_MARGIN = 7.0

# The search for few crossings ends after this many visits to items, so it depends on no clock.
_VISITS = 40_000
_MAX_ATTEMPTS = 60
_MAX_SWEEPS = 12
_MAX_ITEMS = 20_000

_NODE_SPACING = 14.0
_WAYPOINT_SPACING = 9.0
_PORT_SPACING = 9.0
_CORNER = 7.0
_GREATEST_LEAN = _CORNER + _WAYPOINT_SPACING - 2
_LEAST_GAP, _GREATEST_GAP = 30.0, 130.0


@dataclass(frozen=True)
class Drawing:
    """Boxes and curves in points, inside a rectangle from the origin to `extent`."""

    centres: Floats
    sizes: Floats
    # For each edge, a chain of cubic Bézier curves: a start, then three points a curve.
    routes: list[Floats]
    extent: Floats

    def transposed(self) -> "Drawing":
        routes = [route[:, ::-1] for route in self.routes]
        return Drawing(self.centres[:, ::-1], self.sizes[:, ::-1], routes, self.extent[::-1])

    def mirrored(self, axis: int) -> "Drawing":
        def mirror(points: Floats) -> Floats:
            return np.where(np.arange(2) == axis, self.extent - points, points)

        return Drawing(
            mirror(self.centres), self.sizes, list(map(mirror, self.routes)), self.extent
        )


def lay_out(
    sizes: Floats,
    edges: Sequence[tuple[int, int]],
    directed: Sequence[bool],
    *,
    direction: str,
    tiers: Mapping[int, int],
    stretch: bool,
    page: tuple[float, float] = _PAGE,
) -> Drawing:
    """Place boxes of these sizes and route the edges, each from its first node to its second.

    Directed edges follow the flow, except one that leads to an earlier tier or closes a cycle.
    `tiers` is as for `arrange`, and `stretch` as for `place`.
    """
    flow = _flow(len(sizes), edges, directed, tiers)
    parts = sorted(map(sorted, nx.weakly_connected_components(flow)), key=len, reverse=True)
    if tiers:  # Parts that hold tiers share their layers.
        shared = sorted(node for part in parts if tiers.keys() & part for node in part)
        parts = [shared, *(part for part in parts if not tiers.keys() & part)]
    part_edges = [list(flow.edges(part)) for part in parts]
    layers = []
    for part, inside in zip(parts, part_edges, strict=True):
        local = {node: position for position, node in enumerate(part)}
        own_tiers = {local[node]: tiers[node] for node in part if node in tiers}
        layers.append(arrange(len(part), [(local[a], local[b]) for a, b in inside], own_tiers))

    def drawn_towards(side: str) -> Drawing:
        is_sideways = side in ("right", "left")
        lengths = sizes[:, ::-1] if is_sideways else sizes
        placed = [
            place(x, lengths[part], stretch=stretch) for x, part in zip(layers, parts, strict=True)
        ]
        if side in ("up", "left"):
            placed = [each.mirrored(1) for each in placed]
        return _pack([each.transposed() if is_sideways else each for each in placed])

    whole = drawn_towards("down" if direction == "auto" else direction)
    if direction == "auto" and _overflow(whole, page) > 1:
        turned = drawn_towards("right")
        if _overflow(turned, page) * _CLEARLY < _overflow(whole, page):
            whole = turned

    by_node = np.argsort(np.concatenate(parts))
    drawn = (edge for inside in part_edges for edge in inside)
    routes = dict(zip(drawn, whole.routes, strict=True))
    oriented = [routes[edge] if edge in routes else routes[edge[::-1]][::-1] for edge in edges]
    return Drawing(whole.centres[by_node], whole.sizes[by_node], oriented, whole.extent)


def tier_bands(drawing: Drawing, tiers: Mapping[int, int]) -> list[tuple[Floats, Floats]]:
    """The corner and size of a strip behind each tier, or none unless the tiers lie apart."""
    members = [[node for node in tiers if tiers[node] == tier] for tier in set(tiers.values())]
    starts, ends = drawing.centres - drawing.sizes / 2, drawing.centres + drawing.sizes / 2
    for axis in (1, 0) if len(members) > 1 else ():
        spans = sorted((starts[own, axis].min(), ends[own, axis].max()) for own in members)
        if all(before[1] + 2 * _BAND_MARGIN < after[0] for before, after in pairwise(spans)):
            is_flow = np.arange(2) == axis
            return [
                (
                    start * is_flow - _BAND_MARGIN,
                    np.where(is_flow, end - start, drawing.extent) + 2 * _BAND_MARGIN,
                )
                for start, end in spans
            ]
    return []


def _overflow(drawing: Drawing, page: tuple[float, float]) -> float:
    return float((drawing.extent / page).max())


def _flow(
    n_nodes: int,
    edges: Sequence[tuple[int, int]],
    directed: Sequence[bool],
    tiers: Mapping[int, int],
) -> "nx.DiGraph[int]":
    """An acyclic orientation that follows the tiers. Other undirected edges leave the hubs."""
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
    # For now, a further node parts each tier from the next, so that going back closes a cycle.
    starts = {tier: n_nodes + at for at, tier in enumerate(sorted(set(tiers.values())))}
    for node, tier in tiers.items():
        nx.add_path(flow, [starts[tier], node, starts[tier] + 1])
    for tail, head in [*compress(edges, directed), *outward]:
        if nx.has_path(flow, head, tail):
            tail, head = head, tail
        flow.add_edge(tail, head)
    flow.remove_nodes_from(range(n_nodes, len(flow)))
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


# The layers, and the order within each


class TangledError(GpubnError):
    """The edges cross too many layers to be drawn."""


@dataclass(frozen=True)
class Layers:
    """Items below `n_nodes` are nodes; the others are waypoints."""

    n_nodes: int
    # The items of each layer, in order.
    rows: list[list[int]]
    # For each edge, the items that it visits: one a layer, from its tail to its head.
    chains: list[list[int]]


def arrange(n_nodes: int, edges: Sequence[tuple[int, int]], tiers: Mapping[int, int]) -> Layers:
    """Layers for an acyclic graph, in which every edge leads to a later layer.

    `tiers` numbers the tier of some nodes. Each gets its own layers; no path may lead back.
    """
    depths = _depths(n_nodes, edges, tiers)
    if n_nodes + sum(depths[head] - depths[tail] - 1 for tail, head in edges) > _MAX_ITEMS:
        raise TangledError(
            f"These {n_nodes:,} variables and {len(edges):,} edges are too tangled to draw. "
            "Lower max_variables, or name a variable with around=."
        )
    chains = []
    for tail, head in edges:
        skipped = range(depths[tail] + 1, depths[head])
        chains.append([tail, *range(len(depths), len(depths) + len(skipped)), head])
        depths.extend(skipped)

    rows: list[list[int]] = [[] for _ in range(max(depths) + 1)]
    slots = []
    for item, depth in enumerate(depths):
        slots.append(len(rows[depth]))
        rows[depth].append(item)
    joins = [np.zeros((len(upper), len(lower))) for upper, lower in pairwise(rows)]
    for chain in chains:
        for upper, lower in pairwise(chain):
            joins[depths[upper]][slots[upper], slots[lower]] += 1
    orders = _untangle([len(row) for row in rows], joins)
    ordered = [[row[slot] for slot in order] for row, order in zip(rows, orders, strict=True)]
    return Layers(n_nodes, ordered, chains)


def _depths(n_nodes: int, edges: Sequence[tuple[int, int]], tiers: Mapping[int, int]) -> list[int]:
    """The layers that make the edges shortest in total and keep the tiers apart.

    The programme's optimum is whole. It has a further unknown for the first layer of each tier.
    """
    if not edges and not tiers:
        return [0] * n_nodes
    start = {tier: n_nodes + at for at, tier in enumerate(sorted(set(tiers.values())))}
    # Each pair's second member lies at least so many layers after its first.
    steps = [(tail, head, 1) for tail, head in edges]
    steps += [(start[tier], node, 0) for node, tier in tiers.items()]
    steps += [(node, start[tier] + 1, 1) for node, tier in tiers.items()]
    pairs, least = np.array(steps)[:, :2], np.array(steps)[:, 2]
    rises = coo_array(
        (np.tile([1.0, -1.0], len(pairs)), (np.arange(len(pairs)).repeat(2), pairs.ravel()))
    )
    solution = linprog(-rises.sum(axis=0), A_ub=rises, b_ub=-least)  # type: ignore[call-overload]
    depths = np.rint(np.asarray(solution.x)[:n_nodes])
    return list(map(int, np.unique(depths, return_inverse=True)[1]))


def _untangle(sizes: list[int], joins: list[Floats]) -> list[Integers]:
    """The order of each layer with the fewest crossings found, from several random starts."""
    rng = np.random.default_rng(0)
    best = [np.arange(size) for size in sizes]
    fewest = _crossings(best, joins)
    visits = 0
    for _ in range(_MAX_ATTEMPTS):
        if fewest == 0 or visits > _VISITS:
            break
        orders = [rng.permutation(size) for size in sizes]
        for sweep in range(4):
            _follow_neighbours(orders, joins, downward=sweep % 2 == 0)
        crossings, stalls = _crossings(orders, joins), 0
        for sweep in range(_MAX_SWEEPS):
            for depth in range(len(sizes))[:: 1 if sweep % 2 else -1]:
                _sift(orders, joins, depth, rng)
            visits += sum(sizes)
            before, crossings = crossings, _crossings(orders, joins)
            stalls = stalls + 1 if crossings == before else 0
            if crossings == 0 or stalls == 3:
                break
        if crossings < fewest:
            best, fewest = orders, crossings
    return best


def _follow_neighbours(orders: list[Integers], joins: list[Floats], *, downward: bool) -> None:
    """Sort each layer by the mean place of its items' neighbours in the layer just sorted."""
    for gap in range(len(joins))[:: 1 if downward else -1]:
        fixed, free = (gap, gap + 1) if downward else (gap + 1, gap)
        join = (joins[gap].T if downward else joins[gap])[np.ix_(orders[free], orders[fixed])]
        degrees = join.sum(axis=1)
        means = join @ np.linspace(0, 1, join.shape[1]) / np.maximum(degrees, 1)
        places = np.where(degrees > 0, means, np.linspace(0, 1, len(join)))
        orders[free] = orders[free][np.argsort(places, kind="stable")]


def _sift(
    orders: list[Integers], joins: list[Floats], depth: int, rng: np.random.Generator
) -> None:
    """Move each item of a layer to the place where its edges cross the fewest others."""
    sides = [joins[depth - 1].T[:, orders[depth - 1]]] if depth else []
    if depth < len(joins):
        sides.append(joins[depth][:, orders[depth + 1]])
    crossings = np.sum([_pair_crossings(side) for side in sides], axis=0)
    passing = crossings.T - crossings
    order = orders[depth].tolist()
    # Noise below one crossing picks among equally good places, which leads off plateaus.
    for item, noise in enumerate(rng.random((len(order), len(order))) / 2):
        order.remove(item)
        noise[1:] += passing[item, order].cumsum()
        order.insert(int(noise.argmin()), item)
    orders[depth] = np.array(order)


def _pair_crossings(join: Floats) -> Floats:
    """Entry (u, v): how often u's edges cross v's if u comes first. The columns are in order."""
    return np.asarray(join @ (join.cumsum(axis=1) - join).T)


def _crossings(orders: list[Integers], joins: list[Floats]) -> int:
    return sum(
        int(np.triu(_pair_crossings(join[np.ix_(upper, lower)]), 1).sum())
        for join, (upper, lower) in zip(joins, pairwise(orders), strict=True)
    )


# Coordinates and curves


def place(layers: Layers, sizes: Floats, *, stretch: bool) -> Drawing:
    """Draw the layers downwards. A node widens to make room for its edges.

    With `stretch` it also fills its band. Otherwise its edges run straight to the band's ends.
    """
    n_nodes = layers.n_nodes
    below: dict[int, list[int]] = defaultdict(list)
    above: dict[int, list[int]] = defaultdict(list)
    for chain in layers.chains:
        for upper, lower in pairwise(chain):
            below[upper].append(lower)
            above[lower].append(upper)

    boxes = np.zeros((sum(map(len, layers.rows)), 2))
    boxes[:n_nodes] = sizes
    for node in range(n_nodes):
        # Arrowheads need their full spacing; plain ends can be closer.
        ports = max(len(above[node]) - 1, (len(below[node]) - 1) / 3)
        boxes[node, 0] = max(boxes[node, 0], ports * _PORT_SPACING + 2 * _CORNER)

    across = _across(layers, boxes[:, 0], above, below)
    along, bands = np.zeros(len(boxes)), np.zeros(len(boxes))
    reached = 0.0
    for row in layers.rows:
        bands[row] = band = boxes[row, 1].max()
        along[row] = reached + band / 2
        shifts = [abs(across[item] - across[lower]) for item in row for lower in below[item]]
        reached += band + (0 if row is layers.rows[-1] else _gap(shifts or [0]))
    if stretch:
        boxes[:, 1] = bands
    fills_band = (np.arange(len(boxes)) < n_nodes) & (boxes[:, 1] == bands)

    def port(item: int, towards: int, side: dict[int, list[int]]) -> float:
        """Where an edge meets a node: near its other end, in order with the node's other edges."""
        if item >= n_nodes:
            return float(across[item])
        others = sorted(side[item], key=lambda other: across[other])
        reach = boxes[item, 0] / 2 - _CORNER
        spacing = min(_PORT_SPACING, 2 * reach / max(len(others) - 1, 1))
        steps = np.arange(len(others)) * spacing
        wishes = (across[others] - across[item]) * 0.3 - steps
        spread = np.clip(isotonic_regression(wishes).x, -reach, reach - steps[-1]) + steps
        return float(across[item] + spread[others.index(towards)])

    routes = []
    for chain in layers.chains:
        bends = [
            _bend(
                (port(upper, lower, below), along[upper] + bands[upper] / 2),
                (port(lower, upper, above), along[lower] - bands[lower] / 2),
                leaning=(fills_band[upper], fills_band[lower]),
            )
            for upper, lower in pairwise(chain)
        ]
        points = [bends[0]]
        for before, after in pairwise(bends):
            points += [np.linspace(before[-1], after[0], 4)[1:-1], after]
        tail, head = chain[0], chain[-1]
        if not fills_band[tail]:
            start = bends[0][0, 0], along[tail] + boxes[tail, 1] / 2
            points.insert(0, np.linspace(start, bends[0][0], 4)[:-1])
        if not fills_band[head]:
            end = bends[-1][-1, 0], along[head] - boxes[head, 1] / 2
            points.append(np.linspace(bends[-1][-1], end, 4)[1:])
        routes.append(np.concatenate(points))

    extent = np.array([(across + boxes[:, 0] / 2).max(), reached])
    return Drawing(np.column_stack([across, along])[:n_nodes], boxes[:n_nodes], routes, extent)


def _gap(shifts: list[float]) -> float:
    """Room between two layers: more where edges run far sideways, so that they stay apart."""
    return float(np.clip(22 + 0.12 * max(shifts) + 0.6 * len(shifts), _LEAST_GAP, _GREATEST_GAP))


def _across(
    layers: Layers, widths: Floats, above: dict[int, list[int]], below: dict[int, list[int]]
) -> Floats:
    """Positions that keep each layer's order and make the edges as straight as they can be.

    A linear programme after Gansner et al. (1993), with terms that centre a node on its
    neighbours. Each term is the distance between an item and the mean of some others.
    """
    terms: list[tuple[int, list[int], float]] = []
    for item in range(len(widths)):
        for lower in below[item]:
            n_waypoints = (item >= layers.n_nodes) + (lower >= layers.n_nodes)
            terms.append((item, [lower], (1.0, 1.5, 6.0)[n_waypoints]))
        terms += [(item, side[item], 1.1) for side in (above, below) if len(side[item]) > 1]
    if not terms:
        across = np.zeros(len(widths))
        for row in layers.rows:
            across[row] = np.cumsum(widths[row] + _NODE_SPACING) - widths[row] / 2 - _NODE_SPACING
        return across
    distances = dok_array((len(terms), len(widths)))
    for term, (item, others, _) in enumerate(terms):
        distances[term, item] = 1
        for other in others:
            distances[term, other] = -1 / len(others)

    neighbours = [pair for row in layers.rows for pair in pairwise(row)]
    overlaps = dok_array((len(neighbours), len(widths) + 2 * len(terms)))
    room = np.zeros(len(neighbours))
    for pair, (left, right) in enumerate(neighbours):
        overlaps[pair, left], overlaps[pair, right] = 1, -1
        spacing = _NODE_SPACING if max(left, right) < layers.n_nodes else _WAYPOINT_SPACING
        room[pair] = (widths[left] + widths[right]) / 2 + spacing

    weights = [weight for _, _, weight in terms]
    solution = linprog(  # type: ignore[call-overload]
        np.concatenate([np.zeros(len(widths)), weights, weights]),
        A_ub=overlaps,
        b_ub=-room,
        A_eq=hstack([distances, eye_array(len(terms)), -eye_array(len(terms))]),
        b_eq=np.zeros(len(terms)),
    )
    across = np.asarray(solution.x)[: len(widths)]
    return across - float((across - widths / 2).min())


def _bend(
    start: tuple[float, float], end: tuple[float, float], leaning: tuple[bool, bool]
) -> Floats:
    """A curve across a gap. It meets a straight stretch smoothly, and leans where it meets a node.

    All curves of a gap fall at the same pace and lean by less than the room beside their ends,
    so two of them cross only if their ends are in opposite orders.
    """
    shift, drop = end[0] - start[0], end[1] - start[1]
    lean = float(np.clip(shift * 0.3, -_GREATEST_LEAN, _GREATEST_LEAN))
    first = (start[0] + lean * leaning[0], start[1] + drop * 0.45)
    second = (end[0] - lean * leaning[1], end[1] - drop * 0.45)
    return np.array([start, first, second, end])
