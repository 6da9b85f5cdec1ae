"""Doubts about a search: answers that follow the rules, but that a user would misread."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpubn._errors import warn
from gpubn._learning.shared_gaps import edges_from_shared_gaps
from gpubn._names import Edge, listing
from gpubn._result import Result
from gpubn._scoring.regressed.sizes import max_columns
from gpubn._table.dataset import Dataset
from gpubn._table.recipe import Knowledge, Recipe
from gpubn.search._constraints import Constraints

_ROWS_PER_COLUMN, _ROWS_PER_STATE = 2, 5
# More than the default bins and a state for missing values.
_MANY_STATES = 6


def reviewed(result: Result, dataset: Dataset, constraints: Constraints | None) -> Result:
    """The result with the record of its table and its constraints, and with any doubts."""
    doubts = review_graph(list(result.graph.edges), dataset, constraints)
    recipe = learned_recipe(dataset, constraints)
    result.graph.graph.update(recipe.graph_attributes())
    return replace(result, notes=[*result.notes, *doubts], _recipe=recipe)


def learned_recipe(dataset: Dataset, constraints: Constraints | None) -> Recipe:
    known = None
    if constraints is not None:
        known = Knowledge(*(getattr(constraints, name) for name in Knowledge.__annotations__))
    return replace(dataset.recipe, constraints=known)


def review_graph(edges: list[Edge], dataset: Dataset, constraints: Constraints | None) -> list[str]:
    """Raise a warning for each doubt about edges that were learned from a table."""
    required = constraints.required if constraints else ()
    found = (
        _too_many_columns(dataset),
        _too_many_parents(dataset, edges),
        _too_many_states(dataset, edges),
        _shared_gaps(dataset, edges, required),
    )
    doubts = [doubt for doubt in found if doubt]
    for doubt in doubts:
        warn(doubt)
    return doubts


def review_tiers(constraints: Constraints | None) -> None:
    tiers = [tier for tier in constraints.tiers if tier] if constraints else []
    if len(tiers) == 1:
        warn(
            "The tiers constrain nothing: an edge is ruled out only between two tiers, and a "
            f"column in no tier is free. To put {listing(tiers[0])} first or last, give the other "
            "columns a tier too."
        )


def _sample_size(dataset: Dataset) -> float:
    return dataset.n_rows if dataset.weights is None else float(dataset.weights.sum())


def _too_many_columns(dataset: Dataset) -> str | None:
    size, n_columns = _sample_size(dataset), np.count_nonzero(dataset.arities != 1)
    if size >= _ROWS_PER_COLUMN * n_columns:
        return None
    return (
        f"There are too few rows for so many columns: with {size:,.0f} for {n_columns:,}, a search "
        "misses edges and finds others by chance. Choose fewer with columns=, prefer "
        "score='ebic', and trust only edges that are strong in a bootstrap."
    )


def _too_many_parents(dataset: Dataset, edges: Iterable[Edge]) -> str | None:
    """A regression that has reached the limit of half as many columns as rows."""
    if not dataset.is_regressed:
        return None
    widths, index = np.where(dataset.arities, dataset.arities - 1, 1), dataset.index
    n_columns, limit = np.ones(len(widths)), max_columns(np.array(_sample_size(dataset)))
    for parent, child in edges:
        n_columns[index.position(child)] += widths[index.position(parent)]
    is_full = (n_columns >= np.maximum(limit, 2)) & (n_columns <= widths.sum() - widths)
    if not is_full.any():
        return None
    return (
        f"A regression may have at most half as many columns as there are rows, and that limit "
        f"binds for {listing(dataset.names[at] for at in np.flatnonzero(is_full))}. Most such "
        'parents are there by chance. Use score="ebic", which asks more of an edge.'
    )


def _too_many_states(dataset: Dataset, edges: Iterable[Edge]) -> str | None:
    size, joined = _sample_size(dataset), {name for edge in edges for name in edge}
    crowded = []
    for variable in (x for x in dataset.variables if x.arity >= _MANY_STATES):
        name, arity = variable.name, variable.arity
        # BIC would not join the column even to a copy of itself.
        is_too_costly = 2 * size * math.log(arity) < math.log(size) * (arity - 1) ** 2
        is_doubted = any(doubt.startswith(f"Column {name!r} ") for doubt in dataset.doubts)
        if not is_doubted and (
            size < _ROWS_PER_STATE * arity or (is_too_costly and name not in joined)
        ):
            crowded.append(variable)
    if not crowded:
        return None
    return (
        f"There are too few rows for so many states: with {size:,.0f} for "
        f"{'the' if len(crowded) == 1 else 'up to'} {max(x.arity for x in crowded)} states of "
        f"{listing(x.name for x in crowded)}, even a strong dependence may be missed. Merge rare "
        "labels, use fewer bins with bins=, or leave the column out with drop=."
    )


def _shared_gaps(dataset: Dataset, edges: list[Edge], required: Iterable[Edge]) -> str | None:
    exempt = {(str(parent), str(child)) for parent, child in required}
    suspects = [
        (parent, child)
        for parent, child in edges_from_shared_gaps(dataset, edges)
        if (str(parent), str(child)) not in exempt
    ]
    if not suspects:
        return None
    return (
        f"Some edges may come only from values that are missing together: {listing(suspects)}. "
        "In the rows that have both values, these pairs show no clear dependence. Unless it means "
        "something that a value is missing, learn with missing='em' or missing='drop'."
    )
