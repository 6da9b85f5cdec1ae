"""The family cache: what a search has learned from its local score, so that it asks only once.

To extend a family is to score it with each other variable as one more parent. A search that chooses
among sets keeps only the best few of those, with `extend`. One that looks at them all, as K2 does,
has the whole rows remembered by `additions`.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpubn._additions import BestAdditions, Wanted, select_additions
from gpubn._arrays import Flags, Integers, Positions, Words
from gpubn._families import (
    Families,
    Family,
    as_batch,
    ascending,
    padded,
    set_sizes,
    stacked,
    trimmed,
)
from gpubn._family_scores import FamilyScores
from gpubn._local_score import Linearisable, SelectsOnDevice
from gpubn.search._method import Problem

# Beyond this, the older half of the rows of additions is forgotten.
_MAX_BYTES = 1 << 27


class FamilyCache:
    def __init__(self, problem: Problem, sets: FamilyScores | None = None) -> None:
        """Without `sets` it begins with the required parents alone, which fit any lawful order."""
        self._score, self._rules = problem.score, problem.rules
        # A family is known by a 64-bit hash, the sum of a random word for each member. The last
        # word, 0, is for the padding. A collision would only cost one candidate.
        words = np.random.default_rng(0).bit_generator.random_raw(2 * problem.n)
        self._child_words = words[: problem.n]
        self._parent_words = np.append(words[problem.n :], np.uint64(0))
        # The families that were added, those that were extended, and those that a search used.
        # Each list is sorted, since it is searched far more often than it grows.
        self._added: Words = words[:0]
        self._extended: Words = words[:0]
        self._used: Words = words[:0]
        self._additions: dict[tuple[Family, bool], Integers] = {}
        self._by_hash: tuple[FamilyScores, Words, Positions] | None = None
        if sets is None:
            self._added = np.sort(self._hashes(self.smallest.children, self.smallest.parents))
            sets = FamilyScores.of(problem.n, [self.smallest], self._score.scale, is_pruned=True)
        # The families to choose among. All of them obey the rules.
        self.sets = sets

    @cached_property
    def smallest(self) -> Families:
        """Each variable with its required parents, which as a rule are none."""
        children, parents = self._score.variables, padded(self._rules.required)
        return Families(children, parents, self._score.families(children, parents))

    def add(self, children: Positions, parents: Positions) -> bool:
        """Score and keep those families that are new and lawful, and say if there were any."""
        if len(rows := self.addable(children, parents)):
            self.merge(self.scored(children[rows], parents[rows]))
        return bool(len(rows))

    def merge(self, families: Families) -> None:
        """Keep lawful families that have their scores already."""
        self.sets = self.sets.merged(families)

    def scored(self, children: Positions, parents: Positions) -> Families:
        """Score addable families, which then count as added."""
        scores = self._score.families(children, parents := trimmed(parents))
        self._added = _joined(self._added, self._hashes(children, parents))
        return Families(children, parents, scores)

    def addable(self, children: Positions, parents: Positions) -> Integers:
        """Rows of the distinct families that are lawful and were never added."""
        rows = self._unseen(children, parents, self._added)
        return np.asarray(rows[self._rules.permit(children[rows], parents[rows])])

    def extend(self, children: Positions, parents: Positions, wanted: Wanted) -> None:
        """Keep these families, and the wanted few of the additions to each."""
        if len(rows := self.extendable(children, parents)):
            children, parents = children[rows], parents[rows]
            self._keep(children, parents, self._score.best_additions(children, parents, wanted))

    def extend_smallest(self, wanted: Wanted) -> None:
        """Where no parent is required, this scores all pairs, each once for both directions."""
        score, (children, parents, _) = self._score, self.smallest
        if parents.size or not self._rules.parent_limit:
            self.extend(children, parents, wanted)
            return
        best = score.best_singles(wanted) if isinstance(score, SelectsOnDevice) else None
        self._keep(children, parents, best or select_additions(children, score.singles, wanted))

    def extendable(self, children: Positions, parents: Positions) -> Integers:
        """Rows of the distinct families that may take another parent and were never extended."""
        rows = self._unseen(children, parents, self._extended)
        return np.asarray(rows[set_sizes(parents[rows]) < self._rules.parent_limit])

    def distinct(self, children: Positions, parents: Positions) -> Integers:
        """The row at which each family first occurs, ascending."""
        return np.sort(np.unique(self._hashes(children, parents), return_index=True)[1])

    def rows_of(self, children: Positions, parents: Positions) -> Positions:
        """Where these families stand in `sets`, or -1."""
        if self._by_hash is None or self._by_hash[0] is not self.sets:
            held = self._hashes(self.sets.children, self.sets.parents)
            self._by_hash = self.sets, np.sort(held), np.argsort(held).astype(np.int32)
        (_, held, rows), asked = self._by_hash, self._hashes(children, parents)
        places = np.minimum(np.searchsorted(held, asked), len(held) - 1)
        return np.where(held[places] == asked, rows[places], np.int32(-1))

    def mark_used(self, rows: Flags) -> None:
        children, parents, _ = self.sets.families.only(rows)
        self._used = _joined(self._used, self._hashes(children, parents))

    def used(self) -> Families:
        """Those of `sets` that were ever marked as used."""
        hashes = self._hashes(self.sets.children, self.sets.parents)
        return self.sets.families.only(_are_among(hashes, self._used))

    def additions(self, families: Sequence[Family], *, estimated: bool = False) -> list[Integers]:
        """Each family's row of `LocalScore.additions`, or the score's estimate of that row.

        What is not remembered is asked for in one batch.
        """
        score, known = self._score, self._additions
        if 8 * score.n * len(known) > _MAX_BYTES:
            self._additions = known = dict(list(known.items())[-_MAX_BYTES // (16 * score.n) :])
        new = [family for family in dict.fromkeys(families) if (family, estimated) not in known]
        ask = score.additions
        if estimated and isinstance(score, Linearisable):
            ask = score.estimated_additions
        elif sum(not parents for _, parents in new) > score.n / 2:
            # All the rows for no parents together cost half as much, since each pair serves twice.
            known.update({(x, estimated): score.singles[x[0]] for x in new if not x[1]})
            new = [family for family in new if family[1]]
        if new:
            known.update(zip(((x, estimated) for x in new), ask(*as_batch(new)), strict=True))
        return [known[family, estimated] for family in families]

    def _keep(self, children: Positions, parents: Positions, best: BestAdditions) -> None:
        self._extended = _joined(self._extended, self._hashes(children, parents))
        rows, ranks = np.nonzero(best.added >= 0)
        larger = ascending(np.column_stack([parents[rows], best.added[rows, ranks]]))
        additions = Families(children[rows], larger, best.scores[rows, ranks])
        self.merge(stacked([additions, Families(children, parents, best.own)]))

    def _hashes(self, children: Positions, parents: Positions) -> Words:
        hashes = self._child_words.take(children)
        for column in parents.T:
            hashes += self._parent_words.take(column)
        return hashes

    def _unseen(self, children: Positions, parents: Positions, seen: Words) -> Integers:
        """Rows of the distinct families whose hashes are not among `seen`."""
        hashes, rows = np.unique(self._hashes(children, parents), return_index=True)
        return np.sort(rows[~_are_among(hashes, seen)])


def _joined(held: Words, new: Words) -> Words:
    return np.sort(np.append(held, new[~_are_among(new, held)]))


def _are_among(hashes: Words, held: Words) -> Flags:
    if not len(held):
        return np.zeros(len(hashes), dtype=np.bool_)
    return np.asarray(held.take(np.searchsorted(held, hashes), mode="clip") == hashes)
