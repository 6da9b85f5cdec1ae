"""The conditional form: a regression of its own for each combination of the discrete parents."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Floats, Integers
from gpubn._families import Family
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import explained, least_squares
from gpubn._regression.rows import Groups, Rows
from gpubn._table import Tally

# A combination with less weight than this was not seen.
_UNSEEN = 1e-9
# A group of equal values counts as constant if the chance of that is below so many nats. It then
# has this share of the column's variance.
_NO_CHANCE, _CONSTANT = 12.0, 1e-3
_FEW_GROUPS = 24
# One pass brings back about so many sums.
_CELLS_A_PASS = 1 << 22


class ByGroup(NamedTuple):
    """Sums over some rows, whose first axis is for the groups that those rows have."""

    keys: NDArray[np.bytes_]
    sums: tuple[Floats, ...]


SumsOf: TypeAlias = Callable[[Rows, Family], ByGroup]


class GroupedRegressions:
    """Log-likelihoods here are of the standardised child, and leave out −(N/2) ln 2πe.

    They are −inf where a combination has no more than g + 2 rows, for g continuous parents.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows, self._design = rows, rows.design
        self._known: dict[Family, float] = {}

    def families(self, families: Sequence[Family]) -> Floats:
        new = [family for family in dict.fromkeys(families) if family not in self._known]
        for family, (_, (sums,)) in zip(new, self._summed(_own_sums, new, 1), strict=True):
            self._known[family] = (
                self._log_likelihood(family[0], sums).item() if len(sums) else -np.inf
            )
        return np.array([self._known[family] for family in families])

    def additions(self, families: Sequence[Family]) -> Floats:
        """[family, y]: the log-likelihood with y as a further parent; meaningless for members."""
        design, found = self._design, np.full((len(families), self._design.n), -np.inf)
        places = self._hopeful(families)
        answers = self._summed(_further_sums, [families[at] for at in places], design.first_bend)
        for at, (_, (own, by_state, crossed, squares)) in zip(places, answers, strict=True):
            child, (first, second) = families[at][0], np.triu_indices(own.shape[-1])
            # A discrete parent splits each group by its states.
            sums = np.empty((by_state.shape[1], *own.shape))
            sums[..., first, second] = sums[..., second, first] = by_state.swapaxes(0, 1)
            if len(sums):
                starts = design.starts[~design.is_continuous] - design.n_continuous
                found[at, ~design.is_continuous] = self._of_runs(child, sums, starts)
            # A continuous one adds a row and a column to each group's sums, before the child's.
            sums = _bordered(own, crossed.swapaxes(0, 1), squares.T)
            found[at, design.is_continuous] = self._of_runs(child, sums, np.arange(len(sums)))
        return found

    def _summed(self, work: SumsOf, families: Sequence[Family], width: int) -> Iterator[ByGroup]:
        """In as few passes as memory allows. `width` is how many matrices a group has."""
        arities, start, n_cells = self._design.arities.tolist(), 0, 0.0
        for end, (_, parents) in enumerate(families, 1):
            own = [arities[x] for x in parents]
            n_cells += width * (own.count(0) + 2) ** 2 * math.prod(float(x or 1) for x in own)
            if n_cells > _CELLS_A_PASS or end == len(families):
                yield from self._rows.summed(partial(_of_each, work, families[start:end]), _joined)
                start, n_cells = end, 0.0

    def _of_runs(self, child: int, sums: Floats, starts: Integers) -> Floats:
        """A log-likelihood for each run of `sums[item, group, i, j]`."""
        return np.add.reduceat(self._log_likelihood(child, sums), starts)

    def _hopeful(self, families: Sequence[Family]) -> list[int]:
        """Those in which no group is too small already. It saves a loop over many tiny groups."""
        return list(np.flatnonzero(self.families(families) > -np.inf).tolist())

    def _log_likelihood(self, child: int, sums: Floats) -> Floats:
        """From `sums[..., group, i, j]`, added up over the groups."""
        design = self._design
        counts, variances = sums[..., 0, 0], _residual_variances(sums)
        floor = float(design.group_floors[design.starts[child]])
        terms = -counts / 2 * np.log(np.maximum(variances, floor))
        too_few = (counts > _UNSEEN) & (counts <= sums.shape[-1] + _UNSEEN)
        return np.asarray(np.where(too_few, -np.inf, terms).sum(axis=-1))


class GuardedRegressions(GroupedRegressions):
    """The same form, in which a group's own variance counts only as far as it can be trusted.

    A group with too few rows has the regression on all rows. Unless it is constant beyond doubt, a
    group's variance counts as at least the pooled one divided by its rows, or times the chance that
    two rows are tied. And long tails make variances differ by chance, so what those gain is divided
    by about half the kurtosis (Box 1953).
    """

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self._tie_chance = cache(partial(_tie_chance, rows.few))
        self._overstated: set[Family] = set()

    def above(self, families: Sequence[Family], to_beat: Floats) -> Floats:
        """The log-likelihoods. One that is no more than its `to_beat` may be overstated."""
        pairs = zip(families, to_beat.tolist(), strict=True)
        if new := {family: least for family, least in pairs if not self._serves(family, least)}:
            found = self._fitted(list(new), np.array(list(new.values())))
            self._known.update(zip(new, found.tolist(), strict=True))
        return np.array([self._known[family] for family in families])

    def _serves(self, family: Family, to_beat: float) -> bool:
        """Another score may have less to beat than the one that asked first."""
        if family not in self._known:
            return False
        return family not in self._overstated or self._known[family] <= to_beat

    def _fitted(self, families: Sequence[Family], to_beat: Floats) -> Floats:
        found, gains = np.empty((2, len(families)))
        groups = list(self._summed(_own_sums, families, 1))
        sums, in_doubt = [own for _, (own,) in groups], {}
        sizes = np.array([own.shape[-1] for own in sums])
        for size in np.unique(sizes):
            places = np.flatnonzero(sizes == size).tolist()
            starts = np.cumsum([0, *(len(sums[at]) for at in places)])
            ties = np.array([self._tie_chance(families[at][0]) for at in places])
            alike = np.concatenate([sums[at] for at in places])
            pooled, unequal, variances = _by_variances(alike, starts[:-1], ties)
            found[places], gains[places] = pooled, unequal
            for run in np.flatnonzero((pooled + unequal > to_beat[places]) & (unequal > 0)):
                at, own = places[run], slice(starts[run], starts[run + 1])
                terms = _standardising(alike[own], variances[own])
                in_doubt[at] = families[at], ByGroup(groups[at].keys, terms)
        self._overstated.update(compress(families, gains > 0))
        self._overstated.difference_update(families[at] for at in in_doubt)
        if in_doubt:
            work = partial(_residual_powers, list(in_doubt.values()))
            weights, squares, fourths = self._rows.summed(work).T
            kurtoses = fourths * weights / np.maximum(squares, _UNSEEN) ** 2
            gains[list(in_doubt)] /= np.maximum(kurtoses / 2 - 1, 1.0)
        return found + gains

    def _of_runs(self, child: int, sums: Floats, starts: Integers) -> Floats:
        ties = np.full(len(starts), self._tie_chance(child))
        flat = sums.reshape(-1, *sums.shape[2:])
        pooled, unequal, _ = _by_variances(flat, starts * sums.shape[1], ties)
        return pooled + unequal

    def _hopeful(self, families: Sequence[Family]) -> list[int]:
        return list(range(len(families) if self._rows.total else 0))


def _of_each(work: SumsOf, families: Sequence[Family], rows: Rows) -> list[ByGroup]:
    return [work(rows, family) for family in families]


def _joined(ones: list[ByGroup], others: list[ByGroup]) -> list[ByGroup]:
    found = []
    for one, other in zip(ones, others, strict=True):
        keys = np.union1d(one.keys, other.keys)
        sums = tuple(np.zeros((len(keys), *x.shape[1:])) for x in one.sums)
        for own in one, other:
            places = np.searchsorted(keys, own.keys)
            for whole, part in zip(sums, own.sums, strict=True):
                whole[places] += part
        found.append(ByGroup(keys, sums))
    return found


def _members(rows: Rows, family: Family) -> tuple[Groups, Floats, Floats]:
    """The lines of 1, the continuous parents and the child by group; and those, weighted."""
    design, (child, parents) = rows.design, family
    members, groups = (
        [x for x in (*parents, child) if design.is_continuous[x]],
        rows.groups(parents),
    )
    values = design.take(np.append(design.padding, design.starts[members])).take(
        groups.rows, axis=1
    )
    values[0] = 1.0
    return groups, values, values if rows.weights is None else values * rows.weights[groups.rows]


def _own_sums(rows: Rows, family: Family) -> ByGroup:
    """[group, i, j]: weighted sums of products of the members."""
    groups, values, weighted = _members(rows, family)
    sums = np.empty((len(groups.keys), len(values), len(values)))
    if len(groups.bounds) > _FEW_GROUPS:
        for at, line in enumerate(weighted):
            sums[:, at] = np.add.reduceat(line * values, groups.bounds[:-1], axis=1).T
    else:
        for at, part in enumerate(groups.slices()):
            sums[at] = weighted[:, part] @ values[:, part].T
    return ByGroup(groups.keys, (sums,))


def _further_sums(rows: Rows, family: Family) -> ByGroup:
    """The members' products, and those within each state; the numbers' with them, and squared."""
    design, (groups, values, weighted) = rows.design, _members(rows, family)
    split, n_groups, size = design.n_continuous, len(groups.keys), len(values)
    first, second = np.triu_indices(size)
    products = weighted[first] * values[second]
    shapes = (size, size), (design.first_bend - split, len(first)), (split, size), (split,)
    own, by_state, crossed, squares = sums = tuple(np.empty((n_groups, *x)) for x in shapes)
    for at, part in enumerate(groups.slices()):
        block = design.by_row.take(groups.rows[part], axis=0).T
        own[at] = weighted[:, part] @ values[:, part].T
        by_state[at] = block[split:] @ products[:, part].T
        crossed[at] = block[:split] @ weighted[:, part].T
        squares[at] = np.square(block[:split]) @ weighted[0, part]
    return ByGroup(groups.keys, sums)


def _standardising(sums: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """For each group, what turns the members into a standardised residual; and if it varies."""
    _, means, covariance = centred(sums)
    square, crossed = covariance[:, :-1, :-1], covariance[:, :-1, -1]
    slopes = least_squares(square, crossed, VARIANCE_FLOOR)[0]
    intercepts = means[:, -1] - (slopes * means[:, :-1]).sum(axis=1)
    terms = np.column_stack([-intercepts, -slopes, np.ones(len(sums))])
    return terms / np.sqrt(variances)[:, None], np.isfinite(variances) * 1.0


def _residual_powers(fitted: list[tuple[Family, ByGroup]], rows: Rows) -> Floats:
    """[family, 3]: the weight of the groups that vary, and their residuals' powers 2 and 4."""
    found = np.empty((len(fitted), 3))
    for sums, (family, (keys, (terms, varies))) in zip(found, fitted, strict=True):
        groups, values, weighted = _members(rows, family)
        places, sizes = np.searchsorted(keys, groups.keys), np.diff(groups.bounds)
        squares = (terms[places].T.repeat(sizes, axis=1) * values).sum(axis=0) ** 2
        weights = weighted[0] * varies[places].repeat(sizes)
        sums[:] = weights.sum(), weights @ squares, weights @ squares**2
    return found


def _tie_chance(rows: Rows, variable: int) -> float:
    """The chance that two rows, drawn at random, have the same value of this number."""
    design = rows.design
    shares = Tally.of(design.numbers[design.starts[variable]], rows.weights).counts / (
        rows.total or 1
    )
    return float(shares @ shares) or 1.0


def _by_variances(sums: Floats, starts: Integers, ties: Floats) -> tuple[Floats, Floats, Floats]:
    """Each run of groups' log-likelihood with one variance, and what their own variances add.

    The last array has each group's variance, or infinity for one that is constant.
    """
    counts, lengths = sums[:, 0, 0], np.diff(starts, append=len(sums))
    variances = _residual_variances(np.concatenate([sums, np.add.reduceat(sums, starts)]))
    own, overall = np.split(np.maximum(variances, VARIANCE_FLOOR), [len(sums)])
    own = np.where(counts > sums.shape[-1] + _UNSEEN, own, overall.repeat(lengths))
    totals, squares = np.add.reduceat(counts, starts), np.add.reduceat(counts * own, starts)
    with_one = -totals / 2 * np.log(squares / totals)

    ties, rows = ties.repeat(lengths), np.maximum(counts, 1.0)
    is_constant = sums[:, -1, -1] - sums[:, 0, -1] ** 2 / rows <= VARIANCE_FLOOR * counts
    is_constant &= -(counts - 1) / 2 * np.log(ties) > _NO_CHANCE
    n_varying = np.add.reduceat(counts * ~is_constant, starts)
    pooled = (squares / np.maximum(n_varying, 1.0)).repeat(lengths)
    own = np.where(is_constant, _CONSTANT, np.maximum(own, pooled * np.maximum(1 / rows, ties)))
    with_own = np.add.reduceat(-counts / 2 * np.log(own), starts)
    # A constant group must not gain again from what explains the others.
    with_one = np.where(
        np.logical_or.reduceat(is_constant, starts), np.minimum(with_one, with_own), with_one
    )
    return with_one, np.maximum(with_own - with_one, 0.0), np.where(is_constant, np.inf, own)


def _residual_variances(sums: Floats) -> Floats:
    covariance = centred(sums)[2]
    square, crossed = covariance[..., :-1, :-1], covariance[..., :-1, -1]
    return covariance[..., -1, -1] - explained(square, crossed, VARIANCE_FLOOR)


def centred(sums: Floats) -> tuple[Floats, Floats, Floats]:
    """Counts, means and covariances from sums of products whose first factor is 1."""
    counts = sums[..., 0, 0]
    shares = sums / np.maximum(counts, _UNSEEN)[..., None, None]
    means = shares[..., 0, 1:]
    return counts, means, shares[..., 1:, 1:] - means[..., :, None] * means[..., None, :]


def _bordered(own: Floats, crossed: Floats, squares: Floats) -> Floats:
    size = own.shape[-1]
    sums = np.empty((*squares.shape, size + 1, size + 1))
    sums[..., :size, :size] = own
    sums[..., size, :size] = sums[..., :size, size] = crossed
    sums[..., size, size] = squares
    child_last = np.array([*range(size - 1), size, size - 1])
    return sums[..., child_last[:, None], child_last]
