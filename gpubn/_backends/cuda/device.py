"""Talking to one device: every upload, download and wait, and the start of every kernel."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import accumulate
from typing import Any, TypeAlias

import cupy
import numpy as np

from gpubn._arrays import Codes
from gpubn._backends.cuda.sources import OPTIONS, constant, signatures, source
from gpubn._memory import bytes_set_in
from gpubn._progress import compiling, report_progress

DeviceArray: TypeAlias = Any

THREADS = constant("THREADS")
MAX_BLOCKS = (2**31 - 1, 65535, 65535)
# Enough blocks to fill the largest device several times over.
_BUSY_BLOCKS = 1024
STAGING_BYTES = 1 << 25
_ALIGNMENT = 16
# So much is kept between calls, since asking the driver for it costs more than a small call.
_KEPT_BYTES = 1 << 28
# The clock and Ctrl-C are heard only while the host is not waiting, so no more is ever queued.
MAX_QUEUED_SECONDS = 0.5


class Link:
    """Uploads pass through one pinned buffer, from which the device copies without a wait.

    `cupy.asarray` would pin a second copy of each array, and keep it for good.
    """

    def __init__(self) -> None:
        self.device = cupy.cuda.Device()
        self._lock = threading.RLock()
        # The program's own allocator may be RMM, or a pool that is not ours to empty.
        self._pool = cupy.cuda.MemoryPool()
        pinned = cupy.cuda.alloc_pinned_memory(STAGING_BYTES)
        self._staging = np.frombuffer(pinned, np.uint8, STAGING_BYTES)
        # The device may still be reading the buffer's first so many bytes.
        self._n_staged = 0
        self._queued_seconds = 0.0

    @contextmanager
    def held(self) -> Iterator[None]:
        """All work on the device happens inside: one thread at a time, and on one stream."""
        own_memory = cupy.cuda.using_allocator(self._pool.malloc)
        with self._lock, self.device, cupy.cuda.Stream.null, own_memory:
            try:
                yield
            finally:
                self.trim(_KEPT_BYTES)

    def trim(self, spare_bytes: int) -> None:
        """Give the driver back what the pool does not use, if that is more than `spare_bytes`."""
        with self.device:
            if self._pool.free_bytes() > spare_bytes:
                self._pool.free_all_blocks()

    def budget(self) -> int:
        """Bytes of device memory to plan with; `GPUBN_CUDA_MEMORY` sets less."""
        free = int(0.8 * (cupy.cuda.runtime.memGetInfo()[0] + self._pool.free_bytes()))
        asked = bytes_set_in("GPUBN_CUDA_MEMORY")
        return free if asked is None else min(asked, free)

    @contextmanager
    def writing(self, target: DeviceArray) -> Iterator[Codes]:
        """Pinned bytes to fill, which then go to `target`, of at most `STAGING_BYTES` bytes."""
        if self._n_staged + len(target) > STAGING_BYTES:
            self.wait()
        staged = self._staging[self._n_staged : self._n_staged + len(target)]
        self._n_staged += _aligned(len(target))
        yield staged
        if len(staged):
            target.set(staged, cupy.cuda.Stream.null)

    def send(self, *arrays: np.ndarray) -> list[DeviceArray]:
        """Flat copies of the arrays on the device, by one upload if they fit the buffer."""
        starts = [0, *accumulate(_aligned(array.nbytes) for array in arrays)]
        spans = [slice(at, at + array.nbytes) for array, at in zip(arrays, starts, strict=False)]
        sent = cupy.empty(starts[-1], dtype=np.uint8)
        fits = len(sent) <= STAGING_BYTES
        with self.writing(sent) if fits else nullcontext(np.empty(len(sent), np.uint8)) as joined:
            for array, span in zip(arrays, spans, strict=True):
                joined[span].view(array.dtype).reshape(array.shape)[...] = array
        for start in range(0, 0 if fits else len(sent), STAGING_BYTES):
            with self.writing(sent[start : start + STAGING_BYTES]) as staged:
                staged[:] = joined[start : start + STAGING_BYTES]
        return [sent[span].view(array.dtype) for array, span in zip(arrays, spans, strict=True)]

    def fetch(self, array: DeviceArray) -> np.ndarray:
        """Wait for the queued work, and copy `array` to the host."""
        fetched = np.asarray(array.get())
        if fetched.size:
            self._n_staged, self._queued_seconds = 0, 0.0
        return fetched

    def wait(self) -> None:
        cupy.cuda.Stream.null.synchronize()
        self._n_staged, self._queued_seconds = 0, 0.0

    def pace(self, seconds: float) -> None:
        """Call this before queueing work that would take a slow device so long."""
        if self._queued_seconds and self._queued_seconds + seconds > 2 * MAX_QUEUED_SECONDS:
            self.wait()
        report_progress()
        self._queued_seconds += seconds


_links: dict[int, Link] = {}


def current_link() -> Link:
    """The link to the calling thread's current device."""
    device = cupy.cuda.Device().id
    return _links.get(device) or _links.setdefault(device, Link())


def _aligned(n_bytes: int) -> int:
    return blocks(n_bytes, _ALIGNMENT) * _ALIGNMENT


def blocks(size: int, each: int = THREADS) -> int:
    return -(-size // each)


def parts(n_blocks: float, max_parts: int) -> int:
    """Into how many parts to cut the work of each of `n_blocks` blocks, to fill the device."""
    return max(min(int(_BUSY_BLOCKS / n_blocks), max_parts), 1)


def launch_threads(name: str, n_threads: int, *arguments: Any) -> None:
    """Start a kernel whose threads each do one numbered piece of work."""
    launch(name, (blocks(n_threads),), *arguments)


def launch(name: str, grid: tuple[int, ...], *arguments: Any) -> None:
    """The one way in which a kernel is started. CuPy checks no argument, so this does."""
    if not all(grid):  # CuPy would run one block.
        return
    if any(size > limit for size, limit in zip(grid, MAX_BLOCKS, strict=False)):
        raise RuntimeError(f"The grid {grid} of {name} is too large.")
    checked = []
    for (parameter, kind, is_array), value in zip(signatures()[name], arguments, strict=True):
        if not is_array:
            # From a Python number, NumPy refuses a value that the type cannot hold.
            checked.append(kind(value.item() if isinstance(value, np.generic) else value))
        elif isinstance(value, cupy.ndarray) and value.dtype == kind and value.flags.c_contiguous:
            checked.append(value)
        else:
            raise TypeError(f"{name} takes {parameter} as a contiguous device {kind.__name__}.")
    _kernel(name, cupy.cuda.Device().id)(tuple(map(int, grid)), (THREADS,), tuple(checked))


@cache
def _kernel(name: str, device: int) -> Any:
    return _module(device).get_function(name)


@cache
def _module(device: int) -> Any:
    module = cupy.RawModule(code=source(), options=OPTIONS)
    with compiling():
        module.compile()
    return module
