"""The lists of parent sets among which the chains choose, and how they grow.

A search may drop a set that a subset beats, but a sum needs every set that has any weight. So the
lists grow around the sets that the chains use. A neighbour's probability is guessed from the share
of the draws that use the set, times the ratio of the two weights, and the likeliest neighbours are
listed until the rest are negligible together.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._draws import Draws
from gpubn._families import (
    Families,
    ascending,
    less_one_parent,
    set_sizes,
    stacked_sets,
    unpadded,
    with_child_swapped,
)
from gpubn._family_scores import FamilyScores
from gpubn._local_score import Linearisable
from gpubn._memory import require_memory
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Problem

Batch: TypeAlias = tuple[Positions, Positions]
# Given some draws, it may answer with nats to add to each [child, parent] from then on.
Review: TypeAlias = Callable[[Draws], Floats | None]

# The first lists: for one level after another, so many additions to each of so many best sets.
_N_ADDITIONS, _N_BEST = (36, 12, 12), 4
# In one round, a variable has at most so many more of its sets extended.
_MAX_NEW_STEMS = 24
# As multiples of the precision: the share of a variable's draws whose sets may stay unextended,
# the probability of the neighbours that may stay unlisted, and the share that makes a set popular.
_UNEXTENDED, _UNLISTED, _POPULAR = 4.0, 0.3, 1.5
# Neighbours are ranked in so many bins of so many nats.
_N_BINS, _BIN_NATS = 64, 0.5
_CELLS_AT_ONCE = 1 << 22
# The seconds of fitting regressions for so many columns and rows, and the share for one step.
_BUDGET, _USUAL_COLUMNS, _USUAL_ROWS, _A_STEP = 12.0, 30, 3000, 0.15


class Lists:
    def __init__(self, problem: Problem, effort: float, review: Review | None) -> None:
        self._score, self._rules, self._cache = problem.score, problem.rules, FamilyCache(problem)
        self._extended: set[tuple[int, tuple[int, ...]]] = set()
        size = (
            max(problem.n / _USUAL_COLUMNS, 1) * max(problem.score.n_rows / _USUAL_ROWS, 1) ** 0.5
        )
        self._seconds_left = effort * _BUDGET * size
        # For each variable: how much the last growth left out, as a multiple of what it took on.
        self._shortfall: Floats = np.zeros(problem.n)
        # For each set: whether the last growth added it. For each variable: the share of its
        # probability that the last review took away.
        self._is_new, self._reviewed = np.zeros(0, dtype=np.bool_), np.zeros(problem.n)
        self._review = review
        # [child, parent]: all that the reviews have added.
        self._added: Floats | None = None

    @property
    def sets(self) -> FamilyScores:
        """They obey the rules, and the required parents alone are always among them."""
        return self._cache.sets

    def rows_of(self, children: Positions, parents: Positions) -> Positions:
        return self._cache.rows_of(children, parents)

    def shares(self, draws: Positions) -> Floats:
        """For each listed set, the share of the draws that use it."""
        times = np.bincount(draws.ravel(), minlength=len(self.sets.scores))
        return times.astype(np.float64) * (self.sets.n / draws.size)

    def changes(self, shares: Floats) -> tuple[Floats, Floats]:
        """For each variable: the probability that the last growth moved, and that is unlisted."""
        moved = np.bincount(self.sets.children, shares * self._is_new, self.sets.n)
        return moved + self._reviewed, moved * self._shortfall

    def add(self, children: Positions, parents: Positions, *, at_any_cost: bool = False) -> None:
        """List these families, the first ones first if there is no time to fit them all."""
        cache, rows = self._cache, self._cache.addable(children, parents)
        if not at_any_cost:
            rows = rows[self._afforded(children[rows], parents[rows])]
        if len(rows):
            width = max(parents.shape[1], self.sets.parents.shape[1])
            require_lists(len(self.sets.scores) + len(rows), width)
            new = cache.scored(children[rows], parents[rows])
            new = new.only((new.scores > self._score.floor) | at_any_cost)
            cache.sets = cache.sets.joined(with_edge_nats(new, self._added, self._score.scale))

    def begin(self) -> None:
        """List the sets that are best by themselves, whether or not a good graph can hold them."""
        children, parents, _ = self._cache.smallest
        for n_additions in _N_ADDITIONS:
            stems = self._extendable(children, parents)
            children, parents = children[stems], parents[stems]
            gains = self._gains(children, parents)[1]
            added = np.argsort(-gains, axis=1, kind="stable")[:, :n_additions].T
            ranks, rows = np.nonzero(gains[np.arange(len(gains)), added] > 0)
            children, parents = _with_added(children, parents, rows, added[ranks, rows])
            self.add(children, parents)
            rows = np.unique(self.rows_of(children, parents))
            children, parents, _ = self.sets.families.only(rows[rows >= 0])
            is_best = _places(children) < _N_BEST
            children, parents = children[is_best], parents[is_best]

    def grow(self, draws: Positions, precision: float, *, is_posterior: bool) -> Positions:
        """Returns the new row of each set. Only draws from the posterior itself are reviewed."""
        old, shares, scale = self.sets, self.shares(draws), self._score.scale
        self._extend(shares, precision)
        self._reviewed = np.zeros(old.n)
        review = self._review if is_posterior else None
        nats = review and review(Draws.among(old.parents, draws.reshape(-1, old.n)))
        if nats is not None:
            self._added = nats if self._added is None else self._added + nats
            self._cache.sets = FamilyScores.of(
                old.n, [with_edge_nats(self.sets.families, nats, scale)], scale
            )
            losses = (with_edge_nats(old.families, nats, scale).scores - old.scores) / scale
            self._reviewed += np.bincount(old.children, shares * -np.expm1(losses), old.n)
        new_rows = self.rows_of(old.children, old.parents)
        self._is_new = np.bincount(new_rows, minlength=len(self.sets.scores)) == 0
        return new_rows

    def _extend(self, shares: Floats, precision: float) -> None:
        rows = self._most_used(shares, precision)
        children, parents, scores = self.sets.families.only(rows)
        shares = shares[rows]
        # Extending a set less one parent tries to replace that parent.
        sources, smaller = less_one_parent(
            parents, self._rules.is_required[children[:, None], parents]
        )
        sources = np.append(np.arange(len(rows)), sources)
        order = np.argsort(sources, kind="stable")
        stems = children[sources[order]], stacked_sets([parents, smaller])[order]
        distinct = self._cache.distinct(*stems)
        sources, stems = sources[order][distinct], (stems[0][distinct], stems[1][distinct])

        is_popular = shares > _POPULAR * precision
        turned = with_child_swapped(children[is_popular], parents[is_popular])
        larger = self._likely_additions(*stems, shares[sources], scores[sources], precision)
        self.add(*_joined([stems, turned, larger]))

    def _most_used(self, shares: Floats, precision: float) -> Integers:
        """The rows to extend, the most used first."""
        sets, n, rows = self.sets, self._rules.n, np.flatnonzero(shares)
        rows = rows[np.lexsort((-shares[rows], sets.children[rows]))]
        children, own = sets.children[rows], shares[rows]
        # Each variable's shares add up to 1.
        before = np.cumsum(own) - own - children
        rows = rows[(before < 1 - _UNEXTENDED * precision) | (own > precision / 2)]
        children, own = sets.children[rows], shares[rows]
        families = zip(children.tolist(), sets.parent_sets(rows), strict=True)
        is_new = np.array([family not in self._extended for family in families])
        is_late = np.zeros(len(rows), dtype=np.bool_)
        is_late[is_new] = _places(children[is_new]) >= _MAX_NEW_STEMS
        late, early = (np.bincount(children, own * x, n) for x in (is_late, is_new & ~is_late))
        self._shortfall = late / np.maximum(early, 1e-9)
        rows = rows[~is_late]
        return np.asarray(rows[np.argsort(-shares[rows], kind="stable")])

    def _likely_additions(
        self,
        children: Positions,
        parents: Positions,
        shares: Floats,
        scores: Integers,
        precision: float,
    ) -> Batch:
        """Each stem comes from a set with that share and that score. The likeliest come first."""
        stems, n = self._extendable(children, parents), self._rules.n
        require_lists(len(stems) * n / 50, parents.shape[1])
        bins, masses = np.empty((len(stems), n), dtype=np.int8), np.zeros(n * _N_BINS)
        for start in range(0, len(stems), step := _CELLS_AT_ONCE // n + 1):
            part = stems[start : start + step]
            own, gains = self._gains(children[part], parents[part])
            # A far better set is as a rule one that would close a cycle.
            logs = np.minimum(gains + ((own - scores[part]) / self._score.scale)[:, None], 0)
            logs += np.log(shares[part])[:, None]
            bins[start : start + step] = places = np.minimum(logs / -_BIN_NATS, _N_BINS - 1)
            keys = children[part, None] * _N_BINS + places.astype(np.int64)
            masses += np.bincount(keys.ravel(), np.exp(logs).ravel(), len(masses))
        tails = np.cumsum(masses.reshape(n, _N_BINS)[:, ::-1], axis=1)
        n_bins = (tails > _UNLISTED * precision).sum(axis=1)
        is_likely = bins < n_bins[children[stems], None]
        require_lists(len(self.sets.scores) + int(is_likely.sum()), parents.shape[1] + 1)
        rows, added = np.nonzero(is_likely)
        order = np.argsort(bins[rows, added], kind="stable")
        return _with_added(children, parents, stems[rows[order]], added[order])

    def _extendable(self, children: Positions, parents: Positions) -> Integers:
        """The rows that may take another parent, and whose additions there is time to estimate."""
        families = list(zip(children.tolist(), unpadded(parents), strict=True))
        is_wanted = set_sizes(parents) < self._rules.parent_limit
        new = np.flatnonzero(
            is_wanted & np.array([x not in self._extended for x in families], np.bool_)
        )
        is_wanted[new] = self._afforded(children[new], parents[new], each=True)
        is_full = set_sizes(parents) >= self._rules.parent_limit
        self._extended.update(families[at] for at in np.flatnonzero(is_wanted | is_full).tolist())
        return np.flatnonzero(is_wanted)

    def _gains(self, children: Positions, parents: Positions) -> tuple[Integers, Floats]:
        """Each family's score, and [family, y]: about what y adds in nats; −inf if it may not."""
        families = list(zip(children.tolist(), unpadded(parents), strict=True))
        rows = np.array(self._cache.additions(families, estimated=True), dtype=np.int64)
        rows = rows.reshape(len(families), self._rules.n)
        own = rows[np.arange(len(rows)), children]
        is_open = self._rules.allowed[children] & (rows > self._score.floor)
        held, places = np.nonzero(parents >= 0)
        is_open[held, parents[held, places]] = False
        gains = (rows - own[:, None]) / self._score.scale
        if self._added is not None:
            gains += self._added[children]
        stems = with_edge_nats(Families(children, parents, own), self._added, self._score.scale)
        return stems.scores, np.where(is_open, gains, -np.inf)

    def _afforded(self, children: Positions, parents: Positions, *, each: bool = False) -> Flags:
        """Only regressions are slow enough to need a budget, which this pays from."""
        if not isinstance(self._score, Linearisable) or not len(children):
            return np.ones(len(children), dtype=np.bool_)
        seconds = self._score.seconds(children, parents, each=each)
        is_afforded = np.cumsum(seconds) <= _A_STEP * self._seconds_left
        self._seconds_left -= float(seconds[is_afforded].sum())
        return np.asarray(is_afforded)


def with_edge_nats(families: Families, nats: Floats | None, scale: float) -> Families:
    """Their scores gain so much for each [child, parent] that they hold."""
    if nats is None:
        return families
    children, parents, scores = families
    held = np.rint(nats[children[:, None], parents] * scale).astype(np.int64) * (parents >= 0)
    return Families(children, parents, scores + held.sum(axis=1))


def require_lists(n_sets: float, width: int) -> None:
    # Sorting, and the chains' own view of the lists, take copies.
    require_memory(
        n_sets * (120.0 + 16 * width),
        f"A list of {n_sets:,.0f} parent sets",
        "Set max_parents, use fewer columns, or choose a score that charges for edges.",
    )


def _with_added(children: Positions, parents: Positions, rows: Integers, added: Integers) -> Batch:
    return children[rows], ascending(np.column_stack([parents[rows], added]))


def _joined(batches: Sequence[Batch]) -> Batch:
    return np.concatenate([x[0] for x in batches]), stacked_sets([x[1] for x in batches])


def _places(children: Positions) -> Integers:
    """Each row's place among those of its child. The children must be ascending."""
    return np.asarray(np.arange(len(children)) - np.searchsorted(children, children))
