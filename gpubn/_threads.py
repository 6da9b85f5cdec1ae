"""Sharing work among threads. They last for one call, which is safe across a fork."""

import os
import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from itertools import islice, pairwise
from typing import Any, ParamSpec, TypeVar

from gpubn._arrays import Floats
from gpubn._errors import check_whole, held_warnings, warn
from gpubn._progress import report_progress

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Less work than this does not pay for starting a thread.
_MIN_SECONDS_A_THREAD = 1e-3
# The clock and Ctrl-C are heard only between pieces of work.
_MAX_SECONDS_A_PIECE = 0.1
# Several pieces for each thread even out their costs.
_PIECES_A_THREAD = 4

_asked: ContextVar[int | None] = ContextVar("threads", default=None)
# The one limit on BLAS, once for each work that is under it.
_limits: list[Any] = []
_limiting = threading.Lock()


def obeying_threads(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """The function's keyword `threads` also holds for work that is not told of it, as reading."""

    @wraps(function)
    def obeying(*arguments: Arguments.args, **named: Arguments.kwargs) -> Answer:
        if (threads := named.get("threads")) is None:
            return function(*arguments, **named)
        token = _asked.set(check_whole("threads", threads, 1))
        try:
            return function(*arguments, **named)
        finally:
            _asked.reset(token)

    return obeying


def usable_threads(threads: int | None) -> int:
    if threads is not None:
        return check_whole("threads", threads, 1)
    if asked := _asked.get():
        return asked
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work on our own threads, with which those of BLAS would fight.

    The limit holds for the whole process, so the last of several threads to leave lifts it.
    """
    with _limiting:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limiting:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def for_each(
    work: Callable[[Item], object], items: Sequence[Item], seconds: float, threads: int
) -> None:
    """Call `work` on every item. `seconds` is a rough time for all of them on one thread."""
    threads = min(threads, len(items), int(seconds / _MIN_SECONDS_A_THREAD))
    waiting = deque(items)

    def take_turns() -> None:
        try:
            for item in _drained(waiting):
                report_progress()
                work(item)
        finally:
            waiting.clear()  # After an error, the other threads stop too.

    if threads <= 1:
        take_turns()
        return
    # The calling thread works too. If it only waited, each item that ended would wake it.
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(take_turns) for _ in range(threads - 1)]
        take_turns()
    for other in others:
        other.result()


def _drained(waiting: deque[Item]) -> Iterator[Item]:
    """Several threads may drain one queue."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def in_order(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int
) -> Generator[Answer, None, None]:
    """`map` on threads, which draws only `threads` + 1 items ahead. Close it if it is left early.

    Errors and warnings come in the order of the items, and the work starts no threads of its own.
    """
    if threads <= 1:
        yield from map(work, items)
        return

    def quietly(item: Item) -> tuple[Answer, list[str]]:
        with held_warnings() as held:
            return work(item), held

    pool = ThreadPoolExecutor(threads, initializer=_asked.set, initargs=(1,))
    try:
        futures = (pool.submit(quietly, item) for item in items)
        begun = deque(islice(futures, threads))
        while begun:
            begun.extend(islice(futures, 1))
            answer, held = begun.popleft().result()
            for message in held:
                warn(message)
            yield answer
    finally:
        pool.shutdown(cancel_futures=True)


def in_ranges(work: Callable[[int, int], object], seconds_each: Floats, threads: int) -> None:
    """Call `work(first, last)` on ranges of about equal cost that together cover every item."""
    ends = seconds_each.cumsum()
    seconds = ends.item(-1) if len(ends) else 0.0
    n_ranges = int(seconds / _MAX_SECONDS_A_PIECE) + 1
    if threads > 1:
        shared = min(_PIECES_A_THREAD * threads, int(seconds / _MIN_SECONDS_A_THREAD))
        n_ranges = max(n_ranges, shared)
    cuts = [bisect_left(ends, at * seconds / n_ranges) for at in range(1, n_ranges)]
    ranges = list(pairwise(sorted({0, *cuts, len(ends)})))
    for_each(lambda both: work(*both), ranges, seconds, threads)
