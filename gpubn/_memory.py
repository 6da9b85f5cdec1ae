"""How much memory there is, and refusing work that will not fit before any of it is taken."""

import os
import re
import sys
from pathlib import Path

import psutil

from gpubn._errors import GpubnError

_NEVER_REFUSED = 1 << 24
_AMOUNT = re.compile(r"(?i)\s*(\d+\.?\d*(?:e\+?\d{1,2})?) ?(?:([kmgt])(i?))?b?\s*")
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class NotEnoughMemory(GpubnError):
    """Work was refused before it took the memory."""


def available_memory() -> int:
    """Bytes that this process can still take, within `ulimit -v` and a container's limit."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(cap - taken)
        if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()) != "max":
            free.append(int(limit) - used.rss)
    return max(0, min(free))


def bytes_set_in(variable: str) -> int | None:
    """The amount in an environment variable, such as 2000000000, 2e9, 2GB or 2GiB."""
    if not (text := os.environ.get(variable)):
        return None
    if not (found := _AMOUNT.fullmatch(text)):
        raise GpubnError(f"{variable} must be a number of bytes, such as 4e9 or 4GB, not {text!r}.")
    power = " kmgt".index((found[2] or " ").lower())
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def allowed_memory() -> int:
    """Bytes that a table may take with the work on it: what is free, or `GPUBN_MEMORY` if less."""
    free, asked = int(0.8 * available_memory()), bytes_set_in("GPUBN_MEMORY")
    return free if asked is None else min(asked, free)


def give_back_memory() -> None:
    """Arrow keeps what it has freed for its own later use, which NumPy's work cannot share."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()


def require_memory(n_bytes: float, work: str, advice: str) -> None:
    """Raise "<work> needs … of memory … <advice>" unless `n_bytes` fit with a fifth to spare."""
    if n_bytes > _NEVER_REFUSED and n_bytes > 0.8 * (free := available_memory()):
        raise NotEnoughMemory(
            f"{work} needs about {min(n_bytes, 1e300) / 1e9:.3g} GB of memory, "
            f"and {free / 1e9:.3g} GB is free. {advice}"
        )
