"""Which terms a regression holds, and how far each is shrunk.

Every variable's line and curve are in from the start, as far as there is room, since many weak
confounders add up. Each term has a prior variance that grows with what the rows show of it, as
under a Student's t. Score tests then add products and steps, and whatever found no room.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit

from gpubn._arrays import Floats, Integers
from gpubn._effects.terms import (
    INTERCEPT,
    MAX_FACTOR,
    TREATMENT,
    Basis,
    Column,
    Kind,
    Term,
    level_of,
)
from gpubn._regression.arrays import batches
from gpubn._regression.elimination import DAMPING
from gpubn._regression.logistic import fit_logistic

# Prior variances are in squared log-odds, or in units of the residual variance. The first three are
# shared among all variables. An outcome's are larger, since bias matters more there than noise.
_MAIN, _CURVE, _MODIFIER, _FOR_AN_OUTCOME = 1.0, 0.15, 0.05, 4.0
_FOUND, _ASKED, _FREE = 0.02, 10.0, 1e6
_PRIOR_DOF, _N_TUNINGS, _MAX_WIDENING = 3.0, 4, 20
_MAX_MAIN_COLUMNS, _MAX_OTHER_COLUMNS, _MAX_OTHER_CELLS = 400, 160, 1 << 22
_MAX_ROUNDS, _ADDED_AT_ONCE, _MAX_FACTORS, _LEAST_EVIDENCE = 6, 8, 96, 4.0
# A number's thresholds count as so many tests. Its noise there is that of so many rows around.
_THRESHOLDS_TRIED, _ROWS_NEAR, _MIN_CURVE, _MAX_CURVE = 200, 41, 3, 16
# Terms are chosen on so many rows. What those miss in both regressions is too small to matter.
_MAX_ROWS = 50_000
# In nats for each row.
_TOLERANCE = 1e-9


class Target(NamedTuple):
    """What a regression predicts, and from which variables."""

    line: Floats
    # A row that does not count has the weight 0.
    weights: Floats
    inputs: Sequence[int]
    logistic: bool


class Fit(NamedTuple):
    coefficients: Floats
    means: Floats
    # How fast each row's mean changes with its linear predictor.
    slopes: Floats


@dataclass(frozen=True)
class Formula:
    basis: Basis
    # Each term's prior variance.
    variances: Mapping[Term, float]
    logistic: bool
    # Coefficients from which a logistic fit starts.
    start: Floats | None = None

    @property
    def columns(self) -> list[Column]:
        return list(chain(*self.variances))

    @property
    def ridge(self) -> Floats:
        return np.array([1 / x for term, x in self.variances.items() for _ in term])

    def fit(self, matrix: Floats, line: Floats, weights: Floats) -> Fit:
        if self.logistic:
            coefficients = fit_logistic(
                np,
                matrix[None],
                (line * weights)[None, None],
                weights[None],
                ridge=self.ridge,
                tolerance=_TOLERANCE * weights.sum(),
                start=None if self.start is None else self.start[None, None],
            ).coefficients[0, 0]
        else:
            centre = np.average(line, weights=weights)
            products = with_ridge(gram(matrix, weights), self.ridge)
            coefficients = np.linalg.solve(products, matrix @ ((line - centre) * weights))
            coefficients[0] += centre
        return Fit(coefficients, *self.linked(coefficients @ matrix))

    def linked(self, predictors: Floats) -> tuple[Floats, Floats]:
        """The means and their slopes."""
        if not self.logistic:
            return predictors, np.ones(len(predictors))
        means = expit(predictors)
        return means, means * (1 - means)

    def strongest(self) -> list[int]:
        """The variables of the term that the rows show most clearly."""
        shrunk = (term for term, variance in self.variances.items() if term != INTERCEPT)
        return self.basis.variables(max(shrunk, key=self.variances.__getitem__)[0])


def gram(matrix: Floats, weights: Floats) -> Floats:
    products = np.zeros((len(matrix), len(matrix)))
    for rows in batches(np, len(weights), len(matrix), at_least=4096):
        block = matrix[:, rows] * np.sqrt(weights[rows])
        products += block @ block.T
    return products


def with_ridge(products: Floats, ridge: Floats) -> Floats:
    return np.asarray(products + np.diag(ridge + DAMPING * products.diagonal()))


def choose(
    basis: Basis,
    values: Floats,
    target: Target,
    clusters: Integers | None,
    *,
    also: Sequence[Formula] = (),
    modifier: int | None = None,
) -> Formula:
    """The treatment's own terms are never shrunk, but for the bends of a dose.

    Args:
        also: What these hold is held too, and is shrunk no more than there. That is the double
            selection of Belloni, Chernozhukov and Hansen (2014).
        modifier: A variable by which the treatment's effect may differ freely.
    """
    priors, floors = _first_terms(basis, target, modifier), dict[Term, float]()
    for term, variance in chain(*(formula.variances.items() for formula in also)):
        # The bias that shrinkage leaves adds up over a term's columns, as over many small sites.
        floors[term] = max(floors.get(term, 0), variance * min(len(term), _MAX_WIDENING))
        priors.setdefault(term, _FOUND)
    rows = _sample(values[TREATMENT] if basis.scales[TREATMENT] is None else None, target)
    values, line, weights = values[:, rows], target.line[rows], target.weights[rows]
    target = target._replace(line=line, weights=weights)

    formula, design_effect = Formula(basis, dict(priors), target.logistic), 1.0
    matrix = basis.matrix(values, formula.columns)
    if clusters is not None:
        residuals = weights * (line - formula.fit(matrix, line, weights).means)
        sums = np.bincount(clusters[rows], residuals)
        design_effect = max(float(sums @ sums / (residuals @ residuals or 1)), 1.0)
        target = target._replace(weights=weights / design_effect)
    for _ in range(_MAX_ROUNDS):
        formula, fit, noise = _tuned(formula, priors, floors, matrix, target)
        if not (found := _found(formula, fit, noise, matrix, values, target)):
            break
        priors |= dict.fromkeys(found, _FOUND)
        matrix = np.vstack([matrix, basis.matrix(values, list(chain(*found)))])
        start = np.pad(fit.coefficients, (0, len(matrix) - len(fit.coefficients)))
        formula = Formula(basis, {**formula.variances, **found}, target.logistic, start)
    variances = {term: x / design_effect for term, x in formula.variances.items()}
    return Formula(basis, variances, target.logistic, formula.start)


def _first_terms(basis: Basis, target: Target, modifier: int | None) -> dict[Term, float]:
    def of(kind: Kind, variables: Sequence[int | None]) -> list[Term]:
        blocks = enumerate(basis.blocks)
        return [basis.term(at) for at, x in blocks if x.kind is kind and x.variable in variables]

    def modified(terms: list[Term]) -> list[Term]:
        return [tuple(a + b for a in own for b in term) for own in treatment for term in terms]

    others = [x for x in target.inputs if x != TREATMENT]
    own = [TREATMENT] * (TREATMENT in target.inputs)
    treatment, mains = of(Kind.MAIN, own), of(Kind.MAIN, others)
    share = (_FOR_AN_OUTCOME if own else 1.0) / max(len(others), 2)
    priors = dict.fromkeys([INTERCEPT, *treatment], _FREE)
    priors |= dict.fromkeys(of(Kind.CURVE, own), _CURVE)
    if sum(map(len, mains)) <= _MAX_MAIN_COLUMNS:
        priors |= dict.fromkeys(mains, _MAIN * share)
        room = min(_MAX_OTHER_COLUMNS, _MAX_OTHER_CELLS // len(target.line))
        for terms, variance in ((of(Kind.CURVE, others), _CURVE), (modified(mains), _MODIFIER)):
            if (width := sum(map(len, terms))) <= room:
                priors, room = priors | dict.fromkeys(terms, variance * share), room - width
    asked = of(Kind.MAIN, [modifier]) + of(Kind.CURVE, [modifier])
    return priors | dict.fromkeys([*asked, *modified(asked)], _ASKED)


def _sample(groups: Floats | None, target: Target) -> Integers:
    """Evenly spaced rows of each group and outcome, so that a rare one keeps all of its own."""
    rows = np.flatnonzero(target.weights)
    if len(rows) <= _MAX_ROWS:
        return rows
    strata = target.line[rows] if target.logistic else np.zeros(len(rows))
    if groups is not None and TREATMENT in target.inputs:
        strata = strata + 2 * groups[rows]
    each = [rows[strata == stratum] for stratum in np.unique(strata)]
    return np.concatenate([own[:: -(-len(own) * len(each) // _MAX_ROWS)] for own in each])


def _tuned(
    formula: Formula,
    priors: Mapping[Term, float],
    floors: Mapping[Term, float],
    matrix: Floats,
    target: Target,
) -> tuple[Formula, Fit, float]:
    """MacKay's updates of the prior variances. Also returns the fit and its residual variance."""
    line, weights, _, logistic = target
    fit = formula.fit(matrix, line, weights)
    products, slope = gram(matrix, weights * fit.slopes), matrix @ (weights * (line - fit.means))
    widths, prior = np.array([*map(len, priors)]), np.array([*priors.values()])
    floor = np.array([floors.get(term, 0) for term in priors])
    starts, ridge = np.cumsum(widths) - widths, formula.ridge
    squares, noise = weights @ (line - fit.means) ** 2, 1.0
    least = 1e-12 * np.average((line - line[0]) ** 2, weights=weights) or 1.0
    for _ in range(_N_TUNINGS):
        covariance = np.linalg.inv(with_ridge(products, ridge))
        step = covariance @ (slope - ridge * fit.coefficients)
        coefficients, dofs = fit.coefficients + step, 1 - ridge * covariance.diagonal()
        if not logistic:
            left = squares - step @ (2 * slope - products @ step)
            noise = max(left / max(weights.sum() - dofs.sum(), weights.sum() / 10), least)
        sizes, dofs = (np.add.reduceat(x, starts) for x in (coefficients**2 / noise, dofs.clip(0)))
        variances = ((_PRIOR_DOF * prior + sizes) / (_PRIOR_DOF + dofs)).clip(floor, _FREE)
        ridge = 1 / variances.repeat(widths)
    tuned = dict(zip(priors, variances.tolist(), strict=True))
    formula = Formula(formula.basis, tuned, logistic, fit.coefficients)
    return formula, formula.fit(matrix, line, weights), noise


def _found(
    formula: Formula, fit: Fit, noise: float, matrix: Floats, values: Floats, target: Target
) -> dict[Term, float]:
    """The few terms that the residuals call for most clearly, each with a first variance."""
    residuals, curvatures = target.weights * (target.line - fit.means), target.weights * fit.slopes
    # A score's variance by the model, or by the residuals where they say more.
    scores = _Scores(residuals, curvatures, noise, residuals * (target.line - fit.means))
    tests = chain(
        _of_blocks(formula, values, target, scores),
        _of_products(formula, fit, matrix, scores),
        _of_steps(formula, matrix, values, scores),
    )
    best = sorted((test for test in tests if test[0] > 0), key=lambda test: -test[0])
    return {term: max(variance, _FOUND) for _, term, variance in best[:_ADDED_AT_ONCE]}


class _Scores(NamedTuple):
    residuals: Floats
    curvatures: Floats
    noise: float
    squares: Floats

    def statistics(self, sums: Floats, information: Floats, spread: Floats) -> Floats:
        return np.asarray(sums**2 / np.maximum(self.noise * information, spread + 1e-300))


def _least(n_tried: int) -> float:
    """About the largest score statistic that chance gives so many terms."""
    return max(2 * math.log(max(n_tried, 1)), _LEAST_EVIDENCE)


def _of_blocks(
    formula: Formula, values: Floats, target: Target, scores: _Scores
) -> Iterator[tuple[float, Term, float]]:
    """For each block that is left out: its evidence beyond chance, its term and a variance."""
    basis, inputs, held = formula.basis, set(target.inputs), set(formula.columns)
    blocks = [(at, x) for at, x in enumerate(basis.blocks) if x.variable in inputs]
    blocks = [(at, x) for at, x in blocks if ((at, 0),) not in held and x.kind is not Kind.STEP]
    for at, block in blocks:
        if block.levels is None:
            lines = block.lines(values[block.variable])
            sums, squared = lines @ scores.residuals, lines**2
            information, spread = squared @ scores.curvatures, squared @ scores.squares
        else:
            places = level_of(block.levels, values[block.variable])
            by_row = scores.residuals, scores.curvatures, scores.squares
            sums, information, spread = (np.bincount(places, x) / 1 for x in by_row)
        statistic, dof = scores.statistics(sums, information, spread).sum(), block.width
        if statistic > dof:
            # The deviance of a chi-squared statistic, which is alike for all degrees of freedom.
            evidence = statistic - dof - dof * math.log(statistic / dof)
            variance = (statistic - dof) / max(information.sum(), 1e-9)
            yield evidence - _least(len(blocks)), basis.term(at), variance


def _of_steps(
    formula: Formula, matrix: Floats, values: Floats, scores: _Scores
) -> Iterator[tuple[float, Term, float]]:
    """The same for each number's best threshold, beyond what its own columns can follow."""
    basis, places = formula.basis, defaultdict[int, list[int]](lambda: [0])
    for at, column in enumerate(formula.columns):
        if len(column) == 1 and basis.scales[variable := basis.variables(column)[0]]:
            places[variable].append(at)
    places.pop(TREATMENT, None)
    least = _least(_THRESHOLDS_TRIED * len(places))
    for variable, own in places.items():
        if not _MIN_CURVE <= len(own) <= _MAX_CURVE:
            continue
        order = np.argsort(values[variable])
        lines, numbers = matrix[own][:, order], values[variable, order]
        weights, residuals, squares = (
            x[order] for x in (scores.curvatures, scores.residuals, scores.squares)
        )
        lines = (
            np.linalg.inv(
                np.linalg.cholesky(with_ridge(gram(lines, weights), np.full(len(own), 1e-3)))
            )
            @ lines
        )
        sums = np.cumsum(residuals - (lines @ residuals) @ lines * weights)
        information = np.cumsum(weights) - (np.cumsum(lines * weights, axis=1) ** 2).sum(axis=0)
        information = np.maximum(information, np.mean(weights))
        near = uniform_filter1d(squares, _ROWS_NEAR) / uniform_filter1d(weights + 1e-12, _ROWS_NEAR)
        statistics = scores.statistics(sums, information, information * near)[:-1] * (
            np.diff(numbers) > 0
        )
        if statistics[at := int(statistics.argmax())] > least:
            term = basis.step(variable, numbers[at : at + 2].mean(), 1 - (at + 1) / len(order))
            yield statistics[at] - least, term, statistics[at] / information[at] / 4


def _of_products(
    formula: Formula, fit: Fit, matrix: Floats, scores: _Scores
) -> Iterator[tuple[float, Term, float]]:
    """The same for products of a column that matters with another variable's main column."""
    basis, columns = formula.basis, formula.columns
    kinds = [basis.blocks[x[0][0]].kind if len(x) == 1 else None for x in columns]
    mains = [at for at, kind in enumerate(kinds) if kind is Kind.MAIN]
    usable = [at for at in range(1, len(columns)) if kinds[at] is not Kind.CODES]
    factors = sorted(usable, key=lambda at: -abs(fit.coefficients[at]))[:_MAX_FACTORS]
    left, right = (matrix[x].clip(-MAX_FACTOR, MAX_FACTOR) for x in (factors, mains))
    sums = left @ (right * scores.residuals).T
    left, right = left**2, right**2
    information, spread = (left @ (right * x).T for x in (scores.curvatures, scores.squares))
    statistics = scores.statistics(sums, information, spread)
    # Products of two main columns are far the likeliest, so they need less evidence.
    least = np.where(np.isin(factors, mains), _least(len(mains) ** 2 // 6), _least(sums.size) + 2)
    held = set(map(frozenset, columns))
    for a, b in np.argwhere(statistics > least[:, None]).tolist():
        product = columns[factors[a]] + columns[mains[b]]
        if len(set(basis.variables(product))) == len(product) and frozenset(product) not in held:
            held.add(frozenset(product))
            yield statistics[a, b] - least[a], (product,), statistics[a, b] / information[a, b]
