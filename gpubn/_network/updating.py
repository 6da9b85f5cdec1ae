"""Adding new rows to a fitted network, with the old network as the prior.

A table's old counts are added to the new ones. A regression is fitted again, in the same form, to
the new rows and to points that stand for the old ones: on those alone it would come out unchanged.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._errors import GpubnError, check_positive, warn
from gpubn._network.conditionals import FORMS, Conditional, LinearGaussian, ProbabilityTable
from gpubn._network.conditionals.base import FamilyData, FitOptions, Rows, Values
from gpubn._network.conditionals.table import cell_counts
from gpubn._network.conditionals.terms import nearest_state
from gpubn._network.editing import parent_distributions
from gpubn._network.em import Stop, run_em
from gpubn._network.inference.elimination import RowElimination
from gpubn._network.inference.rows import completions
from gpubn._network.influence import typical_lines
from gpubn._network.model import Model
from gpubn._regression.logistic import RIDGE
from gpubn._table import MISSING_CODE, Data, Variable, load_rows
from gpubn.scores import LogLikelihood

_MAX_EM_STEPS = 1000
# EM has converged when a step gains fewer nats than this for each incomplete row.
_GAIN_A_ROW = 1e-13
# With regressions, the old rows hold the network so firmly that a few steps do.
_STOP = Stop(max_steps=8, nats=0.5)
# The old rows' parents are so many typical rows. In further ones, which together weigh as much as
# one row, all states are equally common, so that the rarest keep their coefficients too.
_TYPICAL_ROWS, _EVEN_ROWS = 2048, 512
# A number at a point mass stands for up to so many latent ones, and fewer where it is common.
_LATENT_EACH, _LATENT_IN_ALL = 16, 20_000
# A censored regression has settled when its means and sd move by less than this share of the sd.
_SETTLED, _MAX_CENSORED_STEPS = 1e-3, 100
_GOLDEN = (5**0.5 - 1) / 2
_EXACTLY = FitOptions(LogLikelihood(), "population", RIDGE)


class _Rows(NamedTuple):
    # Codes if the network has only tables. Otherwise floats, with NaN where missing.
    values: Values
    weights: Floats
    # For each row, the variable that was set in it, or -1.
    intervened: Positions

    def where(self, kept: Flags) -> "_Rows":
        return _Rows(self.values[:, kept], self.weights[kept], self.intervened[kept])


def updated(
    model: Model, data: Data, weight: float | None, unknown: str, preparation: Mapping[str, Any]
) -> Model:
    worth = _worth(model, weight)
    if all(own.is_table for own in model.conditionals):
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
    if model.n_rows is None or all(own.is_table for own in model.conditionals):
        raise GpubnError(
            "This network holds no row counts, so say how many rows it is worth, as in "
            "weight=100. Only a fitted network has them, and only .json keeps them."
        )
    return model.n_rows


def _with_tables(model: Model, support: Sequence[Floats], rows: _Rows) -> Model:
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


def _rows(model: Model, data: Data, unknown: str, preparation: Mapping[str, Any]) -> _Rows:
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
    is_tabular = all(own.is_table for own in model.conditionals)
    rows = _Rows(codes if is_tabular else dataset.values(between=True)[places], weights, intervened)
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
    rows: _Rows,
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
    rows: _Rows


class _Refit:
    """The update of a network with regressions. Scales, knots and noise shapes stay as they are."""

    def __init__(self, model: Model, worth: float, *, is_weight_given: bool) -> None:
        self._old, self._worth, self._is_weight_given = model, worth, is_weight_given
        lines, rng = typical_lines(model, _TYPICAL_ROWS + _EVEN_ROWS), np.random.default_rng(0)
        for line, arity in zip(lines, model.arities, strict=True):
            if arity:
                line[_TYPICAL_ROWS:] = rng.integers(arity, size=_EVEN_ROWS)
        self._lines = lines
        shares = [worth / _TYPICAL_ROWS, min(worth, 1) / _EVEN_ROWS]
        self._weights = np.repeat(shares, [_TYPICAL_ROWS, _EVEN_ROWS])

    def to(self, rows: _Rows) -> Model:
        is_complete = ~np.isnan(rows.values).any(axis=0)
        if is_complete.all():
            return self._fitted(self._old, rows)
        known, open_ = rows.where(is_complete), rows.where(~is_complete)

        def expect(model: Model) -> _Completed:
            copies = completions(model, open_.values, open_.intervened)
            weights = open_.weights[copies.rows] * copies.shares
            filled = _Rows(copies.values, weights, open_.intervened[copies.rows]).where(weights > 0)
            both = (np.concatenate(pair, axis=-1) for pair in zip(known, filled, strict=True))
            is_possible = np.isfinite(copies.log_totals)
            total = copies.log_totals[is_possible] @ open_.weights[copies.sources][is_possible]
            return _Completed(model, float(total), _Rows(*both))

        def maximise(completed: _Completed) -> Model:
            return self._fitted(completed.model, completed.rows)

        completed, _ = run_em(expect, maximise, self._old, _STOP, lambda _: 0.0)
        return self._fitted(completed.model, completed.rows, seen=rows)

    def _fitted(self, latest: Model, rows: _Rows, seen: _Rows | None = None) -> Model:
        """`seen` are the rows before their missing values were filled in."""
        families = [self._family(at, own, rows) for at, own in enumerate(latest.conditionals)]
        variables = map(_reaching, self._old.variables, (rows if seen is None else seen).values)
        return replace(self._old, variables=tuple(variables), conditionals=tuple(families))

    def _family(self, child: int, latest: Conditional, rows: _Rows) -> Conditional:
        old, members = self._old.conditionals[child], self._old.families[child]
        kept = rows.intervened != child
        new = Rows([rows.values[at, kept] for at in members], rows.weights[kept])
        if old.fixed_number is not None or not kept.any():
            return old
        if old.shape[-1]:
            new.values[-1] = nearest_state(new.values[-1], old.shape[-1])
        if old.is_table:
            return self._table(child, new)
        if isinstance(old, LinearGaussian):
            assert isinstance(latest, LinearGaussian)
            return self._linear(child, old, latest, new)
        parents, n_states = [self._lines[at] for at in members[:-1]], old.shape[-1]
        logs = old.log_density_by_state([*parents, np.zeros_like(self._lines[child])], len(parents))
        states = np.arange(n_states, dtype=np.uint8).repeat(len(self._weights))
        points = [*(np.tile(line, n_states) for line in parents), states]
        return self._regression(child, Rows(points, (np.exp(logs) * self._weights).ravel()), new)

    def _table(self, child: int, new: Rows) -> ProbabilityTable:
        old, table = self._old.conditionals[child], self._old.table(child)
        support = old.support
        if support is None or (self._is_weight_given and not support.any()):
            parents = [self._lines[at] for at in self._old.parents[child]]
            support = cell_counts(parents, old.shape[:-1], self._weights)
        elif self._is_weight_given:
            support = support * self._worth / support.sum()
        counts = _counts(old.shape, new)
        return _with_counts(table, _prior(self._old, table, support), support, counts)

    def _linear(
        self, child: int, old: LinearGaussian, latest: LinearGaussian, new: Rows
    ) -> LinearGaussian:
        """Least squares on the latent numbers. Those within a point mass are found by EM."""
        parents = [self._lines[at] for at in self._old.parents[child]]
        means, sd = old.moments(parents, len(self._weights))
        values = [*(np.tile(line, 2) for line in parents), np.append(means - sd, means + sd)]
        points = Rows(values, np.tile(self._weights / 2, 2))
        for _ in range(_MAX_CENSORED_STEPS):
            before = np.array(latest.moments(parents, len(sd)))
            fitted = self._regression(child, points, _uncensored(latest, new))
            assert isinstance(fitted, LinearGaussian)
            latest = replace(old, coefficients=fitted.coefficients, sd=fitted.sd)
            moved = np.abs(np.array(latest.moments(parents, len(sd))) - before) / sd
            if old.censoring is None or moved.mean() < _SETTLED:
                break
        return latest

    def _regression(self, child: int, points: Rows, new: Rows) -> Conditional:
        old, (*parents, own) = self._old.conditionals[child], self._old.family(child)
        values = [np.append(*pair) for pair in zip(points.values, new.values, strict=True)]
        kept = (weights := np.append(points.weights, new.weights)) > 0
        rows = Rows([line[kept] for line in values], weights[kept])
        family = [*parents, replace(own, scale=None)]
        data = FamilyData(family, old.terms, lambda: _counts(old.shape, rows), lambda: rows)
        return FORMS[old.form].fit(old.form, data, _EXACTLY)


def _counts(shape: Sequence[int], rows: Rows) -> Floats:
    return cell_counts(list(map(nearest_state, rows.values, shape)), shape, rows.weights)


def _uncensored(own: LinearGaussian, rows: Rows) -> Rows:
    """Each row at a point mass as several, at quantiles of its latent number."""
    from scipy.special import ndtr, ndtri

    if own.censoring is None or not (places := own.censoring.mass_of(rows.values[-1]) + 1).any():
        return rows
    n_each = int(np.clip(_LATENT_IN_ALL // np.count_nonzero(places), 1, _LATENT_EACH))
    times = np.where(places, n_each, 1)
    *parents, numbers = (line.repeat(times) for line in rows.values)
    is_mass = (places := places.repeat(times)) > 0
    given = [line[is_mass] for line in parents]
    ends = np.array([(x.low, x.high) for x in own.censoring.masses])[places[is_mass] - 1].T
    low, high = (ndtr(np.clip(own.to_noise(given, end), -7, 7)) for end in ends)
    # Multiples of the golden ratio fill the unit interval evenly, within a row and across rows.
    shares = (0.5 + _GOLDEN * np.arange(len(low))) % 1
    latent = replace(own, censoring=None).from_noise(given, ndtri(low + shares * (high - low)))
    numbers[is_mass] = np.clip(latent, *ends)
    return Rows([*parents, numbers], (rows.weights / times).repeat(times))


def _reaching(variable: Variable, scores: Floats) -> Variable:
    """The variable whose draws may go as far as these new values do."""
    if not variable.continuous or (scale := variable.scale) is None:
        return variable
    numbers = scale.inverse(scores[~np.isnan(scores)])
    limits, span = (
        (float(numbers.min(initial=low)), float(numbers.max(initial=high)))
        for low, high in (scale.limits, scale.span)
    )
    return replace(variable, scale=replace(scale, limits=limits, span=span))
