"""The regression of a number: the parents' effects, plus a noise that is normal unless shaped.

Where the number's scale has point masses, it is a censored (Tobit) regression.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import FamilyData, FitOptions, Rows
from gpubn._network.conditionals.errors import Curvature, Errors
from gpubn._network.conditionals.noise import calibration, noise_shape
from gpubn._network.conditionals.regression import (
    WEAK_RIDGE,
    Inputs,
    Regression,
    check_child,
    doubt_rows,
    finite_array,
    saved_terms,
)
from gpubn._network.conditionals.table import cell_numbers
from gpubn._network.conditionals.terms import Term, Values, scaled_name
from gpubn._network.labels import labels, state_index
from gpubn._regression.censored import (
    LOG_ROOT_TWO_PI,
    MAX_BOUND,
    Intervals,
    fit_censored,
    log_interval,
)
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import weighted_least_squares
from gpubn._regression.logistic import RIDGE
from gpubn._table import Scale, Variable

# A copy of a number keeps this share of its standard deviation, so that it has a density.
_COPY_NOISE = 1e-5
# A smaller share of a column's variance is what rounding leaves of a copy or an exact sum.
_MERE_ROUNDING = 1e-24
_LEAST_REAL_VARIANCE = 1e-13
# However coarsely a column is rounded, a group may have this share of its variance.
_MAX_GROUP_FLOOR = 1e-3
# A group with fewer degrees of freedom than this leans on the additive regression.
_ENOUGH_ROWS = 10
_IDENTITY = Scale()


@dataclass(frozen=True, eq=False)
class LinearGaussian(Regression):
    # [regression]. It is 0 only for a variable that an intervention has set.
    sd: Floats
    # Whether each combination of the nominal parents has a regression of its own, the last parent
    # varying fastest. Otherwise there is one regression, in which they shift the mean.
    is_conditional: bool = False
    # The child's scale, if it is censored at that scale's masses.
    censoring: Scale | None = None
    # It makes the residuals, in units of `sd`, standard normal.
    noise: Scale | None = None
    # It takes the child's number to the one that the regression is for. See `noise.py`.
    calibration: Scale | None = None

    @classmethod
    def point(cls, value: float) -> Self:
        return cls((), np.array([[value]]), np.zeros(1))

    @property
    def form(self) -> str:
        return "conditional" if self.is_conditional else "additive"

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.arities, 0

    @property
    def is_normal(self) -> bool:
        return not (self.censoring or self.noise or self.calibration)

    @property
    def fixed_number(self) -> float | None:
        return None if self.sd[0] else float(self.coefficients[0, 0])

    @property
    def max_log_density(self) -> float:
        if not self.sd[0]:
            return 0.0
        lines = filter(None, (self.noise, self.calibration))
        steepest = math.prod((np.diff(x.scores) / np.diff(x.numbers)).max() for x in lines)
        peak = math.log(steepest / self.sd.min()) - LOG_ROOT_TWO_PI
        return max(peak, 0.0) if self.censoring else peak

    @cached_property
    def widths(self) -> list[int]:
        return _widths(self.terms, self.is_conditional)

    @classmethod
    def fit(cls, form: str, data: FamilyData, options: FitOptions) -> Self:
        child, conditional = data.family[-1], form == "conditional"
        n_regressions, n_columns = _layout(data.terms, conditional)
        n_bytes = 64.0 * min(n_regressions, 10**200) * (n_columns + 1)
        require_memory(n_bytes, f"The regressions of {child.name!r}", 'Use local="additive".')
        coefficients, sd = (_by_group if conditional else _additive)(data, data.rows(), options)
        return cls(data.terms, coefficients, sd, conditional, _censoring(child))

    def with_noise_of(self, rows: Rows) -> Self:
        """With the shape and the calibration that the rows to which it was fitted need."""
        (*_, numbers), weights = rows
        moments = self.moments(rows.values, len(weights))
        scale = self.censoring or _IDENTITY
        noise = noise_shape(*scale.latent_range(numbers), weights, moments)
        found = calibration(numbers, weights, moments, noise or _IDENTITY, scale.masses)
        return replace(self, noise=noise, calibration=found)

    def errors_on(self, data: FamilyData, options: FitOptions, *, is_survey: bool) -> Errors:
        """A group has none unless its regression is wholly its own."""
        if not self._splitting:
            return super().errors_on(data, options, is_survey=is_survey)
        (values, weights), errors = data.rows(), Errors.unknown(self.layout_of_errors)
        cells = np.asarray(self._regressions(values, len(weights)))
        is_seen = ~(self.censoring or _IDENTITY).is_mass(values[-1])
        spare = np.bincount(cells, weights * is_seen, len(self.sd)) - len(self.coefficients[0]) - 1
        others = [at for at in range(len(self.terms)) if at not in self._splitting]
        plain = replace(self, terms=tuple(self.terms[at] for at in others), is_conditional=False)
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        stops = np.cumsum(sizes)
        for at in np.flatnonzero(spare >= _ENOUGH_ROWS if options.shrinks else spare > 0):
            own = order[stops[at] - sizes[at] : stops[at]]
            rows = partial(Rows, [values[x][own] for x in (*others, -1)], weights[own])
            group = replace(plain, coefficients=self.coefficients[[at]], sd=self.sd[[at]])
            found = group.errors_on(replace(data, rows=rows), options, is_survey=is_survey)
            errors.standard[at], errors.dof[at] = found.standard[0], found.dof[0]
        return errors

    def curvature(self, inputs: Inputs, values: Sequence[Values], options: FitOptions) -> Curvature:
        """The noise counts as normal, as it did in the fit."""
        lines, (sd,) = inputs.with_ones, self.sd
        fitted = inputs.standardised(self.coefficients)[0] / sd
        ends = (self.censoring or _IDENTITY).latent_range(values[-1])
        if (is_seen := ends[0] == ends[1]).all():
            return Curvature(
                lambda weights: (lines * weights) @ lines.T,
                lambda weights: (
                    (lines * (weights * (ends[0] / sd - fitted @ lines) ** 2)) @ lines.T
                ),
                inputs.units * sd,
                fitted,
            )
        low, high = (end / sd - fitted @ lines for end in ends)
        # The sd now bears on the coefficients, so the factor on each residual is a last parameter.
        lower, upper = (np.vstack([-lines, np.where(np.isinf(x), 0.0, x)]) for x in (low, high))
        seen, residuals, last = lower[:, is_seen], low[is_seen], np.eye(len(lower))[:, -1:]
        low, high = low[~is_seen], high[~is_seen]
        rest = Intervals(lower[:, ~is_seen], upper[:, ~is_seen], low, high, log_interval(low, high))

        def information(weights: Floats) -> Floats:
            of_seen = (seen * weights[is_seen]) @ seen.T + weights[is_seen].sum() * last * last.T
            return np.asarray(of_seen + rest.information(weights[~is_seen]))

        def products(weights: Floats) -> Floats:
            gradients = last - seen * residuals
            of_seen = (gradients * weights[is_seen]) @ gradients.T
            return np.asarray(of_seen + rest.products(weights[~is_seen]))

        units = np.pad(inputs.units * sd, ((0, 0), (0, 1)))
        ridges = np.r_[RIDGE, _censored_ridges(self.terms, options), 0.0]
        return Curvature(information, products, units, np.append(fitted, 0.0), ridges)

    @classmethod
    def from_json(cls, form: str, family: Sequence[Variable], entry: Mapping[str, Any]) -> Self:
        child, terms, conditional = family[-1], saved_terms(family, entry), form == "conditional"
        check_child(child, form, continuous=True)
        layout, what = _layout(terms, conditional), f"The coefficients of {child.name!r}"
        coefficients = finite_array(entry.get("coefficients"), layout, what)
        sd = finite_array(entry.get("sd"), layout[:1], f"The sd of {child.name!r}")
        if not isinstance(is_censored := entry.get("censored", False), bool):
            raise GpubnError(f'"censored" of {child.name!r} must be true or false.')
        censoring = _censoring(child) if is_censored else None
        lines = [_saved_line(entry, key, child) for key in ("noise", "calibration")]
        if (sd < 0).any() or ((terms or censoring or any(lines)) and not sd.all()):
            raise GpubnError(f"The sd of {child.name!r} must be above 0.")
        return cls(terms, coefficients, sd, conditional, censoring, *lines)

    def to_json(self) -> dict[str, Any]:
        own = {"sd": self.sd.tolist(), "censored": self.censoring is not None}
        for key, line in (("noise", self.noise), ("calibration", self.calibration)):
            own[key] = line and np.column_stack([line.numbers, line.scores]).tolist()
        return super().to_json() | own

    def frame(self, family: Sequence[Variable]) -> pd.DataFrame:
        *parents, child = family
        title = None if scaled_name(child) == child.name else scaled_name(child)
        columns = labels([*self.coefficient_names(parents), "sd"], title)
        values = np.column_stack([self.coefficients, self.sd])
        return pd.DataFrame(values, state_index([parents[at] for at in self._splitting]), columns)

    def caption(self, family: Sequence[Variable]) -> str:
        kind = "regression" if any(term.knots for term in self.terms) else "linear regression"
        text = (
            f"A {kind} of {scaled_name(family[-1])}, where sd is the spread of what it leaves "
            f"unexplained{', which is not normal' if self.noise else ''}."
        )
        if self.censoring:
            numbers = " and ".join(
                family[-1].spelled(mass.number) for mass in self.censoring.masses
            )
            text += (
                f" It is censored (Tobit) at {numbers}, so the coefficients are those of a latent "
                "number that goes on where the values pile up."
            )
        if self.calibration:
            text += " Its values are then adjusted to keep to the column's own distribution."
        return text + self.reading_of_terms(family)

    def moments(self, parents: Sequence[Values], n_rows: int) -> tuple[Floats, Floats]:
        if not self._splitting:
            return self.predictors(parents, n_rows)[0], np.broadcast_to(self.sd[0], n_rows)
        which = self._regressions(parents, n_rows)
        means = self.coefficients[:, 0].take(which)
        for term, block, values in zip(self.terms, self.blocks, parents, strict=False):
            if not term.is_nominal:
                for slopes, column in zip(block.T, term.columns(values), strict=True):
                    means += slopes.take(which) * column
        return means, self.sd.take(which)

    def n_parameters(self, family: Sequence[Values]) -> int:
        n_used = len(np.unique(self._regressions(family, len(family[-1]))))
        return n_used * (len(self.coefficients[0]) + 1)

    def log_density(self, family: Sequence[Values]) -> Floats:
        means, sd = self.moments(family, len(numbers := family[-1]))
        if self.fixed_number is not None:
            return np.where(numbers == means, 0.0, -np.inf)
        latent, logs = numbers, -np.log(sd) - LOG_ROOT_TWO_PI
        if self.calibration:
            latent = self.calibration.forward(numbers)
            logs = logs + self.calibration.log_slope(numbers)
        residuals = np.clip(latent - means, -MAX_BOUND * sd, MAX_BOUND * sd) / sd
        if self.noise:
            logs = logs + self.noise.log_slope(residuals)
            residuals = np.clip(self.noise.forward(residuals), -MAX_BOUND, MAX_BOUND)
        logs = np.asarray(logs - residuals**2 / 2)
        scale = self.censoring or _IDENTITY
        for number, low, high in scale.masses:
            if len(rows := np.flatnonzero(numbers == scale.forward(number))):
                ends = (self._noise_at(end, means[rows], sd[rows]) for end in (low, high))
                logs[rows] = log_interval(*ends)
        return logs

    def linearised(self, family: Sequence[Values]) -> tuple[Floats, Floats]:
        n_rows = len(family[-1])
        means, sd = self.moments(family, n_rows)
        slopes = np.ones((n_rows, self.slopes.shape[1] + 1))
        slopes[:, :-1] = -self.slopes[self._regressions(family, n_rows)]
        return ((family[-1] - means) / sd)[:, None], (slopes / sd[:, None])[:, None]

    def from_noise(self, parents: Sequence[Values], noise: Floats) -> Floats:
        means, sd = self.moments(parents, len(noise))
        latent = means + sd * (self.noise or _IDENTITY).inverse(noise)
        return (self.censoring or _IDENTITY).censored(
            (self.calibration or _IDENTITY).inverse(latent)
        )

    def to_noise(self, parents: Sequence[Values], numbers: Floats) -> Floats:
        return self._noise_at(numbers, *self.moments(parents, len(numbers)))

    def with_parent(self, term: Term) -> Self | None:
        if self.fixed_number is not None:
            return None
        if not (self.is_conditional and term.is_nominal):
            return super().with_parent(term)
        n_bytes = 8 * term.arity * self.coefficients.size
        require_memory(n_bytes, "The regressions", "Remove a parent.")
        coefficients, sd = self.coefficients.repeat(term.arity, 0), self.sd.repeat(term.arity)
        return replace(self, terms=(*self.terms, term), coefficients=coefficients, sd=sd)

    def copy_of_parent(self) -> LinearGaussian:
        coefficients, sd = np.array([[0.0, 1.0]]), self.sd * _COPY_NOISE
        return LinearGaussian((Term(0),), coefficients, sd, censoring=self.censoring)

    @cached_property
    def _splitting(self) -> list[int]:
        """The parents whose combinations have regressions of their own."""
        return [at for at, x in enumerate(self.terms) if x.is_nominal and self.is_conditional]

    def _regressions(self, parents: Sequence[Values], n_rows: int) -> Integers | int:
        """Which regression holds in each row."""
        if not self._splitting:
            return 0
        shape = [self.arities[at] for at in self._splitting]
        return cell_numbers([parents[at] for at in self._splitting], shape, n_rows).astype(np.int64)

    def _noise_at(self, numbers: Floats | float, means: Floats, sd: Floats) -> Floats:
        latent = (self.calibration or _IDENTITY).forward(numbers)
        return (self.noise or _IDENTITY).forward((latent - means) / sd)


class _Sample:
    """The rows for a regression on some of a family's parents."""

    def __init__(
        self, data: FamilyData, rows: Rows, places: Sequence[int], options: FitOptions
    ) -> None:
        self._terms, self._options = [data.terms[at] for at in places], options
        values, self._weights = [rows.values[at] for at in (*places, -1)], rows.weights
        # The child is the last column.
        self._inputs = Inputs.of([*self._terms, Term(0)], Rows(values, rows.weights))
        doubt_rows(data, self._inputs.matrix[:-1], rows)
        self._centre, self.scale = self._inputs.centres.item(-1), self._inputs.scales.item(-1)
        self._ends = (data.family[-1].scale or _IDENTITY).latent_range(values[-1])
        self.is_seen = self._ends[0] == self._ends[1]

    def fit(self, rows: slice | Integers = slice(None)) -> tuple[Floats, float]:
        """The coefficients, and the variance as a share of the child's."""
        lines, weights = self._inputs.matrix[:, rows], self._weights[rows]
        if self.is_seen[rows].all():
            unbiased = self._options.variance == "unbiased"
            found = weighted_least_squares(lines, weights, VARIANCE_FLOOR, unbiased=unbiased)
        else:
            low, high = ((end[rows] - self._centre) / self.scale for end in self._ends)
            ridges = _censored_ridges(self._terms, self._options)
            found = fit_censored(lines[:-1], low, high, weights, ridges)
        slopes, intercept = found[None, :-2] * self.scale, found[-2] * self.scale + self._centre
        return self._inputs.in_units(slopes, intercept)[0], float(found[-1])


def _additive(data: FamilyData, rows: Rows, options: FitOptions) -> tuple[Floats, Floats]:
    sample = _Sample(data, rows, range(len(data.terms)), options)
    coefficients, variance = sample.fit()
    floor = VARIANCE_FLOOR
    if options.shrinks:
        # Less is what is left of a derived column that was written with seven digits.
        floor = _LEAST_REAL_VARIANCE if variance > _LEAST_REAL_VARIANCE else floor
    elif _MERE_ROUNDING < variance < floor:
        data.doubts["overstated_sd"] = (
            "The parents of {} leave so little of its spread that its sd is overstated. Look "
            "for extreme outliers, or replace the column by its difference from a parent."
        )
    if options.shrinks and rows.weights.sum() < len(coefficients) + _ENOUGH_ROWS:
        floor = _group_floor(rows.values[-1] / sample.scale)
    return coefficients[None], np.sqrt([max(variance, floor)]) * sample.scale


def _by_group(data: FamilyData, rows: Rows, options: FitOptions) -> tuple[Floats, Floats]:
    """A regression for each combination of the nominal parents.

    Where `options` shrink, a small group leans on the additive regression, the more so the fewer
    rows it has. Otherwise a group that cannot have its own has the regression on all rows.
    """
    splitting = [at for at, term in enumerate(data.terms) if term.is_nominal]
    others = [at for at in range(len(data.terms)) if at not in splitting]
    sample, shape = _Sample(data, rows, others, options), [data.terms[x].arity for x in splitting]
    cells = cell_numbers([rows.values[at] for at in splitting], shape, len(rows.weights))
    is_exact, (n_groups, n_columns) = options.variance == "population", _layout(data.terms, True)
    sizes = np.bincount(cells := cells.astype(np.intp), minlength=n_groups)
    # A sample needs a row more than exact points do, for its variance.
    seen = np.bincount(cells, sample.is_seen * (1.0 if is_exact else rows.weights), n_groups)
    spare = (seen - n_columns - (not is_exact)) * (not data.is_always_set)
    trust = np.clip(spare / _ENOUGH_ROWS, 0, 1) if options.shrinks else (spare > 0) * 1.0
    coefficients, variances = np.zeros((n_groups, n_columns)), np.ones(n_groups)
    if not options.shrinks:
        coefficients[:], variances[:] = sample.fit()
        if (sizes * (1 - trust)).any() and not data.is_always_set:
            data.doubts["small_groups"] = (
                "Some combinations of the parents of {} have too few rows for a regression of "
                'their own, and have that on all rows. local="additive" needs fewer.'
            )
    elif (trust < 1).any():
        additive = LinearGaussian(data.terms, *_additive(replace(data, doubts={}), rows, options))
        states = np.indices(shape).reshape(len(shape), n_groups)
        shifts = (
            data.terms[x].effects(additive.blocks[x], y)
            for x, y in zip(splitting, states, strict=True)
        )
        coefficients[:] = np.hstack(
            [additive.coefficients[:, :1], *(additive.blocks[x] for x in others)]
        )
        coefficients[:, 0] += sum(shifts, np.zeros((1, n_groups)))[0]
        variances[:] = (additive.sd / sample.scale) ** 2
    floor = VARIANCE_FLOOR if is_exact else _group_floor(rows.values[-1] / sample.scale)
    order, stops = np.argsort(cells, kind="stable"), np.cumsum(sizes)
    for at in np.flatnonzero(trust):
        own, variance = sample.fit(order[stops[at] - sizes[at] : stops[at]])
        coefficients[at] = trust[at] * own + (1 - trust[at]) * coefficients[at]
        variances[at] = max(variance, floor) ** trust[at] * variances[at] ** (1 - trust[at])
    return coefficients, np.sqrt(np.maximum(variances, floor)) * sample.scale


def _censored_ridges(terms: Sequence[Term], options: FitOptions) -> Floats:
    """A state whose rows all lie at one mass is as in a separated logistic regression."""
    is_state = [term.is_nominal for term in terms for _ in range(term.width)]
    return np.asarray(np.maximum(np.multiply(is_state, WEAK_RIDGE * options.shrinks), RIDGE))


def _group_floor(numbers: Floats) -> float:
    """A few rounded values are often equal by chance. Steps of h hide a variance of h²/12."""
    steps = np.diff(np.unique(numbers))
    hidden = steps.min() ** 2 / 12 if len(steps) else 0.0
    return float(np.clip(hidden, VARIANCE_FLOOR, _MAX_GROUP_FLOOR))


def _censoring(child: Variable) -> Scale | None:
    return child.scale if child.scale and child.scale.masses else None


def _saved_line(entry: Mapping[str, Any], key: str, child: Variable) -> Scale | None:
    if (saved := entry.get(key)) is None:
        return None
    what = f"The {key} of {child.name!r}"
    points = finite_array(saved, (max(len(saved), 2) if isinstance(saved, list) else 2, 2), what)
    if (np.diff(points, axis=0) <= 0).any():
        raise GpubnError(f"{what} must be pairs of numbers that both ascend.")
    return Scale("rank", tuple(points[:, 0].tolist()), tuple(points[:, 1].tolist()))


def _widths(terms: Sequence[Term], is_conditional: bool) -> list[int]:
    return [0 if term.is_nominal and is_conditional else term.width for term in terms]


def _layout(terms: Sequence[Term], is_conditional: bool) -> tuple[int, int]:
    """How many regressions there are, and how many coefficients each has."""
    n_regressions = math.prod(x.arity for x in terms if x.is_nominal and is_conditional)
    return n_regressions, 1 + sum(_widths(terms, is_conditional))
