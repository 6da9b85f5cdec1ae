"""What the parts of a family cost under `local="auto"`, in nats. Arguments broadcast."""

from functools import cached_property

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._regression.arrays import batches, to_host
from gpubn._regression.reversal import are_reversed_lines
from gpubn._regression.samples import Samples
from gpubn.scores import BIC, Score

# No scale is perfect, so on a long table every line is slightly bent. A curve must gain so much
# for each row, which is 1% of the residual variance. On a short table it must gain so much in all.
_LEAST_GAIN_A_ROW, _LEAST_GAIN = 0.005, 3.0
# Censoring a line, or reversing it, gives it bends that gain at most so many times what it does.
_BY_MASSES, _BY_REVERSAL = 0.3, 5.0


class Costs:
    def __init__(self, samples: Samples, score: Score, has_masses: Flags) -> None:
        self._samples, self._design = samples, (design := samples.design)
        self._has_masses = has_masses
        self.of_parameter = np.array([score._parameter_cost(x) for x in samples.totals.tolist()])
        self.of_parent = score._edge_cost(design.n)
        # How many regressions a child has: one, or one for each nominal state but the first.
        self.n_logits = design.widths.astype(np.float64)
        # Under a laxer score than BIC, chance would bend every other line.
        of_bic = np.array([BIC()._parameter_cost(x) for x in samples.totals.tolist()])
        self._of_bend = self.n_logits * np.maximum(self.of_parameter, of_bic)
        self._is_artefact: dict[tuple[int, int], bool] = {}

    def of_skew(self, children: Positions, parents: Positions) -> Floats:
        """What a regression of a number pays beyond the usual for a parent; 0 for padding.

        Two skewed columns, such as two that are mostly 0, are often strongly correlated by chance.
        Bernstein's inequality says how much more must be asked of them, which is in whole nats so
        that it is nothing as a rule.
        """
        usual, skews = self.of_parameter[children] + self.of_parent, self._skews
        own = skews[children] * self._design.is_continuous[children]
        of_correlation = own / np.sqrt(np.maximum(self._samples.totals[children], 1.0))
        factors = 1 + of_correlation * np.sqrt(2 * usual) / 6 * skews[parents]
        return np.asarray(np.floor(usual * (factors**2 - 1)))

    def of_bends(self, children: Positions, parents: Positions) -> Floats:
        """What a curve costs more than a line, or infinity for a parent that has none."""
        n_bends = np.append(self._design.n_bends, 0)[parents]
        costs = n_bends * self._of_bend[children]
        costs += np.maximum(_LEAST_GAIN_A_ROW * self._samples.totals[children], _LEAST_GAIN)
        return np.where(n_bends > 0, costs + self.of_skew(children, parents), np.inf)

    def are_artefacts(self, children: Positions, parents: Positions) -> Flags:
        """Which of these curves are only what a line looks like, reversed or censored."""
        known, pairs = self._is_artefact, [*zip(children.tolist(), parents.tolist(), strict=True)]
        is_number = self._design.is_continuous
        new = [pair for pair in dict.fromkeys(pairs) if pair not in known and is_number[pair[0]]]
        ys, xs = np.array(new, dtype=np.int32).reshape(-1, 2).T
        for sample, rows in self._samples.split(ys):
            y, x = ys[rows], xs[rows]
            _, of_line, of_curve, _ = sample.additive.gains(y, x[:, None], np.zeros((len(y), 1)))
            of_bends = of_curve - of_line
            found = (self._has_masses[y] | self._has_masses[x]) & (of_bends < _BY_MASSES * of_line)
            (at,) = np.nonzero(~found & (of_bends < _BY_REVERSAL * of_line))
            skews = np.maximum(self._skews[y], self._skews[x])
            found[at] = are_reversed_lines(sample, y[at], x[at], of_bends[at], skews[at])
            known.update(zip((new[row] for row in rows), found.tolist(), strict=True))
        return np.array([known.get(pair, False) for pair in pairs], dtype=np.bool_)

    @cached_property
    def _skews(self) -> Floats:
        """Without their signs, and then 0. A nominal variable has that of a typical state."""
        design, sample = self._design, self._samples.distinct[0]
        weights = np.ones(design.n_rows) if sample.weights is None else sample.weights
        means, variances = to_host(sample.moments.means), to_host(sample.covariance.diagonal())
        skews, numeric = np.zeros(design.n + 1), np.flatnonzero(design.is_continuous)
        for part in batches(np, len(numeric), design.n_rows):
            columns = design.starts[numeric[part]]
            centred = design.lines(part) - means[columns, None]
            thirds = (centred * centred * centred) @ weights / sample.total
            skews[numeric[part]] = np.abs(thirds) / np.maximum(variances[columns], 1e-6) ** 1.5
        for x in np.flatnonzero(design.arities > 1).tolist():
            shares = means[design.starts[x] :][: design.arities[x]]
            if 0 < (p := (1 - shares.max()) / (len(shares) - 1)) < 0.5:
                skews[x] = (1 - 2 * p) / np.sqrt(p * (1 - p))
        return skews
