"""The CUDA path. CuPy is imported only by the modules that this one calls on."""

import sys
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from gpubn._errors import GpubnError

_OLDEST = 60


class Verdict(NamedTuple):
    usable: bool
    reason: str
    # There is a device that should work, and it does not.
    is_faulty: bool = False


def probe() -> Verdict:
    """Whether the current device compiles the kernels and agrees with `numpy`, and why."""
    try:
        import cupy

        if not cupy.cuda.runtime.getDeviceCount():
            return Verdict(False, "There is no CUDA device.")
        device = cupy.cuda.Device()
        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
    except Exception as error:  # A missing driver, library or compiler each has its own type.
        # CUDA calls a driver insufficient also where there is none. Its version is then 0.
        if "InsufficientDriver" in str(error) and (version := cupy.cuda.runtime.driverGetVersion()):
            advice = "Update the driver, or install the extra for its version."
            reason = f"The driver, for CUDA {version // 1000}, is too old for this CuPy. {advice}"
            return Verdict(False, reason, is_faulty=True)
        advice = "Check the driver with nvidia-smi."
        return Verdict(False, f"CuPy cannot use a device ({_cause(error)}). {advice}")
    if int(device.compute_capability) < _OLDEST:
        return Verdict(False, f"The {name} is older than a P100 (compute capability 6.0).")
    return _self_test(name)


def _self_test(name: str) -> Verdict:
    from gpubn._backends.selftest import differences, wrong_products

    try:
        from gpubn._backends.cuda.backend import CudaBackend
        from gpubn._backends.cuda.moments import sum_products

        wrong = differences(partial(CudaBackend, threads=1)) + wrong_products(sum_products)
    except GpubnError as error:
        return Verdict(False, str(error), is_faulty=True)
    except Exception as error:
        advice = "CuPy must match the driver, and a P100 or V100 needs the one for CUDA 12."
        reason = f"The {name} could not run the self-test ({_cause(error)}). {advice}"
        return Verdict(False, reason, is_faulty=True)
    if wrong:
        reason = f"The {name} failed the self-test in {', '.join(wrong)}."
        return Verdict(False, reason, is_faulty=True)
    return Verdict(True, f"The {name} passed the self-test.")


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def on_device(number: int) -> AbstractContextManager[object]:
    """Work on one of the devices, counting round them."""
    import cupy

    device: AbstractContextManager[object] = cupy.cuda.Device(number % device_count())
    return device


def current_device() -> int:
    """The calling thread's device. It is 0 unless the program chose another through CuPy."""
    if (cupy := sys.modules.get("cupy")) is None:
        return 0
    try:
        return int(cupy.cuda.Device().id)
    except RuntimeError:  # There is no driver or no device, or this process is a fork.
        return 0


def device_count() -> int:
    import cupy

    return int(cupy.cuda.runtime.getDeviceCount())
