"""A regression's terms with their ridge, and its fit to some rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpubn._arrays import Floats
from gpubn._effects.terms import Basis, Product, Term
from gpubn._regression.batches import batches
from gpubn._regression.elimination import DAMPING
from gpubn._regression.logistic import fit_logistic

# In nats for each row.
_TOLERANCE = 1e-9


class Target(NamedTuple):
    """What a regression predicts, and from which variables."""

    line: Floats
    # A row that does not count has the weight 0.
    weights: Floats
    inputs: Sequence[int]
    logistic: bool
    # Whether to expect the treatment's effect to curve with the other inputs.
    effect_curves: bool = False


class Fit(NamedTuple):
    coefficients: Floats
    means: Floats
    # How fast each row's mean changes with its linear predictor.
    slopes: Floats


@dataclass(frozen=True)
class Formula:
    basis: Basis
    # Each term's prior variance, in squared log-odds or in units of the residual variance.
    variances: Mapping[Term, float]
    logistic: bool
    # Coefficients from which a logistic fit starts.
    start: Floats | None = None

    @property
    def columns(self) -> list[Product]:
        return list(chain(*self.variances))

    @property
    def ridge(self) -> Floats:
        return np.array([1 / x for term, x in self.variances.items() for _ in term])

    def fit(self, matrix: Floats, line: Floats, weights: Floats) -> Fit:
        if self.logistic:
            coefficients = fit_logistic(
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
        """The variables, those first whose terms the rows show most clearly."""
        terms = sorted(self.variances, key=lambda term: -self.variances[term] * len(term))
        return list(dict.fromkeys(x for term in terms for x in self.basis.variables(term[0])))


def gram(matrix: Floats, weights: Floats) -> Floats:
    products = np.zeros((len(matrix), len(matrix)))
    for rows in batches(len(weights), len(matrix), at_least=4096):
        block = matrix[:, rows] * np.sqrt(weights[rows])
        products += block @ block.T
    return products


def with_ridge(products: Floats, ridge: Floats) -> Floats:
    return np.asarray(products + np.diag(ridge + DAMPING * products.diagonal()))
