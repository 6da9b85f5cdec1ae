"""The regression of a number: the parents' effects, plus a noise that is normal unless shaped.

Where the number's scale has point masses, it is a censored (Tobit) regression.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gpubn._arrays import Floats, Integers
from gpubn._blocks import Blocks
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._network.conditionals.base import FamilyData, FitOptions, Rows
from gpubn._network.conditionals.errors import Curvature, Errors, Parameters
from gpubn._network.conditionals.inputs import Inputs, Lines
from gpubn._network.conditionals.noise import calibration, noise_shape
from gpubn._network.conditionals.regression import (
    WEAK_RIDGE,
    CurvatureOf,
    Regression,
    check_child,
    doubted_inputs,
    finite_array,
    saved_terms,
)
from gpubn._network.conditionals.table import cell_numbers
from gpubn._network.conditionals.terms import Term, Values, scaled_name
from gpubn._network.labels import labels, state_index
from gpubn._regression.censored import (
    LOG_ROOT_TWO_PI,
    MAX_BOUND,
    Censored,
    Intervals,
    fit_censored,
    log_interval,
)
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import weighted_least_squares
from gpubn._regression.logistic import RIDGE
from gpubn._table import MAX_SAMPLE, Scale, Variable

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
        errors, scale = Errors.unknown(self.layout_of_errors), self.censoring or _IDENTITY
        groups = _Groups.of(self.terms, data.rows(), scale)
        roots = np.zeros((*self.coefficients.shape, len(self.coefficients[0])))
        spare = groups.seen_weights - len(self.coefficients[0]) - 1
        plain = replace(self, terms=tuple(x for x in self.terms if not x.is_nominal))
        for at in np.flatnonzero(spare >= _ENOUGH_ROWS if options.shrinks else spare > 0).tolist():
            group = replace(plain, coefficients=self.coefficients[[at]], sd=self.sd[[at]])
            own = replace(data, rows=partial(groups.rows, at))
            found = group.errors_on(own, options, is_survey=is_survey)
            errors.standard[at], errors.dof[at] = found.standard[0], found.dof[0]
            roots[at] = 0.0 if found.root is None else found.root[0]
        return errors._replace(root=roots)

    def curvature(self, inputs: Inputs, options: FitOptions) -> tuple[Parameters, CurvatureOf]:
        """The noise counts as normal, as it did in the fit."""
        (sd,), standard = self.sd, inputs.standard
        fitted, units = standard.standardised(self.coefficients)[0] / sd, standard.units * sd
        if not _is_censored(self.censoring, inputs.blocks):
            return Parameters(units, fitted), partial(self._curvature, fitted)
        # The sd now bears on the coefficients, so the factor on each residual is a last parameter.
        ridges = np.r_[RIDGE, _censored_ridges(self.terms, options), 0.0]
        parameters = Parameters(np.pad(units, ((0, 0), (0, 1))), np.append(fitted, 0.0), ridges)
        return parameters, partial(self._censored_curvature, fitted)

    def _curvature(self, fitted: Floats, block: Lines) -> Curvature:
        lines, numbers = block.with_ones, block.values[-1] / self.sd[0]
        return Curvature(
            lambda weights: (lines * weights) @ lines.T,
            lambda weights: (lines * (weights * (numbers - fitted @ lines) ** 2)) @ lines.T,
        )

    def _censored_curvature(self, fitted: Floats, block: Lines) -> Curvature:
        lines, (sd,) = block.with_ones, self.sd
        ends = (self.censoring or _IDENTITY).latent_range(block.values[-1])
        is_seen = ends[0] == ends[1]
        low, high = (end / sd - fitted @ lines for end in ends)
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

        return Curvature(information, products)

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

    def n_parameters(self, rows: Blocks[Rows]) -> int:
        n_used = np.count_nonzero(_Groups.of(self.terms, rows).sizes) if self._splitting else 1
        return int(n_used) * (len(self.coefficients[0]) + 1)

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

    def moved_means(self, parents: Sequence[Values], moves: Floats, picks: Integers) -> Floats:
        """What `moves[regression, coefficient, pick]` add to the mean, with one pick a row."""
        lines: list[Any] = [1.0]
        for term, width, values in zip(self.terms, self.widths, parents, strict=True):
            lines.extend(term.columns(values) if width else ())
        which = self._regressions(parents, len(picks))
        return np.asarray(sum(line * moves[which, at, picks] for at, line in enumerate(lines)))

    def from_noise(
        self, parents: Sequence[Values], noise: Floats, shifts: Floats | float = 0.0
    ) -> Floats:
        means, sd = self.moments(parents, len(noise))
        latent = means + shifts + sd * (self.noise or _IDENTITY).inverse(noise)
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

    def given(self, place: int, value: float) -> Self:
        if place not in self._splitting:
            return super().given(place, value)
        grid = np.arange(len(self.sd)).reshape([self.arities[at] for at in self._splitting])
        kept = grid.take([int(value)], self._splitting.index(place)).ravel()
        terms = (*self.terms[:place], *self.terms[place + 1 :])
        return replace(self, terms=terms, coefficients=self.coefficients[kept], sd=self.sd[kept])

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


class _Groups(NamedTuple):
    """The rows of each combination of the nominal parents, without those parents."""

    # Each block's rows in the order of their groups, and where each group starts.
    blocks: Blocks[tuple[Rows, Integers]]
    # The rows of each group, how many of them lie in no mass, and what those weigh.
    sizes: Floats
    n_seen: Floats
    seen_weights: Floats

    @classmethod
    def of(cls, terms: Sequence[Term], rows: Blocks[Rows], scale: Scale = _IDENTITY) -> Self:
        def grouped(block: Rows) -> tuple[Rows, Integers]:
            *parents, child = block.values
            pairs = list(zip(terms, parents, strict=True))
            shape = [x.arity for x in terms if x.is_nominal]
            cells = cell_numbers([own for x, own in pairs if x.is_nominal], shape, len(child))
            order, kept = (
                np.argsort(cells, kind="stable"),
                [y for x, y in pairs if not x.is_nominal],
            )
            starts = np.searchsorted(cells[order], np.arange(math.prod(shape) + 1))
            return Rows([own[order] for own in (*kept, child)], block.weights[order]), starts

        def totals(block: tuple[Rows, Integers]) -> Floats:
            (values, weights), sizes = block[0], np.diff(block[1])
            cells, is_seen = np.arange(len(sizes)).repeat(sizes), ~scale.is_mass(values[-1])
            sums = (np.bincount(cells, x, len(sizes)) for x in (is_seen, is_seen * weights))
            return np.array([sizes, *sums], np.float64)

        blocks = rows.mapped(grouped)
        return cls(blocks, *blocks.summed(totals))

    def rows(self, at: int | None = None) -> Blocks[Rows]:
        """Of one group, or of all."""

        def of_group(block: tuple[Rows, Integers]) -> Rows:
            (values, weights), starts = block
            own = slice(None) if at is None else slice(*starts[at : at + 2])
            return Rows([line[own] for line in values], weights[own])

        return self.blocks.viewed(of_group)


class _Sample:
    """The rows for a regression on some of a family's parents."""

    def __init__(
        self, data: FamilyData, rows: Blocks[Rows], terms: Sequence[Term], options: FitOptions
    ) -> None:
        self._terms, self._options, self._censoring = terms, options, _censoring(data.family[-1])
        # The child is the last column.
        inputs = Inputs.of([*terms, Term(0)], rows)
        self._inputs = doubted_inputs(data, inputs, sum(x.width for x in terms))
        self._centre, self.scale = (x.item(-1) for x in inputs.standard)
        self.total = inputs.summary.total

    def fit(self, group: Blocks[Rows] | None = None) -> tuple[Floats, float]:
        """The coefficients, and the variance as a share of the child's in all rows."""
        standard, blocks = self._inputs.standard, self._inputs.blocks
        if group is not None:
            blocks = standard.lines([*self._terms, Term(0)], group)
        if self._censoring and _is_censored(self._censoring, blocks):
            rows = blocks.cached(partial(_censored, self._censoring, self._centre, self.scale))
            found = fit_censored(rows, _censored_ridges(self._terms, self._options))
        else:
            pairs = blocks.viewed(lambda block: (block.matrix, block.weights))
            unbiased = self._options.variance == "unbiased"
            found = weighted_least_squares(pairs, VARIANCE_FLOOR, unbiased=unbiased)
        slopes, intercept = found[None, :-2] * self.scale, found[-2] * self.scale + self._centre
        return standard.in_units(slopes, intercept)[0], float(found[-1])


def _is_censored(scale: Scale | None, blocks: Blocks[Lines]) -> bool:
    return bool(scale and blocks.summed(lambda block: int(scale.is_mass(block.values[-1]).any())))


def _censored(scale: Scale, centre: float, sd: float, block: Lines) -> Censored:
    low, high = ((end - centre) / sd for end in scale.latent_range(block.values[-1]))
    return Censored(block.matrix[:-1], low, high, block.weights)


def _additive(data: FamilyData, rows: Blocks[Rows], options: FitOptions) -> tuple[Floats, Floats]:
    sample = _Sample(data, rows, data.terms, options)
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
    if options.shrinks and sample.total < len(coefficients) + _ENOUGH_ROWS:
        floor = _group_floor(rows, sample.scale)
    return coefficients[None], np.sqrt([max(variance, floor)]) * sample.scale


def _by_group(data: FamilyData, rows: Blocks[Rows], options: FitOptions) -> tuple[Floats, Floats]:
    """A regression for each combination of the nominal parents.

    Where `options` shrink, a small group leans on the additive regression, the more so the fewer
    rows it has. Otherwise a group that cannot have its own has the regression on all rows.
    """
    splitting = [at for at, term in enumerate(data.terms) if term.is_nominal]
    others = [at for at in range(len(data.terms)) if at not in splitting]
    groups = _Groups.of(data.terms, rows, data.family[-1].scale or _IDENTITY)
    sample = _Sample(data, groups.rows(), [data.terms[at] for at in others], options)
    is_exact, (n_groups, n_columns) = options.variance == "population", _layout(data.terms, True)
    shape = [data.terms[at].arity for at in splitting]
    # A sample needs a row more than exact points do, for its variance.
    seen = groups.n_seen if is_exact else groups.seen_weights
    spare = (seen - n_columns - (not is_exact)) * (not data.is_always_set)
    trust = np.clip(spare / _ENOUGH_ROWS, 0, 1) if options.shrinks else (spare > 0) * 1.0
    coefficients, variances = np.zeros((n_groups, n_columns)), np.ones(n_groups)
    if not options.shrinks:
        coefficients[:], variances[:] = sample.fit()
        if (groups.sizes * (1 - trust)).any() and not data.is_always_set:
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
    floor = VARIANCE_FLOOR if is_exact else _group_floor(rows, sample.scale)
    for at in np.flatnonzero(trust).tolist():
        own, variance = sample.fit(groups.rows(at))
        coefficients[at] = trust[at] * own + (1 - trust[at]) * coefficients[at]
        variances[at] = max(variance, floor) ** trust[at] * variances[at] ** (1 - trust[at])
    return coefficients, np.sqrt(np.maximum(variances, floor)) * sample.scale


def _censored_ridges(terms: Sequence[Term], options: FitOptions) -> Floats:
    """A state whose rows all lie at one mass is as in a separated logistic regression."""
    is_state = [term.is_nominal for term in terms for _ in range(term.width)]
    return np.asarray(np.maximum(np.multiply(is_state, WEAK_RIDGE * options.shrinks), RIDGE))


def _group_floor(rows: Blocks[Rows], sd: float) -> float:
    """A few rounded values are often equal by chance. Steps of h hide a variance of h²/12."""

    def least(*parts: Floats) -> Floats:
        return np.unique(np.concatenate(parts))[:MAX_SAMPLE]

    steps = np.diff(rows.summed(lambda block: least(block.values[-1]), add=least)) / sd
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
