"""Scoring families as differences of set functions, so that each set is counted only once.

Two of the rules that prune parent sets need those sums, and so are applied here. A set goes,
together with its supersets, if

- under a penalty for each parameter, one parent's entropy given the rest cannot pay for it;
- under K2 or BDeu, a subset scores as well as −(cells that hold a row) · ln r.
"""

import math

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._backends.terms import Term, combinations
from gpubn._local_score import LevelScores
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.penalty import Penalty

_MAX_SETS = 1 << 26
_SUMS_AT_ONCE = 1 << 20
_UNKNOWN = np.iinfo(np.int64).min
# With a prior this small, each cell that holds a row adds its logarithm and nothing else of it.
_FAINT_PRIOR = 1e-15


class SubsetScorer:
    """Sums are stored by a set's rank among those of its size (the combinatorial number system)."""

    def __init__(
        self, table: PackedTable, term: Term, penalty: Penalty, tolerance: int, may_prune: Flags
    ) -> None:
        """`may_prune` flags the children to whose families the two rules apply."""
        self._may_prune = may_prune
        self._table, self._term, self._penalty, self._tolerance = table, term, penalty, tolerance
        self._arities = table.dataset.arities
        self._n = len(self._arities)
        self._sums_by_rank: dict[tuple[Term, int], Integers] = {}
        self._binomials: dict[int, Integers] = {}

    def reaches(self, n_parents: int) -> bool:
        return math.comb(self._n, min(n_parents + 1, self._n // 2)) <= _MAX_SETS

    def score(self, children: Positions, parents: Positions, to_beat: Integers) -> LevelScores:
        size, penalty = parents.shape[1], self._penalty
        self._sums_by_rank = {
            key: sums for key, sums in self._sums_by_rank.items() if key[1] >= size - 1
        }
        q, margins = combinations(self._arities, parents), self._margins(children, parents)
        rows = np.arange(len(children))
        if size > 1 and penalty.per_combination.any() and self._may_prune.any():
            pays = self._entropies_pay(children, parents, margins, q)
            rows = np.flatnonzero(pays | ~self._may_prune.take(children))
            children, parents, margins, q = children[rows], parents[rows], margins[rows], q[rows]
        sums = self._sums(self._term, _with_child(children, parents)) - margins
        scores = np.maximum(sums - penalty.fixed(children, q, size), penalty.floor)
        may_grow = np.ones(len(rows), dtype=np.bool_)
        if self._term.prior and self._table.unit == 1:
            best = np.maximum(to_beat[rows], scores - self._tolerance)
            may_grow = self._has_few_enough_cells(children, parents, best, q)
        return LevelScores(rows, scores, may_grow)

    def _margins(self, children: Positions, parents: Positions) -> Integers:
        """The sum over the parents' combinations."""
        term = self._term
        if term.shared or not term.prior:
            return self._sums(term, parents)
        margins = np.empty(len(children), dtype=np.int64)
        for arity in np.unique(self._arities).tolist():
            rows = self._arities[children] == arity
            margins[rows] = self._sums(term._replace(prior=term.prior * arity), parents[rows])
        return margins

    def _entropies_pay(
        self, children: Positions, parents: Positions, margins: Integers, q: Floats
    ) -> Flags:
        """A parent can add no more likelihood than its entropy given the other parents."""
        penalties = q * self._penalty.per_combination[children]
        share_of_penalty = 1 - 1 / self._arities
        paying = np.ones(len(children), dtype=np.bool_)
        for place, parent in enumerate(parents.T):
            entropies = self._sums(self._term, np.delete(parents, place, axis=1)) - margins
            paying &= entropies - self._penalty.per_parent > penalties * share_of_penalty.take(
                parent
            )
        return paying

    def _has_few_enough_cells(
        self, children: Positions, parents: Positions, best: Integers, q: Floats
    ) -> Flags:
        arities, scale = self._arities[children], self._term.scale
        too_many, prunable = np.full(len(children), np.inf), self._may_prune.take(children)
        np.divide(-best, np.log(arities) * scale, out=too_many, where=prunable)
        # Counting the filled cells costs two more sums, so it is done only where it may prune.
        rows = np.flatnonzero(np.minimum(q * arities, self._table.n_rows) >= 2 * too_many)
        sets = _with_child(children[rows], parents[rows])
        heavier = self._sums(Term(scale, 1.0, _FAINT_PRIOR * math.e), sets)
        lighter = self._sums(Term(scale, 1.0, _FAINT_PRIOR), sets)
        few_enough = np.ones(len(children), dtype=np.bool_)
        few_enough[rows] = np.rint((heavier - lighter) / scale) < too_many[rows]
        return few_enough

    def _sums(self, term: Term, sets: Positions) -> Integers:
        n, size = self._n, sets.shape[1]
        if (term, size) not in self._sums_by_rank:
            self._sums_by_rank[term, size] = np.full(math.comb(n, size), _UNKNOWN)
        by_rank, last_digits = self._sums_by_rank[term, size], self._digits(size)
        stems = np.zeros(len(sets), dtype=np.int64)
        for place in range(size - 1):
            stems += self._digits(place + 1).take(sets[:, place])
        ranks = stems + last_digits.take(sets[:, -1])

        # One question answers for every set that shares all but its last member.
        sums = by_rank.take(ranks)
        unknown = np.flatnonzero(sums == _UNKNOWN)
        if not len(unknown):
            return sums
        unknown = unknown[np.unique(stems[unknown], return_index=True)[1]]
        step = max(_SUMS_AT_ONCE // n, 1)
        for start in range(0, len(unknown), step):
            asked = unknown[start : start + step]
            members = np.ascontiguousarray(sets[asked, :-1])
            firsts = members.max(axis=1, initial=-1) + np.int32(1)
            answers = self._table.backend.extensions(term, members, firsts)
            answered = np.arange(n) >= firsts[:, None]
            by_rank[(stems[asked, None] + last_digits)[answered]] = answers[answered]
        return by_rank.take(ranks)

    def _digits(self, place: int) -> Integers:
        if place not in self._binomials:
            self._binomials[place] = np.array([math.comb(x, place) for x in range(self._n)])
        return self._binomials[place]


def _with_child(children: Positions, parents: Positions) -> Positions:
    """Each family's members, ascending."""
    sets = np.empty((len(children), parents.shape[1] + 1), dtype=np.int32, order="F")
    rest = children
    for place, column in enumerate(parents.T):
        np.minimum(column, rest, out=sets[:, place])
        rest = np.maximum(column, rest)
    sets[:, -1] = rest
    return sets
