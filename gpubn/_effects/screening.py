"""Score tests of the terms that a regression lacks: whole blocks, thresholds and products."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from gpubn._arrays import Floats
from gpubn._effects.formula import Fit, Formula, Target, gram, with_ridge
from gpubn._effects.terms import MAX_FACTOR, TREATMENT, Kind, Term, level_of

_MAX_FACTORS, _LEAST_STATISTIC = 96, 4.0
# A number's thresholds count as so many tests. The noise at one is that of so many rows around it.
_THRESHOLDS_TRIED, _ROWS_NEAR = 200, 41
# With more columns of its own, a number has a shift for nearly every value already.
_MAX_OWN_COLUMNS = 16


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
        found = [*self._blocks(), *self._products(), *self._steps()]
        return sorted((x for x in found if x.evidence > 0), key=lambda x: -x.evidence)

    def _statistics(self, sums: Floats, information: Floats, spread: Floats) -> Floats:
        return np.asarray(sums**2 / np.maximum(self._noise * information, spread + 1e-300))

    def _blocks(self) -> Iterator[Candidate]:
        held = set(self._columns)
        blocks = {
            at: block
            for at, block in enumerate(self._basis.blocks)
            if block.variable in self._inputs and block.kind is not Kind.STEP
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
        kinds = [basis.blocks[x[0][0]].kind if len(x) == 1 else None for x in columns]
        mains = [at for at, kind in enumerate(kinds) if kind is Kind.MAIN]
        usable = [at for at in range(1, len(columns)) if kinds[at] is not Kind.CODES]
        factors = sorted(usable, key=lambda at: -abs(self._coefficients[at]))[:_MAX_FACTORS]
        left, right = (self._matrix[x].clip(-MAX_FACTOR, MAX_FACTOR) for x in (factors, mains))
        sums = left @ (right * self._residuals).T
        left, right = left**2, right**2
        information, spread = (left @ (right * x).T for x in (self._curvatures, self._squares))
        statistics = self._statistics(sums, information, spread)
        # Products of two main columns are far the likeliest, so they need less evidence.
        least = np.where(
            np.isin(factors, mains), _least(len(mains) ** 2 / 6), _least(3 * sums.size)
        )
        held = set(map(frozenset, columns))
        for a, b in np.argwhere(statistics > least[:, None]).tolist():
            product, statistic = columns[factors[a]] + columns[mains[b]], statistics[a, b]
            if len({*basis.variables(product)}) == len(product) and frozenset(product) not in held:
                held.add(frozenset(product))
                yield Candidate(statistic - least[a], (product,), statistic / information[a, b])

    def _steps(self) -> Iterator[Candidate]:
        """Each number's best threshold, beyond what its own columns can follow."""
        basis, places = self._basis, defaultdict[int, list[int]](list)
        for at, column in enumerate(self._columns):
            if len(column) == 1 and basis.scales[variable := basis.variables(column)[0]]:
                places[variable].append(at)
        places.pop(TREATMENT, None)
        least = _least(_THRESHOLDS_TRIED * len(places))
        for variable, own in places.items():
            if len(own) > _MAX_OWN_COLUMNS:
                continue
            order = np.argsort(self._values[variable])
            numbers, lines = self._values[variable, order], self._matrix[[0, *own]][:, order]
            weights, residuals = self._curvatures[order], self._residuals[order]
            products = with_ridge(gram(lines, weights), np.full(len(lines), 1e-3))
            orthonormal = np.linalg.inv(np.linalg.cholesky(products)) @ lines
            sums = np.cumsum(residuals - (orthonormal @ residuals) @ orthonormal * weights)
            followed = (np.cumsum(orthonormal * weights, axis=1) ** 2).sum(axis=0)
            information = np.maximum(np.cumsum(weights) - followed, weights.mean())
            squares, near = (
                uniform_filter1d(x, _ROWS_NEAR) for x in (self._squares[order], weights)
            )
            statistics = self._statistics(sums, information, information * squares / (near + 1e-12))
            statistics[np.diff(numbers, append=numbers[-1]) == 0] = 0
            if (statistic := statistics[at := int(statistics.argmax())]) > least:
                term = basis.step(variable, numbers[at : at + 2].mean(), 1 - (at + 1) / len(order))
                yield Candidate(statistic - least, term, statistic / information[at] / 4)


def _least(n_tried: float) -> float:
    """About the largest score statistic that chance gives so many terms."""
    return max(2 * math.log(max(n_tried, 1)), _LEAST_STATISTIC)
