"""The back ends: which can run here, which to take, and building one."""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from gpubn._arrays import Codes, Positions
from gpubn._backends.costs import CPU_KERNELS, Work, expected_seconds
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Backend
from gpubn._errors import GpubnError, check_choice
from gpubn._jit import has_numba, is_cached
from gpubn._progress import compiling

if TYPE_CHECKING:
    from gpubn._regression.design import SumProducts

__all__ = [
    "Work",
    "build_backend",
    "check_backend",
    "choose_backend",
    "describe_backends",
    "products_on",
]

_CLASSES = {
    "cuda": ("gpubn._backends.cuda.backend", "CudaBackend"),
    "cpu": ("gpubn._backends.cpu.backend", "CpuBackend"),
    "numpy": ("gpubn._backends.reference", "NumpyBackend"),
}
BACKENDS = ("auto", *_CLASSES)


class BackendStatus(NamedTuple):
    name: str
    usable: bool
    reason: str
    # There is a device that should work, and it does not.
    is_faulty: bool = False


def build_backend(
    name: str, codes: Codes, arities: Positions, threads: int, masks: RowMasks | None = None
) -> Backend:
    """Without `masks`, every row counts."""
    module, class_name = _CLASSES[name]
    if masks is None:
        masks = RowMasks.of_table(codes, None, has_missing=False)
    backend: Backend = getattr(import_module(module), class_name)(codes, arities, masks, threads)
    return backend


def products_on(name: str) -> "SumProducts | None":
    """How a back end sums the products behind a covariance. None means with NumPy."""
    if name != "cuda":
        return None
    from gpubn._backends.cuda.moments import sum_products

    return sum_products


def check_backend(name: str) -> str:
    """The back end that the user asks for, or `"auto"`. One that is named never falls back."""
    if check_choice("backend", name, BACKENDS) == "auto":
        name = check_choice("GPUBN_BACKEND", os.environ.get("GPUBN_BACKEND") or "auto", BACKENDS)
    if name != "auto" and not (status := backend_status(name)).usable:
        other = next(name for name in _CLASSES if backend_status(name).usable)
        raise GpubnError(f"The {name} back end cannot run: {status.reason} Or use {other!r}.")
    return name


def choose_backend(name: str, work: Work) -> str:
    """`"auto"` means the one that should finish first. No slower one is even imported."""
    if (name := check_backend(name)) == "auto":
        seconds = expected_seconds(work)
        quickest_first = sorted(seconds, key=seconds.__getitem__)
        name = next(name for name in quickest_first if backend_status(name).usable)
    return name


def describe_backends() -> list[BackendStatus]:
    return [backend_status(name) for name in _CLASSES]


def backend_status(name: str) -> BackendStatus:
    if name == "cuda":
        status, process = _cuda_status()
        if status.usable and process != os.getpid():
            advice = "Start workers with multiprocessing's 'spawn'."
            return BackendStatus(name, False, f"CUDA does not survive a fork. {advice}")
        return status
    if name == "cpu":
        try:
            _check_compiler()
        except ImportError as error:
            return BackendStatus(name, False, f"Numba cannot be imported ({error}). Install numba.")
        return BackendStatus(name, True, "Numba compiles it for this CPU.")
    return BackendStatus(name, True, "It needs only NumPy, and starts at once.")


@cache
def _check_compiler() -> None:
    """Where kernels are cached, it is enough that Numba is there. Only success is remembered."""
    if not (sys.modules.get("numba") or (has_numba() and is_cached(CPU_KERNELS))):
        with compiling():
            import_module("numba")


@cache
def _cuda_status() -> tuple[BackendStatus, int]:
    """With the process that found it out."""
    if find_spec("cupy") is None:
        advice = "On a machine with an NVIDIA GPU, install gpubn's 'cuda12' or 'cuda13' extra."
        return BackendStatus("cuda", False, f"CuPy is not installed. {advice}"), os.getpid()
    from gpubn._backends.cuda import probe

    return BackendStatus("cuda", *probe()), os.getpid()
