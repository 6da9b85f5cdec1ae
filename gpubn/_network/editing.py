"""New models from old: interventions, and an expert's changes to tables and edges."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import networkx as nx
import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, warn
from gpubn._graphs.dag import cycle_message
from gpubn._graphs.pdag import Pdag
from gpubn._names import listing
from gpubn._network.building import TypedTable, check_family, typed_family
from gpubn._network.conditionals import (
    Conditional,
    LinearGaussian,
    Logistic,
    ProbabilityTable,
    Term,
)
from gpubn._network.conditionals.base import Rows
from gpubn._network.evidence import Evidence
from gpubn._network.fitting import without_parent
from gpubn._network.inference.exact import family_posteriors
from gpubn._network.inference.junction_tree import NoExactAnswer
from gpubn._network.inference.queries import family_points
from gpubn._network.model import Model

_REFIT = "Use Network.discretise first, or change Network.graph and give that to gpubn.fit."
_MAX_EDGES_SHOWN = 5


def intervened(model: Model, policies: Mapping[int, Floats | float]) -> Model:
    """Each of these variables loses its parents, and follows the given distribution."""
    undecided = model.pdag.undirected if model.pdag else ()
    if doubtful := [(a, b) for a, b in undecided if (a in policies) != (b in policies)]:
        _warn_of_directions(model, doubtful, policies)
    support = np.zeros(()) if model.support else None
    families: dict[int, tuple[tuple[int, ...], Conditional]] = {
        at: ((), LinearGaussian.point(x) if isinstance(x, float) else ProbabilityTable(x, support))
        for at, x in policies.items()
    }
    return _with_families(model, families, settled=doubtful)


def with_table(model: Model, child: int, given: TypedTable) -> Model:
    typed = typed_family(model.variables, model.index, child, model.parents[child], given)
    parents = tuple(typed.parents)
    for parent in set(parents) - set(model.parents[child]):
        _refuse_cycle(model, parent, child)
    model.require_discrete("A table of probabilities", _REFIT, (*parents, child))
    family = [model.variables[at] for at in (*parents, child)]
    check_family(family)
    own = ProbabilityTable.checked(family, typed.table, typed.support)
    support = model.conditionals[child].support
    if own.support is None and support is not None:
        if parents != model.parents[child]:
            support = np.full(own.shape[:-1], support.sum() / math.prod(own.shape[:-1]))
        own = replace(own, support=support)
    return _with_families(model, {child: (parents, own)})


def with_edge(model: Model, parent: int, child: int) -> Model:
    """The new parent comes last."""
    names, term = model.index.names, Term.of(model.variables[parent])
    if parent in model.parents[child]:
        raise GpubnError(f"The network already has the edge {names[parent]!r} → {names[child]!r}.")
    _refuse_cycle(model, parent, child)
    parents = (*model.parents[child], parent)
    own = model.conditionals[child]
    if own.is_table and not term.arity and len(parents) <= 2:
        own = Logistic.of_table(model.table(child))
    if (wider := own.with_parent(term)) is None:
        model.require_discrete("Adding this edge", _REFIT, (*parents, child))
    assert wider is not None
    return _with_families(model, {child: (parents, wider)})


def without_edge(model: Model, parent: int, child: int) -> Model:
    """The child follows P(child | the other parents) in the old network, as far as its form can."""
    names, parents = model.index.names, model.parents[child]
    if parent not in parents:
        hint = "It has the reverse." if child in model.parents[parent] else "See network.graph."
        raise GpubnError(f"The network has no edge {names[parent]!r} → {names[child]!r}. {hint}")
    axis = parents.index(parent)
    others = parents[:axis] + parents[axis + 1 :]
    if not model.conditionals[child].is_table:
        (points,) = family_points(model, [child])
        narrowed = without_parent(model, child, axis, Rows(*points))
        return _with_families(model, {child: (others, narrowed)})
    (joint,) = parent_distributions(model, [child])
    # Where the other parents' states never occur together, the parent's own marginal stands in.
    marginal = joint.sum(axis=tuple(x for x in range(joint.ndim) if x != axis), keepdims=True)
    weights = np.where(joint.any(axis=axis, keepdims=True), joint, marginal)
    weights = weights / weights.sum(axis=axis, keepdims=True)
    support = model.conditionals[child].support
    narrower = ProbabilityTable(
        (weights[..., np.newaxis] * model.table(child)).sum(axis=axis),
        None if support is None else np.asarray(support.sum(axis=axis)),
    )
    return _with_families(model, {child: (others, narrower)})


def parent_distributions(model: Model, children: Sequence[int]) -> list[Floats]:
    """The joint distribution of each one's parents; from a sample, where it cannot be exact."""
    ancestors = sorted(model.ancestors(children))
    if all(model.arities[at] for at in ancestors):
        with suppress(NoExactAnswer):
            joints = family_posteriors(model, ancestors, Evidence(), "")
            # A family of constants has one cell, which is 1.
            return [np.asarray(joints.get(at, model.table(at)).sum(axis=-1)) for at in children]
    typical = zip(children, family_points(model, children), strict=True)
    return [np.asarray(model.counts(at, *rows).sum(axis=-1)) for at, rows in typical]


def _refuse_cycle(model: Model, parent: int, child: int) -> None:
    if child in model.ancestors([parent]):
        edges = [(x, y) for y, own in enumerate(model.parents) for x in own]
        path = [child] if parent == child else nx.shortest_path(nx.DiGraph(edges), child, parent)
        cycle = [model.index.names[at] for at in (*path, child)]
        raise GpubnError(cycle_message(cycle, "With this edge, the network"))


def _with_families(
    model: Model,
    families: Mapping[int, tuple[tuple[int, ...], Conditional]],
    settled: Collection[tuple[int, int]] = (),
) -> Model:
    """Replace some variables' parents and tables. Edges that are new or `settled` are decided."""
    parents, conditionals = list(model.parents), list(model.conditionals)
    for at, family in families.items():
        parents[at], conditionals[at] = family
    pdag = model.pdag
    if pdag is not None:
        undecided = {frozenset(x) for x in pdag.undirected} - {frozenset(x) for x in settled}
        edges = [(parent, child) for child, own in enumerate(parents) for parent in own]
        pdag = Pdag.with_undecided(pdag.nodes, edges, undecided)
    return replace(model, parents=tuple(parents), conditionals=tuple(conditionals), pdag=pdag)


def _warn_of_directions(
    model: Model, doubtful: list[tuple[int, int]], intervened: Collection[int]
) -> None:
    names = model.index.names
    drawn = [(a, b) if a in model.parents[b] else (b, a) for a, b in doubtful]
    shown = ", ".join(f"{names[a]!r} → {names[b]!r}" for a, b in drawn[:_MAX_EDGES_SHOWN])
    if len(drawn) > _MAX_EDGES_SHOWN:
        shown += f" and {len(drawn) - _MAX_EDGES_SHOWN} more"
    at_stake = sorted({at for edge in drawn for at in edge if at in intervened})
    warn(
        f"The effect of setting {listing(names[at] for at in at_stake)} depends on directions that "
        f"the data did not decide. This network assumes {shown}, and the reverse fits as well. "
        "To settle them, learn with constraints: tiers or required edges."
    )
