"""The doubly robust estimator of the outcome's means, and their covariance.

A regression predicts every row's outcome under a setting of the treatment. The weighted residuals
of the rows that had that setting then correct the mean, so one of the two models may be wrong. Each
row's influence on the mean, through its weight and through the regression, gives the covariance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._effects.estimand import Groups
from gpubn._effects.identification import Strategy
from gpubn._effects.nuisance import Regression
from gpubn._effects.selection import Formula, Target, choose
from gpubn._effects.study import Study
from gpubn._effects.terms import TREATMENT
from gpubn._effects.weighting import (
    RARER,
    UNSUPPORTED,
    DoseResiduals,
    Propensities,
    Question,
    Weighting,
)
from gpubn._names import Name


class Means(NamedTuple):
    """The reference's and the treated mean in all rows, then in each subgroup; then a curve's."""

    # [line of the outcome, mean], and [line, mean, mean].
    values: Floats
    covariance: Floats
    # [mean]: how many equally weighted observations would be as precise.
    sizes: Floats
    # [pair]: the degrees of freedom of each difference.
    dofs: Floats
    # [line]: the bias that confounding would give if it explained all that is left of the outcome,
    # and half of the treatment (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022).
    biases: Floats
    # [variable, (before, after)].
    balance: Floats


class Estimate(NamedTuple):
    # None if the groups do not overlap.
    means: Means | None
    population: str | None
    lacking: dict[str, float]
    histogram: Floats | None = None
    doses: Sequence[float] = ()
    # The variables that tell the groups apart best.
    strongest: Sequence[Name] = ()
    # Whether the rows without an outcome count in the population.
    counts_all: bool = True


def estimate(study: Study, strategy: Strategy, *, with_curve: bool) -> Estimate:
    estimator = _Estimator(study, strategy)
    draws: list[Means] = []
    for values in study.imputations:
        weighting = estimator.weighting(values)
        if not draws:
            found = Estimate(
                None,
                weighting.population,
                weighting.lacking,
                weighting.histogram() if strategy.adjustment else None,
                [float(x.setting) for x in weighting.curve()] if with_curve else [],
                estimator.strongest(),
                bool(estimator.kept.all()),
            )
            if found.population is None:
                return found
        draws.append(estimator.means(values, weighting, with_curve=with_curve))
    return found._replace(means=_pooled(draws))


def _pooled(draws: list[Means]) -> Means:
    """Rubin's rules."""
    pooled = Means(*(np.mean(each, axis=0) for each in zip(*draws, strict=True)))
    if (n_draws := len(draws)) == 1:
        return pooled
    deviations = np.array([draw.values for draw in draws]) - pooled.values
    between = np.einsum("dlm,dln->lmn", deviations, deviations) * (1 + 1 / n_draws) / (n_draws - 1)
    covariance, n_means = pooled.covariance + between, 2 * len(pooled.dofs)
    differences = np.kron(np.eye(len(pooled.dofs)), [-1, 1])
    added, total = (
        np.einsum("pm,mn,pn->p", differences, x[-1, :n_means, :n_means], differences)
        for x in (between, covariance)
    )
    shares = added / np.where(total > 0, total, 1)
    dofs = 1 / (shares**2 / (n_draws - 1) + 1 / pooled.dofs)
    return pooled._replace(covariance=covariance, dofs=np.maximum(dofs, 1))


class _Estimator:
    """What is chosen on the first completion of the rows holds for the others."""

    def __init__(self, study: Study, strategy: Strategy) -> None:
        self._study, estimand = study, study.estimand
        self._inputs, self._mediators = map(
            study.positions, (strategy.adjustment, strategy.front_door)
        )
        self._modifier = study.positions([estimand.by])[0] if study.subgroups else None
        adjusts_clusters = estimand.cluster in [study.names[at] for at in self._inputs]
        self._units = study.units._replace(adjusts_clusters=adjusts_clusters)
        self._formulas: dict[object, Formula] = {}
        self._population = estimand.population
        self.kept: Flags = np.ones(len(study.observed), np.bool_)

    def weighting(self, values: Floats) -> Weighting:
        study, settings = self._study, self._study.estimand.settings
        is_first = not self._formulas
        regress = partial(self._regression, values, self._inputs)
        seen = self._seen(values, is_first=is_first)
        if not isinstance(settings, Groups):
            return DoseResiduals(study, settings, regress, seen, self.kept)
        found = Propensities(
            study, settings, regress, seen, self.kept, self._population, is_first=is_first
        )
        self._population = found.population or self._population
        return found

    def strongest(self) -> list[Name]:
        formula = self._formulas["treated"]
        return (
            [self._study.names[at] for at in formula.strongest()]
            if formula.variances.keys() - {((),)}
            else []
        )

    def _seen(self, values: Floats, *, is_first: bool) -> Floats:
        """Rows with an outcome stand for those without, unless some have no counterpart."""
        observed, weights = self._study.observed, self._units.weights
        line = observed.astype(np.float64)
        if (observed == self.kept).all():
            return line
        inputs = [TREATMENT, *self._inputs]
        chances = self._regression(values, inputs, "observed", line, True, True).chances
        least = np.average(observed, weights=weights) / RARER
        if is_first and np.average(chances < least, weights=weights) >= UNSUPPORTED:
            self.kept = observed
            return line
        return np.asarray(observed / np.maximum(chances, least))

    def _regression(
        self,
        values: Floats,
        inputs: Sequence[int],
        role: object,
        line: Floats,
        rows: Flags | bool,
        logistic: bool,
        also: Sequence[object] = (),
    ) -> Regression:
        target = Target(line, self._units.weights * rows, inputs, logistic)
        if role not in self._formulas:
            others = [self._formulas[x] for x in also if x in self._formulas]
            self._formulas[role] = choose(
                self._study.basis,
                values,
                target,
                self._units.clusters,
                also=others,
                modifier=self._modifier,
            )
        return Regression(self._formulas[role], values, target, self._units)

    def means(self, values: Floats, weighting: Weighting, *, with_curve: bool) -> Means:
        study, questions = self._study, weighting.pair(True)
        if study.subgroups:
            places = study.subgroups_of(values)
            questions += (x for at in study.subgroups for x in weighting.pair(places == at))
        n_pairs = len(questions) // 2
        questions += weighting.curve() if with_curve else []
        found = [self._of_line(values, at, questions, n_pairs) for at in range(len(study.outcomes))]
        means, covariance, sizes, dofs, biases = map(np.array, zip(*found, strict=True))
        if study.is_probability:
            means = means.clip(0, 1)
            means /= means.sum(axis=0) if len(means) > 1 else 1
        balance = [
            weighting.balance(values[at], is_number=study.basis.scales[at] is not None)
            for at in self._inputs
        ]
        return Means(means, covariance, sizes[-1], dofs[-1], biases, np.reshape(balance, (-1, 2)))

    def _of_line(
        self, values: Floats, at: int, questions: Sequence[Question], n_pairs: int
    ) -> tuple[Floats, Floats, Floats, Floats, float]:
        study, units = self._study, self._units
        line, logistic = study.outcomes[at], study.is_probability
        earlier: Callable[[Floats], Floats | float] = lambda _: 0.0  # noqa: E731
        if self._mediators:
            (line, earlier), logistic = self._through_mediators(values, at), False
        logistic = logistic and bool(np.ptp(line[study.observed]))
        inputs, also = [TREATMENT, *self._inputs], ("treated", "compared", "observed")
        model = self._regression(values, inputs, at, line, study.observed, logistic, also)

        means, influences, sizes, pairs = [], [], [], list[Floats]()
        for setting, population, weights in questions:
            predicted = model.under(setting)
            level, correction = population @ predicted.means, weights @ model.residuals
            pull = model.pull((population, predicted), (-weights, model.own))
            shares = weights + model.shares(pull)
            influence = population * (predicted.means - level) + shares * model.residuals
            influence += earlier(shares) - weights * correction
            # Without a single event, the mean is exactly none.
            own = line[weights != 0]
            means.append(level + correction if np.ptp(own) else own[0])
            influences.append(np.append(units.summed(influence), model.shrinkage(pull)))
            sizes.append(1 / np.sum(units.summed(shares) ** 2))
            if len(pairs) < 2 * n_pairs:
                pairs.append(shares)
        differences = [
            treated - reference for reference, treated in zip(pairs[::2], pairs[1::2], strict=True)
        ]
        weights = units.weights * study.observed
        spread = np.sum(differences[0] ** 2 / units.weights) * weights.sum()
        matrix = np.array(influences)
        dofs = np.array([*map(units.dof, differences)])
        return (
            np.array(means),
            matrix @ matrix.T,
            np.array(sizes),
            dofs,
            np.sqrt(model.noise * spread),
        )

    def _through_mediators(
        self, values: Floats, at: int
    ) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The first half of Pearl's front-door formula, and its influence on a weighted sum of it.

        It is the outcome to expect from a row's mediators, averaged over the treatments that rows
        like it get. The treatment's effect on that is the effect sought.
        """
        study, inputs = self._study, [TREATMENT, *self._inputs, *self._mediators]
        model = self._regression(
            values, inputs, ("door", at), study.outcomes[at], study.observed, False
        )
        usual = list(self._usual_treatments(values))
        predictions = [(chances, model.under(setting)) for setting, chances, _ in usual]

        def influence(shares: Floats) -> Floats:
            pull = model.pull(*((shares * chances, x) for chances, x in predictions))
            total = model.shares(pull) * model.residuals
            for (_, predicted), (_, _, moved) in zip(predictions, usual, strict=True):
                total += moved(shares * predicted.means)
            return total

        return np.sum([chances * x.means for chances, x in predictions], axis=0), influence

    def _usual_treatments(
        self, values: Floats
    ) -> Iterator[tuple[Floats | float, Floats | float, Callable[[Floats], Floats]]]:
        """Settings, their chances in each row, and the rows' influence on a sum of those."""

        def moved(model: Regression, sign: float, shares: Floats) -> Floats:
            return sign * model.shares(model.pull((shares, model.own))) * model.residuals

        doses, regress = values[TREATMENT], partial(self._regression, values, self._inputs)
        if self._study.has_doses:
            model = regress("treated", doses, self.kept, False)
            sd = np.sqrt(model.noise)
            for step in (-sd, sd):
                yield model.own.means + step, 0.5, partial(moved, model, 0.5 / step)
            return
        others, (first, *codes) = [], np.unique(doses).tolist()
        for code in codes:
            others.append(model := regress(("usual", code), (doses == code) * 1.0, True, False))
            yield code, model.own.means, partial(moved, model, 1)
        chances = 1 - np.sum([x.own.means for x in others], axis=0)
        yield first, chances, lambda shares: np.sum([moved(x, -1, shares) for x in others], axis=0)
