"""Progress: long work at any depth gives the search's clock a turn, and the user gets a line."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter

_listener: ContextVar[Callable[[], None] | None] = ContextVar("progress", default=None)
# When each compilation began and ended, by `perf_counter`, in the order of their beginnings.
_compilations: list[list[float]] = []


def report_progress() -> None:
    """Call it several times a second. It raises if the search that asked for the work must stop."""
    if listener := _listener.get():
        listener()


@contextmanager
def on_progress(listener: Callable[[], None] | None) -> Iterator[None]:
    """Inside, and on this thread only, `report_progress` calls `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def compiling() -> Iterator[None]:
    """The time spent inside counts against no time limit, on this thread or any other."""
    _compilations.append(period := [perf_counter(), math.inf])
    try:
        yield
    finally:
        period[1] = perf_counter()


def seconds_compiling(since: float) -> float:
    """For how long some thread has been compiling, since that reading of `perf_counter`."""
    seconds, now = 0.0, perf_counter()
    for began, ended in _compilations:
        if ended > since:
            seconds += min(ended, now) - max(began, since)
            since = min(ended, now)
    return seconds


def is_terminal() -> bool:
    """Whether standard error is a terminal. It may be None, or a logger that can only write."""
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()


def show_status(text: str, end: str = "\n") -> None:
    """Write to standard error, if the program has one. A terminal's unfinished line is replaced."""
    if sys.stderr is not None:
        print("\r\x1b[K" * is_terminal() + text, end=end, file=sys.stderr)
