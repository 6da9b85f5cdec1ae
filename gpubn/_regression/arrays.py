"""Arrays that may live on a device. `xp` is the module that makes them: NumPy or CuPy."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpubn._progress import report_progress

Array: TypeAlias = Any

# A batch's working arrays hold about so many numbers: within the cache, or enough to fill a GPU.
_HOST_CELLS, _DEVICE_CELLS = 1 << 18, 1 << 25


def to_host(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else np.asarray(array.get())


def batches(xp: Any, n_items: int, cells_each: int, at_least: int = 1) -> Iterator[slice]:
    """Cut a list of items into pieces of a size that suits the array module."""
    step = max((_HOST_CELLS if xp is np else _DEVICE_CELLS) // max(cells_each, 1), at_least)
    for start in range(0, n_items, step):
        report_progress()
        yield slice(start, start + step)
