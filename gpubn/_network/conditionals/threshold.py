"""The threshold model (ordered probit) of an ordinal variable.

A latent number is the sum of the parents' effects and a standard normal noise. The state is the
number of thresholds that it passes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import FamilyData, FitOptions
from gpubn._network.conditionals.errors import Curvature
from gpubn._network.conditionals.regression import (
    DiscreteRegression,
    Inputs,
    check_child,
    discrete_ridge,
    doubt_rows,
    doubt_separation,
    finite_array,
    pooled_rows,
    saved_terms,
)
from gpubn._network.conditionals.table import checked_support
from gpubn._network.conditionals.terms import Values, nearest_state
from gpubn._network.labels import labels
from gpubn._regression.censored import Intervals, fit_thresholds, log_interval
from gpubn._table import Variable

# About so many log-odds go to one unit of a probit.
_LOG_ODDS = 1.7
# A state with less weight is topped up to this by an average row, so that it stays possible.
_LEAST_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class Threshold(DiscreteRegression):
    """It has one row of coefficients, whose intercept is 0."""

    # Ascending, one between each two states.
    thresholds: Floats

    @property
    def form(self) -> str:
        return "threshold"

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.arities, len(self.thresholds) + 1

    @classmethod
    def fit(cls, form: str, data: FamilyData, options: FitOptions) -> Self:
        rows, support = pooled_rows(data)
        child, codes, weights = data.family[-1], rows.values[-1], rows.weights
        inputs = Inputs.of(data.terms, rows)
        doubt_rows(data, inputs.matrix, rows)
        n_bytes = 64.0 * (len(inputs.matrix) + child.arity) * len(codes)
        require_memory(n_bytes, f"The threshold model of {child.name!r}", "Use fewer rows.")
        counts = np.bincount(codes, weights, child.arity)
        lacking = _LEAST_WEIGHT * min(weights.mean(), 1.0) - counts
        rare = np.flatnonzero(lacking > 0)
        average = inputs.matrix @ weights / weights.sum()
        ridge = discrete_ridge(options)
        slopes, thresholds = fit_thresholds(
            np.hstack([inputs.matrix, average[:, None].repeat(len(rare), axis=1)]),
            np.append(codes, rare).astype(np.float64),
            np.append(weights, lacking[rare]),
            child.arity,
            ridge * _LOG_ODDS**2,
        )
        doubt_separation(data, slopes * _LOG_ODDS, ridge)
        coefficients = inputs.in_units(slopes[None], np.zeros(1))
        thresholds, coefficients[0, 0] = thresholds - coefficients[0, 0], 0.0
        return cls(data.terms, coefficients, thresholds, support=support)

    @property
    def layout_of_errors(self) -> tuple[int, ...]:
        return 1, sum(self.widths) + len(self.thresholds)

    def curvature(self, inputs: Inputs, values: Sequence[Values], options: FitOptions) -> Curvature:
        codes, n_cuts, n_slopes = values[-1], len(self.thresholds), len(inputs.matrix)
        (means,), cuts = self.predictors(values, len(codes)), np.arange(n_cuts)[:, None]
        # A state without rows has no threshold of its own, and its neighbours share one.
        shown = np.flatnonzero(np.bincount(codes))
        places = np.searchsorted(shown, codes)
        below, above = np.append(-1, shown)[places], np.append(shown[:-1], n_cuts)[places]
        low, high = self._ends[below + 1] - means, self._ends[above + 1] - means
        lower, upper = (np.vstack([-inputs.matrix, cuts == x]) for x in (below, above))
        intervals = Intervals(lower, upper, low, high, log_interval(low, high))
        units = np.eye(n_slopes + n_cuts)
        units[:, :n_slopes] = np.vstack([inputs.units[1:, 1:], *[-inputs.units[0, 1:]] * n_cuts])
        slopes = np.pad(self.coefficients[0, 1:] * inputs.scales, (0, n_cuts))
        ridges = np.pad(np.full(n_slopes, discrete_ridge(options) * _LOG_ODDS**2), (0, n_cuts))
        return Curvature(intervals.information, intervals.products, units, slopes, ridges)

    @classmethod
    def from_json(cls, form: str, family: Sequence[Variable], entry: Mapping[str, Any]) -> Self:
        child, terms = family[-1], saved_terms(family, entry)
        check_child(child, form, continuous=False)
        layout, what = (1, sum(x.width for x in terms)), f"The coefficients of {child.name!r}"
        coefficients = np.pad(
            finite_array(entry.get("coefficients"), layout, what), ((0, 0), (1, 0))
        )
        what = f"The thresholds of {child.name!r}"
        thresholds = finite_array(entry.get("thresholds"), (child.arity - 1,), what)
        if (np.diff(thresholds) <= 0).any():
            raise GpubnError(f"{what} must ascend.")
        support = checked_support(family, entry.get("rows"))
        return cls(terms, coefficients, thresholds, support=support)

    def to_json(self) -> dict[str, Any]:
        coefficients, thresholds = self.coefficients[:, 1:].tolist(), self.thresholds.tolist()
        return super().to_json() | {"coefficients": coefficients, "thresholds": thresholds}

    def frame(self, family: Sequence[Variable]) -> pd.DataFrame:
        *parents, child = family
        cuts = [f"threshold {below}|{above}" for below, above in pairwise(child.states)]
        names = labels([*self.coefficient_names(parents)[1:], *cuts])
        return pd.DataFrame([np.append(self.coefficients[0, 1:], self.thresholds)], columns=names)

    def caption(self, family: Sequence[Variable]) -> str:
        return (
            "An ordered probit regression: the parents' effects and a standard normal noise add "
            "up to a number, which the thresholds cut into states."
        ) + self.reading_of_terms(family)

    def log_density(self, family: Sequence[Values]) -> Floats:
        (means,) = self.predictors(family, len(family[-1]))
        codes = nearest_state(family[-1], self.shape[-1])
        return log_interval(self._ends[:-1].take(codes) - means, self._ends[1:].take(codes) - means)

    def log_density_by_state(self, family: Sequence[Values], member: int) -> Floats:
        if member < len(self.terms):
            return super().log_density_by_state(family, member)
        ends = self._ends[:, None] - self.predictors(family, len(family[-1]))
        return log_interval(ends[:-1], ends[1:])

    def from_noise(self, parents: Sequence[Values], noise: Floats) -> Values:
        latent: Floats = self.predictors(parents, len(noise))[0] + noise
        return np.searchsorted(self.thresholds, latent)

    def draw(self, parents: Sequence[Values], out: Values, rng: np.random.Generator) -> None:
        out[:] = self.from_noise(parents, rng.standard_normal(len(out)))

    @cached_property
    def _ends(self) -> Floats:
        return np.concatenate([[-np.inf], self.thresholds, [np.inf]])
