"""Choosing and building a back end."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from gpubn._arrays import Codes, Positions
from gpubn._backends.protocol import Backend
from gpubn._compiling import announcing_compilation as announcing_compilation
from gpubn._errors import GpubnError, check_choice

# Best first.
_CLASSES = {
    "cuda": ("gpubn._backends.cuda.backend", "CudaBackend"),
    "cpu": ("gpubn._backends.cpu", "CpuBackend"),
    "numpy": ("gpubn._backends.reference", "NumpyBackend"),
}
BACKENDS = ("auto", *_CLASSES)


class BackendStatus(NamedTuple):
    name: str
    usable: bool
    reason: str


def build_backend(name: str, codes: Codes, arities: Positions, threads: int) -> Backend:
    module, class_name = _CLASSES[name]
    backend: Backend = getattr(import_module(module), class_name)(codes, arities, threads)
    return backend


def choose_backend(name: str) -> str:
    """The back end that `name` means here. One that is named never falls back."""
    if check_choice("backend", name, BACKENDS) == "auto":
        name = check_choice("GPUBN_BACKEND", os.environ.get("GPUBN_BACKEND") or "auto", BACKENDS)
    if name == "auto":
        return next(name for name in _CLASSES if backend_status(name).usable)
    if not (status := backend_status(name)).usable:
        other = next(name for name in _CLASSES if backend_status(name).usable)
        raise GpubnError(f"The {name} back end cannot run: {status.reason} Or use {other!r}.")
    return name


def describe_backends() -> list[BackendStatus]:
    return [backend_status(name) for name in _CLASSES]


@cache
def backend_status(name: str) -> BackendStatus:
    if name == "cuda":
        return _cuda_status()
    if name == "cpu":
        try:
            import numba
        except ImportError as error:
            return BackendStatus(name, False, f"Numba cannot be imported ({error}). Install numba.")
        return BackendStatus(name, True, f"Numba {numba.__version__} compiles it for this CPU.")
    return BackendStatus(name, True, "It needs only NumPy, and is the slowest.")


def _cuda_status() -> BackendStatus:
    if find_spec("cupy") is None:
        advice = "On a machine with an NVIDIA GPU, install gpubn's 'cuda12' or 'cuda13' extra."
        return BackendStatus("cuda", False, f"CuPy is not installed. {advice}")
    from gpubn._backends.cuda import probe

    return BackendStatus("cuda", *probe())
