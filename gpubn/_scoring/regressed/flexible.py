"""The score of `local="auto"`, in which each family takes the form that scores best.

| child      | additive, with a line or a curve for each number | otherwise            |
| continuous | a linear regression                              | the conditional form |
| ordinal    | a threshold model                                | a table              |
| nominal    | a logistic regression                            | a table              |

Everything is on the variables' scales. A threshold model, and a number that is censored at its
masses, are credited with what a linear regression gains, which takes no pass over the rows.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._additions import BestAdditions, Wanted
from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import Dag, Form, ascending, padded, set_sizes, unpadded
from gpubn._local_score import Gaussian, LevelScorer, LevelScores, LocalScore
from gpubn._regression.additive import Gains
from gpubn._regression.batches import batches
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.families import MAX_COEFFICIENTS, Sizes, max_columns
from gpubn._scoring.counted import CountedScore
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.costs import Costs
from gpubn._scoring.regressed.likelihood import LIKELIHOOD_SCORES, LOG_TWO_PI_E
from gpubn._scoring.regressed.rounded import RoundedScore, Rounding
from gpubn.scores import BIC, LogLikelihood, Score

# An estimate from the covariance may fall short of what a logistic regression gains.
_HOPE = 1.25
# A table of several parents that is so many nats behind the additive form is not tried with more.
_FAR_BEHIND = 30.0
# A sketch pays double for each coefficient of a logistic regression beyond so many. Where an edge
# may point either way, it then takes the way that is quick to fit.
_QUICK_COEFFICIENTS, _MANY_STATES = 48, 10
_MAX_FOR_CEILINGS = 40


class Choices(NamedTuple):
    """Families' scores in each form, or −inf where it is not eligible or cannot win."""

    additive: Floats
    # [family, place]: the parents that are curves in the additive form.
    is_curved: Flags
    # A table or the conditional form.
    other: Floats

    @property
    def scores(self) -> Floats:
        return np.maximum(self.additive, self.other)

    @property
    def is_additive(self) -> Flags:
        return np.asarray((self.additive > self.other) | (self.other == -np.inf))


class FlexibleScore(RoundedScore):
    # Whether it fits logistic regressions and the conditional form to the rows.
    _fits = True
    _max_coefficients: float = MAX_COEFFICIENTS

    def __init__(self, table: PackedTable, score: Score, costs: Costs | None = None) -> None:
        super().__init__(table, table.samples_with_curves)
        self.score, self._is_continuous = score, table.dataset.arities == 0
        self._is_nominal = ~self.design.is_continuous
        has_masses = np.array([bool(x.scale and x.scale.masses) for x in table.dataset.variables])
        is_ordinal = ~self._is_nominal & ~self._is_continuous
        self._costs = costs or Costs(self.samples, score, has_masses & ~is_ordinal, is_ordinal)
        self._max_columns = max_columns(self.samples.totals)

    def forms(self, children: Positions, parents: Positions) -> list[Form]:
        choices = self._choices(children, parents, np.asarray)
        curved = unpadded(np.where(choices.is_curved & choices.is_additive[:, None], parents, -1))
        return list(map(Form, choices.is_additive.tolist(), curved))

    def under(self, score: Score) -> LocalScore:
        """A score that needs counts, which is OE1's default, becomes BIC."""
        score = score if isinstance(score, LIKELIHOOD_SCORES) else BIC()
        return self if score == self.score else FlexibleScore(self.table, score)

    # The scores of families

    def _nats(
        self, children: Positions, parents: Positions, rounded: Rounding, *, with_each: bool
    ) -> Floats:
        if not with_each:
            return self._choices(children, parents, rounded).scores[:, None]
        found = np.zeros((len(children), self.n))
        for part in batches(len(children), self.n * (parents.shape[1] + 1)):
            members = np.column_stack([children[part], parents[part]])
            rows, added = np.nonzero((members[:, :, None] != self.variables).all(axis=1))
            larger = ascending(np.column_stack([members[rows, 1:], added]))
            found[part][rows, added] = self._choices(members[rows, 0], larger, rounded).scores
        return found

    def _choices(self, children: Positions, parents: Positions, rounded: Rounding) -> Choices:
        sizes = Sizes._make(x[:, 0] for x in Sizes.of(self.design, parents))
        of_parameter = rounded(self._costs.of_parameter[children])
        of_edges = sizes.n_parents * rounded(np.array(self._costs.of_parent))
        of_skew = self._costs.of_skew(children[:, None], parents).sum(axis=1)
        # Without parents, or with one nominal parent of a nominal child, the forms are one model.
        is_table = (sizes.n_continuous == 0) & (sizes.n_parents <= self._is_nominal[children])
        is_table &= ~self._is_continuous[children]

        additive, other = np.full((2, len(children)), -np.inf)
        is_curved = np.zeros(parents.shape, np.bool_)
        if len(rows := np.flatnonzero(self._may_be_additive(children, sizes) & ~is_table)):
            additive[rows], is_curved[rows] = self._additive(children[rows], parents[rows], rounded)
            n_parameters = sizes.n_columns * self._costs.n_logits[children]
            n_parameters += self._n_further_parameters[children]
            additive -= n_parameters * of_parameter + of_edges + of_skew

        # No table's likelihood is above 0.
        with np.errstate(over="ignore", invalid="ignore"):
            n_cells = np.append(self.table.arities, 1.0)[parents].prod(axis=1)
            is_hopeless = -n_cells * (self.table.arities[children] - 1) * of_parameter < additive
        if len(rows := np.flatnonzero(self._may_be_table(children, parents) & ~is_hopeless)):
            other[rows] = rounded(self._counted.precise(children[rows], parents[rows]))
        additive[is_table] = other[is_table]

        if len(rows := np.flatnonzero(self._may_be_conditional(children, sizes))):
            n_parameters = sizes.n_combinations * (sizes.n_continuous + 2)
            penalties = n_parameters * of_parameter + of_edges + of_skew
            offsets = (rounded(self._offsets[children]) - penalties)[rows]
            found = self._conditional(children[rows], parents[rows], additive[rows] - offsets)
            other[rows] = rounded(found) + offsets
        return Choices(additive, is_curved, other)

    def _additive(
        self, children: Positions, parents: Positions, rounded: Rounding
    ) -> tuple[Floats, Flags]:
        """The log-likelihoods less the costs of the bends, and which parents have those."""
        gains, bend_costs = self._gains(children, parents)
        # Each determinant is rounded by itself, so that equivalent graphs tie.
        joint = gains.given + self._halves[children] - gains.of_lines
        straight = rounded(gains.given) - rounded(joint) + rounded(self._offsets[children])
        likelihoods = np.array([straight, straight + rounded(gains.of_curves - gains.of_lines)])
        np.minimum(likelihoods, 0.0, out=likelihoods, where=~self._is_continuous[children])

        terms = self._terms(parents, gains.is_curved)
        sizes = Sizes.of(self.design, parents)
        sizes = sizes._replace(n_columns=self.design.term_widths[terms].sum(axis=1) + 1.0)
        is_curved = gains.is_curved & self._may_be_additive(children, sizes)[:, None]
        if len(rows := np.flatnonzero(self._is_nominal[children])):
            for line, own in zip(
                likelihoods, (parents, self._terms(parents, is_curved)), strict=True
            ):
                line[rows] = rounded(
                    self._logistic(children[rows], own[rows], line[rows], rounded is np.asarray)
                )
        straight, bent = likelihoods
        bent -= rounded(np.where(is_curved, bend_costs, 0.0).sum(axis=1))
        pays = is_curved.any(axis=1) & (bent > straight)
        return np.where(pays, bent, straight), is_curved & pays[:, None]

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

    def _logistic(
        self, children: Positions, terms: Positions, estimates: Floats, exactly: bool
    ) -> Floats:
        found, sets = np.empty(len(children)), unpadded(terms)
        for sample, rows in self.samples.split(children):
            fits = sample.damped_logistic.fits(
                [(children.item(x), sets[x]) for x in rows], exactly=exactly
            )
            found[rows] = [fit.log_likelihood for fit in fits]
        return found

    def _conditional(self, children: Positions, parents: Positions, to_beat: Floats) -> Floats:
        found, sets = np.empty(len(children)), unpadded(parents)
        for sample, rows in self.samples.split(children):
            families = [(children.item(x), sets[x]) for x in rows]
            found[rows] = sample.guarded.above(families, to_beat[rows])
        return found

    def _terms(self, parents: Positions, is_curved: Flags) -> Positions:
        return ascending(np.hstack([parents, np.where(is_curved, self.n + parents, -1)]))

    def _may_be_additive(self, children: Positions, sizes: Sizes) -> Flags:
        n_logits = (self._costs.n_logits * self._is_nominal)[children]
        is_small = sizes.n_columns * n_logits <= self._max_coefficients
        return np.asarray(is_small & (sizes.n_columns <= self._max_columns[children]))

    def _may_be_table(self, children: Positions, parents: Positions) -> Flags:
        has_numbers = np.append(self._is_continuous, False)[parents].any(axis=1)
        return np.asarray(~self._is_continuous[children] & ~has_numbers)

    def _may_be_conditional(self, children: Positions, sizes: Sizes) -> Flags:
        is_small = sizes.n_combinations * (sizes.n_continuous + 1) <= self._max_columns[children]
        is_split = self._is_continuous[children] & (sizes.n_combinations > 1)
        return np.asarray(is_split & is_small & self._fits)

    @cached_property
    def _n_further_parameters(self) -> Floats:
        """Beside the coefficients: a variance, or the thresholds but one."""
        arities = self.table.dataset.arities
        return np.where(self._is_continuous, 1.0, np.where(self._is_nominal, 0.0, arities - 2.0))

    @cached_property
    def _halves(self) -> Floats:
        """For each number, half its rows times the logarithm of its standardised variance."""
        variances = np.array([x.covariance.diagonal() for x in self.samples.distinct])
        own = np.maximum(variances[self.samples.place_of, self.design.starts], VARIANCE_FLOOR)
        return np.where(self._is_nominal, 0.0, self.samples.totals / 2 * np.log(own))

    @cached_property
    def _offsets(self) -> Floats:
        """Each variable's log-likelihood without parents, in its own units, plus its `_halves`."""
        scales = np.ones(self.n)
        scales[~self._is_nominal] = self.design.scales
        found = self.table.log_slopes - self.samples.totals * (np.log(scales) + LOG_TWO_PI_E / 2)
        if len(discrete := self.variables[~self._is_continuous]):
            alone = self._counted.under(LogLikelihood()).precise(
                discrete, padded([()] * len(discrete))
            )
            found[discrete] = alone + self._halves[discrete]
        return np.asarray(found)

    @cached_property
    def _counted(self) -> CountedScore:
        return CountedScore(self.table, self.score)

    # Estimates of what one more parent adds

    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        hoped = self.estimated_additions(children, parents)
        return self._screened(children, parents, hoped, wanted)

    def estimated_additions(self, children: Positions, parents: Positions) -> Integers:
        """The additive form keeps its curves as they are, and is estimated from the covariance."""
        choices = self._choices(children, parents, self._on_grid)
        sizes = Sizes.of(self.design, parents, with_each=True)
        profits = np.maximum(*self._profits(children, parents, choices.is_curved))
        hoped = choices.additive[:, None] + profits
        hoped[~self._may_be_additive(children[:, None], sizes)] = -np.inf
        is_close = (set_sizes(parents) < 2) | (choices.other > choices.additive - _FAR_BEHIND)
        if len(rows := np.flatnonzero(self._may_be_table(children, parents) & is_close)):
            tables = self._counted.additions(children[rows], parents[rows]) / self._counted.scale
            tables[:, self._is_continuous] = -np.inf
            hoped[rows] = np.maximum(hoped[rows], tables)
        np.maximum(hoped, self._conditional_additions(children, parents, sizes), out=hoped)
        return self._with_own(children, parents, self._whole(hoped), self._whole(choices.scores))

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

    def _conditional_additions(
        self, children: Positions, parents: Positions, sizes: Sizes
    ) -> Floats:
        costs, sets, column = self._costs, unpadded(parents), children[:, None]
        is_split = self._may_be_conditional(column, sizes)
        found = np.full(is_split.shape, -np.inf)
        rows = np.flatnonzero(is_split.any(axis=1))
        for sample, places in self.samples.split(children[rows]):
            own = rows[places].tolist()
            found[own] = sample.guarded.additions([(children.item(x), sets[x]) for x in own])
        found -= sizes.n_combinations * (sizes.n_continuous + 2) * costs.of_parameter[column]
        found -= sizes.n_parents * costs.of_parent + costs.of_skew(column, self.variables)
        found -= costs.of_skew(column, parents).sum(axis=1, keepdims=True)
        return np.where(is_split, found + self._offsets[column], -np.inf)

    # For annealing

    def subsample(self) -> LocalScore | None:
        sample = self.table.subsample(counted=False)
        return None if sample is None else FlexibleScore(sample, self.score)

    def linearised(self) -> LocalScore | None:
        return SketchScore(self.table, self.score, self._costs)

    def gaussian(self) -> Gaussian | None:
        """The part of the score that has only lines."""
        if self._is_nominal.any():
            return None
        samples, n, costs = self.samples, self.n, self._costs
        covariances = np.array([each.covariance[:n, :n] for each in samples.distinct])
        limits = np.minimum(self._max_columns - 1, n).astype(np.int32)
        edges = costs.of_skew(self.variables[:, None], self.variables)
        edges += costs.of_parameter[:, None] + costs.of_parent
        rows = samples.place_of, samples.totals
        return Gaussian(covariances, *rows, limits, edges, VARIANCE_FLOOR, self._departures)

    def _departures(self, dag: Dag) -> Flags:
        """Who has a curve or a table, or would gain by a further parent that is a curve."""
        parents, variables = padded(dag), self.variables
        choices = self._choices(variables, parents, self._on_grid)
        found = choices.is_curved.any(axis=1) | (choices.other > choices.additive)
        if len(ordinal := variables[~self._is_continuous]):
            # Lines may promise a near copy more than it has to gain.
            found[ordinal] |= self._additive(ordinal, parents[ordinal], np.asarray)[0] >= 0
        if self.design.n_bends.any():
            as_line, as_curve = self._profits(variables, parents, choices.is_curved)
            children, added = np.argwhere(as_curve > np.maximum(as_line, 0)).T.astype(np.int32)
            found[children[~self._costs.are_artefacts(children, added)]] = True
        return np.asarray(found)

    def has_interactions(self, children: Positions, parents: Positions) -> Flags:
        found = self._is_continuous[children]
        found[found] = ~self._choices(children[found], parents[found], self._on_grid).is_additive
        return np.asarray(found)

    def seconds(self, children: Positions, parents: Positions, *, each: bool = False) -> Floats:
        """Fitted to timings on one core, and right within a factor of about two."""
        sizes = Sizes._make(x[:, 0] for x in Sizes.of(self.design, parents))
        n_parents, n_numbers, n_columns, n_groups = sizes
        n_rows, n_sums, n_logits = self.n_rows, (n_numbers + 2) ** 2, self._costs.n_logits[children]
        of_gains = 3e-5 + 8e-8 * (n_columns + 3 * n_numbers + n_logits) ** 2
        if each:
            # Any further nominal parent splits the rows.
            split = sizes._replace(n_combinations=np.maximum(n_groups, 1 + self._is_nominal.any()))
            of_states = n_groups * (4e-5 + 3e-8 * n_sums * self.design.first_bend)
            of_screen = 6e-4 + 2e-9 * n_rows * self.design.first_bend + of_states
            return np.asarray(3 * of_gains + self._may_be_conditional(children, split) * of_screen)
        of_groups = self._may_be_conditional(children, sizes) * (2e-4 + 2e-9 * n_rows * n_sums)
        size = n_logits * n_columns
        of_step = (
            2e-5 + n_rows * (1e-8 * n_logits + 4e-9 * size + 4e-11 * size**2) + 5e-11 * size**3
        )
        is_fitted = self._is_nominal[children] & ((n_numbers > 0) | (n_parents > 1))
        is_fitted &= self._may_be_additive(children, sizes) & self._fits
        return np.asarray(of_gains + of_groups + is_fitted * 18 * of_step)

    # For the exhaustive searches

    def level_seconds(self, n_families: float, n_parents: int) -> float:
        """Each variable with the next few is typical. In bulk, a family takes a fifth as long."""
        parents = ascending((self.variables[:, None] + np.arange(1, n_parents + 1)) % self.n)
        return n_families * float(self.seconds(self.variables, parents).mean()) / 5

    def level_scorer(self, may_prune: Flags) -> LevelScorer:
        return _Levels(self, may_prune)

    def ceilings(self, children: Positions, parents: Positions) -> Floats:
        """No superset of each family scores more, since no form is cheaper than that of lines."""
        sizes, costs = Sizes.of(self.design, parents), self._costs
        least = (sizes.n_columns[:, 0] - 1) * (costs.n_logits * costs.of_parameter)[children]
        least += set_sizes(parents) * costs.of_parent
        return np.asarray(self._highest_likelihoods[children] - least)

    @cached_property
    def _highest_likelihoods(self) -> Floats:
        """That of a number is known only where no family can take the conditional form."""
        found = np.where(self._is_continuous, np.inf, 0.0)
        if not self._is_nominal.any() and self.n <= _MAX_FOR_CEILINGS:
            terms = np.arange(2 * self.n, dtype=np.int32)
            for x in np.flatnonzero(self._is_continuous).tolist():
                sample, others = self.samples.of(x), terms[None, terms % self.n != x]
                sample.add_bends(self.variables)
                (left,) = sample.linear.families(self.variables[[x]], others).residual
                found[x] = self._offsets[x] - sample.total / 2 * left
        return np.asarray(found)


class SketchScore(FlexibleScore):
    """A stand-in that fits nothing: it estimates logistic regressions, and splits no number."""

    _fits = False

    def __init__(self, table: PackedTable, score: Score, costs: Costs) -> None:
        super().__init__(table, score, costs)
        # The sketch will be fitted, and its children with many states must share the time for that.
        n_slow = np.count_nonzero(self.design.arities > _MANY_STATES)
        self._max_coefficients = MAX_COEFFICIENTS / max(int(n_slow), 1)

    def linearised(self) -> None:
        return None

    def _logistic(
        self, children: Positions, terms: Positions, estimates: Floats, exactly: bool
    ) -> Floats:
        n_columns = self.design.term_widths[terms].sum(axis=1) + 1
        n_slow = np.maximum(n_columns * self._costs.n_logits[children] - _QUICK_COEFFICIENTS, 0)
        return np.asarray(estimates - n_slow * self._costs.of_parameter[children])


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
