"""Doubts about graphs that follow the rules, but that a user would misread."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from gpubn._arrays import Codes, Floats, Integers
from gpubn._errors import warn
from gpubn._graphs.constraints import Constraints
from gpubn._names import Edge, Name, listing, name_key
from gpubn._notes import Level, Note, doubts
from gpubn._regression.families import max_columns
from gpubn._scoring.definitions import has_regressions
from gpubn._table import MISSING_CODE, Dataset

_ROWS_PER_COLUMN, _ROWS_PER_STATE = 2, 5
# More than the default bins and a state for missing values.
_MANY_STATES = 6
_SIGNIFICANCE = 0.001


def review_tiers(constraints: Constraints | None) -> None:
    tiers = [tier for tier in constraints.tiers if tier] if constraints else []
    if len(tiers) == 1:
        text = (
            "The tiers constrain nothing: an edge is ruled out only between two tiers, and a "
            f"column in no tier is free. To put {listing(tiers[0])} first or last, give the other "
            "columns a tier too."
        )
        warn(Note(text, "one_tier", Level.DOUBT, tiers[0]))


def review_graph(
    edges: Sequence[Edge], dataset: Dataset, constraints: Constraints | None, local: str
) -> list[Note]:
    """Warn of each doubt about edges that were learned from a table, and return them."""
    return raised(
        _too_many_columns(dataset),
        _too_many_parents(dataset, edges) if has_regressions(dataset, local) else None,
        _too_many_states(dataset, edges),
        _missing_together(dataset, edges, constraints.required if constraints else ()),
    )


def raised(*found: Note | None) -> list[Note]:
    notes = [note for note in found if note]
    for note in notes:
        warn(note)
    return notes


def _sample_size(dataset: Dataset) -> float:
    return dataset.n_rows if dataset.weights is None else float(dataset.weights.sum())


def _too_many_columns(dataset: Dataset) -> Note | None:
    size, n_columns = _sample_size(dataset), np.count_nonzero(dataset.arities != 1)
    if size >= _ROWS_PER_COLUMN * n_columns:
        return None
    text = (
        f"There are too few rows for so many columns: with {size:,.0f} for {n_columns:,}, a search "
        "misses edges and finds others by chance. Choose fewer with columns=, prefer "
        "score='ebic', and trust only edges that are strong in a bootstrap."
    )
    return Note(text, "many_columns", Level.DOUBT)


def _too_many_parents(dataset: Dataset, edges: Iterable[Edge]) -> Note | None:
    """A regression that has reached the limit of half as many columns as rows."""
    widths, index = np.where(dataset.arities, dataset.arities - 1, 1), dataset.index
    n_columns, limit = np.ones(len(widths)), max_columns(np.array(_sample_size(dataset)))
    for parent, child in edges:
        n_columns[index.position(child)] += widths[index.position(parent)]
    is_full = (n_columns >= np.maximum(limit, 2)) & (n_columns <= widths.sum() - widths)
    if not (full := [dataset.names[at] for at in np.flatnonzero(is_full)]):
        return None
    text = (
        "A regression may have at most half as many columns as there are rows, and that limit "
        f"binds for {listing(full)}. Most such parents are there by chance. "
        'Use score="ebic", which asks more of an edge.'
    )
    return Note(text, "many_parents", Level.DOUBT, full)


def _too_many_states(dataset: Dataset, edges: Iterable[Edge]) -> Note | None:
    size, joined = _sample_size(dataset), {name for edge in edges for name in edge}
    doubted = {name for note in doubts(dataset.notes) for name in note.columns}
    crowded: dict[Name, int] = {}
    for variable in (x for x in dataset.variables if x.arity >= _MANY_STATES):
        name, arity = variable.name, variable.arity
        # BIC would not join the column even to a copy of itself.
        is_too_costly = 2 * size * math.log(arity) < math.log(size) * (arity - 1) ** 2
        if name not in doubted and (
            size < _ROWS_PER_STATE * arity or (is_too_costly and name not in joined)
        ):
            crowded[name] = arity
    if not crowded:
        return None
    text = (
        f"There are too few rows for so many states: with {size:,.0f} for "
        f"{'the' if len(crowded) == 1 else 'up to'} {max(crowded.values())} states of "
        f"{listing(crowded)}, even a strong dependence may be missed. Merge rare "
        "labels, use fewer bins with bins=, or leave the column out with drop=."
    )
    return Note(text, "many_states", Level.DOUBT, crowded)


def _missing_together(
    dataset: Dataset, edges: Sequence[Edge], required: Iterable[Edge]
) -> Note | None:
    """Edges that only the state `(missing)` explains.

    Two columns that are missing in the same rows predict each other perfectly there, however
    unrelated their values are.
    """
    exempt = {(name_key(parent), name_key(child)) for parent, child in required}
    p_values = {
        (parent, child): p_value
        for (parent, child), p_value in _p_values_where_observed(dataset, edges).items()
        if p_value > _SIGNIFICANCE and (name_key(parent), name_key(child)) not in exempt
    }
    if not (suspects := sorted(p_values, key=lambda edge: -p_values[edge])):
        return None
    text = (
        f"Some edges may come only from values that are missing together: {listing(suspects)}. "
        "In the rows that have both values, these pairs show no clear dependence. Unless it means "
        "something that a value is missing, learn with missing='em' or missing='drop'."
    )
    ends = dict.fromkeys(name for edge in suspects for name in edge)
    return Note(text, "missing_together", Level.DOUBT, ends)


def _p_values_where_observed(dataset: Dataset, edges: Sequence[Edge]) -> dict[Edge, float]:
    """Of the edges whose ends are missing together, given the child's other parents."""
    missing_code = {
        at: variable.arity - 1
        for at, variable in enumerate(dataset.variables)
        if variable.has_missing_state
    }
    if len(missing_code) < 2:
        return {}
    pairs = [(dataset.index.position(a), dataset.index.position(b)) for a, b in edges]
    parents: dict[int, list[int]] = {}
    for parent, child in pairs:
        parents.setdefault(child, []).append(parent)
    codes, p_values = dataset.codes, {}
    weights = dataset.row_weights
    for edge, (x, y) in zip(edges, pairs, strict=True):
        if x not in missing_code or y not in missing_code:
            continue
        is_missing = np.array([codes[at] == missing_code[at] for at in (x, y)]).view(np.uint8)
        patterns = np.bincount(2 * is_missing[0] + is_missing[1], weights, minlength=4)
        if _p_value(patterns.astype(np.float64).reshape(1, 2, 2)) > _SIGNIFICANCE:
            continue
        present = np.flatnonzero(~is_missing.any(axis=0))
        family = codes[[x, y, *(at for at in parents[y] if at != x)]].take(present, axis=1)
        p_values[edge] = _p_value(_by_stratum(family, weights[present])) if len(present) else 1.0
    return p_values


def _by_stratum(family: Codes, weights: Floats) -> Floats:
    """Counts of the first two lines, for each combination of the rest that occurs."""
    strata: Integers = np.zeros(family.shape[1], np.int64)
    for line in family[2:]:
        strata = np.unique(strata * (MISSING_CODE + 1) + line, return_inverse=True)[1]
    lines = (strata, family[0], family[1])
    shape = [int(line.max()) + 1 for line in lines]
    cells = np.ravel_multi_index(lines, shape)
    return np.bincount(cells, weights, np.prod(shape)).astype(np.float64).reshape(shape)


def _p_value(counts: Floats) -> float:
    """Pearson's test of independence within strata. An empty row or column adds no freedom."""
    from scipy.special import chdtrc

    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    expected = rows * columns / rows.sum(axis=1, keepdims=True)
    statistic = ((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
    freedom = (((rows > 0).sum(axis=(1, 2)) - 1) * ((columns > 0).sum(axis=(1, 2)) - 1)).sum()
    return float(chdtrc(freedom, statistic)) if freedom else 1.0
