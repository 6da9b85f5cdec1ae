"""Scoring families as differences of set functions, so that each set is counted only once."""

import math

import numpy as np

from gpubn._arrays import Integers, Positions
from gpubn._backends.terms import Term
from gpubn._scoring.scorer import Scorer

_MOST_SETS = 1 << 26
_ANSWERS_AT_ONCE = 1 << 20
_UNKNOWN = np.iinfo(np.int64).min
# With a prior this small, each cell that holds a row adds its logarithm and nothing else of it.
_FAINT_PRIOR = 1e-15


class SubsetScorer:
    """Takes batches in which every family has the same number of parents, ascending.

    Sums are stored by a set's rank among those of its size (the combinatorial number system).
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._tables: dict[tuple[Term, int], Integers] = {}
        self._binomials: dict[int, Integers] = {}

    def reaches(self, n_parents: int) -> bool:
        """Interventions give each child its own rows, and so its own set function."""
        fits = math.comb(self._scorer.n, min(n_parents + 1, self._scorer.n // 2)) <= _MOST_SETS
        return fits and not self._scorer.counter.set_variables

    def forget_below(self, size: int) -> None:
        self._tables = {key: table for key, table in self._tables.items() if key[1] >= size}

    def margins(self, children: Positions, parents: Positions) -> Integers:
        """The sum over the parents' combinations."""
        term, arities = self._scorer.term, self._scorer.arities
        if term.shared or not term.prior:
            return self._sums(term, parents)
        margins = np.empty(len(children), dtype=np.int64)
        for arity in np.unique(arities).tolist():
            rows = arities[children] == arity
            margins[rows] = self._sums(term._replace(prior=term.prior * arity), parents[rows])
        return margins

    def scores(self, children: Positions, parents: Positions, margins: Integers) -> Integers:
        values = self._sums(self._scorer.term, _with_child(children, parents)) - margins
        return self._scorer.penalised(values, children, self._scorer.combinations(parents))

    def filled_cells(self, children: Positions, parents: Positions) -> Integers:
        """How many cells of each family's table hold a row."""
        sets, scale = _with_child(children, parents), self._scorer.scale
        heavier, lighter = (
            self._sums(Term(scale, 1.0, prior), sets)
            for prior in (_FAINT_PRIOR * math.e, _FAINT_PRIOR)
        )
        return np.asarray(np.rint((heavier - lighter) / scale), dtype=np.int64)

    def _sums(self, term: Term, sets: Positions) -> Integers:
        n, size = self._scorer.n, sets.shape[1]
        if (term, size) not in self._tables:
            self._tables[term, size] = np.full(math.comb(n, size), _UNKNOWN)
        table, last_digits = self._tables[term, size], self._digits(size)
        stems = np.zeros(len(sets), dtype=np.int64)
        for place in range(size - 1):
            stems += self._digits(place + 1).take(sets[:, place])
        ranks = stems + last_digits.take(sets[:, -1])

        # One question answers for every set that shares all but its last member.
        unknown = np.flatnonzero(table.take(ranks) == _UNKNOWN)
        unknown = unknown[np.unique(stems[unknown], return_index=True)[1]]
        step = max(_ANSWERS_AT_ONCE // n, 1)
        for start in range(0, len(unknown), step):
            asked = unknown[start : start + step]
            members = np.ascontiguousarray(sets[asked, :-1])
            firsts = members.max(axis=1, initial=-1) + np.int32(1)
            sums = self._scorer.counter.backend.extensions(term, members, firsts)
            answered = np.arange(n) >= firsts[:, None]
            table[(stems[asked, None] + last_digits)[answered]] = sums[answered]
        return table.take(ranks)

    def _digits(self, place: int) -> Integers:
        if place not in self._binomials:
            self._binomials[place] = np.array([math.comb(x, place) for x in range(self._scorer.n)])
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
