"""The target as a shrunken regression on every feature, with the curves that the rows show.

A search would drop the weak features, which together predict much.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._blocks import one_block
from gpubn._memory import require_memory
from gpubn._network.conditionals import LinearGaussian, Logistic, Term
from gpubn._regression.censored import Censored, fit_censored
from gpubn._regression.design import centres_and_sds
from gpubn._regression.shrinkage import Outcome, fit_shrunk, log_evidence, tuned
from gpubn._regression.splines import knots_of
from gpubn._table import MAX_SAMPLE, Dataset, Variable

# The prior variance of all features' effects together, in log-odds or in the target's variance.
_OF_A_CLASS, _OF_A_NUMBER = 2.0, 0.5
# The variances that a curve may have, as shares of that, and how many curves are expected.
_CURVES, _N_CURVED = np.array([0.003, 0.01, 0.03, 0.1, 0.3]), 0.7
# Each further bend of a curve is expected to be so much smaller than the last.
_DECAY = 0.6
# So many knots let a spline undo a scale.
_N_KNOTS = 7
_N_TUNINGS, _MAX_CELLS = 2, 1 << 25


class Block(NamedTuple):
    """A feature's columns in the regression, each a combination of its term's own."""

    term: Term
    # [coefficient of the term, column]
    coding: Floats
    # [column, row], and the means that were taken from them.
    columns: Floats
    means: Floats

    @classmethod
    def of(cls, term: Term, coding: Floats, values: Floats, weights: Floats) -> "Block":
        columns = term.effects(coding.T, values)
        means = columns @ weights / weights.sum()
        return cls(term, coding, columns - means[:, None], means)


class Additive:
    """Fitted to complete rows. A subject's rows count for less as evidence, if they are alike."""

    def __init__(
        self,
        rows: Dataset,
        family: Sequence[int],
        clusters: Integers | None,
        *,
        curves: bool,
    ) -> None:
        """The target is the last of the `family`. `clusters` goes by the rows of the raw table."""
        rows = thinned(rows)
        *parents, self._child = (rows.variables[at] for at in family)
        (*values, self._line), weights = rows.values()[list(family)], rows.row_weights
        self.outcome = outcome_of(self._child, self._line, weights)
        self._lines = [_line(*own, weights) for own in zip(parents, values, strict=True)]
        self._bends: dict[int, Block] = {}
        self.matrix = with_ones([x.columns for x in self._lines], rows.n_rows)
        # For each column but the ones and the bends, its parent's place.
        self.owners = np.arange(len(parents)).repeat([len(x.columns) for x in self._lines])
        n_lines = len(self.outcome.lines)
        whole = _OF_A_NUMBER if self._child.continuous else _OF_A_CLASS * n_lines
        terms, priors = self.owners, np.full(len(self.owners), whole / (len(parents) or 1))
        self.variances, self.fit = priors, fit_shrunk(self.matrix, self.outcome, priors)
        if clusters is not None:
            inflation = design_effect(self.fit.slopes, weights, clusters[rows.raw_rows])
            self.outcome = self.outcome._replace(weights=weights / inflation)
        self._tune(terms, priors)

        numbers = [at for at, x in enumerate(self._lines) if curves and not x.term.is_nominal]
        # Where the numbers outnumber the rows, their lines alone can fit anything.
        for at in numbers if len(numbers) < weights.sum() else ():
            given = parents[at], values[at], weights
            rivals = [(_curve(*given), whole * _CURVES, _N_CURVED / (len(numbers) + 1))]
            # A scale is chosen for the column's shape, so the number itself has even odds.
            if rows.options.scale.of(parents[at].name) == "auto":
                rivals.append((_unscaled(*given), priors[:1], 1.0))
            if bend := self._best_bend(at, rivals):
                self._bends[at], own = bend[0], np.full(len(bend[0].columns), bend[1])
                terms = np.append(terms, np.full(len(own), terms[-1] + 1))
                priors, self.variances = np.append(priors, own), np.append(self.variances, own)
        if self._bends:
            self.matrix = np.vstack([self.matrix, *(x.columns for x in self._bends.values())])
            self._tune(terms, priors)

    def _best_bend(
        self, at: int, rivals: Sequence[tuple[Block | None, Floats, float]]
    ) -> tuple[Block, float] | None:
        """With its variance, if it beats the line alone. Rivals have variances and prior odds."""
        known = self.matrix[[0, 1 + int(np.searchsorted(self.owners, at))]]
        found, best = None, 0.0
        for block, variances, odds in rivals:
            if block:
                logs = log_evidence(block.columns, known, self.fit, variances)
                if (total := np.logaddexp.reduce(logs) + math.log(odds / len(logs))) > best:
                    found, best = (block, variances[logs.argmax()]), total
        return found

    def _tune(self, terms: Integers, priors: Floats) -> None:
        for step in range(_N_TUNINGS + 1):
            if step:
                self.variances = tuned(self.matrix, self.fit, terms, priors, self.variances)
            self.fit = fit_shrunk(self.matrix, self.outcome, self.variances, self.fit)

    def logistic(self, coefficients: Floats | None = None) -> Logistic:
        """Of a class. Other `coefficients` have a row for each state of some other outcome."""
        found = self.fit.coefficients if coefficients is None else coefficients
        found = found[1:] - found[0] if len(found) > 1 else found[: self._child.arity - 1]
        return Logistic(*self._in_terms(found))

    def linear(self) -> LinearGaussian:
        """Of a number. It is censored at any point masses, as in the default model."""
        found, noise, weights = self.fit.coefficients, self.fit.noise, self.outcome.weights
        (centre,), (sd,) = centres_and_sds(self._line[None], weights)
        censoring = scale if (scale := self._child.scale) and scale.masses else None
        if censoring:
            low, high = ((end - centre) / sd for end in censoring.latent_range(self._line))
            block = one_block(Censored(self.matrix[1:], low, high, weights))
            *slopes, intercept, noise = fit_censored(block, noise / self.variances)
            found = np.array([[intercept, *slopes]])
        terms, found = self._in_terms(found * sd)
        found[:, 0] += centre
        return LinearGaussian(terms, found, np.array([sd * noise**0.5]), censoring=censoring)

    def _in_terms(self, found: Floats) -> tuple[tuple[Term, ...], Floats]:
        """The coefficients as a network holds them: a curve by its rise from the first knot."""
        blocks, terms = [*self._lines, *self._bends.values()], [x.term for x in self._lines]
        intercepts = found[:, 0] - found[:, 1:] @ np.concatenate([[], *(x.means for x in blocks)])
        parts = np.split(found[:, 1:], np.cumsum([len(x.means) for x in blocks], dtype=int), axis=1)
        parts = [own @ x.coding.T for own, x in zip(parts, blocks, strict=False)]
        for (at, curve), bend in zip(self._bends.items(), parts[len(terms) :], strict=True):
            terms[at], (first, *others) = curve.term, curve.term.knots
            intercepts = intercepts + first * parts[at][:, 0]
            parts[at] = parts[at] * np.subtract(others, first) + bend
        return tuple(terms), np.column_stack([intercepts, *parts[: len(terms)]])


def thinned(rows: Dataset) -> Dataset:
    """Evenly spaced rows of a table that has far more than a regression needs."""
    step = min(
        rows.n_rows * int(rows.arities.clip(1).sum()) // _MAX_CELLS, rows.n_rows // MAX_SAMPLE
    )
    return rows.take(slice(None, None, step + 1)) if step else rows


def outcome_of(child: Variable, line: Floats, weights: Floats) -> Outcome:
    if child.continuous:
        centres, sds = centres_and_sds(line[None], weights)
        return Outcome((line[None] - centres) / sds, weights, True)
    states = np.arange(child.arity) if child.arity > 2 else np.ones(1)
    return Outcome((line == states[:, None]) * 1.0, weights, False)


def with_ones(parts: Sequence[Floats], n_rows: int) -> Floats:
    n_columns = sum(map(len, parts))
    work = f"A regression on {n_columns:,} columns of {n_rows:,} rows"
    require_memory(24.0 * n_columns * n_rows, work, 'Use fewer rows, or the method "tan".')
    return np.vstack([np.ones(n_rows), *parts])


def design_effect(residuals: Floats, weights: Floats, clusters: Integers) -> float:
    """How many times the variance of weighted residuals' sum exceeds that under independence."""
    together = sum((np.bincount(clusters, line) ** 2).sum() for line in residuals)
    return max(float(together / ((residuals**2 / weights).sum() or 1)), 1.0)


def _levels(variable: Variable, values: Floats) -> Floats:
    return np.asarray(Term.of(variable).columns(values)[0])


def _line(variable: Variable, values: Floats, weights: Floats) -> Block:
    """A number is standardised. Each state has a shift, but a bin has a step from the one below."""
    if not (term := Term.of(variable)).is_nominal:
        sds = centres_and_sds(_levels(variable, values)[None], weights)[1]
        return Block.of(term, 1 / sds[None], values, weights)
    shifts = np.eye(variable.arity)
    shifts[: variable.n_bins, : variable.n_bins] = np.tri(variable.n_bins)
    return Block.of(term, shifts[1:] - shifts[0], values, weights)


def _curve(variable: Variable, values: Floats, weights: Floats) -> Block | None:
    """The splines through a square, a cube and so on, each without the line and those before it."""
    if not (knots := knots_of(_levels(variable, values), weights)):
        return None
    places = (np.array(knots[1:]) - knots[0]) / (knots[-1] - knots[0])
    term, powers = Term.of(variable, knots), places[:, None] ** np.arange(1, len(knots))
    columns = Block.of(term, powers, values, weights).columns
    root = np.linalg.qr((columns * np.sqrt(weights / weights.sum())).T, mode="r")
    coding = (powers @ np.linalg.pinv(root, 1e-9))[:, 1:] * _DECAY ** np.arange(len(knots) - 2)
    return Block.of(term, coding, values, weights)


def _unscaled(variable: Variable, values: Floats, weights: Floats) -> Block | None:
    """The standardised number itself, as a spline on its scale."""
    levels = _levels(variable, values)
    if not (variable.scale and variable.scale.kind != "linear" and np.ptp(levels)):
        return None
    numbers = variable.scale.inverse(knots := np.linspace(levels.min(), levels.max(), _N_KNOTS))
    term, rises = Term.of(variable, tuple(knots.tolist())), (numbers[1:] - numbers[0])[:, None]
    sds = centres_and_sds(term.effects(rises.T, values), weights)[1]
    return Block.of(term, rises / sds, values, weights)
