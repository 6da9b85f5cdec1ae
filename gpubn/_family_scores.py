"""Each variable's parent sets with their scores: what searches over orders choose among.

The annealer's cache, the exact search's list and the candidates in a `.jkl` file are all of this
one type. A set is dominated if one of its subsets scores as well. That subset fits every order that
the set does, so a search for the best graph may prune it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Integers, Positions
from gpubn._families import (
    Families,
    Parents,
    fit_order,
    set_sizes,
    stacked,
    stacked_sets,
    trimmed,
    unpadded,
)
from gpubn._jit import kernel, unsigned


@dataclass(frozen=True, eq=False)
class FamilyScores:
    """Child x's sets are rows `starts[x]` to `starts[x + 1]`, best first and then smallest first.

    So a child's best set among some variables is the first of its rows that holds no other.
    A row of `parents` is ascending, then padded with -1.
    """

    starts: Integers
    parents: Positions
    scores: Integers
    # Scores are whole numbers, this many to the nat.
    scale: float
    # Whether the dominated sets are known to be gone.
    is_pruned: bool

    @classmethod
    def of(
        cls, n: int, parts: Sequence[Families], scale: float, *, is_pruned: bool = False
    ) -> FamilyScores:
        """Families that tie in score and size keep their order."""
        children, parents, scores = stacked(parts)
        order = np.lexsort((set_sizes(parents), -scores, children))
        starts = np.searchsorted(children[order], np.arange(n + 1))
        return cls(starts, trimmed(parents.take(order, axis=0)), scores[order], scale, is_pruned)

    @property
    def n(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def children(self) -> Positions:
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.starts))

    @property
    def families(self) -> Families:
        return Families(self.children, self.parents, self.scores)

    def parent_sets(self, rows: Integers | list[int]) -> list[Parents]:
        return unpadded(self.parents[rows])

    def only(self, kept: Flags) -> FamilyScores:
        starts = self.starts - np.searchsorted(np.flatnonzero(~kept), self.starts)
        parents = trimmed(self.parents.compress(kept, axis=0))
        return FamilyScores(starts, parents, self.scores[kept], self.scale, self.is_pruned)

    def best_within(self, child: int, allowed: Flags) -> int:
        """The row of `child`'s best set among the variables flagged; there must be one."""
        return int(self.starts[child] + self._are_within(child, allowed).argmax())

    def rows_for_order(self, order: Sequence[int]) -> Integers:
        """Each variable's best row among those before it in `order`; there must be one."""
        fitting = np.flatnonzero(fit_order(self.children, self.parents, np.argsort(order)))
        return np.asarray(fitting[np.searchsorted(fitting, self.starts[:-1])])

    def longest_order(self) -> list[int]:
        """As many variables as can be put in an order in which each has a set: as a rule, all."""
        # The last flag is for the padding.
        placed, order = np.append(np.zeros(self.n, dtype=np.bool_), True), list[int]()
        while len(order) < self.n:
            fits = placed[self.parents].all(axis=1) & ~placed[self.children]
            if not len(ready := np.unique(self.children[fits])):
                break
            placed[ready] = True
            order += ready.tolist()
        return order

    def merged(self, new: Families) -> FamilyScores:
        """These and the new families, pruned, and each once."""
        both, is_new = self._joined(new)
        kept = _undominated(both, is_new | (not self.is_pruned))
        return replace(both.only(kept), is_pruned=True)

    def joined(self, new: Families) -> FamilyScores:
        """These and the new families, of which none may be among them. A sum needs them all."""
        return self._joined(new)[0]

    def _joined(self, new: Families) -> tuple[FamilyScores, Flags]:
        added = FamilyScores.of(self.n, [new], self.scale)
        n_old, n_new = len(self.scores), len(added.scores)
        order = np.insert(np.arange(n_old), self._places(added), np.arange(n_old, n_old + n_new))
        parents = stacked_sets([self.parents, added.parents]).take(order, axis=0)
        scores = np.append(self.scores, added.scores).take(order)
        both = FamilyScores(self.starts + added.starts, parents, scores, self.scale, False)
        return both, order >= n_old

    def _are_within(self, child: int, allowed: Flags) -> Flags:
        sets = self.parents[self.starts[child] : self.starts[child + 1]]
        return np.asarray(np.append(allowed, True)[sets].all(axis=1))

    def _places(self, added: FamilyScores) -> Integers:
        """The row before which each added set belongs, by bisection within its child's.

        There may be millions of sets, which are too many to sort again at every merge.
        """
        low, high = self.starts[added.children], self.starts[added.children + 1]
        sizes = set_sizes(added.parents)
        while len(rows := np.flatnonzero(low < high)):
            middle = (low[rows] + high[rows]) // 2
            lead = added.scores[rows] - self.scores[middle]
            is_smaller = sizes[rows] < set_sizes(self.parents.take(middle, axis=0))
            precedes = (lead > 0) | ((lead == 0) & is_smaller)
            high[rows[precedes]] = middle[precedes]
            low[rows[~precedes]] = middle[~precedes] + 1
        return np.asarray(low)


class _Rivals(NamedTuple):
    """The sets of a `FamilyScores`, as the kernel that prunes them reads them."""

    starts: Integers
    parents: Positions
    # Parent p sets bit p mod 63. A subset has no bit that its superset lacks.
    signatures: Integers
    is_new: Flags


def _undominated(sets: FamilyScores, is_new: Flags) -> Flags:
    """Two sets of which neither is new need not be compared."""
    n_rows = len(is_new)
    bits = np.append(1 << (np.arange(sets.n) % 63), 0)
    signatures = np.zeros(n_rows, dtype=np.int64)
    for column in sets.parents.T:
        signatures |= bits.take(column)
    rivals = _Rivals(sets.starts, sets.parents, signatures, is_new)
    kept, longest = np.empty(n_rows, dtype=np.bool_), int(np.diff(sets.starts).max())
    flag = _flag_undominated.for_steps(n_rows + np.count_nonzero(is_new) * n_rows / sets.n)
    flag(rivals, kept, np.empty(longest, dtype=np.int64), np.empty(longest, dtype=np.int64))
    return kept


@kernel
def _flag_undominated(rows: _Rivals, kept: Flags, better: Integers, better_new: Integers) -> None:
    """`better` collects a child's kept rows, and `better_new` those of them that are new."""
    for child in range(len(rows.starts) - 1):
        n_better, n_better_new = 0, 0
        for row in range(rows.starts[child], rows.starts[child + 1]):
            if rows.is_new[row]:
                kept[row] = not _has_subset_among(rows, row, better, n_better)
            else:
                kept[row] = not _has_subset_among(rows, row, better_new, n_better_new)
            if kept[row]:
                better[n_better] = row
                n_better += 1
            if kept[row] and rows.is_new[row]:
                better_new[n_better_new] = row
                n_better_new += 1


def _has_subset_among(rows: _Rivals, row: int, rivals: Integers, n_rivals: int) -> bool:
    parents, lacking = rows.parents, ~rows.signatures[row]
    for number in range(n_rivals):
        rival = unsigned(rivals[number])
        if not rows.signatures[rival] & lacking:
            # Both are ascending, so one pass finds the rival's members among the row's.
            n_found = 0
            for place in range(parents.shape[1]):
                if parents[row, place] == parents[rival, n_found]:
                    n_found += 1
            if n_found == parents.shape[1] or parents[rival, n_found] < 0:
                return True
    return False
