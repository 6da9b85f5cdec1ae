"""The table and its weights on the device. A table that does not fit is sent block by block."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import cupy
import numpy as np

from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.cuda.device import DeviceArray, blocks, current_link, launch_threads
from gpubn._backends.cuda.sources import constant
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import arity_classes
from gpubn._errors import GpubnError
from gpubn._progress import report_progress

Answer = TypeVar("Answer")

_ROW_STEP = 32 * constant("DEPTH")
# The kernels number a block's rows, and twice as many hash slots, in 32 bits.
_MAX_BLOCK_ROWS = 1 << 29
# With more states than this to a variable on average, histograms win, so no bit columns are made.
_MAX_MEAN_ARITY = 16
# Heavier weights go through histograms.
_MAX_PLANES = 8
# So many packed bytes stay in the host's cache while they are put together.
_PIECE = 1 << 19
# Larger batches would be no quicker.
_MAX_SHARE = 1 << 29


class RowBlock(NamedTuple):
    """A block of the table's rows. The kernels' `Codes` describes the first three."""

    codes: DeviceArray
    bits: int
    stripe: int
    n_rows: int
    # The bit columns and the row masks, of so many words each.
    columns: DeviceArray
    masks: DeviceArray
    n_words: int


class RowWeights(NamedTuple):
    values: DeviceArray
    bytes_each: int
    planes: DeviceArray


class DeviceTable:
    """The budget is cut into 16 shares.

    A table that fits in 8 of them stays on the device, and count tables then take 3. Otherwise two
    blocks of rows take a share each, and count tables take 9. Weights take 2, and masks, answers
    and term tables take one each.
    """

    def __init__(self, codes: Codes | DeviceArray, arities: Positions, masks: RowMasks) -> None:
        self.link = current_link()
        self.codes, self.arities = codes, arities.astype(np.int32)
        self.n, self.n_rows = len(codes), int(codes.shape[1])
        self.masks, self.has_missing = masks, masks.has_missing
        # On the device, a missing value has the code after a variable's last state.
        n_codes = self.arities + self.has_missing
        self.offsets = np.append(0, np.cumsum(n_codes - 1)).astype(np.int32)
        self.max_codes, self.class_arities = int(n_codes.max()), arity_classes(arities)
        self.has_columns = bool(arities.mean() <= _MAX_MEAN_ARITY)
        self._n_columns = int(self.offsets[-1]) * self.has_columns
        self._bits = next(bits for bits in (1, 2, 4, 8) if self.max_codes <= 1 << bits)
        self._bytes_a_row = (self.n * self._bits + self._n_columns + len(masks.bits)) / 8
        self._resident: RowBlock | None = None
        # Each fold or resample has weights of its own, which go when it does.
        self.weights: WeakKeyDictionary[DeviceWeights, dict[range, RowWeights]]
        self.weights = WeakKeyDictionary()
        with self.link.held():
            self.budget = self.link.budget()
        self.within_memory(self._upload)

    def __del__(self) -> None:
        # At exit CuPy may be gone already, and in a fork it cannot be used.
        with suppress(Exception):
            link = self.link
            vars(self).clear()
            link.trim(0)

    def within_memory(self, work: Callable[[], Answer]) -> Answer:
        """Do `work` on the device. If other programs took the memory, do it in smaller batches."""
        with self.link.held():
            budget = self.budget
            # One family's scores must fit, and the shortest block of rows.
            while self.share >= 8 * self.n and (self.is_resident or self.block_rows):
                try:
                    return work()
                except MemoryError:
                    self.budget = min(self.budget // 2, 8 * self.share)
            # The memory may be free again by the next call.
            self.budget = budget
        raise GpubnError(
            f"The GPU has too little memory to spare for {self.n:,} columns. Free some, unset or "
            "raise GPUBN_CUDA_MEMORY, or use the 'cpu' back end."
        )

    @property
    def is_resident(self) -> bool:
        return self._resident is not None

    @property
    def share(self) -> int:
        return min(self.budget // 16, _MAX_SHARE)

    @property
    def count_bytes(self) -> int:
        """How much the count tables that are filled together may take."""
        return 3 * self.share if self.is_resident else 9 * (self.budget // 16)

    @property
    def block_rows(self) -> int:
        if self.is_resident:
            return self.n_rows
        # A block's weights and their planes take up to 9 bytes a row.
        fitting = min(int(self.share / (self._bytes_a_row + 9)), _MAX_BLOCK_ROWS)
        return max(fitting // _ROW_STEP, self.budget >= 4 * self._bytes(_ROW_STEP)) * _ROW_STEP

    def has_room_for_weights(self, further: RowWeights) -> bool:
        kept = [further, *(x for each in self.weights.values() for x in each.values())]
        return bool(sum(x.values.nbytes + x.planes.nbytes for x in kept) <= self.budget // 8)

    def blocks(self) -> Iterator[tuple[range, RowBlock]]:
        step = self.block_rows
        for start in range(0, self.n_rows, step):
            span = range(start, min(start + step, self.n_rows))
            yield span, self._resident or self._sent(span)

    def _bytes(self, n_rows: int) -> float:
        return self._bytes_a_row * _ROW_STEP * blocks(n_rows, _ROW_STEP)

    def _upload(self) -> None:
        if not isinstance(self.codes, np.ndarray):
            self.codes = cupy.ascontiguousarray(self.codes)
        classes = np.searchsorted(self.class_arities, self.arities).astype(np.int32)
        owners = np.arange(self.n, dtype=np.int32).repeat(np.diff(self.offsets) * self.has_columns)
        sent = self.link.send(self.offsets, classes, owners)
        self.device_offsets, self.device_classes, self._device_owners = sent
        if self._bytes(self.n_rows) <= self.budget / 2 and self.n_rows <= _MAX_BLOCK_ROWS:
            self._resident = self._sent(range(self.n_rows))

    def _sent(self, span: range) -> RowBlock:
        n_words = blocks(len(span), _ROW_STEP) * _ROW_STEP // 32
        stripe = 4 * n_words * self._bits
        codes = cupy.empty(self.n * stripe, dtype=np.uint8)
        columns = cupy.empty(self._n_columns * n_words, dtype=np.uint32)
        if isinstance(self.codes, np.ndarray):
            self._send_packed(span, stripe, codes)
        else:
            launch_threads(
                "pack_codes",
                len(codes),
                *(self.codes, self.n_rows, span.start, len(span), self.device_offsets, self.n),
                *(self._bits, stripe, codes),
            )
        launch_threads(
            "pack_columns",
            len(columns),
            *(codes, self._bits, stripe, self.device_offsets, self._device_owners),
            *(self._n_columns, n_words, columns),
        )
        masks = self._sent_masks(span, n_words)
        return RowBlock(codes, self._bits, stripe, len(span), columns, masks, n_words)

    def _send_packed(self, span: range, stripe: int, codes: DeviceArray) -> None:
        step = max(_PIECE // stripe, 1)
        for variable in range(0, self.n, step):
            report_progress()
            source = self.codes[variable : variable + step, span.start : span.stop]
            if self.has_missing:
                missing = self.arities[variable : variable + step, None].astype(np.uint8)
                source = np.minimum(source, missing)
            for byte in range(0, stripe, _PIECE):
                start, size = variable * stripe + byte, len(source) * min(stripe - byte, _PIECE)
                with self.link.writing(codes[start : start + size]) as staged:
                    _pack(source[:, byte:], self._bits, stripe, staged.reshape(len(source), -1))

    def _sent_masks(self, span: range, n_words: int) -> DeviceArray:
        words = self.masks.bits.view(np.uint32)[:, span.start // 32 :][:, :n_words]
        return self.link.send(np.pad(words, [(0, 0), (0, n_words - words.shape[1])]))[0]


def _pack(codes: Codes, bits: int, stripe: int, packed: Codes) -> None:
    """Rows a stripe apart share a byte, so each step is one pass over neighbouring bytes."""
    width = packed.shape[1]
    lowest = codes[:, :width]
    packed[:, : lowest.shape[1]] = lowest
    packed[:, lowest.shape[1] :] = 0
    for place in range(1, 8 // bits):
        higher = codes[:, place * stripe : place * stripe + width]
        # NumPy multiplies bytes several times as fast as it shifts them.
        packed[:, : higher.shape[1]] |= higher * np.uint8(1 << (place * bits))


class DeviceWeights:
    """One weight for each row of a table. They cross the bus once, while there is room for them."""

    def __init__(self, table: DeviceTable, weights: Integers | None) -> None:
        self.table, self.values = table, weights
        self.total = table.n_rows if weights is None else int(weights.sum())
        self.is_wide = self.total >= 1 << 32
        n_bits = 1 if weights is None else max(int(weights.max()).bit_length(), 1)
        # With no planes, every task is counted by histogram.
        self.n_planes = n_bits if n_bits <= _MAX_PLANES and table.has_columns else 0
        self._bytes_each = 0 if weights is None else 1 if n_bits <= 8 else 8

    def of_block(self, span: range, n_words: int) -> RowWeights:
        if span in (kept := self.table.weights.setdefault(self, {})):
            return kept[span]
        table, values = self.table, np.zeros(0, dtype=np.uint8)
        if self.values is not None:
            values = self.values[span.start : span.stop].astype(f"u{self._bytes_each}")
        (sent,) = table.link.send(values.view(np.uint8))
        planes = cupy.empty(self.n_planes * n_words, dtype=np.uint32)
        launch_threads(
            "pack_planes",
            len(planes),
            *(sent, self._bytes_each, len(span), self.n_planes, n_words, planes),
        )
        weights = RowWeights(sent, self._bytes_each, planes)
        if table.has_room_for_weights(weights):
            kept[span] = weights
        return weights
