"""The `numpy` back end: one histogram for each table. The others are compared with it."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.protocol import Backend, Penalties, arity_classes
from gpubn._backends.terms import (
    MAX_COMBINATIONS,
    Term,
    cell_prior,
    combination_prior,
    fixed_values,
)
from gpubn._progress import report_progress


class NumpyBackend(Backend):
    def __init__(self, codes: Codes, arities: Positions, threads: int) -> None:
        self._codes = codes
        self._arities: list[int] = arities.tolist()
        self._classes = np.searchsorted(arity_classes(arities), arities)
        self._weights: Integers | None = None

    def reweighted(self, weights: Integers) -> Self:
        other = copy(self)
        other._weights = weights
        return other

    def counts(self, columns: Sequence[int]) -> Integers:
        shape = [self._arities[column] for column in columns]
        cells = np.zeros(self._codes.shape[1], dtype=np.int64)
        for column in columns:
            cells = cells * self._arities[column] + self._codes[column]
        counts = np.bincount(cells, self._weights, minlength=int(np.prod(shape)))
        return counts.astype(np.int64).reshape(shape)

    def families(self, term: Term, children: Positions, parents: Positions) -> Integers:
        values = np.zeros(len(children), dtype=np.int64)
        for b, child in enumerate(children):
            values[b] = self._family(term, child, *self._combine(parents[b]), 1)
        return values

    def additions(
        self, term: Term, children: Positions, parents: Positions, penalties: Penalties
    ) -> Integers:
        scores = np.zeros((len(children), len(self._arities)), dtype=np.int64)
        for b, child in enumerate(children):
            cells, q = self._combine(parents[b])
            scores[b] = self._family(term, child, cells, q, 1) - penalties.by_arity[b, 0]
            for y, s in enumerate(self._arities):
                if y != child and y not in parents[b]:
                    value = self._family(term, child, self._split(cells, y), q, s)
                    scores[b, y] = value - penalties.by_arity[b, self._classes[y]]
        return np.maximum(scores, penalties.floor)

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        values = np.zeros((len(sets), len(self._arities)), dtype=np.int64)
        for b, members in enumerate(sets):
            cells, q = self._combine(members)
            for y in range(firsts[b], len(self._arities)):
                s = 1 if y in members else self._arities[y]
                values[b, y] = self._sum(term, self._split(cells, y), cell_prior(term, q, s, 1))
        return values

    def _combine(self, members: Positions) -> tuple[Integers, float]:
        """Each row's cell among those of `members`, and how many cells there could be."""
        cells, q = np.zeros(self._codes.shape[1], dtype=np.int64), 1.0
        for member in members[members >= 0]:
            cells = self._split(cells, member)
            q = min(q * self._arities[member], MAX_COMBINATIONS)
        return cells, q

    def _split(self, cells: Integers, variable: int) -> Integers:
        cells = np.add(cells * self._arities[variable], self._codes[variable], dtype=np.int64)
        if cells.max() > 4 * len(cells):
            cells = np.unique(cells, return_inverse=True)[1]
        return np.asarray(cells)

    def _family(self, term: Term, child: int, cells: Integers, q: float, s: int) -> int:
        r = self._arities[child]
        joint = self._sum(term, self._split(cells, child), cell_prior(term, q, s, r))
        return joint - self._sum(term, cells, combination_prior(term, q, s, r))

    def _sum(self, term: Term, cells: Integers, prior: float) -> int:
        report_progress()
        counts = np.bincount(cells, self._weights)
        return int(fixed_values(term, counts[counts > 0], prior).sum())
