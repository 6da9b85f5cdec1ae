"""Sharing work among threads. They last for one call, which is safe across a fork."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import check_whole
from gpubn._progress import report_progress

Item = TypeVar("Item")

# Less work than this does not pay for starting a thread.
_MIN_SECONDS_A_THREAD = 1e-3
# The clock and Ctrl-C are heard only between pieces of work.
_MAX_SECONDS_A_PIECE = 0.1
# Several pieces for each thread even out their costs.
_PIECES_A_THREAD = 4


def usable_threads(threads: int | None) -> int:
    if threads is not None:
        return check_whole("threads", threads, 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def for_each(
    work: Callable[[Item], object], items: Sequence[Item], seconds: float, threads: int
) -> None:
    """Call `work` on every item. `seconds` is a rough time for all of them on one thread."""
    threads = min(threads, len(items), int(seconds / _MIN_SECONDS_A_THREAD))
    if threads <= 1:
        for item in items:
            report_progress()
            work(item)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        for _ in pool.map(work, items):
            report_progress()
    finally:
        pool.shutdown(cancel_futures=True)


def in_ranges(work: Callable[[int, int], object], seconds_each: Floats, threads: int) -> None:
    """Call `work(first, last)` on ranges of about equal cost that together cover every item."""
    ends = np.cumsum(seconds_each)
    seconds = float(ends[-1]) if len(ends) else 0.0
    n_ranges = int(seconds / _MAX_SECONDS_A_PIECE) + 1
    if threads > 1:
        shared = min(_PIECES_A_THREAD * threads, int(seconds / _MIN_SECONDS_A_THREAD))
        n_ranges = max(n_ranges, shared)
    cuts = np.searchsorted(ends, np.arange(1, n_ranges) * seconds / n_ranges).tolist()
    ranges = list(pairwise(sorted({0, *cuts, len(ends)})))
    for_each(lambda both: work(*both), ranges, seconds, threads)
