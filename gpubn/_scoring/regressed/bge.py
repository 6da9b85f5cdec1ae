"""BGe, the marginal likelihood of a Gaussian network (Kuipers, Moffa and Heckerman 2014).

It is m(child and parents) − m(parents), where m depends on a set's size and on the determinant of
its part of one matrix: the scatter about the columns' means, plus t on the diagonal.
"""

import math

import numpy as np
from scipy.special import gammaln

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import set_sizes
from gpubn._local_score import LocalScore
from gpubn._regression.linear import Regressions
from gpubn._regression.samples import Sample
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.likelihood import LIKELIHOOD_SCORES, LikelihoodScore
from gpubn._scoring.regressed.rounded import RoundedScore, Rounding
from gpubn.scores import BGe, Score

# Where t is tiny beside the scatter, a collinear column's pivot would be mere rounding.
_MIN_PIVOT = 1e-13


class BGeScore(RoundedScore):
    def __init__(self, table: PackedTable, score: BGe) -> None:
        super().__init__(table, table.samples)
        self._score = score
        self._t = score.mean_weight * (score.extra_dof - 1) / (score.mean_weight + 1)
        self._matrices: dict[Sample, tuple[Regressions, Floats]] = {}

    def under(self, score: Score) -> LocalScore:
        if isinstance(score, LIKELIHOOD_SCORES):
            return LikelihoodScore(self.table, score, "additive")
        return self

    def _nats(
        self, children: Positions, parents: Positions, rounded: Rounding, *, with_each: bool
    ) -> Floats:
        found = np.empty((len(children), self.n if with_each else 1))
        for sample, rows in self.samples.split(children):
            regressions, logs = self._matrix(sample)
            regress = regressions.additions if with_each else regressions.families
            given, residual = (
                x.reshape(len(rows), -1) for x in regress(children[rows], parents[rows])
            )
            given = (
                given
                + logs[parents[rows]].sum(axis=1, keepdims=True)
                + (logs[:-1] if with_each else 0)
            )
            joint = given + residual + logs[children[rows], None]
            k = set_sizes(parents[rows])[:, None] + with_each
            found[rows] = rounded(self._m(sample.total, k + 1, joint))
            found[rows] -= rounded(self._m(sample.total, k, given))
        return found

    def _m(self, n_rows: float, k: Integers, log_determinants: Floats) -> Floats:
        weight, a = self._score.mean_weight, self._score.extra_dof + k
        # ln Γ_k((N + a)/2) − ln Γ_k(a/2) gains one term with each further variable.
        halves = (self._score.extra_dof + np.arange(1, k.max() + 1)) / 2
        gammas = np.append(0.0, np.cumsum(gammaln(halves + n_rows / 2) - gammaln(halves)))
        each = math.log(weight / (n_rows + weight)) - n_rows * math.log(math.pi)
        constant = k / 2 * (each + a * math.log(self._t)) + gammas[k]
        return np.asarray(constant - (n_rows + a) / 2 * log_determinants)

    def _matrix(self, sample: Sample) -> tuple[Regressions, Floats]:
        """The matrix scaled to a unit diagonal, and the logarithms of its own diagonal."""
        if sample not in self._matrices:
            design = self.design
            scales = np.append(design.scales, 1.0)
            diagonal = sample.total * sample.covariance.diagonal() * scales**2 + self._t
            factors = scales * np.sqrt(sample.total / diagonal)
            matrix = sample.covariance * factors * factors[:, None]
            np.fill_diagonal(matrix[:-1, :-1], 1.0)
            logs = np.append(np.log(diagonal[:-1]), 0.0)
            floors = np.full(design.n_columns, _MIN_PIVOT)
            self._matrices[sample] = Regressions(design, matrix, floors), logs
        return self._matrices[sample]
