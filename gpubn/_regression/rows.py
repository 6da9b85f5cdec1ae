"""A design's rows under one weighting. Regressions see them only through sums, which add up."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Floats, Integers, Positions, to_host
from gpubn._blocks import Blocks, LocalBlocks, added
from gpubn._families import Parents
from gpubn._memory import bytes_set_in
from gpubn._regression.design import Design, sum_products
from gpubn._threads import one_blas_thread

Answer = TypeVar("Answer")

_ROWS_TO_KEEP = 1 << 20
# A block is worked on in parts of so many rows, with about so many cells of the design at most.
_PART_ROWS, _PART_CELLS = (1 << 11, 1 << 15), 1 << 22
# A cell is held in several arrays, and the parts may take only a share of `GPUBN_MEMORY`.
_BYTES_A_CELL = 128
_THREAD_ROWS = 1 << 13
# The products of more columns are left to the threads of BLAS, which share one matrix.
_MANY_COLUMNS = 600


class Groups(NamedTuple):
    """The rows sorted by their combination of discrete parents. Only those seen are listed."""

    rows: Integers
    # Where each group starts among `rows`, and then where the last one ends.
    bounds: list[int]
    # Each group's codes as one string, ascending.
    keys: NDArray[np.bytes_]

    def slices(self) -> Iterator[slice]:
        return (slice(*ends) for ends in pairwise(self.bounds))


class Rows:
    """They are all in the design: a short table, a sample, or a part of a block."""

    def __init__(self, design: Design, weights: Floats | None) -> None:
        self.design, self.weights = design, weights
        self.total = float(design.n_rows if weights is None else weights.sum())
        self._groups: dict[Parents, Groups] = {}

    @property
    def few(self) -> Rows:
        """The rows that are at hand, for decisions and first guesses."""
        return self

    def summed(
        self, work: Callable[[Rows], Answer], add: Callable[[Answer, Answer], Answer] = added
    ) -> Answer:
        return work(self)

    def products(self, design: Design) -> Floats:
        """`sum_products` for the same variables, with other bends or none."""
        rows = self.design.codes, self.design.numbers, self.weights
        return (design.products or sum_products)(design, *rows)

    @cached_property
    def row_weights(self) -> Floats:
        return np.ones(self.design.n_rows) if self.weights is None else self.weights

    def groups(self, parents: Parents) -> Groups:
        parents = tuple(x for x in parents if not self.design.is_continuous[x])
        if (groups := self._groups.pop(parents, None)) is None:
            groups = self._sorted_by(parents)
            if len(self._groups) * self.design.n_rows > _ROWS_TO_KEEP:
                del self._groups[next(iter(self._groups))]
        return self._groups.setdefault(parents, groups)

    def _sorted_by(self, parents: Parents) -> Groups:
        rows, codes = np.arange(self.design.n_rows), self.design.codes[list(parents)]
        if self.weights is not None:
            codes = codes.take(rows := np.flatnonzero(self.weights), axis=1)
        if not codes.size:
            return Groups(rows, sorted({0, len(rows)}), np.zeros(min(len(rows), 1), "S1"))
        order = np.lexsort(codes[::-1])
        codes = codes.take(order, axis=1)
        starts = np.append(0, np.flatnonzero((codes[:, 1:] != codes[:, :-1]).any(axis=0)) + 1)
        keys = codes.T[starts].copy().view(f"S{len(codes)}")[:, 0]
        return Groups(rows[order], [*starts.tolist(), len(rows)], keys)


class Block(NamedTuple):
    """Its arrays may be on a GPU."""

    codes: Codes
    # As a design takes them.
    numbers: Floats
    weights: Floats | None
    intervened: Positions | None

    def part(self, start: int, n_rows: int) -> Block:
        arrays: Any = (None if x is None else x[..., start : start + n_rows] for x in self)
        return Block(*arrays)

    def weights_for(self, child: int | None) -> Floats | None:
        """With 0 in the rows in which this variable was set."""
        weights = None if self.weights is None else to_host(self.weights)
        if child is None or self.intervened is None:
            return weights
        return np.where(to_host(self.intervened) == child, 0.0, 1.0 if weights is None else weights)


class RowsInBlocks(Rows):
    """A long table's. The design and the weights are those of its sample."""

    def __init__(
        self, few: Rows, blocks: Blocks[Block], child: int | None, total: float, threads: int
    ) -> None:
        super().__init__(few.design, few.weights)
        self._few, self._blocks, self._child, self._threads = few, blocks, child, threads
        self.total = total

    @property
    def few(self) -> Rows:
        return self._few

    def few_in_blocks(self) -> Rows:
        """The sample, with its sums shared among threads too."""
        few, design = self._few, self.design
        whole = Block(design.codes, design.numbers, few.weights, None)
        parts = [whole.part(at, _THREAD_ROWS) for at in range(0, design.n_rows, _THREAD_ROWS)]
        return RowsInBlocks(few, LocalBlocks(parts.copy), None, few.total, self._threads)

    def summed(
        self, work: Callable[[Rows], Answer], add: Callable[[Answer, Answer], Answer] = added
    ) -> Answer:
        """One pass. The work may be sent to other processes."""
        return self._summed(work, add, self._threads)

    def products(self, design: Design) -> Floats:
        design = design.without_rows()
        if design.products:
            work = partial(_products_of_block, design, self._child)
            return self._blocks.on_threads(1).summed(work)
        threads = self._threads if design.n_columns <= _MANY_COLUMNS else 1
        return self._summed(lambda rows: rows.products(design), added, threads)

    def _summed(
        self, work: Callable[[Rows], Answer], add: Callable[[Answer, Answer], Answer], threads: int
    ) -> Answer:
        allowed = bytes_set_in("GPUBN_MEMORY") or math.inf
        n_cells = min(_PART_CELLS, allowed / _BYTES_A_CELL)
        step = int(np.clip(n_cells // self.design.n_columns, *_PART_ROWS))
        in_parts = partial(_in_parts, self.design.without_rows(), self._child, step, work, add)
        with one_blas_thread() if threads > 1 else nullcontext():
            return self._blocks.on_threads(threads).summed(in_parts, add=add)


def _products_of_block(design: Design, child: int | None, block: Block) -> Floats:
    assert design.products
    return design.products(design, block.codes, block.numbers, block.weights_for(child))


def _in_parts(
    design: Design,
    child: int | None,
    step: int,
    work: Callable[[Rows], Any],
    add: Callable[[Any, Any], Any],
    block: Block,
) -> Any:
    def answer(start: int) -> Any:
        part = block.part(start, step)
        own = design.on(to_host(part.codes), to_host(part.numbers))
        return work(Rows(own, part.weights_for(child)))

    return reduce(add, map(answer, range(0, max(block.codes.shape[1], 1), step)))
