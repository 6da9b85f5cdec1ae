"""Answers for every row of a table at once, under any model.

Complete rows need only look-ups, and the rows of a network of tables are always summed exactly.
Other rows are summed on their own `Factors`, and those for which that fails are sampled.
No function here changes the `values[variable, row]` that it is given.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, distinct_rows
from gpubn._errors import GpubnError
from gpubn._names import listing
from gpubn._network.conditionals.base import Values
from gpubn._network.inference import elimination, units
from gpubn._network.inference.cases import Cases, with_certainties
from gpubn._network.inference.elimination import RowElimination
from gpubn._network.inference.factors import (
    CELLS_AT_ONCE,
    NO_FACTORS,
    QUERY_LIMITS,
    ROW_LIMITS,
    Factors,
    Limits,
)
from gpubn._network.inference.normal import WIDE_EVERY, Normals, even_points
from gpubn._network.inference.propagation import log_sum
from gpubn._network.inference.proposal import Guided, StandIns, likelihood_weighted, merits
from gpubn._network.inference.sampling import draw_missing
from gpubn._network.inference.values import (
    as_codes,
    as_floats,
    batches,
    is_complete,
    is_missing,
    log_densities_by_state,
    members,
    normalised,
    rows_where,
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
# Fixed points do better than their nominal error says, so a row may keep this much of it, in nats.
_QUADRATURE_ERROR = 0.08
# A row with more is tried at more points, which costs less than sampling it.
_FINENESSES = (1, 12)
# A sampled row aims for this standard error: in a probability, and three times as much in nats or
# in standard deviations. It is refused if the most draws give fewer effective ones than the least.
_SAMPLED_ERROR, _LEAST_EFFECTIVE = 0.01, 100
_FIRST_DRAWS, _MOST_DRAWS, _MOST_DRAWN_CELLS = 512, 1 << 15, 1 << 24
# Once its draws take so many steps, a row settles for the least effective ones.
_WORK_FOR_AN_AIM = 1 << 21
# One draw from the posterior is chosen among so many weighted ones.
_DRAWS_FOR_ONE = 64
# The combinations of a tilted row share so many copies. With a handful, EM halves a steep slope.
_TILTED_POINTS = 96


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
    """The cheaper form that holds these rows."""
    return dataset.codes if dataset.arities.all() else dataset.values()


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

    It is NaN where the rest of the row is impossible. That the target itself was set is ignored.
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
    n_effective = 1 if limit else _DRAWS_FOR_ONE // 4
    n_copies = limit or _DRAWS_FOR_ONE
    for part in copies(
        model, values, intervened, n_copies, (), n_effective, rng, rough=bool(limit)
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
    n_effective: int = 1,
    rng: np.random.Generator | None = None,
    *,
    rough: bool = False,
) -> Iterator[Copies]:
    """Weighted copies that stand for each row's posterior, complete in all that is `wanted`.

    Up to `limit` combinations of states are listed. The numbers then stand at points that have the
    posterior's means and covariances, or with `rng` at random ones. Any other row gets about
    as many draws, or as many more as it takes to have `n_effective` of them. If `rough`, its
    states are drawn one at a time, which is quicker and will do unless the row is rare.
    """
    wanted = range(len(values)) if wanted is None else list(wanted)
    random = rng or np.random.default_rng(0)
    limits = NO_FACTORS if rough else Limits(16 * limit, 2 * limit, 256 * limit)
    n_draws, least = limit // 2 if rng else limit, min(n_effective, _LEAST_EFFECTIVE)

    def is_enough(part: Copies) -> Flags:
        return np.asarray(_effective(part) >= n_effective - 1e-9)

    for block, cases in _blocks(model, as_floats(values), wanted, None, intervened):
        is_listed = cases.n_combinations <= limit
        listed, drawn = np.flatnonzero(is_listed), np.flatnonzero(~is_listed)
        yield from _listed(cases, listed, block, limit, rng, rough)
        yield from _sampled(cases, drawn, block, limits, n_draws, least, is_enough, random)


def many_copies(
    model: Model, values: Floats, wanted: Sequence[int], n: int, n_effective: int
) -> Iterator[Copies]:
    """`n` or more copies of each row, which have its posterior's shape and not only its moments.

    A row with few combinations of states has them at fixed points, so that the means of a normal
    posterior are exact. Any other is sampled until it has `n_effective` of them.
    """

    def is_enough(part: Copies) -> Flags:
        return np.asarray(_effective(part) >= n_effective)

    for block, cases in _blocks(model, values, wanted, None, None):
        listed = np.flatnonzero(cases.n_combinations <= MAX_LISTED)
        sizes = cases.n_numbers[listed]
        costs = n * len(values) + cases.n_combinations[listed] * (len(values) + sizes**2)
        for places in batches(sizes, costs, CELLS_AT_ONCE):
            report_progress()
            part = _at_even_points(cases.take(listed[places]), block[listed[places]], n)
            is_kept = is_enough(part) | (part.log_totals == -np.inf)
            listed[places[~is_kept]] = -1
            if is_kept.any():
                yield _only(part, is_kept)
        for own in np.setdiff1d(np.arange(len(cases)), listed)[:, None]:
            rng = _own_generator(cases.values[:, own])
            yield from _sampled(cases, own, block, ROW_LIMITS, n, _LEAST_EFFECTIVE, is_enough, rng)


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
    n_rows, is_number = values.shape[1], target is not None and not model.arities[target]
    shape = (n_rows,) if target is None else (n_rows, model.arities[target] or 1)
    errors = np.zeros(n_rows)
    found = Estimate(np.empty(shape), errors, np.empty(n_rows) if is_number else None)

    def keep(rows: Integers, part: Estimate) -> None:
        for whole, own in zip(found, part, strict=True):
            if whole is not None:
                whole[rows] = own

    is_left = np.zeros(n_rows, np.bool_)
    for block, cases in _blocks(model, values, (), target, intervened):
        split = (cases.n_combinations > _UNSPLIT) | (np.count_nonzero(cases.tilting, axis=0) > 1)
        # Each piece of a split row is as tall as the row, and each cell takes some 16 numbers.
        costs = np.where(split, len(values) * (cases.n_numbers + 1), len(values))
        costs = costs + 16 * np.minimum(cases.n_combinations, ROW_LIMITS.family)
        for part in batches(split.astype(np.int64), costs, 4 * CELLS_AT_ONCE):
            own = cases if len(part) == len(cases) else cases.take(part)
            rows, is_split = block[part], bool(split[part[0]])
            for fineness in _FINENESSES:
                estimate, is_beyond, is_rough = _summed(own, target, is_split, fineness)
                keep(rows, estimate)
                is_left[rows] = is_beyond | is_rough
                if not len(again := np.flatnonzero(is_rough & ~is_beyond)):
                    break
                own, rows = own.take(again), rows[again]
    if len(left := np.flatnonzero(is_left)):
        rest, set_ones = values[:, left], None if intervened is None else intervened[left]
        if target is not None:
            rest[target] = np.nan
        # Equal rows are sampled once, so that they get equal answers.
        firsts, kinds = distinct_rows(rest if set_ones is None else np.vstack([rest, set_ones]))
        set_ones = None if set_ones is None else set_ones[firsts]
        for rows, estimate in _by_sampling(model, rest[:, firsts], target, set_ones):
            keep(left[firsts[rows]], estimate)
        keep(left, found.at(left[firsts][kinds]))
    return found if errors.any() else found._replace(errors=None)


def _summed(
    cases: Cases, target: int | None, split: bool, fineness: int
) -> tuple[Estimate, Flags, Flags]:
    """Also the rows whose sum is beyond reach, and those whose quadrature is too rough."""
    n_rows, targets = len(cases), () if target is None else (target,)
    factors = Factors(cases, ROW_LIMITS, "integral", targets, split=split, fineness=fineness)
    totals, chances = elimination.summed(factors, ROW_LIMITS.messages)
    # The cells of a factor share their points, so their errors add. Those of factors do not.
    owners = np.arange(len(factors.rows)).repeat(factors.sizes)
    by_factor = np.bincount(owners, chances * factors.errors, len(factors.rows))
    errors = np.sqrt(np.bincount(factors.rows, by_factor**2, n_rows))
    is_impossible = (totals == -np.inf) | (factors.constants == -np.inf)
    totals[is_impossible], errors[is_impossible] = -np.inf, 0
    is_beyond = ~is_impossible & (factors.is_partial | np.isnan(totals))
    is_rough = errors > _QUADRATURE_ERROR
    if target is None:
        return Estimate(totals, errors), is_beyond, is_rough
    cells, means, sds, own_errors = factors.moments(target)
    rows, weights = factors.rows[owners[cells]], chances[cells]
    if arity := cases.model.arities[target]:
        found = tallied(rows, means, weights, n_rows, arity)
        found /= np.maximum(found.sum(axis=1, keepdims=True), 1e-300)
        found[is_impossible] = np.nan
        # A probability is off by the covariance of its state with the cells' errors. The product
        # of their standard deviations bounds that, even where a rare state has all the error.
        variances = np.nan_to_num(found * (1 - found)).max(axis=1)
        squares = np.bincount(factors.rows[owners], chances * factors.errors**2, n_rows)
        errors = np.sqrt(variances * np.where(is_impossible, 0, squares))
        return Estimate(found, errors), is_beyond, is_rough
    centres = np.bincount(rows, weights * means, n_rows)[rows]
    means, sds = units.moments(cases.model, target, means, sds, centres)
    mean, between = _mean_and_sd(rows, means, weights, n_rows)
    within = np.sqrt(np.bincount(rows, weights * sds**2, n_rows))
    errors = np.hypot(np.bincount(rows, weights * own_errors, n_rows), between * errors)
    mean[is_impossible], errors[is_impossible] = np.nan, 0
    return Estimate(mean[:, None], errors, np.hypot(within, between)), is_beyond, is_rough


def _by_sampling(
    model: Model, values: Floats, target: int | None, intervened: Positions | None
) -> Iterator[tuple[Integers, Estimate]]:
    def is_enough(part: Copies) -> Flags:
        _, errors, sds = _of_draws(model, part, target)
        assert errors is not None
        aim = _SAMPLED_ERROR * (3 if target is None else 1 if sds is None else 3 * sds)
        return np.asarray((_effective(part) >= _LEAST_EFFECTIVE) & (errors <= aim))

    for block, cases in _blocks(model, values, (), target, intervened):
        for own in np.arange(len(cases))[:, None]:
            rng = _own_generator(cases.values[:, own])
            for part in _sampled(
                cases, own, block, ROW_LIMITS, _FIRST_DRAWS, _LEAST_EFFECTIVE, is_enough, rng
            ):
                yield part.sources, _of_draws(model, part, target)


def _own_generator(row: Floats) -> np.random.Generator:
    """Seeded by a row's values, so that its answer does not depend on the table that holds it."""
    return np.random.default_rng((np.nan_to_num(row.ravel(), nan=np.inf) + 0.0).view(np.uint32))


def _of_draws(model: Model, part: Copies, target: int | None) -> Estimate:
    """The answers from equally many draws of each row, with errors by the delta method.

    No error is less than about one draw's share, which is what the sample may have missed.
    """
    n_rows, shares = len(part.sources), part.shares
    rows = np.arange(n_rows).repeat(n_draws := len(shares) // n_rows)
    squares, is_possible = np.bincount(rows, shares**2), part.log_totals > -np.inf
    if target is None:
        return Estimate(part.log_totals, np.sqrt(np.maximum(squares - 1 / n_draws, squares**2)))
    if arity := model.arities[target]:
        found, own = (
            tallied(rows, part.values[target], x, n_rows, arity) for x in (shares, shares**2)
        )
        variances = own * (1 - found) ** 2 + (squares[:, None] - own) * found**2
        found[~is_possible] = np.nan
        return Estimate(found, np.maximum(np.sqrt(np.abs(variances).max(axis=1)), squares))
    mean, sd = _mean_and_sd(rows, part.values[target], shares, n_rows)
    errors = np.sqrt(np.bincount(rows, (shares * (part.values[target] - mean[rows])) ** 2))
    return Estimate(np.where(is_possible, mean, np.nan)[:, None], errors, sd)


def _mean_and_sd(rows: Integers, x: Floats, weights: Floats, n_rows: int) -> tuple[Floats, Floats]:
    mean = np.bincount(rows, weights * x, n_rows).astype(np.float64)
    return mean, np.sqrt(np.bincount(rows, weights * (x - mean[rows]) ** 2, n_rows))


def _listed(
    cases: Cases,
    chosen: Integers,
    names: Integers,
    limit: int,
    rng: np.random.Generator | None,
    rough: bool,
) -> Iterator[Copies]:
    """Every combination of states in the `chosen` cases, each at some points of its normal."""
    sizes, counts = cases.n_numbers[chosen], cases.n_combinations[chosen].astype(np.int64)
    n_points = np.ones_like(sizes) if rng else sizes + 1
    if not rough:
        shared = _TILTED_POINTS >> np.frexp(counts - 1)[1]
        least = WIDE_EVERY * np.maximum(shared // WIDE_EVERY, sizes + 1)
        n_points = np.where(cases.is_tilted[chosen], least, n_points)
    elif cases.is_tilted[chosen].any():
        n_points = np.maximum(n_points, (sizes > 0) * max(math.isqrt(limit), WIDE_EVERY))
    kinds = sizes * (n_points.max(initial=0) + 1) + n_points
    for part in batches(kinds, counts * (len(cases.values) * n_points + sizes**2), CELLS_AT_ONCE):
        report_progress()
        listed, owners = cases.take(chosen[part]).with_every_state()
        count = int(n_points[part[0]])
        # Fixed points would miss the same tail of a tilt in every row, which biases a sum of rows.
        is_random = not rough and listed.is_tilted.any()
        random = rng or (np.random.default_rng(0) if is_random else None)
        values, logs = Normals(listed).quadrature(count, random)
        yield _copies(
            names[chosen[part]], owners.repeat(count), values, logs.ravel() - np.log(count)
        )


def _at_even_points(cases: Cases, sources: Integers, n: int) -> Copies:
    """The combinations of states share the points by their weight. Each case has equally many."""
    listed, owners = cases.with_every_state()
    normals, every = Normals(listed), np.arange(len(cases))
    n *= WIDE_EVERY * normals.size // n + 1
    starts = np.searchsorted(owners, every)
    totals, shares = normalised(normals.laplace_weights(), starts)
    shares[starts[totals == -np.inf]] = 1  # The case is impossible, whichever is taken.
    picks = np.searchsorted(shares.cumsum(), (every[:, None] + (np.arange(n) + 0.5) / n).ravel())
    noise = np.tile(even_points(normals.size, n), (len(cases), 1))
    values, logs = normals.weighted(picks, noise, np.arange(len(picks)) % WIDE_EVERY == 0)
    return _copies(sources, every.repeat(n), values, logs - np.log(n * shares[picks]))


def _sampled(
    cases: Cases,
    chosen: Integers,
    names: Integers,
    limits: Limits,
    n_draws: int,
    least_effective: int,
    is_enough: Callable[[Copies], Flags],
    rng: np.random.Generator,
    stand_ins: StandIns | None = None,
) -> Iterator[Copies]:
    """Draws for the `chosen` cases. One for which they are not enough starts again with more.

    At least `least_effective` must be reached, and what `is_enough` asks while that is cheap.
    Each batch is seen through before the next begins, so that a hopeless table fails early.
    """
    n_variables, n_draws = len(cases.values), -(-n_draws // WIDE_EVERY) * WIDE_EVERY
    most_draws = max(min(_MOST_DRAWS, _MOST_DRAWN_CELLS // n_variables), _FIRST_DRAWS)
    is_last = 4 * n_draws > most_draws
    costs = n_variables * (n_draws + cases.n_numbers[chosen])
    costs = costs + 4 * np.minimum(cases.n_combinations[chosen], limits.family)
    for places in batches(np.zeros_like(chosen), costs, CELLS_AT_ONCE):
        report_progress()
        own, sources = cases.take(chosen[places]), names[chosen[places]]
        known = {at: x[chosen[places]] for at, x in (stand_ins or {}).items()}
        guided, owners = Guided(own, limits, known), np.arange(len(own)).repeat(n_draws)
        values, logs = guided.draw(n_draws, rng)
        logs[guided.is_impossible[owners]] = -np.inf
        part = _copies(sources, owners, values, logs - np.log(n_draws))
        if len(poor := np.flatnonzero(~is_enough(part) & ~guided.is_impossible)):
            known = guided.learned(values, logs)
            others, other_logs = likelihood_weighted(own.take(poor), n_draws, rng)
            draws = (poor[:, None] * n_draws + np.arange(n_draws)).ravel()
            first, second = merits(*(x.reshape(-1, n_draws) for x in (logs[draws], other_logs)))
            is_better = (second > first).repeat(n_draws)
            values[:, draws[is_better]] = others[:, is_better]
            logs[draws[is_better]] = other_logs[is_better]
            part = _copies(sources, owners, values, logs - np.log(n_draws))
        is_costly = is_last | (n_draws * (n_variables + own.n_numbers**2) > _WORK_FOR_AN_AIM)
        will_do = _effective(part) >= least_effective - 1e-9
        is_done = guided.is_impossible | np.where(is_costly, will_do, is_enough(part))
        if is_done.all():
            yield part
            continue
        if is_last:
            raise _out_of_reach(own, int(is_done.argmin()), n_draws)
        if is_done.any():
            yield _only(part, is_done)
        # No row is refused before it has had the room that its query would get.
        room = QUERY_LIMITS if 16 * n_draws > most_draws else ROW_LIMITS
        rest, wider = np.flatnonzero(~is_done), Limits(*map(max, limits, room))
        yield from _sampled(
            own, rest, sources, wider, 4 * n_draws, least_effective, is_enough, rng, known
        )


def _out_of_reach(cases: Cases, case: int, n_draws: int) -> GpubnError:
    hidden = [cases.model.variables[at].name for at in np.flatnonzero(cases.hidden[:, case])]
    return GpubnError(
        f"A row without {listing(hidden)} has no exact answer, and is impossible or too rare to "
        f"sample in {n_draws:,} draws. Give more of its columns, or leave it out."
    )


def _copies(sources: Integers, owners: Integers, values: Floats, logs: Floats) -> Copies:
    totals, shares = normalised(logs, np.searchsorted(owners, np.arange(len(sources))))
    return Copies(sources[owners], values, shares, sources, totals)


def _only(part: Copies, is_kept: Flags) -> Copies:
    """Some of the rows, where each has equally many copies."""
    own = rows_where(is_kept.repeat(len(part.rows) // len(is_kept)))
    kept = part.sources[is_kept], part.log_totals[is_kept]
    return Copies(part.rows[own], part.values[:, own], part.shares[own], *kept)


def _effective(part: Copies) -> Floats:
    """The effective number of draws, where each row has equally many."""
    squares = (part.shares**2).reshape(len(part.sources), -1).sum(axis=1)
    return np.asarray(np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0))
