"""A dense graph's layout, in which strong edges are short, so that groups of variables show.

Each edge is a spring, all boxes repel each other as in Fruchterman and Reingold (1991), and a
further force keeps them from touching. An edge is straight unless a bend takes it past a box.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csgraph

from gpubn._arrays import Floats
from gpubn._plotting.layout import Drawing

# In points: about the length of a strong edge, and the room between two boxes.
_LENGTH, _ROOM = 52.0, 26.0
# The spring of an edge of no strength, where that of the strongest is 1.
_WEAKEST = 0.004
# How far the middle of an edge may leave the straight line, as shares of its length.
_BENDS = np.array(sorted(range(-12, 13), key=abs)) * 0.02
_CLEARANCE = 4.0
_STEPS = np.linspace(0, 1, 201)


def lay_out_by_strength(
    sizes: Floats, edges: Sequence[tuple[int, int]], strengths: Sequence[float]
) -> Drawing:
    """Place boxes of these sizes, and route the edges. Their `strengths` run from 0 to 1."""
    springs = np.zeros((len(sizes), len(sizes)))
    springs[*np.transpose(edges)] = _WEAKEST + np.power(strengths, 3)
    centres = _centres(sizes, springs + springs.T)
    routes = [_route(centres, sizes, tail, head) for tail, head in edges]
    points = np.vstack([centres - sizes / 2, centres + sizes / 2, *map(_along, routes)])
    corner = points.min(axis=0)
    return Drawing(centres - corner, sizes, [x - corner for x in routes], np.ptp(points, axis=0))


def _centres(sizes: Floats, springs: Floats) -> Floats:
    n = len(sizes)
    reach = ((sizes[:, None] + sizes) / 2 + _ROOM) / _LENGTH
    # The push of all other boxes grows with their number, and the pull of the edges does not.
    push = max(25 / n, 0.6)
    # The centre pulls harder at a box that its edges hardly hold, or it would drift far out.
    gravity = 0.2 + 0.25 * np.exp(-4 * springs.sum(axis=1, keepdims=True))

    def energy(flat: Floats, stiffness: float) -> tuple[float, Floats]:
        points = flat.reshape(n, 2)
        apart = points[:, None] - points
        squares = (apart**2).sum(axis=2) + np.eye(n) + 1e-9
        # Each box is a rounded rectangle: below 1, two of them are too close.
        nearness = (((apart / reach) ** 4).sum(axis=2) + np.eye(n) + 1e-9) ** 0.25
        overlap = np.maximum(1 - nearness, 0)
        pairs = springs * squares / 2 - push * np.log(squares) / 2 + stiffness * overlap**2
        forces = (springs - push / squares)[..., None] * apart
        forces -= (2 * stiffness * overlap / nearness**3)[..., None] * apart**3 / reach**4
        total = pairs.sum() / 2 + (gravity * points**2).sum() / 2
        return total, (forces.sum(axis=1) + gravity * points).ravel()

    # Boxes that are soft at first can pass each other on the way to their groups.
    flat = _start(springs).ravel()
    for stiffness in (0.0, 3.0, 300.0):
        flat = minimize(energy, flat, (stiffness,), "L-BFGS-B", True, options={"maxiter": 300}).x
    return np.asarray(flat.reshape(n, 2) * _LENGTH)


def _start(springs: Floats) -> Floats:
    """Classical scaling of the shortest paths, on which a weak edge is long."""
    paths = csgraph.shortest_path(np.where(springs > 0, np.maximum(springs, 1e-9) ** -0.5, 0))
    squares = np.minimum(paths, paths[np.isfinite(paths)].max()) ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    axes = np.linalg.eigh(-centred)[1][:, :-3:-1] * 2 * len(springs) ** 0.5
    # Variables with the same neighbours would start at one point, and never part.
    return np.asarray(axes + np.random.default_rng(0).normal(0, 0.05, axes.shape))


def _route(centres: Floats, sizes: Floats, tail: int, head: int) -> Floats:
    """The least bent of the arcs that touch the fewest boxes, from one box's rim to the other's."""
    start, end = centres[tail], centres[head]
    middles = (start + end) / 2 + 2 * _BENDS[:, None] * (end - start)[::-1] * [1, -1]
    t = _STEPS[:, None, None]
    arcs = (1 - t) ** 2 * start + 2 * t * (1 - t) * middles + t**2 * end
    # [step, arc, box]: how far a point lies outside a box.
    outside = (np.abs(arcs[::2, :, None] - centres) - sizes / 2).max(axis=3)
    gaps = np.delete(outside.min(axis=0), [tail, head], axis=1)
    best = int((10 * (gaps < 0) + (gaps < _CLEARANCE)).sum(axis=1).argmin())
    arc, middle = arcs[:, best], middles[best]
    is_out = [(np.abs(arc - centres[x]) > sizes[x] / 2).any(axis=1) for x in (tail, head)]
    ends = [max(int(is_out[0].argmax()) - 1, 0), int(is_out[1].argmin()) - 1]
    # That stretch of the parabola, as a cubic curve.
    times = _STEPS[ends, None]
    handles = ((1 - times) * (middle - start) + times * (end - middle)) * np.diff(times.T) * 2 / 3
    first, last = arc[ends]
    return np.array([first, first + handles[0], last - handles[1], last])


def _along(route: Floats) -> Floats:
    t = _STEPS[::20, None]
    return np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ route
