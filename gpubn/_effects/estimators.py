"""Estimators of the outcome's mean under each treatment, and the bootstrap's interval."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import stdtrit

from gpubn._arrays import Floats
from gpubn._effects.estimand import Doses, Estimand, Groups, outcome_lines
from gpubn._effects.identification import Strategy
from gpubn._effects.nuisance import Regression, adjustment_terms
from gpubn._effects.study import Column, Study
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._notes import Level, Note
from gpubn._table import Dataset

_CONFIDENCE = 0.95
_PLENTY_OF_ROWS, _PLENTY_IN_A_STATE = 20_000, 2000
# A short table's resamples are fitted together, about so many of their rows at once.
_ROWS_AT_ONCE = 8192
# A row lacks overlap if a group is this many times rarer among rows like it than overall.
_RARER = 20
_SHARE_WITHOUT_OVERLAP = 0.05
_FEW_ROWS = 20
_LITTLE_VARIANCE_LEFT = 0.05


class Estimate(NamedTuple):
    """Each array has an entry for each state of the outcome, or one for its mean."""

    reference: Floats
    treated: Floats
    # NaN without resamples.
    low: Floats
    high: Floats
    doubts: list[Note]
    is_logistic: bool = False


def estimate(
    dataset: Dataset, estimand: Estimand, strategy: Strategy, n_resamples: int, seed: int
) -> Estimate:
    treatment, outcome, contrast, _ = estimand
    study = Study.of(dataset, [treatment, outcome, *strategy.adjustment, *strategy.front_door])
    outcomes, weights = outcome_lines(study.columns[outcome]), study.counts * study.weights
    if strategy.is_reversed:
        mean = np.average(outcomes, axis=1, weights=weights)
        return Estimate(mean, mean, np.zeros_like(mean), np.zeros_like(mean), [])

    is_probability = bool(np.isin(outcomes, (0, 1)).all())
    adjustment = [study.columns[name] for name in strategy.adjustment]
    inputs = Inputs(study.columns[treatment], adjustment, study.counts, is_probability)
    estimator: Estimator = back_door(inputs, contrast)
    if strategy.front_door:
        estimator = FrontDoor(inputs, contrast, [study.columns[x] for x in strategy.front_door])
    reference, treated = estimator.means(outcomes, weights[None])[:, 0]

    rng, total = np.random.default_rng(seed), study.counts.sum()
    n_drawn = _resample_size(study, [treatment, outcome, *strategy.front_door])
    differences, step = np.zeros((n_resamples, len(outcomes))), _ROWS_AT_ONCE // len(weights) or 1
    for start in range(0, n_resamples, step):
        drawn = rng.multinomial(n_drawn, study.counts / total, min(step, n_resamples - start))
        before, after = estimator.means(outcomes, drawn * study.weights)
        differences[start : start + step] = after - before
    margin = _margin(differences) * np.sqrt(n_drawn / total)
    low, high = treated - reference - margin, treated - reference + margin
    if is_probability:
        low, high = np.maximum(low, -1), np.minimum(high, 1)
    is_logistic = is_probability and not strategy.front_door
    return Estimate(reference, treated, low, high, estimator.doubts(weights), is_logistic)


def _resample_size(study: Study, names: Sequence[Name]) -> int:
    """As many as there are rows, unless fewer still hold plenty of each state of these columns.

    The spread of such smaller resamples scales with the root of their size, and they cost less.
    """
    total = study.counts.sum()
    sizes = np.concatenate([np.bincount(study.columns[x].codes, study.counts) for x in names])
    enough = max(_PLENTY_OF_ROWS, _PLENTY_IN_A_STATE * total / sizes[sizes > 0].min())
    return max(round(enough if enough < min(total, len(study.counts)) else total), 1)


def _margin(differences: Floats) -> Floats:
    """From the resamples' standard deviation, which 200 of them fix far better than their tails."""
    usable = differences[np.isfinite(differences).all(axis=1)]
    if len(usable) < 2:
        return np.full(differences.shape[1], np.nan)
    return np.asarray(stdtrit(len(usable) - 1, (1 + _CONFIDENCE) / 2) * usable.std(axis=0, ddof=1))


class Inputs(NamedTuple):
    treatment: Column
    adjustment: Sequence[Column]
    # The observations behind each row.
    counts: Floats
    # Whether the outcome's means are probabilities.
    logistic: bool


class Estimator(Protocol):
    def means(self, outcomes: Floats, weights: Floats) -> Floats:
        """[reference or treated, resample, line of the outcome], from `weights[resample, row]`.

        They are NaN for a resample that has lost a whole group.
        """

    def doubts(self, weights: Floats) -> list[Note]:
        """Notes on what these rows can hardly show."""


def back_door(inputs: Inputs, contrast: Groups | Doses) -> Estimator:
    if isinstance(contrast, Groups):
        return AugmentedWeighting(inputs, contrast)
    return DoseRegression(inputs, contrast)


class AugmentedWeighting:
    """Augmented inverse-probability weighting.

    A regression predicts every row's outcome in a group. The group's own residuals then correct
    the mean, each weighted by the inverse of its propensity. One of the two models may be wrong.
    """

    def __init__(self, inputs: Inputs, groups: Groups) -> None:
        treatment, adjustment, counts, logistic = inputs
        self._labels = [f"with {treatment.variable.name} = {value}" for value in groups.values]
        self._members = np.array([treatment.codes == code for code in groups.codes], np.float64)
        self._sizes = self._members @ counts
        terms = adjustment_terms(adjustment, counts, self._sizes.min())
        for label, size in zip(self._labels, self._sizes, strict=True):
            _require_rows(terms, size, label)
        self._models = [Regression(terms, logistic=logistic) for _ in groups.codes]
        self._propensity = Regression(terms, logistic=True)
        others = 1 - self._members.sum(axis=0)
        self._groups = np.vstack([*self._members, *[others] * bool(others.any())])

    def means(self, outcomes: Floats, weights: Floats) -> Floats:
        means, propensities = [], self._propensity.predict(self._groups, weights)
        for at, model in enumerate(self._models):
            own = weights * self._members[at]
            predicted, shares = model.predict(outcomes, own), own.sum(axis=1) / weights.sum(axis=1)
            # No row may stand for more than 2 / √size of its group.
            least = np.where(shares > 0, shares, 1)[:, None] / (2 * np.sqrt(self._sizes[at]))
            inverse = own / np.maximum(propensities[:, at], least)
            means.append(_average(predicted, weights) + _average(outcomes - predicted, inverse))
        return np.array(means)

    def doubts(self, weights: Floats) -> list[Note]:
        notes, shares = [], self._members @ weights / weights.sum()
        (propensities,) = self._propensity.predict(self._groups, weights[None])
        for at, (label, size) in enumerate(zip(self._labels, self._sizes, strict=True)):
            alone = np.average(propensities[at] < shares[at] / _RARER, weights=weights)
            if alone >= _SHARE_WITHOUT_OVERLAP:
                text = (
                    f"The groups hardly overlap: {alone:.0%} of the rows have almost no "
                    f"counterpart {label}. For them the estimate rests on the regression alone."
                )
                notes.append(Note(text, "poor_overlap", Level.DOUBT))
            if size < _FEW_ROWS:
                text = f"There are only {size:.0f} rows {label}, so the interval is rough."
                notes.append(Note(text, "few_rows", Level.DOUBT))
        return notes


class DoseRegression:
    """One regression on the treatment and the adjustment, averaged over the rows at each dose."""

    def __init__(self, inputs: Inputs, doses: Doses) -> None:
        treatment, adjustment, counts, logistic = inputs
        assert treatment.numbers is not None
        self._name, self._doses, numbers = treatment.variable.name, doses.values, treatment.numbers
        self._range = numbers.min(), numbers.max()
        if self._range[0] == self._range[1]:
            raise GpubnError(f"Every row has {self._name} = {numbers[0]:g}, so it shows no effect.")
        self._others = adjustment_terms(adjustment, counts, counts.sum())
        settings = [
            np.broadcast_to(x, len(numbers)) for x in doses.values or (numbers, numbers + 1)
        ]
        self._scores, *scores = _standard_scores(np.array([numbers, *settings]), counts)
        terms = np.vstack([self._others, self._scores])
        _require_rows(terms, counts.sum(), "with both the treatment and the outcome")
        self._settings = np.hstack([np.vstack([self._others, each]) for each in scores])
        self._model = Regression(terms, logistic=logistic)

    def means(self, outcomes: Floats, weights: Floats) -> Floats:
        predicted = self._model.predict(outcomes, weights, self._settings)
        means = np.array([_average(own, weights) for own in np.split(predicted, 2, axis=2)])
        means[:, [np.ptp(self._scores[own > 0]) == 0 for own in weights]] = np.nan
        return means

    def doubts(self, weights: Floats) -> list[Note]:
        notes, (low, high) = [], self._range
        if outside := [dose for dose in self._doses or () if not low <= dose <= high]:
            text = (
                f"In the rows, {self._name} runs from {low:g} to {high:g}, so the outcome at "
                f"{outside[0]:g} is an extrapolation."
            )
            notes.append(Note(text, "extrapolation", Level.DOUBT, [self._name]))
        model = Regression(self._others, logistic=False)
        expected = model.predict(self._scores[None], weights[None])[0, 0]
        left = np.average((self._scores - expected) ** 2, weights=weights)
        if left < _LITTLE_VARIANCE_LEFT:
            text = (
                f"The doses hardly overlap: the adjustment explains {1 - left:.0%} of the variance "
                f"of {self._name}, so little is left to show its effect."
            )
            notes.append(Note(text, "poor_overlap", Level.DOUBT, [self._name]))
        return notes


class FrontDoor:
    """Pearl's front-door formula, as two steps.

    The first gives each row the outcome to expect from its mediators, averaged over the treatments
    that rows like it get. The treatment's effect on that expectation is the effect sought.
    """

    def __init__(
        self, inputs: Inputs, contrast: Groups | Doses, mediators: Sequence[Column]
    ) -> None:
        treatment, adjustment, counts, logistic = inputs
        self._second = back_door(inputs._replace(logistic=False), contrast)
        self._is_discrete = isinstance(contrast, Groups)
        if treatment.numbers is None or self._is_discrete:
            self._treatments = (treatment.codes == np.unique(treatment.codes)[:, None]) * 1.0
            n_rows = (self._treatments @ counts).min()
        else:
            self._treatments = _standard_scores(treatment.numbers[None], counts)
            n_rows = counts.sum()
        self._terms = adjustment_terms([*mediators, *adjustment], counts, n_rows)
        self._usual = Regression(
            adjustment_terms(adjustment, counts, n_rows), logistic=self._is_discrete
        )
        if self._is_discrete:
            self._models = [Regression(self._terms, logistic=logistic) for _ in self._treatments]
        else:
            # Only in a linear model is the mean over treatments the value at their mean.
            terms = np.vstack([self._terms, self._treatments])
            self._models = [Regression(terms, logistic=False)]

    def means(self, outcomes: Floats, weights: Floats) -> Floats:
        usual = self._usual.predict(self._treatments, weights)
        if not self._is_discrete:
            others = np.broadcast_to(self._terms, (len(weights), *self._terms.shape))
            terms = np.concatenate([others, usual], axis=1)
            return self._second.means(self._models[0].predict(outcomes, weights, terms), weights)
        expected = np.zeros((len(weights), *outcomes.shape))
        for at, model in enumerate(self._models):
            expected += usual[:, [at]] * model.predict(outcomes, weights * self._treatments[at])
        return self._second.means(expected, weights)

    def doubts(self, weights: Floats) -> list[Note]:
        return self._second.doubts(weights)


def _average(values: Floats, weights: Floats) -> Floats:
    """[resample, line] from `values[resample, line, row]`; NaN where no row has any weight."""
    with np.errstate(invalid="ignore"):
        return np.asarray((values @ weights[:, :, None])[:, :, 0] / weights.sum(axis=1)[:, None])


def _standard_scores(numbers: Floats, weights: Floats) -> Floats:
    """Each row of `numbers`, on the scale that gives the first a mean of 0 and a variance of 1."""
    centred = numbers - np.average(numbers[0], weights=weights)
    return np.asarray(centred / (np.sqrt(np.average(centred[0] ** 2, weights=weights)) or 1))


def _require_rows(terms: Floats, n_rows: float, group: str) -> None:
    if n_rows < len(terms) + 2:
        raise GpubnError(
            f"There are {n_rows:,.0f} rows {group}, and this effect needs {len(terms) + 2}. "
            "Use more rows, or a graph that leaves fewer variables to adjust for."
        )
