"""The order in which to eliminate variables, which decides how large the cliques are."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from networkx.algorithms.approximation.treewidth import MinDegreeHeuristic

Neighbours: TypeAlias = dict[int, set[int]]
# Each variable in its turn, with its neighbours at the time.
Bags: TypeAlias = Iterator[tuple[int, set[int]]]

# No machine holds this many cells. On a dense graph, finishing such an order would take minutes.
MAX_CELLS = 1 << 48
# A slower heuristic is tried only if the best order so far has more cells than this for each
# variable: about as many as can be propagated in the time that the heuristic takes.
_CELLS_WORTH_FILL, _CELLS_WORTH_WEIGHTED_FILL = 1500, 10_000
# A cell costs about this many times less if its clique is not kept for a pass back.
_ONE_PASS_SAVING = 4


class Triangulation(NamedTuple):
    """It stops short, with `n_cells` at least `MAX_CELLS`, where no order was good enough."""

    bags: dict[int, set[int]]
    n_cells: int
    # The variable with the largest clique, and that clique's cells.
    widest: int
    max_cells: int


def triangulate(
    scopes: Sequence[Sequence[int]], arities: Mapping[int, int], *, one_pass: bool
) -> Triangulation:
    """The best of up to three greedy orders, by the cells of all their cliques together.

    With `one_pass`, messages only go towards the root, so a better order saves less.
    """

    def fill(graph: Neighbours, variable: int) -> float:
        near = graph[variable]
        return sum([len(near - graph[other]) - 1 for other in near])

    def weighted_fill(graph: Neighbours, variable: int) -> float:
        """A new edge costs the product of its ends' arities, and a large variable goes early."""
        near, arity = graph[variable], arities.__getitem__
        costs = (arity(x) * (sum(map(arity, near - graph[x])) - arity(x)) for x in near)
        return sum(costs) / arity(variable)

    graph = neighbours(scopes)
    n_variables = len(graph)
    best = _measured(least_degree(graph), arities, MAX_CELLS)
    for cost, worth in ((fill, _CELLS_WORTH_FILL), (weighted_fill, _CELLS_WORTH_WEIGHTED_FILL)):
        if best.n_cells > worth * n_variables * (_ONE_PASS_SAVING if one_pass else 1):
            limit = min(best.n_cells, MAX_CELLS)
            found = _measured(_least_cost(neighbours(scopes), cost), arities, limit)
            best = found if found.n_cells < limit else best
    return best


def neighbours(scopes: Iterable[Sequence[int]]) -> Neighbours:
    """The graph that joins two variables if a scope holds both."""
    graph: Neighbours = {}
    for scope in scopes:
        for at in scope:
            graph.setdefault(at, set()).update(scope)
    for at, near in graph.items():
        near.discard(at)
    return graph


def least_degree(graph: Neighbours) -> Bags:
    """Empty `graph`, fewest neighbours first. Its bags are larger, but it is quick on any graph."""
    heuristic: MinDegreeHeuristic[int] = MinDegreeHeuristic(cast(Any, graph))
    while (variable := heuristic.best_node(graph)) is not None:
        yield variable, _remove(graph, variable)
    while graph:  # What is left is one clique.
        variable = min(graph)
        yield variable, _remove(graph, variable)


def order_towards(bags: Mapping[int, set[int]], kept: Sequence[int]) -> list[int]:
    """An order for all but the `kept` variables, which must share a bag.

    The bags form a tree. Turning round the path from the kept variables to its root makes them
    the root, and enlarges no bag.
    """
    path = dict.fromkeys(kept)
    for variable, others in bags.items():
        if variable in path:
            path.update(dict.fromkeys(sorted(others)))
    return [at for at in bags if at not in path] + list(path)[len(kept) :][::-1]


def _measured(bags: Bags, arities: Mapping[int, int], limit: int) -> Triangulation:
    taken, n_cells, widest, max_cells = {}, 0, -1, 0
    for variable, others in bags:
        taken[variable] = others
        cells = math.prod(map(arities.__getitem__, others), start=arities[variable])
        if cells > max_cells:
            widest, max_cells = variable, cells
        if (n_cells := n_cells + cells) >= limit:
            break
    return Triangulation(taken, n_cells, widest, max_cells)


def _least_cost(graph: Neighbours, cost: Callable[[Neighbours, int], float]) -> Bags:
    """Empty `graph`, each time by the variable whose new edges cost least."""
    heap: list[tuple[float, int]] = []
    costs: dict[int, float] = {}
    unchecked, outdated = list(graph), set(graph)
    while graph:
        if unchecked:
            # One whose neighbours are all joined adds no edge, and needs no search.
            variable = unchecked.pop()
            near = graph.get(variable)
            if near is None or any(len(near & graph[at]) < len(near) - 1 for at in near):
                continue
        else:
            for at in outdated & graph.keys():
                costs[at] = cost(graph, at)
                heapq.heappush(heap, (costs[at], at))
            least, variable = heapq.heappop(heap)
            while variable not in graph or costs[variable] != least:
                least, variable = heapq.heappop(heap)
            near = graph[variable]
            # A new edge also lowers the cost of each variable that is next to both its ends.
            common = (graph[a] & graph[b] for a in near for b in near - graph[a] if a < b)
            outdated = set().union(*common)
        others = _remove(graph, variable)
        unchecked.extend(others)
        outdated |= others
        yield variable, others


def _remove(graph: Neighbours, variable: int) -> set[int]:
    others = graph.pop(variable)
    for at in others:
        near = graph[at]
        near |= others
        near.discard(at)
        near.discard(variable)
    return others
