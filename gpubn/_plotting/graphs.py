"""What each kind of graph looks like: its lines, their key, and the posteriors in its boxes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._errors import GpubnError
from gpubn._graphs import as_dag, cpdag
from gpubn._graphs.dag import is_dense
from gpubn._graphs.notation import UNDECIDED
from gpubn._graphs.pdag import Pdag
from gpubn._network import Network
from gpubn._network.evidence import Settings
from gpubn._network.inference.junction_tree import NoExactAnswer
from gpubn._network.labels import readable_states
from gpubn._network.typical_rows import edge_strengths
from gpubn._plotting.bars import figure, percent, stated
from gpubn._plotting.boxes import Bar, Posterior
from gpubn._plotting.canvas import BLUE, GREY, PURPLE, VERMILION, label
from gpubn._plotting.diagram import Diagram, Link, Stroke
from gpubn._table import Variable

if TYPE_CHECKING:
    from gpubn._graphs import Comparison
    from gpubn._names import Edge, Name
    from gpubn._resampling import GraphSample


_DASHES = (4.0, 2.5)
_ARROW = Stroke()
_LINE = Stroke(head=None)
_UNDECIDED = Stroke(dashes=_DASHES, head=None)
_REVERSIBLE = Stroke(dashes=_DASHES, head="hollow")
_UNDECIDED_MEANING = "direction not decided by the data"

_MAX_BARS = 8


def directed_diagram(graph: nx.DiGraph[Name]) -> Diagram:
    """Arrows as given. An edge is undecided if a file marks it so, or if it is held both ways."""
    position = {name: index for index, name in enumerate(graph)}
    two_way = {(a, b) for a, b in graph.edges() if a != b and graph.has_edge(b, a)}
    as_dag(nx.restricted_view(graph, [], two_way))
    links = [
        Link(a, b, _UNDECIDED if marks.get(UNDECIDED) or (a, b) in two_way else _ARROW)
        for a, b, marks in graph.edges(data=True)
        if (a, b) not in two_way or position[a] < position[b]
    ]
    has_undecided = any(link.stroke is _UNDECIDED for link in links)
    return Diagram(list(graph), links, {_UNDECIDED_MEANING: _UNDECIDED} if has_undecided else {})


def strength_diagram(
    graph: nx.DiGraph[Name], strengths: Mapping[Edge, float], caption: str
) -> Diagram:
    """The same lines as in `directed_diagram`, each as wide as it is strong."""
    plain = directed_diagram(graph)
    links = [
        replace(link, stroke=_as_strong(link.stroke, strengths.get((link.tail, link.head), 0)))
        for link in plain.links
    ]
    key = {f"{share:.0%}": _as_strong(_ARROW, share) for share in (1.0, 0.75, 0.5)}
    return Diagram(list(graph), links, key | dict(plain.key), caption)


def with_gains(diagram: Diagram, gains: Mapping[Edge, float], *, widths: bool = True) -> Diagram:
    """Strong edges close and dark, and thick unless `widths` already mean something else."""
    if not gains:
        return diagram
    # A gain is about the square of a partial correlation. A copied column must not dwarf the rest.
    roots = np.sqrt(np.maximum(list(gains.values()), 0))
    shares = np.minimum(roots / (np.quantile(roots, 0.9) or 1), 1).tolist()
    strengths = dict(zip(map(frozenset, gains), shares, strict=True))
    links = []
    for link in diagram.links:
        strength = strengths[frozenset((link.tail, link.head))]
        stroke = _as_strong(link.stroke, strength) if widths else link.stroke
        links.append(replace(link, stroke=stroke, strength=strength))
    caption = f"Strong edges are dark{' and thick' * widths}. {diagram.caption}".rstrip()
    return replace(diagram, links=links, caption=caption)


def undirected_diagram(graph: nx.Graph[Name]) -> Diagram:
    for name in nx.nodes_with_selfloops(graph):
        raise GpubnError(f"The graph joins {name!r} to itself. Remove that edge.")
    return Diagram(list(graph), [Link(one, other, _LINE) for one, other in graph.edges()], {})


def network_diagram(network: Network) -> Diagram:
    """A network that was not learned has the arrows that its author gave it."""
    model, graph, equivalents = network._model, network.graph, cpdag(network)
    if model.pdag:
        diagram = directed_diagram(equivalents)
    else:
        links = [
            Link(parent, child, _REVERSIBLE if equivalents.has_edge(child, parent) else _ARROW)
            for parent, child in graph.edges
        ]
        has_reversible = any(link.stroke is _REVERSIBLE for link in links)
        key = {"reversed in an equivalent network": _REVERSIBLE} if has_reversible else {}
        diagram = Diagram(list(graph), links, key)
    names, strengths = model.index.names, edge_strengths(model) if is_dense(graph) else {}
    gains = {(names[a], names[b]): strength for (a, b), strength in strengths.items()}
    return with_signs(with_gains(diagram, gains), network)


def with_signs(diagram: Diagram, network: Network) -> Diagram:
    """Mark each edge whose coefficients in `network` all have one sign."""
    names = network._model.index.names
    signs = {
        frozenset((names[parent], names[child])): "+" if sign > 0 else "−"
        for (parent, child), sign in network._model.edge_signs().items()
    }
    if not signs:
        return diagram
    links = [replace(x, sign=signs.get(frozenset((x.tail, x.head)), "")) for x in diagram.links]
    caption = f"{diagram.caption} + and −: the sign of the coefficient.".lstrip()
    return replace(diagram, links=links, caption=caption)


def comparison_diagram(comparison: Comparison) -> Diagram:
    graph, truth = comparison._graph, comparison._truth
    faults = {
        "reversed": (comparison.reversed, Stroke(PURPLE, 2.2, head="hollow")),
        "extra": (comparison.extra, Stroke(VERMILION, 2.2)),
        "missing": (comparison.missing, Stroke(BLUE, 1.6, _DASHES)),
    }
    faulty = {frozenset(edge) for edges, _ in faults.values() for edge in edges}
    found = [edge for edge in truth.edges if frozenset(edge) not in faulty]
    kinds = {"found": (found, Stroke(GREY)), **faults}
    # An edge is marked as in the graph's class, or if it is missing, as in the truth's.
    undecided = set(Pdag.of_dag(truth).undirected).intersection(comparison.missing)
    undecided.update(Pdag.of_dag(graph).undirected)
    return Diagram(
        list({**graph.nodes, **truth.nodes}),
        [
            Link(*edge, replace(stroke, head=None) if edge in undecided else stroke)
            for edges, stroke in kinds.values()
            for edge in edges
        ],
        {f"{kind} ({len(edges):,})": stroke for kind, (edges, stroke) in kinds.items()},
        f"Structural Hamming distance {comparison.shd:,}, "
        f"precision {comparison.precision:.2f}, recall {comparison.recall:.2f}.",
    )


def sample_diagram(sample: GraphSample, threshold: float | None) -> Diagram:
    """The consensus graph, each edge as wide as it is strong."""
    consensus = sample.consensus(threshold)
    links, is_weighed, arrows = [], is_dense(consensus), sample._clear_arrows(consensus)
    for parent, child, strength, _ in sample._rows:
        if consensus.has_edge(parent, child) or consensus.has_edge(child, parent):
            stroke = _ARROW if (parent, child) in arrows else _UNDECIDED
            pull = strength if is_weighed else None
            links.append(Link(parent, child, _as_strong(stroke, strength), strength=pull))
    least = sample.threshold if threshold is None else threshold
    shares = (1.0, 0.75, 0.5, 0.25) if least < 0.4 else (1.0, 0.75, 0.5)
    key = {f"{share:.0%}": _as_strong(_ARROW, share) for share in shares}
    if any(link.stroke.head is None for link in links):
        key[_UNDECIDED_MEANING] = _as_strong(_UNDECIDED, 0.75)
    return Diagram(list(consensus), links, key, f"{sample._caption()} Threshold {least:.0%}.")


def _as_strong(stroke: Stroke, strength: float) -> Stroke:
    # The square spreads out the strong end of the scale.
    return replace(stroke, width=0.4 + 2.6 * strength**2)


def with_posteriors(diagram: Diagram, network: Network, evidence: Settings) -> Diagram:
    try:
        found = network.marginals(evidence)
    except NoExactAnswer:
        found = network.marginals(evidence, method="weighting")
    # In a mixed network only some answers may be sampled.
    facts = min((x.attrs for x in found.values()), key=lambda x: x.get("samples", math.inf))
    posteriors = {
        variable.name: Posterior(
            _bars(variable, found[variable.name]), variable.name in facts["evidence"]
        )
        for variable in network._variables
    }
    captions = [
        diagram.caption,
        f"Given {label(stated(facts['evidence']), 90)}." * bool(facts["evidence"]),
    ]
    if "samples" in facts:
        captions.append(f"Estimated from {facts['samples']:,.0f} samples.")
    return replace(diagram, posteriors=posteriors, caption=" ".join(filter(None, captions)))


def _bars(variable: Variable, posterior: pd.Series[float]) -> list[Bar]:
    """In the states' own order. Of very many, the least likely share one bar."""
    if variable.continuous:
        shown = ["mean"] if not posterior["sd"] else ["mean", "sd", "2.5%", "97.5%"]
        return [Bar(key, figure(posterior[key], posterior["sd"])) for key in shown]
    shares = posterior.tolist()
    rows = list(zip(readable_states(variable), shares, strict=True))
    if len(rows) > _MAX_BARS:
        ranked = sorted(range(len(rows)), key=lambda at: -shares[at])
        others = ranked[_MAX_BARS - 1 :]
        rows = [rows[at] for at in sorted(ranked[: _MAX_BARS - 1])]
        rows.append((f"the other {len(others)}", min(sum(shares[at] for at in others), 1)))
    return [Bar(state, percent(share), share) for state, share in rows]
