"""The doubly robust estimator of the outcome's means, and their covariance.

A regression predicts every row's outcome under a setting of the treatment. The weighted residuals
of the rows that had that setting then correct the mean, so one of the two models may be wrong. Each
row's influence on the mean, through its weight and through the regression, gives the covariance.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Floats
from gpubn._effects.front_door import FrontDoor
from gpubn._effects.identification import Strategy
from gpubn._effects.regressions import Regressions
from gpubn._effects.study import Study
from gpubn._effects.weighting import Question, Weighting, weighting_of
from gpubn._names import Name
from gpubn._table import FEW_VALUES, Scale

# So many degrees of freedom make Student's t normal.
_PLENTY = 1e9
# So many rows show whether a number has few values. From this difference on, one of them matters.
_FIRST_LOOK, _IMBALANCED = 1000, 0.25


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
    bias_scales: Floats
    # [variable, (before, after)].
    balance: Floats


class Estimate(NamedTuple):
    # None if the groups do not overlap.
    means: Means | None
    population: str | None
    lacking: dict[str, float]
    histogram: Floats | None = None
    doses: Sequence[float] = ()
    # The variable that tells the groups apart best, if any.
    strongest: Sequence[Name] = ()
    # Whether the rows without an outcome count in the population.
    counts_all: bool = True
    # The subgroups, counted from 1, in which the groups do not overlap.
    apart: Sequence[int] = ()


def estimate(study: Study, strategy: Strategy, *, with_curve: bool) -> Estimate:
    regressions = Regressions(study, strategy.adjustment)
    mediators = study.positions(strategy.front_door)
    first, draws, apart = None, list[Means](), list[int]()
    for values in study.imputations:
        regressions.values = values
        weighting = weighting_of(regressions, first)
        first, curve = first or weighting, weighting.curve() if with_curve else []
        if first.population is None:
            break
        if study.subgroups and strategy.adjustment and not draws:
            places = study.subgroups_of(values)
            apart = [k for k, at in enumerate(study.subgroups, 1) if first.are_apart(places == at)]
        draws.append(_means(regressions, weighting, mediators, curve))
    assert first is not None
    return Estimate(
        _pooled(draws) if draws else None,
        first.population,
        first.lacking,
        first.histogram() if strategy.adjustment else None,
        [float(question.setting) for question in curve],
        [study.names[at] for at in regressions.strongest("treated")[:1]],
        bool(first.kept.all()),
        apart,
    )


def _means(
    regressions: Regressions, weighting: Weighting, mediators: Sequence[int], curve: list[Question]
) -> Means:
    study, values, pairs = regressions.study, regressions.values, [weighting.pair(True)]
    if study.subgroups:
        places = study.subgroups_of(values)
        pairs += (weighting.pair(places == at) for at in study.subgroups)
    lines = (
        _of_line(regressions, mediators, at, pairs, curve) for at in range(len(study.outcomes))
    )
    means, covariance, sizes, dofs, biases = map(np.array, zip(*lines, strict=True))
    if study.is_probability:
        means = means.clip(0, 1)
        means /= means.sum(axis=0) if len(means) > 1 else 1
    balance = [
        _balance(weighting, values[at], study.basis.scales[at]) for at in regressions.adjusted
    ]
    return Means(means, covariance, sizes[-1], dofs[-1], biases, np.reshape(balance, (-1, 2)))


def _balance(weighting: Weighting, values: Floats, scale: Scale | None) -> tuple[float, float]:
    """A few numbers may be codes, whose mean hides how unequally the groups have each."""
    found = weighting.balance(values, is_number=scale is not None)
    if scale is None or len(np.unique(values[:_FIRST_LOOK])) > FEW_VALUES:
        return found
    by_value = weighting.balance(
        np.unique(values, return_inverse=True)[1].astype(float), is_number=False
    )
    return by_value if abs(by_value[0]) > max(2 * abs(found[0]), _IMBALANCED) else found


def _of_line(
    regressions: Regressions,
    mediators: Sequence[int],
    at: int,
    pairs: list[list[Question]],
    curve: list[Question],
) -> tuple[ArrayLike, ...]:
    """The first five fields of `Means`, for one line of the outcome."""
    study, units = regressions.study, regressions.units
    door = FrontDoor(regressions, mediators, at) if mediators else None
    line = door.expected if door else study.outcomes[at]
    logistic = study.is_probability and not door and bool(np.ptp(line[study.observed]))
    model = regressions.of_outcome(at, line, logistic=logistic)
    means, influences, sizes = [], [], []

    def answer(question: Question) -> Floats:
        """Returns the share that each row's outcome has in the mean."""
        setting, population, weights = question
        predicted = model.under(setting)
        level, correction = population @ predicted.means, weights @ model.residuals
        pull = model.pull((population, predicted), (-weights, model.own))
        shares = weights + model.shares(pull)
        influence = population * (predicted.means - level) + shares * model.residuals
        influence += (door.influence(shares) if door else 0) - weights * correction
        # Without a single event, a group's risk is exactly 0.
        own = line[weights != 0]
        means.append(level + correction if np.ptp(own) else own[0])
        influences.append(np.append(units.summed(influence), model.shrinkage(pull)))
        sizes.append(1 / np.sum(units.summed(weights) ** 2))
        return shares

    # A risk's variance follows from the risk, and is not estimated apart.
    is_binomial = study.is_probability and not (study.n_clusters or study.has_doses)
    dofs: list[float] = []
    for pair in pairs:
        reference, treated = map(answer, pair)
        if not dofs:
            spread = np.sum((treated - reference) ** 2 / units.weights)
        dofs.append(_PLENTY if is_binomial else units.dof(treated - reference))
    for question in curve:
        answer(question)
    bias = np.sqrt(model.noise * spread * units.weights[study.observed].sum())
    matrix = np.array(influences)
    covariance = matrix @ matrix.T + np.diag(study.event_size**2 / np.array(sizes) ** 2)
    return means, covariance, sizes, dofs, bias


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
