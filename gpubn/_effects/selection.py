"""Which terms a regression holds, and how far each is shrunk.

Every variable's line and curve are in from the start, as far as there is room, since many weak
confounders add up. Each term has a prior variance that grows with what the rows show of it, as
under a Student's t. Score tests then add products and steps, and whatever found no room.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._effects.formula import Fit, Formula, Target, gram, with_ridge
from gpubn._effects.screening import Screening
from gpubn._effects.terms import INTERCEPT, TREATMENT, Basis, Kind, Term

# Prior variances that all variables share: of their main columns, their curves, and their products
# with the treatment. An outcome's are larger, since bias matters more there than noise.
_MAIN, _CURVE, _MODIFIER, _FOR_AN_OUTCOME = 1.0, 0.15, 0.05, 4.0
# Those of a term that a test found, of one that subgroups need, and of one that is not shrunk.
_FOUND, _ASKED, _FREE = 0.02, 10.0, 1e6
_PRIOR_DOF, _N_TUNINGS, _MAX_WIDENING = 3.0, 4, 20
# The room at the start. A long table needs less of it, since its tests miss less.
_MAX_MAIN_COLUMNS, _MAX_OTHER_COLUMNS, _MAX_OTHER_CELLS = 1000, 160, 1 << 22
# A round adds so many terms, or one for so many rows.
_MAX_ROUNDS, _ADDED_AT_ONCE, _ROWS_AN_ADDITION = 6, 8, 500
# Terms are chosen on so many rows. What those miss in both regressions is too small to matter.
_MAX_ROWS = 50_000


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
        clusters: If whole clusters were treated, each is evidence only once.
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
        best = Screening(formula, fit, noise, matrix, values, target).candidates()
        if not (best := best[: max(_ADDED_AT_ONCE, len(rows) // _ROWS_AN_ADDITION)]):
            break
        found = {term: max(variance, _FOUND) for _, term, variance in best}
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
    # Each group of terms is in as a whole or not at all, since to pick some would take a test.
    narrow: list[Term] = [x for x in mains if len(x) == 1]
    wide = sorted((x for x in mains if len(x) > 1), key=len)
    mains = _within(
        min(target.weights.sum() / 2, _MAX_MAIN_COLUMNS), [narrow, *([x] for x in wide)]
    )
    priors |= dict.fromkeys(mains, _MAIN * share)
    curves = of(Kind.CURVE, [x for term in mains for x in basis.variables(term[0])])
    room = min(_MAX_OTHER_COLUMNS, _MAX_OTHER_CELLS / len(target.line))
    for term in _within(room, [curves, modified(mains), modified(curves) * target.effect_curves]):
        priors[term] = (_CURVE if len(term[0]) == 1 else _MODIFIER) * share
    asked = of(Kind.MAIN, [modifier]) + of(Kind.CURVE, [modifier])
    return priors | dict.fromkeys([*asked, *modified(asked)], _ASKED)


def _within(room: float, groups: Sequence[list[Term]]) -> list[Term]:
    terms: list[Term] = []
    for group in groups:
        if (width := sum(map(len, group))) <= room:
            terms, room = terms + group, room - width
    return terms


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
    line, weights, logistic = target.line, target.weights, target.logistic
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
