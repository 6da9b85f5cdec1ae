"""The threshold model (ordered probit) of an ordinal variable.

A latent number is the sum of the parents' effects and a standard normal noise. The state is the
number of thresholds that it passes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import FamilyData, FitOptions
from gpubn._network.conditionals.errors import Curvature, Parameters
from gpubn._network.conditionals.inputs import Inputs, Lines
from gpubn._network.conditionals.regression import (
    CurvatureOf,
    DiscreteRegression,
    check_child,
    discrete_inputs,
    discrete_ridge,
    doubt_separation,
    finite_array,
    saved_terms,
)
from gpubn._network.conditionals.table import checked_support
from gpubn._network.conditionals.terms import Values, nearest_state
from gpubn._network.labels import labels
from gpubn._regression.censored import (
    Bounded,
    Intervals,
    between_thresholds,
    fit_thresholds,
    log_interval,
)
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
        (inputs, support), child = discrete_inputs(data), data.family[-1]
        (centres, scales), summary = inputs.standard, inputs.summary
        counts = np.maximum(summary.counts, _LEAST_WEIGHT * min(summary.total / summary.n_rows, 1))
        rare = np.flatnonzero(lacking := counts - summary.counts).astype(np.uint8)
        average = (summary.means - centres) / scales * (not data.is_always_set)
        lines, ridge = average[:, None].repeat(len(rare), axis=1), discrete_ridge(options)
        slopes, thresholds = fit_thresholds(
            inputs.blocks.cached(partial(_bounded, child)),
            between_thresholds(lines, rare, lacking[rare], child.arity),
            counts,
            ridge * _LOG_ODDS**2,
        )
        doubt_separation(data, slopes * _LOG_ODDS, ridge)
        coefficients = inputs.standard.in_units(slopes[None], np.zeros(1))
        thresholds, coefficients[0, 0] = thresholds - coefficients[0, 0], 0.0
        return cls(data.terms, coefficients, thresholds, support=support)

    @property
    def layout_of_errors(self) -> tuple[int, ...]:
        return 1, sum(self.widths) + len(self.thresholds)

    def curvature(self, inputs: Inputs, options: FitOptions) -> tuple[Parameters, CurvatureOf]:
        n_cuts, own, scales = len(self.thresholds), inputs.standard.units, inputs.standard.scales
        units = np.eye(len(scales) + n_cuts)
        units[:, : len(scales)] = np.vstack([own[1:, 1:], *[-own[0, 1:]] * n_cuts])
        slopes = np.pad(self.coefficients[0, 1:] * scales, (0, n_cuts))
        ridges = np.pad(np.full(len(scales), discrete_ridge(options) * _LOG_ODDS**2), (0, n_cuts))
        shown = np.flatnonzero(inputs.summary.counts)
        return Parameters(units, slopes, ridges), partial(self._curvature, shown)

    def _curvature(self, shown: Integers, block: Lines) -> Curvature:
        """A state that is not `shown` has no threshold of its own, and its neighbours share one."""
        codes, n_cuts = block.values[-1], len(self.thresholds)
        (means,), cuts = self.predictors(block.values, len(codes)), np.arange(n_cuts)[:, None]
        places = np.searchsorted(shown, codes)
        below, above = np.append(-1, shown)[places], np.append(shown[:-1], n_cuts)[places]
        low, high = self._ends[below + 1] - means, self._ends[above + 1] - means
        lower, upper = (np.vstack([-block.matrix, cuts == x]) for x in (below, above))
        intervals = Intervals(lower, upper, low, high, log_interval(low, high))
        return Curvature(intervals.information, intervals.products)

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

    def given(self, place: int, value: float) -> Self:
        shifted = super().given(place, value)
        shift, shifted.coefficients[0, 0] = shifted.coefficients.item(0), 0.0
        return replace(shifted, thresholds=self.thresholds - shift)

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


def _bounded(child: Variable, block: Lines) -> Bounded:
    n_bytes = 64.0 * (len(block.matrix) + child.arity) * len(block.weights)
    require_memory(n_bytes, f"The threshold model of {child.name!r}", "Use fewer rows.")
    return between_thresholds(block.matrix, block.values[-1], block.weights, child.arity)
