"""A first completion that needs no graph: chained equations (van Buuren and Oudshoorn 2000).

Each incomplete variable in turn is regressed on the others, in the rows that have it, and its
missing values are drawn from that regression. Predictors are chosen stepwise, so chance relations
are mostly left out and close ones are kept whole. All regressions come from one matrix of products.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import drawn_states
from gpubn._network.inference.row_random import for_rows
from gpubn._progress import report_progress
from gpubn._regression.design import centres_and_sds
from gpubn._table import Dataset, Variable

_MAX_CANDIDATES, _MAX_PREDICTORS, _ROWS_A_PREDICTOR = 60, 12, 5
# Only so many of a variable's commonest states are predicted, or predict.
_MAX_INDICATORS = 8
# A square stops growing at three standard deviations, or an outlier would breed larger ones.
_MAX_SQUARE = 9.0
# A column that keeps a smaller share of its sum of squares is taken to be explained.
_EXPLAINED = 1e-10
_CELLS_AT_ONCE = 1 << 22


class _Step(NamedTuple):
    variable: int
    # Each predictor but the intercept: its variable, and which of that one's columns it is.
    predictors: list[tuple[int, int]]
    # [predictor, output]
    slopes: Floats
    variances: Floats


class Chain(NamedTuple):
    """The regressions that completed some rows, in turn, with which others can be completed."""

    codings: list[_Coding]
    steps: list[_Step]

    def filled(self, values: Floats, random: np.random.Generator) -> Floats:
        """In place. There is no matrix product, whose rounding would depend on a row's place."""
        lacking = [np.flatnonzero(np.isnan(line)) for line in values]
        for number, (at, predictors, slopes, variances) in enumerate(self.steps):
            if not len(rows := lacking[at]):
                continue
            used = {x: self.codings[x].columns(values[x, rows]) for x in dict(predictors)}
            means = slopes[0, :, None].repeat(len(rows), axis=1)
            for (x, column), own in zip(predictors, slopes[1:], strict=True):
                means += own[:, None] * used[x][column]
            values[at, rows] = self.codings[at].drawn(
                means, variances, for_rows(random, rows, number)
            )
        return values


def chained(
    dataset: Dataset, first: int, n_sweeps: int, random: np.random.Generator, is_lacking: Flags
) -> tuple[Floats, Chain]:
    """The values of the rows from `first` on, completed. The earlier rows are complete already.

    The chain has steps for each variable that `is_lacking`. One that no row shows stays missing.
    """
    every, weights = dataset.values(), dataset.row_weights
    codings = [_Coding(*pair, weights) for pair in zip(dataset.variables, every, strict=True)]
    owners = np.repeat(np.arange(-1, len(codings)), [1, *(x.width for x in codings)])
    n_columns, values = len(owners), every[:, first:].copy()
    n_bytes = 8.0 * n_columns * (2 * n_columns + 2 * values.shape[1])
    require_memory(
        n_bytes, "Completing the rows", "Use fewer columns, or another `missing` policy."
    )

    def columns(lines: Floats) -> Floats:
        blocks = (own.columns(line) for own, line in zip(codings, lines, strict=True))
        return np.vstack([np.ones(lines.shape[1]), *blocks])

    products, step = np.zeros((n_columns, n_columns)), _CELLS_AT_ONCE // n_columns + 1
    for start in range(0, dataset.n_rows, step):
        block = columns(every[:, start : start + step]) * np.sqrt(weights[start : start + step])
        products += block @ block.T
    by_row, is_missing = np.ascontiguousarray(columns(values).T), np.isnan(values)
    n_missing, is_filled = is_missing.sum(axis=1), np.zeros(len(values), np.bool_)
    incomplete = [at for at in np.argsort(n_missing, kind="stable") if is_lacking[at]]
    chain, starts = Chain(codings, []), np.searchsorted(owners, owners)
    for at in [at for at in incomplete if codings[at].width] * n_sweeps:
        report_progress()
        rows, own = np.flatnonzero(is_missing[at]), np.flatnonzero(owners == at)
        lacking, own_weights = by_row[rows], weights[first + rows]
        before = (lacking[:, own].T * own_weights) @ lacking
        # A variable that is missing in the same rows says nothing until it has been drawn.
        is_usable = is_filled | (is_missing[:, rows].sum(axis=1) < max(len(rows), 1) / 2)
        is_usable[at], outputs = False, own[: codings[at].n_outputs]
        used = np.concatenate([[0], outputs, _candidates(products, outputs, is_usable[owners])])
        given = lacking[:, used]
        where_seen = products[np.ix_(used, used)] - (given.T * own_weights) @ given
        chosen, slopes, variances = _stepwise(where_seen, len(outputs), n_columns)
        predictors = [(owners.item(x), x - starts.item(x)) for x in used[chosen[1:]].tolist()]
        chain.steps.append(_Step(at, predictors, slopes, variances))
        values[at, rows] = codings[at].drawn((given[:, chosen] @ slopes).T, variances, random)
        by_row[rows[:, None], own] = lacking[:, own] = codings[at].columns(values[at, rows]).T
        products[own] += (lacking[:, own].T * own_weights) @ lacking - before
        products[:, own], is_filled[at] = products[own].T, True
    return values, chain


def _candidates(products: Floats, outputs: Integers, is_usable: Flags) -> Integers:
    """The columns that go most closely with the outputs. Column 0 is the intercept."""
    usable, means = np.flatnonzero(is_usable[1:]) + 1, products[0] / products[0, 0]
    crossed = products[np.ix_(outputs, usable)] - np.outer(products[outputs, 0], means[usable])
    squares = products.diagonal()[usable] - products[0, usable] * means[usable]
    closeness = (crossed**2).sum(axis=0) / np.maximum(squares, _EXPLAINED * products[0, 0])
    return usable[np.sort(np.argsort(-closeness, kind="stable")[:_MAX_CANDIDATES])]


def _stepwise(products: Floats, n_outputs: int, n_tried: int) -> tuple[list[int], Floats, Floats]:
    """Forward selection among the columns after the intercept and the outputs.

    Returns the chosen columns, their slopes for each output, and the outputs' residual variances.
    """
    outputs, n_rows = slice(1, n_outputs + 1), products[0, 0]
    left, floors = products.copy(), _EXPLAINED * np.maximum(products.diagonal(), n_rows)
    # About what the best of a few useless columns would gain.
    least_gain, chosen = n_outputs + 1.5 * math.log(n_tried), [0]
    while True:
        left -= np.outer(left[chosen[-1]], left[chosen[-1]] / left[chosen[-1], chosen[-1]])
        inverses = (left.diagonal() > floors) / np.maximum(left.diagonal(), floors)
        gains = (n_rows - len(chosen)) * (inverses[outputs] @ left[outputs] ** 2) * inverses
        gains[outputs] = 0
        is_full = len(chosen) > min(_MAX_PREDICTORS, n_rows / _ROWS_A_PREDICTOR)
        if is_full or gains.max() < least_gain:
            slopes = np.linalg.solve(products[np.ix_(chosen, chosen)], products[chosen, outputs])
            residuals = np.maximum(left.diagonal()[outputs], 0)
            return chosen, np.asarray(slopes, np.float64), residuals / max(n_rows - len(chosen), 1)
        chosen.append(int(gains.argmax()))


class _Coding:
    """A variable's columns: a standard score and its square, or indicators of its states.

    A missing value has the columns' means, or near enough.
    """

    def __init__(self, variable: Variable, line: Floats, weights: Floats) -> None:
        self._variable, is_seen = variable, ~np.isnan(line)
        seen, weights = line[is_seen], weights[is_seen]
        self._is_numeric = variable.continuous or variable.ordinal
        if not len(seen):
            self.width = self.n_outputs = 0
        elif self._is_numeric:
            (self._mean,), (self._sd,) = centres_and_sds(self._numbers(seen)[None], weights)
            self.width, self.n_outputs = 2, 1
        else:
            self._shares = np.bincount(seen.astype(np.intp), weights) / weights.sum()
            self._states = np.argsort(-self._shares, kind="stable")[:_MAX_INDICATORS]
            self.width = self.n_outputs = len(self._states)

    def columns(self, line: Floats) -> Floats:
        if not self.width:
            return np.empty((0, len(line)))
        is_missing = np.isnan(line)
        if not self._is_numeric:
            states = self._states[:, None]
            return np.asarray(np.where(is_missing, self._shares[states], line == states))
        scores = (self._numbers(np.where(is_missing, 0, line)) - self._mean) / self._sd
        return np.where(is_missing, 0, [scores, np.minimum(scores**2, _MAX_SQUARE) - 1])

    def drawn(self, means: Floats, variances: Floats, random: np.random.Generator) -> Floats:
        """A value for each column of `means[output, row]`."""
        variable, n_rows = self._variable, len(means[0])
        if not self._is_numeric:
            others = self._shares.copy()
            others[self._states] = 0
            chances = np.outer(others / (others.sum() or 1), 1 - means.sum(axis=0))
            chances[self._states] = means
            return drawn_states(np.maximum(chances, 0), random.random(n_rows)).astype(np.float64)
        scores = means[0] + math.sqrt(variances[0]) * random.standard_normal(n_rows)
        numbers = self._mean + self._sd * scores
        if variable.ordinal:
            return np.asarray(np.abs(numbers[:, None] - variable.levels).argmin(axis=1))
        return np.asarray(variable.scale.censored(numbers) if variable.scale else numbers)

    def _numbers(self, line: Floats) -> Floats:
        return self._variable.levels[line.astype(np.intp)] if self._variable.ordinal else line
