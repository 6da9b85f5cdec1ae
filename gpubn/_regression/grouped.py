"""The conditional form: a regression of its own for each combination of the discrete parents."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._families import Family, Parents
from gpubn._regression.design import VARIANCE_FLOOR, Design
from gpubn._regression.elimination import explained, least_squares

# A combination with less weight than this was not seen.
_UNSEEN = 1e-9
# A group of equal values counts as constant if the chance of that is below so many nats. It then
# has this share of the column's variance.
_NO_CHANCE, _CONSTANT = 12.0, 1e-3
_FEW_GROUPS, _ROWS_TO_KEEP = 24, 1 << 20


class Groups(NamedTuple):
    """The rows sorted by their combination of discrete parents. Only those seen are listed."""

    rows: Integers
    # Where each group starts among `rows`, and then where the last one ends.
    bounds: list[int]

    def slices(self) -> Iterator[slice]:
        return (slice(*ends) for ends in pairwise(self.bounds))


class GroupedRegressions:
    """Log-likelihoods here are of the standardised child, and leave out −(N/2) ln 2πe.

    They are −inf where a combination has no more than g + 2 rows, for g continuous parents.
    """

    def __init__(self, design: Design, weights: Floats | None) -> None:
        self._design = design
        self._weights = np.ones(design.n_rows) if weights is None else weights
        self._known: dict[Family, float] = {}
        remembered = lru_cache(_ROWS_TO_KEEP // design.n_rows + 1)
        self._groups: Callable[[Parents], Groups] = remembered(self._sorted_by)

    def groups(self, parents: Parents) -> Groups:
        return self._groups(tuple(x for x in parents if not self._design.is_continuous[x]))

    def _sorted_by(self, parents: Parents) -> Groups:
        rows = np.flatnonzero(self._weights)
        codes = self._design.codes[list(parents)].take(rows, axis=1)
        if not len(codes):
            return Groups(rows, [0, len(rows)])
        order = np.lexsort(codes[::-1])
        codes = codes.take(order, axis=1)
        changes = np.flatnonzero((codes[:, 1:] != codes[:, :-1]).any(axis=0)) + 1
        return Groups(rows[order], [0, *changes.tolist(), len(rows)])

    def sums(self, child: int, parents: Parents, groups: Groups) -> Floats:
        """[group, i, j]: weighted sums of products of 1, the continuous parents and the child."""
        values, weighted = self._members(child, parents, groups)
        if len(groups.bounds) > _FEW_GROUPS:
            sums = [np.add.reduceat(line * values, groups.bounds[:-1], axis=1) for line in weighted]
            return np.moveaxis(np.array(sums), 2, 0)
        return np.stack([weighted[:, part] @ values[:, part].T for part in groups.slices()])

    def family(self, child: int, parents: Parents) -> float:
        if (child, parents) not in self._known:
            groups, found = self.groups(parents), -np.inf
            if not self._is_hopeless(parents, groups):
                found = float(self._log_likelihood(child, self.sums(child, parents, groups)))
            self._known[child, parents] = found
        return self._known[child, parents]

    def additions(self, child: int, parents: Parents) -> Floats:
        """The log-likelihood with each variable as a further parent; meaningless for members."""
        design, groups = self._design, self.groups(parents)
        found = np.full(design.n, -np.inf)
        if self._is_hopeless(parents, groups):
            return found
        values, weighted = self._members(child, parents, groups)
        rows, split = groups.rows, design.n_continuous
        first, second = np.triu_indices(len(values))
        products = weighted[first] * values[second]
        own, by_state, crossed, squares = [], [], [], []
        for part in groups.slices():
            block = design.by_row.take(rows[part], axis=0).T
            own.append(weighted[:, part] @ values[:, part].T)
            by_state.append(block[split:] @ products[:, part].T)
            crossed.append(block[:split] @ weighted[:, part].T)
            squares.append(np.square(block[:split]) @ weighted[0, part])

        # A discrete parent splits each group by its states.
        sums = np.empty((design.first_bend - split, len(own), len(values), len(values)))
        sums[..., first, second] = sums[..., second, first] = np.stack(by_state, axis=1)
        if len(sums):
            starts = design.starts[~design.is_continuous] - split
            found[~design.is_continuous] = self._of_runs(child, sums, starts)
        # A continuous one adds a row and a column to each group's sums, before the child's.
        sums = _bordered(np.stack(own), np.stack(crossed, axis=1), np.stack(squares, axis=1))
        found[design.is_continuous] = self._of_runs(child, sums, np.arange(len(sums)))
        return found

    def _of_runs(self, child: int, sums: Floats, starts: Integers) -> Floats:
        """A log-likelihood for each run of `sums[item, group, i, j]`."""
        return np.add.reduceat(self._log_likelihood(child, sums), starts)

    def _is_hopeless(self, parents: Parents, groups: Groups) -> bool:
        """Whether a group is too small already. It saves a loop over very many tiny groups."""
        if not len(groups.rows):
            return True
        counts = np.add.reduceat(self._weights[groups.rows], groups.bounds[:-1])
        n_slopes = int(self._design.is_continuous[list(parents)].sum())
        return bool(((counts > _UNSEEN) & (counts <= n_slopes + 2)).any())

    def _members(self, child: int, parents: Parents, groups: Groups) -> tuple[Floats, Floats]:
        design = self._design
        members = [x for x in (*parents, child) if design.is_continuous[x]]
        columns = np.append(design.padding, design.starts[members])
        values = design.take(columns).take(groups.rows, axis=1)
        values[0] = 1.0
        return values, values * self._weights[groups.rows]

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

    def __init__(
        self, design: Design, weights: Floats | None, tie_chance: Callable[[int], float]
    ) -> None:
        super().__init__(design, weights)
        self._tie_chance = tie_chance

    def families(self, families: Sequence[Family], to_beat: Floats) -> Floats:
        """The log-likelihoods. One that is no more than its `to_beat` may be overstated."""
        pairs = zip(families, to_beat.tolist(), strict=True)
        if new := {family: least for family, least in pairs if family not in self._known}:
            found = self._fitted(list(new), np.array(list(new.values())))
            self._known.update(zip(new, found.tolist(), strict=True))
        return np.array([self._known[family] for family in families])

    def _fitted(self, families: Sequence[Family], to_beat: Floats) -> Floats:
        found = np.empty(len(families))
        sums = [self.sums(*family, self.groups(family[1])) for family in families]
        sizes = np.array([own.shape[-1] for own in sums])
        for size in np.unique(sizes):
            places = np.flatnonzero(sizes == size).tolist()
            starts = np.cumsum([0, *(len(sums[at]) for at in places)])
            ties = np.array([self._tie_chance(families[at][0]) for at in places])
            alike = np.concatenate([sums[at] for at in places])
            pooled, unequal, variances = _by_variances(alike, starts[:-1], ties)
            for run in np.flatnonzero((pooled + unequal > to_beat[places]) & (unequal > 0)):
                own = slice(starts[run], starts[run + 1])
                kurtosis = self._kurtosis(families[places[run]], alike[own], variances[own])
                unequal[run] /= max(kurtosis / 2 - 1, 1.0)
            found[places] = pooled + unequal
        return found

    def _of_runs(self, child: int, sums: Floats, starts: Integers) -> Floats:
        ties = np.full(len(starts), self._tie_chance(child))
        flat = sums.reshape(-1, *sums.shape[2:])
        pooled, unequal, _ = _by_variances(flat, starts * sums.shape[1], ties)
        return pooled + unequal

    def _is_hopeless(self, parents: Parents, groups: Groups) -> bool:
        return not len(groups.rows)

    def _kurtosis(self, family: Family, sums: Floats, variances: Floats) -> float:
        """Of the residuals, each on the scale of its own group."""
        groups = self.groups(family[1])
        values, weighted = self._members(*family, groups)
        _, means, covariance = centred(sums)
        square, crossed = covariance[:, :-1, :-1], covariance[:, :-1, -1]
        slopes = least_squares(square, crossed, VARIANCE_FLOOR)[0]
        intercepts = means[:, -1] - (slopes * means[:, :-1]).sum(axis=1)
        terms = np.vstack([-intercepts, -slopes.T, np.ones(len(sums))]) / np.sqrt(variances)
        squares = (terms.repeat(np.diff(groups.bounds), axis=1) * values).sum(axis=0) ** 2
        weights = weighted[0] * np.isfinite(variances).repeat(np.diff(groups.bounds))
        return float(weights @ squares**2 * weights.sum() / max(weights @ squares, _UNSEEN) ** 2)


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
