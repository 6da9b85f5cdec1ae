"""The CUDA path. CuPy is imported only by the modules that this one calls on."""

from contextlib import AbstractContextManager

_OLDEST = 75


def probe() -> tuple[bool, str]:
    """Whether the current device compiles the kernels and agrees with `numpy`, and why."""
    try:
        import cupy

        from gpubn._backends.selftest import differences

        if not cupy.cuda.runtime.getDeviceCount():
            return False, "There is no CUDA device."
        device = cupy.cuda.Device()
        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        if int(device.compute_capability) < _OLDEST:
            return False, f"The {name} is older than a T4 (compute capability 7.5)."
        if wrong := differences("cuda"):
            return False, f"The {name} failed the self-test in {', '.join(wrong)}."
    except Exception as error:  # A missing driver, library or compiler each has its own type.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        return False, f"CuPy cannot use a device ({cause}). Check the driver with nvidia-smi."
    return True, f"The {name} passed the self-test."


def on_device(number: int) -> AbstractContextManager[object]:
    """Work on one of the devices, counting round them."""
    import cupy

    device: AbstractContextManager[object] = cupy.cuda.Device(number % device_count())
    return device


def device_count() -> int:
    import cupy

    return int(cupy.cuda.runtime.getDeviceCount())
