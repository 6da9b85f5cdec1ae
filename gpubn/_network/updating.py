"""Adding new rows to a fitted network, with the old network as the prior.

A table's old counts are added to the new ones. A regression is fitted again, in the same form, to
the new rows and to points that stand for the old ones: on those alone it would come out unchanged.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._errors import GpubnError, check_positive, warn
from gpubn._network.conditionals import Conditional, LinearGaussian, ProbabilityTable
from gpubn._network.conditionals.base import Rows, Values
from gpubn._network.conditionals.table import cell_counts
from gpubn._network.conditionals.terms import nearest_state
from gpubn._network.editing import parent_distributions
from gpubn._network.em import Stop, run_em
from gpubn._network.fitting import refitted_to_points
from gpubn._network.inference.elimination import RowElimination
from gpubn._network.inference.rows import completions
from gpubn._network.model import Model
from gpubn._network.typical_rows import typical_lines
from gpubn._table import MISSING_CODE, Data, Variable, load_rows

_MAX_EM_STEPS = 1000
# EM has converged when a step gains fewer nats than this for each incomplete row.
_GAIN_A_ROW = 1e-13
# With regressions, the old rows hold the network so firmly that a few steps do.
_STOP = Stop(max_steps=8, nats=0.5)
# The old rows' parents are so many typical rows. In further ones, which together weigh as much as
# one row, all states are equally common, so that the rarest keep their coefficients too.
_TYPICAL_ROWS, _EVEN_ROWS = 2048, 512
# Each of those rows has the child at so many quantiles, if it is censored.
_QUANTILES = 16
# The shape of a noise is found again if the new rows weigh at least this share of the old ones.
# Each finding blurs it a little, which many small updates would add up.
_SHARE_FOR_SHAPE, _MAX_ROWS_FOR_SHAPE = 0.1, 1 << 16


class _NewRows(NamedTuple):
    # Codes if the network has only tables. Otherwise floats, with NaN where missing.
    values: Values
    weights: Floats
    # For each row, the variable that was set in it, or -1.
    intervened: Positions

    def where(self, kept: Flags) -> "_NewRows":
        return _NewRows(self.values[:, kept], self.weights[kept], self.intervened[kept])


def updated(
    model: Model, data: Data, weight: float | None, unknown: str, preparation: Mapping[str, Any]
) -> Model:
    worth = _worth(model, weight)
    if not model.has_regressions:
        support = _old_support(model, None if weight is None else worth)
        rows = _rows(model, data, unknown, preparation)
        new = _with_tables(model, support, rows)
    else:
        rows = _rows(model, data, unknown, preparation)
        new = _Refit(model, worth, is_weight_given=weight is not None).to(rows)
    return replace(new, n_rows=worth + float(rows.weights.sum()))


def _worth(model: Model, weight: float | None) -> float:
    """How many rows the old network stands for."""
    if weight is not None:
        return 0.0 if weight == 0 else check_positive("weight", weight)
    if model.support is not None:
        return model.n_rows or max(float(rows.sum()) for rows in model.support)
    if model.n_rows is None or not model.has_regressions:
        raise GpubnError(
            "This network holds no row counts, so say how many rows it is worth, as in "
            "weight=100. Only a fitted network has them, and only .json keeps them."
        )
    return model.n_rows


def _with_tables(model: Model, support: Sequence[Floats], rows: _NewRows) -> Model:
    is_complete = rows.values.max(axis=0, initial=0) != MISSING_CODE
    codes, weights, intervened = rows.where(is_complete)
    counts = [
        model.counts(at, [codes[x] for x in family], weights * (intervened != at))
        for at, family in enumerate(model.families)
    ]
    priors = [_prior(model, table, old) for table, old in zip(model.tables, support, strict=True)]
    if is_complete.all():
        return _estimated(model, support, priors, counts)
    return _by_em(model, support, priors, counts, rows.where(~is_complete))


def _old_support(model: Model, weight: float | None) -> Sequence[Floats]:
    """How many rows each old combination of parents is worth."""
    if weight is None:
        assert model.support is not None
        return model.support
    if model.support is not None and all(rows.any() for rows in model.support):
        return [weight * rows / rows.sum() for rows in model.support]
    shares = parent_distributions(model, range(len(model.variables)))
    return [weight * share for share in shares]


def _rows(model: Model, data: Data, unknown: str, preparation: Mapping[str, Any]) -> _NewRows:
    # A variable without a column makes every row incomplete, so those rows are dropped here.
    drops = preparation.get("missing") == "drop"
    given = {**preparation, "missing": "em"} if drops else preparation
    dataset = load_rows(data, model.schema, given, unknown=unknown, roles=True)
    if any(x.continuous and x.scale for x in model.variables):
        dataset = dataset.scaled(find_ordinal=False)  # Wild cells are set aside, as in a fit.
    places = model.places_in(dataset)
    codes, weights = dataset.codes[places], dataset.row_weights
    intervened = np.full(dataset.n_rows, -1, np.int32)
    if dataset.intervened is not None:
        intervened[:] = np.append(np.argsort(places), -1)[dataset.intervened]
    kept = weights > 0
    if drops:
        kept &= codes.max(axis=0, initial=0) != MISSING_CODE
    values = dataset.values(between=True)[places] if model.has_regressions else codes
    rows = _NewRows(values, weights, intervened)
    return rows if kept.all() else rows.where(kept)


def _prior(model: Model, table: Floats, old: Floats) -> Floats:
    """The counts that an old table is worth, given the rows behind each of its combinations.

    If a combination had no rows, and the network rules nothing out, its old distribution is worth
    what the default prior of `fit` gives it. Otherwise one new row would make all other states
    impossible.
    """
    least = (not any(model.has_zeros) and bool(old.any())) / old.size
    return np.asarray(np.where(old > 0, old, least)[..., np.newaxis] * table)


def _with_counts(table: Floats, prior: Floats, old: Floats, new: Floats) -> ProbabilityTable:
    """A combination that has no new rows keeps its distribution."""
    added = new.sum(axis=-1)
    fitted = ProbabilityTable.from_counts(new, np.where(added[..., None] > 0, prior, table))
    return replace(fitted, support=np.asarray(old + added))


def _estimated(
    model: Model, support: Sequence[Floats], priors: Sequence[Floats], counts: Sequence[Floats]
) -> Model:
    tables = map(_with_counts, model.tables, priors, support, counts)
    return replace(model, conditionals=tuple(tables))


class _Expected(NamedTuple):
    model: Model
    log_likelihood: float
    counts: list[Floats]


def _by_em(
    model: Model,
    support: Sequence[Floats],
    priors: Sequence[Floats],
    complete: Sequence[Floats],
    rows: _NewRows,
) -> Model:
    """`complete` are the counts of the complete rows, and `rows` those with missing values."""
    # EM never leaves a zero, so it starts from tables without any.
    smooth = (ProbabilityTable.from_counts(table, 0.01) for table in model.tables)
    start = replace(model, conditionals=tuple(smooth))
    incomplete = RowElimination(start, rows.values, rows.intervened)
    known = [a + b for a, b in zip(complete, priors, strict=True)]

    def expect(latest: Model) -> _Expected:
        incomplete.use(latest)
        expected = incomplete.expected_counts(rows.weights)
        counts = [a + b for a, b in zip(complete, expected, strict=True)]
        return _Expected(latest, float(incomplete.totals @ rows.weights), counts)

    def maximise(expected: _Expected) -> Model:
        return _estimated(model, support, priors, expected.counts)

    def log_prior(latest: Model) -> float:
        pairs = zip(known, latest.tables, strict=True)
        return math.fsum(counts[counts > 0] @ np.log(table[counts > 0]) for counts, table in pairs)

    stop = Stop(_MAX_EM_STEPS, _GAIN_A_ROW * rows.weights.sum())
    expected, has_converged = run_em(expect, maximise, start, stop, log_prior)
    if not has_converged:
        warn(
            f"EM had not settled after {_MAX_EM_STEPS:,} rounds, so the missing values leave some "
            "tables poorly determined. Give the old tables more weight."
        )
    return maximise(expected)


class _Completed(NamedTuple):
    model: Model
    log_likelihood: float
    rows: _NewRows


class _Refit:
    """The update of a network with regressions. Forms, knots and scales stay as they are."""

    def __init__(self, model: Model, worth: float, *, is_weight_given: bool) -> None:
        self._old, self._worth, self._is_weight_given = model, worth, is_weight_given
        lines, rng = typical_lines(model, _TYPICAL_ROWS + _EVEN_ROWS), np.random.default_rng(0)
        for line, arity in zip(lines, model.arities, strict=True):
            if arity:
                line[_TYPICAL_ROWS:] = rng.integers(arity, size=_EVEN_ROWS)
        self._lines = lines
        shares = [worth / _TYPICAL_ROWS, min(worth, 1) / _EVEN_ROWS]
        self._weights = np.repeat(shares, [_TYPICAL_ROWS, _EVEN_ROWS])

    def to(self, rows: _NewRows) -> Model:
        is_complete = np.asarray(~np.isnan(rows.values).any(axis=0))
        if is_complete.all():
            model = self._fitted(rows)
        else:
            model = self._by_em(rows.where(is_complete), rows.where(~is_complete))
        variables = map(_reaching, model.variables, rows.values)
        shaped = (self._shaped(at, own, rows) for at, own in enumerate(model.conditionals))
        return replace(model, variables=tuple(variables), conditionals=tuple(shaped))

    def _by_em(self, complete: _NewRows, rows: _NewRows) -> Model:
        def expect(model: Model) -> _Completed:
            copies = completions(model, rows.values, rows.intervened)
            weights = rows.weights[copies.rows] * copies.shares
            filled = _NewRows(copies.values, weights, rows.intervened[copies.rows]).where(
                weights > 0
            )
            pairs: Iterator[Any] = zip(complete, filled, strict=True)
            both = [np.concatenate(pair, axis=-1) for pair in pairs]
            is_possible = np.isfinite(copies.log_totals)
            total = copies.log_totals[is_possible] @ rows.weights[copies.sources][is_possible]
            return _Completed(model, float(total), _NewRows(*both))

        ending = run_em(expect, lambda x: self._fitted(x.rows), self._old, _STOP, lambda _: 0.0)
        return self._fitted(ending.expected.rows)

    def _fitted(self, rows: _NewRows) -> Model:
        families = (self._family(child, rows) for child in range(len(self._lines)))
        return replace(self._old, conditionals=tuple(families))

    def _family(self, child: int, rows: _NewRows) -> Conditional:
        old, new = self._old.conditionals[child], self._new_rows(child, rows)
        if old.fixed_number is not None or not len(new.weights):
            return old
        if old.is_table:
            return self._table(child, new)
        if not isinstance(old, LinearGaussian):
            return self._regression(child, _joined(self._every_state(child), new))
        # As in a fit, the coefficients are those of normal noise, and its shape comes afterwards.
        normal = replace(old, noise=None, calibration=None)
        fitted = self._regression(child, _joined(self._points(child, normal), new))
        assert isinstance(fitted, LinearGaussian)
        return replace(old, coefficients=fitted.coefficients, sd=fitted.sd)

    def _shaped(self, child: int, own: Conditional, rows: _NewRows) -> Conditional:
        new, scale = self._new_rows(child, rows), self._old.variables[child].scale
        is_enough = new.weights.sum() > _SHARE_FOR_SHAPE * self._worth
        if not (is_enough and scale and isinstance(own, LinearGaussian) and own.sd[0]):
            return own
        *parents, numbers = (self._as_many_as_old[at] for at in self._old.families[child])
        # Among finer numbers than theirs, the new rows would stand out as spikes.
        cells = [*parents, scale.forward(scale.drawn(numbers))]
        drawn = Rows(cells, np.full(len(numbers), self._worth / len(numbers)))
        shaped = replace(own, noise=None, calibration=None).with_noise_of(_joined(drawn, new))
        # Where the parents all but determine the child, that rounding would pass for noise.
        return max(shaped, own, key=lambda x: x.log_density(new.values) @ new.weights)

    @cached_property
    def _as_many_as_old(self) -> list[Values]:
        return typical_lines(self._old, int(np.clip(self._worth, 1, _MAX_ROWS_FOR_SHAPE)))

    def _table(self, child: int, new: Rows) -> ProbabilityTable:
        old, table = self._old.conditionals[child], self._old.table(child)
        support = old.support
        if support is None or (self._is_weight_given and not support.any()):
            parents = [self._lines[at] for at in self._old.parents[child]]
            support = cell_counts(parents, old.shape[:-1], self._weights)
        elif self._is_weight_given:
            support = support * self._worth / support.sum()
        counts = cell_counts(new.values, old.shape, new.weights)
        return _with_counts(table, _prior(self._old, table, support), support, counts)

    def _regression(self, child: int, rows: Rows) -> Conditional:
        old, family = self._old.conditionals[child], self._old.family(child)
        return refitted_to_points(old, family, old.terms, rows)

    def _new_rows(self, child: int, rows: _NewRows) -> Rows:
        """Those that are complete in the family, and in which the child was not set."""
        values = rows.values[list(self._old.families[child])]
        kept = (rows.intervened != child) & ~np.isnan(values).any(axis=0)
        *parents, own = values[:, kept]
        arity = self._old.arities[child]
        return Rows([*parents, nearest_state(own, arity) if arity else own], rows.weights[kept])

    def _parents(self, child: int, times: int) -> list[Values]:
        return [np.tile(self._lines[at], times) for at in self._old.parents[child]]

    def _every_state(self, child: int) -> Rows:
        """The old rows of a discrete child: each with every state, weighted by its chance."""
        n_states = self._old.arities[child]
        states = np.arange(n_states, dtype=np.uint8).repeat(len(self._weights))
        values = [*self._parents(child, n_states), states]
        chances = np.exp(self._old.conditionals[child].log_density(values))
        return Rows(values, chances * np.tile(self._weights, n_states))

    def _points(self, child: int, own: Conditional) -> Rows:
        """The old rows of a continuous child. For least squares, one sd to either side will do."""
        from scipy.special import ndtri

        n_rows = len(self._weights)
        if not own.is_normal:
            # Each row has quantiles of its own, so that together they make a fine grid.
            shifts = np.append(*((np.arange(n) + 0.5) / n for n in (_TYPICAL_ROWS, _EVEN_ROWS)))
            half = ndtri((np.arange(_QUANTILES // 2)[:, None] + shifts) / _QUANTILES)
        else:
            half = np.ones((1, n_rows))
        noise, times = np.append(half, -half), 2 * len(half)
        parents = self._parents(child, times)
        weights = np.tile(self._weights / times, times)
        return Rows([*parents, own.from_noise(parents, noise)], weights)


def _joined(old: Rows, new: Rows) -> Rows:
    kept = (weights := np.append(old.weights, new.weights)) > 0
    pairs = zip(old.values, new.values, strict=True)
    return Rows([np.append(*pair)[kept] for pair in pairs], weights[kept])


def _reaching(variable: Variable, scores: Floats) -> Variable:
    """The variable whose draws may go beyond these new values. It keeps none of them."""
    if not variable.continuous or (scale := variable.scale) is None:
        return variable
    numbers = scale.inverse(scores[~np.isnan(scores)])
    least, most = float(numbers.min(initial=math.inf)), float(numbers.max(initial=-math.inf))
    (floor, ceiling), (low, high) = scale.limits, scale.span
    limits = floor if least >= floor else -math.inf, ceiling if most <= ceiling else math.inf
    span = low - 2 * max(low - least, 0), high + 2 * max(most - high, 0)
    return replace(variable, scale=replace(scale, limits=limits, span=span))
