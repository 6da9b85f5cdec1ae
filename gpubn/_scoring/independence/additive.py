"""The default test among numbers: do x and y correlate beyond what the given set explains?

Both are regressed on the given variables, and their residuals are compared, as in the generalised
covariance measure (Shah and Peters 2020). A false alarm needs both regressions to miss the same
thing, and enough rows reveal the slightest misfit. So they are more flexible than a network's:

- each given number is a spline whose knots grow with the rows, and has a term for its point masses;
- given variables are multiplied in pairs;
- the fitted values are bent once more, which is what a threshold or a floor does to a sum.

The pair is compared as two lines, and with either as a curve. The lines get most of the level.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import ascending, equal_sets
from gpubn._independence import Questions
from gpubn._progress import report_progress
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import eliminate
from gpubn._regression.splines import MAX_BENDS, Knots, bends, knots_of
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset, Tally

# Whether x and whether y is a curve, in each comparison.
COMPARISONS = (False, False), (True, False), (False, True)

# A tested number has a line, its bends, and a column for its point masses.
_WIDTH = MAX_BENDS + 2
_MAX_GIVEN_KNOTS, _MAX_PRODUCTS = 16, 64
# Bends, and products, join a regression only if each of its columns keeps so many rows.
_ROWS_A_BEND, _ROWS_A_PRODUCT = 4, 10
# Where the standardised fitted values may bend.
_HINGES = np.array([-1.0, 0.0, 1.0])
_CELLS_AT_ONCE, _CELLS_KEPT = 1 << 22, 1 << 25


class Associations(NamedTuple):
    """Each is [comparison, test]."""

    # −ln of Wilks's Λ, the share of the residuals' variance that the other side leaves.
    strengths: Floats
    # Between the first column of x and that of y.
    correlations: Floats
    x_ranks: Floats
    y_ranks: Floats
    # How many columns the regressions have, with the intercept.
    n_columns: Floats
    # How many times wider the statistic's spread is because both vary most in the same rows.
    inflations: Floats
    # The product of the two sides' kurtoses, as far as they are clearly above the normal's.
    kurtoses: Floats


class _Terms(NamedTuple):
    """A variable's columns, each [column, row]. They are 0 where it is missing."""

    # A number's standardised line, or the indicators of a nominal variable's states.
    lines: Floats
    # The lines and a network's bends, padded so that most variables are equally wide.
    tested: Floats
    # What the variable has beyond its lines when it is given.
    bends: Floats


class _Residuals(NamedTuple):
    """Of equally wide variables. A second axis of two is for the lines and for the curve."""

    # [variable, column, row]: uncorrelated, and with the variance 1 or 0.
    columns: Floats
    # [variable, 2, column].
    is_used: Flags
    # [variable, 2, given column]: the regression of each row's mean square.
    spreads: Floats
    # [variable, 2]: Mardia's excess kurtosis for each column, less 1, and at least 0.
    kurtoses: Floats


class AdditiveTests:
    def __init__(self, table: PackedTable) -> None:
        self._table, n_rows = table, table.dataset.n_rows
        self._block = max(_CELLS_AT_ONCE // (_WIDTH * n_rows), 1)
        n_kept = max(_CELLS_KEPT // ((_WIDTH + _MAX_GIVEN_KNOTS) * n_rows), 4)
        self._terms = lru_cache(n_kept)(lambda at: _terms(table.dataset, at))

    def associations(self, questions: Questions, masks: Positions, n_rows: Floats) -> Associations:
        """Each test rests on the rows in its `masks`, which count as `n_rows`."""
        x, y, given = questions
        found = np.zeros((len(Associations._fields), len(COMPARISONS), len(x)))
        # Tests with the same set and the same rows share their regressions.
        keys = np.column_stack([given, ascending(masks), x // self._block, y // self._block])
        for _, places in equal_sets(keys):
            report_progress()
            if n_rows[first := places[0]]:
                rows = np.flatnonzero(self._table.masks.rows_in(masks[first]))
                found[..., places] = self._group(questions.only(places), rows, n_rows[first])
        return Associations(*found)

    def _group(self, questions: Questions, rows: Integers, n_rows: float) -> Floats:
        x, y, given = questions
        own = slice(None) if len(rows) == self._table.dataset.n_rows else rows
        weights = self._table.dataset.row_weights[own]
        weights = weights / weights.sum()
        basis = _basis([self._terms(at) for at in given[0].tolist()], own, weights, n_rows)
        # With one given variable, its own spline is that bend.
        bends_again = given.shape[1] > 1 and (len(basis) + 4) * _ROWS_A_BEND <= n_rows

        variables, places = np.unique([x, y], return_inverse=True)
        terms = [self._terms(at) for at in variables.tolist()]
        widths, places = np.array([len(each.tested) for each in terms]), places.reshape(2, -1)
        by_width, ranks = {}, np.empty(len(terms), dtype=np.int64)
        for width in set(widths.tolist()):
            alike = np.flatnonzero(widths == width)
            ranks[alike] = np.arange(len(alike))
            columns = np.array([terms[at].tested[:, own] for at in alike])
            is_line = np.arange(width) < np.array([[len(terms[at].lines)] for at in alike])
            by_width[width] = _residuals(columns, is_line, basis, weights, bends_again=bends_again)

        found = np.empty((len(Associations._fields), len(COMPARISONS), len(x)))
        for (of_x, of_y), alike in equal_sets(widths[places].T):
            x_at, y_at = ranks[places[:, alike]]
            sides = by_width[of_x], by_width[of_y]
            found[..., alike] = _compared(*sides, x_at, y_at, weights, len(basis) + 4 * bends_again)
        return found


def _terms(dataset: Dataset, at: int) -> _Terms:
    variable, codes = dataset.variables[at], dataset.codes[at]
    is_seen = (codes != MISSING_CODE) & (dataset.row_weights > 0)
    codes, weights = codes[is_seen], dataset.observations(dataset.row_weights)[is_seen]
    if (variable.continuous or variable.ordinal) and is_seen.any():
        z = dataset.numbers_of(at)[is_seen] if variable.continuous else variable.levels[codes]
        masses = np.zeros((0, len(z)))
        if variable.continuous and (scale := variable.scale):
            z = scale.forward(z)
            masses = scale.mass_of(z) == np.arange(len(scale.masses))[:, None]
        tally = Tally.of(z, weights)
        line = (z - tally.numbers[0]) / (np.ptp(tally.numbers) or 1.0)
        line -= np.average(line, weights=weights)
        lines = line[None] / (math.sqrt(np.average(line**2, weights=weights)) or 1.0)
        tested = np.vstack([lines, bends(z, knots_of(z, weights)), masses.any(axis=0)])
        beyond = np.vstack([bends(z, _knots_of_given(tally)), masses])
    else:
        tested = lines = (codes == np.unique(codes)[1:, None]).astype(np.float64)
        beyond = lines[:0]
    parts = []
    for columns, width in (lines, 0), (tested, _WIDTH), (beyond, 0):
        parts.append(np.zeros((max(len(columns), width), dataset.n_rows)))
        parts[-1][: len(columns), is_seen] = columns
    return _Terms(*parts)


def _knots_of_given(tally: Tally) -> Knots:
    """Halfway between quantiles and even steps, so that the tails can bend too."""
    n_knots, knots = min(round(4 + 1.3 * tally.total**0.25), _MAX_GIVEN_KNOTS), tally.numbers
    if len(knots) > n_knots:
        shares = np.linspace(0, 1, n_knots)
        knots = np.unique((tally.quantiles(shares) + knots[0] + shares * np.ptp(knots)) / 2)
    return tuple(knots.tolist()) if len(knots) > 2 else ()


def _basis(given: list[_Terms], rows: Integers | slice, weights: Floats, n_rows: float) -> Floats:
    """Orthonormal columns that span the regression. A copy of a given variable adds none."""
    lines = [each.lines[:, rows] for each in given]
    blocks = [np.ones((1, len(weights))), *lines]
    n_columns = sum(map(len, blocks)) + sum(len(each.bends) for each in given)
    if n_columns * _ROWS_A_BEND <= n_rows:
        blocks += [each.bends[:, rows] for each in given]
    n_products = sum(len(a) * len(b) for a, b in combinations(lines, 2))
    if n_products <= min(n_rows / _ROWS_A_PRODUCT - n_columns, _MAX_PRODUCTS):
        blocks += [(a[:, None] * b).reshape(-1, len(weights)) for a, b in combinations(lines, 2)]
    columns = np.vstack(blocks)
    variances, axes = np.linalg.eigh((columns * weights) @ columns.T)
    is_kept = variances > VARIANCE_FLOOR * variances[-1]
    return np.asarray((axes[:, is_kept] / np.sqrt(variances[is_kept])).T @ columns)


def _residuals(
    columns: Floats, is_line: Flags, basis: Floats, weights: Floats, *, bends_again: bool
) -> _Residuals:
    weighted = (basis * weights).T

    def explained(targets: Floats) -> Floats:
        return np.reshape(targets.reshape(-1, len(weights)) @ weighted @ basis, targets.shape)

    fitted = explained(columns)
    columns -= fitted
    if bends_again:
        fitted = fitted[:, : max(is_line.sum(axis=1).max(), 1)]
        fitted -= (fitted @ weights)[..., None]
        variances = (fitted * fitted) @ weights * is_line[:, : fitted.shape[1]]
        index = fitted[np.arange(len(fitted)), variances.argmax(axis=1)][:, None]
        index /= np.sqrt(variances.max(axis=1) + VARIANCE_FLOOR)[:, None, None]
        bent = np.concatenate([index, np.maximum(index - _HINGES[:, None], 0.0)], axis=1) ** 2
        bent = _whitened(bent - explained(bent), weights)[0]
        columns -= (columns * weights) @ bent.swapaxes(1, 2) @ bent
    columns, varies = _whitened(columns, weights)
    is_used = np.stack([varies & is_line, varies], axis=1)
    ranks = is_used.sum(axis=2)
    squares = is_used / np.maximum(ranks, 1)[..., None] @ (columns * columns)
    kurtoses = np.maximum(ranks * ((squares * squares) @ weights - 1) - 3, 0)
    return _Residuals(columns, is_used, squares @ weighted, kurtoses)


def _whitened(columns: Floats, weights: Floats) -> tuple[Floats, Flags]:
    """What the earlier columns leave of each, standardised; and whether that is anything."""
    products = (columns * weights) @ columns.swapaxes(1, 2)
    identity = np.broadcast_to(np.eye(columns.shape[1]), products.shape)
    inverse = eliminate(np, identity, products, VARIANCE_FLOOR).factor
    return inverse @ columns, inverse.any(axis=2)


def _compared(
    of_x: _Residuals, of_y: _Residuals, x: Integers, y: Integers, weights: Floats, n_columns: int
) -> Floats:
    """The fields of `Associations`, for the variables at these places."""
    distinct, places = np.unique(x, return_inverse=True)
    products = np.tensordot(of_x.columns[distinct] * weights, of_y.columns, (2, 2))[places, :, y]
    x_curved, y_curved = np.array(COMPARISONS, dtype=np.int64).T[..., None]
    in_x, in_y = of_x.is_used[x, x_curved], of_y.is_used[y, y_curved]
    products = products * in_x[..., None] * in_y[..., None, :]
    shares = np.linalg.svd(products, compute_uv=False) ** 2
    found = Associations(
        -np.log1p(-np.minimum(shares, 1 - VARIANCE_FLOOR)).sum(axis=-1),
        products[..., 0, 0],
        in_x.sum(axis=-1),
        in_y.sum(axis=-1),
        np.array(n_columns),
        np.maximum((of_x.spreads[x, x_curved] * of_y.spreads[y, y_curved]).sum(axis=-1), 1.0),
        of_x.kurtoses[x, x_curved] * of_y.kurtoses[y, y_curved],
    )
    return np.array(np.broadcast_arrays(*found))
