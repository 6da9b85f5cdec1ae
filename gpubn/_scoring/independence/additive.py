"""The default test among numbers: do x and y correlate beyond what the given set explains?

Both are regressed on the given variables, and their residuals are compared, as in the generalised
covariance measure (Shah and Peters 2020). A false alarm needs both regressions to miss the same
thing, and enough rows reveal the slightest misfit. So they are more flexible than a network's:

- each given number is a spline whose knots grow with the rows, and has a term for its point masses;
- given variables are multiplied in pairs;
- the fitted values are bent once more, which is what a threshold or a floor does to a sum.

The pair is compared as two lines, and with either as a curve. The lines get most of the level.
"""

from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import Parents, ascending, equal_sets
from gpubn._independence import Questions
from gpubn._regression.batches import batches
from gpubn._regression.design import VARIANCE_FLOOR, centres_and_sds
from gpubn._regression.elimination import eliminate
from gpubn._regression.splines import MAX_BENDS, Knots, bends, knots_of
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset, Tally, Variable

# Whether x and whether y is a curve, in each comparison.
COMPARISONS = (False, False), (True, False), (False, True)

# A tested number has a line, its bends, and a column for its point masses.
_WIDTH = MAX_BENDS + 2
_MAX_GIVEN_KNOTS, _MAX_PRODUCTS = 16, 64
# Bends, and products, join a regression only if each of its columns keeps so many rows.
_ROWS_A_BEND, _ROWS_A_PRODUCT = 4, 10
# Where the standardised fitted values may bend.
_HINGES = np.array([-1.0, 0.0, 1.0])
_N_HINGES = len(_HINGES) + 1  # With the plain square.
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


class _Group(NamedTuple):
    """Tests with the same set and the same rows, which share their regressions."""

    places: Integers
    # The set, and whether the rows can bear its bends and its products.
    model: tuple[Parents, bool, bool]
    xs: list[int]
    ys: list[int]


class _Residuals(NamedTuple):
    """Each begins with [group, variable]. An axis of two is for the lines and for the curve."""

    # [..., column, row]: uncorrelated, and with the variance 1 or 0.
    columns: Floats
    # [..., 2, column].
    is_used: Flags
    # [..., 2, given column]: the regression of each row's mean square.
    spreads: Floats
    # [..., 2]: Mardia's excess kurtosis for each column, less 1, and at least 0.
    kurtoses: Floats


class AdditiveTests:
    def __init__(self, table: PackedTable) -> None:
        self._table, dataset = table, table.dataset
        self._widths = np.array([_width(variable) for variable in dataset.variables])
        self._block = max(_CELLS_AT_ONCE // (_WIDTH * dataset.n_rows), 1)
        n_kept = max(_CELLS_KEPT // ((_WIDTH + _MAX_GIVEN_KNOTS) * dataset.n_rows), 4)
        self._terms = lru_cache(n_kept)(partial(_terms, dataset))

    def associations(self, questions: Questions, masks: Positions, n_rows: Floats) -> Associations:
        """Each test rests on the rows in its `masks`, which count as `n_rows`."""
        x, y, given = questions
        found = np.zeros((len(Associations._fields), len(COMPARISONS), len(x)))
        widths = self._widths[x], self._widths[y]
        keys = np.column_stack(
            [given, ascending(masks), *widths, x // self._block, y // self._block]
        )
        # With missing values most groups hold one test, so those of one shape are done together.
        by_shape = defaultdict(list)
        for _, places in equal_sets(keys):
            if own_rows := n_rows.item(first := places[0]):
                model, size = self._model(tuple(given[first].tolist()), own_rows)
                xs, ys = sorted(set(x[places].tolist())), sorted(set(y[places].tolist()))
                # With one given variable, its own spline is that bend.
                bends_again = given.shape[1] > 1 and (size + _N_HINGES) * _ROWS_A_BEND <= own_rows
                shape = bends_again, size, len(xs), len(ys), widths[0][first], widths[1][first]
                by_shape[shape].append(_Group(places, model, xs, ys))
        for (bends_again, size, n_x, n_y, of_x, of_y), groups in by_shape.items():
            cells = (size + n_x * of_x + n_y * of_y) * self._table.dataset.n_rows
            for part in batches(len(groups), 2 * cells):
                places = np.concatenate([group.places for group in groups[part]])
                found[..., places] = self._batch(groups[part], questions, masks, bends_again)
        return Associations(*found)

    def _model(self, given: Parents, n_rows: float) -> tuple[tuple[Parents, bool, bool], int]:
        """The regression that so many rows can bear, and how many columns it has."""
        n_lines = [len(self._terms(at).lines) for at in given]
        n_bends = sum(len(self._terms(at).bends) for at in given)
        n_products = sum(a * b for a, b in combinations(n_lines, 2))
        n_additive = 1 + sum(n_lines) + n_bends
        has_bends = n_additive * _ROWS_A_BEND <= n_rows
        has_products = n_products <= min(n_rows / _ROWS_A_PRODUCT - n_additive, _MAX_PRODUCTS)
        size = 1 + sum(n_lines) + n_bends * has_bends + n_products * has_products
        return (given, has_bends, has_products), size

    def _columns(self, given: Parents, has_bends: bool, has_products: bool) -> Floats:
        terms, n_rows = [self._terms(at) for at in given], self._table.dataset.n_rows
        lines = [each.lines for each in terms]
        pairs = combinations(lines if has_products else [], 2)
        products = [(a[:, None] * b).reshape(-1, n_rows) for a, b in pairs]
        bent = [each.bends for each in terms if has_bends]
        return np.concatenate([np.ones((1, n_rows)), *lines, *bent, *products])

    def _batch(
        self, groups: list[_Group], questions: Questions, masks: Positions, bends_again: bool
    ) -> Floats:
        """The fields of `Associations`, for the tests of one group after another."""
        table, firsts = self._table, [group.places[0] for group in groups]
        weights = table.masks.rows_in_each(masks[firsts]) * table.dataset.row_weights
        weights /= weights.sum(axis=1, keepdims=True)
        by_model = {model: self._columns(*model) for model in {group.model for group in groups}}
        basis, ranks = _orthonormal(np.array([by_model[x.model] for x in groups]), weights)

        def residuals(variables: list[list[int]]) -> _Residuals:
            columns = np.array([[self._terms(at).tested for at in own] for own in variables])
            n_lines = np.array([[len(self._terms(at).lines) for at in own] for own in variables])
            is_line = np.arange(columns.shape[2]) < n_lines[..., None]
            return _residuals(columns, is_line, basis, weights, bends_again=bends_again)

        of_x, of_y = residuals([own.xs for own in groups]), residuals([own.ys for own in groups])
        group = np.repeat(np.arange(len(groups)), [len(own.places) for own in groups])
        x = [bisect_left(own.xs, at) for own in groups for at in questions.x[own.places].tolist()]
        y = [bisect_left(own.ys, at) for own in groups for at in questions.y[own.places].tolist()]
        n_columns = ranks[group] + _N_HINGES * bends_again
        return _compared(of_x, of_y, (group, np.array(x), np.array(y)), weights, n_columns)


def _width(variable: Variable) -> int:
    return _WIDTH if variable.ordinal else max(variable.arity - 1, _WIDTH)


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
        centre, sd = centres_and_sds(z[None], weights)
        lines = (z[None] - centre) / sd
        tested = np.vstack([lines, bends(z, knots_of(z, weights)), masses.any(axis=0)])
        beyond = np.vstack([bends(z, _knots_of_given(tally)), masses])
    else:
        tested = lines = (codes == np.unique(codes)[1:, None]).astype(np.float64)
        beyond = lines[:0]
    parts = []
    for columns, width in (lines, 0), (tested, _width(variable)), (beyond, 0):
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


def _orthonormal(columns: Floats, weights: Floats) -> tuple[Floats, Integers]:
    """A basis for each group's regression, and its rank. A copy of a column adds only zeros."""
    variances, axes = np.linalg.eigh((columns * weights[:, None]) @ columns.swapaxes(1, 2))
    is_kept = variances > VARIANCE_FLOOR * variances[:, -1:]
    axes *= (is_kept / np.sqrt(np.where(is_kept, variances, 1.0)))[:, None]
    return axes.swapaxes(1, 2) @ columns, is_kept.sum(axis=1)


def _residuals(
    columns: Floats, is_line: Flags, basis: Floats, weights: Floats, *, bends_again: bool
) -> _Residuals:
    """`columns` are [group, variable, column, row]."""
    weighted, weights = (basis * weights[:, None]).swapaxes(1, 2), weights[:, None, None]

    def explained(targets: Floats) -> Floats:
        flat = targets.reshape(len(basis), -1, basis.shape[2])
        return np.reshape(flat @ weighted @ basis, targets.shape)

    def mean(values: Floats) -> Floats:
        return np.asarray(values @ weights.swapaxes(2, 3))

    fitted = explained(columns)
    columns -= fitted
    if bends_again:
        # Of a nominal variable's states, the one that the set explains most.
        fitted = fitted[:, :, : max(is_line.sum(axis=2).max(), 1)]
        fitted -= mean(fitted)
        variances = mean(fitted * fitted) * is_line[:, :, : fitted.shape[2], None]
        index = np.take_along_axis(fitted, variances.argmax(axis=2, keepdims=True), 2)
        index /= np.sqrt(variances.max(axis=2, keepdims=True) + VARIANCE_FLOOR)
        bent = np.concatenate([index, np.maximum(index - _HINGES[:, None], 0.0)], axis=2) ** 2
        bent = _whitened(bent - explained(bent), weights)[0]
        columns -= (columns * weights) @ bent.swapaxes(2, 3) @ bent
    columns, varies = _whitened(columns, weights)
    is_used = np.stack([varies & is_line, varies], axis=2)
    ranks = is_used.sum(axis=3)
    squares = is_used / np.maximum(ranks, 1)[..., None] @ (columns * columns)
    kurtoses = np.maximum(ranks * (mean(squares * squares)[..., 0] - 1) - 3, 0)
    return _Residuals(columns, is_used, squares @ weighted[:, None], kurtoses)


def _whitened(columns: Floats, weights: Floats) -> tuple[Floats, Flags]:
    """What the earlier columns leave of each, standardised; and whether that is anything."""
    products = (columns * weights) @ columns.swapaxes(2, 3)
    identity = np.broadcast_to(np.eye(columns.shape[2]), products.shape)
    inverse = eliminate(identity, products, VARIANCE_FLOOR).factor
    return inverse @ columns, np.asarray(inverse.any(axis=3))


def _compared(
    of_x: _Residuals,
    of_y: _Residuals,
    places: tuple[Integers, Integers, Integers],
    weights: Floats,
    n_columns: Integers,
) -> Floats:
    """`places` holds each test's group, and the places of its x and its y in that."""
    (group, x, y), (n_groups, n_rows) = places, weights.shape
    left, right = (each.columns.reshape(n_groups, -1, n_rows) for each in (of_x, of_y))
    products = (left * weights[:, None]) @ right.swapaxes(1, 2)
    products = products.reshape(*of_x.columns.shape[:3], *of_y.columns.shape[1:3])[group, x, :, y]
    x_curved, y_curved = np.array(COMPARISONS, dtype=np.int64).T[..., None]
    at_x, at_y = (group, x, x_curved), (group, y, y_curved)
    in_x, in_y = of_x.is_used[at_x], of_y.is_used[at_y]
    products = products * in_x[..., None] * in_y[..., None, :]
    shares = np.linalg.svd(products, compute_uv=False) ** 2
    found = Associations(
        -np.log1p(-np.minimum(shares, 1 - VARIANCE_FLOOR)).sum(axis=-1),
        products[..., 0, 0],
        in_x.sum(axis=-1),
        in_y.sum(axis=-1),
        n_columns.astype(np.float64),
        (of_x.spreads[at_x] * of_y.spreads[at_y]).sum(axis=-1),
        of_x.kurtoses[at_x] * of_y.kurtoses[at_y],
    )
    return np.array(np.broadcast_arrays(*found))
