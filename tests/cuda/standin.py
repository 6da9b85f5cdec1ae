"""A strict stand-in for CuPy that runs the real kernels in the emulator."""

import itertools
import operator
import os
import re
import struct
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import Counter
from contextlib import contextmanager, nullcontext
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import numpy as np

import gpubn._backends as backends
from gpubn._backends import cuda
from gpubn._backends.cuda.sources import signatures, source

BUILDS = {
    "plain": ["-O2"],
    "address": ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-O1", "-fsanitize=thread"],
}
_SANITIZERS = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}
_SHARED = r"static \1 \2_0\3, \2_1\3, \2_2\3; static long \2_block; "
_SHARED += r"auto& \2 = emulator::shared(\2_0, \2_1, \2_2, \2_block);"


class KernelFault(Exception):
    pass


def build(folder, kind, code=None):
    code = re.sub(r"__shared__ (\w+) (\w+)(\[.*\]);", _SHARED, code or source())
    calls = ", ".join(f"[](void** all) {{ emulator::call({k}, all); }}" for k in signatures())
    main = f"int main() {{ void (*all[])(void**) = {{{calls}}}; return emulator::serve(all); }}"
    program = Path(folder, f"emulator-{kind}")
    flags = ["-std=c++17", "-g1", "-ffp-contract=off", *BUILDS[kind], f"-I{Path(__file__).parent}"]
    text = f'#include "emulator.h"\n{code}\n{main}'
    subprocess.run(["g++", *flags, "-xc++", "-", "-o", program], input=text.encode(), check=True)
    return program


def build_with_fault(folder, kind, right, wrong):
    assert source().count(right) == 1
    return build(folder, kind, source().replace(right, wrong))


class DeviceArray:
    """It has no arithmetic and does not convert, so host and device arrays cannot mix."""

    def __init__(self, cupy, cells, base=None):
        self._cupy, self._cells, self._base = cupy, cells, base
        self.device = base.device if base is not None else cupy.cuda.Device()
        self.dtype, self.flags, self.nbytes = cells.dtype, cells.flags, cells.nbytes
        self.shape = cells.shape

    def __len__(self):
        return len(self._cells)

    def __getitem__(self, rows):
        assert isinstance(rows, slice | int)
        return DeviceArray(self._cupy, self._cells[rows], self)

    def __array__(self, *_, **__):
        raise TypeError("A device array does not convert to NumPy by itself.")

    def view(self, dtype):
        return DeviceArray(self._cupy, self._cells.view(dtype), self)

    def set(self, staged, stream):
        assert (staged.shape, staged.dtype) == (self._cells.shape, self.dtype)
        self._cells[...] = staged
        self._cupy.copy_up(staged)

    def get(self):
        if self.nbytes:
            self._cupy.traffic["bytes_down"] += self.nbytes
            self._cupy.synchronize()
        return self._cells.copy()


class Cupy(ModuleType):
    """Two devices, which share `memory` bytes."""

    ndarray = DeviceArray

    def __init__(self, program, memory, capability):
        super().__init__("cupy")
        self.__spec__ = ModuleSpec("cupy", None)
        self.__version__ = "stand-in"
        self.memory, self.used, self.pooled, self.peak = memory, 0, 0, 0
        self.launched, self.devices_used, self.traffic = [], set(), Counter()
        self._emulator, self._copying = _Emulator(program), {}
        current = threading.local()

        class Device:
            compute_capability = capability

            def __init__(self, number=None):
                self.id = vars(current).setdefault("ids", [0])[-1] if number is None else number

            def __enter__(self):
                vars(current).setdefault("ids", [0]).append(self.id)

            def __exit__(self, *_):
                current.ids.pop()

        pool = SimpleNamespace(
            malloc=None,
            free_bytes=lambda: self.pooled - self.used,
            free_all_blocks=lambda: setattr(self, "pooled", self.used),
        )
        null_stream = nullcontext()
        null_stream.synchronize = self.synchronize
        self.cuda = SimpleNamespace(
            Device=Device,
            Stream=SimpleNamespace(null=null_stream),
            alloc_pinned_memory=lambda n_bytes: np.empty(n_bytes, np.uint8),
            MemoryPool=lambda: pool,
            using_allocator=lambda _: nullcontext(),
            runtime=SimpleNamespace(
                getDeviceCount=lambda: 2,
                getDeviceProperties=lambda _: {"name": b"emulator"},
                memGetInfo=lambda: (self.memory - self.pooled, self.memory),
            ),
        )

    def zeros(self, size, dtype):
        return self._allocated(size, dtype, 0)

    def empty(self, size, dtype):
        return self._allocated(size, dtype, 0x5A)

    def asarray(self, array):
        """For tests, which start with a table on the device."""
        copy = self.empty(array.size, array.dtype)
        copy._cells[...] = array.ravel()
        return DeviceArray(self, copy._cells.reshape(array.shape), copy)

    def ascontiguousarray(self, array):
        return array if array.flags.c_contiguous else self.asarray(array._cells)

    def RawModule(self, code, options):
        assert code == source()
        assert "--fmad=false" in options
        return SimpleNamespace(
            compile=lambda: None, get_function=lambda name: lambda *call: self._launch(name, *call)
        )

    def copy_up(self, staged):
        self.traffic.update(uploads=1, bytes_up=staged.nbytes)
        self._copying.setdefault(self.cuda.Device().id, []).append((staged, staged.copy()))

    def synchronize(self):
        """A real device may read pinned bytes at any time until now."""
        self.traffic["syncs"] += 1
        for staged, as_sent in self._copying.pop(self.cuda.Device().id, []):
            assert np.array_equal(staged, as_sent), "Pinned bytes changed while they were copied."

    def close(self):
        self._emulator.close()

    def _allocated(self, size, dtype, byte):
        n_bytes = operator.index(size) * np.dtype(dtype).itemsize
        if self.used + n_bytes > self.memory:
            raise MemoryError("The emulated device is full.")  # As from RMM.
        self.used += n_bytes
        self.peak, self.pooled = max(self.peak, self.used), max(self.pooled, self.used)
        array = DeviceArray(self, np.full(n_bytes, byte, np.uint8).view(dtype))
        weakref.finalize(array, self._free, n_bytes)
        return array

    def _free(self, n_bytes):
        self.used -= n_bytes

    def _launch(self, name, grid, block, arguments):
        assert block == (256,)
        assert all(type(size) is int and size > 0 for size in grid)
        device = self.cuda.Device().id
        for value in arguments:
            if not isinstance(value, np.generic):
                assert value.device.id == device
                assert value.flags.aligned
        self.launched.append(name)
        self.devices_used.add(device)
        self._emulator.run(name, grid, [np.asarray(getattr(x, "_cells", x)) for x in arguments])


class _Emulator:
    def __init__(self, program):
        self._lock, self._turns = threading.Lock(), itertools.count()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # Older sanitizers cannot start under the address randomisation of newer kernels.
        fixed = subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0
        self._process = subprocess.Popen(
            [*["setarch", "-R"] * fixed, program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | _SANITIZERS,
        )

    def run(self, name, grid, arrays):
        number, direction = list(signatures()).index(name), next(self._turns) // 3 % 2
        message = [struct.pack("6q", number, *(*grid, 1, 1)[:3], direction, len(arrays))]
        for array in arrays:
            message += [struct.pack("q", array.nbytes), array.tobytes()]
        with self._lock:
            self._process.stdin.write(b"".join(message))
            self._process.stdin.flush()
            for array in arrays:
                if len(answer := self._process.stdout.read(array.nbytes)) < array.nbytes:
                    self._process.wait()
                    self._errors.seek(0)
                    raise KernelFault(self._errors.read().decode())
                array[...] = np.frombuffer(answer, array.dtype).reshape(array.shape)

    def close(self):
        self._process.kill()
        self._process.communicate()
        self._errors.close()


@contextmanager
def emulated(program, memory=1 << 30, capability="70", runs_kernels=True, self_test=False):
    """Inside, the `cuda` back end runs on the emulator, where its self-test takes seconds."""

    def forget():
        backends._cuda_status.cache_clear()
        for name in list(sys.modules):
            if name.startswith("gpubn._backends.cuda.") and not name.endswith(".sources"):
                del sys.modules[name]
                vars(cuda).pop(name.rpartition(".")[2], None)

    def passes(name):
        return cuda.Verdict(True, f"The {name} passed the self-test.")

    real, cupy = sys.modules.get("cupy"), Cupy(program, memory, capability)
    sys.modules["cupy"] = cupy
    if not runs_kernels:
        cupy._emulator.run = lambda *arguments: None
    forget()
    try:
        with nullcontext() if self_test else patch.object(cuda, "_self_test", passes):
            yield cupy
    finally:
        cupy.close()
        sys.modules.update(cupy=real) if real else sys.modules.pop("cupy")
        forget()
