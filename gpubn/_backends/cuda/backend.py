"""The `cuda` back end: each task goes the cheaper way, in batches cut to fit the memory."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Self

import cupy
import numpy as np

from gpubn._arrays import Codes, Floats, Integers, Positions
from gpubn._backends.cuda.counting import Batch
from gpubn._backends.cuda.launch import MOST_BLOCKS
from gpubn._backends.cuda.storage import MOST_PLANES, DeviceTable, Weighing
from gpubn._backends.terms import MOST_COMBINATIONS, Term

_MOST_MASKS = 256
# One row of a histogram costs about as much as this many bits of AND and popcount.
_BITS_A_HISTOGRAM_ROW = 256


class CudaBackend:
    def __init__(self, codes: Codes, arities: Positions, threads: int) -> None:
        self._device = cupy.cuda.Device().id
        self._table = DeviceTable(codes, arities)
        self._weigh(None)

    def reweighted(self, weights: Integers) -> Self:
        other = copy(self)
        with cupy.cuda.Device(self._device):
            other._weigh(weights)
        return other

    def counts(self, columns: Sequence[int]) -> Integers:
        table = self._table
        shape = table.arities[list(columns)].tolist()
        members, n_cells = np.array([[-1, *columns[::-1]]], dtype=np.int32), int(np.prod(shape))
        firsts = np.array([table.n], dtype=np.int32)
        with cupy.cuda.Device(self._device):
            if 8 * n_cells <= table.scratch:
                batch = Batch(table, members, firsts, np.array([n_cells]))
                batch.count_by_histogram(self._weighing)
                return np.asarray(batch.counts.get().reshape(shape))
            cells = np.ravel_multi_index(tuple(table.codes[list(columns)]), shape)
            pieces = [batch.counts.get() for batch in self._pieces(members, firsts, cells, n_cells)]
            return np.concatenate(pieces).reshape(shape)

    def families(self, term: Term, children: Positions, parents: Positions) -> Integers:
        return self._answer(term, children, parents, self._table.n)[:, 0]

    def additions(self, term: Term, children: Positions, parents: Positions) -> Integers:
        return self._extended(term, children, parents, np.zeros(len(children), dtype=np.int32))

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        return self._extended(term, np.full(len(sets), -1, dtype=np.int32), sets, firsts)

    def pairs(self, term: Term) -> Integers:
        variables = np.arange(self._table.n, dtype=np.int32)
        upper = self.extensions(term, variables[:, None], variables)
        return np.where(variables[:, None] <= variables, upper, upper.T)

    def _weigh(self, weights: Integers | None) -> None:
        self._weighing = Weighing(self._table, weights)
        nothing = np.full((1, 1), -1, dtype=np.int32)
        batch = Batch(self._table, nothing, np.zeros(1, dtype=np.int32), np.ones(1, dtype=np.int64))
        batch.count_by_histogram(self._weighing)
        self._totals = batch.counts

    def _extended(
        self, term: Term, children: Positions, sets: Positions, firsts: Positions
    ) -> Integers:
        sums = self._answer(term, children, sets, firsts)
        members = np.column_stack([children, sets])
        tasks, places = np.nonzero(members >= firsts[:, None])
        sums[tasks, members[tasks, places]] = sums[tasks, -1]
        return np.ascontiguousarray(sums[:, :-1])

    def _answer(
        self, term: Term, children: Positions, sets: Positions, first: Positions | int
    ) -> Integers:
        """A last column is for the members alone; given a number, there is no other."""
        table, n_planes = self._table, self._weighing.n_planes
        members = np.column_stack([children, sets]).astype(np.int32)
        firsts = np.broadcast_to(first, len(members)).astype(np.int32)
        sums = np.zeros((len(members), 1 if isinstance(first, int) else table.n + 1), np.int64)
        arities, q = np.append(table.arities, 1), np.ones(len(members))
        for column in sets.T:
            q = np.minimum(q * arities[column], MOST_COMBINATIONS)
        n_cells = q * arities[children]

        widths = table.width + 1 - table.offsets[firsts]
        row_bytes = 8.0 * widths.max(initial=1)
        huge = (n_cells > 4 * table.n_rows + 1024) | (n_cells * row_bytes > table.scratch)
        n_masks = (n_cells - 1) * n_planes
        cheaper = n_masks * (widths + 32) < _BITS_A_HISTOGRAM_ROW * (table.n + 2 - firsts)
        by_popcount = ~huge & cheaper & (n_masks <= _MOST_MASKS) & (n_planes <= MOST_PLANES)
        scratch = np.where(by_popcount, n_masks * (table.block_rows / 8 + 12), 4 * table.block_rows)
        needs = np.maximum(scratch, n_cells * row_bytes + 8 * sums.shape[1])

        def add(batch: Batch, tasks: Integers) -> None:
            sums[tasks, batch.first - table.n - 1 :] += batch.sums(term, q[tasks])

        with cupy.cuda.Device(self._device):
            for chosen in (by_popcount, ~by_popcount & ~huge):
                for tasks in _batches(np.flatnonzero(chosen), needs, table.scratch):
                    batch = Batch(table, members[tasks], firsts[tasks], n_cells[tasks].astype(int))
                    if chosen is by_popcount:
                        batch.count_by_popcount(self._weighing, self._totals)
                    else:
                        batch.count_by_histogram(self._weighing)
                    add(batch, tasks)
            for tasks in np.flatnonzero(huge)[:, None]:
                cells, size = self._dense_cells(members[tasks[0]])
                for batch in self._pieces(members[tasks], firsts[tasks], cells, size):
                    add(batch, tasks)
        return sums

    def _dense_cells(self, members: Positions) -> tuple[Integers, int]:
        """Each row's cell, with only those parent combinations numbered that occur."""
        codes, arities, child = self._table.codes, self._table.arities, members[0]
        cells, size = np.zeros(self._table.n_rows, dtype=np.int64), 1
        for member in members[1:][members[1:] >= 0]:
            cells, size = cells * arities[member] + codes[member], size * int(arities[member])
            if size >> 54:
                cells, size = _renumbered(cells)
        cells, size = _renumbered(cells)
        if child < 0:
            return cells, size
        return cells * arities[child] + codes[child], size * int(arities[child])

    def _pieces(
        self, members: Positions, firsts: Positions, cells: Integers, n_cells: int
    ) -> Iterator[Batch]:
        """One task's table, in runs of whole combinations that each fit."""
        table = self._table
        r = int(np.append(table.arities, 1)[members[0, 0]])
        step = table.scratch // (8 * r * (table.width + 1 - int(table.offsets[firsts[0]]))) * r
        for start in range(0, n_cells, step):
            size = min(step, n_cells - start)
            batch = Batch(table, members, firsts, np.array([size]))
            inside = (cells >= start) & (cells < start + size)
            batch.count_by_histogram(self._weighing, np.where(inside, cells - start, -1))
            yield batch


def _renumbered(cells: Integers) -> tuple[Integers, int]:
    seen, numbers = np.unique(cells, return_inverse=True)
    return numbers, len(seen)


def _batches(tasks: Integers, needs: Floats, room: int) -> Iterator[Integers]:
    ends, start = np.append(0, np.cumsum(needs[tasks])), 0
    while start < len(tasks):
        end = int(np.searchsorted(ends, ends[start] + room, "right")) - 1
        end = min(max(end, start + 1), start + MOST_BLOCKS[1])
        yield tasks[start:end]
        start = end
