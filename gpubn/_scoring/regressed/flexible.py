"""The score of `local="auto"`, in which each family takes the form that scores best.

| child      | additive, with a line or a curve for each number | otherwise                   |
| continuous | a linear regression                              | the conditional form        |
| ordinal    | a threshold model                                | a table, on discrete parents |
| nominal    | a logistic regression                            | a table, on discrete parents |

Everything is on the variables' scales. A threshold model, and a number that is censored at its
masses, are credited with what a linear regression gains, which takes no pass over the rows.
"""

from __future__ import annotations

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gpubn._additions import BestAdditions, Wanted
from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import Dag, Form, ascending, padded, set_sizes, unpadded
from gpubn._local_score import Gaussian, LevelScorer, LevelScores, LocalScore
from gpubn._regression.additive import Gains
from gpubn._regression.arrays import batches, to_host
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.families import MAX_COEFFICIENTS, Sizes, max_columns
from gpubn._regression.grouped import GuardedRegressions
from gpubn._scoring.counted import CountedScore
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.costs import Costs
from gpubn._scoring.regressed.likelihood import LIKELIHOOD_SCORES, LOG_TWO_PI_E
from gpubn._scoring.regressed.rounded import RoundedScore, Rounding
from gpubn.scores import BIC, LogLikelihood, Score

# An estimate from the covariance may fall short of what a logistic regression gains.
_HOPE = 1.25
# A sketch pays double for each coefficient of a logistic regression beyond so many. Where an edge
# may point either way, it then takes the way that is quick to fit.
_QUICK_COEFFICIENTS = 48
_MAX_FOR_CEILINGS = 40


class Scored(NamedTuple):
    """Families in one form. Where that is not eligible, the score is −inf."""

    scores: Floats
    penalties: Floats


class Choices(NamedTuple):
    additive: Scored
    # [family, place]: the parents that are curves in the additive form.
    is_curved: Flags
    # A table or the conditional form.
    other: Scored

    @property
    def scores(self) -> Floats:
        return np.maximum(self.additive.scores, self.other.scores)

    @property
    def is_additive(self) -> Flags:
        return (self.additive.scores > self.other.scores) | (self.other.scores == -np.inf)


class FlexibleScore(RoundedScore):
    # Whether it fits logistic regressions and the conditional form to the rows.
    _fits = True

    def __init__(self, table: PackedTable, score: Score) -> None:
        super().__init__(table, table.samples_with_curves)
        has_masses = np.array([bool(x.scale and x.scale.masses) for x in table.dataset.variables])
        self._is_continuous = table.dataset.arities == 0
        self.score = score
        self._costs = Costs(self.samples, score, has_masses & self._is_continuous)
        self._is_nominal = ~self.design.is_continuous
        self._max_columns = max_columns(self.samples.totals)
        self._guarded = cache(lambda x: GuardedRegressions(x.design, x.weights, x.tie_chance))

    def forms(self, dag: Dag) -> list[Form]:
        parents = padded(dag)
        choices = self._choices(self.variables, parents, np.asarray)
        curved = unpadded(np.where(choices.is_curved & choices.is_additive[:, None], parents, -1))
        return list(map(Form, choices.is_additive.tolist(), curved))

    def under(self, score: Score) -> LocalScore:
        """A score that needs counts, which is OE1's default, becomes BIC."""
        score = score if isinstance(score, LIKELIHOOD_SCORES) else BIC()
        return self if score == self.score else FlexibleScore(self.table, score)

    def subsample(self) -> LocalScore | None:
        sample = self.table.subsample()
        return sample and FlexibleScore(sample, self.score)

    def linearised(self) -> LocalScore | None:
        return SketchScore(self.table, self.score, self._costs)

    def level_scorer(self, may_prune: Flags) -> LevelScorer:
        return _Levels(self, may_prune)

    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        return self._screened(
            children, parents, self.estimated_additions(children, parents), wanted
        )

    def gaussian(self) -> Gaussian | None:
        """The part of the score that has only lines."""
        if self._is_nominal.any():
            return None
        samples, n, costs = self.samples, self.n, self._costs
        covariances = np.array([to_host(each.covariance)[:n, :n] for each in samples.distinct])
        limits = np.minimum(self._max_columns - 1, n).astype(np.int32)
        edges = costs.of_skew(self.variables[:, None], self.variables)
        edges += costs.of_parameter[:, None] + costs.of_parent
        rows = samples.place_of, samples.totals
        return Gaussian(covariances, *rows, limits, edges, VARIANCE_FLOOR, self._departures)

    def has_interactions(self, children: Positions, parents: Positions) -> Flags:
        found = self._is_continuous[children]
        found[found] = ~self._choices(children[found], parents[found], self._on_grid).is_additive
        return found

    def estimated_additions(self, children: Positions, parents: Positions) -> Integers:
        """The additive form keeps its curves as they are, and is estimated from the covariance."""
        choices = self._choices(children, parents, self._on_grid)
        sizes = Sizes.of(self.design, parents, with_each=True)
        as_line, as_curve = self._profits(children, parents, choices.is_curved)
        hoped = choices.additive.scores[:, None] + np.maximum(as_line, as_curve)
        hoped[~self._may_be_additive(children[:, None], sizes.n_columns)] = -np.inf
        if len(rows := np.flatnonzero(self._may_be_table(children, parents))):
            tables = self._counted.additions(children[rows], parents[rows]) / self._counted.scale
            tables[:, self._is_continuous] = -np.inf
            hoped[rows] = np.maximum(hoped[rows], tables)
        np.maximum(hoped, self._conditional_additions(children, parents, sizes), out=hoped)
        own = self._whole(choices.scores)
        return self._with_own(children, parents, self._whole(hoped), own)

    def seconds(self, children: Positions, parents: Positions, *, each: bool = False) -> Floats:
        """Fitted to timings on one core, and right within a factor of about two."""
        design, n_rows = self.design, self.n_rows
        _, n_numbers, n_columns, n_groups = (x[:, 0] for x in Sizes.of(design, parents))
        n_sums, n_logits = (n_numbers + 2) ** 2, self._costs.n_logits[children]
        is_split = self._may_be_conditional(children, n_numbers, n_groups)
        of_gains = 2e-5 + 3e-8 * (n_columns + 3 * n_numbers + n_logits) ** 2
        if each:
            by_state = n_groups * (4e-5 + 3e-8 * n_sums * design.first_bend)
            screening = 6e-4 + 2e-9 * n_rows * design.first_bend + by_state
            is_screened = is_split | (self._is_continuous[children] & (n_groups == 1))
            return np.asarray(
                3 * of_gains + is_screened * (self._fits and self._is_nominal.any()) * screening
            )
        size = n_logits * n_columns
        a_step = 2e-5 + n_rows * (1e-8 * n_logits + 4e-9 * size + 4e-11 * size**2) + 5e-11 * size**3
        is_fitted = self._is_nominal[children] & ((n_numbers > 0) | (set_sizes(parents) > 1))
        is_fitted &= self._may_be_additive(children, n_columns) & self._fits
        return np.asarray(
            of_gains + is_fitted * 12 * a_step + is_split * (2e-4 + 2e-9 * n_rows * n_sums)
        )

    def ceilings(self, children: Positions, parents: Positions) -> Floats:
        """No superset of each family scores more. The additive form of lines is the cheapest."""
        n_columns = Sizes.of(self.design, parents).n_columns[:, 0]
        n_parameters = (n_columns - 1) * self._costs.n_logits[children]
        least = n_parameters * self._costs.of_parameter[children]
        return (
            self._highest_likelihoods[children] - least - set_sizes(parents) * self._costs.of_parent
        )

    def _nats(
        self, children: Positions, parents: Positions, rounded: Rounding, *, with_each: bool
    ) -> Floats:
        if not with_each:
            return self._choices(children, parents, rounded).scores[:, None]
        found = np.zeros((len(children), self.n))
        for part in batches(np, len(children), self.n * (parents.shape[1] + 1)):
            members = np.column_stack([children[part], parents[part]])
            rows, added = np.nonzero((members[:, :, None] != self.variables).all(axis=1))
            larger = ascending(np.column_stack([members[rows, 1:], added]))
            found[part][rows, added] = self._choices(members[rows, 0], larger, rounded).scores
        return found

    def _choices(self, children: Positions, parents: Positions, rounded: Rounding) -> Choices:
        sizes = Sizes._make(x[:, 0] for x in Sizes.of(self.design, parents))
        gains, bend_costs = self._gains(children, parents)
        of_edges = sizes.n_parents * rounded(np.array(self._costs.of_parent))
        of_parameter = rounded(self._costs.of_parameter[children])
        of_skew = self._costs.of_skew(children[:, None], parents).sum(axis=1)
        n_parameters = sizes.n_columns * self._costs.n_logits[children]
        n_parameters += self._n_further_parameters[children]
        penalties = n_parameters * of_parameter + of_edges + of_skew

        # Two roundings, each of a determinant, so that equivalent graphs tie.
        halves, alone = self._halves[children], self._alone[children]
        straight = rounded(gains.given) - rounded(gains.given + halves - gains.of_lines)
        straight += rounded(alone + halves)
        bent = straight + rounded(gains.of_curves - gains.of_lines)
        is_continuous = self._is_continuous[children]
        straight, bent = (np.where(is_continuous, x, np.minimum(x, 0)) for x in (straight, bent))
        is_eligible = self._may_be_additive(children, sizes.n_columns)
        n_bends = (np.append(self.design.n_bends, 0)[parents] * gains.is_curved).sum(axis=1)
        is_curved = (
            gains.is_curved & self._may_be_additive(children, sizes.n_columns + n_bends)[:, None]
        )

        other = Scored(np.full(len(children), -np.inf), np.zeros(len(children)))
        if len(rows := np.flatnonzero(self._may_be_table(children, parents))):
            n_cells = np.append(self.table.arities, 1.0)[parents[rows]].prod(axis=1)
            n_free = n_cells * (self.table.arities[children[rows]] - 1)
            other.penalties[rows] = n_free * of_parameter[rows] + of_edges[rows]
            other.scores[rows] = rounded(self._counted.precise(children[rows], parents[rows]))
        # Without parents, or with one nominal parent of a nominal child, the forms are one model.
        is_table = (sizes.n_continuous == 0) & (sizes.n_parents <= self._is_nominal[children])
        is_table &= ~is_continuous
        if len(rows := np.flatnonzero(self._is_nominal[children] & is_eligible & ~is_table)):
            batch = children[rows], parents[rows], is_curved[rows]
            straight[rows], bent[rows] = self._logistic(*batch, straight[rows], bent[rows], rounded)

        of_curves = rounded(np.where(is_curved, bend_costs, 0.0).sum(axis=1))
        pays = is_curved.any(axis=1) & (bent - of_curves > straight)
        penalties += of_curves * pays
        scores = np.where(is_eligible, np.where(pays, bent, straight) - penalties, -np.inf)
        additive = Scored(np.where(is_table, other.scores, scores), penalties)

        is_split = self._may_be_conditional(children, sizes.n_continuous, sizes.n_combinations)
        if len(rows := np.flatnonzero(is_split)):
            n_free = sizes.n_combinations[rows] * (sizes.n_continuous[rows] + 2)
            other.penalties[rows] = n_free * of_parameter[rows] + of_edges[rows] + of_skew[rows]
            offsets = rounded(alone + halves)[rows] - other.penalties[rows]
            found = self._conditional(children[rows], parents[rows], scores[rows] - offsets)
            other.scores[rows] = rounded(found) + offsets
        return Choices(additive, is_curved & pays[:, None], other)

    def _gains(self, children: Positions, parents: Positions) -> tuple[Gains, Floats]:
        """With the costs of the bends. Whether a curve is an artefact is asked once it pays."""
        costs, n = self._costs.of_bends(children[:, None], parents), len(children)
        gains = Gains(np.empty(n), np.empty(n), np.empty(n), np.zeros(parents.shape, np.bool_))
        waiting = np.arange(n)
        while len(waiting):
            for sample, places in self.samples.split(children[waiting]):
                rows = waiting[places]
                found = sample.additive.gains(children[rows], parents[rows], costs[rows])
                for whole, part in zip(gains, found, strict=True):
                    whole[rows] = part
            places, at = np.nonzero(gains.is_curved[waiting])
            rows = waiting[places]
            is_artefact = self._costs.are_artefacts(children[rows], parents[rows, at])
            costs[rows[is_artefact], at[is_artefact]] = np.inf
            waiting = np.unique(rows[is_artefact])
        return gains, costs

    def _profits(
        self, children: Positions, parents: Positions, is_curved: Flags
    ) -> tuple[Floats, Floats]:
        """[family, y]: about what y adds to the additive form's score, as a line and as a curve."""
        costs, terms = self._costs, self._terms(parents, is_curved)
        as_line, as_curve = gains = np.empty((2, len(children), self.n))
        for sample, rows in self.samples.split(children):
            gains[:, rows] = sample.additive.additions(children[rows], terms[rows])
        gains[:, self._is_nominal[children]] *= _HOPE
        of_columns = (costs.n_logits * costs.of_parameter)[children, None] * self.design.widths
        of_lines = of_columns + costs.of_parent + costs.of_skew(children[:, None], self.variables)
        of_bends = costs.of_bends(children[:, None], self.variables)
        return as_line - of_lines, as_curve - of_lines - of_bends

    def _departures(self, dag: Dag) -> Flags:
        """Who has a curve or a table, or would gain by a further parent that is a curve."""
        parents = padded(dag)
        choices = self._choices(self.variables, parents, self._on_grid)
        found = choices.is_curved.any(axis=1) | (choices.other.scores > choices.additive.scores)
        # Lines may promise a near copy of an ordinal variable more than it has to gain.
        found |= ~self._is_continuous & (choices.additive.scores + choices.additive.penalties >= 0)
        if self.design.n_bends.any():
            as_line, as_curve = self._profits(self.variables, parents, choices.is_curved)
            children, added = np.nonzero(as_curve > np.maximum(as_line, 0))
            found[children[~self._costs.are_artefacts(children, added)]] = True
        return found

    def _logistic(
        self,
        children: Positions,
        parents: Positions,
        is_curved: Flags,
        straight: Floats,
        bent: Floats,
        rounded: Rounding,
    ) -> tuple[Floats, Floats]:
        """The log-likelihoods with lines and with these curves, from estimates of them."""
        for found, terms in (straight, parents), (bent, self._terms(parents, is_curved)):
            families = list(zip(children.tolist(), unpadded(terms), strict=True))
            for sample, rows in self.samples.split(children):
                fits = sample.damped_logistic.fits([families[row] for row in rows])
                found[rows] = [fit.log_likelihood for fit in fits]
        return rounded(straight), rounded(bent)

    def _conditional(self, children: Positions, parents: Positions, to_beat: Floats) -> Floats:
        found, families = (
            np.empty(len(children)),
            [*zip(children.tolist(), unpadded(parents), strict=True)],
        )
        for sample, rows in self.samples.split(children):
            found[rows] = self._guarded(sample).families([families[x] for x in rows], to_beat[rows])
        return found

    def _conditional_additions(
        self, children: Positions, parents: Positions, sizes: Sizes
    ) -> Floats:
        costs, sets = self._costs, unpadded(parents)
        is_split = self._may_be_conditional(
            children[:, None], sizes.n_continuous, sizes.n_combinations
        )
        found = np.full(is_split.shape, -np.inf)
        for row in np.flatnonzero(is_split.any(axis=1)).tolist():
            child = children.item(row)
            found[row] = self._guarded(self.samples.of(child)).additions(child, sets[row])
        n_parameters = sizes.n_combinations * (sizes.n_continuous + 2)
        found -= (
            n_parameters * costs.of_parameter[children, None] + sizes.n_parents * costs.of_parent
        )
        found -= costs.of_skew(children[:, None], parents).sum(axis=1, keepdims=True)
        found -= costs.of_skew(children[:, None], self.variables)
        return np.where(is_split, found + (self._alone + self._halves)[children, None], -np.inf)

    def _terms(self, parents: Positions, is_curved: Flags) -> Positions:
        return ascending(np.hstack([parents, np.where(is_curved, self.n + parents, -1)]))

    def _may_be_additive(self, children: Positions, n_columns: Floats) -> Flags:
        n_coefficients = n_columns * self._costs.n_logits[children] * self._is_nominal[children]
        return (n_columns <= self._max_columns[children]) & (n_coefficients <= MAX_COEFFICIENTS)

    def _may_be_table(self, children: Positions, parents: Positions) -> Flags:
        has_numbers = np.append(self._is_continuous, False)[parents].any(axis=1)
        return np.asarray(~self._is_continuous[children] & ~has_numbers)

    def _may_be_conditional(
        self, children: Positions, n_numbers: Floats, n_groups: Floats
    ) -> Flags:
        is_small = n_groups * (n_numbers + 1) <= self._max_columns[children]
        return np.asarray(self._is_continuous[children] & (n_groups > 1) & is_small & self._fits)

    @cached_property
    def _n_further_parameters(self) -> Floats:
        """Beside the coefficients: a variance, or the thresholds but one."""
        arities = self.table.dataset.arities
        return np.where(self._is_continuous, 1.0, np.where(self._is_nominal, 0.0, arities - 2.0))

    @cached_property
    def _halves(self) -> Floats:
        """For each number, half its rows times the logarithm of its standardised variance."""
        variances = np.array([to_host(x.covariance.diagonal()) for x in self.samples.distinct])
        own = np.maximum(variances[self.samples.place_of, self.design.starts], VARIANCE_FLOOR)
        return np.where(self._is_nominal, 0.0, self.samples.totals / 2 * np.log(own))

    @cached_property
    def _alone(self) -> Floats:
        """Each variable's log-likelihood without parents. A number's is of its own units."""
        scales = np.ones(self.n)
        scales[~self._is_nominal] = self.design.scales
        found = self._log_slopes() - self._halves
        found -= self.samples.totals * (np.log(scales) + LOG_TWO_PI_E / 2)
        if len(discrete := self.variables[~self._is_continuous]):
            likelihood = self._counted.under(LogLikelihood())
            found[discrete] = likelihood.precise(discrete, padded([()] * len(discrete)))
        return found

    @cached_property
    def _highest_likelihoods(self) -> Floats:
        """That of a number is known only where no family can take the conditional form."""
        found = np.where(self._is_continuous, np.inf, 0.0)
        if not self._is_nominal.any() and self.n <= _MAX_FOR_CEILINGS:
            others = np.arange(2 * self.n, dtype=np.int32)
            for x in np.flatnonzero(self._is_continuous).tolist():
                terms = others[None, others % self.n != x]
                left = self.samples.of(x).linear.families(self.variables[[x]], terms).residual
                found[x] = self._alone[x] + self._halves[x] - self.samples.totals[x] / 2 * left[0]
        return found

    @cached_property
    def _counted(self) -> CountedScore:
        return CountedScore(self.table, self.score)


class SketchScore(FlexibleScore):
    """A stand-in that fits nothing: it estimates logistic regressions, and splits no number."""

    _fits = False

    def __init__(self, table: PackedTable, score: Score, costs: Costs) -> None:
        super().__init__(table, score)
        self._costs = costs

    def linearised(self) -> None:
        return None

    def _logistic(
        self,
        children: Positions,
        parents: Positions,
        is_curved: Flags,
        straight: Floats,
        bent: Floats,
        rounded: Rounding,
    ) -> tuple[Floats, Floats]:
        n_coefficients = (
            Sizes.of(self.design, parents).n_columns[:, 0] * self._costs.n_logits[children]
        )
        slow = (
            np.maximum(n_coefficients - _QUICK_COEFFICIENTS, 0) * self._costs.of_parameter[children]
        )
        return straight - rounded(slow), bent - rounded(slow)


class _Levels(NamedTuple):
    """For the exhaustive searches. It scores the families that they ask for, and no others."""

    flexible: FlexibleScore
    may_prune: Flags

    def reaches(self, n_parents: int) -> bool:
        return True

    def score(self, children: Positions, parents: Positions, to_beat: Integers) -> LevelScores:
        score = self.flexible
        ceilings = np.where(self.may_prune[children], score.ceilings(children, parents), np.inf)
        rows = np.flatnonzero(ceilings * score.scale > to_beat)
        scores = score.families(children[rows], parents[rows])
        return LevelScores(rows, scores, np.ones(len(rows), dtype=np.bool_))
