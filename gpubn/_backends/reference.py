"""The `numpy` back end: one histogram for each table. The others are compared with it."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from gpubn._arrays import Codes, Flags, Integers, Positions
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Backend, Penalties, arity_classes
from gpubn._backends.terms import (
    MAX_COMBINATIONS,
    Term,
    cell_prior,
    combination_prior,
    fixed_values,
)
from gpubn._families import unpadded
from gpubn._progress import report_progress


class _Cells(NamedTuple):
    """How some variables divide the rows."""

    # For each row: the number of its cell; and whether it counts, or None if all do.
    numbers: Integers
    counted: Flags | None
    # How many cells there could be.
    q: float


class NumpyBackend(Backend):
    def __init__(self, codes: Codes, arities: Positions, masks: RowMasks, threads: int) -> None:
        self._codes, self._masks = codes, masks
        self._arities: list[int] = arities.tolist()
        self._classes = np.searchsorted(arity_classes(arities), arities)
        self._weights: Integers | None = None

    def reweighted(self, weights: Integers) -> Self:
        other = copy(self)
        other._weights = weights
        return other

    def counts(self, columns: Sequence[int], masks: Sequence[int] = ()) -> Integers:
        shape = [self._arities[column] for column in columns]
        counted = self._rows_in([*self._masks.observed[list(columns)], *masks])
        return self._histogram(self._numbers(columns), counted, math.prod(shape)).reshape(shape)

    def tallies(self, sets: Positions, masks: Positions, first: int) -> Integers:
        tables = [np.zeros((0, 1 + sum(self._arities[first:])), dtype=np.int64)]
        for members, own in zip(unpadded(sets), masks.tolist(), strict=True):
            report_progress()
            numbers, n_cells = self._numbers(members), math.prod(self._arities[x] for x in members)
            parts = [self._histogram(numbers, self._rows_in(own), n_cells)[:, None]]
            for y, s in enumerate(self._arities[first:], first):
                counted = self._rows_in([*own, self._masks.observed.item(y)])
                found = self._histogram(numbers * s + self._codes[y], counted, n_cells * s)
                parts.append(found.reshape(n_cells, s))
            tables.append(np.hstack(parts))
        return np.vstack(tables)

    def families(
        self, term: Term, children: Positions, parents: Positions, masks: Positions | None = None
    ) -> Integers:
        sums = np.zeros(len(children), dtype=np.int64)
        for b, own in enumerate(self._masks.of_families(children, parents, masks)):
            sums[b] = self._family(term, children[b], self._cells(parents[b], own), 1)
        return sums

    def additions(
        self, term: Term, children: Positions, parents: Positions, penalties: Penalties
    ) -> Integers:
        scores = np.zeros((len(children), len(self._arities)), dtype=np.int64)
        for b, own in enumerate(self._masks.of_families(children, parents)):
            child, cells = children[b], self._cells(parents[b], own)
            scores[b] = self._family(term, child, cells, 1) - penalties.by_arity[b, 0]
            for y, s in enumerate(self._arities):
                if y != child and y not in parents[b]:
                    value = self._family(term, child, self._with(cells, y), s)
                    scores[b, y] = value - penalties.by_arity[b, self._classes[y]]
        return np.maximum(scores, penalties.floor)

    def gains(self, term: Term, children: Positions, parents: Positions) -> Integers:
        gains = np.zeros((len(children), len(self._arities)), dtype=np.int64)
        for b, own in enumerate(self._masks.of_families(children, parents)):
            child, cells = children[b], self._cells(parents[b], own)
            before = self._family(term, child, cells, 1)
            for y, s in enumerate(self._arities):
                if y != child and y not in parents[b]:
                    larger, without = self._with(cells, y), before
                    if larger.counted is not cells.counted:
                        without = self._family(
                            term, child, cells._replace(counted=larger.counted), 1
                        )
                    gains[b, y] = self._family(term, child, larger, s) - without
        return gains

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        sums = np.zeros((len(sets), len(self._arities)), dtype=np.int64)
        for b, own in enumerate(self._masks.of_families(-1, sets)):
            cells = self._cells(sets[b], own)
            for y in range(firsts[b], len(self._arities)):
                larger, s = self._with(cells, y), 1 if y in sets[b] else self._arities[y]
                prior = cell_prior(term, cells.q, s, 1)
                sums[b, y] = self._sum(term, larger.numbers, larger.counted, prior)
        return sums

    def _numbers(self, members: Sequence[int]) -> Integers:
        numbers = np.zeros(self._codes.shape[1], dtype=np.int64)
        for member in members:
            numbers = numbers * self._arities[member] + self._codes[member]
        return numbers

    def _cells(self, members: Positions, masks: Positions) -> _Cells:
        numbers, q = np.zeros(self._codes.shape[1], dtype=np.int64), 1.0
        for member in members[members >= 0]:
            numbers = self._split(numbers, member)
            q = min(q * self._arities[member], MAX_COMBINATIONS)
        return _Cells(numbers, self._rows_in(masks.tolist()), q)

    def _with(self, cells: _Cells, added: int) -> _Cells:
        """With a variable added, which `q` leaves out of account."""
        counted = cells.counted
        if (observed := self._rows_in([self._masks.observed.item(added)])) is not None:
            counted = observed if counted is None else counted & observed
        return _Cells(self._split(cells.numbers, added), counted, cells.q)

    def _rows_in(self, masks: list[int]) -> Flags | None:
        return self._masks.rows_in(np.array(masks)) if max(masks, default=-1) >= 0 else None

    def _split(self, numbers: Integers, variable: int) -> Integers:
        """A missing value gives a number that means nothing, in a row that does not count."""
        numbers = np.add(numbers * self._arities[variable], self._codes[variable], dtype=np.int64)
        if numbers.max() > 4 * len(numbers):
            numbers = np.unique(numbers, return_inverse=True)[1]
        return np.asarray(numbers)

    def _family(self, term: Term, child: int, parents: _Cells, s: int) -> int:
        (numbers, counted, q), r = parents, self._arities[child]
        joint = self._sum(term, self._split(numbers, child), counted, cell_prior(term, q, s, r))
        return joint - self._sum(term, numbers, counted, combination_prior(term, q, s, r))

    def _sum(self, term: Term, numbers: Integers, counted: Flags | None, prior: float) -> int:
        report_progress()
        counts = self._histogram(numbers, counted)
        return int(fixed_values(term, counts[counts > 0], prior).sum())

    def _histogram(self, numbers: Integers, counted: Flags | None, length: int = 0) -> Integers:
        weights = self._weights
        if counted is not None:
            numbers, weights = numbers[counted], None if weights is None else weights[counted]
        return np.bincount(numbers, weights, length).astype(np.int64, copy=False)
