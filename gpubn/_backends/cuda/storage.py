"""The table on the device, in blocks of rows. One that does not fit is sent block by block."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import cupy
import numpy as np

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.cuda.launch import DeviceArray, blocks, launch
from gpubn._backends.cuda.sources import constant
from gpubn._errors import GpubnError

ROW_STEP = 32 * constant("DEPTH")
# Heavier weights go through histograms.
MOST_PLANES = 8
_MOST_ROWS_A_BLOCK = 1 << 21
_MOST_SCRATCH = 1 << 31


class Block(NamedTuple):
    rows: slice
    codes: DeviceArray
    columns: DeviceArray
    # [row], and [bit of the weight, word]. Without weights, the one plane is all ones.
    weights: DeviceArray
    planes: DeviceArray


def memory_budget() -> int:
    """Bytes of device memory to plan with; `GPUBN_CUDA_MEMORY` sets less."""
    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    if not (asked := os.environ.get("GPUBN_CUDA_MEMORY", str(free))).isdecimal():
        raise GpubnError(f"GPUBN_CUDA_MEMORY must be a number of bytes, not {asked!r}.")
    return int(min(int(asked), 0.8 * free))


class DeviceTable:
    """It takes up to half the budget; counts and masks take up to an eighth each."""

    def __init__(self, codes: Codes, arities: Positions) -> None:
        self.codes, self.arities = codes, arities.astype(np.int32)
        self.n, self.n_rows = codes.shape
        self.offsets = np.cumsum([0, *(arities - 1).tolist()], dtype=np.int32)
        self.width = int(self.offsets[-1])
        budget = memory_budget()
        self.scratch = min(budget // 8, _MOST_SCRATCH)

        a_row = self.n + (self.width + 1 + self.n) / 8 + 9
        self.is_resident = a_row * ROW_STEP * blocks(self.n_rows, ROW_STEP) <= budget / 2
        # A block that is sent stays until the next has arrived, and one task needs its masks.
        most = min(_MOST_ROWS_A_BLOCK, self.scratch / 32)
        most = most if self.is_resident else min(most, budget / 4 / a_row)
        self.block_rows = int(most) // ROW_STEP * ROW_STEP
        if not self.block_rows or 8 * int(arities.max()) * (self.width + 1) > self.scratch:
            raise GpubnError(
                f"The GPU has {budget / 1e6:.3g} MB to spare, too little for {self.n:,} columns. "
                "Free its memory, raise GPUBN_CUDA_MEMORY, or use the 'cpu' back end."
            )
        self.block_rows = min(self.block_rows, ROW_STEP * blocks(self.n_rows, ROW_STEP))

        self.device_arities = cupy.asarray(self.arities)
        self.device_offsets = cupy.asarray(self.offsets)
        owners = np.repeat(np.arange(self.n), arities - 1)
        states = np.arange(self.width) - self.offsets[owners] + 1
        self._variables = cupy.asarray(np.r_[owners, -1, : self.n].astype(np.int32))
        self._states = cupy.asarray(np.pad(states, (0, 1 + self.n)).astype(np.int32))
        starts = range(0, self.n_rows, self.block_rows)
        self.spans = [slice(start, min(start + self.block_rows, self.n_rows)) for start in starts]
        self._kept = [self._packed(rows) for rows in self.spans] if self.is_resident else []

    def block(self, number: int) -> tuple[DeviceArray, DeviceArray]:
        return self._kept[number] if self.is_resident else self._packed(self.spans[number])

    def _packed(self, rows: slice) -> tuple[DeviceArray, DeviceArray]:
        codes = cupy.asarray(np.ascontiguousarray(self.codes[:, rows]))
        n_rows, n_words = codes.shape[1], _words(codes.shape[1])
        columns = cupy.empty((len(self._states), n_words), dtype=np.uint32)
        grid = len(columns), blocks(n_words)
        launch("pack_columns", grid, codes, self._variables, self._states, n_rows, n_words, columns)
        return codes, columns


class Weighing:
    """The table's blocks under one vector of weights."""

    def __init__(self, table: DeviceTable, weights: Integers | None) -> None:
        self._table = table
        self._weights = None if weights is None else np.ascontiguousarray(weights, dtype=np.int64)
        self.heaviest = 0 if weights is None else max(int(weights.max()), 1)
        self.n_planes = max(self.heaviest.bit_length(), 1)
        # Interventions make one weighing for each child, so only a light one stays on the device.
        light = table.is_resident and (
            weights is None or 9 * table.n_rows * table.n < table.scratch
        )
        self._kept = list(self._blocks()) if light else []

    def __iter__(self) -> Iterator[Block]:
        return iter(self._kept) if self._kept else self._blocks()

    def _blocks(self) -> Iterator[Block]:
        for number, rows in enumerate(self._table.spans):
            codes, columns = self._table.block(number)
            if self._weights is None:
                everyone = columns[self._table.width : self._table.width + 1]
                yield Block(rows, codes, columns, cupy.zeros(1, dtype=np.int64), everyone)
                continue
            weights, n_words = cupy.asarray(self._weights[rows]), columns.shape[1]
            n_planes = self.n_planes if self.n_planes <= MOST_PLANES else 0
            planes = cupy.empty((n_planes, n_words), dtype=np.uint32)
            launch(
                "pack_planes", (n_planes, blocks(n_words)), weights, len(weights), n_words, planes
            )
            yield Block(rows, codes, columns, weights, planes)


def _words(n_rows: int) -> int:
    return blocks(n_rows, ROW_STEP) * ROW_STEP // 32
