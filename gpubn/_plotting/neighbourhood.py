"""Which variables of a large graph a picture shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import networkx as nx

from gpubn._errors import GpubnError, check_whole
from gpubn._names import Edge, Name, NameIndex
from gpubn._plotting.canvas import label

# Edges, more than variables, make a picture slow to draw and hard to read.
_EDGES_A_VARIABLE = 3


@dataclass(frozen=True)
class View:
    around: Name | None
    radius: int
    max_variables: int

    def __post_init__(self) -> None:
        check_whole("radius", self.radius, 1)
        check_whole("max_variables", self.max_variables, 1)
        if self.around is None and self.radius != 1:
            raise GpubnError("radius needs around=, the variable in the middle.")


@dataclass(frozen=True)
class Part:
    # Each variable shown, with how many of its neighbours are not.
    hidden_neighbours: dict[Name, int]
    centre: Name | None = None
    caption: str = ""


def choose_part(
    names: Sequence[Name], edges: Sequence[Edge], arrows: Sequence[Edge], view: View
) -> Part:
    """All the variables if they fit the view, else the nearest to one. `arrows` are directed."""
    skeleton: nx.Graph[Name] = nx.Graph()
    skeleton.add_nodes_from(names)
    skeleton.add_edges_from(edges)
    if view.around is None:
        nearest = _outwards(skeleton, sorted(names, key=lambda name: -len(skeleton[name])))
    else:
        centre = names[NameIndex(names, "variable").position(view.around, "around")]
        members = _blankets(skeleton, arrows, centre, view.radius)
        nearest = [name for name in _outwards(skeleton, [centre]) if name in members]

    shown: set[Name] = set()
    n_edges = 0
    for name in nearest[: view.max_variables]:
        n_edges += len(shown.intersection(skeleton[name]))
        if n_edges > _EDGES_A_VARIABLE * view.max_variables:
            break
        shown.add(name)

    hidden = {name: len(skeleton[name].keys() - shown) for name in names if name in shown}
    if view.around is None and len(shown) == len(names):
        return Part(hidden)
    caption = f"{len(shown):,} of {len(names):,} variables, around {label(nearest[0])}."
    if any(hidden.values()):
        caption += " +n: neighbours not shown."
    return Part(hidden, nearest[0], caption)


def _outwards(skeleton: "nx.Graph[Name]", starts: Sequence[Name]) -> list[Name]:
    """Variables by their distance from the first start, then from the next one not reached."""
    reached: dict[Name, int] = {}
    for start in starts:
        if start not in reached:
            reached.update(nx.single_source_shortest_path_length(skeleton, start))
    return list(reached)


def _blankets(
    skeleton: "nx.Graph[Name]", arrows: Sequence[Edge], centre: Name, radius: int
) -> set[Name]:
    members = {centre}
    for _ in range(min(radius, len(skeleton))):
        children = {child for parent, child in arrows if parent in members}
        members |= nx.node_boundary(skeleton, members)
        members |= {parent for parent, child in arrows if child in children}
    return members
