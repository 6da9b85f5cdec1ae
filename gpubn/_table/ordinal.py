"""Whether the order of a column's states matters, or they are mere codes that happen to be numbers.

A column is tabulated against its closest neighbours. If it is ordinal, an association that is
linear in its ranks (Goodman 1979) explains those tables about as well as free cells do.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats, Integers
from gpubn._table.neighbours import Neighbours, normal_scores

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

_N_NEIGHBOURS, _MAX_STATES, _NEIGHBOUR_STATES, _STATES_FOR_A_BEND = 2, 24, 6, 6
# A table of labels and whole numbers is judged by so many of its columns, as if it had no more than
# so many rows, since in a long table free cells gain from the slightest misfit.
_MAX_JUDGES, _MAX_ROWS = 8, 1000
# The order must then save so many nats for each pair, and explain this share of their association.
_WORTHWHILE, _LARGE_SHARE = 5.0, 0.8
# An order that explains this share of an association is real, whatever is left over.
# Otherwise it is dropped if free cells lead by so many nats.
_SHARE, _CLEAR = 0.5, 3.0
# Of three or four states, any order explains much.
_SHARES = {3: 0.9, 4: 0.7}
_NEWTON_STEPS = 6


class _Association(NamedTuple):
    """Gains in log-likelihood over independence, for each row, and the parameters they take."""

    of_order: float
    order_size: int
    of_cells: float
    cells_size: int
    n_rows: float

    def lead(self, most_rows: float = math.inf) -> float:
        """By how much the order has the higher BIC."""
        n_rows = min(self.n_rows, most_rows)
        cost = math.log(max(n_rows, 1)) / 2
        # Chance alone gives each parameter half a nat.
        order, cells = (n_rows * gain + size / 2 for gain, size in self.true_gains())
        return max(order - cost * self.order_size, 0) - max(cells - cost * self.cells_size, 0)

    def true_gains(self) -> list[tuple[float, int]]:
        pairs = (self.of_order, self.order_size), (self.of_cells, self.cells_size)
        return [(gain - size / 2 / self.n_rows, size) for gain, size in pairs]


def ordinal_among(look: Neighbours, candidates: Sequence[int], *, has_numbers: bool) -> list[int]:
    """Beside measurements, whole numbers are ordinal unless the rows speak against it.

    A table without any would give up its count tables, so there the rows must speak for it.
    """
    judges = list(candidates[:: len(candidates) // _MAX_JUDGES + 1])
    found = _associations(look, judges)
    pairs = [x for own in found.values() for x in own]
    is_worth_it = sum(x.lead(_MAX_ROWS) for x in pairs) > _WORTHWHILE * len(pairs)
    if not (has_numbers or (is_worth_it and _explains(pairs, _LARGE_SHARE))):
        return []
    found |= _associations(look, [at for at in candidates if at not in found])
    return [
        at
        for at in candidates
        if sum(x.lead() for x in found[at]) > -_CLEAR
        or _explains(found[at], _SHARES.get(look.rows.variables[at].arity, _SHARE))
    ]


def speak_against_order(rows: Dataset, at: int) -> bool:
    """Whether the rows show that a column's whole numbers are mere codes."""
    return not ordinal_among(Neighbours(rows), [at], has_numbers=True)


def ordered_among(rows: Dataset) -> list[int]:
    """The columns of whole numbers that are not ordinal, but would be beside a measurement."""
    candidates = [
        at
        for at, x in enumerate(rows.variables)
        if x.ordered and x.arity > 2 and not (x.ordinal or x.has_missing_state)
    ]
    is_open = candidates and rows.options.ordinal is None
    return ordinal_among(Neighbours(rows), candidates, has_numbers=True) if is_open else []


def _explains(pairs: list[_Association], share: float) -> bool:
    order, cells = (sum(x.true_gains()[k][0] for x in pairs) for k in (0, 1))
    return order >= share * cells


def _associations(look: Neighbours, targets: list[int]) -> dict[int, list[_Association]]:
    pairs = zip(targets, look.closest(targets, _N_NEIGHBOURS), strict=True)
    return {at: [_of_pair(look, at, other) for other in others] for at, others in pairs}


def _of_pair(look: Neighbours, at: int, other: int) -> _Association:
    weights = np.minimum(look.is_seen(at), look.is_seen(other))
    variable = look.rows.variables[other]
    is_ordered = variable.continuous or variable.ordered
    own = _grouped(look.rows.codes[at], weights, _MAX_STATES)
    if variable.continuous:
        theirs = _grouped(look.rows.numbers_of(other), weights, _NEIGHBOUR_STATES)
    else:
        theirs = _grouped(look.rows.codes[other], weights, _MAX_STATES)
    table = np.zeros((own.max() + 1, theirs.max() + 1))
    np.add.at(table, (own, theirs), weights)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    (n_own, n_theirs), total = table.shape, table.sum()
    if min(table.shape) < 2:
        return _Association(0, 0, 0, 0, 1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / total
    ranks = [normal_scores(np.arange(len(x), dtype=float), x) for x in (table.sum(1), table.sum(0))]
    lines = ranks[0][:, None] ** np.arange(1, 2 + (n_own >= _STATES_FOR_A_BEND))
    by_state = np.eye(n_theirs)[:, 1:]
    terms = [np.kron(lines[:, :1], ranks[1][:, None])] * is_ordered
    # A few groups that differ in a measurement's spread are better left unordered, since only
    # unordered parents give it a variance for each.
    if not variable.continuous or n_own >= _STATES_FOR_A_BEND:
        terms += [np.kron(lines, by_state), np.kron(lines[:, :1], by_state)]
    of_cells = _gain(table, table, expected) / total, (n_own - 1) * (n_theirs - 1), total
    fits = {x.shape[1]: _gain(table, _fitted(table, expected, x), expected) for x in terms}
    return max(
        (_Association(x / total, size, *of_cells) for size, x in fits.items()),
        key=_Association.lead,
    )


def _grouped(values: Floats, weights: Floats, most: int) -> Integers:
    """Each row's place among the distinct values, with neighbours joined if they are too many."""
    places = np.unique(values, return_inverse=True)[1]
    counts = np.bincount(places, weights)
    if len(counts) <= most + 1:
        return places
    return ((np.cumsum(counts) - counts / 2) * most / (counts.sum() or 1)).astype(np.int64)[places]


def _fitted(table: Floats, expected: Floats, terms: NDArray[Any]) -> Floats:
    """The log-linear model with the table's margins and these terms, by Newton's method."""
    rows, columns = map(np.eye, table.shape)
    margins = np.kron(rows, np.ones((len(columns), 1))), np.tile(columns[:, 1:], (len(rows), 1))
    design, counts = np.hstack([*margins, terms]), table.ravel()
    ridge, means = 1e-6 * np.eye(design.shape[1]), counts + expected.ravel() / 10
    for _ in range(_NEWTON_STEPS):
        pulls = design.T @ (means * np.log(means) + counts - means)
        logs = design @ np.linalg.solve((design.T * means) @ design + ridge, pulls)
        means = np.exp(np.clip(logs, -30, 30))
    return np.asarray(means.reshape(table.shape) * (counts.sum() / means.sum()))


def _gain(table: Floats, fitted: Floats, expected: Floats) -> float:
    seen = table > 0
    return float(table[seen] @ np.log(fitted[seen] / expected[seen]))
