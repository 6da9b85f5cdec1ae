"""Filling a batch's count tables on the device, and summing a `Term` over them."""

from functools import cached_property

import cupy
import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._backends.cuda.launch import THREADS, DeviceArray, blocks, launch, parts
from gpubn._backends.cuda.sources import constant
from gpubn._backends.cuda.storage import DeviceTable, Weighing
from gpubn._backends.terms import Term

_TILE, _DEPTH = constant("TILE"), constant("DEPTH")


class Batch:
    """Tasks whose count tables fit in the scratch memory together, a row for each cell."""

    def __init__(
        self, table: DeviceTable, members: Positions, firsts: Positions, n_cells: Integers
    ) -> None:
        self._table, self._members, self._firsts = table, members, firsts
        self._starts = np.append(0, np.cumsum(n_cells))
        self.first = int(firsts.min())
        self._left = int(table.offsets[self.first])
        self._device_starts, self._device_firsts = _sent(self._starts), _sent(firsts)
        shape = int(self._starts[-1]), table.width + 1 - self._left
        self.counts = cupy.zeros(shape, dtype=np.int64)

    @cached_property
    def _device_members(self) -> DeviceArray:
        return _sent(self._members)

    def count_by_popcount(self, weighing: Weighing, totals: DeviceArray) -> None:
        table, left, width = self._table, self._left, self._table.width
        masks_each = (np.diff(self._starts) - 1) * weighing.n_planes
        tasks = np.repeat(np.arange(len(masks_each)), masks_each)
        n_masks = len(tasks)
        places = np.arange(n_masks) - (np.cumsum(masks_each) - masks_each)[tasks]
        cells, planes = np.divmod(places, weighing.n_planes)
        recipes = _sent(np.column_stack([tasks, cells + 1, planes]))
        lefts = table.offsets[self._firsts[tasks]]
        tile_lefts = _sent(np.minimum.reduceat(lefts, np.arange(0, n_masks, _TILE)))
        for block in weighing if n_masks else ():
            n_words = block.columns.shape[1]
            masks = cupy.empty((n_masks, n_words), dtype=np.uint32)
            launch(
                "make_masks",
                (n_masks, blocks(n_words)),
                *(block.columns, block.planes, self._device_members),
                *(table.device_arities, table.device_offsets, recipes),
                *(self._members.shape[1], width, n_words, masks),
            )
            tiles = blocks(n_masks, _TILE), blocks(width + 1 - left, _TILE)
            stages = n_words // _DEPTH
            words_a_part = _DEPTH * blocks(stages, parts(tiles[0] * tiles[1], stages))
            launch(
                "count_masks",
                (*tiles, blocks(n_words, words_a_part)),
                *(masks, block.columns, recipes, self._device_starts, tile_lefts),
                *(n_masks, left, width, n_words, words_a_part, self.counts),
            )
            del masks
        grid = len(self._firsts), blocks(width + 1 - left)
        launch("fill_first_cells", grid, totals, self._device_starts, left, width, self.counts)

    def count_by_histogram(self, weighing: Weighing, numbered: Integers | None = None) -> None:
        """`numbered` gives each row's cell, or -1, for a batch of one task."""
        table, n_tasks = self._table, len(self._firsts)
        for block in weighing:
            n_rows = block.codes.shape[1]
            if numbered is None:
                cells = cupy.empty((n_tasks, n_rows), dtype=np.int32)
                launch(
                    "number_cells",
                    (n_tasks, blocks(n_rows)),
                    *(block.codes, self._device_members, table.device_arities),
                    *(self._members.shape[1], n_rows, cells),
                )
            else:
                cells = _sent(numbered[block.rows])
            n_variables = table.n + 1 - self.first
            rows_a_part = blocks(n_rows, parts(n_variables * n_tasks, n_rows // (4 * THREADS)))
            launch(
                "count_rows",
                (n_variables, n_tasks, blocks(n_rows, rows_a_part)),
                *(block.codes, block.weights, cells, table.device_offsets),
                *(self._device_starts, self._device_firsts, self.first, table.n),
                *(n_rows, rows_a_part, weighing.heaviest, self.counts),
            )
            del cells

    def sums(self, term: Term, combinations: Floats) -> Integers:
        """[task, variable from `first` on], and last the members alone."""
        table, n_tasks = self._table, len(self._firsts)
        child_arities = np.append(table.arities, 0)[self._members[:, 0]]
        sums = cupy.zeros((n_tasks, table.n + 1 - self.first), dtype=np.int64)
        across = blocks(sums.shape[1])
        launch(
            "sum_terms",
            (n_tasks, across, parts(n_tasks * across, int(np.diff(self._starts).max()) // 16)),
            *(self.counts, table.device_offsets, self._device_starts, self._device_firsts),
            *(_sent(child_arities), cupy.asarray(combinations), self.first, table.n),
            *(term.scale, term.unit, term.prior, term.shared, sums),
        )
        return np.asarray(sums.get())


def _sent(numbers: np.ndarray) -> DeviceArray:
    return cupy.asarray(np.ascontiguousarray(numbers, dtype=np.int32))
