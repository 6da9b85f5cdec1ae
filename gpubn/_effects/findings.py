"""One strategy's estimate, as the figures that a paper gives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpubn._effects import intervals
from gpubn._effects.estimators import Estimate, Means, estimate
from gpubn._effects.identification import Strategy
from gpubn._effects.intervals import Contrast, Pair, Sensitivity
from gpubn._effects.study import Study
from gpubn._errors import GpubnError
from gpubn._regression.design import centres_and_sds

UNKNOWN = Contrast(math.nan, math.nan, math.nan, math.nan)


class Findings:
    """A state is given by its place among the study's, and a subgroup likewise, from 1."""

    def __init__(
        self, study: Study, strategy: Strategy, *, is_main: bool, has_interval: bool
    ) -> None:
        self.strategy, self._study, self._has_interval = strategy, study, has_interval
        if strategy.is_reversed:
            self.found = _no_effect(study)
        else:
            self.found = estimate(study, strategy, with_curve=is_main and study.has_doses)
        self._means = means = self.found.means
        if means and len(study.states) == 2:
            self._means = means._replace(
                values=np.vstack([1 - means.values, means.values]),
                covariance=means.covariance.repeat(2, axis=0),
            )

    def pair(self, state: int = -1, subgroup: int = 0) -> Pair:
        means, own = self._means, slice(2 * subgroup, 2 * subgroup + 2)
        assert means is not None
        are_risks = self._study.is_probability and not self._study.has_doses
        sizes = means.sizes[own] if are_risks and not self.strategy.is_reversed else None
        return Pair(
            means.values[state, own],
            means.covariance[state, own, own],
            means.dofs[subgroup],
            sizes,
            self._study.rise,
        )

    def knows(self, subgroup: int) -> bool:
        return self._means is not None and subgroup not in self.found.apart

    def contrast(self, state: int = -1, subgroup: int = 0) -> Contrast:
        found = self.with_interval(state, subgroup)
        return found if self._has_interval else UNKNOWN._replace(estimate=found.estimate)

    def with_interval(self, state: int = -1, subgroup: int = 0) -> Contrast:
        """The contrast, whether or not its interval is to be shown."""
        if not self.knows(subgroup):
            return UNKNOWN
        study, pair = self._study, self.pair(state, subgroup)
        if (
            study.estimand.contrast == "ratio"
            and not study.is_probability
            and pair.means.min() <= 0
        ):
            raise GpubnError(
                f"A ratio needs two means above 0, and those of {study.estimand.outcome} are "
                f"{pair.means[0]:.3g} and {pair.means[1]:.3g}. Leave out contrast=."
            )
        found = intervals.contrasted(pair, study.estimand.contrast)
        if study.is_probability and study.estimand.contrast == "difference":
            found = found._replace(low=max(found.low, -1.0), high=min(found.high, 1.0))
        return found

    def records(self, *, every_state: bool) -> Iterator[dict[str, Any]]:
        """The rows of an effect's table."""
        study = self._study
        subgroups = dict(enumerate(study.subgroups.values(), 1)) or {0: None}
        states = list(enumerate(study.states))
        if not every_state or (study.subgroups and len(states) == 2):
            states = states[-1:]
        for subgroup, label in subgroups.items():
            for at, state in states:
                means = self.pair(at, subgroup).asked if self.knows(subgroup) else [math.nan] * 2
                yield {
                    "adjustment": self.strategy.adjustment,
                    **({"subgroup": label} if subgroup else {}),
                    "state": state,
                    "reference": means[0],
                    "treated": means[1],
                    **self.contrast(at, subgroup)._asdict(),
                }

    @property
    def is_estimated(self) -> bool:
        return self._means is not None and not self.strategy.is_reversed

    def interaction(self) -> float | None:
        """With several states, the least of their p-values, by Bonferroni's rule."""
        study = self._study
        subgroups = [x for x in range(1, len(study.subgroups) + 1) if x not in self.found.apart]
        if not (self._means and self.is_estimated and subgroups[1:]):
            return None
        own = (2 * np.array(subgroups)[:, None] + [0, 1]).ravel()
        chances = [
            intervals.interaction(
                [self.pair(state, x) for x in subgroups],
                self._means.covariance[state][own[:, None], own],
                study.estimand.contrast,
            )
            for state in range(-len(study.outcomes), 0)
        ]
        return None if np.isnan(chances).any() else min(min(chances) * len(chances), 1.0)

    def sensitivity(self) -> Sensitivity:
        """A front door expects a hidden confounder, and so has none."""
        study = self._study
        if not (self._means and self.is_estimated) or self.strategy.front_door:
            return Sensitivity()
        seen = study.outcomes[-1:, study.observed], study.units.weights[study.observed]
        sd = None if study.is_probability else centres_and_sds(*seen)[1].item()
        found = intervals.sensitivity(self.pair(), sd, self._means.bias_scales[-1])
        return found if self._has_interval else found._replace(e_value_of_limit=None)

    def balance(self) -> pd.DataFrame | None:
        if not (self._means and self.is_estimated):
            return None
        names = pd.Index(self.strategy.adjustment, dtype=object, tupleize_cols=False)
        return pd.DataFrame(self._means.balance, names, ["before", "after"])

    def overlap(self) -> pd.DataFrame | None:
        bins = self.found.histogram
        return (
            None
            if bins is None
            else pd.DataFrame(bins, columns=["low", "high", "reference", "treated"])
        )

    def curve(self) -> pd.DataFrame | None:
        if not (self._means and (n_doses := len(self.found.doses))):
            return None
        means = self._means.values[-1, -n_doses:]
        errors = np.sqrt(self._means.covariance[-1].diagonal()[-n_doses:])
        margins = intervals.quantile(self._means.dofs[0]) * errors if self._has_interval else np.nan
        limits = (0, 1) if self._study.is_probability else (-np.inf, np.inf)
        low, high = (means - margins).clip(*limits), (means + margins).clip(*limits)
        return pd.DataFrame({"dose": self.found.doses, "mean": means, "low": low, "high": high})


def _no_effect(study: Study) -> Estimate:
    """Where the outcome causes the treatment, every mean is the one that the rows have."""
    weights, rows = study.units.weights * study.observed, [study.observed]
    if study.subgroups:
        rows += [study.subgroups_of(study.values) == at for at in study.subgroups]
    means = np.column_stack([np.average(study.outcomes, 1, weights * own) for own in rows]).repeat(
        2, 1
    )
    n_lines, n_means = means.shape
    zeros, ones = np.zeros((n_lines, n_means, n_means)), np.ones(n_means)
    population = study.population.replace("auto", "ate")
    return Estimate(
        Means(means, zeros, ones, ones, np.zeros(n_lines), np.zeros((0, 2))), population, {}
    )
