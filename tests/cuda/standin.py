"""A strict stand-in for CuPy that runs the real kernels in the emulator."""

import itertools
import os
import re
import struct
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

import gpubn._backends as backends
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


class DeviceArray:
    """It has no arithmetic and does not convert, so host and device arrays cannot mix."""

    def __init__(self, cells, base=None):
        self._cells, self._base = cells, base
        self.shape, self.dtype, self.flags = cells.shape, cells.dtype, cells.flags

    def __len__(self):
        return len(self._cells)

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return DeviceArray(self._cells[rows], self)

    def __array__(self, *_, **__):
        raise TypeError("A device array does not convert to NumPy by itself.")

    def get(self):
        return self._cells.copy()


class Cupy(ModuleType):
    ndarray = DeviceArray

    def __init__(self, program, memory):
        super().__init__("cupy")
        self.__spec__ = ModuleSpec("cupy", None)
        self.used = self.peak = 0
        self.launched, self.devices_entered = [], set()
        self._memory, self._lock, self._turns = memory, threading.Lock(), itertools.count()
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
        runtime = SimpleNamespace(
            getDeviceCount=lambda: 2,
            getDeviceProperties=lambda _: {"name": b"emulator"},
            memGetInfo=lambda: (memory - self.used, memory),
        )
        cupy = self

        class Device:
            compute_capability = "75"

            def __init__(self, number=0):
                self.id = number

            def __enter__(self):
                cupy.devices_entered.add(self.id)

            def __exit__(self, *_):
                pass

        self.cuda = SimpleNamespace(runtime=runtime, Device=Device)

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=lambda: 0)

    def asarray(self, cells):
        assert isinstance(cells, np.ndarray)
        return self._allocated(cells.copy(order="K"))

    def zeros(self, shape, dtype):
        return self._allocated(np.zeros(shape, dtype))

    def empty(self, shape, dtype):
        return self._allocated(np.full(shape, 0x5A5A5A5A, dtype))

    def RawModule(self, code, options):
        assert code == source()
        assert "--fmad=false" in options
        return SimpleNamespace(get_function=lambda name: lambda *call: self._launch(name, *call))

    def close(self):
        self._process.kill()
        self._process.communicate()
        self._errors.close()

    def _allocated(self, cells):
        self.used += cells.nbytes
        self.peak = max(self.peak, self.used)
        array = DeviceArray(cells)
        weakref.finalize(array, self._free, cells.nbytes)
        if self.used > self._memory:
            raise MemoryError("The emulated device is full.")
        return array

    def _free(self, n_bytes):
        self.used -= n_bytes

    def _launch(self, name, grid, block, arguments):
        assert block == (256,)
        assert all(type(size) is int and size > 0 for size in grid)
        assert all(isinstance(value, DeviceArray | np.generic) for value in arguments)
        arrays = [np.asarray(getattr(value, "_cells", value)) for value in arguments]
        number, direction = list(signatures()).index(name), next(self._turns) // 3 % 2
        message = [struct.pack("6q", number, *(*grid, 1, 1)[:3], direction, len(arrays))]
        for array in arrays:
            message += [struct.pack("q", array.nbytes), array.tobytes()]
        with self._lock:
            self.launched.append(name)
            self._process.stdin.write(b"".join(message))
            self._process.stdin.flush()
            for array in arrays:
                if len(answer := self._process.stdout.read(array.nbytes)) < array.nbytes:
                    self._process.wait()
                    self._errors.seek(0)
                    raise KernelFault(self._errors.read().decode())
                array[...] = np.frombuffer(answer, array.dtype).reshape(array.shape)


@contextmanager
def emulated(program, memory=1 << 30):
    """Inside, the `cuda` back end runs on the emulator."""

    def forget():
        backends.backend_status.cache_clear()
        for name in ("backend", "counting", "launch", "storage"):
            sys.modules.pop(f"gpubn._backends.cuda.{name}", None)

    real, cupy = sys.modules.get("cupy"), Cupy(program, memory)
    sys.modules["cupy"] = cupy
    forget()
    try:
        yield cupy
    finally:
        cupy.close()
        sys.modules.update(cupy=real) if real else sys.modules.pop("cupy")
        forget()
