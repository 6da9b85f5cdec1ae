"""The order in which to eliminate variables, by NetworkX's heuristics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, cast

from networkx.algorithms.approximation.treewidth import MinDegreeHeuristic, min_fill_in_heuristic

Neighbours: TypeAlias = dict[int, set[int]]
# Each variable in its turn, with its neighbours at the time.
Bags: TypeAlias = Iterator[tuple[int, set[int]]]


def neighbours(scopes: Iterable[Sequence[int]]) -> Neighbours:
    """The graph that joins two variables if a scope holds both."""
    graph: Neighbours = {}
    for scope in scopes:
        for at in scope:
            graph.setdefault(at, set()).update(scope)
    for at, near in graph.items():
        near.discard(at)
    return graph


def least_fill(graph: Neighbours) -> Bags:
    """Empty `graph`, each time by the variable that adds the fewest edges."""
    # One whose neighbours are all joined adds none. Taking those first saves most searches.
    unchecked = list(graph)
    while graph:
        if unchecked:
            variable = unchecked.pop()
            near = graph.get(variable)
            if near is None or any(len(near & graph[at]) < len(near) - 1 for at in near):
                continue
        else:
            variable = cast(int, min_fill_in_heuristic(graph))
        others = _remove(graph, variable)
        unchecked.extend(others)
        yield variable, others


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


def _remove(graph: Neighbours, variable: int) -> set[int]:
    others = graph.pop(variable)
    for at in others:
        graph[at] |= others
        graph[at] -= {at, variable}
    return others
