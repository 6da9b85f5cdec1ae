"""The `cpu` back end: Numba kernels over the bit-packed table."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.cpu.layout import Workspace, workspace
from gpubn._backends.cpu.packing import pack
from gpubn._backends.cpu.repeats import find_repeats
from gpubn._backends.cpu.routing import add_counts, answer
from gpubn._backends.cpu.values import Tasks
from gpubn._backends.cpu.weights import weigh
from gpubn._backends.terms import Term
from gpubn._threads import in_chunks


class CpuBackend:
    def __init__(self, codes: Codes, arities: Positions, threads: int) -> None:
        self._packed, self._threads = pack(codes, arities, threads), threads
        self._repeats = find_repeats(self._packed)
        if self._repeats is not None:
            del self._packed  # Never hold both.
            self._packed = pack(codes.take(self._repeats.examples, axis=1), arities, threads)
        self._weigh(None)
        # Idle workspaces, with the scale and unit of their memo. Reweighted copies share them.
        self._idle: list[tuple[tuple[float, float], Workspace]] = []

    def reweighted(self, weights: Integers) -> Self:
        other = copy(self)
        other._weigh(np.require(weights, np.int64, ["C", "W"]))
        return other

    def _weigh(self, weights: Integers | None) -> None:
        if self._repeats is not None:
            weights = self._repeats.pooled(weights)
        self._weights = np.zeros(0, dtype=np.int64) if weights is None else weights
        self._weighing = weigh(self._packed, weights)

    def counts(self, columns: Sequence[int]) -> Integers:
        codes, arities = self._packed.codes, self._packed.arities
        positions = np.array(columns, dtype=np.int32)
        counts = np.zeros(arities[positions], dtype=np.int64)
        add_counts(codes, arities, positions, self._weights, counts.reshape(-1))
        return counts

    def families(self, term: Term, children: Positions, parents: Positions) -> Integers:
        return self._answer(term, children, parents, None).alone

    def additions(self, term: Term, children: Positions, parents: Positions) -> Integers:
        return self._answer(term, children, parents, 0).extended

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        return self._answer(term, -1, sets, firsts).extended

    def pairs(self, term: Term) -> Integers:
        variables = np.arange(len(self._packed.arities), dtype=np.int32)
        values = self.extensions(term, variables[:, None], variables)
        for x in range(1, len(values)):
            values[x, :x] = values[:x, x]
        return values

    def _answer(
        self, term: Term, children: Positions | int, sets: Positions, firsts: Positions | int | None
    ) -> Tasks:
        """With no `firsts`, no variable is added."""
        n, n_rows, size = len(self._packed.codes), len(self._weighing.entries), len(sets)
        tasks = Tasks(
            members=np.empty((size, sets.shape[1] + 1), dtype=np.int32),
            firsts=np.empty(size, dtype=np.int32),
            extended=np.zeros((size, 0 if firsts is None else n), dtype=np.int64),
            alone=np.empty(size, dtype=np.int64),
        )
        tasks.members[:, 0], tasks.members[:, 1:] = children, sets
        tasks.firsts[:] = n if firsts is None else firsts
        term = Term(float(term.scale), float(term.unit), float(term.prior), bool(term.shared))

        def work(first: int, last: int) -> None:
            room = self._room(term)
            answer(self._packed, self._weighing, room, term, tasks, first, last)
            self._idle.append(((term.scale, term.unit), room))

        width = 0 if firsts is None else len(self._weighing.totals)
        by_bits = self._packed.rows.size and not len(self._weighing.heavy)
        a_row = 0.3 + (min(width / 50, 2 + width / 400) if by_bits else min(width, n) / 2)
        n_cells = min(2 << sets.shape[1], 256)
        in_chunks(work, size, 1e-9 * (n_rows * a_row + 8 * width * n_cells), self._threads)
        return tasks

    def _room(self, term: Term) -> Workspace:
        try:
            memo_key, room = self._idle.pop()
        except IndexError:
            return workspace(self._packed, self._weighing)
        if len(room.spans) <= len(self._weighing.entries):
            return workspace(self._packed, self._weighing)
        if memo_key != (term.scale, term.unit):
            room.priors[:] = -1
        return room
