"""The model of the transitions: each family with the inputs that it needs, and its persistence."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import Any, NamedTuple, cast

import networkx as nx
import numpy as np

from gpubn._arrays import Floats
from gpubn._families import padded
from gpubn._graphs.dag import by_position
from gpubn._graphs.lags import Node
from gpubn._graphs.pdag import Pdag
from gpubn._learning.dynamic.persistence import chains_of
from gpubn._learning.dynamic.transitions import Transitions
from gpubn._learning.dynamic.trends import Needs
from gpubn._learning.fit import model_of
from gpubn._names import Name, listing
from gpubn._network.conditionals import LinearGaussian, Term
from gpubn._network.conditionals.base import Rows
from gpubn._network.conditionals.errors import Errors
from gpubn._network.conditionals.noise import noise_shape
from gpubn._network.dynamic.inputs import Input
from gpubn._network.dynamic.memory import Memory, Order
from gpubn._network.model import Model
from gpubn._notes import Level, Note
from gpubn._regression.design import VARIANCE_FLOOR, centres_and_sds
from gpubn._result import Result
from gpubn._scoring.definitions import local_score
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.priors import with_priors
from gpubn._table import Dataset
from gpubn.scores import BDeu

# No regression leaves less of a variance than this share.
_LEAST_SHARE = 1e-13


class Fitted(NamedTuple):
    model: Model
    inputs: tuple[Input, ...]
    # For each column.
    memories: tuple[Memory, ...]
    # Of the present given the past, if no value is missing.
    score: float | None
    notes: list[Note]


def fitted_transitions(search: Transitions, found: Result) -> Fitted:
    """A family that has its trend from a parent needs none of its own."""
    trends, request, plain = search.trends, search.request, search.panel.table
    nodes, graph = cast(tuple[Node, ...], plain.names), found.graph.subgraph(plain.columns).copy()
    needs, edge_cost = dict[Node, Needs](), search.plan.score._edge_cost(len(nodes))
    for child in compress(nodes, search.takes_inputs):
        parents: Any = sorted(graph.pred[child], key=plain.index.position)
        kept, needs[child] = trends.of_family(
            child, parents, partial(search.is_optional, child), edge_cost
        )
        graph.remove_edges_from((x, child) for x in parents if x not in kept)
        graph.add_edges_from((x, child) for x in kept)
    taken = {node: trends.inputs(own) for node, own in needs.items()}
    inputs = tuple(sorted(set(chain(*taken.values(), *trends.lines_for_walks)), key=Input.place))
    rows = trends.beside(plain, inputs)
    graph.add_nodes_from((x.name, 0) for x in inputs)
    graph.add_edges_from(((x.name, 0), node) for node, own in taken.items() for x in own)

    score = search.score_on(rows)
    result = replace(found, graph=graph, criterion=score, _pdag=_like(found, graph))
    table = PackedTable(rows, request.backend, request.threads)
    model = model_of(result, table, BDeu(), request.seed, request.local)
    now = {name: needs[name, 0] for name in search.panel.dataset.columns if (name, 0) in needs}
    model = _with_design_effects(_with_persistence(uncalibrated(model), now, rows, search), now)
    memories = tuple(now.get(name, Needs()).memory for name in search.panel.dataset.columns)

    total = None
    if not rows.has_missing:
        children = np.flatnonzero([not lag and name not in search.static for name, lag in nodes])
        sets = padded(by_position(graph, rows.index, "the graph"))[children]
        judge = with_priors(local_score(table, score, local=request.local), search.plan.odds)
        total = float(judge.precise(children.astype(np.int32), sets).sum())
    return Fitted(
        model, inputs, memories, total, [*_notes(now, trends.periods), *_note_on_lags(search)]
    )


def _like(found: Result, graph: "nx.DiGraph[Name]") -> Pdag[Name]:
    """The directions that the search left open stay so, whichever families keep their inputs."""
    undecided = set(map(frozenset, found._learned_pdag().undirected))
    return Pdag.with_undecided(graph, graph.edges, undecided)


def uncalibrated(model: Model) -> Model:
    """A series that drifts must not be drawn back to the distribution of its past values."""
    conditionals = list(model.conditionals)
    for at, own in enumerate(conditionals):
        scale = model.variables[at].scale
        if isinstance(own, LinearGaussian) and own.errors and scale and scale.is_straight:
            conditionals[at] = replace(own, calibration=None).with_errors(own.errors)
    return replace(model, conditionals=tuple(conditionals))


def _with_persistence(
    model: Model, needs: Mapping[Name, Needs], rows: Dataset, search: Transitions
) -> Model:
    conditionals, values = list(model.conditionals), rows.values()
    for name, own in needs.items():
        if not (own.has_unit_root or own.memory):
            continue
        child = model.index.position((name, 0))
        nodes: Any = [model.index.names[at] for at in model.families[child]]
        members = list(map(rows.index.position, nodes))
        is_used = rows.counts_for(members[-1]) & ~np.isnan(values[members]).any(axis=0)
        order = Order(*(x[is_used] for x in search.panel.order))
        chains = chains_of(name, nodes[:-1], search.trends.walks) if own.has_unit_root else []
        pairs = zip(nodes, conditionals[child].terms, strict=False)
        conditionals[child] = _generalised_least_squares(
            tuple(Term(0) if any(x in own for own in chains) else term for x, term in pairs),
            Rows(list(values[members][:, is_used]), rows.row_weights[is_used]),
            partial(own.memory.innovations, order=order),
            [list(map(nodes.index, own)) for own in chains],
            is_survey=rows.schema.weight_kind == "survey",
        )
    return replace(model, conditionals=tuple(conditionals))


def _with_design_effects(model: Model, needs: Mapping[Name, Needs]) -> Model:
    """For a forecast, coefficients are no surer than the number of times allows."""
    conditionals = list(model.conditionals)
    for name, own in needs.items():
        fitted = conditionals[at := model.index.position((name, 0))]
        if isinstance(fitted, LinearGaussian) and fitted.errors and fitted.errors.root is not None:
            root = fitted.errors.root * math.sqrt(own.design_effect)
            conditionals[at] = fitted.with_errors(fitted.errors._replace(root=root))
    return replace(model, conditionals=tuple(conditionals))


def _generalised_least_squares(
    terms: tuple[Term, ...],
    rows: Rows,
    innovations_of: Callable[[Floats], Floats],
    chains: list[list[int]],
    *,
    is_survey: bool,
) -> LinearGaussian:
    """The slopes of the parents in the first of `chains` sum to 1, and in each other one to 0."""
    (*parents, child), weights = rows
    lines = np.vstack([np.ones(len(child)), *map(Term.columns, terms, parents)])
    starts = np.cumsum([1, *(term.width for term in terms)])
    # The coefficients are `fixed` plus `free` times the parameters.
    fixed, free = np.zeros(len(lines)), np.eye(len(lines))
    for at, (first, *rest) in enumerate(starts[own] for own in chains):
        fixed[first], free[first, first], free[first, rest] = at == 0, 0.0, -1.0
    free = free[:, free.any(axis=0)]
    # Standardised, so that only a collinear column counts as one.
    centres, sds = centres_and_sds(free.T[1:] @ lines, weights)
    free[:, 1:] = (free[:, 1:] - free[:, :1] * centres) / sds
    design, target = innovations_of(free.T @ lines), innovations_of(child - fixed @ lines)

    values, vectors = np.linalg.eigh((design * weights) @ design.T)
    is_known = values > VARIANCE_FLOOR * values[-1]
    half = (vectors[:, is_known] / np.sqrt(values[is_known])) @ vectors[:, is_known].T
    parameters = half @ half @ (design @ (weights * target))
    left, dof = target - parameters @ design, max(weights.sum() - is_known.sum(), 1.0)
    sd = math.sqrt(max(left**2 @ weights / dof, _LEAST_SHARE * child.var(), np.finfo(float).tiny))
    if is_survey:
        half = half @ half @ np.asarray(np.linalg.qr((design * weights * left / sd).T, "r")).T
    root = np.pad(sd * free @ half, ((0, 0), (0, len(lines) - half.shape[1])))
    standard = np.linalg.norm(root, axis=1)
    is_open = (standard == 0) | (
        np.abs(free @ vectors[:, ~is_known]) > 1e-6 * standard[:, None]
    ).any(1)
    errors = Errors(np.where(is_open, np.nan, standard)[None], np.array([dof]), root[None])
    noise = noise_shape(left, left, weights, (np.zeros(len(left)), np.full(len(left), sd)))
    coefficients = (fixed + free @ parameters)[None]
    return LinearGaussian(terms, coefficients, np.array([sd]), noise=noise).with_errors(errors)


def _notes(needs: Mapping[Name, Needs], periods: Iterable[float]) -> Iterable[Note]:
    for shape, sizes in (("straight", range(1, 2)), ("curved", range(2, 99))):
        if names := [name for name, own in needs.items() if len(own.trend) in sizes]:
            yield Note(
                f"A {shape} trend is an input of {listing(names)}.", "trend", Level.INFO, names
            )
    for at, period in enumerate(periods):
        if names := [name for name, own in needs.items() if own.harmonics[at]]:
            text = f"A season of {period:.5g} steps is an input of {listing(names)}."
            yield Note(text, "season", Level.INFO, names)
    if names := [name for name, own in needs.items() if own.has_unit_root]:
        text = (
            f"The rows show no level or trend to which {listing(names)} would return (a unit "
            "root), so a forecast goes on from the last value, and its band keeps widening."
        )
        yield Note(text, "unit_root", Level.INFO, names)
    if names := [name for name, own in needs.items() if own.memory]:
        text = (
            f"The errors of {listing(names)} are autocorrelated, so a forecast allows for the "
            "latest ones as a local trend or season."
        )
        yield Note(text, "memory", Level.INFO, names)


def _note_on_lags(search: Transitions) -> Iterable[Note]:
    walks = [name for name in search.panel.dataset.columns if name in search.trends.walks]
    if walks and search.request.lags == 1 and search.panel.dataset.columns[1:]:
        text = (
            f"An effect of an earlier change in {listing(walks)} takes two lags to show. "
            'To look for one, pass lags="auto".'
        )
        yield Note(text, "more_lags", Level.INFO, walks)
