"""The maximised log-likelihood less a cost for each parameter, in the one form that is named.

| child      | conditional form                       | additive form         |
| continuous | a regression for each combination      | one linear regression |
| discrete   | a table, with no continuous parent     | a logistic regression |
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._additions import BestAdditions, Wanted
from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import padded, unpadded, with_parent
from gpubn._local_score import Bounds, Gaussian, LocalScore
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.families import MAX_COEFFICIENTS, Sizes, max_columns
from gpubn._scoring.counted import CountedScore
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.rounded import RoundedScore, Rounding
from gpubn.scores import AIC, BIC, EBIC, LogLikelihood, Score

LIKELIHOOD_SCORES = (BIC, EBIC, AIC, LogLikelihood)
LOG_TWO_PI_E = math.log(2 * math.pi * math.e)
_MAX_FOR_CEILINGS, _SLOWNESS_OF_A_FIT = 100, 200
# Below so many logits times variables times rows, a search can afford to fit whatever it likes.
# A fit costs as much again as a thousand rows would.
_MIN_WORK_TO_LINEARISE, _OVERHEAD_ROWS = 5e5, 1000


class Batch(NamedTuple):
    """Families, each with every further parent in turn if `with_each`."""

    children: Positions
    parents: Positions
    sizes: Sizes
    rounded: Rounding
    with_each: bool

    def at(self, rows: Integers) -> Batch:
        children, parents, sizes = self.children[rows], self.parents[rows], self.sizes.at(rows)
        return self._replace(children=children, parents=parents, sizes=sizes)


class LikelihoodScore(RoundedScore):
    def __init__(self, table: PackedTable, score: Score, form: str) -> None:
        super().__init__(table, table.samples)
        self.score, self.form = score, form
        design, totals = self.design, self.samples.totals
        self.slowness = 1 if design.is_continuous.all() else _SLOWNESS_OF_A_FIT
        # Each is [variable, 1], so that it lines up with a batch.
        self._totals = totals[:, None]
        self._per_parameter = np.array([[score._parameter_cost(x)] for x in totals.tolist()])
        self._per_parent = np.array(score._edge_cost(self.n))
        # The log-likelihood of a column whose standardised residuals have the variance 1.
        self._offsets = np.zeros((self.n, 1))
        self._offsets[design.is_continuous, 0] = np.log(design.scales) + LOG_TWO_PI_E / 2
        self._offsets *= -self._totals
        self._offsets[:, 0] += table.log_slopes

    def under(self, score: Score) -> LocalScore:
        """A score that needs counts, which is OE1's default, becomes BIC."""
        score = score if isinstance(score, LIKELIHOOD_SCORES) else BIC()
        return self if score == self.score else LikelihoodScore(self.table, score, self.form)

    def bounds(self, allowed: Flags, *, tight: bool) -> Bounds | None:
        """In a Gaussian network, no parents explain more than all that a variable may have."""
        if not self.design.is_continuous.all() or self.n > _MAX_FOR_CEILINGS:
            return None
        others = padded([np.flatnonzero(row).tolist() for row in allowed])
        batch = Batch(self.variables, others, Sizes.of(self.design, others), self._on_grid, False)
        ceilings = self._whole(self._linear(batch) - 2 * self._per_parameter)[:, 0]
        none = np.zeros(self.n)
        return Bounds(ceilings + self.tolerance, none, np.full(self.n, 2, np.int32), none > 0)

    def gaussian(self) -> Gaussian | None:
        if not self.design.is_continuous.all():
            return None
        samples = self.samples
        covariances = np.array([each.covariance[:-1, :-1] for each in samples.distinct])
        max_parents = np.minimum(max_columns(samples.totals) - 1, self.n).astype(np.int32)
        costs = self._per_parameter + self._per_parent
        return Gaussian(
            covariances, samples.place_of, samples.totals, max_parents, costs, VARIANCE_FLOOR
        )

    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        """Logistic families are screened, and only the likeliest additions to them are fitted."""
        best = BestAdditions.empty(len(children), wanted)
        is_screened = ~self.design.is_continuous[children] & (self.form == "additive")
        others = children[~is_screened], parents[~is_screened]
        best.put(~is_screened, super().best_additions(*others, wanted))
        if is_screened.any():
            batch = children[is_screened], parents[is_screened]
            best.put(is_screened, self._screened(*batch, self.estimated_additions(*batch), wanted))
        return best

    def estimated_additions(self, children: Positions, parents: Positions) -> Integers:
        sizes = Sizes.of(self.design, parents, with_each=True)
        hoped = self._scores(Batch(children, parents, sizes, self._on_grid, True), screen=True)
        own = self.families(children, parents)
        return self._with_own(children, parents, self._whole(hoped), own)

    def linearised(self) -> LocalScore | None:
        n_logits = int(self.design.widths[~self.design.is_continuous].sum())
        work = n_logits * self.n * (self.n_rows + _OVERHEAD_ROWS)
        if self.form == "conditional" or work < _MIN_WORK_TO_LINEARISE:
            return None
        return LinearisedScore(self.table, self.score, self.form)

    def has_interactions(self, children: Positions, parents: Positions) -> Flags:
        return np.zeros(len(children), dtype=np.bool_)

    def seconds(self, children: Positions, parents: Positions, *, each: bool = False) -> Floats:
        return np.zeros(len(children))

    def level_seconds(self, n_families: float, n_parents: int) -> float:
        if (design := self.design).is_continuous.all():
            return super().level_seconds(n_families, n_parents)
        n_logits = design.widths * (~design.is_continuous & (self.form == "additive"))
        sizes = np.minimum(n_logits * (1 + n_parents * design.widths.mean()), MAX_COEFFICIENTS)
        return n_families * (1e-4 + self.n_rows * (1e-7 + 2e-10 * float(np.mean(sizes**2))))

    def _nats(
        self, children: Positions, parents: Positions, rounded: Rounding, *, with_each: bool
    ) -> Floats:
        sizes = Sizes.of(self.design, parents, with_each=with_each)
        return self._scores(Batch(children, parents, sizes, rounded, with_each))

    def _scores(self, batch: Batch, *, screen: bool = False) -> Floats:
        scores = np.empty(batch.sizes.n_parents.shape)
        is_continuous = self.design.is_continuous[batch.children]
        if len(rows := np.flatnonzero(is_continuous)):
            scores[rows] = self._of_numbers(batch.at(rows))
        if len(rows := np.flatnonzero(~is_continuous)):
            scores[rows] = self._of_states(batch.at(rows), screen)
        return scores

    def _of_numbers(self, batch: Batch) -> Floats:
        sizes, most = batch.sizes, max_columns(self._totals[batch.children])
        scores = self._linear(batch) - self._penalty(batch, sizes.n_columns + 1)
        scores[sizes.n_columns > most] = -np.inf
        if self.form == "conditional" and (is_split := sizes.n_combinations > 1).any():
            grouped = self._grouped(batch, np.flatnonzero(is_split.any(axis=1)))
            grouped -= self._penalty(batch, sizes.n_combinations * (sizes.n_continuous + 2))
            scores[is_split] = np.where(sizes.n_continuous + 1 <= most, grouped, -np.inf)[is_split]
        return scores

    def _of_states(self, batch: Batch, screen: bool) -> Floats:
        sizes = batch.sizes
        tables = np.where(sizes.n_continuous > 0, -np.inf, self._tables(batch))
        if self.form == "conditional":
            return tables
        # With one discrete parent at most, the two forms are the same model.
        is_table = (sizes.n_continuous == 0) & (sizes.n_combinations == sizes.n_columns)
        n_parameters = sizes.n_columns * self.design.widths[batch.children, None]
        is_eligible = sizes.n_columns <= max_columns(self._totals[batch.children])
        is_eligible &= (n_parameters <= MAX_COEFFICIENTS) | is_table
        fit = self._hoped_for if screen else self._logistic
        logistic = fit(batch, is_eligible & ~is_table) - self._penalty(batch, n_parameters)
        return np.where(is_table & is_eligible, tables, logistic)

    def _penalty(self, batch: Batch, n_parameters: Floats) -> Floats:
        per_parameter = batch.rounded(self._per_parameter[batch.children])
        per_parent = batch.rounded(self._per_parent)
        return np.asarray(n_parameters * per_parameter + batch.sizes.n_parents * per_parent)

    def _linear(self, batch: Batch) -> Floats:
        found, rounded = np.empty(batch.sizes.n_parents.shape), batch.rounded
        for sample, rows in self.samples.split(batch.children):
            regress = sample.linear.additions if batch.with_each else sample.linear.families
            given, residual = regress(batch.children[rows], batch.parents[rows])
            half = sample.total / 2
            terms = rounded(half * given) - rounded(half * (given + residual))
            found[rows] = terms.reshape(len(rows), -1)
        return found + rounded(self._offsets[batch.children])

    def _grouped(self, batch: Batch, rows: Integers) -> Floats:
        found = np.full(batch.sizes.n_parents.shape, -np.inf)
        families = list(zip(batch.children.tolist(), unpadded(batch.parents), strict=True))
        for sample, places in self.samples.split(batch.children[rows]):
            regress = sample.grouped.additions if batch.with_each else sample.grouped.families
            own = rows[places]
            found[own] = regress([families[x] for x in own.tolist()]).reshape(len(own), -1)
        return batch.rounded(found) + batch.rounded(self._offsets[batch.children])

    def _tables(self, batch: Batch) -> Floats:
        """With the penalty. A continuous parent counts as a constant here."""
        counted, families = self._counted, (batch.children, batch.parents)
        if batch.with_each:
            return batch.rounded(counted.additions(*families) / counted.scale)
        return batch.rounded(counted.precise(*families))[:, None]

    def _logistic(self, batch: Batch, is_wanted: Flags) -> Floats:
        found = np.full(is_wanted.shape, -np.inf)
        children, sets = batch.children.tolist(), unpadded(batch.parents)
        for sample, rows in self.samples.split(batch.children):
            places = [(int(rows[at]), y) for at, y in np.argwhere(is_wanted[rows]).tolist()]
            if batch.with_each:
                places = [(b, y) for b, y in places if y != children[b] and y not in sets[b]]
                sample.logistic.fits([(children[b], sets[b]) for b, _ in places])
                families = [(children[b], with_parent(sets[b], y)) for b, y in places]
            else:
                families = [(children[b], sets[b]) for b, _ in places]
            for place, fit in zip(places, sample.logistic.fits(families), strict=True):
                found[place] = fit.log_likelihood
        return batch.rounded(found)

    def _hoped_for(self, batch: Batch, is_wanted: Flags) -> Floats:
        """A generous guess at `_logistic` with each further parent, from Rao's score test."""
        found = np.full(is_wanted.shape, -np.inf)
        families = list(zip(batch.children.tolist(), unpadded(batch.parents), strict=True))
        for sample, rows in self.samples.split(batch.children):
            rows = rows[is_wanted[rows].any(axis=1)].tolist()
            own = [families[b] for b in rows]
            fitted = np.array([fit.log_likelihood for fit in sample.logistic.fits(own)])
            found[rows] = fitted[:, None] + 1.25 * sample.logistic.expected_gains(own)
        return np.where(is_wanted, batch.rounded(found), -np.inf)

    @cached_property
    def _counted(self) -> CountedScore:
        return CountedScore(self.table, self.score)


class LinearisedScore(LikelihoodScore):
    """A discrete child's indicators are regressed as if they were numbers, in the additive form.

    This is the degenerate Gaussian score of Andrews, Ramsey and Cooper (2019).
    """

    def linearised(self) -> None:
        return None

    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        return LocalScore.best_additions(self, children, parents, wanted)

    def _scores(self, batch: Batch, *, screen: bool = False) -> Floats:
        n_columns = batch.sizes.n_columns
        n_parameters = n_columns * self.design.widths[batch.children, None]
        scores = self._linear(batch) - self._penalty(batch, n_parameters)
        scores[n_columns > max_columns(self._totals[batch.children])] = -np.inf
        return scores
