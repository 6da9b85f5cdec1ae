"""Every parent set that can be in a best graph, level by level, with safe pruning.

A set is kept only if it beats all its subsets. It is dropped together with its supersets if

- a subset scores as well as the ceiling less the set's penalty;
- under BIC or AIC, one parent's entropy given the rest does not pay for its own penalty;
- under K2 or BDeu, a subset scores as well as −(cells that hold a row) · ln r.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._scoring.subsets import SubsetScorer
from gpubn.search._bounds import Bounds
from gpubn.search._pool import Families, Pool, ascending
from gpubn.search._run import Run

MOST_FAMILIES = 2_000_000_000
_ADVICE = "Lower max_parents, rule out edges with constraints, or use the default method."
# A batch holds about so many families, and no more than take a moment to count.
_BATCH_FAMILIES, _BATCH_CELLS = 1 << 16, 1 << 30


class _Level(NamedTuple):
    """The families of one size whose supersets may still win, by child and then by parents."""

    children: Positions
    # Without the required ones.
    parents: Positions
    # [family, j]: its row, without parent j, in the level before.
    subsets: Positions
    # The best score of the family or any subset.
    best: Integers
    # The sum over its parents' combinations, where that is known.
    margins: Integers


def enumerate_sets(run: Run, most: int) -> Pool:
    levels = Levels(run, most)
    levels.check_size()
    return levels.finish()


class Levels:
    def __init__(self, run: Run, most: int) -> None:
        self._run, self._scorer, self._most = run, run.scorer, most
        self.bounds = Bounds(run)
        self._subsets = SubsetScorer(run.scorer)
        children, required = np.arange(run.n, dtype=np.int32), self.bounds.required
        self._n_required = (required >= 0).sum(axis=1)
        # For each child, the best score so far.
        self.best = run.scorer.families(children, required)
        self._kept = [Families(children, required, self.best.copy())]
        none = np.empty((run.n, 0), dtype=np.int32)
        self._level = _Level(children, none, none, self.best.copy(), np.zeros(run.n, np.int64))
        # How many free parents the sets of the last level had.
        self.size = 0

    def expected_families(self) -> float:
        return sum(self.bounds.level_sizes(self._most, MOST_FAMILIES))

    def check_size(self) -> None:
        """Refuse a search that is too large, before any of it is done."""
        sizes = self.bounds.level_sizes(self._most, MOST_FAMILIES)
        limit = "any number of" if self._most == self._run.n - 1 else f"up to {self._most}"
        work = f"Scoring every set of {limit} parents for {self._run.n:,} columns"
        if sum(sizes) > MOST_FAMILIES:
            raise GpubnError(f"{work} passes the limit of {MOST_FAMILIES:,} sets. {_ADVICE}")
        # The last level is never stored.
        stored = (count * _bytes_a_family(size) for size, count in enumerate(sizes[:-1], 1))
        require_memory(max(stored, default=0), work, _ADVICE)

    def finish(self) -> Pool:
        while self.advance(np.ones(self._run.n, dtype=np.bool_)):
            pass
        return self.pool()

    def pool(self) -> Pool:
        return Pool.joined(self._run.n, self._kept, self._scorer.scale)

    def advance(self, growing: Flags) -> bool:
        """Score the sets with one more parent, for these children. False if there are none."""
        growing = growing & (self._n_required + self.size < self._most)
        self.size += 1
        self._subsets.forget_below(self.size)
        parts, stored = [], 0
        for batch in self._candidates(growing):
            self._run.tick(f"scoring sets of {self.size} parent{'s' * (self.size > 1)}")
            parts.append(self._scored(*batch))
            stored += len(parts[-1].children) * _bytes_a_family(self.size)
            require_memory(stored / 2, f"Keeping the sets of {self.size} parents", _ADVICE)
        if parts:
            self._level = _Level(*map(np.concatenate, zip(*parts, strict=True)))
        return bool(parts)

    def _candidates(self, growing: Flags) -> Iterator[tuple[Positions, ...]]:
        """Batches of (children, parents, subsets) in which every subset is still in play."""
        level, n = self._level, self._run.n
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
        step = max(min(_BATCH_FAMILIES, _BATCH_CELLS // self._scorer.counter.encoded.n_rows), n)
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
        scorer, tolerance = self._scorer, self._run.tolerance
        best = self._level.best.take(subsets.T).max(axis=0)
        q = scorer.combinations(parents) * scorer.combinations(self.bounds.required)[children]
        hopeful = scorer.penalised(self.bounds.ceilings[children], children, q) > best + tolerance
        children, parents, subsets, best, q = _where(hopeful, children, parents, subsets, best, q)

        members = parents
        by_sets = not self.bounds.required.size and self._subsets.reaches(self.size)
        if by_sets:
            margins = self._subsets.margins(children, parents)
            if self.size > 1 and scorer.parameter_costs.any():
                paying = self._entropies_pay(children, parents, subsets, margins, q)
                arrays = _where(paying, children, parents, subsets, best, margins, q)
                children, parents, subsets, best, margins, q = arrays
            members = parents
            scores = self._subsets.scores(children, parents, margins)
        else:
            margins = np.zeros_like(best)
            members = np.column_stack([self.bounds.required[children], parents])
            stems, firsts, which = np.unique(subsets[:, -1], True, True)
            rows = scorer.additions(children[firsts], ascending(members[firsts, :-1]))
            scores = rows[which, parents[:, -1]] if len(stems) else best

        wins = scores > best + tolerance
        self._kept.append(Families(children[wins], ascending(members[wins]), scores[wins]))
        np.maximum.at(self.best, children[wins], scores[wins])
        best = np.where(wins, scores, best)
        going_on = self._n_required[children] + self.size < self._most
        if by_sets and scorer.term.prior and scorer.counter.unit == 1:
            self._rule_out_by_cells(children, parents, best, q, going_on)
        return _Level(*_where(going_on, children, parents, subsets, best, margins))

    def _entropies_pay(
        self,
        children: Positions,
        parents: Positions,
        subsets: Positions,
        margins: Integers,
        q: np.ndarray,
    ) -> Flags:
        """A parent can add no more likelihood than its entropy given the other parents."""
        arities = self._scorer.arities
        penalties = q * (self._scorer.parameter_costs * (arities - 1.0))[children]
        paying = np.ones(len(children), dtype=np.bool_)
        for parent, subset in zip(parents.T, subsets.T, strict=True):
            entropies = self._level.margins.take(subset) - margins
            paying &= entropies > penalties * (1 - 1 / arities).take(parent)
        return paying

    def _rule_out_by_cells(
        self, children: Positions, parents: Positions, best: Integers, q: np.ndarray, alive: Flags
    ) -> None:
        scorer = self._scorer
        arities = scorer.arities[children]
        needed = -best / (np.log(arities) * scorer.scale)
        most_cells = np.minimum(q * arities, scorer.counter.encoded.n_rows)
        rows = np.flatnonzero(alive & (most_cells >= 2 * needed))
        alive[rows] = self._subsets.filled_cells(children[rows], parents[rows]) < needed[rows]


def _bytes_a_family(size: int) -> int:
    """A level is held twice while it is joined, beside the keys that look it up."""
    return 2 * (20 + 8 * size) + 40


def _where(kept: Flags, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return arrays if kept.all() else tuple(array.compress(kept, axis=0) for array in arrays)
