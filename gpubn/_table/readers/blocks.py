"""Which data is read in blocks: a table that is on a cluster or a GPU, or too large for memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from gpubn._blocks import LocalBlocks
from gpubn._memory import allowed_memory
from gpubn._names import Name
from gpubn._table.raw import RawBlocks, RawTable
from gpubn._table.readers import is_kind, is_on_device
from gpubn._table.sampling import MAX_SAMPLE
from gpubn._table.variable import MAX_STATES
from gpubn._threads import usable_threads

# The bytes that a state, a number and a row take with the work on them: in a table that is held,
# and in a block that is being read.
_HELD, _IN_BLOCK = (3, 24, 64), (8, 40, 100)
_MIN_BLOCK, _MAX_BLOCK, _BLOCKS_IN_MEMORY = 1 << 12, 1 << 18, 3


def blocks_elsewhere(data: Any, wanted: Callable[[Name], bool]) -> RawBlocks | None:
    """A table on a cluster or a GPU, where it is."""
    if is_kind(data, "dask", "DataFrame"):
        from gpubn._table.readers.partitions import partitions_of

        return partitions_of(data, wanted)
    is_frame, shape = is_kind(data, "cudf", "DataFrame"), list(getattr(data, "shape", ()))
    # The sample of a shorter table would be all of it.
    if not (is_frame or is_on_device(data)) or len(shape) != 2 or shape[0] <= MAX_SAMPLE:
        return None
    if find_spec("cupy") is None:
        return None
    from gpubn._table.readers import device

    return device.frame_on_device(data, wanted) if is_frame else device.array_on_device(data)


def blocks_if_large(raw: RawTable, wanted: Callable[[Name], bool]) -> RawBlocks | None:
    """None if the table and the work on it fit in the memory allowed."""
    needed, allowed = [at for at, x in enumerate(raw.names) if wanted(x)], allowed_memory()
    if raw.n_rows <= _MIN_BLOCK or raw.n_rows * _row_bytes(_HELD, 0, len(needed)) <= allowed:
        return None
    first = next(raw.batches(None, _MIN_BLOCK))
    n_numbers = sum(_has_many_values(first, at) for at in needed)
    shape = len(needed) - n_numbers, n_numbers
    if raw.n_rows * _row_bytes(_HELD, *shape) <= allowed:
        return None
    row_bytes = _row_bytes(_IN_BLOCK, *shape)
    n_rows = min(max(allowed // _BLOCKS_IN_MEMORY // row_bytes, _MIN_BLOCK), _MAX_BLOCK)
    blocks = LocalBlocks[RawTable](
        partial(raw.batches, None, n_rows),
        on_disk=True,
        threads=usable_threads(None),
        max_threads=max(allowed // (n_rows * row_bytes) - 1, 1),
    )
    return RawBlocks(raw, blocks, n_bytes=raw.n_rows * _row_bytes(_HELD, *shape))


def _row_bytes(each: tuple[int, int, int], n_states: int, n_numbers: int) -> int:
    return each[0] * n_states + each[1] * n_numbers + each[2]


def _has_many_values(rows: RawTable, at: int) -> bool:
    return rows.floats(at) is not None or len(rows.load(at).values) > MAX_STATES
