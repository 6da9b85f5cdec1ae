"""The edges of a report. Its findings, picture and table all come from one list of them."""

from dataclasses import dataclass, replace
from typing import Any

import networkx as nx

from gpubn._graphs import cpdag, tiers_of
from gpubn._names import Edge, Name
from gpubn._plotting.graphs import directed_diagram, strength_diagram, with_signs
from gpubn._report.study import Study, options_for
from gpubn._scoring.measures import score


@dataclass(frozen=True)
class EdgeRow:
    parent: Name
    child: Name
    decided: bool = False
    # What the score would lose without this edge.
    gain: float | None = None
    # As in `Bootstrap.edges`.
    strength: float = 0.0
    direction: float | None = None


def edge_section(study: Study) -> dict[str, Any]:
    """The graph's edges, strongest first, and those that only the resamples hold."""
    graph, classes, strengths = study.result.graph, cpdag(study.result), study.strengths
    found = strengths._rows if strengths else []
    votes = {(a, b): (strength, direction) for a, b, strength, direction in found}
    votes |= {(b, a): (strength, 1 - direction) for a, b, strength, direction in found}
    gains = _gains(study)
    edges = [
        EdgeRow(a, b, not classes.has_edge(b, a), gains.get((a, b)), *votes.get((a, b), ()))
        for a, b in graph.edges
    ]
    edges.sort(key=lambda edge: (-edge.strength, -(edge.gain or 0)))
    lacking = [
        EdgeRow(a, b, strength=strength, direction=direction)
        for a, b, strength, direction in found
        if strengths and strength >= strengths.threshold
        if not (graph.has_edge(a, b) or graph.has_edge(b, a))
    ]
    widths = {edge: strength for edge, (strength, _) in votes.items()}
    diagram = strength_diagram(classes, widths) if strengths else directed_diagram(classes)
    return {
        "edges": edges,
        "lacking": lacking,
        "alone": list(nx.isolates(graph)),
        "diagram": replace(with_signs(diagram, study.network), tiers=tiers_of(study.result)),
    }


def _gains(study: Study) -> dict[Edge, float]:
    """Families are scored apart, so one pass can take a parent from each of them."""
    if study.table._dataset.has_missing:
        return {}  # A family with one parent fewer would be scored on other rows.
    graph, options = study.result.graph, options_for(score, study.options)
    parents = {child: list(graph.predecessors(child)) for child in graph}
    whole = score(graph, study.table, by_node=True, **options).to_dict()
    gains: dict[Edge, float] = {}
    for place in range(max(map(len, parents.values()))):
        removed = [(own[place], child) for child, own in parents.items() if place < len(own)]
        fewer = graph.copy()
        fewer.remove_edges_from(removed)
        left = score(fewer, study.table, by_node=True, **options).to_dict()
        gains |= {(parent, child): whole[child] - left[child] for parent, child in removed}
    return gains
