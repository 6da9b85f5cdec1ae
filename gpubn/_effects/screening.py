"""Score tests of the terms that a regression lacks: whole blocks, thresholds and products."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from gpubn._arrays import Floats
from gpubn._effects.formula import Fit, Formula, Target, gram, with_ridge
from gpubn._effects.terms import MAX_FACTOR, Kind, Term, level_of
from gpubn._table import FEW_VALUES

_MAX_FACTORS, _MAX_PAIRED, _LEAST_STATISTIC = 96, 8, 4.0
# A number's thresholds count as so many tests. Each leaves so many rows on either side.
_THRESHOLDS_TRIED, _END_ROWS = 200, 5
# With more columns of its own, a number has a shift for each of its codes already.
_MAX_OWN_COLUMNS = 48


class Candidate(NamedTuple):
    # By how much its statistic exceeds what chance would give.
    evidence: float
    term: Term
    # About the square of its coefficients.
    variance: float


class Screening:
    """A score's variance is the model's, or what the residuals show if that is more."""

    def __init__(
        self,
        formula: Formula,
        fit: Fit,
        noise: float,
        matrix: Floats,
        values: Floats,
        target: Target,
    ) -> None:
        self._basis, self._columns, self._inputs = formula.basis, formula.columns, {*target.inputs}
        self._coefficients, self._noise = fit.coefficients, noise
        self._matrix, self._values = matrix, values
        self._residuals = target.weights * (target.line - fit.means)
        self._curvatures = target.weights * fit.slopes
        self._squares = self._residuals * (target.line - fit.means)

    def candidates(self) -> list[Candidate]:
        """The clearest first."""
        found = [*self._blocks(), *self._products(), *self._thresholds()]
        return sorted((x for x in found if x.evidence > 0), key=lambda x: -x.evidence)

    def _statistics(self, sums: Floats, information: Floats, spread: Floats) -> Floats:
        return np.asarray(sums**2 / np.maximum(self._noise * information, spread + 1e-300))

    def _blocks(self) -> Iterator[Candidate]:
        held = set(self._columns)
        blocks = {
            at: block
            for at, block in enumerate(self._basis.blocks)
            if block.variable in self._inputs and block.kind is not Kind.THRESHOLD
            if ((at, 0),) not in held
        }
        by_row = self._residuals, self._curvatures, self._squares
        for at, block in blocks.items():
            if block.levels is None:
                lines = block.lines(self._values[block.variable])
                sums = [x @ own for x, own in zip((lines, *[lines**2] * 2), by_row, strict=True)]
            else:
                places = level_of(block.levels, self._values[block.variable])
                sums = [np.bincount(places, own) for own in by_row]
            if (excess := self._statistics(*sums).sum() - block.width) > 0:
                # The deviance of a chi-squared statistic is alike for all degrees of freedom.
                deviance = excess - block.width * math.log1p(excess / block.width)
                variance = excess / max(sums[1].sum(), 1e-9)
                yield Candidate(deviance - _least(len(blocks)), self._basis.term(at), variance)

    def _products(self) -> Iterator[Candidate]:
        """Of a column that matters with another variable's main column."""
        basis, columns = self._basis, self._columns
        blocks = [basis.blocks[x[0][0]] if len(x) == 1 else None for x in columns]
        # One of very many states, times anything, would only pick out a few rows.
        usable = [at for at, x in enumerate(blocks) if at and not (x and x.width > FEW_VALUES)]
        usable.sort(key=lambda at: -abs(self._coefficients[at]))
        mains = [at for at in usable if (x := blocks[at]) and x.kind is Kind.MAIN]
        left, right = (
            self._matrix[x].clip(-MAX_FACTOR, MAX_FACTOR) for x in (usable[:_MAX_FACTORS], mains)
        )
        # Three variables may act together although no two of them do.
        pairs = np.array([*combinations(range(min(len(mains), _MAX_PAIRED)), 2)], int).reshape(
            -1, 2
        )
        left = np.vstack([left, right[pairs[:, 0]] * right[pairs[:, 1]]])
        factors = [columns[at] for at in usable[:_MAX_FACTORS]]
        factors += (columns[mains[a]] + columns[mains[b]] for a, b in pairs.tolist())
        sums = left @ (right * self._residuals).T
        left, right = left**2, right**2
        information, spread = (left @ (right * x).T for x in (self._curvatures, self._squares))
        statistics = self._statistics(sums, information, spread)
        # Products of two main columns are far the likeliest, so they need less evidence.
        is_main = np.isin(np.append(usable[:_MAX_FACTORS], [0] * len(pairs)), mains)
        least = np.where(is_main, _least(len(mains) ** 2 / 6), _least(3 * sums.size))
        held = set(map(frozenset, columns))
        for a, b in np.argwhere(statistics > least[:, None]).tolist():
            product, statistic = factors[a] + columns[mains[b]], statistics[a, b]
            if len({*basis.variables(product)}) == len(product) and frozenset(product) not in held:
                held.add(frozenset(product))
                yield Candidate(statistic - least[a], (product,), statistic / information[a, b])

    def _thresholds(self) -> Iterator[Candidate]:
        """Each number's best step or kink, beyond what its own columns can follow."""
        basis, places = self._basis, defaultdict[int, list[int]](list)
        coded = {x.variable for x in basis.blocks if x.kind is Kind.CURVE and x.levels is not None}
        for at, column in enumerate(self._columns):
            if len(column) == 1 and basis.scales[variable := basis.variables(column)[0]]:
                places[variable].append(at)
        least = _least(_THRESHOLDS_TRIED * len(places))
        for variable, own in places.items():
            if len(own) <= _MAX_OWN_COLUMNS and variable not in coded:
                yield from self._threshold(variable, self._matrix[[0, *own]], least)

    def _threshold(self, variable: int, lines: Floats, least: float) -> Iterator[Candidate]:
        """`lines` are the intercept, the variable's line, and its other columns."""
        order = np.argsort(self._values[variable])
        numbers, lines = self._values[variable, order], lines[:, order]
        weights, residuals, squares = (
            self._curvatures[order],
            self._residuals[order],
            self._squares[order],
        )
        products = with_ridge(gram(lines, weights), np.full(len(lines), 1e-3))
        orthonormal = np.linalg.inv(np.linalg.cholesky(products)) @ lines
        residuals = residuals - (orthonormal @ residuals) @ orthonormal * weights
        squares, near = (uniform_filter1d(x, len(x) // 4 + 1) for x in (squares, weights))
        noise = squares / (near + 1e-12)

        # Sums over the rows up to each threshold: of 1 for a step, and of the distance for a kink.
        z, by_row = lines[1], np.vstack([residuals, orthonormal * weights])
        steps, (size, first, second) = (
            np.cumsum(by_row, axis=1),
            np.cumsum(weights * z ** np.arange(3)[:, None], axis=1),
        )
        kinks = z * steps - np.cumsum(by_row * z, axis=1)
        sums, sizes = (
            np.array([steps, kinks]),
            np.array([size, z * z * size - 2 * z * first + second]),
        )
        information = np.maximum(sizes - (sums[:, 1:] ** 2).sum(axis=1), weights.mean() / 10)
        statistics = self._statistics(sums[:, 0], information, information * noise)
        is_inner = (size > _END_ROWS * weights.mean()) & (
            size[-1] - size > _END_ROWS * weights.mean()
        )
        statistics *= is_inner & (np.diff(numbers, append=numbers[-1]) > 0)
        is_kink, at = divmod(int(statistics.argmax()), len(z))
        if (statistic := statistics[is_kink, at]) > least:
            term = self._basis.threshold(
                variable, numbers[at], numbers[at + 1], is_kink=bool(is_kink)
            )
            yield Candidate(statistic - least, term, statistic / information[is_kink, at])


def _least(n_tried: float) -> float:
    """About the largest score statistic that chance gives so many terms."""
    return max(2 * math.log(max(n_tried, 1)), _LEAST_STATISTIC)
