"""The statistics of tests among discrete variables: G², Pearson's χ², and degrees of freedom.

G² is twice what y adds to the log-likelihood of x given the set, so it needs a back end's sums and
no count table. Those sums are whole numbers, which makes G² exactly symmetric, and the same on
every back end.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gpubn._arrays import Flags, Floats, Integers, Positions, numbered
from gpubn._backends.terms import Term, combinations, fixed_values
from gpubn._families import ascending, distinct_sets
from gpubn._independence import Questions
from gpubn._local_score import finest_scale
from gpubn._scoring.packed import PackedTable

_GAINS_AT_ONCE, _MAX_KEPT_GAINS = 1 << 19, 1 << 22
# A smaller G² for each row is the rounding of the logarithms.
_ROUNDING = 2e-14
# A table with more cells than this, and than it has rows, is listed from the rows instead.
_MAX_DENSE, _CELLS_AT_ONCE = 1 << 12, 1 << 18
# Where a cell expects fewer rows, its possible counts are summed over, up to so many of them.
_MIN_FOR_SERIES, _N_COUNTS = 8, 28


class GSquared:
    def __init__(self, table: PackedTable) -> None:
        self._table, self._arities = table, table.arities
        self._term = Term(finest_scale((table.total + table.n_rows + 16) * 64), table.unit)
        whole = np.array([round(table.total / table.unit)])
        self._of_all_rows = fixed_values(self._term, whole, 0.0)
        # PC comes back to the same sets at the next depth, and when it votes on colliders.
        self._kept: dict[bytes, Integers] = {}

    def __call__(self, questions: Questions, masks_of_y: Positions) -> Floats:
        """Each test counts the rows of the family (x, set) that are in y's mask too."""
        families, family_of = distinct_sets(np.column_stack([questions.x, questions.given]))
        # A row of gains leaves out where each y is missing, but not where it was set.
        by_row = masks_of_y == self._table.masks.observed[questions.y]
        by_row &= self._is_worth_a_row(families, np.bincount(family_of, by_row))[family_of]
        gains = np.empty(len(family_of), dtype=np.int64)
        if by_row.any():
            used, places = np.unique(family_of[by_row], return_inverse=True)
            gains[by_row] = self._by_rows(families[used], places, questions.y[by_row])
        if not by_row.all():
            gains[~by_row] = self._one_by_one(questions.only(~by_row), masks_of_y[~by_row])
        values = 2.0 * gains / self._term.scale
        return np.where(values > _ROUNDING * self._table.total, values, 0.0)

    def _is_worth_a_row(self, families: Positions, n_asked: np.ndarray) -> Flags:
        """Whether adding every variable costs less than counting those asked for, one at a time."""
        if self._table.backend_name == "numpy":
            return n_asked >= len(self._arities) / 2
        # In passes over the rows: a wide bit row takes longer to add, and each cell has a term.
        cells_a_row = np.minimum(combinations(self._arities, families) / self._table.n_rows, 1)
        return np.asarray(self._arities.sum() * (cells_a_row + 1 / 1000) <= n_asked)

    def _by_rows(self, families: Positions, places: Integers, y: Positions) -> Integers:
        """Each test has the family (x, set) at its place."""
        gains, step = np.empty(len(y), dtype=np.int64), _GAINS_AT_ONCE // len(self._arities) + 1
        for start in range(0, len(families), step):
            here = places // step == start // step
            gains[here] = self._rows(families[start : start + step])[places[here] - start, y[here]]
        return gains

    def _rows(self, families: Positions) -> Integers:
        """[family, y]: what y adds to its sum."""
        backend, term = self._table.backend, self._term
        if len(self._table.masks.bits):
            return self._kept_rows(families, lambda new: backend.gains(term, new[:, 0], new[:, 1:]))

        def extensions(sets: Positions) -> Integers:
            return backend.extensions(term, sets, np.zeros(len(sets), dtype=np.int32))

        # Where all rows count, a family's sum is a difference of two sets', which others share.
        with_x = self._kept_rows(ascending(families), extensions)
        without = self._kept_rows(families[:, 1:], extensions)
        # A member adds nothing to a set. The empty set has no member, and only one cell.
        places, has_members = np.arange(len(families)), families.shape[1] > 1
        alone = without[places, families[:, -1]] if has_members else self._of_all_rows
        return with_x - without - (with_x[places, families[:, 0]] - alone)[:, None]

    def _kept_rows(self, batch: Positions, count: Callable[[Positions], Integers]) -> Integers:
        if len(self._kept) * len(self._arities) > _MAX_KEPT_GAINS:
            self._kept.clear()
        keys = [members.tobytes() for members in batch]
        if new := {key: at for at, key in enumerate(keys) if key not in self._kept}:
            self._kept.update(zip(new, count(batch[list(new.values())]), strict=True))
        return np.array([self._kept[key] for key in keys])

    def _one_by_one(self, questions: Questions, masks_of_y: Positions) -> Integers:
        backend, (x, y, given) = self._table.backend, questions
        smaller, places = distinct_sets(np.column_stack([x, masks_of_y, given]))
        children, parents = smaller[:, 0].copy(), smaller[:, 2:].copy()
        before = backend.families(self._term, children, parents, smaller[:, 1:2])
        larger = ascending(np.column_stack([given, y]))
        return backend.families(self._term, x, larger, masks_of_y[:, None]) - before[places]


class Strata(NamedTuple):
    """What only a count table can tell. A stratum is one combination of the given variables."""

    pearson: float
    # Σ (states of x seen − 1)(states of y seen − 1), over the strata that have rows.
    adjusted_dof: float


def strata(table: PackedTable, members: list[int], masks: Positions) -> Strata:
    """`members` are the given variables, then x, then y."""
    counts, stratum, states = _seen_cells(table, members[:-2], members[-2:], masks.tolist())
    x, y = np.divmod(states, table.arities[members[-1]])
    totals = np.bincount(stratum, counts)
    (by_x, x_seen), (by_y, y_seen) = _margin(counts, stratum, x), _margin(counts, stratum, y)
    # An empty cell adds what was expected of it, so Σ (O − E)² / E is Σ O (O − E) / E.
    expected = by_x * by_y / totals[stratum]
    pearson = float(counts @ ((counts - expected) / expected))
    return Strata(pearson, float((x_seen - 1) @ (y_seen - 1)) - np.count_nonzero(totals == 0))


def null_moments(
    table: PackedTable, questions: Questions, masks: Positions, shares: Floats
) -> Floats:
    """The degrees of freedom that occur; and G²'s mean and variance if y is shuffled within strata.

    The mean is exact, and the variance within a quarter. `shares` scale each test's counts.
    """
    r_x, r_y = table.arities[questions.x], table.arities[questions.y]
    n_strata = np.minimum(combinations(table.arities, questions.given), table.dataset.n_rows)
    parts = np.cumsum(n_strata * r_x * r_y) // _CELLS_AT_ONCE
    found = np.empty((3, len(parts)))
    for own in np.split(np.arange(len(parts)), np.flatnonzero(np.diff(parts)) + 1):
        found[:, own] = _from_margins(table, questions.only(own), masks[own], shares[own])
    return found


def _from_margins(
    table: PackedTable, questions: Questions, masks: Positions, shares: Floats
) -> Floats:
    """All three need only the margins of x and of y in each stratum, which tests share."""
    x, y, given = questions
    asked = np.column_stack([np.append(x, y), np.vstack([np.hstack([given, masks])] * 2)])
    distinct, margin_of = distinct_sets(asked)
    end = 1 + given.shape[1]
    margins = [_seen_cells(table, own[1:end], own[:1], own[end:])[:2] for own in distinct.tolist()]
    # The margins in one list: each has a run of strata, and each stratum a run of counts.
    counts, stratum = map(np.concatenate, zip(*margins, strict=True))
    margin = np.repeat(np.arange(len(margins)), [len(own) for own, _ in margins])
    first_count = np.flatnonzero(np.diff(stratum, prepend=-1) | np.diff(margin, prepend=-1))
    n_states = np.diff(first_count, append=len(counts))
    n_strata = np.bincount(margin[first_count], minlength=len(margins))
    first_stratum = np.cumsum(n_strata) - n_strata

    test, step = numbered(n_strata[margin_of[: len(x)]])
    of_x, of_y = first_stratum[margin_of.reshape(2, -1)[:, test]] + step
    dof = (n_states[of_x] - 1) * (n_states[of_y] - 1)
    stratum, step = numbered(np.where(dof > 0, n_states[of_x] * n_states[of_y], 0))
    row, column = np.divmod(step, n_states[of_y[stratum]])
    a, b = counts[first_count[of_x[stratum]] + row], counts[first_count[of_y[stratum]] + column]
    a, b = np.maximum(np.rint(np.array([a, b]) * shares[test[stratum]]), 1)
    n = np.maximum(np.bincount(stratum, a * (column == 0)), np.bincount(stratum, b * (row == 0)))
    means, slopes, curvatures, ratios = _cell_moments(a, b, n := n[stratum])

    # The margins fix whatever part of the slopes is a sum of a row's and a column's (Morris 1975).
    for line, others in (row, b), (column, a):
        lines = np.arange(len(step)) - step + line
        slopes -= np.bincount(lines, slopes * others / n)[lines]
    # The cells of a stratum vary together, which in a full one must come to twice its freedom.
    together = dof[stratum] / np.bincount(stratum, ratios**2)[stratum]
    variances = slopes**2 * a * b / (n - 1) + curvatures * together
    of_cells = (np.bincount(test[stratum], each, len(x)) for each in (means, variances))
    return np.array([np.bincount(test, dof, len(x)), *of_cells])


def _cell_moments(a: Floats, b: Floats, n: Floats) -> Floats:
    """Of the term 2 O ln(O / E), where O is hypergeometric with the margins a and b of n rows.

    They are its mean, its slope on O, and the variance that the slope leaves; and then O's own
    variance over its mean.
    """
    expected = a * b / n
    ratios = (n - a) * (n - b) / (n * (n - 1))
    skews = (n - 2 * a) * (n - 2 * b) / (n * np.maximum(n - 2, 1))
    means = ratios * (1 + (ratios / 2 - skews / 3) / expected)
    slopes = 2 + (skews - ratios) / expected
    found = np.array([means, slopes, 2 * means**2, ratios])

    is_small = expected < _MIN_FOR_SERIES
    a, b, n, expected = a[is_small], b[is_small], n[is_small], expected[is_small]
    count = np.maximum(a + b - n, 0)
    cells = np.array([count, a - count, b - count, n - a - b + count, n])
    margins = np.array([a, b, n - a, n - b])
    chance = np.exp(gammaln(margins + 1).sum(axis=0) - gammaln(cells + 1).sum(axis=0))
    mean, square, product = np.zeros((3, len(a)))
    for _ in range(min(_N_COUNTS, int(np.minimum(a, b).max(initial=0)) + 1)):
        term = 2 * count * np.log(np.maximum(count, 1) / expected)
        mean += chance * term
        square += chance * term * term
        product += chance * term * (count - expected)
        chance *= (a - count) * (b - count) / ((count + 1) * (n - a - b + count + 1))
        count += 1
    slope = product / (expected * ratios[is_small])
    found[:3, is_small] = mean, slope, np.maximum(square - mean**2 - slope * product, 0)
    return found


def _seen_cells(
    table: PackedTable, given: list[int], tested: list[int], masks: list[int]
) -> tuple[Floats, Integers, Integers]:
    """For each cell that holds rows, in order: their weight, its stratum, and its tested states."""
    members = [*given, *tested]
    arities = table.arities[members].tolist()
    if math.prod(arities) <= max(_MAX_DENSE, table.dataset.n_rows):
        varying = [x for x, arity in zip(members, arities, strict=True) if arity > 1]
        every = table.backend.counts(varying, masks).ravel()
        seen = every.nonzero()[0]
        stratum, state = np.divmod(seen, math.prod(arities[len(given) :]))
        return np.asarray(every[seen] * table.unit), stratum, state
    kept, weights = table.masks.rows_in(np.array(masks, dtype=np.int32)), table.dataset.row_weights
    cells, cell_of = distinct_sets(table.dataset.codes[members].T.astype(np.int32))
    counts = np.bincount(cell_of, kept * weights).astype(np.float64)
    cells, counts = cells[counts > 0], counts[counts > 0]
    states = np.ravel_multi_index(tuple(cells[:, len(given) :].T), arities[len(given) :])
    return counts, distinct_sets(cells[:, : len(given)])[1], np.asarray(states)


def _margin(counts: Floats, stratum: Integers, states: Integers) -> tuple[Floats, Integers]:
    """For each cell, the weight of its state in its stratum; and how many states each one has."""
    keys, places = np.unique(stratum * 256 + states, return_inverse=True)
    return np.bincount(places, counts).astype(np.float64)[places], np.bincount(keys // 256)
