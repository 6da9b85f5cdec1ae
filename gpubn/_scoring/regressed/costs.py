"""What the parts of a family cost under `local="auto"`, in nats. Arguments broadcast."""

from functools import cached_property

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._regression.additive import LEAST_GAIN_A_ROW
from gpubn._regression.reversal import SKEWED, are_reversed_lines
from gpubn._regression.samples import Sample, Samples
from gpubn.scores import BIC, Score

# On a short table a curve must gain so many nats.
_LEAST_GAIN = 3.0
# Censoring a line, or reversing it, gives it bends that gain at most so many times what it does.
_BY_MASSES, _BY_REVERSAL = 0.5, 20.0
_MIN_JUDGES, _MAX_JUDGES = 3, 12


class Costs:
    def __init__(
        self, samples: Samples, score: Score, has_masses: Flags, is_ordinal: Flags
    ) -> None:
        self._samples, self._design = samples, (design := samples.design)
        self._has_masses, self._is_ordinal = has_masses, is_ordinal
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
        costs += np.maximum(LEAST_GAIN_A_ROW * self._samples.totals[children], _LEAST_GAIN)
        return np.where(n_bends > 0, costs + self.of_skew(children, parents), np.inf)

    def are_artefacts(self, children: Positions, parents: Positions) -> Flags:
        """Which of these curves are only what a line looks like, reversed or censored.

        A long table's sample decides that.
        """
        known, pairs = self._is_artefact, [*zip(children.tolist(), parents.tolist(), strict=True)]
        is_number = self._design.is_continuous
        new = [pair for pair in dict.fromkeys(pairs) if pair not in known and is_number[pair[0]]]
        ys, xs = np.array(new, dtype=np.int32).reshape(-1, 2).T
        for sample, rows in self._samples.split(ys):
            y, x = ys[rows], xs[rows]
            of_line, of_bends = _gains(sample.few, y, x)
            is_censored = self._has_masses[y] | self._has_masses[x] | self._is_ordinal[y]
            found = is_censored & (of_bends < _BY_MASSES * of_line)
            skews = np.maximum(self._skews[y], self._skews[x])
            if self._has_skewed_noise:
                costs = self.of_bends(y, x) * _share_at_hand(sample)
                is_u = of_bends > np.maximum(_BY_REVERSAL * of_line, costs)
                found |= (skews > SKEWED) & ~is_u
            (at,) = np.nonzero(~found & (of_bends < _BY_REVERSAL * of_line))
            found[at] = are_reversed_lines(sample.few, y[at], x[at], of_bends[at], skews[at])
            known.update(zip((new[row] for row in rows), found.tolist(), strict=True))
        return np.array([known.get(pair, False) for pair in pairs], dtype=np.bool_)

    @cached_property
    def _has_skewed_noise(self) -> bool:
        """Whether a third of the strongest curves of the most skewed columns are reversed lines.

        Such noise also bends the relations of columns that merely share a cause, and no look at
        the pair alone can tell that.
        """
        whole, skews = self._samples.distinct[0], self._skews[:-1]
        sample = whole.few
        skews = skews * (self._design.is_continuous & ~self._is_ordinal & ~self._has_masses)
        ys = np.argsort(-skews, kind="stable")[:_MAX_JUDGES].astype(np.int32)
        if len(ys := ys[skews[ys] > SKEWED]) < _MIN_JUDGES:
            return False
        as_line, as_curve = sample.additive.additions(ys, np.zeros((len(ys), 0), np.int32))
        as_curve[np.arange(len(ys)), ys] = -np.inf
        xs = (as_curve - as_line).argmax(axis=1).astype(np.int32)
        of_bends = _gains(sample, ys, xs)[1]
        pays = of_bends > self.of_bends(ys, xs) * _share_at_hand(whole)
        found = are_reversed_lines(sample, ys[pays], xs[pays], of_bends[pays], skews[ys[pays]])
        return bool(found.sum() >= max(_MIN_JUDGES, pays.sum() / 3))

    @cached_property
    def _skews(self) -> Floats:
        """Without their signs, and then 0. A nominal variable has that of a typical state."""
        design, sample = self._design, self._samples.distinct[0]
        means, skews = sample.moments.means, np.zeros(design.n + 1)
        skews[:-1][design.is_continuous] = sample.skews
        for x in np.flatnonzero(design.arities > 1).tolist():
            shares = means[design.starts[x] :][: design.arities[x]]
            if 0 < (p := (1 - shares.max()) / (len(shares) - 1)) < 0.5:
                skews[x] = (1 - 2 * p) / np.sqrt(p * (1 - p))
        return skews


def _share_at_hand(sample: Sample) -> float:
    return sample.few.total / sample.total if sample.total else 1.0


def _gains(sample: Sample, children: Positions, parents: Positions) -> tuple[Floats, Floats]:
    """What one parent's line gains, and what its bends add."""
    gains = sample.additive.gains(children, parents[:, None], np.zeros((len(children), 1)))
    return gains.of_lines, gains.of_curves - gains.of_lines
