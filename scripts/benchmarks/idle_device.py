"""As much of CuPy as the `cuda` back end uses, for a device that only keeps accounts."""

import os
import sys
from collections import Counter, deque
from contextlib import contextmanager, nullcontext
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import numpy as np

from gpubn._backends import BackendStatus

# A T4's.
_MEMORY = 15 << 30


class IdleDevice(ModuleType):
    """A download gives the next of `downloads`, or zeros if there is none."""

    def __init__(self):
        super().__init__("cupy")
        self.traffic, self.downloads = Counter(), deque()
        device = self

        class Array(np.ndarray):
            def set(self, staged, stream):
                device.traffic["bytes_up"] += staged.nbytes

            def get(self):
                device.traffic.update(syncs=1, bytes_down=self.nbytes)
                if device.downloads:
                    return device.downloads.popleft()
                return np.full(self.shape, 0, self.dtype)

        card, stream = nullcontext(), nullcontext()
        # With no tensor cores, the back end expects the longest kernels and so waits most often.
        card.id, card.compute_capability = 0, "70"
        stream.synchronize = lambda: self.traffic.update(syncs=1)
        self.ndarray = Array
        self.cuda = SimpleNamespace(
            Device=lambda: card,
            Stream=SimpleNamespace(null=stream),
            alloc_pinned_memory=lambda n_bytes: np.ones(n_bytes, np.uint8),
            MemoryPool=lambda: SimpleNamespace(malloc=None, free_bytes=lambda: 0),
            using_allocator=lambda _: nullcontext(),
            runtime=SimpleNamespace(memGetInfo=lambda: (_MEMORY, _MEMORY)),
        )

    def empty(self, size, dtype):
        # Pages that are never touched take no memory.
        return np.empty(size, dtype).view(self.ndarray)

    zeros = empty

    def RawModule(self, code, options):
        return SimpleNamespace(compile=lambda: None, get_function=lambda name: self._launch)

    def _launch(self, grid, block, arguments):
        self.traffic["launches"] += 1


@contextmanager
def idle_device():
    """Inside, the `cuda` back end is usable and talks to the device that this gives."""

    def status():
        return BackendStatus("cuda", True, ""), os.getpid()

    def take_out():
        """The modules that hold on to CuPy."""
        names = [x for x in sys.modules if x == "cupy" or x.startswith("gpubn._backends.cuda.")]
        return {name: sys.modules.pop(name) for name in names}

    before = take_out()
    sys.modules["cupy"] = device = IdleDevice()
    try:
        with patch("gpubn._backends._cuda_status", status):
            yield device
    finally:
        take_out()
        sys.modules.update(before)
