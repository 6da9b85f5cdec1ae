"""The effect of a treatment on an outcome: the graph says how, and the rows say how much."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from gpubn._effects.answer import Effect, Orientation, as_effect, joined
from gpubn._effects.estimand import Doses, Estimand, as_contrast, outcome_lines
from gpubn._effects.estimators import estimate
from gpubn._effects.identification import Strategy, identify, parent_choices
from gpubn._effects.study import Column, is_date, load_study, observations, open_study, without
from gpubn._errors import GpubnError, check_whole
from gpubn._graphs import Graph, as_member, learned_pdag, named_as_in, tiers_of
from gpubn._graphs.pdag import Pdag
from gpubn._names import Name, NameIndex, canonical_key, listing, name_key
from gpubn._notes import Level, Note
from gpubn._result import schema_of
from gpubn._table import Data, Dataset

__all__ = ["Effect", "effect"]


def effect(
    graph: Graph,
    data: Data,
    treatment: Name,
    outcome: Name,
    *,
    values: Iterable[Name] | None = None,
    n_resamples: int = 200,
    seed: int = 0,
    **preparation: Any,
) -> Effect:
    """How much the outcome's mean changes if the treatment is set from outside.

    The graph only chooses what to adjust for. The estimate comes from the rows, on their raw
    numbers: by augmented inverse-probability weighting for a discrete treatment, and by regression
    for a numeric one. For an outcome that is not numeric, the mean is the probability of its last
    state.

    Args:
        graph: A `Result`, a learned network or a `cpdag` may leave edges at the treatment
            undecided; each possibility then gets an estimate. A graph that you typed is taken as
            it stands. A node that is not a column is unmeasured.
        data: With `preparation`, as for `fit`.
        values: `(reference, treated)`. By default, the two states of a binary treatment in order,
            or a rise of one unit in a numeric one.
        n_resamples: For the bootstrap's 95% interval; 0 leaves it out.

    Raises:
        GpubnError: A name or value is unknown, a group has too few rows, or an unmeasured cause
            opens a path that no adjustment or front door avoids.

    >>> import gpubn
    >>> found = effect(gpubn.example(), gpubn.example().sample(5000), "bronc", "dysp")
    >>> found.adjustment, round(found.estimate, 1)
    (['either', 'smoke'], 0.7)
    """
    if check_whole("n_resamples", n_resamples) == 1:
        raise GpubnError("One resample gives no interval. Ask for more, or for 0.")
    check_whole("seed", seed)
    dag, like = as_member(graph), schema_of(graph)
    table = open_study(data, preparation, like, seed)
    columns = NameIndex(table.names)
    dag = named_as_in(dag, columns)
    treatment, outcome = (_node(x, dag, columns) for x in (treatment, outcome))
    if treatment == outcome:
        raise GpubnError(f"The treatment and the outcome are both {outcome!r}. Name two columns.")
    notes = list(_notes_on_nodes(dag, columns, [treatment, outcome]))
    dag.add_nodes_from([treatment, outcome])
    unmeasured = {name for name in dag if name not in columns}
    notes += (misspellings := list(_misspellings(unmeasured, dag, columns)))

    pdag = replace(learned_pdag(graph, dag) or Pdag((), tuple(dag.edges), ()), nodes=tuple(dag))
    open_ends = sorted(pdag.neighbours(treatment), key=canonical_key)
    parts, later = parent_choices(pdag, treatment), _later_than(treatment, tiers_of(graph), dag)
    try:
        strategies = [identify(part, treatment, outcome, unmeasured, later) for part in parts]
    except GpubnError as error:
        raise GpubnError(" ".join([str(error), *misspellings])) from None
    is_too_late = treatment in _later_than(outcome, tiers_of(graph), dag)
    notes += _notes_on_graph(strategies, treatment, outcome, open_ends, is_too_late=is_too_late)

    adjusted = list(dict.fromkeys(name for each in strategies for name in each.adjustment))
    mediators = list(dict.fromkeys(name for each in strategies for name in each.front_door))
    names = list(dict.fromkeys([treatment, outcome, *adjusted, *mediators]))
    dataset = load_study(table, like, names, treatment)
    ends = [Column.of(dataset, name) for name in (treatment, outcome)]
    dated = tuple(x.variable.name for x in ends if is_date(x.variable))
    estimand = Estimand(treatment, outcome, as_contrast(ends[0], values), dated)
    dataset = _complete_cases(dataset, estimand, mediators)
    found = {x: estimate(dataset, estimand, x, n_resamples, seed) for x in set(strategies)}
    orientations = [
        Orientation(tuple(sorted(part.parents(treatment), key=canonical_key)), x, found[x])
        for part, x in zip(parts, strategies, strict=True)
    ]
    column = Column.of(dataset, outcome)
    return as_effect(
        estimand,
        orientations,
        column.states if column.numbers is None else [None],
        decided=not open_ends,
        n_rows=round(observations(dataset).sum()),
        notes=[*notes, *dataset.notes, *_notes_on_rows(dataset, column, adjusted)],
    )


def _node(name: Name, dag: nx.DiGraph[Name], columns: NameIndex) -> Name:
    """A column's name, as the graph spells it."""
    nodes = NameIndex(dag)
    if name in nodes and name not in columns:
        raise GpubnError(
            f"The table has no column {name!r}, and a treatment or an outcome must be measured. "
            f"Its columns are {listing(columns.names)}."
        )
    index = nodes if name in nodes else columns
    return index.names[index.position(name)]


def _later_than(node: Name, tiers: Sequence[Sequence[Name]], dag: nx.DiGraph[Name]) -> set[Name]:
    tier_of = {name_key(name): number for number, tier in enumerate(tiers) for name in tier}
    own = tier_of.get(name_key(node), len(tiers))
    return {name for name in dag if tier_of.get(name_key(name), -1) > own}


def _complete_cases(dataset: Dataset, estimand: Estimand, mediators: Sequence[Name]) -> Dataset:
    treatment, outcome, contrast, _ = estimand
    as_number = {treatment: isinstance(contrast, Doses)} | dict.fromkeys(
        [outcome, *mediators], True
    )
    missing = {x: Column.of(dataset, x).missing(as_number=as_number[x]) for x in as_number}
    names = " or ".join(str(name) for name, rows in missing.items() if rows.any())
    return without(dataset, np.any(list(missing.values()), axis=0), f"lack {names}")


def _notes_on_nodes(
    dag: nx.DiGraph[Name], columns: NameIndex, asked: Iterable[Name]
) -> Iterator[Note]:
    for name in asked:
        if name not in dag:
            text = f"The graph lacks {name}, so it counts as having no causes."
            yield Note(text, "not_in_graph", Level.DOUBT, [name])
    if unmeasured := sorted((name for name in dag if name not in columns), key=str):
        text = f"Taken as unmeasured, having no column: {listing(unmeasured)}."
        yield Note(text, "unmeasured", Level.ROUTINE)


def _misspellings(
    unmeasured: Set[Name], dag: nx.DiGraph[Name], columns: NameIndex
) -> Iterator[Note]:
    nodes = NameIndex(dag)
    spare = {name_key(name).casefold(): name for name in columns.names if name not in nodes}
    for name in sorted(unmeasured, key=str):
        for close in difflib.get_close_matches(name_key(name).casefold(), spare, 1, 0.8):
            text = f"If {name!r} is the column {spare[close]!r}, give the two one name."
            yield Note(text, "misspelt", Level.DOUBT, [spare[close]])


def _notes_on_graph(
    strategies: Sequence[Strategy],
    treatment: Name,
    outcome: Name,
    open_ends: Sequence[Name],
    *,
    is_too_late: bool,
) -> Iterator[Note]:
    if open_ends:
        text = (
            f"The data cannot direct {joined(f'{treatment} — {other}' for other in open_ends)}. "
            "Tiers or a required edge would settle the effect: learn with such constraints."
        )
        yield Note(text, "undecided", Level.DOUBT, [treatment, *open_ends])
    if all(strategy.has_path for strategy in strategies):
        return
    if is_too_late:
        text = (
            f"The tiers put {outcome} before {treatment}, which then cannot affect it, so this "
            "estimate is only an association. Check the order of the two names."
        )
    else:
        text = (
            f"The graph {'may have' if open_ends else 'has'} no directed path from {treatment} to "
            f"{outcome}. A search drops weak edges, so the effect was estimated all the same."
        )
    yield Note(text, "no_path", Level.DOUBT, [treatment, outcome])


def _notes_on_rows(dataset: Dataset, outcome: Column, adjusted: Iterable[Name]) -> Iterator[Note]:
    if not np.ptp(outcome_lines(outcome), axis=1).any():
        name = outcome.variable.name
        text = f"Every row has the same {name}, so the rows can show no effect on it."
        yield Note(text, "constant", Level.DOUBT, [name])
    counts = observations(dataset)
    missing = {x: counts @ Column.of(dataset, x).missing(as_number=False) for x in adjusted}
    if names := [name for name, n in missing.items() if n]:
        text = (
            f"Some rows lack {joined(f'{name} ({missing[name]:,.0f})' for name in names)}. A "
            "missing value counts as a category of its own, so those rows are only partly adjusted."
        )
        yield Note(text, "missing", Level.DOUBT, names)
