"""Answers for every row of a table at once, under any model.

Complete rows need only look-ups, and the rows of a network of tables are always summed exactly.
Other rows are summed on their own `Factors`, and where that fails they go to the particle filter.
No function here changes the `values[variable, row]` that it is given.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, distinct_rows
from gpubn._network.conditionals.base import Values
from gpubn._network.inference import elimination, units
from gpubn._network.inference.cases import Cases, with_certainties
from gpubn._network.inference.elimination import RowElimination
from gpubn._network.inference.factors import Factors, Limits, row_limits
from gpubn._network.inference.normal import Normals, even_points, with_drawn_numbers
from gpubn._network.inference.particles import (
    LEAST_EFFECTIVE,
    Particles,
    filtered,
    warn_of_few_particles,
)
from gpubn._network.inference.propagation import log_sum
from gpubn._network.inference.sampling import draw_missing
from gpubn._network.inference.values import (
    CELLS_AT_ONCE,
    as_codes,
    as_floats,
    batches,
    is_complete,
    is_missing,
    log_densities,
    log_densities_by_state,
    members,
    normalised,
    tallied,
)
from gpubn._network.model import Model
from gpubn._progress import report_progress
from gpubn._table import MISSING_CODE, Dataset

# A row with no more combinations of hidden states is cheap to sum over, whatever its graph.
MAX_LISTED = 512
# With more missing values than this, rows repeat and each is costly, so finding repeats pays.
_SPARSE_SHARE = 0.3
# Up to so many combinations, listing them all is quicker than splitting a row into pieces.
_UNSPLIT = 32
# A row's particles aim for these standard errors: in a probability, in a number's standard
# deviations, and in nats for each independent part of the row. At least so many must be effective.
_STATE_ERROR, _NUMBER_ERROR, _LOG_ERROR, _ENOUGH = 0.01, 0.03, 0.03, 24
# One draw from the posterior is chosen among so many weighted ones.
_DRAWS_FOR_ONE = 64
# A filter starts with so many particles for an answer, and with at least so many for copies.
_FIRST_PARTICLES, _LEAST_PARTICLES = 128, 16


class Estimate(NamedTuple):
    values: Floats
    # The largest standard error in each row, which is 0 if that row is exact. None if all are.
    errors: Floats | None = None
    # Of a continuous target, the posterior standard deviation in each row.
    sds: Floats | None = None

    @property
    def attrs(self) -> dict[Any, Any]:
        return self.attrs_of([self])

    @staticmethod
    def attrs_of(estimates: Iterable[Estimate]) -> dict[Any, Any]:
        """What users are told of the accuracy."""
        errors = np.concatenate([[], *(x.errors for x in estimates if x.errors is not None)])
        if not (n_sampled := int(np.count_nonzero(errors))):
            return {"exact": True}
        return {"exact": False, "standard_error": float(errors.max()), "sampled_rows": n_sampled}

    def at(self, rows: Integers | slice) -> Estimate:
        return Estimate(self.values[rows], *(x if x is None else x[rows] for x in self[1:]))

    def put(self, rows: Integers, part: Estimate) -> None:
        for whole, own in zip(self, part, strict=True):
            if whole is not None and own is not None:
                whole[rows] = own


class Copies(NamedTuple):
    """Rows with their hidden values filled in several ways. A row's copies stand together."""

    rows: Integers
    values: Floats
    # Each copy's share of its row. They are all 0 if the row is impossible.
    shares: Floats
    # The distinct `rows`, and the log-density of each over the families that count.
    sources: Integers
    log_totals: Floats


def values_of(dataset: Dataset) -> Values:
    """The cheaper form that holds these rows. A number within a point mass counts as the mass."""
    if dataset.arities.all() and dataset.offsets is None:
        return dataset.codes
    values = dataset.values(between=True)
    for at in dataset.continuous:
        if scale := dataset.variables[at].scale:
            values[at] = scale.censored(values[at])
    return values


def log_probabilities(
    model: Model, values: Values, intervened: Positions | None = None
) -> Estimate:
    """ln P(row), with its missing values summed or integrated out.

    Where `intervened` names a variable, that row leaves out the variable's own family.
    """
    every = range(len(values))
    if is_complete(values) and intervened is None:
        return Estimate(model.log_density(every, members(model, every, values)))
    if not model.is_tabular:
        return _by_factors(model, as_floats(values), None, intervened)
    codes, places = as_codes(values), slice(None)
    if intervened is None:
        codes, places = _without_costly_repeats(codes)
    return Estimate(RowElimination(model, codes, intervened).log_probabilities()[places])


def posteriors(
    model: Model, values: Values, target: int, intervened: Positions | None = None
) -> Estimate:
    """[row, state] given each row's other values, or for a continuous target one column of means.

    Means are in the column's own units. They are NaN where the rest of the row is impossible.
    That the target itself was set is ignored.
    """
    others_complete = is_complete(values[:target]) and is_complete(values[target + 1 :])
    if intervened is not None:
        intervened = np.where(intervened == target, -1, intervened)
    elif model.arities[target] and others_complete:
        return Estimate(_complete_posteriors(model, values, target))
    if not model.is_tabular:
        return _by_factors(model, as_floats(values), target, intervened)
    codes, places = np.array(as_codes(values)), slice(None)
    codes[target] = MISSING_CODE
    if intervened is None:
        codes, places = _without_costly_repeats(codes)
    summed = RowElimination(model, codes, intervened, target)
    chances = summed.posteriors()
    chances[summed.totals == -np.inf] = np.nan
    return Estimate(chances[places])


def completed(
    model: Model,
    values: Values,
    rng: np.random.Generator,
    intervened: Positions | None = None,
    limit: int | None = None,
) -> Values:
    """The rows with their missing values drawn from the posterior. An impossible row keeps them.

    With a `limit`, each is chosen among only so many copies, which will do for a step of a chain.
    """
    filled, rows = values.copy(), np.flatnonzero(is_missing(values).any(axis=0))
    if not len(rows):
        return filled
    values, intervened = values[:, rows], None if intervened is None else intervened[rows]
    if model.is_tabular:
        summed = RowElimination(model, as_codes(values), intervened)
        codes, is_possible = summed.completed(rng), summed.totals > -np.inf
        filled[:, rows[is_possible]] = codes[:, is_possible]
        return filled
    for part in copies(
        model, values, intervened, limit or _DRAWS_FOR_ONE, (), rng, rough=bool(limit)
    ):
        with np.errstate(divide="ignore"):
            keys = np.log(part.shares) + rng.gumbel(size=len(part.rows))
        last_of_each = np.searchsorted(part.rows, part.sources, side="right") - 1
        chosen = np.lexsort((keys, part.rows))[last_of_each]
        chosen = chosen[part.shares[chosen] > 0]
        whole = with_certainties(model, part.values[:, chosen])
        filled[:, rows[part.rows[chosen]]] = draw_missing(model, whole, rng)
    return filled


def completions(
    model: Model, values: Values, intervened: Positions | None = None, limit: int = 16
) -> Copies:
    """All of `copies` together, as a step of EM needs them."""
    parts = list(copies(model, values, intervened, limit))
    return Copies(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def copies(
    model: Model,
    values: Values,
    intervened: Positions | None = None,
    limit: int = 16,
    wanted: Iterable[int] | None = None,
    rng: np.random.Generator | None = None,
    *,
    rough: bool = False,
) -> Iterator[Copies]:
    """Weighted copies that stand for each row's posterior, complete in all that is `wanted`.

    Where the numbers are normal, up to `limit` combinations of states are listed, and the numbers
    stand at points that have the posterior's means and covariances, or with `rng` at random ones.
    Any other row gets `limit` draws. If `rough`, those come from particles even where exact ones
    could be had, which is quicker and will do unless the row is rare.
    """
    wanted = range(len(values)) if wanted is None else list(wanted)
    random = rng or np.random.default_rng(0)
    for block, cases in _blocks(model, as_floats(values), wanted, None, intervened):
        is_done = (cases.n_combinations <= limit) & ~cases.is_tilted
        yield from _listed(cases, np.flatnonzero(is_done), block, rng)
        normal = np.flatnonzero(~is_done & ~cases.is_tilted & (not rough))
        for part in _drawn(cases, normal, block, 1 if rng else limit, random):
            is_done[part.sources - block[0]] = True
            yield part
        left = np.flatnonzero(~is_done)
        yield from _from_particles(
            cases.take(left), block[left], limit, limit // 4, random, rough=rough
        )


def many_copies(
    model: Model, values: Floats, wanted: Sequence[int], n: int, n_effective: int
) -> Iterator[Copies]:
    """`n` or more copies of each row, which have its posterior's shape and not only its moments.

    A row with few combinations of states has them at fixed points, so that the means of a normal
    posterior are exact. Any other is sampled until it has `n_effective` of them.
    """
    for block, cases in _blocks(model, values, wanted, None, None):
        is_done = (cases.n_combinations <= MAX_LISTED) & ~cases.is_tilted
        sizes = cases.n_numbers[listed := np.flatnonzero(is_done)]
        costs = n * len(values) + cases.n_combinations[listed] * (len(values) + sizes**2)
        for places in batches(sizes, costs, CELLS_AT_ONCE):
            report_progress()
            yield _at_even_points(cases.take(listed[places]), block[listed[places]], n)
        for own in np.flatnonzero(~is_done & ~cases.is_tilted)[:, None]:
            for part in _drawn(cases, own, block, n, _own_generator(cases.values[:, own])):
                is_done[own] = True
                yield part
        left = np.flatnonzero(~is_done)
        yield from _from_particles(cases.take(left), block[left], n, n_effective, None)


def _without_costly_repeats(values: Values) -> tuple[Values, Any]:
    if np.count_nonzero(is_missing(values)) < _SPARSE_SHARE * values.size:
        return values, slice(None)
    firsts, kinds = distinct_rows(values)
    return values[:, firsts], kinds


def _complete_posteriors(model: Model, values: Values, target: int) -> Floats:
    near = [target, *model.children[target]]
    logs = sum(log_densities_by_state(model, target, child, values) for child in near)
    # The other families only scale the answer, unless one of them rules the row out.
    for child, has_zeros in enumerate(model.has_zeros):
        if has_zeros and child not in near:
            family = members(model, model.families[child], values)
            logs += model.conditionals[child].log_density(family)
    with np.errstate(invalid="ignore"):
        return np.exp(logs - log_sum(np.asarray(logs))).T


def _blocks(
    model: Model,
    values: Floats,
    wanted: Iterable[int],
    target: int | None,
    intervened: Positions | None,
) -> Iterator[tuple[Integers, Cases]]:
    step = 2 * CELLS_AT_ONCE // len(values) + 1
    for start in range(0, values.shape[1], step):
        block = slice(start, start + step)
        set_ones = None if intervened is None else intervened[block]
        cases = Cases.of_rows(model, values[:, block], wanted, target, set_ones)
        yield start + np.arange(len(cases)), cases


def _by_factors(
    model: Model, values: Floats, target: int | None, intervened: Positions | None
) -> Estimate:
    """Each row's log-density, or with a target its posterior."""
    found = _blank(model, values.shape[1], target)
    for block, cases in _blocks(model, values, (), target, intervened):
        own = found.at(slice(block[0], block[-1] + 1))
        if not len(left := _fill_exactly(own, cases, target)):
            continue
        # Equal rows are worked out once.
        firsts, kinds = distinct_rows(np.vstack([cases.values[:, left], cases.active[:, left]]))
        rest = cases.take(left[firsts])
        own.put(
            left, (_by_pieces(rest) if target is None else _by_particles(rest, target)).at(kinds)
        )
    return found


def _blank(model: Model, n_rows: int, target: int | None) -> Estimate:
    is_number = target is not None and not model.arities[target]
    shape = (n_rows,) if target is None else (n_rows, model.arities[target] or 1)
    return Estimate(np.empty(shape), np.zeros(n_rows), np.empty(n_rows) if is_number else None)


def _fill_exactly(found: Estimate, cases: Cases, target: int | None) -> Integers:
    """Returns the cases that are left."""
    height, limits, is_left = len(cases.values), row_limits(cases.model), cases.is_tilted.copy()
    normal = np.flatnonzero(~is_left)
    counts, sizes = cases.n_combinations[normal], cases.n_numbers[normal]
    # Each piece of a split row is as tall as the row, and each cell takes some 16 numbers.
    costs = np.where(counts > _UNSPLIT, height * (sizes + 1), height)
    costs = costs + 16 * np.minimum(counts, limits.family)
    for part in batches((counts > _UNSPLIT).astype(np.int64), costs, 4 * CELLS_AT_ONCE):
        own = cases if len(part) == len(cases) else cases.take(normal[part])
        estimate, is_left[normal[part]] = _summed(
            own, target, limits, bool(counts[part[0]] > _UNSPLIT)
        )
        found.put(normal[part], estimate)
    return np.flatnonzero(is_left)


def _summed(
    cases: Cases, target: int | None, limits: Limits, split: bool
) -> tuple[Estimate, Flags]:
    """Also the rows whose sum is beyond reach."""
    n_rows, targets = len(cases), () if target is None else (target,)
    factors = Factors(cases, limits, "integral", targets, split=split)
    totals, chances = elimination.summed(factors, limits.messages)
    is_impossible = (totals == -np.inf) | (factors.constants == -np.inf)
    totals[is_impossible] = -np.inf
    is_beyond = ~is_impossible & (factors.is_partial | np.isnan(totals))
    if target is None:
        return Estimate(totals), is_beyond
    cells, means, sds = factors.moments(target)
    rows, weights = factors.rows.repeat(factors.sizes)[cells], chances[cells]
    if arity := cases.model.arities[target]:
        found = tallied(rows, means, weights, n_rows, arity)
        found /= np.maximum(found.sum(axis=1, keepdims=True), 1e-300)
        found[is_impossible] = np.nan
        return Estimate(found), is_beyond
    centres = np.bincount(rows, weights * means, n_rows)[rows]
    means, sds = units.moments(cases.model, target, means, sds, centres)
    mean = np.bincount(rows, weights * means, n_rows).astype(np.float64)
    variances = np.bincount(rows, weights * ((means - mean[rows]) ** 2 + sds**2), n_rows)
    mean[is_impossible] = np.nan
    return Estimate(mean[:, None], None, np.sqrt(variances)), is_beyond


def _by_pieces(cases: Cases) -> Estimate:
    """A row's log-density is the sum of its independent parts', most of which have few values."""
    found = _blank(cases.model, len(cases), None)
    costs = len(cases.values) * (np.count_nonzero(cases.hidden, axis=0) + 1)
    for part in batches(np.zeros(len(cases), np.int64), costs, 4 * CELLS_AT_ONCE):
        pieces, sources, others = (own := cases.take(part)).pieces(by_states=True)
        each = _blank(cases.model, len(pieces), None)
        left = _fill_exactly(each, pieces, None)
        each.put(left, _by_particles(pieces.take(left), None))
        assert each.errors is not None
        logs = log_densities(own.model, own.values, others) + np.bincount(
            sources, each.values, len(own)
        )
        errors = np.sqrt(np.bincount(sources, each.errors**2, len(own))) * (logs > -np.inf)
        found.put(part, Estimate(logs, errors))
    return found


def _by_particles(cases: Cases, target: int | None) -> Estimate:
    model, found = cases.model, _blank(cases.model, len(cases), target)

    def judge(particles: Particles) -> tuple[tuple[Estimate, Floats], Flags]:
        sds, aims = (
            None,
            np.full(len(particles.logs), _LOG_ERROR if target is None else _STATE_ERROR),
        )
        if target is None:
            values, errors = particles.log_totals, particles.log_errors()
        elif model.arities[target]:
            chances, errors = particles.means(particles.chances(target))
            values, errors = chances.T, np.maximum(errors.max(axis=0), particles.least_errors / 2)
        else:
            scores = particles.line(target)
            centres = (scores * particles.shares).sum(axis=1, keepdims=True)
            numbers = units.numbers(model, target, scores, centres)
            means, errors = particles.means(numbers)
            values = means[:, None]
            sds = np.sqrt(((numbers - values) ** 2 * particles.shares).sum(axis=1))
            # A handful of heavy particles says nothing of the spread.
            spreads = np.where(particles.effective < LEAST_EFFECTIVE, numbers.std(axis=1), sds)
            errors, aims = np.maximum(errors, spreads * particles.least_errors), _NUMBER_ERROR * sds
        is_lost = particles.effective == 0
        values = np.where(is_lost, -np.inf if target is None else np.nan, values.T).T
        is_enough = (errors <= aims) & (particles.effective >= _ENOUGH)
        estimate = Estimate(values, np.maximum(errors, 1e-300) * ~is_lost, sds)
        return (estimate, particles.effective), is_enough

    is_rough = False
    for rows, is_done, (estimate, effective) in filtered(cases, judge, _FIRST_PARTICLES):
        found.put(rows[is_done], estimate.at(np.flatnonzero(is_done)))
        is_rough |= bool((is_done & (effective > 0) & (effective < LEAST_EFFECTIVE)).any())
    if is_rough:
        warn_of_few_particles()
    return found


def _listed(
    cases: Cases, chosen: Integers, names: Integers, rng: np.random.Generator | None
) -> Iterator[Copies]:
    """Every combination of states in the `chosen` cases, each at some points of its normal."""
    sizes, counts = cases.n_numbers[chosen], cases.n_combinations[chosen].astype(np.int64)
    n_points = np.ones_like(sizes) if rng else sizes + 1
    for part in batches(sizes, counts * (len(cases.values) * n_points + sizes**2), CELLS_AT_ONCE):
        report_progress()
        listed, owners = cases.take(chosen[part]).with_every_state()
        normals, n = Normals(listed), int(n_points[part[0]])
        logs = normals.log_weights.repeat(n) - np.log(n)
        yield _copies(names[chosen[part]], owners.repeat(n), normals.points(n, rng), logs)


def _at_even_points(cases: Cases, sources: Integers, n: int) -> Copies:
    """The combinations of states share the points by their weight. Each case has equally many."""
    listed, owners = cases.with_every_state()
    normals, every = Normals(listed), np.arange(len(cases))
    n *= normals.size // n + 1
    starts = np.searchsorted(owners, every)
    totals, shares = normalised(normals.log_weights, starts)
    shares[starts[totals == -np.inf]] = 1  # The case is impossible, whichever is taken.
    picks = np.searchsorted(shares.cumsum(), (every[:, None] + (np.arange(n) + 0.5) / n).ravel())
    values = normals.at(picks, np.tile(even_points(normals.size, n), (len(cases), 1)))
    return _even_copies(sources, values, totals)


def _drawn(
    cases: Cases, chosen: Integers, names: Integers, n: int, rng: np.random.Generator
) -> Iterator[Copies]:
    """`n` exact draws for those of the `chosen` cases, none tilted, whose sum is within reach."""
    limits = row_limits(cases.model)
    costs = len(cases.values) * (n + cases.n_numbers[chosen])
    costs = costs + 4 * np.minimum(cases.n_combinations[chosen], limits.family)
    for part in batches(np.zeros_like(chosen), costs, CELLS_AT_ONCE):
        report_progress()
        factors = Factors(own := cases.take(chosen[part]), limits, "integral", split=True)
        totals, states = elimination.drawn_states(factors, limits.messages, n, rng)
        if len(kept := np.flatnonzero(~factors.is_partial & ~np.isnan(totals))):
            within = own.take(kept)
            states = states[[own.hidden_states.index(at) for at in within.hidden_states]][:, kept]
            values = with_drawn_numbers(within, states.reshape(-1, len(kept) * n), rng)
            yield _even_copies(names[chosen[part[kept]]], values, totals[kept])


def _from_particles(
    cases: Cases,
    names: Integers,
    n: int,
    n_effective: int,
    rng: np.random.Generator | None,
    *,
    rough: bool = False,
) -> Iterator[Copies]:
    """`n` draws for each case, from particles that are worth `n_effective`."""
    first = max(1 << (2 * n_effective - 1).bit_length(), _LEAST_PARTICLES)
    sweeps = filtered(
        cases, lambda own: (own, own.effective >= n_effective), first, rng, rough=rough
    )
    for rows, is_done, particles in sweeps:
        draws = particles.picked(n, rng)
        done = np.flatnonzero(is_done)
        for part in batches(
            np.zeros_like(done), np.full(len(done), n * len(cases.values)), CELLS_AT_ONCE
        ):
            own = done[part]
            values = particles.slots.values(draws, own)
            yield _even_copies(names[rows[own]], values, particles.log_totals[own])


def _own_generator(row: Floats) -> np.random.Generator:
    """Seeded by a row's values, so that its answer does not depend on the table that holds it."""
    return np.random.default_rng((np.nan_to_num(row.ravel(), nan=np.inf) + 0.0).view(np.uint32))


def _copies(sources: Integers, owners: Integers, values: Floats, logs: Floats) -> Copies:
    totals, shares = normalised(logs, np.searchsorted(owners, np.arange(len(sources))))
    return Copies(sources[owners], values, shares, sources, totals)


def _even_copies(sources: Integers, values: Floats, totals: Floats) -> Copies:
    n = values.shape[1] // len(sources)
    return Copies(sources.repeat(n), values, ((totals > -np.inf) / n).repeat(n), sources, totals)
