"""A cross-fitted regression: no row's prediction uses coefficients that have seen that row.

Each observation is a fold of its own; where whole clusters were treated, those make the folds. What
leaving one out does to the coefficients follows from the whole fit, exactly for a linear regression
and by one Newton step for a logistic one. So no random split bears on the answer.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpubn._arrays import Floats, Integers
from gpubn._effects.formula import Formula, Target, gram, with_ridge
from gpubn._effects.terms import TREATMENT, Kind
from gpubn._effects.units import Units
from gpubn._regression.batches import batches

_MAX_FOLDS, _MAX_LEVERAGE = 50, 0.999


class Prediction(NamedTuple):
    """The rows' cross-fitted means under one setting of the treatment."""

    means: Floats
    slopes: Floats
    # The design's columns that hold the treatment, under that setting.
    columns: Floats


class Regression:
    def __init__(self, formula: Formula, values: Floats, target: Target, units: Units) -> None:
        self._formula, self._values, self._weights = formula, values, target.weights
        columns = formula.columns
        self._matrix = formula.basis.matrix(values, columns)
        self._places = formula.basis.involving(TREATMENT, columns)
        self._columns = [columns[at] for at in self._places]
        self._fit = fit = formula.fit(self._matrix, target.line, target.weights)
        # The whole fit's, which are equal for equal rows.
        self.predictors = fit.coefficients @ self._matrix
        information = with_ridge(gram(self._matrix, target.weights * fit.slopes), formula.ridge)
        self._covariance = np.linalg.inv(information)

        # How leaving a row out changes its own predictor, and the treatment's coefficients.
        self._changes = np.empty(len(target.line))
        self._moves = np.empty((len(self._places), len(target.line)))
        if units.clusters is None or not units.folds_clusters:
            self._leave_out_rows(target, units.counts)
        else:
            self._leave_out_folds(target, units.clusters % _MAX_FOLDS, information)
        self.own = Prediction(
            fit.means + fit.slopes * self._changes, fit.slopes, self._matrix[self._places]
        )
        self.residuals = np.where(target.weights > 0, target.line - self.own.means, 0)
        self.noise = float(np.average(self.residuals**2, weights=target.weights))

    @property
    def chances(self) -> Floats:
        """A logistic regression's cross-fitted means, strictly between 0 and 1."""
        return np.asarray(expit((self.predictors + self._changes).clip(-30, 30)))

    @property
    def mains(self) -> Floats:
        """[column, row]: the variables' main columns that it holds."""
        blocks, columns = self._formula.basis.blocks, enumerate(self._formula.columns)
        return self._matrix[
            [at for at, x in columns if len(x) == 1 and blocks[x[0][0]].kind is Kind.MAIN]
        ]

    def under(self, setting: Floats | float) -> Prediction:
        values = [np.broadcast_to(setting, len(self._weights)), *self._values[1:]]
        columns = self._formula.basis.matrix(values, self._columns)
        shifts = columns - self.own.columns
        predictors = self.predictors + self._fit.coefficients[self._places] @ shifts
        means, slopes = self._formula.linked(predictors)
        changes = self._changes + np.einsum("ij,ij->j", self._moves, shifts)
        return Prediction(means + slopes * changes, slopes, columns)

    def pull(self, *sums: tuple[Floats, Prediction]) -> Floats:
        """The covariance of the coefficients with a sum of weighted predictions."""
        gradient = self._matrix @ np.sum([shares * x.slopes for shares, x in sums], axis=0)
        gradient[self._places] = sum(x.columns @ (shares * x.slopes) for shares, x in sums)
        return np.asarray(self._covariance @ gradient)

    def shares(self, pull: Floats) -> Floats:
        """The share that each row's outcome has in that sum, through the coefficients."""
        return np.asarray(self._weights * (pull @ self._matrix))

    def shrinkage(self, pull: Floats) -> Floats:
        """The errors that shrinking each coefficient may leave in that sum, by its prior."""
        noise = 1.0 if self._formula.logistic else self.noise
        return np.asarray(np.sqrt(noise * self._formula.ridge) * pull)

    def _leave_out_rows(self, target: Target, counts: Floats) -> None:
        each, residuals = target.weights / counts, target.line - self._fit.means
        for rows in batches(len(each), len(self._matrix), at_least=4096):
            moves = self._covariance @ self._matrix[:, rows]
            reach = each[rows] * np.einsum("ij,ij->j", moves, self._matrix[:, rows])
            left = 1 - np.minimum(reach * self._fit.slopes[rows], _MAX_LEVERAGE)
            self._changes[rows] = -reach * residuals[rows] / left
            self._moves[:, rows] = -moves[self._places] * (each[rows] * residuals[rows] / left)

    def _leave_out_folds(self, target: Target, folds: Integers, information: Floats) -> None:
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            matrix, weights = self._matrix[:, rows], target.weights[rows]
            own = gram(matrix, _MAX_LEVERAGE * weights * self._fit.slopes[rows])
            slope = matrix @ (weights * (target.line[rows] - self._fit.means[rows]))
            move = -np.linalg.solve(information - own, slope)
            self._changes[rows], self._moves[:, rows] = move @ matrix, move[self._places, None]
