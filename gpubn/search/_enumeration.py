"""Every parent set that can be in a best graph, level by level, with safe pruning.

A set is kept only if it beats all its subsets. It is dropped together with its supersets if a
subset scores as well as the score's bound for it, or if the score's `LevelScorer` rules it out.
A score that offers neither has nothing dropped.

A sum over graphs also needs the sets that come within a margin. Only the bounds prune those.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._families import Families, ascending, padded, set_sizes
from gpubn._family_scores import FamilyScores
from gpubn._local_score import Bounded, Bounds, LevelScores, ScoresLevels, SelectsOnDevice
from gpubn._memory import require_memory
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor

MAX_FAMILIES = 2_000_000_000
_ADVICE = "Lower max_parents, rule out edges with constraints, or use the default method."
# A batch holds about so many families, and no more than take a moment to count.
_BATCH_FAMILIES, _BATCH_CELLS = 1 << 16, 1 << 30
# The ceiling of a score that offers no bounds. Such sums are never formed.
_UNBOUNDED = 1 << 62


class _Level(NamedTuple):
    """The families of one size whose supersets may still win, by child and then by parents."""

    children: Positions
    # Without the required ones.
    parents: Positions
    # [family, j]: its row, without parent j, in the level before.
    subsets: Positions
    # The best score of the family or any subset.
    best: Integers


def n_subsets(n: int, max_parents: int | None) -> float:
    """How many sets of variables hold a child and at most so many parents."""
    largest = n if max_parents is None else min(max_parents + 1, n)
    return float(min(sum(math.comb(n, size) for size in range(min(largest, 30) + 1)), MAX_FAMILIES))


def enumerate_sets(
    problem: Problem, monitor: Monitor, max_parents: int, margin: float = 0.0
) -> FamilyScores:
    """It also keeps the sets that are less than `margin` nats below their best subset."""
    levels = Levels(problem, monitor, max_parents, margin)
    score, rules = problem.score, problem.rules
    levels.check_size()
    growing = np.ones(problem.n, dtype=np.bool_)
    if isinstance(score, SelectsOnDevice) and not any(rules.required) and not margin:
        monitor.tick("scoring parent sets")
        if (listed := score.undominated(max_parents, rules.restriction)) is not None:
            levels.keep(listed.only(set_sizes(listed.parents) > 0))
            growing[listed.children] = False
    while levels.advance(growing):
        pass
    return levels.sets()


class Levels:
    """Lists the sets by size, each level from those of the last that are still in play."""

    def __init__(
        self, problem: Problem, monitor: Monitor, max_parents: int, margin: float = 0.0
    ) -> None:
        self._score, self._monitor, self._max_parents = problem.score, monitor, max_parents
        self.bounds = SetBounds(problem, margin=margin)
        children, required = problem.score.variables, self.bounds.required
        self._n_required = set_sizes(required)
        # By the number of required parents. Their own pruning knows of neither those nor a margin.
        self._scorers = {
            count: problem.score.level_scorer(np.full(problem.n, not margin))
            for count in set(self._n_required.tolist())
            if isinstance(problem.score, ScoresLevels) and (margin or not required.size)
        }
        # For each child, the best score so far.
        self.best = problem.score.families(children, required)
        self._kept = [Families(children, required, self.best.copy())]
        none = np.empty((problem.n, 0), dtype=np.int32)
        self._level = _Level(children, none, none, self.best.copy())
        # How many free parents the sets of the last level had.
        self.size = 0

    def expected_families(self) -> float:
        return sum(self.bounds.level_sizes(self._max_parents, MAX_FAMILIES))

    def check_size(self) -> None:
        """Refuse a search that is too large, before any of it is done."""
        n, sizes = self._score.n, self.bounds.level_sizes(self._max_parents, MAX_FAMILIES)
        limit = "any number of" if self._max_parents == n - 1 else f"up to {self._max_parents}"
        work = f"Scoring every set of {limit} parents for {n:,} columns"
        if sum(sizes) > MAX_FAMILIES:
            raise GpubnError(f"{work} passes the limit of {MAX_FAMILIES:,} sets. {_ADVICE}")
        # The last level is never stored.
        stored = (count * _bytes_a_family(size) for size, count in enumerate(sizes[:-1], 1))
        require_memory(max(stored, default=0), work, _ADVICE)

    def sets(self) -> FamilyScores:
        is_pruned = not self.bounds.margin
        return FamilyScores.of(self._score.n, self._kept, self._score.scale, is_pruned=is_pruned)

    def keep(self, winners: Families) -> None:
        """Each of these beats all its subsets, or comes within the margin."""
        self._kept.append(winners)
        np.maximum.at(self.best, winners.children, winners.scores)

    def advance(self, growing: Flags) -> bool:
        """Score the sets with one more parent, for these children. False if there are none."""
        growing = growing & (self._n_required + self.size < self._max_parents)
        self.size += 1
        if not growing.any():
            return False
        parts, stored = [], 0
        for batch in self._candidates(growing):
            self._monitor.tick(f"scoring sets of {self.size} parent{'s' * (self.size > 1)}")
            parts.append(self._scored(*batch))
            stored += len(parts[-1].children) * _bytes_a_family(self.size)
            require_memory(stored / 2, f"Keeping the sets of {self.size} parents", _ADVICE)
        if parts:
            self._level = _Level(*map(np.concatenate, zip(*parts, strict=True)))
        return bool(parts)

    def _candidates(self, growing: Flags) -> Iterator[tuple[Positions, ...]]:
        """Batches of (children, parents, subsets) in which every subset is still in play."""
        level, n = self._level, self._score.n
        if self.size == 1:
            children, parents = np.argwhere(self.bounds.free & growing[:, None]).T.astype(np.int32)
            if len(children):
                yield children, parents[:, None], children[:, None]
            return
        # Two sets that differ only in their last parent make one of the next size.
        stems = level.subsets[:, -1].astype(np.int64)
        keys = stems * n + level.parents[:, -1]
        later = np.searchsorted(stems, stems, "right") - np.arange(len(stems)) - 1
        later *= growing[level.children]
        ends = np.cumsum(later)
        step = max(min(_BATCH_FAMILIES, _BATCH_CELLS // max(self._score.n_rows, 1)), n)
        cuts = np.searchsorted(ends, np.arange(0, later.sum(), step), "right").tolist()
        for start, end in zip(cuts, [*cuts[1:], len(ends)][: len(cuts)], strict=True):
            first = np.repeat(np.arange(start, end), later[start:end])
            second = first + np.arange(len(first)) - (ends[first] - ends[start])
            second += later[first] - later[start] + 1
            last = level.parents[second, -1]
            subsets = np.empty((len(first), self.size), dtype=np.int32, order="F")
            subsets[:, -2], subsets[:, -1] = second, first
            whole = np.ones(len(first), dtype=np.bool_)
            for place in range(self.size - 2):
                wanted = level.subsets[first, place].astype(np.int64) * n + last
                subsets[:, place] = found = np.searchsorted(keys, wanted)
                whole &= keys.take(found, mode="clip") == wanted
            parents = np.column_stack([level.parents.take(first, axis=0), last])
            yield _where(whole, level.children[first], parents, subsets)

    def _scored(self, children: Positions, parents: Positions, subsets: Positions) -> _Level:
        """Keep the families that win, and return those whose supersets may."""
        needed = self._score.tolerance - self.bounds.margin
        batch = _Level(children, parents, subsets, self._level.best.take(subsets.T).max(axis=0))
        batch = _Level(*_where(self.bounds.of(children, parents) > batch.best + needed, *batch))
        rows, scores, may_grow = self._level_scores(batch)
        if len(rows) < len(batch.children):
            batch = _Level._make(array.take(rows, axis=0) for array in batch)
        children, parents, subsets, best = batch

        wins = scores > best + needed
        members = np.column_stack([self.bounds.required[children[wins]], parents[wins]])
        self.keep(Families(children[wins], ascending(members), scores[wins]))
        may_grow = may_grow & (self._n_required[children] + self.size < self._max_parents)
        best = np.maximum(scores, best, out=best, where=wins)
        return _Level(*_where(may_grow, children, parents, subsets, best))

    def _level_scores(self, batch: _Level) -> LevelScores:
        children, parents, subsets, best = batch
        if self.bounds.margin:
            scores = self._unpruned_scores(children, parents)
            return LevelScores(np.arange(len(scores)), scores, np.ones(len(scores), dtype=np.bool_))
        if (scorer := self._scorers.get(0)) and scorer.reaches(self.size):
            return scorer.score(children, parents, best)
        # Families that share all but their last parent are additions to one stem.
        _, firsts, stems = np.unique(subsets[:, -1], return_index=True, return_inverse=True)
        members = np.column_stack([self.bounds.required[children[firsts]], parents[firsts, :-1]])
        scores = self._score.additions(children[firsts], ascending(members))[stems, parents[:, -1]]
        return LevelScores(np.arange(len(scores)), scores, np.ones(len(scores), dtype=np.bool_))

    def _unpruned_scores(self, children: Positions, parents: Positions) -> Integers:
        members = ascending(np.column_stack([self.bounds.required[children], parents]))
        scores, n_required = np.full(len(children), self._score.floor), self._n_required[children]
        for count in np.unique(n_required).tolist():
            rows, size = np.flatnonzero(n_required == count), self.size + count
            batch = children[rows], members[rows, :size]
            if (scorer := self._scorers.get(count)) and scorer.reaches(size):
                scores[rows] = scorer.score(*batch, scores[rows]).scores
            else:
                scores[rows] = self._score.families(*batch)
        return scores


def bounds_of(problem: Problem, *, tight: bool) -> Bounds | None:
    score = problem.score
    return score.bounds(problem.rules.allowed, tight=tight) if isinstance(score, Bounded) else None


class SetBounds:
    """A score's `Bounds` for the sets that the rules allow. Without any, nothing is ruled out."""

    def __init__(self, problem: Problem, *, tight: bool = True, margin: float = 0.0) -> None:
        self._problem, self._tight, rules = problem, tight, problem.rules
        # How far below its best subset a set may be, in the score's whole numbers.
        self.margin = min(math.ceil(margin * problem.score.scale), -2 * problem.score.floor)
        self.required = padded(rules.required)
        loose = bounds_of(problem, tight=False)
        self.exist = loose is not None
        # [child, parent]: what may join the required parents, and could change the score.
        self.free: Flags = rules.allowed & ~rules.is_required
        if loose is not None and not margin:
            self.free &= ~loose.inert

    @cached_property
    def _bounds(self) -> Bounds:
        n = self._problem.n
        unbounded = Bounds(np.full(n, _UNBOUNDED), np.zeros(n), np.full(n, 2), np.zeros(n, bool))
        return bounds_of(self._problem, tight=self._tight) or unbounded

    def of(self, children: Positions, free_parents: Positions) -> Integers:
        """The most that a child can score with its required parents, these, and any more."""
        return self._penalised(children, self._combinations(free_parents), free_parents.shape[1])

    def with_more_parents(self, n_more: int) -> Integers:
        """For each child, the most that it can score with at least so many free parents."""
        fewest_states = np.sort(np.where(self.free, self._bounds.arities, 255.0), axis=1)
        with np.errstate(over="ignore"):
            q = fewest_states[:, :n_more].prod(axis=1)
        return self._penalised(self._problem.score.variables, q, n_more)

    def level_sizes(self, max_parents: int, enough: float) -> list[float]:
        """At most how many families have 1, 2, … free parents. It stops at `enough` in all."""
        bounds, required = self._bounds, self._problem.rules.required
        gainable = bounds.ceilings - self._problem.score.of_dag(required) + self.margin
        with np.errstate(divide="ignore", invalid="ignore"):
            widest = np.where(bounds.per_combination > 0, gainable / bounds.per_combination, np.inf)
        widest /= self._combinations(self.required)
        sizes = np.zeros(max_parents + 1)
        for child in np.flatnonzero(~bounds.inert | bool(self.margin)).tolist():
            arities = bounds.arities[self.free[child]].tolist()
            counts = _count_sets(arities, max_parents - len(required[child]), widest[child])
            sizes[: len(counts)] += counts
            if sizes.sum() > enough:
                break
        return list(sizes[1:].tolist())

    def _combinations(self, sets: Positions) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.append(self._bounds.arities, 1.0).take(sets.T).prod(axis=0))

    def _penalised(self, children: Positions, q: Floats, n_parents: int) -> Integers:
        """`q` and `n_parents` count the free parents alone."""
        bounds, floor = self._bounds, self._problem.score.floor
        with np.errstate(over="ignore"):
            q = np.minimum(q * self._combinations(self.required).take(children), 1e30)
        # A little less than the penalty, so that rounding can never cut off a set that wins.
        penalties = q * bounds.per_combination.take(children) + n_parents * float(bounds.per_parent)
        penalties = np.minimum(penalties * (1 - 1e-12), -2.0 * floor)
        return np.maximum(bounds.ceilings.take(children) - penalties.astype(np.int64), floor)


def _count_sets(arities: list[int], max_size: int, widest: float) -> list[float]:
    """By size, the sets of at most `max_size` variables with no more than `widest` combinations."""
    if widest == math.inf:
        return [float(min(math.comb(len(arities), size), 10**30)) for size in range(max_size + 1)]
    ways = Counter({(0, 1): 1})
    for arity, available in Counter(arities).items():
        for (size, q), count in list(ways.items()):
            for taken in range(1, min(available, max_size - size) + 1):
                if q * arity**taken > widest:
                    break
                ways[size + taken, q * arity**taken] += count * math.comb(available, taken)
    counts = [0.0] * (max_size + 1)
    for (size, _), count in ways.items():
        counts[size] += min(count, 10**30)
    return counts


def _bytes_a_family(size: int) -> int:
    """A level is held twice while it is joined, beside the keys that look it up."""
    return 2 * (12 + 8 * size) + 40


def _where(kept: Flags, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return arrays if kept.all() else tuple(array.compress(kept, axis=0) for array in arrays)
